"""Storage, area and power of counter hardware: an inventory of its bits, priced by a `CostModel`."""

from dataclasses import dataclass

from cyclestack.models.counter_design import (
    CostModel,
    Design,
    HybridDesign,
    LargestFirstDesign,
    LargestRecentDesign,
    MultiplexedDesign,
    SplitDesign,
    WiredDesign,
)

SIGNAL_BITS = 4  # three for the signal mode, and the last cycle's level for the edge modes


@dataclass(frozen=True)
class Inventory:
    flip_flops: int
    sram_bits: int = 0
    incrementer_bits: int = 0
    adder_bits: int = 0
    comparator_bits: int = 0
    multiplexer_bits: int = 0  # two-input multiplexers

    def gates(self, model: CostModel) -> float:
        return (
            self.flip_flops * model.flip_flop_gates
            + self.sram_bits * model.sram_bit_gates
            + self.incrementer_bits * model.incrementer_bit_gates
            + self.adder_bits * model.adder_bit_gates
            + self.comparator_bits * model.comparator_bit_gates
            + self.multiplexer_bits * model.multiplexer_bit_gates
        )

    def area_um2(self, model: CostModel) -> float:
        return self.gates(model) * model.gate_um2

    def power_mw(self, model: CostModel, switching_fj_per_cycle: float) -> float:
        """Leakage and the clock, plus the energy of what the workload made it do."""
        fj_per_cycle = self.flip_flops * model.flip_flop_clock_fj + switching_fj_per_cycle
        return (self.gates(model) * model.gate_leakage_nw + fj_per_cycle * model.clock_mhz) * 1e-6


def inventory(design: Design, events: int) -> Inventory:
    """List the hardware of all units, with a threshold for every counter that has a fixed event."""
    if isinstance(design, WiredDesign):
        units, inputs = design.units_for(events), design.inputs_per_counter
    else:
        units, inputs = 1, max(1, -(-events // design.counters))
    counters = units * design.counters
    register_bits = design.low_bits if isinstance(design, SplitDesign) else design.counter_bits
    input_bits = design.max_increment.bit_length()
    adder_bits = min(input_bits, register_bits)
    rest = _beyond_the_registers(design, units, events)
    return Inventory(
        flip_flops=counters * (register_bits + SIGNAL_BITS + (inputs - 1).bit_length()) + rest.flip_flops,
        sram_bits=rest.sram_bits,
        incrementer_bits=counters * (register_bits - adder_bits) + rest.incrementer_bits,
        adder_bits=counters * adder_bits + rest.adder_bits,
        comparator_bits=rest.comparator_bits,
        # Choosing the input, loading a value, and reading one out.
        multiplexer_bits=counters * ((inputs - 1) * input_bits + 2 * register_bits) + rest.multiplexer_bits,
    )


def sram_word_bits(design: Design) -> int:
    if isinstance(design, HybridDesign):
        return design.high_bits
    return design.counter_bits if isinstance(design, SplitDesign | MultiplexedDesign) else 0


def _beyond_the_registers(design: Design, units: int, events: int) -> Inventory:
    counters, word_bits = units * design.counters, sram_word_bits(design)
    if isinstance(design, HybridDesign):
        latches = 3 if design.interrupt == "arm_and_trigger" else 2  # carry, interrupt enable, arm
        return Inventory(
            flip_flops=counters * latches + units * (design.counters * design.visit_cycles - 1).bit_length(),
            sram_bits=2 * counters * word_bits,  # counts and thresholds
            incrementer_bits=2 * units * word_bits,  # one for the sweep, one for reads
            comparator_bits=2 * units * word_bits,
        )
    if isinstance(design, SplitDesign):
        return _flusher(design, units)
    if isinstance(design, WiredDesign):
        threshold_bits = counters * design.counter_bits
        return Inventory(flip_flops=threshold_bits + counters, comparator_bits=threshold_bits)
    if isinstance(design, MultiplexedDesign):  # the counts of the groups that wait for their turn
        return Inventory(flip_flops=design.slice_cycles.bit_length(), sram_bits=events * word_bits)
    return Inventory(flip_flops=0)


def _flusher(design: SplitDesign, units: int) -> Inventory:
    """Any counter can be the largest, and any can be recent, so both policies need the whole tournament."""
    counters = units * design.counters
    tournament_bits = (counters - units) * design.low_bits
    marks = {LargestFirstDesign: 1, LargestRecentDesign: 3}[type(design)]  # interrupt enable; recent, over T
    return Inventory(
        flip_flops=counters * marks + units * design.visit_cycles.bit_length(),
        sram_bits=2 * counters * design.counter_bits,
        adder_bits=2 * units * design.counter_bits,
        comparator_bits=tournament_bits + units * design.counter_bits,
        multiplexer_bits=tournament_bits,
    )

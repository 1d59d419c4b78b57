"""One unit of the hybrid array as synthesisable hardware. It needs Amaranth, of the extra `rtl`."""

from typing import Any

from amaranth.back import verilog
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory

from cyclestack.models.counter_design import HybridDesign
from cyclestack.sim.counters.register_map import SIGNAL_CODE_BITS, Register, Widths
from cyclestack.sim.counters.selection import SIGNALS

MODULE_NAME = "hybrid_counters"


def to_verilog(design: HybridDesign) -> str:
    return str(
        verilog.convert(HybridUnit(design), name=MODULE_NAME, emit_src=False, strip_internal_attrs=True)
    )


class HybridUnit(wiring.Component):  # type: ignore[misc]
    """`read_data` and `interrupt` show the state after the last clock edge, at the address that it took."""

    def __init__(self, design: HybridDesign) -> None:
        self._design, self._widths = design, Widths.of(design)
        super().__init__(
            {
                "events": wiring.In(self._widths.events),
                "address": wiring.In(self._widths.address),
                "write": wiring.In(1),
                "write_data": wiring.In(self._widths.data),
                "read_data": wiring.Out(self._widths.data),
                "interrupt": wiring.Out(design.counters),
            }
        )
        counters = design.counters
        self.low = [Signal(design.low_bits, name=f"low_{index}") for index in range(counters)]
        self.carry = Signal(counters)
        self.armed = Signal(counters)
        self.high = Memory(shape=design.high_bits, depth=counters, init=[])
        self._threshold = Memory(shape=design.high_bits, depth=counters, init=[])
        self._config = [Signal(self._widths.config, name=f"config_{index}") for index in range(counters)]
        self._enabled = Signal(counters, name="enabled")
        self._running = Signal(name="running")
        self._index = self.address[:-2]
        self._last_address = Signal.like(self.address, name="last_address")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.high, m.submodules.threshold = self.high, self._threshold
        m.d.sync += self._last_address.eq(self.address)
        with m.If(self._writes(Register.CONTROL)):
            m.d.sync += self._running.eq(self.write_data[0])
        pointer, next_pointer, visiting = self._sweep(m)
        folding = _named(m, "folding", visiting & self.carry.bit_select(pointer, 1))
        software_words, sweep_words = self._memories(m, pointer, next_pointer, folding)
        self._read(m, *software_words)

        wraps = self._low_parts(m)
        folded = self._one_hot(m, "folded", folding, pointer)
        m.d.sync += self.carry.eq((self.carry & ~folded | wraps) & ~self._written(m, Register.COUNT))
        high, threshold = sweep_words
        if self._design.interrupt == "compare_in_sweep":
            m.d.sync += self.interrupt.eq(Mux(high == threshold, folded & self._enabled, 0))
            return m
        # A visit arms in time for a wrap in the same cycle.
        armed_by_visit = Mux((high + 1)[: len(high)] == threshold, folded & self._enabled, 0)
        armed = _named(m, "armed_after_visit", self.armed & ~folded | armed_by_visit)
        m.d.sync += self.interrupt.eq(armed & wraps)
        self._hold_arm_bits(m, armed & ~wraps, *software_words)
        return m

    def _writes(self, register: Register) -> Any:
        return self.write & (self.address[-2:] == register)

    def _one_hot(self, m: Module, name: str, active: Any, index: Any) -> Any:
        return _named(m, name, (active << index)[: self._design.counters])

    def _written(self, m: Module, register: Register) -> Any:
        return self._one_hot(m, f"{register.name.lower()}_written", self._writes(register), self._index)

    def _sweep(self, m: Module) -> tuple[Any, Any, Any]:
        timer = Signal(range(max(2, self._design.visit_cycles)))
        pointer = Signal(self._widths.index)
        visiting = _named(m, "visiting", timer == self._design.visit_cycles - 1)
        following = Mux(pointer == self._design.counters - 1, 0, pointer + 1)
        next_pointer = _named(m, "next_pointer", Mux(visiting, following, pointer))
        m.d.sync += [timer.eq(Mux(visiting, 0, timer + 1)), pointer.eq(next_pointer)]
        return pointer, next_pointer, visiting

    def _memories(self, m: Module, pointer: Any, next_pointer: Any, folding: Any) -> list[tuple[Any, Any]]:
        """Give the (high, threshold) words that software addressed, and those under the sweep's pointer."""
        carry_in, load, set_threshold = (
            self.high.write_port(),
            self.high.write_port(),
            self._threshold.write_port(),
        )
        words = []
        for address in self._index, next_pointer:  # SRAM answers a cycle later, so the sweep reads ahead
            high = self.high.read_port(transparent_for=(carry_in, load))
            threshold = self._threshold.read_port(transparent_for=(set_threshold,))
            m.d.comb += [high.addr.eq(address), threshold.addr.eq(address)]
            words.append((high.data, threshold.data))
        word = self.write_data[self._design.low_bits : self._design.counter_bits]
        overwritten = self._writes(Register.COUNT) & (self._index == pointer)
        for port, enable, address, data in (
            (carry_in, folding & ~overwritten, pointer, words[1][0] + 1),
            (load, self._writes(Register.COUNT), self._index, word),
            (set_threshold, self._writes(Register.THRESHOLD), self._index, word - 1),
        ):
            m.d.comb += [port.en.eq(enable), port.addr.eq(address), port.data.eq(data)]
        written = self._written(m, Register.THRESHOLD)
        m.d.sync += self._enabled.eq(self._enabled & ~written | Mux(word.any(), written, 0))
        return words

    def _low_parts(self, m: Module) -> Any:
        """Count, and give a bit for each low part that wraps in this cycle."""
        loaded, configured = self._written(m, Register.COUNT), self._written(m, Register.CONFIG)
        wraps = []
        for index, (low, config) in enumerate(zip(self.low, self._config, strict=True)):
            total = _named(m, f"total_{index}", low + self._increment(m, index, configured[index]))
            wraps.append(total[len(low) :].any())
            m.d.sync += low.eq(Mux(loaded[index], self.write_data[: len(low)], total[: len(low)]))
            with m.If(configured[index]):
                m.d.sync += config.eq(self.write_data)
        return _named(m, "wraps", Cat(wraps))

    def _increment(self, m: Module, index: int, configured: Any) -> Any:
        design, bits, config = self._design, self._widths.amount, self._config[index]
        inputs = [
            self.events.word_select(index + n * design.counters, bits)
            for n in range(design.inputs_per_counter)
        ]
        amount = Cat(inputs).word_select(config[SIGNAL_CODE_BITS:], bits) if inputs[1:] else inputs[0]
        high, was_high = amount.any(), Signal(name=f"was_high_{index}")
        m.d.sync += was_high.eq(high & ~configured)
        pulses = {
            "amount": Const(0, 1),
            "level_high": high,
            "edge_rise": high & ~was_high,
            "edge_fall": ~high & was_high,
            "level_low": ~high,
        }
        code = config[:SIGNAL_CODE_BITS]
        pulse = Cat(pulses[signal] for signal in SIGNALS).bit_select(code, 1)
        return Mux(self._running, Mux(code == SIGNALS.index("amount"), amount, pulse), 0)

    def _hold_arm_bits(self, m: Module, next_armed: Any, high: Any, threshold: Any) -> None:
        """A write arms a counter that matches. SRAM tells a cycle later, so its answer bypasses the latch."""
        latches, wrote, index = Signal.like(self.armed, name="arm_latches"), Signal(), self._last_address[:-2]
        m.d.sync += [
            latches.eq(next_armed),
            wrote.eq(self._writes(Register.COUNT) | self._writes(Register.THRESHOLD)),
        ]
        checked = self._one_hot(m, "checked", wrote, index)
        m.d.comb += self.armed.eq(
            latches & ~checked | Mux(high == threshold, checked & self._enabled & ~self.carry, 0)
        )

    def _read(self, m: Module, high: Any, threshold: Any) -> None:
        index, low_bits = self._last_address[:-2], self._design.low_bits
        low = Cat(self.low).word_select(index, low_bits)
        threshold_word = Mux(self._enabled.bit_select(index, 1), (threshold + 1)[: len(threshold)], 0)
        values = {
            Register.COUNT: Cat(low, (high + self.carry.bit_select(index, 1))[: len(high)]),
            Register.THRESHOLD: threshold_word << low_bits,
            Register.CONFIG: Cat(self._config).word_select(index, len(self._config[0])),
            Register.CONTROL: self._running,
        }
        with m.Switch(self._last_address[-2:]):
            for register, value in values.items():
                with m.Case(register):
                    m.d.comb += self.read_data.eq(value)


def _named(m: Module, name: str, value: Any) -> Any:
    """Give a value a wire of its own, which is built once and shows in waveforms."""
    signal = Signal(len(value), name=name)
    m.d.comb += signal.eq(value)
    return signal

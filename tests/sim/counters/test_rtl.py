import pytest
from icarus import run_testbench

from cyclestack.models.counter_design import load_design
from cyclestack.sim.counters.register_map import Widths
from cyclestack.sim.counters.vectors import UnitModel, packed_events, random_stimulus

simulator = pytest.importorskip("amaranth.sim", reason="needs the extra rtl")

from cyclestack.sim.counters.export import export_rtl  # noqa: E402
from cyclestack.sim.counters.rtl import HybridUnit  # noqa: E402

DESIGNS = [
    {"counters": 4, "low_bits": 2},
    {"counters": 1, "low_bits": 1, "max_increment": 5, "counter_bits": 3},
    {"counters": 5, "low_bits": 3, "max_increment": 3, "visit_cycles": 2, "inputs_per_counter": 3},
    {"counters": 3, "low_bits": 3, "max_increment": 2, "interrupt": "compare_in_sweep"},
]


@pytest.mark.parametrize("keys", DESIGNS)
def test_the_rtl_holds_the_models_state_in_every_cycle(keys):
    design = load_design(keys)
    unit, model, widths = HybridUnit(design), UnitModel(design), Widths.of(design)
    interrupts = []

    async def bench(context):
        for stimulus in random_stimulus(design, 1500, seed=1):
            context.set(unit.events, packed_events(stimulus.amounts, widths.amount))
            context.set(unit.address, stimulus.register << widths.index | stimulus.counter)
            context.set(unit.write, stimulus.write_data is not None)
            context.set(unit.write_data, stimulus.write_data or 0)
            await context.tick()
            assert (context.get(unit.read_data), context.get(unit.interrupt)) == model.clock(stimulus)
            for index, cell in enumerate(model.array.cells):
                state = unit.low[index], unit.carry[index], unit.armed[index], unit.high.data[index]
                assert [context.get(part) for part in state] == [cell.low, cell.carry, cell.armed, cell.high]
            interrupts.extend(model.array.interrupts)

    simulation = simulator.Simulator(unit)
    simulation.add_clock(1e-9)
    simulation.add_testbench(bench)
    simulation.run()
    assert len(interrupts) > 10


@pytest.mark.parametrize("keys", DESIGNS)
def test_icarus_runs_the_exported_vectors(keys, tmp_path):
    design = load_design(keys)
    export_rtl(design, random_stimulus(design, 1000), tmp_path)
    assert "PASS: 1000 cycles" in run_testbench(tmp_path)


def test_the_testbench_notices_a_wrong_read(tmp_path):
    design = load_design(DESIGNS[0])
    export_rtl(design, random_stimulus(design, 20), tmp_path)
    lines = [line.split() for line in (tmp_path / "vectors.txt").read_text().splitlines()]
    lines[12][4] = f"{int(lines[12][4], 16) ^ 1:x}"
    (tmp_path / "vectors.txt").write_text("\n".join(map(" ".join, lines)))
    output = run_testbench(tmp_path)
    assert "cycle 12: read" in output
    assert "PASS" not in output

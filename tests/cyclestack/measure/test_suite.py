import pytest

import cyclestack
from cyclestack.isa.reader import read_program
from cyclestack.measure.suite import benchmarks
from cyclestack.measure.suite.benchmarks import KIB
from cyclestack.traces.emulator import execute
from cyclestack.traces.launch import make_launch

ONE_SM = {"gpu": "a100", "overrides": {"sm_count": 1}, "full": True}
PIPE_OPCODES = {"fma": "FFMA", "alu": "SHF", "imad": "IMAD", "fp16": "HFMA2", "fp64": "DFMA", "xu": "MUFU"}
PIPE_OPCODES |= {"shuffle": "SHFL", "shared": "LDS"}


def simulated(benchmark):
    profile = cyclestack.run(benchmark.source, launch=benchmark.launch, **ONE_SM)
    return profile.kernels[0]


def test_the_ring_takes_in_every_line_and_the_chase_follows_it():
    chase = benchmarks.pointer_chase(300 * 128, loads=77)
    buffers = execute(read_program(chase.source), [make_launch(chase.launch)])
    assert len(set(buffers["ring"].view("u8")[::16])) == 300
    assert buffers["out"][0] == 77 * chase.launch["args"][3]["value"] % 300


@pytest.mark.parametrize(
    ("working_set_bytes", "component"), [(16 * KIB, "stalled"), (512 * KIB, "stalled:l1_miss")]
)
def test_the_chase_waits_on_the_level_that_holds_its_working_set(working_set_bytes, component):
    launch = simulated(benchmarks.pointer_chase(working_set_bytes, loads=512))
    links = launch.instructions.query("thread_executed == executed > 0 and text.str.startswith('LDG')")
    assert links["executed"].sum() == 512
    cycles = launch.stacks[launch.stacks["pc"].isin(links["pc"])].groupby("component")["cycles"].sum()
    assert cycles[component] > 0.9 * cycles.sum()


@pytest.mark.parametrize(
    "benchmark",
    [
        benchmarks.cache_bandwidth("l1", 8 * KIB, sms=1, rounds=8),
        benchmarks.cache_bandwidth("l2", 40 * KIB, sms=1, rounds=8),
        *(benchmarks.dram_bandwidth(kind, 64 * KIB) for kind in ("read", "write", "copy")),
    ],
    ids=lambda benchmark: benchmark.name,
)
def test_a_bandwidth_kernel_moves_the_bytes_that_it_claims(benchmark):
    launch = simulated(benchmark)
    assert 32 * launch.instructions["global_sectors"].sum() == benchmark.work


def test_each_pipe_kernel_runs_its_own_instruction():
    chosen = [
        (PIPE_OPCODES[pipe], benchmark)
        for pipe in benchmarks.PIPES
        for benchmark in (
            benchmarks.pipe_latency(pipe, rounds=2),
            benchmarks.pipe_throughput(pipe, 1, rounds=2),
        )
    ]
    launches = [benchmark.launch for _, benchmark in chosen] + [benchmarks.empty_blocks(4).launch]
    profile = cyclestack.run(chosen[0][1].source, launch=launches, **ONE_SM)
    for (opcode, benchmark), launch in zip(chosen, profile.kernels, strict=False):
        own = launch.instructions[launch.instructions["text"].str.startswith(opcode)]
        assert own["executed"].sum() == pytest.approx(benchmark.work, rel=0.1), benchmark.name

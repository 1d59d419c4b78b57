"""What clusters compute, without time and with it, and where their blocks go."""

from functools import partial
from math import prod

import numpy as np
import pytest
from clustered import cluster_gpu, program_for, run_timed
from cuda_tools import needs_toolkit
from emulated import listing, run

import cyclestack
from cyclestack.base.errors import InputError, KernelFaultError
from cyclestack.sim.device import SimulatedDevice
from cyclestack.sim.launcher import Settings
from cyclestack.sim.sampling.planning import plan_launch
from cyclestack.sim.sampling.survey import Surveyor
from cyclestack.traces.emulator.launching import bind, emulate
from cyclestack.traces.launch import make_launch

pytestmark = needs_toolkit


def zeros(*shape):
    return np.zeros(shape, np.int32)


def runner(sm, is_timed):
    if is_timed:
        return lambda *args, **keys: run_timed(cluster_gpu(sm), *args, **keys)[0]
    return partial(run, program_for(sm))


@pytest.fixture(params=[(90, False), (90, True), (100, False), (120, True)], ids=str)
def anywhere(request):
    return runner(*request.param)


@pytest.fixture(params=(False, True), ids=("untimed", "timed"))
def hopper(request):
    return runner(90, request.param)


def test_the_code_may_fix_the_cluster(anywhere):
    rank, size = anywhere("pairs", zeros(4), zeros(4), grid=4)
    assert (rank.tolist(), size.tolist()) == ([0, 1, 0, 1], [2] * 4)


@pytest.mark.parametrize(
    ("grid", "cluster"), [((4, 4, 3), (2, 2, 1)), ((1, 9, 2), (1, 3, 2)), ((2, 2, 1), None)]
)
def test_a_block_knows_its_place(anywhere, grid, cluster):
    (out,) = anywhere("identities", zeros(prod(grid), 12), grid=grid, cluster=cluster, block=1)
    sides = cluster or (1, 1, 1)
    outer, inner = np.divmod(np.indices(grid[::-1]).reshape(3, -1)[::-1].T, sides)
    rank = inner[:, 0] + sides[0] * (inner[:, 1] + sides[1] * inner[:, 2])
    same = np.tile([*np.array(grid) // sides, prod(sides), cluster is not None], (len(rank), 1))
    expected = np.column_stack([outer, inner, same[:, :3], rank, same[:, 3:]])
    np.testing.assert_array_equal(out.reshape(-1, 12), expected)


@pytest.mark.parametrize("size", [1, 4])
def test_values_go_round_a_ring_whose_barrier_ignores_exited_warps(anywhere, size):
    blocks = 160 if size > 1 else 3  # more than the GPU holds
    (out,) = anywhere("ring", zeros(blocks, 128), np.int32(3), grid=blocks, cluster=size, block=128)
    first = np.roll(np.arange(blocks).reshape(-1, size), -3, axis=1).reshape(-1, 1)
    threads = np.arange(128)
    np.testing.assert_array_equal(out.reshape(-1, 128), (1000 * first + threads + 3) * (threads & 32 == 0))


def test_the_ranks_of_a_ring_run_along_x_first(hopper):
    (out,) = hopper("ring", zeros(8, 128), np.int32(1), grid=(4, 2), cluster=(2, 2))
    assert (out.reshape(8, -1)[:, 0] // 1000).tolist() == [1, 4, 3, 6, 5, 0, 7, 2]


def test_a_histogram_is_spread_over_the_cluster(anywhere):
    values = np.random.default_rng(1).integers(32, size=8 * 64, dtype=np.int32)
    arrays = values, zeros(32), np.zeros(32, np.float32), zeros(len(values))
    _, counts, sums, tickets = anywhere("histogram", *arrays, grid=8, cluster=4, block=64)
    np.testing.assert_array_equal(counts, np.bincount(values))
    np.testing.assert_array_equal(sums, np.bincount(values, np.arange(len(values))))
    bins = values + 32 * (np.arange(len(values)) // 256)
    for each in np.unique(bins):
        assert sorted(tickets[bins == each]) == list(range((bins == each).sum()))


@pytest.mark.parametrize("size", [1, 4])
def test_mbarriers_count_writes_and_arrivals_from_other_blocks(anywhere, size):
    (out,) = anywhere("exchange", zeros(8, size, 4), grid=8, cluster=size)
    expected = [
        [
            [first + sender, rank, sum(range(first + 1, first + size + 1)), sender == rank]
            for sender in range(size)
        ]
        for first in range(0, 8, size)
        for rank in range(size)
    ]
    np.testing.assert_array_equal(out.reshape(8, size, 4), expected)


@pytest.mark.parametrize(
    ("which", "message"),
    [
        (0, r"`LD.*rank 0 of its cluster, a block that has exited"),
        (1, r"`LD.*rank 2, in a cluster of 2 blocks"),
        (2, r"(?=.*deadlock)(?=.*awaiting its cluster)(?=.*at barrier 0)(?=.*block \(0,)(?=.*block \(1,)"),
        (3, r"deadlock: .*awaiting its cluster.*in a loop that waits|endless loop: the warp's state repeats"),
        (4, "arrives twice in a row"),
        (5, "waits before it has arrived"),
    ],
)
def test_a_blunder_is_named(hopper, which, message):
    with pytest.raises(KernelFaultError, match=message):
        hopper("blunders", zeros(1), np.int32(which), grid=2, cluster=2, block=64)


@pytest.mark.parametrize(
    ("kernel", "keys", "message"),
    [
        ("places", {"grid": 6, "cluster": 4}, "grid.x is 6, and a cluster has 4"),
        ("places", {"grid": 32, "cluster": 32}, "cluster of 32 blocks"),
        ("places", {"grid": 2, "cluster": 0}, "cluster of 0 blocks"),
        ("places", {"grid": 8, "cluster": 8}, "a cluster has 8 blocks.* allow 6"),
        ("pairs", {"grid": 3}, "built for clusters: grid.x is 3"),
        ("pairs", {"grid": 4, "cluster": 4}, r"built for cluster = \[2, 1, 1\]"),
    ],
)
def test_an_impossible_cluster_is_refused(kernel, keys, message):
    args = [zeros(32), zeros(32), np.int32(0)][: 3 if kernel == "places" else 2]
    with pytest.raises(InputError, match=message):
        run_timed(cluster_gpu(90), kernel, *args, **keys)


def test_older_code_has_no_clusters(tmp_path):
    (tmp_path / "old.sass").write_text("MOV R1, c[0x0][0x28] ;\nEXIT ;\n")
    with pytest.raises(InputError, match="built for a GPU without clusters"):
        cyclestack.run(tmp_path / "old.sass", launch={"grid": 2, "block": 1, "cluster": 2}, gpu="h100")


def test_a_cluster_starts_together_on_different_sms_of_one_gpc():
    keys = {"grid": 24, "cluster": 4, "dynamic_shared_bytes": 200_000}  # one block an SM
    (sms, starts), _ = run_timed(cluster_gpu(90), "places", zeros(24), zeros(24), np.int32(5000), **keys)
    sms, starts = sms.reshape(6, 4), starts.reshape(6, 4)
    assert all(len(set(row)) == 4 and len(set(row >= 6)) == 1 for row in sms)
    assert np.ptp(starts[:2], axis=1).max() == 0
    # Of 10 SMs, in GPCs of 6 and 4, two stay idle.
    assert ((starts[:, 0] - starts.min()) // 5000).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("kernel", ["histogram", "exchange"])
def test_no_result_depends_on_the_quantum(kernel):
    def outcome(quantum_cycles):
        values = np.arange(48 * 32, dtype=np.int32) * 7 % 32
        args = (values, zeros(32), np.zeros(32, np.float32), zeros(len(values)))
        args = args if kernel == "histogram" else (zeros(48, 4, 4),)
        keys = {"grid": 48, "cluster": 4, "dynamic_shared_bytes": 100_000}
        buffers, profile = run_timed(cluster_gpu(90), kernel, *args, quantum_cycles=quantum_cycles, **keys)
        return profile.cycles, profile.stacks.to_numpy().tolist(), buffers[-1].tolist()

    assert outcome(None) == outcome(7)


def test_launches_with_and_without_clusters_overlap():
    device = SimulatedDevice(cluster_gpu(90), Settings(budget_steps=100))
    shapes = [(200, None), (24, 4), (30, 6)]
    launches = [
        make_launch(
            {"kernel": "ring", "grid": grid, "cluster": size, "block": 32, "stream": grid}
            | {"args": [zeros(grid, 128), np.int32(1)]}
        )
        for grid, size in shapes
    ]
    traces, buffers = bind(program_for(90), launches, device.memory, device.target)
    first, second, _ = (each.profile for each in list(map(device.submit, traces)))
    assert second.start_cycle < first.start_cycle + first.cycles
    for buffer, (grid, size) in zip(buffers.values(), shapes, strict=True):
        expected = np.roll(np.arange(grid).reshape(-1, size or 1), -1, axis=1).ravel()
        np.testing.assert_array_equal(device.memory.read(buffer)[:, 0], 1000 * expected + 1)


def test_only_a_launch_without_clusters_is_sampled():
    def timed_blocks(cluster):
        launch = make_launch({"grid": 4000, "block": 32, "cluster": cluster})
        code = listing("MOV R1, c[0x0][0x37c]\nEXIT")
        return len(plan_launch(Surveyor(next(emulate(code, [launch])), cluster_gpu(100), None), 1000).blocks)

    assert timed_blocks(None) < timed_blocks(2) == 4000


@pytest.mark.parametrize("code", ["NOP", "UCGABAR_ARV ;\nUCGABAR_WAIT"], ids=["steps", "code"])
def test_a_trace_keeps_the_clusters(code, tmp_path):
    source, keys = tmp_path / "a.sass", {"gpu": "b200", "overrides": {"sm_count": 4}}
    source.write_text(f"MOV R1, c[0x0][0x37c] ;\n{code} ;\nEXIT ;\n")
    launch = {"grid": (4, 2), "block": 64, "cluster": (2, 2), "registers": 16}
    cyclestack.trace(source, tmp_path / "a.trace", launch=launch, gpu="b200")
    (replayed,) = cyclestack.run(tmp_path / "a.trace", **keys).kernels
    device = cyclestack.Device(**keys)
    (kernel,) = device.load(source).program.kernels
    direct = device.launch(kernel, (4, 2), 64, cluster=(2, 2), registers=16).profile
    assert (replayed.shape.cluster, replayed.cycles) == ((2, 2, 1), direct.cycles)
    with pytest.raises(InputError, match="runs in clusters, which Accel-Sim"):
        cyclestack.trace(source, tmp_path / "other", launch=launch, gpu="b200", format="accelsim")


@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize(("sm", "cluster"), [(100, None), (100, (2, 2, 1)), (120, None)])
def test_blocks_take_over_the_work_of_those_not_started(sm, cluster, is_timed):
    keys = {"grid": (6, 4, 3), "cluster": cluster, "block": 1, "dynamic_shared_bytes": 90_000}
    done, doers, _ = runner(sm, is_timed)("steal", zeros(72), zeros(72), zeros(72), **keys)
    assert (done == 1).all()
    assert len(set(doers)) < 36
    if is_timed:  # only the blocks that fit at first ever start
        assert len(set(doers)) == {(100, 1): 20, (100, 4): 20, (120, 1): 10}[sm, prod(cluster or ())]

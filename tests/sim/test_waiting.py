"""Order comes from simulated time: values against NumPy, and cycles against the model's own latencies."""

import numpy as np
import pytest
from cuda_tools import needs_toolkit
from devices import floats, ints, launched
from generated_kernels import fingerprint

from cyclestack.base.errors import KernelFaultError
from cyclestack.models.loading import load_gpu
from cyclestack.sim.engine.engine import quanta_of

pytestmark = needs_toolkit

A100 = load_gpu("a100")
L2_TRIP_CYCLES = A100.l1.latency_cycles + A100.l2.latency_cycles


def running_cycles(profile):
    return profile.cycles - profile.outside["launch"]


def grind_cycles(rounds, gpu="a100"):
    """What so many rounds add to one warp."""
    short, long = (launched("grind_only", 1, 32, floats(32), n, gpu=gpu)[0].cycles for n in (1, 1 + rounds))
    return long - short


@pytest.mark.parametrize("gpu", ["t4", "a100", "h100", "rtx5070ti"])
@pytest.mark.parametrize("kernel", ["by_flag", "by_mbarrier"])
def test_a_hand_off_costs_what_syncthreads_does_and_its_own_latency(kernel, gpu):
    (plain, *_), (waited, _, _, out) = (
        launched(each, 1, 64, ints(1 << 16), ints(1 << 16), ints(64), 40, gpu=gpu)
        for each in ("by_syncthreads", kernel)
    )
    assert out.tolist() == [0] * 32 + [7] * 32
    # Before Hopper, libcu++ sleeps a quarter of the time that it has waited, which is half of the whole.
    back_off = running_cycles(plain) / 8 if kernel == "by_mbarrier" and gpu in ("t4", "a100") else 0
    assert -100 < waited.cycles - plain.cycles < 1000 + back_off


@pytest.mark.parametrize(("producer_rounds", "consumer_rounds"), [(100, 1), (1, 100), (100, 100)])
def test_a_pipeline_goes_at_the_pace_of_its_slower_stage(producer_rounds, consumer_rounds):
    profile, out = launched("pipeline", 1, 64, floats(512), 16, producer_rounds, consumer_rounds, gpu="h100")

    def grind(values, rounds):
        return grind(np.sqrt(values + 2), rounds - 1) if rounds else values

    place = np.arange(512)
    given = grind(place // 32 + place % 32, producer_rounds) + place
    np.testing.assert_allclose(out, grind(given, consumer_rounds) + given, rtol=1e-6)
    stages = 16 + (producer_rounds == consumer_rounds)
    assert 1 < running_cycles(profile) / (stages * grind_cycles(100, "h100")) < 1.08


def test_blocks_take_turns_at_the_same_pace_in_either_order():
    (forward, order, _), (backward, _, turn) = (
        launched("take_turns", 64, 64, ints(64), ints(1), is_reversed) for is_reversed in (0, 1)
    )
    expected = sum(block * 3 ** (63 - block) for block in range(64)) % 2**32
    assert order.view(np.uint32).tolist() == [expected] * 64 and turn == 64
    # In each turn the flag, the sum and the fence go to L2 and back, and the next flag goes there.
    assert 3 < running_cycles(forward) / 64 / L2_TRIP_CYCLES < 8
    assert backward.cycles == pytest.approx(forward.cycles, rel=0.03)


@pytest.mark.parametrize("gpu", ["t4", "a100", "h100", "rtx5070ti"])
@pytest.mark.parametrize("kernel", ["counting_barrier", "grid_sync"])
def test_a_barrier_over_the_grid(kernel, gpu):
    profile, _, out, _ = launched(kernel, 40, 64, ints(2560), ints(2560), ints(1), gpu=gpu)
    np.testing.assert_array_equal(out, 3 * np.arange(2560)[::-1])
    assert running_cycles(profile) < 8000


def test_a_work_queue_deals_its_jobs_by_time():
    rounds = np.array([3000] + [30] * 299, np.int32)
    profile, drawn, owners, out, _ = launched(
        "work_queue", 4, 32, ints(1), ints(300), floats(9600), rounds, 300
    )
    np.testing.assert_allclose(out, np.arange(9600) // 32 + 2, rtol=1e-6)
    assert drawn == 300 + 4
    jobs = np.bincount(owners)
    others = np.delete(jobs, owners[0])
    job_cycles = running_cycles(profile) / others.mean()
    assert np.ptp(others) <= 0.2 * others.mean()  # the counter lies nearer to some SMs
    assert others.mean() - jobs[owners[0]] == pytest.approx(grind_cycles(2970) / job_cycles, rel=0.2)
    assert 1 < (job_cycles - grind_cycles(30)) / L2_TRIP_CYCLES < 5


def test_a_lock_admits_one_thread_at_a_time():
    profile, lock, count = launched("locked_count", 3, 40, ints(1), ints(1))
    assert (lock, count) == (0, 120)
    assert running_cycles(profile) > 120 * 3 * L2_TRIP_CYCLES


@pytest.mark.parametrize(("l1_cycles", "l2_cycles"), [(30, 150), (45, 400)])
@pytest.mark.parametrize("kernel", ["time_l1", "time_l2"])
def test_a_clock_around_a_load_reads_its_latency(kernel, l1_cycles, l2_cycles):
    overrides = {"l1.latency_cycles": l1_cycles, "l2.latency_l2_cycles": l2_cycles}
    overrides |= {"l2.latency_spread": 0, "l2.partitions": 1, "l2.clock_ratio": 1}
    profile, _, (missing, *_, hitting) = launched(kernel, 1, 1, ints(1), ints(4), overrides=overrides)
    # Reading the clock, the address and the store take the rest.
    assert 0 < hitting - l1_cycles - l2_cycles * (kernel == "time_l2") < 45
    assert profile.notes == ()
    assert missing > l1_cycles + l2_cycles + A100.dram.latency_ns * A100.clock_mhz / 1000


def test_both_clocks_count_a_sleep():
    _, (cycles, ns) = launched("time_sleep", 1, 1, np.zeros(2, np.int64), 20_000)
    assert 20_000 <= ns < 20_200
    assert cycles == pytest.approx(ns * A100.clock_mhz / 1000, abs=200)


def test_a_loop_on_the_clock_ends_on_time():
    (profile,) = launched("spin_for", 2, 64, 300_000)
    assert 300_000 < running_cycles(profile) < 301_500


def test_smid_tells_where_a_block_runs():
    _, sms = launched("tell_sm", 2 * A100.sm_count, 1024, ints(2 * A100.sm_count))
    assert np.bincount(sms).tolist() == [2] * A100.sm_count


@pytest.mark.parametrize(
    ("kernel", "grid", "block", "args", "gpu", "message"),
    [
        ("await_flag", 1, 32, [ints(1), ints(1)], "a100", "no thread is left that could write"),
        ("one_arrival_short", 2, 64, [ints(1)], "a100", "no thread is left that could write"),
        ("one_arrival_short", 2, 64, [ints(1)], "h100", "no thread is left that could write"),
        ("never_unlocks", 2, 64, [ints(1)], "a100", "no thread is left that could write"),
        (
            "counting_barrier",
            50,
            1024,
            [ints(51200), ints(51200), ints(1)],
            "t4",
            "10 more blocks cannot start",
        ),
        ("grid_sync", 50, 1024, [ints(51200), ints(51200), ints(1)], "t4", "10 more blocks cannot start"),
    ],
)
def test_a_deadlock_is_named(kernel, grid, block, args, gpu, message):
    with pytest.raises(KernelFaultError, match=f"{kernel}: deadlock: .*pc 0x.*{message}"):
        launched(kernel, grid, block, *args, gpu=gpu)


@pytest.mark.parametrize(
    ("kernel", "grid", "block", "args"),
    [
        ("take_turns", 12, 64, [ints(64), ints(1), 1]),
        ("pipeline", 3, 64, [floats(256), 8, 5, 9]),
        ("work_queue", 20, 64, [ints(1), ints(200), floats(12800), np.arange(200, dtype=np.int32) % 7, 200]),
        ("locked_count", 3, 8, [ints(1), ints(1)]),
    ],
)
def test_no_order_depends_on_the_quantum(kernel, grid, block, args, monkeypatch):
    profile, *buffers = launched(kernel, grid, block, *args)
    monkeypatch.setattr("cyclestack.sim.launcher.quanta_of", lambda gpu, _: quanta_of(gpu, 7))
    finer, *finer_buffers = launched(kernel, grid, block, *args)
    assert fingerprint(finer) == fingerprint(profile)
    assert [each.tolist() for each in finer_buffers] == [each.tolist() for each in buffers]

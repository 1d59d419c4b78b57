"""No result depends on the number of threads."""

import threading

import numpy as np
import pytest
from emulated import compile_source, run
from generated_kernels import fingerprint, generated

import cyclestack
from cyclestack.base.errors import InputError, KernelFaultError
from cyclestack.base.pool import Pool
from cyclestack.base.threads import Errand, drop_errands, on_threads, side_by_side, thread_count
from cyclestack.sim.device import simulate
from cyclestack.sim.engine import crew, engine
from cyclestack.traces.emulator import independent

BLOCKS, WORDS = 300, 300 * 64
SOURCE = """
#define KERNEL(name) extern "C" __global__ void name(int *a, int *b, int n)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
KERNEL(apart) { b[I] = 3 * a[I] + b[I]; }
KERNEL(interleaved) { ((char *)b)[threadIdx.x * gridDim.x + blockIdx.x] = a[I]; }
KERNEL(chained) { if (I >= 64) b[I] = b[I - 64] + a[I]; }
KERNEL(backwards) { if (I + 64 < n) b[I] = b[I + 64] + a[I]; }
KERNEL(last_wins) { b[threadIdx.x] = a[I]; }
KERNEL(late_clash) { b[blockIdx.x == 250 || blockIdx.x == 251 ? threadIdx.x : I] = a[I]; }
KERNEL(float_sum) { atomicAdd((float *)b, 1.f / (1 + a[I])); }
KERNEL(faulty) { b[blockIdx.x == 201 || blockIdx.x == 203 ? 1 << 28 : I] = a[I]; }
"""


@pytest.fixture
def eager(monkeypatch):
    """Small launches are shared too. Gives the threads that were asked for."""
    asked = set()

    def watched(job, threads, **options):
        asked.add(threads)
        return Errand(job, threads, **options)

    monkeypatch.setattr(crew, "Errand", watched)
    monkeypatch.setattr(independent, "side_by_side", lambda jobs, n: asked.add(n) or side_by_side(jobs, n))
    for module, limits in (
        (independent, ("FEWEST_SHARED_STEPS", "_PROBE_STEPS", "_ROUND_STEPS")),
        (engine, ("FEWEST_SHARED_WARPS", "FEWEST_SHARED_ISSUES")),
    ):
        for name in limits:
            monkeypatch.setattr(module, name, 1)
    return asked


def values(kernel, threads):
    a, b = np.arange(WORDS, dtype=np.int32) * 7 % 1001, np.ones(WORDS, np.int32)
    with on_threads(threads):
        return run(compile_source(SOURCE, 80), kernel, a, b, np.int32(WORDS), grid=BLOCKS, block=64)[1]


@pytest.mark.parametrize(
    "kernel", ["apart", "interleaved", "chained", "backwards", "last_wins", "late_clash", "float_sum"]
)
def test_values_are_those_of_one_thread_even_where_blocks_race(eager, kernel):
    alone = values(kernel, 1)
    assert not eager and (alone != 1).any()
    for threads in (2, 5):
        np.testing.assert_array_equal(values(kernel, threads), alone)
    assert eager == {2, 5}


def test_the_fault_is_that_of_the_first_block(eager):
    for threads in (1, 3):
        with pytest.raises(KernelFaultError, match=r"block \(201, 0, 0\)"):
            values("faulty", threads)
    assert eager == {3}


@pytest.mark.parametrize("example", ["reduction", "transpose-naive", "bitonic-branching"])
def test_a_profile_is_that_of_one_thread(eager, example):
    def outcome(threads):
        with on_threads(threads):
            launch = cyclestack.run(f"example:{example}", gpu="t4", full=True).kernels[0]
        return fingerprint(launch), launch.metrics, launch.timeline.to_csv()

    assert outcome(1) == outcome(3)
    assert 3 in eager


def test_random_kernels_too(eager):
    for seed in range(12):
        outcomes = []
        for threads in (1, 2, 4):
            trace, gpu = generated(seed, most_trips=3, most_blocks=40)
            with on_threads(threads):
                outcomes.append(fingerprint(simulate([trace], gpu.override({"sm_count": 8}))[0]))
        assert len(set(outcomes)) == 1, seed
    assert {2, 4} <= eager


def test_the_workers_of_a_pool_share_the_threads(monkeypatch):
    monkeypatch.setenv("CYCLESTACK_THREADS", "7")
    with Pool(lambda _: thread_count(), 2) as pool:
        assert list(pool.run(range(2), if_lost=str)) == [3, 3]


@pytest.mark.parametrize("given", ["0", "65", "two", "-1", "1.5"])
def test_a_wrong_number_of_threads_is_refused(monkeypatch, given):
    monkeypatch.setenv("CYCLESTACK_THREADS", given)
    with pytest.raises(InputError, match=r"CYCLESTACK_THREADS.*give 1 to 64"):
        thread_count()


def test_dropping_errands_waits_for_one_that_has_begun():
    begun, ended = threading.Event(), []
    errand = Errand(lambda: (begun.set(), threading.Event().wait(0.05), ended.append(1)), 2)
    begun.wait()
    drop_errands()
    assert ended == [1]
    errand.result()
    assert ended == [1]

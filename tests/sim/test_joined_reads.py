"""L2's request coalescer, on plain loads."""

import numpy as np
import pytest
from cuda_tools import needs_toolkit
from emulated import compile_source

from cyclestack.models.loading import load_gpu
from cyclestack.sim.device import simulate
from cyclestack.sim.launcher import Settings
from cyclestack.sim.sampling.planning import plan_launch
from cyclestack.sim.sampling.survey import Surveyor
from cyclestack.traces.emulator import emulate
from cyclestack.traces.launch import make_launch

pytestmark = needs_toolkit

SOURCE = """
extern "C" __global__ void walk(const uint4 *rows, unsigned *out, int count, int lead) {
  unsigned seen = 0;
#pragma unroll 4
  for (int row = 0; row < count; ++row) {
    uint4 value = __ldcg(rows + ((row + lead * blockIdx.x) & count - 1) * blockDim.x + threadIdx.x);
    seen |= value.x | value.y | value.z | value.w;
  }
  out[threadIdx.x] = seen;
}
"""
SMS, ROWS, THREADS = 32, 512, 256
SECTORS = ROWS * THREADS // 2
ONE_SLICE = {"sm_count": SMS, "l2.partitions": 1, "l2.slices": 1, "tma.joining_sms": 8}


def walk(gpu, lead):
    args = [
        {"type": "u32*", "count": 8 * SECTORS},
        {"type": "u32*", "count": THREADS},
        *np.int32([ROWS, lead]),
    ]
    launch = make_launch({"kernel": "walk", "grid": SMS, "block": THREADS, "args": args})
    return list(emulate(compile_source(SOURCE, gpu.sm_version), [launch]))


def reads_of_each(kernel):
    return kernel.metrics["lts__t_sectors.sum"] / SECTORS


@pytest.mark.parametrize(
    ("name", "lead", "readers"), [("h100", 0, SMS // 8), ("h100", 16, SMS), ("a100", 0, SMS)]
)
def test_a_busy_slice_serves_each_group_of_sms_once_if_they_read_abreast(name, lead, readers):
    gpu = load_gpu(name, ONE_SLICE)
    (kernel,) = simulate(walk(gpu, lead), gpu, Settings(None))
    assert reads_of_each(kernel) == pytest.approx(readers, rel=0.1)
    assert kernel.cycles == pytest.approx(32 * SECTORS * readers / gpu.l2.peak_bytes_per_cycle, rel=0.1)


@pytest.mark.parametrize(("lead", "fewest", "most"), [(0, SMS // 8, SMS // 5), (16, 0.9 * SMS, SMS)])
def test_a_sample_joins_only_what_blocks_read_abreast(lead, fewest, most):
    gpu = load_gpu("h100", ONE_SLICE)
    traces = walk(gpu, lead)
    (kernel,) = simulate(traces, gpu, Settings(), plan_launch(Surveyor(traces[0], gpu, None), 80_000))
    assert kernel.coverage.timed_sms < SMS
    assert fewest <= reads_of_each(kernel) <= most * 1.01


def test_a_default_run_does_not_guess_joins_that_decide_its_time():
    gpu = load_gpu("h100", ONE_SLICE)
    default, full = (simulate(walk(gpu, 0), gpu, Settings(budget))[0] for budget in (80_000, None))
    assert default.cycles == full.cycles

"""One plan, as it stands, against the same launch in full."""

import numpy as np
import pytest
from cuda_tools import needs_toolkit
from emulated import compile_source

from cyclestack.measurements.table_error import table_error, totals
from cyclestack.models.loading import load_gpu
from cyclestack.sim.device import simulate
from cyclestack.sim.launcher import Settings
from cyclestack.sim.sampling.census import take_census
from cyclestack.sim.sampling.planning import plan_launch
from cyclestack.sim.sampling.survey import Surveyor
from cyclestack.traces.emulator import emulate
from cyclestack.traces.launch import make_launch

pytestmark = needs_toolkit

SOURCE = """
extern "C" __global__ void stream(float *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = x[i] * 2.0f + n;
}
extern "C" __global__ void shared_row(float *x, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += x[k * blockDim.x + threadIdx.x];
  x[(n + blockIdx.x) * blockDim.x + threadIdx.x] = sum;
}
extern "C" __global__ void in_step(float *x, int n) {
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < n; ++k) sum += x[k * blockDim.x + threadIdx.x];
  x[(n + blockIdx.x) * blockDim.x + threadIdx.x] = sum;
}
extern "C" __global__ void sums_in_one_line(float *x, int n) {
#pragma unroll 1
  for (int k = 0; k < n; ++k) atomicAdd(x + blockIdx.x, 1.0f);
}
extern "C" __global__ void triangle(float *x, int n) {
  float sum = threadIdx.x;
  for (int k = 0; k < blockIdx.x / n; ++k) sum = __sinf(sum);
  x[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
extern "C" __global__ void two_phases(float *x, int n) {
  __shared__ float tile[128];
  float sum = threadIdx.x;
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    tile[threadIdx.x] = sum;
    __syncthreads();
    sum += tile[threadIdx.x ^ 37];
    __syncthreads();
  }
#pragma unroll 1
  for (int k = 0; k < n; ++k) sum = __sinf(__sinf(__sinf(sum)));
  x[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
#define READ_ROWS(rows, row) \
  _Pragma("unroll") for (int k = 0; k < rows; ++k) sum += __ldcg(row + threadIdx.x);
extern "C" __global__ void unrolled(float *x, float *y, float *out) {
  float sum = 0;
  READ_ROWS(768, x + k * 128)
  out[blockIdx.x * 128 + threadIdx.x] = sum;
}
template <int row_stride> __device__ void epilogue(float *x, float *y, float *out) {
  float sum = 0;
#pragma unroll 1
  for (int turn = 0; turn < 60; ++turn) READ_ROWS(8, x + turn * 1024 + k * 128)
  __syncthreads();
  READ_ROWS(64, y + blockIdx.x * row_stride + k % 16 * 128)
  out[blockIdx.x * 128 + threadIdx.x] = sum;
}
extern "C" __global__ void shared_epilogue(float *x, float *y, float *out) { epilogue<0>(x, y, out); }
extern "C" __global__ void own_epilogue(float *x, float *y, float *out) { epilogue<2048>(x, y, out); }
extern "C" __global__ void grid_barrier(float *x, int n) {
  if (threadIdx.x == 0) {
    atomicAdd((int *)x, 1);
    while (*(volatile int *)x < gridDim.x) {}
  }
}
"""
GPU = load_gpu(
    "rtx3080",
    {"sm_count": 8, "l2.size_bytes": "512KiB", "l2.slices": 8, "dram.bus_bits": 64, "dram.channels": 4},
)


def launch_of(kernel, blocks, n):
    args = [{"type": "f32*", "count": 1 << 22}, np.int32(n)]
    (trace,) = emulate(
        compile_source(SOURCE, 86),
        [make_launch({"kernel": kernel, "grid": blocks, "block": 128, "args": args})],
    )
    return trace


@pytest.mark.parametrize(
    ("kernel", "blocks", "n", "thinned"),
    [
        ("stream", 20_001, 0, False),
        ("shared_row", 1001, 96, False),
        ("triangle", 3000, 50, False),
        ("two_phases", 16, 2000, True),
    ],
)
def test_sampled_agrees_with_full(kernel, blocks, n, thinned):
    trace, budget_steps = launch_of(kernel, blocks, n), 100_000
    plan = plan_launch(Surveyor(trace, GPU, None), budget_steps)
    assert bool(plan.thinning) == thinned
    (full,), (sampled,) = (
        simulate([trace], GPU, Settings(None)),
        simulate([trace], GPU, Settings(budget_steps), plan),
    )

    assert sampled.coverage.extrapolated and not full.coverage.extrapolated
    assert sampled.coverage.timed_warp_instructions < full.warp_instructions / 2
    assert sampled.warp_instructions == pytest.approx(full.warp_instructions, rel=0.01)
    assert sampled.cycles == pytest.approx(full.cycles, rel=0.06)
    assert sampled.stacks["cycles"].sum() + sum(sampled.outside.values()) == pytest.approx(sampled.cycles)
    assert table_error(*(totals(each.stacks, ["pc"], "cycles") for each in (full, sampled))) < 0.08
    read_bytes = [each.metrics["dram__bytes_read.sum"] for each in (full, sampled)]
    assert read_bytes[1] == pytest.approx(read_bytes[0], rel=0.05, abs=64 << 10)


@pytest.mark.parametrize(("kernel", "blocks", "n"), [("in_step", 16, 400), ("sums_in_one_line", 32, 100)])
def test_timed_blocks_wait_for_those_on_other_sms(kernel, blocks, n):
    trace = launch_of(kernel, blocks, n)
    (full,) = simulate([trace], GPU, Settings(None))
    (sampled,) = simulate(
        [trace], GPU, Settings(), plan_launch(Surveyor(trace, GPU, None), full.warp_instructions // 5)
    )
    assert sampled.coverage.timed_sms < GPU.sm_count
    assert sampled.cycles == pytest.approx(full.cycles, rel=0.06)
    assert (
        table_error(*(totals(each.stacks, ["pc", "component"], "cycles") for each in (full, sampled))) < 0.05
    )


@pytest.mark.parametrize("out_floats", [600 * 128, 1 << 20], ids=["within-l2", "beyond-l2"])
@pytest.mark.parametrize(
    ("kernel", "y_floats"), [("unrolled", 1), ("shared_epilogue", 2048), ("own_epilogue", 2048 * 600)]
)
def test_loads_beyond_the_survey_read_from_dram_what_they_do_in_full(kernel, y_floats, out_floats):
    args = [{"type": "f32*", "count": count} for count in (768 * 128, y_floats, out_floats)]
    launch = make_launch({"kernel": kernel, "grid": 600, "block": 128, "args": args})
    (trace,), gpu = emulate(compile_source(SOURCE, 86), [launch]), GPU.override({"l2.size_bytes": "2MiB"})
    plan = plan_launch(Surveyor(trace, gpu, None), 50_000)
    assert not plan.knowledge.survey.has_whole_blocks
    (full,), (sampled,) = simulate([trace], gpu, Settings(None)), simulate([trace], gpu, Settings(), plan)
    read_bytes = [each.metrics["dram__bytes_read.sum"] for each in (full, sampled)]
    assert read_bytes[1] == pytest.approx(read_bytes[0], rel=0.15, abs=256 << 10)


def test_blocks_that_wait_for_each_other_are_never_sampled():
    (profile,) = simulate([launch_of("grid_barrier", 16, 0)], GPU, Settings(budget_steps=10))
    assert not profile.coverage.extrapolated
    assert profile.metrics["sm__warps_launched.sum"] == 16 * 4


def test_the_census_weighs_the_edges_of_a_grid_exactly():
    source = """extern "C" __global__ void border(float *x) {
      if (blockIdx.x == 0 || blockIdx.y == gridDim.y - 1) x[threadIdx.x] = 1;
    }"""
    launch = make_launch({"grid": [700, 900], "block": 32, "args": [np.zeros(32, np.float32)]})
    (trace,) = emulate(compile_source(source, 86), [launch])
    census = take_census(trace, enough_steps=1)
    assert census.blocks < 2000
    assert census.global_sectors.sum() * 700 * 900 == pytest.approx(4 * (700 + 900 - 1))

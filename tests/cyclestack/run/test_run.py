"""From a user's files to stacks, through the command line and through Python."""

import hashlib
import sys

import numpy as np
import pytest
from command_line import invoke, json_of, refusal_of
from shared_data import shared

import cyclestack
from cyclestack.base.errors import CyclestackWarning
from cyclestack.examples import example_source

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="NVIDIA has no compiler for macOS")

TWO_KERNELS = """
#include "limit.h"
__global__ void set_count(int *count) { *count = LIMIT; }
__global__ void spin(int *count, float *out) {
  float x = *out;
  #pragma unroll 1
  for (int i = 0; i < *count * SCALE; ++i) x = fmaf(x, x, 1.0f);
  *out = x;
}
"""
TWO_LAUNCHES = """
grid = [1, 1, 1]
block = [32, 1, 1]
[[launches]]
kernel = "set_count"
args = [{ name = "count", type = "i32*", count = 1 }]
[[launches]]
kernel = "spin"
args = [{ type = "i32*", same_as = "count" }, { name = "out", type = "f32*", count = 1 }]
"""
SMALL_TRANSPOSE = {"grid": (2, 2), "block": (32, 8), "args": [np.ones(4096, "f4"), np.ones(4096, "f4"), 64]}


@pytest.fixture
def two_kernels(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/limit.h").write_text("#define LIMIT 7\n")
    (tmp_path / "two.cu").write_text(TWO_KERNELS)
    (tmp_path / "two.toml").write_text(TWO_LAUNCHES)
    return [tmp_path / "two.cu", "-I", tmp_path / "include", "-D", "SCALE=3"]


def executed(kernel, opcode):
    return sum(row["executed"] for row in kernel["instructions"] if row["text"].startswith(opcode))


def test_the_view_names_the_costliest_instruction_with_its_source_line():
    outcome = invoke("run", "example:pointer-chase")
    verdict = outcome.stdout.splitlines()[2]
    assert verdict.startswith("Bound by launch cost and empty SMs") and "1 block for 108 SMs" in verdict
    assert "pointer-chase.cu:6  at = next[at] + stride;" in outcome.stdout


def test_json_accounts_for_every_cycle_and_a_saved_result_repeats_it(tmp_path):
    document = json_of("run", "example:pointer-chase", "--gpu", "t4", "-o", tmp_path / "chase")
    (kernel,) = document["kernels"]
    stacks = sum(cycles for row in kernel["instructions"] for cycles in row["stack"].values())
    assert stacks + sum(kernel["outside"].values()) == pytest.approx(kernel["cycles"])
    assert (kernel["name"], kernel["gpu"], executed(kernel, "LDG")) == ("chase", "t4", 1000)
    assert (
        document["input_sha256"] == hashlib.sha256(example_source("pointer-chase").read_bytes()).hexdigest()
    )
    assert json_of("show", tmp_path / "chase") == document


def test_set_and_warm_reach_the_model():
    cold, slower, warm = (
        json_of("run", "example:pointer-chase", *options)["kernels"][0]["cycles"]
        for options in ([], ["--set", "dram.latency_ns=2000"], ["--warm"])
    )
    assert warm < cold < slower


def test_kernel_picks_a_launch_that_still_sees_what_earlier_ones_wrote(two_kernels):
    assert [kernel["name"] for kernel in json_of("run", *two_kernels)["kernels"]] == ["set_count", "spin"]
    (spin,) = json_of("run", *two_kernels, "--kernel", "spin")["kernels"]
    assert executed(spin, "FFMA") == 7 * 3
    assert "no kernel matches 'other'" in refusal_of("run", *two_kernels, "--kernel", "other")


def test_inspect_lists_kernels_for_the_chosen_gpu(two_kernels):
    kernels = {
        kernel["name"]: kernel for kernel in json_of("inspect", *two_kernels, "--gpu", "h100")["kernels"]
    }
    assert (kernels["spin"]["sm"], len(kernels["spin"]["parameters"])) == (90, 2)
    assert kernels["set_count"]["instructions"] == sum(kernels["set_count"]["opcodes"].values())
    assert "spin(int*, float*)" in invoke("inspect", *two_kernels).stdout


def test_python_takes_arrays_and_scalars():
    x = np.ones(100, np.float32)
    profile = cyclestack.run(
        "example:saxpy", launch={"grid": 1, "block": 128, "args": [70, np.float32(2), x, x]}
    )
    code = profile.kernels[0].instructions
    assert code.loc[code["text"].str.startswith("STG"), "thread_executed"].sum() == 70


@pytest.mark.parametrize("format", ["cyclestack", "accelsim"])
def test_a_written_trace_runs_with_the_counts_of_its_kernel(format, tmp_path):
    direct = cyclestack.run("example:transpose-tiled", launch=SMALL_TRANSPOSE).kernels[0]
    written = cyclestack.trace(
        "example:transpose-tiled", tmp_path / "out", format=format, launch=SMALL_TRANSPOSE
    )
    replayed = cyclestack.run(tmp_path / "out").kernels[0]
    counts = ["pc", "executed", "global_sectors", "shared_wavefronts"]
    assert written["warp_instructions"].tolist() == [direct.warp_instructions]
    assert (
        replayed.instructions[counts]
        .query("executed > 0")
        .equals(direct.instructions[counts].query("executed > 0"))
    )
    if format == "cyclestack":
        assert replayed.stacks.equals(direct.stacks)
        assert replayed.instructions.equals(direct.instructions)


def test_code_for_another_architecture_runs_with_a_warning(tmp_path):
    assert (
        json_of("trace", "example:pointer-chase", "--gpu", "t4", "-o", tmp_path / "t")["launches"][0][
            "blocks"
        ]
        == 1
    )
    assert json_of("run", tmp_path / "t")["kernels"][0]["gpu"] == "t4"
    outcome = invoke("run", tmp_path / "t", "--gpu", "h100")
    assert (outcome.status, outcome.stderr) == (
        0,
        "warning: the code was built for sm_75 and was not recompiled for sm_90\n",
    )


def test_every_public_trace_runs():
    for folder in sorted(shared("measured/traces").iterdir()):
        kernels = json_of("run", folder)["kernels"]
        assert len(kernels) == len(list(folder.glob("kernel-*"))), folder
        assert all(kernel["cycles"] > kernel["outside"]["launch"] for kernel in kernels), folder


def test_an_array_of_doubles_for_floats_is_pointed_out():
    launch = {"grid": 1, "block": 32, "args": [32, np.float32(2), np.ones(32), np.ones(32, np.float32)]}
    with pytest.warns(CyclestackWarning, match=r"args\[2\].*make it float32"):
        cyclestack.run("example:saxpy", launch=launch)

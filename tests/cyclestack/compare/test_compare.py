from dataclasses import replace
from warnings import catch_warnings

import numpy as np
import pandas as pd
import pytest
from command_line import invoke, json_of, refusal_of
from profiles import raw_page, source_page, written

import cyclestack
from cyclestack.base.errors import CyclestackWarning
from cyclestack.compare.blame_error import as_measurement, blame_error, unblamed_error
from cyclestack.measurements.table_error import sampling_noise, table_error

GRID = {f"launch__grid_dim_{axis}": size for axis, size in zip("xyz", (16, 1, 1), strict=True)}
LAUNCH = {"grid": 16, "block": 128, "args": [{"type": "f32*", "count": 2048}] * 2}
KERNEL = """__global__ void smooth(const float *in, float *out) {
  __shared__ float tile[128];
  const int i = blockIdx.x * 128 + threadIdx.x;
  tile[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = __expf(tile[threadIdx.x ^ 33]);
}"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    profile = cyclestack.run(
        written(folder, "smooth.cu", KERNEL), launch=LAUNCH, gpu="t4", overrides={"sm_count": 2}
    )
    cyclestack.save(profile, folder / "smooth.result")
    return folder / "smooth.result"


def exported(result, *, executed_factor=1, edit=lambda text: text):
    """The simulated launch as a source page with no control bits."""
    (launch,) = cyclestack.load(result).kernels
    code = {
        row.pc: (edit(row.text), None, {"Instructions Executed": row.executed * executed_factor})
        for row in launch.instructions.itertuples()
    }
    for state in launch.warp_states.itertuples():
        code[state.pc][2][f"stall_{state.reason}"] = round(state.warp_cycles)
        code[state.pc][2][f"stall_{state.reason} (Not Issued)"] = round(state.not_issued)
    return source_page(list(code.values()), "smooth(const float *, float *)")


def test_a_launch_agrees_with_its_own_export(result, tmp_path):
    cycles = cyclestack.load(result).kernels[0].cycles
    written(tmp_path, "source.csv", exported(result))
    metrics = {"gpc__cycles_elapsed.max": 2 * cycles, "dram__bytes_read.sum": ("Kbyte", "16.38")}
    written(tmp_path, "raw.csv", raw_page(metrics | GRID, "smooth(const float *, float *)"))
    (launch,) = json_of("compare", result, tmp_path)["kernels"]
    assert launch["warnings"] == launch["counts"] == []
    errors = launch["errors"]
    assert errors.pop("stack_table") < 0.2
    assert errors == pytest.approx(dict.fromkeys(errors, 0) | {"cycles": -0.5}, abs=1e-9)
    assert {"executed", "stall_table", "not_issued_table", "stall_reasons"} < set(errors)
    assert {row["metric"]: row["measured"] for row in launch["counters"]}[
        "dram__bytes_read.sum"
    ] == pytest.approx(16380)
    assert "measured (-50.0%)" in invoke("compare", result, tmp_path).stdout


def test_the_largest_disagreement_comes_first(result):
    profile = cyclestack.load(result)
    measured = as_measurement(profile.kernels[0], profile.gpu)
    extra = pd.DataFrame(
        [[16, "misc", measured.samples["samples"].sum(), 0]], columns=measured.samples.columns
    )
    (launch,) = cyclestack.compare(profile, replace(measured, samples=pd.concat([measured.samples, extra])))
    assert launch.errors["stall_table"] == pytest.approx(0.5)
    assert launch.stalls.loc[0, ["pc", "reason", "measured", "simulated"]].tolist() == [16, "misc", 0.5, 0]


def test_other_arguments_another_grid_and_another_gpu_are_warned_of(result, tmp_path):
    written(tmp_path, "source.csv", exported(result, executed_factor=2))
    other = GRID | {"launch__grid_dim_x": 32, "device__attribute_multiprocessor_count": 40}
    written(tmp_path, "raw.csv", raw_page(other, "smooth(const float *, float *)"))
    with pytest.warns(CyclestackWarning) as caught:
        cyclestack.compare(result, tmp_path)
    messages = " ".join(str(each.message) for each in caught)
    assert "executed counts differ by 50.0%" in messages
    assert "the measured grid is [32, 1, 1]" in messages
    assert "SM count (40 measured, 2 simulated)" in messages


def test_different_kernels_are_refused(result, tmp_path):
    other_name = written(tmp_path, "raw.csv", raw_page(GRID, "sharpen(float *)"))
    assert "measures sharpen, but the result holds smooth" in refusal_of("compare", result, other_name)
    other_code = written(
        tmp_path, "source.csv", exported(result, edit=lambda text: text.replace("STS", "STL"))
    )
    assert "not the smooth that was simulated" in refusal_of("compare", result, other_code)


def test_times_alone_can_be_compared(result, tmp_path):
    log = written(tmp_path, "trace.log", 'KERNEL [ 100, 3100 ] duration 3000, "_Z6smoothPKfPf"\n')
    (launch,) = json_of("compare", result, log)["kernels"]
    assert [(row["metric"], row["measured"]) for row in launch["counters"]] == [
        ("gpu__time_duration.sum", 3000)
    ]
    assert "no cycle count" in invoke("compare", result, log).stdout


def test_blame_recovers_the_stacks_that_the_simulator_knows(result):
    profile = cyclestack.load(result)
    assert blame_error(profile.kernels[0], profile.gpu) < 0.2 < 0.25 < unblamed_error(profile.kernels[0])


def test_the_expected_noise_is_that_of_drawing_samples():
    truth = pd.Series(np.arange(1.0, 40) ** -2)
    draws = np.random.default_rng(0).multinomial(500, truth / truth.sum(), size=1000)
    drawn = np.mean([table_error(pd.Series(draw), truth) for draw in draws])
    assert sampling_noise(truth, 500) == pytest.approx(drawn, rel=0.03)


WAITS = {
    "mbarrier": r"""
      __shared__ long long barrier;
      unsigned at = __cvta_generic_to_shared(&barrier);
      asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at));
      asm volatile("{.reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W;}"
                   ::"r"(at));""",
    "flag": "while (*(volatile float *)in != 0) {}",
}


@pytest.mark.parametrize(("wait", "opcode"), [("mbarrier", "TRYWAIT"), ("flag", "LDG")])
def test_retries_of_a_wait_are_not_taken_for_other_arguments(wait, opcode, tmp_path):
    source = f"__global__ void wait(float *in, float *out) {{ {WAITS[wait]} *out = 1; }}"
    launch = LAUNCH | {"grid": 1, "block": 1, "args": [{"type": "f32*", "count": 1, "fill": "zeros"}] * 2}
    profile = cyclestack.run(written(tmp_path, "wait.cu", source), launch=launch, gpu="h100")
    measured, code = as_measurement(profile.kernels[0], profile.gpu), profile.kernels[0].instructions

    def warnings_with_more(text):
        more = measured.counts["pc"].isin(code["pc"][code["text"].str.contains(text)].tail(1))
        counts = measured.counts.assign(executed=measured.counts["executed"] + 100 * more)
        with catch_warnings(action="ignore"):
            return " ".join(cyclestack.compare(profile, replace(measured, counts=counts))[0].warnings)

    assert "executed counts differ" not in warnings_with_more(opcode)
    assert "executed counts differ" in warnings_with_more("STG")

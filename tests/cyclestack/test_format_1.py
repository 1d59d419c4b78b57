"""Files written by release 0.1.0, which every later release must open. Never write them again.

Both hold two blocks of 64 threads of one kernel. It reverses a tile of 0, 1, 2, ... in shared memory, and
then divides each value by four until it is at most one.
"""

import pytest
from command_line import invoke, json_of
from shared_data import REPOSITORY

import cyclestack

RESULT, TRACE = (REPOSITORY / "tests" / "fixtures" / f"format-1.{kind}" for kind in ("result", "trace"))
COUNTS = ["text", "line", "executed", "thread_executed", "divergent_branches", "global_sectors"]


def test_the_result_opens_with_the_figures_that_it_was_saved_with():
    document = json_of("show", RESULT)
    (kernel,) = document["kernels"]
    assert (document["version"], document["gpu"]["sm_count"]) == ("0.1.0", 108)
    assert (kernel["name"], kernel["cycles"], kernel["warp_instructions"]) == ("clamp", 4158, 130)
    charged = sum(sum(each["stack"].values()) for each in kernel["instructions"])
    assert charged + sum(kernel["outside"].values()) == pytest.approx(kernel["cycles"])


def test_the_result_has_a_report(tmp_path):
    assert invoke("report", RESULT, "-o", tmp_path / "page.html").status == 0
    assert "x *= 0.25f" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_trace_runs_to_the_counts_of_the_result():
    (replayed,), (saved,) = cyclestack.run(TRACE).kernels, cyclestack.load(RESULT).kernels
    assert replayed.instructions[COUNTS].to_dict("list") == saved.instructions[COUNTS].to_dict("list")
    assert replayed.instructions["global_sectors"].sum() == 2 * 128 * 4 // 32

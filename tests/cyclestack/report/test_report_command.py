import re
from dataclasses import replace

import pandas as pd
import pytest
from command_line import invoke, json_of, refusal_of
from made_profile import made_kernel, made_profile

import cyclestack


@pytest.fixture
def saved(tmp_path):
    cyclestack.save(made_profile(), tmp_path / "copy.result")
    return tmp_path / "copy.result"


def test_the_page_goes_beside_the_result(saved):
    assert json_of("report", saved)["file"] == str(saved.with_name("copy.html"))
    assert saved.with_name("copy.html").read_text(encoding="utf-8") == cyclestack.report(made_profile()).html


def test_run_writes_the_page_that_report_would(tmp_path):
    result, page = tmp_path / "chase.result", tmp_path / "run.html"
    assert invoke("run", "example:pointer-chase", "-o", result, "--html", page).status == 0
    assert page.read_text(encoding="utf-8") == cyclestack.report(result).html


def test_an_explanation_adds_its_findings(small_run):
    explanation = cyclestack.explain(**small_run)
    assert f"{explanation.findings[0].speedup:.2f}</td>" in cyclestack.report(explanation).html


def test_bad_requests_are_refused(saved, tmp_path):
    assert "would be overwritten" in refusal_of("report", saved, "-o", saved)
    assert "no folder" in refusal_of("run", "example:saxpy", "--html", tmp_path / "absent" / "page.html")
    assert "holds no finished sweep" in refusal_of("report", tmp_path)
    assert "would be empty" in refusal_of("report", saved, "--launches", 0)
    with pytest.raises(cyclestack.InputError, match="has no page"):
        cyclestack.report(pd.DataFrame({"x": [1]}))
    assert [path.name for path in tmp_path.iterdir()] == [saved.name]


def test_only_the_costliest_launches_are_detailed():
    profile = replace(
        made_profile(), kernels=(made_kernel("short"), replace(made_kernel("long"), cycles=9000))
    )
    assert re.findall("<h1>(.*?)</h1>", cyclestack.report(profile, launches=1).html) == ["long (launch 2)"]

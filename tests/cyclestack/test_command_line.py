import inspect
import subprocess
import sys
import warnings

import pytest
from command_line import invoke, refusal_of

import cyclestack
from cyclestack.cli import COMMANDS, python_name
from cyclestack.cli.output import messages_on_stderr
from cyclestack.errors import CyclestackWarning


def test_help_lists_the_commands_without_loading_the_simulator():
    words = [sys.executable, "-X", "importtime", "-m", "cyclestack", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    assert not {"numpy", "numba", "pandas", "pydantic"} & set(done.stderr.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_json_and_a_python_function(name):
    assert "--json" in invoke(*name.split(), "--help").stdout
    assert inspect.isfunction(getattr(cyclestack, python_name(name)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [(["l2.size_bytes"], "not KEY=VALUE"), (["=3"], "not KEY=VALUE"), (["a=1", "a=2"], "both 1 and 2")],
)
def test_a_malformed_setting_is_refused(settings, cause):
    assert cause in refusal_of("run", "example:saxpy", *(f"--set={setting}" for setting in settings))


def test_ctrl_c_exits_quietly(monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(cyclestack), "run", interrupted)
    outcome = invoke("run", "example:saxpy")
    assert (outcome.status, outcome.stdout, outcome.stderr) == (130, "", "")


def test_a_warning_is_one_plain_line_on_standard_error(capsys):
    with messages_on_stderr():
        for _ in range(2):
            warnings.warn("not recompiled", CyclestackWarning, stacklevel=1)
    assert capsys.readouterr() == ("", "warning: not recompiled\n")

"""Run the command line in this process, as a user would from a shell."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from cyclestack.cli import main


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str


def invoke(*words):
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    return Outcome(stop.value.code or 0, stdout.getvalue(), stderr.getvalue())


def json_of(*words):
    outcome = invoke(*words, "--json")
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)


def refusal_of(*words):
    """The message of a command that must exit with status 2 and print no result."""
    outcome = invoke(*words)
    assert (outcome.status, outcome.stdout) == (2, ""), outcome
    return outcome.stderr

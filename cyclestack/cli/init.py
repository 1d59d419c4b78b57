"""`cyclestack init`."""

import tomllib
from pathlib import Path
from typing import Annotated

import typer

import cyclestack
from cyclestack.api.options import CodeOptions
from cyclestack.cli import options
from cyclestack.cli.output import print_json, tell


def command(
    input: options.Input,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write it here. Default: standard output."),
    ] = None,
    *,
    code: CodeOptions,
    as_json: options.AsJson = False,
) -> None:
    """Draft a launch file with the kernel's typed arguments, for you to fill in."""
    text = cyclestack.init(input, output=output, **code)
    if as_json:
        print_json(tomllib.loads(text))
    elif output is None:
        print(text, end="")
    if output is not None:
        tell(f"Wrote {output}. Fill it in, then: cyclestack run {input} --launch {output}")

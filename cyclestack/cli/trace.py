"""`cyclestack trace`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import cyclestack
from cyclestack.api.options import LaunchOptions
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_rows, progress_bar
from cyclestack.report.costs import records


def command(
    input: options.Input,
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="PATH", help="The trace file, or a folder for Accel-Sim."),
    ],
    format: Annotated[
        Literal["cyclestack", "accelsim"], typer.Option("--format", help="Whose format.")
    ] = "cyclestack",
    *,
    source: LaunchOptions,
    as_json: options.AsJson = False,
) -> None:
    """Run every block and write what it executed. `run` and the other commands take the trace as INPUT."""
    if format == "cyclestack":
        options.check_writable(output, *options.files_read(input, source))
    with progress_bar() as progress:
        launches = cyclestack.trace(input, output, format=format, progress=progress, **source)
    if as_json:
        print_json({"output": output, "launches": records(launches)})
    else:
        print_rows(records(launches))

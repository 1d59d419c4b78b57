"""`cyclestack trace`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import cyclestack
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
    launch: options.Launch = None,
    gpu: options.GpuChoice = None,
    kernel: options.KernelPattern = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    as_json: options.AsJson = False,
) -> None:
    """Run every block and write what it executed. `run` and the other commands take the trace as INPUT."""
    if format == "cyclestack":
        options.check_writable(output, input, launch)
    with progress_bar() as progress:
        launches = cyclestack.trace(
            input,
            output,
            format=format,
            launch=launch,
            gpu=gpu,
            kernel=kernel,
            include_dirs=include_dirs or (),
            defines=defines or (),
            progress=progress,
        )
    if as_json:
        print_json({"format": 1, "output": output, "launches": records(launches)})
    else:
        print_rows(records(launches))

"""`cyclestack blame`."""

from pathlib import Path
from typing import Annotated

import typer

import cyclestack
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_view
from cyclestack.report.measured_stacks import blame_document, blame_view


def command(
    measurements: options.Measurements,
    code: Annotated[
        Path | None,
        typer.Option(
            "--code", metavar="FILE", help="The binary or listing that was profiled, for its control bits."
        ),
    ] = None,
    kernel: options.KernelPattern = None,
    top: options.Top = 10,
    as_json: options.AsJson = False,
) -> None:
    """Turn a real GPU's stall samples into cycle stacks, with no simulation."""
    stacks = cyclestack.blame(measurements, code=code, kernel=kernel)
    if as_json:
        print_json(blame_document(stacks))
    else:
        print_view(blame_view(stacks, top))

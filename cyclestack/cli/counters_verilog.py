"""`cyclestack counters verilog`."""

from pathlib import Path
from typing import Annotated

import typer

import cyclestack
from cyclestack.cli import options
from cyclestack.cli.output import print_json, progress_bar


def command(
    input: Annotated[
        str | None,
        typer.Argument(
            metavar="[INPUT]", help="Events for the vectors, as for replay. Default: random ones."
        ),
    ] = None,
    design: Annotated[str, typer.Option(metavar="NAME|FILE", help="A hybrid design.")] = "bluegene-p",
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")] = Path(
        "rtl"
    ),
    cycles: Annotated[
        int, typer.Option(metavar="N", help="How many cycles of events the vectors hold.")
    ] = 5000,
    clock: options.Clock = None,
    signals: options.Signals = None,
    launch: options.Launch = None,
    gpu: options.GpuChoice = None,
    settings: options.Settings = None,
    kernel: options.KernelPattern = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    as_json: options.AsJson = False,
) -> None:
    """Write one unit of a hybrid design as Verilog, with a testbench and the Python model's answers."""
    with progress_bar() as progress:
        written = cyclestack.counters_verilog(
            output,
            design,
            input,
            cycles=cycles,
            clock=clock,
            signals=signals,
            launch=launch,
            gpu=gpu,
            overrides=options.parse_settings(settings),
            kernel=kernel,
            include_dirs=include_dirs or (),
            defines=defines or (),
            progress=progress,
        )
    if as_json:
        print_json(written)
        return
    typer.echo("\n".join(written["files"]))
    typer.echo(f"To check {written['vector_cycles']:,} cycles, run in {output}:")
    typer.echo("  iverilog -g2012 -o bench testbench.v hybrid_counters.v && vvp bench")

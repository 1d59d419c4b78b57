"""`cyclestack perfetto`."""

from pathlib import Path
from typing import Annotated

import typer

import cyclestack
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_view, progress_bar


def command(
    input: options.Input,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The JSON file to write.")],
    cycles: Annotated[str, typer.Option(metavar="FIRST:UNTIL", help="From the first block.")] = "0:5000",
    sms: Annotated[int, typer.Option(metavar="N", help="How many SMs to show.")] = 2,
    launch_skip: Annotated[int, typer.Option(metavar="N", help="Show the launch after the first N.")] = 0,
    launch: options.Launch = None,
    gpu: options.GpuChoice = None,
    settings: options.Settings = None,
    kernel: options.KernelPattern = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    full: options.Full = False,
    as_json: options.AsJson = False,
) -> None:
    """Simulate, and write every warp's states over a window of cycles, for ui.perfetto.dev."""
    options.check_writable(output, input, launch, gpu)
    with progress_bar() as progress:
        written = cyclestack.perfetto(
            input,
            output,
            cycles=options.parse_window("--cycles", cycles),
            sms=sms,
            launch_skip=launch_skip,
            launch=launch,
            gpu=gpu,
            overrides=options.parse_settings(settings),
            kernel=kernel,
            include_dirs=include_dirs or (),
            defines=defines or (),
            full=full,
            progress=progress,
        )
    if as_json:
        print_json(written)
        return
    part = "" if written["whole_launch"] else " (a part of the launch; --full simulates it all)"
    print_view(
        f"Wrote {output}: {written['slices']:,} slices from cycles {cycles} of the "
        f"{written['timed_cycles']:,} that were timed{part}. Perfetto shows a cycle as a microsecond."
    )

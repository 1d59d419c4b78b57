"""`cyclestack run`."""

import typer

import cyclestack
from cyclestack.cli import options
from cyclestack.cli.output import progress_bar


def command(
    input: options.Input,
    launch: options.Launch = None,
    gpu: options.GpuChoice = None,
    settings: options.Settings = None,
    kernel: options.KernelPattern = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    full: options.Full = False,
    warm: options.Warm = False,
) -> None:
    """Simulate a kernel and show what each instruction costs, and why."""
    with progress_bar() as progress:
        profile = cyclestack.run(
            input,
            launch=launch,
            gpu=gpu,
            overrides=options.parse_settings(settings),
            kernel=kernel,
            include_dirs=include_dirs or (),
            defines=defines or (),
            full=full,
            warm=warm,
            progress=progress,
        )
    for result in profile.kernels:
        typer.echo(f"{result.name}: {result.cycles} cycles")

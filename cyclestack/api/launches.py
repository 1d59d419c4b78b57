"""From an INPUT to launches to analyse: those of a saved result, of a measured profile, or of a new run."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

from cyclestack.api.run import run
from cyclestack.api.workload import GpuChoice, Input, LaunchChoice, PathLike, input_path
from cyclestack.errors import InputError
from cyclestack.isa.names import kernel_filter, no_kernel_error
from cyclestack.report.result_file import load
from cyclestack.sim.profile import Profile


class RunOptions(TypedDict, total=False):
    """As for `run`."""

    launch: LaunchChoice
    gpu: GpuChoice
    overrides: Mapping[str, object] | None
    kernel: str | None
    include_dirs: Sequence[PathLike]
    defines: Sequence[str]
    full: bool
    progress: Callable[[str, float], None] | None


def is_result(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return "profile.json" in archive.namelist()


def refuse_run_options(options: RunOptions, what: str, *allowed: str) -> None:
    if unknown := sorted(options.keys() - RunOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if given := [key for key, value in options.items() if value and key not in ("progress", *allowed)]:
        raise InputError(f"{given[0]}: does not apply to {what}; leave it out")


def profile_of(input: Input | Profile, **options: Unpack[RunOptions]) -> Profile:
    if not isinstance(input, Profile) and not is_result(input_path(input)):
        return run(input, **options)
    refuse_run_options(options, "a result, which is simulated already", "kernel")
    profile = input if isinstance(input, Profile) else load(input_path(input))
    wanted = kernel_filter(pattern := options.get("kernel"))
    if not (kernels := tuple(each for each in profile.kernels if wanted(each.name))):
        raise no_kernel_error("the result", pattern, (each.name for each in profile.kernels))
    return replace(profile, kernels=kernels)

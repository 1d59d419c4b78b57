"""`cyclestack.perfetto`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cyclestack.api.workload import GpuChoice, Input, LaunchChoice, PathLike, open_workload
from cyclestack.errors import InputError
from cyclestack.report.perfetto import WarpWindow
from cyclestack.sim.simulate import simulate


def perfetto(
    input: Input,
    output: PathLike,
    *,
    cycles: tuple[int, int] = (0, 5000),
    sms: int = 2,
    launch_skip: int = 0,
    launch: LaunchChoice = None,
    gpu: GpuChoice = None,
    overrides: Mapping[str, object] | None = None,
    kernel: str | None = None,
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
    full: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> dict[str, Any]:
    """Simulate, and write what each warp of the first `sms` SMs did in a window of `cycles`, for Perfetto.

    The launch is the one after the first `launch_skip`. One cycle is written as one microsecond.
    """
    first, until = cycles
    if not 0 <= first < until:
        raise InputError(f"--cycles {first}:{until}: holds no cycle; write FIRST:UNTIL, as in 0:5000")
    if sms < 1 or launch_skip < 0:
        raise InputError(f"--sms {sms}, --launch-skip {launch_skip}: give at least 1 and 0")
    workload = open_workload(
        input,
        launch=launch,
        gpu=gpu,
        overrides=overrides,
        kernel=kernel,
        include_dirs=include_dirs,
        defines=defines,
    )
    window = WarpWindow(launch_skip + 1, first, until, sms)
    traces = islice(workload.traces(), launch_skip + 1)
    profiles = simulate(traces, workload.gpu, full=full, progress=progress, observers=[window])
    if len(profiles) <= launch_skip:
        raise InputError(
            f"--launch-skip {launch_skip}: the input has only {len(profiles)} launches; skip fewer"
        )
    profile = profiles[-1]
    if not window.slices:
        raise InputError(
            f"--cycles {first}:{until}: no warp of these SMs runs then, of the "
            f"{profile.coverage.timed_cycles:,} cycles that were timed; move the window"
        )
    window.write(profile, workload.gpu, Path(output))
    return {
        "format": 1,
        "file": str(output),
        "kernel": profile.name,
        "slices": window.slices,
        "timed_cycles": profile.coverage.timed_cycles,
        "whole_launch": not profile.coverage.extrapolated,
    }

"""From what a user names to a GPU and traces. Every command that simulates starts here."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from cyclestack.errors import InputError
from cyclestack.examples import example_source
from cyclestack.isa.names import kernel_filter, no_kernel_error
from cyclestack.isa.reader import read_program
from cyclestack.models.gpu import Gpu
from cyclestack.models.loading import default_gpu, load_gpu
from cyclestack.traces.launch import Launch, make_launch, read_launches
from cyclestack.traces.trace import Trace

PathLike: TypeAlias = str | os.PathLike[str]
GpuChoice: TypeAlias = PathLike | Gpu | None
LaunchChoice: TypeAlias = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

_EXAMPLE_PREFIX = "example:"


@dataclass(frozen=True)
class Workload:
    gpu: Gpu
    input_sha256: str
    traces: Callable[[], Iterator[Trace]]  # the launches in order, from the start at each call


def open_workload(
    input: PathLike,
    *,
    launch: LaunchChoice = None,
    gpu: GpuChoice = None,
    overrides: Mapping[str, object] | None = None,
    kernel: str | None = None,
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
) -> Workload:
    """Read code and its launches, or a recorded trace. Without `gpu`, take the preset for the code."""
    from cyclestack.traces.emulator import emulate

    path = input_path(input)
    chosen = choose_gpu(gpu, overrides) if gpu is not None else None
    launches = _launches(launch) if launch is not None else None
    if launches is None and path.with_suffix(".toml").is_file():
        launches = read_launches(path.with_suffix(".toml"))
    # Launches that are not asked for still run, since later ones read what they write.
    among_launches = len({each.kernel for each in launches or ()}) > 1
    program = read_program(
        path,
        sm=chosen.sm_version if chosen else None,
        include_dirs=[Path(folder) for folder in include_dirs],
        defines=defines,
        kernel=None if among_launches else kernel,
    )
    if launches is None:
        raise InputError(
            f"{path}: code needs a launch; pass --launch FILE, which `cyclestack init` can draft"
        )
    target = chosen or choose_gpu(default_gpu(program.kernels[0].sm), overrides)

    def traces() -> Iterator[Trace]:
        return _matching(emulate(program, launches, default_sm=target.sm_version), kernel, path)

    return Workload(target, _sha256([path]), traces)


def input_path(input: PathLike) -> Path:
    """Give the file or folder that INPUT stands for."""
    name = os.fspath(input)
    return (
        example_source(name.removeprefix(_EXAMPLE_PREFIX)) if name.startswith(_EXAMPLE_PREFIX) else Path(name)
    )


def choose_gpu(gpu: PathLike | Gpu, overrides: Mapping[str, object] | None = None) -> Gpu:
    if isinstance(gpu, Gpu):
        return gpu.override(overrides) if overrides else gpu
    return load_gpu(Path(gpu), overrides)


def _launches(launch: PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> tuple[Launch, ...]:
    if isinstance(launch, str | os.PathLike):
        return read_launches(Path(launch))
    if isinstance(launch, Mapping):
        return (make_launch(launch),)
    if not launch or not all(isinstance(fields, Mapping) for fields in launch):
        raise InputError("launch: not a file, a mapping or a list of mappings; give grid, block and args")
    return tuple(make_launch(fields, f"launch {number}") for number, fields in enumerate(launch, 1))


def _matching(traces: Iterator[Trace], pattern: str | None, path: Path) -> Iterator[Trace]:
    wanted, symbols = kernel_filter(pattern), set()
    for trace in traces:
        symbols.add(trace.kernel.symbol)
        if wanted(trace.kernel.symbol):
            yield trace
    if not any(map(wanted, symbols)):
        raise no_kernel_error(str(path), pattern, symbols)


def _sha256(paths: Sequence[Path]) -> str:
    """Hash the files' contents one after another, as `cat FILES | sha256sum` does."""
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()

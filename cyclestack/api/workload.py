"""From what a user names to a GPU and traces. Every command that simulates starts here."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from cyclestack.errors import InputError
from cyclestack.isa.files import read_bytes
from cyclestack.models.gpu import Gpu
from cyclestack.traces.trace import Trace

PathLike: TypeAlias = str | os.PathLike[str]
GpuChoice: TypeAlias = PathLike | Gpu | None


@dataclass(frozen=True)
class Workload:
    gpu: Gpu
    input_sha256: str
    traces: Callable[[], Iterator[Trace]]  # the launches in order, from the start at each call


def open_workload(
    input: PathLike,
    *,
    launch: PathLike | None = None,
    gpu: GpuChoice = None,
    overrides: Mapping[str, object] | None = None,
    kernel: str | None = None,
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
) -> Workload:
    """Read code and its launches, or a recorded trace. Without `gpu`, take the preset for the code."""
    from cyclestack.isa.reader import read_program
    from cyclestack.models.loading import default_gpu, load_gpu
    from cyclestack.traces.emulator import emulate
    from cyclestack.traces.launch import read_launches

    path = Path(input)
    chosen = None if gpu is None else load_gpu(gpu, overrides or {})
    program = read_program(
        path, sm=chosen and chosen.sm_version, include_dirs=include_dirs, defines=defines, kernel=kernel
    )
    target = chosen or load_gpu(default_gpu(program.kernels[0].sm).name, overrides or {})
    if launch is None and not (launch := path.with_suffix(".toml")).exists():
        raise InputError(f"{path}: code needs a launch; pass --launch FILE")
    launches = read_launches(Path(launch))
    digest = hashlib.sha256(read_bytes(path)).hexdigest()
    return Workload(target, digest, lambda: emulate(program, launches, default_sm=target.sm_version))

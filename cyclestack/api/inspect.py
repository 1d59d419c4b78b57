"""`cyclestack.inspect`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from cyclestack.api.workload import GpuChoice, PathLike, choose_gpu, input_path
from cyclestack.isa.names import demangle
from cyclestack.isa.program import Kernel
from cyclestack.isa.reader import read_program


def inspect(
    input: PathLike,
    *,
    gpu: GpuChoice = None,
    kernel: str | None = None,
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
) -> pd.DataFrame:
    """Give a row for each kernel of `input`, without simulating. `gpu` is the target for source code."""
    program = read_program(
        input_path(input),
        sm=None if gpu is None else choose_gpu(gpu).sm_version,
        include_dirs=[Path(folder) for folder in include_dirs],
        defines=defines,
        kernel=kernel,
    )
    table = pd.DataFrame([_describe(each) for each in program.kernels])
    return table.astype(dict.fromkeys(("sm", "registers", "static_shared_bytes", "stack_bytes"), "Int64"))


def _describe(kernel: Kernel) -> dict[str, object]:
    return {
        "name": kernel.name,
        "symbol": kernel.symbol,
        "signature": demangle(kernel.symbol),
        "instructions": len(kernel.instructions),
        "sm": kernel.sm,
        "registers": kernel.registers,
        "static_shared_bytes": kernel.static_shared_bytes,
        "stack_bytes": kernel.stack_bytes,
        "parameters": None if kernel.parameters is None else [asdict(each) for each in kernel.parameters],
        "opcodes": dict(Counter(instruction.opcode for instruction in kernel.instructions).most_common()),
    }

"""Machine code on disk: shipped in the wheel, or else compiled once and kept in the user's cache.

Loading it needs only LLVM's linker, so a run that compiles nothing does not import Numba.
"""

import warnings
from functools import cache
from pathlib import Path

from cyclestack.base.cache import cache_folder, keep, read_entry
from cyclestack.base.errors import CyclestackWarning
from cyclestack.base.jit.compiler import host
from cyclestack.base.jit.language.units import Unit
from cyclestack.base.progress import note_compilation

SHIPPED = Path(__file__).with_name("shipped")


def file_name(unit: Unit, processor: str) -> str:
    return f"{unit.symbol}.{processor}.o"


def stored(unit: Unit, processor: str) -> bytes | None:
    name = file_name(unit, processor)
    return read_entry(SHIPPED / name) or read_entry(cache_folder() / name)


def built(unit: Unit, processor: str) -> bytes:
    """Give a byte that says whether it calls Numba's helpers, and then the object code."""
    if content := stored(unit, processor):
        return content
    note_compilation()
    from cyclestack.base.jit.compiler.building import build

    machine_code, needs_helpers = build(unit, processor)
    content = bytes([needs_helpers]) + machine_code
    try:
        keep(cache_folder() / file_name(unit, processor), content)
    except OSError as error:
        cause = f"compiled code cannot be kept in {cache_folder()}: {error.strerror}"
        warnings.warn(f"{cause}; set NUMBA_CACHE_DIR to a writable folder", CyclestackWarning, 1)
    return content


@cache
def address_of(unit: Unit) -> int:
    content = built(unit, host.processor())
    if content[0]:  # as for `math.gamma` in a policy
        from cyclestack.base.jit.compiler.numba_internals import target_context

        target_context()
    return host.load(content[1:], unit.symbol)

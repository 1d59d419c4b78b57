"""From scanned lines to steps, with the traced GPU's addresses moved into our windows."""

from cyclestack.base.jit import Grid, Record, Table, compiled, entry_point
from cyclestack.isa.code.opcode_classes import Space
from cyclestack.traces.formats.accelsim.scanner import Line
from cyclestack.traces.spooling.spool import Issue
from cyclestack.traces.trace import CONSTANT_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WARP_LANES, WINDOW_BYTES


class MemoryUse(Record):
    """Of an instruction."""

    space: int
    rows: int
    width_bytes: int


_TRACED_WINDOW_BYTES = 1 << 24  # of shared and of local memory, in the traced GPU's generic addresses
_PAST_OUR_WINDOWS = 1 << 47
_SHARED, _LOCAL, _GENERIC = int(Space.SHARED), int(Space.LOCAL), int(Space.GENERIC)


@entry_point
def convert_lines(
    lines: Table[Line],
    traced: Grid[int],
    memory: Table[MemoryUse],
    shared_base: int,
    local_base: int,
    issues: Table[Issue],
    addresses: Grid[int],
) -> tuple[int, int]:
    """Fill `issues` and `addresses`, and count them. A line whose instruction is -1 is left out."""
    count = rows = traced_row = 0
    for line in lines:
        if line.instruction >= 0:
            issue, access = issues[count], memory[line.instruction]
            issue.block, issue.warp, issue.instruction = line.block, line.warp, line.instruction
            issue.enabled, issue.address_rows = line.mask, access.rows * line.has_row
            if issue.address_rows:
                _rebase(traced[traced_row], access.space, (shared_base, local_base), addresses[rows])
            if issue.address_rows == 2:  # the shared half of a copy is not in the trace
                for lane in range(WARP_LANES):
                    addresses[rows + 1, lane] = SHARED_WINDOW + lane * access.width_bytes
            elif issue.address_rows > 2:  # nor are the other texels that a filter blends
                for lane in range(WARP_LANES, access.rows * WARP_LANES):
                    addresses[rows + lane // WARP_LANES, lane % WARP_LANES] = -1
            count, rows = count + 1, rows + access.rows * line.has_row
        traced_row += line.has_row
    return count, rows


@compiled
def _rebase(traced: Table[int], space: int, bases: tuple[int, int], lanes: Table[int]) -> None:
    shared_base, local_base = bases if space == _GENERIC else (0, 0)
    for lane in range(WARP_LANES):
        address = traced[lane]
        if space == _SHARED or (shared_base and 0 <= address - shared_base < _TRACED_WINDOW_BYTES):
            address = SHARED_WINDOW + (address - shared_base & _TRACED_WINDOW_BYTES - 1)
        elif space == _LOCAL or (local_base and 0 <= address - local_base < _TRACED_WINDOW_BYTES):
            address = LOCAL_WINDOW + (address - local_base & _TRACED_WINDOW_BYTES - 1)
        elif SHARED_WINDOW <= address < CONSTANT_WINDOW + WINDOW_BYTES:
            address += _PAST_OUR_WINDOWS
        lanes[lane] = address

"""The first half of every memory access: from operands to addresses, and from those to the heap."""

import numpy as np

from cyclestack.isa.opcode_classes import Space
from cyclestack.isa.operands import Address, Constant
from cyclestack.traces.emulator.builder import ZERO, Builder, Row, Source, suffixes
from cyclestack.traces.emulator.handlers import MemoryHandler
from cyclestack.traces.emulator.lanes import integer, pair, predicate, unsigned
from cyclestack.traces.emulator.paging import bring_in
from cyclestack.traces.emulator.state import ALL_LANES, PAGE_BYTES, PAGE_SHIFT, ROW_BYTES, TRUE, Fault, Memory
from cyclestack.traces.jit import Record, compiled
from cyclestack.traces.launch import BANK_BYTES
from cyclestack.traces.trace import CONSTANT_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES

_WINDOW_OFFSET = (1 << 24) - 1  # above these bits, a shared address names a block of the cluster
_SCALES = {"X4": 4, "X8": 8, "X16": 16}

# A lane that touches nothing gets place 0, where the heap holds zeros, so that loads need no mask.


@compiled
def _fault(machine: Record, warp: Record, lane: int, size_bytes: int, misaligned: int) -> None:
    warp.fault = Fault.MISALIGNED if misaligned else Fault.OUTSIDE
    machine.fault_lane, machine.fault_address, machine.fault_bytes = lane, machine.addresses[lane], size_bytes


@MemoryHandler
def _locate_in_window(
    memory: Memory, warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record
) -> None:
    """Locate a * op.shift + b + op.constant in shared, local or constant memory."""
    machine = memory.machine[0]
    start = (
        warp.shared_start
        if op.window == SHARED_WINDOW
        else warp.local_start
        if op.window == LOCAL_WINDOW
        else op.start
    )
    touching = warp.enabled & op.mask & predicate(warp, op.p)
    scale, added, window, stride, size_bytes = (
        op.shift,
        unsigned(b, 0) + op.constant,
        op.window,
        op.stride,
        op.count,
    )
    highest = misaligned = 0
    for lane in range(warp.lanes):
        offset = unsigned(a, lane) * scale + added & _WINDOW_OFFSET
        touches = -(touching >> lane & 1)
        machine.addresses[lane] = window + offset
        machine.places[lane] = start + lane * stride + offset & touches
        highest = max(highest, offset & touches)
        misaligned |= offset & size_bytes - 1 & touches
    if misaligned or highest + size_bytes > op.limit:
        for lane in range(warp.lanes - 1, -1, -1):
            offset = machine.addresses[lane] - window
            if touching >> lane & 1 and (offset & size_bytes - 1 or offset + size_bytes > op.limit):
                _fault(machine, warp, lane, size_bytes, offset & size_bytes - 1)
    elif window == SHARED_WINDOW and highest + size_bytes > machine.shared_declared_bytes:
        op.met_caveat = 1


@compiled
def _place_in_buffer(memory: Memory, address: int, size_bytes: int, writes: int) -> int:
    """Give the place of a global address, or -1. Remember which buffer holds it."""
    machine = memory.machine[0]
    for _ in range(len(memory.buffers)):
        buffer = memory.buffers[machine.last_buffer]
        offset = address - buffer.address
        if 0 <= offset <= buffer.size_bytes - size_bytes:
            page = memory.pages[buffer.first_page + (offset >> PAGE_SHIFT)]
            if not page.row:
                bring_in(memory, buffer, offset >> PAGE_SHIFT)
            page.written |= writes
            return np.int64(page.row) * ROW_BYTES + (offset & PAGE_BYTES - 1)  # type: ignore[no-any-return]
        machine.last_buffer = machine.last_buffer + 1 if machine.last_buffer + 1 < len(memory.buffers) else 0
    return -1


@compiled
def _place_in_window(machine: Record, warp: Record, lane: int, size_bytes: int) -> int:
    window, offset = machine.addresses[lane] & -WINDOW_BYTES, machine.addresses[lane] & WINDOW_BYTES - 1
    if window == SHARED_WINDOW and offset + size_bytes <= machine.shared_bytes:
        return warp.shared_start + offset  # type: ignore[no-any-return]
    if window == LOCAL_WINDOW and offset + size_bytes <= machine.local_bytes:
        return warp.local_start + lane * machine.local_bytes + offset  # type: ignore[no-any-return]
    return -1


@MemoryHandler
def _locate_anywhere(
    memory: Memory, warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record
) -> None:
    """Locate a + b + op.constant. With op.flush, the low bits count bytes at the end that are not read."""
    machine = memory.machine[0]
    touching = warp.enabled & predicate(warp, op.p)
    added, is_wide, size_bytes = pair(b, 0) + op.constant, op.is_wide, op.count
    for lane in range(warp.lanes):
        address = (pair(a, lane) if is_wide else integer(a, lane, op.is_signed)) + added
        machine.addresses[lane] = address if touching >> lane & 1 else -1
    # Most lanes fall in the same page as the lane before. `reach` is the last offset in it that fits.
    page_address = page_place = 0
    reach = -1
    for lane in range(warp.lanes):
        address = machine.addresses[lane]
        if not touching >> lane & 1:
            machine.places[lane] = 0
        elif 0 <= address - page_address <= reach and not address & size_bytes - 1:
            machine.places[lane] = page_place + address - page_address
        else:
            unread = address & size_bytes - 1 if op.flush else 0
            address -= unread
            machine.addresses[lane] = address
            if op.window and address >= SHARED_WINDOW:
                place = _place_in_window(machine, warp, lane, size_bytes)
            else:
                place = _place_in_buffer(memory, address, size_bytes - unread, op.mode)
                buffer = memory.buffers[machine.last_buffer]
                offset = address - buffer.address & PAGE_BYTES - 1
                page_address, page_place = address - offset, place - offset
                reach = min(PAGE_BYTES, buffer.address + buffer.size_bytes - page_address) - size_bytes
            if place < 0 or address & size_bytes - 1:
                _fault(machine, warp, lane, size_bytes, place >= 0)
                return
            machine.places[lane] = place


def global_terms(build: Builder, address: Source) -> tuple[Row, Row, dict[str, int]]:
    if not isinstance(address, Address) or address.kind:
        raise ValueError("expected an address")
    narrow = address.base is not None and bool({"U32", "S32"} & set(address.base.suffixes))
    base = ZERO if address.base is None else build.row(address.base, 1 if narrow else 2)
    uniform = ZERO if address.uniform is None else build.row(address.uniform, 2)
    is_signed = address.base is not None and "S32" in address.base.suffixes
    return base, uniform, {"constant": address.offset, "is_wide": not narrow, "is_signed": is_signed}


def locate(
    build: Builder,
    space: Space,
    address: Source,
    size_bytes: int,
    *,
    writes: bool = False,
    p: int = TRUE,
    lanes: int = ALL_LANES,
    partial: bool = False,
    traced: bool = True,
) -> None:
    """Leave each lane's address and place in the machine, for the micro-operation that moves the data."""
    environment = build.environment
    fields = {"count": size_bytes, "p": p, "traced": traced}
    if space in (Space.GLOBAL, Space.GENERIC):
        base, uniform, terms = global_terms(build, address)
        fields |= terms | {"mode": writes, "flush": partial, "window": space is Space.GENERIC}
        build.emit(_locate_anywhere, None, base, uniform, ZERO, words=1, **fields)
        return
    if isinstance(address, Constant):
        build.check_constant(address)
        start = ~build.assembly.pool(
            f"bank {address.bank}", lambda: np.frombuffer(environment.bank(address.bank), np.uint32)
        ).number
        fields |= {
            "window": CONSTANT_WINDOW + (address.bank << 16),
            "start": start * ROW_BYTES,
            "limit": BANK_BYTES,
        }
        address = Address(address.index, offset=address.offset)
    elif space is Space.SHARED:
        fields |= {"window": SHARED_WINDOW, "limit": environment.shared_bytes}
    else:
        fields |= {
            "window": LOCAL_WINDOW,
            "limit": environment.local_bytes,
            "stride": environment.local_bytes,
        }
    if not isinstance(address, Address) or address.kind:
        raise ValueError("expected an address")
    base_operand, uniform_operand = address.base or ZERO, address.uniform or ZERO
    fields |= {"shift": next((_SCALES[name] for name in suffixes(base_operand) if name in _SCALES), 1)}
    build.emit(
        _locate_in_window,
        None,
        base_operand,
        uniform_operand,
        ZERO,
        words=1,
        constant=address.offset,
        mask=lanes,
        **fields,
    )
    if space is Space.SHARED:
        build.note_if_met(
            "the kernel reaches past its shared memory, though not past what a GPU rounds that up to"
        )

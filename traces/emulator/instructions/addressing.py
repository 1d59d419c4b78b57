"""The first half of every memory access: from operands to addresses, and from those to the heap."""

import numpy as np

from cyclestack.base.jit import NONE, compiled, follow, inlined
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit
from cyclestack.base.jit.language.vectors import (
    Vector,
    choose,
    converted,
    greatest,
    least,
    load,
    mask_of,
    reinterpreted,
    repeated,
    store,
)
from cyclestack.isa.analysis.ordering import Order
from cyclestack.isa.code.address_map import RANK_SHIFT, USER_BANK, USER_CONSTANTS
from cyclestack.isa.code.opcode_classes import Space
from cyclestack.isa.code.operands import ZERO_REGISTER, Address, Constant
from cyclestack.isa.code.sizes import ALL_LANES, GPU_PAGE_BYTES, WARP_LANES
from cyclestack.traces.emulator.core.builder import (
    ZERO,
    Builder,
    FormError,
    Row,
    Source,
    UnsupportedError,
    suffixes,
)
from cyclestack.traces.emulator.core.clusters import shared_start_of
from cyclestack.traces.emulator.core.handlers import AccessHandler, MemoryHandler
from cyclestack.traces.emulator.core.lanes import (
    LANE_NUMBERS,
    all_lanes,
    each_lane,
    lowest_lane,
    pair,
    pairs_of,
    predicate,
    unsigned,
    widened,
    words_of,
)
from cyclestack.traces.emulator.core.state import TRUE, Emulator, Fault, MicroOp, Warp
from cyclestack.traces.hashing import int64
from cyclestack.traces.launch import BANK_BYTES
from cyclestack.traces.memory.pages import (
    PAGE_BYTES,
    PINS,
    ROW_BYTES,
    SCRATCH_ROWS,
    Heap,
    Lanes,
    find_region,
    last_region,
)
from cyclestack.traces.memory.paging import mark_bytes, place_of_bytes, place_of_page
from cyclestack.traces.trace import CONSTANT_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES

_WINDOW_OFFSET = (1 << RANK_SHIFT) - 1
_FEWEST_TOGETHER = 3  # lanes in a page, below which placing each is quicker
_SCALES = {"X4": 4, "X8": 8, "X16": 16}

# A lane that touches nothing gets place 0, where the heap holds zeros, so that loads need no mask.


@compiled
def _fault(emulator: Emulator, warp: Warp, lane: int, size_bytes: int, misaligned: int) -> None:
    warp.fault = Fault.MISALIGNED if misaligned else Fault.OUTSIDE
    stop = emulator.stop
    stop.lane, stop.address, stop.size_bytes = lane, emulator.addresses[lane], size_bytes


@AccessHandler
def _locate_in_window(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """Locate a * op.shift + b + op.constant in shared, local or constant memory."""
    start = (
        warp.shared_start
        if op.window == SHARED_WINDOW
        else warp.local_start
        if op.window == LOCAL_WINDOW
        else emulator.literal_start + op.start
    )
    touching = warp.enabled & op.mask & predicate(warp, op.p)
    offsets = words_of(a) * all_lanes(op.shift) + all_lanes(unsigned(b, 0) + op.constant) & _WINDOW_OFFSET
    store(emulator.addresses, 0, converted(offsets, np.int64) + op.window)
    places = converted(offsets, np.int64) + start
    if op.stride:
        places = places + load(LANE_NUMBERS, 0, WARP_LANES) * op.stride
    store(emulator.places, 0, choose(touching, places, repeated(int64(0), WARP_LANES)))
    declared_bytes = min(emulator.shared_declared_bytes, op.limit) if op.window == SHARED_WINDOW else op.limit
    ends, misaligned = offsets + all_lanes(op.count), mask_of(offsets & all_lanes(op.count - 1) != 0)
    if touching & (misaligned | mask_of(ends > all_lanes(declared_bytes))):
        faulting = touching & (misaligned | mask_of(ends > all_lanes(op.limit)))
        if faulting:
            _fault(emulator, warp, lowest_lane(faulting), op.count, misaligned >> lowest_lane(faulting) & 1)
        else:
            op.met_caveat = 1


@MemoryHandler
def _follow_ranks(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """After `_locate_in_window`, move each lane to the block of the cluster that its address names."""
    scale, added, own, others = op.shift, unsigned(b, 0) + op.constant, warp.cluster_rank, 0
    for lane in each_lane(warp):
        rank = unsigned(a, lane) * scale + added >> RANK_SHIFT & 0xFF
        emulator.addresses[lane] += rank << RANK_SHIFT
        others |= rank ^ own if emulator.places[lane] else 0
    for lane in range(warp.lanes if others else 0):
        if emulator.places[lane]:
            emulator.places[lane] = place_in_window(emulator, warp, lane, emulator.addresses[lane], op.count)
            if emulator.places[lane] < 0:
                _fault(emulator, warp, lane, op.count, 0)
                return


@compiled
def place_in_window(emulator: Emulator, warp: Warp, lane: int, address: int, size_bytes: int) -> int:
    window, offset = address & -WINDOW_BYTES, address & WINDOW_BYTES - 1
    if window == SHARED_WINDOW and (offset & _WINDOW_OFFSET) + size_bytes <= emulator.shared_bytes:
        rank = offset >> RANK_SHIFT
        start = warp.shared_start if rank == warp.cluster_rank else shared_start_of(emulator, warp, rank)
        return -1 if start == NONE else start + (offset & _WINDOW_OFFSET)
    if window == LOCAL_WINDOW and offset + size_bytes <= emulator.local_bytes:
        return warp.local_start + lane * emulator.local_bytes + offset
    return -1


@compiled
def _place_past_the_end(heap: Heap, op: MicroOp, address: int) -> int:
    """A GPU maps whole pages, so a read may stray beyond the buffer that `find_region` came to."""
    region = last_region(heap)
    end = region.address + region.size_bytes
    if not region.address <= address < -(-end // GPU_PAGE_BYTES) * GPU_PAGE_BYTES:
        return -1
    if not op.stray_address:
        op.stray_address = max(address, end)
    return place_of_bytes(heap, region, address, op.count, op.mode) if address < end else 0


@compiled
def _place_each(emulator: Emulator, warp: Warp, op: MicroOp, lanes: int) -> None:
    """With op.flush, the low bits of an address count bytes at the end that are not read.

    With op.limit the access only reads, and op.start and op.stride may place the user's bank and bank 0.
    """
    heap, size_bytes = follow(emulator.heap), op.count
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        unread = emulator.addresses[lane] & size_bytes - 1 if op.flush else 0
        address = emulator.addresses[lane] - unread
        emulator.addresses[lane] = address
        if op.start != NONE and 0 <= address - USER_CONSTANTS <= BANK_BYTES - size_bytes:
            place = emulator.literal_start + op.start + address - USER_CONSTANTS
        elif op.stride != NONE and 0 <= address - CONSTANT_WINDOW <= BANK_BYTES - size_bytes:
            place = emulator.literal_start + op.stride + address - CONSTANT_WINDOW
        elif op.window and address >= SHARED_WINDOW:
            place = place_in_window(emulator, warp, lane, address, size_bytes)
        elif find_region(heap, address, address + size_bytes - unread):
            place = place_of_bytes(heap, last_region(heap), address, size_bytes, op.mode)
        else:
            place = _place_past_the_end(heap, op, address) if op.limit else -1
        if place < 0 or address & size_bytes - 1:
            _fault(emulator, warp, lane, size_bytes, place >= 0)
            return
        emulator.places[lane] = place


@inlined
def global_addresses(op: MicroOp, a: Lanes, b: Lanes, touching: int) -> Vector:
    """Give a + b + op.constant, or -1 in the lanes that touch nothing."""
    bases = pairs_of(a) if op.is_wide else widened(words_of(a), op.is_signed)
    return choose(touching, bases + (pair(b, 0) + op.constant), repeated(int64(-1), WARP_LANES))


@AccessHandler
def _locate_anywhere(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """Usually all lanes are in one buffer, and many in each page. The others are placed one by one."""
    heap, left = follow(emulator.heap), warp.enabled & predicate(warp, op.p)
    addresses, places = global_addresses(op, a, b, left), repeated(int64(0), WARP_LANES)
    store(emulator.addresses, 0, addresses)
    aligned, heap.last_region = mask_of(addresses & op.count - 1 == 0), op.region
    while left:
        address = emulator.addresses[lowest_bit(left)]
        if not find_region(heap, address, address + 1):
            break
        region, op.region = last_region(heap), heap.last_region
        first = address - (address - region.address & PAGE_BYTES - 1)
        offsets, fitting = (
            addresses - first,
            min(region.address + region.size_bytes - first, PAGE_BYTES) - op.count + 1,
        )
        inside = mask_of(reinterpreted(offsets, np.uint64) < np.uint64(max(fitting, 0))) & aligned & left
        if not inside & left & -left or (inside != left and count_bits(inside) < _FEWEST_TOGETHER):
            break
        start, left = place_of_page(heap, region, address, op.mode), left & ~inside
        places = choose(inside, offsets + start, places)
        if region.is_tracked:
            touched = converted(choose(inside, offsets, repeated(address - first, WARP_LANES)), np.uint16)
            mark_bytes(heap, start, least(touched), greatest(touched) + op.count, op.mode)
    store(emulator.places, 0, places)
    if left:
        _place_each(emulator, warp, op, left)


def global_terms(build: Builder, address: Source) -> tuple[Row, Row, dict[str, int]]:
    if not isinstance(address, Address) or address.kind:
        raise FormError("expected an address")
    narrow = address.base is not None and bool({"U32", "S32"} & set(address.base.suffixes))
    base = ZERO if address.base is None else build.row(address.base, 1 if narrow else 2)
    uniform = ZERO if address.uniform is None else build.row(address.uniform, 2)
    is_signed = address.base is not None and "S32" in address.base.suffixes
    return base, uniform, {"constant": address.offset, "is_wide": not narrow, "is_signed": is_signed}


def _place_of_bank(build: Builder, bank: int) -> int:
    row = build.assembly.pool(f"bank {bank}", lambda: np.frombuffer(build.environment.bank(bank), np.uint32))
    return (~row.number - SCRATCH_ROWS) * ROW_BYTES


@MemoryHandler
def _check_known(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Of the op.limit bytes that the driver fills, b marks the words that we know."""
    for lane in each_lane(warp):
        offset = unsigned(a, lane) + op.constant & _WINDOW_OFFSET
        for word in range(offset >> 2, min(offset + op.count + 3, op.limit) >> 2):
            if warp.enabled >> lane & 1 and not b.words[word // WARP_LANES, word % WARP_LANES]:
                warp.fault, emulator.stop.address = Fault.UNKNOWN_CONSTANT, 4 * word


def _check_bank(build: Builder, address: Constant, size_bytes: int) -> None:
    environment = build.environment
    is_indexed = address.index is not None and address.index.number != ZERO_REGISTER
    if address.bank == 0 and is_indexed and address.offset < environment.parameter_base:
        known = build.assembly.pool("known words", environment.known_driver_words)
        fields = {"constant": address.offset, "count": size_bytes, "limit": environment.parameter_base}
        build.emit(_check_known, None, address.index or ZERO, known, ZERO, words=1, **fields)
    elif problem := environment.why_unknown(address.bank, address.offset, size_bytes):
        raise UnsupportedError(problem)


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
    """Leave each lane's address and place in the emulator, for the micro-operation that moves the data."""
    environment = build.environment
    fields = {"count": size_bytes, "p": p, "traced": traced, "mode": writes, "start": NONE}
    if space in (Space.GLOBAL, Space.GENERIC):
        base, uniform, terms = global_terms(build, address)
        fields |= terms | {
            "flush": partial,
            "window": space is Space.GENERIC,
            "limit": not writes,
            "stride": NONE,
        }
        # The page of an ordered access must stay in its place, as one that is written does.
        fields["mode"] = PINS if build.order is Order.AT_MEMORY and traced and not writes else writes
        # On a GPU, `__constant__` data lies in global memory, so compilers read it with LDG too.
        if not writes and environment.has_bank(USER_BANK):
            fields["start"] = _place_of_bank(build, USER_BANK)
        if not writes and environment.points_at_parameters:
            fields["stride"] = _place_of_bank(build, 0)
        build.global_accesses += 1
        build.emit(_locate_anywhere, None, base, uniform, ZERO, words=1, **fields)
        if traced:
            build.defer_the_rest()
        return
    if isinstance(address, Constant):
        _check_bank(build, address, size_bytes)
        window, start = CONSTANT_WINDOW + (address.bank << 16), _place_of_bank(build, address.bank)
        fields |= {"window": window, "start": start, "limit": BANK_BYTES}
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
        raise FormError("expected an address")
    base_operand, uniform_operand = address.base or ZERO, address.uniform or ZERO
    fields |= {"shift": next((_SCALES[name] for name in suffixes(base_operand) if name in _SCALES), 1)}
    fields |= {"constant": address.offset, "mask": lanes}
    has_ranks = space is Space.SHARED and environment.shape.cluster_blocks > 1
    own_fields = fields | {"traced": traced and not has_ranks}
    build.emit(_locate_in_window, None, base_operand, uniform_operand, ZERO, words=1, **own_fields)
    if space is Space.SHARED:
        build.note_if_met(
            "the kernel reaches past its shared memory, though not past what a GPU rounds that up to"
        )
    if has_ranks:
        build.emit(_follow_ranks, None, base_operand, uniform_operand, ZERO, words=1, **fields)
    if traced:
        build.defer_the_rest()

"""Moves the data of `emulator.box` between global and shared memory."""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.vectors import (
    load,
    store,
)
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS, RANK_SHIFT
from cyclestack.traces.boxes import Box, Transfer, row_address
from cyclestack.traces.emulator.core.clusters import shared_start_of
from cyclestack.traces.emulator.core.handlers import MemoryHandler
from cyclestack.traces.emulator.core.lanes import each_lane, lowest_lane, unsigned
from cyclestack.traces.emulator.core.state import CopyFault, Emulator, Fault, MicroOp, Warp
from cyclestack.traces.emulator.instructions.atomics import OPERATIONS, combine
from cyclestack.traces.emulator.instructions.bulk.describing import WHOLE_CHUNK, refuse
from cyclestack.traces.emulator.instructions.taint import mark_tainted
from cyclestack.traces.float_formats import FORMATS
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import (
    PAGE_BYTES,
    READS,
    WORD,
    WRITES,
    Heap,
    Lanes,
    find_region,
    has_room_for,
    last_region,
)
from cyclestack.traces.memory.paging import place_of_bytes
from cyclestack.traces.tensor_maps import CHUNK_BYTES, ELEMENT_BITS, ELEMENT_NAMES
from cyclestack.traces.trace import SHARED_WINDOW

COPIES = NONE  # in place of a reduction's operation
MULTICAST_SHIFT = 16
_OFFSET = (1 << RANK_SHIFT) - 1
_BOX_ALIGNMENT_BYTES = 128

_BITWISE = "AND OR XOR"
_REDUCTIONS_OF = {
    **{"u32": f"ADD MIN MAX INC DEC {_BITWISE}", "i64": f"MIN MAX {_BITWISE}"},
    **dict.fromkeys(("i32", "u64"), f"ADD MIN MAX {_BITWISE}"),
    **dict.fromkeys(("f16", "bf16"), "ADD MIN MAX"),
    **dict.fromkeys(("f32", "f32_ftz", "f64"), "ADD"),
}
# By element: a mask of the operations that it has, and what `combine` needs to know of it.
_REDUCTIONS = tuple(
    sum(1 << OPERATIONS.index(each) for each in _REDUCTIONS_OF.get(name, "").split())
    for name in ELEMENT_NAMES
)
_FORMATS = tuple(tuple(FORMATS.get(name.removesuffix("_ftz").upper(), (0, 0))) for name in ELEMENT_NAMES)
_FLIPS = tuple({"i32": 1 << 31, "u64": -1 << 63}.get(name, 0) for name in ELEMENT_NAMES)
_FLUSHING = ELEMENT_NAMES.index("f32_ftz")


@compiled
def _outside(emulator: Emulator, warp: Warp, address: int, size_bytes: int) -> None:
    warp.fault, stop = Fault.OUTSIDE, emulator.stop
    stop.lane, stop.address, stop.size_bytes = lowest_lane(warp.enabled), address, size_bytes


@compiled
def _check_shared(emulator: Emulator, warp: Warp, offset: int) -> None:
    box = emulator.box[0]
    if offset % (_BOX_ALIGNMENT_BYTES if box.map_address else CHUNK_BYTES):
        refuse(emulator, warp, CopyFault.SHARED_ALIGNMENT)
    elif offset + box.rows * box.pitch_bytes > emulator.shared_bytes:
        _outside(emulator, warp, SHARED_WINDOW + offset, box.rows * box.pitch_bytes)


@compiled
def _block_start(emulator: Emulator, warp: Warp, address: int) -> int:
    """Find the shared memory of the block that an address names."""
    start = shared_start_of(emulator, warp, address >> RANK_SHIFT if emulator.cluster_blocks > 1 else 0)
    if start == NONE:
        _outside(emulator, warp, SHARED_WINDOW + address, CHUNK_BYTES)
    return start


@compiled
def _prepare_reduction(emulator: Emulator, warp: Warp, op: MicroOp) -> None:
    """Only the map tells the type, so the micro-operation gets it now."""
    element = emulator.box[0].element
    op.exponent_bits, op.fraction_bits = _FORMATS[element]
    op.is_wide, op.flip_a, op.flush = ELEMENT_BITS[element] == 64, _FLIPS[element], element == _FLUSHING
    if not _REDUCTIONS[element] >> op.mode & 1:
        refuse(emulator, warp, CopyFault.NO_REDUCTION)


@compiled
def _write(heap: Heap, op: MicroOp, target: int, source: int, byte_mask: int) -> None:
    """Store or reduce some of the 8 bytes at one place into those at another."""
    words, old, new, mask = view(heap.words), 0, 0, 0
    for word in range(2):
        old |= int64(words[(target >> 2) + word]) << 32 * word
        new |= int64(words[(source >> 2) + word]) << 32 * word
    if op.mode != COPIES and op.is_wide:
        new = combine(op, old, new, 0)
    elif op.mode != COPIES:
        low, high = combine(op, old & WORD, new & WORD, 0), combine(op, old >> 32 & WORD, new >> 32 & WORD, 0)
        new = low & WORD | int64(high & WORD) << 32
    for byte in range(8):
        mask |= int64(0xFF * (byte_mask >> byte & 1)) << 8 * byte
    for word in range(2):
        words[(target >> 2) + word] = (old & ~mask | new & mask) >> 32 * word & WORD


@compiled
def _load_chunk(heap: Heap, box: Box, place: int, swap: int, address: int, inside_bytes: int) -> None:
    for byte in range(0, box.chunk_bytes, 4):
        mask, word = (1 << 8 * min(max(inside_bytes - byte, 0), 4)) - 1, 0
        if mask:
            word = int64(
                view(heap.words)[place_of_bytes(heap, last_region(heap), address + byte, 4, READS) >> 2]
            )
        if box.rounds_to_tf32 and word & 0x7FFFFFFF < 0x7F800000:
            word = word + 0xFFF + (word >> 13 & 1) & ~0x1FFF
        view(heap.words)[place + (byte ^ swap) >> 2] = word & mask | box.filler & ~mask


@inlined
def _move_row(heap: Heap, box: Box, op: MicroOp, shared_start: int, offset: int, address: int) -> None:
    words, loads = view(heap.words), box.transfer == Transfer.LOAD
    is_plain = op.mode == COPIES and box.byte_mask == WHOLE_CHUNK and box.chunk_bytes == CHUNK_BYTES
    is_plain &= not (box.swaps_halves or box.rounds_to_tf32)
    for byte in range(-box.skipped_bytes, box.row_bytes - box.skipped_bytes, box.chunk_bytes):
        place = shared_start + (offset ^ (offset >> 7 & box.swizzle_mask) << box.swizzle_shift)
        inside_bytes, swap = box.inside_bytes - byte, 8 * (offset >> 7 & box.swaps_halves)
        inside_bytes = 0 if address == NONE or byte < 0 else min(max(inside_bytes, 0), CHUNK_BYTES)
        offset += CHUNK_BYTES
        if is_plain and inside_bytes == CHUNK_BYTES:
            far = place_of_bytes(
                heap, last_region(heap), address + byte, CHUNK_BYTES, READS if loads else WRITES
            )
            target, source = (place >> 2, far >> 2) if loads else (far >> 2, place >> 2)
            store(words, target, load(words, source, 4))
        elif loads:
            _load_chunk(heap, box, place, swap, address + byte, inside_bytes)
        elif inside_bytes:
            far = place_of_bytes(heap, last_region(heap), address + byte, CHUNK_BYTES, WRITES)
            for half in (0, 8):
                _write(
                    heap,
                    op,
                    far + half,
                    place + (half ^ swap),
                    (box.byte_mask & (1 << inside_bytes) - 1) >> half,
                )


@MemoryHandler
def move_box(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Its place in shared memory is a, and op.mode how it reduces. Give the bytes that an mbarrier counts.

    With op.mask, it goes to the same place in each block that the high half of b names.
    With op.flush it is a load that only taints its place.
    """
    box, heap, offset = emulator.box[0], follow(emulator.heap), unsigned(a, 0) & _OFFSET
    ranks, starts, blocks = unsigned(b, 0) >> MULTICAST_SHIFT if op.mask else 1, emulator.places, 0
    for rank in range(MAX_CLUSTER_BLOCKS):
        if ranks >> rank & 1:
            address = rank << RANK_SHIFT | offset if op.mask else unsigned(a, 0)
            starts[blocks], blocks = _block_start(emulator, warp, address), blocks + 1
    _check_shared(emulator, warp, offset)
    if op.mode != COPIES:
        _prepare_reduction(emulator, warp, op)
    pages = box.rows * (box.inside_bytes // PAGE_BYTES + 2)
    if not (warp.fault or has_room_for(heap, pages)):
        warp.fault, emulator.stop.size_bytes = Fault.NEEDS_PAGES, pages
    for row in range(0 if warp.fault else box.rows):
        address = row_address(box, row)
        if address != NONE and not find_region(heap, address, address + box.inside_bytes):
            _outside(emulator, warp, address, box.inside_bytes)
            return
        for start in starts[: 0 if op.flush else blocks]:
            _move_row(heap, box, op, start, offset + row * box.pitch_bytes, address)
    if op.flush:
        mark_tainted(emulator, warp, offset, box.rows * box.pitch_bytes)
    warp.effects += 1
    for lane in each_lane(warp):
        d.u32[lane] = box.rows * box.row_bytes & WORD


@MemoryHandler
def move_on_chip(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """The same for a row whose source is in shared memory too."""
    box, heap, offset = emulator.box[0], follow(emulator.heap), unsigned(a, 0) & _OFFSET
    source, start = box.address & _OFFSET, _block_start(emulator, warp, unsigned(a, 0))
    _check_shared(emulator, warp, offset)
    _check_shared(emulator, warp, source)
    if op.mode != COPIES:
        _prepare_reduction(emulator, warp, op)
    for byte in range(0, 0 if warp.fault else box.row_bytes, 8):
        _write(heap, op, start + offset + byte, warp.shared_start + source + byte, 0xFF)
    if op.flush:
        mark_tainted(emulator, warp, offset, box.row_bytes)
    warp.effects += 1
    for lane in each_lane(warp):
        d.u32[lane] = box.row_bytes

"""Tiles in shared memory, as the descriptors of `wgmma` describe them.

A descriptor holds, in units of 16 bytes, the start (bits 0-13), the leading offset (16-29) and the stride
offset (32-45); then where the swizzle's pattern starts (49-51), and its width (62-63).
"""

import numpy as np

from cyclestack.base.jit import inlined, view
from cyclestack.base.jit.language.intrinsics import mask_equal
from cyclestack.base.jit.language.vectors import (
    Pattern,
    Vector,
    gather,
    reinterpreted,
    shuffle,
    store,
)
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.isa.code.tensor_work import WARPS_PER_GROUP
from cyclestack.traces.emulator.core.builder import Builder, Row
from cyclestack.traces.emulator.core.handlers import AccessHandler
from cyclestack.traces.emulator.core.lanes import lowest_lane, pair
from cyclestack.traces.emulator.core.state import Emulator, Fault, MicroOp, Warp, heap_of
from cyclestack.traces.memory.pages import Lanes
from cyclestack.traces.trace import SHARED_WINDOW

CHUNK_BYTES, _CHUNK_WORDS = 16, 4
# From eight chunks to four words along K, of eight rows each.
_BY_WORDS = Pattern(_CHUNK_WORDS * line + word for word, line in np.ndindex(_CHUNK_WORDS, 8))
_PAIRS_OF_LINES = Pattern(8 * (2 * word + half) + row for word, row, half in np.ndindex(_CHUNK_WORDS, 8, 2))
_WORD_0, _WORD_1, _WORD_2, _WORD_3 = (Pattern(range(8 * word, 8 * word + 8)) for word in range(_CHUNK_WORDS))


@inlined
def chunk_offset(descriptor: int, is_transposed: int, line: int, chunk: int) -> int:
    """Find 16 bytes of a line, which is a row of a K-major tile, or one k of a transposed one.

    Lines come in groups of eight, as wide as the swizzle. That comes last, on the address as a whole.
    """
    start, leading, stride = descriptor & 0x3FFF, descriptor >> 16 & 0x3FFF, descriptor >> 32 & 0x3FFF
    log_width = -(descriptor >> 62) & 3
    width = 1 << log_width
    if is_transposed:
        down, across = (stride, leading) if log_width else (leading, stride)
    else:
        down, across = stride, width if log_width else leading
    place = (
        start + (line >> 3) * down + (line & 7) * width + (chunk >> log_width) * across + (chunk & width - 1)
    )
    return CHUNK_BYTES * (place ^ (place >> 3) - (descriptor >> 49 & 7) & width - 1)


@inlined
def first_word(emulator: Emulator, warp: Warp, shared_start: int, offset: int) -> int:
    """Give the place of a chunk in the heap. One that is out of bounds reads the zeros at its start."""
    if offset + CHUNK_BYTES <= emulator.shared_bytes:
        return shared_start + offset >> 2
    if not warp.fault:
        warp.fault, stop = Fault.OUTSIDE, emulator.stop
        stop.lane, stop.address, stop.size_bytes = (
            lowest_lane(warp.enabled),
            SHARED_WINDOW + offset,
            CHUNK_BYTES,
        )
    return 0


@inlined
def _read_chunks(
    emulator: Emulator, warp: Warp, descriptor: int, is_transposed: int, line: int, chunk: int
) -> Vector:
    """Give one chunk of each of eight lines, from a multiple of eight on."""
    for number in range(8):
        offset = chunk_offset(descriptor, is_transposed, line + number, chunk)
        emulator.places[number] = (
            warp.shared_start + offset if offset + CHUNK_BYTES <= emulator.shared_bytes else 0
        )
    for number in range(8 if mask_equal(emulator.places, 0) & 0xFF else 0):
        first_word(
            emulator, warp, warp.shared_start, chunk_offset(descriptor, is_transposed, line + number, chunk)
        )
    return gather(view(heap_of(emulator)), emulator.places, 0, 8, _CHUNK_WORDS)


@AccessHandler
def _read_tile(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Put op.count words along K of op.limit rows into a lane each. With op.mode, the tile is transposed."""
    descriptor, first_row = pair(a, 0), op.start + op.stride * (warp.index % WARPS_PER_GROUP)
    for row in range(0, op.limit, 8):
        for chunk in range(op.count // _CHUNK_WORDS):
            if op.mode:
                halves = reinterpreted(
                    _read_chunks(emulator, warp, descriptor, 1, 8 * chunk, first_row + row >> 3), np.uint16
                )
                words = reinterpreted(shuffle(halves, _PAIRS_OF_LINES), np.uint32)
            else:
                words = shuffle(
                    _read_chunks(emulator, warp, descriptor, 0, first_row + row, chunk), _BY_WORDS
                )
            first = chunk * _CHUNK_WORDS * WARP_LANES + row
            store(d.words, first, shuffle(words, _WORD_0))
            store(d.words, first + WARP_LANES, shuffle(words, _WORD_1))
            store(d.words, first + 2 * WARP_LANES, shuffle(words, _WORD_2))
            store(d.words, first + 3 * WARP_LANES, shuffle(words, _WORD_3))


@AccessHandler
def _reach_tile(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Only check that the last of what `_read_tile` would read is there."""
    row = op.start + op.stride * (warp.index % WARPS_PER_GROUP) + op.limit - 1
    line, chunk = (2 * op.count - 1, row >> 3) if op.mode else (row, (op.count >> 2) - 1)
    first_word(emulator, warp, warp.shared_start, chunk_offset(pair(a, 0), op.mode, line, chunk))


def read_tile(
    build: Builder, d: Row, descriptor: Row, is_transposed: bool, rows: range, rows_per_warp: int = 0
) -> Row:
    """Fill d with rows of A or columns of B. Only a tile of 16-bit elements can be transposed."""
    return build.emit(
        _reach_tile if build.assembly.skips_products else _read_tile,
        d,
        descriptor,
        count=d.words,
        mode=is_transposed,
        start=rows.start,
        limit=len(rows),
        stride=rows_per_warp,
    )

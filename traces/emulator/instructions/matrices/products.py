"""The inner loops. Each adds A * B to the planes in d."""

import numpy as np

from cyclestack.base.jit import Array, inlined
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.base.jit.language.vectors import (
    Pattern,
    Vector,
    joined,
    load,
    repeated,
    shuffle,
    store,
)
from cyclestack.traces.emulator.core.builder import Builder, Row
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.lanes import each_lane
from cyclestack.traces.emulator.core.state import MicroOp, Warp
from cyclestack.traces.emulator.instructions.matrices.fragments import PLANE_ROWS, Element, table_row
from cyclestack.traces.float_formats import fused
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import Lanes
from cyclestack.traces.trace import WARP_LANES

# Where B has a column in each lane, D has up to 32 columns. Behind them lie the sums of two rows.
_SUMS = 16 * WARP_LANES
WIDE_TOTAL_ROWS = PLANE_ROWS * 18

# Eight rows of eight sums are kept side by side. For each of four k, these give the factors of all of them.
_HALF_SUMS = 64
_LEFT_0, _LEFT_1, _LEFT_2, _LEFT_3 = (
    Pattern(4 * (at // 8) + k for at in range(_HALF_SUMS)) for k in range(4)
)
_RIGHT_0, _RIGHT_1, _RIGHT_2, _RIGHT_3 = (
    Pattern(4 * (at % 8) + k for at in range(_HALF_SUMS)) for k in range(4)
)
_AS_PLANES = Pattern(2 * lane + odd for odd in range(2) for lane in range(WARP_LANES))
# Two rows of 32 sums, as the four planes that have even and odd columns.
_AS_TILES = Pattern(32 * row + 8 * tile + 2 * t + odd for tile, odd, row, t in np.ndindex(4, 2, 2, 4))


@inlined
def _add_quads(sums: Vector, left: Vector, right: Vector) -> Vector:
    """Add the product of a plane of A, which is 8 x 4, with one of B, to 8 x 8 sums."""
    sums = fused(shuffle(left, _LEFT_0), shuffle(right, _RIGHT_0), sums)
    sums = fused(shuffle(left, _LEFT_1), shuffle(right, _RIGHT_1), sums)
    sums = fused(shuffle(left, _LEFT_2), shuffle(right, _RIGHT_2), sums)
    return fused(shuffle(left, _LEFT_3), shuffle(right, _RIGHT_3), sums)  # type: ignore[no-any-return]


@inlined
def _add_sums(total: Lanes, first: int, sums: Vector) -> None:
    store(total.f64, first, load(total.f64, first, _HALF_SUMS) + shuffle(sums, _AS_PLANES))


@Handler
def _add_fragments(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """B has op.count planes. A register holds op.stride elements; op.shift is 2 if A has 16 rows."""
    upper = lower = repeated(0.0, _HALF_SUMS)
    lower_planes = (op.shift - 1) * op.stride
    for plane in range(op.count):
        left = plane + (op.shift - 1) * (plane & -op.stride)
        right = load(b.f64, plane * WARP_LANES, WARP_LANES)
        upper = _add_quads(upper, load(a.f64, left * WARP_LANES, WARP_LANES), right)
        lower = _add_quads(lower, load(a.f64, (left + lower_planes) * WARP_LANES, WARP_LANES), right)
    _add_sums(d, 0, upper)
    if op.shift == 2:
        _add_sums(d, _HALF_SUMS, lower)


def add_fragments(build: Builder, total: Row, left: Row, right: Row, element: Element, rows: int) -> None:
    planes = right.words // PLANE_ROWS
    build.emit(_add_fragments, total, left, right, count=planes, stride=element.per_word, shift=rows // 8)


@inlined
def _place_in_total(row: int, column: int) -> int:
    plane = 4 * (column >> 3) + 2 * (row >> 3) + (column & 1)
    return plane * WARP_LANES + 4 * (row & 7) + (column >> 1 & 3)


@inlined
def _add_element(sums: Vector, left: Lanes, right: Lanes, picks: Lanes, plane: int, lane: int) -> Vector:
    row = load(right.f64, WARP_LANES * int64(picks.words[plane, lane]), WARP_LANES)
    return fused(repeated(left.f64[plane * WARP_LANES + lane], WARP_LANES), row, sums)  # type: ignore[no-any-return]


@Handler
def _add_rows(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Each plane of b is a row of B, and c says which of them each element of A multiplies.

    So a sparse A never meets the rows that it skips. Two rows of D are summed at once.
    """
    for row in range(0, 16, 2):
        first = second = repeated(0.0, WARP_LANES)
        for number in range(op.count // 2):
            plane = number + (number & -op.stride) + (row >> 3) * op.stride
            for k in range(4):
                first = _add_element(first, a, b, c, plane, 4 * (row & 7) + k)
                second = _add_element(second, a, b, c, plane, 4 * (row & 7) + k + 4)
        store(d.f64, _SUMS, shuffle(joined(first, second), _AS_TILES))
        for piece in range(8):
            at = _place_in_total(row, 8 * (piece >> 1) + (piece & 1))
            store(d.f64, at, load(d.f64, at, 8) + load(d.f64, _SUMS + 8 * piece, 8))


def add_rows(
    build: Builder, total: Row, left: Row, right: Row, picks: Row, element: Element, columns: int
) -> None:
    build.emit(
        _add_rows, total, left, right, picks, count=picks.words, stride=element.per_word, limit=columns
    )


@Handler
def _add_bits(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Count the bits of a & b, or with op.mode of a ^ b. Neither is unpacked; b has a column in each lane."""
    halves = op.shift
    for row in range(8 * halves):
        for column in range(op.limit):
            count = 0
            for word in range(op.count):
                x = int64(a.words[(word >> 2) * halves + (row >> 3), 4 * (row & 7) + (word & 3)])
                y = int64(b.words[word, column])
                count += count_bits(x ^ y if op.mode else x & y)
            d.f64[_place_in_total(row, column)] += count


def add_bits(build: Builder, total: Row, left: Row, right: Row, rows: int, columns: int) -> None:
    build.choice({"POPC": True})
    differs = build.choice({"AND": False, "XOR": True})
    build.emit(_add_bits, total, left, right, count=right.words, shift=rows // 8, limit=columns, mode=differs)


@Handler
def _add_dots(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Four fused multiply-adds each. c has where a and b start, and op.stride and op.shift their steps."""
    for plane in range(op.count):
        for lane in each_lane(warp):
            left, right = int64(c.words[plane, lane]) & 0xFFFF, int64(c.words[plane, lane]) >> 16
            total = d.f64[plane * WARP_LANES + lane]
            for k in range(4):
                total = fused(a.f64[left + k * op.stride], b.f64[right + k * op.shift], total)
            d.f64[plane * WARP_LANES + lane] = total


def add_dots(
    build: Builder, total: Row, left: Row, right: Row, starts: tuple[Array, Array], steps: tuple[int, int]
) -> None:
    table = table_row(build, starts[0] | np.left_shift(starts[1], 16))
    build.emit(_add_dots, total, left, right, table, count=table.words, stride=steps[0], shift=steps[1])

"""Fragments: the registers that hold a matrix, and the planes of doubles that it is multiplied in.

Fragments are laid out as the PTX manual describes for `mma`. Lane 4 * g + t holds, of A, pieces of rows g
and g + 8; of B, pieces of column g; and of C and D, columns 2 * t and 2 * t + 1 of rows g and g + 8.
A plane holds one element from each lane, so a register of two halves unpacks into two planes.
"""

from typing import NamedTuple

import numpy as np

from cyclestack.base.jit import Array, inlined
from cyclestack.base.jit.language.vectors import (
    Pattern,
    Vector,
    converted,
    from_halves,
    load,
    reinterpreted,
    shuffle,
    store,
)
from cyclestack.traces.emulator.core.builder import ZERO, Builder, Row, Source
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    each_lane,
    field,
    predicate,
    single_words,
    unsigned,
)
from cyclestack.traces.emulator.core.state import SIGN, TRUE, MicroOp, Warp
from cyclestack.traces.float_formats import FORMATS, NEAREST, bits_of, double_of, narrow, widen, width_of
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import WORD, Lanes
from cyclestack.traces.trace import WARP_LANES

PLANE_ROWS = 2  # of the heap
_BY_HALVES = Pattern(2 * lane + half for half in range(2) for lane in range(WARP_LANES))


class Element(NamedTuple):
    bits: int  # that it takes of a register
    exponent_bits: int = 0
    fraction_bits: int = 0
    is_signed: bool = True
    padding_bits: int = 0  # below it

    @property
    def per_word(self) -> int:
        return max(32 // self.bits, 1)


def element_of(name: str) -> Element:
    if name not in FORMATS:
        return Element(int(name[1:]), is_signed=name[0] == "S")
    return Element(width_of(name), *FORMATS[name], padding_bits=13 if name == "TF32" else 0)


_WIDENED_BY_HOST = [element_of(name) for name in ("F16", "BF16", "TF32", "F32")]


def left_places(words: int) -> tuple[Array, Array]:
    """For each register and lane of an A with 16 rows, give the row, and which word of that row it is."""
    word, lane = np.indices((words, WARP_LANES))
    return lane // 4 + 8 * (word % 2), 4 * (word // 2) + lane % 4


def right_places(words: int) -> tuple[Array, Array]:
    """The same for the columns of B."""
    word, lane = np.indices((words, WARP_LANES))
    return lane // 4, 4 * word + lane % 4


def table_row(build: Builder, table: Array) -> Row:
    return build.assembly.pool(table.tobytes(), lambda: table)


@Handler
def _unpack(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Turn op.count registers into planes, one for each op.stride bits. Unless op.p, they are zeros."""
    bits, exponent_bits, fraction_bits = op.stride, op.exponent_bits, op.fraction_bits
    mask, flip, is_signed = op.mask if predicate(warp, op.p) else 0, op.flip_a, op.is_signed
    for plane in range(op.count * 32 // bits):
        word, position, first = plane * bits >> 5, (plane * bits & 31) + op.shift, plane * WARP_LANES
        if bits == 64:
            for lane in each_lane(warp):
                code = int64(a.words[word + 1, lane]) << 32 | int64(a.words[word, lane])
                d.f64[first + lane] = double_of(code ^ flip)
        elif exponent_bits:
            for lane in each_lane(warp):
                code = int64(a.words[word, lane]) >> position & mask ^ flip
                d.f64[first + lane] = widen(code, exponent_bits, fraction_bits)
        else:
            for lane in each_lane(warp):
                d.f64[first + lane] = field(int64(a.words[word, lane]) >> position & mask, 0, bits, is_signed)


@inlined
def _set_planes(planes: Lanes, first: int, values: Vector) -> None:
    store(planes.f64, first * WARP_LANES, converted(values, np.float64))


@Handler
def _unpack_floats(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """The same for the types that the host can widen itself."""
    mask, flip = all_lanes(op.mask if predicate(warp, op.p) else 0), all_lanes(op.flip_a)
    for word in range(op.count):
        words = load(a.words, word * WARP_LANES, WARP_LANES) & mask ^ flip
        if op.stride == 32:
            _set_planes(d, word, reinterpreted(words, np.float32))
        elif op.exponent_bits == 8:
            _set_planes(d, 2 * word, reinterpreted(words << 16, np.float32))
            _set_planes(d, 2 * word + 1, reinterpreted(words & 0xFFFF0000, np.float32))
        else:
            _set_planes(d, 2 * word, from_halves(shuffle(reinterpreted(words, np.uint16), _BY_HALVES)))


def unpack(
    build: Builder,
    d: Row | None,
    row: Row,
    words: int,
    element: Element,
    negates: bool = False,
    p: int = TRUE,
) -> Row:
    sign = 1 << element.exponent_bits + element.fraction_bits
    mask = WORD if element.is_signed or not element.exponent_bits else sign - 1
    flip = -sign if element.bits == 64 else sign
    if is_quick := element in _WIDENED_BY_HOST:
        mask, flip = WORD << element.padding_bits & WORD, 0x80008000 if element.bits == 16 else SIGN
    return build.emit(
        _unpack_floats if is_quick else _unpack,
        d,
        row,
        words=PLANE_ROWS * (words * 32 // element.bits),
        count=words,
        stride=element.bits,
        shift=element.padding_bits,
        exponent_bits=element.exponent_bits,
        fraction_bits=element.fraction_bits,
        is_signed=element.is_signed,
        mask=mask,
        flip_a=negates * flip,
        p=p,
    )


@Handler
def _pack(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Undo _unpack. Integers saturate if op.mode is set."""
    bits, exponent_bits, fraction_bits = op.stride, op.exponent_bits, op.fraction_bits
    limit = 2.0**31 if op.mode else 2.0**62
    for plane in range(op.count * 32 // bits):
        word, position, first = plane * bits >> 5, plane * bits & 31, plane * WARP_LANES
        if bits == 64:
            for lane in each_lane(warp):
                d.words[word, lane] = bits_of(a.f64[first + lane]) & WORD
                d.words[word + 1, lane] = bits_of(a.f64[first + lane]) >> 32 & WORD
        elif exponent_bits == 8:
            store(d.words, first, single_words(converted(load(a.f64, first, WARP_LANES), np.float32)))
        elif exponent_bits:
            for lane in each_lane(warp):
                code = narrow(a.f64[first + lane], exponent_bits, fraction_bits, NEAREST)
                d.words[word, lane] = (int64(d.words[word, lane]) if position else 0) | code << position
        else:
            for lane in each_lane(warp):
                d.words[word, lane] = int64(min(max(a.f64[first + lane], -limit), limit - 1)) & WORD


def pack(build: Builder, d: Source, planes: Row, words: int, element: Element) -> None:
    build.emit(
        _pack,
        d,
        planes,
        words=words,
        count=words,
        stride=element.bits,
        exponent_bits=element.exponent_bits,
        fraction_bits=element.fraction_bits,
        mode=not element.exponent_bits and build.has("SAT"),
    )


@Handler
def _gather(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """The lower half of each word of b, plus c, says where in a its field is; the upper half is added."""
    offset, mask, factor = unsigned(c, 0), op.mask, op.stride
    for word in range(op.count):
        for lane in each_lane(warp):
            entry = int64(b.words[word, lane])
            at = (entry & 0xFFFF) + offset
            found = int64(a.words[at >> 10, at >> 5 & 31]) >> (at & 31) & mask
            d.words[word, lane] = found * factor + (entry >> 16)


def bit_of(word: Array | int, lane: Array, bit: Array | int = 0) -> Array:
    """Number the bits of a run of registers, for `gather`."""
    return np.asarray((word * WARP_LANES + lane) * 32 + bit)


def gather(
    build: Builder,
    source: Row,
    first_bits: Array,
    mask: int = WORD,
    *,
    offset: Row = ZERO,
    factor: int = 1,
    added: Array | int = 0,
) -> Row:
    """Fill registers with fields from any lanes, each times `factor` plus `added`."""
    table = table_row(build, first_bits | added << 16)
    return build.emit(
        _gather, None, source, table, offset, words=table.words, count=table.words, mask=mask, stride=factor
    )

"""Single- and double-precision arithmetic."""

import math

import numpy as np

from cyclestack.base.jit import compiled, inlined
from cyclestack.base.jit.language.vectors import (
    Vector,
    choose,
    mask_of,
    reinterpreted,
)
from cyclestack.isa.code.operands import Constant, Immediate, Register
from cyclestack.traces.emulator.core.builder import ZERO, Builder, Row, Source, decodes
from cyclestack.traces.emulator.core.handlers import Handler, InPlaceHandler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    double,
    doubles_of,
    each_lane,
    floats_of,
    flushed,
    predicate,
    set_double,
    set_doubles,
    set_predicate,
    set_words,
    single_words,
    unsigned,
    words_of,
)
from cyclestack.traces.emulator.core.state import (
    FALSE,
    SIGN,
    TEMPORARY_PREDICATE,
    TRUE,
    MicroOp,
    Warp,
)
from cyclestack.traces.emulator.instructions.bitwise import A, B, copy, select
from cyclestack.traces.emulator.instructions.comparisons import (
    GREATER,
    LESS,
    RELATIONS,
    UNORDERED,
    combination,
    compare_doubles,
    compare_floats,
)
from cyclestack.traces.emulator.instructions.integers import is_negated
from cyclestack.traces.emulator.instructions.operand_forms import check_operand
from cyclestack.traces.float_formats import (
    DOWN,
    NEAREST,
    ROUNDINGS,
    fused,
    narrow,
    redirect,
    round_to_odd,
    sum_error,
)
from cyclestack.traces.memory.pages import WORD, Lanes

ONE = 0x3F800000
_SCALES = {"D8": 0.125, "D4": 0.25, "D2": 0.5, "M2": 2.0, "M4": 4.0, "M8": 8.0}


def is_absolute(source: Source) -> bool:
    return isinstance(source, Register | Constant) and source.absolute


def float_row(build: Builder, source: Source, words: int = 1, negates: bool = True) -> Row:
    """Apply `|x|`, and `-x` unless the handler does that itself."""
    flip = SIGN * (negates and is_negated(source))
    if not (flip or is_absolute(source)):
        return build.row(source, words)
    return copy(build, None, source, words, mask=WORD ^ SIGN * is_absolute(source), flip=flip)


@compiled
def _single(word: int, flush: int) -> np.float32:
    kept = SIGN if flush and not word & 0x7F800000 else WORD
    return np.uint32(word & kept).view(np.float32)


@inlined
def _fused_words(x: Vector, y: Vector, z: Vector) -> Vector:
    return single_words(
        fused(reinterpreted(x, np.float32), reinterpreted(y, np.float32), reinterpreted(z, np.float32))
    )


@InPlaceHandler
def _fuse(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    x, y, z = words_of(a) ^ all_lanes(op.flip_a), words_of(b), words_of(c) ^ all_lanes(op.flip_c)
    if op.flush:
        set_words(d, flushed(_fused_words(flushed(x), flushed(y), flushed(z))))
    else:
        set_words(d, _fused_words(x, y, z))


@Handler
def _fuse_directed(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    flip_a, flip_c, flush, rounding = op.flip_a, op.flip_c, op.flush, op.mode
    for lane in each_lane(warp):
        product = np.float64(_single(unsigned(a, lane) ^ flip_a, flush)) * _single(unsigned(b, lane), flush)
        addend = np.float64(_single(unsigned(c, lane) ^ flip_c, flush))
        # Rounding down, terms that cancel give -0.
        total = -(-product - addend) if rounding == DOWN else product + addend
        word = narrow(round_to_odd(total, sum_error(product, addend)), 8, 23, rounding)
        d.u32[lane] = word & SIGN if flush and not word & 0x7F800000 else word


@InPlaceHandler
def _fuse_doubles(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_doubles(d, fused(doubles_of(a), doubles_of(b), doubles_of(c)))


@compiled
def _fused_error(a: float, b: float, c: float) -> float:
    """Give the sign of what rounding a * b + c loses (Boldo and Muller, 2011)."""
    # Near underflow the error is too small for a double, so the sum is scaled up first.
    scale = 2.0**200 if max(abs(a * b), abs(c)) < 2.0**-800 else 1.0
    rounded = fused(a, b, c) * scale
    a, b, c = (a * scale, b, c * scale) if abs(a) < abs(b) else (a, b * scale, c * scale)
    product = a * b
    product_error = fused(a, b, -product)
    small = c + product_error
    return float(((product + small) - rounded) + sum_error(product, small) + sum_error(c, product_error))


@Handler
def _fuse_doubles_directed(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    for lane in each_lane(warp):
        x, y, z = double(a, lane), double(b, lane), double(c, lane)
        result = -fused(-x, y, -z) if op.mode == DOWN else fused(x, y, z)
        overflowed = abs(result) == math.inf and max(abs(x), abs(y), abs(z)) < math.inf
        error = -result if overflowed else _fused_error(x, y, z)
        set_double(d, lane, redirect(result, error, op.mode))


@InPlaceHandler
def float_extremum(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Take the minimum where op.p is true, and the maximum elsewhere. A NaN loses, unless op.mode is set."""
    x = floats_of(a, op.flush)
    y = floats_of(b, op.flush)
    less = mask_of(x < y) | mask_of(x == y) & mask_of(words_of(a) >= SIGN)
    x_is_nan, y_is_nan = mask_of(x != x), mask_of(y != y)
    takes_x = ~(less ^ predicate(warp, op.p)) & ~(x_is_nan | y_is_nan) | (x_is_nan if op.mode else y_is_nan)
    set_words(d, single_words(choose(takes_x, x, y)))


def saturate(build: Builder, d: Source | None, value: Row) -> Row:
    return build.emit(float_extremum, d, build.emit(float_extremum, None, value, ZERO, p=FALSE), ONE)


def _as_fused(build: Builder, one: int, zero: int) -> tuple[Source, Source, Source, Source]:
    """Read a sum as a * 1 + b, and a product as a * b + 0."""
    d, *sources = build.values
    if "FMA" in build.opcode:
        a, b, c = sources
        return d, a, b, c
    a, b = sources
    return (d, a, one, b) if "ADD" in build.opcode else (d, a, b, zero)


@decodes("FADD", "FMUL", "FFMA", "FADD32I", "FMUL32I", "FFMA32I", "UFADD", "UFMUL", "UFFMA")
def _decode_single(build: Builder) -> None:
    fuse(build, *_as_fused(build, ONE, 0 if build.has("RM") else SIGN))


def fuse(build: Builder, d: Source, a: Source, b: Source, c: Source) -> None:
    rounding = build.choice(ROUNDINGS, NEAREST)
    x, y, z = (float_row(build, source, negates=False) for source in (a, b, c))
    if scales := build.among(_SCALES):
        x = build.emit(_fuse, None, x, Immediate(_SCALES[scales[0]]), SIGN)
    result = build.emit(
        _fuse if rounding == NEAREST else _fuse_directed,
        None if build.has("SAT") else d,
        x,
        y,
        z,
        flip_a=SIGN * (is_negated(a) != is_negated(b)),
        flip_c=SIGN * is_negated(c),
        flush=build.has("FTZ", "FMZ"),
        mode=rounding,
    )
    if build.has("SAT"):
        saturate(build, d, result)


@decodes("FADD2", "FMUL2", "FFMA2")
def _decode_single_pairs(build: Builder) -> None:
    rounding = build.choice(ROUNDINGS, NEAREST)
    d, a, b, c = _as_fused(build, ONE, 0 if rounding == DOWN else SIGN)
    result = build.temporary(2)
    for word in range(2):
        x, y, z = (_element_of_pair(build, source, word) for source in (a, b, c))
        build.emit(
            _fuse if rounding == NEAREST else _fuse_directed,
            result.word(word),
            x,
            y,
            z,
            flush=build.has("FTZ"),
            mode=rounding,
        )
    copy(build, d, result, 2)


def _element_of_pair(build: Builder, source: Source, word: int) -> Row:
    if not isinstance(source, Register) or "F32x2" not in source.suffixes:
        return float_row(build, source)
    check_operand(source, ("F32x2", "HI_LO", "LO_HI", "NP"), "-|")
    row = build.row(source, 2).word(1 - word if "LO_HI" in source.suffixes else word)
    negates = source.negated ^ (word == 1 and "NP" in source.suffixes)  # negative above, positive below
    return copy(build, None, row, mask=WORD ^ SIGN * source.absolute, flip=SIGN * negates)


@decodes("DADD", "DMUL", "DFMA")
def _decode_double(build: Builder) -> None:
    rounding = build.choice(ROUNDINGS, NEAREST)
    d, *sources = _as_fused(build, 0x3FF << 52, 0 if rounding == DOWN else 1 << 63)
    x, y, z = (float_row(build, source, 2) for source in sources)
    build.emit(
        _fuse_doubles if rounding == NEAREST else _fuse_doubles_directed, d, x, y, z, words=2, mode=rounding
    )


@decodes("FMNMX", "FMNMX3", "UFMNMX")
def _decode_extremum(build: Builder) -> None:
    d, first, *others = build.values
    (wants_least,) = build.predicates(1)[1]
    result = float_row(build, first)
    for number, other in enumerate(others, 1):
        target = d if number == len(others) else None
        result = build.emit(
            float_extremum,
            target,
            result,
            float_row(build, other),
            p=wants_least,
            flush=build.has("FTZ"),
            mode=build.has("NAN"),
        )


@decodes("FSEL", "UFSEL")
def _decode_select(build: Builder) -> None:
    d, a, b = build.values
    (condition,) = build.predicates(1)[1]
    build.has("FTZ")
    second: Source = float_row(build, b)
    if (
        isinstance(b, Immediate)
        and math.isnan(b.value)
        and not np.float32(b.value).view(np.uint32) & 0x3FFFFF
    ):
        # Plain text drops a NaN's payload. FSEL also picks the upper words of doubles, where these two are
        # NaN and infinity; as floats, both are NaN.
        second = 0xFFF80000 if math.copysign(1, b.value) < 0 else 0x7FF00000
    build.emit(select, d, float_row(build, a), second, p=condition)


def _compare(build: Builder, a: Source, b: Source, p: int, pd: int, qd: int) -> None:
    handler, words = (compare_doubles, 2) if build.opcode == "DSETP" else (compare_floats, 1)
    x, y = float_row(build, a, words), float_row(build, b, words)
    if extremes := build.among({"MIN": LESS, "MAX": GREATER}):
        # The first predicate picks a, which wins over a NaN; the second says that both are NaN.
        b_is_nan = TEMPORARY_PREDICATE
        build.emit(handler, None, y, y, mode=UNORDERED, constant=A & B, pd=b_is_nan)
        build.emit(handler, None, x, x, mode=UNORDERED, constant=A & B, p=b_is_nan, pd=qd)
        build.emit(
            handler,
            None,
            x,
            y,
            mode=LESS if extremes == ["MIN"] else GREATER,
            constant=A | B,
            p=b_is_nan,
            pd=pd,
        )
        combination(build)
    else:
        build.emit(
            handler,
            None,
            x,
            y,
            mode=build.choice(RELATIONS),
            constant=combination(build),
            p=p,
            pd=pd,
            qd=qd,
            flush=build.has("FTZ"),
        )


@decodes("FSETP", "DSETP", "UFSETP")
def _decode_comparison(build: Builder) -> None:
    a, b = build.values
    (pd, qd), read = build.predicates(0)
    _compare(build, a, b, (*read, TRUE)[0], pd, qd)


@decodes("FSET", "UFSET")
def _decode_comparison_to_register(build: Builder) -> None:
    d, a, b = build.values
    _compare(build, a, b, (*build.predicates(1)[1], TRUE)[0], TEMPORARY_PREDICATE, TEMPORARY_PREDICATE + 1)
    build.emit(select, d, ONE if build.has("BF") else WORD, ZERO, p=TEMPORARY_PREDICATE)


@Handler
def _check_division(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Flag operands for which the inline division could overflow or lose bits to underflow."""
    slow = 0
    for lane in each_lane(warp):
        top, bottom = (unsigned(a, lane) >> 23 & 0xFF) - 127, (unsigned(b, lane) >> 23 & 0xFF) - 127
        extreme = (top <= -103) | (top > 127) | (bottom <= -126) | (bottom >= 125)
        slow |= (1 if extreme | (top - bottom <= -125) | (top - bottom >= 127) else 0) << lane
    set_predicate(warp, op.pd, slow)


@decodes("FCHK")
def _decode_division_check(build: Builder) -> None:
    a, b = build.values
    build.has("DIVIDE")
    build.emit(_check_division, None, a, b, pd=build.predicates(0)[0][0])

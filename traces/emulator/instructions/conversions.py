"""Conversions between floating-point formats, all of which pass through a double."""

import math

import numpy as np

from cyclestack.base.jit.language.vectors import (
    choose,
    converted,
    mask_of,
    reinterpreted,
)
from cyclestack.isa.code.operands import Immediate
from cyclestack.traces.emulator.core.builder import ZERO, Builder, FormError, Row, Source, decodes
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    double,
    doubles_of,
    each_lane,
    flushed,
    set_double,
    set_doubles,
    set_words,
    single_words,
    unsigned,
    words_of,
)
from cyclestack.traces.emulator.core.state import FALSE, MicroOp, Warp
from cyclestack.traces.emulator.instructions.bitwise import copy
from cyclestack.traces.emulator.instructions.floating import float_extremum, float_row, is_absolute
from cyclestack.traces.emulator.instructions.integers import is_negated
from cyclestack.traces.emulator.instructions.operand_forms import check_operand, field_position, plain_values
from cyclestack.traces.float_formats import (
    FORMATS,
    INTEGER_ROUNDINGS,
    NEAREST,
    ROUNDINGS,
    bits_of,
    double_of,
    flush_to_zero,
    largest_code,
    narrow,
    round_to_integer,
    widen,
    width_of,
)
from cyclestack.traces.memory.pages import WORD, Lanes

SCALAR_FORMATS = ("F16", "BF16", "F32", "F64")


def _least_kept(name: str, flush: bool) -> int:
    """Give the bits of the double below which magnitudes become zero."""
    if name == "E8":  # its first code stands for 2^-127 and all below
        return int(bits_of(math.nextafter(2.0**-127, 1)))
    return int(bits_of(2.0 ** (2 - (1 << FORMATS[name][0] - 1)))) if flush else 0


@Handler
def _widen(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    exponent_bits, fraction_bits, smallest = op.exponent_bits, op.fraction_bits, double_of(op.constant)
    position, mask, flip = op.shift, op.mask, op.flip_a
    for lane in each_lane(warp):
        value = widen(unsigned(a, lane) >> position & mask ^ flip, exponent_bits, fraction_bits)
        set_double(d, lane, flush_to_zero(value, smallest))


@Handler
def _widen_singles(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    words = words_of(a) & all_lanes(op.mask) ^ all_lanes(op.flip_a)
    set_doubles(d, converted(reinterpreted(flushed(words) if op.constant else words, np.float32), np.float64))


def to_double(
    build: Builder, source: Source, name: str, position: int | None = None, flush: bool = False
) -> Row:
    """With no `position`, the operand's suffix gives it. With one, the caller answers for the suffixes."""
    if name == "F64" or (name != "F32" and isinstance(source, Immediate) and isinstance(source.value, float)):
        check_operand(source, marks="-|")
        return float_row(build, source, 2)
    exponent_bits, fraction_bits = FORMATS[name]
    sign = 1 << exponent_bits + fraction_bits
    return build.emit(
        _widen_singles if name == "F32" else _widen,
        None,
        source,
        words=2,
        exponent_bits=exponent_bits,
        fraction_bits=fraction_bits,
        shift=field_position(source, width_of(name), "-|") if position is None else position,
        mask=sign - 1 if is_absolute(source) or name == "E8" else 2 * sign - 1,
        flip_a=sign * is_negated(source),
        constant=_least_kept(name, True) if flush else 0,
    )


@Handler
def _narrow(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Round a, limit its magnitude to op.limit, and put it at op.shift among the bits of b."""
    exponent_bits, fraction_bits, smallest = op.exponent_bits, op.fraction_bits, double_of(op.constant)
    position, rounding, limit = op.shift, op.mode, op.limit
    magnitude = (1 << exponent_bits + fraction_bits) - 1
    for lane in each_lane(warp):
        value = flush_to_zero(double(a, lane), smallest)
        bits = narrow(value, exponent_bits, fraction_bits, rounding)
        bits = bits & ~magnitude | min(bits & magnitude, limit) if value == value else bits
        d.u32[lane] = unsigned(b, lane) | bits << position


@Handler
def _narrow_to_singles(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """The same for rounding to nearest, which the host does itself."""
    values, smallest = doubles_of(a), double_of(op.constant)
    values = choose(mask_of(values < smallest) & mask_of(values > -smallest), values * 0.0, values)
    set_words(d, words_of(b) | single_words(converted(values, np.float32)))


def from_double(
    build: Builder,
    d: Source | None,
    value: Row,
    name: str,
    rounding: int = NEAREST,
    position: int = 0,
    rest: Source = ZERO,
    flush: bool = False,
    finite: bool = False,
) -> Row:
    if name == "F64":
        return copy(build, d, value, 2)
    exponent_bits, fraction_bits = FORMATS[name]
    return build.emit(
        _narrow_to_singles if (name, rounding, position, finite) == ("F32", NEAREST, 0, False) else _narrow,
        d,
        copy(build, None, value, 2, mask=WORD >> 1) if name == "E8" else value,
        rest,
        exponent_bits=exponent_bits,
        fraction_bits=fraction_bits,
        mode=rounding,
        shift=13 if name == "TF32" else position,
        limit=largest_code(name) if finite else WORD,
        constant=_least_kept(name, flush),
    )


def rectify(build: Builder, single: Row) -> Row:
    """.RELU: a negative float becomes zero, and a NaN stays."""
    return build.emit(float_extremum, None, single, ZERO, p=FALSE, mode=True)


def flushes(build: Builder, name: str) -> bool:
    """In a conversion, .FTZ applies to single precision alone."""
    return name == "F32" and build.has("FTZ")


@Handler
def _round(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    rounding = op.mode
    for lane in each_lane(warp):
        set_double(d, lane, round_to_integer(double(a, lane), rounding))


@decodes("F2F", "UF2F")
def _decode_float_to_float(build: Builder) -> None:
    d, a = plain_values(build)
    if len(names := build.among(SCALAR_FORMATS)) != 2:
        raise FormError("expected two formats")
    target, origin = names
    value = to_double(build, a, origin, flush=flushes(build, origin))
    from_double(build, d, value, target, build.choice(ROUNDINGS, NEAREST), flush=flushes(build, target))


@decodes("FRND", "UFRND")
def _decode_rounding(build: Builder) -> None:
    d, a = plain_values(build)
    (name,) = set(build.among(SCALAR_FORMATS)) or {"F32"}
    value = to_double(build, a, name, flush=flushes(build, name))
    rounding = build.choice(INTEGER_ROUNDINGS, NEAREST)
    from_double(build, d, build.emit(_round, None, value, words=2, mode=rounding), name)

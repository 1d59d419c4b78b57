"""Shifts, byte permutations and bit fields."""

import numpy as np

from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.base.jit.language.vectors import (
    choose,
)
from cyclestack.traces.emulator.core.builder import (
    ZERO,
    Builder,
    Row,
    Source,
    decodes,
)
from cyclestack.traces.emulator.core.handlers import Handler, InPlaceHandler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    each_lane,
    field,
    integer,
    set_predicate,
    set_words,
    unsigned,
    words_of,
)
from cyclestack.traces.emulator.core.state import MicroOp, Warp
from cyclestack.traces.emulator.instructions.bitwise import copy, is_inverted
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import WORD, Lanes


@InPlaceHandler
def _funnel_shift(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Shift c:a by b, which is masked by op.mask and clamped to op.limit; keep 32 bits from op.shift."""
    low, high, zeros = words_of(a), words_of(c), all_lanes(0)
    amount, limit = words_of(b) & all_lanes(op.mask), all_lanes(op.limit)
    amount = choose(amount < limit, amount, limit)
    # Below the pair lie two words of zeros, and above it the sign. From there, find the lowest bit to keep.
    lowest = all_lanes(64 + op.shift) - amount if op.mode else all_lanes(64 + op.shift) + amount
    sign = zeros - (high >> 31 & all_lanes(op.is_signed))
    below = choose(lowest < 96, choose(lowest < 64, zeros, low), choose(lowest < 128, high, sign))
    above = choose(lowest < 64, choose(lowest < 32, zeros, low), choose(lowest < 96, high, sign))
    set_words(d, below >> (lowest & 31) | above << 1 << (lowest & 31 ^ 31))


def funnel_shift(
    build: Builder,
    d: Source | None,
    low: Source,
    amount: Source,
    high: Source,
    *,
    left: bool,
    top: bool,
    bits: int = 32,
    is_signed: bool = False,
    wraps: bool = False,
) -> Row:
    mask = bits - 1 if wraps else WORD
    return build.emit(
        _funnel_shift,
        d,
        low,
        amount,
        high,
        mode=left,
        shift=32 * top,
        limit=bits,
        mask=mask,
        is_signed=is_signed,
    )


@decodes("SHF", "USHF")
def _decode_funnel_shift(build: Builder) -> None:
    d, low, amount, high = build.values
    bits, is_signed = build.choice(
        {"U32": (32, False), "S32": (32, True), "U64": (64, False), "S64": (64, True)}
    )
    left = build.choice({"L": True, "R": False})
    funnel_shift(
        build,
        d,
        low,
        amount,
        high,
        left=left,
        top=build.has("HI"),
        bits=bits,
        is_signed=is_signed,
        wraps=build.has("W"),
    )


@decodes("SHL", "USHL", "SHR", "USHR")
def _decode_shift(build: Builder) -> None:
    d, a, amount = build.values
    left = build.opcode.endswith("L")
    funnel_shift(
        build, d, ZERO, amount, a, left=left, top=True, is_signed=not build.has("U32"), wraps=build.has("W")
    )


@InPlaceHandler
def permute(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    result = all_lanes(0)
    for byte in range(4):
        nibble = words_of(b) >> all_lanes(4 * byte)
        chosen = choose(nibble & 4 == 0, words_of(a), words_of(c)) >> ((nibble & 3) << 3) & 0xFF
        signs = choose(chosen > 0x7F, all_lanes(0xFF), all_lanes(0))
        result = result | choose(nibble & 8 == 0, chosen, signs) << all_lanes(8 * byte)
    set_words(d, result)


# In these modes, the two low bits of the selector pick one of four fixed selectors.
_PERMUTE_MODES = {
    "F4E": (0x6543_5432, 0x4321_3210),
    "B4E": (0x0123_7012, 0x6701_5670),
    "RC8": (0x3333_2222, 0x1111_0000),
    "ECL": (0x3333_3222, 0x3211_3210),
    "ECR": (0x3210_2210, 0x1110_0000),
    "RC16": (0x3232_1010, 0x3232_1010),
}


@decodes("PRMT", "UPRMT")
def _decode_permute(build: Builder) -> None:
    d, a, selector, c = build.values
    chosen: Source = selector
    if modes := build.among(_PERMUTE_MODES):
        high, low = _PERMUTE_MODES[modes[0]]
        position = funnel_shift(
            build, None, copy(build, None, selector, mask=3), 4, ZERO, left=True, top=False
        )
        chosen = funnel_shift(build, None, low, position, high, left=False, top=False, bits=64)
    build.emit(permute, d, a, chosen, c)


@Handler
def _population(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    for lane in each_lane(warp):
        d.u32[lane] = count_bits(unsigned(a, lane) ^ op.flip_a & WORD)


@decodes("POPC", "UPOPC")
def _decode_population(build: Builder) -> None:
    d, a = build.values
    build.emit(_population, d, a, flip_a=WORD * is_inverted(a))


@Handler
def _leading_one(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    found = 0
    for lane in each_lane(warp):
        value = integer(a, lane, op.is_signed) ^ (-1 if op.is_signed and op.flip_a else op.flip_a)
        value ^= value >> 63
        position = (np.float64(value).view(np.int64) >> 52) - 1023
        d.u32[lane] = int64(31 - position if op.mode else position) if value else WORD
        found |= (1 if value else 0) << lane
    set_predicate(warp, op.pd, found)


@decodes("FLO", "UFLO")
def _decode_leading_one(build: Builder) -> None:
    d, a = build.values
    (found, _), _ = build.predicates(1)
    build.emit(
        _leading_one,
        d,
        a,
        flip_a=WORD * is_inverted(a),
        is_signed=not build.has("U32"),
        mode=build.has("SH"),
        pd=found,
    )


@Handler
def _reverse(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    for lane in each_lane(warp):
        word = unsigned(a, lane)
        for step in range(5):
            span = 1 << step
            mask = WORD // ((1 << span) + 1)
            word = word >> span & mask | (word & mask) << span
        d.u32[lane] = word


@decodes("BREV", "UBREV")
def _decode_reverse(build: Builder) -> None:
    d, a = build.values
    build.emit(_reverse, d, a)


@decodes("BMSK", "UBMSK")
def _decode_bit_mask(build: Builder) -> None:
    d, position, bits = build.values
    ones = funnel_shift(build, None, WORD, bits, ZERO, left=True, top=True, wraps=build.has("W"))
    funnel_shift(build, d, ones, position, ZERO, left=True, top=False, wraps=build.has("W"))


@Handler
def _extend(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Take b bits of a from op.shift on."""
    position, mask, is_signed = op.shift, op.mask, op.is_signed
    for lane in each_lane(warp):
        bits = min(unsigned(b, lane) & mask, 32)
        d.u32[lane] = field(unsigned(a, lane), position, max(bits, 1), is_signed) & (WORD if bits else 0)


def extend(
    build: Builder, d: Source | None, a: Source, bits: Source, is_signed: bool, position: int = 0
) -> Row:
    return build.emit(_extend, d, a, bits, shift=position, is_signed=is_signed, mask=WORD)


@decodes("SGXT", "USGXT")
def _decode_extend(build: Builder) -> None:
    d, a, bits = build.values
    build.emit(_extend, d, a, bits, is_signed=not build.has("U32"), mask=31 if build.has("W") else WORD)

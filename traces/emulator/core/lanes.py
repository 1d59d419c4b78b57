"""Reading and writing lanes."""

import numpy as np

from cyclestack.base.jit import Table, inlined
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.base.jit.language.vectors import (
    Pattern,
    Vector,
    choose,
    converted,
    joined,
    load,
    permuted,
    reinterpreted,
    repeated,
    shuffle,
    store,
)
from cyclestack.isa.code.sizes import ALL_LANES
from cyclestack.traces.emulator.core.state import (
    FIRST_UNIFORM_PREDICATE,
    NOT,
    SIGN,
    TEMPORARY_PREDICATE,
    Warp,
)
from cyclestack.traces.float_formats import bits_of, double_of
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import WORD, Lanes
from cyclestack.traces.trace import WARP_LANES

LANE_NUMBERS = np.arange(WARP_LANES)
_SINGLE_NAN, _DOUBLE_NAN = 0x7FFFFFFF, -1 << 51
_PAIR_WORDS, _HALF_LANES = 2 * WARP_LANES, WARP_LANES // 2
_LOWER, _UPPER = Pattern(range(_HALF_LANES)), Pattern(range(_HALF_LANES, WARP_LANES))
_PAIRED = Pattern(lane + WARP_LANES * word for lane in range(WARP_LANES) for word in range(2))
_UNPAIRED = Pattern(2 * lane + word for word in range(2) for lane in range(WARP_LANES))


@inlined
def words_of(row: Lanes) -> Vector:
    return load(row.u32, 0, WARP_LANES)


@inlined
def set_words(row: Lanes, words: Vector) -> None:
    """Twice as many go on into the next register, and so on."""
    store(row.words, 0, words)


@inlined
def all_lanes(word: int) -> Vector:
    return repeated(np.uint32(word & WORD), WARP_LANES)


@inlined
def _half_at(low: Vector, high: Vector, indices: Vector) -> Vector:
    return choose(indices & _HALF_LANES == 0, permuted(low, indices), permuted(high, indices))


@inlined
def words_at(words: Table[int], first: int, indices: Vector) -> Vector:
    """Give each lane one of the 32 words from the `first` on."""
    low, high = load(words, first, _HALF_LANES), load(words, first + _HALF_LANES, _HALF_LANES)
    return joined(
        _half_at(low, high, shuffle(indices, _LOWER)), _half_at(low, high, shuffle(indices, _UPPER))
    )


@inlined
def flushed(words: Vector) -> Vector:
    """Replace subnormal floats by zeros of their sign."""
    return choose(words & 0x7F800000 == 0, words & SIGN, words)


@inlined
def floats_of(row: Lanes, flush: int) -> Vector:
    return reinterpreted(flushed(words_of(row)) if flush else words_of(row), np.float32)


@inlined
def single_words(values: Vector) -> Vector:
    """Give the bits of floats, with the GPU's one NaN."""
    return choose(values != values, all_lanes(_SINGLE_NAN), reinterpreted(values, np.uint32))


@inlined
def pairs_of(row: Lanes) -> Vector:
    return reinterpreted(shuffle(load(row.words, 0, _PAIR_WORDS), _PAIRED), np.int64)


@inlined
def set_pairs(row: Lanes, values: Vector) -> None:
    set_words(row, shuffle(reinterpreted(values, np.uint32), _UNPAIRED))


@inlined
def doubles_of(row: Lanes) -> Vector:
    return reinterpreted(pairs_of(row), np.float64)


@inlined
def set_doubles(row: Lanes, values: Vector) -> None:
    set_pairs(
        row,
        choose(values != values, repeated(int64(_DOUBLE_NAN), WARP_LANES), reinterpreted(values, np.int64)),
    )


@inlined
def widened(words: Vector, is_signed: int) -> Vector:
    if is_signed:
        return converted(reinterpreted(words, np.int32), np.int64)
    return converted(words, np.int64)


@inlined
def each_lane(warp: Warp) -> range:
    """Count to 32, with a bound that LLVM cannot unroll, yet knows to be whole vectors."""
    return range(warp.lanes & WARP_LANES)


@inlined
def unsigned(row: Lanes, lane: int) -> int:
    return int64(row.u32[lane])


@inlined
def integer(row: Lanes, lane: int, is_signed: int) -> int:
    sign = is_signed << 31
    return (unsigned(row, lane) ^ sign) - sign


@inlined
def pair(row: Lanes, lane: int) -> int:
    return int64(row.words[1, lane]) << 32 | int64(row.words[0, lane])


@inlined
def set_pair(row: Lanes, lane: int, value: int) -> None:
    row.words[0, lane] = value & WORD
    row.words[1, lane] = value >> 32 & WORD


@inlined
def field(word: int, position: int, bits: int, is_signed: int) -> int:
    sign = is_signed << (bits - 1)
    return ((word >> position & ((1 << bits) - 1)) ^ sign) - sign


@inlined
def predicate(warp: Warp, number: int) -> int:
    return int(warp.predicates[number & (NOT - 1)] ^ ALL_LANES * (number // NOT))


@inlined
def set_predicate(warp: Warp, number: int, lanes: int) -> None:
    if FIRST_UNIFORM_PREDICATE <= number < TEMPORARY_PREDICATE:
        warp.predicates[number] = ALL_LANES if lanes & warp.enabled else 0
    elif number < FIRST_UNIFORM_PREDICATE:
        warp.predicates[number] = warp.predicates[number] & ~warp.enabled | lanes & warp.enabled
    else:
        warp.predicates[number] = lanes & ALL_LANES


@inlined
def look_up(table: int, a: int, b: int, c: int) -> int:
    """Apply a truth table, indexed by a * 4 + b * 2 + c, to every bit."""
    result = 0
    for entry in range(8):
        wanted = (a ^ ((entry >> 2) - 1)) & (b ^ ((entry >> 1 & 1) - 1)) & (c ^ ((entry & 1) - 1))
        result |= wanted & -(table >> entry & 1)
    return result


@inlined
def lowest_lane(lanes: int) -> int:
    return lowest_bit(lanes | 1 << WARP_LANES)


@inlined
def double(row: Lanes, lane: int) -> float:
    return double_of(pair(row, lane))


@inlined
def set_double(row: Lanes, lane: int, value: float) -> None:
    set_pair(row, lane, bits_of(value) if value == value else _DOUBLE_NAN)

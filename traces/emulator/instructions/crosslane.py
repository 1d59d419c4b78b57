"""Instructions in which lanes see each other: shuffles, votes and warp-wide reductions."""

import numpy as np

from cyclestack.base.jit.language.vectors import (
    Pattern,
    choose,
    converted,
    load,
    mask_of,
    reinterpreted,
    shuffle,
    store,
)
from cyclestack.isa.code.sizes import ALL_LANES, WARP_LANES
from cyclestack.traces.emulator.core.builder import Builder, Source, decodes, predicate_number
from cyclestack.traces.emulator.core.handlers import Handler, InPlaceHandler
from cyclestack.traces.emulator.core.lanes import (
    LANE_NUMBERS,
    each_lane,
    integer,
    lowest_lane,
    predicate,
    set_predicate,
    set_words,
    unsigned,
    words_at,
    words_of,
)
from cyclestack.traces.emulator.core.state import DISCARDED_PREDICATE, SIGN, MicroOp, Warp
from cyclestack.traces.memory.pages import WORD, Lanes

_INDEX, _UP, _DOWN, _BUTTERFLY = range(4)
_ANY, _ALL, _SAME = range(3)
_REDUCTIONS = ("AND", "OR", "XOR", "SUM", "MIN", "MAX", "FIRST")
_AND, _OR, _XOR, _SUM, _MIN, _MAX, _FIRST = range(len(_REDUCTIONS))
_TRANSPOSED = Pattern(8 * row + column for column in range(8) for row in range(8))
_INFINITY, _CANONICAL_NAN = 0x7F80_0000, 0x7FFF_FFFF


@InPlaceHandler
def _shuffle(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """c holds the mask of a segment's lane bits above the clamp."""
    lane = converted(load(LANE_NUMBERS, 0, WARP_LANES), np.int32)
    amount, control = reinterpreted(words_of(b), np.int32) & 31, reinterpreted(words_of(c), np.int32)
    segment = control >> 8 & 31
    bound = lane & segment | control & (segment ^ 31)
    if op.mode == _UP:
        source = lane - amount
    elif op.mode == _DOWN:
        source = lane + amount
    else:
        source = lane ^ amount if op.mode == _BUTTERFLY else lane & segment | amount & (segment ^ 31)
    in_range = mask_of(source >= bound) if op.mode == _UP else mask_of(source <= bound)
    set_words(d, words_at(a.u32, 0, reinterpreted(choose(in_range, source, lane), np.uint32)))
    set_predicate(warp, op.pd, in_range)


@decodes("SHFL")
def _decode_shuffle(build: Builder) -> None:
    d, a, b, c = build.values
    mode = build.choice({"IDX": _INDEX, "UP": _UP, "DOWN": _DOWN, "BFLY": _BUTTERFLY})
    build.emit(_shuffle, d, a, b, c, mode=mode, pd=build.predicates(0)[0][0])


@Handler
def _vote(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    ballot = predicate(warp, op.p) & warp.enabled
    for lane in each_lane(warp):
        d.u32[lane] = ballot
    unanimous = ballot == warp.enabled or (op.mode == _SAME and ballot == 0)
    set_predicate(warp, op.pd, ALL_LANES if (ballot != 0 if op.mode == _ANY else unanimous) else 0)


@decodes("VOTE", "VOTEU")
def _decode_vote(build: Builder) -> None:
    *_, outcome, voted = build.instruction.operands
    mode = build.choice({"ANY": _ANY, "ALL": _ALL, "EQ": _SAME})
    d = build.values[0] if build.values else None
    build.emit(_vote, d, mode=mode, p=predicate_number(voted), pd=build.output(predicate_number(outcome)))


@Handler
def _match(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    last = op.count - 1
    peers = 0
    for lane in each_lane(warp):
        peers = 0
        for other in each_lane(warp):
            same = (a.u32[other] == a.u32[lane]) & (a.words[last, other] == a.words[last, lane])
            peers |= (1 if same else 0) << other
        peers &= warp.enabled
        d.u32[lane] = peers if op.mode == _ANY or peers == warp.enabled else 0
    set_predicate(warp, op.pd, ALL_LANES if d.u32[lowest_lane(warp.enabled)] else 0)


@decodes("MATCH")
def _decode_match(build: Builder) -> None:
    d, a = build.values
    words = 2 if build.has("U64") else 1
    build.emit(
        _match,
        d,
        build.row(a, words),
        count=words,
        mode=build.choice({"ANY": _ANY, "ALL": _ALL}),
        pd=build.predicates(0)[0][0],
    )


@Handler
def _reduce(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    first, mode = lowest_lane(warp.enabled), op.mode
    total = integer(a, first, op.is_signed)
    for lane in range(first + 1, 0 if mode == _FIRST else warp.lanes):
        if warp.enabled >> lane & 1:
            value = integer(a, lane, op.is_signed)
            if mode <= _XOR:
                total = total & value if mode == _AND else total | value if mode == _OR else total ^ value
            else:
                total = (
                    total + value
                    if mode == _SUM
                    else min(total, value)
                    if mode == _MIN
                    else max(total, value)
                )
    differing = predicate(warp, op.pd) if op.count else 0
    for lane in each_lane(warp):
        differing |= (1 if unsigned(a, lane) != total & WORD else 0) << lane
        d.u32[lane] = total & WORD
    set_predicate(warp, op.pd, differing)


@Handler
def _reduce_floats(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Find the least or the greatest of the bits in op.mask. A NaN wins only with op.flush."""
    best, best_rank, has_nan = _CANONICAL_NAN, -1 << 62, False
    for lane in each_lane(warp):
        bits = unsigned(a, lane) & op.mask
        rank = (-1 - (bits ^ SIGN) if bits & SIGN else bits) * (1 if op.mode == _MAX else -1)
        if warp.enabled >> lane & 1:
            if bits & ~SIGN > _INFINITY:
                has_nan = True
            elif rank > best_rank:
                best, best_rank = bits, rank
    for lane in each_lane(warp):
        d.u32[lane] = _CANONICAL_NAN if has_nan and op.flush else best


@decodes("REDUX", "CREDUX")
def _decode_reduction(build: Builder) -> None:
    d, a = build.values
    if build.has("F32"):
        modes = {"MIN": (_MIN, WORD), "MAX": (_MAX, WORD), "MINABS": (_MIN, ~SIGN), "MAXABS": (_MAX, ~SIGN)}
        mode, mask = build.choice(modes)
        build.emit(_reduce_floats, d, a, mode=mode, mask=mask, flush=build.has("NAN"))
        return
    build.has("U32")
    mode = _REDUCTIONS.index((*build.among(_REDUCTIONS), "AND")[0])
    build.emit(_reduce, d, a, mode=mode, is_signed=build.has("S32"))


def first_enabled(build: Builder, d: Source, a: Source, differs: int = DISCARDED_PREDICATE) -> None:
    """`differs` marks the lanes that hold another value. With .OR, it keeps those that it marked before."""
    build.emit(_reduce, d, a, mode=_FIRST, pd=differs, count=build.has("OR"))


@decodes("R2UR")
def _decode_to_uniform(build: Builder) -> None:
    d, a = build.values
    build.has("BROADCAST")
    first_enabled(build, d, a, build.predicates(0)[0][0])


@Handler
def _elect(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    leader = lowest_lane(warp.enabled)
    for lane in each_lane(warp):
        d.u32[lane] = leader
    set_predicate(warp, op.pd, 1 << leader)


@decodes("ELECT")
def _decode_election(build: Builder) -> None:
    build.emit(_elect, build.values[0], pd=build.predicates(0)[0][0])


@Handler
def transpose(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Transpose op.count 8x8 matrices of 16-bit elements. Four neighbouring lanes hold a row."""
    for matrix in range(op.count):
        halves = reinterpreted(load(a.words, matrix * WARP_LANES, WARP_LANES), np.uint16)
        store(d.words, matrix * WARP_LANES, reinterpreted(shuffle(halves, _TRANSPOSED), np.uint32))


@decodes("MOVM")
def _decode_transposition(build: Builder) -> None:
    d, a = build.values
    build.has("16")
    build.choice({"MT88": True})
    build.emit(transpose, d, a, count=1)

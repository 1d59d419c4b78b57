"""Comparisons, whose outcome is combined with another predicate."""

from cyclestack.base.jit import inlined
from cyclestack.base.jit.language.vectors import (
    Vector,
    mask_of,
)
from cyclestack.traces.emulator.core.builder import ZERO, Builder, Row, Source, decodes
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    doubles_of,
    floats_of,
    predicate,
    set_predicate,
    words_of,
)
from cyclestack.traces.emulator.core.state import (
    DISCARDED_PREDICATE,
    SIGN,
    TEMPORARY_PREDICATE,
    TRUE,
    MicroOp,
    Warp,
)
from cyclestack.traces.emulator.instructions.bitwise import A, B
from cyclestack.traces.memory.pages import Lanes

# A relation is the set of outcomes for which it holds.
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
_NAMES = (
    "F",
    "LT",
    "EQ",
    "LE",
    "GT",
    "NE",
    "GE",
    "NUM",
    "NAN",
    "LTU",
    "EQU",
    "LEU",
    "GTU",
    "NEU",
    "GEU",
    "T",
)
RELATIONS = {name: outcomes for outcomes, name in enumerate(_NAMES)}
_COMBINATIONS = {"AND": A & B, "OR": A | B, "XOR": A ^ B}


@inlined
def _conclude(warp: Warp, op: MicroOp, x: Vector, y: Vector) -> None:
    less, equal, greater = mask_of(x < y), mask_of(x == y), mask_of(x > y)
    holds = less & -(op.mode // LESS & 1) | greater & -(op.mode // GREATER & 1)
    holds |= ~(less | equal | greater) & -(op.mode // UNORDERED & 1)
    # Between equal upper words, the comparison of the lower ones decides.
    holds |= equal & (predicate(warp, op.q) if op.is_wide else -(op.mode // EQUAL & 1))
    other = predicate(warp, op.p)
    if_true, if_false = _combined(op.constant >> 4, other), _combined(op.constant, other)
    set_predicate(warp, op.pd, holds & if_true | ~holds & if_false)
    if op.qd != DISCARDED_PREDICATE:
        set_predicate(warp, op.qd, holds & if_false | ~holds & if_true)


@inlined
def _combined(half_table: int, other: int) -> int:
    """Apply the half of a truth table for one value of A, with `other` as both B and C."""
    return other & -(half_table >> 3 & 1) | ~other & -(half_table & 1)


@Handler
def _compare_integers(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    sign = all_lanes(op.is_signed * SIGN)
    _conclude(warp, op, words_of(a) ^ sign, words_of(b) ^ sign)


@Handler
def compare_floats(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    _conclude(warp, op, floats_of(a, op.flush), floats_of(b, op.flush))


@Handler
def compare_doubles(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    _conclude(warp, op, doubles_of(a), doubles_of(b))


def combination(build: Builder) -> int:
    return build.choice(_COMBINATIONS, A & B)


def compare(
    build: Builder, a: Source, b: Source, relation: int, is_signed: bool, *, table: int = A & B, **fields: int
) -> None:
    build.emit(
        _compare_integers,
        None,
        a,
        b,
        ZERO,
        words=1,
        mode=relation,
        is_signed=is_signed,
        constant=table,
        **fields,
    )


def compare_pairs(build: Builder, a: Row, b: Row, relation: int, is_signed: bool, **fields: int) -> None:
    compare(build, a, b, relation, False, pd=TEMPORARY_PREDICATE)
    compare(build, a.word(1), b.word(1), relation, is_signed, is_wide=True, q=TEMPORARY_PREDICATE, **fields)


@decodes("ISETP", "UISETP")
def _decode_integer_comparison(build: Builder) -> None:
    a, b = build.values
    (pd, qd), read = build.predicates(0)
    relation, is_signed = build.choice(RELATIONS), not build.has("U32", "U64")
    fields = {"pd": pd, "qd": qd, "p": (*read, TRUE)[0], "table": combination(build)}
    if build.has("U64", "S64"):
        compare_pairs(build, build.row(a, 2), build.row(b, 2), relation, is_signed, **fields)
    else:
        compare(build, a, b, relation, is_signed, is_wide=build.has("EX"), q=(*read, TRUE, TRUE)[1], **fields)

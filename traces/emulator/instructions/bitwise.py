"""Moves, selections and logic, on registers and on predicates."""

import numpy as np

from cyclestack.base.jit import inlined
from cyclestack.base.jit.language.vectors import (
    Vector,
    choose,
    mask_of,
    repeated,
)
from cyclestack.isa.code.operands import Constant, Register
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.emulator.core.builder import (
    ZERO,
    Builder,
    Row,
    Source,
    decodes,
    literal_of,
    predicate_number,
    suffixes,
)
from cyclestack.traces.emulator.core.handlers import Handler, InPlaceHandler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    each_lane,
    look_up,
    predicate,
    set_predicate,
    set_words,
    unsigned,
    words_of,
)
from cyclestack.traces.emulator.core.state import (
    DISCARDED_PREDICATE,
    FALSE,
    FIRST_UNIFORM_PREDICATE,
    TEMPORARY_PREDICATE,
    TRUE,
    MicroOp,
    Warp,
)
from cyclestack.traces.memory.pages import WORD, Lanes

# The inputs of a truth table: `A & ~B` is the table of that function.
A, B, C = 0xF0, 0xCC, 0xAA
_ENTRIES = (
    (WORD * (np.arange(256)[:, None] >> np.arange(8) & 1)).astype(np.uint32).ravel()
)  # of each, as words


@Handler
def _copy(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Copy op.count words, masking and flipping the last, where a float has its sign."""
    last, mask, flip = op.count - 1, op.mask, op.flip_a
    for word in range(last):
        for lane in each_lane(warp):
            d.words[word, lane] = a.words[word, lane]
    for lane in each_lane(warp):
        d.words[last, lane] = a.words[last, lane] & mask ^ flip


@InPlaceHandler
def _copy_word(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_words(d, words_of(a) & all_lanes(op.mask) ^ all_lanes(op.flip_a))


def copy(build: Builder, d: Source | None, a: Source, words: int = 1, mask: int = WORD, flip: int = 0) -> Row:
    handler = _copy if words > 1 else _copy_word
    return build.emit(handler, d, build.row(a, words), words=words, count=words, mask=mask, flip_a=flip)


@decodes("MOV", "UMOV", "MOV32I", "MOV64IUR")
def _decode_move(build: Builder) -> None:
    d, a, *_ = build.values
    copy(build, d, a, words=2 if build.has("64") or "64" in build.opcode else 1)


@InPlaceHandler
def select(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_words(d, choose(predicate(warp, op.p), words_of(a), words_of(b)))


@decodes("SEL", "USEL")
def _decode_select(build: Builder) -> None:
    words = 2 if build.has("64") else 1
    d, a, b = build.values
    (condition,) = build.predicates(1)[1]
    result, first, second = build.temporary(words), build.row(a, words), build.row(b, words)
    if words == 1:
        build.emit(select, d, a, b, p=condition)
        return
    for word in range(words):
        build.emit(select, result.word(word), first.word(word), second.word(word), p=condition)
    copy(build, d, result, words)


@inlined
def _mixed(chooser: Vector, if_clear: Vector, if_set: Vector) -> Vector:
    return if_clear ^ (if_clear ^ if_set) & chooser


@inlined
def _of_two(entry: int, y: Vector, z: Vector) -> Vector:
    """Apply the four entries of a truth table from this one on."""
    low = _mixed(z, repeated(_ENTRIES[entry], WARP_LANES), repeated(_ENTRIES[entry + 1], WARP_LANES))
    return _mixed(
        y,
        low,
        _mixed(z, repeated(_ENTRIES[entry + 2], WARP_LANES), repeated(_ENTRIES[entry + 3], WARP_LANES)),
    )


@InPlaceHandler
def _logic(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    first, y, z = 8 * (op.mode & 0xFF), words_of(b), words_of(c)
    result = _mixed(words_of(a), _of_two(first, y, z), _of_two(first + 4, y, z))
    set_words(d, result)
    if op.pd != DISCARDED_PREDICATE:
        nonzero, other = mask_of(result != 0), predicate(warp, op.q)
        set_predicate(warp, op.pd, nonzero & other if op.constant else nonzero | other)


def logic(build: Builder, d: Source | None, table: int, a: Source, b: Source, c: Source = ZERO) -> Row:
    return build.emit(_logic, d, a, b, c, mode=table & 0xFF)


def is_inverted(source: Source) -> bool:
    return isinstance(source, Register | Constant) and source.inverted


@decodes("LOP3", "ULOP3")
def _decode_logic(build: Builder) -> None:
    build.has("LUT")
    *operands, table = build.values
    (nonzero, _), read = build.predicates(1)
    other = (*read, FALSE)[0]
    build.emit(
        _logic, *operands, words=1, mode=literal_of(table), pd=nonzero, q=other, constant=build.has("PAND")
    )


@decodes("LOP", "ULOP", "LOP32I", "ULOP32I")
def _decode_two_input_logic(build: Builder) -> None:
    d, a, b = build.values
    x, y = ~A if is_inverted(a) else A, ~B if is_inverted(b) else B
    logic(build, d, build.choice({"AND": x & y, "OR": x | y, "XOR": x ^ y, "PASS_B": y}), a, b)


@Handler
def predicate_logic(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    p, q, r = predicate(warp, op.p), predicate(warp, op.q), predicate(warp, op.r)
    set_predicate(warp, op.pd, look_up(op.mode, p, q, r))
    set_predicate(warp, op.qd, look_up(op.constant, p, q, r))


@Handler
def _bit_to_predicate(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_predicate(warp, op.pd, mask_of(words_of(a) & all_lanes(1 << op.shift) != 0))


@decodes("PLOP3", "UPLOP3")
def _decode_predicate_logic(build: Builder) -> None:
    build.has("LUT")
    pd, qd, *inputs, table, second_table = build.instruction.operands
    numbers = []
    for index, operand in enumerate(inputs):
        if "SIGN" in suffixes(operand):
            build.emit(_bit_to_predicate, None, operand, shift=31, pd=TEMPORARY_PREDICATE + index)
        numbers.append(
            TEMPORARY_PREDICATE + index if "SIGN" in suffixes(operand) else predicate_number(operand)
        )
    p, q, r = numbers
    outputs = {"pd": build.output(predicate_number(pd)), "qd": build.output(predicate_number(qd))}
    build.emit(
        predicate_logic,
        p=p,
        q=q,
        r=r,
        mode=literal_of(table),
        constant=literal_of(second_table),
        words=1,
        **outputs,
    )


def _byte_position(names: tuple[str, ...] | list[str]) -> int:
    return next((8 * int(name[1]) for name in names if name in ("B0", "B1", "B2", "B3")), 0)


@decodes("R2P", "UR2UP")
def _decode_register_to_predicates(build: Builder) -> None:
    _, source, *mask = build.values
    first = FIRST_UNIFORM_PREDICATE if build.opcode == "UR2UP" else 0
    for bit in range(TRUE):
        if not mask or literal_of(mask[0]) >> bit & 1:
            build.emit(
                _bit_to_predicate, None, source, shift=_byte_position(suffixes(source)) + bit, pd=first + bit
            )


@Handler
def _predicates_to_bits(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    for lane in each_lane(warp):
        bits = 0
        for bit in range(TRUE):
            bits |= (warp.predicates[op.start + bit] >> lane & 1) << bit
        mask = (unsigned(b, lane) & 0xFF) << op.shift
        d.u32[lane] = unsigned(a, lane) & ~mask | bits << op.shift & mask


@decodes("P2R", "UP2UR")
def _decode_predicates_to_register(build: Builder) -> None:
    d, _, *rest = build.values
    kept, mask = rest or (ZERO, 0xFF)
    position = _byte_position(build.among(("B0", "B1", "B2", "B3")))
    first = FIRST_UNIFORM_PREDICATE if build.opcode == "UP2UR" else 0
    build.emit(_predicates_to_bits, d, kept, mask, shift=position, start=first)

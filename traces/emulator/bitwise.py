"""Moves, logic, shifts and bit fields."""

import numpy as np

from cyclestack.isa.operands import Constant, Register
from cyclestack.traces.emulator.builder import (
    ZERO,
    Builder,
    Row,
    Source,
    decodes,
    literal_of,
    predicate_number,
    suffixes,
)
from cyclestack.traces.emulator.handlers import Handler
from cyclestack.traces.emulator.lanes import (
    count_ones,
    field,
    integer,
    look_up,
    predicate,
    set_predicate,
    unsigned,
)
from cyclestack.traces.emulator.state import FALSE, FIRST_UNIFORM_PREDICATE, TEMPORARY_PREDICATE, TRUE, WORD
from cyclestack.traces.jit import Record

# The inputs of a truth table: `A & ~B` is the table of that function.
A, B, C = 0xF0, 0xCC, 0xAA


@Handler
def _copy(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    """Copy op.count words, masking and flipping the last, where a float has its sign."""
    last, mask, flip = op.count - 1, op.mask, op.flip_a
    for word in range(last):
        for lane in range(warp.lanes):
            d.words[word, lane] = a.words[word, lane]
    for lane in range(warp.lanes):
        d.words[last, lane] = a.words[last, lane] & mask ^ flip


def copy(build: Builder, d: Source | None, a: Source, words: int = 1, mask: int = WORD, flip: int = 0) -> Row:
    return build.emit(_copy, d, build.row(a, words), words=words, count=words, mask=mask, flip_a=flip)


@decodes("MOV", "UMOV", "MOV32I", "MOV64IUR")
def _decode_move(build: Builder) -> None:
    copy(build, *build.values[:2], words=2 if build.has("64") or "64" in build.opcode else 1)


@Handler
def select(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    chosen = predicate(warp, op.p)
    for lane in range(warp.lanes):
        first, second = a.u32[lane], b.u32[lane]
        d.u32[lane] = first if chosen >> lane & 1 else second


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


@Handler
def _logic(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    table = op.mode
    nonzero = 0
    for lane in range(warp.lanes):
        result = look_up(table, unsigned(a, lane), unsigned(b, lane), unsigned(c, lane)) & WORD
        d.u32[lane] = result
        nonzero |= (1 if result else 0) << lane
    other = predicate(warp, op.q)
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
def predicate_logic(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    p, q, r = predicate(warp, op.p), predicate(warp, op.q), predicate(warp, op.r)
    set_predicate(warp, op.pd, look_up(op.mode, p, q, r))
    set_predicate(warp, op.qd, look_up(op.constant, p, q, r))


@Handler
def _bit_to_predicate(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    lanes, position = 0, op.shift
    for lane in range(warp.lanes):
        lanes |= (unsigned(a, lane) >> position & 1) << lane
    set_predicate(warp, op.pd, lanes)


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
def _predicates_to_bits(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    for lane in range(warp.lanes):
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


@Handler
def _funnel_shift(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    """Shift c:a by b, which is masked by op.mask and clamped to op.limit; keep 32 bits from op.shift."""
    left, is_signed, mask, limit, position = op.mode, op.is_signed, op.mask, op.limit, op.shift
    for lane in range(warp.lanes):
        value = unsigned(c, lane) << 32 | unsigned(a, lane)
        # The lowest bit of the pair that reaches the result. Below the pair lie zeros, above it the sign.
        amount = min(unsigned(b, lane) & mask, limit)
        lowest = position - amount if left else position + amount
        fill = -is_signed & value >> 63
        from_inside = (value ^ fill) >> min(max(lowest, 0), 63) & ~(-1 << min(max(64 - lowest, 0), 32)) ^ fill
        d.u32[lane] = (from_inside if lowest >= 0 else value << min(max(-lowest, 0), 32)) & WORD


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


@Handler
def permute(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    for lane in range(warp.lanes):
        both, selector = unsigned(c, lane) << 32 | unsigned(a, lane), unsigned(b, lane)
        result = 0
        for byte in range(4):
            nibble = selector >> 4 * byte
            chosen = both >> 8 * (nibble & 7) & 0xFF
            result |= ((chosen >> 7) * 0xFF if nibble & 8 else chosen) << 8 * byte
        d.u32[lane] = result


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
def _population(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    for lane in range(warp.lanes):
        d.u32[lane] = count_ones(unsigned(a, lane) ^ op.flip_a)


@decodes("POPC", "UPOPC")
def _decode_population(build: Builder) -> None:
    d, a = build.values
    build.emit(_population, d, a, flip_a=WORD * is_inverted(a))


@Handler
def _leading_one(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    found = 0
    for lane in range(warp.lanes):
        value = integer(a, lane, op.is_signed) ^ (-1 if op.is_signed and op.flip_a else op.flip_a)
        value ^= value >> 63
        position = (np.float64(value).view(np.int64) >> 52) - 1023
        d.u32[lane] = (31 - position if op.mode else position) if value else WORD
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
def _reverse(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    for lane in range(warp.lanes):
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
def _extend(warp: Record, op: Record, d: Record, a: Record, b: Record, c: Record) -> None:
    """Take b bits of a from op.shift on."""
    position, mask, is_signed = op.shift, op.mask, op.is_signed
    for lane in range(warp.lanes):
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

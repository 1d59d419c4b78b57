"""Integer arithmetic."""

from collections.abc import Sequence

from cyclestack.base.jit.language.vectors import (
    choose,
    mask_of,
)
from cyclestack.isa.code.operands import Constant, Register
from cyclestack.traces.emulator.core.builder import ZERO, Builder, Row, Source, decodes, literal_of
from cyclestack.traces.emulator.core.handlers import Handler, InPlaceHandler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    each_lane,
    field,
    pairs_of,
    predicate,
    set_pairs,
    set_predicate,
    set_words,
    unsigned,
    widened,
    words_of,
)
from cyclestack.traces.emulator.core.state import (
    DISCARDED_PREDICATE,
    FALSE,
    SIGN,
    TEMPORARY_PREDICATE,
    TRUE,
    MicroOp,
    Warp,
)
from cyclestack.traces.emulator.instructions.bitwise import A, B, copy, is_inverted, select
from cyclestack.traces.emulator.instructions.comparisons import EQUAL, LESS, compare, compare_pairs
from cyclestack.traces.emulator.instructions.shifts import extend, funnel_shift
from cyclestack.traces.memory.pages import WORD, Lanes

_NO_OUTPUTS = [DISCARDED_PREDICATE] * 2
_PACKINGS = {f"{sign}{bits}x{32 // bits}": (bits, sign == "S") for sign in ("", "S", "U") for bits in (8, 16)}


def is_negated(source: Source) -> bool:
    return isinstance(source, Register | Constant) and source.negated


def _flip(source: Source) -> int:
    return WORD * (is_negated(source) or is_inverted(source))


@InPlaceHandler
def _add(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    x, y = words_of(a) ^ all_lanes(op.flip_a), words_of(b) ^ all_lanes(op.flip_b)
    set_words(d, x + y + (words_of(c) ^ all_lanes(op.flip_c)) + all_lanes(op.constant))


@InPlaceHandler
def _add_with_carries(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    x, z, ones = (
        words_of(a) ^ all_lanes(op.flip_a),
        words_of(c) ^ all_lanes(op.flip_c),
        all_lanes(op.constant),
    )
    ones = choose(predicate(warp, op.p), ones + 1, ones)
    ones = choose(predicate(warp, op.q), ones + 1, ones)
    of_two = x + (words_of(b) ^ all_lanes(op.flip_b))
    of_three = of_two + z
    total = of_three + ones
    first, second, third = mask_of(of_two < x), mask_of(of_three < z), mask_of(total < ones)
    set_words(d, total)
    set_predicate(warp, op.pd, first | second | third)
    set_predicate(warp, op.qd, first & second | (first | second) & third)


def _sum(
    build: Builder,
    d: Source | None,
    terms: Sequence[Source],
    signs: Sequence[Source],
    carries_out: Sequence[int] = _NO_OUTPUTS,
    carries_in: Sequence[int] = (),
) -> Row:
    """Add up to three terms, with the `-` and `~` of the operands in `signs`. `-x` enters as `~x + 1`."""
    a, b, c = (*terms, ZERO, ZERO)[:3]
    fields = {f"flip_{name}": _flip(source) for name, source in zip("abc", signs, strict=False)}
    fields["constant"] = 0 if carries_in else sum(map(is_negated, signs))
    if carries_in or carries_out != _NO_OUTPUTS:
        fields |= dict(zip(("pd", "qd", "p", "q"), (*carries_out, *carries_in, FALSE, FALSE), strict=False))
    return build.emit(_add_with_carries if "p" in fields else _add, d, a, b, c, words=1, **fields)


def _sum_of_pairs(
    build: Builder,
    d: Source | None,
    terms: Sequence[Source],
    carries_in: Sequence[int] = (),
    carries_out: Sequence[int] = _NO_OUTPUTS,
) -> Row:
    rows, total = [build.row(term, 2) for term in terms], build.temporary(2)
    carries = [TEMPORARY_PREDICATE, TEMPORARY_PREDICATE + 1]
    _sum(build, total.word(0), rows, terms, carries, carries_in)
    _sum(build, total.word(1), [row.word(1) for row in rows], terms, carries_out, carries)
    return total if d is None else copy(build, d, total, 2)


def signed_row(build: Builder, source: Source) -> Row:
    return _sum(build, None, [source], [source]) if _flip(source) else build.row(source)


@decodes("IADD3", "UIADD3", "IADD", "IADD32I", "VIADD", "UVIADD")
def _decode_add(build: Builder) -> None:
    d, *terms = build.values
    carries_out, carries_in = build.predicates(1)
    build.has("X", "U32", "S32", "32")
    if build.has("64"):
        _sum_of_pairs(build, d, terms, carries_in, carries_out)
    elif build.among(_PACKINGS):
        _packed_sum(build, d, *terms)
    else:
        _sum(build, d, terms, terms, carries_out, carries_in)


@InPlaceHandler
def _multiply_add(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_words(d, words_of(a) * words_of(b) + words_of(c))


@InPlaceHandler
def _multiply_add_wide(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_pairs(d, widened(words_of(a), op.is_signed) * widened(words_of(b), op.is_signed) + pairs_of(c))


@decodes("IMAD", "UIMAD", "IMUL", "IMUL32I")
def _decode_multiply_add(build: Builder) -> None:
    d, a, b, c = (*build.values, ZERO)[:4]
    carries_out, carries_in = build.predicates(1)
    is_signed = not build.has("U32")
    build.has("MOV", "IADD", "SHL", "X")
    plain = not carries_in and carries_out == _NO_OUTPUTS and not _flip(c)
    factors = signed_row(build, a), signed_row(build, b)
    if build.has("WIDE", "HI"):
        target = None if build.has("HI") else d
        addend = build.row(c, 2) if plain else ZERO
        result = build.emit(
            _multiply_add_wide, target if plain else None, *factors, addend, words=2, is_signed=is_signed
        )
        if not plain:
            result = _sum_of_pairs(build, target, [result, c], carries_in, carries_out)
        if target is None:
            copy(build, d, result.word(1))
    elif plain:
        build.emit(_multiply_add, d, *factors, c)
    else:
        product = ZERO if ZERO in factors else build.emit(_multiply_add, None, *factors)
        _sum(build, d, [product, c], [product, c], carries_out, carries_in)


@decodes("LEA", "ULEA", "ISCADD", "ISCADD32I")
def _decode_scaled_add(build: Builder) -> None:
    d, a, b, *upper, amount = build.values
    carries_out, carries_in = build.predicates(1)
    build.has("X")
    if build.has("SX32"):
        build.has("HI")
        shifted = funnel_shift(
            build, None, ZERO, 32 - literal_of(amount), a, left=False, top=True, is_signed=True
        )
    elif build.has("HI"):
        shifted = funnel_shift(build, None, a, amount, upper[0], left=True, top=True)
    elif not carries_in and carries_out == _NO_OUTPUTS and not _flip(a) and not _flip(b):
        build.emit(_multiply_add, d, a, 1 << literal_of(amount), b)
        return
    else:
        shifted = build.emit(_multiply_add, None, a, 1 << literal_of(amount))
    _sum(build, d, [shifted, b], [a, b], carries_out, carries_in)


@InPlaceHandler
def extremum(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Take the minimum where op.p is true, and the maximum elsewhere."""
    x, y, sign = words_of(a), words_of(b), all_lanes(op.is_signed * SIGN)
    set_words(d, choose(mask_of(x ^ sign < y ^ sign) ^ predicate(warp, op.p), y, x))


@decodes("IABS", "UIABS")
def _decode_absolute(build: Builder) -> None:
    d, a = build.values
    build.emit(extremum, d, a, build.emit(_multiply_add, None, a, -1), is_signed=True, p=FALSE)


_SUM, _EXTREMUM, _DISTANCE = range(3)


@Handler
def _packed_pairs(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Combine each field of a with its like in b. With op.is_wide, add the results to c unpacked."""
    bits, wants_least = op.count, predicate(warp, op.p)
    for lane in each_lane(warp):
        result = unsigned(c, lane)
        for position in range(0, 32, bits):
            x = field(unsigned(a, lane), position, bits, op.is_signed)
            y = field(unsigned(b, lane), position, bits, op.is_signed)
            if op.mode == _EXTREMUM:
                value = min(x, y) if wants_least >> lane & 1 else max(x, y)
            else:
                value = abs(x - y) if op.mode == _DISTANCE else op.flip_a * x + op.flip_b * y
                if op.limit:
                    least = -op.is_signed << bits - 1
                    value = min(max(value, least), least + (1 << bits) - 1)
            result += value if op.is_wide else (value & (1 << bits) - 1) << position
        d.u32[lane] = result & WORD


def _packed(
    build: Builder,
    d: Source | None,
    a: Source,
    b: Source,
    mode: int,
    bits: int,
    is_signed: bool,
    p: int = TRUE,
) -> Row:
    return build.emit(_packed_pairs, d, a, b, mode=mode, count=bits, is_signed=is_signed, p=p)


def _packed_sum(build: Builder, d: Source | None, a: Source, b: Source) -> Row:
    bits, is_signed = build.choice(_PACKINGS)
    signs = {"flip_a": -1 if is_negated(a) else 1, "flip_b": -1 if is_negated(b) else 1}
    return build.emit(
        _packed_pairs,
        d,
        a,
        b,
        ZERO,
        words=1,
        mode=_SUM,
        count=bits,
        is_signed=is_signed,
        limit=build.has("SAT", "ISAT"),
        **signs,
    )


@decodes("VABSDIFF", "VABSDIFF4")
def _decode_distance(build: Builder) -> None:
    d, a, b, c = build.values
    bytewise = build.opcode == "VABSDIFF4"
    adds = build.has("ACC") or not bytewise
    is_signed = not build.has("U32", "U8")
    build.emit(
        _packed_pairs,
        d,
        a,
        b,
        c if adds else ZERO,
        mode=_DISTANCE,
        count=8 if bytewise else 32,
        is_signed=is_signed,
        is_wide=adds,
    )


def _extremum_of_pairs(
    build: Builder, d: Source, a: Source, b: Source, wants_least: int, is_signed: bool
) -> None:
    x, y, result = build.row(a, 2), build.row(b, 2), build.temporary(2)
    less = TEMPORARY_PREDICATE
    compare_pairs(build, x, y, LESS, is_signed, p=wants_least, table=~(A ^ B), pd=less)
    for word in range(2):
        build.emit(select, result.word(word), x.word(word), y.word(word), p=less)
    copy(build, d, result, 2)


@decodes("IMNMX", "UIMNMX", "VIMNMX", "UVIMNMX", "VIMNMX3", "VIADDMNMX")
def _decode_extremum(build: Builder) -> None:
    d, terms = build.values[0], list[Source](build.values[1:])
    (first_won, second_won), (wants_least, *_) = build.predicates(1)
    bits, is_signed = build.choice(_PACKINGS, (32, not build.has("U32", "U64")))
    build.has("S32")
    if build.has("S64", "U64"):
        _extremum_of_pairs(build, d, terms[0], terms[1], wants_least, is_signed)
        return
    if build.opcode == "VIADDMNMX":
        terms[:2] = [
            _sum(build, None, terms[:2], terms[:2]) if bits == 32 else _packed_sum(build, None, *terms[:2])
        ]
    rows = [signed_row(build, term) for term in terms]
    steps = [(row, wants_least) for row in rows[1:]] + [(ZERO, FALSE)] * build.has("RELU")
    flags = [
        (index, flag) for index, flag in enumerate((first_won, second_won)) if flag != DISCARDED_PREDICATE
    ]
    result = rows[0]
    for number, (row, p) in enumerate(steps, 1):
        target = d if number == len(steps) and not flags else None
        if bits == 32:
            result = build.emit(extremum, target, result, row, is_signed=is_signed, p=p)
        else:
            result = _packed(build, target, result, row, _EXTREMUM, bits, is_signed, p)
    for index, flag in flags:  # a predicate for each field: the first operand won
        won, first = (extend(build, None, row, bits, False, bits * index % 32) for row in (result, rows[0]))
        compare(build, won, first, EQUAL, False, pd=flag)
    if flags:
        copy(build, d, result)


@Handler
def _dot_product(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    bits = 32 // op.count
    for lane in each_lane(warp):
        total = unsigned(c, lane)
        for index in range(op.count):
            x = field(unsigned(a, lane), index * bits, bits, op.is_signed)
            total += x * field(unsigned(b, lane), op.shift + index * 8, 8, op.mode)
        d.u32[lane] = total & WORD


@decodes("IDP", "IDP4A")
def _decode_dot_product(build: Builder) -> None:
    d, a, b, c = build.values
    signed_a, signed_b = (name[0] == "S" for name in build.among(("S8", "U8", "S16", "U16")))
    count, position = build.choice({"4A": 4, "2A": 2}, 4), build.choice({"LO": 0, "HI": 16}, 0)
    build.emit(
        _dot_product,
        d,
        a,
        b,
        signed_row(build, c),
        count=count,
        shift=position,
        is_signed=signed_a,
        mode=signed_b,
    )

"""The type and the IR of `jit/vectors.py`."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import lower_builtin, models, register_model, type_callable, typeof_impl

from cyclestack.base.jit.compiler.generators import WORD, Site, call_llvm, generates, lowering_of, splat
from cyclestack.base.jit.language.vectors import Pattern

_INDEX, _BIT = ir.IntType(32), ir.IntType(1)
# LLVM's operation for signed integers, unsigned ones and floats.
_ARITHMETIC: dict[Callable[..., Any], tuple[str, ...]] = {
    operator.add: ("add", "add", "fadd"),
    operator.sub: ("sub", "sub", "fsub"),
    operator.mul: ("mul", "mul", "fmul"),
    operator.and_: ("and_", "and_"),
    operator.or_: ("or_", "or_"),
    operator.xor: ("xor", "xor"),
    operator.lshift: ("shl", "shl"),
    operator.rshift: ("ashr", "lshr"),
}
_COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"vector({element} x {count})")

    @property
    def family(self) -> int:
        """Index the entries of _ARITHMETIC."""
        return (
            2 if isinstance(self.element, types.Float) else 0 if getattr(self.element, "signed", False) else 1
        )


class PatternType(types.Dummy):  # type: ignore[misc]
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        super().__init__(f"pattern{tuple(pattern)}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.count)
        )


register_model(PatternType)(models.OpaqueModel)
typeof_impl.register(Pattern)(lambda pattern, _: PatternType(pattern))
lower_constant(PatternType)(lambda context, *_: context.get_dummy_value())


def _common_type(*kinds: Any) -> VectorType | None:
    vector = next((each for each in kinds if isinstance(each, VectorType)), None)
    fits = vector and all(
        each in (vector, vector.element) or isinstance(each, types.IntegerLiteral) for each in kinds
    )
    return vector if fits else None


def _as_vectors(site: Site, *values: Any) -> list[Any]:
    common = _common_type(*site.kinds)
    assert common
    return [
        value
        if kind == common
        else splat(site.builder, site.context.cast(site.builder, value, kind, common.element), common.count)
        for kind, value in zip(site.kinds, values, strict=True)
    ]


def _add_operator(operation: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> VectorType | None:
        common = _common_type(left, right)
        return VectorType(types.boolean, common.count) if common and operation in _COMPARISONS else common

    def generate(site: Site, *values: Any) -> Any:
        builder, common = site.builder, _common_type(*site.kinds)
        assert common
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation][common.family])(*_as_vectors(site, *values))
        of_floats = builder.fcmp_unordered if operation is operator.ne else builder.fcmp_ordered
        compare = (builder.icmp_signed, builder.icmp_unsigned, of_floats)[common.family]
        return compare(_COMPARISONS[operation], *_as_vectors(site, *values))

    type_callable(operation)(lambda _: typer)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *kinds)(lowering_of(generate))


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _add_operator(_operation)


def _of_length(element: Any, count: Any) -> VectorType | None:
    return (
        VectorType(types.unliteral(element), count.literal_value)
        if isinstance(count, types.Literal)
        else None
    )


def _place(site: Site, array: Any, start: Any, vector: ir.VectorType) -> Any:
    return site.builder.bitcast(
        site.builder.gep(site.data_of(0, array), [site.as_word(1, start)]), vector.as_pointer()
    )


@generates("load", lambda source, start, count: _of_length(source.dtype, count))
def _load(site: Site, source: Any, start: Any, _: Any) -> Any:
    return site.builder.load(_place(site, source, start, site.context.get_value_type(site.result)), align=1)


@generates("store", lambda target, start, values: types.void if target.dtype == values.element else None)
def _store(site: Site, target: Any, start: Any, values: Any) -> None:
    site.builder.store(values, _place(site, target, start, values.type), align=1)


def _gathered_type(source: Any, offsets: Any, first: Any, count: Any, width: Any) -> VectorType | None:
    are_constant = isinstance(count, types.Literal) and isinstance(width, types.Literal)
    return VectorType(source.dtype, count.literal_value * width.literal_value) if are_constant else None


@generates("gather", _gathered_type)
def _gather(site: Site, source: Any, offsets: Any, first: Any, *_: Any) -> Any:
    """As single loads, which on most hosts are quicker than their gathering instruction."""
    builder, (count, width) = site.builder, (each.literal_value for each in site.kinds[3:])
    data = builder.bitcast(site.data_of(0, source), ir.IntType(8).as_pointer())
    offsets = builder.gep(site.data_of(1, offsets), [site.as_word(2, first)])
    piece = ir.VectorType(site.context.get_value_type(site.result.element), width).as_pointer()
    places = [
        builder.gep(data, [builder.load(builder.gep(offsets, [WORD(n)]), align=1)]) for n in range(count)
    ]
    parts = [builder.load(builder.bitcast(place, piece), align=1) for place in places]
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [_shuffled(builder, parts[n], parts[n + 1], both) for n in range(0, len(parts), 2)]
    return parts[0]


@generates("permuted", lambda values, indices: VectorType(values.element, indices.count))
def _permuted(site: Site, values: Any, indices: Any) -> Any:
    """LLVM finds the host's instruction in this, if it has one."""
    builder, result = site.builder, site.context.get_value_type(site.result)(None)
    indices = builder.and_(
        indices, splat(builder, indices.type.element(values.type.count - 1), site.result.count)
    )
    for number in map(_INDEX, range(site.result.count)):
        element = builder.extract_element(values, builder.extract_element(indices, number))
        result = builder.insert_element(result, element, number)
    return result


@generates("repeated", _of_length)
def _repeated(site: Site, value: Any, _: Any) -> Any:
    return splat(site.builder, value, site.result.count)


def _shuffled(builder: Any, first: Any, second: Any, pattern: tuple[int, ...] | range) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(pattern))([*map(int, pattern)]))


@generates("shuffle", lambda values, pattern: VectorType(values.element, len(pattern.pattern)))
def _shuffle(site: Site, values: Any, _: Any) -> Any:
    return _shuffled(site.builder, values, values, site.kinds[1].pattern)


@generates(
    "joined", lambda first, second: VectorType(first.element, 2 * first.count) if first == second else None
)
def _joined(site: Site, first: Any, second: Any) -> Any:
    return _shuffled(site.builder, first, second, range(site.result.count))


@generates("converted", lambda values, kind: VectorType(kind.instance_type, values.count))
def _converted(site: Site, values: Any, _: Any) -> Any:
    before, after = site.kinds[0], site.result
    grows = after.element.bitwidth > getattr(before.element, "bitwidth", 1)
    if isinstance(after.element, types.Float):
        operation = ("sitofp", "uitofp", "fpext" if grows else "fptrunc")[before.family]
    else:
        operation = ("sext", "zext")[before.family] if grows else "trunc"
    return getattr(site.builder, operation)(values, site.context.get_value_type(after))


def _reinterpreted_type(values: VectorType, kind: Any) -> VectorType:
    return VectorType(
        kind.instance_type, values.count * values.element.bitwidth // kind.instance_type.bitwidth
    )


@generates("reinterpreted", _reinterpreted_type)
def _reinterpreted(site: Site, values: Any, _: Any) -> Any:
    return site.builder.bitcast(values, site.context.get_value_type(site.result))


@generates("from_halves", lambda codes: VectorType(types.float32, codes.count))
def _from_halves(site: Site, codes: Any) -> Any:
    halves = site.builder.bitcast(codes, ir.VectorType(ir.HalfType(), site.result.count))
    return site.builder.fpext(halves, site.context.get_value_type(site.result))


@generates("mask_of", lambda _: types.int64)
def _mask_of(site: Site, holds: Any) -> Any:
    return site.builder.zext(site.builder.bitcast(holds, ir.IntType(holds.type.count)), WORD)


@generates("choose", lambda _, if_true, if_false: if_true if if_true == if_false else None)
def _choose(site: Site, condition: Any, if_true: Any, if_false: Any) -> Any:
    builder, count = site.builder, site.result.count
    if not isinstance(site.kinds[0], VectorType):
        bits = builder.trunc(site.as_word(0, condition), ir.IntType(count))
        condition = builder.bitcast(bits, ir.VectorType(_BIT, count))
    return builder.select(condition, if_true, if_false)


def _add_reduction(name: str, of_signed: str, of_unsigned: str) -> None:
    @generates(name, lambda _: types.int64)
    def generate(site: Site, values: Any) -> Any:
        operation = f"llvm.vector.reduce.{(of_signed, of_unsigned)[site.kinds[0].family]}"
        reduced = call_llvm(site.builder, operation, values.type.element, values)
        return site.context.cast(site.builder, reduced, site.kinds[0].element, types.int64)


_add_reduction("least", "smin", "umin")
_add_reduction("greatest", "smax", "umax")
_add_reduction("any_bits", "or", "or")
_add_reduction("total", "add", "add")


@generates("fused", lambda a, b, c: _common_type(a, b, c) or a)
def _fused(site: Site, *values: Any) -> Any:
    if isinstance(site.result, VectorType):
        operands = _as_vectors(site, *values)
    else:
        operands = [
            site.context.cast(site.builder, *each, site.result)
            for each in zip(values, site.kinds, strict=True)
        ]
    return call_llvm(site.builder, "llvm.fma", operands[0].type, *operands)

"""The IR of `jit/intrinsics.py`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from cyclestack.base.jit.compiler.generators import WORD, Generator, Site, call_llvm, generates, splat

_INDEX = ir.IntType(32)


def _of_words(name: str, result: Any = types.int64) -> Callable[[Generator], None]:
    """The generator is given LLVM's builder, integers as int64, and other arguments as pointers."""

    def enter(generate: Generator) -> None:
        @generates(name, lambda *_: result)
        def with_arguments(site: Site, *values: Any) -> Any:
            return generate(site.builder, *(_argument(site, *each) for each in enumerate(values)))

    return enter


def _argument(site: Site, place: int, value: Any) -> Any:
    """An array in a record has a fixed size, so it is seen as one vector."""
    kind = site.kinds[place]
    if isinstance(kind, types.Record):
        return value
    if not isinstance(kind, types.Array):
        return site.as_word(place, value)
    data = site.data_of(place, value)
    if isinstance(kind, types.NestedArray) and isinstance(kind.dtype, types.Integer):
        return site.builder.bitcast(data, ir.VectorType(data.type.pointee, kind.nitems).as_pointer())
    return data


def _repeated(builder: Any, number: Any, vector: Any) -> Any:
    return splat(builder, builder.trunc(number, vector.type.element), vector.type.count)


def _mask(comparison: str) -> Generator:
    def generate(builder: Any, pointer: Any, number: Any) -> Any:
        vector = builder.load(pointer, align=1)
        holds = builder.icmp_signed(comparison, vector, _repeated(builder, number, vector))
        return builder.zext(builder.bitcast(holds, ir.IntType(vector.type.count)), WORD)

    return generate


_of_words("mask_equal")(_mask("=="))
_of_words("mask_below")(_mask("<"))
_of_words("count_bits")(ir.IRBuilder.ctpop)
_of_words("lowest_bit")(lambda builder, mask: builder.cttz(mask, ir.IntType(1)(0)))
_of_words("quotient")(ir.IRBuilder.udiv)
_of_words("remainder")(ir.IRBuilder.urem)
_of_words("fetch_and_add")(
    lambda builder, counters, amount: builder.atomic_rmw("add", counters, amount, "acq_rel")
)
_of_words("exchange")(lambda builder, cells, value: builder.atomic_rmw("xchg", cells, value, "acq_rel"))
_of_words("address_of")(lambda builder, pointer: builder.ptrtoint(pointer, WORD))


@_of_words("decrement_above", types.void)
def _decrement_above(builder: Any, pointer: Any, limit: Any) -> None:
    vector = builder.load(pointer, align=1)
    above = builder.icmp_signed(">", vector, _repeated(builder, limit, vector))
    builder.store(builder.add(vector, builder.sext(above, vector.type)), pointer, align=1)


def _pair_at(builder: Any, table: Any, row: Any) -> Any:
    return builder.gep(builder.bitcast(table, ir.VectorType(WORD, 2).as_pointer()), [row])


def _add_to(builder: Any, pointer: Any, pair: Any, factor: Any) -> None:
    product = builder.mul(pair, _repeated(builder, factor, pair))
    builder.store(builder.add(builder.load(pointer, align=1), product), pointer, align=1)


@_of_words("add_pair", types.void)
def _add_pair(builder: Any, table: Any, row: Any, factor: Any, first: Any, second: Any) -> None:
    pair = builder.insert_element(ir.VectorType(WORD, 2)(None), first, _INDEX(0))
    _add_to(builder, _pair_at(builder, table, row), builder.insert_element(pair, second, _INDEX(1)), factor)


@_of_words("add_row", types.void)
def _add_row(builder: Any, table: Any, row: Any, factor: Any, source: Any) -> None:
    _add_to(
        builder, _pair_at(builder, table, row), builder.load(_pair_at(builder, source, row), align=1), factor
    )


@_of_words("pick")
def _pick(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    chosen = builder.select(builder.icmp_unsigned("!=", condition, WORD(0)), if_true, if_false)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def _prefetch(builder: Any, address: Any) -> None:
    reading, into_second_level, as_data = map(_INDEX, (0, 2, 1))
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    call_llvm(builder, "llvm.prefetch", ir.VoidType(), pointer, reading, into_second_level, as_data)


_of_words("prefetch_address", types.void)(_prefetch)
_of_words("prefetch", types.void)(
    lambda builder, data, offset: _prefetch(builder, builder.add(builder.ptrtoint(data, WORD), offset))
)

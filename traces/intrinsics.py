"""Single instructions of the host, for compiled code. Each body says what the instruction does."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from cyclestack.traces.jit import Array, Function, Record

HOST_LINE_BYTES = 64


def _compiles_to(generate: Callable[..., Any], result: Any) -> Callable[[Function], Function]:
    """`generate` is given LLVM's builder and the arguments: integers as int64, and the rest as pointers."""

    def register(function: Function) -> Function:
        def typer(*kinds: Any) -> Any:
            return result

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                _argument(context, builder, *pair) for pair in zip(signature.args, values, strict=True)
            ]
            value = generate(builder, *arguments)
            return context.get_dummy_value() if result == types.void else value

        typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda _: typer)
        lower_builtin(function, *[types.Any] * function.__code__.co_argcount)(lower)
        return function

    return register


def _argument(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array in a record has a fixed size, so it is seen as one vector."""
    if isinstance(kind, types.Record):
        return value
    if not isinstance(kind, types.Array):
        return context.cast(builder, value, kind, types.int64)
    data = context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.NestedArray) and isinstance(kind.dtype, types.Integer):
        return builder.bitcast(data, ir.VectorType(data.type.pointee, kind.nitems).as_pointer())
    return data


def _repeated(builder: Any, number: Any, vector: Any) -> Any:
    first = builder.insert_element(vector, builder.trunc(number, vector.type.element), cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.type.count)(None))


def _mask(comparison: str) -> Callable[..., Any]:
    def generate(builder: Any, pointer: Any, number: Any) -> Any:
        vector = builder.load(pointer, align=1)
        holds = builder.icmp_signed(comparison, vector, _repeated(builder, number, vector))
        return builder.zext(builder.bitcast(holds, ir.IntType(vector.type.count)), number.type)

    return generate


def _decrement_above(builder: Any, pointer: Any, limit: Any) -> None:
    vector = builder.load(pointer, align=1)
    above = builder.icmp_signed(">", vector, _repeated(builder, limit, vector))
    builder.store(builder.add(vector, builder.sext(above, vector.type)), pointer, align=1)


def _add_times(builder: Any, target: Any, source: Any, factor: Any) -> None:
    vector = builder.load(source, align=1)
    product = builder.mul(vector, _repeated(builder, factor, vector))
    builder.store(builder.add(builder.load(target, align=1), product), target, align=1)


def _select(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    chosen = builder.select(cgutils.as_bool_bit(builder, condition), if_true, if_false)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def _prefetch(builder: Any, start: Any, offset: Any) -> None:
    address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [offset])
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    reading, into_every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(function, [address, reading, into_every_level, as_data])


@_compiles_to(ir.IRBuilder.ctpop, types.int64)
def count_bits(mask: int) -> int:
    """Count the set bits of a mask, which is not negative."""
    return int(mask).bit_count()


@_compiles_to(lambda builder, mask: builder.cttz(mask, cgutils.false_bit), types.int64)
def lowest_bit(mask: int) -> int:
    """Number the lowest set bit, or give 64 if there is none."""
    return int(mask & -mask).bit_length() - 1 if mask else 64


@_compiles_to(ir.IRBuilder.udiv, types.int64)
def quotient(dividend: int, divisor: int) -> int:
    """Divide a number that is not negative by a positive one. `//` must allow for signs and for zero."""
    return int(dividend // divisor)


@_compiles_to(ir.IRBuilder.urem, types.int64)
def remainder(dividend: int, divisor: int) -> int:
    """Give what `quotient` leaves over."""
    return int(dividend % divisor)


@_compiles_to(_select, types.int64)
def pick(condition: int, if_true: int, if_false: int) -> int:
    """Choose without a branch, where the host could not predict one."""
    return int(if_true if condition else if_false)


@_compiles_to(_mask("=="), types.int64)
def mask_equal(values: Array, number: int) -> int:
    """Give a bit for each element that equals `number`. Here and below, arrays are fields of records."""
    return sum(1 << int(index) for index in np.flatnonzero(values == number))


@_compiles_to(_mask("<"), types.int64)
def mask_below(values: Array, limit: int) -> int:
    return sum(1 << int(index) for index in np.flatnonzero(values < limit))


@_compiles_to(_decrement_above, types.void)
def decrement_above(values: Array, limit: int) -> None:
    values -= values > limit


@_compiles_to(_add_times, types.void)
def add_times(target: Array, source: Array, factor: int) -> None:
    target += factor * source


@_compiles_to(_prefetch, types.void)
def prefetch(data: Array | Record, offset_bytes: int) -> None:
    """Start to bring this byte into the host's cache. It changes no result, and any offset is safe."""

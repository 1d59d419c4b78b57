"""Single instructions of the host, for compiled code. Each body says what the instruction does."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from cyclestack.traces.jit import Array, Function, Record

HOST_LINE_BYTES = 64


def _compiles_to(generate: Callable[..., Any], result: Any, arguments: int) -> Callable[[Function], Function]:
    """`generate` is given Numba's context, LLVM's builder, the types of the arguments and their values."""

    def register(function: Function) -> Function:
        typers = {1: lambda first: result, 2: lambda first, second: result}
        type_callable(function)(lambda _: typers[arguments])
        lower_builtin(function, *[types.Any] * arguments)(
            lambda context, builder, signature, values: generate(context, builder, signature.args, values)
        )
        return function

    return register


def _population(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return builder.ctpop(context.cast(builder, values[0], kinds[0], types.int64))


def _trailing_zeros(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return builder.cttz(context.cast(builder, values[0], kinds[0], types.int64), cgutils.false_bit)


def _prefetch(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    start = values[0]
    if isinstance(kinds[0], types.Array):
        start = context.make_array(kinds[0])(context, builder, start).data
    address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [values[1]])
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    reading, into_every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(function, [address, reading, into_every_level, as_data])
    return context.get_dummy_value()


@_compiles_to(_population, types.int64, 1)
def count_bits(mask: int) -> int:
    """Count the set bits of a mask, which is not negative."""
    return int(mask).bit_count()


@_compiles_to(_trailing_zeros, types.int64, 1)
def lowest_bit(mask: int) -> int:
    """Number the lowest set bit, or give 64 if there is none."""
    return int(mask & -mask).bit_length() - 1 if mask else 64


@_compiles_to(_prefetch, types.void, 2)
def prefetch(data: Array | Record, offset_bytes: int) -> None:
    """Start to bring this byte into the host's cache. It changes no result, and any offset is safe."""

"""The table of intrinsics: for each name, how to find the type of its result, and how to write its IR."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

WORD = ir.IntType(64)


class Site(NamedTuple):
    """One call of an intrinsic."""

    context: Any
    builder: Any
    kinds: tuple[Any, ...]
    result: Any

    def as_word(self, place: int, value: Any) -> Any:
        return self.context.cast(self.builder, value, self.kinds[place], types.int64)

    def data_of(self, place: int, array: Any) -> Any:
        return self.context.make_array(self.kinds[place])(self.context, self.builder, array).data


Generator: TypeAlias = Callable[..., Any]  # of a Site and the arguments' values
_GENERATORS: dict[str, tuple[Callable[..., Any], Generator]] = {}


def generates(name: str, result_of: Callable[..., Any]) -> Callable[[Generator], Generator]:
    """`result_of` is given the types of the arguments. It gives None for those that it does not take."""

    def enter(generate: Generator) -> Generator:
        _GENERATORS[name] = result_of, generate
        return generate

    return enter


def register(function: Callable[..., Any]) -> None:
    result_of, generate = _GENERATORS[function.__name__]

    def typer(*kinds: Any) -> Any:
        return result_of(*kinds)

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    lower_builtin(function, *[types.Any] * function.__code__.co_argcount)(lowering_of(generate))


def lowering_of(generate: Generator) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = generate(Site(context, builder, signature.args, signature.return_type), *values)
        return context.get_dummy_value() if signature.return_type == types.void else value

    return lower


def call_llvm(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    """Call one of LLVM's own intrinsics. Its parser completes the name from the types."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    spelt = f"{name}.{''.join(filter(str.isalnum, str(kind)))}"
    return builder.call(
        builder.module.globals.get(spelt) or ir.Function(builder.module, kind, spelt), arguments
    )


def splat(builder: Any, value: Any, count: int) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, count)(None))

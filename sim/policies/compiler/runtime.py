"""What rewritten hooks call. Each does the same whether it is compiled or not."""

from typing import Any, TypeVar

import numpy as np

from cyclestack.base.jit import NONE, follow, inlined, view
from cyclestack.base.jit.language.checked import frozen, shaped
from cyclestack.base.jit.language.marks import overloaded
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.sim.policies.plug import MAX_PREFETCHES, Plug, PolicyError, add_count
from cyclestack.traces.coalescing import SECTORS_PER_LINE

__all__ = [
    "answer",
    "count",
    "divisor",
    "follow",
    "frozen",
    "prefetch",
    "returned_to",
    "shaped",
    "shift",
    "turn",
    "view",
    "whole",
]

Value = TypeVar("Value")

_MOST_TURNS = 1 << 20
_ADDRESSES = 1 << 60
_WRONG_ANSWER = "the hook returns the wrong kind of value; return {expected}"


@inlined
def returned_to(plug: Plug, line: int, value: Value) -> Value:
    plug.line = line
    return value


@inlined
def turn(plug: Plug) -> None:
    plug.turns += 1
    if plug.turns > _MOST_TURNS:
        raise PolicyError("the loop has not ended after a million turns; check its condition")


@inlined
def divisor(value: Value) -> Value:
    if value == 0:
        raise PolicyError("division by zero; test the divisor first")
    return value


@inlined
def shift(bits: int) -> int:
    if not 0 <= bits < 64:
        raise PolicyError("numbers have 64 bits, so this shift has no value; shift by 0 to 63")
    return bits


@inlined
def whole(value: Any) -> int:
    if value != int(value):
        raise PolicyError("a fraction is put where __init__ made an integer; make that a float, or round")
    return int(value)


@inlined
def count(plug: Plug, event: int, amount: Any) -> None:
    if amount < 0 or amount != int(amount):
        raise PolicyError("an event is counted by a fraction or backwards; give a whole number from 0")
    plug.counting_line = plug.line
    add_count(plug, event, int(amount))


@inlined
def prefetch(plug: Plug, address: int, sectors: int) -> None:
    """As on silicon, one of an address that cannot exist is dropped."""
    if not 0 <= sectors < 1 << SECTORS_PER_LINE:
        raise PolicyError("a line has no such sectors; give a mask of four bits")
    if plug.prefetch_count == MAX_PREFETCHES:
        plug.answers[0] = MAX_PREFETCHES
        raise PolicyError("one access makes over {0} prefetches; make fewer")
    plug.prefetch_lines[plug.prefetch_count] = (address >> 0) // LINE_BYTES  # no float can be shifted
    plug.prefetch_sectors[plug.prefetch_count] = sectors >> 0
    plug.prefetch_count += 0 <= address < _ADDRESSES


def _answer_for(plug: Any, value: Any, like: Any) -> Any:
    """A return of the wrong type is a mistake only if it is reached, which a function's end may not be."""
    from numba import types

    def candidate(plug: Plug, value: Any, like: Any) -> None:
        plug.answers[0] = NONE if value is None else value.number

    def number(plug: Plug, value: Any, like: Any) -> None:
        if value is None:
            raise PolicyError(_WRONG_ANSWER)
        plug.answers[0] = value

    def numbers(plug: Plug, value: Any, like: Any) -> None:
        plug.answers[0], plug.answers[1], plug.answers[2] = value

    def wrong(plug: Plug, value: Any, like: Any) -> None:
        raise PolicyError(_WRONG_ANSWER)

    kind, whole_kinds = (
        value.type if isinstance(value, types.Optional) else value,
        (types.Integer, types.Boolean),
    )
    if isinstance(like, types.Record):
        return candidate if kind in (like, types.none) else wrong
    if isinstance(like, types.BaseTuple):
        fits = isinstance(value, types.BaseTuple) and len(value) == len(like)
        return numbers if fits and all(isinstance(each, whole_kinds) for each in value) else wrong
    return number if isinstance(kind, whole_kinds) else wrong


@overloaded(_answer_for)
def answer(plug: Plug, value: Any, like: Any) -> None:
    """Hand over what a hook returns. It must be `like` a flag, a number, three numbers or a candidate."""
    if isinstance(like, np.record) and (value is None or getattr(value, "dtype", None) == like.dtype):
        plug.answers[0] = NONE if value is None else value.number
        return
    values, likes = (each if isinstance(each, tuple) else (each,) for each in (value, like))
    are_whole = all(isinstance(each, int | np.integer | np.bool_) for each in values)
    if isinstance(like, np.record) or len(values) != len(likes) or not are_whole:
        raise PolicyError(_WRONG_ANSWER)
    for index, each in enumerate(values):
        plug.answers[index] = each

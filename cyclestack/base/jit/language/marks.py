"""Decorators that say how a function is to be compiled. Python still calls the function itself."""

import os
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeAlias, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

IS_COMPILED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


class How(Enum):
    CALLED = auto()
    INLINED = auto()
    CHECKED = auto()
    INTRINSIC = auto()
    OVERLOADED = auto()


def how_compiled(value: object) -> How | None:
    return getattr(value, "how_compiled", None)


def _marked(function: Function, how: How) -> Function:
    vars(function)["how_compiled"] = how
    return function


def compiled(function: Function) -> Function:
    """Compile a function for compiled code to call."""
    return _marked(function, How.CALLED)


def inlined(function: Function) -> Function:
    """Compile a function into its callers, where passing its arguments would cost more than it does."""
    return _marked(function, How.INLINED)


def checked(function: Function) -> Function:
    """Compile users' code. Unlike ours it keeps Python's rules, has its indices checked, and may raise."""
    return _marked(function, How.CHECKED)


def intrinsic(function: Function) -> Function:
    """The body only says what it does. `compiler/` has the machine's own way, under the same name."""
    return _marked(function, How.INTRINSIC)


def overloaded(choose: Callable[..., Any]) -> Callable[[Function], Function]:
    """`choose` is given Numba's types of the arguments, and gives the body to compile for those."""

    def mark(function: Function) -> Function:
        vars(function)["choose_body"] = choose
        return _marked(function, How.OVERLOADED)

    return mark

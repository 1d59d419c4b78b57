"""The ways into compiled code: entry points for Python, and routines that are called through their address.

Each is compiled and stored by itself, and only once it is needed. So a caller does not grow with the
routines that it may call, and need not know what they are.
"""

import ctypes
import pickle
from collections.abc import Callable
from functools import cached_property, update_wrapper
from inspect import get_annotations
from typing import Any, cast, get_args, get_origin

import numpy as np

from cyclestack.base.jit.compiler import host
from cyclestack.base.jit.language.marks import IS_COMPILED, Function, intrinsic
from cyclestack.base.jit.language.records import Grid, Table, dtype_of
from cyclestack.base.jit.language.units import Unit
from cyclestack.base.jit.store import address_of, stored

UNITS: list[Unit] = []  # of all the modules that have been imported
_ROUTINES: list["Routine"] = []
_DIMENSIONS: dict[Any, int] = {Table: 1, Grid: 2}


class Routine:
    """Decorates a function of records and integers that returns nothing."""

    arguments_overlap = True

    def __init__(self, function: Callable[..., None]) -> None:
        self.function, self._number = function, len(_ROUTINES)
        self._unit = Unit(function, arguments_overlap=self.arguments_overlap)
        _ROUTINES.append(self)
        UNITS.append(self._unit)

    @cached_property
    def address(self) -> int:
        return address_of(self._unit) if IS_COMPILED else self._number

    @cached_property
    def is_built(self) -> bool:
        return not IS_COMPILED or bool(stored(self._unit, host.processor()))


@intrinsic
def call(address: int, arguments: tuple[Any, ...]) -> None:
    """Nothing checks the arguments against the routine's. Integers among them must have 64 bits."""
    _ROUTINES[address].function(*arguments)


@intrinsic
def call_checked(address: int, arguments: tuple[Any, ...]) -> None:
    """The same for a routine that may raise. The exception comes out of the entry point."""
    call(address, arguments)


class _Raised(ctypes.Structure):
    """Numba keeps each exception that its code may raise as a pickle."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size_bytes", ctypes.c_int32))

    def exception(self) -> BaseException:
        kind, arguments, _ = pickle.loads(ctypes.string_at(self.pickled, self.size_bytes))
        return cast(BaseException, kind(*arguments or ()))


class _EntryPoint:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._unit = unit = Unit(function, is_entry_point=True)
        self._arrays = [
            (place, dtype_of(kind), _DIMENSIONS[get_origin(kind)])
            for place, kind in enumerate(unit.kinds)
            if get_origin(kind)
        ]
        result = get_annotations(function).get("return")
        self._is_tuple, self._returns = bool(get_args(result)), result is not None
        self._results = ctypes.c_int64 * max(len(get_args(result)), 1)
        UNITS.append(unit)

    @cached_property
    def _native(self) -> Callable[..., int | None]:
        """It releases the interpreter's lock, so threads can run compiled code side by side."""
        scalars: dict[type, Any] = {int: ctypes.c_int64, bool: ctypes.c_bool}
        kinds = [scalars.get(kind, ctypes.py_object) for kind in self._unit.kinds]
        return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, *kinds)(address_of(self._unit))

    def __call__(self, *arguments: Any) -> Any:
        for place, dtype, dimensions in self._arrays:
            array: np.ndarray[Any, Any] = arguments[place]
            if not (array.dtype == dtype and array.ndim == dimensions and array.flags.c_contiguous):
                raise TypeError(
                    f"{self._unit.symbol}: argument {place} is no contiguous {self._unit.kinds[place]}"
                )
        results = self._results()
        if raised := self._native(results, *arguments):
            raise _Raised.from_address(raised).exception()
        return tuple(results) if self._is_tuple else results[0] if self._returns else None


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls. It takes `Table`s, `Grid`s and integers, and gives integers."""
    return cast(Function, _EntryPoint(function)) if IS_COMPILED else function

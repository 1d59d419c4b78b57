"""Hashes of all that goes into a function's machine code: bytecode, constants, callees and records' layouts.

Comments, docstrings, line numbers and the Python around it are no part of that.
"""

import hashlib
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_args, get_origin

import numpy as np

from cyclestack.base.jit.language.marks import CHECKS_BOUNDS, How, how_compiled
from cyclestack.base.jit.language.records import Record, dtype_of


def fingerprint(function: Callable[..., Any], *more: object) -> str:
    reached, digest = {function: None}, hashlib.sha256(repr((_compiler(), CHECKS_BOUNDS, more)).encode())
    waiting = [function]
    for each in waiting:
        own, callees = _own_part(each)
        digest.update(own)
        waiting += [callee for callee in callees if callee not in reached]
        reached |= dict.fromkeys(callees)
    return digest.hexdigest()[:20]


def names_in(code: CodeType) -> Iterator[str]:
    """Some are those of attributes, which does no harm."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


@cache
def layout_of(kind: Any) -> str:
    """Describe what an annotation means to compiled code, with the records that its pointers lead to."""
    if isinstance(kind, type) and issubclass(kind, Record):
        assert kind.dtype.fields
        fields = [
            (name, kind.dtype.fields[name][1], kind.dtype[name].shape, layout_of(each))
            for name, each in kind.__annotations__.items()
        ]
        return hashlib.sha256(repr((fields, kind.dtype.itemsize, kind.overlay_bytes)).encode()).hexdigest()
    if (origin := get_origin(kind)) and not hasattr(kind, "__metadata__"):
        return f"{origin.__name__}{[*map(layout_of, get_args(kind))]}"
    return dtype_of(kind).str


@cache
def _own_part(function: FunctionType) -> tuple[bytes, list[FunctionType]]:
    how, code = how_compiled(function), function.__code__
    if how is How.INTRINSIC:
        return function.__name__.encode(), []
    if how is How.OVERLOADED:
        return b"", [vars(function)["choose_body"]]
    names, known = [*dict.fromkeys(names_in(code))], function.__globals__
    values = [(name, known[name]) for name in names if name in known]
    values += zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True)
    told = [(name, _described(value, names)) for name, value in values]
    text = repr((how, _without_prose(code), told, _described(function.__defaults__, names)))
    return hashlib.sha256(text.encode()).digest(), [value for _, value in values if how_compiled(value)]


def _described(value: Any, names: list[str]) -> object:
    if isinstance(value, int | float | str | bytes | np.generic | range | None):
        return value
    if isinstance(value, tuple):
        return (
            type(value).__name__,
            getattr(value, "_fields", ()),
            [_described(each, names) for each in value],
        )
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, type) and issubclass(value, Enum):
        return [*value]
    if isinstance(value, ModuleType) and value.__name__.startswith("cyclestack."):
        return [_described(vars(value)[name], names) for name in names if name in vars(value)]
    kind = value if hasattr(value, "__name__") else type(value)
    return getattr(kind, "__module__", ""), kind.__name__


def _without_prose(code: CodeType) -> object:
    """A docstring is the first constant, and ours all end as sentences do."""
    constants = [_without_prose(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    if constants and isinstance(constants[0], str) and constants[0].rstrip().endswith("."):
        constants[0] = None
    constants = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_exceptiontable


@cache
def _compiler() -> str:
    """Its bytecode is read without importing it, which would import Numba."""
    files = sorted(Path(__file__).parents[1].glob("compiler/*.py"))
    codes = [SourceFileLoader("part", str(file)).get_code("part") for file in files]
    return hashlib.sha256(repr([_without_prose(each) for each in codes if each]).encode()).hexdigest()

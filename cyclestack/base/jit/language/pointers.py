"""Fields that lead to other memory: a `Link` to one record, and a `Span` of an array of any length.

Only Python sets them, between calls of compiled code, and it must keep what they lead to alive.
"""

import ctypes
from functools import lru_cache
from typing import Any, Generic, TypeVar, cast

import numpy as np

from cyclestack.base.jit.language.marks import Array, intrinsic
from cyclestack.base.jit.language.records import Table, as_array, as_table, dtype_of, zeros

Target = TypeVar("Target")

# A pointer's first field holds the address, and its name tells the type that lies there.
TARGETS: dict[str, Any] = {}


def _pointer_dtype(kind: Any, *more: str) -> np.dtype[Any]:
    dtype = dtype_of(kind)
    name = f"{kind.__module__}.{kind.__qualname__}" if dtype.names else dtype.name
    TARGETS[name] = kind
    return np.dtype((np.record, [(field, np.int64) for field in (name, *more)]))


class Link(Generic[Target]):
    @staticmethod
    def dtype_for(kind: Any) -> np.dtype[Any]:
        return _pointer_dtype(kind)


class Span(Generic[Target]):
    length: int

    @staticmethod
    def dtype_for(kind: Any) -> np.dtype[Any]:
        return _pointer_dtype(kind, "length")


@intrinsic
def follow(link: Link[Target]) -> Target:
    fields: Any = link
    return cast(Target, _array_at(fields.dtype.names[0], int(fields[0]), 1)[0])


@intrinsic
def view(span: Span[Target]) -> Table[Target]:
    fields: Any = span
    return as_table(_array_at(fields.dtype.names[0], int(fields[0]), int(fields[1])))


def connect(pointers: Link[Target] | Span[Target] | Array, targets: Table[Target] | Array) -> None:
    """Lead a pointer to an array. Of an array of pointers, each is led to its row, or all to the only one."""
    fields: Any = pointers
    array = cast(Array, targets)
    name, *length = fields.dtype.names
    assert array.dtype == dtype_of(TARGETS[name]), f"{array.dtype} is not {name}"
    rows = np.indices(array.shape[:-1], sparse=True)
    fields[name] = array.ctypes.data + sum(
        row * stride for row, stride in zip(rows, array.strides, strict=False)
    )
    if length:
        fields["length"] = array.shape[-1]


class Storage:
    """Makes the arrays that pointers lead to, and keeps them alive."""

    def __init__(self, *, dense: bool = False) -> None:
        self._arrays: dict[int, Array] = {}
        self._dense = dense

    def allocate(self, pointer: Link[Target] | Span[Target], count: int = 1) -> Table[Target]:
        fields: Any = pointer
        array = zeros(TARGETS[fields.dtype.names[0]], count, dense=self._dense)
        self._arrays.pop(int(fields[0]), None)
        self._keep(pointer, as_array(array))
        return array

    def allocate_each(self, spans: Array, count: int) -> Array:
        """Give each of an array of spans its own elements."""
        assert spans.dtype.names
        array = as_array(zeros(TARGETS[spans.dtype.names[0]], spans.size * count, dense=self._dense)).reshape(
            *spans.shape, count
        )
        self._keep(spans, array)
        return array

    def allocate_shared(self, links: Array) -> Table[Any]:
        """Lead all of an array of links to one new record."""
        assert links.dtype.names
        array = zeros(TARGETS[links.dtype.names[0]])
        self._keep(links, as_array(array))
        return array

    def grow(self, span: Span[Target], count: int, used: int | None = None) -> Table[Target]:
        """Move to a longer array. Only the first `used` elements are kept."""
        fields: Any = span
        before = self._arrays[int(fields[0])][:used]
        array = self.allocate(span, count)
        as_array(array)[: len(before)] = before
        return array

    def _keep(self, pointers: Any, array: Array) -> None:
        connect(pointers, array)
        self._arrays[array.ctypes.data] = array


def stride_bytes_of(name: str) -> int:
    return int(getattr(TARGETS[name], "overlay_bytes", 0) or dtype_of(TARGETS[name]).itemsize)


@lru_cache(maxsize=1 << 12)
def _array_at(name: str, address: int, length: int) -> Array:
    dtype, stride_bytes = dtype_of(TARGETS[name]), stride_bytes_of(name)
    memory = (ctypes.c_char * (length * stride_bytes + dtype.itemsize)).from_address(address)
    return np.ndarray(length, dtype, memoryview(memory), strides=(stride_bytes,))

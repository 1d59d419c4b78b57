"""Structs for compiled code, declared as classes so that mypy checks their fields.

A class is never instantiated. Its `dtype` lays out NumPy arrays, whose elements have the same attributes
compiled or not, and Numba passes one as a single pointer.

>>> class Way(Record):
...     line: int
...     dirty: Table[Int8] = table(4)
>>> zeros(Way, 16)[3].dirty.shape
(4,)
"""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import get_annotations
from itertools import cycle
from typing import (
    Annotated,
    Any,
    ClassVar,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    get_args,
    get_origin,
    overload,
)

import numpy as np

from cyclestack.base.jit.language.marks import IS_COMPILED, Array

Element = TypeVar("Element")

NONE = -1  # an index that names nothing
HOST_LINE_BYTES = 64
HOST_PAGE_BYTES = 4096
_START_LINES = cycle(line * 23 % 64 for line in range(64))

# A plain `int` has 64 bits. These are for small numbers in busy records. Compiled code widens them to
# compute; NumPy would overflow instead, so uncompiled they are stored wide.
Int8: TypeAlias = Annotated[int, np.int8 if IS_COMPILED else np.int64]
Int16: TypeAlias = Annotated[int, np.int16 if IS_COMPILED else np.int64]
Int32: TypeAlias = Annotated[int, np.int32 if IS_COMPILED else np.int64]
UInt32: TypeAlias = Annotated[int, np.uint32 if IS_COMPILED else np.int64]
# These keep their width, for data whose bytes matter.
I8: TypeAlias = Annotated[int, np.int8]
I16: TypeAlias = Annotated[int, np.int16]
I32: TypeAlias = Annotated[int, np.int32]
U8: TypeAlias = Annotated[int, np.uint8]
U32: TypeAlias = Annotated[int, np.uint32]
F32: TypeAlias = Annotated[float, np.float32]


class Table(Protocol[Element]):
    """A NumPy array of one dimension, as compiled code uses it."""

    @property
    def itemsize(self) -> int: ...
    @overload
    def __getitem__(self, index: int | np.integer[Any], /) -> Element: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Table[Element]": ...
    def __setitem__(self, index: int | np.integer[Any], value: Element, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Element]: ...


class Grid(Protocol[Element]):
    """The same with two dimensions."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @overload
    def __getitem__(self, index: tuple[int, int], /) -> Element: ...
    @overload
    def __getitem__(self, index: int, /) -> Table[Element]: ...
    def __setitem__(self, index: tuple[int, int], value: Element, /) -> None: ...
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...] = ()
    align_bytes: int = 1


def table(*shape: int, align_bytes: int = 1) -> Any:
    """Give the shape of a field that is a `Table` or a `Grid`."""
    return _Layout(shape, align_bytes)


def aligned(align_bytes: int) -> Any:
    """Start a field at a multiple of so many bytes into its record."""
    return _Layout((), align_bytes)


class Record:
    """Fields are packed in the order of their declaration, and the size is a multiple of `align_bytes`.

    With `overlay_bytes` they are views of the same bytes instead, and a span's records start so far apart.
    """

    dtype: ClassVar[np.dtype[Any]]
    overlay_bytes: ClassVar[int]

    def __init_subclass__(cls, align_bytes: int = 1, overlay_bytes: int = 0) -> None:
        annotations = get_annotations(cls)
        if clashes := [name for name in annotations if hasattr(np.record, name)]:
            raise TypeError(f"uncompiled, NumPy's own attributes would hide the fields {clashes}")
        formats, offsets, end = [], [], 0
        for name, kind in annotations.items():
            layout = getattr(cls, name, _Layout())
            formats.append(np.dtype((dtype_of(kind), layout.shape)))
            offsets.append(0 if overlay_bytes else end + -end % layout.align_bytes)
            end = max(end, offsets[-1] + formats[-1].itemsize)
        fields = {"names": [*annotations], "formats": formats, "offsets": offsets}
        cls.dtype = np.dtype(
            (np.record, fields | {"itemsize": end + -end % align_bytes}), bool(overlay_bytes)
        )
        cls.overlay_bytes = overlay_bytes

    @classmethod
    def offset_bytes(cls, *path: str) -> int:
        """Say where a field starts, or a field of that field."""
        dtype, offset = cls.dtype, 0
        for name in path:
            assert dtype.fields
            offset += dtype.fields[name][1]
            dtype = dtype[name]
        return offset


def dtype_of(kind: Any) -> np.dtype[Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return cast(np.dtype[Any], np.dtype(arguments[1]))
    if origin in (Table, Grid):
        return dtype_of(arguments[0])
    if origin:  # a pointer
        return cast(np.dtype[Any], origin.dtype_for(arguments[0]))
    return cast(np.dtype[Any], kind.dtype if issubclass(kind, Record) else np.dtype(kind))


def zeros(kind: type[Element], count: int = 1, *, dense: bool = False) -> Table[Element]:
    """The array takes memory a page at a time as it is touched. A `dense` one takes huge pages.

    Arrays start at different lines of their pages, or their busy starts would share one set of the host's L1.
    """
    dtype = dtype_of(kind)
    if 0 < (size_bytes := count * dtype.itemsize) < HOST_PAGE_BYTES:  # mapping a page costs ten times as much
        room = np.zeros(size_bytes + 4 * HOST_LINE_BYTES, np.uint8)
        return as_table(np.frombuffer(room.data, dtype, count, -room.ctypes.data % (2 * HOST_LINE_BYTES)))
    offset = next(_START_LINES) * HOST_LINE_BYTES if dtype.itemsize % HOST_PAGE_BYTES else 0
    pages = mmap.mmap(-1, offset + max(count * dtype.itemsize, 1), access=mmap.ACCESS_COPY)
    if dense and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # the kernel may lack them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return as_table(np.frombuffer(pages, dtype, count, offset))


def as_array(records: Table[Any] | Grid[Any]) -> Array:
    """For Python code that works on whole columns."""
    return cast(Array, records)


def as_table(array: Array) -> Table[Any]:
    return cast(Table[Any], array)


def field(records: Table[Any], name: str) -> Sequence[int]:
    """Give a live view of one `int` field of each record. From Python it is far quicker than an attribute."""
    return as_array(records)[name].data

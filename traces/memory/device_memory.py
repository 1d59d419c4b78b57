"""Global memory, which lasts from one launch to the next."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyclestack.base.errors import InputError
from cyclestack.base.jit import Array, as_array, connect, view, zeros
from cyclestack.isa.code.address_map import SHARED_WINDOW
from cyclestack.isa.code.program import DeviceVariable
from cyclestack.isa.code.sizes import GPU_PAGE_BYTES
from cyclestack.traces.contents import Contents
from cyclestack.traces.elements import Element
from cyclestack.traces.memory.context import Context
from cyclestack.traces.memory.fills import describe_fill
from cyclestack.traces.memory.heap_room import HeapRoom, PageTable, new_page_table
from cyclestack.traces.memory.pages import (
    PAGE_BYTES,
    PAGE_WORDS,
    WRITTEN,
    Fill,
    Region,
    TextureHeader,
)
from cyclestack.traces.memory.paging import read_pages, undo_writes, write_bytes

# As cudaMalloc aligns large buffers. At least this much lies between two, so that overruns are caught.
_SPACING_BYTES = GPU_PAGE_BYTES
# Just below a 4 GiB boundary, so that a carry lost from an address shows.
_FIRST_ADDRESS = (0x7E00 << 32) - _SPACING_BYTES


@dataclass(frozen=True, eq=False)
class Buffer:
    """An allocation in a device's memory."""

    name: str
    address: int
    element: Element
    size_bytes: int
    shape: tuple[int, ...] | None = None  # of the array that it was made from
    dtype: np.dtype[Any] | None = None


@dataclass
class _Backing:
    """What a region's spans lead to."""

    buffer: Buffer
    pattern: Array
    pages: Array
    given_up: Array  # for each page, whether it was recycled once


class DeviceMemory(HeapRoom):
    """A page gets a place in the heap, and its contents, when it is first touched."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self._storage.allocate(self._heap.regions)
        self._storage.allocate(self._heap.textures)
        self._backings: dict[int, _Backing] = {}  # by address
        self._variables: dict[DeviceVariable, Buffer] = {}
        self._next_address, self._allocations, self._trials = _FIRST_ADDRESS, seed, 0
        self._owed: list[Callable[[], object]] = []
        self.context = Context()

    def allocate(
        self, name: str, contents: Contents, address: int | None = None, zeroed: bool = False
    ) -> Buffer:
        """A buffer that is `zeroed` takes only its size and type from `contents`."""
        if address is None:
            address = self._next_address
            self._next_address += (-(-contents.size_bytes // _SPACING_BYTES) + 1) * _SPACING_BYTES
        if self._next_address > SHARED_WINDOW:
            raise InputError(f"{name}: the buffers take more addresses than a GPU has; make them smaller")
        heap, given = self._heap, contents.array
        layout = () if given is None else (given.shape, given.dtype)
        buffer = Buffer(name, address, contents.element, contents.size_bytes, *layout)
        pages = -(-buffer.size_bytes // PAGE_BYTES)
        if heap.region_count == heap.regions.length:
            self._storage.grow(heap.regions, 2 * heap.region_count)
        regions, index = as_array(view(heap.regions)), self._index_of(address)
        regions[index + 1 : heap.region_count + 1] = regions[index : heap.region_count].copy()
        regions["address"][index], heap.region_count = address, heap.region_count + 1
        self._allocations, self._page_count = self._allocations + 1, self._page_count + pages
        self._backings[address] = _Backing(buffer, np.zeros(0, np.uint8), *new_page_table(pages))
        self._describe(buffer, Contents(type=contents.type) if zeroed else contents)
        return buffer

    def variable(self, variable: DeviceVariable) -> Buffer:
        """Give a variable as a buffer of bytes, which is made the first time that it is asked for."""
        if variable not in self._variables:
            if other := self._overlapping(variable.address, variable.size_bytes):
                raise InputError(
                    f"{variable.name}: lies where {other.name} of another module does; rename one"
                )
            contents = Contents(type="u8", count=variable.size_bytes)
            self._variables[variable] = buffer = self.allocate(variable.name, contents, variable.address)
            if variable.initial:
                initial = np.frombuffer(variable.initial.ljust(variable.size_bytes, b"\0"), np.uint8)
                self._describe(buffer, Contents(type="u8", array=initial))
        return self._variables[variable]

    def _overlapping(self, address: int, size_bytes: int) -> Buffer | None:
        """Regions are sorted and apart, so only the last that starts before its end can."""
        if not (index := self._index_of(address + size_bytes)):
            return None
        buffer = self._backings[int(view(self._heap.regions)[index - 1].address)].buffer
        return buffer if address < buffer.address + buffer.size_bytes else None

    def is_variable(self, buffer: Buffer) -> bool:
        return buffer in self._variables.values()

    def is_unset(self, buffer: Buffer) -> bool:
        """Say whether it holds zeros because nothing has been put there."""
        return self.starts_as_zeros(buffer) and not self._backings[buffer.address].pages["stamp"].any()

    def watch(self, buffer: Buffer) -> int:
        """Have `unset_reads` grow if this unset buffer is read before it is written. Give its value now."""
        self.forget_pages(buffer)  # only the first touch of a page is seen
        self._region(buffer).is_unset = 1
        return self.unset_reads(buffer)

    def unset_reads(self, buffer: Buffer) -> int:
        return int(self._region(buffer).unset_reads)

    def add_texture(self) -> tuple[int, TextureHeader]:
        """Give a new handle, and its header to fill in."""
        heap = self._heap
        heap.texture_count += 1
        if heap.texture_count >= heap.textures.length:
            self._storage.grow(heap.textures, 2 * heap.texture_count)
        return int(heap.texture_count), view(heap.textures)[heap.texture_count]

    def holds(self, buffer: Buffer) -> bool:
        return buffer.address in self._backings and self._backings[buffer.address].buffer is buffer

    def free(self, buffer: Buffer) -> None:
        self.forget_pages(buffer)
        heap, index = self._heap, self._index_of(buffer.address)
        regions = as_array(view(heap.regions))
        regions[index : heap.region_count - 1] = regions[index + 1 : heap.region_count].copy()
        heap.region_count, heap.last_region = heap.region_count - 1, 0
        regions[heap.region_count]["size_bytes"] = 0
        self._page_count -= len(self._backings.pop(buffer.address).pages)

    def write(self, buffer: Buffer, contents: Contents) -> None:
        """Replace all that it holds."""
        self.forget_pages(buffer)
        self._describe(buffer, contents)

    def back(self, buffer: Buffer, content: Array) -> Array:
        """Have its pages filled from these very bytes, and give their table. See `BackedBuffer`."""
        backing, region = self._backings[buffer.address], self._region(buffer)
        backing.pattern, region.filling = content, Fill.REPEAT
        connect(region.pattern, content)
        return backing.pages

    def patch(self, buffer: Buffer, offset: int, content: Array) -> None:
        """Replace some of its bytes. A trial takes this back, as it does a kernel's writes."""
        self.settle()
        index = self._index_of(buffer.address)
        self._region(buffer).is_unset = 0
        with np.errstate(over="ignore"):
            while (done := write_bytes(self.heaps, index, offset, np.ascontiguousarray(content))) < len(
                content
            ):
                offset, content = offset + done, content[done:]
                self.make_room()

    def read_bytes(self, buffer: Buffer) -> Array:
        self.settle()
        words = np.empty((len(self._backings[buffer.address].pages), PAGE_WORDS), np.uint32)
        with np.errstate(over="ignore"):  # uncompiled, NumPy would warn that the hash wraps
            read_pages(self.heaps, self._index_of(buffer.address), words)
        return words.reshape(-1).view(np.uint8)[: buffer.size_bytes]

    def read(self, buffer: Buffer) -> Array:
        """Give it as the array that it was made from, or else as a row of its elements."""
        stored = self.read_bytes(buffer)
        if buffer.dtype is None:
            return buffer.element.decode(stored)
        return stored.view(buffer.dtype).reshape(buffer.shape or ())

    def starts_as_zeros(self, buffer: Buffer) -> bool:
        return bool(self._region(buffer).filling == Fill.ZEROS)

    def nearest(self, address: int) -> Buffer | None:
        def distance(buffer: Buffer) -> int:
            return max(buffer.address - address, address - buffer.address - buffer.size_bytes)

        return min((each.buffer for each in self._backings.values()), key=distance, default=None)

    def owe(self, work: Callable[[], object], at_once: bool = False) -> None:
        """Put off work that only computes values, until something needs them."""
        self._owed.append(work)
        if at_once:
            self.settle()

    def settle(self) -> None:
        owed, self._owed = self._owed, []
        for work in owed:
            work()

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo at the end whatever kernels write in between."""
        self.settle()
        heap, self._trials = self._heap, self._trials + 1
        stamp, journal_count = heap.stamp, heap.journal_count
        heap.stamp, context = WRITTEN + self._trials, self.context
        self.context = context.for_trial()
        try:
            yield
        finally:
            self._owed.clear()
            undo_writes(self.heaps, int(journal_count))
            heap.stamp, self.context = stamp, context

    def _index_of(self, address: int) -> int:
        addresses = as_array(view(self._heap.regions))["address"][: self._heap.region_count]
        return int(bisect_left(addresses, address))

    def _region(self, buffer: Buffer) -> Region:
        return view(self._heap.regions)[self._index_of(buffer.address)]

    def _describe(self, buffer: Buffer, contents: Contents) -> None:
        backing, region = self._backings[buffer.address], zeros(Region)
        backing.pattern = describe_fill(region[0], contents)
        region[0].address, region[0].size_bytes = buffer.address, buffer.size_bytes
        region[0].seed = self._allocations << 40
        connect(region[0].pages, backing.pages)
        connect(region[0].pattern, backing.pattern)
        as_array(view(self._heap.regions))[self._index_of(buffer.address)] = as_array(region)[0]

    def forget_pages(self, buffer: Buffer) -> None:
        self.settle()
        pages = self._backings[buffer.address].pages
        self._give_up(pages, np.flatnonzero(pages["row"]))

    def _page_tables(self) -> Iterator[PageTable]:
        return (PageTable(each.pages, each.given_up) for each in self._backings.values())


def contents_bytes(contents: Contents, seed: int = 0) -> bytes:
    if contents.values:
        return np.resize(contents.element.encode(contents.values), contents.elements).tobytes()
    memory = DeviceMemory(seed)
    return memory.read_bytes(memory.allocate("", contents)).tobytes()

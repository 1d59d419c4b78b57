"""Room in a heap: rows for registers, and pages, of which those that were only read are given up in time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cyclestack.base.jit import Array, Storage, as_array, connect, view, zeros
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.memory.pages import (
    CLEAN,
    HEADROOM_PAGES,
    HEADROOM_ROWS,
    OPERAND_ROWS,
    PAGE_BYTES,
    PAGE_ROWS,
    ROW_BYTES,
    SCRATCH_ROWS,
    WRITTEN,
    Heap,
    Lanes,
    Page,
)

_FIRST_HEAP_ROWS = (64 << 20) // ROW_BYTES  # besides those for the buffers; only what is touched costs memory
_RESERVED_PAGES = (1 << 30) // PAGE_BYTES
_RECYCLING_PAGES = (16 << 20) // PAGE_BYTES  # after so many more, pages that were only read are given up
_SCANNED_PER_FILLED_PAGE = 32  # looking for them must cost little beside filling them
MOST_CLEAN_PAGES = (1 << 30) // PAGE_BYTES


class PageTable(NamedTuple):
    pages: Array
    given_up: Array  # for each page, whether it was recycled once


def new_page_table(pages: int) -> PageTable:
    return PageTable(as_array(zeros(Page, pages)), as_array(zeros(bool, pages)))


class HeapRoom(ABC):
    def __init__(self, most_clean_pages: int = MOST_CLEAN_PAGES) -> None:
        self.heaps, self._storage, self._word_storage = zeros(Heap), Storage(), Storage(dense=True)
        self._heap = heap = self.heaps[0]
        heap.stamp, heap.used_rows = WRITTEN, SCRATCH_ROWS
        self._word_storage.allocate(heap.words)
        self._storage.allocate(heap.journal)
        self._page_count, self._recycling_pages, self._most_clean_pages = (
            0,
            _RECYCLING_PAGES,
            most_clean_pages,
        )
        self._free_ranges: list[range] = []

    @abstractmethod
    def _page_tables(self) -> Iterable[PageTable]: ...

    def reserve_rows(self, count: int) -> range:
        """Set rows of the heap aside. They may hold anything."""
        for number, free in enumerate(self._free_ranges):
            if len(free) >= count:
                self._free_ranges[number] = free[count:]
                return free[:count]
        first = int(self._heap.used_rows)
        self._heap.used_rows += count
        if first + count + HEADROOM_ROWS > self._heap.usable_rows:
            self._extend(first)
        return range(first, first + count)

    def release_rows(self, rows: range) -> None:
        merged: list[range] = []
        for free in sorted(filter(None, [*self._free_ranges, rows]), key=lambda each: each.start):
            merged.append(
                range(merged.pop().start, free.stop) if merged and merged[-1].stop == free.start else free
            )
        self._free_ranges = merged

    def words(self, rows: range) -> Array:
        return as_array(view(self._heap.words))[rows.start * WARP_LANES : rows.stop * WARP_LANES]

    def make_room(self, pages: int = 0) -> None:
        """Call when `has_room` says no, or `has_room_for` so many pages."""
        heap = self._heap
        if heap.journal_count + HEADROOM_PAGES + pages > heap.journal.length:
            self._storage.grow(heap.journal, 4 * (heap.journal_count + pages) + (1 << 16), heap.journal_count)
        elif not self._recycle_pages():
            self._extend(heap.used_rows, 2 * pages)

    def _give_up(self, pages: Array, numbers: Array) -> None:
        if len(numbers):
            heap, rows = self._heap, np.sort(pages["row"][numbers]).astype(np.int64)
            pages["row"][numbers] = pages["stamp"][numbers] = CLEAN
            as_array(view(heap.words))[rows * WARP_LANES] = np.append(rows[1:], heap.free_page_row)
            heap.free_page_row = rows[0]
            heap.free_pages += len(rows)

    def _extend(self, filled_rows: int, pages: int = 0) -> None:
        heap = self._heap
        step_pages = max(self._recycling_pages, self._page_count // _SCANNED_PER_FILLED_PAGE)
        usable_rows = (
            heap.used_rows + max(min(step_pages, _RESERVED_PAGES), pages) * PAGE_ROWS + HEADROOM_ROWS
        )
        if usable_rows > heap.rows.length:
            # Growing makes a copy, so the first heap has room for all but the largest buffers.
            reserved = _FIRST_HEAP_ROWS + min(self._page_count, _RESERVED_PAGES) * PAGE_ROWS
            rows = max(reserved, 3 * usable_rows // 2)
            self._word_storage.grow(heap.words, (rows + OPERAND_ROWS) * WARP_LANES, filled_rows * WARP_LANES)
            connect(
                heap.rows, np.ndarray(rows, Lanes.dtype, as_array(view(heap.words)), strides=(ROW_BYTES,))
            )
        heap.usable_rows = usable_rows

    def _recycle_pages(self) -> bool:
        """Give up the pages that can be filled again, if they are many and seldom read again."""
        clean = [
            (each, np.flatnonzero((each.pages["row"] != 0) & (each.pages["stamp"] == CLEAN)))
            for each in self._page_tables()
        ]
        count = sum(len(numbers) for _, numbers in clean)
        if count < self._recycling_pages // 4:
            return False
        if (
            sum(each.given_up[numbers].sum() for each, numbers in clean) > count / 4
            and count < self._most_clean_pages
        ):
            self._recycling_pages *= 2
            return False
        for each, numbers in clean:
            each.given_up[numbers] = True
            self._give_up(each.pages, numbers)
        return True

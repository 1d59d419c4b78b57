"""Memory for a thread that runs some blocks of a launch while others run the rest.

It copies each page from the device's memory as it comes to it. In the buffers that the launch writes, it
marks the bytes that it reads and writes. If no thread wrote what another touched, the order of their blocks
made no difference, and their pages go back to the device.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from cyclestack.base.jit import (
    NONE,
    Link,
    Record,
    Table,
    as_array,
    compiled,
    connect,
    entry_point,
    follow,
    inlined,
    view,
    zeros,
)
from cyclestack.base.jit.language.vectors import choose, load, reinterpreted, store
from cyclestack.base.threads import side_by_side
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.memory.heap_room import MOST_CLEAN_PAGES, HeapRoom, PageTable, new_page_table
from cyclestack.traces.memory.pages import (
    MARK_BITS,
    PAGE_ROWS,
    PAGE_SHIFT,
    PAGE_WORDS,
    WRITTEN,
    Heap,
    Page,
    find_region,
    has_room_for,
    last_region,
    marks_of,
)
from cyclestack.traces.memory.paging import row_to_overwrite, undo_writes

_HALF_BITS, _HALF_WORDS = MARK_BITS // 2, MARK_BITS // 8


class BorrowedMemory(HeapRoom):
    """The `owner` must have the same buffers as long as this lives, and change only by `give_back`."""

    def __init__(self, owner: HeapRoom, borrowers: int) -> None:
        super().__init__(MOST_CLEAN_PAGES // borrowers)
        heap, self._owner = self._heap, owner.heaps[0]
        heap.stamp = WRITTEN + 1  # as in a trial, so the journal lists the pages that are marked
        heap.region_count, heap.texture_count = self._owner.region_count, self._owner.texture_count
        connect(heap.textures, view(self._owner.textures))
        self._regions = regions = as_array(self._storage.allocate(heap.regions, self._owner.regions.length))
        regions[:] = as_array(view(self._owner.regions))
        regions["owners_pages"] = regions["pages"]
        self._ends = np.cumsum(regions["pages"]["length"][: heap.region_count])
        self._page_count = int(self._ends.max(initial=0))
        self._table = new_page_table(self._page_count)
        for number in range(heap.region_count):
            connect(regions[number].pages, self._pages_of(number))

    def begin_round(self) -> None:
        connect(self._heap.owners_words, view(self._owner.words))

    def untracked_writes(self) -> set[int]:
        """Give the regions that it has written without marks, of which it could not know."""
        written = as_array(view(self._heap.journal))["address"][: self._heap.journal_count]
        numbers = np.searchsorted(self._regions["address"][: len(self._ends)], written, "right") - 1
        return set(numbers[self._regions["is_tracked"][numbers] == 0].tolist())

    def end_round(self, tracked: Iterable[int] = ()) -> None:
        """Forget the pages that others may change, and track some more regions from now on."""
        undo_writes(self.heaps, 0)
        for number in tracked:
            pages, self._regions["is_tracked"][number] = self._pages_of(number), 1
            self._give_up(pages, np.flatnonzero(pages["row"]))

    def _pages_of(self, number: int) -> np.ndarray:
        return self._table.pages[self._ends[number - 1] if number else 0 : self._ends[number]]

    def _page_tables(self) -> Iterable[PageTable]:
        return (self._table,)

    def _extend(self, filled_rows: int, pages: int = 0) -> None:
        super()._extend(filled_rows, pages)
        marks, needed = self._heap.marks, self._heap.rows.length // PAGE_ROWS + 1
        if not marks.length:
            self._storage.allocate(marks, needed)
        elif marks.length < needed:
            self._storage.grow(marks, needed, filled_rows // PAGE_ROWS + 1)


class _Borrower(Record):
    heap: Link[Heap]


def give_back(owner: HeapRoom, borrowed: Sequence[BorrowedMemory]) -> bool:
    """End a round. Say whether the threads kept apart; if not, the `owner` is as it was."""
    borrowers = zeros(_Borrower, len(borrowed))
    for borrower, each in zip(borrowers, borrowed, strict=True):
        connect(borrower.heap, each.heaps)
    if (pages := _join_pages(borrowers)) == NONE:
        return False
    while not has_room_for(owner.heaps[0], pages):
        owner.make_room(pages)
    _find_places(owner.heaps, borrowers)

    def copy(memory: BorrowedMemory) -> None:
        _copy_back(owner.heaps, memory.heaps)
        memory.end_round()

    side_by_side([partial(copy, each) for each in borrowed], len(borrowed))
    return True


@inlined
def _page_at(heap: Heap, address: int) -> Page:
    find_region(heap, address, address + 1)
    region = last_region(heap)
    return view(region.pages)[address - region.address >> PAGE_SHIFT]


@entry_point
def _join_pages(borrowers: Table[_Borrower]) -> int:
    """Leave each page's writes with the first thread that touched it. Count the pages, or give NONE."""
    written_pages = 0
    for number in range(len(borrowers)):
        heap = follow(borrowers[number].heap)
        for undo in view(heap.journal)[: heap.journal_count]:
            row, first = _page_at(heap, undo.address).row, 0
            while first < number and not _page_at(follow(borrowers[first].heap), undo.address).row:
                first += 1
            written_pages += marks_of(heap, row).is_written
            if first < number:
                other = follow(borrowers[first].heap)
                if not _join_page(other, _page_at(other, undo.address).row, heap, row):
                    return NONE
    return written_pages


@compiled
def _join_page(first: Heap, first_row: int, second: Heap, second_row: int) -> bool:
    kept, joining, clashes = marks_of(first, first_row), marks_of(second, second_row), 0
    target, source = view(first.words), view(second.words)
    for part in range(len(kept.touched)):
        written = joining.written[part]
        clashes |= kept.touched[part] & written | kept.written[part] & joining.touched[part]
        kept.touched[part] |= joining.touched[part]
        kept.written[part] |= written
        for half in range(2 if written else 0):
            word = (2 * part + half) * _HALF_WORDS
            old = reinterpreted(load(target, first_row * WARP_LANES + word, _HALF_WORDS), np.uint8)
            new = reinterpreted(load(source, second_row * WARP_LANES + word, _HALF_WORDS), np.uint8)
            both = choose(written >> half * _HALF_BITS, new, old)
            store(target, first_row * WARP_LANES + word, reinterpreted(both, np.uint32))
    kept.is_written, joining.is_written = kept.is_written | joining.is_written, 0
    return not clashes


@entry_point
def _find_places(owners: Table[Heap], borrowers: Table[_Borrower]) -> None:
    owner = owners[0]
    for borrower in borrowers:
        heap = follow(borrower.heap)
        for undo in view(heap.journal)[: heap.journal_count]:
            marks = marks_of(heap, _page_at(heap, undo.address).row)
            if marks.is_written:
                marks.owners_row = row_to_overwrite(owner, _page_at(owner, undo.address), undo.address)


@entry_point
def _copy_back(owners: Table[Heap], heaps: Table[Heap]) -> None:
    heap, target = heaps[0], view(owners[0].words)
    for undo in view(heap.journal)[: heap.journal_count]:
        row = _page_at(heap, undo.address).row
        marks = marks_of(heap, row)
        if marks.is_written:
            store(target, marks.owners_row * WARP_LANES, load(view(heap.words), row * WARP_LANES, PAGE_WORDS))

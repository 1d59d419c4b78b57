"""Filling pages when they are first touched, and keeping what a trial overwrites."""

import numpy as np

from cyclestack.base.jit import U8, U32, Grid, Table, compiled, entry_point, inlined, view
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.float_formats import DOWN, NEAREST, bits_of, double_of, narrow
from cyclestack.traces.hashing import int64, mix
from cyclestack.traces.memory.pages import (
    CLEAN,
    PAGE_BYTES,
    PAGE_SHIFT,
    PAGE_WORDS,
    ROW_BYTES,
    WORD,
    WRITES,
    WRITTEN,
    Fill,
    Heap,
    Page,
    Region,
    copy_page,
    find_region,
    free_page,
    has_room,
    last_region,
    take_page,
)


@compiled
def _from_pattern(patterns: Table[int], start: int, size_bytes: int) -> int:
    bits = 0
    for byte in range(size_bytes):
        bits |= int64(patterns[np.uint64(start + byte)]) << 8 * byte
    return bits


@compiled
def _generate(region: Region, patterns: Table[int], first: int, elements: Table[int]) -> None:
    """Give the bits of elements, which depend only on the buffer's seed and their indices."""
    seed, is_iota, size_bytes = region.seed + first, region.filling == Fill.IOTA, region.element_bytes
    for index in range(len(elements)):
        elements[index] = first + index if is_iota else mix(seed + index)
    if region.filling == Fill.DRAW:
        for index in range(len(elements)):
            start = elements[index] * size_bytes & len(patterns) - 1
            elements[index] = _from_pattern(patterns, start, size_bytes)
    elif region.exponent_bits:
        low, span, exponent_bits, fraction_bits = (
            region.low,
            region.span,
            region.exponent_bits,
            region.fraction_bits,
        )
        rounding = NEAREST if is_iota else DOWN  # never up to `high`
        for index in range(len(elements)):
            fraction = double_of(0x3FF << 52 | elements[index] & (1 << 52) - 1) - 1.0
            value = np.float64(elements[index]) if is_iota else low + fraction * span
            elements[index] = (
                bits_of(value) if size_bytes == 8 else narrow(value, exponent_bits, fraction_bits, rounding)
            )
    elif 0 < region.integer_span < 1 << 22:  # scaling 40 random bits is quicker than dividing, and as even
        for index in range(len(elements)):
            elements[index] = region.integer_low + (
                (elements[index] & (1 << 40) - 1) * region.integer_span >> 40
            )
    elif region.integer_span:
        for index in range(len(elements)):
            elements[index] = region.integer_low + (elements[index] & (1 << 63) - 1) % region.integer_span


@compiled
def _fill_page(heap: Heap, region: Region, page: int, words: Table[int]) -> None:
    size_bytes, patterns = region.element_bytes, view(region.pattern)
    if region.filling == Fill.ZEROS:
        for word in range(len(words)):
            words[word] = 0
    elif region.filling == Fill.REPEAT:
        position = (page << PAGE_SHIFT) % len(patterns)
        for word in range(len(words)):
            words[word] = _from_pattern(patterns, position, 4)
            position = position + 4 if position + 4 < len(patterns) else 0
    else:
        elements = heap.elements[: PAGE_BYTES // size_bytes]
        _generate(region, patterns, page * len(elements), elements)
        for word in range(len(words)):
            if size_bytes == 4:
                words[word] = elements[word] & WORD
            elif size_bytes == 8:
                words[word] = elements[word >> 1] >> 32 * (word & 1) & WORD
            elif size_bytes == 2:
                words[word] = elements[2 * word] & 0xFFFF | (elements[2 * word + 1] & 0xFFFF) << 16
            else:
                low = elements[4 * word] & 0xFF | (elements[4 * word + 1] & 0xFF) << 8
                words[word] = (
                    low | (elements[4 * word + 2] & 0xFF) << 16 | (elements[4 * word + 3] & 0xFF) << 24
                )


@inlined
def place_of_byte(heap: Heap, region: Region, address: int, writes: int) -> int:
    """Give the byte of the heap at which an address lies. The place of a page that is written is for good."""
    offset = address - region.address
    page = view(region.pages)[offset >> PAGE_SHIFT]
    if not page.row:
        _bring_in(heap, region, offset >> PAGE_SHIFT, writes)
    if writes and page.stamp != heap.stamp:
        _claim(heap, page, address)
    return int64(page.row) * ROW_BYTES + (offset & PAGE_BYTES - 1)


@compiled
def _bring_in(heap: Heap, region: Region, number: int, writes: int) -> None:
    if writes == WRITES:
        region.is_unset = 0
    region.unset_reads += region.is_unset
    view(region.pages)[number].row = row = take_page(heap)
    _fill_page(heap, region, number, view(heap.words)[row * WARP_LANES :][:PAGE_WORDS])


@compiled
def _claim(heap: Heap, page: Page, address: int) -> None:
    if heap.stamp != WRITTEN:
        undo = view(heap.journal)[heap.journal_count]
        heap.journal_count += 1
        undo.address, undo.stamp = address, page.stamp
        if page.stamp != CLEAN:
            undo.saved_row = take_page(heap)
            copy_page(heap, int64(undo.saved_row), int64(page.row))
    page.stamp = heap.stamp


@entry_point
def undo_writes(heaps: Table[Heap], kept: int) -> None:
    """Take back all but the first entries of the journal."""
    heap = heaps[0]
    while heap.journal_count > kept:
        heap.journal_count -= 1
        undo = view(heap.journal)[heap.journal_count]
        find_region(heap, undo.address, undo.address + 1)
        region = last_region(heap)
        page = view(region.pages)[undo.address - region.address >> PAGE_SHIFT]
        free_page(heap, int64(page.row))
        page.row, page.stamp = 0 if undo.stamp == CLEAN else undo.saved_row, undo.stamp


@entry_point
def write_bytes(heaps: Table[Heap], index: int, offset: int, content: Table[U8]) -> int:
    """Write into a region as a kernel would, while the heap has room. Give the bytes that were written."""
    heap, done = heaps[0], 0
    region, words = view(heap.regions)[index], view(heap.words)
    while done < len(content) and has_room(heap):
        start = place_of_byte(heap, region, region.address + offset + done, WRITES)
        for place in range(start, min(start + len(content) - done, (start | ROW_BYTES - 1) + 1)):
            position = 8 * (place & 3)
            words[place >> 2] = (
                int64(words[place >> 2]) & ~(0xFF << position) | int64(content[done]) << position
            )
            done += 1
    return done


@entry_point
def read_pages(heaps: Table[Heap], index: int, pages: Grid[U32]) -> None:
    """Write out a whole region, a page to a row."""
    heap = heaps[0]
    region, words = view(heap.regions)[index], view(heap.words)
    for number, page in enumerate(view(region.pages)):
        if page.stamp == CLEAN:
            _fill_page(heap, region, number, pages[number])
        else:
            for word in range(PAGE_WORDS):
                pages[number, word] = words[int64(page.row) * WARP_LANES + word]

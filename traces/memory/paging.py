"""Filling pages when they are first touched, and keeping what a trial overwrites."""

import numpy as np

from cyclestack.base.jit import U8, U32, Grid, Table, compiled, entry_point, inlined, view
from cyclestack.base.jit.language.vectors import (
    load,
    reinterpreted,
    store,
)
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.float_formats import DOWN, NEAREST, bits_of, double_of, narrow
from cyclestack.traces.hashing import int64, mix
from cyclestack.traces.memory.pages import (
    CLEAN,
    MARK_BITS,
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
    marks_of,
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


@inlined
def _fill_uniform_singles(region: Region, first: int, words: Table[int]) -> None:
    """As `_generate`, for the commonest fill. The host rounds to nearest, which may be a step too high."""
    seed, low, span = region.seed + first, region.low, region.span
    for word in range(len(words)):
        value = low + (double_of(0x3FF << 52 | mix(seed + word) & (1 << 52) - 1) - 1.0) * span
        single = np.float32(value)
        bits = int64(np.float32(single).view(np.uint32))
        words[word] = bits + ((1 if value < 0 else -1) if single > value else 0)


@compiled
def _fill_page(heap: Heap, region: Region, page: int, words: Table[int]) -> None:
    size_bytes, patterns = region.element_bytes, view(region.pattern)
    if region.filling == Fill.ZEROS:
        for word in range(len(words)):
            words[word] = 0
    elif region.filling == Fill.REPEAT and (page + 1 << PAGE_SHIFT) <= len(patterns):
        store(words, 0, reinterpreted(load(patterns, page << PAGE_SHIFT, PAGE_BYTES), np.uint32))
    elif region.filling == Fill.REPEAT and PAGE_BYTES % len(patterns) == 0:
        for word in range(len(patterns) // 4):
            words[word] = _from_pattern(patterns, 4 * word, 4)
        for word in range(len(patterns) // 4, len(words)):
            words[word] = words[word & len(patterns) // 4 - 1]
    elif region.filling == Fill.UNIFORM and region.exponent_bits == 8 and size_bytes == 4:
        _fill_uniform_singles(region, page * PAGE_WORDS, words)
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
def place_of_page(heap: Heap, region: Region, address: int, writes: int) -> int:
    """Give the byte of the heap at which an address's page starts. A written page keeps that for good."""
    number = address - region.address >> PAGE_SHIFT
    page = view(region.pages)[number]
    if not page.row:
        _bring_in(heap, region, number, writes)
    if writes | region.is_tracked and page.stamp != heap.stamp:
        _claim(heap, page, address)
    return int64(page.row) * ROW_BYTES


@inlined
def place_of_bytes(heap: Heap, region: Region, address: int, size_bytes: int, writes: int) -> int:
    """The same for some bytes within one page."""
    start, offset = place_of_page(heap, region, address, writes), address - region.address & PAGE_BYTES - 1
    if region.is_tracked:
        mark_bytes(heap, start, offset, offset + size_bytes, writes)
    return start + offset


@compiled
def mark_bytes(heap: Heap, page_start: int, first: int, stop: int, writes: int) -> None:
    marks, written = marks_of(heap, page_start // ROW_BYTES), -1 if writes == WRITES else 0
    for part in range(first // MARK_BITS, (min(stop, PAGE_BYTES) + MARK_BITS - 1) // MARK_BITS):
        low, high = max(first - part * MARK_BITS, 0), min(stop - part * MARK_BITS, MARK_BITS)
        bits = int64(-1) << low & ~(int64(-2) << high - 1)
        marks.touched[part] |= bits
        marks.written[part] |= bits & written
    marks.is_written |= written & 1


@inlined
def row_to_overwrite(heap: Heap, page: Page, address: int) -> int:
    page.row = page.row or take_page(heap)
    if page.stamp != heap.stamp:
        _claim(heap, page, address)
    return page.row


@compiled
def _bring_in(heap: Heap, region: Region, number: int, writes: int) -> None:
    if writes == WRITES:
        region.is_unset = 0
    region.unset_reads += region.is_unset
    view(region.pages)[number].row = row = take_page(heap)
    source = view(region.owners_pages)[number].row if region.owners_pages.length else 0
    if source:
        store(
            view(heap.words), row * WARP_LANES, load(view(heap.owners_words), source * WARP_LANES, PAGE_WORDS)
        )
    else:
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
    if heap.marks.length:
        marks = marks_of(heap, page.row)
        for part in range(len(marks.touched)):
            marks.touched[part] = marks.written[part] = 0
        marks.is_written = 0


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
        start = place_of_bytes(heap, region, region.address + offset + done, 1, WRITES)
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
            store(pages[number], 0, load(words, page.row * WARP_LANES, PAGE_WORDS))

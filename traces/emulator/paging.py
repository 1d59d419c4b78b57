"""Global memory. A page gets a place in the heap, and its contents, when it is first touched."""

import numpy as np

from cyclestack.traces.emulator.floats import DOWN, NEAREST, bits_of, double_of, narrow
from cyclestack.traces.emulator.lanes import scramble
from cyclestack.traces.emulator.state import PAGE_BYTES, PAGE_ROWS, PAGE_SHIFT, ROW_BYTES, WORD, Fill, Memory
from cyclestack.traces.jit import Array, Record, compiled, entry_point

_ROW_WORDS = ROW_BYTES // 4


@compiled
def _encode(buffer: Record, value: float, rounding: int) -> int:
    if buffer.element_bytes == 8:
        return bits_of(value)
    return narrow(value, buffer.exponent_bits, buffer.fraction_bits, rounding)


@compiled
def _from_pattern(patterns: Array, start: int, size_bytes: int) -> int:
    bits = 0
    for byte in range(size_bytes):
        bits |= np.int64(patterns[start + byte]) << 8 * byte
    return bits


@compiled
def _element(buffer: Record, patterns: Array, index: int) -> int:
    """Give the bits of an element, which depend only on the buffer's seed and the element's index."""
    if buffer.filling == Fill.IOTA:
        return _encode(buffer, np.float64(index), NEAREST) if buffer.exponent_bits else index
    random = scramble(buffer.seed + index)
    if buffer.filling == Fill.DRAW:
        start = buffer.pattern_start + (random * buffer.element_bytes & buffer.pattern_bytes - 1)
        return _from_pattern(patterns, start, buffer.element_bytes)
    if buffer.exponent_bits:
        fraction = double_of(0x3FF << 52 | random & (1 << 52) - 1) - 1.0
        return _encode(buffer, buffer.low + fraction * buffer.span, DOWN)  # never up to `high`
    span = buffer.integer_span
    return buffer.integer_low + ((random & (1 << 63) - 1) % span if span else random)  # type: ignore[no-any-return]


@compiled
def fill_page(buffer: Record, patterns: Array, page: int, heap: Array, first_word: int) -> None:
    words = heap[first_word : first_word + PAGE_BYTES // 4]
    for word in range(len(words)):
        words[word] = 0
    if buffer.filling == Fill.REPEAT:
        position = (page << PAGE_SHIFT) % buffer.pattern_bytes
        for word in range(len(words)):
            words[word] = _from_pattern(patterns, buffer.pattern_start + position, 4)
            position = position + 4 if position + 4 < buffer.pattern_bytes else 0
    elif buffer.filling != Fill.ZEROS:
        size_bytes = buffer.element_bytes
        count = PAGE_BYTES // size_bytes
        for index in range(count):
            bits = _element(buffer, patterns, page * count + index)
            byte = index * size_bytes
            words[byte >> 2] |= (bits & (1 << 8 * min(size_bytes, 4)) - 1) << 8 * (byte & 3)
            if size_bytes == 8:
                words[(byte >> 2) + 1] = bits >> 32 & WORD


@entry_point
def fill_pages(buffers: Array, index: int, patterns: Array, words: Array) -> None:
    """Write out a whole buffer as it is before any launch."""
    for page in range(len(words) * 4 // PAGE_BYTES):
        fill_page(buffers[index], patterns, page, words, page * PAGE_BYTES // 4)


@compiled
def bring_in(memory: Memory, buffer: Record, page: int) -> None:
    machine = memory.machine[0]
    if machine.free_pages:
        row = machine.free_page_row
        machine.free_page_row = memory.heap[row * _ROW_WORDS]  # a free page names the next
        machine.free_pages -= 1
    else:
        row = machine.heap_rows
        machine.heap_rows += PAGE_ROWS
    memory.pages[buffer.first_page + page].row = row
    fill_page(buffer, memory.patterns, page, memory.heap, row * _ROW_WORDS)

"""The heap, in which registers, literals and all memory lie, and the pages of global memory in it."""

from enum import IntEnum, auto

from cyclestack.base.jit import F32, I32, U8, U32, Grid, Record, Span, Table, compiled, inlined, table, view
from cyclestack.base.jit.language.vectors import (
    load,
    store,
)
from cyclestack.isa.code.sizes import WARP_LANES

WORD = 0xFFFFFFFF
ROW_BYTES = 4 * WARP_LANES  # the heap is divided into rows, each one register of a warp
PAGE_SHIFT = 10
PAGE_BYTES = 1 << PAGE_SHIFT
PAGE_WORDS = PAGE_BYTES // 4
PAGE_ROWS = PAGE_BYTES // ROW_BYTES
MARK_BITS = 64
OPERAND_ROWS = 256  # the longest operand: a matrix fragment, unpacked
SCRATCH_ROWS = 1024  # at the start of the heap, for whichever instruction is being executed
# An access that pins only reads, but keeps its page in place as a write does.
READS, WRITES, PINS = range(3)
CLEAN, WRITTEN = range(2)  # stamps of pages; each trial has a higher one of its own

# For each lane, an access can need a page and a copy to restore after a trial, or the pages of four texels.
ACCESSES_OF_HEADROOM = 8
HEADROOM_PAGES = ACCESSES_OF_HEADROOM * 4 * WARP_LANES
HEADROOM_ROWS = OPERAND_ROWS + HEADROOM_PAGES * PAGE_ROWS


class Lanes(Record, overlay_bytes=ROW_BYTES):
    """An operand: one register in every lane. `words` goes on into the next registers, for wide operands."""

    u32: Table[U32] = table(WARP_LANES)
    f32: Table[F32] = table(WARP_LANES)
    words: Grid[U32] = table(OPERAND_ROWS, WARP_LANES)
    f64: Table[float] = table(OPERAND_ROWS * WARP_LANES // 2)


class Fill(IntEnum):
    ZEROS = 0
    REPEAT = auto()  # the pattern, over and over
    DRAW = auto()  # elements of the pattern, at random
    IOTA = auto()
    UNIFORM = auto()


class Page(Record):
    row: I32  # 0 until it is touched
    stamp: I32


class Region(Record):
    """Where a buffer lies, and what it holds until it is written."""

    address: int
    size_bytes: int
    pages: Span[Page]
    filling: int
    seed: int
    pattern: Span[U8]
    element_bytes: int
    exponent_bits: int
    fraction_bits: int
    integer_low: int
    integer_span: int
    low: float
    span: float
    is_unset: int  # a variable that is watched, and that nothing has written
    unset_reads: int  # grows when it is read meanwhile
    # Only in borrowed memory; see `borrowing.py`.
    owners_pages: Span[Page]
    is_tracked: int


class Marks(Record):
    """A bit for each byte of a borrowed page. An access marks from its lowest there to its highest."""

    touched: Table[int] = table(PAGE_BYTES // MARK_BITS)
    written: Table[int] = table(PAGE_BYTES // MARK_BITS)
    is_written: int
    owners_row: int


class Addressing(IntEnum):
    """What lies beyond a texture's edge."""

    CLAMP = 0
    WRAP = auto()
    MIRROR = auto()
    BORDER = auto()


class TextureHeader(Record):
    address: int
    width: int
    height: int  # 0 with one dimension
    pitch_bytes: int
    channels: int
    channel_bytes: int
    is_float: int
    is_signed: int
    scales_values: int  # integers are read as floats up to 1
    scales_coordinates: int  # they run from 0 to 1
    filters: int
    addressing_x: int
    addressing_y: int


class Undo(Record):
    """A page that a trial wrote. If it had been written before, `saved_row` has what it held."""

    address: int
    saved_row: I32
    stamp: I32


class Heap(Record):
    words: Span[U32]
    rows: Span[Lanes]  # the same memory
    used_rows: int
    usable_rows: int  # compiled code asks for room when it gets there
    free_page_row: int  # the first word of a free page names the next
    free_pages: int
    regions: Span[Region]  # in the order of their addresses
    region_count: int
    last_region: int
    stamp: int  # of the pages that are written now
    journal: Span[Undo]
    journal_count: int
    textures: Span[TextureHeader]  # by handle; the first is blank
    texture_count: int
    owners_words: Span[U32]
    marks: Span[Marks]
    elements: Table[int] = table(PAGE_BYTES)  # of the page being filled


@inlined
def marks_of(heap: Heap, row: int) -> Marks:
    return view(heap.marks)[row // PAGE_ROWS]


@inlined
def has_room(heap: Heap) -> bool:
    """Say whether ACCESSES_OF_HEADROOM can be executed."""
    spare_rows = heap.usable_rows - heap.used_rows + heap.free_pages * PAGE_ROWS
    return bool((spare_rows >= HEADROOM_ROWS) & (heap.journal_count + HEADROOM_PAGES <= heap.journal.length))


@inlined
def has_room_for(heap: Heap, pages: int) -> bool:
    """Say whether so many pages can be written. Each may need a copy."""
    spare_pages = (heap.usable_rows - heap.used_rows - HEADROOM_ROWS) // PAGE_ROWS + heap.free_pages
    return spare_pages >= 2 * pages and heap.journal_count + HEADROOM_PAGES + pages <= heap.journal.length


@inlined
def find_region(heap: Heap, address: int, end: int) -> bool:
    """Make `heap.last_region` the one that holds these bytes."""
    regions = view(heap.regions)
    if not 0 <= address - regions[heap.last_region].address < regions[heap.last_region].size_bytes:
        heap.last_region = _search(heap, address)
    region = regions[heap.last_region]
    return region.address <= address < end <= region.address + region.size_bytes


@compiled
def _search(heap: Heap, address: int) -> int:
    regions, low, high = view(heap.regions), 0, heap.region_count
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if regions[middle].address <= address else (low, middle)
    return low


@inlined
def last_region(heap: Heap) -> Region:
    return view(heap.regions)[heap.last_region]


@compiled
def take_page(heap: Heap) -> int:
    row = heap.free_page_row
    if not heap.free_pages:
        heap.used_rows += PAGE_ROWS
        return heap.used_rows - PAGE_ROWS
    heap.free_page_row = int(view(heap.words)[row * WARP_LANES])
    heap.free_pages -= 1
    return row


@compiled
def free_page(heap: Heap, row: int) -> None:
    view(heap.words)[row * WARP_LANES] = heap.free_page_row
    heap.free_page_row = row
    heap.free_pages += 1


@compiled
def copy_page(heap: Heap, target_row: int, source_row: int) -> None:
    words = view(heap.words)
    store(words, target_row * WARP_LANES, load(words, source_row * WARP_LANES, PAGE_WORDS))

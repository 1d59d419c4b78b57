"""Carries steps from a trace to the warps, already coalesced, through a pool of linked pages.

A warp's steps are 64-bit words. Each is followed by one word for each cache line that it touches.
"""

from cyclestack.sim.cache import scramble
from cyclestack.sim.causes import BANK_CONFLICT, MET_BARRIER, UNCOALESCED
from cyclestack.sim.decode import CONSTANT_LINE_BYTES, EXIT, LOAD_CONSTANT, PASS
from cyclestack.sim.records import MAX_WARPS_PER_BLOCK, NONE
from cyclestack.traces.coalescing import (
    LINE_BYTES,
    SECTOR_BYTES,
    SECTORS_PER_LINE,
    WHOLE_SECTOR,
    WORD_BYTES,
    bank_wavefronts,
    count_bits,
)
from cyclestack.traces.counts import count_step
from cyclestack.traces.jit import Array, Record, compiled, entry_point
from cyclestack.traces.trace import ARRIVED, DIVERGED, WARP_LANES

PAGE_WORDS = 32
_LINK = PAGE_WORDS - 1  # the word that links to the next page

# Fields of a step word, from bit 0: instruction, enabled lanes, lines, wavefronts, shared wavefronts, slice.
_LANES, _LINES, _WAVEFRONTS, _SHARED, _SLICE, _MARKS = 17, 23, 32, 39, 46, 54
SPLIT, ARRIVES, PARTIAL, SWITCHED, SCATTERED, CONFLICTED, ENDS_SLICE = (1 << _MARKS + bit for bit in range(7))
SLICE_MASK = 0xFF

# A line word has a bit for each sector, then for each 3 bits that count its touched words less one,
# then the line's number.
SECTOR_MASK = (1 << SECTORS_PER_LINE) - 1
LINE_SHIFT = 16
LINE_MASK = (1 << 44) - 1


@compiled
def instruction_of(word: int) -> int:
    return word & (1 << _LANES) - 1


@compiled
def lanes_of(word: int) -> int:
    return word >> _LANES & 0x3F


@compiled
def lines_of(word: int) -> int:
    return word >> _LINES & 0x1FF


@compiled
def wavefronts_of(word: int) -> int:
    return word >> _WAVEFRONTS & 0x7F


@compiled
def shared_wavefronts_of(word: int) -> int:
    return word >> _SHARED & 0x7F


@compiled
def slice_of(word: int) -> int:
    return word >> _SLICE & SLICE_MASK


@compiled
def words_touched(line_word: int, sector: int) -> int:
    return (line_word >> SECTORS_PER_LINE + 3 * sector & 7) + 1


@compiled
def take_word(feed: Record, pool: Array, stream: Record, rank: int) -> int:
    position = stream.warps[rank].head
    word = int(pool[position])
    position += 1
    if position & _LINK == _LINK:
        following = pool[position]
        _free_page(feed, pool, position // PAGE_WORDS)
        position = following
    stream.warps[rank].head = position
    return word


@compiled
def _put_word(feed: Record, pool: Array, position: int, word: int) -> int:
    pool[position] = word
    position += 1
    if position & _LINK == _LINK:
        pool[position] = _new_page(feed, pool) * PAGE_WORDS
        return int(pool[position])
    return position


@compiled
def _new_page(feed: Record, pool: Array) -> int:
    if not feed.free_pages:
        feed.fresh_page += 1
        return int(feed.fresh_page - 1)
    page = int(feed.free_page)
    feed.free_page = pool[page * PAGE_WORDS]
    feed.free_pages -= 1
    return page


@compiled
def _free_page(feed: Record, pool: Array, page: int) -> None:
    pool[page * PAGE_WORDS] = feed.free_page
    feed.free_page = page
    feed.free_pages += 1


@entry_point
def open_streams(machines: Array, pool: Array, blocks: Array, streams: Array) -> None:
    """Give each block an empty stream, and write its number to `streams`."""
    feed = machines[0].feed
    for i in range(len(blocks)):
        if feed.free_stream_count:
            feed.free_stream_count -= 1
            streams[i] = feed.free_streams[feed.free_stream_count]
        else:
            streams[i] = feed.fresh_stream
            feed.fresh_stream += 1
        stream = feed.streams[streams[i]]
        stream.block = blocks[i]
        stream.slice = 0
        for rank in range(machines[0].hardware.warps_per_block):
            warp = stream.warps[rank]
            warp.head = warp.tail = _new_page(feed, pool) * PAGE_WORDS
            warp.seen = warp.exited = warp.group = warp.ended = 0
            warp.last_step = NONE


@compiled
def close_stream(machine: Record, pool: Array, number: int) -> None:
    feed = machine.feed
    stream = feed.streams[number]
    for rank in range(machine.hardware.warps_per_block):
        while stream.warps[rank].head != stream.warps[rank].tail:
            take_word(feed, pool, stream, rank)
        _free_page(feed, pool, stream.warps[rank].tail // PAGE_WORDS)
    feed.free_streams[feed.free_stream_count] = number
    feed.free_stream_count += 1


@entry_point
def load_chunk(
    machines: Array,
    pool: Array,
    streams: Array,
    segments: Array,
    steps: Array,
    addresses: Array,
    finished: Array,
    accesses: Array,
    counts: Array,
    footprints: Array,
) -> None:
    """Append one slice to each of `streams`, and count its steps."""
    machine, footprint = machines[0], footprints[0]
    following = 0
    for i in range(len(streams)):
        stream = machine.feed.streams[streams[i]]
        stream.slice = (stream.slice + 1) & SLICE_MASK
        stream.finished = finished[i]
        stream.refill_asked = 0
        while following < len(segments) and segments[following].block == stream.block:
            segment = segments[following]
            following += 1
            rank, end = segment.warp % MAX_WARPS_PER_BLOCK, segment.first_step + segment.steps
            for position in range(segment.first_step, end):
                step = steps[position]
                access = accesses[step.instruction]
                count_step(counts[step.instruction], access, footprint, step, addresses)
                word = _step_word(machine, stream, rank, step)
                word = _add_access(machine, footprint, access, step, addresses, word)
                stream.warps[rank].last_step = stream.warps[rank].tail
                _put_step(machine.feed, pool, stream, rank, word, footprint)
        for rank in range(machine.hardware.warps_per_block):
            if stream.warps[rank].last_step != NONE:
                pool[stream.warps[rank].last_step] |= ENDS_SLICE
                stream.warps[rank].last_step = NONE


@compiled
def _step_word(machine: Record, stream: Record, rank: int, step: Record) -> int:
    warp = stream.warps[rank]
    active, enabled = int(step.active), int(step.enabled)
    word = int(step.instruction) | count_bits(enabled) << _LANES | int(stream.slice) << _SLICE
    warp.seen |= active
    word |= SPLIT if step.marks & DIVERGED else 0
    word |= ARRIVES if step.marks & ARRIVED and not machine.hardware.ideal & MET_BARRIER else 0
    word |= PARTIAL if warp.seen & ~warp.exited & ~active else 0
    word |= SWITCHED if warp.group and not warp.group & active else 0
    warp.group = active
    if machine.code[step.instruction].action == EXIT:
        warp.exited |= enabled
    warp.ended = warp.exited == warp.seen
    return word


@compiled
def _add_access(
    machine: Record, footprint: Record, access: Record, step: Record, addresses: Array, word: int
) -> int:
    action = machine.code[step.instruction].action
    if step.address_row == NONE or (action < PASS and action != LOAD_CONSTANT):
        return word
    lanes = addresses[step.address_row]
    if action == LOAD_CONSTANT:
        return word | _constant_access(footprint, lanes, int(step.enabled))
    wavefronts, shared = footprint.line_count, footprint.shared_wavefronts
    if footprint.global_lanes:
        # The L1's data banks are those of shared memory.
        wavefronts = bank_wavefronts(footprint, access, lanes, footprint.global_lanes)
        needed = (count_bits(footprint.global_lanes) * access.width_bytes + SECTOR_BYTES - 1) // SECTOR_BYTES
        if footprint.global_sectors > needed and machine.hardware.ideal & UNCOALESCED:
            wavefronts = _pack_lines(footprint, needed)
        elif footprint.global_sectors > needed:
            word |= SCATTERED
    fewest = max(access.matrices or access.width_bytes * WARP_LANES // LINE_BYTES, 1)
    if footprint.shared_lanes and shared > fewest and machine.hardware.ideal & BANK_CONFLICT:
        shared = fewest
    elif footprint.shared_lanes and shared > fewest:
        word |= CONFLICTED
    word |= footprint.line_count << _LINES
    return int(word | min(wavefronts, 0x7F) << _WAVEFRONTS | min(shared, 0x7F) << _SHARED)


@compiled
def _pack_lines(footprint: Record, sectors: int) -> int:
    """Make a scattered access a dense one, at a place that the same access would find again."""
    first = scramble(footprint.lines[0].number * LINE_BYTES + _lowest_byte(footprint.lines[0])) * 8
    footprint.line_count = (sectors + SECTORS_PER_LINE - 1) // SECTORS_PER_LINE
    for i in range(footprint.line_count):
        line = footprint.lines[i]
        line.number, line.sectors = (
            first + i,
            (1 << min(sectors - i * SECTORS_PER_LINE, SECTORS_PER_LINE)) - 1,
        )
        for sector in range(SECTORS_PER_LINE):
            line.written[sector] = WHOLE_SECTOR
    return int(footprint.line_count)


@compiled
def _lowest_byte(line: Record) -> int:
    sector = count_bits((line.sectors & -line.sectors) - 1)
    return int(sector * SECTOR_BYTES + count_bits((line.written[sector] & -line.written[sector]) - 1))


@compiled
def _constant_access(footprint: Record, lanes: Array, enabled: int) -> int:
    """The constant cache serves one address at a time."""
    distinct = 0
    for lane in range(WARP_LANES):
        if enabled >> lane & 1:
            earlier = lane - 1
            while earlier >= 0 and not (enabled >> earlier & 1 and lanes[earlier] == lanes[lane]):
                earlier -= 1
            if earlier < 0:
                distinct += 1
                footprint.lines[0].number = (lanes[lane] & 0xFFFFFF) // CONSTANT_LINE_BYTES
    return 1 << _LINES | distinct << _WAVEFRONTS | (SCATTERED if distinct > 1 else 0)


@compiled
def _put_step(feed: Record, pool: Array, stream: Record, rank: int, word: int, footprint: Record) -> None:
    position = _put_word(feed, pool, stream.warps[rank].tail, word)
    for i in range(lines_of(word)):
        line = footprint.lines[i]
        line_word = (line.number & LINE_MASK) << LINE_SHIFT | line.sectors
        for sector in range(SECTORS_PER_LINE):
            words = (count_bits(line.written[sector]) + WORD_BYTES - 1) // WORD_BYTES
            line_word |= max(words - 1, 0) << SECTORS_PER_LINE + 3 * sector
        position = _put_word(feed, pool, position, line_word)
    stream.warps[rank].tail = position

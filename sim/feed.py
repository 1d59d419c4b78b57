"""Carries steps from a trace to the warps, already coalesced."""

from cyclestack.isa.sizes import LINE_BYTES
from cyclestack.sim.cache import scramble
from cyclestack.sim.causes import BANK_CONFLICT, MET_BARRIER, UNCOALESCED
from cyclestack.sim.decode import CONSTANT_LINE_BYTES, EXIT, LOAD_CONSTANT, PASS
from cyclestack.sim.pool import put_word
from cyclestack.sim.records import MAX_WARPS_PER_BLOCK, NONE
from cyclestack.sim.words import (
    ARRIVES,
    CONFLICTED,
    ENDS_SLICE,
    LANES_SHIFT,
    LINE_MASK,
    LINE_SHIFT,
    LINES_SHIFT,
    PARTIAL,
    SCATTERED,
    SHARED_SHIFT,
    SLICE_MASK,
    SLICE_SHIFT,
    SPLIT,
    SWITCHED,
    WAVEFRONTS_SHIFT,
    lines_of,
)
from cyclestack.traces.coalescing import (
    SECTOR_BYTES,
    SECTORS_PER_LINE,
    WHOLE_SECTOR,
    WORD_BYTES,
    bank_wavefronts,
)
from cyclestack.traces.counts import count_step
from cyclestack.traces.intrinsics import count_bits, lowest_bit
from cyclestack.traces.jit import Array, Record, compiled, entry_point
from cyclestack.traces.trace import ARRIVED, DIVERGED, WARP_LANES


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
    word = int(step.instruction) | count_bits(enabled) << LANES_SHIFT | int(stream.slice) << SLICE_SHIFT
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
    word |= footprint.line_count << LINES_SHIFT
    return int(word | min(wavefronts, 0x7F) << WAVEFRONTS_SHIFT | min(shared, 0x7F) << SHARED_SHIFT)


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
    sector = lowest_bit(line.sectors)
    return int(sector * SECTOR_BYTES + lowest_bit(line.written[sector]))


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
    return 1 << LINES_SHIFT | distinct << WAVEFRONTS_SHIFT | (SCATTERED if distinct > 1 else 0)


@compiled
def _put_step(feed: Record, pool: Array, stream: Record, rank: int, word: int, footprint: Record) -> None:
    position = put_word(feed, pool, stream.warps[rank].tail, word)
    for i in range(lines_of(word)):
        line = footprint.lines[i]
        line_word = (line.number & LINE_MASK) << LINE_SHIFT | line.sectors
        for sector in range(SECTORS_PER_LINE):
            words = (count_bits(line.written[sector]) + WORD_BYTES - 1) // WORD_BYTES
            line_word |= max(words - 1, 0) << SECTORS_PER_LINE + 3 * sector
        position = put_word(feed, pool, position, line_word)
    stream.warps[rank].tail = position
    pool[position] = NONE

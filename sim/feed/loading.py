"""Turns steps into words: counts them, coalesces their addresses, and notes what they meet."""

from cyclestack.base.jit import NONE, Grid, Table, compiled, entry_point, inlined, view
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit, pick
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS, RANK_SHIFT
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.sizes import LINE_BYTES, WARP_LANES
from cyclestack.sim.feed.channels import BlockChannel, Feed, Source, WarpQueue, gather_pages
from cyclestack.sim.feed.pool import put_word
from cyclestack.sim.feed.words import (
    ANNOUNCED,
    ARRIVES,
    ENDED,
    IS_ORDERED,
    LANES_SHIFT,
    LINES_SHIFT,
    ROUTE_SHIFT,
    SHARED_SHIFT,
    SIGNATURE_SHIFT,
    SPLIT,
    SWITCHED,
    WAVEFRONTS_SHIFT,
    WITH_OPERAND,
    lines_of,
)
from cyclestack.sim.ledger.causes import BANK_CONFLICT, DIVERGENT, MET_BARRIER, UNCOALESCED
from cyclestack.sim.memory.lines import LINE_MASK, LINE_SHIFT, is_local, private_line, written_words
from cyclestack.traces.coalescing import (
    SECTOR_BYTES,
    SECTORS_PER_LINE,
    WHOLE_SECTOR,
    Access,
    Footprint,
    Line,
)
from cyclestack.traces.counts import count_step
from cyclestack.traces.hashing import int64
from cyclestack.traces.trace import ARRIVED, DIVERGED, HAS_OPERAND, ORDERED, Segment, Step

CONSTANT_LINE_BYTES = 64
_FIRST_WAVE_OWNER = 1 << 30  # apart from the blocks, which own lines in L2
_SCATTERED = UNCOALESCED << SIGNATURE_SHIFT


@entry_point
def load_chunk(
    feeds: Table[Feed],
    channels: Table[int],
    segments: Table[Segment],
    steps: Table[Step],
    addresses: Grid[int],
    finished: Table[bool],
) -> None:
    """Append one slice to each of `channels`."""
    feed, following = feeds[0], 0
    gather_pages(feed)
    for i in range(len(channels)):
        channel = view(feed.channels)[channels[i]]
        while following < len(segments) and segments[following].block == channel.block:
            load_segment(feed, channel, segments[following], steps, addresses)
            following += 1
        for rank in range(feed.sources[channel.launch].warps_per_block if finished[i] else 0):
            view(feed.pool.words)[channel.warps[rank].tail] = ENDED  # sampling may have cut it short


@inlined
def load_segment(
    feed: Feed, channel: BlockChannel, segment: Segment, steps: Table[Step], addresses: Grid[int]
) -> None:
    source, footprint = feed.sources[channel.launch], feed.patterns.footprint
    warp, accesses, counts = channel.warps[segment.warp], view(source.accesses), view(source.counts)
    for position in range(segment.first_step, segment.first_step + segment.steps):
        step = steps[position]
        access = accesses[step.instruction]
        count_step(counts[step.instruction], access, feed.patterns, step, addresses)
        word = _step_word(source, warp, access, step)
        route = 0
        if step.address_row != NONE:
            word = _add_access(source, footprint, access, step, addresses, word)
            if source.cluster_blocks > 1 and not footprint.line_count:
                route = _route(addresses[step.address_row], footprint.shared_lanes, channel.rank)
                word |= WITH_OPERAND if route else 0
        warp.tail = put_word(feed.pool, warp.tail, word)
        if word & WITH_OPERAND:
            warp.tail = put_word(feed.pool, warp.tail, int64(step.operand) | route << ROUTE_SHIFT)
        for i in range(lines_of(word)):
            warp.tail = put_word(
                feed.pool, warp.tail, _line_word(source, channel, access, footprint.lines[i])
            )
    announcement = (
        ANNOUNCED | source.first_instruction + segment.next_instruction | _switch(warp, segment.next_active)
    )
    view(feed.pool.words)[warp.tail] = ENDED if segment.next_instruction == NONE else announcement


@inlined
def _switch(warp: WarpQueue, active: int) -> int:
    return SWITCHED if warp.group and not warp.group & active else 0


@inlined
def _step_word(source: Source, warp: WarpQueue, access: Access, step: Step) -> int:
    active, enabled = int(step.active), int(step.enabled)
    word = source.first_instruction + int(step.instruction) | count_bits(enabled) << LANES_SHIFT
    if active != warp.group:
        word |= _switch(warp, active)
        warp.group, warp.seen = active, warp.seen | active
    word |= pick(warp.seen & ~warp.exited & ~active, DIVERGENT << SIGNATURE_SHIFT, 0)
    if step.marks:
        word |= SPLIT | DIVERGENT << SIGNATURE_SHIFT if step.marks & DIVERGED else 0
        word |= ARRIVES if step.marks & ARRIVED and not source.ideal & MET_BARRIER else 0
        word |= WITH_OPERAND if step.marks & HAS_OPERAND else 0
        word |= WITH_OPERAND | IS_ORDERED if step.marks & ORDERED else 0
    if access.role == Role.EXIT:
        warp.exited |= enabled
    return word


@inlined
def _add_access(
    source: Source, footprint: Footprint, access: Access, step: Step, addresses: Grid[int], word: int
) -> int:
    lanes = addresses[step.address_row]
    if access.is_constant:
        return word | _constant_access(footprint, lanes, int(step.enabled), source.first_constant_line)
    wavefronts, shared = footprint.line_count, footprint.shared_wavefronts
    if footprint.global_lanes:
        wavefronts = footprint.global_wavefronts
        needed = (count_bits(footprint.global_lanes) * access.width_bytes + SECTOR_BYTES - 1) // SECTOR_BYTES
        if footprint.global_sectors > needed and source.ideal & UNCOALESCED:
            wavefronts = _pack_lines(footprint, needed)
        elif footprint.global_sectors > needed:
            word |= _SCATTERED
    if access.bypasses_l1:  # the replies go straight into shared memory
        wavefronts = 0
    fewest = max(access.matrices or access.width_bytes * WARP_LANES // LINE_BYTES, 1)
    if footprint.shared_lanes and shared > fewest and source.ideal & BANK_CONFLICT:
        shared = fewest
    elif footprint.shared_lanes and shared > fewest:
        word |= BANK_CONFLICT << SIGNATURE_SHIFT
    word |= footprint.line_count << LINES_SHIFT
    return int(word | min(wavefronts, 0x7F) << WAVEFRONTS_SHIFT | min(shared, 0x7F) << SHARED_SHIFT)


@compiled
def _route(lanes: Table[int], shared_lanes: int, own_rank: int) -> int:
    """Give 0 unless some lane reaches into another block."""
    ranks = sectors = 0
    for lane in range(WARP_LANES):
        ranks |= (shared_lanes >> lane & 1) << (lanes[lane] >> RANK_SHIFT & MAX_CLUSTER_BLOCKS - 1)
    if not ranks & ~(1 << own_rank):
        return 0
    for lane in range(WARP_LANES):
        is_new = shared_lanes >> lane & 1 and lanes[lane] >> RANK_SHIFT & 0xFF != own_rank
        for earlier in range(lane if is_new else 0):
            if shared_lanes >> earlier & 1 and lanes[earlier] ^ lanes[lane] < SECTOR_BYTES:
                is_new = False
        sectors += 1 if is_new else 0
    return int(ranks | sectors << MAX_CLUSTER_BLOCKS)


@compiled
def _pack_lines(footprint: Footprint, sectors: int) -> int:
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
def _lowest_byte(line: Line) -> int:
    sector = lowest_bit(line.sectors)
    return int(sector * SECTOR_BYTES + lowest_bit(line.written[sector]))


@compiled
def _constant_access(footprint: Footprint, lanes: Table[int], enabled: int, first_line: int) -> int:
    """The constant cache serves one address at a time."""
    distinct = 0
    for lane in range(WARP_LANES):
        if enabled >> lane & 1:
            earlier = lane - 1
            while earlier >= 0 and not (enabled >> earlier & 1 and lanes[earlier] == lanes[lane]):
                earlier -= 1
            if earlier < 0:
                distinct += 1
                footprint.lines[0].number = first_line + (lanes[lane] & 0xFFFFFF) // CONSTANT_LINE_BYTES
    return 1 << LINES_SHIFT | distinct << WAVEFRONTS_SHIFT | (_SCATTERED if distinct > 1 else 0)


@inlined
def _line_word(source: Source, channel: BlockChannel, access: Access, line: Line) -> int:
    number = line.number & LINE_MASK
    is_plain = not access.is_constant and access.role != Role.ATOMIC and access.role != Role.REDUCTION
    if source.private_wave_blocks and is_plain and not is_local(number):
        number = private_line(number, _FIRST_WAVE_OWNER + channel.block // source.private_wave_blocks)
    word = number << LINE_SHIFT | line.sectors
    return int(word | written_words(line) if access.role == Role.STORE else word)

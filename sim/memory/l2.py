"""The sliced, write-back L2. Each slice is a server with a time of release."""

from cyclestack.base.jit import NONE, compiled, inlined, view
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit, remainder
from cyclestack.models.gpu import MAX_SLICES
from cyclestack.sim.clocking.units import TICKS
from cyclestack.sim.ledger.event_log import emit_early
from cyclestack.sim.ledger.events import L2_ATOMICS, L2_DIRTIED, L2_READ_HITS, L2_READ_MISSES, L2_WRITES
from cyclestack.sim.memory.backing import (
    completes_sectors,
    fetch,
    holding_ticks,
    is_supplied,
    supplied_ticks,
    write_back,
)
from cyclestack.sim.memory.coalescer import is_copy_read, join_or_queue, may_join
from cyclestack.sim.memory.crossbar import (
    FETCH_AND_UPDATE,
    FLUSH,
    MERGED_WRITE,
    READ,
    UPDATE,
    WRITE,
    Crossbar,
    Packet,
    reply,
)
from cyclestack.sim.memory.fills import await_fill, defer_reply, land_fills, look_at_fill, settle_fill
from cyclestack.sim.memory.hints import EVICTS_FIRST, with_neighbours
from cyclestack.sim.memory.l2_policies import OWN_PREFETCH, next_prefetch, start_prefetching, watched_way
from cyclestack.sim.memory.l2_state import L2, L2Way, partition_of, slice_of
from cyclestack.sim.memory.lines import SECTOR_MASK, words_touched
from cyclestack.sim.memory.other_sms import join_other_sms
from cyclestack.sim.memory.tags import is_full, look_up, retag_victim, take_victim
from cyclestack.traces.coalescing import SECTOR_BYTES, WORD_BYTES

_SECTOR_WORDS = SECTOR_BYTES // WORD_BYTES


@inlined
def answer(l2: L2, crossbar: Crossbar, request: Packet) -> None:
    """No answer falls within the quantum in which it becomes known."""
    if request.kind == MERGED_WRITE:
        _merge(l2, request)
        return
    if request.kind == FLUSH:  # a fence makes its trip once the stores before it are acknowledged
        done_ticks = max(request.cycle, view(crossbar.ports)[request.sm].last_acknowledgement) * TICKS
        missed, awaited = False, 0
    else:
        done_ticks, missed, awaited = serve(l2, request)
    trip_cycles = l2.latency_cycles + remainder(scramble(request.line + 7 * request.sm), l2.spread_cycles)
    if awaited:
        far_ticks = (partition_of(l2, request.sm) != request.home) * l2.far_latency_cycles * TICKS
        defer_reply(l2, request, awaited, done_ticks, far_ticks, trip_cycles)
    else:
        reply(crossbar, request, done_ticks // TICKS + trip_cycles, missed)
    land_fills(l2)
    if l2.is_watched and request.kind == READ:
        _prefetch(l2, request)


@compiled
def _prefetch(l2: L2, request: Packet) -> None:
    for index in range(start_prefetching(l2, request)):
        if next_prefetch(l2, request, index):
            _serve_at_home(l2, l2.prefetch, l2.prefetch.sectors)
            land_fills(l2)


@inlined
def serve(l2: L2, request: Packet) -> tuple[int, bool, int]:
    """Give the tick at which L2 has done, whether that waited for DRAM, and a transfer still to wait for."""
    sectors, near = request.sectors & SECTOR_MASK, partition_of(l2, request.sm)
    if near == request.home:
        return _serve_at_home(l2, request, sectors)
    # The near partition keeps a clean copy of what lives in the far one.
    number, instance, start, done = _enter_slice(l2, request, near, sectors)
    copy, far_ticks = view(l2.partitions[near].ways)[number], l2.far_latency_cycles * TICKS
    look_at_fill(l2, copy, request.cycle)
    missing = sectors & ~copy.valid if request.kind == READ else sectors
    copy.valid |= sectors
    if missing and request.kind == READ and is_supplied(l2.backing, request, False):
        _fill(l2, copy, missing, start, supplied_ticks(l2.backing, request) + far_ticks)
        missing = 0
    _count(l2, request, instance, start, sectors, missing)
    missed = _ready(l2, copy, sectors) > done + far_ticks
    if missing:
        far_done, missed, awaited = _serve_at_home(l2, request, missing)
        done = max(done, far_done + far_ticks)
        if request.kind == READ:
            _fill(l2, copy, missing, start, done)
        if awaited:
            await_fill(l2, near, number, awaited)
    if request.kind != READ:
        return done, missed, 0
    return max(done, _ready(l2, copy, sectors)), missed, _awaited(copy, sectors)


@inlined
def _serve_at_home(l2: L2, request: Packet, sectors: int) -> tuple[int, bool, int]:
    number, instance, start, done = _enter_slice(l2, request, request.home, sectors)
    way, ours = view(l2.partitions[request.home].ways)[number], not is_supplied(l2.backing, request, True)
    absent = 0 if request.kind == WRITE else sectors & ~way.valid
    if request.prefetcher == OWN_PREFETCH:
        way.prefetched |= absent
    else:
        _count(l2, request, instance, start, sectors, absent if ours else 0)
    if ours and request.kind != READ:
        dirtied = count_bits(sectors & ~way.dirty)
        emit_early(l2.events, L2_DIRTIED, instance, request.instruction, start // TICKS, dirtied)
        way.dirty |= sectors
    if request.kind == WRITE:
        _write_words(l2, request, way)
        return done, False, 0
    look_at_fill(l2, way, request.cycle)
    if absent and ours:
        absent = with_neighbours(absent, request.hints) & ~way.valid
    way.valid |= sectors | absent
    if absent:
        _fill(l2, way, absent, start, done if ours else supplied_ticks(l2.backing, request))
    if absent and ours:
        await_fill(l2, request.home, number, fetch(l2.backing, request, absent, way.awaited))
    if request.kind in (UPDATE, FETCH_AND_UPDATE):
        emit_early(l2.events, L2_ATOMICS, instance, request.instruction, start // TICKS, count_bits(sectors))
        settle_fill(l2, way, request.cycle)
        held = holding_ticks(l2.backing, request, 2 * number + request.home, l2.atomic_ticks)
        done = max(way.ready_ticks - l2.epoch_ticks, done) + held
        _fill(l2, way, SECTOR_MASK, start, done)
        return done, bool(absent and ours), 0
    ready = _ready(l2, way, sectors)
    return max(done, ready), bool(absent and ours) or ready > done, _awaited(way, sectors)


@inlined
def _fill(l2: L2, way: L2Way, sectors: int, now_ticks: int, ready_ticks: int) -> None:
    is_filling = way.awaited != 0 or way.ready_ticks > l2.epoch_ticks + now_ticks
    way.pending = sectors | (way.pending if is_filling else 0)
    way.ready_ticks = max(way.ready_ticks, l2.epoch_ticks + ready_ticks)


@inlined
def _ready(l2: L2, way: L2Way, sectors: int) -> int:
    """Give the tick from which valid sectors can be read, as far as that is known."""
    return way.ready_ticks - l2.epoch_ticks if sectors & way.pending else 0


@inlined
def _awaited(way: L2Way, sectors: int) -> int:
    return int(way.awaited) if sectors & way.pending else 0


@inlined
def _merge(l2: L2, request: Packet) -> None:
    home = l2.partitions[request.home]
    number = look_up(home.cache, view(home.ways), request.l2_place, request.line)
    if number != NONE:
        _write_words(l2, request, view(home.ways)[number])


@inlined
def _write_words(l2: L2, request: Packet, way: L2Way) -> None:
    """A sector is valid once a sector's worth of words has been written to it."""
    partial = request.sectors & SECTOR_MASK & ~way.valid
    while partial:
        sector = lowest_bit(partial)
        partial &= partial - 1
        way.written += words_touched(request.sectors, sector) << 8 * sector
        if completes_sectors(l2.backing, request) or way.written >> 8 * sector & 0xFF >= _SECTOR_WORDS:
            way.valid |= 1 << sector


@inlined
def _enter_slice(l2: L2, request: Packet, partition: int, sectors: int) -> tuple[int, int, int, int]:
    """Queue at the line's slice and find it a way. Give the way, the slice, and the start and end ticks.

    A copy engine's read reaches the far partition by a port of its own. One that joins another has no slice.
    """
    cache, ways = l2.partitions[partition].cache, view(l2.partitions[partition].ways)
    instance = port = slice_of(l2, request, partition)
    if l2.is_watched:
        number, is_new = watched_way(l2, request, partition, sectors)
    else:
        number = look_up(cache, ways, request.l2_place, request.line)
        is_new = number == NONE
        if is_new:
            is_passing = request.hints & EVICTS_FIRST and is_full(cache, request.l2_place)
            number = (
                retag_victim(cache, request.l2_place) if is_passing else take_victim(cache, request.l2_place)
            )
    packet_ticks = l2.packet_ticks if request.kind == READ else l2.write_packet_ticks
    busy_ticks = max(count_bits(sectors) * l2.slice_ticks, packet_ticks)
    is_near = partition == partition_of(l2, request.sm)
    if is_copy_read(request) and not is_near:
        port, busy_ticks = MAX_SLICES + instance, count_bits(sectors) * l2.fabric_ticks
    start = done = max(l2.port_free_ticks[port], request.cycle * TICKS)
    joined = NONE
    if is_near and start > request.cycle * TICKS and may_join(l2.coalescer, request):
        if l2.backing.others.hides_lines:
            joined = join_other_sms(l2.backing.others, request, partition == request.home, start)
        else:
            joined = join_or_queue(l2.coalescer, request, partition, start, is_new)
    if joined == NONE:
        l2.port_free_ticks[port] = start + busy_ticks
    else:
        instance, start, done = NONE, joined, joined
    if is_new:
        done = max(done, _evict(l2, request, ways[number]))
    return number, instance, start, done


@inlined
def _evict(l2: L2, request: Packet, way: L2Way) -> int:
    """Hand a way over to the request's line, and give the tick from which it is free."""
    free_ticks = write_back(l2.backing, request, way.line, way.dirty, way.valid) if way.dirty else 0
    way.line = request.line
    way.valid = way.dirty = way.pending = way.ready_ticks = way.written = way.awaited = way.prefetched = 0
    return free_ticks


@inlined
def _count(l2: L2, request: Packet, instance: int, ticks: int, sectors: int, missing: int) -> None:
    cycle, instruction = ticks // TICKS, request.instruction
    if instance == NONE:
        return
    if request.kind == READ:
        emit_early(l2.events, L2_READ_HITS, instance, instruction, cycle, count_bits(sectors & ~missing))
        emit_early(l2.events, L2_READ_MISSES, instance, instruction, cycle, count_bits(missing))
    else:
        emit_early(l2.events, L2_WRITES, instance, instruction, cycle, count_bits(sectors))

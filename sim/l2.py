"""The sliced, write-back L2. Each slice is a server with a time of release."""

from cyclestack.sim.cache import clear, expect_set, expect_way, find_set, look_up, replace, scramble, spread
from cyclestack.sim.causes import L2_MISS
from cyclestack.sim.dram import read_dram, write_dram
from cyclestack.sim.events import L2_DIRTIED, L2_READ_HITS, L2_READ_MISSES, L2_WRITES
from cyclestack.sim.ledger import emit_early
from cyclestack.sim.other_sms import arrival, contended_ticks, left_to_others
from cyclestack.sim.records import (
    BLOCK_DONE,
    FETCH_AND_UPDATE,
    FLUSH,
    MERGED_WRITE,
    NONE,
    READ,
    TICKS,
    UPDATE,
    WRITE,
)
from cyclestack.sim.returns import expect_reply, next_return, take_reply, time_returns
from cyclestack.sim.words import SECTOR_MASK, words_touched
from cyclestack.traces.coalescing import SECTOR_BYTES, SECTORS_PER_LINE, WORD_BYTES
from cyclestack.traces.intrinsics import count_bits
from cyclestack.traces.jit import Array, Record, compiled, entry_point, inlined

_LINES_PER_HOME = 32  # consecutive lines that belong to one partition
_SECTOR_WORDS = SECTOR_BYTES // WORD_BYTES
_NOTABLY_SHARED = TICKS // 100
_LOOK_AHEAD = 6  # requests


@entry_point
def serve_memory(machines: Array, sms: Array, ways: Array) -> None:
    """Answer a quantum's requests. No answer falls within the quantum."""
    machine = machines[0]
    for i in range(-2 * _LOOK_AHEAD, machine.mail_count):
        _look_ahead(machine, sms, ways, i)
        if i < 0:
            continue
        request = machine.mail[i]
        if request.kind == MERGED_WRITE:
            _merge(machine, ways, request)
        elif request.kind < BLOCK_DONE:
            _answer(machine, sms[request.sm].lsu, ways, request)
    for sm in sms:
        time_returns(sm.lsu)
        sm.lsu.next_cycle = min(sm.lsu.next_cycle, next_return(sm.lsu))


@compiled
def _look_ahead(machine: Record, sms: Array, ways: Array, served: int) -> None:
    """Have the host fetch the tags of a later request, and the ways of one whose tags are there by now."""
    caches, partitions = machine.memory.l2, machine.hardware.partitions
    if served + 2 * _LOOK_AHEAD < machine.mail_count:
        request = machine.mail[served + 2 * _LOOK_AHEAD]
        request.l2_set = find_set(caches[_home(machine, request.line)], machine.tags, request.line)
        expect_set(caches[request.sm % partitions], machine.tags, request.l2_set)
    if 0 <= served + _LOOK_AHEAD < machine.mail_count:
        request = machine.mail[served + _LOOK_AHEAD]
        expect_reply(sms[request.sm].lsu, request.slot)
        expect_way(caches[_home(machine, request.line)], machine.tags, ways, request.l2_set, request.line)
        expect_way(caches[request.sm % partitions], machine.tags, ways, request.l2_set, request.line)


@compiled
def _answer(machine: Record, lsu: Record, ways: Array, request: Record) -> None:
    if request.kind == FLUSH:  # a fence makes its trip once the stores before it are acknowledged
        done_ticks, missed = max(request.cycle, lsu.last_ack) * TICKS, False
    else:
        done_ticks, missed = _serve(machine, ways, request)
    distance = scramble(request.line + 7 * request.sm) % machine.hardware.l2_spread
    reply_at = done_ticks // TICKS + machine.hardware.l2_latency + distance
    if request.kind in (WRITE, UPDATE):
        lsu.store_acks[request.slot] = reply_at
        lsu.last_ack = max(lsu.last_ack, reply_at)
        lsu.next_cycle = min(lsu.next_cycle, reply_at)
    else:
        take_reply(lsu, request.slot, reply_at, missed)


@compiled
def _home(machine: Record, line: int) -> int:
    return int(scramble(line // _LINES_PER_HOME) % machine.hardware.partitions)


@compiled
def _serve(machine: Record, ways: Array, request: Record) -> tuple[int, bool]:
    """Give the tick at which L2 has done, and whether that waited for DRAM."""
    hardware, sectors = machine.hardware, request.sectors & SECTOR_MASK
    near, home = request.sm % hardware.partitions, _home(machine, request.line)
    if near == home:
        return _serve_at_home(machine, ways, request, home, sectors)
    # The near partition keeps a clean copy of what lives in the far one.
    number, instance, start, done = _enter_slice(machine, ways, request, near, sectors)
    copy, far_ticks = ways[number], hardware.far_latency * TICKS
    missing = sectors & ~copy.valid if request.kind == READ else sectors
    copy.valid |= sectors
    if missing and request.kind == READ and left_to_others(machine, request, hardware.partitions):
        _fill(copy, missing, start, arrival(machine, request, 0) + far_ticks)
        missing = 0
    _count(machine, request, instance, start, sectors, missing)
    missed = _ready(copy, sectors) > done + far_ticks
    if missing:
        far_done, missed = _serve_at_home(machine, ways, request, home, missing)
        done = max(done, far_done + far_ticks)
        if request.kind == READ:
            _fill(copy, missing, start, done)
    return max(done, _ready(copy, sectors)) if request.kind == READ else done, missed


@compiled
def _serve_at_home(
    machine: Record, ways: Array, request: Record, home: int, sectors: int
) -> tuple[int, bool]:
    number, instance, start, done = _enter_slice(machine, ways, request, home, sectors)
    way = ways[number]
    is_ideal = machine.hardware.ideal & L2_MISS != 0
    ours = not is_ideal and not left_to_others(machine, request, 1)
    absent = 0 if request.kind == WRITE or is_ideal else sectors & ~way.valid
    _count(machine, request, instance, start, sectors, absent if ours else 0)
    if ours and request.kind != READ:
        dirtied = count_bits(sectors & ~way.dirty)
        emit_early(machine, L2_DIRTIED, instance, request.instruction, start // TICKS, dirtied)
        way.dirty |= sectors
    if request.kind == WRITE:
        _write_words(machine, request, way)
        return done, False
    way.valid |= sectors
    if absent:
        read_ticks = max(done, read_dram(machine, request, request.line, absent)) if ours else 0
        _fill(way, absent, start, arrival(machine, request, read_ticks))
    if request.kind in (UPDATE, FETCH_AND_UPDATE):
        _fill(way, SECTOR_MASK, start, max(way.ready, done) + contended_ticks(machine, request, way))
        return way.ready, bool(absent and ours)
    return max(done, _ready(way, sectors)), _ready(way, sectors) > done


@inlined
def _fill(way: Record, sectors: int, now_ticks: int, ready_ticks: int) -> None:
    way.pending = sectors | (way.pending if way.ready > now_ticks else 0)
    way.ready = max(way.ready, ready_ticks)


@inlined
def _ready(way: Record, sectors: int) -> int:
    """Give the tick from which valid sectors can be read."""
    return int(way.ready) if sectors & way.pending else 0


@compiled
def _merge(machine: Record, ways: Array, request: Record) -> None:
    cache = machine.memory.l2[_home(machine, request.line)]
    number = look_up(cache, machine.tags, request.l2_set, request.line)
    if number != NONE:
        _write_words(machine, request, ways[number])


@compiled
def _write_words(machine: Record, request: Record, way: Record) -> None:
    """A sector is valid once a sector's worth of words has been written to it."""
    # Blocks that share the sectors they write are taken to complete them together.
    completed = machine.shared[request.instruction].fetched_ticks > _NOTABLY_SHARED
    for sector in range(SECTORS_PER_LINE):
        if (request.sectors & ~way.valid) >> sector & 1:
            way.written += words_touched(request.sectors, sector) << 8 * sector
            if completed or way.written >> 8 * sector & 0xFF >= _SECTOR_WORDS:
                way.valid |= 1 << sector


@compiled
def _enter_slice(
    machine: Record, ways: Array, request: Record, partition: int, sectors: int
) -> tuple[int, int, int, int]:
    """Queue at the line's slice and find it a way. Give the way, the slice, and the start and end ticks."""
    hardware, memory = machine.hardware, machine.memory
    cache = memory.l2[partition]
    instance = partition * hardware.slices_per_partition + spread(request.line, hardware.slices_per_partition)
    start = done = max(memory.slice_free_ticks[instance], request.cycle * TICKS)
    packet_ticks = hardware.packet_ticks * (1 if request.kind == READ else 2)
    memory.slice_free_ticks[instance] = start + max(count_bits(sectors) * hardware.slice_ticks, packet_ticks)
    number = look_up(cache, machine.tags, request.l2_set, request.line)
    if number == NONE:
        number, evicted = replace(cache, machine.tags, request.l2_set, request.line)
        victim = ways[number]
        if victim.dirty & ~victim.valid:  # DRAM takes whole sectors
            read_dram(machine, request, evicted, victim.dirty & ~victim.valid)
        if victim.dirty:
            done = max(done, write_dram(machine, request, evicted, victim.dirty))
        clear(victim)
    return number, instance, start, done


@compiled
def _count(machine: Record, request: Record, instance: int, ticks: int, sectors: int, missing: int) -> None:
    cycle, instruction = ticks // TICKS, request.instruction
    if request.kind == READ:
        emit_early(machine, L2_READ_HITS, instance, instruction, cycle, count_bits(sectors & ~missing))
        emit_early(machine, L2_READ_MISSES, instance, instruction, cycle, count_bits(missing))
    else:
        emit_early(machine, L2_WRITES, instance, instruction, cycle, count_bits(sectors))

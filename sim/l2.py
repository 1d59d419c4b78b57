"""The sliced, write-back L2. Each slice is a server with a time of release."""

from cyclestack.sim.cache import clear, expect_set, expect_way, find_set, look_up, replace, scramble, spread
from cyclestack.sim.causes import L2_MISS
from cyclestack.sim.dram import read_dram, write_dram
from cyclestack.sim.events import L2_DIRTIED, L2_READ_HITS, L2_READ_MISSES, L2_WRITES
from cyclestack.sim.ledger import emit_early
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
from cyclestack.traces.jit import Array, Record, compiled, entry_point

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
def _left_to_others(machine: Record, request: Record, partitions: int) -> bool:
    """In a sampled launch, other blocks bring a known share of the lines into one of so many partitions."""
    own = (TICKS - machine.code[request.instruction].fetched_by_others) * partitions
    return bool(scramble(request.line + 1) % TICKS >= own)


@compiled
def _serve(machine: Record, ways: Array, request: Record) -> tuple[int, bool]:
    """Give the tick at which L2 has done, and whether that waited for DRAM."""
    hardware, sectors = machine.hardware, request.sectors & SECTOR_MASK
    near, home = request.sm % hardware.partitions, _home(machine, request.line)
    if near == home:
        return _serve_at_home(machine, ways, request, home, sectors)
    # The near partition keeps a clean copy of what lives in the far one.
    number, instance, start, done = _enter_slice(machine, ways, request, near, sectors)
    copy = ways[number]
    missing = sectors
    if request.kind == READ:
        missing = 0 if _left_to_others(machine, request, hardware.partitions) else sectors & ~copy.valid
    copy.valid |= sectors
    _count(machine, request, instance, start, sectors, missing)
    missed = bool(copy.ready > done + hardware.far_latency * TICKS)
    if missing:
        far_done, missed = _serve_at_home(machine, ways, request, home, missing)
        done = max(done, far_done + hardware.far_latency * TICKS)
        if request.kind == READ:
            copy.ready = max(copy.ready, done)
    return max(done, copy.ready) if request.kind == READ else done, missed


@compiled
def _serve_at_home(
    machine: Record, ways: Array, request: Record, home: int, sectors: int
) -> tuple[int, bool]:
    number, instance, start, done = _enter_slice(machine, ways, request, home, sectors)
    way = ways[number]
    ours = not _left_to_others(machine, request, 1)
    if machine.hardware.ideal & L2_MISS:
        ours = False
    missing = sectors & ~way.valid if ours and request.kind != WRITE else 0
    _count(machine, request, instance, start, sectors, missing)
    if ours and request.kind != READ:
        emit_early(
            machine,
            L2_DIRTIED,
            instance,
            request.instruction,
            start // TICKS,
            count_bits(sectors & ~way.dirty),
        )
        way.dirty |= sectors
    if request.kind == WRITE:
        _write_words(machine, request, way)
        return done, False
    way.valid |= sectors
    if missing:
        way.ready = max(way.ready, done, read_dram(machine, request, request.line, missing))
    if request.kind in (UPDATE, FETCH_AND_UPDATE):
        contention_ticks = machine.code[request.instruction].contention_ticks
        way.ready = max(way.ready, done) + machine.hardware.atomic_ticks * contention_ticks // TICKS
        return way.ready, missing != 0
    return max(done, way.ready), way.ready > done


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
    completed = machine.code[request.instruction].fetched_by_others > _NOTABLY_SHARED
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

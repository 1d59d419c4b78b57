"""The sliced, write-back L2 and DRAM behind it. Slices and channels are servers with a time of release."""

from cyclestack.sim.cache import install, look_up, pick_victim, scramble, spread
from cyclestack.sim.events import DRAM_READS, DRAM_WRITES, L2_READ_HITS, L2_READ_MISSES, L2_WRITES
from cyclestack.sim.ledger import emit
from cyclestack.sim.records import BLOCK_DONE, FETCH_AND_UPDATE, FLUSH, NONE, READ, TICKS, UPDATE, WRITE
from cyclestack.traces.coalescing import count_bits
from cyclestack.traces.jit import Array, Record, compiled, entry_point

_LINES_PER_STRIPE = 4  # consecutive lines in one DRAM channel
_LINES_PER_HOME = 32  # consecutive lines that belong to one L2 partition


@entry_point
def serve_memory(machines: Array, sms: Array, ways: Array) -> None:
    """Answer a quantum's requests. No answer falls within the quantum."""
    machine = machines[0]
    for i in range(machine.mail_count):
        request = machine.mail[i]
        if request.kind >= BLOCK_DONE:
            continue
        lsu = sms[request.sm].lsu
        done_ticks, missed = request.cycle * TICKS, False
        if request.kind != FLUSH:
            done_ticks, missed = _serve(machine, ways, request)
        reply_at = done_ticks // TICKS + machine.hardware.l2_latency
        if request.kind == WRITE or request.kind == UPDATE:
            lsu.store_acks[request.slot] = reply_at
        else:
            lsu.returns[request.slot].reply_at = reply_at
            lsu.returns[request.slot].missed_l2 = missed
        lsu.next_cycle = min(lsu.next_cycle, reply_at)


@compiled
def _serve(machine: Record, ways: Array, request: Record) -> tuple[int, bool]:
    """Give the tick at which L2 has done, and whether that waited for DRAM."""
    hardware = machine.hardware
    near = request.sm % hardware.partitions
    home = scramble(request.line // _LINES_PER_HOME) % hardware.partitions
    if near == home:
        return _serve_at_home(machine, ways, request, home, request.sectors)
    # The near partition keeps a clean copy of what lives in the far one.
    number, instance, start, done = _enter_slice(machine, ways, request, near, request.sectors)
    copy = ways[number]
    missing = request.sectors & ~copy.valid if request.kind == READ else request.sectors
    _count(machine, request, instance, start, request.sectors, missing)
    missed = bool(copy.ready > done + hardware.far_latency * TICKS)
    if missing:
        copy.valid |= missing
        far_done, missed = _serve_at_home(machine, ways, request, home, missing)
        done = max(done, far_done + hardware.far_latency * TICKS)
        if request.kind == READ:
            copy.ready = max(copy.ready, done)
    return max(done, copy.ready), missed


@compiled
def _serve_at_home(
    machine: Record, ways: Array, request: Record, home: int, sectors: int
) -> tuple[int, bool]:
    static = machine.code[request.instruction]
    number, instance, start, done = _enter_slice(machine, ways, request, home, sectors)
    way = ways[number]
    missing = 0 if request.kind == WRITE else sectors & ~way.valid
    way.valid |= sectors
    # When only some SMs are simulated, blocks on the others have fetched a known share of the lines.
    if missing and scramble(request.line + 1) % TICKS < static.fetched_by_others:
        missing = 0
    _count(machine, request, instance, start, sectors, missing)
    if missing:
        fetched = _transfer(machine, request, request.line, missing, 0)
        way.ready = max(way.ready, max(done, fetched) + machine.hardware.dram_latency * TICKS)
    if request.kind != READ:
        way.dirty |= sectors
    if request.kind == WRITE:
        return done, False
    if request.kind == UPDATE or request.kind == FETCH_AND_UPDATE:
        way.ready = max(way.ready, done) + machine.hardware.atomic_ticks * static.contention_ticks // TICKS
        return way.ready, missing != 0
    return max(done, way.ready), way.ready > done


@compiled
def _enter_slice(
    machine: Record, ways: Array, request: Record, partition: int, sectors: int
) -> tuple[int, int, int, int]:
    """Queue at the line's slice and find it a way. Give the way, the slice, and the start and end ticks."""
    hardware, memory = machine.hardware, machine.memory
    cache = memory.l2[partition]
    cache_set = spread(request.line, cache.sets)
    instance = partition * hardware.slices_per_partition + spread(request.line, hardware.slices_per_partition)
    start = done = max(memory.slice_free_ticks[instance], request.cycle * TICKS)
    packet_ticks = hardware.packet_ticks * (1 if request.kind == READ else 2)
    memory.slice_free_ticks[instance] = start + max(count_bits(sectors) * hardware.slice_ticks, packet_ticks)
    number = look_up(cache, ways, cache_set, request.line)
    if number == NONE:
        number = pick_victim(cache, ways, cache_set)
        victim = ways[number]
        if victim.dirty:
            done = max(done, _transfer(machine, request, victim.tag - 1, victim.dirty, 1))
        install(cache, victim, request.line)
    return number, instance, start, done


@compiled
def _count(machine: Record, request: Record, instance: int, ticks: int, sectors: int, missing: int) -> None:
    cycle, instruction = ticks // TICKS, request.instruction
    if request.kind == READ:
        emit(machine, L2_READ_HITS, instance, instruction, cycle, count_bits(sectors & ~missing))
        emit(machine, L2_READ_MISSES, instance, instruction, cycle, count_bits(missing))
    else:
        emit(machine, L2_WRITES, instance, instruction, cycle, count_bits(sectors))


@compiled
def _transfer(machine: Record, request: Record, line: int, sectors: int, writing: int) -> int:
    """Move sectors over the line's DRAM channel, and give the tick at which that starts."""
    hardware, memory = machine.hardware, machine.memory
    channel = spread(line // _LINES_PER_STRIPE, hardware.channels)
    start = int(max(memory.channel_free_ticks[channel], request.cycle * TICKS))
    count = count_bits(sectors)
    busy = max(count, hardware.burst_sectors) * (
        hardware.dram_write_ticks if writing else hardware.dram_read_ticks
    )
    if writing and not memory.channel_writing[channel]:
        busy += hardware.turnaround_ticks
    memory.channel_writing[channel] = writing
    memory.channel_free_ticks[channel] = start + busy
    emit(machine, DRAM_WRITES if writing else DRAM_READS, channel, request.instruction, start // TICKS, count)
    return start

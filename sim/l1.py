"""The tag stage of the sectored, write-through L1, and its port to L2."""

from cyclestack.models.gpu import LINE_BYTES, MAX_PENDING_LINES
from cyclestack.sim.cache import install, look_up, pick_victim, spread
from cyclestack.sim.decode import ATOMIC, COMMIT, FENCE_GPU, LOAD, REDUCE, STORE
from cyclestack.sim.events import L1_SECTOR_HITS, L1_SECTOR_MISSES
from cyclestack.sim.feed import LINE_SHIFT
from cyclestack.sim.ledger import emit
from cyclestack.sim.mail import send
from cyclestack.sim.records import (
    FETCH_AND_UPDATE,
    MAX_WARPS,
    NEVER,
    NONE,
    QUEUE_LINE_SLOTS,
    READ,
    RETURN_SLOTS,
    TICKS,
    UPDATE,
    WRITE,
)
from cyclestack.traces.coalescing import count_bits
from cyclestack.traces.jit import Array, Record, compiled
from cyclestack.traces.trace import LOCAL_WINDOW, WINDOW_BYTES

_PORT_BACKLOG_CYCLES = 16
_FIRST_LOCAL_LINE = LOCAL_WINDOW // LINE_BYTES
_WINDOW_LINES = WINDOW_BYTES // LINE_BYTES
_FRAMES_LINE = 1 << 44  # beyond every global line
_FRAME_LINES = (1 << 17) + 37  # 512 KiB a thread


@compiled
def blocked_until(machine: Record, sm: Record, now: int) -> int:
    """Give the cycle from which the current op has the port and the credit for its next line."""
    lsu, hardware = sm.lsu, machine.hardware
    op = sm.ops[lsu.op]
    action = machine.code[op.instruction].action
    if not op.lines and action != COMMIT and action != FENCE_GPU:
        return now
    free = lsu.request_free_ticks // TICKS - _PORT_BACKLOG_CYCLES
    if action != STORE and action != REDUCE:
        return NEVER if lsu.returns_tail - lsu.returns_head >= hardware.pending_lines else int(free)
    if lsu.stores_sent >= hardware.pending_stores:
        free = max(free, lsu.store_acks[(lsu.stores_sent - hardware.pending_stores) % MAX_PENDING_LINES])
    return int(free)


@compiled
def access_line(machine: Record, sm: Record, ways: Array, op: Record, now: int) -> None:
    lsu = sm.lsu
    scheduler = sm.schedulers[sm.warps[op.warp].scheduler]
    word = scheduler.queue_lines[(op.first_line + lsu.line) % QUEUE_LINE_SLOTS]
    line, sectors = word >> LINE_SHIFT, word & (1 << LINE_SHIFT) - 1
    if 0 <= line - _FIRST_LOCAL_LINE < _WINDOW_LINES:
        # Each warp slot has a frame of its own, which the next warp there takes over.
        line += _FRAMES_LINE - _FIRST_LOCAL_LINE + (sm.index * MAX_WARPS + op.warp) * _FRAME_LINES
    action = machine.code[op.instruction].action
    if action == LOAD:
        hits = _load(machine, sm, ways, op, line, sectors, now)
    elif action == STORE:
        hits = _store(machine, sm, ways, op, line, sectors, now)
    else:
        hits = 0
        _update(machine, sm, op, line, sectors, now)
        # Lanes that name the same word go to L2 one after the other.
        lsu.packets += 1
        if lsu.packets * op.lines < op.wavefronts:
            return
    lsu.line += 1
    lsu.packets = 0
    emit(machine, L1_SECTOR_HITS, sm.index, op.instruction, now, count_bits(hits))
    emit(machine, L1_SECTOR_MISSES, sm.index, op.instruction, now, count_bits(sectors & ~hits))


@compiled
def _find_or_install(cache: Record, ways: Array, line: int) -> int:
    cache_set = spread(line, cache.sets)
    way = look_up(cache, ways, cache_set, line)
    if way == NONE:
        way = pick_victim(cache, ways, cache_set)
        install(cache, ways[way], line)
    return way


@compiled
def _load(machine: Record, sm: Record, ways: Array, op: Record, line: int, sectors: int, now: int) -> int:
    lsu = sm.lsu
    missing = sectors
    if not machine.code[op.instruction].bypasses_l1:
        way = ways[_find_or_install(lsu.l1, ways, line)]
        missing &= ~way.valid
        way.valid |= missing
        if missing:
            way.ready = lsu.returns_tail + 1  # in entries returned, since they return in order
        elif way.ready > lsu.returns_head:
            await_line(sm, op, now, 0, way.ready - 1)
    if missing:
        _use_port(machine, lsu, 1, now)
        send(sm, READ, await_line(sm, op, NEVER, count_bits(missing), NONE), line, missing, op.instruction)
    return sectors & ~missing


@compiled
def _store(machine: Record, sm: Record, ways: Array, op: Record, line: int, sectors: int, now: int) -> int:
    way = ways[_find_or_install(sm.lsu.l1, ways, line)]
    hits = sectors if way.valid else 0
    way.valid |= sectors
    _use_port(machine, sm.lsu, max(count_bits(sectors), 2), now)
    send(sm, WRITE, _take_store_credit(sm.lsu), line, sectors, op.instruction)
    return hits


@compiled
def _update(machine: Record, sm: Record, op: Record, line: int, sectors: int, now: int) -> None:
    """L2 performs global atomics."""
    _use_port(machine, sm.lsu, max(count_bits(sectors), 2), now)
    if machine.code[op.instruction].action == ATOMIC:
        slot = await_line(sm, op, NEVER, count_bits(sectors), NONE)
        send(sm, FETCH_AND_UPDATE, slot, line, sectors, op.instruction)
    else:
        send(sm, UPDATE, _take_store_credit(sm.lsu), line, sectors, op.instruction)


@compiled
def _use_port(machine: Record, lsu: Record, flits: int, now: int) -> None:
    lsu.request_free_ticks = max(lsu.request_free_ticks, now * TICKS) + flits * machine.hardware.request_ticks


@compiled
def _take_store_credit(lsu: Record) -> int:
    slot = int(lsu.stores_sent % MAX_PENDING_LINES)
    lsu.stores_sent += 1
    lsu.store_acks[slot] = NEVER
    return slot


@compiled
def await_line(sm: Record, op: Record, reply_at: int, sectors: int, behind: int) -> int:
    """Queue an entry that `op` waits for, and give its slot. `behind` is the entry that brings its data."""
    lsu = sm.lsu
    slot = int(lsu.returns_tail % RETURN_SLOTS)
    lsu.returns_tail += 1
    entry = lsu.returns[slot]
    entry.op, entry.reply_at, entry.sectors, entry.behind = op.op, reply_at, sectors, behind
    entry.missed_l2 = 0
    op.lines_awaited += 1
    return slot

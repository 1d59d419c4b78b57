"""The tag stage of the sectored, write-through L1, and its port to L2."""

from cyclestack.isa.sizes import LINE_BYTES
from cyclestack.models.gpu import MAX_PENDING_LINES
from cyclestack.sim.cache import expect_way, find_or_install, find_set
from cyclestack.sim.decode import ATOMIC, COMMIT, FENCE_GPU, LOAD, REDUCE, STORE
from cyclestack.sim.events import L1_SECTOR_HITS, L1_SECTOR_MISSES
from cyclestack.sim.ledger import emit
from cyclestack.sim.mail import send
from cyclestack.sim.other_sms import sign_request
from cyclestack.sim.records import (
    FETCH_AND_UPDATE,
    IN_L1_AND_L2,
    MAX_WARPS,
    MERGED_WRITE,
    NEVER,
    NONE,
    QUEUE_SLOTS,
    READ,
    TICKS,
    UPDATE,
    WRITE,
)
from cyclestack.sim.returns import await_line, has_credit, is_pending
from cyclestack.sim.words import LINE_SHIFT, SECTOR_MASK
from cyclestack.traces.intrinsics import count_bits
from cyclestack.traces.jit import Array, Record, compiled, inlined
from cyclestack.traces.trace import LOCAL_WINDOW, WINDOW_BYTES

_FIRST_LOCAL_LINE = LOCAL_WINDOW // LINE_BYTES
_WINDOW_LINES = WINDOW_BYTES // LINE_BYTES
_FRAMES_LINE = 1 << 46  # beyond every global line, salted or not
_FRAME_LINES = (1 << 17) + 37  # 512 KiB a thread


@compiled
def blocked_until(machine: Record, sm: Record, now: int) -> int:
    """Give the cycle from which the current op has the port and the credit for its next line."""
    lsu, hardware = sm.lsu, machine.hardware
    op = sm.ops[lsu.op]
    action = op.action
    if not op.lines and action != COMMIT and action != FENCE_GPU:
        return now
    free = lsu.request_free_ticks // TICKS - hardware.port_queue
    if action != STORE and action != REDUCE:
        return int(free) if has_credit(machine, lsu) else NEVER
    if lsu.stores_sent >= hardware.pending_stores:
        free = max(free, lsu.store_acks[(lsu.stores_sent - hardware.pending_stores) % MAX_PENDING_LINES])
    return int(free)


@inlined
def _lines_of(machine: Record, sm: Record, op: Record, word: int) -> tuple[int, int]:
    """Give the numbers under which L1 and L2 know the line of a line word."""
    line = word >> LINE_SHIFT
    if 0 <= line - _FIRST_LOCAL_LINE < _WINDOW_LINES:
        # Each warp slot has a frame of its own, which the next warp there takes over.
        line += _FRAMES_LINE + (sm.index * MAX_WARPS + op.warp) * _FRAME_LINES - _FIRST_LOCAL_LINE
    elif machine.hardware.private_lines and op.action <= STORE:
        salted = line ^ sm.warps[op.warp].salt
        return salted if machine.hardware.private_lines == IN_L1_AND_L2 else line, salted
    return line, line


@inlined
def queued_line(machine: Record, scheduler: Record, op: Record, index: int) -> Record:
    return scheduler.queue_lines[(op.first_line + index) & machine.hardware.queue_line_mask]


@inlined
def find_sets(machine: Record, sm: Record, scheduler: Record, op: Record) -> None:
    for index in range(op.lines):
        queued = queued_line(machine, scheduler, op, index)
        queued.l1_set = find_set(sm.lsu.l1, machine.tags, _lines_of(machine, sm, op, queued.word)[0])


@compiled
def expect_ways(machine: Record, sm: Record, scheduler: Record, ways: Array) -> None:
    """Have the host fetch the ways that the op at the head of a queue will need."""
    op = sm.ops[scheduler.queue[scheduler.queue_head % QUEUE_SLOTS]]
    lines, op.expected = 0 if op.expected else op.lines, 1
    for index in range(lines):
        queued = queued_line(machine, scheduler, op, index)
        expect_way(sm.lsu.l1, machine.tags, ways, queued.l1_set, _lines_of(machine, sm, op, queued.word)[0])


@compiled
def access_line(machine: Record, sm: Record, ways: Array, op: Record, now: int) -> None:
    lsu = sm.lsu
    queued = queued_line(machine, sm.schedulers[lsu.turn], op, lsu.line)
    word = queued.word
    line, l2_line = _lines_of(machine, sm, op, word)
    if op.action == LOAD and machine.code[op.instruction].bypasses_l1:
        hits = 0
        _read(machine, sm, op, l2_line, word & SECTOR_MASK, now)
    elif op.action == LOAD or op.action == STORE:
        way = ways[find_or_install(lsu.l1, machine.tags, ways, queued.l1_set, line)]
        if op.action == LOAD:
            hits = _load(machine, sm, way, op, l2_line, word & SECTOR_MASK, now)
        else:
            hits = _store(machine, sm, way, op, l2_line, word & (1 << LINE_SHIFT) - 1, now)
    else:
        hits = 0
        _update(machine, sm, op, l2_line, word & SECTOR_MASK, now)
        # Lanes that name the same word go to L2 one after the other.
        lsu.packets += 1
        if lsu.packets * op.lines < op.wavefronts:
            return
    lsu.line += 1
    lsu.packets = 0
    emit(machine, L1_SECTOR_HITS, sm.index, op.instruction, now, count_bits(hits))
    emit(machine, L1_SECTOR_MISSES, sm.index, op.instruction, now, count_bits(word & SECTOR_MASK & ~hits))


@compiled
def _load(machine: Record, sm: Record, way: Record, op: Record, l2_line: int, sectors: int, now: int) -> int:
    missing = sectors & ~way.valid
    way.valid |= missing
    if missing:
        way.pending = missing | (way.pending if is_pending(sm.lsu, way.ready) else 0)
        way.ready = _read(machine, sm, op, l2_line, missing, now)
    elif sectors & way.pending and is_pending(sm.lsu, way.ready):
        await_line(machine, sm, op, now, 0, way.ready)
    else:
        way.pending &= ~sectors
    return int(sectors & ~missing)


@compiled
def _read(machine: Record, sm: Record, op: Record, l2_line: int, sectors: int, now: int) -> int:
    _use_port(machine, sm.lsu, 1, now)
    ticket = await_line(machine, sm, op, NEVER, count_bits(sectors), NONE)
    sign_request(machine, sm, op, send(sm, READ, ticket, l2_line, sectors, op.instruction))
    return ticket


@compiled
def _store(machine: Record, sm: Record, way: Record, op: Record, l2_line: int, touched: int, now: int) -> int:
    """`touched` is the low part of a line word. A store can join an unsent one to the same sectors."""
    sectors = touched & SECTOR_MASK
    hits = sectors if way.valid else 0
    way.valid |= sectors
    if now < way.written and not sectors & ~way.dirty:
        send(sm, MERGED_WRITE, NONE, l2_line, touched, op.instruction)
    else:
        _use_port(machine, sm.lsu, max(count_bits(sectors), 2), now)
        way.dirty, way.written = sectors, sm.lsu.request_free_ticks // TICKS + machine.hardware.store_merge
        send(sm, WRITE, _take_store_credit(sm.lsu), l2_line, touched, op.instruction)
    return hits


@compiled
def _update(machine: Record, sm: Record, op: Record, line: int, sectors: int, now: int) -> None:
    """L2 performs global atomics."""
    _use_port(machine, sm.lsu, max(count_bits(sectors), 2), now)
    if op.action == ATOMIC:
        ticket = await_line(machine, sm, op, NEVER, count_bits(sectors), NONE)
        request = send(sm, FETCH_AND_UPDATE, ticket, line, sectors, op.instruction)
    else:
        request = send(sm, UPDATE, _take_store_credit(sm.lsu), line, sectors, op.instruction)
    sign_request(machine, sm, op, request)


@compiled
def _use_port(machine: Record, lsu: Record, flits: int, now: int) -> None:
    lsu.request_free_ticks = max(lsu.request_free_ticks, now * TICKS) + flits * machine.hardware.request_ticks


@compiled
def _take_store_credit(lsu: Record) -> int:
    slot = int(lsu.stores_sent % MAX_PENDING_LINES)
    lsu.stores_sent += 1
    lsu.store_acks[slot] = NEVER
    return slot

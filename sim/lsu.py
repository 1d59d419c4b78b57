"""The load-store unit: one in-order path for shared, global and local accesses, barriers and fences.

Loads that miss wait aside. When the credits for them or for stores
run out, everything behind waits, which is what fills the schedulers' queues.
"""

from cyclestack.models.gpu import MAX_SCHEDULERS
from cyclestack.sim.barrier import arrive
from cyclestack.sim.causes import L1_MISS, L2_MISS
from cyclestack.sim.decode import (
    BARRIER_ARRIVE,
    BARRIER_SYNC,
    COMMIT,
    FENCE_BLOCK,
    FENCE_GPU,
    GLOBAL_QUEUE,
    REDUCE,
    STORE,
)
from cyclestack.sim.events import BARRIER_ARRIVALS, L1_REQUESTS, SHARED_WAVEFRONTS
from cyclestack.sim.l1 import access_line, blocked_until, expect_ways, find_sets
from cyclestack.sim.ledger import emit, post
from cyclestack.sim.mail import send
from cyclestack.sim.records import FLUSH, NEVER, NONE, QUEUE_SLOTS, TICKS
from cyclestack.sim.returns import await_line, next_return, take_return
from cyclestack.sim.scoreboard import resolve_scoreboard, wake
from cyclestack.sim.warp import EXITING
from cyclestack.traces.intrinsics import lowest_bit
from cyclestack.traces.jit import Array, Record, compiled, inlined

_LINES_PER_CYCLE = 4
_DATA_BACKLOG_CYCLES = 8  # how far the front may run ahead of the data banks
_OPERAND_RELEASE_CYCLES = 7
_PIPELINE_CYCLES = 3  # of a hit's latency, spent before the data banks are done


@compiled
def step_lsu(machine: Record, sm: Record, ways: Array, now: int) -> None:
    lsu = sm.lsu
    _return_lines(machine, sm, now)
    if lsu.op == NONE and lsu.front_free <= now:
        _take_op(machine, sm, ways, now)
    if lsu.op != NONE and lsu.front_free <= now:
        _work_on_op(machine, sm, ways, now)
    if lsu.op == NONE:
        front_due = max(lsu.front_free, _next_op_due(lsu))
    else:
        front_due = max(lsu.front_free, blocked_until(machine, sm, now + 1))
    lsu.next_cycle = max(min(next_return(lsu), front_due), now + 1)


@compiled
def _next_op_due(lsu: Record) -> int:
    due = NEVER
    for number in range(MAX_SCHEDULERS):
        due = min(due, lsu.head_due[number])
    return due


@inlined
def _next_in_turn(due: int, last: int) -> int:
    later = due & -2 << last
    return lowest_bit(later if later else due)


@compiled
def _take_op(machine: Record, sm: Record, ways: Array, now: int) -> None:
    """Take the head of one scheduler's queue, in turn."""
    lsu, due = sm.lsu, 0
    for number in range(MAX_SCHEDULERS):
        due |= int(lsu.head_due[number] <= now) << number
    if not due:
        return
    lsu.turn, lsu.line, lsu.packets = _next_in_turn(due, lsu.turn), 0, 0
    scheduler = sm.schedulers[lsu.turn]
    expect_ways(machine, sm, sm.schedulers[_next_in_turn(due, lsu.turn)], ways)
    lsu.op = scheduler.queue[scheduler.queue_head % QUEUE_SLOTS]
    op = sm.ops[lsu.op]
    op.op = lsu.op
    scheduler.lines_head += op.lines
    static = machine.code[op.instruction]
    scheduler.global_queued -= static.queue == GLOBAL_QUEUE
    _move_queue_on(machine, sm, scheduler, now)
    resolve_scoreboard(machine, sm, sm.warps[op.warp], static.read_barrier, now + _OPERAND_RELEASE_CYCLES, op)
    emit(machine, L1_REQUESTS, sm.index, op.instruction, now, min(op.lines, 1))
    emit(machine, SHARED_WAVEFRONTS, sm.index, op.instruction, now, op.shared_wavefronts)


@compiled
def lead_queue(machine: Record, sm: Record, scheduler: Record, op: Record) -> None:
    """Call when an op has come to the head of its scheduler's queue."""
    sm.lsu.head_due[scheduler.number] = max(sm.lsu.queue_free[scheduler.number], op.due)
    find_sets(machine, sm, scheduler, op)


@compiled
def _move_queue_on(machine: Record, sm: Record, scheduler: Record, now: int) -> None:
    lsu, number = sm.lsu, scheduler.number
    scheduler.queue_head += 1
    lsu.queue_free[number], lsu.head_due[number] = now + machine.hardware.queue_interval, NEVER
    if scheduler.queue_head < scheduler.queue_tail:
        lead_queue(machine, sm, scheduler, sm.ops[scheduler.queue[scheduler.queue_head % QUEUE_SLOTS]])
    if scheduler.awaits_queue:
        sm.next_steps[number] = now


@compiled
def _work_on_op(machine: Record, sm: Record, ways: Array, now: int) -> None:
    lsu = sm.lsu
    op = sm.ops[lsu.op]
    for _ in range(_LINES_PER_CYCLE):
        if blocked_until(machine, sm, now) > now:
            return
        if lsu.line < op.lines:
            access_line(machine, sm, ways, op, now)
        if lsu.line == op.lines:
            break
    if lsu.line < op.lines:
        lsu.front_free = now + 1
        return
    if op.action == COMMIT:
        await_line(machine, sm, op, now, 0, NONE)
    elif op.action == FENCE_GPU:
        send(sm, FLUSH, await_line(machine, sm, op, NEVER, 0, NONE), 0, 0, op.instruction)
    elif BARRIER_SYNC <= op.action <= BARRIER_ARRIVE:
        emit(machine, BARRIER_ARRIVALS, sm.index, op.instruction, now, 1)
        arrive(machine, sm, sm.warps[op.warp], machine.code[op.instruction], now)
    lsu.op = NONE
    if not op.lines_awaited:
        _complete(machine, sm, op, now)
    lsu.front_free = max(
        now + machine.hardware.lsu_interval, lsu.data_free_ticks // TICKS - _DATA_BACKLOG_CYCLES
    )


@compiled
def _return_lines(machine: Record, sm: Record, now: int) -> None:
    lsu = sm.lsu
    while next_return(lsu) <= now:
        entry = take_return(lsu)
        lsu.reply_free_ticks = (
            max(lsu.reply_free_ticks, now * TICKS) + entry.sectors * machine.hardware.reply_ticks
        )
        op = sm.ops[entry.op]
        if op.action != FENCE_GPU:
            op.signature |= L1_MISS | (L2_MISS if entry.missed_l2 else 0)
        op.lines_awaited -= 1
        if not op.lines_awaited and entry.op != lsu.op:
            _complete(machine, sm, op, now)


@compiled
def _complete(machine: Record, sm: Record, op: Record, now: int) -> None:
    """Pass through the data banks. The op's signature is now final."""
    lsu, hardware, warp = sm.lsu, machine.hardware, sm.warps[op.warp]
    static = machine.code[op.instruction]
    busy_ticks = max(op.wavefronts + op.shared_wavefronts, 1) * hardware.wavefront_ticks
    busy_ticks = max(busy_ticks, min(op.wavefronts, static.loaded_words) * hardware.write_back_ticks)
    lsu.data_free_ticks = max(lsu.data_free_ticks, now * TICKS) + busy_ticks
    latency = hardware.l1_latency if op.lines else hardware.shared_latency
    done = (lsu.data_free_ticks - hardware.wavefront_ticks) // TICKS + 1 + latency - _PIPELINE_CYCLES
    number, op.op = op.op, NONE
    for i in range(op.debt_count):
        post(machine, warp, op.instruction, op.signature, op.debts[i])
    _finalise(warp.previous, number, op)
    if static.read_barrier != NONE:
        _finalise(warp.scoreboards[static.read_barrier].blame, number, op)
    resolve_scoreboard(machine, sm, warp, static.write_barrier, done, op)
    if static.action >= FENCE_BLOCK:
        warp.hold_end = done
    if static.action == STORE or static.action == REDUCE or done > warp.drain_end:
        warp.drain_end = max(warp.drain_end, done)
        warp.last_op.instruction, warp.last_op.signature = op.instruction, op.signature
    warp.ops_under_way -= 1
    if static.action >= FENCE_BLOCK or warp.phase == EXITING:
        wake(sm, warp, done)
    lsu.free_ops[lsu.free_op_count] = number
    lsu.free_op_count += 1


@compiled
def _finalise(blame: Record, number: int, op: Record) -> None:
    if blame.op == number:
        blame.op, blame.signature = NONE, op.signature

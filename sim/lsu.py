"""The load-store unit: one in-order path for shared, global and local accesses, barriers and fences.

Loads that miss wait aside. When the credits for them or for stores
run out, everything behind waits, which is what fills the schedulers' queues.
"""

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
from cyclestack.sim.l1 import access_line, blocked_until
from cyclestack.sim.ledger import emit, post
from cyclestack.sim.mail import send
from cyclestack.sim.records import FLUSH, NEVER, NONE, QUEUE_SLOTS, TICKS
from cyclestack.sim.returns import await_line, next_return, take_return
from cyclestack.sim.scoreboard import resolve_scoreboard, wake
from cyclestack.sim.warp import EXITING, READY
from cyclestack.traces.jit import Array, Record, compiled

_LINES_PER_CYCLE = 4
_DATA_BACKLOG_CYCLES = 8  # how far the front may run ahead of the data banks
_OPERAND_RELEASE_CYCLES = 7
_PIPELINE_CYCLES = 3  # of a hit's latency, spent before the data banks are done


@compiled
def step_lsu(machine: Record, sm: Record, ways: Array, now: int) -> None:
    lsu = sm.lsu
    _return_lines(machine, sm, now)
    if lsu.op == NONE and lsu.front_free <= now:
        _take_op(machine, sm, now)
    if lsu.op != NONE and lsu.front_free <= now:
        _work_on_op(machine, sm, ways, now)
    if lsu.op == NONE:
        front_due = max(lsu.front_free, _next_op_due(machine, sm))
    else:
        front_due = max(lsu.front_free, blocked_until(machine, sm, now + 1))
    lsu.next_cycle = max(min(next_return(lsu), front_due), now + 1)


@compiled
def _head_due(sm: Record, scheduler: Record) -> int:
    if scheduler.queue_head == scheduler.queue_tail:
        return NEVER
    return int(max(scheduler.queue_free, sm.ops[scheduler.queue[scheduler.queue_head % QUEUE_SLOTS]].due))


@compiled
def _next_op_due(machine: Record, sm: Record) -> int:
    due = NEVER
    for number in range(machine.hardware.schedulers):
        due = min(due, _head_due(sm, sm.schedulers[number]))
    return due


@compiled
def _take_op(machine: Record, sm: Record, now: int) -> None:
    """Take the head of one scheduler's queue, in turn."""
    lsu, hardware = sm.lsu, machine.hardware
    number = lsu.turn
    for _ in range(hardware.schedulers):
        number = number + 1 if number + 1 < hardware.schedulers else 0
        scheduler = sm.schedulers[number]
        if _head_due(sm, scheduler) <= now:
            lsu.turn, lsu.line, lsu.packets = number, 0, 0
            lsu.op = scheduler.queue[scheduler.queue_head % QUEUE_SLOTS]
            op = sm.ops[lsu.op]
            op.op = lsu.op
            static = machine.code[op.instruction]
            scheduler.queue_head += 1
            scheduler.global_queued -= static.queue == GLOBAL_QUEUE
            scheduler.queue_free = now + hardware.queue_interval
            _wake_throttled(sm, scheduler, now)
            resolve_scoreboard(sm, sm.warps[op.warp], static.read_barrier, now + _OPERAND_RELEASE_CYCLES, op)
            emit(machine, L1_REQUESTS, sm.index, op.instruction, now, min(op.lines, 1))
            emit(machine, SHARED_WAVEFRONTS, sm.index, op.instruction, now, op.shared_wavefronts)
            return


@compiled
def _wake_throttled(sm: Record, scheduler: Record, now: int) -> None:
    if scheduler.has_throttled:
        scheduler.has_throttled = 0
        scheduler.next_cycle = now
        for rank in range(scheduler.warp_count):
            if sm.warps[scheduler.warps[rank]].phase == READY:
                sm.wake[scheduler.warps[rank]] = now


@compiled
def _work_on_op(machine: Record, sm: Record, ways: Array, now: int) -> None:
    lsu = sm.lsu
    op = sm.ops[lsu.op]
    static = machine.code[op.instruction]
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
    if static.action == COMMIT:
        await_line(machine, sm, op, now, 0, NONE)
    elif static.action == FENCE_GPU:
        send(sm, FLUSH, await_line(machine, sm, op, NEVER, 0, NONE), 0, 0, op.instruction)
    elif op.arrives and BARRIER_SYNC <= static.action <= BARRIER_ARRIVE:
        emit(machine, BARRIER_ARRIVALS, sm.index, op.instruction, now, 1)
        arrive(machine, sm, sm.warps[op.warp], static, now)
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
        entry = lsu.returns[take_return(lsu)]
        lsu.reply_free_ticks = (
            max(lsu.reply_free_ticks, now * TICKS) + entry.sectors * machine.hardware.reply_ticks
        )
        op = sm.ops[entry.op]
        if machine.code[op.instruction].action != FENCE_GPU:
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
    resolve_scoreboard(sm, warp, static.write_barrier, done, op)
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

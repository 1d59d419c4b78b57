"""What issuing an instruction sets in motion."""

from cyclestack.sim import causes
from cyclestack.sim.decode import (
    ATOMIC,
    BARRIER_ARRIVE,
    BARRIER_DEFERRED,
    BARRIER_SYNC,
    FENCE_BLOCK,
    GLOBAL_QUEUE,
    LOAD_CONSTANT,
    PASS,
    REDUCE,
    SLEEP,
)
from cyclestack.sim.events import DIVERGENT_BRANCHES, PIPE_ISSUES, THREAD_INSTRUCTIONS
from cyclestack.sim.fetch import fetch_constant
from cyclestack.sim.l1 import queued_line
from cyclestack.sim.ledger import charge, charge_wait, emit, show
from cyclestack.sim.lsu import lead_queue
from cyclestack.sim.pool import take_word
from cyclestack.sim.records import BARRIER_SCOREBOARD, NEVER, NONE, QUEUE_SLOTS, TICKS
from cyclestack.sim.scoreboard import raise_scoreboard, resolve_scoreboard
from cyclestack.sim.warp import FETCHING
from cyclestack.sim.words import (
    ARRIVES,
    CONFLICTED,
    ENDS_SLICE,
    LINE_SHIFT,
    PARTIAL,
    SCATTERED,
    SPLIT,
    lanes_of,
    lines_of,
    shared_wavefronts_of,
    wavefronts_of,
)
from cyclestack.traces.jit import Array, Record, compiled

_OPERAND_READ_CYCLES = 8  # after which a queued instruction's source registers are free
_QUEUE_ENTRY_CYCLES = 2


@compiled
def issue(machine: Record, sm: Record, pool: Array, warp: Record, now: int) -> None:
    scheduler = sm.schedulers[warp.scheduler]
    static = machine.code[warp.instruction]
    _record_issue(machine, scheduler, warp, static, now)
    _read_registers(machine, scheduler, warp, static, now)
    if scheduler.dispatch_free > now + 1:
        _freeze_stall_counts(scheduler, now)
    warp.previous.instruction = warp.instruction
    warp.previous.signature = warp.signature | _signature_of(warp.step, static)
    warp.previous.op = NONE
    scheduler.stall_end[warp.position] = now + static.stall_cycles
    raise_scoreboard(warp, static.read_barrier, static.scoreboard_reason, now)
    raise_scoreboard(warp, static.write_barrier, static.scoreboard_reason, now)
    if static.queue:
        _enqueue(machine, sm, pool, warp, static, now)
    else:
        _execute(machine, sm, pool, warp, static, now)
    if warp.owes_fetch:
        warp.owes_fetch = 0
        charge(machine, sm, warp, warp.previous, sm.fetch_debts[warp.slot])
    charge_wait(machine, sm, warp, warp.previous, causes.STALLED, now)
    warp.phase = FETCHING
    scheduler.last_warp = warp.bit
    scheduler.running = scheduler.running & ~warp.bit | (0 if static.yields else warp.bit)
    scheduler.accounted = now + 1


@compiled
def _record_issue(machine: Record, scheduler: Record, warp: Record, static: Record, now: int) -> None:
    show(machine, scheduler, warp, warp.instruction, causes.SELECTED, now)
    machine.issued += 1
    emit(machine, PIPE_ISSUES + static.pipe, scheduler.instance, warp.instruction, now, 1)
    emit(machine, THREAD_INSTRUCTIONS, scheduler.instance, warp.instruction, now, lanes_of(warp.step))
    if warp.step & SPLIT:
        emit(machine, DIVERGENT_BRANCHES, scheduler.instance, warp.instruction, now, 1)


@compiled
def _signature_of(step: int, static: Record) -> int:
    signature = causes.DIVERGENT if step & (SPLIT | PARTIAL) else 0
    signature |= causes.UNCOALESCED if step & SCATTERED else 0
    signature |= causes.BANK_CONFLICT if step & CONFLICTED else 0
    signature |= causes.ATOMIC if static.action == ATOMIC or static.action == REDUCE else 0
    return signature | (causes.MET_BARRIER if static.action >= BARRIER_SYNC else 0)


@compiled
def _read_registers(machine: Record, scheduler: Record, warp: Record, static: Record, now: int) -> None:
    """An instruction that cannot read its operands within a few cycles holds up those behind it."""
    hardware = machine.hardware
    warm = 1 if scheduler.last_warp == warp.bit else 0
    words = hardware.bank_words
    scheduler.dispatch_debt += static.dispatch_ticks
    scheduler.dispatch_free = now + 1 + scheduler.dispatch_debt // TICKS
    scheduler.dispatch_debt %= TICKS
    for bank in range(2):
        reads = static.bank_reads[warm, bank]
        if reads:
            done = max(scheduler.bank_free[bank], now * words) + reads
            scheduler.bank_free[bank] = done
            if done > (now + hardware.read_window - 1) * words:
                free = (done + words - 1) // words - hardware.read_window + 2
                scheduler.dispatch_free = max(scheduler.dispatch_free, free)


@compiled
def _freeze_stall_counts(scheduler: Record, now: int) -> None:
    """While dispatch is held up, so are the fixed-latency results that other warps count down to."""
    delay = scheduler.dispatch_free - now - 1
    for position in range(scheduler.positions):
        scheduler.stall_end[position] += delay if scheduler.stall_end[position] > now + 1 else 0


@compiled
def _execute(machine: Record, sm: Record, pool: Array, warp: Record, static: Record, now: int) -> None:
    scheduler = sm.schedulers[warp.scheduler]
    unit = static.other_unit if scheduler.unit_accepts[static.unit] > now else static.unit
    busy_cycles = static.unit_cycles * max(wavefronts_of(warp.step), 1)
    free = sm.unit_free if static.unit_shared else scheduler.unit_free
    start = max(now, free[unit])
    free[unit] = start + busy_cycles
    scheduler.unit_accepts[unit] = start + busy_cycles - static.unit_slack
    done = start + busy_cycles - static.unit_cycles + static.latency
    if static.action == LOAD_CONSTANT:
        done = max(done, _load_constant(machine, sm, pool, warp, static, now))
    elif static.action == SLEEP:
        warp.hold_reason, warp.hold_end = causes.SLEEPING, now + static.count
    resolve_scoreboard(
        machine, sm, warp, static.read_barrier, min(start + _OPERAND_READ_CYCLES, done), warp.previous
    )
    resolve_scoreboard(machine, sm, warp, static.write_barrier, done, warp.previous)


@compiled
def _load_constant(machine: Record, sm: Record, pool: Array, warp: Record, static: Record, now: int) -> int:
    line = static.constant_line
    if lines_of(warp.step):
        line = take_word(machine.feed, pool, warp) >> LINE_SHIFT
    arrives = fetch_constant(machine, sm, line, warp.instruction, now) if line != NONE else now
    if arrives > now:
        warp.previous.signature |= causes.CONST_MISS
    return arrives


@compiled
def _enqueue(machine: Record, sm: Record, pool: Array, warp: Record, static: Record, now: int) -> None:
    scheduler, lsu = sm.schedulers[warp.scheduler], sm.lsu
    lsu.free_op_count -= 1
    warp.previous.op = lsu.free_ops[lsu.free_op_count]
    op = sm.ops[warp.previous.op]
    op.warp, op.instruction, op.signature = warp.slot, warp.instruction, warp.previous.signature
    op.action, op.due = static.action, now + _QUEUE_ENTRY_CYCLES
    arrives = warp.step & ARRIVES
    if BARRIER_SYNC <= op.action <= BARRIER_ARRIVE and not arrives:
        op.action = PASS
    op.wavefronts, op.shared_wavefronts = wavefronts_of(warp.step), shared_wavefronts_of(warp.step)
    op.lines, op.first_line = lines_of(warp.step), scheduler.lines_tail & machine.hardware.queue_line_mask
    op.access, warp.accesses = warp.accesses, warp.accesses + 1 & 0xFFFFFF
    op.debt_count = op.lines_awaited = op.expected = 0
    for index in range(op.lines):
        queued_line(machine, scheduler, op, index).word = take_word(machine.feed, pool, warp)
    scheduler.lines_tail += op.lines
    if scheduler.queue_head == scheduler.queue_tail:
        lead_queue(machine, sm, scheduler, op)
    scheduler.queue[scheduler.queue_tail % QUEUE_SLOTS] = warp.previous.op
    scheduler.queue_tail += 1
    scheduler.global_queued += static.queue == GLOBAL_QUEUE
    warp.ops_under_way += 1
    lsu.next_cycle = min(lsu.next_cycle, max(op.due, lsu.front_free))
    if BARRIER_SYNC <= op.action <= BARRIER_DEFERRED:
        _await_barrier(warp, static, now)
    elif static.action >= FENCE_BLOCK:
        warp.hold_reason, warp.hold_end = causes.MEMBAR, NEVER


@compiled
def _await_barrier(warp: Record, static: Record, now: int) -> None:
    raise_scoreboard(warp, BARRIER_SCOREBOARD, causes.BARRIER, now)
    blame = warp.scoreboards[BARRIER_SCOREBOARD].blame
    blame.instruction, blame.signature, blame.op = warp.instruction, warp.previous.signature, NONE
    # At the end of a slice, the steps behind the barrier may not have been read yet.
    if static.action == BARRIER_SYNC or warp.step & ENDS_SLICE:
        warp.hold_reason, warp.hold_end = causes.BARRIER, NEVER

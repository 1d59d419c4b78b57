"""What issuing an instruction sets in motion."""

from cyclestack.base.jit import NONE, compiled, follow, inlined
from cyclestack.base.jit.language.intrinsics import lowest_bit, pick, quotient
from cyclestack.sim.clocking.units import NEVER, TICKS
from cyclestack.sim.feed.pool import take_word
from cyclestack.sim.feed.words import ARRIVES, SPLIT, WITH_OPERAND, lanes_of, lines_of, wavefronts_of
from cyclestack.sim.ledger.account import end_shown_span
from cyclestack.sim.ledger.causes import BARRIER, CAUSE_BITS, CONST_MISS, MEMBAR, SELECTED, SLEEPING
from cyclestack.sim.ledger.event_log import emit
from cyclestack.sim.ledger.events import (
    BARRIER_ARRIVALS,
    DIVERGENT_BRANCHES,
    PIPE_ISSUES,
    TENSOR_MEMORY_TRANSFERS,
    THREAD_INSTRUCTIONS,
)
from cyclestack.sim.ledger.holders import NO_PLACE
from cyclestack.sim.memory.lines import LINE_SHIFT
from cyclestack.sim.sm.charging import charge_deferred_waits, charge_ready_wait
from cyclestack.sim.sm.code import (
    BARRIER_ARRIVE,
    BARRIER_SCOREBOARD,
    BARRIER_SYNC,
    EXECUTE,
    FENCE_BLOCK,
    LOAD_CONSTANT,
    PASS,
    SLEEP,
    TENSOR_COMMIT,
    TENSOR_MEMORY_SLOT,
    Static,
)
from cyclestack.sim.sm.fetch import fetch_constant
from cyclestack.sim.sm.op_queue import enqueue
from cyclestack.sim.sm.queueing import LOAD_STORE_UNIT, take_turn, unit_number
from cyclestack.sim.sm.ready_lists import leave_list
from cyclestack.sim.sm.scoreboard import raise_scoreboard, resolve_scoreboard
from cyclestack.sim.sm.state import FETCHING, Scheduler, Sm, Warp, pool_of, static_of
from cyclestack.sim.sm.tensor_issue import issue_to_tensor_pipe, note_commit
from cyclestack.sim.sm.timing import SmTiming
from cyclestack.sim.sm.waking import arrive_at_barrier


@inlined
def issue(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    instruction, bit, order = int(warp.instruction), 1 << warp.position, scheduler.order
    static = static_of(sm, instruction)
    was_throttled, ahead = leave_list(scheduler, warp, now), _last_issued(scheduler, warp)
    warp.phase, warp.blame = FETCHING, instruction << CAUSE_BITS | warp.signature | static.signature
    warp.previous, warp.behind = instruction, instruction + 1 - static.is_last
    _record_issue(sm, scheduler, warp, static, now)
    _read_registers(follow(sm.timing), scheduler, static, order.last_warp == bit, now)
    scheduler.stall_end[warp.position] = now + static.stall_cycles
    order.last_warp, order.running = bit, order.running & ~bit | bit * static.keeps_turn
    scheduler.account.accounted = now + 1
    raise_scoreboard(warp, static.read_barrier, static.scoreboard_reason, now)
    raise_scoreboard(warp, static.write_barrier, static.scoreboard_reason, now)
    operand = take_word(pool_of(sm), warp) if warp.step & WITH_OPERAND else static.count
    if static.queue:
        action = _synchronise(warp, static, operand, now) if static.action >= BARRIER_SYNC else static.action
        enqueue(sm, scheduler, warp, static, action, operand, now)
        if action == TENSOR_COMMIT:
            note_commit(sm, warp, now)
        unit = LOAD_STORE_UNIT
    elif static.action < EXECUTE:
        unit = issue_to_tensor_pipe(sm, scheduler, warp, static, operand, now)
    else:
        unit = _execute(sm, scheduler, warp, static, operand, now)
    if scheduler.account.owing_warps & bit:
        charge_deferred_waits(sm, scheduler, warp)
    charge_ready_wait(sm, scheduler, warp, unit, was_throttled, ahead, now)


@inlined
def _last_issued(scheduler: Scheduler, warp: Warp) -> int:
    """Give the blame of the scheduler's last instruction, or the warp's own if that is another launch's."""
    last = scheduler.order.last_warp
    other = scheduler.warps[lowest_bit(pick(last, last, 1 << warp.position))]
    return pick(other.last_instruction == warp.last_instruction, other.blame, warp.blame)


@inlined
def _record_issue(sm: Sm, scheduler: Scheduler, warp: Warp, static: Static, now: int) -> None:
    instance, instruction, step = scheduler.account.instance, warp.instruction, warp.step
    sm.issued += 1
    emit(sm.events, PIPE_ISSUES + static.pipe, instance, instruction, now, 1)
    emit(sm.events, THREAD_INSTRUCTIONS, instance, instruction, now, lanes_of(step))
    if step & SPLIT:
        emit(sm.events, DIVERGENT_BRANCHES, instance, instruction, now, 1)
    if static.unit == TENSOR_MEMORY_SLOT and static.unit_cycles:
        emit(sm.events, TENSOR_MEMORY_TRANSFERS, sm.index, instruction, now, 1)
    if scheduler.account.keeps_spans:
        end_shown_span(scheduler.account, warp.position, instruction, SELECTED, now + 1)


@inlined
def _read_registers(timing: SmTiming, scheduler: Scheduler, static: Static, is_warm: bool, now: int) -> None:
    """The operand collector. An instruction that reads its operands late holds up those behind it."""
    words, window = timing.bank_words, timing.read_window_cycles
    debt, last_read = scheduler.dispatch_debt + static.dispatch_ticks, 0
    free = now + 1 + debt // TICKS
    for bank in range(2):
        done = max(scheduler.bank_free[bank], now * words) + static.bank_reads[int(is_warm), bank]
        scheduler.bank_free[bank], last_read = done, max(last_read, done)
    if last_read > (now + window - 1) * words:
        free = max(free, quotient(last_read + words - 1, words) - window + 2)
    scheduler.dispatch_debt, scheduler.dispatch_free = debt % TICKS, free
    if free > now + 1:
        _freeze_stall_counts(scheduler, now, free - now - 1)


@inlined
def _freeze_stall_counts(scheduler: Scheduler, now: int, delay: int) -> None:
    """While dispatch is held up, so are the fixed-latency results that other warps count down to."""
    for position in range(scheduler.positions):
        scheduler.stall_end[position] += delay if scheduler.stall_end[position] > now + 1 else 0


@inlined
def _execute(sm: Sm, scheduler: Scheduler, warp: Warp, static: Static, operand: int, now: int) -> int:
    """Give the number of the unit that it takes."""
    unit = pick(scheduler.unit_accepts[static.unit] > now, static.other_unit, static.unit)
    free = sm.unit_free if static.unit_shared else scheduler.unit_free
    start = max(now, free[unit])
    end = start + static.unit_cycles * max(wavefronts_of(warp.step), 1)
    free[unit], scheduler.unit_accepts[unit] = end, end - static.unit_slack
    done = end - static.unit_cycles + static.latency
    if static.action == LOAD_CONSTANT:
        done = max(done, _load_constant(sm, warp, static, now))
    elif static.action >= SLEEP:
        _sleep(sm, warp, static, operand, now)
    elif warp.step & ARRIVES:
        _arrive_by_exit(sm, warp, now)
    number = unit_number(scheduler, static, unit)
    place = take_turn(sm, number, warp, warp.blame, start, start - now)
    if static.read_barrier != NONE or static.write_barrier != NONE:
        read = min(start + follow(sm.timing).operand_read_cycles, done)
        resolve_scoreboard(sm, scheduler, warp, static.read_barrier, read, warp.blame, place)
        resolve_scoreboard(sm, scheduler, warp, static.write_barrier, done, warp.blame, place)
    return number


@compiled
def _load_constant(sm: Sm, warp: Warp, static: Static, now: int) -> int:
    line = static.constant_line
    if lines_of(warp.step):
        line = take_word(pool_of(sm), warp) >> LINE_SHIFT
    arrives = fetch_constant(sm.fetch, line, warp.instruction, now) if line != NONE else now
    if arrives > now:
        warp.blame |= CONST_MISS
    return arrives


@compiled
def _sleep(sm: Sm, warp: Warp, static: Static, duration_ns: int, now: int) -> None:
    """A doze ends when an mbarrier changes, and does not begin if one has since the warp last looked."""
    timing = follow(sm.timing)
    if lanes_of(warp.step) and (static.action == SLEEP or sm.blocks[warp.block].dozing >> warp.rank & 1):
        cycles = round(min(duration_ns, timing.max_sleep_ns) * timing.cycles_per_ns)
        warp.hold_reason, warp.hold_end = SLEEPING, now + cycles


@compiled
def _synchronise(warp: Warp, static: Static, operand: int, now: int) -> int:
    """Hold the warp up for a fence or a barrier, and give the action of its op."""
    if static.action >= FENCE_BLOCK:
        warp.hold_reason, warp.hold_end = MEMBAR, NEVER
    elif warp.step & ARRIVES:
        _await_barrier(warp, static, warp.blame, now)
    else:  # a warp arrives with the last of its groups of lanes, and the others just pass
        if lanes_of(warp.step):
            warp.passed_barrier, warp.passed_operand = warp.instruction, operand
        return PASS
    return int(static.action)


@compiled
def _arrive_by_exit(sm: Sm, warp: Warp, now: int) -> None:
    """The lanes that the rest of the warp was waiting for at a barrier have exited instead."""
    if warp.passed_barrier != NONE:
        static = static_of(sm, warp.passed_barrier)
        _await_barrier(warp, static, warp.passed_barrier << CAUSE_BITS | static.signature, now)
        emit(sm.events, BARRIER_ARRIVALS, sm.index, warp.passed_barrier, now, 1)
        arrive_at_barrier(sm, warp, static.action, warp.passed_operand, NO_PLACE, now)


@inlined
def _await_barrier(warp: Warp, static: Static, blame: int, now: int) -> None:
    if static.action != BARRIER_ARRIVE:
        raise_scoreboard(warp, BARRIER_SCOREBOARD, BARRIER, now)
        warp.scoreboards[BARRIER_SCOREBOARD].blame = blame
    if static.action == BARRIER_SYNC:
        warp.hold_reason, warp.hold_end = BARRIER, NEVER

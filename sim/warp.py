"""A warp between two issues: what it waits for, and who is charged for that."""

from cyclestack.sim.barrier import release_if_all_wait
from cyclestack.sim.causes import (
    BARRIER,
    BRANCH_RESOLVING,
    CONST_MISS,
    DRAIN,
    DRAINED,
    FLUSHED,
    ICACHE_MISS,
    IMC_MISS,
    NO_INSTRUCTION,
    STALLED,
    WAIT,
)
from cyclestack.sim.decode import EXIT, JUMP, LOAD_CONSTANT, RECONVERGE
from cyclestack.sim.fetch import INSTRUCTIONS_PER_LINE, fetch_constant, fetch_instruction
from cyclestack.sim.ledger import charge_wait, defer_wait, show
from cyclestack.sim.mail import send
from cyclestack.sim.pool import take_word
from cyclestack.sim.records import BARRIER_SCOREBOARD, NEVER, NONE, REFILL
from cyclestack.sim.scoreboard import released_at
from cyclestack.sim.words import SWITCHED, instruction_of, slice_of
from cyclestack.traces.intrinsics import lowest_bit
from cyclestack.traces.jit import Array, Record, compiled

# A warp's phases, in order. Those before READY end at the cycle in `scheduler.wake`, or earlier if woken.
FETCHING, WAITING, PROBING, EXITING, READY, RETIRING = range(1, 7)
GONE = 0


@compiled
def advance(machine: Record, sm: Record, pool: Array, warp: Record, now: int) -> None:
    """Move the warp through the waits that have ended by `now`."""
    scheduler = sm.schedulers[warp.scheduler]
    if warp.phase == FETCHING and warp.hold_end <= now:
        _fetch_step(machine, sm, pool, warp, now)
    # Until a jump is resolved, the program counter points behind the last instruction.
    behind = min(warp.previous.instruction + 1, machine.instructions - 1)
    stall_end = scheduler.stall_end[warp.position]
    if now < stall_end:
        shown, reason, until = behind, WAIT, stall_end
    elif now < warp.hold_end:
        shown, reason, until = behind, warp.hold_reason, warp.hold_end
    elif warp.phase == FETCHING:  # the trace has not caught up
        shown, reason, until = behind, NO_INSTRUCTION, now + 1
    elif now < warp.switch_end:
        shown, reason, until = behind, BRANCH_RESOLVING, warp.switch_end
    elif warp.phase == EXITING:
        shown, reason, until = behind, DRAIN, NEVER if warp.ops_under_way else warp.drain_end
    elif now < warp.branch_end:
        shown, reason, until = warp.instruction, BRANCH_RESOLVING, warp.branch_end
    elif now < warp.fetch_end:
        shown, reason, until = warp.instruction, NO_INSTRUCTION, warp.fetch_end
    else:
        shown = warp.instruction
        reason, until = _await_operands(machine, sm, warp, now)
    if until > now:
        show(machine, scheduler, warp, shown, reason, now)
        scheduler.running &= ~(0 if reason == WAIT else warp.bit)
    elif warp.phase == EXITING:
        drained_last = warp.drain_end > max(warp.switch_end, stall_end)
        charge_wait(machine, sm, warp, warp.last_op if drained_last else warp.previous, STALLED, now)
        show(machine, scheduler, warp, NONE, reason, now)
        warp.phase = RETIRING
    scheduler.wake[warp.position] = until


@compiled
def _fetch_step(machine: Record, sm: Record, pool: Array, warp: Record, now: int) -> None:
    stream = machine.feed.streams[warp.stream]
    if pool[warp.head] == NONE:
        # A block that sampling cut short may end between a deferred barrier and its release.
        at_barrier = released_at(sm, warp, BARRIER_SCOREBOARD, 0) == NEVER
        if at_barrier:
            warp.hold_reason, warp.hold_end = BARRIER, NEVER
        elif stream.warps[warp.rank].ended or stream.finished:
            warp.phase = EXITING
            warp.previous.instruction = max(warp.previous.instruction, 0)
            warp.switch_end = (
                sm.schedulers[warp.scheduler].stall_end[warp.position] + machine.hardware.exit_cycles
            )
            sm.blocks[warp.block].running_warps -= 1
            release_if_all_wait(machine, sm, warp.block, now)
        else:
            _ask_for_refill(sm, stream, warp.stream)
        return
    warp.step = take_word(machine.feed, pool, warp)
    warp.instruction = instruction_of(warp.step)
    warp.signature = 0
    warp.phase = WAITING
    # One slice is kept in hand. It lasts longer than a quantum, so no warp waits for the trace.
    if slice_of(warp.step) == stream.slice and not stream.finished:
        _ask_for_refill(sm, stream, warp.stream)
    _time_fetch(machine, sm, warp, now)


@compiled
def _ask_for_refill(sm: Record, stream: Record, number: int) -> None:
    if not stream.refill_asked:
        stream.refill_asked = 1
        send(sm, REFILL, number, 0, 0, 0)


@compiled
def _time_fetch(machine: Record, sm: Record, warp: Record, now: int) -> None:
    hardware = machine.hardware
    resolved = max(sm.schedulers[warp.scheduler].stall_end[warp.position], warp.hold_end)
    if warp.step & SWITCHED:
        warp.switch_end = resolved = resolved + hardware.switch_cycles
    previous = warp.previous.instruction
    jumped = warp.instruction != previous + 1 or warp.step & SWITCHED != 0
    if jumped or (previous >= 0 and machine.code[previous].action == RECONVERGE):
        warp.branch_end = resolved + hardware.branch_cycles
        warp.fetch_end = warp.branch_end + (hardware.refetch_cycles if jumped else 0)
    line = warp.instruction // INSTRUCTIONS_PER_LINE
    if line != warp.fetch_line:
        warp.fetch_line = line
        asked = warp.branch_end if jumped else now
        arrives = fetch_instruction(machine, sm, sm.schedulers[warp.scheduler], warp.instruction, now)
        if arrives > max(asked, warp.fetch_end, resolved):
            warp.fetch_end = arrives
            warp.signature |= ICACHE_MISS


@compiled
def _await_operands(machine: Record, sm: Record, warp: Record, now: int) -> tuple[int, int]:
    """Give the reason and the end of a wait for scoreboards or a constant, or make the warp READY."""
    static = machine.code[warp.instruction]
    if warp.phase == WAITING:
        reason, until, last = _await_scoreboards(sm, warp, static, now)
        if until > now:
            return reason, until
        warp.raised_mask &= ~static.wait_mask
        warp.awaited_mask = 0
        _charge_dependence(machine, sm, warp, last, now)
        warp.phase = PROBING
        if static.constant_line != NONE and static.action != LOAD_CONSTANT:
            warp.constant_end = fetch_constant(machine, sm, static.constant_line, warp.instruction, now)
    if now < warp.constant_end:
        warp.signature |= CONST_MISS
        return IMC_MISS, warp.constant_end
    warp.phase = READY
    return WAIT, now


@compiled
def _await_scoreboards(sm: Record, warp: Record, static: Record, now: int) -> tuple[int, int, int]:
    """Give the foremost reason to wait, when that ends, and the scoreboard that is released last."""
    reason, until, last, last_release = NEVER, now, NONE, warp.share_since
    awaited = static.wait_mask | (0 if static.counted_barrier == NONE else 1 << static.counted_barrier)
    awaited &= warp.raised_mask
    warp.awaited_mask = awaited
    while awaited:
        number = lowest_bit(awaited)
        awaited &= awaited - 1
        scoreboard = warp.scoreboards[number]
        release = released_at(sm, warp, number, 0 if static.wait_mask >> number & 1 else static.count)
        if release > last_release:
            last, last_release = number, release
        foremost = scoreboard.reason < reason or (scoreboard.reason == reason and release > until)
        if release > now and foremost:
            reason, until = scoreboard.reason, release
    return reason, until, last if last_release >= now else NONE


@compiled
def _charge_dependence(machine: Record, sm: Record, warp: Record, scoreboard: int, now: int) -> None:
    """Of overlapping waits, the one that ends last takes the time."""
    if scoreboard != NONE:
        charge_wait(machine, sm, warp, warp.scoreboards[scoreboard].blame, STALLED, now)
    elif warp.signature & ICACHE_MISS or warp.previous.instruction == NONE:
        defer_wait(sm, warp, DRAINED, now)
    else:
        action = machine.code[warp.previous.instruction].action
        steers = JUMP <= action <= EXIT or warp.fetch_end >= now
        charge_wait(machine, sm, warp, warp.previous, FLUSHED if steers else STALLED, now)

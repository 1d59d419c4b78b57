"""A warp between two issues: what it waits for, and who is charged for that."""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, pick
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.feed.pool import take_word
from cyclestack.sim.feed.words import ENDED, SWITCHED, instruction_of, lines_of, signature_of
from cyclestack.sim.ledger.causes import (
    BARRIER,
    BRANCH_RESOLVING,
    CONST_MISS,
    DRAIN,
    DRAINED,
    FLUSHED,
    ICACHE_MISS,
    IMC_MISS,
    NO_INSTRUCTION,
    SLEEPING,
    STALLED,
    WAIT,
)
from cyclestack.sim.ledger.holders import NO_PLACE
from cyclestack.sim.ledger.warp_states import enter_wait
from cyclestack.sim.sm.agenda import wake
from cyclestack.sim.sm.charging import charge_wait, defer_wait
from cyclestack.sim.sm.code import BARRIER_SCOREBOARD, DOZE, RECONVERGE, WARPGROUP_SCOREBOARD, Static
from cyclestack.sim.sm.fetch import INSTRUCTIONS_PER_LINE, fetch_constant, fetch_instruction
from cyclestack.sim.sm.lending import start_lending, stop_lending
from cyclestack.sim.sm.op_queue import prefetch_tags
from cyclestack.sim.sm.polling import start_polling, stop_polling
from cyclestack.sim.sm.ready_lists import join_list
from cyclestack.sim.sm.residency import retire_warp
from cyclestack.sim.sm.scoreboard import down_to_at, emptied_at
from cyclestack.sim.sm.state import (
    EXITING,
    FETCHING,
    PROBING,
    WAITING,
    Scheduler,
    Sm,
    Warp,
    pool_of,
    static_of,
)
from cyclestack.sim.sm.tensor_issue import awaited_multiply
from cyclestack.sim.sm.waking import release_warps
from cyclestack.sim.sync.barriers import count_exit


@inlined
def advance(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    """Move the warp past the waits that are over by `now`: into the next, a ready list, or off the SM."""
    if warp.is_lending and not warp.polls:
        stop_lending(sm, scheduler, warp, sm.now)
    if warp.phase == FETCHING and warp.hold_end <= now:
        _fetch_step(sm, scheduler, warp, now)
    stall_end = scheduler.stall_end[warp.position]
    if now < stall_end:
        enter_wait(scheduler.account, warp.position, warp.behind, WAIT, now)
        wake(sm, scheduler, warp, stall_end)
        return
    if now < warp.hold_end:
        shown, reason, until = warp.behind, warp.hold_reason, warp.hold_end
    elif now < warp.switch_end:
        shown, reason, until = warp.behind, BRANCH_RESOLVING, warp.switch_end
    elif warp.phase == EXITING:
        shown, reason = warp.behind, DRAIN
        until = NEVER if warp.ops_under_way else max(warp.drain_end, now)
        if until == sm.now:  # after an issue, `now` is the next cycle, and the warp leaves only then
            _exit(sm, scheduler, warp, now)
            return
    elif now < warp.branch_end:
        shown, reason, until = warp.instruction, BRANCH_RESOLVING, warp.branch_end
    elif now < warp.fetch_end:
        shown, reason, until = warp.instruction, NO_INSTRUCTION, warp.fetch_end
    else:
        shown = warp.instruction + static_of(sm, warp.instruction).holds_up_next
        reason, until = _await_operands(sm, scheduler, warp, now)
        if until == now:
            if now > warp.wait_start:  # for a constant, or for an ordered access to end
                defer_wait(sm, scheduler, warp, STALLED, now)
            join_list(sm, scheduler, warp, now)
            return
    enter_wait(scheduler.account, warp.position, shown, reason, now)
    scheduler.order.running &= ~(1 << warp.position)
    if until != NEVER:
        wake(sm, scheduler, warp, until)
    if _awaits_other_warps(sm, warp, reason, until):
        start_lending(sm, scheduler, warp, sm.now)


@inlined
def _awaits_other_warps(sm: Sm, warp: Warp, reason: int, until: int) -> bool:
    if until == NEVER:
        return not warp.polls and (reason == BARRIER or warp.awaited_mask & warp.late_mask != 0)
    return reason == SLEEPING and not warp.polls and static_of(sm, warp.previous).action == DOZE


@inlined
def _exit(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    drained_last = warp.drain_end > max(warp.switch_end, scheduler.stall_end[warp.position])
    blame, place = (warp.drain_blame, int(warp.drain_place)) if drained_last else (warp.blame, NO_PLACE)
    charge_wait(sm, scheduler, warp, blame, STALLED, place, now)
    retire_warp(sm, scheduler, warp, now)


@inlined
def _fetch_step(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    pool = pool_of(sm)
    step = view(pool.words)[warp.head]
    if step == ENDED:
        _end_of_steps(sm, scheduler, warp, now)
        return
    if step >= 0:
        take_word(pool, warp)
    warp.step, warp.instruction, warp.signature = step, instruction_of(step), signature_of(step)
    warp.phase = WAITING
    if lines_of(step):  # through an empty queue, its op reaches L1 too soon for a later prefetch
        prefetch_tags(sm.l1, view(pool.words)[warp.head])
    _time_fetch(sm, scheduler, warp, step, now)


@compiled
def _end_of_steps(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    stop_polling(sm, scheduler, warp, now)
    # A block that sampling cut short may end between a deferred barrier and its release.
    if warp.scoreboards[BARRIER_SCOREBOARD].unresolved:
        warp.hold_reason, warp.hold_end = BARRIER, NEVER
        return
    # Exiting shows as resolving a branch, as a switch between groups of lanes does.
    warp.phase = EXITING
    warp.switch_end = scheduler.stall_end[warp.position] + follow(sm.timing).exit_cycles
    block = sm.blocks[warp.block]
    release_warps(sm, block, count_exit(block.barriers), NO_PLACE, now)


@inlined
def _time_fetch(sm: Sm, scheduler: Scheduler, warp: Warp, step: int, now: int) -> None:
    timing, instruction, previous = follow(sm.timing), instruction_of(step), warp.previous
    jumped = instruction != warp.behind or step & SWITCHED != 0
    polls = static_of(sm, instruction).polls
    if warp.polls and not polls:
        stop_polling(sm, scheduler, warp, now)
    elif polls and not warp.polls and instruction <= previous and static_of(sm, previous).polls:
        start_polling(sm, scheduler, warp, polls)
    reconverged = previous != NONE and static_of(sm, previous).action == RECONVERGE
    if jumped or reconverged:
        resolved = max(scheduler.stall_end[warp.position], warp.hold_end)
        if step & SWITCHED:
            warp.switch_end = resolved = resolved + timing.switch_cycles
        elif reconverged:
            resolved += static_of(sm, previous).count
        warp.branch_end = resolved + timing.branch_cycles
        warp.fetch_end = warp.branch_end + (timing.refetch_cycles if jumped else 0)
    if instruction // INSTRUCTIONS_PER_LINE != warp.fetch_line:
        warp.fetch_line = instruction // INSTRUCTIONS_PER_LINE
        arrives = fetch_instruction(sm.fetch, scheduler.number, instruction, warp.last_instruction, now)
        if arrives > now and arrives > max(warp.fetch_end, scheduler.stall_end[warp.position]):
            warp.fetch_end = arrives
            warp.signature |= ICACHE_MISS


@inlined
def _await_operands(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> tuple[int, int]:
    """Give the reason and the end of a wait for scoreboards or a constant. With none, it ends `now`."""
    static = static_of(sm, warp.instruction)
    if warp.phase == WAITING:
        last = NONE
        warp.awaited_mask = awaited = static.awaited_mask & warp.raised_mask
        if awaited:
            reason, until, last = _await_scoreboards(sm, warp, static, now)
            if until > now:
                return reason, until
            warp.raised_mask &= ~static.wait_mask
            warp.awaited_mask = 0
        _charge_dependence(sm, scheduler, warp, last, now)
        if not static.reads_constant:
            return IMC_MISS, now
        warp.phase = PROBING
        warp.constant_end = fetch_constant(sm.fetch, static.constant_line, warp.instruction, now)
    if now < warp.constant_end:
        warp.signature |= CONST_MISS
    return IMC_MISS, max(warp.constant_end, now)


@inlined
def _await_scoreboards(sm: Sm, warp: Warp, static: Static, now: int) -> tuple[int, int, int]:
    """Give the foremost reason to wait, when that ends, and the scoreboard that is released last."""
    reason, until, last, last_release = NEVER, now, NONE, now - 1
    awaited = int(warp.awaited_mask)
    while awaited:
        number = lowest_bit(awaited)
        awaited &= awaited - 1
        scoreboard = warp.scoreboards[number]
        if static.wait_mask >> number & 1:
            release = emptied_at(scoreboard)
        else:
            release = down_to_at(sm, warp, number, static.count)
        last, last_release = pick(release > last_release, number, last), max(release, last_release)
        foremost = scoreboard.reason < reason or (scoreboard.reason == reason and release > until)
        if release > now and foremost:
            reason, until = scoreboard.reason, release
    return reason, until, last


@inlined
def _charge_dependence(sm: Sm, scheduler: Scheduler, warp: Warp, scoreboard: int, now: int) -> None:
    """Of overlapping waits, the one that ends last takes the time."""
    place = NO_PLACE
    if scoreboard != NONE:
        blame, state, place = warp.scoreboards[scoreboard].blame, STALLED, warp.places[scoreboard]
        if warp.polls and blame >= 0:
            view(scheduler.account.histories)[warp.position].poll_blame = blame
        if scoreboard == WARPGROUP_SCOREBOARD:
            blame = awaited_multiply(sm, warp, static_of(sm, warp.instruction).count)
    elif warp.signature & ICACHE_MISS or warp.previous == NONE:
        defer_wait(sm, scheduler, warp, DRAINED, now)
        return
    else:
        blame = warp.blame
        state = pick(warp.fetch_end >= now, FLUSHED, static_of(sm, warp.previous).wait_state)
    charge_wait(sm, scheduler, warp, blame, state, place, now)

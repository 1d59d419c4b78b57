"""One warp scheduler: at most one issue a cycle, from the warps that are ready."""

from cyclestack.base.jit import NONE, compiled, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, pick
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.feed.pool import take_word
from cyclestack.sim.feed.words import instruction_of, signature_of
from cyclestack.sim.ledger.account import account_idle
from cyclestack.sim.ledger.causes import BARRIER, LONG_SCOREBOARD, MEMBAR, NO_INSTRUCTION
from cyclestack.sim.ledger.warp_states import enter_wait, leave_wait
from cyclestack.sim.policies.issue_order import note_issue
from cyclestack.sim.policies.plug import ISSUED
from cyclestack.sim.sm.agenda import call_scheduler, take_warps, wake
from cyclestack.sim.sm.charging import charge_deferred_waits
from cyclestack.sim.sm.code import FENCE_BLOCK, WARPGROUP_SCOREBOARD
from cyclestack.sim.sm.issue import issue
from cyclestack.sim.sm.picking import choose_warp, tell_of_warp
from cyclestack.sim.sm.ready_lists import check_lists, leave_list
from cyclestack.sim.sm.state import FETCHING, PROBING, Scheduler, Sm, Warp, pool_of, static_of
from cyclestack.sim.sm.warp import advance

_RETRY_CYCLES = 16


@inlined
def step_scheduler(sm: Sm, scheduler: Scheduler, now: int) -> bool:
    """Say whether the cycle is over. If not, call again, once any starving warp has been fed."""
    account_idle(scheduler.account, now)
    due = take_warps(scheduler, now)
    while due:
        warp = scheduler.warps[lowest_bit(due)]
        due &= due - 1
        leave_wait(scheduler.account, warp.position, now)
        advance(sm, scheduler, warp, now)
    eligible, next_cycle = check_lists(sm, scheduler, now)
    if eligible:
        position = choose_warp(sm, scheduler, eligible, now)
        if position == NONE:
            call_scheduler(sm, scheduler, now + 1)
            return True
        warp = scheduler.warps[position]
        if warp.step < 0 and not _claim_step(sm, scheduler, warp, now):
            return False
        tell_of_warp(sm, scheduler, warp, ISSUED, now)
        note_issue(scheduler.order, position, now)
        issue(sm, scheduler, warp, now)
        advance(sm, scheduler, warp, now + 1)
        passed_over, ready_again = eligible ^ (1 << position), ~scheduler.waiting & (1 << position)
        next_cycle = pick(passed_over | ready_again, now + 1, next_cycle)
    if next_cycle != NEVER:
        call_scheduler(sm, scheduler, next_cycle)
    return True


@compiled
def _claim_step(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> bool:
    """The warp has waited as for a step that was only announced. Say whether it now has the step itself."""
    word, was_fed = view(pool_of(sm).words)[warp.head], sm.was_fed
    sm.was_fed = 0
    if word >= 0 and instruction_of(word) == warp.instruction:
        warp.step, warp.is_starved = take_word(pool_of(sm), warp), 0
        warp.signature |= signature_of(word)
        return True
    if word == warp.step and not was_fed:
        sm.starving_slot = warp.slot
        return False
    leave_list(scheduler, warp, now)
    if word == warp.step:
        # It needs an ordered access to end, and no scoreboard said so: a fence, or the same bytes.
        # Or it awaits multiplies that the rest of its warpgroup has not issued.
        static = static_of(sm, warp.instruction)
        warp.phase, warp.is_starved, warp.hold_end = PROBING, 1, now + _RETRY_CYCLES
        warp.hold_reason = MEMBAR if static.action >= FENCE_BLOCK else LONG_SCOREBOARD
        if static.awaited_mask >> WARPGROUP_SCOREBOARD & 1:
            warp.hold_reason = BARRIER
    else:  # sampling has left out what was announced
        warp.phase, warp.hold_reason, warp.hold_end = FETCHING, NO_INSTRUCTION, now + 1
        if scheduler.account.owing_warps >> warp.position & 1:
            charge_deferred_waits(sm, scheduler, warp)
    enter_wait(scheduler.account, warp.position, warp.behind, warp.hold_reason, now)
    wake(sm, scheduler, warp, warp.hold_end)
    return False

"""Ends a warp's waits, and charges each to its cause."""

from cyclestack.base.jit import compiled, inlined, view
from cyclestack.base.jit.language.intrinsics import quotient
from cyclestack.sim.ledger.account import close_wait
from cyclestack.sim.ledger.causes import DRAINED, MET_BARRIER, PIPE_BUSY, STALLED
from cyclestack.sim.ledger.holders import queued_cycles_of, turn_of, unit_of_place
from cyclestack.sim.sm.lending import take_inheritance
from cyclestack.sim.sm.payments import add_span, pay, pay_passed
from cyclestack.sim.sm.queueing import pass_to_holders
from cyclestack.sim.sm.state import Scheduler, Sm, Warp


@inlined
def end_wait(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> tuple[int, int, int]:
    """Give its worth, what the warp has inherited meanwhile, and its start. A spin is all one wait."""
    if warp.polls:
        return 0, 0, now
    start, warp.wait_start = warp.wait_start, now
    return close_wait(scheduler.account, warp.position), take_inheritance(sm, warp, sm.now), start


@inlined
def charge_wait(
    sm: Sm, scheduler: Scheduler, warp: Warp, blame: int, state: int, place: int, now: int
) -> None:
    """Charge the current wait to an instruction that has issued, less the time that it queued at `place`."""
    amount, inherited, start = end_wait(sm, scheduler, warp, now)
    if inherited | warp.has_lent | queued_cycles_of(place) | scheduler.account.keeps_spans:
        _divide_wait(sm, scheduler, warp, blame, state, place, amount, inherited, start, now)
    elif amount:
        pay(sm, scheduler.account, blame, state, 0, amount)


@compiled
def _divide_wait(
    sm: Sm,
    scheduler: Scheduler,
    warp: Warp,
    blame: int,
    state: int,
    place: int,
    amount: int,
    inherited: int,
    start: int,
    end: int,
) -> None:
    account, queued, is_whole = scheduler.account, queued_cycles_of(place), not warp.has_lent
    if queued and amount | inherited:
        part, inherited_part, holders = amount, inherited, view(sm.holders)[unit_of_place(place)]
        if queued < end - start:
            part = quotient(amount, end - start) * queued
            inherited_part = quotient(inherited, end - start) * queued
        if pass_to_holders(sm, account, warp, holders, turn_of(holders, place), queued, part, inherited_part):
            amount, inherited, is_whole = amount - part, inherited - inherited_part, False
    if amount:
        pay(sm, account, blame, state, 0, amount)
        if account.keeps_spans:
            add_span(sm, account, blame, state, 0, 0 if is_whole else amount, start, end)
    pay_passed(sm, account, blame, state, MET_BARRIER, inherited, start, end)
    warp.has_lent &= warp.polls != 0


@inlined
def charge_ready_wait(
    sm: Sm, scheduler: Scheduler, warp: Warp, unit: int, was_throttled: bool, ahead: int, now: int
) -> None:
    """Call when the warp has issued. It waited for a unit, or else for the dispatch port behind `ahead`."""
    amount, inherited, start = end_wait(sm, scheduler, warp, now)
    if not amount | inherited:
        return
    account, holders = scheduler.account, view(sm.holders)[unit]
    if not was_throttled:
        pay_passed(sm, account, ahead, STALLED, PIPE_BUSY, amount, start, now)
        pay_passed(sm, account, ahead, STALLED, MET_BARRIER, inherited, start, now)
    elif not pass_to_holders(sm, account, warp, holders, holders.turns - 1, now - start, amount, inherited):
        pay_passed(sm, account, warp.blame, STALLED, holders.event, amount + inherited, start, now)


@compiled
def defer_wait(sm: Sm, scheduler: Scheduler, warp: Warp, state: int, now: int) -> None:
    """Keep a wait for the warp's next instruction, which has no signature until it issues."""
    amount, inherited, start = end_wait(sm, scheduler, warp, now)
    if amount | inherited:
        debt = view(scheduler.account.histories)[warp.position].debts[int(state == DRAINED)]
        debt.start, debt.end = debt.start if debt.amount | debt.inherited else start, now
        debt.amount += amount
        debt.inherited += inherited
        scheduler.account.owing_warps |= 1 << warp.position


@compiled
def charge_deferred_waits(sm: Sm, scheduler: Scheduler, warp: Warp) -> None:
    account = scheduler.account
    account.owing_warps &= ~(1 << warp.position)
    for state in (STALLED, DRAINED):
        debt = view(account.histories)[warp.position].debts[int(state == DRAINED)]
        pay_passed(sm, account, warp.blame, state, 0, debt.amount, debt.start, debt.end)
        pay_passed(sm, account, warp.blame, state, MET_BARRIER, debt.inherited, debt.start, debt.end)
        debt.amount = debt.inherited = 0

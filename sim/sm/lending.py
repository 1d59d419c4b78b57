"""Warps that wait at a barrier, an mbarrier or a flag lend their time to the late ones. See `loans.py`."""

from cyclestack.base.jit import compiled, follow, inlined
from cyclestack.base.jit.language.intrinsics import quotient
from cyclestack.sim.ledger.account import share_at
from cyclestack.sim.sm.state import Block, Scheduler, Sm, Warp


@compiled
def _collect(sm: Sm, block: Block, now: int) -> None:
    """Hand the heirs what has been lent before `now`. With no heir, the lenders keep it."""
    loan, heirs = block.loan, block.live_warps - block.loan.lenders
    for number in range(follow(sm.timing).schedulers):
        lenders, share = loan.schedulers[number], share_at(sm.schedulers[number].account, now)
        growth, lenders.share_mark = share - lenders.share_mark if heirs else 0, share
        lenders.lent += growth
        loan.undivided += growth * lenders.count
    if heirs:
        each = quotient(loan.undivided, heirs)
        loan.inherited += each
        loan.undivided -= each * heirs
        loan.lent_cycles += now - loan.collected_cycle
    loan.collected_cycle = now


@inlined
def take_inheritance(sm: Sm, warp: Warp, now: int) -> int:
    block = sm.blocks[warp.block]
    if block.loan.lenders and block.loan.collected_cycle < now:
        _collect(sm, block, now)
    amount, warp.inheritance_mark = block.loan.inherited - warp.inheritance_mark, block.loan.inherited
    return amount


@compiled
def start_lending(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    """Its wait stays open, and must not be closed until it has stopped."""
    _change_lenders(sm, scheduler, warp, 1, now)
    warp.is_lending = warp.has_lent = 1


@compiled
def stop_lending(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    if warp.is_lending:
        _change_lenders(sm, scheduler, warp, -1, now)
        loan, warp.is_lending = sm.blocks[warp.block].loan, 0
        if not loan.lenders:
            scheduler.account.share_marks[warp.position] -= loan.undivided
            loan.undivided = 0


@inlined
def _change_lenders(sm: Sm, scheduler: Scheduler, warp: Warp, change: int, now: int) -> None:
    """A lender's marks move with the block's clocks, which takes what it lent out of its wait."""
    block = sm.blocks[warp.block]
    loan, lenders = block.loan, block.loan.schedulers[scheduler.number]
    if loan.collected_cycle < now:
        _collect(sm, block, now)
    loan.lenders += change
    lenders.count += change
    scheduler.account.share_marks[warp.position] -= change * lenders.lent
    warp.wait_start -= change * loan.lent_cycles
    warp.inheritance_mark -= change * loan.inherited

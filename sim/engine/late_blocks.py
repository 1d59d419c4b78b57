"""Passes waits for other blocks, at a flag in global memory or a cluster's barrier, to the warps that run.

SMs are not in step, so this is done at intervals, when the engine has brought all of them to one cycle.
"""

from cyclestack.base.jit import Table, compiled, entry_point, inlined
from cyclestack.sim.ledger.account import account_idle, close_wait
from cyclestack.sim.sm.code import POLLS_FAR
from cyclestack.sim.sm.lending import start_lending, stop_lending, take_inheritance
from cyclestack.sim.sm.state import Block, Scheduler, Sm, Warp

INTERVAL_CYCLES = 256


@entry_point
def pass_between_blocks(sms: Table[Sm], launch: int, now: int) -> None:
    heirs, has_waiters = 0, False
    for sm in sms:
        for block in sm.blocks[: sm.allocator.max_blocks if sm.live_blocks else 0]:
            if block.live_warps and block.launch == launch:
                heirs += block.live_warps - block.loan.lenders - block.loan.far_pollers
                has_waiters |= block.loan.far_pollers > 0 or _awaits_cluster(block)
    if not (heirs and has_waiters):
        return
    undivided = 0
    for sm in sms:
        for scheduler in sm.schedulers:
            for position in range(scheduler.positions):
                if _has_warp_of(sm, scheduler, position, launch):
                    undivided += _collect(sm, scheduler, scheduler.warps[position], now)
    for sm in sms:
        for scheduler in sm.schedulers:
            for position, warp in enumerate(scheduler.warps[: scheduler.positions]):
                if _has_warp_of(sm, scheduler, position, launch) and not (
                    warp.is_lending or warp.polls == POLLS_FAR
                ):
                    warp.inheritance_mark -= undivided // heirs
                    undivided, heirs = undivided - undivided // heirs, heirs - 1


@inlined
def _has_warp_of(sm: Sm, scheduler: Scheduler, position: int, launch: int) -> bool:
    return (
        scheduler.resident >> position & 1 != 0
        and sm.blocks[scheduler.warps[position].block].launch == launch
    )


@inlined
def _awaits_cluster(block: Block) -> bool:
    return block.cluster_waiters != 0 and block.loan.lenders == block.live_warps


@compiled
def _collect(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> int:
    """Close the wait of a warp that awaits other blocks, and give its worth."""
    block, was_lending = sm.blocks[warp.block], warp.is_lending
    if warp.polls != POLLS_FAR and not (_awaits_cluster(block) and block.cluster_waiters >> warp.rank & 1):
        return 0
    account_idle(scheduler.account, now)
    stop_lending(sm, scheduler, warp, now)
    amount = close_wait(scheduler.account, warp.position) + take_inheritance(sm, warp, now)
    warp.wait_start = now
    if was_lending:
        start_lending(sm, scheduler, warp, now)
    return amount

"""Lets the warps go on that a barrier has released, or that slept until an mbarrier changed."""

from cyclestack.base.jit import compiled, follow
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.ledger.causes import BARRIER
from cyclestack.sim.sm.agenda import wake
from cyclestack.sim.sm.code import BARRIER_ARRIVE, BARRIER_SCOREBOARD, DOZE
from cyclestack.sim.sm.lending import stop_lending
from cyclestack.sim.sm.scoreboard import resolve_scoreboard
from cyclestack.sim.sm.state import Block, Sm, Warp, scheduler_of, static_of
from cyclestack.sim.sync.barriers import count_arrival


@compiled
def arrive_at_barrier(sm: Sm, warp: Warp, action: int, operand: int, place: int, now: int) -> None:
    block = sm.blocks[warp.block]
    ranks = count_arrival(block.barriers, warp.rank, operand, action != BARRIER_ARRIVE)
    release_warps(sm, block, ranks, place, now)


@compiled
def release_warps(sm: Sm, block: Block, ranks: int, place: int, now: int) -> None:
    """`place` is where the last arrival queued."""
    released = now + follow(sm.timing).barrier_cycles
    while ranks:
        rank = lowest_bit(ranks)
        ranks &= ranks - 1
        scheduler = scheduler_of(sm, block, rank)
        warp = scheduler.warps[block.positions[rank]]
        stop_lending(sm, scheduler, warp, sm.now)
        blame = warp.scoreboards[BARRIER_SCOREBOARD].blame
        resolve_scoreboard(sm, scheduler, warp, BARRIER_SCOREBOARD, released, blame, place)
        if warp.hold_end == NEVER and warp.hold_reason == BARRIER:
            warp.hold_end = released
            wake(sm, scheduler, warp, released)


@compiled
def wake_dozers(sm: Sm, block: Block, now: int) -> None:
    ranks, block.dozing = int(block.dozing), 0
    while ranks:
        rank = lowest_bit(ranks)
        ranks &= ranks - 1
        scheduler = scheduler_of(sm, block, rank)
        warp = scheduler.warps[block.positions[rank]]
        if warp.hold_end > now + 1 and static_of(sm, warp.previous).action == DOZE:
            warp.hold_end = now + 1
            wake(sm, scheduler, warp, now + 1)

"""One warp scheduler: at most one issue a cycle, from the warps that are ready."""

from typing import get_args

from cyclestack.models.gpu import WarpPolicy
from cyclestack.sim.causes import (
    DISPATCH_STALL,
    MATH_PIPE_THROTTLE,
    NOT_SELECTED,
    PIPE_BUSY,
    QUEUE_FULL,
)
from cyclestack.sim.events import WARPS_EXITED
from cyclestack.sim.issue import hazard, issue
from cyclestack.sim.ledger import account_idle, count_warps, emit, show
from cyclestack.sim.mail import send
from cyclestack.sim.records import BLOCK_DONE, MAX_WARPS_PER_BLOCK, NEVER, NONE, ROOM
from cyclestack.sim.seats import reserve_seat
from cyclestack.sim.warp import GONE, READY, RETIRING, advance
from cyclestack.traces.jit import Array, Record, compiled

WARP_POLICIES = get_args(WarpPolicy)
_OLDEST_BLOCK, _GREEDY_YOUNGEST, _GREEDY_OLDEST, _ROUND_ROBIN = range(len(WARP_POLICIES))
_REST_BITS = 20


@compiled
def _priority(policy: int, scheduler: Record, warp: Record, now: int) -> int:
    """Of the warps that can issue, the one with the highest priority does; of equals, the oldest."""
    rested = min(now - warp.last_issue, (1 << _REST_BITS) - 1)
    greedy = warp.slot == scheduler.last_warp
    if policy == _OLDEST_BLOCK:
        # What stall samples show: a warp keeps its turn until it yields or has to wait. After those
        # that have one comes the oldest block, whose warps take turns.
        has_turn = warp.running and not warp.signature & QUEUE_FULL
        seniority = (now - warp.born) << _REST_BITS | rested
        return int((NEVER if greedy else NEVER // 2 + seniority) if has_turn else seniority)
    if policy == _ROUND_ROBIN:
        return int(rested)
    if policy == _GREEDY_YOUNGEST:
        return int(NEVER if greedy else warp.born * MAX_WARPS_PER_BLOCK + warp.rank)
    return NEVER if greedy else 0


@compiled
def step_scheduler(machine: Record, sm: Record, pool: Array, scheduler: Record, now: int) -> None:
    account_idle(sm, scheduler, now)
    scheduler.next_cycle = next_cycle = NEVER
    chosen, best, eligible, rank = NONE, NONE, 0, 0
    while rank < scheduler.warp_count:
        slot = scheduler.warps[rank]
        if sm.wake[slot] <= now:
            warp = sm.warps[slot]
            if warp.phase < READY:
                advance(machine, sm, pool, warp, now)
            if warp.phase == RETIRING:
                _retire(machine, sm, scheduler, rank, now)
                continue
            if warp.phase == READY:
                reason, until = hazard(machine, scheduler, machine.code[warp.instruction], now)
                show(machine, scheduler, warp, warp.instruction, reason, now)
                if reason == NOT_SELECTED:
                    eligible += 1
                    priority = _priority(machine.hardware.warp_policy, scheduler, warp, now)
                    if priority > best:
                        chosen, best = slot, priority
                else:
                    if reason != DISPATCH_STALL:
                        warp.signature |= PIPE_BUSY if reason == MATH_PIPE_THROTTLE else QUEUE_FULL
                    sm.wake[slot] = until
                    scheduler.has_throttled |= until == NEVER
        if sm.wake[slot] > now:
            next_cycle = min(next_cycle, sm.wake[slot])
        rank += 1
    if chosen != NONE:
        issue(machine, sm, pool, sm.warps[chosen], now)
        advance(machine, sm, pool, sm.warps[chosen], now + 1)
        next_cycle = now + 1 if eligible > 1 else min(next_cycle, sm.wake[chosen])
    scheduler.next_cycle = min(scheduler.next_cycle, next_cycle)


@compiled
def _retire(machine: Record, sm: Record, scheduler: Record, rank: int, now: int) -> None:
    warp = sm.warps[scheduler.warps[rank]]
    emit(machine, WARPS_EXITED, sm.index, 0, now, 1)
    count_warps(scheduler, -1)
    for later in range(rank, scheduler.warp_count):
        scheduler.warps[later] = scheduler.warps[later + 1]
    block = sm.blocks[warp.block]
    block.live_warps -= 1
    warp.phase = GONE
    scheduler.spare_warps += 1
    if not block.live_warps:
        sm.spare_blocks += 1
        send(sm, BLOCK_DONE, block.stream, 0, 0, 0)
    if reserve_seat(machine, sm):
        send(sm, ROOM, 0, 0, 0, 0)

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
from cyclestack.sim.ledger import account_idle, emit, show
from cyclestack.sim.mail import send
from cyclestack.sim.records import BLOCK_DONE, NEVER, NONE, ROOM
from cyclestack.sim.warp import GONE, READY, RETIRING, advance
from cyclestack.traces.jit import Array, Record, compiled

WARP_POLICIES = get_args(WarpPolicy)
_GREEDY_YOUNGEST = WARP_POLICIES.index("greedy-youngest")
_ROUND_ROBIN = WARP_POLICIES.index("round-robin")


@compiled
def _priority(policy: int, scheduler: Record, warp: Record, now: int) -> int:
    """Of the warps that can issue, the one with the highest priority does; of equals, the oldest."""
    rested = min(now - warp.last_issue, 0xFFFFF)
    if policy == _ROUND_ROBIN:
        return int(rested)
    running = (
        warp.running and not warp.signature & QUEUE_FULL and not (policy == 4 and warp.signature & PIPE_BUSY)
    )
    if warp.slot == scheduler.last_warp and (
        policy < 2 or running or (policy == 5 and not warp.signature & QUEUE_FULL)
    ):
        return NEVER
    if policy == 6 and running:
        return int(NEVER // 2 + 0xFFFFF - rested)
    if policy >= 3:
        return int((NEVER // 2 if running else 0) + ((now - warp.born) << 20 | rested))
    return int(warp.born << 8 | warp.rank) if policy == _GREEDY_YOUNGEST else 0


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
                    busy = reason in (MATH_PIPE_THROTTLE, DISPATCH_STALL)
                    warp.signature |= PIPE_BUSY if busy else QUEUE_FULL
                    next_cycle = min(next_cycle, until)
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
    scheduler.warp_count -= 1
    for later in range(rank, scheduler.warp_count):
        scheduler.warps[later] = scheduler.warps[later + 1]
    block = sm.blocks[warp.block]
    block.live_warps -= 1
    warp.phase = GONE
    sm.spare_warps += 1
    if not block.live_warps:
        sm.spare_blocks += 1
        send(sm, BLOCK_DONE, block.stream, 0, 0, 0)
    if sm.spare_blocks and sm.spare_warps >= machine.hardware.warps_per_block:
        sm.spare_blocks -= 1
        sm.spare_warps -= machine.hardware.warps_per_block
        send(sm, ROOM, 0, 0, 0, 0)

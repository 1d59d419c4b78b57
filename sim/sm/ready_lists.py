"""Ready warps, by the pipe or queue that they need. All in one list meet the same obstacle."""

from cyclestack.base.jit import inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, pick
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.ledger.account import DISPATCH_BUSY, MIO_FULL, OPEN, OWN_THROTTLE
from cyclestack.sim.ledger.warp_states import enter_ready, leave_ready, set_obstacle
from cyclestack.sim.sm.agenda import call_scheduler
from cyclestack.sim.sm.code import NO_QUEUE_SLOT
from cyclestack.sim.sm.state import READY, Scheduler, Sm, Warp, static_of


@inlined
def join_list(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    bit, number = 1 << warp.position, static_of(sm, warp.instruction).ready_list
    warp.phase, warp.ready_list = READY, number
    enter_ready(scheduler.account, warp.position, warp.instruction, number, now)
    scheduler.list_warps[number] |= bit
    scheduler.used_lists |= 1 << number
    scheduler.waiting &= ~bit


@inlined
def check_lists(sm: Sm, scheduler: Scheduler, now: int) -> tuple[int, int]:
    """Give the warps that can issue, and the cycle in which the next of the others may."""
    accepts, remaining = scheduler.unit_accepts, scheduler.used_lists
    unhindered, next_cycle = 0, NEVER
    otherwise = pick(scheduler.dispatch_free > now, DISPATCH_BUSY, OPEN)
    while remaining:
        number = lowest_bit(remaining)
        remaining &= remaining - 1
        needs, warps = view(sm.ready_lists)[number], scheduler.list_warps[number]
        own_free = min(accepts[needs.unit], accepts[needs.other_unit])
        obstacle = pick(own_free > now, OWN_THROTTLE, pick(accepts[needs.queue_slot], MIO_FULL, otherwise))
        set_obstacle(scheduler.account, number, warps, obstacle, now)
        if obstacle < OWN_THROTTLE:
            unhindered |= warps
            continue
        scheduler.throttled |= warps
        if needs.awaits_queue:
            scheduler.order.running &= ~warps
        if needs.queue_slot != NO_QUEUE_SLOT:  # nothing changes here until the queue moves or a warp comes
            scheduler.parked_lists |= 1 << number
            scheduler.used_lists ^= 1 << number
        else:
            next_cycle = min(next_cycle, own_free)
    if otherwise == OPEN:
        return unhindered, next_cycle
    return 0, min(next_cycle, pick(unhindered, scheduler.dispatch_free, NEVER))


@inlined
def reopen_lists(sm: Sm, scheduler: Scheduler, now: int) -> None:
    """Call when an op has left the scheduler's queue."""
    if scheduler.parked_lists:
        scheduler.used_lists |= scheduler.parked_lists
        scheduler.parked_lists = 0
        call_scheduler(sm, scheduler, now)


@inlined
def leave_list(scheduler: Scheduler, warp: Warp, now: int) -> bool:
    """Say whether its pipe or queue has held the warp up."""
    bit, number = 1 << warp.position, warp.ready_list
    leave_ready(scheduler.account, warp.position, warp.instruction, number, now)
    was_throttled = scheduler.throttled & bit != 0
    scheduler.throttled &= ~bit
    scheduler.waiting |= bit
    scheduler.list_warps[number] = others = scheduler.list_warps[number] & ~bit
    scheduler.used_lists ^= int(others == 0) << number
    return was_throttled

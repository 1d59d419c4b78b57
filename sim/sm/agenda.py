"""When an SM's schedulers step and its warps wake, on wheels with a slot for each of the coming cycles.

A slot of `sm.agenda` is a mask of schedulers, and one of `scheduler.wakes` a mask of warps. Bit n of
`sm.upcoming` says that the slot n cycles from now is in use. Nothing is taken back, and what lies too far
ahead is brought forward: a warp or a scheduler that looks too early finds that nothing has changed.
"""

from cyclestack.base.jit import inlined
from cyclestack.base.jit.language.intrinsics import lowest_bit, pick
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.sm.state import AGENDA_SLOTS, Scheduler, Sm, Warp

_REACH_CYCLES = AGENDA_SLOTS - 2  # keeps clear of the sign bit


@inlined
def call_scheduler(sm: Sm, scheduler: Scheduler, cycle: int) -> int:
    """Have the scheduler step no later than `cycle`. Give the slot in which it will."""
    ahead = min(cycle - sm.now, _REACH_CYCLES)
    slot = int(sm.now + ahead) % AGENDA_SLOTS
    sm.upcoming |= 1 << ahead
    sm.agenda[slot] |= 1 << scheduler.number
    return slot


@inlined
def wake(sm: Sm, scheduler: Scheduler, warp: Warp, cycle: int) -> None:
    """Have the warp look again at what it waits for, no later than `cycle`."""
    scheduler.wakes[call_scheduler(sm, scheduler, cycle)] |= 1 << warp.position


@inlined
def next_call(sm: Sm) -> int:
    return pick(sm.upcoming, sm.now + lowest_bit(sm.upcoming), NEVER)


@inlined
def turn_to(sm: Sm, now: int) -> None:
    """Move on to a cycle no later than the next call."""
    sm.upcoming >>= min(now - sm.now, _REACH_CYCLES)
    sm.now = now


@inlined
def take_schedulers(sm: Sm, now: int) -> int:
    due = int(sm.agenda[now % AGENDA_SLOTS])
    sm.agenda[now % AGENDA_SLOTS] = 0
    sm.upcoming &= ~1
    return due


@inlined
def put_back(sm: Sm, schedulers: int) -> None:
    sm.agenda[sm.now % AGENDA_SLOTS] |= schedulers
    sm.upcoming |= 1


@inlined
def take_warps(scheduler: Scheduler, now: int) -> int:
    due = int(scheduler.wakes[now % AGENDA_SLOTS] & scheduler.waiting)
    scheduler.wakes[now % AGENDA_SLOTS] = 0
    return due


@inlined
def warps_to_wake(scheduler: Scheduler) -> int:
    warps = 0
    for slot in range(AGENDA_SLOTS):
        warps |= scheduler.wakes[slot]
    return int(warps)

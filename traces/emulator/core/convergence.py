"""Which of a warp's lanes run next.

One group of lanes runs until it exits or must wait; it does not absorb parked lanes whose place it passes.
Then the ready lanes at the lowest address go on together; those that gave way while polling come last.
"""

from cyclestack.base.jit import compiled, inlined
from cyclestack.base.jit.language.intrinsics import lowest_bit, mask_below, mask_equal
from cyclestack.base.jit.language.vectors import (
    Vector,
    choose,
    load,
    mask_of,
    repeated,
    store,
)
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    lowest_lane,
)
from cyclestack.traces.emulator.core.state import BARRIERS, Warp
from cyclestack.traces.hashing import int64


@inlined
def park(warp: Warp, lanes: int, slot: int) -> None:
    store(
        warp.lane_slot,
        0,
        choose(lanes, repeated(int64(slot), WARP_LANES), load(warp.lane_slot, 0, WARP_LANES)),
    )
    warp.active &= ~lanes


@inlined
def recorded_lanes(warp: Warp, barrier: int) -> Vector:
    return load(warp.convergence, barrier * WARP_LANES, WARP_LANES)


@compiled
def _resume_with(warp: Warp, leader: int) -> None:
    group = mask_equal(warp.lane_slot, warp.lane_slot[leader]) & warp.ready
    if warp.exclusive >> leader & 1:
        group &= warp.exclusive & mask_equal(warp.lane_awaits, warp.lane_awaits[leader])
    else:
        group &= ~warp.exclusive
    warp.slot, warp.active = warp.lane_slot[leader], group
    warp.ready &= ~group
    warp.yielded &= ~group
    warp.exclusive &= ~group


@compiled
def _release_warpsync(warp: Warp) -> None:
    """A mask's lanes go on once all that live wait with that same mask, at whichever WARPSYNC."""
    unseen = warp.at_warpsync
    while unseen:
        mask = warp.lane_awaits[lowest_lane(unseen)]
        group = mask_equal(warp.lane_awaits, mask) & unseen
        unseen &= ~group
        if not mask & warp.live & ~group:
            warp.at_warpsync &= ~group
            warp.ready |= group
            joining = group & warp.exclusive & warp.collective
            if joining:
                park(warp, joining, warp.lane_slot[lowest_lane(joining)])


@compiled
def drop_from_barrier(warp: Warp, barrier: int, lanes: int) -> None:
    """Those that were to wait for these lanes no longer do."""
    store(warp.convergence, barrier * WARP_LANES, recorded_lanes(warp, barrier) & all_lanes(~lanes))


@compiled
def _release_bsync(warp: Warp, excused: int) -> None:
    """Lanes go on once all that live of their mask wait with that same mask."""
    barriers = mask_equal(warp.at_bsync, 0) ^ (1 << BARRIERS) - 1
    while barriers:
        barrier = lowest_bit(barriers)
        barriers &= barriers - 1
        unseen = warp.at_bsync[barrier]
        while unseen:
            mask = int64(warp.convergence[barrier, lowest_lane(unseen)])
            group = mask_of(recorded_lanes(warp, barrier) == all_lanes(mask)) & unseen
            unseen &= ~group
            if not mask & warp.live & ~group & ~excused:
                warp.ready |= group
                warp.at_bsync[barrier] &= ~group
                if excused:  # those that come later must not wait for these in turn
                    drop_from_barrier(warp, barrier, group)


@compiled
def pick_group(warp: Warp) -> None:
    """Find lanes to run. If `warp.active` stays empty, every live lane is waiting."""
    _release_bsync(warp, 0)
    _release_warpsync(warp)
    if not warp.ready:
        # BSYNC does not hold out for lanes that are themselves held at WARPSYNC or BAR.
        _release_bsync(warp, warp.at_warpsync | warp.at_barrier)
    if not warp.ready:
        # Nor for lanes that have gone on to another BSYNC. That is no deadlock of the program.
        _release_bsync(warp, warp.live)
    ready = warp.ready & ~warp.yielded or warp.ready
    if ready:
        leader, earlier = 0, ready
        while earlier:
            leader = lowest_lane(earlier)
            earlier = mask_below(warp.lane_slot, warp.lane_slot[leader]) & ready
        _resume_with(warp, leader)


@compiled
def switch_group(warp: Warp, excused: bool) -> None:
    """Let the next ready lanes run, in rotation, for the running ones may be waiting for them.

    If they are `excused`, BSYNC stops holding others for them: one of those may hold the lock they want.
    It still holds out for lanes that have not yielded, since code without a YIELD counts on that.
    """
    warp.yielded |= warp.active if excused else 0
    _release_bsync(warp, warp.yielded if excused else 0)
    _release_warpsync(warp)
    if excused and not warp.ready & ~warp.yielded:
        _release_bsync(warp, warp.yielded | warp.at_warpsync | warp.at_barrier)
    if warp.ready:
        later = warp.ready & -(2 << warp.last_switched)
        warp.last_switched = lowest_lane(later if later else warp.ready)
        running = warp.active
        park(warp, running, warp.slot)
        warp.ready |= running
        _resume_with(warp, warp.last_switched)
    warp.yielded &= warp.ready

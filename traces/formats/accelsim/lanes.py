"""What a trace's masks leave out. They hold the lanes whose guard is true, not the group that issued."""

import numpy as np

from cyclestack.base.jit import (
    Array,
    Record,
    Table,
    compiled,
    entry_point,
)
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.traces.spooling.spool import STEPS_PER_MAPPING, Ends, Spool, StepLink
from cyclestack.traces.trace import ARRIVED, DIVERGED, WARP_LANES


class Static(Record):
    role: int
    follows: int  # the instruction just before it in memory, or -1 if that never ran
    guarded: int  # set here: some lane was active but not enabled


_BRANCH, _EXIT, _BARRIER = int(Role.BRANCH), int(Role.EXIT), int(Role.BARRIER)


def derive_lanes(spool: Spool, statics: Array) -> None:
    """Fill in each step's active lanes and marks."""
    warp, threads = 0, int(np.prod(spool.shape.block))
    while warp < spool.warp_count:
        warp = _derive_warps(spool.links.items, spool.ends.items[: spool.warp_count], statics, threads, warp)
        spool.touched(STEPS_PER_MAPPING)


@entry_point
def _derive_warps(
    links: Table[StepLink], ends: Table[Ends], statics: Table[Static], threads: int, warp: int
) -> int:
    steps, warps_per_block = 0, (threads + WARP_LANES - 1) // WARP_LANES
    while warp < len(ends) and steps < STEPS_PER_MAPPING:
        lanes = min(WARP_LANES, threads - warp % warps_per_block * WARP_LANES)
        steps += _derive_warp(links, statics, ends[warp].first, (1 << lanes) - 1)
        warp += 1
    return warp


@compiled
def _derive_warp(links: Table[StepLink], statics: Table[Static], at: int, live: int) -> int:
    steps = before = waiting = last_barrier = 0
    while at:
        link = links[at]
        static, enabled = statics[link.instruction], _wide(link.enabled)
        carried = _carried(links[before], static, statics) if before else live
        # Lanes that share none with the carried group are another group, which was waiting its turn.
        active = (carried | enabled if carried & enabled or not enabled else enabled) or live or 1
        link.active = active
        static.guarded |= int(active != enabled)
        if static.role == _BRANCH and 0 < enabled < active:
            link.marks = DIVERGED
        if waiting & enabled:  # they have moved on, so the barrier was complete without the others
            links[last_barrier].marks, waiting = ARRIVED, 0
        if static.role == _BARRIER and enabled:
            waiting, last_barrier = waiting | enabled, at
        elif static.role == _EXIT:
            live &= ~enabled
        before, at, steps = at, link.next, steps + 1
    return steps


@compiled
def _carried(before: StepLink, static: Static, statics: Table[Static]) -> int:
    """Give the lanes of the step before that can have come to this one."""
    role, in_sequence = statics[before.instruction].role, static.follows == before.instruction
    active, enabled = _wide(before.active), _wide(before.enabled)
    if role != _BRANCH and role != _EXIT:
        return active if in_sequence else 0
    if in_sequence and active != enabled:
        return active & ~enabled
    return enabled if role == _BRANCH else 0


@compiled
def _wide(mask: int) -> int:
    """Numba's `int` leaves a mask unsigned, and mixes that with a signed number as a float."""
    return int(np.int64(mask))

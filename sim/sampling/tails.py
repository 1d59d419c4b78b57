"""Where blocks differ in length, a launch ends with its slowest SM, and the timed ones may not include that.

So the blocks are dealt out on paper, to the whole GPU and to the timed SMs, under two opposite assumptions.
"""

import numpy as np

from cyclestack.base.jit import Array, Grid, Table, entry_point
from cyclestack.sim.sampling.work import Work


def tail_factors(
    work: Work, timed: Array, stands_for: int, sms: int, timed_sms: int, resident: int
) -> tuple[float, ...]:
    """Give how much longer the launch is than its sample suggests, if latency bounds it and if an SM does."""
    factors = []
    for steps, slots, in_turn in (
        (work.longest_warp_steps(), resident, False),
        (work.block_steps(), 1, True),
    ):
        whole_load = steps.mean() * stands_for / timed_sms / slots
        timed_load = max(steps[timed].sum() / timed_sms / slots, 1)
        missing_load = timed_load * (stands_for / len(timed) - 1)
        sample = (_deal(steps[timed], timed_sms, resident, in_turn) + missing_load) / (
            timed_load + missing_load
        )
        factors.append(_deal(steps, sms, resident, in_turn) / whole_load / sample)
    return tuple(map(float, factors))


def _deal(steps: Array, sms: int, resident: int, in_turn: bool) -> float:
    """Give the time of the last block's end, in steps."""
    wave = min(len(steps), sms * resident)
    first = np.pad(steps[:wave], (0, sms * resident - wave)).reshape(resident, sms).astype(np.int64)
    ends = first.cumsum(axis=0) if in_turn else first
    ends = np.ascontiguousarray(ends.T)
    _run_out(steps[wave:], ends, ends.min(axis=1), int(in_turn))
    return float(ends.max())


@entry_point
def _run_out(steps: Table[int], ends: Grid[int], soonest: Table[int], in_turn: int) -> None:
    """Each block takes the place that is free first. `ends` has those of each SM's resident blocks."""
    sms, resident = ends.shape
    for block_steps in steps:
        sm = slot = latest = 0
        for other in range(sms):
            sm = other if soonest[other] < soonest[sm] else sm
        for other in range(resident):
            slot, latest = other if ends[sm, other] < ends[sm, slot] else slot, max(latest, ends[sm, other])
        soonest[sm] = ends[sm, slot] = (latest if in_turn else ends[sm, slot]) + block_steps
        for other in range(resident):
            soonest[sm] = min(soonest[sm], ends[sm, other])

"""How much data the blocks of a launch share, which a few simulated SMs cannot see for themselves.

The launch's traffic gives, for each instruction and stretch of the grid, the share of a block's sectors that
are in L2 already. The timed blocks then get lines of their own, and `memory/other_sms.py` serves that share
of their misses without using DRAM.
"""

from math import exp

import numpy as np

from cyclestack.base.jit import Array
from cyclestack.sim.clocking.units import TICKS
from cyclestack.sim.engine.simulation import Sharing
from cyclestack.sim.memory.other_sms import ALL_LINES, NOTABLY_SHARED, SharedLines
from cyclestack.sim.sampling.footprints import (
    ABREAST,
    DIRTIED,
    ECHOED,
    FETCHED,
    FIRST,
    FOLLOWED,
    LED,
    MISSED,
    NEW_TO_WAVE,
    SPARED,
)
from cyclestack.sim.sampling.traffic import Traffic
from cyclestack.traces.trace import MAX_WARPS_PER_BLOCK

_WAVES_IN_STEP = 10  # blocks start together, and have drifted apart after about so many waves
_MOST_ROWS = 48


def shared_fraction(traffic: Traffic) -> float:
    """Give the share of all first touches that need no DRAM."""
    sectors = traffic.sectors[-1]
    own = np.where(traffic.is_read, sectors[:, FETCHED] - sectors[:, SPARED], sectors[:, DIRTIED])
    return float(_ratio((sectors[:, FIRST] - own).clip(0).sum(), sectors[:, FIRST].sum()))


def estimate_sharing(traffic: Traffic, wave_bounds: Array, shortened: bool, gain: float) -> Sharing:
    """Each timed wave stands for the blocks between two of `wave_bounds`. Reads from DRAM grow by `gain`."""
    waves = len(wave_bounds) - 1
    starts = np.unique([0, *np.linspace(1, waves, _MOST_ROWS).astype(np.int64)])
    bounds = wave_bounds[starts]
    rows = np.zeros((len(starts) - 1, len(traffic.is_read)), SharedLines.dtype)
    is_private = shortened or shared_fraction(traffic) > NOTABLY_SHARED
    for row, start, stop in zip(rows, bounds, bounds[1:], strict=False):
        _describe(row, traffic, start, stop, gain)
    if not is_private:
        rows["at_home"] = rows["nearby"] = 0
    wave_rows = np.searchsorted(starts, np.arange(waves), side="right") - 1
    # Shortened blocks would find in L1 what real ones have long lost.
    return Sharing(rows, wave_rows, is_private_in_l2=is_private, is_private_in_l1=shortened)


def _describe(row: Array, traffic: Traffic, start: float, stop: float, gain: float) -> None:
    sectors = traffic.between(start, stop)
    # Which of a group of loads comes first to a line depends on time, so they all get the same shares.
    pooled = np.zeros_like(sectors)
    np.add.at(pooled, traffic.load_groups, sectors)
    sectors = pooled[traffic.load_groups]
    first, in_step = sectors[:, FIRST], sectors[:, FOLLOWED] + sectors[:, LED]
    # Blocks that run in step share within their wave however much they read.
    spared = sectors[:, SPARED] * (
        exp(-traffic.marks[-1] / traffic.wave_blocks / _WAVES_IN_STEP) if start else 1
    )
    fetched = (sectors[:, FETCHED] - spared).clip(0) * gain
    own = np.where(traffic.is_read, fetched, sectors[:, DIRTIED])
    # Half of all reads are of the far partition, and each that misses nearby counts as a miss more.
    crossed = np.maximum(2 * (sectors[:, MISSED] - sectors[:, FETCHED]) - spared, fetched)
    row["at_home"], row["nearby"] = (_share(first - each, first) for each in (own, crossed))
    row["in_step"] = _share(in_step, first)
    row["group_blocks"] = np.round(_ratio(in_step, sectors[:, LED])).clip(1, traffic.wave_blocks)
    row["group_warps"] = np.round(1 + _ratio(sectors[:, ECHOED], first)).clip(1, MAX_WARPS_PER_BLOCK)
    row["abreast"] = _share(sectors[:, ABREAST] + sectors[:, NEW_TO_WAVE], first)
    row["abreast_ticks"] = np.round(TICKS * _ratio(sectors[:, ABREAST], sectors[:, NEW_TO_WAVE]))
    row["sharers_ticks"] = np.round(TICKS * _ratio(first, sectors[:, NEW_TO_WAVE]))


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(np.round(ALL_LINES * _ratio(part, whole).clip(0, 1)))


def _ratio(part: Array, whole: Array) -> Array:
    """A share of nothing is 0."""
    return np.asarray(np.where(whole > 0, part, 0) / np.where(whole > 0, whole, 1))

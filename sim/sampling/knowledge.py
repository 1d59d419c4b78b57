"""What is known of a long launch before any of it is timed: its counts, its work and its traffic."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from cyclestack.base.jit import Array
from cyclestack.isa.analysis.block_variation import loops_may_vary
from cyclestack.isa.analysis.ordering import ordering_of
from cyclestack.sim.sampling.census import Census, with_exact_counts
from cyclestack.sim.sampling.footprints import TOUCHED
from cyclestack.sim.sampling.survey import Extent, Survey, Surveyor, outline_for, wave_blocks
from cyclestack.sim.sampling.traffic import Traffic, fits_in_l2, whole_traffic

WHOLE_BUDGETS = 4  # a launch of up to so many costs little more in full than sampled and checked
# Steps of the outline, in budgets. They cost about a quarter of a timed one.
_ALL_BLOCKS, _ALL_BLOCKS_IF_LOOPS_VARY, _SOME_BLOCKS = 8, 32, 1.5
_SHORTEST_BEGINNING_STEPS = 256
_REACHED_SECTORS = 0.8
_TURNS = 4
_UNEVEN = 1.25


@dataclass(frozen=True)
class Knowledge:
    census: Census
    survey: Survey
    traffic: Traffic
    may_hide_long_blocks: bool


def learn(surveyor: Surveyor, census: Census, budget_steps: int, warm: bool = False) -> Knowledge:
    """If the launch is to be `warm`, L2 first sees it once more."""
    trace, blocks = surveyor.trace, surveyor.trace.shape.blocks
    outline, is_uneven = outline_for(trace), census.spread > _UNEVEN
    block_steps = max(census.executed[list(outline.places) if outline else slice(None)].sum(), 1)
    may_vary = loops_may_vary(ordering_of(trace.kernel).flow, set(np.flatnonzero(census.executed)))
    most_budgets = _ALL_BLOCKS if not may_vary else inf if is_uneven else _ALL_BLOCKS_IF_LOOPS_VARY
    if block_steps * blocks > most_budgets * budget_steps:
        extent = _affordable_part(surveyor, census, block_steps, _SOME_BLOCKS * budget_steps)
    else:
        is_steady = not (may_vary or is_uneven or warm)
        extent = Extent(range(blocks), enough_steps=WHOLE_BUDGETS * budget_steps if is_steady else inf)
    survey = surveyor.run(extent)
    if warm and (survey.work or fits_in_l2(trace, surveyor.gpu, census, survey)):
        survey = replace(surveyor, earlier=survey.contents).run(extent)
    if survey.work:
        census = with_exact_counts(trace, census, survey.work.counts(), survey.sectors[-1, :, TOUCHED])
    whole_blocks = survey if survey.has_whole_blocks else _one_block(surveyor)
    traffic = whole_traffic(trace, surveyor.gpu, census, survey, whole_blocks)
    return Knowledge(census, survey, traffic, may_vary and not survey.work and census.blocks < blocks)


def _affordable_part(surveyor: Surveyor, census: Census, block_steps: float, steps: float) -> Extent:
    """Rather many beginnings of blocks than a few whole ones, since reuse shows only among many."""
    trace, shape = surveyor.trace, surveyor.trace.shape
    warps, fewest = shape.warps_per_block, min(2 * wave_blocks(trace, surveyor.gpu), shape.blocks)
    length, longest = _SHORTEST_BEGINNING_STEPS, 2 * steps / (fewest * warps)
    while length < longest / 2 and not _is_typical(census, _one_block(surveyor, length), warps):
        length *= 2
    length = max(length, int(steps / (shape.blocks * warps)))
    blocks = range(int(np.clip(steps / min(length * warps, block_steps), fewest, shape.blocks)))
    if length * warps >= block_steps:
        return Extent(blocks)
    probe = _one_block(surveyor, length)
    if fits_in_l2(trace, surveyor.gpu, census, probe):
        return Extent(blocks, length)
    share = probe.sectors[-1, :, TOUCHED].sum() / max(census.global_sectors.sum(), 1)
    return Extent(blocks, length, min(share, 1.0))


def _one_block(surveyor: Surveyor, warp_steps: float = inf) -> Survey:
    middle = surveyor.trace.shape.blocks // 2
    return Surveyor(surveyor.trace, surveyor.gpu, None).run(
        Extent(range(middle, middle + 1), warp_steps, 0.0)
    )


def _is_typical(census: Census, beginning: Survey, warps: int) -> bool:
    """It must have most accesses nearly whole, or else several turns of their loop."""
    sectors: Array = census.global_sectors
    share = np.minimum(_REACHED_SECTORS, _TURNS * warps / np.maximum(census.executed, 1))
    is_reached = beginning.sectors[-1, :, TOUCHED] >= share * sectors
    return bool(sectors[is_reached].sum() >= _REACHED_SECTORS * sectors.sum())

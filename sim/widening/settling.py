"""Checks a sample against a smaller one of other blocks, and widens it until the two agree."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from cyclestack.models.gpu import Gpu
from cyclestack.sim.sampling.planning import AFFORDABLE_BUDGETS, Plan, sample_launch
from cyclestack.sim.widening.doubt import doubt_from_work
from cyclestack.sim.widening.trials import (
    Trial,
    disagreement,
    doubt_from_dram,
    doubt_from_joins,
    doubt_from_shared_waits,
    margin_of,
    shortfall_of,
)
from cyclestack.traces.trace import Trace

_GROWTH = 3
_GROWING_TOLERANCE = 4  # where the whole launch is no way out
_NOTABLE_SHORTFALL, _MOST_GAIN = 1.03, 4


def widen(
    trace: Trace, gpu: Gpu, first: Plan, budget_steps: int, time: Callable[[Plan], Trial]
) -> Trial | None:
    """Give None where only the whole launch will do."""
    knowledge, smaller, gain = first.knowledge, None, 1.0
    assert knowledge
    is_affordable = knowledge.census.steps_per_block * trace.shape.blocks <= AFFORDABLE_BUDGETS * budget_steps
    for draw in count():
        steps = budget_steps * _GROWTH**draw
        plan = sample_launch(trace, gpu, knowledge, steps, draw) if draw else first
        if not plan.knowledge:
            break
        # Shortened blocks find in the caches what real ones have lost, however many of them are timed.
        if (doubt := doubt_from_work(plan)).tolerances > 1 or (is_affordable and plan.thinning):
            continue
        smaller = smaller or time(sample_launch(trace, gpu, knowledge, max(steps // _GROWTH, 1), draw - 1))
        if (shortfall := shortfall_of(smaller)) > _NOTABLE_SHORTFALL:
            gain = min(gain * shortfall, _MOST_GAIN)
        trial = time(plan if gain == 1 else sample_launch(trace, gpu, knowledge, steps, draw, gain))
        doubt += disagreement(trial, smaller) + doubt_from_dram(trial)
        guessed = doubt_from_shared_waits(trial) + doubt_from_joins(trial, gpu)
        if guessed.tolerances > 1 and is_affordable:
            break  # no larger sample would know better
        if doubt.tolerances <= (1 if is_affordable else _GROWING_TOLERANCE**draw):
            coverage = replace(trial.profile.coverage, margin=margin_of(trial, doubt + guessed + guessed))
            return replace(trial, profile=replace(trial.profile, coverage=coverage))
        smaller = trial
    return None

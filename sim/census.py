"""Whole-launch instruction counts, from a sample of blocks run to their end."""

from dataclasses import dataclass
from math import gcd

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from cyclestack.traces.counts import COUNT_NAMES, count_launch
from cyclestack.traces.jit import Array
from cyclestack.traces.trace import Trace

_GOLDEN_SECTION = 0.6180339887498949
_ENOUGH_BLOCKS = 256  # to meet the edges of a grid
_STEPS_IF_SETTLED = 1_000_000
_MOST_STEPS = 16_000_000
_SETTLED_CHANGE = 0.002


@dataclass(frozen=True)
class Census:
    blocks: int
    per_block: Array  # mean counts: [instruction, COUNT_NAMES]

    @property
    def executed(self) -> Array:
        return self.per_block[:, COUNT_NAMES.index("executed")]

    @property
    def global_sectors(self) -> Array:
        return self.per_block[:, COUNT_NAMES.index("global_sectors")]

    @property
    def steps_per_block(self) -> float:
        return float(self.executed.sum())


def as_table(counts: Array) -> Array:
    return np.asarray(structured_to_unstructured(counts))


def take_census(trace: Trace, enough_steps: float) -> Census:
    """Grow the sample until the counts settle, or until the whole launch proves under `enough_steps`."""
    others = trace.shape.blocks - 1  # than the last
    sums = _count(trace, scattered(max(others, 1), 0, 1))
    if not others or 2 * sums[:, 0].sum() > _MOST_STEPS:
        return Census(1, sums.astype(float))
    # The last block lies on every far edge of the grid. If it differs, others will, however few show it yet.
    last = _count(trace, np.array([others]))
    even, counted = _agree(sums, last), 1
    while counted < others and 2 * (steps := sums[:, 0].sum()) <= _MOST_STEPS:
        wanted = min(2 * counted if steps > _STEPS_IF_SETTLED / 16 else 8 * counted, others)
        before, sums = sums / counted, sums + _count(trace, scattered(others, counted, wanted))
        counted, steps = wanted, sums[:, 0].sum()
        settled = _agree(before, sums / counted)
        small = steps / counted * others < enough_steps
        if (settled and even and steps >= _STEPS_IF_SETTLED) or (
            counted >= _ENOUGH_BLOCKS and (settled or small)
        ):
            break
    return Census(counted + 1, (sums / counted * others + last) / trace.shape.blocks)


def _count(trace: Trace, blocks: Array) -> Array:
    return as_table(count_launch(trace, blocks))


def _agree(first: Array, second: Array) -> bool:
    return bool((np.abs(first - second).sum(axis=0) <= _SETTLED_CHANGE * second.sum(axis=0)).all())


def scattered(total: int, start: int, stop: int) -> Array:
    """Give part of a permutation of the blocks, of which every prefix is spread evenly over the grid."""
    stride = max(int(total * _GOLDEN_SECTION), 1)
    while gcd(stride, total) != 1:
        stride += 1
    return np.sort(np.array([(i + 1) * stride % total for i in range(start, stop)], np.int64))

"""Whole-launch instruction counts, from a sample of blocks run to their end."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, gcd, prod

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from cyclestack.base.jit import NONE, Array, Grid, Table, entry_point
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.sim.sampling import work
from cyclestack.traces.counts import COUNT_NAMES, count_launch, read_to_end
from cyclestack.traces.trace import Chunk, Step, Trace

GOLDEN_SECTION = 0.6180339887498949
_ENOUGH_BLOCKS = 256
_STEPS_IF_SETTLED = 1_000_000
_MOST_STEPS = 8_000_000
_SETTLED_CHANGE = 0.002


@dataclass(frozen=True)
class Census:
    blocks: int
    counted_steps: int
    per_block: Array  # mean counts: [instruction, COUNT_NAMES]
    longest_block_steps: int  # of those that were counted
    addresses: Array  # for each instruction one that it accessed, or NONE

    @property
    def executed(self) -> Array:
        return self.per_block[:, COUNT_NAMES.index("executed")]

    @property
    def global_sectors(self) -> Array:
        return self.per_block[:, COUNT_NAMES.index("global_sectors")]

    @property
    def steps_per_block(self) -> float:
        return float(self.executed.sum())

    @property
    def spread(self) -> float:
        """Give the longest block over the mean one."""
        return self.longest_block_steps / max(self.steps_per_block, 1)


def count_table(counts: Array) -> Array:
    return np.asarray(structured_to_unstructured(counts))


@dataclass
class _Region:
    """A box of the grid, and the counts of those of its blocks that have run."""

    axes: tuple[range, ...]
    sums: Array | int = 0
    counted: int = 0
    longest_block_steps: int = 0
    addresses: Array | int = NONE

    @property
    def blocks(self) -> int:
        return prod(map(len, self.axes))

    def count_up_to(self, trace: Trace, wanted: int) -> None:
        if (wanted := min(wanted, self.blocks)) > self.counted:
            offsets = scattered(self.blocks, self.counted, wanted)
            inside = np.unravel_index(offsets, [len(axis) for axis in self.axes], order="F")
            places = [place + axis.start for place, axis in zip(inside, self.axes, strict=True)]
            counts, longest, addresses = _count(
                trace, np.ravel_multi_index(places, trace.shape.grid, order="F")
            )
            self.sums, self.longest_block_steps = self.sums + counts, max(self.longest_block_steps, longest)
            self.counted, self.addresses = wanted, np.maximum(self.addresses, addresses)


def take_census(trace: Trace, enough_steps: float) -> Census:
    """Grow the sample until the counts settle, or until the whole launch seems under `enough_steps`."""
    regions, total_blocks = _regions(trace), trace.shape.blocks
    census, wanted = _census_of(regions, total_blocks), 1
    while (
        census.blocks < total_blocks and 2 * (steps := census.blocks * census.steps_per_block) <= _MOST_STEPS
    ):
        wanted = max(wanted, census.blocks) * (2 if steps > _STEPS_IF_SETTLED / 16 else 8)
        for region in regions:
            region.count_up_to(trace, ceil(wanted * region.blocks / total_blocks))
        before, census = census, _census_of(regions, total_blocks)
        ample = census.blocks >= _ENOUGH_BLOCKS
        settled = _agree(before.per_block, census.per_block)
        if settled and (ample or census.blocks * census.steps_per_block >= _STEPS_IF_SETTLED):
            break
        if ample and census.steps_per_block * total_blocks < enough_steps:
            break
    return census


def _regions(trace: Trace) -> list[_Region]:
    """Give the whole grid or, if its corners differ from its inside, each corner, edge and face apart."""
    whole = _Region(tuple(map(range, trace.shape.grid)))
    whole.count_up_to(trace, 1)
    parts = ([range(1), range(1, size - 1), range(max(size - 1, 1), size)] for size in trace.shape.grid)
    regions = [_Region(axes) for axes in product(*parts) if all(axes)]
    typical = np.asarray(whole.sums)
    if not 1 < len(regions) <= _MOST_STEPS / max(typical[:, 0].sum(), 1):
        return [whole]
    for corner in (regions[0], regions[-1]):
        corner.count_up_to(trace, 1)
    if all(_agree(typical, np.asarray(corner.sums)) for corner in (regions[0], regions[-1])):
        return [whole]
    for region in regions:
        region.count_up_to(trace, 1)
    return regions


def _census_of(regions: list[_Region], total_blocks: int) -> Census:
    totals = sum(np.asarray(region.sums) * (region.blocks / region.counted) for region in regions)
    steps = sum(int(np.asarray(region.sums)[:, 0].sum()) for region in regions)
    counted, longest = (
        sum(each.counted for each in regions),
        max(each.longest_block_steps for each in regions),
    )
    addresses = np.array([each.addresses for each in regions]).max(axis=0)
    return Census(counted, steps, np.asarray(totals) / total_blocks, longest, addresses)


def _count(trace: Trace, blocks: Array) -> tuple[Array, int, Array]:
    """Give the sums for each instruction, the steps of the longest block, and the addresses."""
    steps: Counter[int] = Counter()
    addresses = np.full(len(trace.kernel.instructions), NONE)

    def add(chunk: Chunk) -> None:
        _note_addresses(chunk.steps, chunk.addresses, addresses)
        numbers, which = np.unique(chunk.segments["block"], return_inverse=True)
        steps.update(dict(zip(numbers.tolist(), np.bincount(which, chunk.segments["steps"]), strict=True)))

    return count_table(count_launch(trace, blocks, add)), int(max(steps.values(), default=0)), addresses


@entry_point
def _note_addresses(steps: Table[Step], rows: Grid[int], addresses: Table[int]) -> None:
    for step in steps:
        if step.address_row >= 0 and addresses[step.instruction] < 0:
            addresses[step.instruction] = rows[step.address_row, lowest_bit(int(step.enabled))]


def with_exact_counts(trace: Trace, census: Census, exact: Array, global_sectors: Array) -> Census:
    """Take over what `work` has counted in all blocks. The other counts keep their proportions."""
    per_block, executed = census.per_block.copy(), exact[:, work.EXECUTED]
    unseen = (executed > 0) & (census.executed == 0)
    if unseen.any():
        per_block[unseen] = _count(trace, np.unique(exact[unseen, work.FIRST_BLOCK]))[0][unseen]
    counts = dict(zip(COUNT_NAMES, per_block.T, strict=True))
    counts["predicated_on"] *= exact[:, work.THREAD_EXECUTED] / np.maximum(counts["thread_executed"], 1e-9)
    counts["shared_wavefronts"] *= executed / np.maximum(counts["executed"], 1e-9)
    counts["executed"][:], counts["thread_executed"][:] = executed, exact[:, work.THREAD_EXECUTED]
    counts["divergent_branches"][:], counts["global_sectors"][:] = (
        exact[:, work.DIVERGENT_BRANCHES],
        global_sectors,
    )
    return replace(census, blocks=trace.shape.blocks, per_block=per_block / trace.shape.blocks)


def _agree(first: Array, second: Array) -> bool:
    return bool((np.abs(first - second).sum(axis=0) <= _SETTLED_CHANGE * second.sum(axis=0)).all())


def count_steps(trace: Trace, most: float) -> int:
    """Run blocks in order, until all have ended or they have taken over `most` steps."""
    counted = 0
    with trace.open() as reader:
        for chunk in read_to_end(reader, range(trace.shape.blocks), trace.shape.warps_per_block):
            if (counted := counted + len(chunk.steps)) > most:
                break
    return counted


def scattered(total: int, start: int, stop: int) -> Array:
    """Give part of a permutation of the blocks, of which every prefix is spread evenly over the grid."""
    stride = max(int(total * GOLDEN_SECTION), 1)
    while gcd(stride, total) != 1:
        stride += 1
    return np.sort(np.array([(i + 1) * stride % total for i in range(start, stop)], np.int64))

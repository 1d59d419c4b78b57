"""How much each block of a launch executes."""

import numpy as np

from cyclestack.base.jit import I32, NONE, Array, Grid, Table, entry_point
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.traces.trace import DIVERGED, Chunk, Segment, Step

EXECUTED, THREAD_EXECUTED, DIVERGENT_BRANCHES, FIRST_BLOCK = range(4)


class Work:
    def __init__(self, blocks: range, warps_per_block: int, counted_by: Array) -> None:
        """`counted_by` has for each instruction the one whose steps stand for it."""
        self._counted_by, self.weights = counted_by, np.bincount(counted_by, minlength=len(counted_by))
        self._warp_steps = np.zeros((len(blocks), warps_per_block), np.int32)
        self._first_block = blocks.start
        self._counts = np.zeros((len(counted_by), FIRST_BLOCK + 1), np.int64)
        self._counts[:, FIRST_BLOCK] = NONE

    def add(self, chunk: Chunk) -> None:
        _count(chunk.segments, chunk.steps, self.weights, self._first_block, self._warp_steps, self._counts)

    @property
    def steps(self) -> int:
        return int(self._counts[:, EXECUTED] @ self.weights)

    def counts(self) -> Array:
        """Give the columns for each instruction. FIRST_BLOCK names one that executes it."""
        return np.asarray(self._counts[self._counted_by])

    def block_steps(self) -> Array:
        return np.asarray(self._warp_steps.sum(axis=1, dtype=np.int64))

    def longest_warp_steps(self) -> Array:
        return np.asarray(self._warp_steps.max(axis=1), np.int64)


@entry_point
def _count(
    segments: Table[Segment],
    steps: Table[Step],
    weights: Table[int],
    first_block: int,
    warp_steps: Grid[I32],
    counts: Grid[int],
) -> None:
    for segment in segments:
        executed = 0
        for step in steps[segment.first_step : segment.first_step + segment.steps]:
            row = counts[step.instruction]
            executed += weights[step.instruction]
            row[FIRST_BLOCK] = row[FIRST_BLOCK] if row[EXECUTED] else segment.block
            row[EXECUTED] += 1
            row[THREAD_EXECUTED] += count_bits(int(step.active))
            row[DIVERGENT_BRANCHES] += int(step.marks & DIVERGED != 0)
        warp_steps[segment.block - first_block, segment.warp] += executed

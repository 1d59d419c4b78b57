"""Computes the values of a launch whose blocks do not wait for each other, on all cores.

The values are those of running one cluster of blocks after another. Threads take clusters from a queue, a
round at a time, each on borrowed memory. A round counts only if they kept apart and met no fault. Otherwise
one thread runs the rest.
"""

from functools import partial

import numpy as np

from cyclestack.base.jit import Array, Record, Table, entry_point, inlined, view, zeros
from cyclestack.base.jit.language.intrinsics import fetch_and_add
from cyclestack.base.threads import side_by_side, thread_count
from cyclestack.traces.clusters import blocks_in_cluster_order
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.state import Emulator
from cyclestack.traces.emulator.decoding import Code
from cyclestack.traces.emulator.interpreter import DONE, FAULTED, run_in_turns, start_cluster
from cyclestack.traces.emulator.passes import PATIENCE_STEPS, Pass
from cyclestack.traces.memory.borrowing import BorrowedMemory, give_back
from cyclestack.traces.memory.heap_room import HeapRoom
from cyclestack.traces.memory.variables import unset_variables

_PAUSED = FAULTED + 1  # so that Python can see a Ctrl-C
_SLICE_STEPS = 1 << 16  # of a cluster, in which each of its blocks has a turn
_SLICES_PER_CALL = 1 << 10
_MOST_CLUSTERS = 1 << 18  # in the queue at once
_PROBE_STEPS = 1 << 16  # run first, to learn how long a cluster is
FEWEST_SHARED_STEPS = 1 << 21  # for which more threads are worth their making
_ROUND_STEPS, _ROUND_CLUSTERS = 1 << 20, 16  # for each thread, at least
_TAKES_PER_ROUND = 32


class _Walk(Record):
    """How far a thread has come. It takes `batch` clusters from the queue at once."""

    batch: int
    cluster: int
    stop: int
    rank: int  # whose turn it is
    is_open: int
    has_budget: int


class _Walker(Pass):
    """It has the records of one cluster, and keeps no steps."""

    def __init__(self, environment: Environment, code: Code, memory: HeapRoom) -> None:
        super().__init__(environment, code, memory)
        emulator, size = self.emulators[0], environment.shape.cluster_blocks
        emulator.keeps_steps, emulator.patience_steps = 0, PATIENCE_STEPS + 2 * size * _SLICE_STEPS
        records = np.array([self.add_blocks(size)])
        self._join(records, records)

    def walk(self, blocks: Array, queue: Array, batch: int, raises: bool = True) -> bool:
        """Run the rows of `blocks` that the `queue` deals out. Say whether it met no fault."""
        walks = zeros(_Walk)
        walks[0].batch = batch
        with np.errstate(all="ignore"):  # uncompiled, NumPy would warn of the overflows that GPUs rely on
            while status := _run_clusters(self.emulators, walks, blocks.reshape(-1), queue):
                if not raises and (status == FAULTED or queue[1]):
                    queue[1] = 1
                    return False
                if status != _PAUSED:
                    self.attend(status)
        return True


class IndependentPass(_Walker):
    def run(self) -> None:
        shape, emulator, done = self._environment.shape, self.emulators[0], 0
        clusters = shape.blocks // shape.cluster_blocks
        while done < clusters and emulator.total_steps < _PROBE_STEPS:
            done = self._run_alone(done, min(2 * done + 1, clusters))
        cluster_steps = max(int(emulator.total_steps) // done, 1)
        if (clusters - done) * cluster_steps >= FEWEST_SHARED_STEPS and self._may_share():
            done = self._run_together(done, clusters, cluster_steps)
        while done < clusters:
            done = self._run_alone(done, min(done + _MOST_CLUSTERS, clusters))

    def _may_share(self) -> bool:
        """Whether a variable is read before it is set depends on the order."""
        environment = self._environment
        return thread_count() > 1 and not unset_variables(
            environment.kernel, environment.launch, environment.memory
        )

    def _blocks_of(self, first: int, stop: int) -> Array:
        shape = self._environment.shape
        positions = np.arange(first * shape.cluster_blocks, stop * shape.cluster_blocks)
        return blocks_in_cluster_order(shape, positions) if shape.cluster_blocks > 1 else positions

    def _run_alone(self, first: int, stop: int) -> int:
        self.walk(self._blocks_of(first, stop), np.zeros(2, np.int64), stop - first)
        return stop

    def _run_together(self, done: int, clusters: int, cluster_steps: int) -> int:
        """Give the first cluster that is left."""
        threads = thread_count()
        memories = [BorrowedMemory(self._memory, threads) for _ in range(threads)]
        walkers = [_Walker(self._environment, self._code, each) for each in memories]
        share, usual = (
            1,
            max(_ROUND_STEPS // cluster_steps, _ROUND_CLUSTERS),
        )  # the first finds what is written
        while done < clusters:
            stop, queue = min(done + share * threads, clusters), np.zeros(2, np.int64)
            blocks, batch = self._blocks_of(done, stop), max(share // _TAKES_PER_ROUND, 1)
            for memory in memories:
                memory.begin_round()
            try:
                ended = side_by_side(
                    [partial(each.walk, blocks, queue, batch, False) for each in walkers], threads
                )
            finally:
                queue[1] = 1
            if untracked := set[int]().union(*(each.untracked_writes() for each in memories)):
                for memory in memories:
                    memory.end_round(untracked)
            if not all(ended) or any(each.ops["stray_address"].any() for each in walkers):
                return done
            if untracked:
                continue
            if not give_back(self._memory, memories):
                return done
            for walker in walkers:
                self.ops["met_caveat"] |= walker.ops["met_caveat"]
            done, share = stop, usual
        return done


@entry_point
def _run_clusters(
    emulators: Table[Emulator], walks: Table[_Walk], blocks: Table[int], queue: Table[int]
) -> int:
    """`queue` has the next cluster, and a flag to give up. After any status but DONE, a new call goes on."""
    emulator, walk = emulators[0], walks[0]
    size, until_step = emulator.cluster_blocks, emulator.total_steps + _SLICES_PER_CALL * _SLICE_STEPS // 16
    for _ in range(_SLICES_PER_CALL):
        if not walk.is_open and not _open_next(emulator, walk, blocks, queue):
            return DONE
        block = view(emulator.blocks)[walk.rank]
        for warp in view(block.warps)[: 0 if walk.has_budget else emulator.warps_per_block]:
            warp.budget = _SLICE_STEPS // (size * emulator.warps_per_block)
        walk.has_budget = 1
        status = run_in_turns(emulator, block)
        if status != DONE:
            return status
        walk.rank, walk.has_budget, walk.is_open = (walk.rank + 1) % size, 0, 0
        for each in view(emulator.blocks)[:size]:
            walk.is_open |= each.live_warps
        if emulator.total_steps > until_step:
            break
    return _PAUSED


@inlined
def _open_next(emulator: Emulator, walk: _Walk, blocks: Table[int], queue: Table[int]) -> bool:
    size = emulator.cluster_blocks
    if walk.cluster >= walk.stop:
        walk.cluster = fetch_and_add(queue, walk.batch)
        walk.stop = min(walk.cluster + walk.batch, len(blocks) // size)
    if walk.cluster >= walk.stop:
        return False
    for rank in range(size):
        block = view(emulator.blocks)[rank]
        block.index, block.cluster = blocks[walk.cluster * size + rank], blocks[walk.cluster * size]
    start_cluster(emulator, view(emulator.blocks)[0])
    walk.cluster, walk.rank, walk.is_open = walk.cluster + 1, 0, 1
    return True

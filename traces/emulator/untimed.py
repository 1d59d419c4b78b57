"""Running blocks without time: they take turns, then their warps, and every access happens at once."""

import numpy as np

from cyclestack.base.jit import Array, Table, as_array, entry_point, view
from cyclestack.traces.clusters import blocks_in_cluster_order, clusters_of
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.state import Emulator
from cyclestack.traces.emulator.decoding import Code
from cyclestack.traces.emulator.interpreter import DONE, run_in_turns, start_cluster
from cyclestack.traces.emulator.passes import PATIENCE_STEPS, Pass
from cyclestack.traces.memory.device_memory import DeviceMemory
from cyclestack.traces.trace import Chunk

_RESIDENT_WARPS = 8192  # more than any GPU holds, so blocks that wait for each other all get to run
_SLICE_STEPS = 1 << 16


class UntimedPass(Pass):
    """A `TraceReader`."""

    def __init__(self, environment: Environment, code: Code, memory: DeviceMemory) -> None:
        super().__init__(environment, code, memory)
        self._open: dict[int, int] = {}  # which record each open block has
        self._spare: list[int] = []
        self._cursor = np.zeros(2, np.int64)  # the block that a read has come to, and whether that has begun
        self._patience = as_array(self.emulators)["patience_steps"]

    def read(self, blocks: Array, steps_per_warp: int) -> Chunk:
        asked = blocks.tolist()
        if fresh := [block for block in asked if block not in self._open]:
            self._start(fresh)
        records = np.array([self._open[block] for block in asked], np.int64)
        finished = np.zeros(len(asked), np.bool_)
        self._cursor[:] = 0
        self.empty_output()
        open_warps = len(self._open) * self._warps_per_block
        self._patience[0] = PATIENCE_STEPS + 2 * open_warps * min(steps_per_warp, 1 << 16)
        with np.errstate(all="ignore"):  # uncompiled, NumPy would warn of the overflows that GPUs rely on
            while status := _run_blocks(self.emulators, records, self._cursor, finished, int(steps_per_warp)):
                self.attend(status)
        self._spare += [
            self._open.pop(block) for block, done in zip(asked, finished.tolist(), strict=True) if done
        ]
        return self.chunk(finished)

    def drop(self, blocks: Array) -> None:
        self._spare += [self._open.pop(block) for block in blocks.tolist() if block in self._open]

    def run(self) -> None:
        """Run every block to its end. More are opened while those that are open stay unfinished."""
        self.emulators[0].keeps_steps = 0
        shape, unfinished = self._environment.shape, np.zeros(0, np.int64)
        unstarted, size, batch = as_array(self.emulators)["unstarted_blocks"], shape.cluster_blocks, 1
        unstarted[0] = shape.blocks
        while unstarted[0] or len(unfinished):
            room = (_RESIDENT_WARPS // shape.warps_per_block - len(unfinished)) // size
            fresh = shape.blocks - unstarted[0] + np.arange(min(min(batch, room) * size, unstarted[0]))
            asked = np.append(unfinished, blocks_in_cluster_order(shape, fresh) if size > 1 else fresh)
            unstarted[0] -= len(fresh)
            chunk = self.read(asked, max(_SLICE_STEPS // (len(asked) * shape.warps_per_block), 64))
            unfinished = asked[~chunk.finished]
            batch = 1 if len(unfinished) else min(2 * batch, 256)

    def _start(self, blocks: list[int]) -> None:
        shape = self._environment.shape
        if shape.cluster_blocks > 1:  # the others wait until they are asked for
            blocks = clusters_of(shape, np.array(blocks)).ravel().tolist()
        if (lacking := len(blocks) - len(self._spare)) > 0:
            self._spare += self.add_blocks(lacking)
        records = self._spare[-len(blocks) :]
        del self._spare[-len(blocks) :]
        self._open.update(zip(blocks, records, strict=True))
        if shape.cluster_blocks > 1:
            self._join(*np.array([records, blocks]).reshape(2, -1, shape.cluster_blocks))
            return
        chosen = np.array(records)
        self._blocks["index"][chosen], self._blocks["started"][chosen] = blocks, 0


@entry_point
def _run_blocks(
    emulators: Table[Emulator], records: Table[int], cursor: Table[int], finished: Table[bool], budget: int
) -> int:
    """After NEEDS_HOST, a new call takes up the work."""
    emulator = emulators[0]
    while cursor[0] < len(records):
        block = view(emulator.blocks)[records[cursor[0]]]
        if not block.started:
            start_cluster(emulator, block)
        if not cursor[1]:
            cursor[1] = 1
            for warp in view(block.warps):
                warp.budget = budget
        status = run_in_turns(emulator, block)
        if status != DONE:
            return status
        finished[cursor[0]] = block.live_warps == 0
        cursor[0] += 1
        cursor[1] = 0
    return DONE

"""One pass over an emulated launch: it owns the blocks' state, and makes room for compiled code."""

from math import prod

import numpy as np

from cyclestack.base.errors import KernelFaultError
from cyclestack.base.jit import NONE, Array, Storage, as_array, connect, zeros
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.state import Emulator, Fault
from cyclestack.traces.emulator.core.tensor_state import QUADRANTS, TENSOR_COLUMNS, Multiply
from cyclestack.traces.emulator.decoding import Code
from cyclestack.traces.emulator.driver.calls import DriverCalls
from cyclestack.traces.emulator.faults import FaultReport
from cyclestack.traces.emulator.interpreter import FAULTED, warp_runner
from cyclestack.traces.memory.heap_room import HeapRoom
from cyclestack.traces.memory.pages import ROW_BYTES
from cyclestack.traces.trace import MAX_ADDRESS_ROWS, Chunk

PATIENCE_STEPS = 1 << 20  # with no progress in any block, beyond two rounds of all that are open
# Real launches reach some 20 M instructions a warp.
WARP_STEP_LIMIT = 250_000_000
BLOCK_STEP_LIMIT = 1_000_000_000


class TimeMattersError(Exception):
    """A pass without time came to a value that depends on time, and that may decide the kernel's work."""


class ProductsMatterError(Exception):
    """A pass that skips multiplies read a value that may depend on them, and that may decide its work."""


class Pass:
    def __init__(self, environment: Environment, code: Code, memory: HeapRoom) -> None:
        self._environment, self._code, self._memory = environment, code, memory
        self.emulators, self._storage = zeros(Emulator), Storage()
        self._warps_per_block = environment.shape.warps_per_block
        self._block_count, self._rows = 0, [memory.reserve_rows(len(code.literals))]
        memory.words(self._rows[0])[:] = code.literals.reshape(-1)
        self.ops = code.ops_at(self._rows[0].start)
        self._driver = DriverCalls(environment, self.emulators)

        emulator, shape = self.emulators[0], environment.shape
        connect(emulator.heap, memory.heaps)
        connect(emulator.slots, code.slots)
        connect(emulator.rules, code.rules)
        connect(emulator.lists, code.lists)
        connect(emulator.ops, self.ops)
        emulator.literal_start, emulator.free_request = self._rows[0].start * ROW_BYTES, NONE
        as_array(emulator.grid)[:] = shape.grid
        as_array(emulator.cluster)[:], emulator.cluster_blocks = shape.cluster or 1, shape.cluster_blocks
        emulator.block_threads, emulator.warps_per_block = prod(shape.block), shape.warps_per_block
        emulator.shared_bytes = environment.shared_bytes
        emulator.shared_declared_bytes = environment.shared_declared_bytes
        emulator.local_bytes, emulator.register_rows = environment.local_bytes, code.register_rows
        emulator.shared_rows = environment.shared_bytes // ROW_BYTES
        emulator.local_rows = environment.local_bytes * WARP_LANES // ROW_BYTES
        if code.uses_tensor_memory:
            self._multiplies, emulator.tensor_rows = zeros(Multiply), QUADRANTS * TENSOR_COLUMNS
            connect(emulator.multiply, self._multiplies)
            emulator.has_pairs = code.has_pairs
        if code.skips_products:
            self._storage.allocate(
                emulator.tainted_words, (emulator.shared_bytes + emulator.local_bytes) // 4
            )
        emulator.keeps_steps, emulator.run_warp = 1, warp_runner.address
        emulator.warp_step_limit, emulator.block_step_limit = WARP_STEP_LIMIT, BLOCK_STEP_LIMIT
        self._blocks = as_array(self._storage.allocate(emulator.blocks))
        self._warps = as_array(self._storage.allocate(emulator.warps, shape.warps_per_block))
        self._storage.allocate(emulator.requests, 1 << 8)
        self._segments = as_array(self._storage.allocate(emulator.output.segments, 1 << 10))
        self._steps = as_array(self._storage.allocate(emulator.output.steps, 1 << 16))
        self._addresses = as_array(self._storage.allocate(emulator.output.addresses, WARP_LANES << 12))
        # The output's three counts. This is far quicker than the record.
        self._counts = as_array(self.emulators).view(np.int64)[Emulator.offset_bytes("output") // 8 :][:3]

    def close(self) -> None:
        while self._rows:
            self._memory.release_rows(self._rows.pop())

    def met_caveats(self) -> list[str]:
        met = [self._code.caveats[int(index)] for index in np.flatnonzero(self.ops["met_caveat"])]
        return [*met, *self.report().stray_reads(self.ops), *self._driver.caveats]

    def empty_output(self) -> None:
        self._counts[:] = 0

    def chunk(self, finished: Array) -> Chunk:
        segments, steps, address_rows = self._counts.tolist()
        addresses = self._addresses[: address_rows * WARP_LANES].reshape(-1, WARP_LANES)
        return Chunk(self._segments[:segments], self._steps[:steps], addresses, finished)

    def add_blocks(self, count: int) -> range:
        """Make records for more blocks, and give their numbers."""
        emulator, added = self.emulators[0], range(self._block_count, self._block_count + count)
        if added.stop > len(self._blocks):
            self._blocks = as_array(self._storage.grow(emulator.blocks, 2 * added.stop, added.start))
            self._warps = as_array(
                self._storage.grow(
                    emulator.warps,
                    2 * added.stop * self._warps_per_block,
                    added.start * self._warps_per_block,
                )
            )
        connect(self._blocks["warps"], self._warps.reshape(len(self._blocks), -1))
        warp_rows = self._warps_per_block * (emulator.register_rows + emulator.local_rows)
        rows = max(emulator.shared_rows + warp_rows + emulator.tensor_rows, 1)
        self._rows.append(self._memory.reserve_rows(rows * count))
        self._blocks["first_row"][added.start : added.stop] = self._rows[-1][::rows]
        self._blocks["number"][added.start : added.stop] = added
        self._blocks["partners"][added.start : added.stop, 0] = added
        self._block_count = added.stop
        return added

    def _join(self, records: Array, clusters: Array) -> None:
        """Give records to blocks that are still to start. Both have a row for each cluster, by rank."""
        blocks, size = self._blocks, clusters.shape[1]
        blocks["index"][records], blocks["started"][records] = clusters, 0
        blocks["cluster"][records], blocks["cluster_rank"][records] = clusters[:, :1], np.arange(size)
        blocks["partners"][records, :size] = records[:, None, :]

    def attend(self, status: int) -> None:
        """Raise the fault, or make the call or the room, that compiled code stopped for."""
        stop, output, grow = self.emulators[0].stop, self.emulators[0].output, self._storage.grow
        if status == FAULTED and stop.fault == Fault.NEEDS_TIME:
            raise TimeMattersError
        if status == FAULTED and stop.fault == Fault.NEEDS_PRODUCTS:
            raise ProductsMatterError
        if status == FAULTED:
            raise KernelFaultError(str(self.report()))
        if stop.fault == Fault.CALLS_DRIVER:
            self._driver.answer(self.report())
        elif stop.fault == Fault.NEEDS_PAGES:
            self._memory.make_room(int(stop.size_bytes))
            stop.fault = Fault.NONE
        elif output.segment_count == len(self._segments):
            self._segments = as_array(grow(output.segments, 4 * len(self._segments)))
        elif output.step_count == len(self._steps):
            self._steps = as_array(grow(output.steps, 4 * len(self._steps)))
        elif (output.address_count + MAX_ADDRESS_ROWS) * WARP_LANES > len(self._addresses):
            self._addresses = as_array(grow(output.addresses, 4 * len(self._addresses)))
        else:
            self._memory.make_room()

    def report(self) -> FaultReport:
        return FaultReport(self._environment, self._code, self._environment.memory, self.emulators[0])

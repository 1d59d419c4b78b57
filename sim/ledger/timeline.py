"""The events of a launch against time, in a bounded number of equal bins."""

import numpy as np
import pandas as pd

from cyclestack.base.jit import Array, Grid, Table, entry_point
from cyclestack.models.gpu import Gpu
from cyclestack.sim.ledger import events
from cyclestack.sim.ledger.events import WARPS_EXITED, WARPS_LAUNCHED, CounterLayout, Occurrence
from cyclestack.traces.coalescing import SECTOR_BYTES

MAX_BINS = 256
_FIRST_SHIFT = 4  # 16 cycles; narrower bins show only noise
RATES = ("occupancy_pct", "issue_pct", "l2_gb_per_s", "dram_gb_per_s")


class Timeline:
    """Listens to the event log. When the launch outgrows the bins, their width doubles."""

    def __init__(self, layout: CounterLayout) -> None:
        self._names = [event.name for event in layout.events]
        self._event_of_counter = np.repeat(np.arange(len(self._names)), np.diff(layout.first_counters))
        # The last column is the sum of the exit cycles less that of the launch cycles.
        self._bins = np.zeros((MAX_BINS, len(self._names) + 1), np.int64)
        self._shift = _FIRST_SHIFT

    def observe(self, occurrences: Array, until_cycle: int) -> None:
        while until_cycle > MAX_BINS << self._shift:
            merged = self._bins[0::2] + self._bins[1::2]
            self._bins = np.concatenate([merged, np.zeros_like(merged)])
            self._shift += 1
        _add(self._bins, self._shift, self._event_of_counter, occurrences)

    def table(self, gpu: Gpu, share: float) -> pd.DataFrame:
        """Give a row per bin, for the whole GPU. The timed SMs do `share` of its work."""
        width = 1 << self._shift
        used = int(np.flatnonzero(self._bins.any(axis=1)).max(initial=0)) + 1
        bins, starts = self._bins[:used], np.arange(used) * width
        arrivals = bins[:, WARPS_LAUNCHED] - bins[:, WARPS_EXITED]
        resident = np.cumsum(arrivals)
        warp_cycles = resident * (starts + width) - (resident - arrivals) * starts + bins[:, -1]
        counts = bins[:, :-1] / share
        issues = counts[:, events.PIPE_ISSUES : events.THREAD_INSTRUCTIONS].sum(axis=1)
        l2_sectors = counts[:, [events.L2_READ_HITS, events.L2_READ_MISSES, events.L2_WRITES]].sum(axis=1)
        dram_sectors = counts[:, [events.DRAM_READS, events.DRAM_WRITES]].sum(axis=1)
        sm_cycles, width_ns = width * gpu.sm_count, width * 1000 / gpu.clock_mhz
        rates = (
            100 * warp_cycles / share / sm_cycles / gpu.sm.max_warps,
            100 * issues / sm_cycles / gpu.sm.schedulers,
            l2_sectors * SECTOR_BYTES / width_ns,
            dram_sectors * SECTOR_BYTES / width_ns,
        )
        tensor_pct = 100 * counts[:, events.TENSOR_BUSY] / sm_cycles
        return pd.DataFrame(
            {"start_cycle": starts, "cycles": width}
            | dict(zip(RATES, rates, strict=True))
            | ({"tensor_pct": tensor_pct} if tensor_pct.any() else {})
            | dict(zip(self._names, counts.T, strict=True))
        )


@entry_point
def _add(bins: Grid[int], shift: int, event_of_counter: Table[int], occurrences: Table[Occurrence]) -> None:
    for i in range(len(occurrences)):
        occurrence = occurrences[i]
        row, event = occurrence.cycle >> shift, event_of_counter[occurrence.counter]
        bins[row, event] += occurrence.amount
        if event == WARPS_LAUNCHED:
            bins[row, bins.shape[1] - 1] -= occurrence.amount * occurrence.cycle
        elif event == WARPS_EXITED:
            bins[row, bins.shape[1] - 1] += occurrence.amount * occurrence.cycle

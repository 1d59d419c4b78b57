"""How many low bits a hybrid array needs for one stream of events, at each of several sweeps."""

from collections.abc import Sequence

import numpy as np

from cyclestack.base.jit import Array, Grid, Record, Table, entry_point, inlined
from cyclestack.models.counter_design import HybridDesign
from cyclestack.sim.counters.hybrid_cells import Sweep, new_sweep, visit_after
from cyclestack.sim.counters.inputs import NEVER
from cyclestack.sim.counters.unit import CounterUnit
from cyclestack.sim.ledger.events import Occurrence


class _Counter(Record):
    total: int
    next_visit: int  # of any of the sweeps
    threshold: int


class _Window(Record):
    """A counter between two visits of one sweep."""

    at_last_visit: int
    next_visit: int


class Need(Record):
    low_bits: int  # the fewest with which no counter wraps twice between two visits. Any more are enough too
    peak_counts: int  # the most that a counter gained between two visits
    peak_slot: int


class WrapWindows(CounterUnit):
    """Each of `sweeps` is the counters of a unit, and the cycles of a visit."""

    def __init__(self, design: HybridDesign, names: Sequence[str], sweeps: Sequence[tuple[int, int]]) -> None:
        super().__init__(design, names)
        self._sweeps = np.repeat(new_sweep(design), len(sweeps))
        self._sweeps["counters"], self._sweeps["visit_cycles"] = np.transpose(sweeps)
        self._counters = np.zeros(self.wiring.slots, _Counter.dtype)
        self._counters["threshold"] = self.choices.thresholds
        self._windows = np.zeros((self.wiring.slots, len(sweeps)), _Window.dtype)
        self._needs = np.zeros(len(sweeps), Need.dtype)
        self._needs["low_bits"] = 1

    def totals(self) -> Array:
        return self._wrapped(self._counters["total"])

    def needs(self) -> Array:
        """Give a Need for each sweep."""
        _judge_open_windows(self._counters, self._windows, self._needs)
        return self._needs

    def _count(self, increments: Array, events: Array, until_cycle: int) -> None:
        _add(self._sweeps, self._counters, self._windows, self._needs, increments)


@entry_point
def _add(
    sweeps: Table[Sweep],
    counters: Table[_Counter],
    windows: Grid[_Window],
    needs: Table[Need],
    rows: Table[Occurrence],
) -> None:
    for index in range(len(rows)):
        slot, cycle = rows[index].counter, rows[index].cycle
        counter = counters[slot]
        if cycle >= counter.next_visit:
            counter.next_visit = NEVER
            for number in range(len(sweeps)):
                window = windows[slot, number]
                if cycle >= window.next_visit:
                    _judge(counter, window, needs[number], slot)
                    window.at_last_visit = counter.total
                    window.next_visit = visit_after(sweeps[number], slot, cycle)
                counter.next_visit = min(counter.next_visit, window.next_visit)
        counter.total += rows[index].amount


@entry_point
def _judge_open_windows(counters: Table[_Counter], windows: Grid[_Window], needs: Table[Need]) -> None:
    for slot in range(len(counters)):
        for number in range(len(needs)):
            _judge(counters[slot], windows[slot, number], needs[number], slot)


@inlined
def _judge(counter: _Counter, window: _Window, need: Need, slot: int) -> None:
    # The preload makes a counter wrap at its threshold.
    before, after = window.at_last_visit - counter.threshold, counter.total - counter.threshold
    while (after >> need.low_bits) - (before >> need.low_bits) > 1:
        need.low_bits += 1
    if after - before > need.peak_counts:
        need.peak_counts, need.peak_slot = after - before, slot

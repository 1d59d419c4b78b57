"""Rivals from network routers: small counters, of which a policy picks one at a time to add to SRAM."""

from collections.abc import Sequence

import numpy as np

from cyclestack.base.jit import (
    Array,
    Record,
    Table,
    compiled,
    entry_point,
)
from cyclestack.models.counter_design import LargestRecentDesign, SplitDesign
from cyclestack.sim.counters.inputs import NEVER
from cyclestack.sim.counters.streams import in_cycle_order
from cyclestack.sim.counters.unit import CounterUnit
from cyclestack.sim.ledger.events import Occurrence


class _Cell(Record):
    small: int
    recent: int  # incremented since the last flush
    backing: int
    threshold: int
    raised: int


class _Flusher(Record):
    counters: int
    visit_cycles: int
    low_mask: int
    flush_threshold: int  # 0 for largest counter first
    next_flush: int
    sram_updates: int
    peak: int


class FlushingArray(CounterUnit):
    """Largest counter first, or LR(T). A small counter wraps, and thresholds are compared at a flush."""

    def __init__(self, design: SplitDesign, names: Sequence[str]) -> None:
        super().__init__(design, names)
        self._cells = np.zeros(self.wiring.slots, _Cell.dtype)
        self._cells["threshold"], self._cells["raised"] = self._thresholds(), NEVER
        self._flushers = np.zeros(1, _Flusher.dtype)
        flusher = self._flushers[0]
        flusher.counters, flusher.visit_cycles = design.counters, design.visit_cycles
        flusher.low_mask, flusher.next_flush = (1 << design.low_bits) - 1, design.visit_cycles - 1
        flusher.flush_threshold = design.flush_threshold if isinstance(design, LargestRecentDesign) else 0

    def totals(self) -> Array:
        return self._wrapped(self._cells["backing"] + self._cells["small"])

    @property
    def sram_updates(self) -> int:
        return int(self._flushers[0].sram_updates)

    @property
    def peak(self) -> int:
        """Give the most that a small counter was asked to hold."""
        return int(self._flushers[0].peak)

    def _count(self, increments: Array, events: Array, until_cycle: int) -> None:
        _add_and_flush(self._flushers, self._cells, in_cycle_order(increments), until_cycle - 1)
        self._collect_interrupts(self._cells["raised"])


@entry_point
def _add_and_flush(
    flushers: Table[_Flusher], cells: Table[_Cell], rows: Table[Occurrence], last_cycle: int
) -> None:
    flusher = flushers[0]
    for row in rows:
        _flush_through(flusher, cells, row.cycle)  # a flush comes before the increments of its cycle
        cell = cells[row.counter]
        flusher.peak = max(flusher.peak, cell.small + row.amount)
        cell.small = (cell.small + row.amount) & flusher.low_mask
        cell.recent |= int(row.amount > 0)
    _flush_through(flusher, cells, last_cycle)


@compiled
def _flush_through(flusher: _Flusher, cells: Table[_Cell], cycle: int) -> None:
    while flusher.next_flush <= cycle:
        updates_before = flusher.sram_updates
        for first in range(0, len(cells), flusher.counters):
            unit = cells[first : first + flusher.counters]
            pick = (
                _largest_recent(unit, flusher.flush_threshold) if flusher.flush_threshold else _largest(unit)
            )
            if pick >= 0:
                _flush(flusher, unit[pick])
        if flusher.sram_updates == updates_before:  # nothing will change before the next increment
            flusher.next_flush = cycle - (cycle - flusher.next_flush) % flusher.visit_cycles
        flusher.next_flush += flusher.visit_cycles


@compiled
def _flush(flusher: _Flusher, cell: _Cell) -> None:
    if cell.backing < cell.threshold <= cell.backing + cell.small:
        cell.raised = flusher.next_flush
    cell.backing += cell.small
    cell.small = 0
    flusher.sram_updates += 1


@compiled
def _largest(cells: Table[_Cell]) -> int:
    pick, largest = -1, 0
    for index in range(len(cells)):
        if cells[index].small > largest:
            pick, largest = index, cells[index].small
    return pick


@compiled
def _largest_recent(cells: Table[_Cell], threshold: int) -> int:
    """Pick the largest recent counter, unless it is under the threshold and another is not."""
    pick, largest, first_over = -1, 0, -1
    for index in range(len(cells)):
        cell = cells[index]
        if cell.recent and cell.small > largest:
            pick, largest = index, cell.small
        if first_over < 0 and cell.small >= threshold:
            first_over = index
        cell.recent = 0
    return first_over if largest < threshold and first_over >= 0 else pick

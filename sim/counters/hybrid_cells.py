"""The hybrid array's state, and its update at a cost per event instead of per cycle.

In one cycle, in this order:

1. The sweep may visit a counter. If its carry latch is set, the visit adds one to the high word, clears the
   latch, and arms the counter if the new word equals the threshold word.
2. Each low part adds its increment. A wrap sets the latch; if that was set already, 2**low_bits counts are
   lost. A wrap of an armed counter raises the interrupt.
3. Software writes.

A visit does nothing unless the latch is set, so a wrap works out when its visit is due, and the visit is
applied when something next depends on it.
"""

import numpy as np

from cyclestack.base.jit import (
    Array,
    Record,
    Table,
    compiled,
    entry_point,
)
from cyclestack.models.counter_design import HybridDesign
from cyclestack.sim.counters.inputs import NEVER
from cyclestack.sim.ledger.events import Occurrence


class Cell(Record):
    low: int
    carry: int
    armed: int
    high: int
    threshold: int  # the high word whose next wrap reaches the threshold, or OFF
    visit_cycle: int  # when the sweep comes for the carry
    raised: int  # the cycle of an interrupt that awaits delivery, or NEVER


OFF = -1


class Sweep(Record):
    counters: int
    visit_cycles: int
    low_bits: int
    top_word: int
    arms: int  # else the sweep itself raises interrupts
    sram_updates: int


def new_cells(slots: int) -> Array:
    cells = np.zeros(slots, Cell.dtype)
    cells["threshold"], cells["raised"] = OFF, NEVER
    return cells


def new_sweep(design: HybridDesign) -> Array:
    top_word, arms = (1 << design.high_bits) - 1, design.interrupt == "arm_and_trigger"
    return np.array([(design.counters, design.visit_cycles, design.low_bits, top_word, arms, 0)], Sweep.dtype)


@entry_point
def count(
    sweeps: Table[Sweep], cells: Table[Cell], rows: Table[Occurrence], last_cycle: int, awaited: bool
) -> tuple[int, int]:
    """Count rows up to `last_cycle`, or, if an interrupt is `awaited`, until a threshold is reached.

    Gives the number of rows counted, and the last cycle counted.
    """
    sweep = sweeps[0]
    for index in range(len(rows)):
        row = rows[index]
        if row.cycle > last_cycle:
            return index, last_cycle
        cell = cells[row.counter]
        cell.low += row.amount
        if cell.low >> sweep.low_bits and _wrap(sweep, cell, row.counter, row.cycle) and awaited:
            last_cycle = row.cycle
    return len(rows), last_cycle


@entry_point
def settle(sweeps: Table[Sweep], cells: Table[Cell], cycle: int) -> int:
    """Apply the visits up to `cycle`. Gives the next cycle in which a visit will interrupt, or NEVER."""
    sweep = sweeps[0]
    next_interrupt = NEVER
    for cell in cells:
        _visit_if_due(sweep, cell, cycle)
        if cell.carry and cell.high == cell.threshold and not sweep.arms:
            next_interrupt = min(next_interrupt, cell.visit_cycle)
    return next_interrupt


@compiled
def _wrap(sweep: Sweep, cell: Cell, slot: int, cycle: int) -> bool:
    """Carry out of the low part, and tell whether that reached the threshold."""
    _visit_if_due(sweep, cell, cycle)
    cell.low &= (1 << sweep.low_bits) - 1
    if cell.carry:
        return False
    cell.carry = 1
    cell.visit_cycle = visit_after(sweep, slot, cycle)
    if cell.armed:
        cell.armed, cell.raised = 0, cycle
    return bool(cell.high == cell.threshold)


@compiled
def _visit_if_due(sweep: Sweep, cell: Cell, cycle: int) -> None:
    if not cell.carry or cell.visit_cycle > cycle:
        return
    if cell.high == cell.threshold and not sweep.arms:
        cell.raised = cell.visit_cycle
    cell.high = 0 if cell.high == sweep.top_word else cell.high + 1
    cell.carry = 0
    cell.armed = sweep.arms if cell.high == cell.threshold else 0
    sweep.sram_updates += 1


@compiled
def visit_after(sweep: Sweep, slot: int, cycle: int) -> int:
    """Every unit's sweep starts with its first counter in cycle 0. A visit acts in the last of its cycles."""
    period = sweep.counters * sweep.visit_cycles
    first_visit = (slot % sweep.counters + 1) * sweep.visit_cycles - 1
    return int(cycle + 1 + (first_visit - cycle - 1) % period)

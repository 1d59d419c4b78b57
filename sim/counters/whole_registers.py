"""Rivals whose counters are whole registers: one for each event, or a few that events share."""

from collections.abc import Sequence

import numpy as np

from cyclestack.base.jit import Array, Table, entry_point
from cyclestack.models.counter_design import Design, MultiplexedDesign
from cyclestack.sim.counters.inputs import NEVER
from cyclestack.sim.counters.unit import CounterUnit
from cyclestack.sim.ledger.events import Occurrence


class FlatRegisters(CounterUnit):
    """A register and a comparator for each event."""

    def __init__(self, design: Design, names: Sequence[str]) -> None:
        super().__init__(design, names)
        self._values = np.zeros(self.wiring.slots, np.int64)
        self._limits = self._thresholds()
        self._raised = np.full(self.wiring.slots, NEVER)

    def totals(self) -> Array:
        return self._wrapped(self._values)

    def _count(self, increments: Array, events: Array, until_cycle: int) -> None:
        _add(self._values, self._limits, self._raised, increments)
        self._collect_interrupts(self._raised)


class MultiPass(FlatRegisters):
    """The workload runs once for each group of events. Simulated runs are all alike, so one serves."""

    @property
    def passes(self) -> int:
        return -(-self.wiring.slots // self.wiring.design.counters)


class TimeMultiplexed(FlatRegisters):
    """Groups of events take turns. A read scales the count by cycles seen over cycles counted."""

    def __init__(self, design: MultiplexedDesign, names: Sequence[str]) -> None:
        super().__init__(design, names)
        self._slice_cycles = design.slice_cycles
        self._group = np.arange(self.wiring.slots) // design.counters
        self._groups = int(self._group[-1]) + 1

    def totals(self) -> Array:
        rounds, rest = divmod(self.cycles, self._slice_cycles * self._groups)
        in_last_round = np.clip(rest - self._group * self._slice_cycles, 0, self._slice_cycles)
        counted_cycles = rounds * self._slice_cycles + in_last_round
        # A group that never had its turn has counted nothing, and reads 0.
        return np.rint(super().totals() * (self.cycles / np.maximum(counted_cycles, 1))).astype(np.uint64)

    def lost(self) -> Array:
        return self.inputs.offered - super().totals().astype(np.int64)

    @property
    def sram_updates(self) -> int:
        return (
            self.cycles // self._slice_cycles * self.wiring.slots // self._groups if self._groups > 1 else 0
        )

    def _count(self, increments: Array, events: Array, until_cycle: int) -> None:
        in_turn = (
            increments["cycle"] // self._slice_cycles % self._groups == self._group[increments["counter"]]
        )
        self.increments -= int(np.count_nonzero(~in_turn))
        super()._count(increments[in_turn], events, until_cycle)


@entry_point
def _add(values: Table[int], limits: Table[int], raised: Table[int], rows: Table[Occurrence]) -> None:
    for row in rows:
        before = values[row.counter]
        values[row.counter] = before + row.amount
        if before < limits[row.counter] <= before + row.amount:
            raised[row.counter] = row.cycle

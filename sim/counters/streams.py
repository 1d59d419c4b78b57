"""Rows of events, and a stream of them held in memory."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cyclestack.base.jit import Array, Table, entry_point
from cyclestack.sim.ledger.events import Occurrence

MAX_CYCLE = 1 << 50
_BATCH_ROWS = 100_000


def make_rows(cycle: Array, counter: Array | int, amount: Array | int) -> Array:
    rows = np.empty(len(cycle), Occurrence.dtype)
    rows["cycle"], rows["counter"], rows["amount"] = cycle, counter, amount
    return rows


def in_cycle_order(rows: Array) -> Array:
    """Rows of one cycle keep their order. Where they are dense, counting is far quicker than comparing."""
    first, last = (int(rows["cycle"].min()), int(rows["cycle"].max())) if len(rows) else (0, 0)
    if last - first >= len(rows):
        return rows.take(np.argsort(rows["cycle"], kind="stable"))
    ordered = np.empty(len(rows), Occurrence.dtype)
    _sort_by_counting(np.ascontiguousarray(rows), first, np.zeros(last - first + 2, np.int64), ordered)
    return ordered


@entry_point
def _sort_by_counting(
    rows: Table[Occurrence], first_cycle: int, places: Table[int], ordered: Table[Occurrence]
) -> None:
    for index in range(len(rows)):
        places[rows[index].cycle - first_cycle + 1] += 1
    for offset in range(1, len(places)):
        places[offset] += places[offset - 1]
    for index in range(len(rows)):
        offset = rows[index].cycle - first_cycle
        ordered[places[offset]] = rows[index]
        places[offset] += 1


@dataclass(frozen=True, eq=False)
class EventStream:
    names: Sequence[str]
    rows: Array  # in cycle order
    cycles: int
    notes: tuple[str, ...] = ()

    def between(self, first_cycle: int, until_cycle: int) -> Array:
        # np.searchsorted would copy the whole strided column at every call.
        cycles = self.rows["cycle"]
        return self.rows[bisect_left(cycles, first_cycle) : bisect_left(cycles, until_cycle)]

    def batches(self) -> Iterator[tuple[Array, int]]:
        """Give the arguments of `observe`, call by call."""
        ends = sorted({0, *self.rows["cycle"][_BATCH_ROWS::_BATCH_ROWS].tolist(), self.cycles})
        return ((self.between(first, until), until) for first, until in pairwise(ends))


class Recorder:
    """Keeps the events of a simulation's first cycles."""

    def __init__(self, names: Sequence[str], cycles: int) -> None:
        self._names, self._limit = names, cycles
        self._batches = [np.empty(0, Occurrence.dtype)]
        self._cycles = 0

    def observe(self, events: Array, until_cycle: int) -> None:
        if self._cycles < self._limit:
            self._batches.append(events[events["cycle"] < self._limit])
            self._cycles = min(until_cycle, self._limit)

    def stream(self) -> EventStream:
        return EventStream(
            self._names, in_cycle_order(np.concatenate(self._batches, dtype=Occurrence.dtype)), self._cycles
        )

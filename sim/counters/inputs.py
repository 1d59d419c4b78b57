"""What lies in front of every design's counters: event multiplexers, signal modes and the input's width."""

import numpy as np

from cyclestack.base.jit import (
    Array,
    Record,
    Table,
    entry_point,
)
from cyclestack.base.jit.language.intrinsics import pick
from cyclestack.models.counter_design import Signal
from cyclestack.sim.counters.selection import Choice, Choices, Wiring
from cyclestack.sim.counters.streams import make_rows
from cyclestack.sim.ledger.events import Occurrence

NEVER = np.iinfo(np.int64).max  # as a cycle, or as a threshold


class _Port(Record):
    cycle: int  # of the last row
    room: int  # what the input can still carry in that cycle
    offered: int  # what a counter without limits would hold
    clipped: int


class Inputs:
    """Turns batches of events into increments: rows whose `counter` is a slot."""

    def __init__(self, wiring: Wiring, choices: Choices) -> None:
        self._max_increment = wiring.design.max_increment
        self._ports = np.zeros(wiring.slots, _Port.dtype)
        self._ports["cycle"] = -1
        self._scratch = np.empty(0, Occurrence.dtype)
        # Nearly every event is added up by one counter, and takes the compiled path through this table.
        self._slot_of = np.full(len(wiring.names), -1)
        summing, used = choices.summing_slots, choices.used_slots
        self._slot_of[choices.events[summing]] = summing
        others = used[self._slot_of[choices.events[used]] != used]
        self._conditioned = {slot: choices[slot] for slot in others.tolist()}
        self._was_high = np.zeros(wiring.slots, bool)

    @property
    def offered(self) -> Array:
        return self._ports["offered"]

    @property
    def clipped(self) -> Array:
        return self._ports["clipped"]

    @property
    def counts_idle_cycles(self) -> bool:
        return any(choice.signal == "level_low" for choice in self._conditioned.values())

    def increments(self, events: Array, first_cycle: int, until_cycle: int) -> Array:
        """Give the increments of these cycles. The array is valid until the next call."""
        if len(self._scratch) < len(events):
            self._scratch = np.empty(len(events), Occurrence.dtype)
        routed = _route(events, self._slot_of, self._ports, self._max_increment, self._scratch)
        others = [self._condition(c, events, first_cycle, until_cycle) for c in self._conditioned.values()]
        return (
            np.concatenate([self._scratch[:routed], *others], dtype=Occurrence.dtype)
            if others
            else self._scratch[:routed]
        )

    def reconnect(self, choice: Choice, events: Array, first_cycle: int, until_cycle: int) -> Array:
        """Switch a slot within a batch, and give its increments for the rest of it."""
        self._slot_of[self._slot_of == choice.slot] = -1
        self._conditioned.pop(choice.slot, None)
        self._was_high[choice.slot] = False
        self._ports[choice.slot].cycle = -1
        if choice.signal == "amount" and self._slot_of[choice.event] < 0:
            self._slot_of[choice.event] = choice.slot
        else:
            self._conditioned[choice.slot] = choice
        return self._condition(choice, events[events["cycle"] >= first_cycle], first_cycle, until_cycle)

    def _condition(self, choice: Choice, events: Array, first_cycle: int, until_cycle: int) -> Array:
        own = events[(events["counter"] == choice.event) & (events["amount"] > 0)]
        if choice.signal != "amount":
            high = np.unique(own["cycle"])
            if self._was_high[choice.slot]:
                high = np.insert(high, 0, first_cycle - 1)
            self._was_high[choice.slot] = until_cycle - 1 in high[-1:]
            cycles = _counted_cycles(choice.signal, high, first_cycle, until_cycle)
            own = make_rows(cycles[(cycles >= first_cycle) & (cycles < until_cycle)], 0, 1)
        rows = make_rows(own["cycle"], 0, own["amount"])
        return rows[: _route(rows, np.array([choice.slot]), self._ports, self._max_increment, rows)]


def _counted_cycles(signal: Signal, high: Array, first_cycle: int, until_cycle: int) -> Array:
    """Give the cycles in which a signal mode adds one, from the cycles in which the signal is high."""
    if signal == "edge_rise":
        return np.setdiff1d(high, high + 1, assume_unique=True)
    if signal == "edge_fall":
        return np.setdiff1d(high + 1, high, assume_unique=True)
    if signal == "level_low":
        return np.setdiff1d(np.arange(first_cycle, until_cycle), high, assume_unique=True)
    return high


@entry_point
def _route(
    events: Table[Occurrence],
    slot_of: Table[int],
    ports: Table[_Port],
    max_increment: int,
    out: Table[Occurrence],
) -> int:
    routed = 0
    for index in range(len(events)):
        event = events[index]
        cycle, slot, amount = event.cycle, slot_of[event.counter], event.amount
        if slot < 0:
            continue
        port = ports[slot]
        port.offered += amount
        room = pick(port.cycle == cycle, port.room, max_increment)
        if amount > room:
            port.clipped += amount - room
            amount = room
        port.cycle, port.room = cycle, room - amount
        row = out[routed]
        row.cycle, row.counter, row.amount = cycle, slot, amount
        routed += 1
    return routed

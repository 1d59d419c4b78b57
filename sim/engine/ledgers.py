"""What the SMs write to besides their own state. GPCs that run on different threads each have their own."""

import numpy as np

from cyclestack.base.jit import Array, as_array, zeros
from cyclestack.sim.ledger.account import WarpStates
from cyclestack.sim.ledger.causes import CAUSE_BITS, REASONS
from cyclestack.sim.ledger.event_log import EventLog
from cyclestack.sim.ledger.events import CounterLayout
from cyclestack.sim.ledger.stacks import Stacks


class Ledgers:
    """Their sums are exact integers, so they add up to the same however the SMs are divided."""

    def __init__(self, count: int, layout: CounterLayout) -> None:
        self.events, self.stacks, self.states = (
            zeros(EventLog, count),
            zeros(Stacks, count),
            zeros(WarpStates, count),
        )
        self._event_count = len(layout.events)
        as_array(self.events)["first_counters"][:, : self._event_count] = layout.first_counters[:-1]

    def stack_entries(self, instructions: range) -> tuple[Array, Array]:
        """Give the keys, in order and with the instructions counted from the first, and their amounts."""
        parts = [as_array(each.entries)[as_array(each.used_slots)[: each.count]] for each in self.stacks]
        keys = np.concatenate([each["key"] for each in parts]) - (instructions.start << CAUSE_BITS)
        is_own = (keys >= 0) & (keys < len(instructions) << CAUSE_BITS)
        distinct, places = np.unique(keys[is_own], return_inverse=True)
        amounts = np.zeros(len(distinct), np.int64)
        np.add.at(amounts, places, np.concatenate([each["amount"] for each in parts])[is_own])
        return distinct, amounts

    def tallies(self, instructions: range) -> Array:
        """Give them as [instruction, event]."""
        tallies = as_array(self.events)["tallies"][
            :, : self._event_count, instructions.start : instructions.stop
        ]
        return np.ascontiguousarray(tallies.sum(axis=0).T)

    def warp_states(self, instructions: range) -> tuple[Array, Array]:
        """Give copies of the waits, as [instruction, reason, all or not issued], and of the ready cycles."""
        states, own = as_array(self.states), slice(instructions.start, instructions.stop)
        waits = states["waiting"].reshape(len(states), len(REASONS), -1, 2)[:, :, own].sum(axis=0)
        return np.ascontiguousarray(waits.swapaxes(0, 1)), states["ready"]["cycles"][:, own].sum(axis=0)

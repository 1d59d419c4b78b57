"""Counters defined cycle by cycle, in plain Python, for the compiled models to be held against."""

import numpy as np

from cyclestack.models.counter_design import load_design
from cyclestack.sim.counters.build import build_unit
from cyclestack.sim.counters.streams import make_rows


def names(events):
    return [f"e{event}" for event in range(events)]


def unit_of(events, **keys):
    return build_unit(load_design(keys), names(events))


def rows_of(amounts, first_cycle=0):
    """Rows for a table [cycle][event], grouped by event, so not in cycle order."""
    events, cycles = np.nonzero(np.transpose(amounts))
    return make_rows(cycles + first_cycle, events, np.asarray(amounts)[cycles, events])


def feed(unit, amounts, batch_cycles=None):
    start, step = unit.cycles, batch_cycles or max(1, len(amounts))
    for first in range(0, len(amounts), step):
        batch = amounts[first : first + step]
        unit.observe(rows_of(batch, start + first), start + first + len(batch))
    return unit


def signal_increment(signal, amount, was_high):
    high = amount > 0
    return {
        "amount": amount,
        "level_high": high,
        "edge_rise": high and not was_high,
        "edge_fall": was_high and not high,
        "level_low": not high,
    }[signal]


class SteppedHybrid:
    def __init__(self, counters, low_bits, visit_cycles):
        self.wrap, self.visit_cycles, self.cycle = 1 << low_bits, visit_cycles, 0
        self.low, self.carry, self.high = [0] * counters, [0] * counters, [0] * counters
        self.lost = 0

    def step(self, increments):
        visits, rest = divmod(self.cycle + 1, self.visit_cycles)
        if not rest:
            visited = (visits - 1) % len(self.low)
            self.high[visited] += self.carry[visited]
            self.carry[visited] = 0
        for index, increment in enumerate(increments):
            carries, self.low[index] = divmod(self.low[index] + int(increment), self.wrap)
            self.lost += max(0, carries + self.carry[index] - 1) * self.wrap
            self.carry[index] |= carries > 0
        self.cycle += 1

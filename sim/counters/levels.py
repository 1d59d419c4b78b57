"""Events that hold a level from cycle to cycle: active cycles, resident warps, and their stall reasons.

They would be most of the event log, so the engine does not write them. They are made from the warps' spans,
for the counters that are under study.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cyclestack.base.jit import I16, Array, Grid, Table, entry_point, inlined
from cyclestack.models.gpu import MAX_WARPS_PER_SCHEDULER
from cyclestack.sim.engine.simulation import Simulation
from cyclestack.sim.ledger.causes import MISC, REASONS, SELECTED
from cyclestack.sim.ledger.events import EVENTS, CounterLayout, Event, Occurrence, Scope
from cyclestack.sim.ledger.spans import SHOWN, WarpSpan


def _warps(name: str, meaning: str) -> Event:
    return Event(name, "warp-cycles", f"{meaning}, in each cycle.", Scope.SCHEDULER, MAX_WARPS_PER_SCHEDULER)


_STALLS = [reason for reason in range(len(REASONS)) if reason not in (SELECTED, MISC)]
_OF_SCHEDULER = (
    _warps("issue.active_warps", "Resident warps"),
    *(_warps(f"stall.{REASONS[each]}", f"Warps in the state {REASONS[each]}") for each in _STALLS),
)
LEVELS = (*_OF_SCHEDULER, Event("sm.active_cycles", "cycles", "Cycles with a resident warp.", Scope.SM, 1))
CATALOGUE = (*EVENTS, *LEVELS)
_ACTIVE_WARPS, _ACTIVE_CYCLES = 0, len(_OF_SCHEDULER)
_LEVEL_OF_REASON = np.array(
    [1 + _STALLS.index(n) if n in _STALLS else _ACTIVE_WARPS for n in range(len(REASONS))]
)
_MOST_STEPS = 1 << 20  # levels times cycles, in one batch


def counter_names(layout: CounterLayout) -> list[str]:
    """Name all that counter hardware can count, in the order of the events' numbers."""
    return [*layout.names(), *_level_names(tuple(layout.instances[event.scope] for event in LEVELS))]


def counter_count(layout: CounterLayout) -> int:
    return layout.counters + sum(layout.instances[event.scope] for event in LEVELS)


@lru_cache(maxsize=4)
def _level_names(instances: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(
        f"{event.name}[{i}]" for event, count in zip(LEVELS, instances, strict=True) for i in range(count)
    )


def listen_with_levels(simulation: Simulation, listener: Callable[[Array, int], None]) -> None:
    """Add an event listener whose rows are numbered as in `counter_names`."""
    levels = _Levels(simulation, listener)
    simulation.cuts_spans = True
    simulation.span_listeners.append(levels.take_spans)
    simulation.event_listeners.append(levels.take_events)


class _Levels:
    def __init__(self, simulation: Simulation, listener: Callable[[Array, int], None]) -> None:
        layout = simulation.layout
        self._listener, self._cycle, self._first_counter = listener, 0, layout.counters
        self._schedulers = (
            simulation.gpu.sm.schedulers,
            layout.instances[Scope.SCHEDULER],
        )  # of an SM, and all
        levels = counter_count(layout) - layout.counters
        self._most_cycles = max(_MOST_STEPS // levels, 1)
        self._steps = np.zeros((levels, self._most_cycles + 1), np.int16)
        self._is_used = np.zeros(levels, np.bool_)
        self._spans, self._rows = np.empty(0, WarpSpan.dtype), np.empty(0, Occurrence.dtype)

    def take_spans(self, spans: Array) -> None:
        self._spans = spans

    def take_events(self, events: Array, until_cycle: int) -> None:
        if len(self._rows) < len(events) + self._steps.size:
            self._rows = np.empty(2 * len(events) + self._steps.size, Occurrence.dtype)
        marks, first_of_sms = (self._steps, self._is_used), _ACTIVE_CYCLES * self._schedulers[1]
        while self._cycle < until_cycle:
            window = self._cycle, min(self._cycle + self._most_cycles, until_cycle)
            _add_steps(*marks, self._spans, *self._schedulers, _LEVEL_OF_REASON, *window)
            count = _write_rows(self._rows, events, *marks, self._first_counter, first_of_sms, *window)
            self._cycle = window[1]
            self._listener(self._rows[:count], self._cycle)


@entry_point
def _add_steps(
    steps: Grid[I16],
    is_used: Table[bool],
    spans: Table[WarpSpan],
    of_sm: int,
    schedulers: int,
    level_of: Table[int],
    first: int,
    until: int,
) -> None:
    """Mark where each level rises and falls between two cycles."""
    for index in range(len(spans)):
        span = spans[index]
        start, end = max(span.start, first) - first, min(span.end, until) - first
        if span.kind == SHOWN and start < end:
            _raise_level(steps, is_used, _ACTIVE_WARPS * schedulers + span.scheduler, start, end)
            _raise_level(steps, is_used, _ACTIVE_CYCLES * schedulers + span.scheduler // of_sm, start, end)
            if level_of[span.cause] != _ACTIVE_WARPS:
                _raise_level(steps, is_used, level_of[span.cause] * schedulers + span.scheduler, start, end)


@inlined
def _raise_level(steps: Grid[I16], is_used: Table[bool], level: int, start: int, end: int) -> None:
    steps[level, start] += 1
    steps[level, end] -= 1
    is_used[level] = True


@entry_point
def _write_rows(
    rows: Table[Occurrence],
    events: Table[Occurrence],
    steps: Grid[I16],
    is_used: Table[bool],
    first_counter: int,
    first_of_sms: int,
    first: int,
    until: int,
) -> int:
    """Give the number of rows: those of `events` between the two cycles, and the levels. Clear the steps.

    Each row is written whether or not it is kept, to spare a branch.
    """
    count = 0
    for index in range(len(events)):
        rows[count] = events[index]
        count += first <= events[index].cycle < until
    for level in range(len(steps)):
        warps = 0
        for offset in range(until - first + 1 if is_used[level] else 0):
            warps += int(steps[level, offset])
            steps[level, offset] = 0
            row = rows[count]
            row.cycle, row.counter = first + offset, first_counter + level
            row.amount = warps if level < first_of_sms else 1
            count += warps > 0
        is_used[level] = False
    return count

"""A process sleeps until the first cycle in which something is due, and others may bring that forward."""

from collections.abc import Generator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import simpy
from simpy.events import NORMAL, EventPriority

from cyclestack.base.jit import IS_COMPILED
from cyclestack.base.threads import drop_errands
from cyclestack.sim.clocking.units import NEVER

Process: TypeAlias = Generator[simpy.Event, Any, None]


class Alarm:
    """Of the alarms that ring in one cycle, those of lower `rank` do first, and all after ordinary events."""

    cycle: int
    rings: "_Bell"  # the event to wait for. Its value is the cycle, or None once the alarm is stopped

    def __init__(self, env: simpy.Environment, origin_cycle: int, rank: int) -> None:
        self._env, self._origin_cycle = env, origin_cycle
        self._priority = EventPriority(NORMAL + 1 + rank)
        self._wind()

    def set(self, cycle: int) -> None:
        """Have it ring no later than `cycle`."""
        if cycle < self.cycle:
            if self.cycle != NEVER:  # SimPy cannot take an event back, so that one is left to wake nobody
                stale, self.rings = self.rings, _Bell(self._env)
                self.rings.callbacks, stale.callbacks = stale.callbacks, []
            self.cycle = cycle
            self.rings.ring(cycle, self._priority, self._origin_cycle + cycle - self._env.now)

    def stop(self) -> None:
        sleepers, self.rings.callbacks = self.rings.callbacks[1:], []
        self.cycle, self.rings = -1, _Bell(self._env)
        self.rings.callbacks += sleepers
        self.rings.ring(None, NORMAL, 0)

    def _wind(self, _: object = None) -> None:
        self.cycle, self.rings = NEVER, _Bell(self._env)
        self.rings.callbacks.append(self._wind)


class _Bell(simpy.Event):
    """A timeout whose delay is not known when a process begins to wait, and that has a priority."""

    def ring(self, cycle: int | None, priority: EventPriority, delay: float) -> None:
        self._ok, self._value = True, cycle
        self.env.schedule(self, priority, delay)


@dataclass(frozen=True)
class Quanta:
    """Nothing that one part of the GPU does reaches another within `longest_cycles`.

    So the parts advance a quantum at a time. Shorter quanta, which tests use, divide each longest one.
    """

    longest_cycles: int
    cycles: int

    def start(self, cycle: int) -> int:
        return cycle - cycle % self.longest_cycles % self.cycles

    def end(self, cycle: int) -> int:
        inside = cycle % self.longest_cycles
        return cycle + min(self.cycles - inside % self.cycles, self.longest_cycles - inside)


def round_up(cycle: int, period_cycles: int) -> int:
    return cycle + -cycle % period_cycles


def run_until(env: simpy.Environment, event: simpy.Event) -> None:
    """What a process raises comes out as it is. SimPy would raise a copy, with the original as its cause."""
    try:
        # Uncompiled, NumPy would warn of the overflows that GPUs rely on.
        with nullcontext() if IS_COMPILED else np.errstate(all="ignore"):
            env.run(until=event)
    except BaseException as error:
        drop_errands()
        original = error.__cause__ if type(error.__cause__) is type(error) else None
        raise original or error from (original or error).__cause__

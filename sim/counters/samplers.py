"""Three sampling profilers that share a timer, fed by the engine's log of warp spans.

Each scheduler's timer fires once a period. At that cycle:

- TEA records the instruction that issues, or else what the stacks charge for each resident warp, under its
  final signature. Time that is passed on is recorded at its cause, with a weight for the warps that wait;
- the PC sampler records where one resident warp, drawn at random, waits or issues;
- the tagging sampler records the next instruction to issue.

Spans come in no order, so every firing has a row that they fill in as they arrive.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclestack.base.errors import InputError
from cyclestack.base.jit import (
    F32,
    I32,
    NONE,
    Array,
    Grid,
    Record,
    Table,
    as_array,
    compiled,
    entry_point,
    zeros,
)
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.ledger.causes import CAUSE_BITS, COMPUTE, SELECTED, SIGNATURE_BITS
from cyclestack.sim.ledger.spans import CHARGED, WarpSpan
from cyclestack.sim.ledger.stacks import UNIT

MAX_PERIOD = 1 << 32
MAX_SAMPLES = 500_000
MAX_FIRINGS = 2_000_000  # of one timer; each takes about 200 bytes


class _Firing(Record):
    cycle: int
    tagged_cycle: int  # of the first issue from `cycle` on
    tagged: int
    draw: int  # the lowest among the resident warps
    shown: int  # that warp's instruction
    warps: int


class _Entry(Record):
    """What TEA records for one warp, or for one cause of others' waits."""

    cycle: int
    scheduler: I32
    key: I32
    weight: F32  # in samples; or 0 for one warp's share, if nothing issues


@dataclass(frozen=True, eq=False)
class Samples:
    """What one sampler recorded."""

    count: int
    entries: int  # instructions recorded, of which a TEA sample may hold several
    weights: "pd.Series[float]"  # in samples, by stack key


class Timer:
    """A firing in each period for each scheduler: at a fixed phase, or jittered, at a random cycle."""

    def __init__(
        self, schedulers: int, period: int, *, jittered: bool, budget: int | None = None, seed: int = 0
    ) -> None:
        """With a `budget` of firings, the period doubles as often as it must to stay within it."""
        self.period, self.jittered = period, jittered
        self._budget = budget and max(budget, schedulers)
        self._random = np.random.default_rng((seed, period, jittered))
        self._phases = self._random.integers(period, size=schedulers)
        self._firings = np.zeros((0, schedulers), _Firing.dtype)
        self._entries = [np.zeros(0, _Entry.dtype)]
        self._periods = 0  # that the spans have reached

    def observe_spans(self, spans: Array) -> None:
        until, schedulers = int(spans["end"].max(initial=0)), len(self._phases)
        while self._budget and -(-until // self.period) * schedulers > self._budget:
            self.double_period()
        self._periods = max(self._periods, -(-until // self.period))
        if self._periods * schedulers > MAX_FIRINGS:
            raise InputError(
                f"--period {self.period}: takes over {MAX_FIRINGS:,} samples; choose a longer one"
            )
        self._reserve(self._periods)
        entries = zeros(_Entry, _most_entries(self.period, spans))
        self._entries.append(as_array(entries)[: _fill(self._firings, self.period, spans, entries)].copy())

    def double_period(self) -> None:
        """Keep one of every two firings. They are then just those of a timer with twice the period."""
        self._periods = -(-self._periods // 2)
        self._reserve(2 * self._periods)
        schedulers = len(self._phases)
        second = self._random.integers(2, size=(self._periods if self.jittered else 1, schedulers))
        self._firings = self._firings[2 * np.arange(self._periods)[:, None] + second, np.arange(schedulers)]
        self._phases += 0 if self.jittered else second[0] * self.period
        self.period *= 2
        self._entries = [each[self._firings_of(each)["cycle"] == each["cycle"]] for each in self._entries]

    def _firings_of(self, entries: Array) -> Array:
        return np.asarray(self._firings[entries["cycle"] // self.period, entries["scheduler"]])

    def _reserve(self, periods: int) -> None:
        if periods <= (held := len(self._firings)):
            return
        new = np.zeros((max(periods - held, held // 2), len(self._phases)), _Firing.dtype)
        offsets = self._random.integers(self.period, size=new.shape) if self.jittered else self._phases
        new["cycle"] = (held + np.arange(len(new)))[:, None] * self.period + offsets
        new["tagged_cycle"], new["draw"], new["shown"] = NEVER, NEVER, NONE
        self._firings = np.concatenate([self._firings, new], dtype=_Firing.dtype)

    @property
    def samples(self) -> int:
        """Count the firings that found a warp. A scheduler without one records nothing."""
        return int(np.count_nonzero(self._occupied()))

    def _occupied(self) -> Array:
        return np.asarray(self._firings["warps"] > 0)

    def tea(self) -> Samples:
        issuing = self._firings["tagged_cycle"] == self._firings["cycle"]
        issued = self._firings["tagged"][issuing] << CAUSE_BITS | COMPUTE << SIGNATURE_BITS
        entries = np.concatenate(self._entries, dtype=_Entry.dtype)
        firings = self._firings_of(entries)
        shares = (firings["tagged_cycle"] != firings["cycle"]) / firings["warps"].clip(1)
        weights = np.concatenate(
            [np.ones(len(issued)), np.where(entries["weight"], entries["weight"], shares)]
        )
        table = pd.Series(weights).groupby(np.concatenate([issued, entries["key"]])).sum()
        return Samples(self.samples, int(np.count_nonzero(weights)), table[table > 0])

    def pc(self) -> Samples:
        return _by_instruction(self._firings["shown"][self._firings["shown"] != NONE])

    def tagging(self) -> Samples:
        return _by_instruction(
            self._firings["tagged"][self._occupied() & (self._firings["tagged_cycle"] != NEVER)]
        )


def _by_instruction(instructions: Array) -> Samples:
    table = pd.Series(instructions << CAUSE_BITS).value_counts().astype(float)
    return Samples(len(instructions), len(instructions), table)


@compiled
def _start_of(span: WarpSpan) -> int:
    """Passed time is spread over as many cycles as it is worth, so that no entry outweighs a sample."""
    return max(min(span.start, span.end + -span.amount // UNIT), 0) if span.kind == CHARGED else span.start


@entry_point
def _most_entries(period: int, spans: Table[WarpSpan]) -> int:
    count = 0
    for span in spans:
        count += (span.end - 1) // period - _start_of(span) // period + 1 if span.kind == CHARGED else 0
    return count


@entry_point
def _fill(firings: Grid[_Firing], period: int, spans: Table[WarpSpan], entries: Table[_Entry]) -> int:
    """Give the number of entries."""
    count = 0
    for span in spans:
        start, last = _start_of(span), (span.end - 1) // period
        if span.kind != CHARGED and span.cause == SELECTED:
            _tag(firings, last, span)
        while last >= 0 and firings[last, span.scheduler].cycle >= start:
            firing, last = firings[last, span.scheduler], last - 1
            if firing.cycle < span.end and span.kind != CHARGED:
                _show(firing, span)
            elif firing.cycle < span.end:
                entry, count = entries[count], count + 1
                entry.key = span.instruction << CAUSE_BITS | span.cause << SIGNATURE_BITS | span.signature
                entry.cycle, entry.scheduler = firing.cycle, span.scheduler
                entry.weight = span.amount / UNIT / (span.end - start)
    return count


@compiled
def _tag(firings: Grid[_Firing], last: int, span: WarpSpan) -> None:
    """Give an issue to the firings before it that know of no earlier one."""
    for index in range(last, -1, -1):
        firing = firings[index, span.scheduler]
        if firing.cycle < span.end:
            if firing.tagged_cycle < span.start:
                return
            firing.tagged_cycle, firing.tagged = max(span.start, firing.cycle), span.instruction


@compiled
def _show(firing: _Firing, span: WarpSpan) -> None:
    firing.warps += 1
    draw = _draw(firing.cycle, span.scheduler, span.warp)
    if draw < firing.draw:
        firing.draw, firing.shown = draw, span.instruction


@compiled
def _draw(cycle: int, scheduler: int, warp: int) -> int:
    """Hash to 31 bits, with products that fit an int64."""
    mixed = (cycle * 8191 + scheduler * 524287 + warp * 1000003) & 0x7FFFFFFF
    for multiplier in (0x7FEB352D, 0x446CA68B, 0x2C1B3C6D):
        mixed = (mixed ^ mixed >> 15) * multiplier & 0x7FFFFFFF
    return mixed

"""Which event each counter counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cyclestack.errors import InputError, did_you_mean
from cyclestack.models.counter_design import Count, Design, Signal, WiredDesign


@dataclass(frozen=True, slots=True)
class Choice:
    event: int  # its number in the stream
    slot: int  # its counter
    signal: Signal = "amount"
    threshold: int = 0


class Wiring:
    """How a stream's events reach a design's counters. Event e is input e // slots of counter e % slots."""

    def __init__(self, design: Design, names: Sequence[str]) -> None:
        self.design = design
        self.names = names

    @cached_property
    def slots(self) -> int:
        """Count the counters of all units. Where events take turns, each has a slot for its saved count."""
        if isinstance(self.design, WiredDesign):
            return self.design.units_for(len(self.names)) * self.design.counters
        return len(self.choices)

    @cached_property
    def choices(self) -> list[Choice]:
        """Give what the design counts at reset."""
        design = self.design
        if not isinstance(design, WiredDesign):
            wanted = [(event, count.signal) for event, count in self._listed()]
            wanted = wanted or [(event, "amount") for event in range(len(self.names))]
            return [Choice(event, slot, signal) for slot, (event, signal) in enumerate(wanted)]
        if design.count:
            return self._without_conflicts([self.place(event, count) for event, count in self._listed()])
        first = design.mode * self.slots
        if first >= len(self.names):
            raise InputError(
                f"{design.name}: mode = {design.mode} counts events from number {first}, "
                f"and there are only {len(self.names)}; lower it"
            )
        return [Choice(e, e - first) for e in range(first, min(first + self.slots, len(self.names)))]

    def place(self, event: int, count: Count) -> Choice:
        design, name = self.design, self.names[event]
        assert isinstance(design, WiredDesign)
        if count.slot is None and event >= self.slots * design.inputs_per_counter:
            raise InputError(
                f"{design.name}: {name} is event {event}, and only {self.slots * design.inputs_per_counter} "
                "are wired to a counter; give it a slot, or raise inputs_per_counter"
            )
        if count.slot is not None and count.slot >= self.slots:
            raise InputError(f"{design.name}: {name} has slot = {count.slot}; the last is {self.slots - 1}")
        slot = event % self.slots if count.slot is None else count.slot
        return Choice(event, slot, count.signal, count.threshold)

    def number(self, name: str) -> int:
        """Give the number of one event."""
        first, *others = self._events_named(name)
        if others:
            raise InputError(f"{self.design.name}: {name} has instances; name one, as in {self.names[first]}")
        return first

    def _listed(self) -> Iterator[tuple[int, Count]]:
        return ((event, count) for count in self.design.count for event in self._events_named(count.event))

    def _events_named(self, name: str) -> list[int]:
        if name in self._numbers:
            return [self._numbers[name]]
        if name in self._families:
            return self._families[name]
        known = self.names if "[" in name and name.partition("[")[0] in self._families else self._families
        raise InputError(f"{self.design.name}: no event {name!r}; {did_you_mean(name, known)}")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: event for event, name in enumerate(self.names)}

    @cached_property
    def _families(self) -> dict[str, list[int]]:
        families = defaultdict(list)
        for event, name in enumerate(self.names):
            families[name.partition("[")[0]].append(event)
        return dict(families)

    def _without_conflicts(self, choices: list[Choice]) -> list[Choice]:
        owners: dict[int, Choice] = {}
        for choice in choices:
            if (owner := owners.setdefault(choice.slot, choice)) is not choice:
                raise InputError(
                    f"{self.design.name}: {self.names[owner.event]} and {self.names[choice.event]} both need "
                    f"slot {choice.slot}; drop one, or give it another slot"
                )
        return choices

"""From an INPUT to its events: those of a simulation, or a user's own stream."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypedDict, TypeVar, Unpack

from cyclestack.api.workload import GpuChoice, Input, LaunchChoice, PathLike, input_path, open_workload
from cyclestack.errors import CyclestackWarning, InputError
from cyclestack.sim.counters.csv_stream import read_csv_stream
from cyclestack.sim.counters.streams import EventStream
from cyclestack.sim.counters.vcd_stream import read_vcd_stream
from cyclestack.sim.simulate import simulate
from cyclestack.sim.simulation import Simulation
from cyclestack.traces.jit import Array


class Source(TypedDict, total=False):
    """How to read INPUT. `clock` and `signals` are for a VCD file, and the rest are those of `run`."""

    launch: LaunchChoice
    gpu: GpuChoice
    overrides: Mapping[str, object] | None
    kernel: str | None
    include_dirs: Sequence[PathLike]
    defines: Sequence[str]
    full: bool
    clock: str | None
    signals: str | None
    progress: Callable[[str, float], None] | None


class EventObserver(Protocol):
    def observe(self, events: Array, until_cycle: int) -> None: ...


Watcher = TypeVar("Watcher", bound=EventObserver)


@dataclass(frozen=True)
class Watched(Generic[Watcher]):
    name: str  # of the kernel or the file
    observer: Watcher
    whole: bool  # else the simulation saw only a part of the launch


def watch(
    input: Input, make: Callable[[Sequence[str]], Watcher], **source: Unpack[Source]
) -> list[Watched[Watcher]]:
    """For each launch, make an observer from the names of the events, and show it all of them."""
    if unknown := sorted(source.keys() - Source.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    path = input_path(input)
    is_vcd = path.suffix.lower() == ".vcd"
    stream = _read_stream(path, source)
    allowed = {"clock", "signals"} if is_vcd else set() if stream else source.keys() - {"clock", "signals"}
    if misplaced := [key for key, value in source.items() if value and key not in {*allowed, "progress"}]:
        kind = "a stream of events" if stream else "a kernel"
        raise InputError(f"{path}: {misplaced[0]} does not apply to {kind} in this format; leave it out")
    if stream is None:
        return _watch_simulation(input, make, source)
    for note in stream.notes:
        warnings.warn(f"{path}: {note}", CyclestackWarning, stacklevel=3)
    observer = make(stream.names)
    for events, until_cycle in stream.batches():
        observer.observe(events, until_cycle)
    return [Watched(path.stem, observer, whole=True)]


def _read_stream(path: Path, source: Source) -> EventStream | None:
    if path.suffix.lower() == ".vcd":
        return read_vcd_stream(path, source.get("clock"), source.get("signals"))
    return read_csv_stream(path) if path.suffix.lower() in (".csv", ".tsv") else None


def _watch_simulation(
    input: Input, make: Callable[[Sequence[str]], Watcher], source: Source
) -> list[Watched[Watcher]]:
    observers: list[Watcher] = []

    class Attacher:
        def attach(self, simulation: Simulation) -> None:
            observers.append(make(simulation.layout.names()))
            simulation.event_listeners.append(observers[-1].observe)

    workload = open_workload(
        input,
        launch=source.get("launch"),
        gpu=source.get("gpu"),
        overrides=source.get("overrides"),
        kernel=source.get("kernel"),
        include_dirs=source.get("include_dirs", ()),
        defines=source.get("defines", ()),
    )
    full, progress = source.get("full", False), source.get("progress")
    profiles = simulate(workload.traces(), workload.gpu, full=full, progress=progress, observers=[Attacher()])
    return [
        Watched(profile.name, observer, whole=not profile.coverage.extrapolated)
        for profile, observer in zip(profiles, observers, strict=True)
    ]

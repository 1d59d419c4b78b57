"""Takes what the ledgers have gathered to each launch's listeners and recordings."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import simpy

from cyclestack.base.errors import InputError
from cyclestack.base.jit import (
    NONE,
    Array,
    Grid,
    Table,
    as_array,
    as_table,
    entry_point,
    field,
    inlined,
    view,
)
from cyclestack.base.threads import Errand
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.engine.chip import Chip, Resident
from cyclestack.sim.engine.simulation import Simulation
from cyclestack.sim.feed.supply import Supply
from cyclestack.sim.ledger.account import ObstacleCycles
from cyclestack.sim.ledger.causes import SELECTED
from cyclestack.sim.ledger.event_log import INSTRUCTION_SHIFT, LOG_ROWS, log_early_events
from cyclestack.sim.ledger.recording import Recording
from cyclestack.sim.ledger.spans import SPAN_ROWS
from cyclestack.sim.ledger.stacks import STACK_SLOTS
from cyclestack.sim.ledger.warp_states import close_state, cut_span
from cyclestack.sim.sm.queueing import pay_all_holders
from cyclestack.sim.sm.state import READY, Sm, Warp

_BATCH_ROWS = 1 << 16


@dataclass(eq=False)
class Run:
    """A launch that the engine has taken on."""

    simulation: Simulation
    resident: Resident
    supply: Supply
    ended: simpy.Event
    checkpoints: list[Recording]


class Recorder:
    """All its work is done while no SM is ahead of the others."""

    def __init__(self, chip: Chip, is_shared: bool, threads: int) -> None:
        self._chip, self._is_shared, self._held_back = chip, is_shared, 0
        self._threads, self._telling = threads, deque[Errand[None]]()
        chip.events[0].instruction_scale = is_shared << INSTRUCTION_SHIFT
        self._logged, self._early = (field(chip.ledgers.events, name) for name in ("count", "early_count"))
        self._spanned, self._issued = field(chip.spans, "count"), field(chip.gpcs, "issued")
        self.next_checkpoint = NEVER

    def has_work(self) -> bool:
        return self._has_batch() or (
            self.next_checkpoint != NEVER and sum(self._issued) >= self.next_checkpoint
        )

    def _has_batch(self) -> bool:
        return max(sum(self._logged) + sum(self._early) - self._held_back, self._spanned[0]) > _BATCH_ROWS

    def work(self, runs: Collection[Run], cycle: int) -> None:
        if self._has_batch():
            self.hand_over(runs, cycle)
        for run in runs:
            due = [*run.simulation.checkpoints[len(run.checkpoints) :], NEVER]
            while sum(self._issued) >= due[0]:
                pay_all_holders(self._chip.sms)
                run.checkpoints.append(self.recording(run, cycle))
                due.pop(0)
            self.next_checkpoint = due[0]

    def hand_over(self, runs: Collection[Run], cycle: int, ending: Run | None = None) -> None:
        """Give the listeners all that lies before `cycle`, and those of an `ending` run all the rest."""
        chip, logs = self._chip, self._chip.ledgers.events
        if ending:
            pay_all_holders(chip.sms)
        if (
            sum(self._logged) + sum(self._early) >= LOG_ROWS
            or chip.spans[0].count > SPAN_ROWS
            or max(field(chip.ledgers.stacks, "count")) > STACK_SLOTS // 2
        ):
            raise InputError(f"{chip.gpu.name}: too many events at once to record; simulate fewer SMs")
        if any(run.simulation.cuts_spans for run in runs):
            _cut_spans(chip.sms, cycle)
        log_early_events(logs, NEVER if ending and not self._is_shared else cycle)
        while self._telling:
            self._telling.pop().result()
        parts = [as_array(log.rows)[: log.count] for log in logs]
        events = parts[0] if self._threads == 1 else _joined(parts)
        spans = as_array(view(chip.spans[0].rows))[: chip.spans[0].count]
        for run in runs:
            if self._is_shared:
                self._tell(run, *self._own_part(run, events, spans, run is ending), cycle, run is ending)
            else:
                self._tell(run, events, spans, cycle, run is ending)
        as_array(logs)["count"] = chip.spans[0].count = 0
        self._held_back = sum(self._early)

    def recording(self, run: Run, cycle: int) -> Recording:
        """Call once the holders have been paid."""
        chip, resident = self._chip, run.resident
        waits, ready = chip.ledgers.warp_states(resident.instructions)
        if run.simulation.checkpoints:
            _close_states(
                chip.sms,
                cycle,
                waits.reshape(-1, 2),
                as_table(ready.reshape(len(ready), -1).view(ObstacleCycles.dtype).ravel()),
            )
        reasons = as_array(chip.ledgers.states[0].obstacle_reasons)[resident.ready_lists]
        np.add.at(waits, (np.arange(len(waits))[:, None], reasons), ready)
        keys, amounts = chip.ledgers.stack_entries(resident.instructions)
        events = chip.ledgers.tallies(resident.instructions)
        recording = Recording(cycle - self._start_cycle(run), keys, amounts, waits, events)
        waits[:, SELECTED, 0] = recording.issues
        return recording

    def _start_cycle(self, run: Run) -> int:
        return int(self._chip.dispatchers[0].launches[run.resident.slot].start_cycle)

    def _own_part(self, run: Run, events: Array, spans: Array, is_ending: bool) -> tuple[Array, Array]:
        instructions, start_cycle, log = (
            run.resident.instructions,
            self._start_cycle(run),
            self._chip.events[0],
        )

        def is_own(numbers: Array) -> Array:
            return (instructions.start <= numbers) & (numbers < instructions.stop)

        events = events[is_own(events["counter"] >> INSTRUCTION_SHIFT)]
        if is_ending:
            early = as_array(log.early)[: log.early_count]
            own = is_own(early["counter"] >> INSTRUCTION_SHIFT)
            events = np.concatenate([events, early[own]], dtype=events.dtype)
            log.early_count -= int(own.sum())
            early[: log.early_count] = early[~own]
        events["counter"] %= 1 << INSTRUCTION_SHIFT
        events["cycle"] -= start_cycle
        spans = spans[is_own(spans["instruction"])]
        spans["instruction"] -= instructions.start
        spans["start"] -= start_cycle
        spans["end"] -= start_cycle
        return events, spans

    def _tell(self, run: Run, events: Array, spans: Array, cycle: int, is_ending: bool) -> None:
        simulation, progress = run.simulation, self._chip.dispatchers[0].launches[run.resident.slot]
        until_cycle = cycle - self._start_cycle(run)
        if until_cycle <= 0:
            return
        if is_ending:  # writes may still be on their way when the last warp exits
            until_cycle = max(int(np.max(events["cycle"], initial=0)) + 1, until_cycle)
        for span_listener in simulation.span_listeners:
            span_listener(spans)

        def tell_events() -> None:
            for event_listener in simulation.event_listeners:
                event_listener(events, until_cycle)

        if is_ending or self._threads == 1:
            tell_events()
        else:
            self._telling.append(Errand(tell_events, self._threads))
        for progress_listener in simulation.progress_listeners:
            progress_listener(sum(self._issued), int(progress.completed))


def _joined(parts: list[Array]) -> Array:
    """NumPy copies plain words far quicker than records."""
    return np.concatenate([each.view(np.int64) for each in parts]).view(parts[0].dtype)


@inlined
def _ready_list_of(warp: Warp) -> int:
    return warp.ready_list if warp.phase == READY else NONE


@entry_point
def _cut_spans(sms: Table[Sm], cycle: int) -> None:
    for sm in sms:
        for scheduler in sm.schedulers:
            for position in range(scheduler.positions):
                if scheduler.resident >> position & 1:
                    cut_span(scheduler.account, position, _ready_list_of(scheduler.warps[position]), cycle)


@entry_point
def _close_states(sms: Table[Sm], cycle: int, waits: Grid[int], ready: Table[ObstacleCycles]) -> None:
    """In copies of the two tables, have every resident warp leave its state at `cycle`."""
    for sm in sms:
        for scheduler in sm.schedulers:
            for position in range(scheduler.positions):
                if scheduler.resident >> position & 1:
                    number = _ready_list_of(scheduler.warps[position])
                    close_state(scheduler.account, position, number, cycle, waits, ready)

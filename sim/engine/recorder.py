"""Takes what the ledgers have gathered to each launch's listeners and recordings."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import simpy

from cyclestack.base.errors import InputError
from cyclestack.base.jit import NONE, Array, Grid, Table, as_array, as_table, entry_point, field, follow, view
from cyclestack.base.jit.intrinsics import lowest_bit
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.engine.chip import Chip, Resident
from cyclestack.sim.engine.simulation import Simulation
from cyclestack.sim.feed.supply import Supply
from cyclestack.sim.ledger.account import ObstacleCycles
from cyclestack.sim.ledger.causes import CAUSE_BITS, REASONS, SELECTED
from cyclestack.sim.ledger.event_log import INSTRUCTION_SHIFT, LOG_ROWS, log_early_events
from cyclestack.sim.ledger.recording import Recording
from cyclestack.sim.ledger.spans import SPAN_ROWS
from cyclestack.sim.ledger.stacks import STACK_SLOTS
from cyclestack.sim.ledger.warp_states import close_state, cut_span
from cyclestack.sim.sm.queueing import pay_all_holders
from cyclestack.sim.sm.state import READY, Sm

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

    def __init__(self, chip: Chip, is_shared: bool) -> None:
        self._chip, self._is_shared, self._held_back = chip, is_shared, 0
        chip.events[0].instruction_scale = is_shared << INSTRUCTION_SHIFT
        self._logged, self._early = field(chip.events, "count"), field(chip.events, "early_count")
        self._spanned, self._issued = field(chip.spans, "count"), field(chip.gpcs, "issued")
        self.next_checkpoint = NEVER

    def has_work(self) -> bool:
        rows = max(self._logged[0] + self._early[0] - self._held_back, self._spanned[0])
        return bool(
            rows > _BATCH_ROWS
            or (self.next_checkpoint != NEVER and sum(self._issued) >= self.next_checkpoint)
        )

    def work(self, runs: Collection[Run], cycle: int) -> None:
        if max(self._logged[0] + self._early[0] - self._held_back, self._spanned[0]) > _BATCH_ROWS:
            self.hand_over(runs, cycle)
        for run in runs:
            due = [*run.simulation.checkpoints[len(run.checkpoints) :], NEVER]
            while sum(self._issued) >= due[0]:
                run.checkpoints.append(self.recording(run, cycle))
                due.pop(0)
            self.next_checkpoint = due[0]

    def hand_over(self, runs: Collection[Run], cycle: int, ending: Run | None = None) -> None:
        """Give the listeners all that lies before `cycle`, and those of an `ending` run all the rest."""
        chip, log = self._chip, self._chip.events[0]
        if ending:
            pay_all_holders(chip.sms)
        if (
            log.count + log.early_count >= LOG_ROWS
            or chip.spans[0].count > SPAN_ROWS
            or chip.stacks[0].count > STACK_SLOTS // 2
        ):
            raise InputError(f"{chip.gpu.name}: too many events at once to record; simulate fewer SMs")
        if any(run.simulation.cuts_spans for run in runs):
            _cut_spans(chip.sms, cycle)
        log_early_events(chip.events, NEVER if ending and not self._is_shared else cycle)
        events, spans = (
            as_array(log.rows)[: log.count],
            as_array(view(chip.spans[0].rows))[: chip.spans[0].count],
        )
        for run in runs:
            if self._is_shared:
                self._tell(run, *self._own_part(run, events, spans, run is ending), cycle, run is ending)
            else:
                self._tell(run, events, spans, cycle, run is ending)
        log.count = chip.spans[0].count = 0
        self._held_back = int(log.early_count)

    def recording(self, run: Run, cycle: int) -> Recording:
        chip, resident = self._chip, run.resident
        if run.simulation.checkpoints:
            pay_all_holders(chip.sms)
        first, stop = resident.instructions.start, resident.instructions.stop
        states, stacks = chip.states[0], chip.stacks[0]
        entries = as_array(stacks.entries)[as_array(stacks.used_slots)[: stacks.count]]
        entries = entries[(first <= entries["key"] >> CAUSE_BITS) & (entries["key"] >> CAUSE_BITS < stop)]
        events = as_array(chip.events[0].tallies)[: len(chip.layout.events), first:stop].T.copy()
        waits = as_array(states.waiting).reshape(len(REASONS), -1, 2)[:, first:stop].swapaxes(0, 1).copy()
        ready = as_array(states.ready)[first:stop].copy()
        if run.simulation.checkpoints:
            _close_states(chip.sms, cycle, waits.reshape(-1, 2), as_table(ready))
        reasons = as_array(states.obstacle_reasons)[resident.ready_lists]
        np.add.at(waits, (np.arange(stop - first)[:, None], reasons), ready["cycles"])
        keys, start_cycle = entries["key"] - (first << CAUSE_BITS), self._start_cycle(run)
        recording = Recording(cycle - start_cycle, keys, entries["amount"].copy(), waits, events)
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
        for event_listener in simulation.event_listeners:
            event_listener(events, until_cycle)
        for progress_listener in simulation.progress_listeners:
            progress_listener(sum(self._issued), int(progress.completed))


@entry_point
def _cut_spans(sms: Table[Sm], cycle: int) -> None:
    for sm in sms:
        for scheduler in sm.schedulers[: follow(sm.timing).schedulers]:
            warps = scheduler.resident
            while warps:
                warp = scheduler.warps[lowest_bit(warps)]
                warps &= warps - 1
                cut_span(
                    scheduler.account, warp.position, warp.ready_list if warp.phase == READY else NONE, cycle
                )


@entry_point
def _close_states(sms: Table[Sm], cycle: int, waits: Grid[int], ready: Table[ObstacleCycles]) -> None:
    """In copies of the two tables, have every resident warp leave its state at `cycle`."""
    for sm in sms:
        for scheduler in sm.schedulers[: follow(sm.timing).schedulers]:
            warps = scheduler.resident
            while warps:
                warp = scheduler.warps[lowest_bit(warps)]
                warps &= warps - 1
                number = warp.ready_list if warp.phase == READY else NONE
                close_state(scheduler.account, warp.position, number, cycle, waits, ready)

"""The SimPy processes of a GPU, from when a launch finds it idle until it is idle again.

Each sleeps until the quantum in which it has work: the SMs until one of them is due or has a reply, the
memory system until a packet has been sent, the dispatcher until a launch is ready or a block has left. So
time in which nothing happens costs nothing.
"""

from collections import deque

import numpy as np
import simpy

from cyclestack.base.errors import KernelFaultError
from cyclestack.base.jit import IS_COMPILED, as_array, field, view
from cyclestack.base.threads import thread_count
from cyclestack.models.gpu import Gpu
from cyclestack.sim.clocking.alarms import Alarm, Process, Quanta, round_up
from cyclestack.sim.clocking.units import HORIZON_SM_CYCLES, MAX_QUANTUM_CYCLES, NEVER
from cyclestack.sim.engine.block_choice import chosen_order, show_launch
from cyclestack.sim.engine.chip import Chip
from cyclestack.sim.engine.crew import Crew
from cyclestack.sim.engine.delivery import check_strays, serve_network
from cyclestack.sim.engine.dispatcher import LAUNCH_ENDED, dispatch, turn_to_launch
from cyclestack.sim.engine.gpc import WAS_RESUMED
from cyclestack.sim.engine.late_blocks import INTERVAL_CYCLES, pass_between_blocks
from cyclestack.sim.engine.memory_system import drain_memory, serve_memory
from cyclestack.sim.engine.recorder import Recorder, Run
from cyclestack.sim.engine.simulation import Simulation, Timing
from cyclestack.sim.engine.watchdog import WATCH_CYCLES, Watchdog, describe_stuck
from cyclestack.sim.feed.supply import MAX_WAITING_BLOCKS, Supply
from cyclestack.sim.memory.contents import L2Contents
from cyclestack.sim.memory.l2_state import shortest_reply_cycles
from cyclestack.sim.policies.compiler.wiring import has_plain_policies, is_default
from cyclestack.sim.sm.decode import most_lines_of
from cyclestack.sim.sync.ordering import POOL_FULL, RESUMED_WORDS, connect_emulator, perform_at_l2
from cyclestack.traces.coalescing import MAX_LINES
from cyclestack.traces.emulator.timed import TimedPass

_LATE_BLOCKS, _MEMORY, _RECORDER, _DISPATCHER, _WATCHDOG, _SMS = _RANKS = range(
    6
)  # their order within a cycle
FEWEST_SHARED_WARPS = 1 << 8  # in a launch, for more threads to be worth their ledgers
FEWEST_SHARED_ISSUES = 1 << 9  # in a quantum, to be worth waking them
_GPCS_PER_THREAD, _FEWEST_GPC_SMS = 4, 4


def quanta_of(gpu: Gpu, cycles: int | None = None) -> Quanta:
    """No reply, credit or new block can come sooner than the longest."""
    longest = min(shortest_reply_cycles(gpu), gpu.launch.block_latency_cycles, MAX_QUANTUM_CYCLES)
    return Quanta(longest, min(cycles or longest, longest))


def _threads_for(simulation: Simulation) -> int:
    """An emulator that runs in step has one state for all SMs. Spans and users' policies keep one order."""
    warps = len(simulation.blocks) * simulation.trace.shape.warps_per_block
    is_large = warps >= FEWEST_SHARED_WARPS and len(simulation.blocks) >= simulation.portion.sms
    is_apart = not (isinstance(simulation.source, TimedPass) or simulation.span_listeners)
    return (
        thread_count() if is_large and is_apart and IS_COMPILED and has_plain_policies(simulation.gpu) else 1
    )


class Engine:
    def __init__(
        self, env: simpy.Environment, first: Simulation, contents: L2Contents, quanta: Quanta, alone: bool
    ) -> None:
        """If the `first` launch is `alone`, no other may be started."""
        self._env, self._origin_cycle, self._contents, self._quanta = env, int(env.now), contents, quanta
        most_lines = most_lines_of(first.trace.kernel) if alone else MAX_LINES
        self._threads = _threads_for(first) if alone else 1
        gpcs = min(_GPCS_PER_THREAD * self._threads, first.portion.sms // _FEWEST_GPC_SMS)
        self.chip = chip = Chip(
            first.gpu, first.portion, contents, most_lines, max(gpcs, 1) if self._threads > 1 else 1
        )
        self._reads_ahead = alone
        as_array(chip.gpcs)["quantum_cycles"] = quanta.longest_cycles
        self.stopped = env.event()
        self._recorder, self._watchdog = (
            Recorder(chip, not alone, self._threads),
            Watchdog(chip, self._origin_cycle),
        )
        self._recorder.next_checkpoint = (*first.checkpoints, NEVER)[0]
        # A checkpoint or another launch may fall due after any quantum, and the spans of many would not fit.
        runs_ahead = alone and not (first.checkpoints or first.span_listeners)
        # Another dispatcher may leave an SM's room unused, and then fill it at any time.
        runs_ahead &= is_default(first.gpu, "launch.dispatcher")
        busy_sms = min(first.portion.sms, len(first.blocks))
        self.horizon_cycles = quanta.longest_cycles * (
            HORIZON_SM_CYCLES // (quanta.longest_cycles * busy_sms) if runs_ahead else 1
        )
        self._has_clusters = False
        self._passing_cycles = round_up(INTERVAL_CYCLES, quanta.longest_cycles)
        self._runs: dict[int, Run] = {}  # by slot
        self._queue: deque[Run] = deque()  # those that the dispatcher has not turned to
        self._alarms = [Alarm(env, self._origin_cycle, rank) for rank in _RANKS]
        self._next_packets, self._has_timed_runs = (
            field(view(chip.crossbars[0].outboxes), "next_cycle"),
            False,
        )
        self._hungry, self._hungry_counts = (
            as_array(chip.gpcs)["hungry"],
            as_array(chip.gpcs)["hungry_count"].data,
        )
        self._crew, self._statuses = Crew(chip.gpcs, self._threads), field(chip.gpcs, "status")
        self._due_cycles = as_array(chip.crossbars)["due_cycles"][0, : len(chip.sms)]
        for process in (
            self._pass_between_blocks(),
            self._memory_system(),
            self._record(),
            self._dispatch(),
            self._watch(),
            self._sms(),
        ):
            env.process(self._naming_mistakes(process))

    def start(self, simulation: Simulation) -> simpy.Event:
        """Give the event of the launch's end, which comes one longest quantum after its last warp's."""
        chip, source = self.chip, simulation.source
        resident = chip.load(simulation)
        reader = None if isinstance(source, TimedPass) else source
        supply = Supply(
            chip.feeds,
            chip.storage,
            resident.slot,
            reader,
            simulation.blocks,
            simulation.trace.shape,
            self._threads if reader and self._reads_ahead else 0,
        )
        supply.chunk_listeners = simulation.chunk_listeners
        if isinstance(source, TimedPass):
            emulation, supply.open_clusters = chip.emulations[resident.slot], source.open_clusters
            connect_emulator(emulation, source, self._origin_cycle, self._quanta.longest_cycles)
            emulation.is_listened_to, self._has_timed_runs = bool(simulation.chunk_listeners), True
        self._runs[resident.slot] = run = Run(simulation, resident, supply, self._env.event(), [])
        self._queue.append(run)
        cycle = int(self._env.now) - self._origin_cycle
        self._alarms[_DISPATCHER].set(round_up(cycle, self._quanta.longest_cycles))
        if resident.awaits_other_blocks:
            self.horizon_cycles = self._quanta.longest_cycles
            self._alarms[_LATE_BLOCKS].set(round_up(cycle + 1, self._passing_cycles))
        return run.ended

    def _naming_mistakes(self, process: Process) -> Process:
        with self.chip.plugs.naming_mistakes():
            yield from process

    def _pass_between_blocks(self) -> Process:
        alarm = self._alarms[_LATE_BLOCKS]
        while (cycle := (yield alarm.rings)) is not None:
            for slot, run in self._runs.items():
                if run.resident.awaits_other_blocks:
                    pass_between_blocks(self.chip.sms, slot, cycle)
                    alarm.set(cycle + self._passing_cycles)

    def _memory_system(self) -> Process:
        chip, alarm = self.chip, self._alarms[_MEMORY]
        requests, packets = (field(chip.crossbars, name) for name in ("request_count", "sorted_count"))
        while (cycle := (yield alarm.rings)) is not None:
            due = serve_memory(chip.crossbars, chip.l2s, self._quanta.start(cycle - 1), cycle)
            if self._has_timed_runs:
                perform_at_l2(chip.crossbars, chip.emulations)
            if due != NEVER:
                alarm.set(self._quanta.end(due))
            if packets[0] > requests[0]:
                if self._has_clusters:
                    check_strays(chip, self._runs.values())
                    serve_network(chip, packets[0] - requests[0])
                self._alarms[_DISPATCHER].set(cycle)
            else:
                self._call_sms()

    def _sms(self) -> Process:
        chip, alarm, memory = self.chip, self._alarms[_SMS], self._alarms[_MEMORY]
        next_cycles, issued = field(chip.gpcs, "next_cycle"), field(chip.gpcs, "issued")
        is_busy = False
        while (cycle := (yield alarm.rings)) is not None:
            quanta, issued_before = self._quanta, sum(issued)
            end = quanta.end(cycle)
            horizon = end if self._has_clusters else round_up(cycle + 1, self.horizon_cycles)
            self._advance_sms(end, horizon, is_busy)
            is_busy = sum(issued) - issued_before >= FEWEST_SHARED_ISSUES
            if (due := min(next_cycles)) != NEVER:
                alarm.set(quanta.start(due))
            if memory.cycle > end and (sent := min(self._next_packets)) != NEVER:
                memory.set(quanta.end(sent))
            if self._alarms[_RECORDER].cycle == NEVER and self._recorder.has_work():
                self._alarms[_RECORDER].set(horizon)

    def _advance_sms(self, end_cycle: int, horizon_cycle: int, is_busy: bool) -> None:
        """Traces are read between the rounds, in the order of the SMs, so threads change nothing."""
        self._crew.advance(end_cycle, horizon_cycle, only_hungry=False, with_helpers=is_busy)
        while any(self._statuses) or any(self._hungry_counts):
            for number, (status, count) in enumerate(zip(self._statuses, self._hungry_counts, strict=True)):
                if status:
                    self._attend(self._runs[self._hungry[number, count]["launch"]], status)
                elif count:
                    for launch, channel, head in self._hungry[number, :count].tolist():
                        self._runs[launch].supply.continue_block(channel, head)
            self._crew.advance(end_cycle, horizon_cycle, only_hungry=True, with_helpers=is_busy)

    @staticmethod
    def _attend(run: Run, status: int) -> None:
        source = run.simulation.source
        assert isinstance(source, TimedPass)
        if status == POOL_FULL:
            run.supply.make_room(RESUMED_WORDS)
        elif status == WAS_RESUMED:
            for listener in run.simulation.chunk_listeners:
                listener(source.chunk(np.zeros(1, np.bool_)))
        else:
            source.attend(status)

    def _dispatch(self) -> Process:
        dispatcher, alarm = self.chip.dispatchers[0], self._alarms[_DISPATCHER]
        while (cycle := (yield alarm.rings)) is not None:
            self._place_blocks(cycle)
            while self._queue and dispatcher.dispatched == dispatcher.blocks:
                # It turns to another launch only between longest quanta, so that shorter ones change nothing.
                if cycle % self._quanta.longest_cycles:
                    alarm.set(round_up(cycle, self._quanta.longest_cycles))
                    break
                self._turn_to(self._queue.popleft(), cycle)
                self._place_blocks(cycle)
            if not self._runs:
                self._stop(cycle)
                return
            self._call_sms()

    def _turn_to(self, run: Run, cycle: int) -> None:
        chip, resident, shape = self.chip, run.resident, run.simulation.trace.shape
        show_launch(chip.plugs.records, shape, len(run.simulation.blocks), resident.blocks_per_sm)
        if shape.cluster_blocks > 1:
            self._keep_in_step()
        elif (order := chosen_order(chip.plugs.records)) is not None:
            run.supply.blocks = order
        turn_to_launch(chip.dispatchers, chip.sms, resident.slot, resident.blocks_per_sm, cycle)

    def _keep_in_step(self) -> None:
        """From here on SMs can reach each other, so a quantum is at most a hop, and none runs ahead."""
        cycles = min(self._quanta.cycles, self.chip.gpu.cluster.hop_cycles)
        self._quanta, self._has_clusters = Quanta(self._quanta.longest_cycles, cycles), True

    def _place_blocks(self, cycle: int) -> None:
        chip = self.chip
        while need := dispatch(chip.dispatchers, chip.sms, chip.forecasts):
            dispatcher = chip.dispatchers[0]
            if need == LAUNCH_ENDED:
                self._end(self._runs[dispatcher.ended_launch], cycle)
                continue
            channels = self._runs[dispatcher.launch].supply.open_blocks()
            as_array(dispatcher.waiting)[
                (dispatcher.opened + np.arange(len(channels))) % MAX_WAITING_BLOCKS
            ] = channels
            dispatcher.opened += len(channels)

    def _end(self, run: Run, cycle: int) -> None:
        progress = self.chip.dispatchers[0].launches[run.resident.slot]
        end_cycle, start_cycle = int(progress.end_cycle), int(progress.start_cycle)
        if len(self._runs) == 1:
            drain_memory(self.chip.l2s)
        self._recorder.hand_over(self._runs.values(), cycle, run)
        final = self._recorder.recording(run, end_cycle)
        run.simulation.timing = Timing(
            self._origin_cycle + start_cycle, final, run.checkpoints, run.resident.counts
        )
        self.chip.unload(self._runs.pop(run.resident.slot).resident)
        self._env.timeout(end_cycle + self._quanta.longest_cycles - cycle).callbacks.append(run.ended.trigger)

    def _record(self) -> Process:
        while (cycle := (yield self._alarms[_RECORDER].rings)) is not None:
            self._recorder.work(self._runs.values(), cycle)

    def _watch(self) -> Process:
        alarm, period = self._alarms[_WATCHDOG], round_up(WATCH_CYCLES, self.horizon_cycles)
        alarm.set(period)
        while (cycle := (yield alarm.rings)) is not None:
            runs = list(self._runs.values())
            check_strays(self.chip, runs)
            if all(each.cycle == NEVER for each in self._alarms[_MEMORY:]):
                raise KernelFaultError(describe_stuck(self.chip, runs[0], cycle))
            self._watchdog.check(runs, cycle)
            alarm.set(cycle + period)

    def _call_sms(self) -> None:
        if (cycle := int(self._due_cycles.min())) < self._alarms[_SMS].cycle:
            self._alarms[_SMS].set(self._quanta.start(cycle))

    def _stop(self, cycle: int) -> None:
        for alarm in self._alarms:
            alarm.stop()
        self._contents.settle(cycle)
        self.stopped.succeed()

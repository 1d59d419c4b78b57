"""Takes one launch from its trace to its profile: plans it, times it on an engine, and sums it up."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeAlias

import simpy

from cyclestack.base.errors import KernelFaultError
from cyclestack.base.progress import Progress
from cyclestack.isa.analysis.products import Skipping
from cyclestack.models.counter_design import DesignChoice, load_design
from cyclestack.models.gpu import Gpu
from cyclestack.sim.clocking.alarms import run_until
from cyclestack.sim.counters.build import build_unit
from cyclestack.sim.counters.levels import counter_names, listen_with_levels
from cyclestack.sim.counters.readout import Readout, read_out
from cyclestack.sim.engine.engine import Engine, quanta_of
from cyclestack.sim.engine.simulation import Observer, Simulation, Timing
from cyclestack.sim.ledger.timeline import Timeline
from cyclestack.sim.memory.contents import L2Contents
from cyclestack.sim.policies.compiler.wiring import has_plain_policies
from cyclestack.sim.results.profile import KernelProfile
from cyclestack.sim.results.summary import summarise
from cyclestack.sim.sampling.planning import BUDGET_STEPS, Plan, plan_launch, whole_launch
from cyclestack.sim.sampling.survey import Extent, Survey, Surveyor
from cyclestack.sim.sampling.thinning import ThinnedReader
from cyclestack.sim.widening.settling import widen
from cyclestack.sim.widening.trials import Trial
from cyclestack.traces.emulator.launching import EmulatedTrace
from cyclestack.traces.emulator.passes import ProductsMatterError, TimeMattersError
from cyclestack.traces.emulator.timed import TimedPass
from cyclestack.traces.memory.context import Printer
from cyclestack.traces.trace import Trace, TraceReader

_MARGIN_AFTER_SAMPLE = 0.01
UNLISTED = -1  # a launch that no observer or profile shows

Steps: TypeAlias = Generator[simpy.Event, Any, KernelProfile]


@dataclass(frozen=True)
class Settings:
    """How a device treats every launch."""

    budget_steps: int | None = BUDGET_STEPS  # None simulates everything
    warm: bool = False
    counters: DesignChoice = "gpu"
    observers: Sequence[Observer] = ()
    progress: Progress | None = None
    printf: Printer | None = None  # takes what kernels print
    quantum_cycles: int | None = None  # no result of a race-free kernel depends on it


@dataclass(frozen=True)
class Job:
    trace: Trace
    number: int  # among the device's launches, from 0 in the order in which they were queued; or UNLISTED


@dataclass(frozen=True)
class _Timed:
    timing: Timing
    readout: Readout
    timeline: Timeline


class Launcher:
    """It owns L2's contents between launches, and the engine while any is on the GPU."""

    def __init__(self, env: simpy.Environment, gpu: Gpu, settings: Settings) -> None:
        self._env, self._gpu, self._settings = env, gpu, settings
        self._counters, self._quanta = load_design(settings.counters), quanta_of(gpu, settings.quantum_cycles)
        self._has_usual_counters = self._counters == load_design(Settings.counters)
        self._progress = settings.progress or (lambda *_: None)
        self._l2: L2Contents | None = None
        self._owed_l2: Callable[[], L2Contents | None] | None = None  # what a sampled launch leaves there
        self._follows_sample = False  # L2 is as a survey left it, in an order that is only near the real one
        self._engine: Engine | None = None
        # The end of a launch is known a quantum late, so that much of its fixed cost is spent there.
        self._lead_cycles = max(gpu.launch.overhead_cycles - self._quanta.longest_cycles, 0)

    def lead(self) -> simpy.Event:
        """Wait for this when a launch's turn has come, and then `run` it."""
        return self._env.timeout(self._lead_cycles)

    @property
    def l2(self) -> L2Contents | None:
        """As the launches so far leave it. Only while none is on the GPU may it be read or replaced."""
        if self._owed_l2:
            self._l2, self._follows_sample = self._owed_l2(), True
            self._owed_l2 = None
        return self._l2

    @l2.setter
    def l2(self, contents: L2Contents | None) -> None:
        self._owed_l2, self._l2 = None, contents

    def run(self, job: Job, alone: bool, plan: Plan | None = None) -> Steps:
        trace, budget_steps = job.trace, self._settings.budget_steps
        if self._gpu.launch.isolated:
            self.l2, self._follows_sample = None, False
        self._progress(f"counting {trace.kernel.name}", 0.0)
        is_given, surveyor = plan is not None, Surveyor(trace, self._gpu, self.l2, self._progress)
        if plan is None and alone and budget_steps:
            plan = plan_launch(surveyor, budget_steps, self._settings.warm)
        expected_steps = plan.expected_steps if plan else 0
        if plan and plan.knowledge:
            if profile := self._sample(job, plan, None if is_given else budget_steps):
                self._owe_the_rest(surveyor, plan.knowledge.survey)
                yield self._env.timeout(profile.cycles - self._lead_cycles)
                return profile
            expected_steps = round(plan.knowledge.census.steps_per_block * trace.shape.blocks)
        plan = whole_launch(trace, self._gpu, expected_steps)
        follows_sample, self._follows_sample = self._follows_sample, False
        if alone and (profile := self._time_without_products(job, plan)):
            yield self._env.timeout(profile.cycles - self._lead_cycles)
        else:
            profile = yield from self._run_whole(job, plan, alone)
        margin = _MARGIN_AFTER_SAMPLE * follows_sample
        return replace(profile, coverage=replace(profile.coverage, margin=margin))

    def compute_values(self, trace: EmulatedTrace) -> None:
        """Run a launch outside the device's time. One that acts on a clock gets a time of its own."""
        if not trace.ordering.values_tell_time:
            trace.run()
            return
        with self._start(trace, alone=True) as source:
            plan = whole_launch(trace, self._gpu, 0)
            self._time_apart(Job(trace, 0), source, plan, L2Contents(self._gpu), observed=False)

    def _run_whole(self, job: Job, plan: Plan, alone: bool) -> Steps:
        trace = job.trace
        self._l2 = self._l2 or L2Contents(self._gpu)
        if self._settings.warm:
            with (
                trace.memory.trial() if isinstance(trace, EmulatedTrace) else nullcontext(),
                self._start(trace, True) as source,
            ):
                self._time_apart(job, source, plan, self._l2, observed=False)
        while self._engine and not self._engine.stopped.triggered and not self._engine.chip.has_room(trace):
            yield self._engine.stopped
        with self._start(trace, alone) as source:
            simulation, finish = self._watch(job, source, plan, observed=True)
            if not self._engine or self._engine.stopped.triggered:
                self._engine = Engine(self._env, simulation, self._l2, self._quanta, alone)
            yield self._engine.start(simulation)
        if self._engine and self._engine.stopped.triggered:
            self._engine = None
        return self._sum_up(trace, plan, finish())

    def _time_without_products(self, job: Job, plan: Plan) -> KernelProfile | None:
        """Put off the asynchronous multiplies until something needs their values, unless those may steer.

        That can show halfway, and observers must see only one timing. A fault is left to the real run too.
        """
        trace, settings, earlier = job.trace, self._settings, self._l2
        if not isinstance(trace, EmulatedTrace) or settings.observers or settings.warm or not trace.skipping:
            return None
        if earlier and not has_plain_policies(self._gpu):  # a copy of L2 would lack their state
            return None
        copy = L2Contents(self._gpu, earlier=earlier)
        l2, spare = (earlier, copy) if earlier else (copy, earlier)
        trace.memory.settle()
        try:
            with trace.memory.trial(), self._start(trace, True, trace.skipping) as source:
                timed = self._time_apart(job, source, plan, l2, observed=False)
        except (ProductsMatterError, KernelFaultError):
            self._l2 = spare
            return None
        self._l2 = l2
        trace.memory.owe(partial(self.compute_values, trace))
        return self._sum_up(trace, plan, self._from_now(timed))

    def _from_now(self, timed: _Timed) -> _Timed:
        return replace(timed, timing=replace(timed.timing, start_cycle=int(self._env.now)))

    def _sample(self, job: Job, plan: Plan, budget_steps: int | None) -> KernelProfile | None:
        """Give None if no sample will do. With no budget, the plan stands as it is.

        Observers see one timing of each launch, so they wait until the plan stands.
        """

        def time(plan: Plan, observed: bool = False) -> Trial:
            l2 = L2Contents(self._gpu, plan.portion.capacity, self._l2)
            with job.trace.open() as reader:
                source = ThinnedReader(job.trace, reader, plan.thinning) if plan.thinning else reader
                timed = self._from_now(self._time_apart(job, source, plan, l2, observed))
            return Trial(plan, self._sum_up(job.trace, plan, timed), timed.timing)

        with suppress(TimeMattersError):
            trial = widen(job.trace, self._gpu, plan, budget_steps, time) if budget_steps else time(plan)
            if trial and self._settings.observers:
                time(trial.plan, observed=True)
            return trial.profile if trial else None
        return None

    def _owe_the_rest(self, surveyor: Surveyor, survey: Survey) -> None:
        """A sampled launch's values, and what it leaves in L2, are worked out when something needs them."""
        trace = surveyor.trace

        @cache
        def left_in_l2() -> L2Contents | None:
            return (survey if survey.work else surveyor.run(Extent(range(trace.shape.blocks)))).contents

        def owed_l2() -> L2Contents | None:
            if isinstance(trace, EmulatedTrace):
                trace.memory.settle()
            return left_in_l2()

        self._owed_l2 = owed_l2
        if isinstance(trace, EmulatedTrace):
            if not trace.has_fixed_addresses:
                trace.memory.owe(left_in_l2)  # first, since it must find memory as the launch did
            trace.memory.owe(partial(self.compute_values, trace), at_once=trace.is_heard)

    def _time_apart(
        self, job: Job, source: TraceReader | TimedPass, plan: Plan, l2: L2Contents, observed: bool
    ) -> _Timed:
        """Time a launch outside the device's own time. Its clocks start where the device's stand."""
        env = simpy.Environment(self._env.now)
        simulation, finish = self._watch(job, source, plan, observed)
        run_until(env, Engine(env, simulation, l2, self._quanta, alone=True).start(simulation))
        return finish()

    def _start(
        self, trace: Trace, alone: bool, skipping: Skipping | None = None
    ) -> AbstractContextManager[TraceReader | TimedPass]:
        if not isinstance(trace, EmulatedTrace):
            return trace.open()
        has_clusters = trace.shape.cluster_blocks > 1
        if (orders := trace.ordering.orders(alone, has_clusters)) or has_clusters:
            return trace.start_timed(orders, self._gpu.clock_mhz, skipping)
        return trace.start_untimed(skipping)

    def _watch(
        self, job: Job, source: TraceReader | TimedPass, plan: Plan, observed: bool
    ) -> tuple[Simulation, Callable[[], _Timed]]:
        """Give a simulation with its counter hardware, and what reads that out once it has ended."""
        trace = job.trace
        simulation = Simulation(
            trace, job.number, self._gpu, source, plan.blocks, plan.portion, plan.sharing, plan.checkpoints
        )
        for observer in self._settings.observers if observed and job.number != UNLISTED else ():
            observer.attach(simulation)
        timeline = Timeline(simulation.layout)
        simulation.event_listeners.append(timeline.observe)
        if self._has_usual_counters:  # no metric needs the levels, and they could change nothing in it
            unit = build_unit(self._counters, simulation.layout.names())
            simulation.event_listeners.append(unit.observe)
        else:
            unit = build_unit(self._counters, counter_names(simulation.layout))
            listen_with_levels(simulation, unit.observe)

        def report(issued: int, blocks: int) -> None:
            done = issued / plan.expected_steps if plan.expected_steps else blocks / len(plan.blocks)
            self._progress(f"timing {trace.kernel.name}", min(done, 1.0))

        def finish() -> _Timed:
            assert simulation.timing
            return _Timed(simulation.timing, read_out(unit, simulation.layout), timeline)

        simulation.progress_listeners.append(report)
        return simulation, finish

    def _sum_up(self, trace: Trace, plan: Plan, timed: _Timed) -> KernelProfile:
        profile = summarise(trace, self._gpu, plan, timed.timing, timed.readout, timed.timeline)
        return replace(profile, start_cycle=timed.timing.start_cycle - self._lead_cycles)

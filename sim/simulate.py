"""From traces to profiles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from cyclestack.models.gpu import Gpu
from cyclestack.sim.carryover import l2_contents, preload_l2
from cyclestack.sim.census import Census, as_table, take_census
from cyclestack.sim.decode import decode
from cyclestack.sim.events import DRAM_READS, DRAM_WRITES
from cyclestack.sim.extrapolation import extrapolate, unsteadiness
from cyclestack.sim.metrics import derive_metrics
from cyclestack.sim.occupancy import occupancy
from cyclestack.sim.plan import Plan
from cyclestack.sim.profile import Coverage, KernelProfile
from cyclestack.sim.recording import Recording
from cyclestack.sim.sampling import sample_launch, whole_launch
from cyclestack.sim.simulation import Observer, Simulation, Timing
from cyclestack.sim.tables import event_table, instruction_table, stack_table, warp_state_table
from cyclestack.traces.coalescing import SECTOR_BYTES
from cyclestack.traces.jit import Array
from cyclestack.traces.trace import Trace

Progress = Callable[[str, float], None]  # what is being done, and the fraction of it that is

BUDGET_STEPS = 4_000_000  # warp instructions timed of a long launch
_WHOLE_UP_TO_BUDGETS = 1.5
_SETTLED = 0.05  # between the halves of the steady window
_NOTABLY_UNTIMED = 0.02


@dataclass(frozen=True)
class _Options:
    gpu: Gpu
    budget_steps: int | None
    observers: Sequence[Observer]
    progress: Progress
    quantum_cycles: int | None


def simulate(
    traces: Iterable[Trace],
    gpu: Gpu,
    *,
    full: bool = False,
    warm: bool = False,
    progress: Progress | None = None,
    observers: Sequence[Observer] = (),
    budget_steps: int = BUDGET_STEPS,
    quantum_cycles: int | None = None,
) -> tuple[KernelProfile, ...]:
    """Time launches one after the other. The first starts with cold caches, and L2 carries over."""
    options = _Options(
        gpu, None if full else budget_steps, observers, progress or (lambda *_: None), quantum_cycles
    )
    profiles = []
    l2: list[Array] = []
    for trace in traces:
        profile, l2 = _simulate_launch(trace, options, l2, warm)
        profiles.append(profile)
    return tuple(profiles)


def _simulate_launch(
    trace: Trace, options: _Options, l2: list[Array], warm: bool
) -> tuple[KernelProfile, list[Array]]:
    gpu, budget_steps = options.gpu, options.budget_steps
    # Both refuse what cannot run, before any time is spent on it.
    occupancy(trace.shape, gpu, trace.kernel.origin)
    pipes = decode(trace.kernel, gpu)["pipe"]
    options.progress(f"counting {trace.kernel.name}", 0.0)
    census = take_census(trace, _WHOLE_UP_TO_BUDGETS * (budget_steps or np.inf))
    plan = _plan(trace, gpu, census, budget_steps)

    def time_launch(
        plan: Plan, l2: list[Array], observers: Sequence[Observer]
    ) -> tuple[KernelProfile, list[Array], float]:
        simulation = Simulation(trace, gpu, plan, options.quantum_cycles)
        preload_l2(simulation.machine, l2)
        for observer in observers:
            observer.attach(simulation)
        simulation.event_listeners.append(
            lambda *_: options.progress(f"timing {trace.kernel.name}", simulation.done_fraction)
        )
        timing = simulation.run()
        profile, whole = _profile(trace, gpu, census, plan, timing, pipes)
        # A shortened launch may fit in L2 where the real one would have flushed it.
        moved_bytes = whole.events[:, [DRAM_READS, DRAM_WRITES]].sum() * SECTOR_BYTES
        flushed = (plan.checkpoints or plan.thinning) and moved_bytes > gpu.l2.size_bytes
        return profile, [] if flushed else l2_contents(simulation.machine), unsteadiness(timing)

    if warm:
        l2 = time_launch(plan, l2, ())[1]
    profile, left, change = time_launch(plan, l2, options.observers)
    if budget_steps and change > _SETTLED and not options.observers and not warm:
        profile, left, _ = time_launch(_plan(trace, gpu, census, 3 * budget_steps), l2, ())
    return profile, left


def _plan(trace: Trace, gpu: Gpu, census: Census, budget_steps: int | None) -> Plan:
    expected_steps = census.steps_per_block * trace.shape.blocks
    if budget_steps is None or expected_steps <= _WHOLE_UP_TO_BUDGETS * budget_steps:
        return whole_launch(trace, gpu, expected_steps)
    return sample_launch(trace, gpu, census, budget_steps)


def _profile(
    trace: Trace, gpu: Gpu, census: Census, plan: Plan, timing: Timing, pipes: Array
) -> tuple[KernelProfile, Recording]:
    blocks, schedulers = trace.shape.blocks, gpu.sm_count * gpu.sm.schedulers
    extrapolated = len(plan.blocks) < blocks or plan.thinning is not None
    whole, counts, notes = timing.final, as_table(timing.counts), list(trace.notes)
    if extrapolated:
        counts = np.round(census.per_block * blocks).astype(np.int64)
        whole = extrapolate(timing, plan, counts[:, 0], pipes, blocks)
        untimed = counts[timing.final.issues == 0, 0].sum() / counts[:, 0].sum()
        if untimed > _NOTABLY_UNTIMED:
            notes.append(
                f"{untimed:.0%} of the warp instructions are in code that was not timed, and have the mean cost"
            )
    pcs = np.array([instruction.pc for instruction in trace.kernel.instructions], np.int64)
    stacks = stack_table(pcs, whole, schedulers)
    busy_cycles = float(stacks["cycles"].sum())
    cycles = ceil(max(whole.cycles, round(busy_cycles, 6))) + gpu.launch.overhead_cycles
    profile = KernelProfile(
        name=trace.kernel.name,
        shape=trace.shape,
        cycles=cycles,
        outside={
            "launch": float(gpu.launch.overhead_cycles),
            "idle": max(cycles - gpu.launch.overhead_cycles - busy_cycles, 0.0),
        },
        metrics=derive_metrics(whole.events.sum(axis=0), cycles, gpu),
        coverage=Coverage(
            timed_sms=plan.portion.sms,
            timed_blocks=len(plan.blocks),
            timed_cycles=int(timing.final.cycles),
            timed_warp_instructions=int(timing.final.issues.sum()),
            counted_blocks=census.blocks if extrapolated else blocks,
            extrapolated=extrapolated,
        ),
        instructions=instruction_table(trace.kernel, counts),
        stacks=stacks,
        warp_states=warp_state_table(pcs, whole),
        events=event_table(pcs, whole),
        notes=tuple(notes),
    )
    return profile, whole

"""From the ledgers of a sampled launch to those of the whole one."""

from dataclasses import replace

import numpy as np

from cyclestack.sim import causes
from cyclestack.sim.events import DRAM_READS, DRAM_WRITES, L2_DIRTIED, PIPE_ISSUES, THREAD_INSTRUCTIONS
from cyclestack.sim.ledger import STATE_BITS
from cyclestack.sim.plan import Plan
from cyclestack.sim.recording import Recording
from cyclestack.sim.records import UNIT
from cyclestack.sim.simulation import Timing
from cyclestack.traces.jit import Array

# A sampler shows these on the instruction after the one that causes them.
_SHOWN_BEHIND = [causes.WAIT, causes.BARRIER, causes.MEMBAR, causes.DRAIN, causes.SLEEPING]


def unsteadiness(timing: Timing) -> float:
    """Give how much the rate of issue differs between the two halves of the steady window."""
    if len(timing.checkpoints) < 3:
        return 0.0
    issued = np.diff([each.issues.sum() for each in timing.checkpoints])
    cycles = np.diff([each.cycles for each in timing.checkpoints])
    if not (issued > 0).all():
        return 0.0
    first, second = cycles / issued
    return float(abs(first - second) / max(first, second))


def extrapolate(
    timing: Timing, plan: Plan, executed: Array, pipes: Array, total_blocks: int, l2_sectors: float
) -> Recording:
    """Give sums over the whole GPU. `executed` holds each instruction's count in the whole launch."""
    timed = _add_missing_waves(timing, plan)
    whole = _scale_to_counts(timed, executed, pipes)
    # The simulated SMs take as much longer as their part of the work has grown.
    growth = _busy_cycles(whole) * plan.stands_for_blocks / total_blocks / _busy_cycles(timed)
    return replace(whole, cycles=timed.cycles * growth, events=_with_write_backs(whole.events, l2_sectors))


def _with_write_backs(events: Array, l2_sectors: float) -> Array:
    """A short run may end before L2 is full. A long one writes back all but its last dirty sectors."""
    dirtied = events[:, L2_DIRTIED]
    brought_in = dirtied.sum() + events[:, DRAM_READS].sum()
    missing = dirtied.sum() * (1 - l2_sectors / max(brought_in, 1)) - events[:, DRAM_WRITES].sum()
    if missing > 0:
        events[:, DRAM_WRITES] += missing * dirtied / dirtied.sum()
    return events


def _busy_cycles(recording: Recording) -> float:
    return float(recording.issues.sum() + recording.stack_units.sum() / UNIT)


def _add_missing_waves(timing: Timing, plan: Plan) -> Recording:
    """Repeat the steady window, so that the start and the tail count once."""
    window = final = timing.final
    if (
        len(timing.checkpoints) > 1
        and timing.checkpoints[-1].issues.sum() > timing.checkpoints[0].issues.sum()
    ):
        window = timing.checkpoints[-1].plus(timing.checkpoints[0], -1)
    missing_steps = (plan.stands_for_blocks / len(plan.blocks) - 1) * final.issues.sum()
    return final.plus(window, missing_steps / window.issues.sum())


def _scale_to_counts(timed: Recording, executed: Array, pipes: Array) -> Recording:
    """Let each instruction cost what it did when timed, as often as the whole launch executes it."""
    issues = timed.issues
    scale = np.divide(executed, issues, out=np.zeros(len(issues)), where=issues > 0)
    behind = np.concatenate([scale[:1], scale[:-1]])
    state_scale = np.repeat(np.where(issues > 0, scale, behind)[:, None], len(causes.REASONS), axis=1)
    state_scale[:, _SHOWN_BEHIND] = behind[:, None]
    warp_states = timed.warp_states * state_scale[:, :, None]
    events = timed.events * scale[:, None]

    # Code that was never timed gets the mean cost of an instruction, with no cause.
    untimed = np.flatnonzero((issues == 0) & (executed > 0))
    mean_units = timed.stack_units.sum() / issues.sum()
    warp_states[untimed, causes.SELECTED, 0] = executed[untimed]
    events[untimed, PIPE_ISSUES + pipes[untimed]] = executed[untimed]
    events[untimed, THREAD_INSTRUCTIONS] = (
        executed[untimed] * timed.events[:, THREAD_INSTRUCTIONS].sum() / issues.sum()
    )
    untimed_keys = (untimed << STATE_BITS | causes.STALLED) << causes.SIGNATURE_BITS
    return replace(
        timed,
        stack_keys=np.concatenate([timed.stack_keys, untimed_keys]),
        stack_units=np.concatenate(
            [timed.stack_units * scale[timed.stack_instructions], executed[untimed] * mean_units]
        ),
        warp_states=warp_states,
        events=events,
    )

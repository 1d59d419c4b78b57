"""Judges samples that have been timed."""

from dataclasses import dataclass

import numpy as np

from cyclestack.models.gpu import Gpu
from cyclestack.sim.engine.simulation import Timing
from cyclestack.sim.memory.other_sms import ALL_LINES
from cyclestack.sim.results.profile import KernelProfile
from cyclestack.sim.sampling.extrapolation import read_shortfall
from cyclestack.sim.sampling.planning import Plan
from cyclestack.sim.widening.doubt import Doubt
from cyclestack.traces.coalescing import SECTOR_BYTES

_FEW_TURNS, _GUESSED_WAIT_ERROR, _LOOPING_WAIT_ERROR = 4, 0.25, 0.15
_GUESSED_JOIN_ERROR = 0.4
_NOTABLE_DRAM_BYTES = 4 << 20
# What two samples miss alike: always, of the time that memory costs, and where blocks are shortened.
_LEAST_MARGIN, _MEMORY_MARGIN, _THINNING_MARGIN = 0.0075, 0.04, 0.01


@dataclass(frozen=True)
class Trial:
    plan: Plan
    profile: KernelProfile
    timing: Timing


def disagreement(trial: Trial, smaller: Trial) -> Doubt:
    """Code that was never timed counts as wholly unknown."""
    ours, theirs = trial.profile, smaller.profile
    executed = ours.instructions["executed"].to_numpy()
    untimed = executed[trial.timing.final.issues == 0].sum() / executed.sum()
    moved, others = _dram_bytes(ours), _dram_bytes(theirs)
    return Doubt(
        abs(theirs.cycles / ours.cycles - 1) + untimed,
        stack_distance(ours, theirs) + untimed,
        abs(moved - others) / max(moved, _NOTABLE_DRAM_BYTES),
    )


def shortfall_of(trial: Trial) -> float:
    return read_shortfall(trial.timing, trial.plan, trial.profile.shape.blocks)


def doubt_from_dram(trial: Trial) -> Doubt:
    """Reads that the sample did not make cost it nothing, which matters as far as DRAM is busy."""
    missing = (1 - 1 / shortfall_of(trial)) * _dram_share(trial.profile)
    return Doubt(missing / 2, missing / 2)


def doubt_from_shared_waits(trial: Trial) -> Doubt:
    """Who waits for whom is a guess. It is a better one in a loop, where blocks fall into step."""
    profile, sharing = trial.profile, trial.plan.sharing
    assert sharing
    rows, shape = sharing.instructions[sharing.wave_rows[len(sharing.wave_rows) // 2]], profile.shape
    for_others = (rows["in_step"] - (ALL_LINES - rows["at_home"])).clip(0) / np.maximum(rows["in_step"], 1)
    is_brief = profile.instructions["executed"] <= _FEW_TURNS * shape.blocks * shape.warps_per_block
    waits = profile.stacks[profile.stacks["component"].str.contains("l2_miss")]
    weights = for_others * np.where(is_brief, _GUESSED_WAIT_ERROR, _LOOPING_WAIT_ERROR)
    guessed = waits["cycles"] @ weights[np.searchsorted(profile.instructions["pc"], waits["pc"])]
    return Doubt(float(guessed / profile.cycles), 0.0)


def doubt_from_joins(trial: Trial, gpu: Gpu) -> Doubt:
    """Which reads join those of other SMs is a guess, which matters as L2 nears its peak."""
    metrics = trial.profile.metrics
    if not (gpu.joins_reads and (served := metrics.get("lts__t_sectors.sum"))):
        return Doubt(0.0, 0.0)
    asked = metrics["l1tex__t_sectors.sum"] * (1 - metrics["l1tex__t_sector_hit_rate.pct"] / 100)
    busy = served * SECTOR_BYTES / trial.profile.cycles / gpu.l2.peak_bytes_per_cycle
    return Doubt(_GUESSED_JOIN_ERROR * (1 - served / max(asked, served)) * busy**2, 0.0)


def _dram_share(profile: KernelProfile) -> float:
    return profile.metrics.get("dram__throughput.avg.pct_of_peak_sustained_elapsed", 0) / 100


def _dram_bytes(profile: KernelProfile) -> float:
    return sum(profile.metrics.get(f"dram__bytes_{way}.sum", 0) for way in ("read", "write"))


def stack_distance(one: KernelProfile, other: KernelProfile) -> float:
    """Give half the L1 distance between their stacks by instruction and component, each normalised."""
    first, second = (each.stacks.groupby(["pc", "component"])["cycles"].sum() for each in (one, other))
    return float((first / first.sum()).sub(second / second.sum(), fill_value=0).abs().sum() / 2)


def margin_of(trial: Trial, doubt: Doubt) -> float:
    stacks = trial.profile.stacks
    waiting = stacks["cycles"][stacks["component"].str.contains("l1_miss|atomic|queue_full")].sum()
    on_memory = max(waiting / stacks["cycles"].sum(), _dram_share(trial.profile))
    unseen = _LEAST_MARGIN + _MEMORY_MARGIN * on_memory + _THINNING_MARGIN * bool(trial.plan.thinning)
    return round(float(unseen + doubt.cycles / 2), 4)

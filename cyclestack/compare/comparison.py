"""A simulated launch beside its measurement."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cyclestack.base.errors import InputError
from cyclestack.blame.stacks import measured_stacks
from cyclestack.isa.analysis.ordering import ordering_of
from cyclestack.measurements.matching import first_difference, matching_kernel
from cyclestack.measurements.measurement import CLOCK, CYCLES, DURATION, SM_COUNT, Measurement
from cyclestack.measurements.reasons import UNKNOWN_REASON
from cyclestack.measurements.table_error import sampling_noise, shares, table_error, totals
from cyclestack.models.gpu import Gpu
from cyclestack.sim.results.profile import KernelProfile
from cyclestack.traces.counts import COUNT_NAMES

_COUNT_TOLERANCE = 0.02  # sampled launches extrapolate their counts
_CLOCK_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class KernelComparison:
    """Every table has `measured` and `simulated` columns, and the largest disagreement first."""

    name: str
    measured_device: str | None
    simulated_gpu: str
    measured_cycles: float | None
    measured_duration_ns: float | None
    simulated_cycles: int
    simulated_range: tuple[int, int] | None
    samples: int
    # Fractions, of those that the measurement allows: cycles (signed), each per-instruction count,
    # stall_table, not_issued_table, stall_reasons, stack_table.
    errors: dict[str, float]
    noise: dict[str, float]  # the table errors that sampling would cause if the simulation were exact
    counters: pd.DataFrame  # metric, error (relative; for a percentage, its points over 100)
    counts: pd.DataFrame  # pc, text, count: only those that differ
    reasons: pd.DataFrame  # reason; shares of all samples
    stalls: pd.DataFrame  # pc, text, reason; shares of all samples
    stacks: pd.DataFrame  # pc, text, component; shares of the schedulers' busy time
    warnings: tuple[str, ...]  # caveats of the comparison
    notes: tuple[str, ...]  # and of the simulation


def compare_launch(simulated: KernelProfile, gpu: Gpu, measurement: Measurement) -> KernelComparison:
    measurement = _with_simulated_code(measurement, simulated)
    errors: dict[str, float] = {}
    if measurement.cycles:
        errors["cycles"] = simulated.cycles / measurement.cycles - 1
    counts = _count_tables(simulated, measurement)
    errors |= {name: _count_distance(*pair) for name, pair in counts.items()}

    tables = _stall_tables(simulated, measurement)
    noise = {name: sampling_noise(ours, int(real.sum())) for name, (real, ours) in tables.items()}
    warnings = [*_launch_warnings(simulated, measurement, counts), *_gpu_warnings(gpu, measurement)]
    if simulated.start_cycle and not gpu.launch.isolated and CYCLES in measurement.metrics:
        warnings.append(
            "it found L2 as earlier launches had left it, but ncu empties it by default; simulate with "
            "--gpu set to the report, or with --set launch.isolated=true"
        )
    components = []
    if not measurement.samples.empty:
        stacks = measured_stacks(measurement)
        warnings += stacks.notes
        tables["stack_table"] = _by_state(stacks.stacks, "share"), _by_state(simulated.stacks, "cycles")
        keys = ["pc", "component"]
        components = [
            shares(totals(stacks.stacks, keys, "share")),
            shares(totals(simulated.stacks, keys, "cycles")),
        ]
    errors |= {name: table_error(*pair) for name, pair in tables.items()}

    texts = dict(zip(simulated.instructions["pc"], simulated.instructions["text"], strict=True))

    def shown(name: str, *keys: str) -> pd.DataFrame:
        pair = [shares(each) for each in tables[name]] if name in tables else []
        return _side_by_side(pair, keys, texts)

    return KernelComparison(
        name=simulated.name,
        measured_device=measurement.device,
        simulated_gpu=gpu.name,
        measured_cycles=measurement.cycles,
        measured_duration_ns=measurement.duration_ns,
        simulated_cycles=simulated.cycles,
        simulated_range=simulated.cycles_range,
        samples=int(measurement.samples["samples"].sum()),
        errors=errors,
        noise=noise,
        counters=_counters(simulated, gpu, measurement),
        counts=_differing_counts(counts, texts),
        reasons=shown("stall_reasons", "reason"),
        stalls=shown("stall_table", "pc", "reason"),
        stacks=_by_disagreeing_instruction(_side_by_side(components, ("pc", "component"), texts)),
        warnings=tuple(warnings),
        notes=simulated.notes,
    )


_Pair = tuple["pd.Series[float]", "pd.Series[float]"]  # measured, simulated


def code_difference(simulated: KernelProfile, measurement: Measurement) -> str | None:
    """Say how the measured code differs from the simulated, if it is known to."""
    ours = simulated.instructions["text"].tolist()
    if measurement.kernel is None:
        stray = set(measurement.samples["pc"]) - set(simulated.instructions["pc"])
        return f"it has samples at {min(stray):#x}, outside the simulated code" if stray else None
    theirs = [instruction.text for instruction in measurement.kernel.instructions]
    index = first_difference(ours, theirs)
    if index is None:
        return None
    real, other = (f"`{texts[index]}`" if index < len(texts) else "its end" for texts in (theirs, ours))
    return f"instruction {index + 1} is {real}, where the simulated code has {other}"


def _with_simulated_code(measurement: Measurement, simulated: KernelProfile) -> Measurement:
    """A dump has no code and a source page no control bits. The simulation has both."""
    if difference := code_difference(simulated, measurement):
        raise InputError(
            f"{measurement.origin}: not the {simulated.name} that was simulated: {difference}; "
            "simulate the profiled code itself, or give only the raw page to compare totals"
        )
    measured = measurement.kernel.instructions if measurement.kernel else ()
    if measurement.samples.empty or (measured and measured[0].control):
        return measurement
    kernel = replace(simulated.code, origin=measurement.origin)
    return replace(measurement, kernel=matching_kernel(measurement.kernel or kernel, [kernel]))


def _count_tables(simulated: KernelProfile, measurement: Measurement) -> dict[str, _Pair]:
    return {
        name: (totals(measurement.counts, ["pc"], name), totals(simulated.instructions, ["pc"], name))
        for name in COUNT_NAMES
        if name in measurement.counts and measurement.counts[name].any()
    }


def _count_distance(real: "pd.Series[float]", ours: "pd.Series[float]") -> float:
    return float(real.sub(ours, fill_value=0).abs().sum() / max(real.sum(), 1))


def _stall_tables(simulated: KernelProfile, measurement: Measurement) -> dict[str, _Pair]:
    samples, states = measurement.samples, simulated.warp_states
    layouts = {
        "stall_table": (["pc", "reason"], "samples", "warp_cycles"),
        "not_issued_table": (["pc", "reason"], "not_issued", "not_issued"),
        "stall_reasons": (["reason"], "samples", "warp_cycles"),
    }
    if (samples["reason"] == UNKNOWN_REASON).any():
        states = states.assign(reason=UNKNOWN_REASON)
        del layouts["stall_reasons"]
    return {
        name: (totals(samples, keys, real), totals(states, keys, ours))
        for name, (keys, real, ours) in layouts.items()
        if samples[real].any()
    }


def _by_state(stacks: pd.DataFrame, amount: str) -> "pd.Series[float]":
    """Samples do not show cache misses, so stacks are compared without their events."""
    states = [component.partition(":")[0] for component in stacks["component"]]
    return totals(stacks.assign(state=states), ["pc", "state"], amount)


def _side_by_side(
    pair: "list[pd.Series[float]]", keys: tuple[str, ...], texts: dict[int, str]
) -> pd.DataFrame:
    real, ours = (each.to_dict() for each in pair) if pair else ({}, {})
    rows = [
        (*(key if isinstance(key, tuple) else (key,)), real.get(key, 0.0), ours.get(key, 0.0))
        for key in real | ours
        if real.get(key) or ours.get(key)
    ]
    rows.sort(key=lambda row: -abs(row[-1] - row[-2]))
    table = pd.DataFrame(rows, columns=[*keys, "measured", "simulated"])
    if "pc" in keys:
        table.insert(1, "text", [texts.get(pc, "") for pc in table["pc"]])
    return table


def _by_disagreeing_instruction(stacks: pd.DataFrame) -> pd.DataFrame:
    gaps = (stacks["measured"] - stacks["simulated"]).groupby(stacks["pc"]).transform("sum").abs()
    return stacks.assign(gap=-gaps).sort_values(["gap", "pc"], ignore_index=True).drop(columns="gap")


def _differing_counts(counts: dict[str, _Pair], texts: dict[int, str]) -> pd.DataFrame:
    pair = [
        pd.concat({name: each[side] for name, each in counts.items()}).swaplevel()
        for side in (0, 1)
        if counts
    ]
    table = _side_by_side(pair, ("pc", "count"), texts)
    return table[table["measured"] != table["simulated"]].reset_index(drop=True)


def _counters(simulated: KernelProfile, gpu: Gpu, measurement: Measurement) -> pd.DataFrame:
    ours = {DURATION: simulated.cycles * 1e3 / gpu.clock_mhz, **simulated.metrics, CYCLES: simulated.cycles}
    real = {**measurement.metrics, DURATION: measurement.duration_ns}
    rows = []
    for name, value in ours.items():
        if (measured := real.get(name)) is not None:
            scale = 100 if ".pct" in name else measured
            error = (value - measured) / scale if scale else (np.nan if value else 0.0)
            rows.append((name, measured, float(value), error))
    table = pd.DataFrame(rows, columns=["metric", "measured", "simulated", "error"]).astype({"error": float})
    return table.sort_values("error", key=abs, ascending=False, kind="stable", ignore_index=True)


def _launch_warnings(
    simulated: KernelProfile, measurement: Measurement, counts: dict[str, _Pair]
) -> list[str]:
    warnings = [
        f"the measured {level} is {list(real)} and the simulated one {list(ours)}; correct the launch file"
        for level in ("grid", "block")
        if (real := getattr(measurement, level)) and real != (ours := getattr(simulated.shape, level))
    ]
    if (error := _count_error(simulated, measurement, counts)) > _COUNT_TOLERANCE:
        warnings.append(
            f"executed counts differ by {error:.1%}, so the launch file's arguments or data are not those of "
            "the measured run; correct them before trusting the other figures"
        )
    return warnings


def _count_error(simulated: KernelProfile, measurement: Measurement, counts: dict[str, _Pair]) -> float:
    """How often a wait is retried tells nothing of the arguments."""
    code = simulated.code.instructions
    retried = [code[position].pc for loop in ordering_of(simulated.code).loops for position in loop.retried]
    if "executed" in counts:
        return _count_distance(*(each.drop(retried, errors="ignore") for each in counts["executed"]))
    total = measurement.metrics.get("smsp__inst_executed.sum")
    return abs(simulated.warp_instructions / total - 1) if total and not retried else 0.0


def _gpu_warnings(gpu: Gpu, measurement: Measurement) -> list[str]:
    clock_mhz = measurement.metrics.get(CLOCK, 0) / 1e6
    facts = (
        ("architecture", measurement.sm_version, gpu.sm_version, 0.0),
        ("SM count", measurement.metrics.get(SM_COUNT), gpu.sm_count, 0.0),
        ("clock in MHz", clock_mhz, gpu.clock_mhz, _CLOCK_TOLERANCE),
    )
    differences = [
        f"{fact} ({real:.0f} measured, {ours:.0f} simulated)"
        for fact, real, ours, tolerance in facts
        if real and abs(ours / real - 1) > tolerance
    ]
    if not differences:
        return []
    return [
        f"the GPUs differ in {', '.join(differences)}; simulate with --gpu set to the report or its raw page"
    ]

"""Ceilings, and a kernel's place under them.

Bytes are 32-byte sectors looked up in L1, looked up in L2, and moved to or from DRAM. Shared memory counts
only on the instruction roofline, where a wavefront weighs four transactions.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from cyclestack.base.errors import InputError
from cyclestack.isa.analysis.arithmetic import lane_flops
from cyclestack.isa.code.program import Instruction
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.isa.sass.instructions import parse_instruction
from cyclestack.measurements.measurement import Measurement
from cyclestack.models.gpu import Gpu
from cyclestack.sim.ledger.events import EVENTS, MACS_PER_COUNT, TENSOR_MACS
from cyclestack.sim.results.profile import KernelProfile
from cyclestack.traces.coalescing import SECTOR_BYTES
from cyclestack.traces.trace import WARP_LANES

_FLOATING_TCGEN05 = ("UTCHMMA", "UTCQMMA", "UTCOMMA")
_TCGEN05_FLOPS = re.compile(r"sm__ops_path_tensor_op_utc[hqo]mma_src_\w+_sparsity_(on|off)\.sum")

LEVELS = ("l1", "l2", "dram")
_TRANSACTIONS_PER_WAVEFRONT = LINE_BYTES // SECTOR_BYTES


@dataclass(frozen=True, eq=False)
class Ceilings:
    name: str  # of the GPU, or of the type of core
    kind: str  # "nominal", "simulated" or "measured"
    gflop_per_s: Mapping[str, float]  # by precision
    gb_per_s: Mapping[str, float]  # by level of memory, the nearest first
    warp_gips: float | None = None  # billions of warp instructions a second; a CPU has none
    # What they were read from: sweep, roof, working_set_bytes, flop_per_byte, gflop_per_s, gb_per_s.
    sweep: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RooflinePoint:
    """One launch. A level that was not measured is missing from `bytes`."""

    name: str
    kind: str  # "simulated" or "measured"
    duration_ns: float
    flops: Mapping[str, float]  # by precision; empty for a kernel with no FLOPs
    bytes: Mapping[str, float]  # by level
    warp_instructions: float
    lane_instructions: float  # with a true guard
    shared_wavefronts: float

    @property
    def gflop_per_s(self) -> float:
        return sum(self.flops.values()) / self.duration_ns

    @property
    def flop_per_byte(self) -> dict[str, float]:
        flops = sum(self.flops.values())
        return {level: flops / moved for level, moved in self.bytes.items() if moved and flops}

    @property
    def warp_gips(self) -> float:
        return self.warp_instructions / self.duration_ns

    @property
    def lane_gips(self) -> float:
        """In full warps. The gap to `warp_gips` is what divergence and predication lose."""
        return self.lane_instructions / WARP_LANES / self.duration_ns

    @property
    def transactions(self) -> dict[str, float]:
        shared = {"l1": _TRANSACTIONS_PER_WAVEFRONT * self.shared_wavefronts}
        return {level: moved / SECTOR_BYTES + shared.get(level, 0) for level, moved in self.bytes.items()}

    @property
    def instructions_per_transaction(self) -> dict[str, float]:
        full_warps = self.lane_instructions / WARP_LANES
        return {level: full_warps / count for level, count in self.transactions.items() if count}


@dataclass(frozen=True, eq=False)
class Roofline:
    ceilings: tuple[Ceilings, ...]  # one for a GPU, and one for each type of core of the host
    points: tuple[RooflinePoint, ...] = ()
    limits: tuple[str, ...] = ()  # what bounds each point, in words
    notes: tuple[str, ...] = ()  # the caveats of the launches behind the points


def ceilings_of_sweep(
    name: str, kind: str, sweep: pd.DataFrame, warp_gips: float | None, notes: tuple[str, ...]
) -> Ceilings:
    """A ceiling is the best rate of the points that aim at it."""

    def best(which: str, rate: str) -> dict[str, float]:
        rates = sweep[sweep["sweep"] == which].groupby("roof", sort=False)[rate].max()
        return {str(roof): float(each) for roof, each in rates.items()}

    compute, memory = best("intensity", "gflop_per_s"), best("working set", "gb_per_s")
    return Ceilings(name, kind, compute, memory, warp_gips, sweep, notes)


def nominal_ceilings(gpu: Gpu) -> Ceilings:
    """Give the peaks that the description implies, with no sweep."""
    sm_ghz, pipes, l2 = gpu.sm_count * gpu.clock_mhz / 1000, gpu.pipes, gpu.l2
    macs = {"fp64": pipes.fp64_lanes, "fp32": pipes.fma_lanes, "fp16": 2 * pipes.fp16_lanes}
    slices = l2.peak_bytes_per_cycle * gpu.clock_mhz / 1000
    return Ceilings(
        gpu.name,
        "nominal",
        {name: 2 * each * sm_ghz for name, each in (macs | {"tensor": pipes.tensor_macs}).items() if each},
        {
            "l1": LINE_BYTES / gpu.lsu.wavefront_cycles * sm_ghz,
            "l2": min(slices, gpu.l1.reply_bytes_per_cycle * sm_ghz),
            "dram": gpu.dram.peak_bytes_per_ns,
        },
        gpu.sm.schedulers * sm_ghz,
    )


def simulated_point(kernel: KernelProfile, gpu: Gpu) -> RooflinePoint:
    table = kernel.instructions
    code = [parse_instruction(text) for text in table["text"].tolist()]
    flops = 0.0
    if any(are_tcgen05 := [each.opcode in _FLOATING_TCGEN05 for each in code]):
        events = kernel.events[kernel.events["event"] == EVENTS[TENSOR_MACS].name]
        flops = 2 * MACS_PER_COUNT * float(events["count"][events["pc"].isin(table["pc"][are_tcgen05])].sum())
    duration_ns = kernel.cycles * 1000 / gpu.clock_mhz
    return _point(kernel.name, "simulated", duration_ns, code, table, kernel.metrics, flops)


def measured_point(measurement: Measurement) -> RooflinePoint:
    if measurement.kernel is None or not {"executed", "predicated_on"} <= set(measurement.counts):
        raise InputError(
            f"{measurement.origin}: lacks the code or the counts per instruction, which give the FLOPs; "
            "profile with ncu --set full, and give the report, or its source page and its raw page"
        )
    if not measurement.duration_ns:
        raise InputError(f"{measurement.origin}: does not tell the kernel's time; add the raw page")
    code = measurement.kernel.instructions
    table = measurement.counts.set_index("pc").reindex([each.pc for each in code], fill_value=0)
    metrics = measurement.metrics
    counted = [count for name, count in metrics.items() if _TCGEN05_FLOPS.fullmatch(name)]
    if not counted and table["executed"][[each.opcode in _FLOATING_TCGEN05 for each in code]].any():
        raise InputError(
            f"{measurement.origin}: lacks sm__ops_path_tensor_*, which give the FLOPs of tcgen05; profile "
            "with ncu --set full"
        )
    return _point(measurement.name, "measured", measurement.duration_ns, code, table, metrics, sum(counted))


def _point(
    name: str,
    kind: str,
    duration_ns: float,
    code: Sequence[Instruction],
    counts: pd.DataFrame,
    metrics: Mapping[str, float],
    tcgen05_flops: float,
) -> RooflinePoint:
    """The code does not tell the FLOPs of tcgen05, whose shapes are in registers."""
    flops: Counter[str] = Counter({"tensor": round(tcgen05_flops)})
    for instruction, lanes in zip(code, counts["predicated_on"].tolist(), strict=True):
        if lanes and (work := lane_flops(instruction)):
            flops[work[0]] += work[1] * lanes
    totals = {
        column: float(counts[column].sum())
        for column in ("executed", "predicated_on", "global_sectors", "shared_wavefronts")
        if column in counts
    }
    sectors = {
        "l1": metrics.get("l1tex__t_sectors.sum", totals.get("global_sectors")),
        "l2": metrics.get("lts__t_sectors.sum"),
    }
    moved = {level: SECTOR_BYTES * count for level, count in sectors.items() if count is not None}
    for stem in ("dram__bytes_", "dram__bytes_op_"):  # Blackwell's profiles use the second
        if f"{stem}read.sum" in metrics and f"{stem}write.sum" in metrics:
            moved["dram"] = metrics[f"{stem}read.sum"] + metrics[f"{stem}write.sum"]
    wavefronts = totals.get("shared_wavefronts", 0.0)
    return RooflinePoint(
        name, kind, duration_ns, dict(+flops), moved, totals["executed"], totals["predicated_on"], wavefronts
    )


def roof_shares(point: RooflinePoint, ceilings: Ceilings) -> dict[str, float]:
    """Give the part of each ceiling that the launch reaches, the fullest first."""
    amounts = {
        **point.flops,
        **{level: SECTOR_BYTES * count for level, count in point.transactions.items()},
        "issue": point.warp_instructions,
    }
    roofs = {**ceilings.gflop_per_s, **ceilings.gb_per_s, "issue": ceilings.warp_gips}
    shares = {
        name: amount / point.duration_ns / roof
        for name, amount in amounts.items()
        if (roof := roofs.get(name))
    }
    return dict(sorted(shares.items(), key=lambda each: -each[1]))


def roof_label(name: str) -> str:
    return name if name in ("tensor", "issue") else name.upper()

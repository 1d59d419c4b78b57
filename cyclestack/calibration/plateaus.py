"""Latency and bandwidth plateaus in the result files of RRZE-HPC's gpu-benches, as cases to fit.

Our own microbenchmarks stand in for theirs. Caches are shrunk where a working set must outgrow them,
which changes neither a latency nor a rate and keeps the simulation short.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from math import log
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np

from cyclestack.base.files import read_text
from cyclestack.calibration.cases import Outcome
from cyclestack.calibration.parameters import Needs
from cyclestack.isa.code.architectures import OLDEST_SM_OF_CUDA_13
from cyclestack.isa.code.program import Program
from cyclestack.isa.reader import read_program
from cyclestack.measure.suite.benchmarks import (
    KIB,
    MIB,
    Benchmark,
    cache_bandwidth,
    dram_bandwidth,
    pointer_chase,
)
from cyclestack.models.gpu import Gpu
from cyclestack.sim.device import simulate
from cyclestack.sim.launcher import Settings
from cyclestack.traces.emulator import emulate
from cyclestack.traces.launch import make_launch

_WEIGHT = 2.0  # a plateau isolates one mechanism, so it says more than a kernel does
_SM_DIVISOR = 4  # bandwidth is simulated on this fraction of the GPU

_Plateau = tuple[float, Callable[[Gpu], float], list[Needs]]  # measured, probe, needs


@dataclass(frozen=True)
class Board:
    family: str
    sm_count: int
    clock_mhz: int
    l2_mib: int
    l2_slices: int
    bus_bits: int
    dram_mhz: int

    def describe(self, gpu: Gpu, l2_bytes: int, divisor: int = 1) -> Gpu:
        """Give this board, or a fraction of it, with `gpu`'s parameters."""
        channels = gpu.dram.channels * self.bus_bits / gpu.dram.bus_bits
        return gpu.override(
            {
                "sm_version": max(gpu.sm_version, OLDEST_SM_OF_CUDA_13),
                "sm_count": round(self.sm_count / divisor),
                "clock_mhz": self.clock_mhz,
                "launch.block_interval_cycles": gpu.launch.block_interval_cycles * divisor,
                "l2.size_bytes": l2_bytes,
                "l2.slices": self.l2_slices // divisor,
                "dram.bus_bits": self.bus_bits // divisor,
                "dram.channels": round(channels / divisor),
                "dram.clock_mhz": self.dram_mhz,
            }
        )

    def gb_per_s(self, parts: int, cycles_per_byte: float) -> float:
        """Give the whole board's rate, from that of one of its equal parts."""
        return parts * self.clock_mhz / 1000 / cycles_per_byte


# From NVIDIA's specifications, at the clocks that the files report.
BOARDS = {
    "v100": Board("v100", 80, 1380, 6, 64, 4096, 877),
    "a100_80": Board("a100", 108, 1410, 40, 80, 5120, 1593),
    "a40": Board("rtx3080", 84, 1740, 6, 48, 384, 7251),
    "l40": Board("rtx4090", 142, 2490, 96, 48, 384, 9001),
    "gh200": Board("h100", 132, 1980, 60, 96, 6144, 2619),
    "h200": Board("h100", 132, 1980, 60, 96, 6016, 3201),
}


@dataclass(frozen=True)
class PlateauCase:
    name: str
    family: str
    measured: float  # cycles a load, or GB/s
    probe: Callable[[Gpu], float]
    needs: frozenset[Needs]

    def simulate(self, gpu: Gpu) -> Outcome:
        ratio = self.probe(gpu) / self.measured
        return Outcome(np.array([_WEIGHT * log(ratio)]), {"plateau": ratio - 1}, self.needs)


def plateau_cases(folder: Path) -> Iterator[PlateauCase]:
    for name, board in BOARDS.items():
        for what, (measured, probe, needs) in _plateaus(folder, name, board).items():
            yield PlateauCase(f"{name} {what}", board.family, measured, probe, frozenset(needs))


def _plateaus(folder: Path, name: str, board: Board) -> Mapping[str, _Plateau]:
    l2_kib, traffic = board.l2_mib * KIB, Needs.GLOBAL_TRAFFIC
    in_l1, in_l2, in_dram = (8, 48), (1024, l2_kib / 3), (4 * l2_kib, np.inf)
    found: dict[str, _Plateau] = {}

    def level(rows: list[list[float]], size_column: int, column: int, kib: tuple[float, float]) -> float:
        return median(row[column] for row in rows if kib[0] <= row[size_column] <= kib[1])

    if rows := _rows(folder / f"latency_{name}.txt", r"([\d.]+)"):
        for what, kib, sizes, needs in (
            ("L1", in_l1, (16 * KIB, 4 * MIB), []),
            ("L2", in_l2, (768 * KIB, 4 * MIB), [traffic]),
            ("DRAM", in_dram, (2 * MIB, 256 * KIB), [traffic]),
        ):
            found[f"{what} latency"] = level(rows, 2, 4, kib), partial(_latency, board, *sizes), needs
    if rows := _rows(folder / f"l1-bandwidth_{name}.txt", r"([\d.]+) (?:kB|GB/s)"):
        found["L1 bandwidth"] = level(rows, 0, 1, in_l1), partial(_l1_rate, board), []
        found["L2 bandwidth"] = level(rows, 0, 1, in_l2), partial(_l2_rate, board), [traffic]
    if rows := _rows(folder / f"l2-bandwidth_{name}.txt", r"([\d.]+) (?:kB|GB/s)"):
        found["L2 bandwidth"] = level(rows, 1, 2, (4096, l2_kib / 3)), partial(_l2_rate, board), [traffic]
    if rows := _rows(folder / f"dram-bandwidth_{name}.txt", r"(?<=[: ]) +(\d+)(?= |$)(?!.*GB/s)"):
        # The columns are init, read, scale and triad. With 8 bytes a thread, read and scale can be bound
        # by latency, so the triad stands for traffic in both directions.
        init, triad = (max(row[column] for row in rows) for column in (0, 3))
        found["DRAM write bandwidth"] = init, partial(_dram_rate, board, "write"), [Needs.DRAM_TRAFFIC]
        found["DRAM mixed bandwidth"] = triad, partial(_dram_rate, board, "triad"), [Needs.DRAM_TRAFFIC]
    return found


def _rows(path: Path, number: str) -> list[list[float]]:
    lines = read_text(path).splitlines() if path.exists() else []
    rows = [re.findall(number, line) for line in lines if re.match(r"\s*\d", line)]
    return [[float(cell) for cell in row] for row in rows if len(row) > 1]


@cache
def _program(source: Path, sm: int) -> Program:
    return read_program(source, sm=sm)


def _cycles_per_unit(short: Benchmark, long: Benchmark, gpu: Gpu) -> float:
    """The difference between two lengths leaves out the launch and the filling of caches."""

    def cycles(benchmark: Benchmark) -> int:
        traces = emulate(_program(benchmark.source, gpu.sm_version), [make_launch(benchmark.launch)])
        return simulate(traces, gpu, Settings(budget_steps=None))[0].cycles

    return (cycles(long) - cycles(short)) / (long.work - short.work)


def _latency(board: Board, working_set_bytes: int, l2_bytes: int, gpu: Gpu) -> float:
    short, long = (pointer_chase(working_set_bytes, loads) for loads in (128, 640))
    return _cycles_per_unit(short, long, board.describe(gpu, l2_bytes).override({"sm_count": 1}))


def _l1_rate(board: Board, gpu: Gpu) -> float:
    one_sm = board.describe(gpu, 4 * MIB, _SM_DIVISOR).override({"sm_count": 1})
    short, long = (cache_bandwidth("l1", 16 * KIB, 1, rounds) for rounds in (64, 192))
    return board.gb_per_s(board.sm_count, _cycles_per_unit(short, long, one_sm))


def _l2_rate(board: Board, gpu: Gpu) -> float:
    # The measured blocks are out of step. Ours are in step on a small set, where their reads would join.
    part = board.describe(gpu, 4 * MIB, _SM_DIVISOR).override({"tma.joining_sms": 1})
    short, long = (cache_bandwidth("l2", 768 * KIB, part.sm_count, rounds) for rounds in (8, 24))
    return board.gb_per_s(_SM_DIVISOR, _cycles_per_unit(short, long, part))


def _dram_rate(board: Board, kind: Literal["write", "triad"], gpu: Gpu) -> float:
    stream_bytes = 3 * MIB if kind == "write" else 3 * MIB // 2
    short, long = (dram_bandwidth(kind, times * stream_bytes) for times in (1, 3))
    return board.gb_per_s(_SM_DIVISOR, _cycles_per_unit(short, long, board.describe(gpu, MIB, _SM_DIVISOR)))

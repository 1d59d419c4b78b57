"""A GPU's ceilings, as the best rates in a sweep of intensity and a sweep of working set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cyclestack.isa.binary.compiler import compile_cuda
from cyclestack.isa.binary.toolkit import scratch_folder
from cyclestack.measure.suite.benches import Bench
from cyclestack.measure.suite.benchmarks import (
    KIB,
    MIB,
    Benchmark,
    cache_bandwidth,
    dram_bandwidth,
    pipe_throughput,
)
from cyclestack.models.gpu import Gpu
from cyclestack.roofline.model import Ceilings, ceilings_of_sweep

_SOURCE = Path(__file__).with_name("roofline.cu")
_THREADS = 256
_STEPS_PER_WARP = 3200
_CHAINS = {"fp32": (0, 8, 32, 128, 384), "fp64": (0, 32), "fp16": (0, 32)}
_PEAK_PIPES, _PEAK_ROUNDS = {"fp64": "fp64", "fp32": "fma", "fp16": "fp16"}, 48
# For each precision: the launch file's type, the bytes of a value, and the numbers in it.
_VALUES = {"fp64": ("f64", 8, 1), "fp32": ("f32", 4, 1), "fp16": ("f16", 4, 2)}
_TENSOR_ROUNDS, _TENSOR_FLOPS_PER_ROUND = 256, 8 * 2 * 16 * 8 * 16  # of a warp, as in roofline.cu
_OLDEST_TENSOR_SM = 75  # Volta's matrix instruction has another shape


@dataclass(frozen=True)
class Probe:
    """One point of a sweep. Its FLOPs and bytes are closed forms, not counted."""

    roof: str
    benchmark: Benchmark
    flops: int
    moved_bytes: int
    working_set_bytes: int


def _one_wave(gpu: Gpu) -> int:
    return gpu.sm_count * max(gpu.sm.max_warps * 32 // _THREADS, 1)


def intensity_probe(gpu: Gpu, precision: str, chain: int, pairs: int | None = None) -> Probe:
    """Stream from DRAM with `chain` multiply-adds for each pair: in FP32, (1 + chain) / 4 FLOP/byte."""
    element, value_bytes, numbers = _VALUES[precision]
    threads = _one_wave(gpu) * _THREADS
    # Short chains need a working set well beyond L2. Long ones stay short enough to be timed to their end.
    beyond_l2 = max(-(-gpu.l2.size_bytes // (threads * value_bytes)), 64)
    pairs = pairs or 2 * min(beyond_l2, max(_STEPS_PER_WARP // (2 * chain + 16), 4))
    inputs = {"type": f"{element}*", "count": threads * pairs * numbers, "fill": "constant", "value": 0.7}
    args = [
        {"name": "left", **inputs},
        {"name": "right", **inputs},
        {"name": "out", "type": f"{element}*", "count": threads * numbers},
        {"name": "pairs", "type": "u32", "value": pairs},
    ]
    name, flops = f"{precision}_{chain}", threads * pairs * numbers * (2 + 2 * chain)
    launch = {"kernel": name, "grid": [_one_wave(gpu)], "block": [_THREADS], "args": args}
    read_bytes = 2 * threads * pairs * value_bytes
    return Probe(precision, Benchmark(name, _SOURCE, launch, flops, "FLOP"), flops, read_bytes, read_bytes)


def tensor_probe(gpu: Gpu, rounds: int = _TENSOR_ROUNDS) -> Probe:
    threads = _one_wave(gpu) * _THREADS
    args = [
        {"name": "out", "type": "u32*", "count": threads},
        {"name": "seed", "type": "u32", "value": 0},
        {"name": "rounds", "type": "u32", "value": rounds},
    ]
    launch = {"kernel": "tensor", "grid": [_one_wave(gpu)], "block": [_THREADS], "args": args}
    flops = threads // 32 * rounds * _TENSOR_FLOPS_PER_ROUND
    return Probe(
        "tensor", Benchmark("tensor", _SOURCE, launch, flops, "FLOP"), flops, 4 * threads, 4 * threads
    )


def _peak_probes(gpu: Gpu) -> Iterator[Probe]:
    """The sweep's far end: operands stay in registers, and are shared so that no bank holds a pipe up."""
    for precision, pipe in _PEAK_PIPES.items():
        benchmark = pipe_throughput(pipe, gpu.sm_count, _PEAK_ROUNDS)
        flops, written_bytes = benchmark.work * 32 * 2 * _VALUES[precision][2], 4 * 1024 * gpu.sm_count
        yield Probe(precision, benchmark, flops, written_bytes, written_bytes)


def compile_sweep(chains: Mapping[str, Sequence[int]], sm: int) -> bytes:
    kernels = "".join(f"SWEEP({precision}, {n})\n" for precision, each in chains.items() for n in each)
    with scratch_folder() as folder:
        (folder / "sweep.cu").write_text(f'#include "{_SOURCE.name}"\n{kernels}', encoding="utf-8")
        return compile_cuda(folder / "sweep.cu", sm, include_dirs=[_SOURCE.parent])


def _working_set_probes(gpu: Gpu) -> Iterator[Probe]:
    l2_bytes = gpu.l2.size_bytes
    for size in (4 * KIB, 16 * KIB):
        benchmark = cache_bandwidth("l1", size, gpu.sm_count, rounds=1024)
        yield Probe("l1", benchmark, 0, benchmark.work, size)
    # Reads of a small set would join on their way, and then are no traffic of L2's.
    for size in (l2_bytes // part for part in ((4,) if gpu.joins_reads else (32, 8, 4))):
        benchmark = cache_bandwidth("l2", size, gpu.sm_count, rounds=512)
        yield Probe("l2", benchmark, 0, benchmark.work, size)
    for size in (max(4 * l2_bytes, 64 * MIB), max(8 * l2_bytes, 256 * MIB)):
        benchmark = dram_bandwidth("read", size)
        yield Probe("dram", benchmark, 0, benchmark.work, size)


def run_probes(bench: Bench, image: bytes, probes: Sequence[Probe], sweep: str) -> pd.DataFrame:
    durations_ns = bench.durations_ns(image, [each.benchmark for each in probes])
    return pd.DataFrame(
        {
            "sweep": sweep,
            "roof": probe.roof,
            "working_set_bytes": probe.working_set_bytes,
            "flop_per_byte": probe.flops / probe.moved_bytes,
            "gflop_per_s": probe.flops / duration_ns,
            "gb_per_s": probe.moved_bytes / duration_ns,
        }
        for probe, duration_ns in zip(probes, durations_ns, strict=True)
    )


def sweep_ceilings(bench: Bench) -> Ceilings:
    gpu = bench.gpu
    compute = [intensity_probe(gpu, precision, n) for precision, each in _CHAINS.items() for n in each]
    if gpu.pipes.tensor_macs and gpu.sm_version >= _OLDEST_TENSOR_SM:
        compute.append(tensor_probe(gpu))
    peaks, memory = list(_peak_probes(gpu)), list(_working_set_probes(gpu))
    parts = [
        run_probes(bench, compile_sweep(_CHAINS, gpu.sm_version), compute, "intensity"),
        run_probes(bench, compile_cuda(peaks[0].benchmark.source, gpu.sm_version), peaks, "intensity"),
        run_probes(bench, compile_cuda(memory[0].benchmark.source, gpu.sm_version), memory, "working set"),
    ]
    warp_gips = gpu.sm_count * gpu.sm.schedulers * gpu.clock_mhz / 1000
    notes = ("the ceiling of instruction issue is nominal: one for each scheduler and cycle",)
    return ceilings_of_sweep(gpu.name, bench.kind, pd.concat(parts, ignore_index=True), warp_gips, notes)

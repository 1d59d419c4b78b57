"""The launches of the microbenchmarks, sized for a GPU.

A launch also pays for starting and for filling caches. To get a latency or a rate without those, run two
lengths and divide the difference in cycles by the difference in `work`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from math import gcd
from pathlib import Path
from typing import Literal

import tomli_w

from cyclestack.base.files import (
    OutputKind,
    writing,
    written_toml,
)

PIPES = ("fma", "alu", "imad", "fp16", "fp64", "xu", "shuffle", "shared")
KIB, MIB = 1 << 10, 1 << 20

_FOLDER = Path(__file__).parent
_LINE_BYTES = 128
_LANE_BYTES = 16
_BLOCK_THREADS = 256
_BLOCKS_PER_SM = 4  # 1,024 threads, which every architecture can hold at once
_LOADS_IN_FLIGHT = 4  # as in bandwidth.cu
_OPERATIONS_PER_ROUND = 64  # as in pipes.cu
BENCHMARK_LAUNCH = OutputKind("a benchmark's launch", written_toml("kernel", "grid", "block", "args"))


@dataclass(frozen=True)
class Benchmark:
    name: str
    source: Path
    launch: Mapping[str, object]  # the keys of its launch file
    work: int
    unit: str  # what `work` counts

    def write_launch(self, path: Path) -> Path:
        with writing(path, BENCHMARK_LAUNCH) as scratch:
            scratch.write_text(tomli_w.dumps(dict(self.launch)), encoding="utf-8")
        return path


def _launch(kernel: str, blocks: int, threads: int, *args: Mapping[str, object]) -> dict[str, object]:
    return {"kernel": kernel, "grid": [blocks, 1, 1], "block": [threads, 1, 1], "args": list(args)}


def _buffer(name: str, size_bytes: int) -> dict[str, object]:
    return {"name": name, "type": "u32*", "count": size_bytes // 4}


def _scalars(**values: int) -> list[dict[str, object]]:
    return [{"name": name, "type": "u32", "value": value} for name, value in values.items()]


def pointer_chase(working_set_bytes: int, loads: int = 2048) -> Benchmark:
    """Dependent loads that hop around a working set of up to 2 GiB, one to a line."""
    lines = max(working_set_bytes // _LINE_BYTES, 1)
    # A hop near the golden ratio of the ring keeps successive lines far apart.
    hop = next(hop for hop in count(int(lines * 0.618)) if gcd(hop, lines) == 1)
    buffers = _buffer("ring", lines * _LINE_BYTES), _buffer("out", 8 * (1 + _BLOCK_THREADS))
    launch = _launch(
        "pointer_chase", 1, _BLOCK_THREADS, *buffers, *_scalars(lines=lines, hop=hop, loads=loads)
    )
    name = f"latency-{working_set_bytes // KIB}KiB-{loads}"
    return Benchmark(name, _FOLDER / "latency.cu", launch, loads, "load")


def cache_bandwidth(
    level: Literal["l1", "l2"], working_set_bytes: int, sms: int, rounds: int = 256
) -> Benchmark:
    """Every SM rereads one working set, through L1 or past it. Each thread loads `rounds` times."""
    blocks = sms * _BLOCKS_PER_SM
    rounds = -(-rounds // _LOADS_IN_FLIGHT) * _LOADS_IN_FLIGHT
    elements = max(working_set_bytes // _LANE_BYTES // 32, 1) * 32  # whole warps
    # In L1 a block covers the set by itself; in L2 the grid covers it together.
    step = _BLOCK_THREADS * (1 if level == "l1" else blocks) % elements
    buffers = _buffer("data", elements * _LANE_BYTES), _buffer("out", 4)
    scalars = _scalars(count=elements, step=step, rounds=rounds)
    launch = _launch(f"{level}_read", blocks, _BLOCK_THREADS, *buffers, *scalars)
    work = blocks * _BLOCK_THREADS * rounds * _LANE_BYTES
    name = f"{level}-read-{working_set_bytes // KIB}KiB-{rounds}"
    return Benchmark(name, _FOLDER / "bandwidth.cu", launch, work, "byte")


def dram_bandwidth(kind: Literal["read", "write", "copy", "triad"], buffer_bytes: int) -> Benchmark:
    """One pass over streams of the given size."""
    blocks = max(buffer_bytes // (_BLOCK_THREADS * _LANE_BYTES), 1)
    size_bytes = blocks * _BLOCK_THREADS * _LANE_BYTES
    reads, writes = {"read": (1, 0), "write": (0, 1), "copy": (1, 1), "triad": (3, 1)}[kind]
    data, out = _buffer("data", reads * size_bytes), _buffer("out", writes * size_bytes or 4)
    launch = _launch(f"dram_{kind}", blocks, _BLOCK_THREADS, *([data, out] if reads else [out]))
    work = size_bytes * (reads + writes)
    return Benchmark(f"dram-{kind}-{size_bytes // KIB}KiB", _FOLDER / "bandwidth.cu", launch, work, "byte")


def pipe_latency(pipe: str, rounds: int = 64) -> Benchmark:
    return _pipe(pipe, "latency", 1, 32, rounds)


def pipe_throughput(pipe: str, sms: int, rounds: int = 64) -> Benchmark:
    return _pipe(pipe, "throughput", sms * _BLOCKS_PER_SM, _BLOCK_THREADS, rounds)


def _pipe(pipe: str, aspect: str, blocks: int, threads: int, rounds: int) -> Benchmark:
    out = _buffer("out", 4 * blocks * threads)
    launch = _launch(f"{pipe}_{aspect}", blocks, threads, out, *_scalars(seed=0, rounds=rounds))
    work = blocks * threads // 32 * rounds * _OPERATIONS_PER_ROUND
    return Benchmark(f"{pipe}-{aspect}", _FOLDER / "pipes.cu", launch, work, "warp instruction")


def empty_blocks(blocks: int) -> Benchmark:
    return Benchmark(f"empty-{blocks}", _FOLDER / "pipes.cu", _launch("empty", blocks, 32), blocks, "block")


def suite_for(sms: int, l2_bytes: int) -> Iterator[Benchmark]:
    """The benchmarks of `measure --suite`: each level of memory, each pipe, and the launch itself."""
    in_l1, in_l2, in_dram = 16 * KIB, max(l2_bytes // 4, 512 * KIB), max(4 * l2_bytes, 64 * MIB)
    for working_set_bytes in (in_l1, in_l2, in_dram):
        yield from (pointer_chase(working_set_bytes, loads) for loads in (2048, 8192))
    yield cache_bandwidth("l1", in_l1, sms, rounds=1024)
    yield cache_bandwidth("l2", in_l2, sms, rounds=1024)
    yield from (dram_bandwidth(kind, in_dram) for kind in ("read", "write", "copy"))
    for pipe in PIPES:
        yield from (pipe_latency(pipe, rounds=256), pipe_throughput(pipe, sms))
    yield from (empty_blocks(1), empty_blocks(1000 * sms))

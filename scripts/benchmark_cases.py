"""One measurement for benchmark.py: it prints seconds. It uses only what every release of cyclestack has."""

import sys
import time
import tomllib
import warnings
from pathlib import Path

import cyclestack
from cyclestack.examples import example_source

GPU = "a100"
SIZES = {"saxpy": 45_000, "sgemm": 26, "sort-step": 2048}  # about 5 M warp instructions each
LONGER_FOR_VALUES = {"saxpy": 4, "sgemm": 2, "sort-step": 8}


def launch_of(example: str, size: int) -> dict:
    """The example's launch with so many blocks along each axis."""
    grid, count, n = {
        "saxpy": (size, 256 * size, 256 * size),
        "sgemm": ([size, size], (16 * size) ** 2, 16 * size),
        "sort-step": (size, 1024 * size, None),
    }[example]
    launch = tomllib.loads(example_source(example).with_suffix(".toml").read_text()) | {"grid": grid}
    for argument in launch["args"]:
        if "count" in argument:
            argument["count"] = count
        elif argument["name"] == "n" and n:
            argument["value"] = n
    return launch


def full(example: str) -> float:
    for size in (2, SIZES[example]):  # the first loads the code
        start = time.perf_counter()
        cyclestack.run(f"example:{example}", launch=launch_of(example, size), gpu=GPU, full=True)
    return time.perf_counter() - start


def values(example: str) -> float:
    try:
        from cyclestack.inputs.workload import open_workload
    except ImportError:
        from cyclestack.api.workload import open_workload
    for size in (SIZES[example], SIZES[example] * LONGER_FOR_VALUES[example]):
        workload = open_workload(f"example:{example}", launch=launch_of(example, size), gpu=GPU)
        (trace,) = workload.traces() if hasattr(workload, "traces") else workload.launches.untimed_traces()
        start = time.perf_counter()
        trace.run()
    return time.perf_counter() - start


def trace(folder: str) -> float:
    for name in ("small", "large"):
        start = time.perf_counter()
        cyclestack.run(Path(folder, name), gpu=GPU, full=True)
    return time.perf_counter() - start


def write_traces(folder: str) -> float:
    start = time.perf_counter()
    for name, size in (("small", 2), ("large", SIZES["sgemm"])):
        cyclestack.trace(
            "example:sgemm", Path(folder, name), format="accelsim", launch=launch_of("sgemm", size)
        )
    return time.perf_counter() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(globals()[sys.argv[1]](sys.argv[2]))

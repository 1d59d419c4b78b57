"""Speed of full simulations, start-up times, and how both time and memory grow with the work."""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import tomli_w

import cyclestack
from cyclestack.api.workload import open_workload
from cyclestack.examples import example_source
from cyclestack.sim.simulate import simulate
from cyclestack.traces.counts import SLICE_STEPS

COMMAND = str(Path(sys.executable).with_name("cyclestack"))
GPU = "a100"


def launch_of(example, grid, count, **values):
    """The example's launch at another size."""
    launch = tomllib.loads(example_source(example).with_suffix(".toml").read_text()) | {"grid": grid}
    for argument in launch["args"]:
        argument |= (
            {"count": count}
            if "count" in argument
            else {"value": values.get(argument["name"], argument["value"])}
        )
    return launch


def saxpy(blocks):
    return launch_of("saxpy", blocks, 256 * blocks, n=256 * blocks)


KERNELS = {
    "memory-bound": ("saxpy", saxpy(180_000)),
    "compute-bound": ("sgemm", launch_of("sgemm", [40, 40], 640 * 640, n=640)),
    "divergent": ("sort-step", launch_of("sort-step", 8192, 8192 * 128 * 8)),
}


class Stopwatched:
    """A trace that keeps the CPU time spent in making its steps."""

    def __init__(self, trace):
        self.kernel, self.shape, self.notes = trace.kernel, trace.shape, trace.notes
        self.trace, self.seconds = trace, 0.0

    def open(self):
        self.reader = self.trace.open()
        return self

    def read(self, blocks, steps_per_warp=SLICE_STEPS):
        start = time.process_time()
        chunk = self.reader.read(blocks, steps_per_warp)
        self.seconds += time.process_time() - start
        return chunk


def rates(example, launch):
    start = time.process_time()
    workload = open_workload(f"example:{example}", launch=launch, gpu=GPU)
    (trace,) = map(Stopwatched, workload.traces())
    (profile,) = simulate([trace], workload.gpu, full=True)
    seconds, millions = time.process_time() - start, profile.warp_instructions / 1e6
    return f"{millions:5.1f} M {millions / (seconds - trace.seconds):9.2f} M/s {millions / seconds:11.2f} M/s"


def command_cost(*arguments, **environment):
    """Give the wall-clock seconds and peak MiB of one command."""
    start = time.perf_counter()
    process = subprocess.Popen([COMMAND, *arguments], stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"cyclestack {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def main():
    # A child's peak memory is at least that of its parent, so commands are measured first.
    with tempfile.TemporaryDirectory() as folder:
        small = ("run", "example:transpose-tiled", "--gpu", GPU)
        print(f"first run, which compiles: {command_cost(*small, NUMBA_CACHE_DIR=folder)[0]:.0f} s")
        print(f"small kernel: {min(command_cost(*small)[0] for _ in range(4)):.2f} s")
        print(f"--help: {min(command_cost('--help')[0] for _ in range(3)):.2f} s")
        for blocks in (18_000, 180_000):
            Path(folder, "launch.toml").write_text(tomli_w.dumps(saxpy(blocks)))
            cost = command_cost(
                "run", "example:saxpy", "--launch", f"{folder}/launch.toml", "--gpu", GPU, "--full"
            )
            print(f"saxpy of {blocks:,} blocks: {cost[0]:.1f} s, {cost[1]:.0f} MiB")
    cyclestack.run("example:pointer-chase", gpu=GPU)
    print("\nwarp instructions per CPU second   timing model   launch to stacks")
    for label, (example, launch) in KERNELS.items():
        print(f"{label:14} {example:10} {rates(example, launch)}", flush=True)


if __name__ == "__main__":
    main()

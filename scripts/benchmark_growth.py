"""How time and memory grow with the work, and the speed of tensor-core GEMMs.

Run it with the project's Python: .venv/bin/python scripts/benchmark_growth.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import tomli_w
from benchmark_cases import launch_of

import cyclestack
from cyclestack.examples import example_source

COMMAND = str(Path(sys.executable).with_name("cyclestack"))
GPU = "a100"
ROUNDS = 3
TINY_LAUNCHES = 2000


def saxpy(blocks):
    return launch_of("saxpy", blocks)


def device_rate(example, gpu, launch):
    """Give the millions of warp instructions of a full run whose values no one reads, and their rate."""
    start = time.process_time()
    (profile,) = cyclestack.run(f"example:{example}", launch=launch, gpu=gpu, full=True).kernels
    millions = profile.warp_instructions / 1e6
    return millions, millions / (time.process_time() - start)


def tensor_gemm(example, n=4096):
    text = example_source(example).with_suffix(".toml").read_text()
    launch = tomllib.loads(text.replace("1048576", str(n * n)).replace("1024", str(n)))
    return launch | {"grid": [n // 128, n // 128]}


def report_gemms():
    gemms = [("sgemm", "h100", launch_of("sgemm", 40))]
    gemms += [
        (name, gpu, tensor_gemm(name)) for name, gpu in (("hopper-gemm", "h100"), ("blackwell-gemm", "b200"))
    ]
    rounds = [[device_rate(*gemm) for gemm in gemms] for _ in range(ROUNDS)]
    print("\nGEMMs, from source to profile: M warp instructions, and M of them per CPU second")
    for (example, gpu, _), runs in zip(gemms, zip(*rounds, strict=True), strict=True):
        print(f"{example:15} {gpu} {runs[0][0]:5.1f} M  {spread([rate for _, rate in runs])}")


def tiny_launch_ms():
    device = cyclestack.Device(GPU, full=True)  # so that no launch is reused
    kernel, small = device.load("example:saxpy")["saxpy"], device.allocate(2048)
    for count in (2048, 1 << 25):
        written = device.allocate(count)
        device.launch(kernel, count // 256, 256, [count, 2.0, written, written])
        device.read(written)
        start = time.process_time()
        for _ in range(50):
            device.launch(kernel, 8, 256, [2048, 2.0, small, small])
        device.synchronize()
        yield (time.process_time() - start) * 1000 / 50


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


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
        print(f"--help: {min(command_cost('--help')[0] for _ in range(3)):.2f} s")
        for blocks in (18_000, 180_000):
            Path(folder, "launch.toml").write_text(tomli_w.dumps(saxpy(blocks)))
            cost = command_cost(
                "run", "example:saxpy", "--launch", f"{folder}/launch.toml", "--gpu", GPU, "--full"
            )
            print(f"saxpy of {blocks:,} blocks: {cost[0]:.1f} s, {cost[1]:.0f} MiB")
        launch = saxpy(8)
        launches = {"launches": [{}] * TINY_LAUNCHES}
        Path(folder, "launch.toml").write_text(tomli_w.dumps(launch | launches))
        cost = command_cost("run", "example:saxpy", "--launch", f"{folder}/launch.toml", "--gpu", GPU)
        print(f"{TINY_LAUNCHES:,} tiny launches: {cost[0]:.1f} s, {cost[1]:.0f} MiB")
    cyclestack.run("example:pointer-chase", gpu=GPU)
    print("a tiny launch: {:.0f} ms, and after 128 MiB were written {:.0f} ms".format(*tiny_launch_ms()))
    report_gemms()


if __name__ == "__main__":
    main()

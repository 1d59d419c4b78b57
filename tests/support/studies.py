"""A small study, and a Dask cluster on loopback to run it on."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import tomli_w

KERNEL = """
#ifndef STRIDE
#define STRIDE 1
#endif
static_assert(STRIDE > 0, "STRIDE must be positive");
__global__ void copy(const float *in, float *out, int offset) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i * STRIDE + offset];
}
"""
LAUNCH = {
    "grid": 8,
    "block": 128,
    "args": [
        {"name": "in", "type": "f32*", "count": 1 << 14},
        {"name": "out", "type": "f32*", "count": 1 << 10},
        {"name": "offset", "type": "i32", "value": 0},
    ],
}


def write_study(folder, vary, kernel=None, **keys):
    (folder / "copy.cu").write_text(KERNEL)
    (folder / "copy.toml").write_text(tomli_w.dumps(LAUNCH))
    study = {
        "kernels": [{"input": "copy.cu", **(kernel or {})}],
        "set": {"sm_count": 2},
        "vary": vary,
        **keys,
    }
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    return folder / "study.toml"


def point_files(folder):
    """A file that is written again gets another stamp."""
    stats = {path: path.stat() for path in folder.glob("points/*.result")}
    return {path: (stat.st_ino, stat.st_mtime_ns) for path, stat in stats.items()}


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


@contextmanager
def python_process(*words, **options):
    process = subprocess.Popen([sys.executable, *map(str, words)], **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@dataclass(frozen=True)
class Cluster:
    address: str
    workers: list[subprocess.Popen]


@contextmanager
def loopback_cluster(folder):
    """A scheduler and two workers. They run in `folder`, where a driver's relative paths lead nowhere."""
    from distributed import Client

    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(role, *words):
            command = ["-m", f"distributed.cli.dask_{role}", *words, *local]
            return stack.enter_context(python_process(*command, cwd=folder, stderr=subprocess.DEVNULL))

        contact = folder / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", contact)
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", folder]
        workers = [start("worker", address, *options) for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=600)
        yield Cluster(address, workers)

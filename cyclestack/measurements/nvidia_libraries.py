"""NVIDIA's optional libraries, and a child process for those that parse files in native code."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from cyclestack.base.errors import InputError, MissingToolError
from cyclestack.isa.binary.toolkit import wheel_files

INSTALL_HINT = "in cyclestack's source folder, run: pip install '.[measure]'"
_READ_LIMIT_SECONDS = 600


def cupti_library_path(file_name: str) -> Path:
    """Find a library of the nvidia-cuda-cupti wheel, by the start of its file name."""
    if found := wheel_files(f"lib/{file_name}*"):
        return found[0]
    raise MissingToolError(f"{file_name}: needs the nvidia-cuda-cupti package on Linux; {INSTALL_HINT}")


def load_cupti_library(file_name: str) -> ctypes.CDLL:
    path = cupti_library_path(file_name)
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise MissingToolError(f"{path}: cannot be loaded: {error}; {INSTALL_HINT}") from None


def read_in_child(module: str, path: Path, what: str) -> Any:
    """Run a module that prints a file as JSON. A damaged file can crash the library that reads it."""
    command = [sys.executable, "-P", "-m", module, str(path.resolve())]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_READ_LIMIT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"{path}: NVIDIA's reader did not finish this {what}; profile fewer launches"
        ) from None
    if done.returncode:
        cause = (done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"])[-1]
        raise InputError(
            f"{path}: NVIDIA's reader cannot read this {what} ({cause}); "
            "copy the file again, or upgrade the reader if a newer tool wrote it"
        )
    return json.loads(done.stdout.splitlines()[-1])

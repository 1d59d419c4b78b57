"""Builds as setuptools does, and then adds the simulator's machine code to a wheel.

That code is found by hashes of Python's bytecode, so the wheel is for one version of Python and one platform.
"""

import os
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Compiling imports the simulator, but needs none of NVIDIA's tools, which all have a marker."""
    needed = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    return ["wheel>=0.42", *(each for each in needed if ";" not in each)]


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    with TemporaryDirectory() as scratch:
        pure = Path(scratch, build_meta.build_wheel(scratch, config_settings))
        _run("wheel", "unpack", "--dest", f"{scratch}/tree", pure)
        (tree,) = Path(scratch, "tree").iterdir()
        _run("cyclestack.sim.precompiling", "cyclestack/base/jit/shipped", folder=tree)
        _run("wheel", "pack", "--dest-dir", wheel_directory, tree)
    tags = ("--python-tag", python, "--abi-tag", python, "--platform-tag", platform)
    return _run("wheel", "tags", "--remove", *tags, Path(wheel_directory, pure.name))


def _run(module: str, *words: str | Path, folder: Path | None = None) -> str:
    plain = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_DISABLE_JIT": "0", "NUMBA_BOUNDSCHECK": "0"}
    command = [sys.executable, "-m", module, *words]
    return subprocess.check_output(command, cwd=folder, env=plain, text=True).strip()

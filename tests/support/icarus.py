"""Icarus Verilog, which CI installs."""

import shutil
import subprocess

import pytest


def run_testbench(folder):
    if not shutil.which("iverilog"):
        pytest.skip("needs Icarus Verilog")
    subprocess.run(
        ["iverilog", "-g2012", "-o", "bench", "testbench.v", "hybrid_counters.v"], cwd=folder, check=True
    )
    return subprocess.run(["vvp", "bench"], cwd=folder, capture_output=True, text=True, check=False).stdout

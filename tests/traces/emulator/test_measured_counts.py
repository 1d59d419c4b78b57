"""Launches measured on real GPUs, replayed in full and compared instruction by instruction."""

import numpy as np
import pandas as pd
import pytest
from shared_data import shared

from cyclestack.isa.reader import read_program
from cyclestack.traces.counts import count_launch
from cyclestack.traces.emulator import emulate
from cyclestack.traces.launch import read_launches

KERNELS = shared("measured/kernels")
CASES = pd.read_csv(KERNELS / "index.csv").query("launch == 'exact' and warp_instructions < 5e5")
COLUMNS = {
    "executed": "Instructions Executed",
    "thread_executed": "Thread Instructions Executed",
    "divergent_branches": "Divergent Branches",
    "global_sectors": "L2 Theoretical Sectors Global",
    "shared_wavefronts": "L1 Wavefronts Shared",
}


@pytest.mark.parametrize(("case", "sm"), list(zip(CASES.case, CASES.sm, strict=True)))
def test_counts_equal_the_measured_ones(case, sm):
    program, launches = (
        read_program(KERNELS / case / "source.csv"),
        read_launches(KERNELS / case / "launch.toml"),
    )
    (trace,) = emulate(program, launches, default_sm=int(sm.removeprefix("sm_")))
    counts = count_launch(trace, np.arange(trace.shape.blocks))
    measured = pd.read_csv(KERNELS / case / "source.csv", skiprows=1).fillna(0)
    for name, column in COLUMNS.items():
        if column in measured:
            np.testing.assert_array_equal(counts[name], measured[column], column)
    assert trace.notes == ()

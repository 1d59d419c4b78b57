"""Laws that hold for every kernel, on seeded random ones."""

import os
import subprocess
import sys
from pathlib import Path

import generated_kernels
import numpy as np
import pytest
from generated_kernels import fingerprint, generated
from timed import watched

from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.device import simulate
from cyclestack.sim.engine.engine import Engine
from cyclestack.sim.launcher import Settings
from cyclestack.sim.ledger.causes import REASONS, SELECTED
from cyclestack.sim.ledger.spans import SHOWN
from cyclestack.sim.ledger.stacks import UNIT

SEEDS = range(40)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_cycle_with_a_warp_is_charged_exactly_once(seed):
    trace, gpu = generated(seed)
    batches = []
    timing = watched(trace, gpu, spans=[lambda spans: batches.append(spans[spans["kind"] == SHOWN])])

    # Count the occupied cycles independently, from the intervals that a sampler would see.
    spans = np.concatenate(batches)
    changes = np.zeros((gpu.sm_count * gpu.sm.schedulers, int(timing.final.cycles) + 1), np.int64)
    np.add.at(changes, (spans["scheduler"], spans["start"]), 1)
    np.add.at(changes, (spans["scheduler"], spans["end"]), -1)
    resident = changes.cumsum(axis=1)
    issues = int(timing.final.issues.sum())
    assert issues * UNIT + int(timing.final.stack_units.sum()) == int((resident > 0).sum()) * UNIT
    assert issues == timing.counts["executed"].sum() == timing.final.warp_states[:, SELECTED, 0].sum()
    assert timing.final.warp_states[:, :, 0].sum() == resident.sum()

    # The ledger counts by ready list where spans go by warp, and must not depend on their being kept.
    shown = np.zeros(timing.final.warp_states.shape[:2], np.int64)
    np.add.at(shown, (spans["instruction"], spans["cause"]), spans["end"] - spans["start"])
    unwatched = watched(trace, gpu)
    np.testing.assert_array_equal(shown, unwatched.final.warp_states[:, :, 0])

    issuing = spans[spans["cause"] == SELECTED]
    resident[issuing["scheduler"], issuing["start"]] = 0
    assert timing.final.warp_states[:, :, 1].sum() == resident.sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_results_depend_neither_on_the_quantum_nor_on_the_run(seed):
    trace, gpu = generated(seed, most_blocks=6)
    (first,), (second,) = simulate([trace], gpu), simulate([trace], gpu)
    (finer,) = simulate([trace], gpu, Settings(quantum_cycles=5 + 2 * seed))
    assert fingerprint(first) == fingerprint(second) == fingerprint(finer)
    assert first.stacks["cycles"].sum() + sum(first.outside.values()) == pytest.approx(
        first.cycles, rel=1e-12
    )
    assert set(first.warp_states["reason"]) <= set(REASONS)


def logged_run(trace, gpu, **options):
    """Give the results, and the event log with each counter's rows in the order of their coming."""
    batches, ends = [], [0]

    def keep(events, until_cycle):
        assert ((events["cycle"] >= ends[-1]) & (events["cycle"] < until_cycle)).all()
        batches.append(events.copy())
        ends.append(until_cycle)

    final, log = watched(trace, gpu, events=[keep], **options).final, np.concatenate(batches)
    results = final.cycles, sorted(final.stack_units), final.warp_states.tolist()
    return results, log[np.argsort(log["counter"], kind="stable")].tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_results_and_events_do_not_depend_on_running_ahead(seed, monkeypatch):
    monkeypatch.setattr("cyclestack.sim.engine.recorder._BATCH_ROWS", 100)
    monkeypatch.setattr("cyclestack.sim.engine.engine.HORIZON_SM_CYCLES", 1 << 11 + seed % 3)
    trace, gpu = generated(seed)
    gpu = gpu.override({"l1.pending_stores": (5, 6, 40)[seed % 3]})
    assert logged_run(trace, gpu) == logged_run(trace, gpu, checkpoints=(NEVER,))


def test_an_sm_runs_ahead_of_the_clock_unless_checkpoints_or_spans_are_wanted(monkeypatch):
    (trace, gpu), advance_sms = generated(3), Engine._advance_sms

    def longest_lead_cycles(**options):
        leads = []

        def advance(engine, end, *others):
            advance_sms(engine, end, *others)
            leads.append(max(sm.now for sm in engine.chip.sms) - end)

        monkeypatch.setattr(Engine, "_advance_sms", advance)
        watched(trace, gpu, **options)
        return max(leads)

    assert longest_lead_cycles(checkpoints=(NEVER,)) <= 0 < longest_lead_cycles()
    assert longest_lead_cycles(spans=[len]) <= 0


@pytest.mark.parametrize("seed", range(12))
def test_results_do_not_depend_on_what_is_prefetched(seed):
    # Only a GPU of many SMs prefetches, and only after a turn with many issues.
    trace, gpu = generated(seed, most_trips=8, most_blocks=200)
    gpu = gpu.override({"sm_count": 12})
    assert logged_run(trace, gpu) == logged_run(trace, gpu, checkpoints=(NEVER,), quantum_cycles=2)


@pytest.mark.parametrize("seed", range(12))
def test_a_checkpoint_has_the_warp_states_up_to_its_cycle(seed):
    trace, gpu = generated(seed)
    half, batches = int(watched(trace, gpu).final.issues.sum()) // 2, []
    listeners = [lambda spans: batches.append(spans[spans["kind"] == SHOWN])]
    (checkpoint,) = watched(trace, gpu, spans=listeners, checkpoints=(half,)).checkpoints
    spans, shown = np.concatenate(batches), np.zeros(checkpoint.warp_states.shape[:2], np.int64)
    cycles = (np.minimum(spans["end"], checkpoint.cycles) - spans["start"]).clip(0)
    np.add.at(shown, (spans["instruction"], spans["cause"]), cycles)
    np.testing.assert_array_equal(checkpoint.warp_states[:, :, 0], shown)


def test_uncompiled_code_gives_the_same_numbers():
    program = (
        "from generated_kernels import *; from cyclestack.sim.device import simulate\n"
        "for seed in range(6):\n"
        "    trace, gpu = generated(seed, most_trips=2, most_blocks=3)\n"
        "    print(fingerprint(simulate([trace], gpu)[0]))\n"
        "print(*handed_over())"
    )
    outputs = [
        subprocess.run(
            [sys.executable, "-W", "error", "-c", program],
            cwd=Path(generated_kernels.__file__).parent,
            env=os.environ | {"NUMBA_DISABLE_JIT": disabled},
            capture_output=True,
            text=True,
        )
        for disabled in "01"
    ]
    assert [(done.returncode, done.stderr) for done in outputs] == [(0, "")] * 2
    assert outputs[0].stdout.count("pc,component,cycles") == 8
    assert outputs[0].stdout == outputs[1].stdout

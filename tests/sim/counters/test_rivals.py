import numpy as np
import pytest
from counter_reference import feed, names, unit_of

from cyclestack.models.counter_design import load_design
from cyclestack.sim.counters.trial import Trial


def bursty(seed, cycles=400, events=6):
    random = np.random.default_rng(seed)
    active = np.repeat(
        random.random((cycles // 20, events)) < random.random((cycles // 20, 1)) - 0.2, 20, axis=0
    )
    return random.integers(0, 4, (cycles, events)) * active


def stepped_flushing(amounts, low_bits, visit_cycles, threshold):
    small, backing, recent = np.zeros((3, amounts.shape[1]), int)
    for cycle, increments in enumerate(amounts):
        if (cycle + 1) % visit_cycles == 0:
            candidates = small * recent if threshold else small
            pick = candidates.argmax() if candidates.any() else None
            if threshold and candidates.max() < threshold <= small.max():
                pick = np.argmax(small >= threshold)
            if pick is not None:
                backing[pick], small[pick] = backing[pick] + small[pick], 0
            recent[:] = 0
        small = (small + increments) % (1 << low_bits)
        recent |= increments > 0
    return (backing + small).tolist()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "policy", [{"kind": "largest_first"}, {"kind": "largest_recent", "flush_threshold": 5}]
)
def test_flushing_policies_equal_their_cycle_by_cycle_definition(policy, seed):
    amounts, keys = bursty(seed), {"low_bits": 3, "visit_cycles": 1 + seed % 4}
    unit = feed(unit_of(6, counters=6, max_increment=3, **keys, **policy), amounts, 37)
    assert unit.totals().tolist() == stepped_flushing(
        amounts, **keys, threshold=policy.get("flush_threshold")
    )


def verdict(amounts, **keys):
    trial = Trial(load_design({"max_increment": 3} | keys), names(amounts.shape[1]))
    return feed(trial, amounts, 50).verdict()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "hybrid"},
        {"kind": "hybrid", "count": [{"event": f"e{n}", "threshold": 11 + n} for n in range(6)]},
        {"kind": "largest_first"},
        {"kind": "largest_recent", "flush_threshold": 3},
    ],
)
def test_the_low_bits_needed_are_the_fewest_that_lose_nothing(keys, seed):
    amounts, keys = bursty(seed), {"counters": 6, "visit_cycles": 2, **keys}
    needed = verdict(amounts, low_bits=2, **keys).low_bits_needed
    assert verdict(amounts, low_bits=needed, **keys).lost_counts == 0
    assert verdict(amounts, low_bits=needed - 1, **keys).lost_counts > 0


def test_only_comparing_beside_the_counter_is_never_late():
    amounts, split = bursty(1, cycles=2000), {"counters": 6, "low_bits": 8, "visit_cycles": 4}
    prompt = [verdict(amounts, kind="flat", counters=6), verdict(amounts, **split)]
    late = [
        verdict(amounts, interrupt="compare_in_sweep", **split),
        verdict(amounts, kind="largest_first", **split),
    ]
    assert [(v.interrupts, v.worst_interrupt_latency_cycles) for v in prompt] == [(6, 0), (6, 0)]
    assert all(v.interrupts == 6 and v.mean_interrupt_latency_cycles >= 1 for v in late)


def test_narrow_flat_registers_wrap():
    result = verdict(np.ones((300, 1), int), kind="flat", counters=1, counter_bits=8)
    assert (result.lost_counts, result.worst_read_error) == (256, 256 / 300)


def test_multiplexing_is_right_on_a_steady_event_and_wrong_on_one_that_keeps_step():
    amounts = np.ones((105, 2), int)
    amounts[:, 1] = np.arange(105) // 10 % 2
    unit = feed(unit_of(2, kind="multiplexed", counters=1, slice_cycles=10), amounts, 7)
    assert amounts.sum(axis=0).tolist() == [105, 50]
    assert unit.totals().tolist() == [105, 105]
    assert unit.lost().tolist() == [50, 0]


def test_multi_pass_is_exact_and_pays_in_runs():
    result = verdict(bursty(0), kind="multi_pass", counters=4)
    assert (result.lost_counts, result.passes, result.interrupts, result.cycles) == (0, 2, None, 400)

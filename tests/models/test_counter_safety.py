from itertools import count, product

import numpy as np
import pytest
from counter_reference import feed, unit_of

from cyclestack.models.counter_design import load_design
from cyclestack.models.counter_safety import is_safe, min_low_bits, shortest_losing_pattern


def cycles_to_first_loss(counters, low_bits, visit_cycles, max_increment):
    """Search every input breadth first. Counters do not affect each other, so one at a time is exhaustive."""
    period, wrap = counters * visit_cycles, 1 << low_bits
    frontier = {((counter + 1) * visit_cycles - 1, 0, 0) for counter in range(counters)}
    seen = set(frontier)
    for cycles in count(1):
        reached = set()
        for (to_visit, low, carry), increment in product(frontier, range(max_increment + 1)):
            carries = (low + increment) // wrap + (carry if to_visit else 0)
            if carries > 1:
                return cycles
            reached.add(((to_visit - 1) % period, (low + increment) % wrap, carries))
        if not (frontier := reached - seen):
            return None
        seen |= frontier


SMALL = [
    {"counters": n, "low_bits": low, "visit_cycles": c, "max_increment": r}
    for n, low, c, r in product((1, 2, 3, 4, 5, 8, 9, 16, 17), range(1, 6), (1, 2, 3, 7), (1, 2, 3, 4, 5, 9))
]


def test_check_agrees_with_an_exhaustive_search():
    for keys in SMALL:
        design, cycles = load_design(keys), cycles_to_first_loss(**keys)
        pattern = shortest_losing_pattern(design)
        assert is_safe(design) == (cycles is None), keys
        assert (pattern and pattern.cycles) == cycles, keys


@pytest.mark.parametrize(("counters", "safe"), [(32, True), (33, False)])
def test_five_low_bits_serve_32_counters_and_not_33(counters, safe):
    design = load_design({"counters": counters, "low_bits": 5})
    assert (cycles_to_first_loss(counters, 5, 1, 1) is None) == safe == is_safe(design)
    assert min_low_bits(design) == (5 if safe else 6)


def test_the_losing_pattern_loses_in_its_last_cycle():
    for keys in SMALL:
        if pattern := shortest_losing_pattern(load_design(keys)):
            amounts = np.zeros((pattern.cycles, keys["counters"]), int)
            amounts[:, pattern.counter] = [b.increment for b in pattern.bursts for _ in range(b.cycles)]
            array = feed(unit_of(keys["counters"], **keys), amounts[:-1])
            assert amounts.max() <= keys["max_increment"]
            assert array.lost().sum() == 0, keys
            assert feed(array, amounts[-1:]).lost().sum() == 1 << keys["low_bits"], keys


@pytest.mark.parametrize("preset", ["bluegene-p", "gpu"])
def test_the_presets_have_just_enough_low_bits(preset):
    design = load_design(preset)
    assert design.low_bits == min_low_bits(design)

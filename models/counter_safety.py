"""Whether a hybrid array can lose a count on any input, and the quickest way to make it.

A count is lost when a low part wraps while its carry latch is still set. The latch is cleared once a sweep,
and two wraps can come as little as `2**low_bits // max_increment` cycles apart.
"""

from dataclasses import dataclass

from cyclestack.models.counter_design import HybridDesign


@dataclass(frozen=True)
class Burst:
    cycles: int
    increment: int  # in each of them


@dataclass(frozen=True)
class LosingPattern:
    """Events for one counter, from reset, that lose a count in their last cycle. None does so sooner."""

    counter: int
    cycles: int
    bursts: tuple[Burst, ...]


def sweep_cycles(design: HybridDesign) -> int:
    return design.counters * design.visit_cycles


def min_low_bits(design: HybridDesign) -> int:
    """Give the least L with `max_increment * sweep_cycles <= 2**L`. A low part has at least one bit."""
    return max(1, (design.max_increment * sweep_cycles(design) - 1).bit_length())


def is_safe(design: HybridDesign) -> bool:
    return design.low_bits >= min_low_bits(design)


def shortest_losing_pattern(design: HybridDesign) -> LosingPattern | None:
    if is_safe(design):
        return None
    rate, visit = design.max_increment, design.visit_cycles
    # At the full rate, and ending exactly on the second wrap, the two wraps are as close as they can be.
    full_cycles, remainder = divmod(2 << design.low_bits, rate)
    wrap_gap = (1 << design.low_bits) // rate
    earliest = full_cycles + bool(remainder) - 1
    # The counter visited next has waited longest. The second wrap may have to wait until that visit is near.
    visits_before = (earliest + 1) // visit
    next_visit = (visits_before + 1) * visit - 1
    last = max(earliest, next_visit - sweep_cycles(design) + wrap_gap)
    bursts = Burst(last - earliest, 0), Burst(int(remainder > 0), remainder), Burst(full_cycles, rate)
    counter = visits_before % design.counters
    return LosingPattern(counter, last + 1, tuple(burst for burst in bursts if burst.cycles))

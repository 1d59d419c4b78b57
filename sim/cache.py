"""A sectored, set-associative tag store. The L1s and the L2 are all ranges of one array of ways."""

from typing import get_args

from cyclestack.models.gpu import Replacement
from cyclestack.sim.records import NONE
from cyclestack.traces.jit import Array, Record, compiled

REPLACEMENTS = get_args(Replacement)
_LRU = REPLACEMENTS.index("lru")
_RANDOM = REPLACEMENTS.index("random")


@compiled
def scramble(number: int) -> int:
    """Hash to 31 bits. No product leaves int64, so uncompiled code agrees."""
    mixed = ((number ^ number >> 23) & 0x7FFFFFFF) * 0x5BD1E995 & 0x7FFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & 0x7FFFFFFF
    return mixed ^ mixed >> 13


@compiled
def spread(number: int, places: int) -> int:
    """Pick a place, so that neighbours fill all places evenly and strides do not camp on one."""
    return (number + scramble(number // places)) % places


@compiled
def look_up(cache: Record, ways: Array, cache_set: int, line: int) -> int:
    """Give the way that holds `line`, or NONE."""
    first = cache.first_way + cache_set * cache.ways
    cache.clock += 1
    for way in range(first, first + cache.ways):
        if ways[way].tag == line + 1:
            if cache.replacement == _LRU:
                ways[way].stamp = cache.clock
            return way
    return NONE


@compiled
def pick_victim(cache: Record, ways: Array, cache_set: int) -> int:
    first = victim = int(cache.first_way + cache_set * cache.ways)
    for way in range(first + 1, first + cache.ways):
        if ways[way].stamp < ways[victim].stamp:
            victim = way
    if cache.replacement == _RANDOM and ways[victim].tag:
        return int(first + scramble(cache.clock) % cache.ways)
    return victim


@compiled
def install(cache: Record, way: Record, line: int) -> None:
    way.tag = line + 1  # so that zero is an empty way
    way.stamp = cache.clock
    way.valid = way.dirty = way.ready = way.written = 0

"""A sectored, set-associative cache. The L1s and the L2 are all ranges of the same two arrays.

`ways` has each line's state. `tags` lists each set's lines from the newest to the next victim, as the line's
number plus one over its way within the set. Zero is an empty way.
"""

from typing import get_args

from cyclestack.models.gpu import Replacement
from cyclestack.sim.records import NONE
from cyclestack.traces.intrinsics import prefetch
from cyclestack.traces.jit import Array, Record, compiled, inlined

REPLACEMENTS = get_args(Replacement)
_LRU = REPLACEMENTS.index("lru")
_RANDOM = REPLACEMENTS.index("random")
WAY_BITS = 6
WAY_MASK = (1 << WAY_BITS) - 1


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


@inlined
def _first_way(cache: Record, number: int) -> int:
    return int(cache.first_way + number * cache.ways)


@inlined
def find_set(cache: Record, tags: Array, line: int) -> int:
    """Give the line's set, and have the host fetch its tags, which are seldom in its own cache."""
    number = spread(line, cache.sets)
    expect_set(cache, tags, number)
    return number


@inlined
def expect_set(cache: Record, tags: Array, number: int) -> None:
    first = _first_way(cache, number)
    prefetch(tags, first * tags.itemsize)
    prefetch(tags, (first + cache.ways - 1) * tags.itemsize)


@compiled
def expect_way(cache: Record, tags: Array, ways: Array, number: int, line: int) -> None:
    """Have the host fetch the way that holds `line`, or else that of the next victim."""
    first = _first_way(cache, number)
    way = tags[first + cache.ways - 1]
    for place in range(first, first + cache.ways):
        way = tags[place] if tags[place] >> WAY_BITS == line + 1 else way
    prefetch(ways, (first + (way & WAY_MASK)) * ways.itemsize)


@compiled
def look_up(cache: Record, tags: Array, number: int, line: int) -> int:
    """Give the way of set `number` that holds `line`, or NONE."""
    first = _first_way(cache, number)
    for place in range(first, first + cache.ways):
        tag = int(tags[place])
        if tag >> WAY_BITS == line + 1:
            if cache.replacement == _LRU:
                _move_to_front(tags, first, place, tag)
            return int(first + (tag & WAY_MASK))
    return NONE


@compiled
def replace(cache: Record, tags: Array, number: int, line: int) -> tuple[int, int]:
    """Make room for a line. Give its way and the line that was there."""
    first = _first_way(cache, number)
    place = first + cache.ways - 1
    while place > first and not tags[place - 1]:
        place -= 1
    cache.evictions += 1
    if cache.replacement == _RANDOM and tags[place]:
        place = first + scramble(cache.evictions) % cache.ways
    victim = int(tags[place])
    way = victim & WAY_MASK if victim else place - first
    _move_to_front(tags, first, place, (line + 1) << WAY_BITS | way)
    return int(first + way), (victim >> WAY_BITS) - 1


@compiled
def _move_to_front(tags: Array, first: int, place: int, tag: int) -> None:
    for later in range(place, first, -1):
        tags[later] = tags[later - 1]
    tags[first] = tag


@compiled
def clear(way: Record) -> None:
    way.valid = way.dirty = way.pending = way.ready = way.written = way.updaters = 0


@compiled
def find_or_install(cache: Record, tags: Array, ways: Array, number: int, line: int) -> int:
    """For a cache with nothing to write back."""
    way = look_up(cache, tags, number, line)
    if way == NONE:
        way, _ = replace(cache, tags, number, line)
        clear(ways[way])
    return way

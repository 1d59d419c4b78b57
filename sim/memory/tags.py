"""The tags of a set-associative cache. Its ways are the owner's records, each with the number of its `line`.

A set has groups of tags that the host compares at once. A tag has a digest of its line, and a rank: `ways`
for the newest line, 1 for the next victim of a full set, and 0 for an empty way. A line's *place* is its set
over its digest.
"""

from typing import Protocol, TypeVar

from cyclestack.base.jit import I16, NONE, Record, Span, Table, compiled, inlined, table, view
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import (
    address_of,
    decrement_above,
    lowest_bit,
    mask_below,
    mask_equal,
    pick,
    quotient,
    remainder,
)
from cyclestack.isa.code.sizes import LINE_BYTES

GROUP_WAYS = 16  # whose tags are compared at once
_DIGESTS = 1 << 15


class TagGroup(Record):
    digests: Table[I16] = table(GROUP_WAYS)
    ranks: Table[I16] = table(GROUP_WAYS)


class Cache(Record):
    sets: int
    ways: int
    groups: int
    fills: int
    tags: Span[TagGroup]


class Way(Protocol):
    line: int


AnyWay = TypeVar("AnyWay", bound=Way)


def sets_of(size_bytes: float, ways: int) -> int:
    return max(round(size_bytes / LINE_BYTES / ways), 1)


def shape_cache(cache: Cache, size_bytes: float, ways: int) -> None:
    cache.sets, cache.ways, cache.groups = sets_of(size_bytes, ways), ways, -(-ways // GROUP_WAYS)


@compiled
def empty_cache(cache: Cache, sets: int) -> None:
    for group in view(cache.tags)[: cache.sets * cache.groups if cache.fills else 0]:
        for way in range(GROUP_WAYS):
            group.digests[way] = group.ranks[way] = 0
    cache.sets, cache.fills = sets, 0


@inlined
def _offset(number: int, places: int) -> int:
    return scramble(quotient(number, places))


@inlined
def spread(number: int, places: int) -> int:
    """Pick a place, so that neighbours fill all places evenly and strides do not camp on one."""
    return remainder(number + _offset(number, places), places)


@inlined
def place_of(cache: Cache, line: int) -> int:
    """No digest is zero, which is that of an empty way."""
    return spread(line, cache.sets) * _DIGESTS + (_offset(line, cache.sets) % _DIGESTS | 1)


@inlined
def set_of(place: int) -> int:
    return place // _DIGESTS


@inlined
def _group(cache: Cache, place: int, number: int) -> TagGroup:
    return view(cache.tags)[place // _DIGESTS * cache.groups + number]


@inlined
def _way_number(cache: Cache, place: int, way: int) -> int:
    return int(place // _DIGESTS * cache.ways + way)


@inlined
def tags_address(cache: Cache, place: int) -> int:
    return address_of(_group(cache, place, 0))


@inlined
def way_address(cache: Cache, ways: Table[AnyWay], place: int) -> int:
    """Say where the host keeps the way that likely holds a line, or else that of the next victim."""
    group = _group(cache, place, 0)
    matches = mask_equal(group.digests, place % _DIGESTS)
    way = lowest_bit(pick(matches, matches, mask_below(group.ranks, 2)))
    return address_of(ways) + _way_number(cache, place, way) * ways.itemsize


@inlined
def look_up(cache: Cache, ways: Table[AnyWay], place: int, line: int) -> int:
    """Give the number of the way that holds `line`, which becomes the newest, or NONE."""
    return _search(cache, ways, place, line, True)


@inlined
def peek(cache: Cache, ways: Table[AnyWay], place: int, line: int) -> int:
    return _search(cache, ways, place, line, False)


@inlined
def _search(cache: Cache, ways: Table[AnyWay], place: int, line: int, is_use: bool) -> int:
    number = 0
    while True:
        group = _group(cache, place, number)
        matches = mask_equal(group.digests, place % _DIGESTS)
        while matches:
            way = number * GROUP_WAYS + lowest_bit(matches)
            if ways[_way_number(cache, place, way)].line == line:
                if is_use:
                    _make_newest(cache, place, group, lowest_bit(matches))
                return _way_number(cache, place, way)
            matches &= matches - 1
        number += 1
        if number == cache.groups:
            return NONE


@inlined
def rank_of(cache: Cache, place: int, way: int) -> int:
    return int(_group(cache, place, way // GROUP_WAYS).ranks[way % GROUP_WAYS])


@inlined
def is_full(cache: Cache, place: int) -> bool:
    return rank_of(cache, place, _next_victim(cache, place)) != 0


@inlined
def take_victim(cache: Cache, place: int) -> int:
    """Take an empty way, or else the one that was used longest ago."""
    return take_way(cache, place, _next_victim(cache, place))


@compiled
def retag_victim(cache: Cache, place: int) -> int:
    """In a full set, take the way that was used longest ago, and leave it the next to go."""
    way = _next_victim(cache, place)
    _group(cache, place, way // GROUP_WAYS).digests[way % GROUP_WAYS] = place % _DIGESTS
    return _way_number(cache, place, way)


@inlined
def take_way(cache: Cache, place: int, way: int) -> int:
    """Tag a way of the set for a new line, and give its number. It still has the state of the old one."""
    cache.fills += 1
    group = _group(cache, place, way // GROUP_WAYS)
    group.digests[way % GROUP_WAYS] = place % _DIGESTS
    _make_newest(cache, place, group, way % GROUP_WAYS)
    return _way_number(cache, place, way)


@inlined
def _next_victim(cache: Cache, place: int) -> int:
    number = 0
    while not mask_below(_group(cache, place, number).ranks, 2):
        number += 1
    return number * GROUP_WAYS + lowest_bit(mask_below(_group(cache, place, number).ranks, 2))


@inlined
def _make_newest(cache: Cache, place: int, group: TagGroup, index: int) -> None:
    rank = int(group.ranks[index])
    if cache.groups == 1:  # as nearly always
        decrement_above(group.ranks, rank)
    else:
        for number in range(cache.groups):
            decrement_above(_group(cache, place, number).ranks, rank)
    group.ranks[index] = cache.ways

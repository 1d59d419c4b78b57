"""Finds a line its way as a cache's policy says, and describes the access for the policies that watch."""

from typing import Protocol, TypeVar

from cyclestack.base.jit import NONE, Table, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.sim.memory.tags import Cache, is_full, look_up, rank_of, set_of, take_victim, take_way
from cyclestack.sim.policies.plug import (
    BYPASS,
    FILLED,
    TOUCHED,
    VICTIM,
    Plug,
    ask,
    ask_for_one,
    has_hook,
    tell,
)
from cyclestack.sim.policies.views import Access


class Way(Protocol):
    line: int
    valid: int
    dirty: int
    prefetched: int


AnyWay = TypeVar("AnyWay", bound=Way)


@inlined
def describe_access(plug: Plug, instruction: int, line: int, sectors: int, cycle: int) -> Access:
    """The caller adds who makes it, and whether it is a write or a prefetch."""
    access = follow(plug.access)
    access.cycle, access.pc = cycle, view(plug.pcs)[instruction]
    access.address, access.sectors = line * LINE_BYTES, sectors
    return access


@compiled
def steer(
    plug: Plug, unit: int, cache: Cache, ways: Table[AnyWay], place: int, may_bypass: bool
) -> tuple[int, bool]:
    """Give the way of the described access, or NONE; and whether it still has another line's state."""
    access = follow(plug.access)
    number, first = look_up(cache, ways, place, access.address // LINE_BYTES), set_of(place) * cache.ways
    access.sets, access.set, access.way, access.evicted = cache.sets, set_of(place), NONE, NONE
    access.hit = access.was_prefetched = 0
    if number != NONE:
        way = ways[number]
        access.way, access.hit = number - first, not access.sectors & ~way.valid
        if not access.is_write:
            access.was_prefetched = 0 if access.is_prefetch else count_bits(way.prefetched & access.sectors)
        if not access.is_prefetch:
            way.prefetched &= ~access.sectors
        tell(plug, TOUCHED, unit)
        return number, False
    if may_bypass and has_hook(plug, BYPASS) and ask(plug, BYPASS, unit):
        return NONE, False
    evicts = is_full(cache, place)
    if evicts and has_hook(plug, VICTIM):
        plug.count = cache.ways
        for index in range(cache.ways):
            seen, way = plug.ways[index], ways[first + index]
            seen.number, seen.address, seen.is_dirty = index, way.line * LINE_BYTES, way.dirty != 0
            seen.age = cache.ways - rank_of(cache, place, index)
        number = take_way(cache, place, ask_for_one(plug, VICTIM, unit))
    else:
        number = take_victim(cache, place)
    access.way, access.evicted = number - first, ways[number].line * LINE_BYTES if evicts else NONE
    tell(plug, FILLED, unit)
    return number, True

"""Shows L2's accesses to its policies of replacement and prefetching."""

from cyclestack.base.jit import NONE, compiled, follow, view
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.sim.memory.crossbar import READ, Packet
from cyclestack.sim.memory.l2_state import L2, slice_of
from cyclestack.sim.memory.mapping import locate
from cyclestack.sim.memory.replacement import describe_access, steer
from cyclestack.sim.memory.tags import peek
from cyclestack.sim.policies.plug import (
    ACCESSED,
    L2_PREFETCHER,
    L2_REPLACEMENT,
    PREFETCHED,
    USEFUL,
    add_count,
    ask,
    has_hook,
    log_counts,
)

OWN_PREFETCH = 2  # as a packet's `prefetcher`


@compiled
def watched_way(l2: L2, request: Packet, number: int, sectors: int) -> tuple[int, bool]:
    """Give the line's way in a partition, and whether that still has another line's state."""
    plug, partition = view(l2.plugs)[L2_REPLACEMENT], l2.partitions[number]
    access = describe_access(plug, request.instruction, request.line, sectors, request.cycle)
    access.sm, access.warp, access.block = request.sm, request.warp, request.grid_block
    access.is_write, access.is_prefetch = request.kind != READ, request.prefetcher != 0
    may_bypass = request.kind == READ and request.prefetcher != OWN_PREFETCH
    way, is_new = steer(plug, number, partition.cache, view(partition.ways), request.l2_place, may_bypass)
    log_counts(plug, slice_of(l2, request, number), request.instruction, request.cycle)
    return (partition.ways.length - 1, True) if way == NONE else (way, is_new)


@compiled
def start_prefetching(l2: L2, request: Packet) -> int:
    """Call after a read. The prefetcher sees it as the last partition did. Give the number of prefetches."""
    plug = view(l2.plugs)[L2_PREFETCHER]
    plug.prefetch_count = 0
    if has_hook(plug, ACCESSED):
        add_count(plug, USEFUL, follow(plug.access).was_prefetched)
        ask(plug, ACCESSED, 0)
        log_counts(plug, slice_of(l2, request, request.home), request.instruction, request.cycle)
    return plug.prefetch_count


@compiled
def next_prefetch(l2: L2, cause: Packet, index: int) -> bool:
    """Make `l2.prefetch` a read of the sectors that one of those lacks at home. Say whether there are any."""
    plug, request = view(l2.plugs)[L2_PREFETCHER], l2.prefetch
    request.cycle, request.instruction, request.sm = cause.cycle, cause.instruction, cause.sm
    request.warp, request.grid_block, request.line = cause.warp, cause.grid_block, plug.prefetch_lines[index]
    request.kind, request.prefetcher = READ, OWN_PREFETCH
    locate(l2, request)
    home = l2.partitions[request.home]
    number = peek(home.cache, view(home.ways), request.l2_place, request.line)
    request.sectors = plug.prefetch_sectors[index] & ~(0 if number == NONE else view(home.ways)[number].valid)
    add_count(plug, PREFETCHED, count_bits(request.sectors))
    log_counts(plug, slice_of(l2, request, request.home), request.instruction, request.cycle)
    return request.sectors != 0

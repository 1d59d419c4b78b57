"""The tag stage of L1: it finds each line of an op a way, and tells the policies that watch L1."""

from cyclestack.base.jit import NONE, Table, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.sim.ledger.event_log import emit
from cyclestack.sim.ledger.events import L1_SECTOR_HITS, L1_SECTOR_MISSES
from cyclestack.sim.memory.lines import LINE_SHIFT, SECTOR_MASK
from cyclestack.sim.memory.replacement import describe_access, steer
from cyclestack.sim.memory.tags import look_up, peek, place_of, take_victim
from cyclestack.sim.policies.plug import (
    ACCESSED,
    DROPPED,
    L1_PREFETCHER,
    L1_REPLACEMENT,
    PREFETCHED,
    USEFUL,
    WARP_POLICY,
    Plug,
    add_count,
    ask,
    has_hook,
    log_counts,
    tell,
)
from cyclestack.sim.sm.code import LOAD, STORE
from cyclestack.sim.sm.l1 import (
    L1,
    L1Way,
    blocked_until,
    load_sectors,
    port_opens,
    prefetch_sectors,
    read_sectors,
    store_sectors,
    update_sectors,
)
from cyclestack.sim.sm.mshrs import has_free_mshr
from cyclestack.sim.sm.ops import Op, QueuedLine


@inlined
def access_lines(l1: L1, op: Op, lines: Table[QueuedLine], bypasses: bool, now: int) -> None:
    """Take as many of the op's lines as can pass in this cycle. They lie in a ring."""
    accesses, sectors, hits = 0, 0, 0
    while (
        l1.line < op.lines and accesses < follow(l1.timing).lines_per_cycle and blocked_until(l1, op) <= now
    ):
        line, queued = l1.line, lines[op.first_line + l1.line & len(lines) - 1]
        hits += count_bits(_access_line(l1, op, queued, bypasses, now))
        sectors += count_bits(queued.word & SECTOR_MASK) * (l1.line - line)
        accesses += 1
    emit(l1.events, L1_SECTOR_HITS, l1.endpoint.sm, op.instruction, now, hits)
    emit(l1.events, L1_SECTOR_MISSES, l1.endpoint.sm, op.instruction, now, sectors - hits)


@inlined
def _access_line(l1: L1, op: Op, queued: QueuedLine, bypasses: bool, now: int) -> int:
    """Give the sectors that hit. The op moves on to its next line, unless this one needs another packet."""
    line, sectors, hits = queued.word >> LINE_SHIFT, queued.word & SECTOR_MASK, 0
    if op.action == STORE:
        way = view(l1.ways)[_way_for(l1, op, queued, now)]
        hits = store_sectors(l1, way, op, queued.word % (1 << LINE_SHIFT), now)
    elif op.action != LOAD:
        update_sectors(l1, op, line, sectors, now)
        # Lanes that name the same word go to L2 one after the other.
        l1.packets += 1
        if l1.packets * op.lines < op.wavefronts:
            return 0
        l1.packets = 0
    else:
        number = NONE if bypasses else _way_for(l1, op, queued, now)
        if number == NONE:
            read_sectors(l1, op, line, sectors, now)
        else:
            hits = load_sectors(l1, view(l1.ways)[number], op, sectors, now)
        if follow(l1.timing).is_watched and not bypasses:
            _prefetch(l1, op, now)
    l1.line += 1
    return hits


@inlined
def _way_for(l1: L1, op: Op, queued: QueuedLine, now: int) -> int:
    line, ways = queued.word >> LINE_SHIFT, view(l1.ways)
    if follow(l1.timing).is_watched:
        return _watched_way(l1, op, line, queued.word & SECTOR_MASK, False, now)
    number = look_up(l1.cache, ways, queued.l1_place, line)
    if number == NONE:
        number = take_victim(l1.cache, queued.l1_place)
        _hand_over(ways[number], line)
    return number


@inlined
def _hand_over(way: L1Way, line: int) -> None:
    way.line = line
    way.valid = way.unsent = way.pending = way.prefetched = way.dirty = way.ticket = way.sent_at = 0


@compiled
def _watched_way(l1: L1, op: Op, line: int, sectors: int, is_prefetch: bool, now: int) -> int:
    plugs, sm = view(follow(l1.timing).plugs), l1.endpoint.sm
    access = describe_access(plugs[L1_REPLACEMENT], op.instruction, line, sectors, now)
    access.sm, access.warp, access.block = sm, l1.warp, l1.grid_block
    access.is_write, access.is_prefetch = op.action == STORE, is_prefetch
    may_bypass = op.action == LOAD and not is_prefetch
    number, is_new = steer(
        plugs[L1_REPLACEMENT], sm, l1.cache, view(l1.ways), place_of(l1.cache, line), may_bypass
    )
    if is_new:
        _hand_over(view(l1.ways)[number], line)
    tell(plugs[WARP_POLICY], ACCESSED, sm)
    log_counts(plugs[L1_REPLACEMENT], sm, op.instruction, now)
    log_counts(plugs[WARP_POLICY], sm, op.instruction, now)
    return number


@compiled
def _prefetch(l1: L1, op: Op, now: int) -> None:
    """Call after a load has looked a line up."""
    plug = view(follow(l1.timing).plugs)[L1_PREFETCHER]
    if has_hook(plug, ACCESSED):
        add_count(plug, USEFUL, follow(plug.access).was_prefetched)
        plug.prefetch_count = 0
        ask(plug, ACCESSED, l1.endpoint.sm)
        for index in range(plug.prefetch_count):
            _prefetch_line(l1, plug, op, plug.prefetch_lines[index], plug.prefetch_sectors[index], now)
        log_counts(plug, l1.endpoint.sm, op.instruction, now)


@inlined
def _prefetch_line(l1: L1, plug: Plug, op: Op, line: int, sectors: int, now: int) -> None:
    ways = view(l1.ways)
    number = peek(l1.cache, ways, place_of(l1.cache, line), line)
    missing = sectors if number == NONE else sectors & ~ways[number].valid
    if not (has_free_mshr(l1.mshrs) and port_opens(l1) <= now):
        add_count(plug, DROPPED, count_bits(missing))
    elif missing:
        add_count(plug, PREFETCHED, count_bits(missing))
        prefetch_sectors(l1, ways[_watched_way(l1, op, line, missing, True, now)], op, missing, now)

"""The sectored, write-through L1, and its port to the crossbar."""

import numpy as np

from cyclestack.base.jit import (
    NONE,
    Array,
    Int8,
    Int16,
    Int32,
    Link,
    Record,
    Span,
    Storage,
    Table,
    compiled,
    connect,
    follow,
    inlined,
    table,
    zeros,
)
from cyclestack.base.jit.language.intrinsics import count_bits, pick, remainder
from cyclestack.models.gpu import MAX_PENDING_LINES, Gpu
from cyclestack.sim.clocking.units import NEVER, TICKS, as_ticks
from cyclestack.sim.ledger.event_log import EventLog
from cyclestack.sim.memory.crossbar import (
    FETCH_AND_UPDATE,
    MERGED_WRITE,
    READ,
    UPDATE,
    WRITE,
    Endpoint,
    Packet,
    Reply,
    send,
)
from cyclestack.sim.memory.l2_state import shortest_reply_cycles
from cyclestack.sim.memory.lines import SECTOR_MASK, are_whole
from cyclestack.sim.memory.tags import Cache, shape_cache
from cyclestack.sim.policies.plug import (
    ACCESSED,
    L1_PREFETCHER,
    L1_REPLACEMENT,
    WARP_POLICY,
    Plug,
    has_hook,
    is_in_use,
)
from cyclestack.sim.sm.code import ATOMIC, REDUCE, STORE
from cyclestack.sim.sm.mshrs import (
    Mshrs,
    await_line,
    await_prefetch,
    has_free_mshr,
    is_pending,
    mshr_of,
    note_reply,
)
from cyclestack.sim.sm.ops import Op


class L1Way(Record):
    line: int
    ticket: int  # of the MSHR that brings the last of the `pending` sectors
    sent_at: int  # until which the `unsent` sectors wait for more stores
    valid: Int16
    unsent: Int16
    pending: Int16
    prefetched: Int8  # and not yet read
    dirty: Int8  # never


class L1Timing(Record):
    lines_per_cycle: int
    port_queue_cycles: int
    request_ticks: int
    min_store_packets: int
    store_merge_cycles: int
    pending_stores: int
    held_stores: int
    trip_cycles: int  # to the nearest slice and back
    is_watched: int  # by any policy
    plugs: Span[Plug]


class L1(Record):
    timing: Link[L1Timing]
    events: Link[EventLog]
    endpoint: Endpoint
    cache: Cache
    ways: Span[L1Way]
    # The op at the front: its block, and how far it has come.
    block: int
    grid_block: Int32
    warp: Int32
    line: int
    packets: int
    hints: int
    port_free_ticks: int
    store_credit: int
    held_until: int  # the last store waits so long for room in the crossbar, and all else behind it
    unanswered_stores: int
    mshrs: Mshrs
    store_acknowledgements: Table[int] = table(MAX_PENDING_LINES)  # when each credit comes back
    earliest_acknowledgements: Table[int] = table(MAX_PENDING_LINES)  # by then the true one is known


def set_up_l1(caches: Array, gpu: Gpu, plugs: Table[Plug], storage: Storage) -> None:
    """`caches` has that of every SM. Each gets its size when a launch has chosen the carve-out."""
    spec, timings = gpu.l1, storage.allocate_shared(caches["timing"])
    timing: L1Timing = timings[0]
    timing.lines_per_cycle, timing.port_queue_cycles = spec.lines_per_cycle, spec.port_queue_cycles
    timing.request_ticks, timing.min_store_packets = as_ticks(spec.request_cycles), spec.min_store_packets
    timing.store_merge_cycles, timing.pending_stores = spec.store_merge_cycles, spec.pending_stores
    timing.held_stores = min(spec.held_stores, spec.pending_stores // 2)
    timing.trip_cycles = shortest_reply_cycles(gpu)
    watchers = (
        is_in_use(plugs[L1_REPLACEMENT]),
        is_in_use(plugs[L1_PREFETCHER]),
        has_hook(plugs[WARP_POLICY], ACCESSED),
    )
    timing.is_watched = any(watchers)
    connect(timing.plugs, plugs)
    largest = zeros(Cache)
    shape_cache(largest[0], spec.size_bytes, spec.ways)
    caches["cache"], caches["endpoint"]["sm"] = largest, np.arange(len(caches))
    storage.allocate_each(caches["cache"]["tags"], largest[0].sets * largest[0].groups)
    storage.allocate_each(caches["ways"], largest[0].sets * largest[0].ways)


@inlined
def port_opens(l1: L1) -> int:
    return l1.port_free_ticks // TICKS - follow(l1.timing).port_queue_cycles


@inlined
def last_store_leaves(l1: L1) -> int:
    return max(l1.port_free_ticks // TICKS, l1.held_until)


@inlined
def blocked_until(l1: L1, op: Op) -> int:
    """Give the cycle from which an op has the port and the credit for its next line."""
    free = port_opens(l1)
    if op.action != STORE and op.action != REDUCE:
        return free if has_free_mshr(l1.mshrs) else NEVER
    return max(free, l1.store_acknowledgements[l1.store_credit])


@inlined
def has_store_credits(l1: L1) -> bool:
    """Say whether a cycle's stores can go without one of the acknowledgements that are still unknown."""
    timing = follow(l1.timing)
    return l1.unanswered_stores + timing.lines_per_cycle + timing.held_stores < timing.pending_stores


@inlined
def take_reply(l1: L1, answer: Reply) -> int:
    """Give the cycle of a store's acknowledgement, or else NEVER."""
    if not answer.is_acknowledgement:
        note_reply(l1.mshrs, answer.slot, answer.cycle, answer.missed_l2)
        return NEVER
    l1.store_acknowledgements[answer.slot] = answer.cycle
    l1.unanswered_stores -= 1
    return answer.cycle


@inlined
def send_request(l1: L1, op: Op, kind: int, slot: int, line: int, sectors: int, now: int) -> Packet:
    packet = send(l1.endpoint, kind, slot % MAX_PENDING_LINES, now)
    packet.line, packet.sectors, packet.instruction = line, sectors, op.instruction
    packet.block, packet.access, packet.grid_block, packet.warp = l1.block, op.access, l1.grid_block, l1.warp
    packet.hints = l1.hints
    return packet


@inlined
def load_sectors(l1: L1, way: L1Way, op: Op, sectors: int, now: int) -> int:
    missing = sectors & ~way.valid
    if missing:
        _expect(l1, way, missing)
        way.ticket = read_sectors(l1, op, way.line, missing, now)
    elif sectors & way.pending and is_pending(l1.mshrs, way.ticket):
        await_line(l1.mshrs, op, now, 0, way.ticket)
    else:
        way.pending &= ~sectors
    return sectors & ~missing


@inlined
def prefetch_sectors(l1: L1, way: L1Way, op: Op, sectors: int, now: int) -> None:
    _expect(l1, way, sectors)
    use_port(l1, 1, now)
    way.prefetched |= sectors
    way.ticket = await_prefetch(l1.mshrs, count_bits(sectors))
    send_request(l1, op, READ, way.ticket, way.line, sectors, now).prefetcher = 1


@inlined
def _expect(l1: L1, way: L1Way, sectors: int) -> None:
    way.valid |= sectors
    way.pending = sectors | (way.pending if is_pending(l1.mshrs, way.ticket) else 0)


@compiled
def read_sectors(l1: L1, op: Op, line: int, sectors: int, now: int) -> int:
    use_port(l1, 1, now)
    ticket = await_line(l1.mshrs, op, NEVER, count_bits(sectors), NONE)
    if l1.held_until > now:
        mshr_of(l1.mshrs, ticket).earliest_reply = l1.held_until + follow(l1.timing).trip_cycles
    send_request(l1, op, READ, ticket, line, sectors, now)
    return ticket


@inlined
def store_sectors(l1: L1, way: L1Way, op: Op, touched: int, now: int) -> int:
    """`touched` is the low part of a line word. A store can join an unsent one to the same sectors."""
    timing, sectors = follow(l1.timing), touched & SECTOR_MASK
    hits = sectors if way.valid else 0
    way.valid |= sectors
    kind, credit = MERGED_WRITE, 0
    if now >= way.sent_at or sectors & ~way.unsent:
        least = 1 if are_whole(touched) else timing.min_store_packets
        use_port(l1, max(count_bits(sectors), least), now)
        way.unsent, way.sent_at = sectors, l1.port_free_ticks // TICKS + timing.store_merge_cycles
        kind, credit = WRITE, _take_store_credit(l1, now)
    send_request(l1, op, kind, credit, way.line, touched, now)
    return hits


@compiled
def update_sectors(l1: L1, op: Op, line: int, sectors: int, now: int) -> None:
    """L2 performs global atomics."""
    use_port(l1, max(count_bits(sectors), follow(l1.timing).min_store_packets), now)
    if op.action == ATOMIC:
        kind, slot = FETCH_AND_UPDATE, await_line(l1.mshrs, op, NEVER, count_bits(sectors), NONE)
    else:
        kind, slot = UPDATE, _take_store_credit(l1, now)
    send_request(l1, op, kind, slot, line, sectors, now)


@inlined
def use_port(l1: L1, packets: int, now: int) -> None:
    l1.port_free_ticks = max(l1.port_free_ticks, now * TICKS) + packets * follow(l1.timing).request_ticks


@inlined
def _take_store_credit(l1: L1, now: int) -> int:
    """Credits are used in turn. The last few only let a store wait in the SM for one of the others."""
    credit, timing = l1.store_credit, follow(l1.timing)
    awaited = remainder(credit + timing.held_stores, timing.pending_stores)
    earliest = l1.earliest_acknowledgements[awaited]
    l1.held_until = max(l1.held_until, pick(earliest > now, earliest, l1.store_acknowledgements[awaited]))
    l1.earliest_acknowledgements[credit] = now + timing.trip_cycles
    l1.store_acknowledgements[credit] = NEVER
    l1.unanswered_stores += 1
    l1.store_credit = credit + 1 if credit + 1 < timing.pending_stores else 0
    return credit

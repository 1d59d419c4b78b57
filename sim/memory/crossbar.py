"""Packets from the SMs to L2 and to the dispatcher, in an order that no quantum changes, and the replies."""

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    Int16,
    Int32,
    Link,
    Record,
    Span,
    Table,
    compiled,
    follow,
    inlined,
    table,
    view,
)
from cyclestack.base.jit.language.intrinsics import prefetch
from cyclestack.models.gpu import MAX_PENDING_LINES, MAX_SMS
from cyclestack.sim.clocking.units import HORIZON_SM_CYCLES, MAX_QUANTUM_CYCLES, NEVER

MAX_PACKETS = 2 * 16 * HORIZON_SM_CYCLES  # each may be moved once
FIRST_COPY_SLOT = MAX_PENDING_LINES  # of a reply; those below are L1's
_AHEAD_BYTES = 8 * HOST_LINE_BYTES

# The kinds of packet. Those from BLOCK_DONE on go to the dispatcher.
READ, WRITE, MERGED_WRITE, UPDATE, FETCH_AND_UPDATE, FLUSH, PERFORM, BLOCK_DONE, ROOM, CLAIM_WORK = range(10)
# The dispatcher passes these by. They go to other SMs; see `sync/cluster_network.py`.
REMOTE_READ, REMOTE_WRITE, REMOTE_UPDATE, BARRIER_NEWS = range(10, 14)


class Packet(Record, align_bytes=HOST_LINE_BYTES):
    cycle: int
    line: int
    l2_place: int  # L2 fills in where the line lives, with `home` and `slice`
    slot: Int32  # where the answer goes, or the channel or the ordered request that it is about
    sectors: Int32
    instruction: Int32
    block: Int32  # numbered about in the order of dispatch
    access: Int32  # which of its warp's accesses this is, above the warp's rank
    grid_block: Int32  # its index there
    warp: Int16  # its slot
    prefetcher: Int16  # the level of cache whose prefetch it is, or 0
    hints: Int16
    kind: Int16
    sm: Int16
    home: Int16
    slice: Int16


class Reply(Record):
    cycle: int
    slot: Int32
    is_acknowledgement: Int16  # of a store
    missed_l2: Int16


class Port(Record, align_bytes=HOST_LINE_BYTES):
    """One SM's side. Its packets that are still to be served lie from `first` to `stop`."""

    first: Int32
    due_stop: Int32  # of those in the quantum that is served
    stop: int
    question_cycle: int  # of the last packet whose answer may change what the SM does
    last_acknowledgement: int
    reply_count: int
    replies: Span[Reply]
    deferred: Int32  # reads whose replies await DRAM's scheduler
    is_awaiting: Int32  # the SM must look at its replies as soon as they are there


class Outbox(Record, align_bytes=2 * HOST_LINE_BYTES):
    """The part of the packets that one GPC writes."""

    first: int
    stop: int
    next_cycle: int  # the least of all outboxes is that of the first packet still to be served


class Crossbar(Record):
    packets: Table[Packet] = table(MAX_PACKETS)
    outboxes: Span[Outbox]
    served_cycle: int  # all packets from before it have been
    request_count: int  # of the packets being served, those for L2 come first
    sorted_count: int
    cursor: int  # of the dispatcher, among the others
    ports: Span[Port]
    due_cycles: Table[int] = table(
        MAX_SMS, align_bytes=HOST_LINE_BYTES
    )  # when each SM next has something to do
    starts: Table[int] = table(2 * MAX_QUANTUM_CYCLES + 1)
    sort_keys: Table[int] = table(MAX_PACKETS)  # twice the cycle, plus one if it goes to the dispatcher
    order: Table[Int32] = table(MAX_PACKETS)


class Endpoint(Record):
    """What an SM holds of the crossbar."""

    crossbar: Link[Crossbar]
    outbox: Link[Outbox]
    sm: int


@inlined
def port_of(endpoint: Endpoint) -> Port:
    return view(follow(endpoint.crossbar).ports)[endpoint.sm]


@inlined
def open_port(crossbar: Crossbar, outbox: Outbox, port: Port) -> None:
    """Call before an SM runs. What it has sent ahead of the clock moves up, to keep its packets together."""
    if port.first == port.stop or port.stop != outbox.stop:
        first = outbox.stop
        for i in range(port.first, port.stop):
            crossbar.packets[outbox.stop] = crossbar.packets[i]
            crossbar.sort_keys[outbox.stop] = crossbar.sort_keys[i]
            outbox.stop += 1
        port.first = first


@inlined
def close_port(crossbar: Crossbar, outbox: Outbox, port: Port) -> None:
    port.stop = outbox.stop
    outbox.next_cycle = min(outbox.next_cycle, _first_cycle(crossbar, port))


@inlined
def _first_cycle(crossbar: Crossbar, port: Port) -> int:
    return crossbar.sort_keys[port.first] // 2 if port.first < port.stop else NEVER


@inlined
def send(endpoint: Endpoint, kind: int, slot: int, now: int) -> Packet:
    crossbar, outbox = follow(endpoint.crossbar), follow(endpoint.outbox)
    packet = crossbar.packets[outbox.stop]
    prefetch(packet, _AHEAD_BYTES)
    crossbar.sort_keys[outbox.stop] = 2 * now + (kind >= BLOCK_DONE)
    outbox.stop += 1
    packet.cycle, packet.kind, packet.sm, packet.slot = now, kind, endpoint.sm, slot
    packet.prefetcher = packet.hints = 0
    if kind not in (WRITE, MERGED_WRITE, UPDATE, BLOCK_DONE):
        port_of(endpoint).question_cycle = now
    return packet


@inlined
def has_answers(crossbar: Crossbar, port: Port) -> bool:
    """Say whether all that the SM has asked for has been answered. Stores ask for nothing."""
    return port.question_cycle < crossbar.served_cycle and not port.deferred


@inlined
def reply(crossbar: Crossbar, request: Packet, cycle: int, missed_l2: bool) -> None:
    post_reply(crossbar, request.sm, request.slot, cycle, request.kind in (WRITE, UPDATE), missed_l2)


@inlined
def post_reply(
    crossbar: Crossbar, sm: int, slot: int, cycle: int, acknowledges: bool, missed_l2: bool
) -> None:
    port = view(crossbar.ports)[sm]
    answer = view(port.replies)[port.reply_count]
    port.reply_count += 1
    answer.cycle, answer.slot, answer.missed_l2, answer.is_acknowledgement = (
        cycle,
        slot,
        missed_l2,
        acknowledges,
    )
    if answer.is_acknowledgement:
        port.last_acknowledgement = max(port.last_acknowledgement, cycle)
    if port.is_awaiting:
        crossbar.due_cycles[sm] = crossbar.served_cycle


@inlined
def sorted_packet(crossbar: Crossbar, number: int) -> Packet:
    return crossbar.packets[crossbar.order[number]]


@compiled
def collect(crossbar: Crossbar, start_cycle: int, end_cycle: int) -> int:
    """Put a quantum's requests, and then the dispatcher's packets, in the order of (cycle, SM, sequence).

    It is a counting sort. The packets stay where they are until the SMs next run. Give the next one's cycle.
    """
    starts, cycles = crossbar.starts, end_cycle - start_cycle
    for key in range(2 * cycles + 1):
        starts[key] = 0
    for port in view(crossbar.ports):
        i = port.first
        while i < port.stop and crossbar.sort_keys[i] < 2 * end_cycle:
            starts[_bucket(crossbar.sort_keys[i], start_cycle, cycles) + 1] += 1
            i += 1
        port.due_stop = i
    for key in range(2 * cycles):
        starts[key + 1] += starts[key]
    crossbar.request_count, crossbar.sorted_count = starts[cycles], starts[2 * cycles]
    crossbar.cursor = crossbar.request_count
    crossbar.served_cycle, next_cycle = end_cycle, NEVER
    for port in view(crossbar.ports):
        for i in range(port.first, port.due_stop):
            key = _bucket(crossbar.sort_keys[i], start_cycle, cycles)
            crossbar.order[starts[key]] = i
            starts[key] += 1
        port.first = port.due_stop
        next_cycle = min(next_cycle, _first_cycle(crossbar, port))
    for outbox in view(crossbar.outboxes):
        outbox.next_cycle, outbox.stop = next_cycle, outbox.first if next_cycle == NEVER else outbox.stop
    return next_cycle


@inlined
def _bucket(sort_key: int, start_cycle: int, cycles: int) -> int:
    return sort_key // 2 - start_cycle + sort_key % 2 * cycles

"""The records of L2."""

from cyclestack.base.jit import (
    Int8,
    Int16,
    Int32,
    Link,
    Record,
    Span,
    Storage,
    Table,
    connect,
    inlined,
    table,
)
from cyclestack.models.gpu import MAX_SLICES, Gpu
from cyclestack.sim.clocking.units import as_ticks
from cyclestack.sim.ledger.event_log import EventLog
from cyclestack.sim.memory.channels import Dram, set_up_dram
from cyclestack.sim.memory.coalescer import Coalescer
from cyclestack.sim.memory.crossbar import Crossbar, Packet
from cyclestack.sim.memory.other_sms import OtherSms
from cyclestack.sim.memory.tags import Cache
from cyclestack.sim.policies.plug import L2_PREFETCHER, L2_REPLACEMENT, Plug, is_in_use
from cyclestack.traces.coalescing import SECTOR_BYTES


class L2Way(Record):
    line: int
    ready_ticks: int  # by which the `pending` sectors come, counted from before `L2.epoch_ticks`
    written: Int32  # the words of each sector, while it is only partly written
    valid: Int8
    dirty: Int8
    pending: Int16
    awaited: Int32  # the transfer that brings some of those, while its time is not known
    prefetched: Int32  # and not yet read


class Partition(Record):
    cache: Cache
    ways: Span[L2Way]  # the last is in no set: lines that bypass L2 pass through it


class Waiter(Record):
    """A read whose reply awaits a transfer. They are numbered from 1."""

    done_ticks: int
    far_ticks: int
    trip_cycles: Int32
    following: Int32
    sm: Int32
    slot: Int32


class Backing(Record):
    is_free: int
    dram: Dram
    others: OtherSms


class L2(Record):
    partition_count: int  # one or two
    slices_per_partition: int
    is_watched: int  # by a policy of replacement or prefetching
    slice_ticks: int  # for a sector
    fabric_ticks: int
    packet_ticks: int
    write_packet_ticks: int
    latency_cycles: int  # from the nearest slice
    spread_cycles: int
    far_latency_cycles: int
    atomic_ticks: int
    epoch_ticks: int  # the ways outlast the engine, whose time starts at 0
    free_waiter: int
    fresh_waiter: int
    events: Link[EventLog]
    crossbar: Link[Crossbar]
    plugs: Span[Plug]
    waiters: Span[Waiter]
    prefetch: Packet
    partitions: Table[Partition] = table(2)
    port_free_ticks: Table[int] = table(
        2 * MAX_SLICES
    )  # of each slice, to the SMs and to the other partition
    backing: Backing
    coalescer: Coalescer


def set_up_l2(l2: L2, gpu: Gpu, share: float, plugs: Table[Plug], storage: Storage) -> None:
    """Whole slices stand in for `share` of the real ones, each a little slower or quicker to match."""
    spec = gpu.l2
    l2.partition_count = spec.partitions
    l2.slices_per_partition = slices = slices_per_partition(gpu, share)
    l2_cycle = slices * spec.partitions / (spec.slices * share) / spec.clock_ratio
    l2.slice_ticks = as_ticks(SECTOR_BYTES / spec.slice_bytes_per_l2_cycle * l2_cycle)
    l2.fabric_ticks = as_ticks(SECTOR_BYTES / gpu.tma.fabric_bytes_per_l2_cycle * l2_cycle)
    l2.packet_ticks = as_ticks(l2_cycle)
    l2.write_packet_ticks = spec.write_packet_l2_cycles * l2.packet_ticks
    l2.latency_cycles = shortest_reply_cycles(gpu)
    l2.spread_cycles = round(2 * spec.latency_cycles * spec.latency_spread) + 1
    l2.far_latency_cycles = round(spec.far_latency_l2_cycles / spec.clock_ratio)
    l2.atomic_ticks = as_ticks(spec.atomic_l2_cycles / spec.clock_ratio)
    l2.coalescer.span_sms = gpu.tma.joining_sms * spec.partitions if gpu.joins_reads else 0
    l2.is_watched = is_in_use(plugs[L2_REPLACEMENT]) or is_in_use(plugs[L2_PREFETCHER])
    connect(l2.plugs, plugs)
    storage.allocate(l2.waiters, gpu.sm_count * (gpu.l1.pending_lines + gpu.tma.pending_lines) + 1)
    set_up_dram(l2.backing.dram, gpu, share, plugs, storage)


def slices_per_partition(gpu: Gpu, share: float) -> int:
    return max(round(gpu.l2.slices * share / gpu.l2.partitions), 1)


def shortest_reply_cycles(gpu: Gpu) -> int:
    return round(gpu.l2.latency_cycles * (1 - gpu.l2.latency_spread))


@inlined
def partition_of(l2: L2, sm: int) -> int:
    return sm & l2.partition_count - 1


@inlined
def slice_of(l2: L2, request: Packet, partition: int) -> int:
    return partition * l2.slices_per_partition + request.slice

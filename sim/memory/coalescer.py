"""L2's request coalescer: a read joins the same one from its own GPC, if that still queues for the slice.

It exists from sm_90 on. NVIDIA names the unit but not its rule.
"""

from cyclestack.base.jit import NONE, Record, Table, inlined, table
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import quotient
from cyclestack.models.gpu import MAX_SMS
from cyclestack.sim.clocking.units import TICKS
from cyclestack.sim.memory.crossbar import FIRST_COPY_SLOT, READ, Packet
from cyclestack.sim.memory.lines import SECTOR_MASK

_ENTRIES = 1 << 14  # a collision loses a chance to join


class QueuedRead(Record):
    key: int  # its line, its sectors and its group of SMs
    start_ticks: int


class Coalescer(Record):
    span_sms: int  # within so many, those of one partition are a group; 0 if there is no such unit
    reads: Table[QueuedRead] = table(_ENTRIES)


@inlined
def is_copy_read(request: Packet) -> bool:
    return request.slot >= FIRST_COPY_SLOT and request.kind == READ


@inlined
def may_join(coalescer: Coalescer, request: Packet) -> bool:
    return coalescer.span_sms != 0 and request.kind == READ and not request.prefetcher


@inlined
def join_or_queue(
    coalescer: Coalescer, request: Packet, partition: int, start_ticks: int, is_absent: bool
) -> int:
    """Give the tick at which the read that it joins starts. If NONE, it starts at its own."""
    group = 2 * quotient(request.sm, coalescer.span_sms) + partition
    key = (request.line * (SECTOR_MASK + 1) + request.sectors) * 2 * MAX_SMS + group
    read = coalescer.reads[(scramble(request.line) + group) % _ENTRIES]
    if read.key == key and read.start_ticks > request.cycle * TICKS and not is_absent:
        return read.start_ticks
    read.key, read.start_ticks = key, start_ticks
    return NONE

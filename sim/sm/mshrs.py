"""Miss-status holding registers: the lines that loads await from L2.

The warps that share a return queue get theirs in order. An entry's ticket has its serial number over its
slot. It is *timed* once its reply, the entry before it in its queue and the entry that brings its data are;
until then, `due` is only the earliest that it can be. A tournament among the queues' heads finds the next.
Prefetches have a queue of their own, whose head stands beside the tournament's winner.
"""

from cyclestack.base.jit import NONE, Int8, Int16, Record, Table, compiled, inlined, table
from cyclestack.base.jit.language.intrinsics import pick, prefetch
from cyclestack.models.gpu import MAX_PENDING_LINES, MAX_RETURN_QUEUES
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.sm.ops import Op

# A place in the tournament holds the cycle, then the low bits of the serial number, then the queue.
_SERIALS = 1 << 18
_PREFETCH_QUEUE = MAX_RETURN_QUEUES
_QUEUES = 2 * MAX_RETURN_QUEUES
_PER_CYCLE = _SERIALS * _QUEUES
_ROUNDS = MAX_RETURN_QUEUES.bit_length() - 1
_NO_RETURN = (1 << 63) - 1


class Mshr(Record):
    ticket: int
    due: int
    earliest_reply: int
    behind: Int16
    following: Int16
    op: Int16  # NONE for a prefetch
    queue: Int16
    sectors: Int16
    missed_l2: Int16
    is_timed: Int16
    follows_untimed: Int16


class Mshrs(Record):
    capacity: int
    pending: int
    tickets: int
    free_slot: int
    fresh_slot: int
    untimed_count: int
    tournament: Table[int] = table(2 * MAX_RETURN_QUEUES)
    last_due: Table[int] = table(MAX_RETURN_QUEUES + 1)  # of the last timed entry of each queue
    last_missed_l2: Table[Int8] = table(MAX_RETURN_QUEUES + 1)
    heads: Table[Int16] = table(MAX_RETURN_QUEUES + 1)
    tails: Table[Int16] = table(MAX_RETURN_QUEUES + 1)
    untimed: Table[Int16] = table(MAX_PENDING_LINES)
    entries: Table[Mshr] = table(MAX_PENDING_LINES)


@inlined
def reset_mshrs(mshrs: Mshrs) -> None:
    mshrs.free_slot = mshrs.heads[_PREFETCH_QUEUE] = NONE
    for queue in range(MAX_RETURN_QUEUES):
        mshrs.heads[queue] = mshrs.tails[queue] = NONE
        mshrs.tournament[queue] = mshrs.tournament[MAX_RETURN_QUEUES + queue] = _NO_RETURN


@inlined
def mshr_of(mshrs: Mshrs, ticket: int) -> Mshr:
    return mshrs.entries[ticket % MAX_PENDING_LINES]


@inlined
def has_free_mshr(mshrs: Mshrs) -> bool:
    return mshrs.pending < mshrs.capacity


@inlined
def is_pending(mshrs: Mshrs, ticket: int) -> bool:
    return ticket > 0 and mshr_of(mshrs, ticket).ticket == ticket


@inlined
def await_line(mshrs: Mshrs, op: Op, reply_at: int, sectors: int, behind: int) -> int:
    """Make an entry that `op` waits for, and give its ticket. `behind` is the entry that brings its data."""
    op.lines_awaited += 1
    return _enter(mshrs, op.number, op.return_queue, reply_at, sectors, behind)


@inlined
def await_prefetch(mshrs: Mshrs, sectors: int) -> int:
    return _enter(mshrs, NONE, _PREFETCH_QUEUE, NEVER, sectors, NONE)


@compiled
def _enter(mshrs: Mshrs, op: int, queue: int, reply_at: int, sectors: int, behind: int) -> int:
    slot = _take_slot(mshrs)
    mshrs.tickets += MAX_PENDING_LINES
    mshrs.pending += 1
    entry = mshrs.entries[slot]
    entry.ticket, entry.op, entry.queue, entry.sectors = mshrs.tickets + slot, op, queue, sectors
    entry.due, entry.following, entry.missed_l2, entry.is_timed = reply_at, NONE, 0, 0
    entry.behind = NONE if behind == NONE else behind % MAX_PENDING_LINES
    entry.follows_untimed = entry.earliest_reply = 0
    if mshrs.heads[queue] == NONE:
        mshrs.heads[queue] = slot
    else:
        last = mshrs.entries[mshrs.tails[queue]]
        last.following, entry.follows_untimed = slot, not last.is_timed
    mshrs.tails[queue] = slot
    _time_or_keep(mshrs, slot)
    return entry.ticket


@inlined
def _take_slot(mshrs: Mshrs) -> int:
    slot = mshrs.free_slot
    if slot == NONE:
        mshrs.fresh_slot += 1
        return mshrs.fresh_slot - 1
    mshrs.free_slot = mshrs.entries[slot].following
    prefetch(mshr_of(mshrs, mshrs.free_slot), 0)
    return slot


@inlined
def note_reply(mshrs: Mshrs, slot: int, reply_at: int, missed_l2: int) -> None:
    entry = mshrs.entries[slot]
    entry.due, entry.missed_l2 = max(reply_at, entry.earliest_reply), missed_l2


@inlined
def time_returns(mshrs: Mshrs) -> None:
    """Call when replies have come."""
    count, mshrs.untimed_count = mshrs.untimed_count, 0
    for i in range(count):
        _time_or_keep(mshrs, mshrs.untimed[i])


@inlined
def _time_or_keep(mshrs: Mshrs, slot: int) -> None:
    entry = mshrs.entries[slot]
    _follow(mshrs, entry)
    if entry.due == NEVER or entry.behind != NONE or entry.follows_untimed:
        mshrs.untimed[mshrs.untimed_count] = slot
        mshrs.untimed_count += 1
    else:
        _time(mshrs, entry)


@inlined
def _follow(mshrs: Mshrs, entry: Mshr) -> None:
    """Take over the time of the entry that brings the data as soon as it has one: its slot may be reused."""
    if entry.behind != NONE and mshrs.entries[entry.behind].is_timed:
        bringer = mshrs.entries[entry.behind]
        entry.due, entry.missed_l2, entry.behind = max(entry.due, bringer.due), bringer.missed_l2, NONE


@inlined
def _time(mshrs: Mshrs, entry: Mshr) -> None:
    if entry.due < mshrs.last_due[entry.queue]:  # it waits for what the one before it does
        entry.missed_l2 |= mshrs.last_missed_l2[entry.queue]
    mshrs.last_missed_l2[entry.queue] = entry.missed_l2
    entry.due = mshrs.last_due[entry.queue] = max(entry.due, mshrs.last_due[entry.queue])
    entry.is_timed = 1
    if entry.following != NONE:
        mshrs.entries[entry.following].follows_untimed = 0
    if mshrs.heads[entry.queue] == entry.ticket % MAX_PENDING_LINES:
        _enter_head(mshrs, entry.queue)


@inlined
def _enter_head(mshrs: Mshrs, queue: int) -> None:
    key = _NO_RETURN
    if mshrs.heads[queue] != NONE and head_of(mshrs, queue).is_timed:
        head = head_of(mshrs, queue)
        key = head.due * _PER_CYCLE + head.ticket // MAX_PENDING_LINES % _SERIALS * _QUEUES + queue
        prefetch(mshr_of(mshrs, head.following), 0)
    if queue == _PREFETCH_QUEUE:
        mshrs.tournament[0] = key
        return
    place = MAX_RETURN_QUEUES + queue
    for _ in range(_ROUNDS):
        mshrs.tournament[place] = key
        key = min(key, mshrs.tournament[place ^ 1])
        place //= 2
    mshrs.tournament[1] = key


@inlined
def head_of(mshrs: Mshrs, queue: int) -> Mshr:
    return mshrs.entries[mshrs.heads[queue]]


@inlined
def _due_of(key: int) -> int:
    return pick(key == _NO_RETURN, NEVER, key // _PER_CYCLE)


@inlined
def head_due(mshrs: Mshrs, queue: int) -> int:
    return _due_of(mshrs.tournament[MAX_RETURN_QUEUES + queue])


@inlined
def first_due(mshrs: Mshrs) -> int:
    return _due_of(min(mshrs.tournament[0], mshrs.tournament[1]))


@inlined
def take_return(mshrs: Mshrs) -> Mshr:
    """Remove the entry that is due first. It keeps its contents until the next one is made."""
    queue = min(mshrs.tournament[0], mshrs.tournament[1]) % _QUEUES
    entry = head_of(mshrs, queue)
    mshrs.pending -= 1
    slot, mshrs.heads[queue] = mshrs.heads[queue], entry.following
    entry.ticket, entry.following, mshrs.free_slot = NONE, mshrs.free_slot, slot
    _enter_head(mshrs, queue)
    return entry

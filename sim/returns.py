"""Lines that loads await from L2. The warps that share a return queue get theirs in order.

An entry's ticket has its serial number over its slot. It is *timed* once its reply, the entry before it in
its queue and the entry that brings its data are. A tournament among the queues' heads finds the next one due.
"""

from cyclestack.models.gpu import MAX_PENDING_LINES, MAX_RETURN_QUEUES
from cyclestack.sim.records import NEVER, NONE, TICKS
from cyclestack.traces.intrinsics import prefetch
from cyclestack.traces.jit import Record, compiled, inlined

# A place in the tournament holds the cycle, then the low bits of the serial number, then the queue.
_SERIALS = 1 << 18
_PER_CYCLE = _SERIALS * MAX_RETURN_QUEUES
_ROUNDS = MAX_RETURN_QUEUES.bit_length() - 1
NO_RETURN = (1 << 63) - 1


@inlined
def _entry(lsu: Record, ticket: int) -> Record:
    return lsu.returns[ticket % MAX_PENDING_LINES]


@inlined
def has_credit(machine: Record, lsu: Record) -> bool:
    return bool(lsu.returns_pending < machine.hardware.pending_lines)


@inlined
def is_pending(lsu: Record, ticket: int) -> bool:
    return bool(ticket > 0 and _entry(lsu, ticket).ticket == ticket)


@compiled
def await_line(machine: Record, sm: Record, op: Record, reply_at: int, sectors: int, behind: int) -> int:
    """Make an entry that `op` waits for, and give its ticket. `behind` is the entry that brings its data."""
    lsu, queue = sm.lsu, op.warp % machine.hardware.return_queues
    lsu.tickets += MAX_PENDING_LINES
    ticket = int(lsu.tickets + lsu.free_returns[lsu.returns_pending])
    lsu.returns_pending += 1
    op.lines_awaited += 1
    entry = _entry(lsu, ticket)
    entry.ticket, entry.op, entry.sectors, entry.missed_l2 = ticket, op.op, sectors, 0
    entry.queue, entry.following, entry.behind = queue, NONE, behind
    entry.reply_at, entry.earliest, entry.due = reply_at, 0, NEVER
    if lsu.queue_heads[queue] == NONE:
        lsu.queue_heads[queue] = ticket
    else:
        _entry(lsu, lsu.queue_tails[queue]).following = ticket
    lsu.queue_tails[queue] = ticket
    _follow(lsu, entry)
    if reply_at == NEVER or entry.behind != NONE or lsu.queue_untimed[queue]:
        lsu.untimed[lsu.untimed_count] = ticket
        lsu.untimed_count += 1
        lsu.queue_untimed[queue] += 1
    else:
        _time(lsu, entry)
    return ticket


@inlined
def expect_reply(lsu: Record, ticket: int) -> None:
    prefetch(_entry(lsu, ticket), 0)


@inlined
def take_reply(lsu: Record, ticket: int, reply_at: int, missed_l2: bool) -> None:
    entry = _entry(lsu, ticket)
    entry.reply_at, entry.missed_l2 = reply_at, missed_l2


@compiled
def time_returns(lsu: Record) -> None:
    """Call when L2 has answered every request so far."""
    for i in range(lsu.untimed_count):
        entry = _entry(lsu, lsu.untimed[i])
        lsu.queue_untimed[entry.queue] = 0
        _follow(lsu, entry)
        _time(lsu, entry)
    lsu.untimed_count = 0


@inlined
def _follow(lsu: Record, entry: Record) -> None:
    """Take over the time of the entry that brings the data as soon as it has one: its slot may be reused."""
    if entry.behind != NONE and _entry(lsu, entry.behind).due != NEVER:
        bringer = _entry(lsu, entry.behind)
        entry.earliest, entry.missed_l2, entry.behind = bringer.due, bringer.missed_l2, NONE


@inlined
def _time(lsu: Record, entry: Record) -> None:
    entry.due = lsu.queue_due[entry.queue] = max(entry.reply_at, entry.earliest, lsu.queue_due[entry.queue])
    if lsu.queue_heads[entry.queue] == entry.ticket:
        _enter_head(lsu, entry.queue)


@compiled
def _enter_head(lsu: Record, queue: int) -> None:
    head, key = lsu.queue_heads[queue], NO_RETURN
    if head != NONE and _entry(lsu, head).due != NEVER:
        key = (
            _entry(lsu, head).due * _PER_CYCLE
            + head // MAX_PENDING_LINES % _SERIALS * MAX_RETURN_QUEUES
            + queue
        )
        prefetch(_entry(lsu, _entry(lsu, head).following), 0)
    place = MAX_RETURN_QUEUES + queue
    for _ in range(_ROUNDS):
        lsu.tournament[place] = key
        key = min(key, lsu.tournament[place ^ 1])
        place //= 2
    lsu.tournament[1] = key


@inlined
def head_of(lsu: Record, queue: int) -> Record:
    return _entry(lsu, lsu.queue_heads[queue])


@inlined
def head_due(lsu: Record, queue: int) -> int:
    key = lsu.tournament[MAX_RETURN_QUEUES + queue]
    return NEVER if key == NO_RETURN else int(key // _PER_CYCLE)


@inlined
def next_return(lsu: Record) -> int:
    if lsu.tournament[1] == NO_RETURN:
        return NEVER
    return int(max(lsu.tournament[1] // _PER_CYCLE, lsu.reply_free_ticks // TICKS))


@compiled
def take_return(lsu: Record) -> Record:
    """Remove the entry that is due first. It keeps its contents until the next one is made."""
    queue = lsu.tournament[1] % MAX_RETURN_QUEUES
    entry = head_of(lsu, queue)
    lsu.returns_pending -= 1
    lsu.free_returns[lsu.returns_pending] = entry.ticket % MAX_PENDING_LINES
    lsu.queue_heads[queue], entry.ticket = entry.following, NONE
    _enter_head(lsu, queue)
    return entry

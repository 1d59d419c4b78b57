"""Lines that loads await from L2. The warps that share a return queue get theirs in order.

Entries are numbered as they are made. One is *timed* once its reply, the entry before it in its queue and
the entry that brings its data are; it then sits in a heap by the cycle at which it is due.
"""

from cyclestack.sim.records import NEVER, NONE, RETURN_SLOTS, TICKS
from cyclestack.traces.jit import Record, compiled


@compiled
def has_credit(machine: Record, lsu: Record) -> bool:
    in_ring = lsu.returns_tail - lsu.returns_head
    return bool(lsu.returns_pending < machine.hardware.pending_lines and in_ring < RETURN_SLOTS // 2)


@compiled
def is_pending(lsu: Record, number: int) -> bool:
    return bool(number >= lsu.returns_head and not lsu.returns[number % RETURN_SLOTS].returned)


@compiled
def await_line(machine: Record, sm: Record, op: Record, reply_at: int, sectors: int, behind: int) -> int:
    """Make an entry that `op` waits for, and give its slot. `behind` is the entry that brings its data."""
    lsu = sm.lsu
    number, queue = int(lsu.returns_tail), op.warp % machine.hardware.return_queues
    entry = lsu.returns[number % RETURN_SLOTS]
    entry.op, entry.reply_at, entry.sectors, entry.behind = op.op, reply_at, sectors, behind
    entry.previous = lsu.queue_tails[queue] if is_pending(lsu, lsu.queue_tails[queue]) else NONE
    entry.due, entry.missed_l2, entry.returned = NEVER, 0, 0
    lsu.queue_tails[queue] = number
    lsu.returns_tail += 1
    lsu.returns_pending += 1
    op.lines_awaited += 1
    _time(lsu, number)
    return number % RETURN_SLOTS


@compiled
def time_returns(lsu: Record) -> None:
    """Call when L2 has answered every request so far."""
    for number in range(max(lsu.returns_timed, lsu.returns_head), lsu.returns_tail):
        if lsu.returns[number % RETURN_SLOTS].due == NEVER:
            _time(lsu, number)
    lsu.returns_timed = lsu.returns_tail


@compiled
def _time(lsu: Record, number: int) -> None:
    entry = lsu.returns[number % RETURN_SLOTS]
    due = entry.reply_at
    if entry.previous != NONE:
        due = max(due, lsu.returns[entry.previous % RETURN_SLOTS].due)
    if entry.behind != NONE:
        due = max(due, lsu.returns[entry.behind % RETURN_SLOTS].due)
        entry.missed_l2 = lsu.returns[entry.behind % RETURN_SLOTS].missed_l2
    if due == NEVER:
        return
    entry.due = due
    lsu.heap_size += 1
    place = lsu.heap_size
    while place > 1 and _sooner(lsu, number, lsu.heap[place // 2]):
        lsu.heap[place] = lsu.heap[place // 2]
        place //= 2
    lsu.heap[place] = number


@compiled
def _sooner(lsu: Record, first: int, second: int) -> bool:
    first_due, second_due = lsu.returns[first % RETURN_SLOTS].due, lsu.returns[second % RETURN_SLOTS].due
    return bool(first_due < second_due or (first_due == second_due and first < second))


@compiled
def next_return(lsu: Record) -> int:
    if not lsu.heap_size:
        return NEVER
    return int(max(lsu.returns[lsu.heap[1] % RETURN_SLOTS].due, lsu.reply_free_ticks // TICKS))


@compiled
def take_return(lsu: Record) -> int:
    """Remove the entry that is due first, and give its slot."""
    slot, last = int(lsu.heap[1] % RETURN_SLOTS), lsu.heap[lsu.heap_size]
    lsu.heap_size -= 1
    place = 1
    while 2 * place <= lsu.heap_size:
        child = 2 * place
        if child < lsu.heap_size and _sooner(lsu, lsu.heap[child + 1], lsu.heap[child]):
            child += 1
        if _sooner(lsu, last, lsu.heap[child]):
            break
        lsu.heap[place] = lsu.heap[child]
        place = child
    lsu.heap[place] = last
    lsu.returns[slot].returned = 1
    lsu.returns_pending -= 1
    while lsu.returns_head < lsu.returns_tail and lsu.returns[lsu.returns_head % RETURN_SLOTS].returned:
        lsu.returns_head += 1
    return slot

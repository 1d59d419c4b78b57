"""Each scheduler's queue of ops for the load-store unit, which takes from them in turn."""

from cyclestack.base.jit import NONE, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, pick, prefetch, prefetch_address
from cyclestack.models.gpu import MAX_SCHEDULERS
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.feed.pool import take_word
from cyclestack.sim.feed.words import IS_ORDERED, ROUTE_SHIFT, lines_of, shared_wavefronts_of, wavefronts_of
from cyclestack.sim.memory.lines import LINE_SHIFT, in_frame
from cyclestack.sim.memory.tags import place_of, tags_address, way_address
from cyclestack.sim.sm.code import (
    BARRIER_SYNC,
    GLOBAL_QUEUE,
    GLOBAL_QUEUE_SLOT,
    MIO_QUEUE_SLOT,
    REMOTE,
    TEXTURE_QUEUE,
    TEXTURE_QUEUE_SLOT,
    Static,
)
from cyclestack.sim.sm.l1 import L1
from cyclestack.sim.sm.ops import Op, QueuedLine
from cyclestack.sim.sm.ready_lists import reopen_lists
from cyclestack.sim.sm.state import (
    MAX_WARPS,
    QUEUE_SLOTS,
    Lsu,
    OpQueue,
    Scheduler,
    Sm,
    Warp,
    pool_of,
    static_of,
)
from cyclestack.sim.sm.timing import SmTiming
from cyclestack.traces.trace import MAX_WARPS_PER_BLOCK


@inlined
def queued_line(queue: OpQueue, number: int) -> QueuedLine:
    return view(queue.lines)[number & queue.lines.length - 1]


@inlined
def enqueue(
    sm: Sm, scheduler: Scheduler, warp: Warp, static: Static, action: int, operand: int, now: int
) -> None:
    lsu, queue, timing, op = sm.lsu, scheduler.queue, follow(sm.timing), _new_op(sm, scheduler, warp, action)
    if operand >> ROUTE_SHIFT > 0:
        op.action, sm.routes[op.number] = REMOTE, operand >> ROUTE_SHIFT
    if op.is_ordered or action >= BARRIER_SYNC:
        sm.operands[op.number] = operand & (1 << ROUTE_SHIFT) - 1
    if queue.head == queue.tail and (lsu.op == NONE or lsu.turn != scheduler.number):
        queue.lines_head = queue.lines_tail = 0  # the start of the ring is in the host's cache
    op.due, op.first_line = now + timing.entry_cycles, queue.lines_tail & queue.lines.length - 1
    op.entered = op.due
    if static.queue == TEXTURE_QUEUE:  # it leaves the queue when the SM's texture unit can take it
        op.due = max(op.due, sm.unit_free[TEXTURE_QUEUE_SLOT])
        sm.unit_free[TEXTURE_QUEUE_SLOT] = op.due + static.unit_cycles
        queue.texture_ops += 1
    for index in range(op.lines):
        word = in_frame(take_word(pool_of(sm), warp), sm.index * MAX_WARPS + warp.slot)
        queued_line(queue, op.first_line + index).word = word
    queue.lines_tail += op.lines
    if queue.head == queue.tail:
        _lead_queue(sm, op)
        _prefetch_ways(sm, op)
    queue.ops[queue.tail % QUEUE_SLOTS] = op.number
    queue.tail += 1
    queue.global_ops += static.queue >= GLOBAL_QUEUE
    _note_room(timing, scheduler)
    lsu.next_cycle = min(lsu.next_cycle, max(op.due, lsu.front_free))


@inlined
def _new_op(sm: Sm, scheduler: Scheduler, warp: Warp, action: int) -> Op:
    lsu, number, step = sm.lsu, sm.lsu.free_op, warp.step
    if number == NONE:
        number, lsu.fresh_op = lsu.fresh_op, lsu.fresh_op + 1
    else:
        lsu.free_op = sm.ops[number].following
        prefetch(sm.ops, lsu.free_op * sm.ops.itemsize)
    op = sm.ops[number]
    op.number, op.instruction, op.blame, warp.blame = number, warp.instruction, warp.blame, ~number
    op.scheduler, op.position, op.block = scheduler.number, warp.position, warp.block
    op.action, op.return_queue, op.is_ordered = action, warp.return_queue, step & IS_ORDERED != 0
    op.lines, op.wavefronts = lines_of(step), wavefronts_of(step)
    op.shared_wavefronts, op.ways_prefetched = shared_wavefronts_of(step), 0
    op.access, warp.accesses = warp.accesses * MAX_WARPS_PER_BLOCK + warp.rank, (warp.accesses + 1) & 0xFFFFFF
    warp.ops_under_way += 1
    return op


@inlined
def _note_room(timing: SmTiming, scheduler: Scheduler) -> None:
    queue, accepts = scheduler.queue, scheduler.unit_accepts
    accepts[GLOBAL_QUEUE_SLOT] = pick(queue.global_ops >= timing.global_queue_entries, NEVER, 0)
    accepts[TEXTURE_QUEUE_SLOT] = pick(
        queue.texture_ops >= timing.texture_queue_entries, NEVER, accepts[GLOBAL_QUEUE_SLOT]
    )
    accepts[MIO_QUEUE_SLOT] = pick(
        queue.tail - queue.head - queue.global_ops >= timing.queue_entries, NEVER, 0
    )


@inlined
def queued_op(sm: Sm, queue: OpQueue, place: int) -> Op:
    return sm.ops[queue.ops[place % QUEUE_SLOTS]]


@inlined
def _lead_queue(sm: Sm, op: Op) -> None:
    """The op has come to the head of its queue, where the sets of its lines are worked out."""
    sm.lsu.op_due[op.scheduler] = max(sm.lsu.queue_free[op.scheduler], op.due)
    sm.lsu.used_queues |= 1 << op.scheduler
    for index in range(op.lines):
        queued = queued_line(sm.schedulers[op.scheduler].queue, op.first_line + index)
        queued.l1_place = place_of(sm.l1.cache, queued.word >> LINE_SHIFT)
        prefetch_address(tags_address(sm.l1.cache, queued.l1_place))


@inlined
def prefetch_tags(l1: L1, line_word: int) -> None:
    prefetch_address(tags_address(l1.cache, place_of(l1.cache, line_word >> LINE_SHIFT)))


@inlined
def _prefetch_ways(sm: Sm, op: Op) -> None:
    lines, op.ways_prefetched = 0 if op.ways_prefetched else op.lines, 1
    for index in range(lines):
        place = queued_line(sm.schedulers[op.scheduler].queue, op.first_line + index).l1_place
        prefetch_address(way_address(sm.l1.cache, view(sm.l1.ways), place))


@inlined
def next_op_due(lsu: Lsu) -> int:
    due = NEVER
    for number in range(MAX_SCHEDULERS):
        due = min(due, lsu.op_due[number])
    return due


@inlined
def _next_in_turn(queues: int, last: int) -> int:
    later = queues & (-2 << last)
    return lowest_bit(pick(later, later, queues))


@inlined
def dequeue(sm: Sm, now: int) -> int:
    """Take the next op in turn that is due, and give its number, or NONE."""
    lsu, queues = sm.lsu, sm.lsu.used_queues
    while queues:
        number = _next_in_turn(queues, lsu.turn)
        queues ^= 1 << number
        if lsu.op_due[number] <= now:
            lsu.turn = number
            following = sm.schedulers[_next_in_turn(lsu.used_queues, number)].queue
            _prefetch_ways(sm, queued_op(sm, following, following.head))
            return _take_head(sm, sm.schedulers[number], now)
    return NONE


@inlined
def _take_head(sm: Sm, scheduler: Scheduler, now: int) -> int:
    lsu, queue, timing = sm.lsu, scheduler.queue, follow(sm.timing)
    op = queued_op(sm, queue, queue.head)
    reopen_lists(sm, scheduler, now)
    queue.head += 1
    queue.lines_head += op.lines
    kind = static_of(sm, op.instruction).queue
    queue.global_ops -= kind >= GLOBAL_QUEUE
    queue.texture_ops -= kind == TEXTURE_QUEUE
    _note_room(timing, scheduler)
    lsu.queue_free[scheduler.number] = now + timing.queue_interval_cycles
    if queue.head < queue.tail:
        _lead_queue(sm, queued_op(sm, queue, queue.head))
    else:
        lsu.op_due[scheduler.number] = NEVER
        lsu.used_queues ^= 1 << scheduler.number
    return int(op.number)

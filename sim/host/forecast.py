"""Lists the host memory that an SM is likely to use in its next turn."""

from typing import Any

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    HOST_PAGE_BYTES,
    IS_COMPILED,
    NONE,
    Record,
    Table,
    compiled,
    follow,
    inlined,
    table,
    view,
)
from cyclestack.base.jit.language.intrinsics import address_of, lowest_bit, remainder
from cyclestack.models.gpu import MAX_SCHEDULERS
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.feed.channels import Feed
from cyclestack.sim.ledger.account import Account
from cyclestack.sim.ledger.holders import hold_of
from cyclestack.sim.memory.crossbar import port_of
from cyclestack.sim.memory.tags import tags_address, way_address
from cyclestack.sim.policies.issue_order import likely_next
from cyclestack.sim.sm.agenda import warps_to_wake
from cyclestack.sim.sm.fetch import INSTRUCTIONS_PER_LINE
from cyclestack.sim.sm.mshrs import Mshrs, head_due, head_of
from cyclestack.sim.sm.op_queue import queued_line, queued_op
from cyclestack.sim.sm.ops import Op
from cyclestack.sim.sm.queueing import LOAD_STORE_UNIT, PIPES
from cyclestack.sim.sm.state import OpQueue, Scheduler, Sm, Warp, pool_of

ENTRY_BYTES = 2 * HOST_LINE_BYTES  # that one address in the list stands for

_FEWEST_SMS = 12  # fewer stay in the host's cache together
_FEWEST_ISSUES = 12  # in a turn, for the list to pay
_WARP_BYTES = Warp.dtype.itemsize
_SCHEDULER_BYTES = Scheduler.offset_bytes("list_warps") + HOST_LINE_BYTES
_ACCOUNT_BYTES = Account.offset_bytes("shown") + HOST_LINE_BYTES
_SM_BYTES = Sm.offset_bytes("l1", "mshrs", "tournament") + HOST_LINE_BYTES
_RETURN_QUEUES_BYTES = Mshrs.offset_bytes("untimed") - Mshrs.offset_bytes("tournament") + HOST_LINE_BYTES
# About as many as a turn uses.
_SPARES, _QUEUED_LINES, _CODE_LINES, _CONSTANT_LINES, _HOLDS = 8, 32, 16, 16, 24


class Forecast(Record, align_bytes=HOST_PAGE_BYTES):
    count: int
    lasting_count: int  # of the entries that every turn uses, which stay at the start
    queue_heads: Table[int] = table(MAX_SCHEDULERS)  # after the last turn
    addresses: Table[int] = table(1024)


@compiled
def list_needs(forecast: Forecast, sm: Sm, issues: int, until_cycle: int) -> None:
    """Call after a turn with so many issues. The next one is taken to end at `until_cycle`."""
    forecast.count = 0
    if issues < _FEWEST_ISSUES or sm.sm_count < _FEWEST_SMS or not IS_COMPILED:
        return
    if not forecast.lasting_count:
        forecast.lasting_count = _list_lasting_needs(forecast, sm)
    forecast.count = forecast.lasting_count
    _expect_near(forecast, sm.arrivals, sm.arrivals_head)
    _expect_load_store_unit(forecast, sm)
    returning, stuck = _expect_returns(forecast, sm, until_cycle) if sm.l1.mshrs.pending else (0, 0)
    for number in range(follow(sm.timing).schedulers):
        scheduler = sm.schedulers[number]
        _expect_queued_lines(forecast, scheduler.queue)
        warps = _expect_queue(forecast, sm, scheduler) & ~_warps_of_queues(sm, scheduler, stuck)
        warps |= _warps_of_queues(sm, scheduler, returning) | warps_to_wake(scheduler)
        _expect_warps(forecast, sm, scheduler, warps)
    for number in range(sm.arrivals_head, sm.arrivals_tail):
        expect_block(forecast, follow(sm.feed), sm.arrivals[number % len(sm.arrivals)].channel)


@compiled
def _list_lasting_needs(forecast: Forecast, sm: Sm) -> int:
    schedulers, tags = follow(sm.timing).schedulers, view(sm.l1.cache.tags)
    # Pages first, so that the host looks them up side by side.
    for number in range(schedulers):
        _expect(forecast, address_of(sm.schedulers[number]))
        _expect(forecast, address_of(sm.schedulers[number]) + HOST_PAGE_BYTES)
    for address in (address_of(sm.ops), address_of(tags), address_of(tags) + HOST_PAGE_BYTES):
        _expect(forecast, address)
    _expect(forecast, address_of(sm.l1.mshrs.entries))
    _expect(forecast, address_of(sm.l1.mshrs.untimed))
    _expect_bytes(forecast, address_of(sm), _SM_BYTES)
    _expect(forecast, address_of(view(sm.holders)[LOAD_STORE_UNIT]))
    _expect_bytes(forecast, address_of(sm.allocator) - HOST_LINE_BYTES, 2 * ENTRY_BYTES)
    _expect_first(forecast, sm.blocks, sm.allocator.max_blocks - sm.allocator.spare_blocks)
    _expect_first(forecast, view(port_of(sm.l1.endpoint).replies), _QUEUED_LINES)
    _expect_first(forecast, view(sm.fetch.constants), _CONSTANT_LINES)
    code_lines = view(sm.launches)[0].last_instruction // INSTRUCTIONS_PER_LINE + 1
    _expect_first(forecast, view(sm.fetch.l0), min(code_lines, _CODE_LINES) * schedulers)
    for number in range(schedulers):
        scheduler, account = sm.schedulers[number], sm.schedulers[number].account
        _expect_bytes(forecast, address_of(scheduler), _SCHEDULER_BYTES)
        _expect_first(forecast, scheduler.stall_end, scheduler.positions)
        _expect_bytes(forecast, address_of(scheduler.order), (3 + scheduler.positions) * 8)
        _expect_bytes(forecast, address_of(account), _ACCOUNT_BYTES)
        _expect_first(forecast, account.share_marks, scheduler.positions)
        _expect_first(forecast, account.lists, sm.ready_lists.length)
        _expect_holders(forecast, sm, number)
    return forecast.count


@inlined
def _expect_holders(forecast: Forecast, sm: Sm, scheduler: int) -> None:
    pipes = 0
    for needs in view(sm.ready_lists):
        pipes |= 1 << needs.unit | 1 << needs.other_unit
    pipes %= 1 << PIPES
    while pipes:
        holders = view(sm.holders)[(scheduler + 1) * PIPES + lowest_bit(pipes)]
        pipes &= pipes - 1
        _expect(forecast, address_of(holders))
        _expect_first(forecast, view(holders.holds), holders.holds.length)


@inlined
def expect_block(forecast: Forecast, feed: Feed, number: int) -> None:
    channel, words = view(feed.channels)[number], view(feed.pool.words)
    for rank in range(feed.sources[channel.launch].warps_per_block if forecast.count else 0):
        _expect(forecast, address_of(channel.warps[rank]))
        _expect(forecast, address_of(words) + channel.warps[rank].head * words.itemsize)


@inlined
def _expect(forecast: Forecast, address: int) -> None:
    forecast.addresses[forecast.count] = address
    forecast.count += forecast.count < len(forecast.addresses) - 1


@inlined
def _expect_bytes(forecast: Forecast, address: int, size_bytes: int) -> None:
    stop = address + size_bytes
    while address < stop:
        _expect(forecast, address)
        address += ENTRY_BYTES


@inlined
def _expect_first(forecast: Forecast, rows: Table[Any], count: int) -> None:
    _expect_bytes(forecast, address_of(rows), count * rows.itemsize)


@inlined
def _expect_near(forecast: Forecast, rows: Table[Any], row: int) -> None:
    _expect(forecast, address_of(rows) + row % len(rows) * rows.itemsize)


@inlined
def _expect_load_store_unit(forecast: Forecast, sm: Sm) -> None:
    lsu, l1, mshrs = sm.lsu, sm.l1, sm.l1.mshrs
    for ahead in range(0, _QUEUED_LINES, ENTRY_BYTES // l1.store_acknowledgements.itemsize):
        _expect_near(forecast, l1.store_acknowledgements, l1.store_credit + ahead)
    for behind in range(0, l1.unanswered_stores, ENTRY_BYTES // l1.store_acknowledgements.itemsize):
        _expect_near(forecast, l1.store_acknowledgements, l1.store_credit - 1 - behind)
    for number in range(mshrs.untimed_count):
        _expect_near(forecast, mshrs.entries, mshrs.untimed[number])
    holders = view(sm.holders)[LOAD_STORE_UNIT]
    for turn in range(-_HOLDS, _HOLDS, ENTRY_BYTES // view(holders.holds).itemsize):
        _expect(forecast, address_of(hold_of(holders, holders.turns + turn)))
    if lsu.op != NONE:
        _expect_lines(forecast, sm, sm.ops[lsu.op], l1.line)
    op, entry = lsu.free_op, mshrs.free_slot
    for _ in range(_SPARES):
        if op != NONE:
            _expect_near(forecast, sm.ops, op)
            op = sm.ops[op].following
        if entry != NONE:
            _expect_near(forecast, mshrs.entries, entry)
            entry = mshrs.entries[entry].following


@inlined
def _expect_returns(forecast: Forecast, sm: Sm, until_cycle: int) -> tuple[int, int]:
    """Give the return queues from which a line comes in the next turn, and those that take longer."""
    mshrs, returning, stuck = sm.l1.mshrs, 0, 0
    _expect_bytes(forecast, address_of(mshrs.tournament), _RETURN_QUEUES_BYTES)
    for queue in range(follow(sm.timing).return_queues):
        due = head_due(mshrs, queue)
        returning |= int(due < until_cycle) << queue
        stuck |= int(until_cycle <= due < NEVER) << queue
    remaining = returning
    while remaining:
        queue = lowest_bit(remaining)
        remaining ^= 1 << queue  # subtracting one would overflow at the last queue
        entry = head_of(mshrs, queue)
        _expect(forecast, address_of(entry))
        _expect_near(forecast, sm.ops, entry.op)
        if entry.following != NONE:
            _expect_near(forecast, mshrs.entries, entry.following)
            _expect_near(forecast, sm.ops, mshrs.entries[entry.following].op)
    return returning, stuck


@inlined
def _expect_queued_lines(forecast: Forecast, queue: OpQueue) -> None:
    lines = min(queue.lines_tail - queue.lines_head + 1, _QUEUED_LINES)
    for ahead in range(0, lines, ENTRY_BYTES // view(queue.lines).itemsize):
        _expect(forecast, address_of(queued_line(queue, queue.lines_head + ahead)))
        _expect(forecast, address_of(queued_line(queue, queue.lines_tail + ahead)))


@inlined
def _expect_queue(forecast: Forecast, sm: Sm, scheduler: Scheduler) -> int:
    """Take it to move about as far as in the last turn. Give the warps that it will then not hold up."""
    queue = scheduler.queue
    ops, warps = queue.head - forecast.queue_heads[scheduler.number] + 1, 0
    forecast.queue_heads[scheduler.number] = queue.head
    for place in range(queue.head, min(queue.tail, queue.head + ops + 1)):
        op = queued_op(sm, queue, place)
        _expect(forecast, address_of(op))
        warps |= 1 << op.position
        if place == queue.head:
            _expect_lines(forecast, sm, op, 0)
    if queue.tail - queue.head <= ops:
        return scheduler.resident | scheduler.resident + 1
    ready = scheduler.resident & ~scheduler.waiting
    while ready and ops:
        bit = 1 << likely_next(scheduler.order, ready)
        warps, ready, ops = warps | bit, ready ^ bit, ops - 1
    return warps


@inlined
def _expect_lines(forecast: Forecast, sm: Sm, op: Op, first: int) -> None:
    for index in range(first, op.lines):
        place = queued_line(sm.schedulers[op.scheduler].queue, op.first_line + index).l1_place
        _expect(forecast, tags_address(sm.l1.cache, place))
        _expect(forecast, way_address(sm.l1.cache, view(sm.l1.ways), place))


@inlined
def _warps_of_queues(sm: Sm, scheduler: Scheduler, queues: int) -> int:
    """Give the waiting warps whose loads come through these return queues."""
    count, warps = follow(sm.timing).return_queues, 0
    queue, step = remainder(scheduler.number, count), remainder(follow(sm.timing).schedulers, count)
    for position in range(scheduler.positions if queues else 0):
        warps |= (queues >> queue & 1) << position
        queue += step - (count if queue + step >= count else 0)
    return warps & scheduler.waiting


@inlined
def _expect_warps(forecast: Forecast, sm: Sm, scheduler: Scheduler, warps: int) -> None:
    words = view(pool_of(sm).words)
    warps &= (1 << scheduler.positions) - 1
    while warps:
        warp = scheduler.warps[lowest_bit(warps)]
        warps &= warps - 1
        _expect_bytes(forecast, address_of(warp), _WARP_BYTES)
        _expect(forecast, address_of(words) + warp.head * words.itemsize)

"""Brings an SM's state into the host's cache before its quantum. Nothing here changes a result.

The other SMs have pushed it out since the last one. Asked for all at once, its lines come in parallel.
"""

from typing import Any

import numpy as np

from cyclestack.sim.records import LSU, NEVER, QUEUE_SLOTS, SCHEDULER, SM, WARP
from cyclestack.sim.returns import head_due, head_of
from cyclestack.traces.intrinsics import HOST_LINE_BYTES, lowest_bit, prefetch, remainder
from cyclestack.traces.jit import Array, Record, compiled, inlined


def _offset(dtype: np.dtype[Any], field: str) -> int:
    assert dtype.fields
    return dtype.fields[field][1]


_WARP_BYTES = _offset(WARP, "born")
_SCHEDULER_BYTES = _offset(SCHEDULER, "gate_warps") + HOST_LINE_BYTES
_SM_BYTES = _offset(SM, "lsu") + _offset(LSU, "tournament") + HOST_LINE_BYTES
_RETURN_QUEUES = _offset(LSU, "tournament"), _offset(LSU, "returns")
_QUEUED_OPS = 6  # of each scheduler; about as many leave its queue in a quantum
_QUEUED_LINES = 32
_CODE_BYTES = 4 * HOST_LINE_BYTES


@compiled
def prefetch_sm(machine: Record, sm: Record, pool: Array, end_cycle: int) -> None:
    """Each stage reads what the one before has asked for."""
    hardware, lsu = machine.hardware, sm.lsu
    _prefetch_bytes(sm, 0, _SM_BYTES)
    _prefetch_bytes(lsu, *_RETURN_QUEUES)
    for number in range(hardware.schedulers):
        _prefetch_scheduler(hardware, sm.schedulers[number])
    _prefetch_bytes(sm.blocks, 0, hardware.blocks_per_sm * sm.blocks.itemsize)
    prefetch(sm.arrivals[sm.arrivals_head % len(sm.arrivals)], 0)
    prefetch(lsu.free_ops, lsu.free_op_count * lsu.free_ops.itemsize)
    prefetch(lsu.free_returns, lsu.returns_pending * lsu.free_returns.itemsize)

    returning = stuck = 0
    for queue in range(hardware.return_queues):
        due = head_due(lsu, queue)
        returning |= int(due < end_cycle) << queue
        stuck |= int(end_cycle <= due < NEVER) << queue
    remaining = returning
    while remaining:
        prefetch(head_of(lsu, lowest_bit(remaining)), 0)
        remaining &= remaining - 1
    for number in range(hardware.schedulers):
        _prefetch_queue(machine, sm, sm.schedulers[number])
        sm.schedulers[number].expected = _prefetch_warps(machine, sm.schedulers[number], stuck)
    _prefetch_arrivals(machine, sm, pool, end_cycle, False)

    while returning:
        entry = head_of(lsu, lowest_bit(returning))
        returning &= returning - 1
        prefetch(sm.ops[entry.op], 0)
        prefetch(lsu.returns[entry.following % len(lsu.returns)], 0)
    for number in range(hardware.schedulers):
        _prefetch_steps(sm.schedulers[number], pool)
    _prefetch_arrivals(machine, sm, pool, end_cycle, True)


@inlined
def _prefetch_bytes(data: Array | Record, start: int, stop: int) -> None:
    while start < stop:
        prefetch(data, start)
        start += HOST_LINE_BYTES


@inlined
def _prefetch_scheduler(hardware: Record, scheduler: Record) -> None:
    _prefetch_bytes(scheduler, 0, _SCHEDULER_BYTES)
    _prefetch_bytes(scheduler.stall_end, 0, 128)
    _prefetch_bytes(scheduler.order, 0, 128)
    _prefetch_bytes(scheduler.gates, 0, hardware.gates * scheduler.gates.itemsize)
    _prefetch_bytes(scheduler.l0, 0, _CODE_BYTES)


@inlined
def _prefetch_queue(machine: Record, sm: Record, scheduler: Record) -> None:
    for place in range(scheduler.queue_head, min(scheduler.queue_tail, scheduler.queue_head + _QUEUED_OPS)):
        prefetch(sm.ops[scheduler.queue[place % QUEUE_SLOTS]], 0)
    lines, per_host_line = scheduler.queue_lines, HOST_LINE_BYTES // scheduler.queue_lines.itemsize
    place, last = (
        scheduler.lines_head,
        min(scheduler.lines_tail + per_host_line, scheduler.lines_head + _QUEUED_LINES),
    )
    while place < last:
        prefetch(lines[place & machine.hardware.queue_line_mask], 0)
        place += per_host_line


@inlined
def _prefetch_warps(machine: Record, scheduler: Record, stuck: int) -> int:
    """Leave out the warps that sleep until a load returns in a later quantum. Give the others."""
    hardware, expected = machine.hardware, int(scheduler.resident)
    for position in range(scheduler.positions if stuck else 0):
        queue = remainder(position * hardware.schedulers + scheduler.number, hardware.return_queues)
        expected &= ~((stuck >> queue & 1) << position & scheduler.waiting)
    remaining = expected
    while remaining:
        _prefetch_bytes(scheduler.warps[lowest_bit(remaining)], 0, _WARP_BYTES)
        remaining &= remaining - 1
    return expected


@inlined
def _prefetch_steps(scheduler: Record, pool: Array) -> None:
    remaining = scheduler.expected
    while remaining:
        _prefetch_words(pool, scheduler.warps[lowest_bit(remaining)].head)
        remaining &= remaining - 1


@compiled
def _prefetch_arrivals(machine: Record, sm: Record, pool: Array, end_cycle: int, their_steps: bool) -> None:
    for number in range(sm.arrivals_head, sm.arrivals_tail):
        arrival = sm.arrivals[number % len(sm.arrivals)]
        for rank in range(machine.hardware.warps_per_block if arrival.cycle < end_cycle else 0):
            stream = machine.feed.streams[arrival.stream].warps[rank]
            if their_steps:
                _prefetch_words(pool, stream.head)
            else:
                prefetch(stream, 0)


@inlined
def _prefetch_words(pool: Array, first: int) -> None:
    prefetch(pool, first * pool.itemsize)
    prefetch(pool, first * pool.itemsize + HOST_LINE_BYTES)

"""Brings an SM's state into the host's cache before its quantum. Nothing here changes a result.

The other SMs have pushed it out since the last one. Asked for all at once, its lines come in parallel.
"""

from typing import Any

import numpy as np

from cyclestack.sim.records import GATE, LSU, NEVER, QUEUE_SLOTS, SCHEDULER, SM, WARP
from cyclestack.sim.returns import head_due, head_of
from cyclestack.sim.seats import warp_at
from cyclestack.traces.intrinsics import HOST_LINE_BYTES, lowest_bit, prefetch
from cyclestack.traces.jit import Array, Record, compiled, inlined


def _offset(dtype: np.dtype[Any], field: str) -> int:
    assert dtype.fields
    return dtype.fields[field][1]


_WARP_BYTES, _GATE_BYTES = WARP.itemsize, GATE.itemsize
_GATES = _offset(SCHEDULER, "gates")
_SM_HEAD = _offset(SM, "index"), _offset(SM, "seats")
_LSU_HEAD = _offset(LSU, "next_cycle"), _offset(LSU, "free_ops")
_QUEUED_OPS = 6  # of each scheduler; about as many leave its queue in a quantum
_QUEUED_LINES = 48
_CODE_BYTES = 4 * HOST_LINE_BYTES


@compiled
def prefetch_sm(machine: Record, sm: Record, pool: Array, end_cycle: int) -> None:
    """Each stage reads what the one before has asked for."""
    hardware, lsu = machine.hardware, sm.lsu
    _prefetch_bytes(sm, *_SM_HEAD)
    _prefetch_bytes(lsu, *_LSU_HEAD)
    for number in range(hardware.schedulers):
        _prefetch_bytes(sm.schedulers[number], 0, _GATES + hardware.gates * _GATE_BYTES)
        _prefetch_bytes(sm.schedulers[number].l0, 0, _CODE_BYTES)
    _prefetch_bytes(sm.blocks, 0, hardware.blocks_per_sm * sm.blocks.itemsize)
    prefetch(sm.arrivals[sm.arrivals_head % len(sm.arrivals)], 0)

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
        sm.schedulers[number].expected = _prefetch_warps(machine, sm, sm.schedulers[number], stuck, end_cycle)
    _prefetch_arrivals(machine, sm, pool, end_cycle, False)

    while returning:
        entry = head_of(lsu, lowest_bit(returning))
        returning &= returning - 1
        prefetch(sm.ops[entry.op], 0)
        prefetch(lsu.returns[entry.following % len(lsu.returns)], 0)
    for number in range(hardware.schedulers):
        _prefetch_steps(machine, sm, sm.schedulers[number], pool)
    _prefetch_arrivals(machine, sm, pool, end_cycle, True)


@inlined
def _prefetch_bytes(data: Array | Record, start: int, stop: int) -> None:
    for offset in range(start, stop, HOST_LINE_BYTES):
        prefetch(data, offset)


@inlined
def _prefetch_queue(machine: Record, sm: Record, scheduler: Record) -> None:
    for place in range(scheduler.queue_head, min(scheduler.queue_tail, scheduler.queue_head + _QUEUED_OPS)):
        prefetch(sm.ops[scheduler.queue[place % QUEUE_SLOTS]], 0)
    lines, per_host_line = scheduler.queue_lines, HOST_LINE_BYTES // scheduler.queue_lines.itemsize
    last = min(scheduler.lines_tail + per_host_line, scheduler.lines_head + _QUEUED_LINES)
    for place in range(scheduler.lines_head, last, per_host_line):
        prefetch(lines[place & machine.hardware.queue_line_mask], 0)


@inlined
def _prefetch_warps(machine: Record, sm: Record, scheduler: Record, stuck: int, end_cycle: int) -> int:
    """Leave out the warps that sleep until a load returns in a later quantum. Give the others."""
    expected = 0
    for position in range(scheduler.positions):
        slot = position * machine.hardware.schedulers + scheduler.number
        is_stuck = stuck >> slot % machine.hardware.return_queues & 1
        expected |= int(scheduler.wake[position] < end_cycle or not is_stuck) << position
    remaining = expected
    while remaining:
        _prefetch_bytes(warp_at(machine, sm, scheduler, lowest_bit(remaining)), 0, _WARP_BYTES)
        remaining &= remaining - 1
    return expected


@inlined
def _prefetch_steps(machine: Record, sm: Record, scheduler: Record, pool: Array) -> None:
    remaining = scheduler.expected & scheduler.resident
    while remaining:
        warp = warp_at(machine, sm, scheduler, lowest_bit(remaining))
        remaining &= remaining - 1
        _prefetch_words(pool, warp.head)
        prefetch(machine.feed.streams[warp.stream], 0)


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
    _prefetch_bytes(pool, first * pool.itemsize, first * pool.itemsize + 2 * HOST_LINE_BYTES)

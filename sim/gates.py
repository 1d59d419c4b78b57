"""Ready warps, by the pipe or queue that their next instruction needs.

All warps at one such gate meet the same obstacle. So the gate counts the cycles under each obstacle, and a
warp's states are the growth of those counts while it stood there. A cycle costs the same however many wait.
"""

from cyclestack.sim.causes import (
    DISPATCH_STALL,
    MATH_PIPE_THROTTLE,
    MIO_THROTTLE,
    NOT_SELECTED,
    PIPE_BUSY,
    QUEUE_FULL,
)
from cyclestack.sim.decode import GLOBAL_QUEUE
from cyclestack.sim.ledger import add_span, show
from cyclestack.sim.records import DISPATCH_BUSY, MIO_FULL, NEVER, OPEN, OWN_THROTTLE, SHOWN
from cyclestack.sim.seats import warp_at
from cyclestack.traces.intrinsics import lowest_bit
from cyclestack.traces.jit import Record, compiled, inlined


@inlined
def join_gate(machine: Record, scheduler: Record, warp: Record, now: int) -> None:
    number = machine.code[warp.instruction].gate
    gate = scheduler.gates[number]
    show(machine, scheduler, warp, warp.instruction, NOT_SELECTED, now)
    _count_cycles(scheduler, gate, now)
    for obstacle in range(len(gate.cycles)):
        warp.gate_marks[obstacle, 0] = gate.cycles[obstacle, 0]
        warp.gate_marks[obstacle, 1] = gate.cycles[obstacle, 1]
    gate.warps |= warp.bit
    scheduler.used_gates |= 1 << number


@inlined
def check_gates(machine: Record, sm: Record, scheduler: Record, now: int) -> tuple[int, int]:
    """Give the warps that can issue, and the cycle in which the next of the others may."""
    eligible, next_cycle, remaining = 0, NEVER, scheduler.used_gates
    scheduler.awaits_queue = 0
    while remaining:
        number = lowest_bit(remaining)
        remaining &= remaining - 1
        gate, static = scheduler.gates[number], machine.gates[number]
        obstacle, until = _obstacle(machine.hardware, scheduler, static, now)
        _count_cycles(scheduler, gate, now)
        if machine.records_spans and obstacle != gate.obstacle:
            _end_spans(machine, sm, scheduler, gate, now)
        gate.obstacle = obstacle
        eligible |= gate.warps if obstacle == OPEN else 0
        next_cycle = min(next_cycle, NEVER if obstacle == OPEN else until)
        throttled = gate.warps if obstacle >= OWN_THROTTLE else 0
        by_pipe = throttled if static.throttle == MATH_PIPE_THROTTLE and not static.queue else 0
        scheduler.met_busy_pipe |= by_pipe
        scheduler.met_full_queue |= throttled ^ by_pipe
        scheduler.awaits_queue |= until == NEVER
    return eligible, next_cycle


@inlined
def leave_gate(machine: Record, scheduler: Record, warp: Record, now: int) -> None:
    number, bit = machine.code[warp.instruction].gate, warp.bit
    gate = scheduler.gates[number]
    _record_states(machine, scheduler, gate, warp, now)
    warp.signature |= PIPE_BUSY if scheduler.met_busy_pipe & bit else 0
    warp.signature |= QUEUE_FULL if scheduler.met_full_queue & bit else 0
    scheduler.met_busy_pipe &= ~bit
    scheduler.met_full_queue &= ~bit
    gate.warps &= ~bit
    scheduler.used_gates &= ~(int(gate.warps == 0) << number)


@inlined
def _obstacle(hardware: Record, scheduler: Record, static: Record, now: int) -> tuple[int, int]:
    """Give what keeps an instruction from issuing, and until when."""
    if static.queue:
        if static.queue == GLOBAL_QUEUE and scheduler.global_queued >= hardware.global_queue_entries:
            return OWN_THROTTLE, NEVER
        if scheduler.queue_tail - scheduler.queue_head - scheduler.global_queued >= hardware.queue_entries:
            return MIO_FULL, NEVER
    else:
        accepts = scheduler.unit_accepts[static.unit]
        if static.other_unit:
            accepts = min(accepts, scheduler.unit_accepts[static.other_unit])
        if accepts > now:
            return OWN_THROTTLE, accepts
    return DISPATCH_BUSY if scheduler.dispatch_free > now else OPEN, scheduler.dispatch_free


@inlined
def _count_cycles(scheduler: Record, gate: Record, now: int) -> None:
    gate.cycles[gate.obstacle, 0] += now - gate.since
    gate.cycles[gate.obstacle, 1] += scheduler.idle_cycles - gate.idle_mark
    gate.since, gate.idle_mark = now, scheduler.idle_cycles


@inlined
def _record_states(machine: Record, scheduler: Record, gate: Record, warp: Record, now: int) -> None:
    if now == warp.since:
        return
    reasons = (NOT_SELECTED, DISPATCH_STALL, machine.code[warp.instruction].throttle, MIO_THROTTLE)
    for obstacle in range(len(reasons)):
        for column in range(2):
            cycles = gate.cycles[obstacle, column]
            machine.warp_states[reasons[obstacle], warp.instruction, column] += (
                cycles - warp.gate_marks[obstacle, column]
            )
            warp.gate_marks[obstacle, column] = cycles
    if machine.records_spans:
        add_span(machine, SHOWN, warp, warp.since, now, warp.instruction, reasons[gate.obstacle], 0)
    warp.since, warp.idle_mark = now, scheduler.idle_cycles


@compiled
def _end_spans(machine: Record, sm: Record, scheduler: Record, gate: Record, now: int) -> None:
    """A span has one reason, so a change of obstacle ends that of every warp at the gate."""
    remaining = gate.warps
    while remaining:
        _record_states(machine, scheduler, gate, warp_at(machine, sm, scheduler, lowest_bit(remaining)), now)
        remaining &= remaining - 1

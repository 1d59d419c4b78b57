"""Ready warps, by the pipe or queue that they need. All at one such gate meet the same obstacle."""

from cyclestack.sim.causes import QUEUE_FULL
from cyclestack.sim.records import DISPATCH_BUSY, MIO_FULL, NEVER, OPEN, OWN_THROTTLE, READY
from cyclestack.sim.warp_states import enter_ready, leave_ready, set_obstacle
from cyclestack.traces.intrinsics import lowest_bit, pick
from cyclestack.traces.jit import Record, inlined


@inlined
def join_gate(machine: Record, scheduler: Record, warp: Record, now: int) -> None:
    bit, gate = 1 << warp.position, machine.code[warp.instruction].gate
    warp.phase, warp.gate = READY, gate
    enter_ready(machine, scheduler, warp, now)
    scheduler.gate_warps[gate] |= bit
    scheduler.used_gates |= 1 << gate
    scheduler.waiting &= ~bit


@inlined
def check_gates(machine: Record, scheduler: Record, now: int) -> tuple[int, int]:
    """Give the warps that can issue, and the cycle in which the next of the others may."""
    accepts, remaining = scheduler.unit_accepts, scheduler.used_gates
    unhindered, next_cycle = 0, NEVER
    otherwise = pick(scheduler.dispatch_free > now, DISPATCH_BUSY, OPEN)
    while remaining:
        gate = lowest_bit(remaining)
        remaining &= remaining - 1
        static, warps = machine.gates[gate], scheduler.gate_warps[gate]
        own_free = min(accepts[static.unit], accepts[static.other_unit])
        obstacle = pick(
            own_free > now, OWN_THROTTLE, pick(accepts[static.queue_slot] > now, MIO_FULL, otherwise)
        )
        set_obstacle(machine, scheduler, gate, obstacle, now)
        next_cycle = min(next_cycle, pick(own_free > now, own_free, NEVER))
        throttled = pick(obstacle >= OWN_THROTTLE, warps, 0)
        unhindered |= warps ^ throttled
        scheduler.throttled |= throttled
        scheduler.running &= ~pick(static.throttle_event == QUEUE_FULL, throttled, 0)
    if otherwise == OPEN:
        return unhindered, next_cycle
    return 0, min(next_cycle, pick(unhindered, scheduler.dispatch_free, NEVER))


@inlined
def leave_gate(machine: Record, scheduler: Record, warp: Record, now: int) -> int:
    """Give the event that the warp met there, if any."""
    bit, gate = 1 << warp.position, warp.gate
    leave_ready(machine, scheduler, warp, now)
    event = pick(scheduler.throttled & bit, machine.gates[gate].throttle_event, 0)
    scheduler.throttled &= ~bit
    scheduler.waiting |= bit
    scheduler.gate_warps[gate] = others = scheduler.gate_warps[gate] & ~bit
    scheduler.used_gates ^= int(others == 0) << gate
    return event

"""One warp scheduler: at most one issue a cycle, from the warps that are ready."""

from cyclestack.sim.events import WARPS_EXITED
from cyclestack.sim.gates import check_gates, join_gate, leave_gate
from cyclestack.sim.issue import issue
from cyclestack.sim.ledger import account_idle, count_warps, emit
from cyclestack.sim.mail import send
from cyclestack.sim.records import BLOCK_DONE, NEVER, ROOM
from cyclestack.sim.seats import reserve_seat, warp_at
from cyclestack.sim.warp import GONE, READY, RETIRING, advance
from cyclestack.sim.warp_policy import choose, note_issue
from cyclestack.traces.intrinsics import lowest_bit
from cyclestack.traces.jit import Array, Record, compiled, inlined


@compiled
def step_scheduler(machine: Record, sm: Record, pool: Array, scheduler: Record, now: int) -> None:
    account_idle(sm, scheduler, now)
    if scheduler.next_wake <= now:
        _wake_warps(machine, sm, pool, scheduler, now)
    eligible, next_cycle = check_gates(machine, sm, scheduler, now)
    if eligible:
        warp = warp_at(machine, sm, scheduler, choose(machine.hardware.warp_policy, scheduler, eligible))
        leave_gate(machine, scheduler, warp, now)
        issue(machine, sm, pool, warp, now)
        note_issue(machine.hardware.warp_policy, scheduler, warp, now)
        advance(machine, sm, pool, warp, now + 1)
        scheduler.next_wake = min(scheduler.next_wake, scheduler.wake[warp.position])
        if eligible & eligible - 1:
            next_cycle = now + 1
    sm.next_steps[scheduler.number] = min(scheduler.next_wake, next_cycle)


@inlined
def _wake_warps(machine: Record, sm: Record, pool: Array, scheduler: Record, now: int) -> None:
    """Move on the warps whose waits have ended, and bring those that are ready to their gates."""
    due, next_wake = 0, NEVER
    for position in range(scheduler.positions):
        wake = scheduler.wake[position]
        due |= int(wake <= now) << position
        next_wake = min(next_wake, wake if wake > now else NEVER)
    scheduler.next_wake = next_wake
    while due:
        position = lowest_bit(due)
        due &= due - 1
        warp = warp_at(machine, sm, scheduler, position)
        if warp.phase < READY:
            advance(machine, sm, pool, warp, now)
        if warp.phase < READY:
            scheduler.next_wake = min(scheduler.next_wake, scheduler.wake[position])
            continue
        scheduler.wake[position] = NEVER
        if warp.phase == RETIRING:
            _retire(machine, sm, scheduler, warp, now)
        else:
            join_gate(machine, scheduler, warp, now)


@compiled
def _retire(machine: Record, sm: Record, scheduler: Record, warp: Record, now: int) -> None:
    emit(machine, WARPS_EXITED, sm.index, 0, now, 1)
    scheduler.resident &= ~warp.bit
    count_warps(machine, sm, scheduler)
    machine.feed.streams[warp.stream].warps[warp.rank].head = warp.head
    block = sm.blocks[warp.block]
    block.live_warps -= 1
    warp.phase = GONE
    scheduler.spare_warps += 1
    if not block.live_warps:
        sm.spare_blocks += 1
        send(sm, BLOCK_DONE, block.stream, 0, 0, 0)
    if reserve_seat(machine, sm):
        send(sm, ROOM, 0, 0, 0, 0)

"""A warp's dependence counters. Issue raises one; the producer resolves it once its time is known."""

from cyclestack.sim.records import NEVER, NONE, RELEASE_HISTORY
from cyclestack.traces.jit import Record, compiled


@compiled
def raise_scoreboard(warp: Record, number: int, reason: int, now: int) -> None:
    if number != NONE:
        scoreboard = warp.scoreboards[number]
        idle = not scoreboard.unresolved and scoreboard.release <= now
        # A long wait hides a short one on the same counter.
        scoreboard.reason = reason if idle else min(scoreboard.reason, reason)
        scoreboard.raised += 1
        scoreboard.unresolved += 1
        warp.raised_mask |= 1 << number


@compiled
def resolve_scoreboard(
    machine: Record, sm: Record, warp: Record, number: int, cycle: int, producer: Record
) -> None:
    if number != NONE:
        scoreboard = warp.scoreboards[number]
        if cycle >= scoreboard.release:
            scoreboard.release = cycle
            scoreboard.blame.instruction = producer.instruction
            scoreboard.blame.signature = producer.signature
            scoreboard.blame.op = producer.op
        if machine.hardware.counted_scoreboards >> number & 1:
            sm.releases[warp.slot, number, (scoreboard.raised - scoreboard.unresolved) % RELEASE_HISTORY] = (
                scoreboard.release
            )
        scoreboard.unresolved -= 1
        if warp.awaited_mask >> number & 1:
            wake(sm, warp, cycle)


@compiled
def released_at(sm: Record, warp: Record, number: int, allowed: int) -> int:
    """Give the cycle from which the counter is at most `allowed`, or NEVER while that is unknown."""
    scoreboard = warp.scoreboards[number]
    needed = scoreboard.raised - allowed
    if scoreboard.unresolved > allowed:
        return NEVER
    if not allowed:
        return int(scoreboard.release)
    return int(sm.releases[warp.slot, number, (needed - 1) % RELEASE_HISTORY]) if needed > 0 else 0


@compiled
def wake(sm: Record, warp: Record, cycle: int) -> None:
    """Have the warp look again at what it waits for, no later than `cycle`."""
    scheduler = sm.schedulers[warp.scheduler]
    scheduler.wake[warp.position] = min(scheduler.wake[warp.position], cycle)
    scheduler.next_wake = min(scheduler.next_wake, cycle)
    sm.next_steps[warp.scheduler] = min(sm.next_steps[warp.scheduler], cycle)

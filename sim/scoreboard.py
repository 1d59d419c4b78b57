"""A warp's dependence counters. Issue raises one; the producer resolves it once its time is known."""

from cyclestack.sim.records import NEVER, NONE, RELEASE_HISTORY
from cyclestack.traces.jit import Record, compiled


@compiled
def raise_scoreboard(warp: Record, number: int, reason: int, now: int) -> None:
    if number != NONE:
        scoreboard = warp.scoreboards[number]
        idle = scoreboard.raised == scoreboard.resolved and scoreboard.release <= now
        # A long wait hides a short one on the same counter.
        scoreboard.reason = reason if idle else min(scoreboard.reason, reason)
        scoreboard.raised += 1
        warp.raised_mask |= 1 << number


@compiled
def resolve_scoreboard(sm: Record, warp: Record, number: int, cycle: int, producer: Record) -> None:
    if number != NONE:
        scoreboard = warp.scoreboards[number]
        if cycle >= scoreboard.release:
            scoreboard.release = cycle
            scoreboard.blame.instruction = producer.instruction
            scoreboard.blame.signature = producer.signature
            scoreboard.blame.op = producer.op
        if sm.counted_mask >> number & 1:
            warp.releases[number, scoreboard.resolved % RELEASE_HISTORY] = scoreboard.release
        scoreboard.resolved += 1
        if warp.awaited_mask >> number & 1:
            wake(sm, warp, cycle)


@compiled
def released_at(warp: Record, number: int, allowed: int) -> int:
    """Give the cycle from which the counter is at most `allowed`, or NEVER while that is unknown."""
    scoreboard = warp.scoreboards[number]
    needed = scoreboard.raised - allowed
    if needed > scoreboard.resolved:
        return NEVER
    if not allowed:
        return int(scoreboard.release)
    return int(warp.releases[number, (needed - 1) % RELEASE_HISTORY]) if needed > 0 else 0


@compiled
def wake(sm: Record, warp: Record, cycle: int) -> None:
    """Have the warp look again at what it waits for, no later than `cycle`."""
    if cycle < sm.wake[warp.slot]:
        sm.wake[warp.slot] = cycle
        scheduler = sm.schedulers[warp.scheduler]
        scheduler.next_cycle = min(scheduler.next_cycle, cycle)

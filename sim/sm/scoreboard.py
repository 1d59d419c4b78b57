"""A warp's dependence counters. Issue raises one; the producer resolves it once its time is known."""

from cyclestack.base.jit import NONE, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import pick
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.sm.agenda import wake
from cyclestack.sim.sm.code import ALL_SCOREBOARDS, RELEASE_HISTORY
from cyclestack.sim.sm.state import Releases, Scheduler, Scoreboard, Sm, Warp


@inlined
def _releases(sm: Sm, warp: Warp, number: int) -> Releases:
    return view(sm.releases)[warp.slot * ALL_SCOREBOARDS + number]


@inlined
def clear_scoreboards(sm: Sm, warp: Warp) -> None:
    """The slot's last warp may have left without waiting for a result."""
    warp.raised_mask = 0
    for number in range(len(warp.scoreboards)):
        warp.scoreboards[number].release = 0
        if follow(sm.timing).counted_scoreboards >> number & 1:
            _releases(sm, warp, number).resolved = 0


@inlined
def raise_scoreboard(warp: Warp, number: int, reason: int, now: int) -> None:
    if number != NONE:
        scoreboard = warp.scoreboards[number]
        busy = scoreboard.unresolved | (scoreboard.release > now)
        # A long wait hides a short one on the same counter.
        scoreboard.reason = min(reason, pick(busy, scoreboard.reason, reason))
        scoreboard.unresolved += 1
        warp.raised_mask |= 1 << number


@inlined
def resolve_scoreboard(
    sm: Sm, scheduler: Scheduler, warp: Warp, number: int, cycle: int, blame: int, place: int
) -> None:
    if number != NONE:
        scoreboard = warp.scoreboards[number]
        scoreboard.blame = pick(cycle >= scoreboard.release, blame, scoreboard.blame)
        warp.places[number] = pick(cycle >= scoreboard.release, place, warp.places[number])
        scoreboard.release = max(scoreboard.release, cycle)
        scoreboard.unresolved -= 1
        is_counted = follow(sm.timing).counted_scoreboards >> number & 1
        if is_counted:
            history = _releases(sm, warp, number)
            history.cycles[history.resolved % RELEASE_HISTORY] = scoreboard.release
            history.resolved += 1
        if warp.awaited_mask >> number & (is_counted | (scoreboard.unresolved == 0)):
            wake(sm, scheduler, warp, scoreboard.release)


@inlined
def emptied_at(scoreboard: Scoreboard) -> int:
    """Give the cycle from which the counter is zero, or NEVER while that is unknown."""
    return pick(scoreboard.unresolved, NEVER, scoreboard.release)


@inlined
def down_to_at(sm: Sm, warp: Warp, number: int, allowed: int) -> int:
    """Give the cycle from which the counter is at most `allowed`, or NEVER while that is unknown."""
    history, spare = _releases(sm, warp, number), allowed - warp.scoreboards[number].unresolved
    if spare < 0:
        return NEVER
    needed = history.resolved - spare
    return int(history.cycles[(needed - 1) % RELEASE_HISTORY]) if needed > 0 else 0

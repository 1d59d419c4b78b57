"""One warp scheduler's account with the ledgers. Warps are known by their positions in it.

It keeps `share`, the sum over its cycles with no issue of UNIT / resident warps. A wait is worth the growth
of `share` across it, so every such cycle is charged once, at constant cost.
"""

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    Grid,
    Int8,
    Int32,
    Link,
    Record,
    Span,
    Table,
    compiled,
    follow,
    inlined,
    table,
    view,
)
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit, quotient, remainder
from cyclestack.models.gpu import MAX_WARPS_PER_SCHEDULER
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.ledger.causes import CAUSE_BITS, MAX_INSTRUCTIONS, REASONS, SIGNATURE_BITS, TABLE_ROW
from cyclestack.sim.ledger.spans import CHARGED, SHOWN, SpanLog, new_span
from cyclestack.sim.ledger.stacks import UNIT, Stacks

MAX_READY_LISTS = 16

# What can keep the warps of a ready list from issuing.
OPEN, DISPATCH_BUSY, OWN_THROTTLE, MIO_FULL = OBSTACLES = range(4)


class ObstacleCycles(Record):
    cycles: Grid[int] = table(len(OBSTACLES), 2)  # all in which each stood, and those of them with no issue


class WarpStates(Record):
    """Sums of warp-cycles: all, and those in which the scheduler issued nothing."""

    ready: Table[ObstacleCycles] = table(MAX_INSTRUCTIONS)
    waiting: Grid[int] = table(len(REASONS) * TABLE_ROW, 2)
    obstacle_reasons: Grid[int] = table(MAX_READY_LISTS, len(OBSTACLES))


class Debt(Record):
    """A wait that awaits the signature of the warp's next instruction."""

    amount: int
    inherited: int
    start: int
    end: int


class History(Record):
    """What is seldom needed of a warp."""

    slot: int  # in its SM
    born: int
    shown_since: int
    poll_blame: int  # the read of the flag that it spins on
    copy_blame: int  # its asynchronous copy that landed last
    copy_cycle: int
    debts: Table[Debt] = table(2)  # stalled, and drained


class Account(Record, align_bytes=HOST_LINE_BYTES):
    instance: int
    accounted: int
    idle_cycles: int
    share: int
    share_step: int
    share_remainder: int
    oldest_warp: int
    owing_warps: int  # a mask of those with a debt
    keeps_spans: int
    stacks: Link[Stacks]
    states: Link[WarpStates]
    spans: Link[SpanLog]
    histories: Span[History]
    obstacles: Table[Int8] = table(MAX_READY_LISTS)
    shown: Table[Int32] = table(MAX_WARPS_PER_SCHEDULER, align_bytes=HOST_LINE_BYTES)  # a row of the states
    share_marks: Table[int] = table(MAX_WARPS_PER_SCHEDULER)
    lists: Table[ObstacleCycles] = table(MAX_READY_LISTS)


@inlined
def open_account(account: Account, position: int, slot: int, now: int) -> None:
    history = view(account.histories)[position]
    history.slot, account.share_marks[position] = slot, account.share
    history.born = history.shown_since = now


@compiled
def count_warps(account: Account, resident: int) -> None:
    """Call when a warp has come or gone."""
    warps = max(count_bits(resident), 1)
    account.share_step, account.share_remainder = quotient(UNIT, warps), remainder(UNIT, warps)
    others, born = resident if account.share_remainder else 0, NEVER
    while others:
        position = lowest_bit(others)
        others &= others - 1
        if view(account.histories)[position].born < born:
            account.oldest_warp, born = position, view(account.histories)[position].born


@inlined
def account_idle(account: Account, now: int) -> None:
    """Bring the sums up to `now`. Nothing has issued since they were last brought up."""
    gap = now - account.accounted
    account.accounted = now
    account.idle_cycles += gap
    account.share += gap * account.share_step
    if account.share_remainder:
        account.share_marks[account.oldest_warp] -= gap * account.share_remainder


@inlined
def share_at(account: Account, now: int) -> int:
    """Give the share of the cycles before `now`, whether or not the scheduler has stepped in that one."""
    return account.share + max(now - account.accounted, 0) * account.share_step


@inlined
def close_wait(account: Account, position: int) -> int:
    """End the warp's current wait, and give its worth in UNITs."""
    amount = account.share - account.share_marks[position]
    account.share_marks[position] = account.share
    return amount


@compiled
def add_charged_span(account: Account, blame: int, state: int, amount: int, start: int, end: int) -> None:
    span = new_span(follow(account.spans), CHARGED, start, end)
    span.scheduler, span.amount = account.instance, amount
    span.instruction, span.cause, span.signature = blame >> CAUSE_BITS, state, blame % (1 << SIGNATURE_BITS)


@compiled
def end_shown_span(account: Account, position: int, instruction: int, reason: int, now: int) -> None:
    """Until `now`, a sampler would have seen the warp at `instruction` for `reason`."""
    history = view(account.histories)[position]
    if now > history.shown_since:
        span = new_span(follow(account.spans), SHOWN, history.shown_since, now)
        span.scheduler, span.warp = account.instance, history.slot
        span.instruction, span.cause, span.signature = instruction, reason, 0
    history.shown_since = now

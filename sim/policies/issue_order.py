"""What a warp scheduler remembers of its warps, for its policy to go by."""

from cyclestack.base.jit import Record, Table, inlined, table
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.models.gpu import MAX_WARPS_PER_SCHEDULER
from cyclestack.sim.clocking.units import MAX_CYCLES

_BLOCKS = 1 << 21
_LAST_ISSUE = (MAX_CYCLES - 1) * MAX_WARPS_PER_SCHEDULER  # the bits of a place that hold that cycle


class IssueOrder(Record):
    """Masks have a bit for each position."""

    chosen: int  # the position that the policy last picked
    last_warp: int
    running: int  # the warps that keep their turn
    # The order in which the warp's block came, over the cycle of its last issue, over its position.
    places: Table[int] = table(MAX_WARPS_PER_SCHEDULER)


@inlined
def note_birth(order: IssueOrder, position: int, block_serial: int, now: int) -> None:
    """A new warp counts as having just issued."""
    order.places[position] = (block_serial % _BLOCKS * MAX_CYCLES + now) * MAX_WARPS_PER_SCHEDULER + position
    order.running &= ~(1 << position)
    order.last_warp &= ~(1 << position)


@inlined
def note_issue(order: IssueOrder, position: int, now: int) -> None:
    order.places[position] = order.places[position] & ~_LAST_ISSUE | now * MAX_WARPS_PER_SCHEDULER


@inlined
def history_of(order: IssueOrder, position: int) -> tuple[int, int]:
    """Give the order in which the warp's block came, and the cycle of its last issue."""
    place = order.places[position] // MAX_WARPS_PER_SCHEDULER
    return place // MAX_CYCLES, place % MAX_CYCLES


@inlined
def likely_next(order: IssueOrder, warps: int) -> int:
    """Guess which of them issues first, for the host's prefetches."""
    warps = warps & order.running or warps
    first = order.places[lowest_bit(warps)]
    while warps:
        first = min(first, order.places[lowest_bit(warps)])
        warps &= warps - 1
    return first % MAX_WARPS_PER_SCHEDULER

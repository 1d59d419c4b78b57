"""A block's named barriers. Warps go by their ranks, and a function gives the mask of those released."""

from cyclestack.base.jit import Int16, Int32, Record, Table, UInt32, compiled, inlined, table
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.trace import BARRIER_BITS

NAMED_BARRIERS = 1 << BARRIER_BITS


class Barriers(Record):
    running_warps: Int32  # a count
    waiting: UInt32
    arrived: Table[Int16] = table(NAMED_BARRIERS)
    waiters: Table[UInt32] = table(NAMED_BARRIERS)


@inlined
def reset_barriers(barriers: Barriers, warps: int) -> None:
    barriers.running_warps, barriers.waiting = warps, 0
    for number in range(NAMED_BARRIERS):
        barriers.arrived[number] = barriers.waiters[number] = 0


@compiled
def count_arrival(barriers: Barriers, rank: int, operand: int, waits: bool) -> int:
    """`operand` names the barrier, and above that says how many threads it counts, or 0 for all."""
    number, warps = operand % NAMED_BARRIERS, -(-(operand >> BARRIER_BITS) // WARP_LANES)
    barriers.arrived[number] += 1
    barriers.waiters[number] |= int(waits) << rank
    barriers.waiting |= int(waits) << rank
    released = _open(barriers, number) if barriers.arrived[number] >= (warps or barriers.running_warps) else 0
    return released | _open_if_all_wait(barriers)


@inlined
def count_exit(barriers: Barriers) -> int:
    """A warp that has run to its end is not waited for."""
    barriers.running_warps -= 1
    return _open_if_all_wait(barriers)


@inlined
def _open_if_all_wait(barriers: Barriers) -> int:
    """The emulator has already shown that the block does not deadlock."""
    released = 0
    if barriers.waiting and count_bits(barriers.waiting) >= barriers.running_warps:
        for number in range(NAMED_BARRIERS):
            released |= _open(barriers, number)
    return released


@inlined
def _open(barriers: Barriers, number: int) -> int:
    released = int(barriers.waiters[number])
    barriers.arrived[number] = barriers.waiters[number] = 0
    barriers.waiting &= ~released
    return released

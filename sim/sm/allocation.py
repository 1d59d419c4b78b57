"""Room for blocks on an SM. Their warps go to the schedulers in turn, and each needs a slot and registers.

A warp gives those back as it exits, so a block can start beside the stragglers of others. The SM reserves
room for the blocks of the launch that is being dispatched as soon as it has any.
"""

from cyclestack.base.jit import Int8, Record, Table, compiled, inlined, table
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.models.gpu import MAX_BLOCKS_PER_SM, MAX_SCHEDULERS


class BlockNeeds(Record):
    warps: int
    warp_registers: int
    shared_bytes: int
    carveout_bytes: int  # that an empty SM is set to


class Allocator(Record):
    schedulers: int
    max_blocks: int
    spare_blocks: int
    carveout_bytes: int
    used_shared_bytes: int
    next_scheduler: int
    reserved: int  # a count of all blocks so far
    wanted: BlockNeeds
    spare_warps: Table[int] = table(MAX_SCHEDULERS)
    spare_registers: Table[int] = table(MAX_SCHEDULERS)
    first_schedulers: Table[Int8] = table(MAX_BLOCKS_PER_SM)  # of the blocks to come


@compiled
def reserve_block(allocator: Allocator) -> bool:
    """Set room aside for one more block, if there is any."""
    wanted, schedulers = allocator.wanted, allocator.schedulers
    if allocator.spare_blocks == allocator.max_blocks:
        allocator.carveout_bytes = wanted.carveout_bytes
    if (
        not allocator.spare_blocks
        or allocator.used_shared_bytes + wanted.shared_bytes > allocator.carveout_bytes
    ):
        return False
    for offset in range(schedulers if wanted.warps % schedulers else 1):
        first = (allocator.next_scheduler + offset) % schedulers
        if _fits(allocator, first):
            _take(allocator, first, 1)
            # A block that leaves the schedulers even gives the next no order to follow. On silicon, the
            # stragglers of reductions neither share one scheduler nor spread evenly.
            step = wanted.warps % schedulers or scramble(allocator.reserved + 1)
            allocator.next_scheduler = (first + step) % schedulers
            allocator.first_schedulers[allocator.reserved % MAX_BLOCKS_PER_SM] = first
            allocator.reserved += 1
            return True
    return False


@compiled
def cancel_reservations(allocator: Allocator, kept: int) -> None:
    while allocator.reserved > kept:
        allocator.reserved -= 1
        _take(allocator, allocator.first_schedulers[allocator.reserved % MAX_BLOCKS_PER_SM], -1)


@inlined
def release_warp(allocator: Allocator, scheduler: int, needs: BlockNeeds) -> None:
    allocator.spare_warps[scheduler] += 1
    allocator.spare_registers[scheduler] += needs.warp_registers


@inlined
def release_block(allocator: Allocator, needs: BlockNeeds) -> None:
    allocator.spare_blocks += 1
    allocator.used_shared_bytes -= needs.shared_bytes


@compiled
def _take(allocator: Allocator, first: int, blocks: int) -> None:
    for rank in range(allocator.wanted.warps):
        allocator.spare_warps[(first + rank) % allocator.schedulers] -= blocks
        allocator.spare_registers[(first + rank) % allocator.schedulers] -= (
            blocks * allocator.wanted.warp_registers
        )
    allocator.spare_blocks -= blocks
    allocator.used_shared_bytes += blocks * allocator.wanted.shared_bytes


@inlined
def _fits(allocator: Allocator, first: int) -> bool:
    wanted, schedulers = allocator.wanted, allocator.schedulers
    for offset in range(schedulers):
        number, warps = (first + offset) % schedulers, (wanted.warps - offset + schedulers - 1) // schedulers
        if (
            allocator.spare_warps[number] < warps
            or allocator.spare_registers[number] < warps * wanted.warp_registers
        ):
            return False
    return True

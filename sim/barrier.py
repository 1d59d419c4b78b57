"""Block barriers."""

from cyclestack.sim.causes import BARRIER
from cyclestack.sim.decode import BARRIER_SYNC
from cyclestack.sim.records import NAMED_BARRIERS, NEVER, NONE
from cyclestack.sim.scoreboard import wake
from cyclestack.traces.jit import Record, compiled


@compiled
def arrive(machine: Record, sm: Record, warp: Record, static: Record, now: int) -> None:
    block = sm.blocks[warp.block]
    block.arrived[static.barrier_id] += 1
    if static.action == BARRIER_SYNC:
        warp.barrier_id = static.barrier_id
        block.waiting_warps += 1
    if block.arrived[static.barrier_id] >= (static.count or block.running_warps):
        _release(machine, sm, warp.block, static.barrier_id, now)
    release_if_all_wait(machine, sm, warp.block, now)


@compiled
def release_if_all_wait(machine: Record, sm: Record, block_slot: int, now: int) -> None:
    """Exited warps are not waited for. The trace has already shown that the block does not deadlock."""
    block = sm.blocks[block_slot]
    if block.waiting_warps and block.waiting_warps >= block.running_warps:
        for barrier_id in range(NAMED_BARRIERS):
            if block.arrived[barrier_id]:
                _release(machine, sm, block_slot, barrier_id, now)


@compiled
def _release(machine: Record, sm: Record, block_slot: int, barrier_id: int, now: int) -> None:
    block = sm.blocks[block_slot]
    block.arrived[barrier_id] = 0
    warps = machine.hardware.warps_per_block
    for slot in range(block_slot * warps, (block_slot + 1) * warps):
        warp = sm.warps[slot]
        if warp.barrier_id == barrier_id and warp.hold_reason == BARRIER and warp.hold_end == NEVER:
            warp.barrier_id = NONE
            warp.hold_end = now + machine.hardware.barrier_cycles
            block.waiting_warps -= 1
            wake(sm, warp, warp.hold_end)

"""A block's named barriers, which count whole warps."""

from cyclestack.base.jit import Table, compiled
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.emulator.core.state import BarrierMode, Block, Warp
from cyclestack.traces.trace import CLUSTER_BARRIER


@compiled
def release(block: Block, warps: Table[Warp], barrier: int, threads: int) -> None:
    """Open a barrier if all have come. One for the whole block does not wait for warps that exited."""
    expected = -(-threads // WARP_LANES)
    if block.arrived_warps[barrier] < (block.live_warps if expected in (0, len(warps)) else expected):
        return
    block.arrived_warps[barrier] = 0
    votes = voters = 0
    for warp in warps:
        if warp.arrived and warp.barrier == barrier:
            votes += count_bits(warp.barrier_votes)
            voters += warp.barrier_voters
    for warp in warps:
        if warp.arrived and warp.barrier == barrier:
            warp.barrier_count, warp.arrived = votes, 0
            warp.barrier_result = votes == voters if warp.barrier_mode == BarrierMode.ALL else votes > 0


@compiled
def arrive(block: Block, warps: Table[Warp], warp: Warp) -> None:
    """Its lanes go on at once, as on a GPU, but only up to the next instruction that is not arithmetic."""
    block.arrived_warps[warp.barrier] += 1
    warp.arrived = warp.is_behind_barrier = warp.barrier_mode != BarrierMode.ARRIVE
    warp.barrier_voters = count_bits(warp.at_barrier)
    warp.ready |= warp.at_barrier
    warp.at_barrier = 0
    release(block, warps, warp.barrier, warp.barrier_threads)


@compiled
def retire(block: Block, warps: Table[Warp]) -> None:
    """Count a warp out, which may be all that others were waiting for."""
    block.live_warps -= 1
    for warp in warps:
        if warp.arrived and warp.barrier != CLUSTER_BARRIER:
            release(block, warps, warp.barrier, warp.barrier_threads)


@compiled
def is_deadlocked(block: Block, warps: Table[Warp]) -> bool:
    waiting = 0
    for warp in warps:
        waiting += warp.arrived
    return bool(0 < waiting == block.live_warps)

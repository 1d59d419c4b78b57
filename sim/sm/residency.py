"""Blocks come to an SM whole, and leave it warp by warp."""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, remainder
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.gpu import MAX_BLOCKS_PER_SM
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.ledger.account import account_idle, count_warps, open_account
from cyclestack.sim.ledger.causes import CAUSE_BITS, NO_INSTRUCTION
from cyclestack.sim.ledger.event_log import emit
from cyclestack.sim.ledger.events import WARPS_EXITED, WARPS_LAUNCHED
from cyclestack.sim.ledger.warp_states import enter_wait
from cyclestack.sim.memory.crossbar import BLOCK_DONE, ROOM, send
from cyclestack.sim.memory.tags import empty_cache
from cyclestack.sim.policies.issue_order import note_birth
from cyclestack.sim.policies.plug import FINISHED, STARTED
from cyclestack.sim.sm.agenda import wake
from cyclestack.sim.sm.allocation import release_block, release_warp, reserve_block
from cyclestack.sim.sm.cluster_port import tell_partners
from cyclestack.sim.sm.fetch import prefetch_code
from cyclestack.sim.sm.picking import tell_of_warp
from cyclestack.sim.sm.scoreboard import clear_scoreboards
from cyclestack.sim.sm.state import FETCHING, LaunchSetup, Scheduler, Sm, Warp, scheduler_of
from cyclestack.sim.sync.barriers import reset_barriers
from cyclestack.traces.emulator.core.cluster_barrier import count_warp, reset_cluster_barrier


@compiled
def start_next_block(sm: Sm, now: int) -> None:
    number = sm.arrivals_head % MAX_BLOCKS_PER_SM
    sm.arrivals_head += 1
    following = sm.arrivals[sm.arrivals_head % MAX_BLOCKS_PER_SM]
    sm.next_arrival = following.cycle if sm.arrivals_head < sm.arrivals_tail else NEVER
    block_slot = 0
    while sm.blocks[block_slot].live_warps:
        block_slot += 1
    block = sm.blocks[block_slot]
    block.channel, block.first_scheduler = sm.arrivals[number].channel, sm.allocator.first_schedulers[number]
    channel = view(follow(sm.feed).channels)[block.channel]
    setup = view(sm.launches)[channel.launch]
    if not sm.live_blocks and sm.l1_launch != setup.first_instruction:
        _set_carveout(sm, setup)
        prefetch_code(sm.fetch, setup.first_instruction, setup.last_instruction)
    sm.live_blocks += 1
    block.launch, block.live_warps, block.dozing = channel.launch, setup.needs.warps, 0
    block.serial = (sm.arrivals_head - 1) * sm.sm_count + sm.index & 0x7FFFFFFF
    block.index = channel.block & 0x7FFFFFFF
    reset_barriers(block.barriers, setup.needs.warps)
    reset_cluster_barrier(block.cluster_barrier, setup.needs.warps, setup.cluster_blocks)
    for rank in range(setup.needs.warps):
        scheduler = scheduler_of(sm, block, rank)
        block.positions[rank] = position = lowest_bit(~scheduler.resident)
        warp = scheduler.warps[position]
        warp.position, warp.block, warp.rank, warp.head = position, block_slot, rank, channel.warps[rank].head
        _start_warp(sm, scheduler, warp, setup, now)
    emit(sm.events, WARPS_LAUNCHED, sm.index, setup.first_instruction, now, setup.needs.warps)


@inlined
def _set_carveout(sm: Sm, setup: LaunchSetup) -> None:
    """A launch that finds the SM empty gets an empty L1, of what its shared memory leaves."""
    lines = (sm.l1_bytes - sm.allocator.carveout_bytes) / LINE_BYTES
    empty_cache(sm.l1.cache, max(round(lines / sm.l1.cache.ways), 1))
    sm.l1.mshrs.capacity = min(
        sm.max_pending_lines, int(lines)
    )  # a miss holds its line until the data is back
    sm.l1_launch = setup.first_instruction


@inlined
def _start_warp(sm: Sm, scheduler: Scheduler, warp: Warp, setup: LaunchSetup, now: int) -> None:
    timing, account, position = follow(sm.timing), scheduler.account, warp.position
    account_idle(account, now)
    warp.slot = position * timing.schedulers + scheduler.number
    warp.return_queue = remainder(warp.slot, timing.return_queues)
    warp.hold_end = scheduler.stall_end[position] = now
    warp.phase, warp.fetch_end = FETCHING, now + timing.refetch_cycles
    warp.previous = warp.passed_barrier = warp.fetch_line = NONE
    warp.behind, warp.last_instruction = setup.first_instruction, setup.last_instruction
    warp.accesses, warp.is_starved, warp.blame = 0, 0, setup.first_instruction << CAUSE_BITS
    warp.wait_start, warp.inheritance_mark = now, sm.blocks[warp.block].loan.inherited
    clear_scoreboards(sm, warp)
    scheduler.resident |= 1 << position
    scheduler.waiting |= 1 << position
    note_birth(scheduler.order, position, sm.arrivals_head, now)
    warp.instruction = setup.first_instruction
    tell_of_warp(sm, scheduler, warp, STARTED, now)
    open_account(account, position, warp.slot, now)
    count_warps(account, scheduler.resident)
    enter_wait(account, position, setup.first_instruction, NO_INSTRUCTION, now)
    wake(sm, scheduler, warp, now)


@compiled
def retire_warp(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> None:
    block = sm.blocks[warp.block]
    setup = view(sm.launches)[block.launch]
    emit(sm.events, WARPS_EXITED, sm.index, setup.first_instruction, now, 1)
    tell_of_warp(sm, scheduler, warp, FINISHED, now)
    scheduler.resident &= ~(1 << warp.position)
    scheduler.waiting &= scheduler.resident
    count_warps(scheduler.account, scheduler.resident)
    view(follow(sm.feed).channels)[block.channel].warps[warp.rank].head = warp.head
    release_warp(sm.allocator, scheduler.number, setup.needs)
    block.dozing &= ~(1 << warp.rank)
    tell_partners(sm, block, count_warp(block.cluster_barrier, warp.rank, True), now)
    block.live_warps -= 1
    if not block.live_warps:
        sm.live_blocks -= 1
        release_block(sm.allocator, setup.needs)
        send(sm.l1.endpoint, BLOCK_DONE, block.channel, now)
    while reserve_block(sm.allocator):
        send(sm.l1.endpoint, ROOM, 0, now)

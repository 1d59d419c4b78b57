"""One SM, advanced by a quantum. Its schedulers step together, and idle cycles are skipped."""

from cyclestack.models.gpu import MAX_BLOCKS_PER_SM
from cyclestack.sim.cache import scramble
from cyclestack.sim.causes import NO_INSTRUCTION
from cyclestack.sim.events import WARPS_LAUNCHED
from cyclestack.sim.ledger import account_idle, count_warps, emit
from cyclestack.sim.lsu import step_lsu
from cyclestack.sim.records import NAMED_BARRIERS, NEVER, NONE
from cyclestack.sim.scheduler import step_scheduler
from cyclestack.sim.warp import FETCHING, GONE
from cyclestack.traces.jit import Array, Record, compiled, entry_point

_SALT_SHIFT = 22  # above the lines of 512 MiB, so that a block's own lines keep their distances


@entry_point
def advance_sm(machines: Array, sms: Array, index: int, pool: Array, ways: Array, end_cycle: int) -> None:
    machine, sm = machines[0], sms[index]
    now = _next_cycle(machine, sm)
    while now < end_cycle:
        sm.now = now
        while _next_arrival(sm) <= now:
            _start_block(machine, sm, now)
        if sm.lsu.next_cycle <= now:
            step_lsu(machine, sm, ways, now)
        for number in range(machine.hardware.schedulers):
            if sm.schedulers[number].next_cycle <= now:
                step_scheduler(machine, sm, pool, sm.schedulers[number], now)
        now = _next_cycle(machine, sm)


@compiled
def _next_cycle(machine: Record, sm: Record) -> int:
    cycle = min(sm.lsu.next_cycle, _next_arrival(sm))
    for number in range(machine.hardware.schedulers):
        cycle = min(cycle, sm.schedulers[number].next_cycle)
    return int(max(cycle, sm.now + 1))


@compiled
def _next_arrival(sm: Record) -> int:
    if sm.arrivals_head == sm.arrivals_tail:
        return NEVER
    return int(sm.arrivals[sm.arrivals_head % MAX_BLOCKS_PER_SM].cycle)


@compiled
def _start_block(machine: Record, sm: Record, now: int) -> None:
    arrival = sm.arrivals[sm.arrivals_head % MAX_BLOCKS_PER_SM]
    first_scheduler = sm.seats[sm.arrivals_head % MAX_BLOCKS_PER_SM]
    sm.arrivals_head += 1
    warps = machine.hardware.warps_per_block
    block_slot = 0
    while sm.blocks[block_slot].live_warps:
        block_slot += 1
    block = sm.blocks[block_slot]
    block.stream = arrival.stream
    block.live_warps = block.running_warps = warps
    block.waiting_warps = 0
    for barrier_id in range(NAMED_BARRIERS):
        block.arrived[barrier_id] = 0
    salt = (scramble(machine.feed.streams[arrival.stream].block + 1) & 0xFFFFFF) << _SALT_SHIFT
    for rank in range(warps):
        slot = (first_scheduler + rank) % machine.hardware.schedulers
        while sm.warps[slot].phase != GONE:
            slot += machine.hardware.schedulers
        block.warps[rank] = slot
        warp = sm.warps[slot]
        warp.slot, warp.block, warp.rank, warp.salt = slot, block_slot, rank, salt
        warp.stream = arrival.stream
        _start_warp(machine, sm, warp, now)
    emit(machine, WARPS_LAUNCHED, sm.index, 0, now, warps)


@compiled
def _start_warp(machine: Record, sm: Record, warp: Record, now: int) -> None:
    warp.scheduler = warp.slot % machine.hardware.schedulers
    scheduler = sm.schedulers[warp.scheduler]
    account_idle(sm, scheduler, now)
    scheduler.warps[scheduler.warp_count] = warp.slot
    count_warps(scheduler, 1)
    scheduler.next_cycle = sm.wake[warp.slot] = now
    warp.instance = scheduler.instance
    warp.phase = FETCHING
    warp.previous.instruction = warp.previous.op = warp.last_op.op = warp.barrier_id = warp.fetch_line = NONE
    warp.running = warp.previous.signature = warp.debt_count = warp.shown_instruction = 0
    warp.born = warp.last_issue = warp.stall_end = warp.hold_end = warp.since = warp.share_since = now
    warp.fetch_end = now + machine.hardware.refetch_cycles
    warp.reason = NO_INSTRUCTION
    warp.idle_mark, warp.share_mark = scheduler.idle_cycles, scheduler.share

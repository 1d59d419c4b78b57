"""One SM, advanced by a quantum. Its schedulers step together, and idle cycles are skipped."""

from cyclestack.models.gpu import MAX_BLOCKS_PER_SM, MAX_SCHEDULERS
from cyclestack.sim.cache import scramble
from cyclestack.sim.causes import NO_INSTRUCTION
from cyclestack.sim.events import WARPS_LAUNCHED
from cyclestack.sim.ledger import account_idle, count_warps, emit
from cyclestack.sim.lsu import step_lsu
from cyclestack.sim.prefetching import prefetch_sm
from cyclestack.sim.records import NAMED_BARRIERS, NEVER, NONE
from cyclestack.sim.scheduler import step_scheduler
from cyclestack.sim.scoreboard import wake
from cyclestack.sim.warp import FETCHING, GONE
from cyclestack.sim.warp_policy import note_issue
from cyclestack.traces.intrinsics import lowest_bit
from cyclestack.traces.jit import Array, Record, compiled, entry_point, inlined

_BUSY_ISSUES = 12  # in a quantum
_SALT_SHIFT = 22  # above the lines of 512 MiB, so that a block's own lines keep their distances


@entry_point
def advance_sm(machines: Array, sms: Array, index: int, pool: Array, ways: Array, end_cycle: int) -> None:
    machine, sm = machines[0], sms[index]
    if sm.recent_issues >= _BUSY_ISSUES:
        prefetch_sm(machine, sm, pool, end_cycle)
    issued, now = machine.issued, _next_cycle(sm)
    while now < end_cycle:
        sm.now = now
        while sm.next_arrival <= now:
            _start_block(machine, sm, now)
        if sm.lsu.next_cycle <= now:
            step_lsu(machine, sm, ways, now)
        due = 0
        for number in range(MAX_SCHEDULERS):
            due |= int(sm.next_steps[number] <= now) << number
        while due:
            step_scheduler(machine, sm, pool, sm.schedulers[lowest_bit(due)], now)
            due &= due - 1
        now = _next_cycle(sm)
    sm.recent_issues = machine.issued - issued


@inlined
def _next_cycle(sm: Record) -> int:
    cycle = min(sm.lsu.next_cycle, sm.next_arrival)
    for number in range(MAX_SCHEDULERS):
        cycle = min(cycle, sm.next_steps[number])
    return int(max(cycle, sm.now + 1))


@compiled
def _start_block(machine: Record, sm: Record, now: int) -> None:
    arrival = sm.arrivals[sm.arrivals_head % MAX_BLOCKS_PER_SM]
    first_scheduler = sm.seats[sm.arrivals_head % MAX_BLOCKS_PER_SM]
    sm.arrivals_head += 1
    following = sm.arrivals[sm.arrivals_head % MAX_BLOCKS_PER_SM]
    sm.next_arrival = following.cycle if sm.arrivals_head < sm.arrivals_tail else NEVER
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
        warp.stream, warp.head = arrival.stream, machine.feed.streams[arrival.stream].warps[rank].head
        _start_warp(machine, sm, warp, now)
    emit(machine, WARPS_LAUNCHED, sm.index, 0, now, warps)


@compiled
def _start_warp(machine: Record, sm: Record, warp: Record, now: int) -> None:
    warp.position, warp.scheduler = divmod(warp.slot, machine.hardware.schedulers)
    scheduler = sm.schedulers[warp.scheduler]
    account_idle(sm, scheduler, now)
    warp.born = scheduler.stall_end[warp.position] = now
    warp.bit, warp.block_serial = 1 << warp.position, sm.arrivals_head
    scheduler.resident |= warp.bit
    scheduler.running &= ~warp.bit
    note_issue(machine.hardware.warp_policy, scheduler, warp, now)
    count_warps(machine, sm, scheduler)
    wake(sm, warp, now)
    warp.instance = scheduler.instance
    warp.phase = FETCHING
    warp.previous.instruction = warp.previous.op = warp.last_op.op = warp.barrier_id = warp.fetch_line = NONE
    warp.accesses = warp.previous.signature = warp.shown_instruction = 0
    warp.hold_end = warp.since = warp.share_since = now
    warp.fetch_end = now + machine.hardware.refetch_cycles
    warp.reason = NO_INSTRUCTION
    warp.idle_mark, warp.share_mark = scheduler.idle_cycles, scheduler.share

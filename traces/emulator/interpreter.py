"""The compiled loop: a warp runs its instructions, each as micro-operations, until it must stop."""

from cyclestack.base.jit import NONE, Routine, call, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import pick
from cyclestack.base.jit.language.vectors import (
    load,
    store,
)
from cyclestack.isa.analysis.ordering import Order
from cyclestack.isa.code.sizes import ALL_LANES, WARP_LANES
from cyclestack.traces.emulator.core.barriers import arrive, is_deadlocked, retire
from cyclestack.traces.emulator.core.cluster_barrier import reset_cluster_barrier
from cyclestack.traces.emulator.core.clusters import can_be_released, partner_of, tell_cluster
from cyclestack.traces.emulator.core.convergence import pick_group
from cyclestack.traces.emulator.core.handlers import execute_op
from cyclestack.traces.emulator.core.lanes import predicate
from cyclestack.traces.emulator.core.state import (
    BARRIERS,
    TRUE,
    UNKNOWN_CYCLE,
    WITH_ADDRESSES,
    Block,
    Emulator,
    Fault,
    MicroOp,
    Warp,
    heap_of,
)
from cyclestack.traces.emulator.core.tensor_state import prepare_pair
from cyclestack.traces.emulator.core.warpgroups import awaits_warpgroup
from cyclestack.traces.emulator.loop_watch import review_loop
from cyclestack.traces.emulator.requests import (
    awaits_results,
    capture,
    follows_unserved_writes,
    has_free_request,
    retire_requests,
    would_overtake,
)
from cyclestack.traces.memory.pages import ROW_BYTES, has_room
from cyclestack.traces.trace import ARRIVED, DIVERGED, MAX_ADDRESS_ROWS, ORDERED

# A warp that needs the host goes on once Python has made room, or a call of the driver.
DONE, NEEDS_HOST, FAULTED = range(3)


@compiled
def start_cluster(emulator: Emulator, block: Block) -> None:
    """Without clusters, a block is its own only partner."""
    for rank in range(emulator.cluster_blocks):
        _start_block(emulator, partner_of(emulator, block, rank))


@inlined
def _start_block(emulator: Emulator, block: Block) -> None:
    warps, warp_rows = view(block.warps), emulator.register_rows + emulator.local_rows
    state = view(heap_of(emulator))[block.first_row * WARP_LANES :]
    for word in range((emulator.shared_rows + len(warps) * warp_rows) * WARP_LANES):
        state[word] = 0
    rest, x = divmod(block.index, emulator.grid[0])
    z, y = divmod(rest, emulator.grid[1])
    for index, warp in enumerate(warps):
        if emulator.is_timed and warp.lanes:  # the record's last warp left some behind
            retire_requests(emulator, warp, UNKNOWN_CYCLE)
        _start_warp(emulator, block, warp, index)
        warp.block_index[0], warp.block_index[1], warp.block_index[2] = x, y, z
    block.started, block.live_warps, block.turn, block.steps = 1, len(warps), 0, 0
    block.tensor_units, block.is_tainted, block.sm = 0, 0, NONE
    if emulator.has_pairs:
        prepare_pair(state, block.cluster_rank)
    for barrier in range(BARRIERS):
        block.arrived_warps[barrier] = 0
    reset_cluster_barrier(block.cluster_barrier, len(warps), emulator.cluster_blocks)


@inlined
def _start_warp(emulator: Emulator, block: Block, warp: Warp, index: int) -> None:
    warp.lanes, warp.index, warp.first_request = WARP_LANES, index, NONE
    warp.block, warp.extra_registers = block.number, 0
    warp.closed_groups = warp.awaits_warpgroup = 0
    warp.cluster_rank, warp.owes_cluster_wait = block.cluster_rank, 0
    warp.shared_start = block.first_row * ROW_BYTES
    warp_rows = emulator.register_rows + emulator.local_rows
    warp.first_row = block.first_row + emulator.shared_rows + index * warp_rows
    warp.local_start = (warp.first_row + emulator.register_rows) * ROW_BYTES
    warp.live = warp.active = (1 << min(emulator.block_threads - index * WARP_LANES, WARP_LANES)) - 1
    warp.slot = warp.fault = warp.has_called = warp.ready = warp.yielded = 0
    warp.at_warpsync = warp.exclusive = warp.at_barrier = 0
    warp.arrived = warp.is_behind_barrier = warp.barrier_count = warp.barrier_result = 0
    warp.steps = warp.slept_cycles = warp.effects = warp.last_switched = 0
    watch = warp.watch
    watch.loops = watch.samples = watch.loop_reads = watch.saved_state = watch.saved_sample = 0
    watch.repeats = watch.endless_repeats = watch.repeats_until = watch.yielded = watch.due_switch = 0
    for number in range(BARRIERS):
        warp.predicates[number] = warp.at_bsync[number] = 0
    warp.predicates[TRUE] = ALL_LANES


@inlined
def run_warp(emulator: Emulator, block: Block, warp: Warp) -> int:
    """Run until the warp has used its budget, exits, must wait, or seems to. Add a segment if it moved."""
    call(emulator.run_warp, (emulator, block, warp))
    return emulator.status


@Routine
def warp_runner(emulator: Emulator, block: Block, warp: Warp) -> None:
    """All kinds of pass call this one copy of the loop."""
    emulator.status = _run_warp(emulator, block, warp)


@inlined
def _run_warp(emulator: Emulator, block: Block, warp: Warp) -> int:
    output, heap = emulator.output, follow(emulator.heap)
    first_step, status = output.step_count, DONE
    if output.segment_count == output.segments.length:
        return NEEDS_HOST
    while warp.budget and warp.live:
        slot = view(emulator.slots)[warp.slot]
        is_watched = warp.arrived | emulator.is_timed * (warp.is_behind_barrier | warp.pending_count)
        if is_watched | slot.has_rule and _must_stop(emulator, block, warp, output.step_count == first_step):
            break
        room_steps = _room_steps(emulator) if emulator.keeps_steps else warp.budget
        if not (room_steps and has_room(heap)) or (emulator.is_timed and not has_free_request(emulator)):
            status = NEEDS_HOST
            break
        is_whole = not is_watched and slot.stretch_steps <= min(warp.budget, room_steps)
        here, has_issued = _run_stretch(emulator, block, warp, is_whole)
        if not has_issued:
            if warp.fault:
                _stop(emulator, block, warp, here)
                status, warp.fault = NEEDS_HOST, 0
            break
        jumped_back = warp.slot <= here or warp.marks & DIVERGED
        if not warp.active and not warp.fault:
            _regroup(emulator, block, warp)
        waits = bool(jumped_back) and review_loop(emulator, block, warp, here)
        if warp.fault:
            _stop(emulator, block, warp, here)
            return FAULTED
        if waits:
            break
    if output.step_count > first_step:
        _add_segment(emulator, block, warp, first_step)
    return status


@inlined
def _stop(emulator: Emulator, block: Block, warp: Warp, slot: int) -> None:
    stop = emulator.stop
    stop.fault, stop.block, stop.warp, stop.slot = warp.fault, block.number, warp.index, slot


@compiled
def _must_stop(emulator: Emulator, block: Block, warp: Warp, is_issuing: bool) -> bool:
    """The first instruction of a timed run is the one that the timing model is about to issue."""
    rule = view(emulator.rules)[warp.slot]
    if not rule.passes_barrier:
        if warp.arrived or (emulator.is_timed and warp.is_behind_barrier and not is_issuing):
            return True
        warp.is_behind_barrier = 0
    if rule.order == Order.AT_ISSUE and not is_issuing:
        return True
    if warp.pending_count and awaits_results(emulator, warp, rule):
        return True
    if rule.is_bulk and follows_unserved_writes(emulator, block, warp):
        return True
    return rule.awaited_group != 0 and awaits_warpgroup(block, warp, rule.awaited_group)


@inlined
def _room_steps(emulator: Emulator) -> int:
    output = emulator.output
    address_rows = output.addresses.length // WARP_LANES - output.address_count
    return min(output.steps.length - output.step_count, address_rows // MAX_ADDRESS_ROWS)


@inlined
def _run_stretch(emulator: Emulator, block: Block, warp: Warp, is_whole: bool) -> tuple[int, bool]:
    """Run the running group's stretch, or just its first instruction.

    Give the slot of the last, and whether that was issued. If not, something else must happen first.
    """
    first, active, first_step = warp.slot, warp.active, emulator.output.step_count
    slot, rows = view(emulator.slots)[first], view(follow(emulator.heap).rows)
    steps, end_op = pick(is_whole, slot.stretch_steps, 1), pick(is_whole, slot.stretch_end_op, slot.end_op)
    warp.enabled, warp.slot, warp.marks = active & predicate(warp, slot.guard), first + steps, 0
    here, has_issued = first + steps - 1, True
    if emulator.keeps_steps:
        _begin_steps(emulator, warp, first, steps)
    for op in view(emulator.ops)[slot.first_op : end_op if warp.enabled else 0]:
        execute_op(emulator, rows, warp, op)
        if warp.fault | op.traced * emulator.keeps_steps:
            at = max(op.slot, first)
            has_issued = _after_access(emulator, block, warp, op, at, first_step + at - first)
            if warp.fault or not has_issued:
                here, warp.slot = at, at + has_issued
                break
    steps = here - first + has_issued
    if emulator.keeps_steps and steps:
        last = view(emulator.output.steps)[first_step + steps - 1]
        last.marks, last.operand = warp.marks, warp.operand
        emulator.output.step_count += steps
    emulator.total_steps += steps
    block.steps += steps
    warp.steps += steps
    warp.budget -= steps
    return here, has_issued


@inlined
def _begin_steps(emulator: Emulator, warp: Warp, first: int, count: int) -> None:
    for number in range(count):
        step = view(emulator.output.steps)[emulator.output.step_count + number]
        step.instruction, step.address_row = view(emulator.slots)[first + number].instruction, NONE
        step.active, step.enabled, step.marks, step.operand = warp.active, warp.enabled, 0, 0


@compiled
def _after_access(
    emulator: Emulator, block: Block, warp: Warp, op: MicroOp, here: int, step_number: int
) -> bool:
    """Trace the access that has just been located, unless it faulted. Say whether its instruction issues."""
    output, goes_on = emulator.output, warp.fault not in (Fault.CALLS_DRIVER, Fault.NEEDS_PAGES)
    if not emulator.keeps_steps:
        return goes_on
    step = view(output.steps)[step_number]
    if op.traced == WITH_ADDRESSES and not warp.fault:
        step.address_row = output.address_count if step.address_row == NONE else step.address_row
        store(
            view(output.addresses), output.address_count * WARP_LANES, load(emulator.addresses, 0, WARP_LANES)
        )
        output.address_count += 1
    if emulator.is_timed and not warp.fault:
        goes_on = _keep_order(emulator, block, warp, op, here)
    if not goes_on and step.address_row != NONE:
        output.address_count = step.address_row
    return goes_on


@compiled
def _keep_order(emulator: Emulator, block: Block, warp: Warp, located: MicroOp, here: int) -> bool:
    """Say whether the access that has just been located can go on."""
    if view(emulator.rules)[here].order == Order.AT_MEMORY:
        warp.marks, warp.operand = ORDERED, capture(emulator, block, warp, here, located.count)
        return True
    if warp.first_request == NONE and block.last_served_cycle <= emulator.moment.cycle:
        return True
    return not would_overtake(emulator, block, warp, located.count, located.mode)


@compiled
def _regroup(emulator: Emulator, block: Block, warp: Warp) -> None:
    """The running group has exited or must wait. Find another, or account for the warp as a whole."""
    if not warp.live:
        emulator.progress_step = emulator.total_steps
        retire(block, view(block.warps))
        tell_cluster(emulator, block, warp)
        return
    if warp.at_barrier == warp.live:
        if emulator.keeps_steps:
            view(emulator.output.steps)[emulator.output.step_count - 1].marks |= ARRIVED
        arrive(block, view(block.warps), warp)
    pick_group(warp)
    if not warp.active:
        warp.fault = Fault.DEADLOCK


@inlined
def _add_segment(emulator: Emulator, block: Block, warp: Warp, first_step: int) -> None:
    output = emulator.output
    segment = view(output.segments)[output.segment_count]
    output.segment_count += 1
    segment.block, segment.warp = block.index, warp.index
    segment.first_step, segment.steps = first_step, output.step_count - first_step
    segment.next_instruction = view(emulator.slots)[warp.slot].instruction if warp.live else NONE
    segment.next_active = warp.active


@inlined
def check_barriers(emulator: Emulator, block: Block) -> int:
    if not is_deadlocked(block, view(block.warps)) or can_be_released(emulator, block):
        return DONE
    emulator.stop.fault, emulator.stop.block = Fault.DEADLOCK, block.number
    return FAULTED


@inlined
def run_in_turns(emulator: Emulator, block: Block) -> int:
    warps, idle_turns = view(block.warps), 0
    while idle_turns < len(warps):
        warp, steps = warps[block.turn], block.steps
        status = run_warp(emulator, block, warp) if warp.live and warp.budget else DONE
        if status != DONE:
            return status
        idle_turns = 0 if block.steps > steps else idle_turns + 1
        block.turn = block.turn + 1 if block.turn + 1 < len(warps) else 0
    return check_barriers(emulator, block)

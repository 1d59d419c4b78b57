"""Where the model records: countable events, warp states and cycle stacks.

Each scheduler keeps `share`, the sum over its cycles with no issue of UNIT / resident warps. A wait
is worth the growth of `share` across it, so every such cycle is charged once, at constant cost.
"""

from cyclestack.sim.causes import SIGNATURE_BITS
from cyclestack.sim.records import CHARGED, LOG_ROWS, NEVER, NONE, SHOWN, SPAN_ROWS, STACK_SLOTS, UNIT
from cyclestack.sim.seats import warp_at
from cyclestack.traces.intrinsics import count_bits, lowest_bit
from cyclestack.traces.jit import Array, Record, compiled, entry_point, inlined

STATE_BITS = 2


@inlined
def emit(machine: Record, event: int, instance: int, instruction: int, cycle: int, amount: int) -> None:
    """Count an event of the cycle that an SM is in."""
    _write_row(
        machine, machine.log[machine.log_count % LOG_ROWS], event, instance, instruction, cycle, amount
    )
    machine.log_count += amount != 0


@inlined
def emit_early(machine: Record, event: int, instance: int, instruction: int, cycle: int, amount: int) -> None:
    """Count an event that may lie ahead. All rows of one event must come the same way, to stay in order."""
    row = machine.early[machine.early_count % LOG_ROWS]
    _write_row(machine, row, event, instance, instruction, cycle, amount)
    machine.early_count += amount != 0


@inlined
def _write_row(
    machine: Record, row: Record, event: int, instance: int, instruction: int, cycle: int, amount: int
) -> None:
    machine.tallies[event, instruction] += amount
    row.cycle, row.counter, row.amount = cycle, machine.first_counters[event] + instance, amount


@entry_point
def log_early_events(machines: Array, until_cycle: int) -> None:
    """Move those from before `until_cycle` to the log. Each row is written both ways, to spare a branch."""
    machine = machines[0]
    logged, kept = machine.log_count, 0
    for i in range(machine.early_count):
        row = machine.early[i]
        is_due = row.cycle < until_cycle
        machine.log[logged] = row
        machine.early[kept] = row
        logged += is_due
        kept += not is_due
    machine.log_count, machine.early_count = logged, kept


@compiled
def count_warps(machine: Record, sm: Record, scheduler: Record) -> None:
    """Call when a warp has come or gone."""
    scheduler.warp_count = count_bits(scheduler.resident)
    scheduler.share_step = UNIT // max(scheduler.warp_count, 1)
    scheduler.share_remainder = UNIT % max(scheduler.warp_count, 1)
    others, born = scheduler.resident if scheduler.share_remainder else 0, NEVER
    while others:
        warp = warp_at(machine, sm, scheduler, lowest_bit(others))
        others &= others - 1
        if warp.born < born:
            scheduler.oldest_warp, born = warp.slot, warp.born


@compiled
def account_idle(sm: Record, scheduler: Record, now: int) -> None:
    """Bring a scheduler's sums up to `now`. Nothing has issued since they were last brought up."""
    gap = now - scheduler.accounted
    if gap <= 0:
        return
    scheduler.accounted = now
    if scheduler.warp_count:
        scheduler.idle_cycles += gap
        scheduler.share += gap * scheduler.share_step
        if scheduler.share_remainder:
            sm.warps[scheduler.oldest_warp].share_mark -= gap * scheduler.share_remainder


@inlined
def show(machine: Record, scheduler: Record, warp: Record, instruction: int, reason: int, now: int) -> None:
    """From `now` on, a sampler would see the warp waiting at `instruction` for `reason`."""
    if reason == warp.reason and instruction == warp.shown_instruction:
        return
    if now > warp.since:
        machine.warp_states[warp.reason, warp.shown_instruction, 0] += now - warp.since
        machine.warp_states[warp.reason, warp.shown_instruction, 1] += scheduler.idle_cycles - warp.idle_mark
        if machine.records_spans:
            add_span(machine, SHOWN, warp, warp.since, now, warp.shown_instruction, warp.reason, 0)
    warp.shown_instruction = instruction
    warp.reason = reason
    warp.since = now
    warp.idle_mark = scheduler.idle_cycles


@inlined
def _close_wait(scheduler: Record, warp: Record, debt: Record, state: int, now: int) -> bool:
    """End the warp's current wait and write it into `debt`. Say whether it cost anything."""
    debt.state, debt.start, debt.cycles = state, warp.share_since, now - warp.share_since
    debt.amount = scheduler.share - warp.share_mark
    warp.share_since, warp.share_mark = now, scheduler.share
    return bool(debt.amount > 0)


@compiled
def defer_wait(sm: Record, warp: Record, state: int, now: int) -> None:
    """Keep the current wait for the warp's next instruction, which has no signature until it issues."""
    warp.owes_fetch = _close_wait(sm.schedulers[warp.scheduler], warp, sm.fetch_debts[warp.slot], state, now)


@inlined
def charge_wait(machine: Record, sm: Record, warp: Record, blame: Record, state: int, now: int) -> None:
    """Charge the current wait to an instruction that has issued."""
    if _close_wait(sm.schedulers[warp.scheduler], warp, machine.debt, state, now):
        charge(machine, sm, warp, blame, machine.debt)


@compiled
def charge(machine: Record, sm: Record, warp: Record, blame: Record, debt: Record) -> None:
    if blame.op == NONE:
        post(machine, warp, blame.instruction, blame.signature, debt)
    else:
        op = sm.ops[blame.op]
        op.debts[op.debt_count] = debt
        op.debt_count += 1


@compiled
def post(machine: Record, warp: Record, instruction: int, signature: int, debt: Record) -> None:
    """Add a wait to the stacks, under a final signature."""
    key = (instruction << STATE_BITS | debt.state) << SIGNATURE_BITS | signature
    slot = ((key >> SIGNATURE_BITS) + signature * 40503) & STACK_SLOTS - 1
    while machine.stack_slots[slot] and machine.stacks[machine.stack_slots[slot] - 1].key != key:
        slot = (slot + 1) & STACK_SLOTS - 1
    if not machine.stack_slots[slot]:
        machine.stacks[machine.stack_count].key = key
        machine.stack_count += 1
        machine.stack_slots[slot] = machine.stack_count
    machine.stacks[machine.stack_slots[slot] - 1].amount += debt.amount
    if machine.records_spans:
        add_span(
            machine, CHARGED, warp, debt.start, debt.start + debt.cycles, instruction, debt.state, signature
        )


@compiled
def add_span(
    machine: Record,
    kind: int,
    warp: Record,
    start: int,
    end: int,
    instruction: int,
    cause: int,
    signature: int,
) -> None:
    span = machine.spans[machine.span_count % SPAN_ROWS]
    machine.span_count += 1
    span.kind = kind
    span.scheduler = warp.instance
    span.warp = warp.slot
    span.start = start
    span.end = end
    span.instruction = instruction
    span.cause = cause
    span.signature = signature

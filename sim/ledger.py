"""Where the model records: countable events, warp states and cycle stacks.

Each scheduler keeps `share`, the sum over its cycles with no issue of UNIT / resident warps. A wait
is worth the growth of `share` across it, so every such cycle is charged once, at constant cost.
"""

from cyclestack.sim.causes import SIGNATURE_BITS
from cyclestack.sim.records import CHARGED, LOG_ROWS, NONE, SHOWN, SPAN_ROWS, STACK_SLOTS, UNIT
from cyclestack.traces.jit import Array, Record, compiled, entry_point, inlined

STATE_BITS = 2


@inlined
def emit(machine: Record, event: int, instance: int, instruction: int, cycle: int, amount: int) -> None:
    """Every countable event passes through here."""
    if amount:
        machine.tallies[instruction, event] += amount
        row = machine.log[machine.log_count & LOG_ROWS - 1]
        row.cycle = cycle
        row.counter = machine.first_counters[event] + instance
        row.amount = amount
        machine.log_count += 1


@entry_point
def take_events(machines: Array, until_cycle: int, batch: Array) -> int:
    """Move the log's rows from before `until_cycle` to `batch`, and count them."""
    machine = machines[0]
    taken = kept = 0
    for i in range(machine.log_count):
        if machine.log[i].cycle < until_cycle:
            batch[taken] = machine.log[i]
            taken += 1
        else:
            machine.log[kept] = machine.log[i]
            kept += 1
    machine.log_count = kept
    return taken


@compiled
def count_warps(scheduler: Record, change: int) -> None:
    scheduler.warp_count += change
    scheduler.share_step = UNIT // max(scheduler.warp_count, 1)
    scheduler.share_remainder = UNIT % max(scheduler.warp_count, 1)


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
            sm.warps[scheduler.warps[0]].share_mark -= gap * scheduler.share_remainder


@inlined
def show(machine: Record, scheduler: Record, warp: Record, instruction: int, reason: int, now: int) -> None:
    """From `now` on, a sampler would see the warp waiting at `instruction` for `reason`."""
    if reason == warp.reason and instruction == warp.shown_instruction:
        return
    if now > warp.since:
        machine.warp_states[warp.shown_instruction, warp.reason, 0] += now - warp.since
        machine.warp_states[warp.shown_instruction, warp.reason, 1] += scheduler.idle_cycles - warp.idle_mark
        if machine.records_spans:
            _add_span(machine, SHOWN, warp, warp.since, now, warp.shown_instruction, warp.reason, 0)
    warp.shown_instruction = instruction
    warp.reason = reason
    warp.since = now
    warp.idle_mark = scheduler.idle_cycles


@compiled
def close_wait(scheduler: Record, warp: Record, debt: Record, state: int, now: int) -> bool:
    """End the warp's current wait and write it into `debt`. Say whether it cost anything."""
    debt.state = state
    debt.start = warp.share_since
    debt.end = now
    debt.amount = scheduler.share - warp.share_mark
    warp.share_since = now
    warp.share_mark = scheduler.share
    return bool(debt.amount > 0)


@compiled
def defer_wait(scheduler: Record, warp: Record, state: int, now: int) -> None:
    """Charge the current wait to the warp's next instruction, once that has issued."""
    if close_wait(scheduler, warp, warp.debts[warp.debt_count], state, now):
        warp.debt_count += 1


@compiled
def charge_wait(machine: Record, sm: Record, warp: Record, blame: Record, state: int, now: int) -> None:
    """Charge the current wait to an instruction that has issued."""
    debt = warp.debts[warp.debt_count]
    if close_wait(sm.schedulers[warp.scheduler], warp, debt, state, now):
        charge(machine, sm, warp, blame, debt)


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
    slot = (instruction * 16 + debt.state + signature * 40503) & STACK_SLOTS - 1
    while machine.stack_slots[slot] and machine.stacks[machine.stack_slots[slot] - 1].key != key:
        slot = (slot + 1) & STACK_SLOTS - 1
    if not machine.stack_slots[slot]:
        machine.stacks[machine.stack_count].key = key
        machine.stack_count += 1
        machine.stack_slots[slot] = machine.stack_count
    machine.stacks[machine.stack_slots[slot] - 1].amount += debt.amount
    if machine.records_spans:
        _add_span(machine, CHARGED, warp, debt.start, debt.end, instruction, debt.state, signature)


@compiled
def _add_span(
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

"""One SM, advanced by a quantum. Its schedulers step together, and only in cycles on its agenda."""

from cyclestack.sim.agenda import next_call, take_schedulers, turn_to
from cyclestack.sim.forecast import list_needs
from cyclestack.sim.lsu import step_lsu
from cyclestack.sim.prefetching import prefetch_list, prefetch_some
from cyclestack.sim.residency import start_block
from cyclestack.sim.scheduler import step_scheduler
from cyclestack.traces.intrinsics import lowest_bit, remainder
from cyclestack.traces.jit import Array, Record, entry_point, inlined


@entry_point
def advance_sm(machines: Array, sms: Array, index: int, pool: Array, end_cycle: int) -> None:
    machine, sm = machines[0], sms[index]
    following, prefetched = sms[remainder(index + 1, len(sms))], 0
    prefetch_list(sms[remainder(index + 2, len(sms))])
    issued, sm.first_mail = machine.issued, machine.mail_count
    now = _next_cycle(sm)
    while now < end_cycle:
        prefetched = prefetch_some(following, prefetched)
        turn_to(sm, now)
        while sm.next_arrival <= now:
            start_block(machine, sm, now)
        if sm.lsu.next_cycle <= now:
            step_lsu(machine, sm, now)
        due = take_schedulers(sm, now)
        while due:
            step_scheduler(machine, sm, pool, sm.schedulers[lowest_bit(due)], now)
            due &= due - 1
        now = _next_cycle(sm)
    sm.last_mail = machine.mail_count
    list_needs(machine, sm, pool, machine.issued - issued, end_cycle + machine.hardware.quantum_cycles)
    while prefetched < following.expected_count:
        prefetched = prefetch_some(following, prefetched)


@inlined
def _next_cycle(sm: Record) -> int:
    return int(max(min(sm.lsu.next_cycle, sm.next_arrival, next_call(sm)), sm.now + 1))

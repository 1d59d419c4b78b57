"""One cycle of an SM. Its schedulers step together, and only in the cycles on its agenda."""

from cyclestack.base.jit import NONE, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.sim.memory.crossbar import FIRST_COPY_SLOT, Crossbar, Port, has_answers
from cyclestack.sim.sm.agenda import next_call, put_back, take_schedulers, turn_to
from cyclestack.sim.sm.copy_engine import take_copy_reply
from cyclestack.sim.sm.l1 import has_store_credits, take_reply
from cyclestack.sim.sm.lsu import next_return, step_lsu
from cyclestack.sim.sm.mshrs import time_returns
from cyclestack.sim.sm.residency import start_next_block
from cyclestack.sim.sm.scheduler import step_scheduler
from cyclestack.sim.sm.state import Sm, Warp


@inlined
def take_replies(sm: Sm, port: Port) -> None:
    lsu, replies = sm.lsu, view(port.replies)
    for number in range(port.reply_count):
        if replies[number].slot < FIRST_COPY_SLOT:
            lsu.next_cycle = min(lsu.next_cycle, take_reply(sm.l1, replies[number]))
        else:
            take_copy_reply(sm, replies[number])
    if port.reply_count and sm.l1.mshrs.untimed_count:
        time_returns(sm.l1.mshrs)
        lsu.next_cycle = min(lsu.next_cycle, next_return(sm))
    port.reply_count = 0


@inlined
def step_sm(sm: Sm, now: int) -> None:
    """It may stop halfway, with a starving warp. Once that has been fed, call again for the same cycle."""
    if now > sm.now:
        turn_to(sm, now)
        while sm.next_arrival <= now:
            start_next_block(sm, now)
        if sm.lsu.next_cycle <= now:
            step_lsu(sm, now)
    due = take_schedulers(sm, now)
    while due:
        if step_scheduler(sm, sm.schedulers[lowest_bit(due)], now):
            due &= due - 1
        elif sm.starving_slot != NONE:
            put_back(sm, due)
            return


@inlined
def next_cycle(sm: Sm) -> int:
    return max(min(sm.lsu.next_cycle, sm.next_arrival, next_call(sm)), sm.now + (sm.starving_slot == NONE))


@inlined
def is_independent(sm: Sm, crossbar: Crossbar, port: Port) -> bool:
    """Say whether no answer that is still to come could change the SM's next cycle."""
    return has_store_credits(sm.l1) and has_answers(crossbar, port)


@inlined
def starving_warp(sm: Sm) -> Warp:
    position, number = divmod(sm.starving_slot, follow(sm.timing).schedulers)
    return sm.schedulers[number].warps[position]

"""A quantum of a GPC, whose SMs take turns.

An SM that awaits no answer runs on beyond the quantum, as far as a common horizon, while its state is in the
host's cache. Its packets are still served, and its steps still made, in the quantum of their own cycle.
"""

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    NONE,
    Record,
    Routine,
    Span,
    Table,
    compiled,
    follow,
    inlined,
    table,
    view,
)
from cyclestack.models.gpu import MAX_SMS
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.host.forecast import Forecast, list_needs
from cyclestack.sim.host.prefetching import prefetch_list, prefetch_some
from cyclestack.sim.memory.crossbar import Crossbar, close_port, open_port, port_of
from cyclestack.sim.sm.state import Sm
from cyclestack.sim.sm.stepping import is_independent, next_cycle, starving_warp, step_sm, take_replies
from cyclestack.sim.sync.ordering import POOL_FULL, resume
from cyclestack.traces.emulator.interpreter import DONE

NEEDS_SLICE, WAS_RESUMED = POOL_FULL + 1, POOL_FULL + 2  # beside the statuses of an emulation


class Hunger(Record):
    """A warp that has no step left."""

    launch: int
    channel: int
    head: int


class Gpc(Record, align_bytes=2 * HOST_LINE_BYTES):
    """The SMs that one thread runs at a time. No result depends on how they are divided."""

    first_sm: int
    stop_sm: int
    sms: Span[Sm]  # of the whole chip
    forecasts: Span[Forecast]
    end_cycle: int
    horizon_cycle: int
    status: int
    sm: int  # whose turn it is
    next_cycle: int
    issued: int
    quantum_cycles: int
    hungry_count: int  # of the SMs that have stopped for a slice of a trace
    hungry: Table[Hunger] = table(MAX_SMS)  # behind those is the warp that any other status is about


@Routine
def advance_gpc(gpc: Gpc) -> None:
    """Bring every SM to the end of the quantum, unless it is hungry. After a status, a new call goes on."""
    gpc.status = _advance(gpc, view(gpc.sms), view(gpc.forecasts), gpc.end_cycle, gpc.horizon_cycle)


@inlined
def _advance(gpc: Gpc, sms: Table[Sm], forecasts: Table[Forecast], end_cycle: int, horizon_cycle: int) -> int:
    crossbar = follow(sms[0].l1.endpoint.crossbar)
    gpc.sm = _next_due(crossbar, gpc.sm, gpc.stop_sm, end_cycle)
    while gpc.sm < gpc.stop_sm:
        following = _next_due(crossbar, gpc.sm + 1, gpc.stop_sm, end_cycle)
        prefetch_list(
            forecasts[min(_next_due(crossbar, following + 1, gpc.stop_sm, end_cycle), gpc.stop_sm - 1)]
        )
        forecast = forecasts[following if following < gpc.stop_sm else gpc.sm]
        status = _take_turn(gpc, sms[gpc.sm], crossbar, forecasts[gpc.sm], forecast, end_cycle, horizon_cycle)
        if status not in (DONE, NEEDS_SLICE):
            return status
        gpc.sm, gpc.hungry_count = following, gpc.hungry_count + (status == NEEDS_SLICE)
    gpc.sm, gpc.next_cycle = gpc.first_sm, NEVER
    for index in range(gpc.first_sm, gpc.stop_sm):
        gpc.next_cycle = min(gpc.next_cycle, crossbar.due_cycles[index])
    return DONE


@inlined
def _next_due(crossbar: Crossbar, index: int, stop: int, end_cycle: int) -> int:
    while index < stop and crossbar.due_cycles[index] >= end_cycle:
        index += 1
    return index


@inlined
def _take_turn(
    gpc: Gpc,
    sm: Sm,
    crossbar: Crossbar,
    own: Forecast,
    following: Forecast,
    end_cycle: int,
    horizon_cycle: int,
) -> int:
    port, status, prefetched = port_of(sm.l1.endpoint), DONE, 0
    open_port(crossbar, follow(sm.l1.endpoint.outbox), port)
    take_replies(sm, port)
    now = next_cycle(sm)
    while now < end_cycle or (
        now < horizon_cycle and sm.starving_slot == NONE and is_independent(sm, crossbar, port)
    ):
        if sm.starving_slot != NONE:
            status = _feed(gpc, sm)
            if status != DONE:
                break
            sm.starving_slot = NONE
        prefetched = prefetch_some(following, prefetched)
        step_sm(sm, now)
        now = next_cycle(sm)
    close_port(crossbar, follow(sm.l1.endpoint.outbox), port)
    if status:
        return status
    while prefetched < following.count:
        prefetched = prefetch_some(following, prefetched)
    list_needs(own, sm, sm.issued, min(now + gpc.quantum_cycles, NEVER))
    gpc.issued, sm.issued = gpc.issued + sm.issued, 0
    crossbar.due_cycles[sm.index], port.is_awaiting = now, not is_independent(sm, crossbar, port)
    return DONE


@compiled
def _feed(gpc: Gpc, sm: Sm) -> int:
    """Have the starving warp's next steps made, here or by Python."""
    if sm.was_fed:
        return DONE
    warp = starving_warp(sm)
    block = sm.blocks[warp.block]
    hunger = gpc.hungry[gpc.hungry_count]
    hunger.launch, hunger.channel, hunger.head = block.launch, block.channel, warp.head
    emulation = view(sm.emulations)[block.launch]
    if not emulation.is_timed:
        sm.was_fed = 1
        return NEEDS_SLICE
    status = resume(emulation, follow(sm.feed), block.channel, warp.rank, sm.index, warp.slot, sm.now)
    sm.was_fed = status == DONE
    return WAS_RESUMED if status == DONE and emulation.is_listened_to else status

"""Shows an SM's warps to its warp policy, which says which of them issues."""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, quotient
from cyclestack.sim.policies import views
from cyclestack.sim.policies.issue_order import history_of
from cyclestack.sim.policies.plug import (
    MAY_ISSUE,
    PICK,
    WARP_POLICY,
    Plug,
    PolicyError,
    ask,
    ask_for_one,
    blame,
    has_hook,
    log_counts,
)
from cyclestack.sim.sm.code import BARRIER_ARRIVE, BARRIER_SYNC, GLOBAL_QUEUE, LOAD, STORE
from cyclestack.sim.sm.state import Scheduler, Sm, Warp, static_of

PATIENCE_CYCLES = 1 << 16  # with a policy that holds warps back; no wait for memory is that long


@inlined
def choose_warp(sm: Sm, scheduler: Scheduler, eligible: int, now: int) -> int:
    """Give the position of the warp that issues, or NONE."""
    plug, order = view(sm.plugs)[WARP_POLICY], scheduler.order
    if sm.was_fed:  # the SM had stopped for the chosen warp's step, and the policy is asked only once
        return order.chosen
    if has_hook(plug, MAY_ISSUE):
        eligible = _allowed(sm, scheduler, eligible, now)
        if not eligible:
            return NONE
    position = lowest_bit(eligible)
    if eligible & eligible - 1:
        count = 0
        while eligible:
            _show(plug, plug.warps[count], sm, scheduler, lowest_bit(eligible), now)
            count, eligible = count + 1, eligible & eligible - 1
        plug.count = count
        position = quotient(ask_for_one(plug, PICK, sm.index), follow(sm.timing).schedulers)
        if plug.counted:
            log_counts(plug, sm.index, scheduler.warps[position].instruction, now)
    order.chosen = position
    return position


@inlined
def tell_of_warp(sm: Sm, scheduler: Scheduler, warp: Warp, hook: int, now: int) -> None:
    if has_hook(view(sm.plugs)[WARP_POLICY], hook):
        _ask_of_warp(sm, scheduler, warp.position, hook, now)


@compiled
def _ask_of_warp(sm: Sm, scheduler: Scheduler, position: int, hook: int, now: int) -> int:
    plug = view(sm.plugs)[WARP_POLICY]
    _show(plug, plug.warps[0], sm, scheduler, position, now)
    answer = ask(plug, hook, sm.index)
    log_counts(plug, sm.index, scheduler.warps[position].instruction, now)
    return answer


@compiled
def _allowed(sm: Sm, scheduler: Scheduler, eligible: int, now: int) -> int:
    allowed = 0
    while eligible:
        position = lowest_bit(eligible)
        eligible &= eligible - 1
        allowed |= int(_ask_of_warp(sm, scheduler, position, MAY_ISSUE, now) != 0) << position
    sm.held_until = 0 if allowed else sm.held_until or now + PATIENCE_CYCLES
    if 0 < sm.held_until < now:
        blame(view(sm.plugs)[WARP_POLICY], sm.index, PATIENCE_CYCLES)
        raise PolicyError("may_issue has held back every warp of SM {0} for {1:,} cycles; let one issue")
    return allowed


@inlined
def _show(plug: Plug, seen: views.Warp, sm: Sm, scheduler: Scheduler, position: int, now: int) -> None:
    order = scheduler.order
    seen.number = position * follow(sm.timing).schedulers + scheduler.number
    seen.birth, seen.last_issue = history_of(order, position)
    seen.was_last, seen.has_turn = order.last_warp >> position & 1, order.running >> position & 1
    if plug.wants_details:
        _show_details(plug, seen, sm, scheduler.warps[position], now)
        seen.scheduler = scheduler.number


@compiled
def _show_details(plug: Plug, seen: views.Warp, sm: Sm, warp: Warp, now: int) -> None:
    static = static_of(sm, warp.instruction)
    seen.cycle, seen.sm, seen.pc = now, sm.index, view(plug.pcs)[warp.instruction]
    seen.block, seen.rank = sm.blocks[warp.block].index, warp.rank
    seen.is_load = static.action == LOAD and static.queue >= GLOBAL_QUEUE
    seen.is_store = static.action == STORE and static.queue >= GLOBAL_QUEUE
    seen.is_barrier = BARRIER_SYNC <= static.action <= BARRIER_ARRIVE

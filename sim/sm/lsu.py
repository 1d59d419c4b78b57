"""The load-store unit: one in-order path for shared, global and local accesses, barriers and fences.

Loads that miss wait aside. When the MSHRs or the credits for stores run out, everything behind waits, which
is what fills the schedulers' queues.
"""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import pick
from cyclestack.sim.clocking.units import NEVER, TICKS
from cyclestack.sim.ledger.causes import L1_MISS, L2_MISS
from cyclestack.sim.ledger.event_log import emit
from cyclestack.sim.ledger.events import (
    BARRIER_ARRIVALS,
    L1_REQUESTS,
    MBARRIER_TIMEOUTS,
    MBARRIER_WAITS,
    SHARED_WAVEFRONTS,
    TEXTURE_LINES,
    TEXTURE_REQUESTS,
)
from cyclestack.sim.memory.crossbar import FLUSH
from cyclestack.sim.memory.hints import INVALIDATES_L1
from cyclestack.sim.memory.tags import empty_cache
from cyclestack.sim.sm.agenda import wake
from cyclestack.sim.sm.cluster_port import (
    act_on,
    ask_for_work,
    reach_cluster_barrier,
    route_signal,
    send_to_partners,
)
from cyclestack.sim.sm.code import (
    BARRIER_ARRIVE,
    BARRIER_SYNC,
    BULK_COMMIT,
    BULK_COPY,
    CLAIM,
    COMMIT,
    FENCE_BLOCK,
    FENCE_GPU,
    LOAD,
    REDUCE,
    REMOTE,
    STORE,
    TENSOR_COMMIT,
    TEXTURE_QUEUE,
)
from cyclestack.sim.sm.copy_engine import accept_commit, accept_copy, copies_due, step_copies
from cyclestack.sim.sm.l1 import blocked_until, last_store_leaves, send_request
from cyclestack.sim.sm.l1_lookup import access_lines
from cyclestack.sim.sm.mshrs import await_line, first_due, has_free_mshr, take_return
from cyclestack.sim.sm.op_queue import dequeue, next_op_due
from cyclestack.sim.sm.ops import Op
from cyclestack.sim.sm.payments import pay_debts
from cyclestack.sim.sm.queueing import LOAD_STORE_UNIT, take_turn
from cyclestack.sim.sm.scoreboard import resolve_scoreboard
from cyclestack.sim.sm.signals import hold, next_signal, note_lateness, pass_wait_on, signal_at, take_signal
from cyclestack.sim.sm.state import EXITING, Scheduler, Sm, static_of
from cyclestack.sim.sm.tensor_issue import signal_commit
from cyclestack.sim.sm.waking import arrive_at_barrier, wake_dozers
from cyclestack.sim.sync.cluster_network import next_message, take_message
from cyclestack.sim.sync.ordering import (
    Emulation,
    awaits_copy,
    finish_request,
    note_return,
    perform_on_chip,
    send_to_l2,
    writes_memory,
)
from cyclestack.traces.trace import CLUSTER_BARRIER, MAX_WARPS_PER_BLOCK

_FILL_PASSES = 4  # for 16 bytes from each lane


@inlined
def step_lsu(sm: Sm, now: int) -> None:
    lsu = sm.lsu
    while next_return(sm) <= now:
        _return_line(sm, now)
    if lsu.parked_due <= now:
        _retry_parked(sm, now, NONE)
    if lsu.async_due <= now:
        _step_async(sm, now)
    front_due = lsu.front_free
    if front_due <= now:
        if lsu.op == NONE:
            _take_op(sm, now)
        if lsu.op != NONE:
            front_due = _work_on_op(sm, sm.ops[lsu.op], now)
    if lsu.op == NONE:
        front_due = max(lsu.front_free, next_op_due(lsu))
    lsu.next_cycle = min(next_return(sm), front_due, lsu.parked_due, lsu.async_due)


@inlined
def next_return(sm: Sm) -> int:
    return max(first_due(sm.l1.mshrs), sm.lsu.reply_free_ticks // TICKS)


@inlined
def _take_op(sm: Sm, now: int) -> None:
    lsu = sm.lsu
    lsu.op = dequeue(sm, now)
    if lsu.op != NONE:
        op, scheduler = sm.ops[lsu.op], sm.schedulers[lsu.turn]
        warp, barrier = scheduler.warps[op.position], static_of(sm, op.instruction).read_barrier
        start, read = max(now, lsu.data_free_ticks // TICKS), now + follow(sm.timing).operand_release_cycles
        op.place = take_turn(sm, LOAD_STORE_UNIT, warp, ~lsu.op, start, start - op.entered)
        resolve_scoreboard(sm, scheduler, warp, barrier, read, ~lsu.op, op.place)
        sm.l1.line, sm.l1.hints = 0, static_of(sm, op.instruction).hints
        if sm.l1.hints & INVALIDATES_L1:
            empty_cache(sm.l1.cache, sm.l1.cache.sets)
        if op.lines:
            block = sm.blocks[op.block]
            sm.l1.block, sm.l1.grid_block, sm.l1.warp = block.serial, block.index, warp.slot
            emit(sm.events, L1_REQUESTS, sm.index, op.instruction, now, 1)
            if static_of(sm, op.instruction).queue == TEXTURE_QUEUE:
                emit(sm.events, TEXTURE_REQUESTS, sm.index, op.instruction, now, 1)
                emit(sm.events, TEXTURE_LINES, sm.index, op.instruction, now, op.lines)
        emit(sm.events, SHARED_WAVEFRONTS, sm.index, op.instruction, now, op.shared_wavefronts)


@inlined
def _work_on_op(sm: Sm, op: Op, now: int) -> int:
    """Give the cycle in which to go on, if the op stays at the front."""
    lsu, l1, timing = sm.lsu, sm.l1, follow(sm.timing)
    if op.lines:
        bypasses = bool(static_of(sm, op.instruction).bypasses_l1 | op.is_ordered)
        access_lines(l1, op, view(sm.schedulers[op.scheduler].queue.lines), bypasses, now)
        if l1.line < op.lines:
            return max(blocked_until(l1, op), now + 1)
        if op.is_ordered:
            send_to_l2(
                _emulation_of(sm, op), l1.endpoint, sm.blocks[op.block].launch, sm.operands[op.number], now
            )
    elif op.action in (COMMIT, FENCE_GPU, CLAIM, REMOTE) and blocked_until(l1, op) > now:
        return blocked_until(l1, op)
    is_handed_over = op.action == BULK_COMMIT or (
        op.action in (BULK_COPY, TENSOR_COMMIT) and op.is_ordered != 0
    )
    if is_handed_over and not hold(sm):
        return NEVER
    if op.action >= COMMIT:
        _synchronise(sm, op, now)
    lsu.op = NONE
    if not (is_handed_over or op.lines_awaited) and (not op.is_ordered or _settle(sm, op, now)):
        _complete(sm, op, now)
    backlog_cycles = pick(op.lines, timing.tag_backlog_cycles, timing.backlog_cycles)
    lsu.front_free = max(now + timing.lsu_interval_cycles, lsu.data_free_ticks // TICKS - backlog_cycles)
    return now


@compiled
def _synchronise(sm: Sm, op: Op, now: int) -> None:
    if op.action == COMMIT:
        await_line(sm.l1.mshrs, op, now, 0, NONE)
    elif op.action == BULK_COPY and op.is_ordered:  # unless no lane runs it, or a trace only names it
        accept_copy(sm, op, now)
    elif op.action == BULK_COMMIT:
        accept_commit(sm, op, now)
    elif op.action == TENSOR_COMMIT and op.is_ordered:
        signal_commit(sm, op, now)
    elif op.action == FENCE_GPU:
        send_request(sm.l1, op, FLUSH, await_line(sm.l1.mshrs, op, NEVER, 0, NONE), 0, 0, now)
    elif op.action == REMOTE:
        send_to_partners(sm, op, NONE, now)
    elif op.action == CLAIM and op.is_ordered:
        ask_for_work(sm, op, now)
    elif BARRIER_SYNC <= op.action <= BARRIER_ARRIVE and sm.operands[op.number] >= CLUSTER_BARRIER:
        reach_cluster_barrier(sm, op, now)
    elif BARRIER_SYNC <= op.action <= BARRIER_ARRIVE:
        emit(sm.events, BARRIER_ARRIVALS, sm.index, op.instruction, now, 1)
        warp = sm.schedulers[op.scheduler].warps[op.position]
        arrive_at_barrier(sm, warp, op.action, sm.operands[op.number], op.place, now)


@inlined
def _return_line(sm: Sm, now: int) -> None:
    lsu, entry = sm.lsu, take_return(sm.l1.mshrs)
    lsu.reply_free_ticks = (
        max(lsu.reply_free_ticks, now * TICKS) + entry.sectors * follow(sm.timing).reply_ticks
    )
    if entry.op == NONE:  # a prefetch
        return
    op = sm.ops[entry.op]
    if op.action < CLAIM:
        op.blame |= L1_MISS | entry.missed_l2 * L2_MISS
    op.lines_awaited -= 1
    if not op.lines_awaited and entry.op != lsu.op and (not op.is_ordered or _settle(sm, op, now)):
        if op.wavefronts + op.shared_wavefronts > 1 and lsu.op == NONE:  # it holds the data banks again
            warp = sm.schedulers[op.scheduler].warps[op.position]
            take_turn(sm, LOAD_STORE_UNIT, warp, op.blame, max(now, lsu.data_free_ticks // TICKS), 0)
        _complete(sm, op, now)


@inlined
def _emulation_of(sm: Sm, op: Op) -> Emulation:
    return view(sm.emulations)[sm.blocks[op.block].launch]


@compiled
def _settle(sm: Sm, op: Op, now: int) -> bool:
    """Bring an ordered access to its end, or else park it until a phase ends. Say whether it is over."""
    lsu, emulation, request = sm.lsu, _emulation_of(sm, op), sm.operands[op.number]
    if op.action == REMOTE:
        note_return(emulation, request, now)
    elif op.action == CLAIM and route_signal(sm, op):  # it has just given up an MSHR
        send_to_partners(sm, op, op.blame, now)
        return False
    elif not op.lines and not perform_on_chip(emulation, request, now):
        op.due, op.following, lsu.first_parked = (
            now + follow(sm.timing).try_wait_cycles,
            lsu.first_parked,
            op.number,
        )
        lsu.parked_due = min(lsu.parked_due, op.due)
        emit(sm.events, MBARRIER_WAITS, sm.index, op.instruction, now, 1)
        note_lateness(sm, op, not awaits_copy(emulation, request), now)
        return False
    finish_request(emulation, request, now)
    if not op.lines and writes_memory(emulation, request):
        lsu.parked_due = NEVER if lsu.first_parked == NONE else now + 1
        wake_dozers(sm, sm.blocks[op.block], now)
    return True


@compiled
def _step_async(sm: Sm, now: int) -> None:
    while next_signal(sm) <= now:
        op = take_signal(sm)
        pay_debts(sm, sm.schedulers[op.scheduler].account, op)
        op.blame = cause = sm.signals.causes[op.number]
        if op.is_ordered and route_signal(sm, op):
            _pass_signal_on(sm, op, now)
            continue
        if op.is_ordered:
            _settle(sm, op, now)
        _complete(sm, op, now)
        _retry_parked(sm, now, cause)
    network = follow(sm.network)
    while next_message(network, sm.index) <= now:
        message = take_message(network, sm.index)
        if act_on(sm, message, now):
            _retry_parked(sm, now, message.cause)
    if copies_due(sm) <= now:
        step_copies(sm, now)
    sm.lsu.async_due = min(next_signal(sm), max(copies_due(sm), now + 1), next_message(network, sm.index))


@inlined
def _pass_signal_on(sm: Sm, op: Op, now: int) -> None:
    if has_free_mshr(sm.l1.mshrs):
        send_to_partners(sm, op, op.blame, now)
    else:
        hold(sm)
        signal_at(sm, op, now + 1, op.blame)


@compiled
def _retry_parked(sm: Sm, now: int, cause: int) -> None:
    """`cause` is that of a signal that has just been given, or NONE."""
    lsu, number = sm.lsu, sm.lsu.first_parked
    lsu.first_parked, lsu.parked_due = NONE, NEVER
    while number != NONE:
        op = sm.ops[number]
        number, emulation, request = op.following, _emulation_of(sm, op), sm.operands[op.number]
        is_over = perform_on_chip(emulation, request, now)
        note_lateness(sm, op, not (is_over or op.due <= now or awaits_copy(emulation, request)), now)
        if is_over and cause != NONE:
            pass_wait_on(sm, op, cause, now)
        if is_over or op.due <= now:
            sm.blocks[op.block].dozing |= int(not is_over) << op.access % MAX_WARPS_PER_BLOCK
            finish_request(emulation, request, now)
            emit(sm.events, MBARRIER_TIMEOUTS, sm.index, op.instruction, now, int(not is_over))
            _complete(sm, op, now)
        else:
            op.following, lsu.first_parked = lsu.first_parked, op.number
            lsu.parked_due = min(lsu.parked_due, op.due)


@inlined
def _complete(sm: Sm, op: Op, now: int) -> None:
    """Pass through the data banks. The op's signature is now final."""
    lsu, timing, scheduler = sm.lsu, follow(sm.timing), sm.schedulers[op.scheduler]
    warp, static = scheduler.warps[op.position], static_of(sm, op.instruction)
    busy_ticks = _bank_passes(op) * timing.wavefront_ticks
    busy_ticks = max(busy_ticks, min(op.wavefronts, static.loaded_words) * timing.write_back_ticks)
    lsu.data_free_ticks = max(lsu.data_free_ticks, now * TICKS) + busy_ticks
    latency = pick(op.lines, static.hit_latency, static.latency) - timing.pipeline_cycles
    done = (lsu.data_free_ticks - timing.wavefront_ticks) // TICKS + 1 + latency
    if static.action == COMMIT or (static.action == LOAD and not static.loaded_words):
        _note_copy(scheduler, op, static.action == COMMIT, now)
    pay_debts(sm, scheduler.account, op)
    warp.blame = _final(warp.blame, op)
    if static.read_barrier != NONE:
        scoreboard = warp.scoreboards[static.read_barrier]
        scoreboard.blame = _final(scoreboard.blame, op)
    resolve_scoreboard(sm, scheduler, warp, static.write_barrier, done, op.blame, op.place)
    is_sent = (static.action == STORE) | (static.action == REDUCE)
    if is_sent and op.lines:
        done = max(done, last_store_leaves(sm.l1) + timing.store_drain_cycles)
    drains_last = (done > warp.drain_end) | is_sent
    warp.drain_blame = pick(drains_last, op.blame, warp.drain_blame)
    warp.drain_place, warp.drain_end = (
        pick(drains_last, op.place, warp.drain_place),
        max(warp.drain_end, done),
    )
    warp.ops_under_way -= 1
    if static.action >= FENCE_BLOCK:
        warp.hold_end = done
    if static.action >= FENCE_BLOCK or warp.phase == EXITING:
        wake(sm, scheduler, warp, done)
    elif warp.is_starved and warp.hold_end > now + 1:
        warp.hold_end = now + 1
        wake(sm, scheduler, warp, now + 1)
    op.following, lsu.free_op = lsu.free_op, op.number


@inlined
def _bank_passes(op: Op) -> int:
    """A copy that bypasses L1 fills the banks by its bytes, from however many lines. A commit has no data."""
    is_fill = (op.lines != 0) & (op.wavefronts == 0)
    passes = pick(is_fill, min(op.shared_wavefronts, _FILL_PASSES), op.wavefronts + op.shared_wavefronts)
    return max(passes, int(op.action != COMMIT))


@compiled
def _note_copy(scheduler: Scheduler, op: Op, is_commit: bool, now: int) -> None:
    """A commit only stands for the asynchronous copies that it has waited for."""
    history = view(scheduler.account.histories)[op.position]
    if not is_commit:
        history.copy_blame, history.copy_cycle = op.blame, now
    elif history.copy_cycle > op.entered:
        op.blame = history.copy_blame


@inlined
def _final(blame: int, op: Op) -> int:
    return pick(blame == ~op.number, op.blame, blame)

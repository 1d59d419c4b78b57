"""An SM's side of its blocks' clusters: what it sends to other SMs, and what it does with their messages.

An op that goes to other blocks takes an MSHR until all have replied. So it comes back in order with its
warp's loads, and a fence waits for it.
"""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS
from cyclestack.models.gpu import MAX_BLOCKS_PER_SM, MAX_PENDING_LINES
from cyclestack.sim.clocking.units import NEVER, TICKS
from cyclestack.sim.ledger.event_log import emit
from cyclestack.sim.ledger.events import CLUSTER_ARRIVALS, REMOTE_READS, REMOTE_WRITES, WORK_REQUESTS
from cyclestack.sim.ledger.holders import NO_PLACE
from cyclestack.sim.memory.crossbar import (
    BARRIER_NEWS,
    CLAIM_WORK,
    REMOTE_READ,
    REMOTE_UPDATE,
    REMOTE_WRITE,
    Packet,
    send,
)
from cyclestack.sim.sm.code import ATOMIC, BARRIER_ARRIVE, LOAD, REMOTE
from cyclestack.sim.sm.mshrs import await_line
from cyclestack.sim.sm.ops import Op
from cyclestack.sim.sm.state import Block, Sm, static_of
from cyclestack.sim.sm.waking import release_warps, wake_dozers
from cyclestack.sim.sync.cluster_network import Message
from cyclestack.sim.sync.ordering import note_departure, perform_in_rank, ranks_reached
from cyclestack.traces.emulator.core.cluster_barrier import count_block, count_warp
from cyclestack.traces.trace import CLUSTER_BARRIER


@inlined
def _send_op(sm: Sm, op: Op, kind: int, now: int) -> Packet:
    packet = send(sm.l1.endpoint, kind, await_line(sm.l1.mshrs, op, NEVER, 0, NONE) % MAX_PENDING_LINES, now)
    packet.block, packet.instruction = sm.blocks[op.block].channel, op.instruction
    packet.access = sm.operands[op.number] if op.is_ordered else NONE
    return packet


@compiled
def ask_for_work(sm: Sm, op: Op, now: int) -> None:
    _send_op(sm, op, CLAIM_WORK, now)
    emit(sm.events, WORK_REQUESTS, sm.index, op.instruction, now, 1)


@compiled
def send_to_partners(sm: Sm, op: Op, cause: int, now: int) -> None:
    """Call when an MSHR is free, and the op has its route. Waits that it ends are charged to `cause`."""
    action = static_of(sm, op.instruction).action
    kind = REMOTE_READ if action == LOAD else REMOTE_UPDATE if action == ATOMIC else REMOTE_WRITE
    op.action, packet = REMOTE, _send_op(sm, op, kind, now)
    packet.sectors, packet.line = divmod(sm.routes[op.number], 1 << MAX_CLUSTER_BLOCKS)
    packet.l2_place, packet.home, op.shared_wavefronts = cause, op.shared_wavefronts, 0
    emit(
        sm.events,
        REMOTE_READS if action == LOAD else REMOTE_WRITES,
        sm.index,
        op.instruction,
        now,
        packet.sectors,
    )
    if op.is_ordered:
        note_departure(view(sm.emulations)[sm.blocks[op.block].launch], sm.operands[op.number])


@compiled
def route_signal(sm: Sm, op: Op) -> bool:
    """Say whether the signal of an ordered op is for other blocks. If so, give it a route."""
    block = sm.blocks[op.block]
    if view(sm.launches)[block.launch].cluster_blocks == 1:
        return False
    ranks = ranks_reached(view(sm.emulations)[block.launch], sm.operands[op.number])
    others = count_bits(ranks & ~(1 << view(follow(sm.feed).channels)[block.channel].rank))
    sm.routes[op.number] = ranks | others << MAX_CLUSTER_BLOCKS
    return others > 0


@compiled
def reach_cluster_barrier(sm: Sm, op: Op, now: int) -> None:
    block, rank = sm.blocks[op.block], int(sm.schedulers[op.scheduler].warps[op.position].rank)
    if op.action == BARRIER_ARRIVE:
        block.release_cycles = sm.operands[op.number] - CLUSTER_BARRIER
        emit(sm.events, CLUSTER_ARRIVALS, sm.index, op.instruction, now, 1)
        tell_partners(sm, block, count_warp(block.cluster_barrier, rank, False), now)
    elif block.cluster_barrier.arrived_warps >> rank & 1:
        block.cluster_waiters |= 1 << rank
    else:
        release_warps(sm, block, 1 << rank, op.place, max(block.cluster_open_cycle, now))


@compiled
def tell_partners(sm: Sm, block: Block, news: int, now: int) -> None:
    blocks = view(sm.launches)[block.launch].cluster_blocks
    if news and blocks == 1:
        _hear_news(sm, block, 0, news, now)
    elif news:
        packet = send(sm.l1.endpoint, BARRIER_NEWS, 0, now)
        packet.block, packet.line, packet.access = block.channel, (1 << blocks) - 1, news
        packet.sectors = packet.home = 0


@compiled
def _hear_news(sm: Sm, block: Block, rank: int, news: int, open_cycle: int) -> None:
    if count_block(block.cluster_barrier, rank, news):
        waiters, block.cluster_waiters, block.cluster_open_cycle = int(block.cluster_waiters), 0, open_cycle
        release_warps(sm, block, waiters, NO_PLACE, open_cycle)


@compiled
def act_on(sm: Sm, message: Message, now: int) -> bool:
    """Say whether an ordered access was performed, which may have ended a phase of an mbarrier."""
    network, channels = follow(sm.network), view(follow(sm.feed).channels)
    sm.lsu.data_free_ticks = max(sm.lsu.data_free_ticks, now * TICKS) + message.bank_ticks
    for slot in range(MAX_BLOCKS_PER_SM):
        block = sm.blocks[slot]
        if not block.live_warps or channels[block.channel].cluster != message.cluster:
            continue
        if message.kind == BARRIER_NEWS:
            _hear_news(sm, block, message.sender, message.subject, now + block.release_cycles)
        elif message.subject != NONE:
            perform_in_rank(view(sm.emulations)[block.launch], message.subject, message.receiver)
            wake_dozers(sm, block, now)
            return True
        return False
    if message.kind != BARRIER_NEWS and message.cycle < network.stray[0].cycle:
        network.stray[0] = message
    return False

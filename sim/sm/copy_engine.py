"""The tensor memory accelerator: it takes an SM's bulk copies in order, and walks each a line at a time.

Its requests pass L1 by, but share its port. A copy ends a fixed time after the last answer from L2.
"""

from cyclestack.base.jit import NONE, compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.gpu import MAX_PENDING_LINES
from cyclestack.sim.clocking.units import NEVER, TICKS
from cyclestack.sim.ledger.causes import DIVERGENT, L1_MISS, L2_MISS, MET_ATOMIC
from cyclestack.sim.ledger.event_log import emit
from cyclestack.sim.ledger.events import TMA_COPIES, TMA_READS, TMA_WAVEFRONTS, TMA_WRITES
from cyclestack.sim.memory.crossbar import FIRST_COPY_SLOT, READ, UPDATE, WRITE, Reply, port_of, send
from cyclestack.sim.memory.lines import LINE_MASK, SECTOR_MASK, touched_by
from cyclestack.sim.sm.copies import COPY_SLOTS, Copy, CopyEngine, SentLine
from cyclestack.sim.sm.l1 import port_opens, use_port
from cyclestack.sim.sm.ops import Op
from cyclestack.sim.sm.signals import call_async, signal_at
from cyclestack.sim.sm.state import Sm
from cyclestack.sim.sync.ordering import box_of
from cyclestack.traces.boxes import Transfer, row_address
from cyclestack.traces.tensor_maps import MAP_ALIGNMENT_BYTES


@inlined
def _copy(engine: CopyEngine, number: int) -> Copy:
    return view(engine.copies)[(number + COPY_SLOTS) % COPY_SLOTS]


@inlined
def _line(engine: CopyEngine, number: int) -> SentLine:
    return view(engine.lines)[(number + MAX_PENDING_LINES) % MAX_PENDING_LINES]


@compiled
def accept_copy(sm: Sm, op: Op, now: int) -> None:
    engine, emulation = sm.copies, view(sm.emulations)[sm.blocks[op.block].launch]
    copy, transfer = _copy(engine, engine.tail), box_of(emulation, sm.operands[op.number]).transfer
    copy.op, copy.is_store = op.number, transfer in (Transfer.STORE, Transfer.REDUCE)
    copy.unanswered, copy.answered_cycle, copy.done_cycle, copy.first_commit = 1, 0, NEVER, NONE
    # One lane is meant to issue it, so that is no cause of its time.
    op.blame = op.blame & ~DIVERGENT | MET_ATOMIC * (transfer == Transfer.REDUCE)
    engine.last_store = engine.tail if copy.is_store else engine.last_store
    engine.tail += 1
    call_async(sm, now + 1)


@compiled
def accept_commit(sm: Sm, op: Op, now: int) -> None:
    """A group of stores is over when all that the engine has taken are."""
    engine = sm.copies
    if engine.last_store != NONE:
        store = _copy(engine, engine.last_store)
        op.following, store.first_commit = store.first_commit, op.number
    elif engine.stores_done_cycle > now + 1:
        signal_at(sm, op, engine.stores_done_cycle, engine.stores_blame)
    else:
        signal_at(sm, op, now + 1, op.blame)


@compiled
def copies_due(sm: Sm) -> int:
    engine, timing = sm.copies, follow(sm.copies.timing)
    if engine.front == engine.tail:
        return NEVER
    credit = _line(engine, engine.sent_lines - timing.pending_lines).answered_cycle
    due = max(engine.free_ticks // TICKS, port_opens(sm.l1), credit)
    if not engine.is_started:
        return max(due, engine.start_free, _copy(engine, engine.front - timing.active_copies).done_cycle)
    awaits_map = engine.map_line != NONE and engine.sent_lines - engine.map_line <= MAX_PENDING_LINES
    return max(due, _line(engine, engine.map_line).answered_cycle) if awaits_map else due


@compiled
def step_copies(sm: Sm, now: int) -> None:
    """Call when it is due. It starts a copy, or sends a line."""
    engine, copy = sm.copies, _copy(sm.copies, sm.copies.front)
    op, box = sm.ops[copy.op], engine.box[0]
    engine.free_ticks = max(engine.free_ticks, now * TICKS)
    if engine.is_started:
        _send_piece(sm, op, now)
    else:
        _start(sm, op, now)
    while engine.address == engine.row_end and engine.row < box.rows:
        _turn_to_row(sm, op, now)
    if engine.address == engine.row_end:
        if copy.is_store and not op.blame & L1_MISS:  # it wrote nothing, but must not end before earlier ones
            _send(sm, op, READ, box.map_address, 0, engine.front, now)
        engine.is_started, engine.front = 0, engine.front + 1
        _count_answer(sm, engine.front - 1, engine.free_ticks // TICKS)


@inlined
def _start(sm: Sm, op: Op, now: int) -> None:
    engine, emulation = sm.copies, view(sm.emulations)[sm.blocks[op.block].launch]
    engine.box[0] = box_of(emulation, sm.operands[op.number])
    engine.is_started, engine.row, engine.address, engine.row_end, engine.map_line = 1, 0, 0, 0, NONE
    box, timing = engine.box[0], follow(engine.timing)
    if box.transfer < Transfer.FETCH_MAP:
        engine.start_free = now + timing.interval_cycles
        emit(sm.events, TMA_COPIES, sm.index, op.instruction, now, 1)
    maps = view(engine.maps)[: timing.cached_maps]
    for cached in maps:
        if box.transfer == Transfer.DROP_MAP and box.map_address in (0, cached.address):
            cached.address = 0
        elif box.map_address and box.map_address == cached.address:
            engine.map_line = cached.line
    if box.map_address and engine.map_line == NONE and box.transfer != Transfer.DROP_MAP:
        cached, engine.next_map = maps[engine.next_map], (engine.next_map + 1) % len(maps)
        cached.address, cached.line, engine.map_line = box.map_address, engine.sent_lines, engine.sent_lines
        _send(sm, op, READ, box.map_address, MAP_ALIGNMENT_BYTES, NONE, now)


@inlined
def _turn_to_row(sm: Sm, op: Op, now: int) -> None:
    """What lies outside the tensor needs no request, but takes its time."""
    engine, timing, box = sm.copies, follow(sm.copies.timing), sm.copies.box[0]
    is_on_chip = box.transfer == Transfer.ON_CHIP
    address = NONE if is_on_chip else row_address(box, engine.row)
    inside_bytes = 0 if address == NONE else box.inside_bytes
    engine.row, engine.address, engine.row_end = engine.row + 1, address, address + inside_bytes
    if box.transfer != Transfer.PREFETCH:
        byte_ticks = timing.on_chip_byte_ticks if is_on_chip else timing.byte_ticks
        engine.free_ticks += int((box.row_bytes - inside_bytes) * byte_ticks)


@inlined
def _send_piece(sm: Sm, op: Op, now: int) -> None:
    engine, transfer, address = sm.copies, sm.copies.box[0].transfer, sm.copies.address
    size_bytes = min(engine.row_end - address, LINE_BYTES - address % LINE_BYTES)
    engine.address += size_bytes
    if transfer == Transfer.PREFETCH:
        engine.free_ticks += TICKS
        _send(sm, op, READ, address, size_bytes, NONE, now)
        return
    kind = READ if transfer == Transfer.LOAD else WRITE if transfer == Transfer.STORE else UPDATE
    sectors = _send(sm, op, kind, address, size_bytes, engine.front, now)
    engine.free_ticks += max(int(size_bytes * follow(engine.timing).byte_ticks), TICKS)
    sm.lsu.data_free_ticks = max(sm.lsu.data_free_ticks, now * TICKS) + follow(sm.timing).wavefront_ticks
    emit(sm.events, TMA_READS if kind == READ else TMA_WRITES, sm.index, op.instruction, now, sectors)
    emit(sm.events, TMA_WAVEFRONTS, sm.index, op.instruction, now, 1)


@compiled
def _send(sm: Sm, op: Op, kind: int, address: int, size_bytes: int, copy: int, now: int) -> int:
    """Ask L2 for a part of one line. Give its sectors."""
    engine, endpoint, touched = sm.copies, sm.l1.endpoint, touched_by(address % LINE_BYTES, size_bytes)
    line, sectors = _line(engine, engine.sent_lines), count_bits(touched & SECTOR_MASK)
    packet = send(endpoint, kind, FIRST_COPY_SLOT + engine.sent_lines % MAX_PENDING_LINES, now)
    packet.line, packet.instruction = address // LINE_BYTES & LINE_MASK, op.instruction
    packet.sectors = touched if kind == WRITE else touched & SECTOR_MASK
    packet.block, packet.access = sm.blocks[op.block].serial, op.access
    packet.grid_block, packet.warp = (
        sm.blocks[op.block].index,
        sm.schedulers[op.scheduler].warps[op.position].slot,
    )
    port_of(endpoint).question_cycle = now
    use_port(sm.l1, 1 if kind == READ else max(sectors, follow(sm.l1.timing).min_store_packets), now)
    line.answered_cycle, line.owner = NEVER, copy
    engine.sent_lines += 1
    if copy != NONE:
        _copy(engine, copy).unanswered += 1
        op.blame |= L1_MISS
    return sectors


@compiled
def take_copy_reply(sm: Sm, answer: Reply) -> None:
    line = _line(sm.copies, answer.slot - FIRST_COPY_SLOT)
    line.answered_cycle = answer.cycle
    if line.owner != NONE:
        sm.ops[_copy(sm.copies, line.owner).op].blame |= answer.missed_l2 * L2_MISS
        _count_answer(sm, line.owner, answer.cycle)
    if sm.lsu.async_due > answer.cycle:  # the engine may have stopped for this answer
        call_async(sm, copies_due(sm))


@compiled
def _count_answer(sm: Sm, number: int, cycle: int) -> None:
    engine, copy = sm.copies, _copy(sm.copies, number)
    copy.unanswered, copy.answered_cycle = copy.unanswered - 1, max(copy.answered_cycle, cycle)
    if copy.unanswered:
        return
    op, copy.done_cycle = sm.ops[copy.op], copy.answered_cycle + follow(engine.timing).latency_cycles
    signal_at(sm, op, copy.done_cycle, op.blame)
    if copy.is_store and copy.done_cycle >= engine.stores_done_cycle:
        engine.stores_done_cycle, engine.stores_blame = copy.done_cycle, op.blame
    engine.last_store = NONE if engine.last_store == number else engine.last_store
    while copy.first_commit != NONE:
        commit = sm.ops[copy.first_commit]
        copy.first_commit = commit.following
        signal_at(sm, commit, engine.stores_done_cycle, engine.stores_blame)

"""DRAM channels. Each has a queue, from which its scheduler picks, and banks that each keep a row open.

A channel picks far enough ahead of its bus to hide a change of row in a bank that is ready, and the transfers
take the bus in the order of the picks. A pick is made once no later request could still join the queue before
it: when its time has come, or when the queue is full. Until then the transfer's time is not known.
"""

from cyclestack.base.jit import NONE, compiled, inlined, view
from cyclestack.base.jit.language.intrinsics import count_bits, quotient
from cyclestack.sim.clocking.units import NEVER, TICKS
from cyclestack.sim.ledger.event_log import emit_early
from cyclestack.sim.ledger.events import DRAM_ACTIVATES, DRAM_READS, DRAM_WRITES
from cyclestack.sim.memory.channels import Channel, Dram, Transfer
from cyclestack.sim.memory.crossbar import Packet
from cyclestack.sim.memory.mapping import dram_place
from cyclestack.sim.policies.plug import DRAM_SCHEDULER, PICK, Plug, ask_for_one, log_counts


@inlined
def transfer_of(dram: Dram, number: int) -> Transfer:
    return view(dram.transfers)[number]


@compiled
def enqueue(dram: Dram, request: Packet, line: int, sectors: int, writing: int) -> tuple[int, int]:
    """Give the number of the new transfer, and about when it will start."""
    if not dram.is_timed:
        emit_early(
            dram.events,
            DRAM_WRITES if writing else DRAM_READS,
            0,
            request.instruction,
            0,
            count_bits(sectors),
        )
        return 0, 0
    place, bank, row = dram_place(dram, request, line)
    channel, plug = view(dram.channels)[place], view(dram.plugs)[DRAM_SCHEDULER]
    catch_up(dram, place, request.cycle)
    if channel.count == dram.queue_entries:
        _pick(dram, place, request.cycle)
    number = _new_transfer(dram, place, request.instruction)
    queued = view(plug.requests)[place * dram.queue_entries + channel.count]
    queued.arrival, queued.row, queued.bank, queued.number = request.cycle, row, bank, number
    queued.pc, queued.sm, queued.warp = view(plug.pcs)[request.instruction], request.sm, request.warp
    queued.is_write, queued.is_prefetch = writing, request.prefetcher != 0 and not writing
    channel.count, channel.writes = channel.count + 1, channel.writes + writing
    channel.arrival_ticks = request.cycle * TICKS
    dram.next_cycle = min(dram.next_cycle, _pick_ticks(dram, channel) // TICKS)
    return number, add_sectors(dram, transfer_of(dram, number), request, sectors, writing)


@inlined
def _new_transfer(dram: Dram, place: int, instruction: int) -> int:
    number = dram.free_transfer
    if number:
        dram.free_transfer = transfer_of(dram, number).following
    else:
        number = dram.fresh_transfer = dram.fresh_transfer + 1
    transfer = transfer_of(dram, number)
    transfer.channel, transfer.instruction = place, instruction
    transfer.busy_ticks = transfer.lead_ticks = transfer.ready_ticks = transfer.sectors = 0
    transfer.first_waiter, transfer.ways[0], transfer.ways[1] = 0, NONE, NONE
    return number


@compiled
def add_sectors(dram: Dram, transfer: Transfer, request: Packet, sectors: int, writing: int) -> int:
    """Widen a transfer that is still queued. Its sectors are counted at about the tick that this gives."""
    channel = view(dram.channels)[transfer.channel]
    channel.counted_ticks = start = max(channel.counted_ticks, _backlog_ticks(channel, request.cycle))
    event = DRAM_WRITES if writing else DRAM_READS
    emit_early(dram.events, event, transfer.channel, request.instruction, start // TICKS, count_bits(sectors))
    transfer.sectors += count_bits(sectors)
    busy_ticks = max(transfer.sectors, dram.burst_sectors) * (
        dram.write_ticks if writing else dram.read_ticks
    )
    channel.queued_ticks += busy_ticks - transfer.busy_ticks
    transfer.busy_ticks = busy_ticks
    return start


@compiled
def predict_read(dram: Dram, request: Packet) -> int:
    """Give the tick at which a read would end, without making it."""
    place = dram_place(dram, request, request.line)[0]
    catch_up(dram, place, request.cycle)
    return (
        _backlog_ticks(view(dram.channels)[place], request.cycle) + dram.activate_ticks + dram.latency_ticks
    )


@inlined
def _backlog_ticks(channel: Channel, cycle: int) -> int:
    return max(channel.free_ticks, cycle * TICKS) + channel.queued_ticks


@inlined
def _pick_ticks(dram: Dram, channel: Channel) -> int:
    return max(channel.free_ticks - dram.precharge_ticks - dram.activate_ticks, channel.arrival_ticks)


@inlined
def catch_up(dram: Dram, place: int, cycle: int) -> None:
    """Make a channel's picks from before `cycle`. Call once all requests from before it have come."""
    channel = view(dram.channels)[place]
    while channel.count and _pick_ticks(dram, channel) // TICKS < cycle:
        _pick(dram, place, cycle)


@compiled
def catch_up_all(dram: Dram, cycle: int) -> None:
    if dram.next_cycle >= cycle:
        return
    dram.next_cycle = NEVER
    for place, channel in enumerate(view(dram.channels)):
        catch_up(dram, place, cycle)
        if channel.count:
            dram.next_cycle = min(dram.next_cycle, _pick_ticks(dram, channel) // TICKS)


@compiled
def hurry(dram: Dram, number: int, cycle: int) -> None:
    """Have a transfer's channel pick among the requests that it has, until it comes to that one."""
    while not transfer_of(dram, number).ready_ticks:
        _pick(dram, transfer_of(dram, number).channel, cycle)


@compiled
def _pick(dram: Dram, place: int, cycle: int) -> None:
    channel, plug = view(dram.channels)[place], view(dram.plugs)[DRAM_SCHEDULER]
    now_ticks, seen = _pick_ticks(dram, channel), plug.channel
    if now_ticks >= channel.refresh_ticks:
        _refresh(dram, plug, place, now_ticks)
    seen.number, seen.cycle, seen.writes = place, now_ticks // TICKS, channel.writes
    seen.is_writing, seen.streak = channel.is_writing, channel.streak
    plug.first_request, plug.count = place * dram.queue_entries, channel.count
    number, queue, index = ask_for_one(plug, PICK, place), view(plug.requests), plug.first_request
    while queue[index].number != number:
        index += 1
    transfer, writing = transfer_of(dram, number), int(queue[index].is_write)
    log_counts(plug, place, transfer.instruction, seen.cycle)
    bank = place * dram.bank_count + queue[index].bank
    times, has_turned = view(dram.bank_times)[bank], writing != channel.is_writing
    if view(plug.banks)[bank].row != queue[index].row:
        _open_row(dram, transfer, bank, queue[index].row, now_ticks)
    start = max(channel.free_ticks + has_turned * dram.turn_ticks, times.column_ticks, now_ticks)
    channel.free_ticks = start + transfer.busy_ticks
    times.close_ticks = max(times.close_ticks, channel.free_ticks)
    view(plug.banks)[bank].ready = times.close_ticks // TICKS
    channel.is_writing, channel.streak = writing, 1 if has_turned else channel.streak + 1
    channel.count, channel.writes = channel.count - 1, channel.writes - writing
    channel.queued_ticks -= transfer.busy_ticks
    for later in range(index, plug.first_request + channel.count):
        queue[later] = queue[later + 1]
    known_ticks = min(now_ticks // TICKS, cycle) * TICKS + 1
    transfer.ready_ticks = max(start + dram.latency_ticks - transfer.lead_ticks, known_ticks)
    transfer.following, dram.first_scheduled = dram.first_scheduled, number


@inlined
def _open_row(dram: Dram, transfer: Transfer, number: int, row: int, now_ticks: int) -> None:
    channel, times = view(dram.channels)[transfer.channel], view(dram.bank_times)[number]
    bank = view(view(dram.plugs)[DRAM_SCHEDULER].banks)[number]
    if bank.row == NONE:
        closed = max(now_ticks, times.close_ticks + dram.precharge_ticks * (times.close_ticks > 0))
    else:
        closed = max(now_ticks, times.close_ticks) + dram.precharge_ticks
    opened = max(closed, channel.activate_ticks)
    channel.activate_ticks, bank.row = opened + dram.activate_interval_ticks, row
    times.column_ticks, times.close_ticks = opened + dram.activate_ticks, opened + dram.min_open_ticks
    emit_early(dram.events, DRAM_ACTIVATES, transfer.channel, transfer.instruction, opened // TICKS, 1)


@inlined
def _refresh(dram: Dram, plug: Plug, place: int, now_ticks: int) -> None:
    """It closes all rows, and stops the channel for the share of the time that `efficiency` leaves out."""
    channel, period = view(dram.channels)[place], dram.refresh_interval_ticks
    due = channel.refresh_ticks + quotient(now_ticks - channel.refresh_ticks, period) * period
    pauses = 1 + quotient(max(min(channel.free_ticks, due) - channel.refresh_ticks, 0), period)  # while busy
    channel.free_ticks = max(channel.free_ticks, due) + pauses * dram.pause_ticks
    channel.refresh_ticks = due + period
    for bank in range(place * dram.bank_count, (place + 1) * dram.bank_count):
        view(plug.banks)[bank].row = NONE

"""Asks the address mapping where a line lives."""

from cyclestack.base.jit import inlined, view
from cyclestack.base.jit.language.intrinsics import quotient
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.sim.memory.channels import Dram
from cyclestack.sim.memory.crossbar import FLUSH, Packet
from cyclestack.sim.memory.l2_state import L2, slice_of
from cyclestack.sim.memory.tags import place_of, spread
from cyclestack.sim.policies.plug import DRAM_PLACE, L2_SLICE, MAPPING, Plug, answer_below, ask, log_counts

_ROWS = 1 << 53


@inlined
def locate(l2: L2, request: Packet) -> None:
    """Fill in its partition, its slice and its set."""
    request.l2_place = place_of(l2.partitions[0].cache, request.line)  # the partitions have one shape
    if request.kind >= FLUSH:  # it is about no line
        request.home = request.slice = 0
        return
    plug, slices = view(l2.plugs)[MAPPING], l2.slices_per_partition
    _ask_about(plug, L2_SLICE, request, request.line)
    number = answer_below(plug, 0, slices * l2.partition_count)
    request.home = number >= slices
    request.slice = number - request.home * slices
    log_counts(plug, slice_of(l2, request, request.home), request.instruction, request.cycle)


@inlined
def dram_place(dram: Dram, request: Packet, line: int) -> tuple[int, int, int]:
    """Give the channel, the bank and the row."""
    plug = view(dram.plugs)[MAPPING]
    _ask_about(plug, DRAM_PLACE, request, line)
    channel, bank = answer_below(plug, 0, dram.real_channels), answer_below(plug, 1, dram.bank_count)
    row = answer_below(plug, 2, _ROWS)
    log_counts(plug, request.slice, request.instruction, request.cycle)
    if dram.channel_count != dram.real_channels:
        # A sample makes its share of the accesses to a row of each real channel. So those of all the channels
        # together are as many as its own few channels should see in one row each.
        channel = spread(quotient(line, dram.stripe_lines), dram.channel_count)
    return channel, bank, row


@inlined
def _ask_about(plug: Plug, hook: int, packet: Packet, line: int) -> None:
    request = plug.request
    request.address, request.cycle, request.pc = (
        line * LINE_BYTES,
        packet.cycle,
        view(plug.pcs)[packet.instruction],
    )
    request.sm, request.warp, request.block = packet.sm, packet.warp, packet.grid_block
    ask(plug, hook, 0)

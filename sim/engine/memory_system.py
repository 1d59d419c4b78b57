"""A quantum of the memory system."""

from cyclestack.base.jit import Table, entry_point
from cyclestack.base.jit.language.intrinsics import prefetch
from cyclestack.sim.clocking.units import NEVER
from cyclestack.sim.host.l2_prefetching import prefetch_l2_tags, prefetch_l2_ways
from cyclestack.sim.memory.crossbar import PERFORM, Crossbar, collect, sorted_packet
from cyclestack.sim.memory.dram import catch_up_all
from cyclestack.sim.memory.fills import land_fills
from cyclestack.sim.memory.l2 import answer
from cyclestack.sim.memory.l2_state import L2
from cyclestack.sim.memory.mapping import locate
from cyclestack.sim.memory.other_sms import hide_line

_STAGE_REQUESTS = 12


@entry_point
def serve_memory(crossbars: Table[Crossbar], l2s: Table[L2], start_cycle: int, end_cycle: int) -> int:
    """Answer the requests that were sent in a quantum. Give the next cycle in which there is work."""
    crossbar, l2 = crossbars[0], l2s[0]
    next_cycle = collect(crossbar, start_cycle, end_cycle)
    count = crossbar.request_count
    # Each goes through four stages, some requests apart, so that the host can fetch what the next one needs.
    for i in range(-3 * _STAGE_REQUESTS, count):
        if i + 3 * _STAGE_REQUESTS < count:
            prefetch(sorted_packet(crossbar, i + 3 * _STAGE_REQUESTS), 0)
        if 0 <= i + 2 * _STAGE_REQUESTS < count:
            request = sorted_packet(crossbar, i + 2 * _STAGE_REQUESTS)
            hide_line(l2.backing.others, request)
            locate(l2, request)
            prefetch_l2_tags(l2, request)
        if 0 <= i + _STAGE_REQUESTS < count:
            prefetch_l2_ways(l2, sorted_packet(crossbar, i + _STAGE_REQUESTS))
        if i >= 0 and sorted_packet(crossbar, i).kind != PERFORM:
            answer(l2, crossbar, sorted_packet(crossbar, i))
    catch_up_all(l2.backing.dram, end_cycle)
    land_fills(l2)
    return min(next_cycle, l2.backing.dram.next_cycle)


@entry_point
def drain_memory(l2s: Table[L2]) -> None:
    """Schedule the write-backs and prefetches that are left when the last launch has ended."""
    catch_up_all(l2s[0].backing.dram, NEVER)
    land_fills(l2s[0])

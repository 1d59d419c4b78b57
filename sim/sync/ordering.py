"""The port to an emulator that runs in step with the engine, for a kernel with ordered instructions.

A warp that is about to issue a step that has only been announced has the emulator resume it. An ordered
access comes back as the number of a request, which is performed as it reaches shared memory or L2.
"""

from cyclestack.base.jit import (
    NONE,
    Link,
    Record,
    Routine,
    Table,
    call,
    compiled,
    connect,
    entry_point,
    follow,
    inlined,
    view,
)
from cyclestack.base.jit.language.intrinsics import in_rows
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.sim.feed.channels import Feed, gather_pages
from cyclestack.sim.feed.loading import load_segment
from cyclestack.sim.feed.pool import has_fresh_words, needed_words
from cyclestack.sim.memory.crossbar import PERFORM, Crossbar, Endpoint, send, sorted_packet
from cyclestack.traces.boxes import Box
from cyclestack.traces.emulator.core.clusters import lanes_in_rank
from cyclestack.traces.emulator.core.state import Emulator
from cyclestack.traces.emulator.instructions.mbarriers import awaits_bytes
from cyclestack.traces.emulator.interpreter import DONE, FAULTED
from cyclestack.traces.emulator.requests import perform
from cyclestack.traces.emulator.timed import (
    TIMED_BUDGET_STEPS,
    TimedPass,
    note_done,
    note_served,
    note_travel,
    resume_warp,
)
from cyclestack.traces.hashing import int64

POOL_FULL = FAULTED + 1  # beside the emulator's own statuses
RESUMED_WORDS = needed_words(TIMED_BUDGET_STEPS, 2 * TIMED_BUDGET_STEPS, 1)  # at most, at once


class Emulation(Record):
    """Of one launch. The two routines are called by address, so other launches need not compile them."""

    is_timed: int
    is_listened_to: int  # Python takes each of its outputs
    emulator: Link[Emulator]
    resume_address: int
    perform_address: int
    origin_cycle: int  # of the engine's time, on the device's clock
    quantum_cycles: int
    status: int  # of the last call to resume


def connect_emulator(emulation: Emulation, timed: TimedPass, origin_cycle: int, quantum_cycles: int) -> None:
    connect(emulation.emulator, timed.emulators)
    emulation.is_timed, emulation.origin_cycle, emulation.quantum_cycles = 1, origin_cycle, quantum_cycles
    emulation.resume_address, emulation.perform_address = _resume.address, perform.address


@inlined
def resume(
    emulation: Emulation, feed: Feed, channel: int, rank: int, sm: int, warp_slot: int, now: int
) -> int:
    """Add what steps the warp can take to its queue. Unless this gives DONE, Python must step in."""
    moment = follow(emulation.emulator).moment
    moment.cycle, moment.sm, moment.warp_slot = emulation.origin_cycle + now, sm, warp_slot
    call(emulation.resume_address, (emulation, feed, int64(channel), int64(rank)))
    return emulation.status


@Routine
def _resume(emulation: Emulation, feed: Feed, number: int, rank: int) -> None:
    emulator, channel = follow(emulation.emulator), view(feed.channels)[number]
    gather_pages(feed)
    if not has_fresh_words(feed.pool, RESUMED_WORDS):
        emulation.status = POOL_FULL
        return
    emulation.status, output = resume_warp(emulator, number, channel.block, rank), emulator.output
    if emulation.status == DONE and output.segment_count:
        rows = in_rows(view(output.addresses), WARP_LANES)
        load_segment(feed, channel, view(output.segments)[0], view(output.steps), rows)


@inlined
def perform_on_chip(emulation: Emulation, request: int, now: int) -> bool:
    """Perform an access of shared memory. Say whether it is over, or else waits for a phase to end."""
    emulator = follow(emulation.emulator)
    call(emulation.perform_address, (emulator, int64(request)))
    note_served(emulator, request, emulation.origin_cycle + now)
    return not view(emulator.requests)[request].is_blocked


@inlined
def awaits_copy(emulation: Emulation, request: int) -> bool:
    emulator = follow(emulation.emulator)
    return awaits_bytes(emulator, view(emulator.requests)[request])


@compiled
def ranks_reached(emulation: Emulation, request: int) -> int:
    """Give a mask of the cluster's blocks whose shared memory a request touches."""
    emulator, ranks = follow(emulation.emulator), 0
    for rank in range(emulator.cluster_blocks):
        ranks |= (1 if lanes_in_rank(emulator, view(emulator.requests)[request], rank) else 0) << rank
    return ranks


@inlined
def perform_in_rank(emulation: Emulation, number: int, rank: int) -> None:
    emulator = follow(emulation.emulator)
    request = view(emulator.requests)[number]
    request.lanes = lanes_in_rank(emulator, request, rank)
    call(emulation.perform_address, (emulator, int64(number)))


@inlined
def note_departure(emulation: Emulation, request: int) -> None:
    note_travel(follow(emulation.emulator), request, NONE)


@inlined
def note_return(emulation: Emulation, request: int, now: int) -> None:
    note_travel(follow(emulation.emulator), request, emulation.origin_cycle + now)


@inlined
def grant_work(emulation: Emulation, request: int, block: int) -> None:
    view(follow(emulation.emulator).requests)[request].claimed = block


@inlined
def send_to_l2(emulation: Emulation, endpoint: Endpoint, launch: int, request: int, now: int) -> None:
    """Call when the last line of an access has left. L2 will have taken it by the end of the quantum."""
    send(endpoint, PERFORM, request, now).line = launch
    note_served(follow(emulation.emulator), request, emulation.origin_cycle + now + emulation.quantum_cycles)


@inlined
def writes_memory(emulation: Emulation, request: int) -> bool:
    emulator = follow(emulation.emulator)
    return bool(view(emulator.rules)[view(emulator.requests)[request].slot].writes)


@inlined
def box_of(emulation: Emulation, request: int) -> Box:
    return view(follow(emulation.emulator).requests)[request].box[0]


@inlined
def finish_request(emulation: Emulation, request: int, now: int) -> None:
    note_done(follow(emulation.emulator), request, emulation.origin_cycle + now)


@entry_point
def perform_at_l2(crossbars: Table[Crossbar], emulations: Table[Emulation]) -> None:
    """Perform a quantum's accesses of global memory, in the order in which L2 takes them."""
    crossbar = crossbars[0]
    for number in range(crossbar.request_count):
        packet = sorted_packet(crossbar, number)
        if packet.kind == PERFORM:
            emulation = emulations[packet.line]
            call(emulation.perform_address, (follow(emulation.emulator), int64(packet.slot)))

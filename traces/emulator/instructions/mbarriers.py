"""Barriers that live in eight bytes of shared memory, as `cuda::barrier` uses them.

The code that initialises one shows its layout. From the lowest bits up it holds, each negated, the arrivals
that a phase expects, on Hopper the bytes that are outstanding, and the arrivals that are pending. The top bit
is the phase.
"""

from typing import NamedTuple

from cyclestack.base.jit import compiled, view
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS, RANK_SHIFT, SHARED_WINDOW
from cyclestack.isa.code.opcode_classes import Space
from cyclestack.isa.code.operands import Address
from cyclestack.traces.emulator.core.builder import Builder, Row, Source, decodes
from cyclestack.traces.emulator.core.handlers import MemoryHandler
from cyclestack.traces.emulator.core.lanes import each_lane, lowest_lane, set_pair, set_predicate, unsigned
from cyclestack.traces.emulator.core.state import AS_SIGNAL, Emulator, Fault, MicroOp, Request, Warp, heap_of
from cyclestack.traces.emulator.instructions.addressing import locate, place_in_window
from cyclestack.traces.emulator.instructions.bitwise import copy
from cyclestack.traces.emulator.instructions.moves import read_places, write_places
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import WORD, Lanes

_BYTES = 8
# Where the expected and the pending arrivals start, how many bits they have, and the mask of the bytes.
_AMPERE = {"start": 0, "shift": 32, "count": 30, "mask": 0}
_HOPPER = {"start": 1, "shift": 43, "count": 20, "mask": (1 << 21) - 1}
_BYTES_SHIFT = 21
_BYTES_MASK = _HOPPER["mask"]
_PHASE = -1 << 63


@MemoryHandler
def _arrive(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Expect b more bytes and c fewer, arrive a times, and give the state before.

    With op.mode, later phases expect that many arrivals fewer.
    """
    places, heap = emulator.places, view(heap_of(emulator))
    expected_mask, pending_mask = (1 << op.count) - 1, (1 << 63 - op.shift) - 1
    for lane in each_lane(warp):
        if places[lane]:
            index, arrivals = places[lane] >> 2, unsigned(a, lane)
            state = int64(heap[index]) | int64(heap[index + 1]) << 32
            set_pair(d, lane, state)
            expected = (state >> op.start) + op.mode * arrivals & expected_mask
            outstanding = (state >> _BYTES_SHIFT) - unsigned(b, lane) + unsigned(c, lane) & op.mask
            pending, phase = (state >> op.shift) + arrivals & pending_mask, state & _PHASE
            if not (pending or outstanding):
                pending, phase = -(-expected & expected_mask) & pending_mask, phase ^ _PHASE
            changed = phase | pending << op.shift | outstanding << _BYTES_SHIFT | expected << op.start
            heap[index], heap[index + 1] = changed & WORD, changed >> 32 & WORD
            warp.effects += changed != state


@MemoryHandler
def _check_phase(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """The phase in the top bit of a is over once the barrier's differs from it. With op.mode, await that."""
    over = 0
    for lane in each_lane(warp):
        over |= (
            (int64(view(heap_of(emulator))[(emulator.places[lane] >> 2) + 1]) ^ unsigned(a, lane)) >> 31
        ) << lane
    set_predicate(warp, op.pd, over)
    emulator.is_blocked = op.mode and warp.enabled & ~over


@compiled
def awaits_bytes(emulator: Emulator, test: Request) -> bool:
    """Say whether the mbarrier that a blocked test names expects bytes that have not landed."""
    heap, index = view(heap_of(emulator)), test.lowest >> 2
    return (int64(heap[index]) | int64(heap[index + 1]) << 32) >> _BYTES_SHIFT & _BYTES_MASK != 0


def _locate_barrier(build: Builder) -> None:
    (address,) = (operand for operand in build.values if isinstance(operand, Address))
    locate(build, Space.SHARED, address, _BYTES, writes=not build.has("PHASECHK"))


def _emit_arrival(
    build: Builder,
    d: Source | None,
    layout: dict[str, int],
    arrivals: Source,
    expected: Source = 0,
    landed: Source = 0,
) -> None:
    build.emit(_arrive, d, arrivals, expected, landed, words=2, mode=build.has("OPTOUT"), **layout)


@MemoryHandler
def _act_once(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Keep the place of one lane if op.mode is set, and no other."""
    first = lowest_lane(warp.enabled)
    for lane in each_lane(warp):
        emulator.places[lane] *= op.mode * (lane == first)


@MemoryHandler
def _act_in_ranks(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """Give a lane to each rank in the mask a >> op.shift, with its copy of the mbarrier just located.

    With op.mode, that is in the block of its pair whose rank is odd or even as the located one's is.
    """
    first = lowest_lane(warp.enabled)
    named, offset = divmod(emulator.addresses[first] - SHARED_WINDOW, 1 << RANK_SHIFT)
    ranks = unsigned(a, 0) >> op.shift & (1 << MAX_CLUSTER_BLOCKS) - 1
    for lane in each_lane(warp):
        emulator.places[lane] = 0
        if ranks >> lane & 1:
            address = SHARED_WINDOW + ((lane & ~1 | named & 1 if op.mode else lane) << RANK_SHIFT) + offset
            emulator.places[lane] = place_in_window(emulator, warp, first, address, _BYTES)
            if emulator.places[lane] < 0:
                warp.fault, stop = Fault.OUTSIDE, emulator.stop
                stop.lane, stop.address, stop.size_bytes = first, address, _BYTES


class Multicast(NamedTuple):
    ranks: Row  # a mask
    shift: int = 0  # its first bit
    is_paired: bool = False  # one block of each pair takes the signals of both


def signal_at_the_end(
    build: Builder,
    barrier: Address | None,
    arrivals: int = 0,
    landed: Row | None = None,
    multicast: Multicast | None = None,
) -> None:
    """End the decoding of an instruction that `ends_later`. When it does, it signals once for the warp."""
    if barrier:
        locate(build, Space.SHARED, barrier, _BYTES, writes=True, traced=False)
    if multicast:
        ranks, shift, is_paired = multicast
        build.emit(_act_in_ranks, None, ranks, shift=shift, mode=is_paired, count=_BYTES, traced=AS_SIGNAL)
    else:
        build.emit(_act_once, mode=barrier is not None, count=_BYTES, traced=AS_SIGNAL)
    build.defer_the_rest()
    if barrier:
        _emit_arrival(build, None, _HOPPER, arrivals, landed=build.kept(landed) if landed else 0)


def count_landed(build: Builder, size_bytes: int) -> None:
    """Credit bytes to the mbarriers that have been located."""
    _emit_arrival(build, None, _HOPPER, 0, landed=size_bytes)


@decodes("ATOMS.ARRIVE")
def _decode_ampere_arrival(build: Builder) -> None:
    build.has("ARRIVE", "64")
    _locate_barrier(build)
    _emit_arrival(build, build.values[0], _AMPERE, 1)


@decodes("ARRIVES")
def _decode_arrival_after_copies(build: Builder) -> None:
    build.has("LDGSTSBAR", "64")
    _locate_barrier(build)
    if build.has("TRANSCNT"):
        _emit_arrival(build, None, _HOPPER, 0, landed=1)
    else:
        _emit_arrival(build, None, _HOPPER if build.has("ARVCNT") else _AMPERE, 1)


@decodes("SYNCS")
def _decode_hopper_barrier(build: Builder) -> None:
    build.has("TRANS64", "64", "RED")
    if build.has("CCTL"):  # invalidates a cached copy of the barrier
        build.unread_modifiers.clear()
        return
    _locate_barrier(build)
    d, operand = build.values[0], build.values[-1]
    if build.has("PHASECHK"):
        build.emit(_check_phase, None, operand, mode=build.has("TRYWAIT"), pd=build.predicates(0)[0][0])
    elif build.has("EXCH"):
        old = read_places(build, None, _BYTES)
        write_places(build, operand, _BYTES)
        copy(build, d, old, 2)
    else:
        build.choice({"ARRIVE": True})
        # Arrivals, bytes expected and bytes landed.
        forms: dict[str, tuple[Source, Source, Source]] = {
            "A1TR": (1, operand, 0),
            "A1T0": (1, 0, 0),
            "ART0": (operand, 0, 0),
            "A0TR": (0, operand, 0),
            "A0T1": (0, 1, 0),
            "A0TX": (0, 0, operand),
        }
        _emit_arrival(build, d, _HOPPER, *build.choice(forms, forms["A1TR"]))

"""The instructions of clusters: their barrier, writes that an mbarrier counts, and requests for work."""

from dataclasses import replace

from cyclestack.base.jit import NONE, compiled, view
from cyclestack.isa.code.address_map import RANK_SHIFT, SHARED_WINDOW
from cyclestack.isa.code.opcode_classes import Space
from cyclestack.isa.code.opcodes import access_bytes
from cyclestack.isa.code.operands import Address
from cyclestack.traces.emulator.core.builder import Builder, FormError, Row, decodes
from cyclestack.traces.emulator.core.clusters import shared_start_of, tell_cluster
from cyclestack.traces.emulator.core.handlers import MemoryHandler
from cyclestack.traces.emulator.core.lanes import each_lane, lowest_lane, unsigned
from cyclestack.traces.emulator.core.state import AS_SIGNAL, Emulator, Fault, MicroOp, Warp
from cyclestack.traces.emulator.instructions.addressing import locate
from cyclestack.traces.emulator.instructions.atomics import decode_atomic
from cyclestack.traces.emulator.instructions.mbarriers import count_landed
from cyclestack.traces.emulator.instructions.moves import write_places
from cyclestack.traces.memory.pages import Lanes
from cyclestack.traces.trace import ARRIVED, CLUSTER_BARRIER

_OFFSET = (1 << RANK_SHIFT) - 1
_MBARRIER_BYTES = 8
_ANSWER_BYTES = 16


@MemoryHandler
def _reach_barrier(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """Arrive, or with op.mode wait. The compiler has gathered the warp's lanes."""
    block = view(emulator.blocks)[warp.block]
    if warp.owes_cluster_wait != op.mode:
        warp.fault = Fault.OUT_OF_TURN
        return
    warp.marks, warp.owes_cluster_wait = ARRIVED, 1 - op.mode
    if op.mode:
        warp.barrier, warp.barrier_slot, warp.is_behind_barrier = CLUSTER_BARRIER, warp.slot - 1, 1
        warp.arrived = block.cluster_barrier.arrived_warps >> warp.index & 1
    else:
        tell_cluster(emulator, block, warp)


@decodes("UCGABAR_ARV", "UCGABAR_WAIT")
def _decode_barrier(build: Builder) -> None:
    if build.instruction.operands:
        raise FormError("expected no operand")
    build.emit(_reach_barrier, mode=build.opcode == "UCGABAR_WAIT")


@MemoryHandler
def _check_same_block(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    for lane in each_lane(warp):
        if warp.enabled >> lane & 1 and (unsigned(a, lane) ^ unsigned(b, lane)) >> RANK_SHIFT:
            warp.fault = Fault.STRAY_SIGNAL


@MemoryHandler
def _turn_to_mbarrier(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """Move each place from the shared address a to b, in the same block."""
    for lane in each_lane(warp):
        if emulator.places[lane]:
            emulator.places[lane] += (unsigned(b, lane) & _OFFSET) - (unsigned(a, lane) & _OFFSET)


def _signal(build: Builder, data: Row, mbarrier: Row, size_bytes: int) -> None:
    build.emit(_turn_to_mbarrier, None, data, mbarrier)
    count_landed(build, size_bytes)


@decodes("STAS", "REDAS")
def _decode_counted_write(build: Builder) -> None:
    """The address is a pair: that of the data, and that of the mbarrier."""
    address, value = build.values
    if not isinstance(address, Address) or not address.base or address != Address(address.base):
        raise FormError("expected a pair of registers in brackets")
    size_bytes, pair = access_bytes(build.instruction), build.row(address.base, 2)
    mbarrier = Address(replace(address.base, number=address.base.number + 1))
    locate(build, Space.SHARED, mbarrier, _MBARRIER_BYTES, writes=True, traced=False)
    build.emit(_check_same_block, None, pair.word(0), pair.word(1))
    if build.opcode == "REDAS":
        decode_atomic(build)
    else:
        build.has("64", "128")
        locate(build, Space.SHARED, address, size_bytes, writes=True)
        write_places(build, value, size_bytes)
    _signal(build, pair.word(0), pair.word(1), size_bytes)


@MemoryHandler
def _aim_answer(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Give a lane the address a in the warp's block, or with op.mode one in each block of the cluster."""
    offset = unsigned(a, 0) & _OFFSET
    for rank in each_lane(warp):
        emulator.places[rank] = 0
        if rank < emulator.cluster_blocks and (op.mode or rank == warp.cluster_rank):
            start, stop = shared_start_of(emulator, warp, rank), emulator.stop
            emulator.places[rank] = start + offset
            if start == NONE:
                warp.fault, stop.lane, stop.size_bytes = Fault.OUTSIDE, lowest_lane(warp.enabled), op.count
                stop.address = SHARED_WINDOW + (rank << RANK_SHIFT) + offset


@compiled
def _take_next_cluster(emulator: Emulator) -> int:
    """Give its first block, or NONE."""
    grid, sides = emulator.grid, emulator.cluster
    if not emulator.unstarted_blocks:
        return NONE
    number = (grid[0] * grid[1] * grid[2] - emulator.unstarted_blocks) // emulator.cluster_blocks
    emulator.unstarted_blocks -= emulator.cluster_blocks
    block, stride = 0, 1
    for axis in range(3):
        number, index = divmod(number, grid[axis] // sides[axis])
        block, stride = block + index * sides[axis] * stride, stride * grid[axis]
    return block


@MemoryHandler
def _answer(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Its words are x, then y under z, then whether there was a cluster left."""
    block = emulator.claimed if emulator.is_timed else _take_next_cluster(emulator)
    rest, x = divmod(max(block, 0), emulator.grid[0])
    z, y = divmod(rest, emulator.grid[1])
    for lane in each_lane(warp):
        d.words[0, lane], d.words[1, lane] = x, y | z << 16
        d.words[2, lane], d.words[3, lane] = 0 if block == NONE else 1, 0


@decodes("UGETNEXTWORKID")
def _decode_request_for_work(build: Builder) -> None:
    rows = []
    for address, size_bytes in zip(build.values, (_ANSWER_BYTES, _MBARRIER_BYTES), strict=True):
        if (
            not isinstance(address, Address)
            or not address.uniform
            or address != Address(uniform=address.uniform)
        ):
            raise FormError("expected two uniform registers in brackets")
        locate(build, Space.SHARED, address, size_bytes, writes=True, traced=False)
        rows.append(build.row(address.uniform))
    to_all = build.choice({"SELFCAST": False, "BROADCAST": True})
    build.emit(_aim_answer, None, rows[0], mode=to_all, count=_ANSWER_BYTES, traced=AS_SIGNAL)
    build.defer_the_rest()
    write_places(build, build.emit(_answer, words=4), _ANSWER_BYTES)
    _signal(build, rows[0], rows[1], _ANSWER_BYTES)

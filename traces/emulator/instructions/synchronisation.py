"""Reconvergence and barriers."""

from typing import TypeGuard

from cyclestack.base.jit.language.intrinsics import mask_equal
from cyclestack.base.jit.language.vectors import (
    choose,
    mask_of,
    store,
)
from cyclestack.isa.analysis.ordering import has_timing_operand
from cyclestack.isa.code.operands import Register, RegisterFile
from cyclestack.isa.code.sizes import ALL_LANES, WARP_LANES
from cyclestack.traces.emulator.core.builder import (
    ZERO,
    Builder,
    FormError,
    Source,
    decodes,
)
from cyclestack.traces.emulator.core.convergence import drop_from_barrier, park, recorded_lanes
from cyclestack.traces.emulator.core.handlers import FlowHandler, Handler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    each_lane,
    lowest_lane,
    predicate,
    set_predicate,
    unsigned,
    words_of,
)
from cyclestack.traces.emulator.core.state import (
    BARRIERS,
    BarrierMode,
    MicroOp,
    Warp,
)
from cyclestack.traces.emulator.instructions.bitwise import is_inverted
from cyclestack.traces.emulator.instructions.flow import condition, jump, slot_of
from cyclestack.traces.memory.pages import Lanes
from cyclestack.traces.trace import BARRIER_BITS, HAS_OPERAND

_APART, _COLLECTIVE = 1, 2


def _is_convergence_barrier(operand: Source) -> TypeGuard[Register]:
    return isinstance(operand, Register) and operand.file is RegisterFile.CONVERGENCE


def _convergence_barrier(operand: Source) -> int:
    if not _is_convergence_barrier(operand):
        raise FormError("expected a convergence barrier")
    return operand.number


@Handler
def _record_lanes(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    recorded = all_lanes(warp.enabled & predicate(warp, op.p))
    store(
        warp.convergence,
        op.constant * WARP_LANES,
        choose(warp.enabled, recorded, recorded_lanes(warp, op.constant)),
    )


@Handler
def _drop_lanes(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    drop_from_barrier(warp, op.constant, warp.enabled & predicate(warp, op.p))


@FlowHandler
def _reconverge(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    arriving = warp.enabled & predicate(warp, op.p)
    if mask_of(recorded_lanes(warp, op.constant) & all_lanes(warp.live & ~arriving) != 0) & arriving:
        park(warp, arriving, warp.slot)
        warp.at_bsync[op.constant] |= arriving


@decodes("BSSY", "BREAK", "BSYNC")
def _decode_convergence(build: Builder) -> None:
    build.has("RECONVERGENT", "RELIABLE")
    handler = {"BSSY": _record_lanes, "BREAK": _drop_lanes, "BSYNC": _reconverge}[build.opcode]
    build.emit(handler, constant=_convergence_barrier(build.values[0]), p=condition(build))


@Handler
def _exchange_lanes(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Read a convergence barrier, and if op.mode is set, replace it with a."""
    for lane in each_lane(warp):
        d.u32[lane] = warp.convergence[op.constant, lane]
        if op.mode and warp.enabled >> lane & 1:
            warp.convergence[op.constant, lane] = a.u32[lane]


@decodes("BMOV")
def _decode_barrier_move(build: Builder) -> None:
    build.has("32")
    d, a = build.values
    if not _is_convergence_barrier(d):
        build.emit(_exchange_lanes, d, constant=_convergence_barrier(a), mode=build.has("CLEAR"))
        return
    lanes: Source = a
    if _is_convergence_barrier(a):
        lanes = build.emit(_exchange_lanes, constant=_convergence_barrier(a), mode=build.has("CLEAR"))
    build.emit(_exchange_lanes, None, lanes, constant=_convergence_barrier(d), mode=True)


@FlowHandler
def _gather_lanes(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    arriving = warp.enabled & predicate(warp, op.p)
    first = unsigned(a, lowest_lane(arriving) & WARP_LANES - 1)
    differing = mask_of(words_of(a) != all_lanes(first))
    waits = differing & arriving or (first ^ op.flip_a) & warp.live & ~arriving
    for lane in each_lane(warp):
        if arriving >> lane & 1:
            warp.lane_awaits[lane] = unsigned(a, lane) ^ op.flip_a
            warp.lane_rejoins[lane] = op.constant if op.mode == _COLLECTIVE else warp.lane_rejoins[lane]
    if arriving and waits:
        park(warp, arriving, warp.slot)
        warp.at_warpsync |= arriving
        warp.exclusive |= arriving if op.mode else 0
        warp.collective = warp.collective & ~arriving | (arriving if op.mode == _COLLECTIVE else 0)


@decodes("WARPSYNC")
def _decode_warp_synchronisation(build: Builder) -> None:
    """Where lanes may come to a collective from several places, the compiler gives all the same registers."""
    mode = build.choice({"EXCLUSIVE": _APART, "COLLECTIVE": _COLLECTIVE}, 0)
    mask = ALL_LANES if build.has("ALL") else build.values[0]
    rejoins = slot_of(build, build.values[-1]) if mode == _COLLECTIVE else 0
    flip = ALL_LANES * is_inverted(mask)
    build.emit(_gather_lanes, None, mask, flip_a=flip, mode=mode, constant=rejoins, p=condition(build))


@FlowHandler
def _disperse_lanes(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    remaining = warp.enabled
    while remaining:
        slot = warp.lane_rejoins[lowest_lane(remaining)]
        group = mask_equal(warp.lane_rejoins, slot) & remaining
        remaining &= ~group
        jump(warp, group, slot)


@decodes("ENDCOLLECTIVE")
def _decode_end_of_collective(build: Builder) -> None:
    build.emit(_disperse_lanes)


@FlowHandler
def _reach_barrier(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """a names the barrier and b counts its threads; both may come in one register, b above a.

    With op.flush, the step carries them to the timing model.
    """
    lane = lowest_lane(warp.enabled)
    warp.barrier = unsigned(a, lane) & BARRIERS - 1
    warp.barrier_threads = unsigned(b, lane) >> op.shift & 0xFFF
    warp.barrier_mode = op.mode
    warp.barrier_votes = warp.barrier_votes & warp.at_barrier | warp.enabled & predicate(warp, op.p)
    warp.at_barrier |= warp.enabled
    warp.marks, warp.operand = op.flush * HAS_OPERAND, warp.barrier | warp.barrier_threads << BARRIER_BITS
    warp.barrier_slot = warp.slot - 1
    park(warp, warp.enabled, warp.slot)


@decodes("BAR")
def _decode_barrier(build: Builder) -> None:
    build.has("DEFER_BLOCKING", "RED", "SYNC", "POPC")
    modes = {"ARV": BarrierMode.ARRIVE, "AND": BarrierMode.ALL, "OR": BarrierMode.ANY}
    name, *threads = build.values
    count, position = (threads[0], 0) if threads else (ZERO, 0)
    if isinstance(name, Register) and threads == [name]:
        position = 16
    build.emit(
        _reach_barrier,
        None,
        name,
        count,
        shift=position,
        flush=has_timing_operand(build.instruction),
        mode=build.choice(modes, BarrierMode.WAIT),
        p=condition(build),
    )


@Handler
def _barrier_result(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    for lane in each_lane(warp):
        d.u32[lane] = warp.barrier_count
    set_predicate(warp, op.pd, ALL_LANES if warp.barrier_result else 0)


@decodes("B2R")
def _decode_barrier_result(build: Builder) -> None:
    build.choice({"RESULT": True})
    build.emit(_barrier_result, build.values[0], pd=build.predicates(1)[0][0])

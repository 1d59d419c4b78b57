"""Special registers, and instructions that change no value."""

from math import prod

import numpy as np

from cyclestack.base.jit import Array
from cyclestack.base.jit.language.vectors import (
    load,
)
from cyclestack.isa.analysis.ordering import has_timing_operand
from cyclestack.isa.code.operands import Name
from cyclestack.isa.code.sizes import ALL_LANES
from cyclestack.traces.emulator.core.builder import Builder, FormError, decodes, literal_of
from cyclestack.traces.emulator.core.convergence import switch_group
from cyclestack.traces.emulator.core.handlers import FlowHandler, Handler, MemoryHandler
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
    each_lane,
    lowest_lane,
    set_pair,
    set_words,
    unsigned,
)
from cyclestack.traces.emulator.core.state import SIGN, SWITCH_AND_EXCUSE, Emulator, MicroOp, Warp
from cyclestack.traces.emulator.instructions.bitwise import copy
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import Lanes
from cyclestack.traces.trace import HAS_OPERAND, LOCAL_WINDOW, SHARED_WINDOW, WARP_LANES

# No result comes from a pass that reads a clock without time. This only makes its loops end.
_CYCLES_PER_STEP = 4
_CLOCKS = {"CLOCKLO": 0, "CLOCKHI": 1, "GLOBALTIMERLO": 0, "GLOBALTIMERHI": 1}  # the word that is read
_SM, _WARP, _THREAD = range(3)
_PLACEMENTS = {"VIRTUALSMID": _SM, "SMID": _SM, "WARPID": _WARP, "VIRTID": _THREAD}


@Handler
def _of_warp(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """a is a table with a row for each warp of a block."""
    set_words(d, load(a.words, warp.index * WARP_LANES, WARP_LANES))


@Handler
def _block_index(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_words(d, all_lanes(warp.block_index[op.mode]))


@Handler
def _cluster_rank(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    set_words(d, all_lanes(warp.cluster_rank))


@MemoryHandler
def _clock(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Give cycles, or with op.mode nanoseconds."""
    now = int(emulator.moment.cycle * emulator.ns_per_cycle) if op.mode else emulator.moment.cycle
    if not emulator.is_timed:
        now = warp.steps * _CYCLES_PER_STEP + warp.slept_cycles
    for lane in each_lane(warp):
        set_pair(d, lane, int64(now))


@MemoryHandler
def _placement(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    sm, slot = emulator.moment.sm, emulator.moment.warp_slot
    if not emulator.is_timed:
        slot = warp.index
    for lane in each_lane(warp):
        d.u32[lane] = sm if op.mode == _SM else slot if op.mode == _WARP else sm << 20 | slot << 8 | lane


def _thread_values(name: str, block: tuple[int, int, int]) -> Array | None:
    thread = np.arange(-(-prod(block) // WARP_LANES) * WARP_LANES)
    x, y, z = thread % block[0], thread // block[0] % block[1], thread // (block[0] * block[1])
    own = 1 << thread % WARP_LANES
    values = {"TID.X": x, "TID.Y": y, "TID.Z": z, "TID": x | y << 16 | z << 26, "LANEID": thread % WARP_LANES}
    values |= {"EQMASK": own, "LTMASK": own - 1, "LEMASK": 2 * own - 1}
    values |= {
        "GEMASK": ALL_LANES ^ own - 1,
        "GTMASK": ALL_LANES ^ 2 * own - 1,
    }
    return values.get(name)


def _fixed_value(build: Builder, name: str) -> int | None:
    environment = build.environment
    return {
        "Z": 0,
        "CGASIZE": 0,  # it chooses between two shapes of cluster, and a launch here has one
        "LMEMHIOFF": 0,  # the lowest address of the stack
        "LMEMLOSZ": 0,
        "SWINHI": SHARED_WINDOW >> 32,
        "LWINHI": LOCAL_WINDOW >> 32,
        "SWINLO": 0,
        "LWINLO": 0,
        "SWINSZ": 1 << 24,
        "LWINSZ": 1 << 24,
        "SMEMSZ": environment.shared_size_register_bytes,
        "VIRTCFG": WARP_LANES | environment.target.max_warps << 8 | environment.target.sm_count << 20,
        "NTID": prod(environment.shape.block),
    }.get(name)


@decodes("S2R", "S2UR", "CS2R", "CS2UR")
def _decode_special_register(build: Builder) -> None:
    d, register = build.values
    if not isinstance(register, Name):
        raise FormError("expected a special register")
    name = register.text.upper().removeprefix("SR").removeprefix("_")
    words = 2 if build.opcode.startswith("CS2") and not build.has("32") else 1
    if name in ("CTAID.X", "CTAID.Y", "CTAID.Z"):
        build.emit(_block_index, d, mode="XYZ".index(name[-1]))
    elif name == "CGACTAID":
        build.emit(_cluster_rank, d)
    elif (value := _fixed_value(build, name)) is not None:
        copy(build, d, value, words)
    elif (table := _thread_values(name, build.environment.shape.block)) is not None:
        build.emit(_of_warp, d, build.assembly.pool(name, table.copy))
    elif name in _CLOCKS:
        now = build.emit(_clock, words=2, mode=name.startswith("GLOBAL"))
        copy(build, d, now.word(_CLOCKS[name]), words)
    elif name in _PLACEMENTS:
        build.emit(_placement, d, mode=_PLACEMENTS[name])
    else:
        raise FormError(f"{register.text} is not modelled")


@FlowHandler
def _yield(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Sleep for a nanoseconds. With op.mode, the step carries those to the timing model."""
    duration_ns = min(unsigned(a, lowest_lane(warp.enabled)), SIGN - 1)
    warp.watch.yielded, warp.marks, warp.operand = 1, op.mode * HAS_OPERAND, duration_ns
    warp.slept_cycles += duration_ns
    if warp.watch.due_switch:
        switch_group(warp, warp.watch.due_switch == SWITCH_AND_EXCUSE)
        warp.watch.due_switch = 0


@decodes("YIELD", "NANOSLEEP")
def _decode_yield(build: Builder) -> None:
    build.unread_modifiers.clear()
    build.emit(_yield, None, (*build.values, 0)[0], mode=has_timing_operand(build.instruction))


@decodes(
    "NOP", "DEPBAR", "LDGDEPBAR", "MEMBAR", "FENCE", "ERRBAR", "CGAERRBAR", "CCTL", "CCTLL", "CCTLT", "UCCTL"
)
@decodes(
    "ACQBULK",
    "PREEXIT",
    "PMTRIG",
    "WARPGROUPSET",
    "USETSHMSZ",
    "UTMACMDFLUSH",
)
def _decode_nothing(build: Builder) -> None:
    """These change no value. Some say when later instructions may run; see `rules.py`."""
    build.unread_modifiers.clear()


@decodes("WARPGROUP")
def _decode_warpgroup_wait(build: Builder) -> None:
    """See `rules.py`."""
    if build.has("DEPBAR") and build.has("LE"):
        literal_of(build.values[-1])
    else:
        build.choice({"ARRIVE": True})

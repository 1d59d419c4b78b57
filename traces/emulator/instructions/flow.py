"""Branches, calls and exits."""

from cyclestack.base.jit import NONE, compiled
from cyclestack.isa.code.address_map import EXTERNALS_BASE
from cyclestack.isa.code.operands import ZERO_REGISTER, Name, Register, RegisterFile
from cyclestack.isa.code.program import INSTRUCTION_BYTES
from cyclestack.isa.code.sizes import ALL_LANES
from cyclestack.isa.sass.linking import called_by_name
from cyclestack.traces.emulator.core.builder import (
    ZERO,
    Builder,
    Source,
    UnsupportedError,
    decodes,
    is_predicate,
    literal_of,
    predicate_number,
)
from cyclestack.traces.emulator.core.convergence import park
from cyclestack.traces.emulator.core.externals import FIRST_ARGUMENT_REGISTER, lacking_symbol
from cyclestack.traces.emulator.core.handlers import FlowHandler, MemoryHandler
from cyclestack.traces.emulator.core.lanes import (
    each_lane,
    integer,
    lowest_lane,
    predicate,
    unsigned,
)
from cyclestack.traces.emulator.core.state import (
    TRUE,
    Emulator,
    Fault,
    MicroOp,
    Warp,
)
from cyclestack.traces.emulator.instructions.bitwise import copy, is_inverted
from cyclestack.traces.memory.pages import Lanes
from cyclestack.traces.trace import DIVERGED

_ALWAYS, _IF_DIVERGED, _IF_CONVERGED, _IF_ANY, _IF_ALL = range(5)
_ARGUMENT_REGISTERS = 10  # from R4 on, that the driver's functions read


def condition(build: Builder) -> int:
    operands = build.instruction.operands
    return next((predicate_number(operand) for operand in operands if is_predicate(operand)), TRUE)


@compiled
def jump(warp: Warp, taken: int, slot: int) -> None:
    if taken == warp.active:
        warp.slot = slot
    elif taken:
        park(warp, taken, slot)
        warp.ready |= taken
        warp.marks |= DIVERGED


@FlowHandler
def _branch(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    taken = warp.enabled & predicate(warp, op.p)
    if op.mode >= _IF_ANY:
        taken = warp.active if (taken != 0 if op.mode == _IF_ANY else taken == warp.active) else 0
    elif op.mode != _ALWAYS:
        # All go the same way. The compiler switches lanes off to say that their masks differ.
        absent = (unsigned(a, lowest_lane(warp.active)) ^ op.flip_a) & warp.live & ~taken
        taken = warp.active if taken and (absent != 0) == (op.mode == _IF_DIVERGED) else 0
    jump(warp, taken, op.constant)


def slot_of(build: Builder, target: Source) -> int:
    slot, rest = divmod(literal_of(target), INSTRUCTION_BYTES)
    if rest or not 0 <= slot < build.environment.slots:
        raise UnsupportedError(
            "its target is not an instruction of this kernel; check that the listing is whole"
        )
    return slot


@decodes("BRA", "JMP")
def _decode_branch(build: Builder) -> None:
    *masks, target = build.values
    mode = build.choice({"DIV": _IF_DIVERGED, "CONV": _IF_CONVERGED, "ANY": _IF_ANY, "ALL": _IF_ALL}, _ALWAYS)
    build.has("U")
    mask, flip = (masks[0], ALL_LANES * is_inverted(masks[0])) if masks else (ZERO, ALL_LANES)
    build.emit(
        _branch, None, mask, flip_a=flip, mode=mode, p=condition(build), constant=slot_of(build, target)
    )


@FlowHandler
def _branch_indirect(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Go to a + op.constant. Calls of the driver's op.count functions have been made already."""
    remaining = warp.enabled & predicate(warp, op.p)
    while remaining:
        target = integer(a, lowest_lane(remaining), 1)
        taken = 0
        for lane in each_lane(warp):
            taken |= (1 if integer(a, lane, 1) == target else 0) << lane
        taken &= remaining
        remaining &= ~taken
        slot, rest = divmod(target + op.constant, INSTRUCTION_BYTES)
        if 0 <= target - EXTERNALS_BASE < op.count:
            continue
        if rest or not 0 <= slot < op.limit:
            warp.fault = Fault.WILD_JUMP
        else:
            jump(warp, taken, slot)


def _indirect(build: Builder, register: Source, added: int, externals: int = 0) -> None:
    limit = build.environment.slots
    build.emit(
        _branch_indirect, None, register, constant=added, p=condition(build), limit=limit, count=externals
    )


@decodes("BRX", "BRXU", "JMX", "JMXU", "RET")
def _decode_indirect_branch(build: Builder) -> None:
    build.has("REL", "ABS", "NODEC")
    register, *rest = build.values
    added = literal_of(rest[0]) if rest else 0
    relative = build.opcode.startswith("BRX")
    _indirect(build, register, added + (build.instruction.pc + INSTRUCTION_BYTES) * relative)


@MemoryHandler
def _call_driver(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Stop for the lanes that call one of its op.count functions, and leave each one's number, or NONE."""
    if warp.has_called:
        warp.has_called = 0
        return
    calling = warp.enabled & predicate(warp, op.p)
    for lane in each_lane(warp):
        number = unsigned(a, lane) - EXTERNALS_BASE
        calls = calling >> lane & 1 and 0 <= number < op.count
        emulator.addresses[lane] = number if calls else NONE
        if calls:
            warp.fault = Fault.CALLS_DRIVER


def _may_call_driver(build: Builder, target: Source) -> None:
    build.calls_driver = True
    build.row(Register(RegisterFile.GENERAL, FIRST_ARGUMENT_REGISTER), _ARGUMENT_REGISTERS)
    build.emit(_call_driver, None, target, count=len(build.environment.kernel.externals), p=condition(build))


@decodes("CALL")
def _decode_call(build: Builder) -> None:
    """There is no call stack: the caller has put the return address into a register."""
    build.has("REL", "NOINC")
    (target, *rest), externals, is_absolute = (
        build.values,
        build.environment.kernel.externals,
        build.has("ABS"),
    )
    if (name := called_by_name(build.instruction)) is not None:
        if name not in externals:
            raise UnsupportedError(lacking_symbol(name))
        _may_call_driver(build, EXTERNALS_BASE + externals.index(name))
    elif isinstance(target, Register):
        if is_absolute and externals:
            _may_call_driver(build, target)
        _indirect(build, target, literal_of(rest[0]) if rest else 0, len(externals) * is_absolute)
    elif is_absolute and not 0 < literal_of(target) < build.environment.slots * INSTRUCTION_BYTES:
        raise UnsupportedError(
            "it calls a function that the listing neither holds nor names; give the cubin or the source"
        )
    else:
        build.emit(_branch, p=condition(build), constant=slot_of(build, target))


@decodes("LEPC", "ULEPC")
def _decode_own_address(build: Builder) -> None:
    d, *target = build.values
    copy(build, d, literal_of(target[0]) if target else build.instruction.pc, 2)


@decodes("RPCMOV")
def _decode_return_address_move(build: Builder) -> None:
    """Calls here leave that pair of registers alone, so it only holds what is parked in it."""
    build.choice({"32": True})
    halves: dict[Source, int] = {Name("Rpc.LO"): ZERO_REGISTER + 1, Name("Rpc.HI"): ZERO_REGISTER + 2}
    d, a = (Register(RegisterFile.GENERAL, halves[each]) if each in halves else each for each in build.values)
    copy(build, d, a)


@FlowHandler
def _exit(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    leaving = warp.enabled & predicate(warp, op.p)
    warp.live &= ~leaving
    warp.active &= ~leaving


@decodes("EXIT", "KILL")
def _decode_exit(build: Builder) -> None:
    build.has("KEEPREFCOUNT", "NO_ATEXIT", "PREEMPTED")
    build.emit(_exit, p=condition(build))


@decodes("BPT")
def _decode_trap(build: Builder) -> None:
    raise UnsupportedError(
        "the kernel trapped, as on a failed assertion or bounds check; check its arguments"
    )

"""Which instructions must be performed at their simulated time, because some thread could tell.

A race-free program cannot tell when its plain loads and stores happen. It can tell with an atomic's result,
a strong load, an mbarrier or a clock, and so those are ordered, and the writes that they can observe.
"""

import weakref
from collections.abc import Container, Iterator, Sequence
from enum import IntEnum, auto
from functools import cached_property

from cyclestack.isa.analysis.dataflow import address_reads, writes
from cyclestack.isa.analysis.loops import acts_on_a_clock, find_loops, has_backward_jump, is_claim, is_clock
from cyclestack.isa.analysis.slices import Flow, register_set
from cyclestack.isa.code.opcode_classes import Pipe, Role, Space
from cyclestack.isa.code.opcodes import classify
from cyclestack.isa.code.operands import Constant, Name, Register
from cyclestack.isa.code.program import Instruction, Kernel

_PLACEMENT_REGISTERS = ("SR_VIRTUALSMID", "SR_VIRTID", "SR_SMID", "SR_WARPID")
_REACHES = {
    Space.GLOBAL: {Space.GLOBAL},
    Space.SHARED: {Space.SHARED},
    Space.GENERIC: {Space.GLOBAL, Space.SHARED},
}
_SIGNALLING = ("STAS", "REDAS")  # writes that an mbarrier counts
_ON_CHIP = (Space.SHARED, Space.LOCAL)
_NOT_ARITHMETIC = (Pipe.NONE, Pipe.XU, Pipe.ADU, Pipe.LSU, Pipe.TEX, Pipe.CBU)


class Order(IntEnum):
    """When an instruction is performed."""

    AHEAD = 0  # at any time before it issues
    AT_ISSUE = auto()
    AT_MEMORY = auto()  # when it reaches shared memory or L2


def runs_past_barrier(instruction: Instruction) -> bool:
    """After BAR.SYNC.DEFER_BLOCKING, a warp goes on with plain arithmetic."""
    kind = classify(instruction)
    is_arithmetic = kind.pipe not in _NOT_ARITHMETIC and kind.role is Role.COMPUTE
    return is_arithmetic and instruction.opcode != "ULDC" and not is_clock(instruction)


def is_mbarrier(instruction: Instruction) -> bool:
    return instruction.opcode in ("SYNCS", "ARRIVES") or instruction.modifiers[:1] == ("ARRIVE",)


def ends_later(instruction: Instruction) -> bool:
    """Whether it starts or awaits work in the background, and the timing model says when that is over."""
    return (
        classify(instruction).role in (Role.BULK_COPY, Role.TENSOR_COMMIT)
        or instruction.opcode == "UGETNEXTWORKID"
    )


def is_cluster_barrier(instruction: Instruction) -> bool:
    return instruction.opcode in ("UCGABAR_ARV", "UCGABAR_WAIT")


def has_timing_operand(instruction: Instruction) -> bool:
    """Whether a register names its barrier, counts that barrier's threads, or says how long it takes."""
    role = classify(instruction).role
    return role is Role.TENSOR_WORK or (
        role in (Role.BARRIER, Role.SLEEP)
        and any(
            isinstance(each, Constant) or (isinstance(each, Register) and not each.is_predicate)
            for each in instruction.operands
        )
    )


class Ordering:
    def __init__(self, code: Sequence[Instruction]) -> None:
        self.flow = flow = Flow(code)
        self.deciding = flow.slice(flow.decisions) if has_backward_jump(flow) else None
        self.loops = find_loops(flow, self.deciding.positions) if self.deciding else []
        self._polls = {position for loop in self.loops for position in loop.polls}
        self._timers = {i for i, each in enumerate(code) if is_clock(each) or _tells_placement(each)}
        self._at_issue = self._timers | {i for i, each in enumerate(code) if is_claim(each)}
        self._at_issue |= {i for i, each in enumerate(code) if is_cluster_barrier(each)}
        self._reads = self._polls | set(filter(self._observes, range(len(code))))
        self._signals = {i for i, each in enumerate(code) if ends_later(each) or each.opcode in _SIGNALLING}

    @property
    def reads_time(self) -> bool:
        """Whether it reads a clock, or where it was placed."""
        return bool(self._timers)

    @cached_property
    def values_tell_time(self) -> bool:
        """Whether what it writes may depend on those. `cuda::barrier` reads a clock only to back off."""
        is_placed = any(_tells_placement(self.flow.code[i]) for i in self._timers)
        return self.reads_time and (is_placed or acts_on_a_clock(self.flow))

    @property
    def reads_across_sms(self) -> bool:
        """Whether it has an ordered read of global memory."""
        return any(Space.GLOBAL in _REACHES[self.flow.classes[i].space] for i in self._reads)

    @property
    def meets_other_blocks(self) -> bool:
        """Whether a block may wait for one of another cluster, or take over its work."""
        takes_work = any(each.opcode == "UGETNEXTWORKID" for each in self.flow.code)
        return self.reads_across_sms or takes_work or not self.flow.is_complete

    @property
    def depends_on_time(self) -> bool:
        """Whether a list of its steps may fail to say what the kernel would do on another GPU."""
        return bool(
            self._reads or self._at_issue or self._signals or any(map(has_timing_operand, self.flow.code))
        )

    def orders(self, alone: bool, has_clusters: bool = False) -> dict[int, Order]:
        """List what does not run ahead. Unless the launch is `alone`, another one may be polling."""
        code, classes = self.flow.code, self.flow.classes
        others = set() if alone else {Space.GLOBAL}
        watched = others.union(*(_REACHES[classes[i].space] for i in self._reads))
        polls = [i for i in self._polls if not is_mbarrier(code[i])]
        polled = others.union(*(_REACHES[classes[i].space] for i in polls))
        # Any access of shared memory may be a volatile one, once the kernel is known to have some.
        has_volatile_shared = any(code[i].opcode == "LDS" for i in polls)
        orders = dict.fromkeys(self._at_issue, Order.AT_ISSUE)
        orders |= dict.fromkeys(self._reads | self._signals, Order.AT_MEMORY)
        orders |= dict.fromkeys(self._loads_for_swaps() if has_clusters else (), Order.AT_MEMORY)
        for position, kind in enumerate(classes):
            spaces = _REACHES.get(kind.space, set())
            is_store = kind.role is Role.STORE
            is_strong = kind.role in (Role.ATOMIC, Role.REDUCTION) or (
                is_store and "STRONG" in code[position].modifiers
            )
            if (is_strong and spaces & watched) or (has_volatile_shared and kind.space is Space.SHARED):
                orders[position] = Order.AT_MEMORY
            elif is_store and spaces & polled:  # a race, but flags are often set this way
                orders[position] = Order.AT_ISSUE
        return orders

    @cached_property
    def steering(self) -> set[int]:
        """What a pass without time cannot do: read a clock or a value that may steer, or time a copy."""
        flow = self.flow
        if not (self._reads and flow.is_complete):
            return self._reads | self._at_issue | self._signals
        roots = flow.decisions | {
            i: register_set(address_reads(flow.code[i])) for i, kind in enumerate(flow.classes) if kind.space
        }
        while True:
            found = flow.slice(roots).positions
            # A value may pass through shared memory or the stack on its way.
            loaded = {flow.classes[i].space for i in found}
            stores = {
                i: flow.read[i]
                for i, kind in enumerate(flow.classes)
                if kind.role in (Role.STORE, Role.ATOMIC) and _may_meet(kind.space, loaded)
            }
            if stores.items() <= roots.items():
                return self._reads & found | self._at_issue | self._signals
            roots |= stores

    def _loads_for_swaps(self) -> Iterator[int]:
        """An atomic that another block's shared memory lacks becomes a plain load and a swap, in a loop."""
        code = self.flow.code
        for block in self.flow.blocks:
            swaps = [
                i for i in block.instructions if code[i].opcode == "ATOM" and "CAST" in code[i].modifiers
            ]
            yield from (i for i in block.instructions if swaps and i < swaps[-1] and code[i].opcode == "LD")

    def _observes(self, position: int) -> bool:
        instruction, kind = self.flow.code[position], self.flow.classes[position]
        if kind.space not in _REACHES:
            return False
        if is_mbarrier(instruction):
            return "CCTL" not in instruction.modifiers
        if kind.role is Role.ATOMIC:
            return bool(writes(instruction))
        return kind.role is Role.LOAD and reaches_l2(instruction)


def reaches_l2(instruction: Instruction) -> bool:
    """Whether it must see what other SMs wrote, and so passes L1 by."""
    modifiers = set(instruction.modifiers)
    return bool("MMIO" in modifiers or ("STRONG" in modifiers and {"GPU", "SYS"} & modifiers))


def _tells_placement(instruction: Instruction) -> bool:
    return any(
        isinstance(each, Name) and each.text.upper() in _PLACEMENT_REGISTERS for each in instruction.operands
    )


def _may_meet(space: Space, loaded: Container[Space]) -> bool:
    if space is Space.GENERIC:
        return any(each in loaded for each in (*_ON_CHIP, Space.GENERIC))
    return space in _ON_CHIP and (space in loaded or Space.GENERIC in loaded)


_orderings: dict[int, Ordering] = {}


def ordering_of(kernel: Kernel) -> Ordering:
    """Analyse a kernel once, however often it is launched."""
    if id(kernel) not in _orderings:
        _orderings[id(kernel)] = Ordering(kernel.instructions)
        weakref.finalize(kernel, _orderings.pop, id(kernel))
    return _orderings[id(kernel)]

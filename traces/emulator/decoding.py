"""From a kernel's instructions to the tables that the interpreter runs."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from cyclestack.base.errors import InputError
from cyclestack.base.jit import Array, as_array, zeros
from cyclestack.base.jit.language.marks import CHECKS_BOUNDS
from cyclestack.isa.analysis import cfg
from cyclestack.isa.analysis.loops import is_clock
from cyclestack.isa.analysis.ordering import Order, ordering_of
from cyclestack.isa.analysis.outline import Outline
from cyclestack.isa.analysis.products import Skipping
from cyclestack.isa.code.program import INSTRUCTION_BYTES, Instruction
from cyclestack.traces.emulator.core.builder import (
    DECODERS,
    Assembly,
    Builder,
    FormError,
    UnsupportedError,
    predicate_number,
)
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.handlers import Handler, compile_handlers
from cyclestack.traces.emulator.core.state import TRUE, Fault, MicroOp, Slot, Warp
from cyclestack.traces.emulator.instructions.operand_forms import check_suffixes
from cyclestack.traces.emulator.instructions.outlining import only_locate, skip_to
from cyclestack.traces.emulator.instructions.taint import guard_access
from cyclestack.traces.emulator.instructions.unset_constants import ConstantWatch
from cyclestack.traces.emulator.rules import RuleBook
from cyclestack.traces.emulator.stretches import find_stretches
from cyclestack.traces.memory.pages import SCRATCH_ROWS, Lanes
from cyclestack.traces.trace import WARP_LANES

# Importing a family of instructions registers its decoders.
_FAMILIES = """atomics bitwise bulk.copies clusters comparisons conversions crosslane floating flow halves
    integer_conversions integers matrices.volta matrices.warp matrices.warpgroup mbarriers packing
    register_pool shifts special synchronisation tensor_memory.cells tensor_memory.copies
    tensor_memory.multiplies tensor_memory.transfers textures transcendentals transfers"""
for _family in _FAMILIES.split():
    import_module(f"{__package__}.instructions.{_family}")

_WAYS_OUT = ("EXIT", "KILL", "BPT", "RET", "BRX", "BRXU", "JMX", "JMXU")


@dataclass(frozen=True)
class Code:
    slots: Array
    rules: Array
    lists: Array
    ops: Array  # as if the literals lay right behind the scratch rows
    literals: Array
    register_rows: int  # of each warp
    refusals: dict[int, str]  # by slot
    caveats: dict[int, str]  # by micro-operation
    uses_tensor_memory: bool
    has_pairs: bool
    skips_products: bool

    def ops_at(self, first_literal_row: int) -> Array:
        ops = as_array(zeros(MicroOp, len(self.ops)))
        ops[:] = self.ops
        for name in "abc":
            ops[name][~ops[name] >= SCRATCH_ROWS] -= first_literal_row - SCRATCH_ROWS
        rows = np.stack([ops[name] for name in "dabc"], axis=1)
        ops["rows"], ops["own_masks"] = np.where(rows < 0, ~rows, rows), np.where(rows < 0, 0, -1)
        return ops


@Handler
def _stop(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    warp.fault = op.mode


def decode_instruction(build: Builder) -> None:
    instruction = build.instruction
    specific = ".".join((instruction.opcode, *instruction.modifiers[:1]))
    decoder = DECODERS.get(specific, DECODERS.get(instruction.opcode))
    if decoder is None:
        raise UnsupportedError(
            f"the emulator lacks {instruction.opcode}; build the kernel without it, or run a recorded trace"
        )
    try:
        decoder(build)
        check_suffixes(instruction)
        if build.unread_modifiers:
            raise FormError(f"its modifier .{min(build.unread_modifiers)} is unfamiliar")
    except (FormError, ValueError, IndexError, StopIteration, OverflowError) as error:
        # Too few or too many operands fail in unpacking, with Python's own words.
        detail = error if isinstance(error, FormError) else "its operands or modifiers are unfamiliar"
        raise UnsupportedError(
            f"the emulator lacks this form of {instruction.opcode}: {detail}; check it against nvdisasm's "
            "output"
        ) from None


def _endless_loops(instructions: Sequence[Instruction]) -> set[int]:
    """Find the backward branches from which no path leads to an end."""
    edges = cfg.successors(instructions)
    ends = [index for index, each in enumerate(instructions) if each.opcode in _WAYS_OUT or not edges[index]]
    if instructions[-1].opcode != "BRA" or instructions[-1].guard:
        ends.append(len(edges) - 1)  # running off the end is a fault of its own
    can_end = cfg.reachable(cfg.predecessors(edges), ends)
    return {index for index, targets in enumerate(edges) if index not in can_end and min(targets) <= index}


def _stand_in(build: Builder, outline: Outline, index: int) -> int:
    """Give the guard of what is emitted."""
    if index in outline.located:
        only_locate(build)
        return predicate_number(build.instruction.guard)
    skip_to(build, build.environment.kernel.instructions[outline.skips[index]].pc // INSTRUCTION_BYTES + 1)
    return TRUE


def decode(
    environment: Environment,
    orders: Mapping[int, Order] | None = None,
    stops: Container[int] = (),
    skipping: Skipping | None = None,
    outline: Outline | None = None,
) -> Code:
    """With `orders` the code is for a timed pass. An untimed one ends at the instructions in `stops`.

    With `skipping` the asynchronous multiplies are not computed, and with an `outline` little is, so then the
    pass must be a trial.
    """
    if not (CHECKS_BOUNDS or _stop.is_built):  # a first run, so spare later kernels the wait for their own
        compile_handlers()
    kernel = environment.kernel
    assembly = Assembly(environment)
    assembly.skips_products = skipping is not None
    first = Builder(assembly, kernel.instructions[0])
    first.emit(_stop, mode=Fault.REFUSED)
    first.emit(_stop, mode=Fault.NEEDS_TIME)
    # Slots that no instruction fills, the one past the end among them, lead to that first refusal.
    slots = np.array([(0, 0, 1, TRUE, False, 0, 0)] * (environment.slots + 1), Slot.dtype)
    rules = RuleBook(ordering_of(kernel), assembly, len(slots), is_timed=orders is not None)
    refusals, steering, global_accesses = {}, set[int](), {}
    endless = _endless_loops(kernel.instructions)
    last_slot, unset_constants = -1, ConstantWatch(environment)
    for index, instruction in enumerate(kernel.instructions):
        slot, rest = divmod(instruction.pc, INSTRUCTION_BYTES)
        if rest or not last_slot < slot < environment.slots:
            raise InputError(
                f"{kernel.origin}: {kernel.name}: pc {instruction.pc:#06x}: instructions are not 16 bytes "
                "apart; only code for sm_70 and later can be run"
            )
        first_op, last_slot = len(assembly.ops), slot
        build = Builder(assembly, instruction, (orders or {}).get(index, Order.AHEAD))
        if outline and index not in outline.computed:
            if index in outline.places:
                place = kernel.instructions[outline.places[index]].pc // INSTRUCTION_BYTES
                guard = _stand_in(build, outline, index)
                slots[place] = (index, first_op, len(assembly.ops), guard, False, 0, 0)
                steering.add(place)
            continue
        slot += outline.places[index] - index if outline else 0
        if skipping:
            steers, taints = index in skipping.steering_loads, index in skipping.tainted_stores
            build.guard_access = partial(guard_access, build, steers, taints)
        try:
            if index in endless:
                raise UnsupportedError("endless loop: no path leads from it to an EXIT; give the loop an end")
            decode_instruction(build)
            unset_constants.add_to(build)
            span = (1, 2) if index in stops else (first_op, build.first_deferred_op or len(assembly.ops))
            rules.add(slot, index, build)
        except UnsupportedError as error:
            refusals[slot], span = str(error), (0, 1)
        has_rule = rules.concerns(slot) or is_clock(instruction)
        slots[slot] = (index, *span, predicate_number(instruction.guard), has_rule, 0, 0)
        steering |= {slot} if build.steers else set()
        global_accesses[slot] = build.global_accesses
    literals = np.concatenate([np.zeros((0, WARP_LANES), np.uint32), *assembly.literals])
    register_rows = sum(assembly.registers.values())
    ops = assembly.finished_ops()
    find_stretches(slots, ops, steering, global_accesses)
    return Code(
        slots,
        *rules.finish(),
        ops,
        literals,
        register_rows,
        refusals,
        assembly.caveats,
        assembly.uses_tensor_memory,
        assembly.has_pairs,
        assembly.skips_products,
    )

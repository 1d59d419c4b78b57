"""From the analyses of a kernel to a `Rule` for each slot."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from cyclestack.base.jit import NONE, Array
from cyclestack.isa.analysis.ordering import Order, Ordering, ends_later, is_mbarrier, runs_past_barrier
from cyclestack.isa.analysis.slices import register_ids
from cyclestack.isa.code.opcode_classes import Pipe, Role
from cyclestack.isa.code.operands import RegisterFile
from cyclestack.traces.emulator.core.builder import UNIFORM_ROWS, Assembly, Builder, literal_of
from cyclestack.traces.emulator.core.state import FIRST_UNIFORM_PREDICATE, READS_CLOCK, READS_MEMORY, Rule

_FENCES = ("MEMBAR", "FENCE", "CCTL")
_BULK_ROLES = (Role.BULK_COPY, Role.WARPGROUP_MMA, Role.TENSOR_WORK)  # their steps list no addresses
_FIELDS = Rule.dtype.names or ()


class RuleBook:
    def __init__(self, ordering: Ordering, assembly: Assembly, slots: int, is_timed: bool) -> None:
        self._ordering, self._assembly, self._is_timed = ordering, assembly, is_timed
        self._rules: list[dict[str, int]] = [{} for _ in range(slots)]
        self._lists: list[int] = []
        self._branches: dict[int, int] = {}  # positions by slot

    def add(self, slot: int, position: int, build: Builder) -> None:
        """Call when an instruction has been decoded."""
        flow, rule = self._ordering.flow, self._rules[slot]
        rule["passes_barrier"] = runs_past_barrier(build.instruction)
        if flow.classes[position].pipe is Pipe.CBU:
            self._branches[slot] = position
        if build.opcode == "WARPGROUP" and "DEPBAR" in build.instruction.modifiers:
            rule["awaited_group"] = 1 + literal_of(build.values[-1])
        if not self._is_timed:
            return
        rule["is_fence"] = build.opcode in _FENCES or build.calls_driver
        rule["first_register"], rule["end_written"] = self._list(register_ids(flow.written[position]))
        _, rule["end_register"] = self._list(register_ids(flow.read[position]))
        rule["is_bulk"] = flow.classes[position].role in _BULK_ROLES
        if build.order is Order.AT_ISSUE:
            rule["order"] = build.order
        elif build.first_deferred_op is not None:
            rule["order"], rule["end_deferred_op"] = build.order, len(self._assembly.ops)
            rule["writes"] = flow.classes[position].role is not Role.LOAD and not build.has("PHASECHK")
            is_signal = is_mbarrier(build.instruction) or ends_later(build.instruction)
            rule["writes_data"] = rule["writes"] and not is_signal
            rule["first_staged"], rule["end_staged"] = self._list(build.staged_rows)

    def concerns(self, slot: int) -> bool:
        """Say whether it may hold up a warp that is at no barrier and awaits no result."""
        return any(map(self._rules[slot].get, ("order", "is_bulk", "awaited_group")))

    def finish(self) -> tuple[Array, Array]:
        """Give the rules and their lists, once all instructions have been decoded."""
        self._describe_branches()
        rules = np.array([tuple(rule.get(name, 0) for name in _FIELDS) for rule in self._rules], Rule.dtype)
        return rules, self._assembly.placed(np.array(self._lists, np.int64))

    def _list(self, numbers: Iterable[int]) -> tuple[int, int]:
        first = len(self._lists)
        self._lists += numbers
        return first, len(self._lists)

    def _describe_branches(self) -> None:
        ordering, counts = self._ordering, self._assembly.registers
        loops = defaultdict(list)
        for loop in ordering.loops:
            loops[loop.latch].append(loop)
        for slot, position in self._branches.items():
            rule = self._rules[slot]
            if not (ordering.deciding and ordering.flow.is_complete):
                rule["end_deciding"], rule["loop_reads"] = NONE, READS_MEMORY
            else:
                live = ordering.deciding.live.get(position, 0)
                rule["first_deciding"], rule["end_deciding"] = self._list(
                    number + first_row
                    for file, first_row in ((RegisterFile.GENERAL, 0), (RegisterFile.UNIFORM, UNIFORM_ROWS))
                    for number in register_ids(live, file)
                    if number < counts[file]
                )
                uniform = register_ids(live, RegisterFile.UNIFORM_PREDICATE)
                predicates = register_ids(live, RegisterFile.PREDICATE) + [
                    FIRST_UNIFORM_PREDICATE + n for n in uniform
                ]
                rule["deciding_predicates"] = sum(1 << number for number in predicates)
            for loop in loops[position]:
                reads = READS_MEMORY * loop.reads_memory | READS_CLOCK * loop.reads_clock
                rule["loop_reads"] = rule.get("loop_reads", 0) | reads
                rule["polls"] = rule.get("polls", 0) | bool(loop.polls)

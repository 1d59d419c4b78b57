"""What decides when each loop ends: its own registers, memory that others may change, or a clock."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from cyclestack.isa.analysis.dataflow import address_reads
from cyclestack.isa.analysis.reconvergence import regions
from cyclestack.isa.analysis.slices import Flow, register_set
from cyclestack.isa.code.opcode_classes import Role, Space
from cyclestack.isa.code.operands import Name
from cyclestack.isa.code.program import Instruction

_WRITES = (Role.STORE, Role.ATOMIC, Role.REDUCTION, Role.ASYNC_COPY, Role.BULK_COPY)
_SEEN_BY_OTHERS = (Space.GLOBAL, Space.SHARED, Space.GENERIC)


@dataclass(frozen=True)
class Loop:
    latch: int  # the position of its backward jump
    reads_memory: bool  # to choose its path
    reads_clock: bool  # to choose whether it ends, writes or votes
    polls: frozenset[int]  # the reads with which it may be waiting for another thread
    spin: tuple[int, ...]  # its instructions, if it does nothing but watch a flag
    retried: tuple[int, ...]  # the same, for a flag or for mbarriers


def is_clock(instruction: Instruction) -> bool:
    names = (each.text.upper() for each in instruction.operands if isinstance(each, Name))
    return any(name.startswith(("SR_CLOCK", "SR_GLOBALTIMER")) for name in names)


def is_claim(instruction: Instruction) -> bool:
    """Whether it takes registers or tensor memory from a pool, or gives them back."""
    return instruction.opcode in ("USETMAXREG", "UTCATOMSWS")


def find_loops(flow: Flow, deciding: Container[int]) -> list[Loop]:
    """`deciding` is the slice of all the kernel's decisions."""
    loops, clocks = [], {i for i, each in enumerate(flow.code) if is_clock(each)}
    for latch, body in loop_bodies(flow):
        positions = [position for number in body for position in flow.blocks[number].instructions]
        inputs = [position for position in positions if position in deciding]
        loads = [i for i in inputs if flow.classes[i].space not in (Space.NONE, Space.CONSTANT)]
        asks_others = any(flow.code[i].opcode == "B2R" or is_claim(flow.code[i]) for i in inputs)
        timed = not clocks.isdisjoint(positions) and _acts_on_a_clock(flow, body, positions)
        polls = _polls(flow, positions, loads)
        spin = tuple(positions) if polls and _only_watches(flow, sorted(positions), polls) else ()
        retried = tuple(positions) if _only_tests_phases(flow, positions) else spin
        loops.append(Loop(latch, bool(loads) or asks_others, timed, polls, spin, retried))
    return loops


def has_backward_jump(flow: Flow) -> bool:
    """The jump to itself that pads the end of a kernel does not count."""
    return any(
        target <= number
        for number, block in enumerate(flow.blocks)
        for target in block.successors
        if len(block.instructions) > 1 or block.successors != (number,)
    )


def loop_bodies(flow: Flow) -> Iterator[tuple[int, set[int]]]:
    """Give each backward jump with the blocks on the paths from its target to it."""
    blocks = flow.blocks
    for number, block in enumerate(blocks):
        for head in (target for target in block.successors if target <= number):
            leading, frontier = {head, number}, [number] * (number != head)
            while frontier:
                fresh = set(blocks[frontier.pop()].predecessors) - leading
                leading |= fresh
                frontier += fresh
            body, frontier = {head}, [head]
            while frontier:
                fresh = leading.intersection(blocks[frontier.pop()].successors) - body
                body |= fresh
                frontier += fresh
            if number in body:
                yield block.instructions[-1], body


def _polls(flow: Flow, positions: Sequence[int], loads: Sequence[int]) -> frozenset[int]:
    """A volatile load of shared memory looks like any other, but the compiler puts a YIELD in its loop."""
    loads = [i for i in loads if flow.classes[i].space in _SEEN_BY_OTHERS]
    if not loads or any(flow.code[i].opcode in ("YIELD", "NANOSLEEP") for i in positions):
        return frozenset(loads)
    changed = reduce(int.__or__, (flow.written[i] for i in positions))
    only_reads = not any(flow.classes[i].role in (*_WRITES, Role.BARRIER) for i in positions)

    def polls(position: int) -> bool:
        is_strong = flow.classes[position].role is Role.ATOMIC or "STRONG" in flow.code[position].modifiers
        # A compiler would have taken a plain load of one address out of a loop that changes nothing.
        return (is_strong or only_reads) and not flow.read[position] & changed

    return frozenset(filter(polls, loads))


def _only_watches(flow: Flow, positions: Sequence[int], polls: Container[int]) -> bool:
    """Whether every turn makes the same accesses, all of them polls. An mbarrier's wait blocks instead."""
    varying = reduce(int.__or__, (flow.written[i] for i in positions))
    for position in positions:
        instruction, kind = flow.code[position], flow.classes[position]
        if kind.role is Role.BARRIER or instruction.opcode in ("SYNCS", "CALL"):
            return False
        is_access = kind.space not in (Space.NONE, Space.CONSTANT) and kind.role in (Role.LOAD, *_WRITES)
        operands = register_set(address_reads(instruction)) if kind.role is Role.LOAD else flow.read[position]
        if is_access and (position not in polls or operands & varying):
            return False
        if is_access or is_clock(instruction) or flow.read[position] & varying:
            varying |= flow.written[position]
        elif not instruction.guard:
            varying &= ~flow.written[position]
    return True


def _only_tests_phases(flow: Flow, positions: Sequence[int]) -> bool:
    accesses = [i for i in positions if flow.classes[i].space not in (Space.NONE, Space.CONSTANT)]
    return bool(accesses) and all("PHASECHK" in flow.code[i].modifiers for i in accesses)


def acts_on_a_clock(flow: Flow) -> bool:
    """Whether a clock may decide anything that the kernel writes."""
    return not flow.is_complete or _acts_on_a_clock(flow, set(range(len(flow.blocks))), range(len(flow.code)))


def _acts_on_a_clock(flow: Flow, body: set[int], positions: Sequence[int]) -> bool:
    """A back-off reads a clock too, but only to choose how long to sleep."""
    blocks = flow.blocks
    roots = {
        i: flow.read[i]
        for i in positions
        if flow.classes[i].role in (*_WRITES, Role.EXIT, Role.BARRIER)
        or flow.code[i].opcode in ("BPT", "CALL")
    }
    sides = {number: region.blocks for number, region in regions(blocks).items() if number in body}
    needed = {blocks[number].instructions[-1] for number in body if set(blocks[number].successors) - body}
    while True:
        roots |= {i: flow.read[i] for i in needed}
        found = flow.slice(roots, body).positions
        touched = {flow.block_of[i] for i in (*found, *roots)}
        needed = {blocks[n].instructions[-1] for n, side in sides.items() if side & touched} - roots.keys()
        if not needed:
            return any(is_clock(flow.code[i]) for i in found)

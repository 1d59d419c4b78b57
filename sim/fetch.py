"""Instruction and constant caches. Both first levels fill from one cache per SM."""

from cyclestack.isa.program import INSTRUCTION_BYTES
from cyclestack.isa.sizes import LINE_BYTES
from cyclestack.sim.causes import CONST_MISS, ICACHE_MISS
from cyclestack.sim.events import CONSTANT_MISSES, INSTRUCTION_MISSES
from cyclestack.sim.ledger import emit_early
from cyclestack.traces.jit import Record, compiled

INSTRUCTIONS_PER_LINE = LINE_BYTES // INSTRUCTION_BYTES


@compiled
def fetch_instruction(machine: Record, sm: Record, scheduler: Record, instruction: int, now: int) -> int:
    """Give the cycle at which the instruction's line is in the scheduler's L0."""
    hardware = machine.hardware
    if hardware.ideal & ICACHE_MISS:
        return now
    first = instruction // INSTRUCTIONS_PER_LINE
    # A stream prefetcher keeps the next few lines coming.
    last = min(first + hardware.prefetch_lines, (machine.instructions - 1) // INSTRUCTIONS_PER_LINE)
    for line in range(first, last + 1):
        entry = scheduler.l0[line if line < hardware.l0_lines else line % hardware.l0_lines]
        if entry.tag != line + 1:
            behind = sm.fetched[line % hardware.fetch_lines]
            if behind.tag != line + 1:
                behind.tag, behind.ready = line + 1, now + hardware.instruction_miss
                emit_early(machine, INSTRUCTION_MISSES, sm.index, instruction, now, 1)
            entry.tag, entry.ready = line + 1, max(behind.ready, now) + hardware.fetch_latency
    return int(scheduler.l0[first % hardware.l0_lines].ready)


@compiled
def fetch_constant(machine: Record, sm: Record, line: int, instruction: int, now: int) -> int:
    """Give the cycle at which a line of a constant bank is in the SM's constant cache."""
    hardware = machine.hardware
    if hardware.ideal & CONST_MISS:
        return now
    skew = 7 * (line >> 10)  # keeps the starts of the banks out of each other's way
    entry = sm.constants[(line + skew) % hardware.constant_lines]
    if entry.tag != line + 1:
        # Code fills the shared cache from the bottom and constants from the top, four lines at a time.
        group = (line >> 2) + 1
        behind = sm.fetched[hardware.fetch_lines - 1 - (group + skew) % hardware.fetch_lines]
        if behind.tag != -group:
            behind.tag, behind.ready = -group, now + hardware.constant_miss
        entry.tag, entry.ready = line + 1, max(behind.ready, now) + 2 * hardware.fetch_latency
        emit_early(machine, CONSTANT_MISSES, sm.index, instruction, now, 1)
    return int(entry.ready)

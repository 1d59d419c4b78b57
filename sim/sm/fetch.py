"""Instruction and constant caches. Both first levels fill from one cache per SM."""

import numpy as np

from cyclestack.base.jit import (
    Array,
    Link,
    Record,
    Span,
    Storage,
    Table,
    compiled,
    follow,
    inlined,
    table,
    view,
)
from cyclestack.base.jit.language.intrinsics import remainder
from cyclestack.isa.code.program import INSTRUCTION_BYTES
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.gpu import MAX_SCHEDULERS, Gpu
from cyclestack.sim.feed.loading import CONSTANT_LINE_BYTES
from cyclestack.sim.ledger.causes import CONST_MISS, ICACHE_MISS
from cyclestack.sim.ledger.event_log import EventLog, emit_early
from cyclestack.sim.ledger.events import CONSTANT_MISSES, INSTRUCTION_MISSES

INSTRUCTIONS_PER_LINE = LINE_BYTES // INSTRUCTION_BYTES


class FetchLine(Record):
    tag: int
    ready: int
    checked: int  # in L0, the number of fills at which the lines behind this one were last seen to be there


class FetchTiming(Record):
    schedulers: int
    l0_lines: int
    prefetch_lines: int
    launch_lines: int
    latency_cycles: int
    instruction_miss_cycles: int
    constant_miss_cycles: int
    constant_fill_cycles: int
    constant_fill_lines: int
    ideal: int  # events of a signature that never happen


class FetchCaches(Record):
    timing: Link[FetchTiming]
    events: Link[EventLog]
    sm: int
    l0: Span[FetchLine]  # each line for every scheduler in turn
    constants: Span[FetchLine]
    behind: Span[FetchLine]
    l0_fills: Table[int] = table(MAX_SCHEDULERS)


def set_up_fetch(caches: Array, gpu: Gpu, ideal: int, storage: Storage) -> None:
    """`caches` has those of every SM."""
    spec, timings = gpu.fetch, storage.allocate_shared(caches["timing"])
    timing: FetchTiming = timings[0]
    timing.schedulers, timing.l0_lines, timing.ideal = gpu.sm.schedulers, spec.l0_bytes // LINE_BYTES, ideal
    timing.prefetch_lines = min(spec.prefetch_lines, timing.l0_lines - 1)
    timing.launch_lines = min(spec.launch_prefetch_bytes, spec.l1_bytes) // LINE_BYTES
    timing.latency_cycles = spec.l1_latency_cycles
    timing.instruction_miss_cycles = spec.instruction_miss_cycles
    timing.constant_miss_cycles = spec.constant_miss_cycles
    timing.constant_fill_cycles = spec.constant_fill_trips * spec.l1_latency_cycles
    timing.constant_fill_lines = spec.constant_fill_bytes // CONSTANT_LINE_BYTES
    caches["sm"] = np.arange(len(caches))
    storage.allocate_each(caches["l0"], timing.l0_lines * timing.schedulers)
    storage.allocate_each(caches["constants"], spec.constant_bytes // CONSTANT_LINE_BYTES)
    storage.allocate_each(caches["behind"], spec.l1_bytes // LINE_BYTES)


@compiled
def prefetch_code(caches: FetchCaches, first: int, last: int) -> None:
    """The start of a kernel is fetched while its launch is being set up."""
    first_line = first // INSTRUCTIONS_PER_LINE
    stop = min(last // INSTRUCTIONS_PER_LINE + 1, first_line + follow(caches.timing).launch_lines)
    for line in range(first_line, stop):
        behind = view(caches.behind)[line % caches.behind.length]
        behind.tag, behind.ready = line + 1, 0


@inlined
def fetch_instruction(caches: FetchCaches, scheduler: int, instruction: int, last: int, now: int) -> int:
    """Give the cycle at which the instruction's line is in the scheduler's L0. The kernel ends at `last`."""
    if follow(caches.timing).ideal & ICACHE_MISS:
        return now
    line = instruction // INSTRUCTIONS_PER_LINE
    entry = _l0_entry(caches, scheduler, line)
    if entry.tag != line + 1 or entry.checked != caches.l0_fills[scheduler]:
        _fill_l0(caches, scheduler, instruction, last, now)
        entry.checked = caches.l0_fills[scheduler]
    return entry.ready


@inlined
def _l0_entry(caches: FetchCaches, scheduler: int, line: int) -> FetchLine:
    timing = follow(caches.timing)
    place = line if line < timing.l0_lines else remainder(line, timing.l0_lines)
    return view(caches.l0)[place * timing.schedulers + scheduler]


@compiled
def _fill_l0(caches: FetchCaches, scheduler: int, instruction: int, last: int, now: int) -> None:
    """A stream prefetcher keeps the next few lines coming."""
    timing, first = follow(caches.timing), instruction // INSTRUCTIONS_PER_LINE
    for line in range(first, min(first + timing.prefetch_lines, last // INSTRUCTIONS_PER_LINE) + 1):
        entry = _l0_entry(caches, scheduler, line)
        if entry.tag != line + 1:
            behind = view(caches.behind)[line % caches.behind.length]
            if behind.tag != line + 1:
                behind.tag, behind.ready = line + 1, now + timing.instruction_miss_cycles
                emit_early(caches.events, INSTRUCTION_MISSES, caches.sm, instruction, now, 1)
            entry.tag, entry.ready = line + 1, max(behind.ready, now) + timing.latency_cycles
            caches.l0_fills[scheduler] += 1


@inlined
def fetch_constant(caches: FetchCaches, line: int, instruction: int, now: int) -> int:
    """Give the cycle at which a line of a constant bank is in the SM's constant cache."""
    timing = follow(caches.timing)
    if timing.ideal & CONST_MISS:
        return now
    skew = 7 * (line >> 10)  # keeps the starts of the banks out of each other's way
    entry = view(caches.constants)[remainder(line + skew, caches.constants.length)]
    if entry.tag != line + 1:
        # Code fills the shared cache from the bottom, and constants from the top.
        group, lines = line // timing.constant_fill_lines + 1, caches.behind.length
        behind = view(caches.behind)[lines - 1 - (group + skew) % lines]
        if behind.tag != -group:
            behind.tag, behind.ready = -group, now + timing.constant_miss_cycles
        entry.tag, entry.ready = line + 1, max(behind.ready, now) + timing.constant_fill_cycles
        emit_early(caches.events, CONSTANT_MISSES, caches.sm, instruction, now, 1)
    return entry.ready

"""Per-instruction counts, with the meanings of Nsight Compute's source page."""

from collections.abc import Callable, Iterator

import numpy as np

from cyclestack.base.jit import Array, Grid, Record, Table, entry_point, inlined, zeros
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.traces.coalescing import Access, describe_accesses
from cyclestack.traces.patterns import Patterns, find_footprint
from cyclestack.traces.trace import DIVERGED, Chunk, Step, Trace, TraceReader


class Counts(Record):
    executed: int
    thread_executed: int
    predicated_on: int
    divergent_branches: int
    global_sectors: int
    shared_wavefronts: int


COUNT_NAMES = Counts.dtype.names or ()
CHUNK_STEPS = 1 << 15  # small enough for a chunk to stay in the host's cache
SLICE_STEPS = 512


def count_launch(trace: Trace, blocks: Array, listener: Callable[[Chunk], None] | None = None) -> Array:
    """Run `blocks` to their end, and give Counts for each static instruction."""
    counts = np.zeros(len(trace.kernel.instructions), Counts.dtype)
    accesses = describe_accesses(trace.kernel)
    patterns = zeros(Patterns)
    with trace.open() as reader:
        for chunk in read_to_end(reader, blocks, trace.shape.warps_per_block):
            count_chunk(counts, accesses, patterns, chunk.steps, chunk.addresses)
            if listener:
                listener(chunk)
    return counts


def read_to_end(reader: TraceReader, blocks: Array | range, warps_per_block: int) -> Iterator[Chunk]:
    """Read whole blocks in order, as many at once as keep a chunk near CHUNK_STEPS."""
    unfinished = np.zeros(0, np.int64)
    started, batch = 0, 1
    while started < len(blocks) or len(unfinished):
        fresh = blocks[started : started + max(batch - len(unfinished), 0)]
        started += len(fresh)
        asked = np.concatenate([unfinished, np.array(fresh, np.int64)])
        chunk = reader.read(asked, max(SLICE_STEPS, CHUNK_STEPS // (len(asked) * warps_per_block)))
        unfinished = asked[~chunk.finished]
        batch = min(max(CHUNK_STEPS * len(asked) // max(len(chunk.steps), 1), 1), 2 * batch)
        yield chunk


@entry_point
def count_chunk(
    counts: Table[Counts],
    accesses: Table[Access],
    patterns: Table[Patterns],
    steps: Table[Step],
    addresses: Grid[int],
) -> None:
    for step in steps:
        count_step(counts[step.instruction], accesses[step.instruction], patterns[0], step, addresses)


@inlined
def count_step(counts: Counts, access: Access, patterns: Patterns, step: Step, addresses: Grid[int]) -> None:
    """Count one step, and leave its footprint behind if it has addresses."""
    counts.executed += 1
    counts.thread_executed += count_bits(int(step.active))
    counts.predicated_on += count_bits(int(step.enabled))
    counts.divergent_branches += int(step.marks & DIVERGED != 0)
    if step.address_row >= 0:
        find_footprint(patterns, access, step, addresses)
        counts.global_sectors += patterns.footprint.global_sectors
        counts.shared_wavefronts += patterns.footprint.shared_wavefronts

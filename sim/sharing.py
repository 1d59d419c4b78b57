"""How much data the blocks of a launch share, which a few simulated SMs cannot see for themselves.

The beginning of every block of two real waves is run, and the sectors that each instruction is the first
to touch are counted: once over all blocks, and once over those of the simulated SMs alone.
"""

from dataclasses import dataclass

import numpy as np

from cyclestack.isa.opcode_classes import Role
from cyclestack.sim.cache import scramble
from cyclestack.sim.census import Census
from cyclestack.sim.machine import lazy_zeros
from cyclestack.sim.plan import Sharing
from cyclestack.sim.records import TICKS
from cyclestack.traces.coalescing import FOOTPRINT, SECTOR_BYTES, coalesce, count_bits, describe_accesses
from cyclestack.traces.counts import CHUNK_STEPS, COUNT_NAMES
from cyclestack.traces.jit import Array, Record, compiled, entry_point
from cyclestack.traces.trace import Trace

_PROBE_STEPS = 5_000_000
_MOST_STEPS_PER_WARP = 2048
_TABLE_SLOTS = 1 << 21  # lines remembered; a collision makes one look new
_ALL, _TIMED, _TOUCHED = range(3)


@dataclass(frozen=True)
class Reuse:
    """Sectors per block that each instruction is the first to touch: [wave, all or timed, instruction]."""

    new_sectors: Array
    wave_bytes: float  # distinct, in one wave of whole blocks
    capacity: float  # the timed blocks' part of that

    def sharing(self, waves: float, l2_bytes: float) -> Sharing:
        first, later = self.new_sectors[0], self.new_sectors[-1 if self.wave_bytes < l2_bytes else 0]
        whole, timed = first + max(waves - 1, 0) * later
        fetched = 1 - np.divide(whole, timed, out=np.ones_like(whole), where=timed > 0)
        contention = np.divide(first[_TIMED], first[_ALL], out=np.ones_like(whole), where=first[_ALL] > 0)
        return Sharing(np.round(fetched.clip(0, 1) * TICKS), np.round(contention.clip(1, None) * TICKS))


def probe_reuse(trace: Trace, census: Census, waves: list[Array], timed: list[Array]) -> Reuse:
    """`waves` holds the blocks of one or two consecutive waves, and `timed` says which of them are timed."""
    reader, accesses, footprint = trace.open(), describe_accesses(trace.kernel), np.zeros(1, FOOTPRINT)
    tables = lazy_zeros(2 * _TABLE_SLOTS, np.dtype(np.int64)).reshape(2, -1)
    warps = trace.shape.warps_per_block
    steps_per_warp = min(max(_PROBE_STEPS // (warps * sum(map(len, waves))), 1), _MOST_STEPS_PER_WARP)
    batch = max(int(CHUNK_STEPS / min(steps_per_warp * warps, max(census.steps_per_block, 1))), 1)
    sectors = np.zeros((len(waves), 3, len(accesses)))
    for wave, (blocks, is_timed) in enumerate(zip(waves, timed, strict=True)):
        for first in range(0, len(blocks), batch):
            asked = blocks[first : first + batch]
            chunk = reader.read(asked, steps_per_warp)
            marks = is_timed[first + np.searchsorted(asked, chunk.segments["block"])]
            _tally(
                chunk.segments,
                marks,
                chunk.steps,
                chunk.addresses,
                accesses,
                footprint,
                tables,
                sectors[wave],
            )
            reader.drop(asked[~chunk.finished])
        sectors[wave] /= np.array([len(blocks), max(is_timed.sum(), 1), len(blocks)])[:, None]
    # The rest of a block is taken to bring new data at the rate of its beginning.
    whole_blocks, probed = census.per_block[:, COUNT_NAMES.index("global_sectors")], sectors[0, _TOUCHED]
    growth = np.divide(whole_blocks, probed, out=np.zeros_like(probed), where=probed > 0)
    all_sectors, timed_sectors = sectors[0, :_TOUCHED] @ growth + whole_blocks[probed == 0].sum()
    capacity = timed[0].mean() * (max(timed_sectors / all_sectors, 1) if all_sectors else 1)
    return Reuse(sectors[:, :_TOUCHED], all_sectors * len(waves[0]) * SECTOR_BYTES, min(capacity, 1.0))


@entry_point
def _tally(
    segments: Array,
    timed: Array,
    steps: Array,
    addresses: Array,
    accesses: Array,
    footprints: Array,
    tables: Array,
    sectors: Array,
) -> None:
    footprint = footprints[0]
    for number in range(len(segments)):
        segment = segments[number]
        for step in steps[segment.first_step : segment.first_step + segment.steps]:
            access = accesses[step.instruction]
            if step.address_row >= 0 and access.may_be_global:
                coalesce(footprint, access, step, addresses)
                if footprint.global_lanes:
                    sectors[_TOUCHED, step.instruction] += footprint.global_sectors
                    sectors[_ALL, step.instruction] += _count_new(tables[_ALL], footprint, access)
                    if timed[number]:
                        sectors[_TIMED, step.instruction] += _count_new(tables[_TIMED], footprint, access)


@compiled
def _count_new(table: Array, footprint: Record, access: Record) -> int:
    new = 0
    for i in range(footprint.line_count):
        line = footprint.lines[i]
        # Atomics wait for each other by the line.
        touched = 0xF if access.role == Role.ATOMIC or access.role == Role.REDUCTION else line.sectors
        slot = (line.number + scramble(line.number // _TABLE_SLOTS)) % _TABLE_SLOTS
        known = table[slot] & 0xF if table[slot] >> 4 == line.number else 0
        new += count_bits(touched & ~known)
        table[slot] = line.number << 4 | known | touched
    return new

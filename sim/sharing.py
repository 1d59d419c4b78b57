"""How much data the blocks of a launch share, which a few simulated SMs cannot see for themselves.

The beginning of every block of up to two real waves is run. Each sector that a block touches for the first
time is counted by how many blocks earlier it was last touched. From those distances and the size of L2
follows, for each instruction, the share of such sectors that other blocks have already fetched. The timed
blocks then get lines of their own, and that share of their misses is served without DRAM.
"""

from dataclasses import dataclass
from math import exp

import numpy as np

from cyclestack.isa.opcode_classes import Role
from cyclestack.sim.cache import scramble
from cyclestack.sim.census import Census
from cyclestack.sim.machine import lazy_zeros
from cyclestack.sim.records import TICKS
from cyclestack.traces.coalescing import (
    FOOTPRINT,
    SECTOR_BYTES,
    SECTORS_PER_LINE,
    coalesce,
    describe_accesses,
)
from cyclestack.traces.counts import CHUNK_STEPS
from cyclestack.traces.jit import Array, Record, compiled, entry_point
from cyclestack.traces.trace import Trace

_PROBE_STEPS = 5_000_000
_MOST_STEPS_PER_WARP = 2048
_TABLE_SLOTS = 1 << 22  # sectors remembered; a collision makes one look new
_BLOCK_BITS = 17
# Column d counts sectors last touched at most 2**d blocks earlier.
_DISTANCES = _BLOCK_BITS + 1
_COLD, _TOUCHED = _DISTANCES, _DISTANCES + 1
_WAVES_IN_STEP = 10  # blocks start together, and have drifted apart after about so many waves


@dataclass(frozen=True)
class Reuse:
    """Sectors per block, as [wave, instruction, column], scaled from the beginning to the whole block."""

    sectors: Array
    waves: float
    unreached_in_loops: Array

    def fetched_ticks(self, l2_bytes: float) -> Array:
        """For each instruction, the share of a block's first touches that L2 already holds, in 1 / TICKS."""
        first_wave, later = self.sectors[0, :, :_TOUCHED], self.sectors[-1, :, :_TOUCHED]
        # New sectors if L2 remembered 1, 2, 4, ... blocks. It remembers as many as their data fits.
        beyond = later[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]
        fitting = beyond.sum(axis=0) * 2.0 ** np.arange(_DISTANCES) * SECTOR_BYTES <= l2_bytes
        drifted = beyond[:, max(int(np.cumprod(fitting).sum()) - 1, 0)]
        # Blocks that run in step share within their wave however much they read.
        in_step = np.minimum(first_wave[:, _COLD], drifted)
        weight = exp(-self.waves / _WAVES_IN_STEP)
        later_waves = max(self.waves - 1, 0)
        new = first_wave[:, _COLD] + later_waves * (weight * in_step + (1 - weight) * drifted)
        touched = first_wave.sum(axis=1) + later_waves * later.sum(axis=1)
        own = np.divide(new, touched, out=np.ones_like(new), where=touched > 0)
        return np.asarray(np.round(TICKS * (1 - own)))

    def sharers(self) -> Array:
        """For each instruction, how many blocks of a wave touch each of its sectors."""
        touched, cold = self.sectors[0, :, :_TOUCHED].sum(axis=1), self.sectors[0, :, _COLD]
        return np.asarray(np.divide(touched, cold, out=np.ones_like(cold), where=cold > 0))

    def shared_fraction(self, fetched_ticks: Array) -> float:
        touched = self.sectors[-1, :, :_TOUCHED].sum(axis=1)
        return float(touched @ fetched_ticks / TICKS / max(touched.sum(), 1e-9))


def probe_reuse(trace: Trace, census: Census, first_block: int, wave_blocks: int) -> Reuse:
    total_blocks, warps = trace.shape.blocks, trace.shape.warps_per_block
    starts = range(first_block, min(first_block + 2 * wave_blocks, total_blocks), wave_blocks)
    waves = [np.arange(start, min(start + wave_blocks, total_blocks)) for start in starts]
    reader, accesses, footprint = trace.open(), describe_accesses(trace.kernel), np.zeros(1, FOOTPRINT)
    table = lazy_zeros(_TABLE_SLOTS, np.dtype(np.int64))
    steps_per_warp = min(max(_PROBE_STEPS // (warps * sum(map(len, waves))), 1), _MOST_STEPS_PER_WARP)
    batch = max(int(CHUNK_STEPS / min(steps_per_warp * warps, max(census.steps_per_block, 1))), 1)
    sectors = np.zeros((len(waves), len(accesses), _TOUCHED + 1))
    for blocks, counts in zip(waves, sectors, strict=True):
        for first in range(0, len(blocks), batch):
            asked = blocks[first : first + batch]
            chunk = reader.read(asked, steps_per_warp)
            _tally(
                chunk.segments, first_block, chunk.steps, chunk.addresses, accesses, footprint, table, counts
            )
            reader.drop(asked[~chunk.finished])
    # The rest of a block is taken to go on as it began.
    whole, probed = census.global_sectors, sectors[:, :, _TOUCHED]
    growth = np.divide(whole, probed, out=np.zeros_like(probed), where=probed > 0)
    return Reuse(
        sectors * growth[:, :, None], total_blocks / wave_blocks, (probed[0] == 0) & (census.executed > warps)
    )


@entry_point
def _tally(
    segments: Array,
    first_block: int,
    steps: Array,
    addresses: Array,
    accesses: Array,
    footprints: Array,
    table: Array,
    counts: Array,
) -> None:
    footprint = footprints[0]
    for segment in segments:
        for step in steps[segment.first_step : segment.first_step + segment.steps]:
            access = accesses[step.instruction]
            if step.address_row >= 0 and access.may_be_global:
                coalesce(footprint, access, step, addresses)
                if footprint.global_lanes:
                    counts[step.instruction, _TOUCHED] += footprint.global_sectors
                    _tally_lines(
                        table, footprint, access, segment.block - first_block, counts[step.instruction]
                    )


@compiled
def _tally_lines(table: Array, footprint: Record, access: Record, block: int, counts: Array) -> None:
    for i in range(footprint.line_count):
        line = footprint.lines[i]
        # Atomics wait for each other by the line.
        touched = 1 if Role.ATOMIC <= access.role <= Role.REDUCTION else line.sectors
        for part in range(SECTORS_PER_LINE):
            if touched >> part & 1:
                sector = (line.number * SECTORS_PER_LINE + part) & (1 << 45) - 1
                slot = (sector + scramble(sector // _TABLE_SLOTS)) % _TABLE_SLOTS
                distance = block - (table[slot] & (1 << _BLOCK_BITS) - 1)
                if table[slot] >> _BLOCK_BITS != sector:
                    counts[_COLD] += 1
                elif distance:
                    column = 0
                    while 1 << column < distance:
                        column += 1
                    counts[column] += 1
                table[slot] = sector << _BLOCK_BITS | block

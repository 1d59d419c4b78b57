"""How much data the blocks of a launch share, which a few simulated SMs cannot see for themselves.

The beginning of every block of up to two real waves is run. Each sector that a block touches for the first
time is counted by how many blocks earlier it was last touched. From those distances and the size of L2
follows, for each instruction, the share of such sectors that other blocks have already fetched. The timed
blocks then get lines of their own, and that share of their misses is served without DRAM. Where
another block has asked for the sector only just before, they still wait for it.
"""

from dataclasses import dataclass
from math import exp

import numpy as np

from cyclestack.isa.opcode_classes import Role
from cyclestack.sim.cache import scramble
from cyclestack.sim.census import Census
from cyclestack.sim.machine import lazy_zeros
from cyclestack.sim.records import MAX_WARPS_PER_BLOCK, TICKS
from cyclestack.traces.coalescing import (
    FOOTPRINT,
    SECTOR_BYTES,
    SECTORS_PER_LINE,
    coalesce,
    describe_accesses,
)
from cyclestack.traces.counts import CHUNK_STEPS
from cyclestack.traces.jit import Array, Record, compiled, entry_point, record
from cyclestack.traces.trace import Trace

_PROBE_STEPS = 5_000_000
_MOST_STEPS_PER_WARP = 2048
_TABLE_SLOTS = 1 << 22  # sectors remembered; a collision makes one look new
# Column d counts sectors last touched at most 2**d blocks earlier.
_DISTANCES = 18
# Sectors are followed if another block fetched them at the same point of its life, and then were led.
_COLD, _TOUCHED, _FOLLOWED, _LED, _ECHOED, _COLUMNS = range(_DISTANCES, _DISTANCES + 6)
_SAME_AGE_STEPS = 32
_LOADS = (Role.LOAD, Role.ASYNC_COPY)
_SECTOR = record(
    *((name, np.int32) for name in ("tag", "last_block", "last_instruction", "fetcher")),
    ("fetcher_age", np.int16),
    *((name, np.int8) for name in ("is_followed", "last_warp")),
)
_PLACE = record(
    *((name, np.int64) for name in ("first_block", "wave_blocks", "block", "warp", "instruction")),
    ("ages", np.int64, (MAX_WARPS_PER_BLOCK,)),
)
_WAVES_IN_STEP = 10  # blocks start together, and have drifted apart after about so many waves


@dataclass(frozen=True)
class Reuse:
    """Sectors per block, as [wave, instruction, column], scaled from the beginning to the whole block."""

    sectors: Array
    waves: float
    wave_blocks: int
    # Loads in loops that the probe did not reach are taken to share like those that it did.
    unreached_loads: Array

    @property
    def _lockstep(self) -> float:
        return exp(-self.waves / _WAVES_IN_STEP)

    def fetched_ticks(self, l2_bytes: float) -> Array:
        """For each instruction, the share of a block's first touches that L2 already holds, in 1 / TICKS."""
        first_wave, later = self.sectors[0, :, :_TOUCHED], self.sectors[-1, :, :_TOUCHED]
        # New sectors if L2 remembered 1, 2, 4, ... blocks. It remembers as many as their data fits.
        beyond = later[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]
        fitting = beyond.sum(axis=0) * 2.0 ** np.arange(_DISTANCES) * SECTOR_BYTES <= l2_bytes
        drifted = beyond[:, max(int(np.cumprod(fitting).sum()) - 1, 0)]
        # Blocks that run in step share within their wave however much they read.
        in_step = np.minimum(first_wave[:, _COLD], drifted)
        weight = self._lockstep
        later_waves = max(self.waves - 1, 0)
        new = first_wave[:, _COLD] + later_waves * (weight * in_step + (1 - weight) * drifted)
        touched = first_wave.sum(axis=1) + later_waves * later.sum(axis=1)
        own = np.divide(new, touched, out=np.ones_like(new), where=touched > 0)
        fetched = np.round(TICKS * (1 - own))
        return np.where(self.unreached_loads, round(TICKS * self.shared_fraction(fetched)), fetched)

    def packs(self) -> tuple[Array, Array]:
        """Give the share of first touches that blocks make in step, and how many do: [instruction, wave]."""
        sectors = self.sectors[[0, -1]].swapaxes(0, 1)
        sectors = np.where(self.unreached_loads[:, None, None], sectors.sum(axis=0), sectors)
        in_step, led = sectors[..., _FOLLOWED] + sectors[..., _LED], np.maximum(sectors[..., _LED], 1e-9)
        share = in_step / np.maximum(sectors[..., :_TOUCHED].sum(axis=2), 1e-9)
        return np.round(TICKS * share), np.round(np.clip(in_step / led, 2, self.wave_blocks))

    def pack_warps(self) -> Array:
        """For each instruction, how many warps of a block read each of its sectors."""
        sectors = np.where(self.unreached_loads[:, None], self.sectors[0].sum(axis=0), self.sectors[0])
        echoes = sectors[:, _ECHOED] / np.maximum(sectors[:, :_TOUCHED].sum(axis=1), 1e-9)
        return np.asarray(np.round(np.minimum(1 + echoes, MAX_WARPS_PER_BLOCK)))

    def sharers(self) -> Array:
        """For each instruction, how many blocks of a wave touch each of its sectors."""
        touched, cold = self.sectors[0, :, :_TOUCHED].sum(axis=1), self.sectors[0, :, _COLD]
        return np.asarray(np.divide(touched, cold, out=np.ones_like(cold), where=cold > 0))

    def shared_fraction(self, fetched_ticks: Array) -> float:
        touched = self.sectors[-1, :, :_TOUCHED].sum(axis=1)
        return float(touched @ fetched_ticks / TICKS / max(touched.sum(), 1e-9))


def probe_reuse(trace: Trace, census: Census, first_block: int, wave_blocks: int) -> Reuse:
    total_blocks = trace.shape.blocks
    starts = range(first_block, min(first_block + 2 * wave_blocks, total_blocks), wave_blocks)
    waves = [np.arange(start, min(start + wave_blocks, total_blocks)) for start in starts]
    warps, place = trace.shape.warps_per_block, np.zeros(1, _PLACE)
    place["first_block"], place["wave_blocks"], place["block"] = waves[0][0], wave_blocks, -1
    reader, accesses, footprint = trace.open(), describe_accesses(trace.kernel), np.zeros(1, FOOTPRINT)
    table = lazy_zeros(_TABLE_SLOTS, _SECTOR)
    steps_per_warp = min(max(_PROBE_STEPS // (warps * sum(map(len, waves))), 1), _MOST_STEPS_PER_WARP)
    batch = max(int(CHUNK_STEPS / min(steps_per_warp * warps, max(census.steps_per_block, 1))), 1)
    sectors = np.zeros((len(waves), len(accesses), _COLUMNS))
    for blocks, counts in zip(waves, sectors, strict=True):
        for first in range(0, len(blocks), batch):
            asked = blocks[first : first + batch]
            chunk = reader.read(asked, steps_per_warp)
            _tally(
                chunk.segments,
                place,
                chunk.steps,
                chunk.addresses,
                accesses,
                footprint,
                table,
                counts,
            )
            reader.drop(asked[~chunk.finished])
    # The rest of a block is taken to go on as it began.
    whole, probed = census.global_sectors, sectors[:, :, _TOUCHED]
    growth = np.divide(whole, probed, out=np.zeros_like(probed), where=probed > 0)
    unreached = (probed[0] == 0) & (census.executed > warps) & (whole > 0) & np.isin(accesses["role"], _LOADS)
    return Reuse(sectors * growth[:, :, None], trace.shape.blocks / wave_blocks, wave_blocks, unreached)


@entry_point
def _tally(
    segments: Array,
    places: Array,
    steps: Array,
    addresses: Array,
    accesses: Array,
    footprints: Array,
    table: Array,
    counts: Array,
) -> None:
    footprint, place = footprints[0], places[0]
    for segment in segments:
        if segment.block - place.first_block != place.block:
            place.block = segment.block - place.first_block
            for warp in range(len(place.ages)):
                place.ages[warp] = 0
        place.warp = segment.warp
        for step in steps[segment.first_step : segment.first_step + segment.steps]:
            place.ages[segment.warp] += 1
            place.instruction, access = step.instruction, accesses[step.instruction]
            if step.address_row >= 0 and access.may_be_global:
                coalesce(footprint, access, step, addresses)
                if footprint.global_lanes:
                    counts[step.instruction, _TOUCHED] += footprint.global_sectors
                    _tally_lines(
                        table, footprint, access, place, place.ages[segment.warp], counts[step.instruction]
                    )


@compiled
def _tally_lines(
    table: Array, footprint: Record, access: Record, place: Record, age: int, counts: Array
) -> None:
    for i in range(footprint.line_count):
        line = footprint.lines[i]
        # Atomics wait for each other by the line.
        touched = 1 if Role.ATOMIC <= access.role <= Role.REDUCTION else line.sectors
        for part in range(SECTORS_PER_LINE):
            if touched >> part & 1:
                sector = (line.number * SECTORS_PER_LINE + part) & (1 << 45) - 1
                tag = sector // _TABLE_SLOTS + 1
                _tally_sector(table[(sector + scramble(tag)) % _TABLE_SLOTS], tag, place, age, counts)


@compiled
def _tally_sector(sector: Record, tag: int, place: Record, age: int, counts: Array) -> None:
    block = place.block
    if sector.tag != tag:
        counts[_COLD] += 1
        sector.tag, sector.fetcher, sector.fetcher_age, sector.is_followed = tag, block, age, 0
    elif sector.last_block != block:
        counts[_column(block - sector.last_block)] += 1
        if abs(age - sector.fetcher_age) <= _SAME_AGE_STEPS and block - sector.fetcher < place.wave_blocks:
            counts[_FOLLOWED] += 1
            counts[_LED] += not sector.is_followed
            sector.is_followed = 1
    elif sector.last_warp != place.warp and sector.last_instruction == place.instruction:
        counts[_ECHOED] += 1
    sector.last_block, sector.last_warp, sector.last_instruction = block, place.warp, place.instruction


@compiled
def _column(distance: int) -> int:
    column = 0
    while 1 << column < distance and column < _DISTANCES - 1:
        column += 1
    return column

"""From a survey, which may have covered only some blocks or their beginnings, to the launch's traffic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from cyclestack.base.jit import Array
from cyclestack.isa.code.address_map import LOCAL_WINDOW, WINDOW_BYTES
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.gpu import Gpu
from cyclestack.sim.sampling.census import Census
from cyclestack.sim.sampling.footprints import (
    COLUMNS,
    DIRTIED,
    FETCHED,
    FIRST,
    MISSED,
    NEW_TO_WAVE,
    SPARED,
    TOUCHED,
)
from cyclestack.sim.sampling.survey import Survey, wave_blocks
from cyclestack.traces.coalescing import SECTOR_BYTES, describe_accesses
from cyclestack.traces.emulator.launching import EmulatedTrace
from cyclestack.traces.memory.device_memory import Buffer
from cyclestack.traces.trace import Trace

_LATER_MARKS = 32


@dataclass(frozen=True)
class Traffic:
    marks: Array  # numbers of blocks, from 0 to all
    sectors: Array  # sums up to each mark, as [mark, instruction, column of `footprints`]
    wave_blocks: int
    is_read: Array  # for each instruction
    load_groups: Array  # the same for loads that read the same lines in a block
    is_exact: bool  # L2 is too large for the order of accesses to matter, and none that is unseen can
    least_reads: float  # sectors that DRAM must deliver, or 0 if that is not known

    def between(self, start: float, stop: float) -> Array:
        """Give the sums over a stretch of blocks."""
        return np.asarray(self._up_to(stop) - self._up_to(start))

    def _up_to(self, blocks: float) -> Array:
        place = float(np.interp(blocks, self.marks, np.arange(len(self.marks))))
        before = min(int(place), len(self.marks) - 2)
        return np.asarray(
            self.sectors[before] + (place - before) * np.diff(self.sectors[before:][:2], axis=0)[0]
        )


def whole_traffic(trace: Trace, gpu: Gpu, census: Census, survey: Survey, whole_blocks: Survey) -> Traffic:
    """`whole_blocks` is the survey itself or, if that cut them off, one of a single block."""
    marks, blocks, wave = survey.marks, trace.shape.blocks, wave_blocks(trace, gpu)
    touched, whole = survey.sectors[-1, :, TOUCHED], census.global_sectors * marks[-1]
    # The rest of a block is taken to go on as it began, and so is the rest of the grid.
    sectors = survey.sectors * _per_touch(whole, survey)[:, None]
    if marks[-1] < blocks:
        half = min(np.searchsorted(marks, marks[-1] / 2), len(marks) - 2)
        rate = (sectors[-1] - sectors[half]) / (marks[-1] - marks[half])
        later = np.linspace(marks[-1], blocks, _LATER_MARKS + 1)[1:]
        sectors = np.concatenate([sectors, sectors[-1] + (later - marks[-1])[:, None, None] * rate])
        marks = np.concatenate([marks, later])
    is_read = np.isin(describe_accesses(trace.kernel)["role"], (Role.LOAD, Role.ASYNC_COPY))
    buffers, is_late = _buffers(trace, census, survey), (touched == 0) & (whole > 0)
    is_small, is_looped = _fit_together(buffers, gpu), census.executed > trace.shape.warps_per_block
    is_begun = is_read & (touched > 0) & (whole > 0)
    for loads, begun in _unreached_loads(is_begun, is_read & is_late, is_looped, buffers):
        per_sector = sectors[:, begun].sum(axis=1, keepdims=True) / whole[begun].sum()
        sectors[:, loads], is_late[loads] = per_sector * whole[loads, None], False
    first = (
        _per_touch(whole_blocks.sectors[-1, :, FIRST], whole_blocks)
        * census.global_sectors
        * blocks
        * is_late
    )
    sectors += (marks / blocks)[:, None, None] * _epilogue(first, is_read, buffers)
    if is_small and not survey.work:
        _read_once(sectors, buffers, gpu.l2.partitions)
    wave_sectors = np.diff(sectors[:, :, NEW_TO_WAVE].sum(axis=1)) / np.diff(marks) * min(wave, blocks)
    fits = wave_sectors.max() * SECTOR_BYTES <= gpu.l2.size_bytes / gpu.l2.partitions / 2
    uses_local_memory = (census.addresses & -WINDOW_BYTES == LOCAL_WINDOW).any()  # which no survey sees
    is_exact = bool((is_small or (survey.work and fits)) and not uses_local_memory and not gpu.ideal)
    knows_reads = (survey.has_whole_blocks or is_small) and not gpu.ideal
    least_reads = float((sectors[-1, :, FETCHED] - sectors[-1, :, SPARED]).sum()) if knows_reads else 0.0
    return Traffic(marks, sectors, wave, is_read, survey.load_groups, is_exact, least_reads)


def _unreached_loads(
    is_begun: Array, is_late: Array, is_looped: Array, buffers: dict[Buffer, list[int]]
) -> Iterator[tuple[Array, Array]]:
    """Pair the loads of loops beyond the survey with those whose traffic they are taken to repeat.

    These are the loads of the same buffer, which also tell an unrolled loop from an epilogue, or else all.
    """
    if is_begun.any():
        yield np.flatnonzero(is_late & is_looped), np.flatnonzero(is_begun)
    for users in map(np.array, buffers.values()):
        if is_begun[users].any():
            yield users[is_late[users]], users[is_begun[users]]


def _per_touch(sectors: Array, survey: Survey) -> Array:
    """Divide by the sectors that each instruction touched in the survey. Give 1 where it touched none."""
    touched = survey.sectors[-1, :, TOUCHED]
    return np.asarray(np.divide(sectors, touched, out=np.ones(len(touched)), where=touched > 0))


def _epilogue(first: Array, is_read: Array, buffers: dict[Buffer, list[int]]) -> Array:
    """What blocks first touch in it is taken to be their own, as far as its buffer is large enough."""
    sectors = np.zeros((len(first), COLUMNS))
    sectors[:, FIRST] = first
    for own, columns in ((first * is_read, [FETCHED, MISSED]), (first * ~is_read, [DIRTIED])):
        for buffer, users in buffers.items():
            own[users] *= min(buffer.size_bytes / SECTOR_BYTES / max(own[users].sum(), 1), 1)
        sectors[:, columns] = own[:, None]
    return sectors


def fits_in_l2(trace: Trace, gpu: Gpu, census: Census, survey: Survey) -> bool:
    """Say whether the buffers that a launch uses do, even with a copy in each partition."""
    return _fit_together(_buffers(trace, census, survey), gpu)


def _fit_together(buffers: Iterable[Buffer], gpu: Gpu) -> bool:
    return 0 < sum(each.size_bytes for each in buffers) <= gpu.l2.size_bytes / gpu.l2.partitions


def _buffers(trace: Trace, census: Census, survey: Survey) -> dict[Buffer, list[int]]:
    """Give the instructions that use each, or nothing if one uses several. A recorded trace knows of none."""
    if not isinstance(trace, EmulatedTrace):
        return {}
    users = defaultdict(list)
    for position in np.flatnonzero(census.global_sectors).tolist():
        lines = survey.extents[position]
        ends = lines * LINE_BYTES if lines[1] >= 0 else census.addresses[[position, position]]
        lowest, highest = (trace.memory.nearest(int(address)) for address in ends)
        if lowest is None or lowest is not highest:
            return {}
        users[lowest].append(position)
    return users


def _read_once(sectors: Array, buffers: dict[Buffer, list[int]], partitions: int) -> None:
    for buffer, users in buffers.items():
        for column, times in ((FETCHED, 1), (DIRTIED, 1), (MISSED, partitions)):
            moved_bytes = sectors[:, users, column].sum(axis=1, keepdims=True) * SECTOR_BYTES
            sectors[:, users, column] *= np.minimum(times * buffer.size_bytes / np.maximum(moved_bytes, 1), 1)
        sectors[:, users, SPARED] = 0

"""Recorded steps in temporary files, each linked to its warp's next, so any block can be read in slices."""

import tempfile
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyclestack.base.errors import InputError
from cyclestack.base.jit import (
    I8,
    I32,
    NONE,
    U32,
    Array,
    Grid,
    Record,
    Table,
    compiled,
    entry_point,
)
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.isa.code.program import Kernel
from cyclestack.traces.trace import WARP_LANES, Chunk, LaunchShape, Segment, Step

MAX_WARPS = 1 << 28
MAX_ADDRESS = (1 << 56) - 1
STEPS_PER_MAPPING = 1 << 18  # the files are mapped afresh after this many, which frees their pages


class Issue(Record):
    """A step on its way in. Its address rows follow those of the step before it."""

    block: int
    warp: I32
    instruction: I32
    active: U32
    enabled: U32
    marks: I8
    address_rows: I8


class StepLink(Record):
    instruction: I32
    active: U32
    enabled: U32
    marks: I8
    address_rows: I8
    word: int  # where its rows start: each is a base, and where its 32 offsets are
    next: int  # 0 after the warp's last step; link 0 is never used


class Ends(Record):
    first: int
    last: int


_PATTERN_SLOTS = 1 << 14
_ZEROS = memoryview(bytes(1 << 22))


class _DiskArray:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size_bytes = 0
        self._mapping: Array | None = None

    def reserve(self, count: int) -> None:
        # Real zeros, not a hole: a full disk then raises here, where a write to the mapping would crash.
        while (missing := count * self._dtype.itemsize - self._size_bytes) > 0:
            self._file.seek(self._size_bytes)
            self._size_bytes += self._file.write(_ZEROS[: max(missing, self._size_bytes)])
            self.unmap()

    def unmap(self) -> None:
        self._mapping = None

    @property
    def items(self) -> Array:
        if self._mapping is None:
            count = self._size_bytes // self._dtype.itemsize
            self._mapping = np.asarray(np.memmap(self._file, self._dtype, "r+", shape=count))
        return self._mapping


class Spool:
    """The steps of one launch. The caller has checked every index in them."""

    def __init__(self, shape: LaunchShape, place: str) -> None:
        self.warp_count = shape.blocks * shape.warps_per_block
        if self.warp_count > MAX_WARPS:
            raise InputError(f"{place}: the launch has over {MAX_WARPS:,} warps; trace a smaller grid")
        self.shape, self._place = shape, place
        self.links, self.words, self.ends = map(_DiskArray, (StepLink.dtype, np.dtype(np.int64), Ends.dtype))
        self.link_count, self._word_count, self._steps_touched = 1, WARP_LANES, 0
        # Where each instruction's latest pattern of offsets is; at first, the zeros at word 0.
        self._patterns = np.zeros(_PATTERN_SLOTS, np.int64)

    def append(self, issues: Array, addresses: Array) -> None:
        """Add Issue records, each warp's in program order."""
        warps = issues["block"] * self.shape.warps_per_block + issues["warp"]
        try:
            self.ends.reserve(int(warps.max(initial=0)) + 1)
            self.links.reserve(self.link_count + len(issues))
            self.words.reserve(self._word_count + (WARP_LANES + 2) * len(addresses))
        except OSError as error:
            cause = f"no room to unpack it in {tempfile.gettempdir()}: {error.strerror}"
            raise InputError(f"{self._place}: {cause}; set TMPDIR to a larger disk") from None
        links = self.links.items
        self._word_count = _store(
            issues, addresses, links[self.link_count :], self.words.items, self._patterns, self._word_count
        )
        _link(warps, self.link_count, links, self.ends.items)
        self.link_count += len(issues)
        self.touched(len(issues))

    def touched(self, steps: int) -> None:
        self._steps_touched += steps
        if self._steps_touched >= STEPS_PER_MAPPING:
            self._steps_touched = 0
            for array in (self.links, self.words, self.ends):
                array.unmap()

    def first_unfinished_warp(self, blocks: range, exits: Array) -> tuple[int, int] | None:
        """Find a block and warp that has no step, or whose last is no instruction marked in `exits`."""
        per_block = self.shape.warps_per_block
        for start in range(blocks.start * per_block, blocks.stop * per_block, STEPS_PER_MAPPING // 64):
            count = min(STEPS_PER_MAPPING // 64, blocks.stop * per_block - start)
            last = self.ends.items["last"][start : start + count]
            finished = (last > 0) & exits[self.links.items["instruction"][last]]
            if len(last) < count or not finished.all():
                return divmod(start + int(np.append(finished, False).argmin()), per_block)
            self.touched(STEPS_PER_MAPPING)
        return None


@dataclass(frozen=True)
class SpooledTrace:
    kernel: Kernel
    shape: LaunchShape
    notes: tuple[str, ...]
    spool: Spool
    fetch: Callable[[Array], None] | None = None  # brings blocks into a spool that is filled on demand
    stream: int = 0

    def open(self) -> AbstractContextManager["_Reader"]:
        return nullcontext(_Reader(self))


class _Reader:
    def __init__(self, trace: SpooledTrace) -> None:
        self._trace = trace
        self._cursors: dict[int, Array] = {}  # of unfinished blocks: each warp's next link

    def read(self, blocks: Array, steps_per_warp: int) -> Chunk:
        spool, per_block = self._trace.spool, self._trace.shape.warps_per_block
        blocks = np.ascontiguousarray(blocks, np.int64)
        if len(blocks) == 0:
            return Chunk(
                np.zeros(0, Segment.dtype),
                np.zeros(0, Step.dtype),
                np.zeros((0, WARP_LANES), np.int64),
                blocks > 0,
            )
        if self._trace.fetch:
            self._trace.fetch(blocks)
        cursors = spool.ends.items["first"][blocks[:, None] * per_block + np.arange(per_block)]
        for row, block in enumerate(blocks.tolist()):
            if block in self._cursors:
                cursors[row] = self._cursors.pop(block)
        segments = np.zeros(cursors.size, Segment.dtype)
        segments["block"] = np.repeat(blocks, per_block)
        segments["warp"] = np.tile(np.arange(per_block), len(blocks))
        links, flat = spool.links.items, cursors.reshape(-1)
        rows = _measure(links, flat, int(steps_per_warp), segments)
        steps, addresses = (
            np.zeros(segments["steps"].sum(), Step.dtype),
            np.empty((rows, WARP_LANES), np.int64),
        )
        _gather(links, spool.words.items, flat, segments, steps, addresses)
        finished = ~cursors.any(axis=1)
        self._cursors.update(zip(blocks[~finished].tolist(), cursors[~finished], strict=True))
        spool.touched(len(steps))
        return Chunk(segments[segments["steps"] > 0], steps, addresses, finished)

    def drop(self, blocks: Array) -> None:
        for block in blocks.tolist():
            self._cursors.pop(block, None)


@entry_point
def _store(
    issues: Table[Issue],
    addresses: Grid[int],
    links: Table[StepLink],
    words: Table[int],
    patterns: Table[int],
    word: int,
) -> int:
    """An instruction's lanes mostly repeat one pattern of offsets, so a row is a base and a pattern."""
    row = 0
    for index in range(len(issues)):
        issue, link = issues[index], links[index]
        link.instruction, link.active, link.enabled = issue.instruction, issue.active, issue.enabled
        link.marks, link.address_rows, link.word = issue.marks, issue.address_rows, word
        word += 2 * int(issue.address_rows)
        for each in range(issue.address_rows):
            slot = (2 * int(issue.instruction) + each) % len(patterns)
            fits, base = _fit(addresses[row], int(issue.enabled), words, patterns[slot])
            if not fits:
                for lane in range(WARP_LANES):
                    words[word + lane] = addresses[row, lane]
                base, patterns[slot], word = 0, word, word + WARP_LANES
            words[link.word + 2 * each], words[link.word + 2 * each + 1] = base, patterns[slot]
            row += 1
    return word


@compiled
def _fit(lanes: Table[int], enabled: int, words: Table[int], pattern: int) -> tuple[bool, int]:
    """Tell whether one base added to the pattern gives every enabled lane, and which."""
    if not enabled:
        return True, 0
    first, misfits = lowest_bit(enabled), 0
    base = lanes[first] - words[pattern + first]
    for lane in range(WARP_LANES):
        misfits |= (lanes[lane] - words[pattern + lane] - base) & -(enabled >> lane & 1)
    return misfits == 0, base


@entry_point
def _link(warps: Table[int], first_link: int, links: Table[StepLink], ends: Table[Ends]) -> None:
    for index in range(len(warps)):
        warp = ends[warps[index]]
        if warp.last:
            links[warp.last].next = first_link + index
        else:
            warp.first = first_link + index
        warp.last = first_link + index


@entry_point
def _measure(
    links: Table[StepLink], cursors: Table[int], steps_per_warp: int, segments: Table[Segment]
) -> int:
    """Place each warp's segment, and count the address rows of them all."""
    steps = rows = 0
    for index in range(len(cursors)):
        at, segments[index].first_step = cursors[index], steps
        while at and segments[index].steps < steps_per_warp:
            segments[index].steps += 1
            rows += int(links[at].address_rows)
            at = links[at].next
        steps += segments[index].steps
    return rows


@entry_point
def _gather(
    links: Table[StepLink],
    words: Table[int],
    cursors: Table[int],
    segments: Table[Segment],
    steps: Table[Step],
    addresses: Grid[int],
) -> None:
    row = 0
    for index in range(len(cursors)):
        first_step = segments[index].first_step
        for step in steps[first_step : first_step + segments[index].steps]:
            link = links[cursors[index]]
            row = _restore(link, words, step, addresses, row)
            cursors[index] = link.next
        following = links[cursors[index]]
        segments[index].next_instruction = following.instruction if cursors[index] else NONE
        segments[index].next_active = following.active


@compiled
def _restore(link: StepLink, words: Table[int], step: Step, addresses: Grid[int], row: int) -> int:
    step.instruction, step.active, step.enabled = link.instruction, link.active, link.enabled
    step.marks, step.address_row = link.marks, row if link.address_rows else -1
    for each in range(link.address_rows):
        base, pattern = words[link.word + 2 * each], words[link.word + 2 * each + 1]
        for lane in range(WARP_LANES):
            addresses[row + each, lane] = base + words[pattern + lane]
    return row + int(link.address_rows)

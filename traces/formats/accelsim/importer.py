"""A kernel file as a Trace: scanned once, in batches, into a spool."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cyclestack.base.errors import InputError
from cyclestack.base.jit import Array, Grid, Table, entry_point
from cyclestack.isa.analysis.dependences import derive_control
from cyclestack.isa.code.names import function_name
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.opcodes import access_bytes, classify
from cyclestack.isa.code.program import INSTRUCTION_BYTES, Instruction, Kernel
from cyclestack.traces.formats.accelsim.addresses import MemoryUse, convert_lines
from cyclestack.traces.formats.accelsim.code import guarded, rebuild
from cyclestack.traces.formats.accelsim.files import open_kernel_file
from cyclestack.traces.formats.accelsim.header import Header, read_header
from cyclestack.traces.formats.accelsim.lanes import Static, derive_lanes
from cyclestack.traces.formats.accelsim.lines import BATCH_LINES, BATCH_ROWS, Batch, read_batches
from cyclestack.traces.spooling.issues import address_rows
from cyclestack.traces.spooling.spool import (
    MAX_ADDRESS,
    STEPS_PER_MAPPING,
    Issue,
    Spool,
    SpooledTrace,
    StepLink,
)
from cyclestack.traces.trace import MAX_ADDRESS_ROWS, WARP_LANES

MAX_INSTRUCTIONS = 1 << 20

_DERIVED_NOTE = (
    "An Accel-Sim trace has no control bits or constant addresses, and its predicates are not read. "
    "Dependences are derived from its general registers, and active lanes from its masks."
)


class TracedLaunch:
    def __init__(self, path: Path) -> None:
        self._path = path
        with open_kernel_file(path) as stream:
            header = read_header(stream, path)
        self.symbol, self.sm, self.stream = header.symbol, header.sm, header.stream

    def load(self) -> SpooledTrace:
        with open_kernel_file(self._path) as stream:
            importer = _Importer(self._path, read_header(stream, self._path))
            with closing(read_batches(stream, importer.header, self._path)) as batches:
                for batch in batches:
                    importer.add(batch)
        return importer.finish()


class _Importer:
    def __init__(self, path: Path, header: Header) -> None:
        self._path, self.header = path, header
        self._spool = Spool(header.shape, str(path))
        self._code: list[Instruction] = []  # in order of first appearance, until `finish`
        self._keys = pd.Index(np.zeros(0, np.int64))  # of the same instructions
        self._memory = np.zeros(0, MemoryUse.dtype)
        self._copying: set[tuple[int, int]] = set()  # warps between the two lines of an asynchronous copy
        self._doubles_copies = None if header.grouped and header.line_numbers else not header.grouped
        self._issues = np.zeros(BATCH_LINES, Issue.dtype)
        self._addresses = np.zeros((MAX_ADDRESS_ROWS * BATCH_ROWS, WARP_LANES), np.int64)

    def add(self, batch: Batch) -> None:
        lines = batch.lines
        keys = pd.Index(np.ascontiguousarray(lines["key"]))
        indices = self._keys.get_indexer(keys)
        if (unseen := np.flatnonzero(indices < 0)).size:
            firsts = np.unique(keys[unseen], return_index=True)[1]
            self._learn(batch, lines[np.sort(unseen[firsts])])
            indices = self._keys.get_indexer(keys)
        lines["instruction"] = indices
        self._drop_shared_halves(lines, np.flatnonzero(self._memory["rows"][indices] == 2))
        bases = (self.header.shared_base & MAX_ADDRESS, self.header.local_base & MAX_ADDRESS)
        count, rows = convert_lines(
            lines, batch.addresses, self._memory, *bases, self._issues, self._addresses
        )
        self._spool.append(self._issues[:count], self._addresses[:rows])

    def _learn(self, batch: Batch, lines: Array) -> None:
        fresh: list[Instruction] = []
        for line in lines:
            try:
                if len(self._code) + len(fresh) == MAX_INSTRUCTIONS:
                    raise InputError(f"over {MAX_INSTRUCTIONS:,} static instructions; the file is damaged")
                fresh.append(rebuild(*batch.static_fields(line), int(line.pc), int(line.source_line)))
            except InputError as error:
                raise InputError(f"{self._path}:{line.number}: {error}") from None
        memory = [(classify(each).space, address_rows(each), access_bytes(each)) for each in fresh]
        self._code += fresh
        self._keys = pd.Index(np.concatenate([self._keys, lines["key"]]))
        self._memory = np.concatenate([self._memory, np.array(memory, MemoryUse.dtype)])

    def _drop_shared_halves(self, lines: Array, copies: Array) -> None:
        """The tracer writes a copy twice, its shared half first.

        Post-processing drops that, but with line numbers it may miss the opcode. The first copy tells.
        """
        if self._doubles_copies is None and len(copies):
            self._doubles_copies = len(set(lines["key"][copies[0] :][:2].tolist())) == 1
        if not self._doubles_copies:
            return
        for index, warp in zip(copies, lines[copies][["block", "warp"]].tolist(), strict=True):
            self._copying ^= {warp}
            if warp in self._copying:
                lines["instruction"][index] = -1

    def finish(self) -> SpooledTrace:
        self._check_whole()
        spread = _with_distinct_pcs(self._code)
        order = np.argsort([each.pc for each in spread])
        code = [spread[index] for index in order]
        successors = self._renumber(np.argsort(order))
        statics = np.zeros(len(code), Static.dtype)
        statics["role"] = [classify(each).role for each in code]
        adjacent = np.diff([each.pc for each in code], prepend=-2 * INSTRUCTION_BYTES) <= INSTRUCTION_BYTES
        statics["follows"] = np.where(adjacent, np.arange(len(code)) - 1, -1)
        derive_lanes(self._spool, statics)
        code = [guarded(each) if flag else each for each, flag in zip(code, statics["guarded"], strict=True)]
        header = self.header
        kernel = Kernel(
            name=function_name(header.symbol),
            symbol=header.symbol,
            origin=str(self._path),
            instructions=derive_control(code, successors=successors),
            sm=header.sm,
            registers=header.shape.registers,
        )
        notes = tuple(self._notes(moved=spread != self._code))
        return SpooledTrace(kernel, header.shape, notes, self._spool, stream=header.stream)

    def _check_whole(self) -> None:
        exits = np.array([classify(each).role is Role.EXIT for each in self._code])
        blocks = range(self.header.shape.blocks)
        if unfinished := self._spool.first_unfinished_warp(blocks, exits) if self._code else (0, 0):
            z, y, x = np.unravel_index(unfinished[0], self.header.shape.grid[::-1])
            raise InputError(
                f"{self._path}: warp {unfinished[1]} of block {x},{y},{z} is missing or never exits, "
                "so the trace is cut short; copy or trace it again"
            )

    def _renumber(self, new_index: Array) -> list[tuple[int, ...]]:
        """Number the instructions by pc, and list those that were seen to follow each."""
        spool, count = self._spool, len(new_index)
        edges: set[int] = set()
        found, recent = np.zeros(STEPS_PER_MAPPING, np.int64), np.full((count, 2), -1)
        for start in range(1, spool.link_count, STEPS_PER_MAPPING):
            stop = min(start + STEPS_PER_MAPPING, spool.link_count)
            fresh = _renumber_links(spool.links.items, start, stop, new_index, recent, found)
            edges.update(found[:fresh].tolist())
            spool.touched(STEPS_PER_MAPPING)
        successors: list[list[int]] = [[] for _ in range(count)]
        for edge in sorted(edges):
            successors[edge // count].append(edge % count)
        return [tuple(each) for each in successors]

    def _notes(self, moved: bool) -> Iterator[str]:
        roles = {classify(each).role for each in self._code}
        yield _DERIVED_NOTE
        if Role.BARRIER in roles:
            yield "The trace does not name its barriers; each is taken to hold the whole block."
        if Role.ASYNC_COPY in roles:
            yield "The trace has no shared addresses for LDGSTS; they are taken to be free of bank conflicts."
        if moved:
            yield "Device functions reuse the kernel's pcs in this trace, so theirs are moved past its end."


@entry_point
def _renumber_links(
    links: Table[StepLink], start: int, stop: int, new_index: Table[int], recent: Grid[int], edges: Table[int]
) -> int:
    """List the edges that are not among each instruction's two `recent` ones, and count them."""
    count = 0
    for link in links[start:stop]:
        # A link points forward, at a step that still has its old number.
        here, after = new_index[link.instruction], new_index[links[link.next].instruction]
        if link.next and after != recent[here, 0] and after != recent[here, 1]:
            recent[here, 0], recent[here, 1] = after, recent[here, 0]
            edges[count], count = here * len(new_index) + after, count + 1
        link.instruction = here
    return count


def _with_distinct_pcs(code: list[Instruction]) -> list[Instruction]:
    """Each device function counts from pc 0. Put the nth instruction seen at a pc in the nth span."""
    span = max(1 << max(each.pc for each in code).bit_length(), INSTRUCTION_BYTES)
    seen: Counter[int] = Counter()
    spread = []
    for each in code:
        spread.append(replace(each, pc=each.pc + span * seen[each.pc]) if seen[each.pc] else each)
        seen[each.pc] += 1
    return spread

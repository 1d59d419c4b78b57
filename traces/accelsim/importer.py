"""A kernel file as a Trace: scanned once, in batches, into a spool."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cyclestack.errors import InputError
from cyclestack.isa.dependences import derive_control
from cyclestack.isa.names import function_name
from cyclestack.isa.opcode_classes import Role, Space
from cyclestack.isa.opcodes import access_bytes, classify
from cyclestack.isa.program import INSTRUCTION_BYTES, Instruction, Kernel
from cyclestack.traces.accelsim.code import guarded, rebuild
from cyclestack.traces.accelsim.files import open_kernel_file
from cyclestack.traces.accelsim.header import Header, read_header
from cyclestack.traces.accelsim.lanes import STATIC, derive_lanes
from cyclestack.traces.accelsim.lines import Batch, read_batches
from cyclestack.traces.issues import address_rows
from cyclestack.traces.jit import Array, record
from cyclestack.traces.spool import ISSUE, STEPS_PER_MAPPING, Spool, SpooledTrace
from cyclestack.traces.trace import (
    CONSTANT_WINDOW,
    LOCAL_WINDOW,
    SHARED_WINDOW,
    WARP_LANES,
    WINDOW_BYTES,
    Trace,
)

MAX_INSTRUCTIONS = 1 << 20
_TRACED_WINDOW_BYTES = 1 << 24  # of shared and of local memory, in the traced GPU's generic addresses
_PAST_OUR_WINDOWS = 1 << 47
_MEMORY = record(("space", np.int64), ("rows", np.int64), ("width_bytes", np.int64))

_DERIVED_NOTE = (
    "An Accel-Sim trace has no control bits, predicates, uniform registers or constant addresses. "
    "Dependences are derived from its general registers, and active lanes from its masks."
)


class TracedLaunch:
    def __init__(self, path: Path) -> None:
        self._path = path
        with open_kernel_file(path) as stream:
            header = read_header(stream, path)
        self.symbol, self.sm = header.symbol, header.sm

    def load(self) -> Trace:
        with open_kernel_file(self._path) as stream:
            importer = _Importer(self._path, read_header(stream, self._path))
            for batch in read_batches(stream, importer.header, self._path):
                importer.add(batch)
        return importer.finish()


class _Importer:
    def __init__(self, path: Path, header: Header) -> None:
        self._path, self.header = path, header
        self._spool = Spool(header.shape, str(path))
        self._code: list[Instruction] = []  # in order of first appearance, until `finish`
        self._index_of_key: dict[int, int] = {}
        self._memory = np.zeros(0, _MEMORY)
        self._copying: set[tuple[int, int]] = set()  # warps between the two lines of an asynchronous copy

    def add(self, batch: Batch) -> None:
        lines, indices = batch.lines, self._instruction_indices(batch)
        memory = self._memory[indices]
        kept = self._kept_lines(lines, memory["rows"] == 2)
        issues = np.zeros(len(lines), ISSUE)
        issues["block"], issues["warp"], issues["enabled"] = lines["block"], lines["warp"], lines["mask"]
        issues["instruction"], issues["address_rows"] = indices, memory["rows"] * lines["has_row"] * kept
        accesses = lines["has_row"] > 0
        addresses = self._rebased(batch.addresses, memory[accesses], issues["address_rows"][accesses])
        self._spool.append(issues[kept], addresses)

    def _instruction_indices(self, batch: Batch) -> Array:
        keys, firsts, inverse = np.unique(batch.lines["key"], return_index=True, return_inverse=True)
        known = len(self._code)
        for first in np.sort(firsts[[key not in self._index_of_key for key in keys.tolist()]]):
            line = batch.lines[first]
            try:
                if len(self._code) == MAX_INSTRUCTIONS:
                    raise InputError(f"over {MAX_INSTRUCTIONS:,} static instructions; the file is damaged")
                self._code.append(rebuild(*batch.static_fields(line), int(line.pc), int(line.source_line)))
            except InputError as error:
                raise InputError(f"{self._path}:{line.number}: {error}") from None
            self._index_of_key[int(line.key)] = len(self._code) - 1
        if fresh := [
            (classify(new).space, address_rows(new), access_bytes(new)) for new in self._code[known:]
        ]:
            self._memory = np.concatenate([self._memory, np.array(fresh, _MEMORY)])
        indices: Array = np.array([self._index_of_key[key] for key in keys.tolist()])[inverse]
        return indices

    def _kept_lines(self, lines: Array, copies: Array) -> Array:
        """The tracer writes a copy twice, its shared half first. Post-processing drops that, and so do we."""
        kept = np.ones(len(lines), np.bool_)
        for index in np.flatnonzero(copies & (not self.header.grouped)):
            warp = (int(lines[index].block), int(lines[index].warp))
            kept[index] = warp in self._copying
            self._copying ^= {warp}
        return kept

    def _rebased(self, addresses: Array, memory: Array, rows: Array) -> Array:
        """Move each row into our windows, and give each copy a row for its shared destination."""
        traced = addresses.copy()
        addresses[(traced >= SHARED_WINDOW) & (traced < CONSTANT_WINDOW + WINDOW_BYTES)] += _PAST_OUR_WINDOWS
        for space, base, window in (
            (Space.SHARED, self.header.shared_base, SHARED_WINDOW),
            (Space.LOCAL, self.header.local_base, LOCAL_WINDOW),
        ):
            own = memory["space"] == space
            addresses[own] = window + traced[own] % _TRACED_WINDOW_BYTES
            if 0 < base < 1 << 56 and (generic := memory["space"] == Space.GENERIC).any():
                inside = generic[:, None] & (traced >= base) & (traced < base + _TRACED_WINDOW_BYTES)
                addresses[inside] = window + traced[inside] - base
        addresses = np.repeat(addresses, rows, axis=0)
        widths = memory["width_bytes"][rows == 2, None]
        addresses[np.cumsum(rows)[rows == 2] - 1] = SHARED_WINDOW + widths * np.arange(WARP_LANES)
        return addresses

    def finish(self) -> Trace:
        self._check_whole()
        spread = _with_distinct_pcs(self._code)
        order = np.argsort([each.pc for each in spread])
        code = [spread[index] for index in order]
        successors = self._renumber(np.argsort(order))
        statics = np.zeros(len(code), STATIC)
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
        return SpooledTrace(kernel, header.shape, tuple(self._notes(moved=spread != self._code)), self._spool)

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
        for start in range(1, spool.link_count, STEPS_PER_MAPPING // 4):
            links = spool.links.items[start : min(start + STEPS_PER_MAPPING // 4, spool.link_count)]
            # A link points forward, at a step that still has its old number.
            here, after = (
                new_index[links["instruction"]],
                new_index[spool.links.items["instruction"][links["next"]]],
            )
            edges.update(np.unique((here * count + after)[links["next"] > 0]).tolist())
            links["instruction"] = here
            spool.touched(len(links))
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


def _with_distinct_pcs(code: list[Instruction]) -> list[Instruction]:
    """Each device function counts from pc 0. Put the nth instruction seen at a pc in the nth span."""
    span = max(1 << max(each.pc for each in code).bit_length(), INSTRUCTION_BYTES)
    seen: Counter[int] = Counter()
    spread = []
    for each in code:
        spread.append(replace(each, pc=each.pc + span * seen[each.pc]) if seen[each.pc] else each)
        seen[each.pc] += 1
    return spread

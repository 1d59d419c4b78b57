"""Our own trace file: the launches of a run as compressed columns, in parts that can be read alone."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from cyclestack.base.archive import Archive, ArchiveWriter, writing_archive
from cyclestack.base.errors import InputError
from cyclestack.base.jit import Array
from cyclestack.base.progress import Progress
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.opcodes import check_opcodes, classify
from cyclestack.isa.code.program import Instruction, Kernel
from cyclestack.isa.sass.kernel_json import StoredInstruction
from cyclestack.traces.counts import read_to_end
from cyclestack.traces.emulator.launch_list import LaunchList
from cyclestack.traces.formats.stored_code import add_code, read_stored_code
from cyclestack.traces.launch import checked_shape
from cyclestack.traces.spooling.issues import address_rows, flatten
from cyclestack.traces.spooling.spool import MAX_ADDRESS, MAX_WARPS, Issue, Spool, SpooledTrace
from cyclestack.traces.trace import (
    ARRIVED,
    DIVERGED,
    MAX_ADDRESS_ROWS,
    WARP_LANES,
    LaunchShape,
    Trace,
    TraceReader,
)

TRACE_FORMAT = 2  # format 1 has neither streams nor code
PAGE_STEPS = 1 << 16
_CONTENTS = "launches.json"
_STEP_COLUMNS = Issue.dtype.names or ()


class _Code(StoredInstruction):
    pc: Annotated[int, Field(ge=0, lt=1 << 32)]
    control: Annotated[str, Field(min_length=1)]


class _Part(BaseModel, defer_build=True):
    """The next blocks, run to their end, in the next pages."""

    blocks: Annotated[int, Field(ge=1, le=MAX_WARPS)]
    pages: Annotated[int, Field(ge=1, lt=1 << 32)]


class _Launch(BaseModel, defer_build=True):
    shape: LaunchShape
    notes: tuple[str, ...]
    code: list[_Code] = Field(min_length=1)
    parts: list[_Part]


class _Entry(BaseModel, defer_build=True):
    name: str
    symbol: str
    sm: Annotated[int, Field(ge=10, le=999)] | None
    registers: int | None = None
    static_shared_bytes: int | None = None
    stack_bytes: int | None = None
    stream: Annotated[int, Field(ge=0)] = 0


class _Contents(BaseModel, defer_build=True):
    launches: list[_Entry] = Field(min_length=1)
    has_code: bool = False


def write_trace_file(
    traces: Iterable[Trace], path: Path, progress: Progress, code: LaunchList | None = None
) -> list[int]:
    """Write every block of every launch, and give the warp instructions of each."""
    entries, totals = [], []
    with writing_archive(path, "trace", TRACE_FORMAT) as archive:
        for number, trace in enumerate(traces, 1):
            with trace.open() as reader:
                writer = _LaunchWriter(archive, f"launch-{number}", trace, reader)
                writer.write(progress)
            entry = _Entry.model_validate(trace.kernel, from_attributes=True)
            entries.append(entry.model_copy(update={"stream": trace.stream}))
            totals.append(writer.steps)
        if code:
            add_code(archive, code)
        archive.add_json(_CONTENTS, _Contents(launches=entries, has_code=bool(code)).model_dump(mode="json"))
    return totals


class _LaunchWriter:
    def __init__(self, archive: ArchiveWriter, folder: str, trace: Trace, reader: TraceReader) -> None:
        self._reader = reader
        self._archive, self._folder, self._trace = archive, folder, trace
        self._rows = np.array([address_rows(each) for each in trace.kernel.instructions])
        self._pages = self.steps = 0

    def write(self, progress: Progress) -> None:
        trace, parts, done, batch = self._trace, [], 0, 1
        while done < trace.shape.blocks:
            progress(f"tracing {trace.kernel.name}", done / trace.shape.blocks)
            batch = min(batch, trace.shape.blocks - done)
            pages, steps = self._pages, self.steps
            self._write_blocks(np.arange(done, done + batch))
            parts.append(_Part(blocks=batch, pages=self._pages - pages))
            done += batch
            batch = max(1, min(8 * batch, PAGE_STEPS * batch // (self.steps - steps)))
        code = list(map(_Code.of, trace.kernel.instructions))
        launch = _Launch(shape=trace.shape, notes=trace.notes, code=code, parts=parts)
        self._archive.add_json(
            f"{self._folder}/launch.json", launch.model_dump(mode="json", exclude_defaults=True)
        )

    def _write_blocks(self, blocks: Array) -> None:
        waiting: list[tuple[Array, Array]] = []
        for chunk in read_to_end(self._reader, blocks, self._trace.shape.warps_per_block):
            if sum(len(issues) for issues, _ in waiting) >= PAGE_STEPS:
                self._write_page(waiting)
                waiting = []
            waiting.append(flatten(chunk, self._rows))
        self._write_page(waiting)

    def _write_page(self, pieces: list[tuple[Array, Array]]) -> None:
        columns = {name: np.concatenate([issues[name] for issues, _ in pieces]) for name in _STEP_COLUMNS}
        # Differences between neighbours are nearly constant, and compress to almost nothing.
        deltas = np.diff(np.concatenate([addresses.ravel() for _, addresses in pieces]), prepend=0)
        self._archive.add_table(f"{self._folder}/steps-{self._pages}.parquet", pa.table(columns))
        self._archive.add_table(
            f"{self._folder}/addresses-{self._pages}.parquet", pa.table({"delta": deltas})
        )
        self._pages += 1
        self.steps += len(columns["block"])


class StoredLaunch:
    """One launch of a trace file. Its parts are unpacked and checked when a reader first asks for them."""

    def __init__(self, archive: Archive, folder: str, entry: _Entry) -> None:
        self._archive, self._folder, self._entry = archive, folder, entry
        self.symbol, self.sm, self.stream = entry.symbol, entry.sm, entry.stream

    def load(self) -> SpooledTrace:
        member = f"{self._folder}/launch.json"
        place = f"{self._archive.path}: {member}"
        with self._archive.checking(member):
            launch = _Launch.model_validate(self._archive.json(member))
            shape = checked_shape(launch.shape, place)
            if sum(part.blocks for part in launch.parts) != shape.blocks:
                raise ValueError("its parts do not add up to the grid")
            if any(earlier.pc >= later.pc for earlier, later in pairwise(launch.code)):
                raise ValueError("its instructions are out of order")
        code = tuple(_instruction(each, place) for each in launch.code)
        check_opcodes(code, place)
        kernel = Kernel(
            origin=str(self._archive.path), instructions=code, **self._entry.model_dump(exclude={"stream"})
        )
        parts = _PartLoader(self._archive, self._folder, launch.parts, code, Spool(shape, place))
        return SpooledTrace(kernel, shape, launch.notes, parts.spool, parts.fetch, self.stream)


def read_trace_file(path: Path) -> tuple[list[StoredLaunch], LaunchList | None]:
    archive = Archive(path, "trace", TRACE_FORMAT)
    with archive.checking(_CONTENTS):
        contents = _Contents.model_validate(archive.json(_CONTENTS))
    launches = [StoredLaunch(archive, f"launch-{n}", entry) for n, entry in enumerate(contents.launches, 1)]
    return launches, read_stored_code(archive) if contents.has_code else None


def _instruction(code: _Code, place: str) -> Instruction:
    try:
        return code.restore()
    except InputError as error:
        raise InputError(f"{place}: pc {code.pc:#06x}: {error}") from None


class _PartLoader:
    def __init__(
        self, archive: Archive, folder: str, parts: list[_Part], code: tuple[Instruction, ...], spool: Spool
    ) -> None:
        self._archive, self._folder, self.spool = archive, folder, spool
        self._first_blocks = np.cumsum([0, *(part.blocks for part in parts)])
        self._first_pages = np.cumsum([0, *(part.pages for part in parts)])
        self._rows = np.array([address_rows(each) for each in code])
        self._exits = np.array([classify(each).role is Role.EXIT for each in code])
        self._loaded: set[int] = set()

    def fetch(self, blocks: Array) -> None:
        wanted = np.searchsorted(self._first_blocks, blocks, side="right") - 1
        for part in sorted(set(wanted.tolist()) - self._loaded):
            held = range(*self._first_blocks[part : part + 2])
            for page in range(*self._first_pages[part : part + 2]):
                issues = self._read_steps(f"{self._folder}/steps-{page}.parquet", held)
                self.spool.append(
                    issues, self._read_addresses(f"{self._folder}/addresses-{page}.parquet", issues)
                )
            with self._archive.checking(self._folder):
                if unfinished := self.spool.first_unfinished_warp(held, self._exits):
                    raise ValueError("block {}, warp {} does not end in EXIT".format(*unfinished))
            self._loaded.add(part)

    def _read_steps(self, member: str, blocks: range) -> Array:
        """Compiled code checks no bounds, so each index is checked here."""
        table = self._archive.table(member)
        limits = {
            "block": blocks,
            "warp": range(self.spool.shape.warps_per_block),
            "instruction": range(len(self._rows)),
            "active": range(1, 1 << WARP_LANES),
            "enabled": range(1 << WARP_LANES),
            "marks": range((DIVERGED | ARRIVED) + 1),
            "address_rows": range(MAX_ADDRESS_ROWS + 1),
        }
        with self._archive.checking(member):
            issues = np.zeros(table.num_rows, Issue.dtype)
            for name, allowed in limits.items():
                issues[name] = _column(table, name, allowed)
            accesses = issues[issues["address_rows"] > 0]
            if (accesses["address_rows"] != self._rows[accesses["instruction"]]).any():
                raise ValueError("a step has addresses that its instruction cannot have")
            if (issues["enabled"] & ~issues["active"]).any() or not accesses["enabled"].all():
                raise ValueError("a step's masks contradict each other")
            return issues

    def _read_addresses(self, member: str, issues: Array) -> Array:
        table = self._archive.table(member)
        with self._archive.checking(member):
            addresses = np.cumsum(
                _column(table, "delta", range(-MAX_ADDRESS - 1, MAX_ADDRESS + 2)), dtype=np.int64
            )
            if len(addresses) != WARP_LANES * issues["address_rows"].sum(dtype=np.int64):
                raise ValueError("it does not hold a row for each access")
            if addresses.min(initial=0) < -1 or addresses.max(initial=0) > MAX_ADDRESS:
                raise ValueError("an address is out of range")
            return addresses.reshape(-1, WARP_LANES)


def _column(table: pa.Table, name: str, allowed: range) -> Array:
    if (
        table.column_names.count(name) != 1
        or not pa.types.is_integer(table[name].type)
        or table[name].null_count
    ):
        raise ValueError(f"no integer column {name}")
    values: Array = table[name].to_numpy()
    if len(values) and not (int(values.min()) in allowed and int(values.max()) in allowed):
        raise ValueError(f"{name} is out of range")
    return values

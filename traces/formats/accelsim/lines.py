"""The body of a kernel file in batches of scanned lines, with its faults put into words."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import cycle
from pathlib import Path

import numpy as np

from cyclestack.base.errors import InputError
from cyclestack.base.jit import Array
from cyclestack.base.threads import Errand, thread_count
from cyclestack.traces.formats.accelsim.header import Header
from cyclestack.traces.formats.accelsim.scanner import Fault, Line, Scanner, scan
from cyclestack.traces.trace import WARP_LANES

BATCH_LINES = 1 << 15
BATCH_ROWS = 1 << 13
TEXT_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
# A tiny compressed file can expand to filler without end, so text must be paid for in instructions.
# The longest real line, with 32 listed addresses, has under 1 KiB.
_MAX_BYTES_PER_INSTRUCTION = 4 << 10
_FREE_BYTES = 16 << 20

_CAUSES = {
    Fault.FIELD: "a field is missing or is not a number in range",
    Fault.EXTRA_FIELD: "the line has more fields than its counts and its mask call for",
    Fault.ADDRESS_MODE: "the address mode is not 0, 1 or 2",
    Fault.OUTSIDE_GRID: "the block or warp lies outside the launch that the header gives",
    Fault.TOO_FEW_LINES: "the warp before this has fewer lines than its `insts` says",
    Fault.TOO_MANY_LINES: "no `insts` count covers this line",
    Fault.OUT_OF_PLACE: "this breaks the order thread block, warp, insts, #END_TB",
}


@dataclass(frozen=True)
class Batch:
    """Valid until the next one is read."""

    text: bytes
    lines: Array  # Line
    addresses: Array  # a row for each line that has one

    def static_fields(self, line: Line) -> tuple[str, int | None]:
        """Give a line's registers and opcode, and its immediate if it has one that fits a machine word."""
        immediate = self.text[line.immediate_start : self.text.index(b"\n", line.immediate_start)]
        immediate = (*immediate.split(), b"")[0]
        fits = immediate.removeprefix(b"-").isdigit() and len(immediate) <= 20
        code = self.text[line.code_start : line.code_end].decode(errors="replace")
        return code, int(immediate) if fits else None


def read_batches(stream: BufferedIOBase, header: Header, path: Path) -> Generator[Batch, None, None]:
    """Another thread scans each while the one before is in use."""
    batches, threads = _scanned(stream, header, path), thread_count()
    errand = Errand(lambda: next(batches, None), threads)
    try:
        while batch := errand.result():
            errand = Errand(lambda: next(batches, None), threads)
            yield batch
    finally:
        errand.drop()


def _scanned(stream: BufferedIOBase, header: Header, path: Path) -> Iterator[Batch]:
    scanners = _new_scanner(header)
    scanner, shape = scanners[0], header.shape
    buffers = cycle(
        [(np.zeros(BATCH_LINES, Line.dtype), np.zeros((BATCH_ROWS, WARP_LANES), np.int64)) for _ in range(2)]
    )
    lines, addresses = next(buffers)
    allowed_bytes = _FREE_BYTES
    for text in _whole_lines(stream, header.first_line, path):
        scanner.at = 0
        while scanner.at < len(text):
            scan(scanners, np.frombuffer(text, np.uint8), lines, addresses)
            if scanner.fault:
                raise _fault(scanner, text, path, at_end=scanner.at >= len(text) - 1 and not stream.read(1))
            if scanner.lines:
                yield Batch(text, lines[: scanner.lines], addresses[: scanner.rows])
                lines, addresses = next(buffers)
            allowed_bytes += _MAX_BYTES_PER_INSTRUCTION * int(scanner.lines)
        if (allowed_bytes := allowed_bytes - len(text)) < 0:
            cause = f"over {_MAX_BYTES_PER_INSTRUCTION:,} bytes of text for each instruction"
            raise InputError(f"{path}:{scanner.line}: {cause}, so this is no trace; check the path")
    if scanner.block >= 0:
        cause = "the file ends inside a thread block, so the trace is cut short"
        raise InputError(f"{path}:{scanner.line}: {cause}; copy or trace it again")
    if header.grouped and scanner.warps_begun != (due := shape.blocks * shape.warps_per_block):
        cause = "is cut short" if scanner.warps_begun < due else "repeats some"
        raise InputError(
            f"{path}:{scanner.line}: the launch has {due:,} warps and the file {scanner.warps_begun:,}, "
            f"so the trace {cause}; copy or trace it again"
        )


def _new_scanner(header: Header) -> Array:
    scanners = np.zeros(1, Scanner.dtype)
    for name in ("grouped", "prefixed", "clustered", "line_numbers", "immediates", "values"):
        scanners[name] = getattr(header, name)
    scanners["grid"], scanners["warps_per_block"] = header.shape.grid, header.shape.warps_per_block
    scanners["line"], scanners["block"], scanners["warp"] = header.lines, -1, -1
    return scanners


def _whole_lines(stream: BufferedIOBase, first_line: bytes, path: Path) -> Iterator[bytes]:
    text = first_line + stream.read(TEXT_BYTES)
    while text:
        rest = stream.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise InputError(
                f"{path}: a line is over {MAX_LINE_BYTES:,} bytes, so this is no trace; check the path"
            )
        text += rest
        yield text if text.endswith(b"\n") else text + b"\n"
        text = stream.read(TEXT_BYTES)


def _fault(scanner: Scanner, text: bytes, path: Path, at_end: bool) -> InputError:
    line = text[text.rfind(b"\n", 0, scanner.at) + 1 : text.index(b"\n", scanner.at)]
    shown = line.strip()[:100].decode(errors="replace")
    verdict = "cut short" if at_end else "damaged"
    cause = f"{_CAUSES[Fault(scanner.fault)]} in {shown!r}, so the trace is {verdict}"
    return InputError(f"{path}:{scanner.line}: {cause}; copy or trace it again")

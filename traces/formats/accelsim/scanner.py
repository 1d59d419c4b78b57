"""The compiled scanner of a kernel file's body.

A line is `[x y z warp] [line] pc mask n dests... opcode n sources... width [mode addresses...] [immediate]`.
Accel-Sim 2.0 adds seven numbers for the cluster behind the warp, a flag behind the sources of a `wgmma`, and
the values of registers at the end.
The text always ends in a line feed, and nothing here steps over one, so no read passes its end.
"""

from enum import IntEnum
from string import hexdigits

import numpy as np

from cyclestack.base.jit import (
    U8,
    Grid,
    Record,
    Table,
    compiled,
    entry_point,
    inlined,
    table,
)
from cyclestack.isa.code.sizes import ALL_LANES
from cyclestack.traces.spooling.spool import MAX_ADDRESS
from cyclestack.traces.trace import WARP_LANES


class Fault(IntEnum):
    NONE = 0
    FIELD = 1
    EXTRA_FIELD = 2
    ADDRESS_MODE = 3
    OUTSIDE_GRID = 4
    TOO_FEW_LINES = 5
    TOO_MANY_LINES = 6
    OUT_OF_PLACE = 7


class Scanner(Record):
    grid: Table[int] = table(3)
    warps_per_block: int
    grouped: int
    prefixed: int
    clustered: int
    line_numbers: int
    immediates: int
    values: int
    at: int
    line: int
    fault: int
    key: int
    lines: int
    rows: int
    # Block and warp are -1 outside one.
    block: int
    warp: int
    lines_due: int
    warps_begun: int


class Line(Record):
    block: int
    warp: int
    mask: int
    number: int
    pc: int
    source_line: int
    has_row: int
    key: int  # a hash of the pc and the static fields, since device functions reuse pcs
    instruction: int  # for the importer to fill in
    code_start: int
    code_end: int
    immediate_start: int  # in the text


LISTED, STRIDED, DELTAS = range(3)
_LINE_FEED, _SPACE, _HASH, _COMMA, _MINUS, _ZERO, _EQUALS = b"\n #,-0="
_E, _C, _I, _L, _T, _W, _X = b"Eciltwx"
_GMMA, _UTMA, _UBLK = map(int.from_bytes, (b"GMMA", b"UTMA", b"UBLK"))
_CLUSTER_FIELDS = 7
_DIGITS = np.array([int(chr(byte), 16) if chr(byte) in hexdigits else 16 for byte in range(256)], np.int64)
_KEY_MASK = (1 << 55) - 1
_MAX_REGISTERS = 16


@entry_point
def scan(scanners: Table[Scanner], text: Table[U8], lines: Table[Line], addresses: Grid[int]) -> None:
    """Go on from `at` until the text ends, an output is full or a line is at fault."""
    scanner = scanners[0]
    scanner.lines = scanner.rows = 0
    while scanner.at < len(text) and scanner.lines < len(lines) and scanner.rows < len(addresses):
        scanner.line += 1
        first = _peek(scanner, text)
        if first == _HASH:
            _comment(scanner, text)
        elif first in (_T, _W, _I):
            _group_line(scanner, text, first)
        elif first == _C and text[scanner.at + 1] == _L and scanner.grouped:  # cluster id, cta or rank
            scanner.clustered = 1
            _skip_line(scanner, text)
        elif first != _LINE_FEED:
            _instruction_line(scanner, text, lines[scanner.lines], addresses[scanner.rows])
        if _peek(scanner, text) != _LINE_FEED:
            _fail(scanner, Fault.EXTRA_FIELD)
        if scanner.fault:
            return
        scanner.at += 1


@compiled
def _fail(scanner: Scanner, fault: Fault) -> None:
    if not scanner.fault:
        scanner.fault = fault.value


@inlined
def _peek(scanner: Scanner, text: Table[U8]) -> int:
    """Skip blanks, carriage returns among them, and give the next byte."""
    at = scanner.at
    while text[at] <= _SPACE and text[at] != _LINE_FEED:
        at += 1
    scanner.at = at
    return int(text[at])


@inlined
def _number(scanner: Scanner, text: Table[U8], radix: int) -> int:
    """Read a field modulo 2**56, which holds any address and keeps the arithmetic from overflowing."""
    negative = _peek(scanner, text) == _MINUS
    at = scanner.at + int(negative)
    if radix == 16 and text[at] == _ZERO and text[at + 1] == _X:
        at += 2
    start, value = at, 0
    while _DIGITS[text[at]] < radix:
        value = (value * radix + _DIGITS[text[at]]) & MAX_ADDRESS
        at += 1
    if at == start or (text[at] > _SPACE and text[at] != _COMMA):
        _fail(scanner, Fault.FIELD)
    scanner.at = at + int(text[at] == _COMMA)
    return -value & MAX_ADDRESS if negative else value


@inlined
def _below(scanner: Scanner, text: Table[U8], radix: int, limit: int, fault: Fault) -> int:
    value = _number(scanner, text, radix)
    if value < limit:
        return value
    _fail(scanner, fault)
    return 0


@compiled
def _comment(scanner: Scanner, text: Table[U8]) -> None:
    if text[scanner.at + 1] == _E and scanner.grouped:  # END_TB
        _end_warp(scanner)
        scanner.block = -1
    _skip_line(scanner, text)


@inlined
def _skip_line(scanner: Scanner, text: Table[U8]) -> None:
    while text[scanner.at] != _LINE_FEED:
        scanner.at += 1


@compiled
def _end_warp(scanner: Scanner) -> None:
    if scanner.lines_due:
        _fail(scanner, Fault.TOO_FEW_LINES)
    scanner.warp = -1


@compiled
def _group_line(scanner: Scanner, text: Table[U8], first: int) -> None:
    """`thread block = x,y,z`, `warp = w` or `insts = n`."""
    while text[scanner.at] != _EQUALS and text[scanner.at] != _LINE_FEED:
        scanner.at += 1
    scanner.at += int(text[scanner.at] == _EQUALS)
    if first == _I:
        misplaced = scanner.warp < 0 or scanner.lines_due > 0
        scanner.lines_due = _number(scanner, text, 10)
        scanner.warps_begun += 1
    elif first == _W:
        misplaced = scanner.block < 0
        _end_warp(scanner)
        scanner.warp = _below(scanner, text, 10, scanner.warps_per_block, Fault.OUTSIDE_GRID)
    else:
        misplaced = scanner.block >= 0
        _end_warp(scanner)
        scanner.block = _block(scanner, text)
    if misplaced or not scanner.grouped:
        _fail(scanner, Fault.OUT_OF_PLACE)


@compiled
def _block(scanner: Scanner, text: Table[U8]) -> int:
    block, pitch = 0, 1
    for axis in range(3):
        block += pitch * _below(scanner, text, 10, scanner.grid[axis], Fault.OUTSIDE_GRID)
        pitch *= scanner.grid[axis]
    return block


@compiled
def _instruction_line(scanner: Scanner, text: Table[U8], line: Line, lanes: Table[int]) -> None:
    _place(scanner, text, line)
    line.number = scanner.line
    line.source_line = _below(scanner, text, 10, 1 << 32, Fault.FIELD) if scanner.line_numbers else 0
    line.pc = _below(scanner, text, 16, 1 << 28, Fault.FIELD)
    line.mask = _below(scanner, text, 16, ALL_LANES + 1, Fault.FIELD)
    line.code_start, scanner.key = scanner.at, line.pc
    _hash_words(scanner, text, _below(scanner, text, 10, _MAX_REGISTERS, Fault.FIELD))
    letters = _first_letters(scanner, text)
    _hash_words(scanner, text, 1)
    sources = _below(scanner, text, 10, _MAX_REGISTERS, Fault.FIELD)
    _hash_words(scanner, text, sources + (scanner.clustered if letters & 0xFFFFFFFF == _GMMA else 0))
    line.code_end, line.key = scanner.at, scanner.key
    line.has_row = 0
    if letters >> 8 in (_UTMA, _UBLK):  # the importer refuses these by name
        _skip_line(scanner, text)
        line.immediate_start = scanner.at
    else:
        _dynamic_fields(scanner, text, line, lanes)
    scanner.lines += 1
    scanner.rows += line.has_row


@inlined
def _first_letters(scanner: Scanner, text: Table[U8]) -> int:
    """Give the next word's first five bytes as a number, padded with zeros."""
    _peek(scanner, text)
    at, letters = scanner.at, 0
    for _ in range(5):
        letters = letters << 8 | (int(text[at]) if text[at] > _SPACE else 0)
        at += int(text[at] > _SPACE)
    return letters


@inlined
def _dynamic_fields(scanner: Scanner, text: Table[U8], line: Line, lanes: Table[int]) -> None:
    if _number(scanner, text, 10):
        _addresses(scanner, text, line.mask, lanes)
        line.has_row = int(line.mask != 0)
    line.immediate_start = scanner.at
    if scanner.immediates or _peek(scanner, text) != _LINE_FEED:
        _number(scanner, text, 10)
    if scanner.values:
        _skip_line(scanner, text)


@compiled
def _place(scanner: Scanner, text: Table[U8], line: Line) -> None:
    if scanner.prefixed:
        line.block = _block(scanner, text)
        line.warp = _below(scanner, text, 10, scanner.warps_per_block, Fault.OUTSIDE_GRID)
        for _ in range(0 if scanner.grouped else _CLUSTER_FIELDS * scanner.clustered):
            _number(scanner, text, 10)
    if scanner.grouped:
        if scanner.lines_due == 0:
            _fail(scanner, Fault.TOO_MANY_LINES)
        scanner.lines_due -= 1
        line.block, line.warp = scanner.block, scanner.warp


@compiled
def _hash_words(scanner: Scanner, text: Table[U8], words: int) -> None:
    key = (scanner.key * 131 + words) & _KEY_MASK
    for _ in range(words):
        if _peek(scanner, text) == _LINE_FEED:
            _fail(scanner, Fault.FIELD)
        at = scanner.at
        while text[at] > _SPACE:
            key = (key * 131 + int(text[at])) & _KEY_MASK
            at += 1
        scanner.at = at
    scanner.key = key


@compiled
def _addresses(scanner: Scanner, text: Table[U8], mask: int, lanes: Table[int]) -> None:
    mode = _below(scanner, text, 10, DELTAS + 1, Fault.ADDRESS_MODE)
    address = 0 if mode == LISTED else _number(scanner, text, 16)
    stride = _number(scanner, text, 10) if mode == STRIDED else 0
    first, at = True, scanner.at
    for lane in range(WARP_LANES):
        if mask >> lane & 1:
            if mode == STRIDED or (first and mode == DELTAS):
                address = (address + (0 if first else stride)) & MAX_ADDRESS
            elif mode == DELTAS and _is_lone_digit(text, at):  # most are
                address, at = (address + int(text[at + 1]) - _ZERO) & MAX_ADDRESS, at + 2
            else:
                scanner.at = at
                number = (
                    _number(scanner, text, 16) if mode == LISTED else address + _number(scanner, text, 10)
                )
                address, at = number & MAX_ADDRESS, scanner.at
            first = False
        lanes[lane] = address
    scanner.at = at


@inlined
def _is_lone_digit(text: Table[U8], at: int) -> bool:
    return bool(text[at] == _SPACE and _DIGITS[text[at + 1]] < 10 and text[at + 2] == _SPACE)

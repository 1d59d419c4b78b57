"""What a decoder has to work with: an instruction's modifiers and operands in, micro-operations out.

Operands are normalised here. Registers, uniform registers, literals and constants all become rows, so
one handler serves every form of an instruction, on either datapath.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from cyclestack.base.jit import NONE, Array, as_array, zeros
from cyclestack.isa.analysis.ordering import Order
from cyclestack.isa.code.operands import (
    TRUE_PREDICATE,
    ZERO_REGISTER,
    Constant,
    Immediate,
    Name,
    Operand,
    Register,
    RegisterFile,
)
from cyclestack.isa.code.program import Instruction
from cyclestack.isa.code.sizes import ALL_LANES
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.externals import lacking_symbol
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.state import (
    DISCARDED_PREDICATE,
    FALSE,
    FIRST_STAGED_ROW,
    FIRST_TEMPORARY_ROW,
    FIRST_UNIFORM_PREDICATE,
    NOT,
    STAGED_ROWS,
    TRUE,
    ZERO_ROW,
    MicroOp,
)
from cyclestack.traces.memory.pages import SCRATCH_ROWS, WORD
from cyclestack.traces.trace import WARP_LANES

Value = TypeVar("Value")
UNIFORM_ROWS = 1 << 12  # uniform registers are numbered from here until the others have been counted
_NUMBERS = [name for name in MicroOp.dtype.names or () if not MicroOp.dtype[name].shape]
_FIELDS = {name: column for column, name in enumerate(_NUMBERS)}
_OPERANDS = slice(_FIELDS["d"], _FIELDS["c"] + 1)
_DEFAULTS = {"p": TRUE, "q": FALSE, "r": TRUE, "pd": DISCARDED_PREDICATE, "qd": DISCARDED_PREDICATE}
_DEFAULTS |= {"spared_lanes": ALL_LANES}
_BLANK_OP = [_DEFAULTS.get(name, 0) for name in _FIELDS]


class UnsupportedError(Exception):
    """The instruction cannot be run, which matters only if a warp reaches it. Reads `cause; next step`."""


class FormError(Exception):
    """The opcode has a decoder, but not for these operands or modifiers. Reads `cause`."""


class Row(NamedTuple):
    number: int  # as a MicroOp holds it
    words: int = 1

    def word(self, index: int) -> "Row":
        return Row(self.number + index if self.number >= 0 else self.number - index)


Source = Operand | Row | int  # an int is a literal
ZERO = Row(~ZERO_ROW)


class Assembly:
    """The micro-operations of a whole kernel, with the rows that they need."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.ops: list[list[int]] = []
        self.registers = {RegisterFile.GENERAL: 0, RegisterFile.UNIFORM: 0}
        self.literals: list[Array] = []
        self.caveats: dict[int, str] = {}  # by micro-operation; noted if its handler meets the case
        self.uses_tensor_memory = self.has_pairs = self.skips_products = False
        self._pooled: dict[object, Row] = {}
        self._next_row = SCRATCH_ROWS

    def pool(self, key: object, words: Callable[[], Array]) -> Row:
        """Keep rows that all warps share and none writes."""
        if key not in self._pooled:
            rows = words().astype(np.uint32).reshape(-1, WARP_LANES)
            self._pooled[key] = Row(~self._next_row, len(rows))
            self.literals.append(rows)
            self._next_row += len(rows)
        return self._pooled[key]

    def finished_ops(self) -> Array:
        ops = as_array(zeros(MicroOp, len(self.ops)))
        for name, column in zip(_FIELDS, np.array(self.ops, np.int64).T, strict=True):
            ops[name] = column
        for name in "dabc":
            ops[name] = self.placed(ops[name])
        return ops

    def placed(self, rows: Array) -> Array:
        """Once all registers have been counted, put the uniform ones behind the others."""
        return np.where(
            rows >= UNIFORM_ROWS, rows + self.registers[RegisterFile.GENERAL] - UNIFORM_ROWS, rows
        )


def is_predicate(operand: object) -> bool:
    return isinstance(operand, Register) and operand.is_predicate


def suffixes(operand: Source) -> tuple[str, ...]:
    return operand.suffixes if isinstance(operand, Register | Constant) else ()


def predicate_number(operand: Operand | None) -> int:
    if operand is None:
        return TRUE
    if not (isinstance(operand, Register) and is_predicate(operand)):
        raise FormError("expected a predicate")
    uniform = operand.file is RegisterFile.UNIFORM_PREDICATE and operand.number != TRUE_PREDICATE
    return operand.number + FIRST_UNIFORM_PREDICATE * uniform + NOT * operand.inverted


def literal_of(operand: Source) -> int:
    if not isinstance(operand, Immediate):
        raise FormError("expected a literal")
    return int(operand.value)


class Builder:
    """Decodes one instruction. `values` are its operands other than predicates, the destination first."""

    def __init__(self, assembly: Assembly, instruction: Instruction, order: Order = Order.AHEAD) -> None:
        self.assembly, self.order = assembly, order
        self.environment = assembly.environment
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.values = [operand for operand in instruction.operands if not is_predicate(operand)]
        self.unread_modifiers = set(instruction.modifiers)
        self._next_temporary = FIRST_TEMPORARY_ROW
        self.first_deferred_op: int | None = None
        self.staged_rows: list[int] = []
        self.calls_driver = self.steers = False
        self.global_accesses = 0
        self.guard_access: Callable[[], None] | None = None

    def defer_the_rest(self) -> None:
        """Call when an access has been located. If it is ordered, what follows happens at the memory."""
        if self.guard_access:
            self.guard_access()
        if self.order is Order.AT_MEMORY:
            self.first_deferred_op = len(self.assembly.ops)

    def _staged(self, row: Row) -> Row:
        """The warp may have reused a register by then, so it is read from a copy. So is its pair."""
        return (
            row if row.number < 0 else self.kept(Row(row.number, max(row.words, 2)))._replace(words=row.words)
        )

    def kept(self, row: Row) -> Row:
        """Give rows as they were at issue. What is deferred needs this to read an earlier temporary."""
        if self.first_deferred_op is None:
            return row
        first = len(self.staged_rows)
        self.staged_rows += (row.word(index).number for index in range(row.words))
        if len(self.staged_rows) > STAGED_ROWS:
            raise FormError("its operands are too large")
        return Row(~(FIRST_STAGED_ROW + first), row.words)

    def has(self, *modifiers: str) -> bool:
        self.unread_modifiers.difference_update(modifiers)
        return any(modifier in self.instruction.modifiers for modifier in modifiers)

    def among(self, choices: Mapping[str, object] | Sequence[str]) -> list[str]:
        """List the modifiers that are among `choices`, as often and in the order that they are printed."""
        self.unread_modifiers.difference_update(choices)
        return [modifier for modifier in self.instruction.modifiers if modifier in choices]

    def choice(self, choices: Mapping[str, Value], default: Value | None = None) -> Value:
        if found := self.among(choices):
            return choices[found[0]]
        if default is None:
            raise FormError(f"expected one of {', '.join(choices)}")
        return default

    def predicates(self, outputs_before: int) -> tuple[list[int], list[int]]:
        """Give the predicates written and those read; the former precede `values[outputs_before]`.

        Two are always listed as written, to be discarded if the instruction names fewer.
        """
        written: list[int] = []
        read: list[int] = []
        values = 0
        for operand in self.instruction.operands:
            if is_predicate(operand):
                (written if values <= outputs_before else read).append(predicate_number(operand))
            else:
                values += 1
        return [self.output(number) for number in (*written, TRUE, TRUE)[:2]], read

    @staticmethod
    def output(number: int) -> int:
        return DISCARDED_PREDICATE if number & (NOT - 1) == TRUE else number

    def temporary(self, words: int = 1) -> Row:
        self._next_temporary += words
        if self._next_temporary > SCRATCH_ROWS:
            raise FormError("its operands are too large")
        return Row(~(self._next_temporary - words), words)

    def row(self, source: Source, words: int = 1) -> Row:
        """Find a source's bits, leaving its sign and other modifiers to the caller."""
        match source:
            case Row():
                return source
            case Register(number=number) if number == ZERO_REGISTER:
                return ZERO
            case Register(file=RegisterFile.GENERAL | RegisterFile.UNIFORM as file, number=number):
                self.assembly.registers[file] = max(self.assembly.registers[file], number + words)
                return Row(number + UNIFORM_ROWS * (file is RegisterFile.UNIFORM), words)
            case Constant() if source.index is None or source.index.number == ZERO_REGISTER:
                return self.row(self.constant(source, 4 * words), words)
            case Immediate(value=float(value)):
                return self.row(int.from_bytes(np.array(value, f"<f{4 * words}").tobytes(), "little"), words)
            case Immediate(value=int(value)) | int(value):
                split = tuple(value >> 32 * word & WORD for word in range(words))
                return self.assembly.pool(split, lambda: np.repeat(split, WARP_LANES))
            case Name(text="SRZ"):
                return ZERO
            case Name(text=symbol) if "(" in symbol:
                raise UnsupportedError(lacking_symbol(symbol))
        raise FormError("expected a register, a literal or a constant")

    def constant(self, operand: Constant, size_bytes: int) -> int:
        if problem := self.environment.why_unknown(operand.bank, operand.offset, size_bytes):
            raise UnsupportedError(problem)
        return int.from_bytes(self.environment.bank(operand.bank)[operand.offset :][:size_bytes], "little")

    def note_if_met(self, caveat: str) -> None:
        """Have the result pass on a caveat, if the last micro-operation meets its case."""
        self.assembly.caveats[len(self.assembly.ops) - 1] = caveat

    def emit(
        self,
        handler: Handler,
        d: Source | None = None,
        a: Source = ZERO,
        b: Source = ZERO,
        c: Source = ZERO,
        *,
        words: int = 1,
        **fields: int,
    ) -> Row:
        """Add a micro-operation that writes `words` registers from d on, or a new temporary. Return those."""
        if not isinstance(d, Register | Row | None):
            raise FormError("expected a register to write")
        target = ZERO if d is None else self.row(d, words)
        if target == ZERO:
            target = self.temporary(words)
        sources = [self._staged(self.row(each)) for each in (a, b, c)]
        first = target.number
        if first >= 0:
            fields["words"] = words
            fields["uniform"] = first >= UNIFORM_ROWS
            overlaps = any(first - row.words < row.number < first + words for row in sources)
            is_spoilt = overlaps and not handler.arguments_overlap
            fields["spared_lanes"] = NONE if is_spoilt else ALL_LANES * fields["uniform"]
        self.steers |= handler.steers
        op = _BLANK_OP.copy()
        op[_OPERANDS] = first, *(row.number for row in sources)
        fields["handler"], fields["uses_memory"] = handler.address, handler.uses_memory
        for name, value in fields.items():
            op[_FIELDS[name]] = value
        self.assembly.ops.append(op)
        return target


Decoder = Callable[[Builder], object]
DECODERS: dict[str, Decoder] = {}


def decodes(*opcodes: str) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        DECODERS.update(dict.fromkeys(opcodes, decoder))
        return decoder

    return register

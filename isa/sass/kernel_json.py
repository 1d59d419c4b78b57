"""A kernel inside one of our JSON files. Operands are left out, and parsed again from the text."""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, Field

from cyclestack.base.errors import InputError
from cyclestack.isa.code.program import Instruction, Kernel, SourceLine
from cyclestack.isa.sass.control import format_control, parse_control
from cyclestack.isa.sass.instructions import parse_instruction


class StoredInstruction(BaseModel, defer_build=True):
    pc: int
    text: str
    control: str | None = None
    source: SourceLine | None = None
    ptx: SourceLine | None = None
    indirect_targets: tuple[int, ...] = ()

    @classmethod
    def of(cls, instruction: Instruction) -> Self:
        control = format_control(instruction.control) if instruction.control else None
        return cls.model_validate(
            {**{name: getattr(instruction, name) for name in cls.model_fields}, "control": control}
        )

    def restore(self) -> Instruction:
        parsed = parse_instruction(self.text, self.pc, parse_control(self.control) if self.control else None)
        return replace(parsed, source=self.source, ptx=self.ptx, indirect_targets=self.indirect_targets)


class StoredKernel(BaseModel, ser_json_bytes="base64", val_json_bytes="base64", defer_build=True):
    resources: Kernel  # everything but the code, so that a new field of Kernel needs no line here
    instructions: tuple[StoredInstruction, ...] = Field(min_length=1)

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        resources = replace(kernel, origin="", instructions=())
        return cls(resources=resources, instructions=tuple(map(StoredInstruction.of, kernel.instructions)))

    def restore(self, origin: str) -> Kernel:
        try:
            instructions = tuple(each.restore() for each in self.instructions)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        return replace(self.resources, origin=origin, instructions=instructions)

"""A warp runs ahead of an ordered access until it needs its result, so dataflow must know each register."""

from pathlib import Path

import pytest
from devices import WAITING
from emulated import ARCHITECTURES, compile_source

from cyclestack.isa.analysis.dataflow import reads, writes
from cyclestack.isa.code.operands import RegisterFile
from cyclestack.traces.emulator.core.driver_constants import Target
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.decoding import decode
from cyclestack.traces.launch import make_launch
from cyclestack.traces.memory.device_memory import DeviceMemory


def unknown_to_the_analysis(kernel):
    """Give the instructions for which the emulator touches a general register that dataflow does not list."""
    launch = make_launch({"grid": 1, "block": kernel.block or 32})
    code = decode(Environment(kernel, launch, bytes(4096), DeviceMemory(), Target()))
    named = {each for instruction in kernel.instructions for each in reads(instruction) | writes(instruction)}
    count = max((each.number + 1 for each in named if each.file is RegisterFile.GENERAL), default=0)

    def numbers(registers):
        return {each.number for each in registers if each.file is RegisterFile.GENERAL}

    for index, first_op, end_op, *_ in code.slots.tolist():
        instruction, ops = kernel.instructions[index], code.ops[first_op:end_op]
        written = {row for op in ops for row in range(op["d"], op["d"] + op["words"]) if 0 <= row < count}
        read = {int(op[name]) for op in ops for name in "abc" if 0 <= op[name] < count}
        if written - numbers(writes(instruction)) or read - written - numbers(reads(instruction)):
            yield instruction.text


@pytest.mark.parametrize("sm", ARCHITECTURES)
@pytest.mark.parametrize(
    "source", [WAITING, Path(__file__).parent / "kernels/cooperation.cu"], ids=lambda p: p.stem
)
def test_the_emulator_touches_only_the_registers_that_dataflow_lists(source, sm):
    kernels = compile_source(source.read_text(), sm).kernels
    assert [text for kernel in kernels for text in unknown_to_the_analysis(kernel)] == []

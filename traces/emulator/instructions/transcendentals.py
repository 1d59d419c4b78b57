"""The special function unit: reciprocals, roots, exponentials and sines."""

import numpy as np

from cyclestack.isa.code.operands import Immediate
from cyclestack.traces.emulator.core.builder import ZERO, Builder, decodes
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.lanes import double, each_lane, set_double
from cyclestack.traces.emulator.core.state import MicroOp, Warp
from cyclestack.traces.emulator.instructions.bitwise import copy
from cyclestack.traces.emulator.instructions.conversions import from_double, to_double
from cyclestack.traces.emulator.instructions.floating import float_row
from cyclestack.traces.memory.pages import Lanes

_FUNCTIONS = ("RCP", "RSQ", "SQRT", "EX2", "LG2", "SIN", "COS", "TANH")
_RCP, _RSQ, _SQRT, _EX2, _LG2, _SIN, _COS, _TANH = range(len(_FUNCTIONS))


@Handler
def _special_function(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Give the correctly rounded value, of which the hardware's tables are within an ulp or two."""
    function = op.mode
    if function <= _SQRT:  # a loop of its own, which can be vectorised
        for lane in each_lane(warp):
            x = double(a, lane) if function == _RCP else np.sqrt(double(a, lane))
            set_double(d, lane, x if function == _SQRT else 1.0 / x)
        return
    for lane in each_lane(warp):
        x = double(a, lane)
        if function in (_EX2, _LG2):
            x = np.exp2(x) if function == _EX2 else np.log2(x)
        elif function in (_SIN, _COS):
            angle = (x - np.trunc(x)) * (2 * np.pi)  # the operand is in turns
            x = np.sin(angle) if function == _SIN else np.cos(angle)
        else:
            x = np.tanh(x)
        set_double(d, lane, x)


@decodes("MUFU")
def _decode_special_function(build: Builder) -> None:
    d, a = build.values
    if upper_only := build.among(("RCP64H", "RSQ64H")):
        value = build.temporary(2)
        copy(build, value.word(0), ZERO)
        upper = build.row(a, 2).word(1) if isinstance(a, Immediate) else float_row(build, a)
        copy(build, value.word(1), upper)
        result = build.emit(_special_function, None, value, words=2, mode=_FUNCTIONS.index(upper_only[0][:3]))
        copy(build, d, result.word(1))
        return
    function = _FUNCTIONS.index(build.among(_FUNCTIONS)[0])
    names = {"F16": "F16", "F16_V2": "F16", "BF16": "BF16", "BF16_V2": "BF16", "F32": "F32"}
    name = build.choice(names, "F32")
    flush = name == "F32" and function != _TANH
    value = build.emit(
        _special_function, None, to_double(build, a, name, flush=flush), words=2, mode=function
    )
    from_double(build, d, value, name, flush=flush)

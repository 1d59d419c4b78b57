"""Handlers: the routines that micro-operations point to. A kernel loads only those that it uses."""

from collections.abc import Callable

from cyclestack.base.jit import Routine, Table, call, inlined
from cyclestack.base.jit.language.vectors import (
    choose,
    load,
    store,
)
from cyclestack.isa.code.sizes import ALL_LANES, WARP_LANES
from cyclestack.traces.emulator.core.lanes import (
    all_lanes,
)
from cyclestack.traces.emulator.core.state import RESULT_ROW, Emulator, MicroOp, Warp
from cyclestack.traces.memory.pages import WORD, Lanes

HANDLERS: list["Handler"] = []


class Handler(Routine):
    """Decorates `function(warp, op, d, a, b, c)`, which writes all lanes of d, enabled or not."""

    arguments_overlap = False
    uses_memory = steers = False

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        HANDLERS.append(self)


class FlowHandler(Handler):
    """It may change the warp's course or its step's marks. When it runs, `warp.slot` is already the next."""

    steers = True


class InPlaceHandler(Handler):
    """It reads all its operands before it writes, so d may be one of them."""

    arguments_overlap = True


class MemoryHandler(Handler):
    """Decorates `function(emulator, warp, op, d, a, b, c)`."""

    uses_memory = steers = True


class AccessHandler(MemoryHandler):
    """One that changes neither the warp's course nor its step's marks."""

    steers = False


class LateHandler(MemoryHandler):
    """One so slow to compile that only a kernel that has it waits for that."""


def compile_handlers() -> list[int]:
    return [handler.address for handler in HANDLERS if not isinstance(handler, LateHandler)]


@inlined
def _merge(target: Lanes, result: Lanes, words: int, lanes: int) -> None:
    """Written as a choice, it would become a masked store, which is slow on AMD hosts."""
    taken, first = choose(lanes, all_lanes(WORD), all_lanes(0)), 0
    while first < words * WARP_LANES:
        new, old = load(result.words, first, WARP_LANES), load(target.words, first, WARP_LANES)
        store(target.words, first, old ^ (new ^ old) & taken)
        first += WARP_LANES


@inlined
def _operand(rows: Table[Lanes], warp: Warp, op: MicroOp, place: int) -> Lanes:
    return rows[op.rows[place] + (warp.first_row & op.own_masks[place])]


@inlined
def execute_op(emulator: Emulator, rows: Table[Lanes], warp: Warp, op: MicroOp) -> None:
    target, a = _operand(rows, warp, op, 0), _operand(rows, warp, op, 1)
    b, c = _operand(rows, warp, op, 2), _operand(rows, warp, op, 3)
    merges = warp.enabled | op.spared_lanes != ALL_LANES
    d = rows[RESULT_ROW] if merges else target
    if op.uses_memory:
        call(op.handler, (emulator, warp, op, d, a, b, c))
    else:
        call(op.handler, (warp, op, d, a, b, c))
    if merges:
        _merge(target, d, op.words, ALL_LANES if op.uniform else warp.enabled)

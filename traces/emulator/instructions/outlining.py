"""What stands in for the instructions that an outline does not compute."""

from cyclestack.base.jit.language.vectors import (
    store,
)
from cyclestack.isa.code.operands import Address
from cyclestack.traces.emulator.core.builder import ZERO, Builder
from cyclestack.traces.emulator.core.handlers import AccessHandler, FlowHandler
from cyclestack.traces.emulator.core.lanes import predicate
from cyclestack.traces.emulator.core.state import TRUE, Emulator, MicroOp, Warp
from cyclestack.traces.emulator.instructions.addressing import global_addresses, global_terms
from cyclestack.traces.memory.pages import Lanes


@AccessHandler
def _name_addresses(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    store(emulator.addresses, 0, global_addresses(op, a, b, warp.enabled & predicate(warp, op.p)))


def only_locate(build: Builder) -> None:
    """Trace an access's global addresses, and touch no page."""
    *_, address = (operand for operand in build.values if isinstance(operand, Address))
    base, uniform, terms = global_terms(build, address)
    p = (*build.predicates(0)[1], TRUE)[0]
    build.emit(_name_addresses, None, base, uniform, ZERO, words=1, p=p, traced=True, **terms)


@FlowHandler
def _skip(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    warp.slot = op.constant


def skip_to(build: Builder, slot: int) -> None:
    build.emit(_skip, constant=slot)

"""From a design to its model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cyclestack.models.counter_design import Design
from cyclestack.sim.counters.flushing import FlushingArray
from cyclestack.sim.counters.hybrid import HybridArray
from cyclestack.sim.counters.unit import CounterUnit
from cyclestack.sim.counters.whole_registers import FlatRegisters, MultiPass, TimeMultiplexed

_MODELS: Mapping[str, Callable[[Any, Sequence[str]], CounterUnit]] = {
    "hybrid": HybridArray,
    "flat": FlatRegisters,
    "largest_first": FlushingArray,
    "largest_recent": FlushingArray,
    "multiplexed": TimeMultiplexed,
    "multi_pass": MultiPass,
}


def build_unit(design: Design, names: Sequence[str]) -> CounterUnit:
    return _MODELS[design.kind](design, names)

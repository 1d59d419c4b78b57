"""What one launch leaves in L2 for the next."""

import numpy as np

from cyclestack.sim.cache import install, look_up, pick_victim, spread
from cyclestack.sim.machine import Machine
from cyclestack.sim.records import NONE
from cyclestack.traces.jit import Array, entry_point


def l2_contents(machine: Machine) -> list[Array]:
    """Give each partition's occupied ways, least recently used first."""
    partitions = np.split(machine.ways[: machine.l2_ways], machine.state.hardware.partitions)
    occupied = [ways[ways["tag"] != 0] for ways in partitions]
    return [ways[np.argsort(ways["stamp"], kind="stable")] for ways in occupied]


def preload_l2(machine: Machine, contents: list[Array]) -> None:
    for partition, lines in enumerate(contents):
        _preload(machine.states, partition, machine.ways, lines)


@entry_point
def _preload(machines: Array, partition: int, ways: Array, lines: Array) -> None:
    cache = machines[0].memory.l2[partition]
    for line in lines:
        cache_set = spread(line.tag - 1, cache.sets)
        if look_up(cache, ways, cache_set, line.tag - 1) == NONE:
            way = ways[pick_victim(cache, ways, cache_set)]
            install(cache, way, line.tag - 1)
            way.valid, way.dirty = line.valid, line.dirty

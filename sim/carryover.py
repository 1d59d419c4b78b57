"""What one launch leaves in L2 for the next, which may have another share of it."""

import numpy as np

from cyclestack.sim.cache import WAY_BITS, WAY_MASK, find_or_install, spread
from cyclestack.sim.machine import Machine
from cyclestack.traces.jit import Array, entry_point


def carry_l2(earlier: Machine, later: Machine) -> None:
    for partition, cache in enumerate(earlier.state.memory.l2[: earlier.state.hardware.partitions]):
        # Transposed and reversed, the sets give their next victims first and their newest lines last.
        firsts = cache.first_way + np.arange(cache.sets) * cache.ways
        tags = earlier.state.tags[firsts + np.arange(cache.ways)[::-1, None]]
        states = earlier.ways[(firsts + (tags & WAY_MASK))[tags != 0]]
        _install(later.states, partition, later.ways, (tags[tags != 0] >> WAY_BITS) - 1, states)


@entry_point
def _install(machines: Array, partition: int, ways: Array, lines: Array, states: Array) -> None:
    machine = machines[0]
    cache = machine.memory.l2[partition]
    for i in range(len(lines)):
        way = ways[find_or_install(cache, machine.tags, ways, spread(lines[i], cache.sets), lines[i])]
        way.valid, way.dirty, way.written = states[i].valid, states[i].dirty, states[i].written

"""Asks the dispatcher's policy in which order blocks go, and where. Clusters are left to `placement.py`."""

import numpy as np

from cyclestack.base.jit import NONE, Array, Table, entry_point, inlined, view
from cyclestack.sim.policies.plug import (
    DISPATCHER,
    FINISHED,
    ORDER,
    PICK,
    Plug,
    PolicyError,
    answer_below,
    ask,
    blame,
    log_counts,
    tell,
)
from cyclestack.traces.trace import LaunchShape


def show_launch(plugs: Table[Plug], shape: LaunchShape, blocks: int, blocks_per_sm: int) -> None:
    launch = plugs[DISPATCHER].launch
    launch.grid_x, launch.grid_y, launch.grid_z = shape.grid
    launch.blocks, launch.block_warps, launch.blocks_per_sm = blocks, shape.warps_per_block, blocks_per_sm


def chosen_order(plugs: Table[Plug]) -> Array | None:
    """Give the indices of the shown launch's blocks, if the policy has an order of its own."""
    if plugs[DISPATCHER].addresses[ORDER] == NONE:
        return None
    numbers = np.full(plugs[DISPATCHER].launch.blocks, NONE)
    _number_blocks(plugs, numbers)
    return np.argsort(numbers)


@entry_point
def _number_blocks(plugs: Table[Plug], numbers: Table[int]) -> None:
    plug = plugs[DISPATCHER]
    for number in range(len(numbers)):
        plug.block.number = number
        ask(plug, ORDER, 0)
        index = answer_below(plug, 0, len(numbers))
        if numbers[index] != NONE:
            blame(plug, index, number)
            raise PolicyError("order gives block {0:,} again for number {1:,}; give each block once")
        numbers[index] = number


@inlined
def choose_sm(plug: Plug, index: int, number: int, serial: int, vacated: int, cycle: int) -> int:
    """Give the SM for a block, or NONE."""
    block = plug.block
    block.index, block.number, block.serial, block.vacated, block.cycle = (
        index,
        number,
        serial,
        vacated,
        cycle,
    )
    sm = ask(plug, PICK, 0)
    if sm != NONE and not view(plug.sms)[sm].room:
        blame(plug, sm, 0)
        raise PolicyError("SM {0} has no room; return one that has, or None")
    return sm


@inlined
def note_finish(plug: Plug, index: int, sm: int, instruction: int, cycle: int) -> None:
    block = plug.block
    block.index, block.number, block.serial, block.vacated, block.cycle = index, NONE, NONE, sm, cycle
    view(plug.sms)[sm].resident -= 1
    tell(plug, FINISHED, 0)
    log_counts(plug, sm, instruction, cycle)

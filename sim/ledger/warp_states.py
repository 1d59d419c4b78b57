"""The ledger of warp states. It takes the clocks off a state as a warp enters it, and adds them as it leaves.

The clocks are the cycle and the scheduler's count of cycles with no issue. A ready list has such a pair for
each obstacle, which runs only while that stands. So a cycle costs the same however many warps are in it.
"""

from cyclestack.base.jit import NONE, Grid, Table, compiled, follow, inlined
from cyclestack.base.jit.language.intrinsics import add_pair, add_row, lowest_bit
from cyclestack.sim.ledger.account import Account, ObstacleCycles, end_shown_span
from cyclestack.sim.ledger.causes import REASONS, TABLE_ROW

_ENTER, _LEAVE = -1, 1
_REASONS = len(REASONS)


@inlined
def _add_list_clocks(
    target: ObstacleCycles, account: Account, number: int, sign: int, now: int, idle_cycles: int
) -> None:
    for obstacle in range(len(target.cycles)):
        add_row(target.cycles, obstacle, sign, account.lists[number].cycles)
    add_pair(target.cycles, account.obstacles[number], sign, now, idle_cycles)


@inlined
def enter_wait(account: Account, position: int, instruction: int, reason: int, now: int) -> None:
    """From `now` on, a sampler would see the warp waiting at `instruction` for `reason`."""
    account.shown[position] = row = reason * TABLE_ROW + instruction
    add_pair(follow(account.states).waiting, row, _ENTER, now, account.idle_cycles)


@inlined
def shown_wait(account: Account, position: int) -> tuple[int, int]:
    """Give the instruction and the reason of the wait that the warp last entered."""
    return account.shown[position] % TABLE_ROW, account.shown[position] // TABLE_ROW


@inlined
def leave_wait(account: Account, position: int, now: int) -> None:
    add_pair(follow(account.states).waiting, account.shown[position], _LEAVE, now, account.idle_cycles)
    if account.keeps_spans:
        instruction, reason = shown_wait(account, position)
        end_shown_span(account, position, instruction, reason, now)


@inlined
def enter_ready(account: Account, position: int, instruction: int, number: int, now: int) -> None:
    account.shown[position] = instruction
    _add_list_clocks(
        follow(account.states).ready[instruction], account, number, _ENTER, now, account.idle_cycles
    )


@inlined
def leave_ready(account: Account, position: int, instruction: int, number: int, now: int) -> None:
    _add_list_clocks(
        follow(account.states).ready[instruction], account, number, _LEAVE, now, account.idle_cycles
    )
    if account.keeps_spans:
        _end_ready_spans(account, number, 1 << position, now)


@inlined
def set_obstacle(account: Account, number: int, warps: int, obstacle: int, now: int) -> None:
    before, cycles = account.obstacles[number], account.lists[number].cycles
    if account.keeps_spans and obstacle != before:
        _end_ready_spans(account, number, warps, now)
    add_pair(cycles, before, _LEAVE, now, account.idle_cycles)
    add_pair(cycles, obstacle, _ENTER, now, account.idle_cycles)
    account.obstacles[number] = obstacle


@compiled
def _end_ready_spans(account: Account, number: int, warps: int, now: int) -> None:
    reason = follow(account.states).obstacle_reasons[number, account.obstacles[number]]
    while warps:
        position = lowest_bit(warps)
        warps &= warps - 1
        end_shown_span(account, position, account.shown[position], reason, now)


@inlined
def cut_span(account: Account, position: int, number: int, cycle: int) -> None:
    """End the span of a warp that stays in its ready list, or with NONE in its wait, at `cycle`."""
    if number == NONE:
        instruction, reason = shown_wait(account, position)
        end_shown_span(account, position, instruction, reason, cycle)
    else:
        _end_ready_spans(account, number, 1 << position, cycle)


@inlined
def close_state(
    account: Account, position: int, number: int, cycle: int, waits: Grid[int], ready: Table[ObstacleCycles]
) -> None:
    """In copies of the two tables, have a warp leave its ready list, or with NONE its wait, at `cycle`."""
    idle_cycles = account.idle_cycles + cycle - account.accounted
    instruction, reason = shown_wait(account, position)
    if number == NONE:
        add_pair(waits, instruction * _REASONS + reason, _LEAVE, cycle, idle_cycles)
    else:
        _add_list_clocks(ready[instruction], account, number, _LEAVE, cycle, idle_cycles)

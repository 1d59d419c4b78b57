"""Passes a wait at a pipe or at the load-store unit to those who held it. See `holders.py`."""

from cyclestack.base.jit import Table, compiled, entry_point, inlined, view
from cyclestack.base.jit.language.intrinsics import pick, quotient
from cyclestack.isa.code.opcode_classes import Pipe
from cyclestack.sim.ledger.account import Account
from cyclestack.sim.ledger.causes import MET_BARRIER, STALLED
from cyclestack.sim.ledger.holders import (
    Holders,
    come_to,
    hold_of,
    oldest_turn,
    owe,
    place_in_line,
    turn_at,
)
from cyclestack.sim.sm.code import Static
from cyclestack.sim.sm.payments import pay_passed
from cyclestack.sim.sm.state import Scheduler, Sm, Warp

# An SM's units: first those that its schedulers share, and then each one's own.
PIPES = len(Pipe)
LOAD_STORE_UNIT = int(Pipe.LSU)


@inlined
def unit_number(scheduler: Scheduler, static: Static, pipe: int) -> int:
    return pick(static.unit_shared, 0, (scheduler.number + 1) * PIPES) + pipe


@inlined
def take_turn(sm: Sm, unit: int, warp: Warp, blame: int, start: int, queued_cycles: int) -> int:
    """An instruction of the warp holds a unit from `start` on. Give its place."""
    holders = view(sm.holders)[unit]
    turn = holders.turns
    hold = hold_of(holders, turn)
    if come_to(holders, hold):
        _pay_holder(sm, holders, turn - holders.holds.length)
    if holders.launch != warp.last_instruction:
        holders.launch, holders.first_turn = warp.last_instruction, turn
    hold.start, hold.blame = max(start, hold_of(holders, turn - 1).start), blame
    holders.turns = turn + 1
    return place_in_line(unit, turn, queued_cycles)


@compiled
def _pay_holder(sm: Sm, holders: Holders, turn: int) -> None:
    hold, end = hold_of(holders, turn), hold_of(holders, turn + 1).start
    amount, inherited = holders.rate * (end - hold.start), holders.barrier_rate * (end - hold.start)
    _pay_hold(sm, sm.schedulers[0].account, holders, hold.blame, amount, inherited, hold.start, end)


@inlined
def _pay_hold(
    sm: Sm, account: Account, holders: Holders, blame: int, amount: int, inherited: int, start: int, end: int
) -> None:
    pay_passed(sm, account, blame, STALLED, holders.event, amount, start, end)
    if inherited:
        pay_passed(sm, account, blame, STALLED, holders.event | MET_BARRIER, inherited, start, end)


@compiled
def pass_to_holders(
    sm: Sm,
    account: Account,
    warp: Warp,
    holders: Holders,
    turn: int,
    cycles: int,
    amount: int,
    inherited: int,
) -> bool:
    """Divide a wait among those who held the unit for `cycles` before `turn`. Say whether any are known."""
    if turn <= oldest_turn(holders) or holders.launch != warp.last_instruction:
        return False
    end = hold_of(holders, turn).start
    first = turn_at(holders, end - cycles, turn)
    start, second = max(end - cycles, hold_of(holders, first).start), hold_of(holders, first + 1).start
    if end > second:
        rate, barrier_rate = quotient(amount, end - start), quotient(inherited, end - start)
        owe(holders, first + 1, turn, rate, barrier_rate)
        amount, inherited = amount - rate * (end - second), inherited - barrier_rate * (end - second)
    _pay_hold(sm, account, holders, hold_of(holders, first).blame, amount, inherited, start, second)
    return True


@entry_point
def pay_all_holders(sms: Table[Sm]) -> None:
    """Bring the stacks up to date. No later amount depends on when this is done."""
    for sm in sms:
        for holders in view(sm.holders):
            for turn in range(max(holders.turns - holders.holds.length, 0), holders.turns):
                if come_to(holders, hold_of(holders, turn)):
                    _pay_holder(sm, holders, turn)

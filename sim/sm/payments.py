"""Puts an amount on the stacks, or on an op that does not know its signature yet."""

from cyclestack.base.jit import compiled, follow, inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.sim.ledger.account import Account, add_charged_span
from cyclestack.sim.ledger.causes import PASSED_EVENT_BITS, PASSED_EVENT_SHIFT, STALLED
from cyclestack.sim.ledger.holders import hold_of, turn_of, unit_of_place
from cyclestack.sim.ledger.stacks import post
from cyclestack.sim.sm.ops import DEBT_KINDS, Op
from cyclestack.sim.sm.state import MOST_HELD_SPANS, Sm


@inlined
def pay(sm: Sm, account: Account, blame: int, state: int, events: int, amount: int) -> None:
    """`events` are those that the time keeps from where it was passed on."""
    if blame >= 0:
        post(follow(account.stacks), blame | events, state, amount)
        return
    op, kind = sm.ops[~blame], state - STALLED << PASSED_EVENT_BITS | events >> PASSED_EVENT_SHIFT
    if kind:
        op.other_debts |= 1 << kind
        view(sm.debts)[op.number * DEBT_KINDS + kind] += amount
    else:
        op.debt += amount


@compiled
def pay_passed(
    sm: Sm, account: Account, blame: int, state: int, events: int, amount: int, start: int, end: int
) -> None:
    """Pay an amount that is not simply one warp's share of the cycles from `start` to `end`."""
    if amount:
        pay(sm, account, blame, state, events, amount)
        if account.keeps_spans:
            add_span(sm, account, blame, state, events, amount, start, end)


@compiled
def add_span(
    sm: Sm, account: Account, blame: int, state: int, events: int, amount: int, start: int, end: int
) -> None:
    if blame >= 0:
        add_charged_span(account, blame | events, state, amount, start, end)
        return
    op = sm.ops[~blame]
    if op.held_spans == MOST_HELD_SPANS:  # any number of waits may be passed to one op
        add_charged_span(account, op.blame | events, state, amount, start, end)
        return
    held = view(sm.held_spans)[op.number * MOST_HELD_SPANS + op.held_spans]
    held.start, held.end, held.state, held.events, held.amount = start, end, state, events, amount
    op.held_spans += 1


@inlined
def pay_debts(sm: Sm, account: Account, op: Op) -> None:
    """Call when an op's signature is final."""
    holders = view(sm.holders)[unit_of_place(op.place)]
    hold = hold_of(holders, turn_of(holders, op.place))
    if hold.blame == ~op.number:
        hold.blame = op.blame
    if op.debt:
        post(follow(account.stacks), op.blame, STALLED, op.debt)
        op.debt = 0
    if op.other_debts | op.held_spans:
        _pay_other_debts(sm, account, op)


@compiled
def _pay_other_debts(sm: Sm, account: Account, op: Op) -> None:
    debts = view(sm.debts)[op.number * DEBT_KINDS :]
    while op.other_debts:
        kind = lowest_bit(op.other_debts)
        op.other_debts &= op.other_debts - 1
        events = kind % (1 << PASSED_EVENT_BITS) << PASSED_EVENT_SHIFT
        post(follow(account.stacks), op.blame | events, STALLED + (kind >> PASSED_EVENT_BITS), debts[kind])
        debts[kind] = 0
    for i in range(op.held_spans):
        held = view(sm.held_spans)[op.number * MOST_HELD_SPANS + i]
        add_charged_span(account, op.blame | held.events, held.state, held.amount, held.start, held.end)
    op.held_spans = 0

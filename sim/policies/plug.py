"""Where a policy meets the engine, which fills in views, calls a hook by address, and checks the answer."""

from cyclestack.base.jit import NONE, Int32, Link, Record, Span, Table, compiled, inlined, table, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, quotient, remainder
from cyclestack.base.jit.routines import call_checked
from cyclestack.models.gpu import MAX_WARPS_PER_SCHEDULER, MAX_WAYS
from cyclestack.sim.ledger.event_log import EventLog, emit_early
from cyclestack.sim.ledger.events import MAX_EVENTS_OF_POLICY
from cyclestack.sim.policies.views import (
    Access,
    Bank,
    Block,
    Channel,
    DramRequest,
    Launch,
    Request,
    Sm,
    Warp,
    Way,
)

# A GPU has a plug for each of POLICY_KEYS, in their order.
WARP_POLICY, DISPATCHER, L1_REPLACEMENT, L1_PREFETCHER, L2_REPLACEMENT, L2_PREFETCHER = range(6)
MAPPING, DRAM_SCHEDULER = range(6, 8)
HOOKS = (
    *("pick", "may_issue", "issued", "started", "finished", "accessed", "order"),
    *("bypass", "victim", "filled", "touched", "l2_slice", "dram_place"),
)
PICK, MAY_ISSUE, ISSUED, STARTED, FINISHED, ACCESSED, ORDER = range(7)
BYPASS, VICTIM, FILLED, TOUCHED, L2_SLICE, DRAM_PLACE = range(7, len(HOOKS))
PREFETCHED, USEFUL, DROPPED = range(3)  # the events that the engine counts for every prefetcher

MAX_NUMBERS, MAX_TABLES, MAX_DIMENSIONS = 64, 32, 3
MAX_PREFETCHES = 32
_BACKLOG_CYCLES = 1 << 12


class PolicyError(Exception):
    """Compiled code can raise only fixed text, so `{0}` and `{1}` stand for the plug's `answers`."""


class StateTable(Record):
    integers: Span[int]
    reals: Span[float]
    sizes: Table[int] = table(MAX_DIMENSIONS)


class State(Record):
    """The parameters and attributes of one unit's policy. As data, they need no recompilation."""

    integers: Table[int] = table(MAX_NUMBERS)
    reals: Table[float] = table(MAX_NUMBERS)
    tables: Table[StateTable] = table(MAX_TABLES)


class Plug(Record):
    is_answerable: int  # for whatever is raised now
    line: int  # of the policy's file, where it is or last was
    turns: int  # of the `while` loops in this call
    count: int  # of the candidates
    counted: int  # a mask of the events in `amounts`
    answers: Table[int] = table(3)
    wants_details: int  # of warps
    addresses: Table[int] = table(len(HOOKS))  # NONE without that hook
    states: Table[Span[State]] = table(len(HOOKS))  # for each unit
    pcs: Span[Int32]  # of the chip's instructions
    # The views.
    access: Link[Access]
    request: Request
    launch: Launch
    block: Block
    sms: Span[Sm]
    channel: Channel
    first_request: int
    requests: Span[DramRequest]
    bank_count: int
    banks: Span[Bank]
    warps: Table[Warp] = table(MAX_WARPS_PER_SCHEDULER)
    ways: Table[Way] = table(MAX_WAYS)
    # What it asks for and counts.
    prefetch_count: int
    prefetch_lines: Table[int] = table(MAX_PREFETCHES)
    prefetch_sectors: Table[int] = table(MAX_PREFETCHES)
    events: Link[EventLog]
    first_event: int
    counting_line: int
    amounts: Table[int] = table(MAX_EVENTS_OF_POLICY)
    max_increments: Table[int] = table(MAX_EVENTS_OF_POLICY)
    logged: Span[int]  # for each instance and event: the cycle that it has come to, times `max_increments`


def is_in_use(plug: Plug) -> bool:
    return max(plug.addresses) != NONE


@inlined
def has_hook(plug: Plug, hook: int) -> bool:
    return plug.addresses[hook] != NONE


@inlined
def ask(plug: Plug, hook: int, unit: int) -> int:
    plug.is_answerable, plug.turns = 1, 0
    call_checked(plug.addresses[hook], (plug, view(plug.states[hook])[unit]))
    plug.is_answerable = 0
    return plug.answers[0]


@inlined
def tell(plug: Plug, hook: int, unit: int) -> None:
    if has_hook(plug, hook):
        ask(plug, hook, unit)


@inlined
def ask_for_one(plug: Plug, hook: int, unit: int) -> int:
    """Give the `number` of the candidate that it picks."""
    if ask(plug, hook, unit) == NONE:
        blame(plug, 0, 0)
        raise PolicyError("the hook returns None; return one of its candidates")
    return plug.answers[0]


@inlined
def answer_below(plug: Plug, index: int, limit: int) -> int:
    if not 0 <= plug.answers[index] < limit:
        blame(plug, plug.answers[index], limit - 1)
        raise PolicyError("the hook returns {0:,}; keep that within 0 to {1:,}")
    return plug.answers[index]


@inlined
def blame(plug: Plug, first: int, second: int) -> None:
    """Call before raising a `PolicyError` about what a hook has returned."""
    plug.is_answerable, plug.answers[0], plug.answers[1] = 1, first, second


@inlined
def add_count(plug: Plug, event: int, amount: int) -> None:
    plug.amounts[event] += amount
    plug.counted |= 1 << event


@inlined
def log_counts(plug: Plug, instance: int, instruction: int, cycle: int) -> None:
    """Hand what the hooks have counted to the event log."""
    if plug.counted:
        _log_counts(plug, instance, instruction, cycle)


@compiled
def _log_counts(plug: Plug, instance: int, instruction: int, cycle: int) -> None:
    while plug.counted:
        event = lowest_bit(plug.counted)
        plug.counted &= plug.counted - 1
        most, counter = plug.max_increments[event], instance * MAX_EVENTS_OF_POLICY + event
        start = max(view(plug.logged)[counter], cycle * most)
        stop, plug.amounts[event] = start + plug.amounts[event], 0
        if not start <= stop <= (cycle + _BACKLOG_CYCLES) * most:
            plug.line = plug.counting_line or plug.line
            blame(plug, most, 0)
            raise PolicyError("an event keeps outrunning its counter's {0} a cycle; raise its max_increment")
        view(plug.logged)[counter] = stop
        while start < stop:
            amount = min(stop - start, most - remainder(start, most))
            due = quotient(start, most)
            emit_early(plug.events, plug.first_event + event, instance, instruction, due, amount)
            start += amount

"""The threads that advance the GPCs.

A quantum takes about a millisecond, and waking a thread a good part of one. So helpers wait for the next
round in compiled code, without sleeping. They leave it once none comes, or an errand needs a thread.
"""

from functools import partial

import numpy as np

from cyclestack.base.jit import HOST_LINE_BYTES, Record, Table, entry_point, inlined, table, zeros
from cyclestack.base.jit.language.intrinsics import exchange, fetch_and_add
from cyclestack.base.jit.routines import call_checked
from cyclestack.base.threads import WAITING_ERRAND, Errand, give_way
from cyclestack.sim.engine.gpc import Gpc, advance_gpc
from cyclestack.traces.emulator.interpreter import DONE

_PATIENCE_POLLS = 1 << 17  # about a millisecond
_WORDS_APART = 2 * HOST_LINE_BYTES // 8


class _Board(Record, align_bytes=2 * HOST_LINE_BYTES):
    """Only the first word of each table counts; the others keep them apart in the host's cache."""

    rounds: Table[int] = table(_WORDS_APART)
    unfinished: Table[int] = table(_WORDS_APART)
    advance: int  # the routine's address


class _Ticket(Record, align_bytes=2 * HOST_LINE_BYTES):
    is_open: Table[int] = table(1)


class Crew:
    def __init__(self, gpcs: Table[Gpc], threads: int) -> None:
        boards, self._threads = zeros(_Board), threads
        boards[0].advance = advance_gpc.address
        self._shared = boards, zeros(_Ticket, len(gpcs)), gpcs
        self._helpers: list[Errand[None] | None] = [None] * (min(threads, len(gpcs)) - 1)

    def advance(self, end_cycle: int, horizon_cycle: int, only_hungry: bool, with_helpers: bool) -> None:
        """Each GPC is then done, or has a status or hungry SMs."""
        for number, helper in enumerate(self._helpers if with_helpers else ()):
            if not helper or helper.has_ended():
                self._helpers[number] = self._summon(number + 1)
        unfinished = _lead(*self._shared, end_cycle, horizon_cycle, only_hungry)
        while unfinished:
            for helper in filter(None, self._helpers):
                helper.has_ended()  # it may have raised
            give_way()
            unfinished = _await_helpers(self._shared[0])

    def _summon(self, place: int) -> Errand[None]:
        """Each has its own stretch of GPCs, so that most stay with one host cache."""
        home = (place + 1) * len(self._shared[2]) // (len(self._helpers) + 1) - 1
        job = partial(_help, *self._shared, np.frombuffer(WAITING_ERRAND, np.int64), home)
        return Errand(job, self._threads, is_urgent=False)


@entry_point
def _lead(
    boards: Table[_Board],
    tickets: Table[_Ticket],
    gpcs: Table[Gpc],
    end_cycle: int,
    horizon_cycle: int,
    only_hungry: bool,
) -> int:
    board = boards[0]
    for number, gpc in enumerate(gpcs):
        if not only_hungry or gpc.hungry_count or gpc.status != DONE:
            gpc.end_cycle, gpc.horizon_cycle = end_cycle, horizon_cycle
            gpc.hungry_count = gpc.hungry_count if gpc.status != DONE else 0
            fetch_and_add(board.unfinished, 1)
            exchange(tickets[number].is_open, 1)
    fetch_and_add(board.rounds, 1)
    for number in range(len(gpcs)):
        _take(board, tickets[number], gpcs[number])
    return _unfinished_after_waiting(board)


@entry_point
def _help(
    boards: Table[_Board], tickets: Table[_Ticket], gpcs: Table[Gpc], errand: Table[int], home: int
) -> None:
    board, seen, polls = boards[0], 0, 0
    exchange(errand, 0)  # those that were queued before this one have begun
    while polls < _PATIENCE_POLLS and not (fetch_and_add(errand, 0) and exchange(errand, 0)):
        rounds, polls = fetch_and_add(board.rounds, 0), polls + 1
        if rounds != seen:
            seen, polls = rounds, 0
            for turn in range(len(gpcs)):
                number = (home + len(gpcs) - turn) % len(gpcs)
                _take(board, tickets[number], gpcs[number])


@entry_point
def _await_helpers(boards: Table[_Board]) -> int:
    return _unfinished_after_waiting(boards[0])


@inlined
def _take(board: _Board, ticket: _Ticket, gpc: Gpc) -> None:
    if exchange(ticket.is_open, 0):
        call_checked(board.advance, (gpc,))
        fetch_and_add(board.unfinished, -1)


@inlined
def _unfinished_after_waiting(board: _Board) -> int:
    for _ in range(_PATIENCE_POLLS):
        if not fetch_and_add(board.unfinished, 0):
            return 0
    return 1

"""Records and pointers mean the same to Python and to compiled code."""

import numpy as np
import pytest

from cyclestack.base.jit import (
    I8,
    Link,
    Record,
    Span,
    Storage,
    Table,
    aligned,
    as_array,
    connect,
    entry_point,
    field,
    follow,
    view,
    zeros,
)


class Way(Record, align_bytes=32):
    dirty: I8
    line: int = aligned(8)


class Bank(Record):
    reads: int
    ways: Span[Way]
    victim: Link[Way]


def evict(banks: Table[Bank]):
    for bank in banks:
        for way in view(bank.ways):
            follow(bank.victim).line += way.line
            bank.reads += 1


def test_fields_lie_where_their_declarations_put_them():
    assert (Way.offset_bytes("line"), Way.dtype.itemsize, Bank.offset_bytes("ways", "length")) == (8, 32, 16)


@pytest.mark.parametrize("function", [evict, entry_point(evict)], ids=["Python", "compiled"])
def test_pointers_lead_to_their_own_arrays_even_after_one_has_grown(function):
    banks, victim, storage = zeros(Bank, 2), zeros(Way), Storage()
    reads = field(banks, "reads")
    connect(as_array(banks)["victim"], victim)
    for number, bank in enumerate(banks):
        as_array(storage.allocate(bank.ways, 3))["line"] = 10**number
    function(banks)
    storage.grow(banks[0].ways, 5, used=2)[4].line = 1000
    function(banks)
    assert (victim[0].line, list(reads)) == (33 + 1032, [8, 6])


def test_a_pointer_refuses_an_array_of_another_type():
    with pytest.raises(AssertionError, match="is not"):
        connect(zeros(Bank)[0].ways, np.zeros(3))


def test_a_field_that_numpy_would_hide_is_refused():
    with pytest.raises(TypeError, match="size"):

        class Hidden(Record):
            size: int

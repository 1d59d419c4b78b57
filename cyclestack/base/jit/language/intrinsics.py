"""Single instructions of the host, for compiled code. Each body says what the instruction does."""

import threading
from typing import Any, cast

import numpy as np

from cyclestack.base.jit.language.marks import intrinsic
from cyclestack.base.jit.language.records import Grid, Record, Table, as_array

_UNCOMPILED_ATOMICS = threading.Lock()


@intrinsic
def count_bits(mask: int) -> int:
    """Count the set bits of a mask, which is not negative."""
    return int(mask).bit_count()


@intrinsic
def lowest_bit(mask: int) -> int:
    """Number the lowest set bit, or give 64 if there is none."""
    return int(mask & -mask).bit_length() - 1 if mask else 64


@intrinsic
def quotient(dividend: int, divisor: int) -> int:
    """Divide a number that is not negative by a positive one. `//` must allow for signs and for zero."""
    return int(dividend // divisor)


@intrinsic
def remainder(dividend: int, divisor: int) -> int:
    """Give what `quotient` leaves over."""
    return int(dividend % divisor)


@intrinsic
def pick(condition: int, if_true: int, if_false: int) -> int:
    """Choose without a branch, where the host could not predict one."""
    return int(if_true if condition else if_false)


@intrinsic
def mask_equal(values: Table[int], number: int) -> int:
    """Give a bit for each element that equals `number`. Here and below, arrays are fields of records."""
    return sum(1 << int(index) for index in np.flatnonzero(as_array(values) == number))


@intrinsic
def mask_below(values: Table[int], limit: int) -> int:
    return sum(1 << int(index) for index in np.flatnonzero(as_array(values) < limit))


@intrinsic
def decrement_above(values: Table[int], limit: int) -> None:
    as_array(values)[as_array(values) > limit] -= 1


@intrinsic
def add_pair(table: Grid[int], row: int, factor: int, first: int, second: int) -> None:
    """Add a multiple of two numbers to a row of a table with two columns."""
    as_array(table)[row] += (factor * first, factor * second)


@intrinsic
def add_row(table: Grid[int], row: int, factor: int, source: Grid[int]) -> None:
    """The same, with the numbers in that row of another such table."""
    as_array(table)[row] += factor * as_array(source)[row]


@intrinsic
def fetch_and_add(counters: Table[int], amount: int) -> int:
    """Add to the first in one step, which no other thread can divide. Give what it held."""
    with _UNCOMPILED_ATOMICS:
        counters[0] += amount
        return int(counters[0]) - amount


@intrinsic
def exchange(cells: Table[int], value: int) -> int:
    """The same for replacing the first. Whoever then reads it so sees all that this thread wrote before."""
    with _UNCOMPILED_ATOMICS:
        held, cells[0] = int(cells[0]), value
        return held


@intrinsic
def in_rows(values: Table[int], columns: int) -> Grid[int]:
    """For `reshape`, a run would have to import Numba."""
    return cast(Grid[int], as_array(values).reshape(-1, columns))


@intrinsic
def address_of(data: Table[Any] | Grid[Any] | Record) -> int:
    """Say where data lies in the host's memory. It is for prefetches, which uncompiled do nothing."""
    return 0


@intrinsic
def prefetch_address(address: int) -> None:
    """Start to bring a byte into the host's cache. It changes no result, and any address is safe."""


@intrinsic
def prefetch(data: Table[Any] | Grid[Any] | Record, offset_bytes: int) -> None:
    """The same for a byte of, or near, an array or a record."""

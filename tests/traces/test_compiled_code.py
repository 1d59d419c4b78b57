"""Our changes to Numba's compiler give what Python gives."""

import numba
import numpy as np
import pytest

from cyclestack.base.jit import I16, I32, Grid, Record, Table, compiled, entry_point, table, zeros
from cyclestack.base.jit.language.intrinsics import (
    add_pair,
    add_row,
    count_bits,
    decrement_above,
    lowest_bit,
    mask_below,
    mask_equal,
    pick,
    prefetch,
    quotient,
    remainder,
)
from cyclestack.base.jit.language.vectors import (
    Pattern,
    any_bits,
    choose,
    converted,
    from_halves,
    gather,
    greatest,
    joined,
    least,
    load,
    mask_of,
    permuted,
    reinterpreted,
    shuffle,
    store,
    total,
)


def arithmetic(values: Table[int], results: Grid[int]):
    for i in range(len(values)):
        value = values[i]
        prefetch(values, value)
        results[i, 0], results[i, 1] = value // 1024, value % 1024
        results[i, 2], results[i, 3] = value // 12, value % 1
        results[i, 4], results[i, 5] = count_bits(abs(value)), lowest_bit(value)
        results[i, 6] = values[-1]


def test_division_bits_and_a_literal_index_from_the_end():
    values = np.array([0, 1, -1, 1023, 1024, -1024, -1025, 3 << 40, -(1 << 62), (1 << 63) - 1])
    expected, results = np.zeros((2, len(values), 7), np.int64)
    arithmetic(values, expected)
    entry_point(arithmetic)(values, results)
    assert expected[6].tolist() == [-2, 1023, -86, 0, 2, 0, values[-1]]
    np.testing.assert_array_equal(results, expected)


class Rows(Record):
    small: Table[I16] = table(16)
    pairs: Grid[int] = table(4, 2)
    others: Grid[int] = table(4, 2)
    narrow: I32


def on_rows(rows: Table[Rows], results: Grid[int]):
    for i in range(len(rows)):
        row = rows[i]
        results[i, 0], results[i, 1] = mask_equal(row.small, row.small[i % 16]), mask_below(row.small, 2)
        results[i, 2], results[i, 3] = quotient(1 << 50, i + 1), remainder(1 << 50, i + 1)
        results[i, 4], results[i, 5] = (
            pick(row.narrow > 0, i, -i),
            pick(i & 2, row.narrow // 8, row.narrow % 8),
        )
        decrement_above(row.small, i % 5)
        add_pair(row.pairs, i % 4, -1, i, 1 << 40)
        add_row(row.pairs, (i + 1) % 4, 1, row.others)


def test_vector_operations_and_unsigned_division():
    rng, rows = np.random.default_rng(0), np.zeros(50, Rows.dtype)
    for name in Rows.dtype.names:
        rows[name] = rng.integers(-9, 9, size=rows[name].shape)
    copies, (expected, results) = rows.copy(), np.zeros((2, len(rows), 6), np.int64)
    on_rows(rows, expected)
    assert rows.tobytes() != copies.tobytes()
    entry_point(on_rows)(copies, results)
    np.testing.assert_array_equal(results, expected)
    np.testing.assert_array_equal(copies, rows)


PATTERN = Pattern((3, 1, 4, 1) * 8)


def on_vectors(words: Table[I32], offsets: Table[int], results: Table[int]):
    a, b = load(words, 0, 32), load(words, 32, 32)
    chosen = choose(a < b, a ^ b, a - b)
    results[0], results[1] = mask_of(a < b), any_bits(a & 0x5A5)
    results[2], results[3] = least(chosen), greatest(chosen)
    results[4] = total(converted(choose(0xF0F1, a, b), np.int64))
    halves = reinterpreted(a & 0x3BFF3BFF, np.uint16)
    store(words, 64, reinterpreted(from_halves(halves), np.int32))
    store(words, 128, joined(permuted(a, b & 31), shuffle(b, PATTERN)))
    store(words, 192, gather(words, offsets, 1, 8, 2))


def test_vectors_of_lanes():
    rng = np.random.default_rng(1)
    words, offsets = rng.integers(-(1 << 30), 1 << 30, 208, np.int32), 4 * rng.integers(60, size=9)
    copies, (expected, results) = words.copy(), np.zeros((2, 5), np.int64)
    on_vectors(words, offsets, expected)
    entry_point(on_vectors)(copies, offsets, results)
    np.testing.assert_array_equal(results, expected)
    np.testing.assert_array_equal(copies, words)


def test_python_can_call_a_function_that_was_compiled_as_a_callee():
    @compiled
    def twice(number):
        return 2 * number

    @entry_point
    def one_more(number: int) -> int:
        return twice(number) + 1

    assert (twice(4), one_more(4), twice(5)) == (8, 9, 10)


class Row(Record):
    cells: Table[int] = table(4)
    behind: int


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="scripts/check-bounds runs it")
def test_with_bounds_checks_an_index_past_a_field_is_caught():
    @compiled
    def cell(row, index):
        return row.cells[index]

    @entry_point
    def read(rows: Table[Row], index: int) -> int:
        return cell(rows[0], index)

    assert read(zeros(Row), 3) == 0
    for index in (4, -1):
        with pytest.raises(IndexError):
            read(zeros(Row), index)

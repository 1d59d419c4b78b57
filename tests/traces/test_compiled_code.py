"""Our changes to Numba's compiler give what Python gives."""

import numpy as np

from cyclestack.traces.intrinsics import count_bits, lowest_bit, prefetch
from cyclestack.traces.jit import entry_point


def arithmetic(values, results):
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

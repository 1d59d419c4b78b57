"""Short arrays of a fixed length, which compiled code keeps in the host's vector registers.

They take NumPy's arithmetic, bitwise and comparing operators, with a vector of the same type or a number.
That must be a literal or have the elements' type, so that NumPy, which runs the code uncompiled, agrees.
"""

from typing import Any, TypeAlias

import numpy as np

from cyclestack.base.jit.language.marks import Array, intrinsic
from cyclestack.base.jit.language.records import Grid, Table, as_array

Vector: TypeAlias = Array


class Pattern(tuple[int, ...]):
    """The elements that a `shuffle` takes, in their new order. It must be a global, or in a closure."""


@intrinsic
def load(source: Table[Any] | Grid[Any] | Array, start: int, count: int) -> Vector:
    """`count` is a constant. A grid's rows lie end to end."""
    return as_array(source).reshape(-1)[start : start + count].copy()


@intrinsic
def store(target: Table[Any] | Grid[Any], start: int, values: Vector) -> None:
    as_array(target).reshape(-1)[start : start + len(values)] = values


@intrinsic
def gather(source: Table[Any], offsets_bytes: Table[int], first: int, count: int, width: int) -> Vector:
    """Take `width` elements at each of `count` offsets, from the `first` on. Both numbers are constants."""
    starts = as_array(offsets_bytes)[first : first + count] // source.itemsize
    places: Array = (starts[:, None] + np.arange(width)).ravel()
    return as_array(source)[places]


@intrinsic
def permuted(values: Vector, indices: Vector) -> Vector:
    """As `shuffle`, for indices that are not constant. They wrap round."""
    return np.take(values, indices, mode="wrap")


@intrinsic
def repeated(value: Any, count: int) -> Vector:
    return np.full(count, value)


@intrinsic
def shuffle(values: Vector, pattern: Pattern) -> Vector:
    return values[list(pattern)]


@intrinsic
def joined(first: Vector, second: Vector) -> Vector:
    """The two must have one length."""
    return np.concatenate([first, second])


@intrinsic
def converted(values: Vector, kind: type[np.number[Any]]) -> Vector:
    """Floats cannot become integers."""
    return values.astype(kind)


@intrinsic
def reinterpreted(values: Vector, kind: type[np.number[Any]]) -> Vector:
    return values.view(kind)


@intrinsic
def from_halves(codes: Vector) -> Vector:
    """Give the floats for which the 16-bit codes of FP16 stand."""
    return codes.view(np.float16).astype(np.float32)


@intrinsic
def mask_of(holds: Vector) -> int:
    """Give a bit for each of up to 32 truth values."""
    return int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little")


@intrinsic
def choose(condition: Vector | int, if_true: Vector, if_false: Vector) -> Vector:
    """The condition has a truth value for each element, or a bit."""
    holds = condition if isinstance(condition, np.ndarray) else condition >> np.arange(len(if_true)) & 1
    return np.where(holds, if_true, if_false)


@intrinsic
def least(values: Vector) -> int:
    return int(values.min())


@intrinsic
def greatest(values: Vector) -> int:
    return int(values.max())


@intrinsic
def any_bits(values: Vector) -> int:
    """Give the bits that are set in any element."""
    return int(np.bitwise_or.reduce(values))


@intrinsic
def total(values: Vector) -> int:
    return int(values.sum())

"""Views of arrays for users' code, which is compiled with `checked`."""

from typing import Any, TypeVar

from cyclestack.base.jit.language.marks import Array, intrinsic
from cyclestack.base.jit.language.records import Table, as_array, as_table

Element = TypeVar("Element")


@intrinsic
def frozen(values: Table[Element]) -> Table[Element]:
    """Give the same elements, in an array that cannot be assigned to."""
    array = as_array(values).view()
    array.flags.writeable = False
    return as_table(array)


@intrinsic
def shaped(values: Table[Any], shape: tuple[int, ...]) -> Array:
    """As `reshape`, but nothing checks that the sizes agree."""
    return as_array(values).reshape(shape)

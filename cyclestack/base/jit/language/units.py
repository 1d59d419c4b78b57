"""What is compiled as a whole, and the name that tells its machine code from any other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import get_annotations
from typing import Any

from cyclestack.base.jit.language.fingerprints import fingerprint, layout_of


@dataclass(frozen=True, eq=False)
class Unit:
    """A function that is compiled by itself, with all that it calls, for the types of its annotations."""

    function: Callable[..., Any]
    is_entry_point: bool = False
    arguments_overlap: bool = True

    @cached_property
    def kinds(self) -> list[Any]:
        return [kind for name, kind in get_annotations(self.function).items() if name != "return"]

    @cached_property
    def symbol(self) -> str:
        told = [*map(layout_of, self.kinds)], self.is_entry_point, self.arguments_overlap
        return f"{self.function.__name__.strip('_<>')}_{fingerprint(self.function, *told)}"

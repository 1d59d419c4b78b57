"""How long jobs say how far they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float], None]  # what is being done, and the fraction of it that is


_compilation_listeners: list[Callable[[], object]] = []


@contextmanager
def on_first_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Compiling takes long enough to be worth a word."""
    _compilation_listeners.append(callback)
    try:
        yield
    finally:
        with suppress(ValueError):
            _compilation_listeners.remove(callback)


def note_compilation() -> None:
    while _compilation_listeners:
        _compilation_listeners.pop()()

"""Machine code on disk: shipped in the wheel, or else compiled once and kept in the user's cache.

Loading it needs only LLVM's linker, so a run that compiles nothing does not import Numba.
"""

import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from inspect import get_annotations
from pathlib import Path
from typing import Any

from cyclestack.base.cache import cache_folder, keep, note_use, prune
from cyclestack.base.errors import CyclestackWarning
from cyclestack.base.jit import host
from cyclestack.base.jit.fingerprints import fingerprint, layout_of

SHIPPED = Path(__file__).with_name("shipped")
_CHECKSUM_BYTES = 4
_listeners: list[Callable[[], object]] = []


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

    def file_name(self, processor: str) -> str:
        return f"{self.symbol}.{processor}.o"

    def stored(self, processor: str) -> bytes | None:
        """A file that is damaged counts as absent."""
        for folder in (SHIPPED, cache_folder()):
            with suppress(OSError):
                content = (path := folder / self.file_name(processor)).read_bytes()
                if (
                    content[:_CHECKSUM_BYTES] == _checksum(content[_CHECKSUM_BYTES:])
                    and content[_CHECKSUM_BYTES:]
                ):
                    if folder != SHIPPED:
                        note_use(path)
                    return content
        return None

    def built(self, processor: str) -> bytes:
        """Give the content of its file: a checksum, whether it calls Numba's helpers, and the object code."""
        if content := self.stored(processor):
            return content
        while _listeners:
            _listeners.pop()()
        from cyclestack.base.jit.compiler.building import build

        machine_code, needs_helpers = build(self, processor)
        content = bytes([needs_helpers]) + machine_code
        content = _checksum(content) + content
        _prune_once()
        try:
            keep(cache_folder() / self.file_name(processor), content)
        except OSError as error:
            cause = f"compiled code cannot be kept in {cache_folder()}: {error.strerror}"
            warnings.warn(f"{cause}; set NUMBA_CACHE_DIR to a writable folder", CyclestackWarning, 1)
        return content

    @cached_property
    def address(self) -> int:
        content = self.built(host.processor())[_CHECKSUM_BYTES:]
        if content[0]:  # as for `math.gamma` in a policy
            from cyclestack.base.jit.compiler.numba_internals import target_context

            target_context()
        return host.load(content[1:], self.symbol)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


_prune_once = cache(prune)


@contextmanager
def on_first_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Compiling takes long enough to be worth a word."""
    _listeners.append(callback)
    try:
        yield
    finally:
        with suppress(ValueError):
            _listeners.remove(callback)

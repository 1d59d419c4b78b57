"""The user's cache folder: what takes long to build, each under a hash of what it was built from."""

import hashlib
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from platformdirs import user_cache_path

KEPT_DAYS = 30
_CHECKSUM_BYTES = 4
# NUMBA_CACHE_DIR may hold a folder of the user's with our name, so only what is named like this is deleted.
_ENTRY_NAME = re.compile(r"([\w-]+[-_])?[0-9a-f]{20}([0-9a-f]{20})?(\.[\w-]+\.o|\.lark)?")


def cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return (Path(chosen, "cyclestack") if chosen else user_cache_path("cyclestack")).absolute()


def note_use(entry: Path) -> None:
    with suppress(OSError):  # a cache may be read-only
        os.utime(entry)


def read_entry(entry: Path) -> bytes | None:
    """One that is damaged counts as absent."""
    with suppress(OSError):
        whole = entry.read_bytes()
        if (content := whole[_CHECKSUM_BYTES:]) and whole.startswith(_checksum(content)):
            if entry.parent == cache_folder():
                note_use(entry)
            return content
    return None


def keep(entry: Path, content: bytes, mode: int = 0o644) -> None:
    """Several processes may write at once, so the file appears whole or not at all."""
    _prune_once()
    entry.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=entry.parent, delete=False) as file:
        file.write(_checksum(content) + content)
    Path(file.name).chmod(mode)
    Path(file.name).replace(entry)


def remembered(kind: str, inputs: object, make: Callable[[], str]) -> str:
    """Give what `make` gave before for inputs of the same `repr`. It holds users' code, so it is private."""
    entry = cache_folder() / f"{kind}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:40]}"
    if content := read_entry(entry):
        return zlib.decompress(content).decode()
    text = make()
    with suppress(OSError):
        keep(entry, zlib.compress(text.encode(), 1), 0o600)
    return text


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def prune() -> None:
    """Delete the entries that nothing has used for KEPT_DAYS."""
    oldest = time.time() - KEPT_DAYS * 24 * 3600
    for entry in cache_folder().glob("*"):
        with suppress(OSError):  # another process may be pruning too
            if _ENTRY_NAME.fullmatch(entry.name) and entry.lstat().st_mtime < oldest:
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()


_prune_once = cache(prune)

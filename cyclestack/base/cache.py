"""The user's cache folder: what takes long to build, each under a hash of what it was built from."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from platformdirs import user_cache_path

KEPT_DAYS = 30


def cache_folder() -> Path:
    """All that lies in it is ours, and may be deleted."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return (Path(chosen, "cyclestack") if chosen else user_cache_path("cyclestack")).absolute()


def note_use(entry: Path) -> None:
    with suppress(OSError):  # a cache may be read-only
        os.utime(entry)


def keep(entry: Path, content: bytes) -> None:
    """Several processes may write at once, so the file appears whole or not at all."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=entry.parent, delete=False) as file:
        file.write(content)
    Path(file.name).chmod(0o644)
    Path(file.name).replace(entry)


def prune() -> None:
    """Delete the entries that nothing has used for KEPT_DAYS."""
    oldest = time.time() - KEPT_DAYS * 24 * 3600
    for entry in cache_folder().glob("*"):
        with suppress(OSError):  # another process may be pruning too
            if entry.lstat().st_mtime < oldest:
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()

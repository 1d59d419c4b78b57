"""Compiles all of the simulator ahead of its first run: `python -m cyclestack.sim.precompiling [FOLDER]`.

The code goes to the user's cache. A folder gets it too, for each processor that a wheel serves.
"""

import sys
from functools import cache
from importlib import import_module
from itertools import product
from pathlib import Path
from pkgutil import walk_packages

from cyclestack.base.cache import keep
from cyclestack.base.jit.compiler import host
from cyclestack.base.jit.language.units import Unit
from cyclestack.base.jit.routines import UNITS
from cyclestack.base.jit.store import built, file_name, stored
from cyclestack.base.pool import Pool
from cyclestack.base.threads import thread_count
from cyclestack.models.loading import load_gpu
from cyclestack.sim.engine.plugging import plugs_of

_MOST_WORKERS = 8  # each repeats the work on the functions that units share
_HERE = ("cyclestack.traces", "cyclestack.sim")


def precompile(folder: Path | None = None) -> None:
    processors = host.served_processors() if folder else [host.processor()]
    lacking = [
        (number, processors)
        for number, unit in enumerate(all_units())
        if not all(stored(unit, each) for each in processors)
    ]
    with Pool(_build, min(thread_count(), _MOST_WORKERS, len(lacking))) as pool:
        list(pool.run(reversed(lacking), if_lost=_build))  # the engine's are last, and take longest
    if folder:
        for unit, each in product(all_units(), processors):
            keep(folder / file_name(unit, each), built(unit, each))


@cache
def all_units() -> list[Unit]:
    """Those of the default policies exist once they have been plugged in."""
    for package in _HERE:
        for module in walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    plugs_of(load_gpu("a100"))
    return list(UNITS)


def _build(task: tuple[int, list[str]]) -> None:
    number, processors = task
    for each in processors:
        built(all_units()[number], each)


if __name__ == "__main__":
    # Workers find the functions under the module's own name.
    import_module("cyclestack.sim.precompiling").precompile(*map(Path, sys.argv[1:]))

"""Per-instruction cycle stacks for NVIDIA GPU kernels, with no GPU.

The names listed here are the whole public API. They load on first use, so that the model layers
can import `cyclestack.errors` and `--help` stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "cyclestack.errors",
    "Profile": "cyclestack.sim.profile",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cyclestack' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

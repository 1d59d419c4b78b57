"""The choices that a designer may make otherwise. A policy's file imports from here; see docs/policies.md."""

from cyclestack.base.jit import Table
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.sim.policies.kinds import (
    AddressMapping,
    Dispatcher,
    DramScheduler,
    Event,
    Prefetcher,
    Replacement,
    Unit,
    WarpScheduler,
)
from cyclestack.sim.policies.views import (
    Access,
    Bank,
    Block,
    Channel,
    DramRequest,
    Launch,
    Request,
    Sm,
    Warp,
    Way,
)

__all__ = [
    "Access",
    "AddressMapping",
    "Bank",
    "Block",
    "Channel",
    "Dispatcher",
    "DramRequest",
    "DramScheduler",
    "Event",
    "Launch",
    "Prefetcher",
    "Replacement",
    "Request",
    "Sm",
    "Table",
    "Unit",
    "Warp",
    "WarpScheduler",
    "Way",
    "scramble",
]

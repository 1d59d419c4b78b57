"""Brings state into the host's cache a little before it is used.

The other SMs push an SM's state out between two of its turns, and the host drops prefetches that come in a
burst. So its forecast is asked for a little at a time, while the SM before it runs.
"""

from cyclestack.base.jit import HOST_LINE_BYTES, inlined
from cyclestack.base.jit.language.intrinsics import prefetch, prefetch_address
from cyclestack.sim.host.forecast import ENTRY_BYTES, Forecast

_ENTRIES_PER_STEP = 4
_LIST_AHEAD_BYTES = 5 * HOST_LINE_BYTES  # the list is not in the cache either


@inlined
def prefetch_some(forecast: Forecast, start: int) -> int:
    """Ask for a few entries of a list, and give the first of the others."""
    if start >= forecast.count:
        return start
    prefetch(forecast.addresses, start * forecast.addresses.itemsize + _LIST_AHEAD_BYTES)
    for entry in range(_ENTRIES_PER_STEP):
        for offset in range(0, ENTRY_BYTES, HOST_LINE_BYTES):
            prefetch_address(forecast.addresses[(start + entry) % len(forecast.addresses)] + offset)
    return start + _ENTRIES_PER_STEP


@inlined
def prefetch_list(forecast: Forecast) -> None:
    """Ask for the start of the list itself."""
    for offset in range(0, _LIST_AHEAD_BYTES + 2 * HOST_LINE_BYTES, HOST_LINE_BYTES):
        prefetch(forecast, offset)

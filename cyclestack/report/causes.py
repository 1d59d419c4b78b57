"""The one colour of each cause of lost time, for every view.

The hues are Paul Tol's for colour-blind readers: his muted scheme, with an orange and a grey.
Each cause also has a letter, for output with no colour.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    name: str
    letter: str
    colour: str


ISSUE = Cause("issuing", "#", "#117733")
LATENCY = Cause("dependence", "=", "#BBBBBB")
L1_MISS = Cause("L1 miss", "L", "#CC6677")
L2_MISS = Cause("L2 miss", "D", "#882255")
UNCOALESCED = Cause("uncoalesced", "U", "#DDCC77")
BANK_CONFLICT = Cause("bank conflict", "K", "#AA4499")
ATOMIC = Cause("atomic", "A", "#999933")
BUSY = Cause("busy pipe or queue", "Q", "#44AA99")
BARRIER = Cause("barrier", "B", "#88CCEE")
BRANCH = Cause("branch", "J", "#332288")
FETCH = Cause("instruction or constant miss", "F", "#EE7733")
OUTSIDE = Cause("launch and idle", ".", "#777777")
CAUSES = (
    ISSUE,
    LATENCY,
    L1_MISS,
    L2_MISS,
    UNCOALESCED,
    BANK_CONFLICT,
    ATOMIC,
    BUSY,
    BARRIER,
    BRANCH,
    FETCH,
    OUTSIDE,
)

_OF_STATE = {"compute": ISSUE, "flushed": BRANCH, "drained": FETCH, "launch": OUTSIDE, "idle": OUTSIDE}
# A stall with several events takes the first here: what the programmer can change, then the longest trip.
_OF_EVENT = {
    "barrier": BARRIER,
    "bank_conflict": BANK_CONFLICT,
    "atomic": ATOMIC,
    "uncoalesced": UNCOALESCED,
    "l2_miss": L2_MISS,
    "l1_miss": L1_MISS,
    "const_miss": FETCH,
    "queue_full": BUSY,
    "pipe_busy": BUSY,
}


def cause_of(component: str) -> Cause:
    """Group a stack's component, or a key of `outside`.

    >>> cause_of("stalled:l1_miss+l2_miss").name, cause_of("compute:l1_miss").name
    ('L2 miss', 'issuing')
    """
    state, _, signature = component.partition(":")
    events = signature.split("+")
    return _OF_STATE.get(state) or next((_OF_EVENT[name] for name in _OF_EVENT if name in events), LATENCY)


def cycles_by_cause(stack: Mapping[str, float]) -> dict[Cause, float]:
    """Add up a stack's components, in the order of CAUSES."""
    totals = dict.fromkeys(CAUSES, 0.0)
    for component, cycles in stack.items():
        totals[cause_of(component)] += cycles
    return {cause: cycles for cause, cycles in totals.items() if cycles > 0}

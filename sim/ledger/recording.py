"""The ledgers as they stand at one cycle of a simulation."""

from dataclasses import dataclass

import numpy as np

from cyclestack.base.jit import Array
from cyclestack.sim.ledger.causes import (
    CAUSE_BITS,
    SIGNATURE_BITS,
    STATE_BITS,
)
from cyclestack.sim.ledger.events import PIPE_ISSUES, THREAD_INSTRUCTIONS


@dataclass(frozen=True)
class Recording:
    """Sums over all simulated schedulers. They are exact integers until they are extrapolated."""

    cycles: float
    stack_keys: Array  # in order. A later recording has all those of an earlier one
    stack_units: Array  # cycles with no issue, in UNITs
    warp_states: Array  # [instruction, reason, all or not issued]
    events: Array  # [instruction, event]

    @property
    def issues(self) -> Array:
        """For each instruction."""
        return np.asarray(self.events[:, PIPE_ISSUES:THREAD_INSTRUCTIONS].sum(axis=1))

    @property
    def stack_instructions(self) -> Array:
        return self.stack_keys >> CAUSE_BITS

    @property
    def stack_states(self) -> Array:
        return self.stack_keys >> SIGNATURE_BITS & (1 << STATE_BITS) - 1

    @property
    def stack_signatures(self) -> Array:
        return self.stack_keys & (1 << SIGNATURE_BITS) - 1

    def plus(self, earlier: "Recording", times: float) -> "Recording":
        """Add a multiple of a recording from the same simulation."""
        earlier_units = np.zeros(len(self.stack_keys), earlier.stack_units.dtype)
        earlier_units[np.searchsorted(self.stack_keys, earlier.stack_keys)] = earlier.stack_units
        return Recording(
            self.cycles + times * earlier.cycles,
            self.stack_keys,
            self.stack_units + times * earlier_units,
            self.warp_states + times * earlier.warp_states,
            self.events + times * earlier.events,
        )

"""The ledgers as they stand at one cycle of a simulation."""

from dataclasses import dataclass, fields

import numpy as np

from cyclestack.sim.causes import SIGNATURE_BITS
from cyclestack.sim.events import PIPE_ISSUES, THREAD_INSTRUCTIONS
from cyclestack.sim.ledger import STATE_BITS
from cyclestack.sim.machine import Machine
from cyclestack.sim.sm import count_empty_cycles
from cyclestack.traces.jit import Array


@dataclass(frozen=True)
class Recording:
    """Sums over all simulated schedulers. They are exact integers until they are extrapolated."""

    cycles: float
    empty_cycles: float  # with no warp on the scheduler
    stack_keys: Array  # in the order of first use, so a later recording's begin with an earlier one's
    stack_units: Array  # cycles with no issue, in UNITs
    warp_states: Array  # [instruction, reason, all or not issued]
    events: Array  # [instruction, event]

    @staticmethod
    def of(machine: Machine, cycle: int) -> "Recording":
        state = machine.state
        stacks = state.stacks[: state.stack_count]
        return Recording(
            cycle,
            count_empty_cycles(machine.states, machine.sms, cycle),
            stacks["key"].copy(),
            stacks["amount"].copy(),
            state.warp_states[: state.instructions].copy(),
            state.tallies[: state.instructions].copy(),
        )

    @property
    def issues(self) -> Array:
        """For each instruction."""
        return np.asarray(self.events[:, PIPE_ISSUES:THREAD_INSTRUCTIONS].sum(axis=1))

    @property
    def stack_instructions(self) -> Array:
        return self.stack_keys >> STATE_BITS + SIGNATURE_BITS

    @property
    def stack_states(self) -> Array:
        return self.stack_keys >> SIGNATURE_BITS & (1 << STATE_BITS) - 1

    @property
    def stack_signatures(self) -> Array:
        return self.stack_keys & (1 << SIGNATURE_BITS) - 1

    def plus(self, earlier: "Recording", times: float) -> "Recording":
        """Add a multiple of a recording from the same simulation."""
        sums = {"stack_keys": self.stack_keys}
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(earlier, field.name)
            if field.name == "stack_units":
                theirs = np.pad(theirs, (0, len(ours) - len(theirs)))
            sums.setdefault(field.name, ours + times * theirs)
        return Recording(**sums)  # type: ignore[arg-type]

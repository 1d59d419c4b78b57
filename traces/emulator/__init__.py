"""Runs SASS under a launch, computing real values, and yields what each warp executed. See docs/emulator.md."""

from cyclestack.traces.emulator.launching import emulate, execute

__all__ = ["emulate", "execute"]

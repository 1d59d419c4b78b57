"""Runs SASS under a launch, with real values, and gives what each warp executed. See docs/emulator.md."""

from cyclestack.traces.emulator.launching import emulate, execute

__all__ = ["emulate", "execute"]

"""Which part of a launch is timed."""

from dataclasses import dataclass

from cyclestack.sim.machine import Portion
from cyclestack.sim.records import NOWHERE
from cyclestack.sim.thinning import ThinnedReader, Thinning
from cyclestack.traces.jit import Array
from cyclestack.traces.trace import Trace, TraceReader


@dataclass(frozen=True)
class Sharing:
    """What blocks on SMs that are not simulated do to each static instruction, in units of 1 / TICKS."""

    private_lines: int = NOWHERE
    fetched_ticks: Array | int = 0  # the share of its L2 misses that they have already fetched
    # For the first wave and for later ones: the share that a pack of blocks reads in step, and its size.
    in_step_ticks: Array | int = 0
    pack_blocks: Array | int = 1
    pack_warps: Array | int = 1  # how many warps of a block read the same sectors
    sharers_ticks: Array | int = 0  # how many blocks of a wave have atomics that meet on a line


@dataclass(frozen=True)
class Plan:
    portion: Portion
    blocks: Array | range  # in the order of dispatch
    stands_for_blocks: int  # how many the simulated SMs would run in the whole launch
    expected_steps: int  # or 0 if that is not known
    checkpoints: tuple[int, ...] = ()  # issued instructions at the start, middle and end of the steady window
    sharing: Sharing = Sharing()
    thinning: Thinning | None = None

    def open(self, trace: Trace) -> TraceReader:
        return ThinnedReader(trace, self.thinning) if self.thinning else trace.open()

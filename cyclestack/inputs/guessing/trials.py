"""A few blocks of a profiled launch, emulated under one list of arguments after another."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf, prod
from typing import Any, TypeAlias

import numpy as np

from cyclestack.base.errors import InputError, KernelFaultError
from cyclestack.base.jit import Array, zeros
from cyclestack.isa.analysis.ordering import ordering_of
from cyclestack.isa.analysis.outline import outline_of
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.program import Kernel, Program
from cyclestack.measurements.measurement import SM_COUNT, Measurement
from cyclestack.sim.sampling.census import count_table, scattered
from cyclestack.traces.coalescing import describe_accesses
from cyclestack.traces.counts import COUNT_NAMES, Counts, count_chunk, read_to_end
from cyclestack.traces.elements import ELEMENTS
from cyclestack.traces.emulator.core.driver_constants import Target
from cyclestack.traces.emulator.launching import bind
from cyclestack.traces.launch import make_launch
from cyclestack.traces.memory.device_memory import DeviceMemory
from cyclestack.traces.patterns import Patterns
from cyclestack.traces.trace import WARP_LANES, Chunk

Arguments: TypeAlias = list[dict[str, Any]]  # as in a launch file

TRIAL_BUFFER_BYTES = 1 << 32  # filled only where touched
TOLERANCES = {"executed": 0.02, "predicated_on": 0.02, "global_sectors": 0.05}
EXACT = 3e-4

_SAMPLING_ERROR = 0.01  # that the right arguments may show, on a sample of the blocks
_TRIAL_STEPS, _TRIAL_BLOCKS = 200_000, 512  # or one block, if that is longer
_CHECK_STEPS, _CHECK_BLOCKS = 3_000_000, 4096
_PATIENCE = 1.5  # times the profile's instructions, after which a trial is stopped
_ASTRAY = 0.5  # the logarithm of the factor by which a branch's way is taken too often or too seldom
_ASTRAY_WEIGHT = 4  # getting further through the code outweighs all counts
_LARGEST_ACCESS_BYTES = 32


@dataclass(frozen=True)
class Trial:
    arguments: Arguments
    # For each count: the sum of the instructions' absolute differences, over the measured total.
    errors: Mapping[str, float] = field(default_factory=dict)
    distance: float = inf  # also weighs the instructions that seldom run, which tell as much of the arguments
    ratios: Mapping[str, Array] = field(default_factory=dict)  # measured over ours, by instruction
    failure: str = ""  # why it did not run to its end

    @property
    def is_too_long(self) -> bool:
        return bool(self.failure and self.ratios)

    @property
    def agrees(self) -> bool:
        return not self.failure and all(error <= TOLERANCES[name] for name, error in self.errors.items())


def element_bytes(argument: Mapping[str, Any]) -> int:
    return ELEMENTS[argument["type"].removesuffix("*")].size_bytes


def cause_of(error: InputError, kernel: Kernel) -> str:
    return str(error).splitlines()[0].removeprefix(f"{kernel.origin}: ").removeprefix(f"{kernel.name}: ")


class Trials:
    def __init__(self, measurement: Measurement, fields: Mapping[str, Any]) -> None:
        assert measurement.kernel is not None
        self.kernel = kernel = measurement.kernel
        self._fields, self._accesses = fields, describe_accesses(kernel)
        self._target = Target(kernel.sm or Target().sm, int(measurement.metrics.get(SM_COUNT, 1)))
        self._all_blocks = prod(fields["grid"])
        self._cluster_blocks = prod(fields.get("cluster") or kernel.cluster or ())
        counts = (
            measurement.counts.set_index("pc").reindex([each.pc for each in kernel.instructions]).fillna(0)
        )
        self._measured = {
            name: counts[name].to_numpy(float) / self._all_blocks
            for name in TOLERANCES
            if name in counts and counts[name].any()
        }
        ordering = ordering_of(kernel)
        self.flow, outline = ordering.flow, outline_of(ordering.flow)
        self.is_steered_by_data = bool(not outline or outline.steering_loads)
        self._outline = None if self.is_steered_by_data or ordering.steering else outline
        # Some releases of Nsight Compute count no sectors for these.
        is_copy = np.array([each.role is Role.ASYNC_COPY for each in self.flow.classes])
        self._uncounted = is_copy & (self._measured.get("global_sectors", np.zeros(1)) == 0)
        self._blocks = self._sample(_TRIAL_STEPS, _TRIAL_BLOCKS)
        self._branches = np.array([at for at in self.flow.decisions if self._measured["executed"][at]])
        self.steps = self.decoded = 0  # of all trials

    def attempt(self, arguments: Arguments) -> Trial:
        """Where it can, this runs only what decides branches and addresses."""
        return self._trial(arguments, self._blocks, bool(self._outline))

    def check(self, arguments: Arguments) -> Trial:
        """Run more blocks, and in full. A small launch is run whole."""
        return self._trial(arguments, self._sample(_CHECK_STEPS, _CHECK_BLOCKS), False)

    def settles(self, attempt: Trial) -> bool:
        """Tell if it is so close that others could be closer only by chance."""
        is_whole = len(self._blocks) == self._all_blocks
        return attempt.agrees and max(attempt.errors.values(), default=1) < (
            EXACT if is_whole else _SAMPLING_ERROR
        )

    def _sample(self, steps: int, most_blocks: int) -> Array:
        blocks = int(steps / self._measured["executed"].sum())
        return scattered(self._all_blocks, 0, min(max(blocks, 1), most_blocks, self._all_blocks))

    def _trial(self, arguments: Arguments, blocks: Array, in_outline: bool) -> Trial:
        counts, patterns = np.zeros(len(self.flow.code), Counts.dtype), zeros(Patterns)
        failure = ""
        try:
            for chunk, _ in self._chunks(arguments, blocks, in_outline):
                count_chunk(counts, self._accesses, patterns, chunk.steps, chunk.addresses)
        except _TooLongError as error:
            failure = str(error)
        except KernelFaultError as error:
            return Trial(arguments, failure=cause_of(error, self.kernel))
        table, errors, ratios, distance = count_table(counts) / len(blocks), {}, {}, 0.1 * bool(failure)
        for name, real in self._measured.items():
            ours = table[:, COUNT_NAMES.index(name)]
            if in_outline and self._outline:
                sources = np.array(self._outline.counted_by)
                is_kept = np.isin(np.arange(len(real)), [*self._outline.computed, *self._outline.located])
                ours = ours[sources] if name == "executed" else np.where(is_kept, ours, 0)
                real = real if name == "executed" else np.where(is_kept, real, 0)
            ours = np.where(self._uncounted, 0, ours) if name == "global_sectors" else ours
            errors[name] = float(np.abs(ours - real).sum() / (real.sum() or 1))
            ratios[name] = (real + 1e-9) / (ours + 1e-9)
            if failure and ours.any():  # how far it got is chance, so only its proportions count
                ours = ours * real.sum() / ours.sum()
            gaps, sums = np.abs(ours - real), ours + real
            if sums.any():
                distance += gaps.sum() / sums.sum() + 0.25 * np.mean(gaps[sums > 0] / sums[sums > 0])
        distance += _ASTRAY_WEIGHT * self._unmet(ratios["executed"])
        return Trial(arguments, errors, float(distance), ratios, failure)

    def _unmet(self, ratios: Array) -> float:
        """Give the share of the branches that come after the first one that goes astray."""
        jumps = np.flatnonzero(np.abs(np.log(ratios[1:] / ratios[:-1])) > _ASTRAY)
        return float(np.mean(self._branches >= jumps[0])) if len(jumps) and len(self._branches) else 0.0

    def _chunks(
        self, arguments: Arguments, blocks: Array, in_outline: bool
    ) -> Iterator[tuple[Chunk, list[int]]]:
        """Give the steps, each time with the addresses of the arguments' buffers."""
        if self._cluster_blocks > 1:
            raise InputError("the blocks of a cluster cannot be tried one by one")
        launch = make_launch({**self._fields, "args": arguments}, self.kernel.origin)
        (trace,), named = bind(Program((self.kernel,)), [launch], DeviceMemory(), self._target)
        addresses = [named[each["name"]].address for each in arguments if "count" in each]
        expected = self._measured["executed"]
        if in_outline and self._outline:
            expected = expected[np.unique(self._outline.counted_by)]
        self.decoded += len(expected)
        # One block may do much more than the mean, but none does more than the launch.
        share = min(_PATIENCE * len(blocks) + 1, _PATIENCE * self._all_blocks)
        limit = self.steps + share * expected.sum()
        with trace.open_outline() if in_outline else trace.open(guessing=True) as reader:
            for chunk in read_to_end(reader, blocks, trace.shape.warps_per_block):
                yield chunk, addresses
                self.steps += len(chunk.steps)
                if self.steps > limit:
                    raise _TooLongError("it runs far longer than the profiled launch")

    def with_buffers_sized(self, trial: Trial) -> Arguments:
        """Size each buffer to the power of two that holds what the sampled and the corner blocks touch."""
        grid_x, grid_y, _ = self._fields["grid"]
        corners = np.unique([0, grid_x - 1, grid_x * (grid_y - 1), self._all_blocks - 1])
        reach = np.zeros(sum("count" in each for each in trial.arguments), np.int64)
        for blocks in (self._blocks, corners):
            with suppress(InputError):
                for chunk, starts in self._chunks(trial.arguments, blocks, bool(self._outline)):
                    reach = np.maximum(reach, _reach(chunk, starts))
        # Where the data decides which blocks touch what, the sample may have missed it.
        reach[(reach == 0) | (not trial.agrees)] = reach.max(initial=0)
        sizes = (1 << max(int(each) - 1, _LARGEST_ACCESS_BYTES).bit_length() for each in reach)
        return [
            each | {"count": next(sizes) // element_bytes(each)} if "count" in each else each
            for each in trial.arguments
        ]


class _TooLongError(KernelFaultError):
    pass


def _reach(chunk: Chunk, starts: list[int]) -> list[int]:
    """Give how many bytes of each buffer the steps reach into."""
    steps = chunk.steps[chunk.steps["address_row"] >= 0]
    enabled = steps["enabled"][:, None] >> np.arange(WARP_LANES, dtype=np.uint32) & 1 != 0
    addresses = chunk.addresses[steps["address_row"]][enabled]
    offsets = (addresses - start for start in starts)
    return [int(each[each < TRIAL_BUFFER_BYTES].max(initial=-1)) + 1 for each in offsets]

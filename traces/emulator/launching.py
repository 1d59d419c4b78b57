"""From a program and its launches to traces, or to the buffers that the launches leave."""

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from cyclestack.base.caveats import caveat, collected_caveats
from cyclestack.base.errors import InputError, did_you_mean
from cyclestack.base.jit import Array
from cyclestack.base.memo import by_identity
from cyclestack.isa.analysis.dependences import derive_control
from cyclestack.isa.analysis.ordering import Order, ordering_of
from cyclestack.isa.analysis.outline import Outline, outline_of
from cyclestack.isa.analysis.products import Skipping, plan_skipping
from cyclestack.isa.code.architectures import DEFAULT_SM
from cyclestack.isa.code.opcode_classes import Space
from cyclestack.isa.code.program import Kernel, Program
from cyclestack.isa.code.variables import is_from_library
from cyclestack.isa.sass.listing import UNNAMED_KERNEL
from cyclestack.traces.emulator.core.arguments import lay_out_arguments
from cyclestack.traces.emulator.core.driver_constants import Target, offsets_read
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.externals import SPEAKING_FUNCTIONS
from cyclestack.traces.emulator.decoding import Code, decode
from cyclestack.traces.emulator.independent import IndependentPass
from cyclestack.traces.emulator.passes import Pass
from cyclestack.traces.emulator.timed import TimedPass
from cyclestack.traces.emulator.untimed import UntimedPass
from cyclestack.traces.launch import Launch
from cyclestack.traces.memory.allocation import allocate_arguments
from cyclestack.traces.memory.device_memory import Buffer, DeviceMemory
from cyclestack.traces.memory.variables import SymbolCopy, UnsetWatch, symbol_copies
from cyclestack.traces.trace import LaunchShape

_ANY_GPU = Target()
_OWN_SPACES = {Space.NONE, Space.SHARED, Space.LOCAL, Space.CONSTANT}
_RECENT_CODES = 8  # of each kernel

AnyPass = TypeVar("AnyPass", bound=Pass)


@by_identity
def _recent_codes(kernel: Kernel) -> dict[Hashable, Code]:
    return {}


class EmulatedTrace:
    """A launch on some memory. It finds that memory as it is when a pass begins."""

    def __init__(
        self,
        environment: Environment,
        memory: DeviceMemory,
        notes: Sequence[str],
        copies: Sequence[SymbolCopy],
        parameters: bytes,
    ) -> None:
        self._environment, self.memory, self.stream = environment, memory, environment.launch.stream
        self.ordering = ordering_of(environment.kernel)
        self._given_notes, self._copies, self._parameters = tuple(notes), copies, parameters
        self._met: dict[str, None] = {}

    @cached_property
    def kernel(self) -> Kernel:
        kernel = self._environment.kernel
        if all(instruction.control for instruction in kernel.instructions):
            return kernel
        return replace(kernel, instructions=derive_control(kernel.instructions))

    @property
    def shape(self) -> LaunchShape:
        return self._environment.shape

    @cached_property
    def inputs(self) -> Hashable | None:
        """All that it is given besides its shape and memory. None if the driver adds something of its own."""
        environment, launch, kernel = self._environment, self._environment.launch, self._environment.kernel
        numbered = {environment.layout.grid_id, environment.layout.grid_workspace}
        has_scratch = any(each.scratch_bytes for each in kernel.parameters or ())
        if launch.constants or kernel.externals or has_scratch or numbered & set(offsets_read(kernel)):
            return None
        return self._parameters, launch.dynamic_shared_bytes, launch.stack_bytes

    @property
    def is_heard(self) -> bool:
        """Whether it may print or assert with someone listening, so that every block must be run."""
        return bool(self.memory.context.printf and SPEAKING_FUNCTIONS & set(self.kernel.externals))

    @cached_property
    def skipping(self) -> Skipping | None:
        """How a pass whose values no one reads can leave the multiplies out, if it can."""
        return None if SPEAKING_FUNCTIONS & set(self.kernel.externals) else plan_skipping(self.ordering)

    @property
    def notes(self) -> tuple[str, ...]:
        """These grow as passes end, for most come from instructions that were executed."""
        return (*self._given_notes, *self._environment.notes, *self._met)

    @contextmanager
    def open(self, *, guessing: bool = False) -> Iterator[UntimedPass]:
        """Raises TimeMattersError if it comes to something that only a timed pass can do.

        A pass that is `guessing` goes on, with the value that the order of its reads gives.
        """
        stops = () if guessing else self.ordering.steering
        skipping = self.skipping if self.skipping and not self.skipping.steering_loads else None
        with self.memory.trial(), self._using(lambda: self._untimed(stops, skipping)) as reader:
            yield reader

    @cached_property
    def outline(self) -> Outline | None:
        return outline_of(self.ordering.flow)

    @property
    def has_fixed_addresses(self) -> bool:
        """Whether its outline is the same whatever memory holds."""
        kernel, outline = self._environment.kernel, self.outline
        spaces = {self.ordering.flow.classes[each].space for each in outline.computed} if outline else set()
        return bool(outline) and not (spaces - _OWN_SPACES or kernel.variables or kernel.externals)

    @contextmanager
    def open_outline(self) -> Iterator[UntimedPass]:
        """Like `open`, but its steps are those of the `outline`."""
        environment, stops = self._environment, self.ordering.steering

        def make_pass() -> UntimedPass:
            return UntimedPass(environment, decode(environment, None, stops, None, self.outline), self.memory)

        with self.memory.trial(), self._using(make_pass) as reader:
            yield reader

    def start_untimed(self, skipping: Skipping | None = None) -> AbstractContextManager[UntimedPass]:
        """Begin a pass whose writes stay. One that is `skipping` may raise ProductsMatterError."""
        return self._using(lambda: self._untimed((), skipping))

    def start_timed(
        self, orders: Mapping[int, Order], clock_mhz: float, skipping: Skipping | None = None
    ) -> AbstractContextManager[TimedPass]:
        """The same, in step with a timing model."""
        self._met.clear()  # what earlier passes met is no part of this one's result
        environment = self._environment
        return self._using(
            lambda: TimedPass(
                environment, decode(environment, orders, skipping=skipping), self.memory, clock_mhz
            )
        )

    def run(self) -> None:
        """Compute the launch's values, without time."""
        is_apart = not (self.ordering.meets_other_blocks or self._environment.kernel.externals)
        kind = IndependentPass if is_apart else UntimedPass
        with self._using(lambda: kind(self._environment, self._code, self.memory)) as opened:
            opened.run()

    @cached_property
    def _code(self) -> Code:
        """The parameters are folded into it, as is `__constant__` data."""
        environment = self._environment
        if self.inputs is None or any(each.bank_offset is not None for each in environment.kernel.variables):
            return decode(environment)
        codes, key = _recent_codes(environment.kernel), (self.inputs, self.shape, environment.target)
        if key not in codes:
            if len(codes) == _RECENT_CODES:
                del codes[next(iter(codes))]
            codes[key] = decode(environment)
        return codes[key]

    def _untimed(self, stops: Container[int], skipping: Skipping | None) -> UntimedPass:
        code = decode(self._environment, None, stops, skipping) if stops or skipping else self._code
        return UntimedPass(self._environment, code, self.memory)

    @contextmanager
    def _using(self, make_pass: Callable[[], AnyPass]) -> Iterator[AnyPass]:
        """The symbols are set first, because decoding reads `__constant__` data."""
        self.memory.settle()
        for copy in self._copies:
            copy.perform(self.memory)
        watch = UnsetWatch(self._environment.kernel, self._environment.launch, self.memory)
        opened = make_pass()
        try:
            yield opened
        finally:
            self._met |= dict.fromkeys(watch.caveats())
            self._met |= dict.fromkeys(opened.met_caveats())
            opened.close()


def find_kernel(program: Program, wanted: str | None, origin: str) -> Kernel:
    kernels = program.kernels
    matches = (
        [kernel for kernel in kernels if wanted in (None, kernel.symbol)]
        or [kernel for kernel in kernels if wanted == kernel.name]
        or [kernel for kernel in kernels if str(wanted).split("::")[-1] == kernel.name.split("::")[-1]]
    )
    if not matches and len(kernels) == 1 and kernels[0].symbol == UNNAMED_KERNEL:
        return kernels[0]
    if not matches:
        hint = did_you_mean(str(wanted), {kernel.name for kernel in kernels})
        raise InputError(f"{origin}: {kernels[0].origin} has no kernel {wanted!r}; {hint}")
    if len(matches) > 1:
        symbols = ", ".join(kernel.symbol for kernel in matches[:8])
        raise InputError(
            f"{origin}: {len(matches)} kernels could be meant; set `kernel` to one of {symbols}, or "
            "narrow them with --kernel"
        )
    return matches[0]


def prepare(
    kernel: Kernel,
    launch: Launch,
    parameters: bytes,
    memory: DeviceMemory,
    target: Target,
    notes: Sequence[str],
    copies: Sequence[SymbolCopy] = (),
) -> EmulatedTrace:
    """Do what a driver does before a launch."""
    for variable in kernel.variables:
        memory.variable(variable)
    environment = Environment(kernel, launch, parameters, memory, target)
    return EmulatedTrace(environment, memory, notes, copies, parameters)


def bind(
    program: Program, launches: Sequence[Launch], memory: DeviceMemory, target: Target
) -> tuple[list[EmulatedTrace], dict[str, Buffer]]:
    """Give a trace for each launch, and by name their buffers and the user's `__device__` variables."""
    kernels = [find_kernel(program, launch.kernel, launch.origin) for launch in launches]
    allocation = allocate_arguments(launches, memory)
    buffers = {each.name: each for each in allocation.buffers}
    variables = dict.fromkeys(each for kernel in kernels for each in kernel.variables)
    for variable in variables:
        if variable.bank_offset is None and not is_from_library(variable):
            buffers[variable.name + "@variable" * (variable.name in buffers)] = memory.variable(variable)
    traces = []
    for kernel, launch, links in zip(kernels, launches, allocation.links, strict=True):
        with collected_caveats() as notes:
            parameters = lay_out_arguments(kernel, launch, links.args)
        copies = symbol_copies(launch, links.symbols, kernel, variables)
        traces.append(prepare(kernel, launch, parameters, memory, target, notes, copies))
    return traces, buffers


def emulate(
    program: Program, launches: Sequence[Launch], target: Target = _ANY_GPU
) -> Iterator[EmulatedTrace]:
    """Give a trace for each launch. Asking for the next one first runs the last to its end, without time."""
    traces, _ = bind(program, launches, DeviceMemory(), target)
    yield traces[0]
    for earlier, later in pairwise(traces):
        earlier.run()
        yield later


def execute(
    program: Program, launches: Sequence[Launch], *, default_sm: int = DEFAULT_SM
) -> dict[str, Array]:
    """Run launches without time, and give the buffers by name; an unnamed one is `arg0`, `arg1`, ..."""
    memory = DeviceMemory()
    traces, buffers = bind(program, launches, memory, Target(default_sm))
    for trace in traces:
        trace.run()
    for note in dict.fromkeys(note for trace in traces for note in trace.notes):
        caveat(note)
    return {name: memory.read(buffer) for name, buffer in buffers.items()}

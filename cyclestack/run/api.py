"""`cyclestack.run`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from cyclestack.base.errors import InputError
from cyclestack.base.files import claimed_outputs
from cyclestack.base.progress import Progress
from cyclestack.device.printing import to_standard_output
from cyclestack.inputs.choices import GpuChoice, Input, LaunchChoice, PathLike
from cyclestack.inputs.workload import open_workload
from cyclestack.isa.binary.options import (
    CompileOptions,
)
from cyclestack.models.counter_design import DesignChoice
from cyclestack.results.buffer_file import BUFFERS, save_buffers
from cyclestack.run.ideal import with_ideal
from cyclestack.run.queue import Queue
from cyclestack.sim.results.profile import Profile
from cyclestack.suite import is_of_suite, suite_program
from cyclestack.traces.emulator.launch_list import LaunchList
from cyclestack.traces.memory.context import Printer


def run(
    input: Input,
    *,
    launch: LaunchChoice = None,
    gpu: GpuChoice = None,
    overrides: Mapping[str, object] | None = None,
    kernel: str | None = None,
    full: bool = False,
    warm: bool = False,
    ideal: Sequence[str] = (),
    counters: DesignChoice = "gpu",
    outputs: PathLike | None = None,
    progress: Progress | None = None,
    printf: Printer | None = to_standard_output,
    **compiling: Unpack[CompileOptions],
) -> Profile:
    """Simulate the launches of `input` and give each instruction's cycle stack.

    `input` is a path, `suite:NAME`, or a compiled Triton kernel, whose launch needs only `grid` and `args`.
    `launch` is a launch file, or its keys as a mapping, or a list of those. In a mapping, `args` may
    hold NumPy arrays and scalars: `{"grid": 4, "block": 256, "args": [np.float32(2), x, y, len(x)]}`.
    `gpu` is a preset's name, a file or a `Gpu`, and `overrides` changes its fields by dotted key.
    `ideal` names causes to remove, such as "l2_miss" or "bank_conflict".
    `counters` is the design of the counter hardware that the metrics are read from.
    `outputs` is an .npz file in which to save every buffer after the last launch.
    `printf` takes the text that kernels print; None drops it.
    `include_dirs`, `defines` and `compiler_options` are lists for the compiler, such as ["--use_fast_math"].
    """
    if is_of_suite(input):
        if outputs is not None:
            raise InputError(f"--outputs: {input} checks its own buffers, and frees them; leave it out")
        from cyclestack.run.suite_run import run_suite_program  # and with it the whole CUDA runtime

        return run_suite_program(
            suite_program(input),
            launch=launch,
            gpu=gpu,
            overrides=overrides,
            ideal=ideal,
            kernel=kernel,
            full=full,
            warm=warm,
            counters=counters,
            progress=progress,
            **compiling,
        )
    with claimed_outputs((outputs, BUFFERS)):
        workload = open_workload(
            input, launch=launch, gpu=gpu, overrides=overrides, kernel=kernel, **compiling
        )
    if outputs is not None and not isinstance(workload.launches, LaunchList):
        raise InputError(
            f"--outputs: {input} is a trace, which holds no values; give the code, or leave it out"
        )
    target = with_ideal(workload.gpu, ideal)
    queue = Queue(
        workload.launches, target, full=full, warm=warm, counters=counters, progress=progress, printf=printf
    )
    profile = workload.profile(queue.profiles(), target)
    if outputs is not None:
        save_buffers(queue.buffers(), outputs)
    return profile

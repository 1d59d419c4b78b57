"""The process that holds the device and runs the program. It reports each launch as soon as that ends."""

import gc
import os
import signal
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from cyclestack.base.caveats import collected_caveats
from cyclestack.base.errors import CyclestackWarning, InputError, KernelFaultError, is_out_of_memory
from cyclestack.base.progress import on_first_compilation
from cyclestack.device.api import Device
from cyclestack.programs.keeper import SIGNAL_STATUS
from cyclestack.programs.request import (
    Caveat,
    Command,
    Compiling,
    Drained,
    EventNames,
    Events,
    Repeat,
    Request,
)
from cyclestack.sim.counters.levels import counter_names, listen_with_levels
from cyclestack.sim.engine.simulation import Simulation
from cyclestack.sim.results.profile import KernelProfile, Throttle
from cyclestack.sim.results.program import Entry

_BAD_INPUT_STATUS = 2


class _Reporter:
    def __init__(self, connection: Connection, caveats: Sequence[str]) -> None:
        self._connection, self._caveats, self._sent_caveats = connection, caveats, 0
        self._process, self._lock, self._is_torn = os.getpid(), threading.RLock(), False
        self._sent: dict[
            tuple[int, Throttle | None], int
        ] = {}  # a launch that was sent whole, for its repeats

    def send(self, message: object) -> None:
        """Nothing can follow a message that Ctrl-C cut short. A process that the program forks sends none."""
        if self._is_torn or os.getpid() != self._process:
            return
        with self._lock:
            fresh, self._sent_caveats = self._caveats[self._sent_caveats :], len(self._caveats)
            self._is_torn = True
            for each in (*map(Caveat, fresh), message):
                self._connection.send(each)
            self._is_torn = False

    def listen(self, entry: Entry | tuple[int, KernelProfile]) -> None:
        if not isinstance(entry, tuple):
            self.send(entry)
            return
        number, launch = entry
        # The power limit may give repeats several clocks, and each has its own energy.
        sent = self._sent.setdefault((launch.reused_from or number + 1, launch.throttle), number)
        if launch.reused_from and sent != number:
            placement = launch.start_cycle, launch.stream, launch.ranges
            self.send(Repeat(number, sent, launch.reused_from, *placement, launch.notes))
        else:
            self.send(entry)

    def attach(self, simulation: Simulation) -> None:
        number = simulation.launch_number
        self.send(EventNames(number, counter_names(simulation.layout)))
        listen_with_levels(simulation, lambda rows, until: self.send(Events(number, rows, until)))


def work(descriptor: int) -> int:
    """Give the program's exit status."""
    os.set_inheritable(descriptor, False)
    gc.freeze()  # what the imports made lives for ever, and scanning it would slow every launch
    connection = Connection(descriptor)
    request: Request = connection.recv()
    with collected_caveats() as caveats:
        reporter = _Reporter(connection, caveats)
        _pass_on_warnings(reporter)
        try:
            with on_first_compilation(lambda: reporter.send(Compiling())):
                return _run(request, reporter)
        except InputError as error:
            reporter.send(InputError(str(error)))
        except (MemoryError, OSError) as error:
            if not is_out_of_memory(error):
                raise
            reporter.send(InputError(f"{request.command.path}: ran out of memory; give it smaller buffers"))
        return _BAD_INPUT_STATUS


def _pass_on_warnings(reporter: _Reporter) -> None:
    show_foreign = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, CyclestackWarning):
            reporter.send(Caveat(str(message)))
        else:
            show_foreign(message, category, *place, **more)

    warnings.simplefilter("always", CyclestackWarning)
    warnings.showwarning = show


def _run(request: Request, reporter: _Reporter) -> int:
    device = Device(
        request.gpu,
        full=request.full,
        counters=request.counters,
        kernel=request.kernel,
        observers=[reporter] * request.sends_events,
        listener=reporter.listen,
    )
    status = SIGNAL_STATUS + signal.SIGINT
    with suppress(KeyboardInterrupt):
        status = _front_end(device, request.command)
    try:
        device.synchronize()
        reporter.send(Drained())
    except KernelFaultError as fault:  # as on a GPU, it was the program's to notice
        reporter.send(Caveat(f"a kernel faulted, and nothing ran after it: {fault}"))
    return status if status >= 0 else SIGNAL_STATUS - status


def _front_end(device: Device, command: Command) -> int:
    if command.is_script:
        from cyclestack.programs.python.running import run_script

        return run_script(device, command.path, list(command.args))
    from cyclestack.programs.cuda.running import run_cuda

    return run_cuda(device, command.path, list(command.args), command.compiling)

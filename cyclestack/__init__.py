"""Per-instruction cycle stacks for NVIDIA GPU kernels, with no GPU.

The names listed here are the whole public API. They load on first use, so that `--help` stays quick.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from cyclestack.base.versions import VERSION

__version__ = VERSION

_HOMES = {
    "InputError": "cyclestack.base.errors",
    "CyclestackWarning": "cyclestack.base.errors",
    "Device": "cyclestack.device.api",
    "Measurement": "cyclestack.measurements.measurement",
    "Profile": "cyclestack.sim.results.profile",
    "read_measurements": "cyclestack.measurements.readers.reading",
    "run": "cyclestack.run.api",
    "attach": "cyclestack.programs.python.attaching",
    "exec": "cyclestack.programs.api",
    "save": "cyclestack.results.result_file",
    "load": "cyclestack.results.result_file",
    "explain": "cyclestack.what_if.api",
    "sweep": "cyclestack.sweep.api",
    "diff": "cyclestack.diff.api",
    "load_sweep": "cyclestack.sweep.analysis.folder",
    "show": "cyclestack.show.api",
    "report": "cyclestack.report.api",
    "export": "cyclestack.export.api",
    "perfetto": "cyclestack.export.perfetto",
    "init": "cyclestack.inspection.init",
    "inspect": "cyclestack.inspection.inspect",
    "trace": "cyclestack.export.trace",
    "gpus": "cyclestack.inspection.gpus",
    "policies": "cyclestack.inspection.policies",
    "examples": "cyclestack.examples.api",
    "suite": "cyclestack.suite.api",
    "calibrate": "cyclestack.calibration.api",
    "compare": "cyclestack.compare.api",
    "blame": "cyclestack.blame.api",
    "measure": "cyclestack.measure.api",
    "energy": "cyclestack.energy.api",
    "energy_log": "cyclestack.energy.api",
    "energy_microbenchmarks": "cyclestack.energy.api",
    "energy_fit": "cyclestack.energy.fitting.api",
    "roofline": "cyclestack.roofline.api",
    "divergence": "cyclestack.divergence.api",
    "counters_check": "cyclestack.counters.check",
    "counters_events": "cyclestack.counters.api",
    "counters_replay": "cyclestack.counters.api",
    "counters_size": "cyclestack.counters.sizing",
    "counters_verilog": "cyclestack.counters.api",
    "counters_watch": "cyclestack.counters.api",
    "samplers": "cyclestack.counters.samplers",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cyclestack' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing a subpackage binds its name here, which would hide the command's function of that name.
        if name not in _HOMES or not isinstance(value, ModuleType):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[object, tuple[str]]:
        # A script's function takes its globals along to a worker, and cloudpickle knows only plain modules.
        return import_module, (self.__name__,)


sys.modules[__name__].__class__ = _Package

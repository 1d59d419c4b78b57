"""`cyclestack.calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cyclestack.base.caveats import caveat, collected_caveats
from cyclestack.base.errors import InputError
from cyclestack.base.files import claimed_outputs
from cyclestack.base.progress import Progress
from cyclestack.base.threads import usable_cores
from cyclestack.calibration.cases import Case, LaunchCase
from cyclestack.calibration.parameters import PARAMETERS
from cyclestack.calibration.validation import fit_and_validate
from cyclestack.inputs.choices import GpuChoice, PathLike, choose_gpu
from cyclestack.inputs.measurements import measurements_of
from cyclestack.measurements.measurement import Measurement
from cyclestack.models.device_attributes import refine
from cyclestack.models.gpu import Gpu, Origin
from cyclestack.models.loading import FITTED_GPU, default_gpu, write_settings

TRIAL_STEPS = 300_000  # warp instructions timed of each launch in a trial


@dataclass(frozen=True)
class Calibration:
    gpu: Gpu
    parameters: pd.DataFrame  # field, start, fitted, low, high
    errors: pd.DataFrame  # case, error, fold, start, fitted, left_out; errors are fractions
    notes: tuple[str, ...]  # caveats


def calibrate(
    measurements: PathLike | Sequence[PathLike],
    *,
    gpu: GpuChoice = None,
    output: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Fit a GPU's timing parameters to profiles of one architecture, and write it to `output` if given.

    It starts from `gpu`, or from the architecture's preset. Launches of one kernel are left out together.
    """
    report = progress or (lambda activity, done: None)
    with claimed_outputs((output, FITTED_GPU)), collected_caveats() as notes:
        launches = _usable(measurements_of(measurements))
        start = default_gpu(launches[0].sm_version) if gpu is None else choose_gpu(gpu)
        cases: list[Case] = []
        for launch in launches:
            report("reading the launches", len(cases) / len(launches))
            cases.append(LaunchCase.of(launch, start.name, start, TRIAL_STEPS))
        groups = [launch.name for launch in launches]
        fit = fit_and_validate(cases, groups, {start.name: start}, jobs or usable_cores(), report)
        if not fit.folds:
            caveat("with one kernel, nothing can be left out to check the fit")

    source = f"cyclestack calibrate, {len(launches)} launches"
    values = fit.values[start.name]
    first = launches[0]
    fitted = refine(
        start.override(values, Origin.FITTED, source), first.metrics, first.texts, Path(first.origins[0]).name
    )
    of_the_profile = {"l1.min_carveout_bytes": 0, "launch.isolated": False}  # and not of the GPU
    fitted = fitted.override(of_the_profile, source="")
    if output is not None:
        write_settings(Path(output), fitted.fields())
    before = {setting.key: setting.value for setting in start.fields()}
    rows = [
        (each.key, before[each.key], values[each.key], each.low, each.high)
        for each in PARAMETERS
        if each.key in values
    ]
    parameters = pd.DataFrame(rows, columns=["field", "start", "fitted", "low", "high"])
    return Calibration(fitted, parameters, fit.errors.drop(columns="family"), tuple(notes))


def _usable(found: Sequence[Measurement]) -> list[Measurement]:
    usable = [each for each in found if each.kernel and each.cycles and each.sm_version]
    if not usable:
        raise InputError(
            f"{found[0].origin}: no launch has its code, its cycles and its device; "
            "give the source and raw pages of ncu --set full, or a file of cyclestack measure"
        )
    if skipped := len(found) - len(usable):
        caveat(f"{skipped} launches lack code, cycles or a device, and are left aside")
    if len(families := {default_gpu(each.sm_version).sm_version for each in usable}) > 1:
        listed = ", ".join(f"sm_{version}" for version in sorted(families))
        raise InputError(
            f"{usable[0].origin}: the measurements are of {listed}; calibrate one architecture at a time"
        )
    return usable

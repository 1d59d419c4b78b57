"""`cyclestack.sweep`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cyclestack.base.caveats import collected_caveats
from cyclestack.base.errors import InputError
from cyclestack.base.files import claimed_outputs
from cyclestack.base.progress import Progress
from cyclestack.base.threads import usable_cores
from cyclestack.sweep.analysis.folder import outputs_in, save_sweep
from cyclestack.sweep.analysis.results import Sweep
from cyclestack.sweep.analysis.tables import point_table, read_objectives, stack_table
from cyclestack.sweep.analysis.tradeoffs import clocks_differ
from cyclestack.sweep.execution.driver import Driver
from cyclestack.sweep.execution.store import make_sweep_folder
from cyclestack.sweep.studies.designs import choose_designs
from cyclestack.sweep.studies.points import list_points
from cyclestack.sweep.studies.study import read_study
from cyclestack.sweep.views.paper_charts import chart_outputs, save_charts


def sweep(
    study: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Run the points of a study that the folder `output` does not hold yet, and write its tables there.

    `study` is a file, `example:NAME`, or a mapping with the keys of such a file. The points run in `jobs`
    processes, by default one for each core, or on the Dask cluster whose address is `scheduler`.
    """
    if jobs is not None and (scheduler or jobs < 1):
        raise InputError("jobs: counts local processes; give 1 or more, or a scheduler, but not both")
    folder = Path(output)
    with claimed_outputs(*outputs_in(folder), making=folder):
        plan = read_study(study)
        with (
            claimed_outputs(*chart_outputs(folder) * bool(plan.baseline), making=folder),
            collected_caveats() as notes,
        ):
            designs = choose_designs(plan)
        objectives = read_objectives(plan, designs[0])
        points = list_points(plan, designs)
    make_sweep_folder(folder)
    driver = Driver(plan, points, folder, progress or (lambda activity, fraction_done: None))
    driver.run(jobs or usable_cores(), scheduler)
    table = point_table(plan, points, driver.summaries, objectives)
    stacks = stack_table(points, driver.summaries)
    result = Sweep(
        folder,
        tuple(plan.axes),
        tuple(objectives) or ("time_us" if clocks_differ(table) else "cycles",),
        table,
        stacks,
        driver.missing,
        tuple(notes),
        plan.baseline,
    )
    save_sweep(result)
    save_charts(result)
    return result

"""Ways to run jobs: in this process, on this machine's cores, or on a Dask cluster.

Each takes jobs only as it needs them, and gives the outcomes in the order in which they end.
"""

from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

from cyclestack.base.caveats import caveat
from cyclestack.base.errors import InputError, MissingToolError
from cyclestack.base.pool import Pool
from cyclestack.base.threads import on_threads
from cyclestack.sweep.execution.sources import Source, portable
from cyclestack.sweep.execution.worker import Job, Outcome, evaluate, failure

Jobs: TypeAlias = Iterator[tuple[Job, Source]]
Outcomes: TypeAlias = Generator[Outcome, None, None]

_CONNECT_SECONDS = 15
_MOST_SUBMITTED = 4096


def run_locally(jobs: Jobs, workers: int) -> Outcomes:
    with Pool(_evaluate, workers) as pool:
        yield from pool.run(
            jobs, lambda work: failure(work[0].point, RuntimeError("its process died; out of memory?"))
        )


def _evaluate(work: tuple[Job, Source]) -> Outcome:
    return evaluate(*work)


def run_on_dask(jobs: Jobs, address: str) -> Outcomes:
    """The scheduler keeps each trace as a task, so it can make one again when a worker is lost."""
    try:
        import distributed
    except ImportError:
        raise MissingToolError("--scheduler: Dask is not installed; run `pip install distributed`") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: {error}; give the address that `dask scheduler` prints"
        ) from None
    with client:
        if not client.nthreads():
            caveat(f"{address} has no workers yet; waiting for them")
        ended, points = distributed.as_completed(loop=client.loop), {}
        last_source = shipped = None
        for job, source in jobs:
            if source is not last_source:
                last_source, shipped = source, client.submit(_hold, portable(source), pure=False)
            future = client.submit(_evaluate_in_a_slot, job, shipped, pure=False)
            points[future.key] = job.point
            ended.add(future)
            while ended.has_ready() or len(points) >= _MOST_SUBMITTED:
                yield _collect(next(ended), points, address)
        for future in ended:
            yield _collect(future, points, address)


def _evaluate_in_a_slot(job: Job, source: Source) -> Outcome:
    """Dask counts one core for each task."""
    with on_threads(1):
        return evaluate(job, source)


def _hold(source: Source) -> Source:
    return source


def _collect(future: Any, points: dict[object, str], address: str) -> Outcome:
    point = points.pop(future.key)
    try:
        outcome: Outcome = future.result()
    except CancelledError:
        raise InputError(
            f"--scheduler {address}: the connection was lost; run the same command again"
        ) from None
    except Exception as error:  # it killed several workers, or they lack cyclestack
        return failure(point, error)
    return outcome

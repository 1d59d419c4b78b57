"""Other processes: the pool that sweeps and calibration run in, and one for a single call."""

import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from itertools import islice
from typing import Any, Generic, Self, TypeVar

import loky

from cyclestack.base.errors import CyclestackWarning
from cyclestack.base.threads import THREADS_VARIABLE, thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

_IDLE_SECONDS = 30  # after which a worker exits, so none is left behind by a driver that was killed
_function: Callable[[Any], Any]  # in a worker


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with loky.ProcessPoolExecutor(1) as worker:
        result: Result = worker.submit(function, *arguments).result()
    return result


class Pool(Generic[Task, Result]):
    """Calls one function, which each worker is sent once. One worker is this process itself.

    Each worker is an executor of its own, so that one that dies takes only its own task with it. A task's
    caveats are not warned of: its result must carry them.
    """

    def __init__(self, function: Callable[[Task], Result], workers: int) -> None:
        self._function, self._workers = function, workers
        self._idle: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._idle:
            worker.shutdown(wait=False)

    def run(self, tasks: Iterable[Task], if_lost: Callable[[Task], Result]) -> Generator[Result, None, None]:
        """Take tasks only as they are needed, and give the results in the order in which they end.

        `if_lost` stands in for the function where its process died.
        """
        if self._workers <= 1:
            yield from (_quietly(self._function, task) for task in tasks)
            return
        waiting = iter(tasks)
        running: dict[Future[Result], tuple[Any, Task]] = {}

        def feed() -> None:
            for task in islice(waiting, self._workers - len(running)):
                future, worker = self._submit(task)
                running[future] = worker, task

        try:
            feed()
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    worker, task = running.pop(future)
                    lost = isinstance(future.exception(), BrokenExecutor)
                    self._idle += [] if lost else [worker]
                    result = if_lost(task) if lost else future.result()
                    try:
                        feed()
                    finally:
                        yield result
        finally:
            for worker, _ in running.values():
                worker.shutdown(kill_workers=True)

    def _submit(self, task: Task) -> tuple[Future[Result], Any]:
        if self._idle:
            worker = self._idle.pop()
            with suppress(BrokenExecutor):
                return worker.submit(_call, task), worker
        worker = loky.ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            initializer=_keep,
            initargs=(self._function,),
            env={THREADS_VARIABLE: str(max(thread_count() // self._workers, 1))},
        )
        return worker.submit(_call, task), worker


def _keep(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function


def _call(task: object) -> object:
    return _quietly(_function, task)


def _quietly(function: Callable[[Task], Result], task: Task) -> Result:
    with warnings.catch_warnings(action="ignore", category=CyclestackWarning):
        return function(task)

"""Threads for compiled code, which runs without the interpreter's lock. No result depends on their number."""

import os
import threading
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from cyclestack.base.errors import InputError

Result = TypeVar("Result")

THREADS_VARIABLE = "CYCLESTACK_THREADS"
MAX_THREADS = 64
WAITING_ERRAND = array("q", [0])  # whether one waits for a thread. It is only a hint
_given_threads = ContextVar("given_threads", default=0)


@cache
def usable_cores() -> int:
    """Count the cores that affinity and a container's quota leave to this process."""
    import loky  # most short runs never ask

    return int(loky.cpu_count())


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    token = _given_threads.set(count)
    try:
        yield
    finally:
        _given_threads.reset(token)


def thread_count() -> int:
    if count := _given_threads.get():
        return count
    if not (given := os.environ.get(THREADS_VARIABLE, "").strip()):
        return min(usable_cores(), MAX_THREADS)
    if not (given.isdecimal() and 1 <= int(given) <= MAX_THREADS):
        raise InputError(f"{THREADS_VARIABLE}: {given!r} is no number of threads; give 1 to {MAX_THREADS}")
    return int(given)


def give_way() -> None:
    """With fewer free cores than threads, the one that is waited for may need this one's."""
    time.sleep(0)


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "cyclestack")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


class Errand(Generic[Result]):
    """A job for a thread that is free. If none has begun it when its result is needed, the asker does it."""

    def __init__(self, job: Callable[[], Result], threads: int, is_urgent: bool = True) -> None:
        """One that is not urgent only fills a thread's time, and watches WAITING_ERRAND."""
        self._job, self._future = job, None
        if threads > 1:
            self._future = _helpers(threads - 1).submit(copy_context().run, job)
            _own.alive.add(self)
            if is_urgent and not self._future.running():
                WAITING_ERRAND[0] = 1

    def has_ended(self) -> bool:
        """Raise what it raised."""
        if (future := self._future) and future.done() and not future.cancelled():
            future.result()
        return not future or future.done()

    def result(self) -> Result:
        return self._job() if not self._future or self._future.cancel() else self._future.result()

    def drop(self) -> None:
        """Return once it is not running, and never will be."""
        if self._future and not self._future.cancel():
            wait([self._future])


class _OwnErrands(threading.local):
    def __init__(self) -> None:
        self.alive = WeakSet[Errand[Any]]()


_own = _OwnErrands()


def drop_errands() -> None:
    """Drop this thread's: after a failure, the memory that they work on may be freed."""
    for errand in list(_own.alive):
        errand.drop()


def side_by_side(jobs: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """This thread takes them from the front and others from the back, so most stay with one host cache."""
    waiting, results = deque(enumerate(jobs)), dict[int, Result]()

    def work(take: Callable[[], tuple[int, Callable[[], Result]]]) -> None:
        while waiting:
            taken = None
            with suppress(IndexError):  # another thread was quicker
                taken = take()
            if taken:
                results[taken[0]] = taken[1]()

    errands = [Errand(lambda: work(waiting.pop), threads) for _ in range(min(threads, len(jobs)) - 1)]
    try:
        work(waiting.popleft)
        for errand in errands:
            errand.result()
    finally:  # they use the caller's memory
        waiting.clear()
        for errand in errands:
            errand.drop()
    return [results[number] for number in range(len(jobs))]

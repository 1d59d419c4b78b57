"""Threads for compiled code, which runs without the interpreter's lock. No result depends on their number."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from cyclestack.base.errors import InputError

Result = TypeVar("Result")

THREADS_VARIABLE = "CYCLESTACK_THREADS"
MAX_THREADS = 64


@cache
def usable_cores() -> int:
    """Count the cores that affinity and a container's quota leave to this process."""
    import loky  # most short runs never ask

    return int(loky.cpu_count())


def thread_count() -> int:
    if not (given := os.environ.get(THREADS_VARIABLE, "").strip()):
        return min(usable_cores(), MAX_THREADS)
    if not (given.isdecimal() and 1 <= int(given) <= MAX_THREADS):
        raise InputError(f"{THREADS_VARIABLE}: {given!r} is no number of threads; give 1 to {MAX_THREADS}")
    return int(given)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "cyclestack")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def in_background(job: Callable[[], Result]) -> Future[Result]:
    return _helpers().submit(job)


def side_by_side(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """This thread does the first. It waits for all even if one raises, for they use the caller's memory."""
    others = [*map(in_background, jobs[1:])]
    try:
        first = jobs[0]()
    finally:
        wait(others)
    return [first, *(each.result() for each in others)]

"""Threads: ours over blocks of rows, and BLAS held to one."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from bayes_splines.support.progress import tracked

_lock = threading.Lock()
_limits: list[Any] = []
_local = threading.local()


def usable_cores() -> int:
    """The cores on which this process may run, which a scheduler or `taskset` can limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel[T, R](work: Callable[[T], R], items: Sequence[T], task: str = "") -> Iterator[R]:
    """The results in order, from up to eight cores. NumPy works without Python's lock."""

    def run(item: T) -> R:
        _local.working = True
        return work(item)

    if getattr(_local, "working", False):
        yield from map(work, items)
        return
    results = _pool(os.getpid()).map(run, items) if len(items) > 1 else map(work, items)
    for _ in tracked(items, task) if task else items:
        yield next(results)


@contextmanager
def in_background() -> Iterator[Callable[..., None]]:
    """Gives a function that hands one task at a time to another thread, and waits for the last."""
    started: list[Future[Any]] = []
    with ThreadPoolExecutor(1) as thread:

        def start(work: Callable[..., Any], *arguments: Any) -> None:
            if started:
                started.pop().result()
            started.append(thread.submit(work, *arguments))

        yield start
        for each in started:
            each.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves its threads behind."""
    return ThreadPoolExecutor(min(usable_cores(), 8))


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run BLAS on one thread: our matrices are small, and NumPy's and SciPy's pools compete."""
    # The limit is the whole process's, so the first thread in sets it and the last out lifts it.
    with _lock:
        _limits.append(None if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()

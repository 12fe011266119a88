"""Running work in another process, under a time limit, so that one hang cannot stall a study."""

import multiprocessing
import queue
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import bayes_splines as bs


class Failure(Exception):
    """The work raised an error, or ran out of time."""


class OutOfTime(Failure):
    """The work was stopped at the time limit."""


class Worker:
    """One process, which stays warm between calls and is replaced if a call runs out of time."""

    def __init__(self, limit: float):
        self.limit = limit
        self._pool = None

    def __call__(self, function: Callable, *arguments: Any) -> Any:
        if self._pool is None:
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            self._pool.apply(_ignore_fit_warnings)  # Starting up is not counted against the limit.
        try:
            return self._pool.apply_async(_reporting_errors, (function, arguments)).get(self.limit)
        except multiprocessing.TimeoutError:
            self.close()
            raise OutOfTime(f"unfinished after {self.limit:g} s") from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.terminate()
            self._pool = None


def outcomes(
    function: Callable, tasks: Iterable[tuple], limit: float, processes: int = 2
) -> Iterator[Any]:
    """In order, the result of `function(*task)` for each task, or else its `Failure`."""
    workers = [Worker(limit) for _ in range(processes)]
    idle = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def attempt(task: tuple) -> Any:
        worker = idle.get()
        try:
            return worker(function, *task)
        except Failure as failure:
            return failure
        finally:
            idle.put(worker)

    try:
        with ThreadPoolExecutor(processes) as threads:
            yield from threads.map(attempt, tasks)
    finally:
        for worker in workers:
            worker.close()


def _ignore_fit_warnings() -> None:
    warnings.simplefilter("ignore", bs.FitWarning)


def _reporting_errors(function: Callable, arguments: tuple) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise Failure(" ".join(f"{type(error).__name__}: {error}".split())) from error

"""Running work in another process, under a time limit, so that one hang cannot stall a study."""

import multiprocessing
import warnings
from collections.abc import Callable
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


def _ignore_fit_warnings() -> None:
    warnings.simplefilter("ignore", bs.FitWarning)


def _reporting_errors(function: Callable, arguments: tuple) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise Failure(" ".join(f"{type(error).__name__}: {error}".split())) from error

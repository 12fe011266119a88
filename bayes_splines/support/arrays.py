"""The array type, and how work on many rows or a long range is cut into pieces."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

CELLS_PER_CHUNK = 2**19
_lock = threading.Lock()
_limits: list[Any] = []


def row_chunks(rows: int, width: int) -> list[slice]:
    """Slices that cover `rows` rows, each small enough for a temporary array `width` wide."""
    step = max(16, CELLS_PER_CHUNK // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def stepped(start: float, end: float, step: float) -> Array:
    """Points exactly `step` apart from `start`, and then `end`, with no sliver before it."""
    return np.append(np.arange(start, end - step / 10, step), end)


def subdivided(edges: Array) -> Array:
    """Sorted edges, with any far wider interval cut into pieces that double towards its middle."""
    widths = np.diff(edges)
    typical, pieces = np.median(widths), [edges]
    for wide in np.flatnonzero(widths > 8 * typical):
        steps = typical * 2.0 ** np.arange(np.log2(widths[wide] / typical) - 1)
        pieces += [edges[wide] + steps, edges[wide + 1] - steps]
    return np.unique(np.concatenate(pieces))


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

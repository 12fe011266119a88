"""Where a column's values lie: all that placing knots and centring a term need to know."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayes_splines.inputs.table import Rows, Table
from bayes_splines.support.arrays import Array

EXACT_DISTINCT = 10_000
_BINS = 4096
_REFINEMENTS = 4


@dataclass(frozen=True, eq=False)
class Profile:
    """A column's distribution, the same in any order or partitioning of the rows.

    Attributes
    ----------
    points, counts
        The distinct values and their frequencies; past `EXACT_DISTINCT` of them, a fine histogram.
    landmarks
        Sorted values that run from the minimum to the maximum, spread as the distinct values are.
    distinct
        The number of distinct values, or `EXACT_DISTINCT + 1` if there are more.
    """

    points: Array
    counts: Array
    landmarks: Array
    distinct: int

    @classmethod
    def of(cls, values: Array) -> "Profile":
        return profile(Table.of({"x": values}, len(values)), "x")

    @property
    def lower(self) -> float:
        return float(self.landmarks[0])

    @property
    def upper(self) -> float:
        return float(self.landmarks[-1])

    @property
    def mean(self) -> float:
        return float(np.average(self.points, weights=self.counts))

    @property
    def sd(self) -> float:
        return float(np.sqrt(np.average((self.points - self.mean) ** 2, weights=self.counts)))

    def mapped(self, change: Callable[[Array], Array]) -> "Profile":
        return replace(self, points=change(self.points), landmarks=change(self.landmarks))

    def quantiles(self, probabilities: Array) -> Array:
        """Quantiles of the distinct values, which ties cannot pile up."""
        places = np.linspace(0, 1, len(self.landmarks))
        return np.interp(probabilities, places, self.landmarks)

    def percentiles(self) -> Array:
        """Percentiles 0 to 100 of the rows."""
        return np.concatenate(
            [[self.lower], self.row_quantiles(np.arange(1, 100) / 100), [self.upper]]
        )

    def row_quantiles(self, probabilities: Array) -> Array:
        """Quantiles of the rows, as R's `quantile` defines them."""
        passed = np.cumsum(self.counts)
        rank = probabilities * (passed[-1] - 1)
        below, above = (
            self.points[np.searchsorted(passed, side(rank), "right")]
            for side in (np.floor, np.ceil)
        )
        return below + rank % 1 * (above - below)


def profile(rows: Rows, key: str) -> Profile:
    """The profile of one predictor, in two passes over the rows unless its values clump."""
    lows, highs, tallies = zip(*rows.map(partial(_tally, key=key)), strict=True)
    if all(tally is not None for tally in tallies):
        values, counts = (np.concatenate(part) for part in zip(*tallies, strict=True))
        points, position = np.unique(values, return_inverse=True)
        if len(points) <= EXACT_DISTINCT:
            return Profile(points, np.bincount(position, counts), points, len(points))

    edges = np.linspace(min(lows), max(highs), _BINS + 1)
    crowded = 16 * len(rows) / _BINS
    for refinement in range(_REFINEMENTS + 1):
        counts = np.sum(rows.map(partial(_histogram, key=key, edges=edges)), axis=0)
        if counts[counts > crowded].sum() < 0.1 * len(rows) or refinement == _REFINEMENTS:
            break
        edges = _equalized(edges, counts)
    # A bin that stays crowded holds a tie, which must not draw all the knots to itself.
    landmarks = _equalized(edges, np.minimum(counts, crowded))
    return Profile((edges[1:] + edges[:-1]) / 2, counts, landmarks, EXACT_DISTINCT + 1)


def _tally(table: Table, key: str) -> tuple[float, float, tuple[Array, Array] | None]:
    values = table.values[key]
    tally = np.unique(values[: 2 * EXACT_DISTINCT], return_counts=True)
    if len(tally[0]) <= EXACT_DISTINCT and len(values) > 2 * EXACT_DISTINCT:
        tally = np.unique(values, return_counts=True)
    return values.min(), values.max(), tally if len(tally[0]) <= EXACT_DISTINCT else None


def _histogram(table: Table, key: str, edges: Array) -> Array:
    return np.histogram(table.values[key], edges)[0]


def _equalized(edges: Array, counts: Array) -> Array:
    """Edges of bins that would hold equal counts, if each of these were evenly filled."""
    passed = np.concatenate([[0], np.cumsum(counts)])
    inner = np.interp(np.linspace(0, passed[-1], _BINS + 1)[1:-1], passed, edges)
    return np.unique([edges[0], *inner, edges[-1]])

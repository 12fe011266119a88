"""What the rest of a model leaves to one term, gathered into cells along that term's axis.

A move is proposed from these, since a fit to them is quick however many rows and terms there are.
A move towards a more flexible curve is proposed from `Cells.discounted`, in which whatever noise
could explain has lost its weight.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import scipy

from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.marginal import GaussianModel
from bayes_splines.latent.mode import Mode, find_mode, scanned
from bayes_splines.latent.reduction import Reduced
from bayes_splines.model.linear_priors import log_volume
from bayes_splines.model.statistics import rounding_rss
from bayes_splines.priors import Priors
from bayes_splines.support.arrays import Array
from bayes_splines.support.threads import in_parallel
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

# Three cells to each function of the largest basis, and the most rows that stand for a surface.
_MOST_CELLS, _MOST_ROWS = 2_000, 10_000
# With less information than this, as in one binary row, a working residual is far from normal.
_LEAST_INFORMATION = 1.0
# A cell is set against the median of so many, so one or two together stand out, and three do not.
_NEIGHBOURHOOD = 5
# The variance of a normal value less that median, as a share of its own.
_SHARE_LEFT = 0.89
# In standard deviations: no cell counts for more than one that lies this far from its neighbours.
_OUTLYING = 3.0


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells in order of their level of any `by`, and then along the axis. Tied rows share one.

    A term that varies with two numbers has a cell for each row, or for each of a sample.

    Attributes
    ----------
    table
        Each cell's predictors, its partial residual for a response, and the precision of that.
    residuals
        What the term itself leaves of those.
    starts
        The first cell of each level.
    rss, rows
        The sum of squares within the cells, in units of the noise's variance, and the rows in them.
    """

    table: Table
    residuals: Array
    starts: Array
    rss: float
    rows: int

    @classmethod
    def of(cls, rows: Rows, term: Term, profiles: Mapping[str, Profile], precise: bool) -> "Cells":
        """The cells of some rows' response. If it is not `precise`, each needs information."""
        if len(term.axes) > 1 or any(not each.categorical for each in term.predictors[1:]):
            return cls._of_rows(rows, term)
        x, *by = term.keys
        edges = _edges(term, profiles[x])
        levels = len(term.predictors[1].levels) if by else 1
        gather = partial(_gathered, term, edges, levels)
        parts = rows.map(lambda table: list(in_parallel(gather, list(table.chunks(8)))))
        weights, along, means, squares = map(
            np.array, zip(*chain.from_iterable(parts), strict=True)
        )

        # A cell of one part joins that of the others, and cells with little information join the
        # next.
        filled = np.flatnonzero(weights.any(axis=0))
        level = filled // (len(edges) + 1)
        joined = np.arange(len(filled))
        if not precise:
            before = np.cumsum(weights.sum(axis=0)[filled]) - weights.sum(axis=0)[filled] / 2
            ends = (np.diff(before // _LEAST_INFORMATION) != 0) | (np.diff(level) != 0)
            joined = np.cumsum(np.append(0, ends))
        weights, along, means = (each[:, filled] for each in (weights, along, means))
        total = np.bincount(joined, weights.sum(axis=0))
        centre, mean = (
            np.bincount(joined, (weights * each).sum(axis=0)) / total for each in (along, means)
        )
        rss = squares.sum() + (weights * (means - mean[joined]) ** 2).sum()

        level = level[np.unique(joined, return_index=True)[1]]
        values = {x: centre} | {key: level.astype(float) for key in by}
        table = Table.of(values, len(mean)).with_response(mean, total)
        return cls(table, mean, np.flatnonzero(np.diff(level, prepend=-1)), float(rss), len(rows))

    @classmethod
    def _of_rows(cls, rows: Rows, term: Term) -> "Cells":
        step = -(-len(rows) // _MOST_ROWS)

        def sample(table: Table) -> Array:
            columns = [table.y, table.w, *(table.values[key] for key in term.keys)]
            return np.array([each[::step] for each in columns])

        found = np.hstack(rows.map(sample))
        y, weights, *values = found[:, np.lexsort(found[::-1][:-2])]
        table = Table.of(dict(zip(term.keys, values, strict=True)), len(y))
        return cls(table.with_response(y, weights), y, np.zeros(1, int), 0.0, len(y))

    def plus(self, term: Term, coefficients: Array) -> "Cells":
        """Cells of residuals, with the term's own fit added back to their response."""
        table = self.table
        return replace(
            self,
            table=table.with_response(table.y + term.columns(table) @ coefficients, table.weights),
        )

    def about(self, term: Term, coefficients: Array, intercept: float, log_sigma: float) -> "Cells":
        """Cells of a Gaussian response itself, given the fit of its only term."""
        precision, y = np.exp(-2 * log_sigma), self.table.y - intercept
        table = self.table.with_response(y, self.table.w * precision)
        residuals = y - term.columns(table) @ coefficients
        return Cells(table, residuals, self.starts, self.rss * precision, self.rows)

    def __len__(self) -> int:
        return len(self.table)

    def by_level(self, values: Array) -> list[Array]:
        return np.split(values, self.starts[1:])

    @cached_property
    def jumps(self) -> Array:
        """Each residual less the median of its neighbourhood: what no curve could follow."""
        return np.concatenate(
            [each - _running_median(each) for each in self.by_level(self.residuals)]
        )

    @cached_property
    def dispersion(self) -> float:
        """The variance of the jumps, over what independent rows would give them."""
        return _trimmed_variance(self.jumps**2 * self.table.w) / _SHARE_LEFT

    @cached_property
    def discounted(self) -> "Cells":
        """The cells with the variances that their own jumps show, which no model has had a part in.

        That allows in turn for noise that tied rows share, for noise that varies along the axis,
        and for outliers. The sum of squares within cells is dropped, since it says nothing of
        those.
        """
        variance = 1 / self.table.w
        if self.rows >= 2 * len(self):
            variance = variance + max(self.dispersion - 1, 0) / self.table.w.mean()
        squares = self.jumps**2 / variance
        local = np.concatenate([_local_variance(each) for each in self.by_level(squares)])
        local = np.maximum(
            local, np.median(local) + 1e-9 * np.mean(self.residuals**2 / variance) + 1e-300
        )
        variance = variance * np.maximum(local, squares / _OUTLYING**2) / _SHARE_LEFT
        table = self.table.with_response(self.table.y, 1 / variance)
        return Cells(table, self.residuals, self.starts, 0.0, len(self))

    def coarsened(self, count: int) -> "Cells":
        """The cells with neighbours joined until so many are left, if they lie along one line."""
        if len(self) <= count or len(self.table.values) > 1:
            return self
        joined, table = np.arange(len(self)) * count // len(self), self.table
        weights = np.bincount(joined, table.w)
        ((key, x),) = table.values.items()
        x, y, residuals = (
            np.bincount(joined, table.w * each) / weights for each in (x, table.y, self.residuals)
        )
        rss = self.rss + float(table.w @ (self.residuals - residuals[joined]) ** 2)
        return Cells(
            Table.of({key: x}, count).with_response(y, weights),
            residuals,
            self.starts,
            rss,
            self.rows,
        )

    def fit(self, term: Term, log_unit: float) -> "TermFit":
        """The fit of one term alone, with an intercept for each level and an unknown scale."""
        design = Design((term,))
        matrix, penalty = design.matrix(self.table), design.penalty
        if len(self.starts) > 1:
            levels = np.arange(len(self))[:, None] >= self.starts[1:]
            matrix = np.hstack([matrix, levels])
            penalty = replace(
                penalty, weights=np.pad(penalty.weights, ((0, 0), (0, levels.shape[1])))
            )
        reduced = replace(Reduced.of(matrix, self.table.y, self.table.w), rows=self.rows)
        reduced = reduced.with_rss(self.rss + rounding_rss(reduced))
        hyper = Hyperparameters(penalty, tau_prior=Priors().ratio, log_unit=log_unit)
        model = GaussianModel.of(reduced, hyper)
        mode = find_mode(model, scanned(model, np.full(len(hyper), log_unit)).point, tolerance=0.05)
        return TermFit(matrix, mode, mode.log_evidence + log_volume(reduced, ~penalty.penalized))

    def determine(self, term: Term) -> bool:
        """Whether they are enough for the term's unpenalized part, with some left for noise."""
        free = int((~term.penalty.penalized).sum()) // len(self.starts) + 1
        return min(map(len, self.by_level(self.residuals))) > free


@dataclass(frozen=True, eq=False)
class TermFit:
    """One term's columns at some cells, its mode, and its log evidence there."""

    matrix: Array
    mode: Mode
    log_evidence: float


def _edges(term: Term, profile: Profile) -> Array:
    """Where one cell ends and the next begins: between the values, or at quantiles of them."""
    if cycle := term.cycle(term.predictors[0]):
        # Offset, so that no round value lies on an edge.
        return profile.lower + cycle.period * (np.arange(_MOST_CELLS) + 0.382) / _MOST_CELLS
    if profile.distinct <= _MOST_CELLS:
        return (profile.points[1:] + profile.points[:-1]) / 2
    return profile.quantiles(np.arange(1, _MOST_CELLS) / _MOST_CELLS)


def _gathered(
    term: Term, edges: Array, levels: int, table: Table
) -> tuple[Array, Array, Array, float]:
    """Each cell's weight, mean x and mean response in some rows, and the squares within cells."""
    x, *by = (table.values[key] for key in term.keys)
    if cycle := term.cycle(term.predictors[0]):
        x = cycle.folded(x, edges[0] - 0.382 * cycle.period / _MOST_CELLS)
    cell = np.searchsorted(edges, x)
    if by:
        cell += by[0].astype(int) * (len(edges) + 1)
    count = levels * (len(edges) + 1)
    weights = np.bincount(cell, table.weights, count)
    along, mean = (
        np.bincount(cell, table.w * each, count) / np.maximum(weights, 1e-300)
        for each in (x, table.y)
    )
    return weights, along, mean, float(table.w @ (table.y - mean[cell]) ** 2)


def _running_median(values: Array) -> Array:
    """The median of each value's neighbourhood. Near an end, that is the nearest whole one."""
    if len(values) < _NEIGHBOURHOOD:
        return np.full(len(values), np.median(values))
    windows = np.lib.stride_tricks.sliding_window_view(values, _NEIGHBOURHOOD)
    middle = _NEIGHBOURHOOD // 2
    return np.sort(windows, axis=1)[
        np.clip(np.arange(len(values)) - middle, 0, len(windows) - 1), middle
    ]


def _trimmed_variance(squares: Array) -> float:
    """The mean of some squared jumps, with outliers brought in. A fifth of jumps exceed 1.2 sd."""
    rough = np.sort(squares)[int(0.8 * (len(squares) - 1))] / 1.2**2
    return float(np.minimum(squares, _OUTLYING**2 * rough).mean())


def _local_variance(squares: Array) -> Array:
    """`_trimmed_variance` in a moving window, of an eighth of the cells or at least 25."""
    window = min(max(len(squares) // 8, 25), len(squares))
    rough = scipy.ndimage.percentile_filter(squares, 80, window) / 1.2**2
    return scipy.ndimage.uniform_filter1d(np.minimum(squares, _OUTLYING**2 * rough), window)

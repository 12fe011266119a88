"""The adjusted curve: at each x, the mean over the training rows of what each would be there.

Rows that agree in every column that x is crossed with form a cell, in which

    predictor(row, x) = level(row) + curve(cell, x)

So only the terms in x are evaluated along x, and once for each cell. In each draw, the levels of a
cell's rows are replaced by the few nodes of a Gaussian quadrature rule for their distribution.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.posterior.interpolation import interpolated
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.curves import Curve
from bayes_splines.questions.moving import TermsInX, terms_in
from bayes_splines.questions.naming import Description, Setting
from bayes_splines.questions.slices import Slice, curve_through, predictor_along
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.links import IDENTITY, LOG, Link
from bayes_splines.support.quadrature import gaussian_rule
from bayes_splines.support.threads import in_parallel, single_threaded

# With more distinct rows than this, a stratified sample of about this size stands for them.
MOST_ROWS = 500
# The rule is exact for polynomials of degree 15, and within 10⁻⁴ for logits that span ±7.
_NODES = 8
# With so many nodes in all the cells, a point of the curve costs far more than interpolating it.
_INTERPOLATED_FROM = 100


def averaged_curve(held: Slice, x: Column, points: Any) -> Curve:
    """The curve along x, averaged over the training rows (marginal standardization).

    Predictors that the user has given stay held, and the others keep each row's own values.
    """
    curve = curve_through(held, x, points)
    training = held.posterior.training
    rows = training.own_values(but={x.name, *held.at})

    span = curve.span
    if not curve.period:
        given_keys = {column.key for column in training.schema.given if column.name in held.at}
        groups = {key: held.values[key] for key in held.design.groupings(x) & given_keys}
        span = training.span(x, groups)

    notes = [Setting("averaged over the rows")]
    notes += [Setting(f"each at its own {offset.name}") for offset in held.offsets(x)]
    notes += held.stated().values()
    description = Description(held.quantity, tuple(notes))
    function = _Average(held, x, rows, curve.dense)
    return replace(
        curve, name=description.name, _function=function, span=span, _description=description
    )


class _Nodes(NamedTuple):
    """The quadrature nodes that stand in for the training rows in an average.

    `cells` has a row for each cell, and `cell` is each node's. The nodes' `weights`, and their
    `levels` in each predictor, have the shape (nodes, draws).
    """

    cells: pd.DataFrame
    cell: Array
    weights: Array
    levels: dict[str, Array]


@dataclass(frozen=True, eq=False)
class _Average:
    """A slice averaged over the training rows, as a function of x. See `Curve.evaluate`.

    `rows` holds the training values of the averaged columns, and `dense` is a fine grid of x.
    """

    held: Slice
    x: Column
    rows: pd.DataFrame
    dense: Array

    @single_threaded()
    def __call__(self, points: Array, order: int) -> Array:
        """The average, or its derivative of this order, by point and draw."""
        if points.shape[1] > 1:
            return self._paired(points[0], order)
        at_points = partial(self._at, order=order)
        if len(self._nodes.cell) < _INTERPOLATED_FROM:
            return at_points(points[:, 0])
        return interpolated(at_points, points[:, 0])

    def _at(self, points: Array, order: int) -> Array:
        """Sum over the nodes at each of these values of x, for the shape (points, draws)."""
        cells, cell_of_node, weights, levels = self._nodes

        def average_at(chunk: slice) -> Array:
            x_values = points[chunk]
            repeated = cells.iloc[np.tile(np.arange(len(cells)), len(x_values))]
            table = self._table(repeated, np.repeat(x_values, len(cells)))

            @cache
            def curves(name: str, order: int) -> Array:
                """One predictor's terms in x, or their derivative, by point, cell and draw."""
                values = predictor_along(self._in_x, table, self.x, False, name, order)
                return values.reshape(len(x_values), len(cells), -1)

            def eta(nodes: slice, name: str, order: int) -> Array:
                """One predictor or its derivative at some nodes, by point, node and draw."""
                at_nodes = curves(name, order)[:, cell_of_node[nodes]]
                if order == 0 and name in levels:
                    return at_nodes + levels[name][nodes]
                return at_nodes

            # A few nodes are summed at a time, so that their arrays stay in the cache.
            total = np.zeros((len(x_values), weights.shape[1]))
            for nodes in row_chunks(len(weights), 4 * total.size, least=1):
                values = self.held.combined(partial(eta, nodes), self.x, order)
                total += np.einsum("pnd,nd->pd", values, weights[nodes])
            return total

        chunks = row_chunks(len(points), 4 * weights.size, least=1)
        return np.vstack(list(in_parallel(average_at, chunks)))

    def _table(self, rows: pd.DataFrame, points: Array | float) -> Table:
        """Some training rows with x set to `points`, and the user's held values filled in."""
        rows = rows.assign(**{self.x.key: points})
        return self.held.posterior.training.filled(rows, self.held.values)

    @cached_property
    def _in_x(self) -> Posterior:
        return TermsInX.of(self.held.posterior, self.x)

    @cached_property
    def _names(self) -> list[str]:
        """The predictors that shape the curve. The first is the one whose levels are condensed."""
        if self.held.name != "mean":
            return [self.held.name]
        return [parameter.name for parameter, _ in self.held.posterior.regression.predictors]

    @cached_property
    def _cell_of_row(self) -> Array:
        """Each row's cell. Rows of one cell differ only by a constant in the first predictor."""
        first, *others = (self.held.posterior.regression.designs[name] for name in self._names)
        terms = list(terms_in(first, self.x))
        for design in others:
            terms += design.terms
        crossed = {x.source.name for term in terms for x in term.predictors}
        given = self.held.posterior.training.schema.given
        used = {x.key for x in given if x.name in crossed}.union(*(term.keys for term in terms))
        keys = [key for key in self.rows if key in used]
        if not keys:
            return np.zeros(len(self.rows), dtype=int)
        return self.rows.groupby(keys).ngroup().to_numpy()

    @cached_property
    def _nodes(self) -> _Nodes:
        """The quadrature rule over the rows' levels, in each cell and draw.

        A row's level is its whole predictor less the terms in x, and is the same at every x.
        """
        posterior = self.held.posterior
        middle = self.held.values[self.x.key]
        sample, shares, shifts = self._sample()
        _, firsts, cell = np.unique(
            self._cell_of_row[sample], return_index=True, return_inverse=True
        )
        cells = self.rows.iloc[sample[firsts]]
        levels = {}
        for name in self._names:
            table = self._table(self.rows.iloc[sample], middle)
            whole = posterior.predictor(table, name) + posterior.level(table, name)
            curves = self._in_x.predictor(self._table(cells, middle), name)
            levels[name] = whole - curves[cell] + shifts.get(name, 0)

        first, *others = self._names
        rules = [
            self._rule(levels[first][cell == number], shares[cell == number])
            for number in range(len(cells))
        ]
        nodes, weights = zip(*rules, strict=True)
        cell_of_node = np.repeat(np.arange(len(cells)), list(map(len, nodes)))
        condensed = {name: levels[name][firsts[cell_of_node]] for name in others}
        condensed[first] = np.vstack(nodes)
        return _Nodes(cells, cell_of_node, np.vstack(weights), condensed)

    def _rule(self, levels: Array, shares: Array) -> tuple[Array, Array]:
        """Quadrature nodes and weights, each (nodes, draws), for the levels of one cell's rows.

        Under an identity or log link a level only adds or multiplies, so one node is exact.
        """
        link = self.held.link
        if self.held.name == "mean" or link not in (IDENTITY, LOG):
            return gaussian_rule(levels, shares, _NODES)
        level = link.forward(np.average(link.inverse(levels), axis=0, weights=shares))
        return level[None], np.full((1, len(level)), shares.sum())

    def _sample(self) -> tuple[Array, Array, dict[str, Array]]:
        """The rows to average over, their weights, and corrections to each predictor at them.

        Few distinct rows are all used. Otherwise a stratified sample is calibrated to all the rows.
        """
        if self.rows.columns.empty:
            return np.zeros(1, dtype=int), np.ones(1), {}
        kinds = self.rows.groupby(list(self.rows)).ngroup().to_numpy()
        if kinds.max() < MOST_ROWS:
            _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
            return firsts, counts / len(kinds), {}

        posterior = self.held.posterior
        table = self._table(self.rows, self.held.values[self.x.key])
        mean_rows = {}
        fitted = {}
        for name in self._names:
            mean_rows[name], fitted[name] = _mean_row_and_fit(posterior, name, table)
        cell = self._cell_of_row
        strata = cell if cell.max() < MOST_ROWS else np.zeros_like(cell)
        sample, shares = _stratified(fitted[self._names[0]], strata)
        shifts = {}
        for name, mean_row in mean_rows.items():
            # The first correction makes each stratum's average exact at the posterior mean θ̄. The
            # second, (θ − θ̄)ᵀ(mean row − sample's mean row), does so for the linear change about θ̄.
            link = self.held.link if name == self.held.name else IDENTITY
            whole = _typical(fitted[name], strata, link)
            part = _typical(fitted[name][sample], strata[sample], link)
            theta = posterior.coefficients(name)
            design = posterior.regression.designs[name]
            missed = mean_row - shares @ design.sparse(table.take(sample))
            by_stratum = (whole - part)[strata[sample], None]
            by_draw = (theta - theta.mean(axis=0)) @ missed
            shifts[name] = by_stratum + by_draw
        return sample, shares, shifts

    @cached_property
    def _spline(self) -> "scipy.interpolate.CubicSpline":
        return scipy.interpolate.CubicSpline(self.dense, self(self.dense[:, None], 0))

    def _paired(self, points: Array, order: int) -> Array:
        """Draw s of the average at `points[s]`, from a cubic spline through the fine grid."""
        period = self.held.period(self.x)
        if period:
            points = self.dense[0] + (points - self.dense[0]) % period
        piece = np.clip(np.searchsorted(self.dense, points) - 1, 0, len(self.dense) - 2)
        cubics = self._spline.c[::-1, piece, np.arange(len(points))]  # (powers, draws)
        derivatives = np.polynomial.polynomial.polyder(cubics, order)
        offsets = points - self.dense[piece]
        return np.polynomial.polynomial.polyval(offsets, derivatives, tensor=False)[None]


def _typical(predictor: Array, strata: Array, link: Link) -> Array:
    """In each stratum, the predictor whose response is the average of its rows' responses."""
    mean = np.bincount(strata, link.inverse(predictor)) / np.bincount(strata)
    return np.clip(link.forward(mean), predictor.min(), predictor.max())


def _stratified(fitted: Array, strata: Array) -> tuple[Array, Array]:
    """A systematic sample of about `MOST_ROWS` rows in order of fitted value, and their weights.

    Each stratum has at least one row, and the weights of its rows sum to its share of the data.
    """
    order = np.lexsort([fitted, strata])
    sample = order[((np.arange(MOST_ROWS) + 0.5) * len(order) / MOST_ROWS).astype(int)]
    sizes = np.bincount(strata)
    middles = order[np.cumsum(sizes) - sizes // 2 - 1]
    missed = np.setdiff1d(strata, strata[sample])
    sample = np.append(sample, middles[missed])
    shares = sizes / np.bincount(strata[sample]) / len(order)
    return sample, shares[strata[sample]]


def _mean_row_and_fit(posterior: Posterior, name: str, table: Table) -> tuple[Array, Array]:
    """The mean row of one predictor's design matrix, and each row's value at the mean draw."""
    design = posterior.regression.designs[name]
    theta = posterior.coefficients(name).mean(axis=0)
    total = np.zeros(design.width)
    fitted = []
    for part in table.chunks(len(design.ungrouped_penalty.penalized)):
        matrix = design.sparse(part)
        total += matrix.sum(axis=0)
        fitted.append(matrix @ theta + design.offset(part))
    return total / len(table), np.concatenate(fitted)

"""The mean over some training rows, with a few predictors set alike in all (standardization).

Up to a limit every distinct row is evaluated in every draw. Past it a sample of the rows is, and is
corrected by the difference estimator of survey sampling. With A(θ) the average over all the rows,
S(θ) that over the sample, both on the link's scale, and θ₀ near the posterior mean,

    A(θ) ≈ S(θ) + A(θ₀) − S(θ₀) + (∇A(θ₀) − ∇S(θ₀))ᵀ (θ − θ₀)

So only the curvature in θ is left to the sample, and the result is exact under an identity link.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.inputs.table import Table
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.slices import Slice
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.links import IDENTITY, LOG, LOGIT, Link
from bayes_splines.support.threads import in_parallel

# With more distinct rows than this, a sample of this size stands for them.
SAMPLE_ROWS = 1000
# The effect of a small group is uncertain however many rows there are, which leaves more curvature.
_TIMES_MORE_WITH_GROUPS = 8
# θ₀ is the mean of about this many draws. It need only lie well inside the posterior.
_CENTRAL_DRAWS = 32
# The step on the link's scale of a central difference.
_STEP = 1e-4


class Weighted(NamedTuple):
    """Some rows of encoded predictors, and their shares of an average, which sum to one."""

    rows: pd.DataFrame
    shares: Array


class _Tangent(NamedTuple):
    """An average at θ₀ on the link's scale, and its gradient in each predictor's coefficients."""

    value: float
    gradients: dict[str, Array]


def distinct_rows(rows: pd.DataFrame) -> Weighted:
    """Merge equal rows, and give each that is left its share of them all."""
    if rows.columns.empty:
        return Weighted(rows.iloc[:1], np.ones(1))
    kinds = rows.groupby(list(rows)).ngroup().to_numpy()
    _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
    return Weighted(rows.iloc[firsts], counts / len(rows))


@dataclass(frozen=True, eq=False)
class Standardizer:
    """Averages a slice's quantity over one `population`, whose rows lack the predictors to set."""

    held: Slice
    population: Weighted

    def average(self, values: Mapping[str, float]) -> Array:
        """Draws of the average, with these encoded `values` of the predictors that are set."""
        sample = self._sample
        average = self._in_every_draw(sample, values)
        if sample is self.population:
            return average

        whole = self._tangent(self.population, values)
        part = self._tangent(sample, values)
        on_link = self._link.forward(average) + whole.value - part.value
        for name in whole.gradients:
            centre = self._central.coefficients(name).mean(axis=0)
            deviations = self.held.posterior.coefficients(name) - centre
            on_link += deviations @ (whole.gradients[name] - part.gradients[name])
        return self._link.inverse(on_link)

    @property
    def _link(self) -> Link:
        """The scale of the correction, on which it cannot take a rate or a chance out of range."""
        return self.held.link if self.held.link in (LOG, LOGIT) else IDENTITY

    @cached_property
    def _central(self) -> Posterior:
        return self.held.posterior.thinned(_CENTRAL_DRAWS)

    @cached_property
    def _sample(self) -> Weighted:
        """The population if it is small, and otherwise a systematic sample in order of its mean.

        One sample serves all the values that are set, so its errors mostly cancel in a contrast.
        """
        size = SAMPLE_ROWS
        if self.held.design.random_effects and self.held.link is not IDENTITY:
            size *= _TIMES_MORE_WITH_GROUPS
        rows, shares = self.population
        if len(rows) <= size:
            return self.population

        table = self._table(rows, self.held.values)
        means = [
            self.held.evaluate(self._central, table.take(chunk), False).mean(axis=1)
            for chunk in self._chunks(table)
        ]
        order = np.argsort(np.concatenate(means))
        ranks = np.searchsorted(np.cumsum(shares[order]), (np.arange(size) + 0.5) / size)
        chosen, repeats = np.unique(order[ranks], return_counts=True)
        return Weighted(rows.iloc[chosen], repeats / size)

    def _table(self, rows: pd.DataFrame, values: Mapping[str, float]) -> Table:
        """Some rows, with `values` for the predictors that they lack."""
        return self.held.posterior.training.filled(rows, values)

    def _chunks(self, table: Table) -> list[slice]:
        """Slices of a table, each small enough for its design matrices to be held."""
        designs = self.held.posterior.regression.designs.values()
        width = sum(len(design.ungrouped_penalty.penalized) for design in designs)
        return row_chunks(len(table), width + _CENTRAL_DRAWS)

    def _in_every_draw(self, weighted: Weighted, values: Mapping[str, float]) -> Array:
        """The exact average over some rows, in each draw."""
        posterior = self.held.posterior
        table = self._table(weighted.rows, values)

        def total(chunk: slice) -> Array:
            return weighted.shares[chunk] @ self.held.evaluate(posterior, table.take(chunk), False)

        chunks = row_chunks(len(table), posterior.draws.count // 4)
        return np.sum(list(in_parallel(total, chunks)), axis=0)

    def _tangent(self, weighted: Weighted, values: Mapping[str, float]) -> _Tangent:
        """The average over some rows at θ₀, and its gradient, both on the link's scale.

        For rows with the shares w, means m and design matrix C, the gradient of Σ w m in the
        coefficients of a predictor η is Cᵀ (w ∂m/∂η).
        """
        central = self._central
        designs = central.regression.designs
        names = list(designs) if self.held.name == "mean" else [self.held.name]
        table = self._table(weighted.rows, values)
        average = 0.0
        gradients = {name: np.zeros(designs[name].width) for name in names}
        for chunk in self._chunks(table):
            rows = table.take(chunk)
            shares = weighted.shares[chunk]
            linear = {}
            for name in names:
                draws = central.predictor(rows, name) + central.level(rows, name)
                linear[name] = draws.mean(axis=1)
            average += shares @ self._quantity(linear)
            for name in names:
                above = self._quantity(linear | {name: linear[name] + _STEP})
                below = self._quantity(linear | {name: linear[name] - _STEP})
                derivative = (above - below) / (2 * _STEP)
                gradients[name] += designs[name].sparse(rows).T @ (shares * derivative)

        slope = self._link.slope(average)
        on_link = {name: gradient / slope for name, gradient in gradients.items()}
        return _Tangent(self._link.forward(average), on_link)

    def _quantity(self, linear: Mapping[str, Array]) -> Array:
        """The slice's quantity at rows that have these linear predictors."""
        return self.held.combined(lambda name, _: linear[name], None, 0)

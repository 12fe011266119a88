"""Quantiles of mixtures over many draws, from a few components that stand in for them.

A distribution function such as the negative binomial's costs as much as a hundred products. So a
row's draws are sorted by their predictor and cut into strata, each stratum becomes one component,
and these are moved so that their parameters have the mean and covariance of all the draws. What is
left is an error of the third order in the posterior's spread. It is measured, row by row, by doing
the same with four times the components.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.support.arrays import Array

_SIZES = 12, 48, 192
# Newton's last step starts this close, as a share of the tail, and ends about its square away.
_TOLERANCE = 0.02


def quantiles(mixture: Mixture, probabilities: Array) -> Array:
    """By row and probability, to well within the Monte Carlo error of the mixture's draws."""
    if not _condensable(mixture):
        return _solved(_pruned(mixture, probabilities), probabilities)

    count = len(mixture.log_weights)
    strata = _Strata(mixture)
    coarse = strata.condensed(_SIZES[0])
    found = _solved(coarse, probabilities)
    weights = np.exp(coarse.log_weights)
    between = (mixture.family.mean(coarse.parameters) - coarse.mean[:, None]) ** 2 @ weights
    # The Monte Carlo error of the mean, which is about that of any quantile.
    error = np.sqrt(between / count)
    # Where the draws differ by more than the noise, a dozen components leave gaps between them, and
    # could agree with the next few dozen only by chance.
    gappy = between > coarse.sd**2 / 2

    unsettled = np.ones(found.shape, dtype=bool)
    for size in (*_SIZES[1:], count):
        rows = np.flatnonzero(unsettled.any(axis=1))
        if not len(rows):
            break
        finer = mixture.take(rows) if size == count else strata.condensed(size, rows)
        for column, probability in enumerate(probabilities):
            among = np.flatnonzero(unsettled[rows, column])
            own = rows[among]
            before = found[own, column]
            after = finer.take(among).quantile(probability, before, _TOLERANCE) if len(own) else 0
            found[own, column] = after
            unsettled[own, column] = np.abs(after - before) > error[own]
        if size == _SIZES[1]:
            unsettled[gappy] = True
    return found


def condensed(mixture: Mixture) -> Mixture:
    """The finest of the mixtures that stand in for this one."""
    return _Strata(mixture).condensed(_SIZES[-1]) if _condensable(mixture) else mixture


def _solved(mixture: Mixture, probabilities: Array) -> Array:
    return np.transpose([mixture.quantile(each, tolerance=_TOLERANCE) for each in probabilities])


def _pruned(mixture: Mixture, probabilities: Array) -> Mixture:
    """Without the lightest components, as far as they hold under 10⁻⁴ of the smallest tail."""
    order = np.argsort(mixture.log_weights)
    tail = min(probabilities.min(), 1 - probabilities.max())
    kept = order[np.cumsum(np.exp(mixture.log_weights[order])) > 1e-4 * tail]
    if len(kept) == len(order):
        return mixture

    def pick(values: Array) -> Array:
        return values[:, kept] if np.shape(values)[1:] == order.shape else values

    log_weights = scipy.special.log_softmax(mixture.log_weights[kept])
    return Mixture(mixture.parameters.map(pick), log_weights)


def _condensable(mixture: Mixture) -> bool:
    """Whether it is of many equal draws. Ordered levels have many parameters, but are cheap."""
    weights = mixture.log_weights
    return len(weights) >= 2 * _SIZES[-1] and not np.ptp(weights) and not mixture.family.ordered


@dataclass(frozen=True, eq=False)
class _Strata:
    """A mixture of equally weighted draws, sorted in each row by the mean's predictor."""

    mixture: Mixture

    def condensed(self, size: int, rows: Array | slice = slice(None)) -> Mixture:
        """Some rows, with about `size` components. The strata are narrower in the tails."""
        centre, root, deviations, order = (each[rows] for each in self._sorted)
        count = order.shape[1]
        edges = np.unique(np.round(count * (1 - np.cos(np.linspace(0, np.pi, size + 1))) / 2))
        edges = edges.astype(int)
        weights = np.diff(edges) / count
        middles = order[:, None, (edges[:-1] + edges[1:]) // 2]
        few = np.take_along_axis(deviations, middles, axis=2)
        # With LLᵀ the covariance of all and MMᵀ that of the few, x becomes LM⁻¹(x − x̄).
        few -= (few @ weights)[..., None]
        few = centre + root @ np.linalg.solve(_root((few * weights) @ few.mT), few)

        whole = Mixture(replace(self.mixture.parameters, linear={})).take(rows)
        linear = dict(zip(self.mixture.parameters.linear, few.swapaxes(0, 1), strict=True))
        return Mixture(replace(whole.parameters, linear=linear), np.log(weights))

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array, Array]:
        """By row: the parameters' mean and covariance's root, their deviations, and their order."""
        linear = self.mixture.parameters.linear
        stacked = np.stack(np.broadcast_arrays(*linear.values()), axis=1)
        centre = stacked.mean(axis=2, keepdims=True)
        stacked -= centre
        root = _root(stacked @ stacked.mT / stacked.shape[2])
        return centre, root, stacked, np.argsort(linear["mu"], axis=1)


def _root(covariance: Array) -> Array:
    """Cholesky factors, even of parameters that are constant or that move as one."""
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    nudge = (1e-9 * variances + 1e-300)[..., None] * np.eye(covariance.shape[1])
    return np.linalg.cholesky(covariance + nudge)

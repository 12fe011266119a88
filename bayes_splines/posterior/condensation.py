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

from bayes_splines.families.levels import OfLevels
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.support.arrays import Array

# The numbers of components that are tried in turn. Each is four times the last.
_SIZES = 12, 48, 192
# Newton's last step starts this close, as a share of the tail, and ends about its square away.
_TOLERANCE = 0.02


def quantiles(mixture: Mixture, probabilities: Array) -> Array:
    """A mixture's quantiles, of shape (rows, probabilities), to within its Monte Carlo error.

    They are solved with ever more components, until a refinement moves them by less than that.
    """
    if not _condensable(mixture):
        return _solved(_pruned(mixture, probabilities), probabilities)

    count = len(mixture.log_weights)
    strata = _Strata(mixture)
    coarse = strata.condensed(_SIZES[0])
    estimates = _solved(coarse, probabilities)
    weights = np.exp(coarse.log_weights)
    between = (mixture.family.mean(coarse.parameters) - coarse.mean[:, None]) ** 2 @ weights
    # The Monte Carlo error of the mean, which is about that of any quantile.
    error = np.sqrt(between / count)
    # Where the draws differ by more than the noise, a dozen components leave gaps between them, and
    # could agree with the next few dozen only by chance.
    multimodal = between > coarse.sd**2 / 2

    unsettled = np.ones(estimates.shape, dtype=bool)
    for size in (*_SIZES[1:], count):
        rows = np.flatnonzero(unsettled.any(axis=1))
        if not len(rows):
            break
        finer = mixture.take(rows) if size == count else strata.condensed(size, rows)
        for column, probability in enumerate(probabilities):
            among = np.flatnonzero(unsettled[rows, column])
            pending = rows[among]
            if not len(pending):
                continue
            before = estimates[pending, column]
            after = finer.take(among).quantile(probability, before, _TOLERANCE)
            estimates[pending, column] = after
            unsettled[pending, column] = np.abs(after - before) > error[pending]
        if size == _SIZES[1]:
            unsettled[multimodal] = True
    return estimates


def condensed(mixture: Mixture) -> Mixture:
    """A mixture of at most 192 components that stands in for one of many equal draws."""
    if not _condensable(mixture):
        return mixture
    return _Strata(mixture).condensed(_SIZES[-1])


def _solved(mixture: Mixture, probabilities: Array) -> Array:
    """A mixture's quantiles, of shape (rows, probabilities), from all of its components."""
    return np.transpose([mixture.quantile(p, tolerance=_TOLERANCE) for p in probabilities])


def _pruned(mixture: Mixture, probabilities: Array) -> Mixture:
    """A mixture without its lightest components, which hold under 10⁻⁴ of the smallest tail."""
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
    """Whether a mixture has enough equally weighted components to be worth condensing.

    One of levels is not: it has many parameters to match, and its quantiles are cheap anyway.
    """
    many = len(mixture.log_weights) >= 2 * _SIZES[-1]
    equal = np.ptp(mixture.log_weights) == 0
    return bool(many and equal and not isinstance(mixture.family, OfLevels))


@dataclass(frozen=True, eq=False)
class _Strata:
    """A mixture of equally weighted draws, sorted in each row by the mean's predictor."""

    mixture: Mixture

    def condensed(self, size: int, rows: Array | slice = slice(None)) -> Mixture:
        """A mixture of about `size` components for some rows, with the draws' first two moments.

        Each component starts as the middle draw of a stratum. Strata are narrower in the tails.
        """
        centre, root, deviations, order = (array[rows] for array in self._sorted)
        count = order.shape[1]
        angles = np.linspace(0, np.pi, size + 1)
        edges = np.unique(np.round(count * (1 - np.cos(angles)) / 2)).astype(int)
        weights = np.diff(edges) / count
        middles = order[:, None, (edges[:-1] + edges[1:]) // 2]
        few = np.take_along_axis(deviations, middles, axis=2)
        # With LLᵀ the covariance of all and MMᵀ that of the few, x becomes LM⁻¹(x − x̄).
        few -= (few @ weights)[..., None]
        root_of_few = _cholesky((few * weights) @ few.mT)
        few = centre + root @ np.linalg.solve(root_of_few, few)

        whole = Mixture(replace(self.mixture.parameters, linear={})).take(rows)
        linear = dict(zip(self.mixture.parameters.linear, few.swapaxes(0, 1), strict=True))
        return Mixture(replace(whole.parameters, linear=linear), np.log(weights))

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array, Array]:
        """The moments of each row's p parameters over the draws, and the draws' order by μ.

        These are the mean (rows, p, 1), the covariance's Cholesky factor (rows, p, p), the
        deviations from the mean (rows, p, draws), and the order (rows, draws).
        """
        linear = self.mixture.parameters.linear
        stacked = np.stack(np.broadcast_arrays(*linear.values()), axis=1)
        centre = stacked.mean(axis=2, keepdims=True)
        stacked -= centre
        root = _cholesky(stacked @ stacked.mT / stacked.shape[2])
        return centre, root, stacked, np.argsort(linear["mu"], axis=1)


def _cholesky(covariance: Array) -> Array:
    """Cholesky factors, even of parameters that are constant or that move as one."""
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    nudge = (1e-9 * variances + 1e-300)[..., None] * np.eye(covariance.shape[1])
    return np.linalg.cholesky(covariance + nudge)

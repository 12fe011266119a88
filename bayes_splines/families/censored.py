"""Rows that are known only to lie beyond their y. Each has that probability for its likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from bayes_splines.families.derived import Derived
from bayes_splines.families.family import Family, Parameters
from bayes_splines.support.arrays import Array

# The prior sd of the mean's unpenalized terms, in standard deviations of the response. Under a flat
# prior, a factor's level with only censored rows would have no bound.
_SPREAD = 10
# The step, on a link's scale, of the forward difference for a score that has no closed form.
_SCORE_STEP = 1e-5
# The step of the central difference for a censored row's information, in standard errors.
_WEIGHT_STEP = 0.01
# A censored row's weight is at least an observed row's over this, so least squares stays regular.
_MOST_DISCOUNT = 1000
# A tail probability below this is about to underflow.
_SMALLEST_TAIL = 1e-290


class Censored(Derived):
    """A continuous family, some of whose rows are censored as `Parameters.censoring` says.

    With the `base` family's density p, the likelihood of a row is

        p(y) if it was observed      P(Y ≤ y) if left-censored      P(Y > y) if right-censored

    Predictions are of the uncensored response, so they are those of the base family. So is the
    Fisher information, which bounds that of a censored row.
    """

    def __init__(self, base: Family) -> None:
        mu, *others = base.parameters
        bounded_mu = replace(mu, spread=mu.spread or _SPREAD)
        super().__init__(base, parameters=(bounded_mu, *others))

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log density of each observed row, and the log tail probability of each other."""
        log_likelihood = self.base.log_density(y, at)
        for side in _censored_sides(y, at):
            log_likelihood[side.rows] = self._log_tail(side.sign, side.limit, side.at)
        return log_likelihood

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The base family's scores, with those of the log tail probability at censored rows.

            ∂ log P(Y > y)/∂η = p(y)/P(Y > y) × ∂y/∂η

        Here ∂y/∂η is the gradient of the quantile at y. The left tail has the opposite sign.
        Where the family has no formula for ∂y/∂η, the score is a forward difference.
        """
        scores = self.base.scores(y, at)
        for side in _censored_sides(y, at):
            log_tail = self._log_tail(side.sign, side.limit, side.at)
            quantile_gradients = self.base.quantile_gradients(side.limit, side.at)
            log_density = self.base.log_density(side.limit, side.at)
            signed_hazard = side.sign * np.exp(log_density - log_tail)
            for name, score in scores.items():
                if name in quantile_gradients:
                    score[side.rows] = signed_hazard * quantile_gradients[name]
                else:
                    moved = side.at.moved(name, side.at.linear[name] + _SCORE_STEP)
                    moved_log_tail = self._log_tail(side.sign, side.limit, moved)
                    score[side.rows] = (moved_log_tail - log_tail) / _SCORE_STEP
        return scores

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """Working weights for mu, which for a censored row are its observed information.

        That is −∂ score/∂η, by a central difference. It is less than an observed row's, and
        nearly zero if the mean lies far beyond the row's limit.
        """
        if at.censoring is None:
            return self.base.weights(y, at, robustly)
        uncensored = self.base.information("mu", at)
        step = _WEIGHT_STEP / np.sqrt(uncensored)
        score_below = self.scores(y, at.moved("mu", at.linear["mu"] - step))["mu"]
        score_above = self.scores(y, at.moved("mu", at.linear["mu"] + step))["mu"]
        curvature = (score_below - score_above) / (2 * step)
        censored = np.clip(curvature, uncensored / _MOST_DISCOUNT, uncensored)
        return np.where(at.censoring == 0, self.base.weights(y, at, robustly), censored)

    def _log_tail(self, sign: int, y: Array, at: Parameters) -> Array:
        """log P(Y ≤ y) if `sign` is negative, and otherwise log P(Y > y).

        Where the probability underflows, the tail is taken as exponential, which gives
        p(y)/|∂ log p/∂y|. That rate of decay is the score of mu over ∂y/∂η.
        """
        tail = self.base.cdf(y, at) if sign < 0 else self.base.survival(y, at)
        underflows = tail < _SMALLEST_TAIL
        if not underflows.any():
            return np.log(tail)
        quantile_gradient = self.base.quantile_gradients(y, at).get("mu", 1)
        decay_rate = np.abs(self.base.scores(y, at)["mu"] / quantile_gradient)
        asymptote = self.base.log_density(y, at) - np.log(decay_rate + 1e-300)
        return np.where(underflows, asymptote, np.log(tail + 1e-300))


class _Side(NamedTuple):
    """The rows that are censored on one side."""

    sign: int  # −1 for left-censored rows, and 1 for right-censored ones.
    rows: Array | tuple[EllipsisType, Array]  # Their index in an array of log densities.
    limit: Array  # Their y.
    at: Parameters  # Their parameters.


def _censored_sides(y: Array, at: Parameters) -> Iterator[_Side]:
    """Yield the left-censored rows and then the right-censored ones, skipping a side with none."""
    if at.censoring is None:
        return
    # Rows run along the first axis of a column, and along the last of anything else.
    axis = 0 if at.censoring.ndim == 2 else -1
    for sign in (-1, 1):
        positions = np.flatnonzero(at.censoring == sign)
        if not len(positions):
            continue
        select = partial(_select_rows, positions=positions, axis=axis, censoring=at.censoring)
        rows = positions if axis == 0 else (..., positions)
        yield _Side(sign, rows, select(y), at.map(select))


def _select_rows(values: Array, positions: Array, axis: int, censoring: Array) -> Array:
    """Take some rows of an array, in double precision. One that all rows share is kept whole."""
    if np.ndim(values) >= censoring.ndim and np.shape(values)[axis] == len(censoring):
        values = np.take(values, positions, axis)
    return np.asarray(values, dtype=float)

"""Intervals: from mixtures of distributions, from draws, and along a whole curve at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from bayes_splines.families import LOG, STUDENT_T, Family, Link, Parameters
from bayes_splines.support.arrays import Array, row_chunks


def tails(prob: float) -> tuple[float, float]:
    return (1 - prob) / 2, (1 + prob) / 2


@dataclass(frozen=True, eq=False)
class Mixture:
    """For each row, a weighted mixture of one family. Every predictive distribution is one.

    The parameters broadcast to (rows, components), and `mu` has that whole shape.
    """

    family: Family
    parameters: Parameters
    log_weights: Array = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def student(cls, mean: Array, scale: Array, dof: Array | float) -> "Mixture":
        """One Student-t for each row."""
        nu = np.asarray(dof)[..., None]
        return cls(STUDENT_T, Parameters(mean[:, None], scale[:, None], nu=nu))

    @property
    def mean(self) -> Array:
        return average(self.parameters.mean, self.family.link, np.exp(self.log_weights))

    def component_log_densities(self, y: Array) -> Array:
        return self.family.log_density(y[:, None], self.parameters)

    def log_density(self, y: Array) -> Array:
        return scipy.special.logsumexp(self.component_log_densities(y) + self.log_weights, axis=1)

    def cdf(self, y: Array) -> Array:
        return (self.family.cdf(y[:, None], self.parameters) * np.exp(self.log_weights)).sum(axis=1)

    def interval(self, prob: float) -> tuple[Array, Array]:
        """The equal-tailed interval."""
        lower, upper = map(self.quantile, tails(prob))
        return lower, upper

    def quantile(self, probability: float) -> Array:
        """The least y at which the distribution function reaches the probability."""
        at = self.parameters
        if self.family is STUDENT_T and at.mu.shape[1] == 1:
            return (at.mu + at.sigma * scipy.special.stdtrit(at.nu, probability))[:, 0]
        centre = self.mean
        squares = self.family.spread(at) ** 2 + (at.mean - centre[:, None]) ** 2
        spread = np.sqrt(average(squares, self.family.link, np.exp(self.log_weights)))
        guess = centre + scipy.special.ndtri(probability) * spread
        if self.family.discrete:
            return self._whole_quantile(probability, np.floor(np.clip(guess, 0, 2.0**50)))
        return self._newton_quantile(probability, guess, spread)

    def take(self, rows: Array) -> "Mixture":
        def pick(values: Any) -> Any:
            return values[rows] if np.ndim(values) == 2 and len(values) > 1 else values

        shape = len(rows), self.parameters.mu.shape[1]
        at = Parameters(*map(pick, self.parameters))
        at = at._replace(mu=np.broadcast_to(at.mu, shape))
        return Mixture(self.family, at, pick(self.log_weights))

    def _newton_quantile(self, probability: float, guess: Array, spread: Array) -> Array:
        """Newton's method, kept within a bracket. A typical row takes two or three steps."""
        below, above = np.full(len(guess), -np.inf), np.full(len(guess), np.inf)
        rows = np.flatnonzero(np.isfinite(guess))
        for iteration in range(200):
            if not len(rows):
                break
            part, y = self.take(rows), guess[rows]
            excess, density = part.cdf(y) - probability, np.exp(part.log_density(y))
            below[rows[excess < 0]], above[rows[excess >= 0]] = y[excess < 0], y[excess >= 0]
            reach = spread[rows] * 1.5**iteration
            trial = y - np.clip(excess / np.maximum(density, 1e-300), -reach, reach)
            strayed = (trial < below[rows]) | (trial > above[rows])
            trial[strayed] = (below[rows[strayed]] + above[rows[strayed]]) / 2
            guess[rows] = trial
            rows = rows[(np.abs(excess) > 1e-7) & (trial != y)]
        return guess

    def _whole_quantile(self, probability: float, guess: Array) -> Array:
        """Stride away from the guess until the answer is bracketed, and then bisect."""
        below, above = np.full(len(guess), -1.0), np.full(len(guess), 2.0**52)
        trial, stride = guess, 1.0
        while len(rows := np.flatnonzero(above - below > 1)):
            reached = self.take(rows).cdf(trial[rows]) >= probability
            above[rows[reached]], below[rows[~reached]] = (
                trial[rows[reached]],
                trial[rows[~reached]],
            )
            middle = np.floor((below + above) / 2)
            rising = trial == below
            trial = np.where(
                rising, np.minimum(below + stride, middle), np.maximum(above - stride, middle)
            )
            stride *= 2
        return above


def average(draws: Array, link: Link, weights: Array | None = None) -> Array:
    """The mean of draws of shape (points, draws), or their median where they have no mean.

    Under a log link, a heavy-tailed predictor, such as that of a new group when groups are few, has
    an infinite expectation. The sign of it is one draw that makes up much of the total.
    """
    parts = draws / draws.shape[1] if weights is None else draws * weights
    mean = parts.sum(axis=1)
    if link is LOG and draws.shape[1] >= 100:
        wild = draws.max(axis=1) > 0.1 * draws.sum(axis=1)
        mean[wild] = np.median(draws[wild], axis=1)
    return mean


def pointwise(draws: Array, prob: float) -> tuple[Array, Array]:
    """Equal-tailed intervals from draws of shape (points, draws)."""
    lower, upper = np.quantile(draws, tails(prob), axis=1)
    return lower, upper


def simultaneous(draws: Array, dense: Array, prob: float, link: Link) -> tuple[Array, Array]:
    """Mean ± c·sd on the link's scale, with c such that the band holds `prob` of the curves.

    It is given at the points of `draws`. `dense` is the same curves on a fine grid, so that their
    largest deviations are not missed.
    """
    pieces = []
    for values in [draws] if dense is draws else [draws, dense]:
        pieces += [values[rows] for rows in row_chunks(*values.shape)]
    means, spreads = zip(
        *((each.mean(axis=1), each.std(axis=1)) for each in map(link.forward, pieces)), strict=True
    )
    largest, least = np.zeros(draws.shape[1]), 1e-9 * max(map(np.max, spreads))
    for piece, mean, spread in zip(pieces, means, spreads, strict=True):
        moving = spread > least
        deviation = np.abs(link.forward(piece[moving]) - mean[moving, None]) / spread[moving, None]
        largest = np.maximum(largest, deviation.max(axis=0, initial=0))
    mean, spread = (np.concatenate(each)[: len(draws)] for each in (means, spreads))
    reach = np.quantile(largest, prob) * spread
    return link.inverse(mean - reach), link.inverse(mean + reach)


def tabulated(function: Callable[[Array], Array], edges: Array) -> Callable[[Array], Array]:
    """A fast stand-in for a function that is smooth between `edges`, good to about nine digits.

    It passes a polynomial of degree 7 through Chebyshev points in each quarter of each interval.
    """
    edges = np.interp(np.arange(4 * len(edges) - 3) / 4, np.arange(len(edges)), edges)
    nodes, widths = (1 - np.cos(np.pi * (np.arange(8) + 0.5) / 8)) / 2, np.diff(edges)
    values = function((edges[:-1, None] + widths[:, None] * nodes).ravel())
    values = values.reshape(len(widths), len(nodes), -1)
    level = values[:, :1]
    powers = np.linalg.solve(np.vander(nodes), values - level)
    powers[:, -1:] += level
    powers /= widths[:, None, None] ** np.arange(len(nodes))[::-1, None]
    return scipy.interpolate.PPoly(powers.transpose(1, 0, 2), edges)

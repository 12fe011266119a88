"""Predictive distributions: for each row, a mixture of one family."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.families import FAMILIES
from bayes_splines.families.family import Family, Parameters
from bayes_splines.families.ordinal import Ordinal
from bayes_splines.posterior.bands import average, tails
from bayes_splines.support.arrays import Array

# Past this, floats no longer hold every whole number.
LARGEST_QUANTILE = 2.0**52
# For counts, bisection takes over after this many of Newton's steps.
_NEWTON_STEPS = 20
# A continuous quantile that has not settled after this many steps is left where it is.
_MOST_STEPS = 200
# A step is at most one sd at first. That limit grows by this factor, to get to far tails.
_STEP_GROWTH = 1.5


@dataclass(frozen=True, eq=False)
class Mixture:
    """For each row, a weighted mixture of one family. Every predictive distribution is one.

    The parameters broadcast to (rows, components), and `mu` has that whole shape.
    """

    parameters: Parameters
    log_weights: Array = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def student(
        cls, mean: Array, scale: Array, dof: Array | float, *log_weights: Array
    ) -> "Mixture":
        """Student-t distributions: one for each row, unless they are given weights."""
        if not log_weights:
            mean, scale, dof = (np.asarray(each)[..., None] for each in (mean, scale, dof))
        linear = {"mu": mean, "sigma": np.log(scale + 1e-300), "nu": np.log(dof)}
        return cls(Parameters(FAMILIES["student_t"], linear), *log_weights)

    @property
    def family(self) -> Family:
        return self.parameters.family

    @cached_property
    def mean(self) -> Array:
        return self._average(self.family.mean(self.parameters))

    @cached_property
    def sd(self) -> Array:
        """Each row's standard deviation, by the law of total variance."""
        between = self.family.mean(self.parameters) - self.mean[:, None]
        return np.sqrt(self._average(self.family.sd(self.parameters) ** 2 + between**2))

    def component_log_densities(self, y: Array) -> Array:
        return self.family.log_density(y[:, None], self.parameters)

    def log_density(self, y: Array) -> Array:
        """The log of each row's mixture density at its y: log Σₖ wₖ p(y | θₖ)."""
        # SciPy's logsumexp takes several times as long, for the sake of complex numbers and signs.
        terms = self.component_log_densities(y) + self.log_weights
        top = np.nan_to_num(terms.max(axis=1), neginf=0, posinf=0)
        terms -= top[:, None]
        with np.errstate(divide="ignore"):
            return top + np.log(np.exp(terms, out=terms).sum(axis=1))

    def cdf(self, y: Array) -> Array:
        """Each row's distribution function at its y: Σₖ wₖ F(y | θₖ)."""
        return (self.family.cdf(y[:, None], self.parameters) * np.exp(self.log_weights)).sum(axis=1)

    def interval(self, prob: float) -> tuple[Array, Array]:
        """The equal-tailed interval."""
        lower, upper = map(self.quantile, tails(prob))
        return lower, upper

    def quantile(
        self, probability: float, start: Array | None = None, tolerance: float = 1e-5
    ) -> Array:
        """The least y at which the distribution function reaches the probability.

        The search sets out from any `start`. For a continuous y it ends with a step of Newton's
        method from within `tolerance`, as a share of the nearer tail, which about squares that.
        """
        at = self.parameters
        if self.family is FAMILIES["student_t"] and len(self.log_weights) == 1:
            return (at["mu"] + at["sigma"] * scipy.special.stdtrit(at["nu"], probability))[:, 0]
        if at.censoring is not None:
            uncensored = replace(self, parameters=replace(at, censoring=None))
            return uncensored.quantile(probability, start, tolerance)
        if isinstance(self.family, Ordinal):
            return np.array(self.family.values)[(self._up_to_levels < probability).sum(axis=0)]
        if start is None:
            start = self.mean + scipy.special.ndtri(probability) * self.sd
        if self.family.discrete:
            return self._whole_quantile(probability, np.floor(np.clip(start, 0, 2.0**50)))
        return self._newton_quantile(probability, start, tolerance)

    def take(self, rows: Array | slice) -> "Mixture":
        """The mixtures of some rows. Parameters that all rows share are kept as they are."""

        def pick(values: Any) -> Any:
            return values[rows] if np.ndim(values) == 2 and len(values) > 1 else values

        return Mixture(self.parameters.map(pick), pick(self.log_weights))

    def _average(self, values: Array) -> Array:
        """The weighted mean over the components, of values of shape (rows, components)."""
        weights = np.exp(self.log_weights) if np.ptp(self.log_weights) else None
        return average(values, self.family.link, weights)

    @cached_property
    def _up_to_levels(self) -> Array:
        """For each ordinal level but the last, and each row, the chance of at most that level."""
        assert isinstance(self.family, Ordinal)
        weights = np.exp(self.log_weights)
        chances = self.family.probabilities(self.parameters)[:-1]
        return np.cumsum([np.vecdot(each, weights) for each in chances], axis=0)

    def _newton_quantile(self, probability: float, guess: Array, tolerance: float) -> Array:
        """Each row's quantile of a continuous response, by Newton's method on F(y) − probability.

        A step that leaves the bracket is replaced by bisection. A typical row takes two or three.
        SciPy's `find_root` cannot use the density. Even given a bracket, it takes two to six times
        as long, and these quantiles are the ends of every predictive interval.
        """
        lowest, highest = self.family.bounds
        below = np.full(len(guess), float(lowest))
        above = np.full(len(guess), float(highest))
        guess = np.where((below < guess) & (guess < above), guess, self.mean)
        close = tolerance * min(probability, 1 - probability)
        rows = np.flatnonzero(np.isfinite(guess))
        if self.family.has_mass(below[:1]).any():
            at_bound = self.cdf(below) >= probability
            guess[at_bound] = below[at_bound]
            rows = np.setdiff1d(rows, np.flatnonzero(at_bound))

        for iteration in range(_MOST_STEPS):
            if not len(rows):
                break
            part = self.take(rows)
            y = guess[rows]
            excess = part.cdf(y) - probability
            density = part._density(y)
            below[rows[excess < 0]] = y[excess < 0]
            above[rows[excess >= 0]] = y[excess >= 0]

            longest_step = self.sd[rows] * _STEP_GROWTH**iteration
            step = excess / np.maximum(density, 1e-300)
            trial = y - np.clip(step, -longest_step, longest_step)
            strayed = ((trial <= below[rows]) | (trial >= above[rows])) & (trial != y)
            trial[strayed] = (below[rows[strayed]] + above[rows[strayed]]) / 2
            guess[rows] = trial
            # A step that was cut short does not square the error.
            cut_short = strayed | (np.abs(step) > longest_step)
            unsettled = np.abs(excess) > np.where(cut_short, 1e-7, close)
            rows = rows[unsettled & (trial != y)]
        return guess

    def _whole_quantile(self, probability: float, guess: Array) -> Array:
        """Each row's quantile of a count, by Newton's method with P(Y = y) as the derivative.

        The quantile stays in the bracket (below, above], which narrows until it holds one number.
        SciPy's `find_root` does not know that the root is whole, and takes three times as long.
        """
        at = self.parameters
        most = np.ravel(at.size) if self.family.column == "trials" else LARGEST_QUANTILE
        below = np.full(len(guess), -1.0)
        above = np.zeros(len(guess)) + most
        guess = np.minimum(guess, above)
        iteration = 0
        rows = np.flatnonzero(above - below > 1)
        while len(rows):
            part = self.take(rows)
            y = guess[rows]
            excess = part.cdf(y) - probability
            mass = part._density(y)
            # P(Y ≤ y − 1) = P(Y ≤ y) − P(Y = y), so one evaluation tells of both.
            lower = np.select([excess < 0, excess < mass], [y, y - 1], below[rows])
            upper = np.select([excess >= mass, excess >= 0], [y - 1, y], above[rows])
            longest_step = (self.sd[rows] + 1) * _STEP_GROWTH**iteration
            trial = y - np.floor(
                np.clip(excess / np.maximum(mass, 1e-300), -longest_step, longest_step)
            )
            inside = (lower < trial) & (trial <= upper) & (iteration < _NEWTON_STEPS)
            guess[rows] = np.where(inside, trial, np.ceil((lower + upper) / 2))
            below[rows] = np.where(np.isnan(excess), np.nan, lower)
            above[rows] = np.where(np.isnan(excess), np.nan, upper)
            rows = np.flatnonzero(above - below > 1)
            iteration += 1
        return above

    def _density(self, y: Array) -> Array:
        return np.vecdot(np.exp(self.component_log_densities(y)), np.exp(self.log_weights))

"""Predictive distributions: for each row, a mixture of one family."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from bayes_splines.families import FAMILIES
from bayes_splines.families.family import Family, Parameters
from bayes_splines.families.ordinal import Ordinal
from bayes_splines.posterior.bands import average, tails
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """For each row, a weighted mixture of one family. Every predictive distribution is one.

    The parameters broadcast to (rows, components), and `mu` has that whole shape.
    """

    parameters: Parameters
    log_weights: Array = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def student(cls, mean: Array, scale: Array, dof: Any, *log_weights: Array) -> "Mixture":
        """Student-t distributions: one for each row, unless they are given weights."""
        if not log_weights:
            mean, scale, dof = (np.asarray(each)[..., None] for each in (mean, scale, dof))
        linear = {"mu": mean, "sigma": np.log(scale + 1e-300), "nu": np.log(dof)}
        return cls(Parameters(FAMILIES["student_t"], linear), *log_weights)

    @property
    def family(self) -> Family:
        return self.parameters.family

    @property
    def mean(self) -> Array:
        return self._average(self.family.mean(self.parameters))

    @property
    def sd(self) -> Array:
        between = self.family.mean(self.parameters) - self.mean[:, None]
        return np.sqrt(self._average(self.family.sd(self.parameters) ** 2 + between**2))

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
        if self.family is FAMILIES["student_t"] and len(self.log_weights) == 1:
            return (at["mu"] + at["sigma"] * scipy.special.stdtrit(at["nu"], probability))[:, 0]
        if at.censoring is not None:
            return replace(self, parameters=replace(at, censoring=None)).quantile(probability)
        if isinstance(self.family, Ordinal):
            values, rows = np.array(self.family.values), len(at["mu"])
            return values[sum(self.cdf(np.full(rows, y)) < probability for y in values[:-1])]
        centre, spread = self.mean, self.sd
        guess = centre + scipy.special.ndtri(probability) * spread
        if self.family.discrete:
            return self._whole_quantile(probability, np.floor(np.clip(guess, 0, 2.0**50)))
        return self._newton_quantile(probability, guess, spread)

    def take(self, rows: Array) -> "Mixture":
        def pick(values: Any) -> Any:
            return values[rows] if np.ndim(values) == 2 and len(values) > 1 else values

        return Mixture(self.parameters.map(pick), pick(self.log_weights))

    def _average(self, values: Array) -> Array:
        return average(values, self.family.link, np.exp(self.log_weights))

    def _newton_quantile(self, probability: float, guess: Array, spread: Array) -> Array:
        """Newton's method, kept within a bracket. A typical row takes two or three steps."""
        below, above = (np.full(len(guess), float(each)) for each in self.family.bounds)
        guess = np.where((below < guess) & (guess < above), guess, self.mean)
        rows = np.flatnonzero(np.isfinite(guess))
        if self.family.has_mass(below[:1]).any():
            at_bound = self.cdf(below) >= probability
            guess[at_bound], rows = below[at_bound], np.setdiff1d(rows, np.flatnonzero(at_bound))
        for iteration in range(200):
            if not len(rows):
                break
            part, y = self.take(rows), guess[rows]
            excess, density = part.cdf(y) - probability, np.exp(part.log_density(y))
            below[rows[excess < 0]], above[rows[excess >= 0]] = y[excess < 0], y[excess >= 0]
            reach = spread[rows] * 1.5**iteration
            trial = y - np.clip(excess / np.maximum(density, 1e-300), -reach, reach)
            strayed = ((trial <= below[rows]) | (trial >= above[rows])) & (trial != y)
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

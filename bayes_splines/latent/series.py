"""A Gaussian linear model with AR(1) noise, which given ρ is an ordinary one on other rows.

The noise is the errors themselves, or latent states beside independent errors. Either way `given`
takes time linear in the rows. Its argument is logit ρ and, for states, the log of their sd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.groups import Grouped
from bayes_splines.latent.penalized import LogPrior, Solution, deviance, reml, solve
from bayes_splines.latent.reduction import Reduced, triangular
from bayes_splines.priors import series as ar
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Groups, Members

LOGIT_RANGE = -8.0, 14.0
_SCANNED = np.array([-2.0, -0.5, 0.5, 1.5, 2.5, 4.0, 6.0])


@dataclass(frozen=True, eq=False)
class Errors:
    """Rows of √W [C y] whose errors are a series, and the real rows' total weight."""

    rows: Array
    series: ar.Series
    weight: float

    @classmethod
    def of(cls, matrix: Array, y: Array, w: Any, series: ar.Series) -> "Errors":
        w = np.broadcast_to(w, len(y))
        return cls(np.column_stack([matrix, y]) * np.sqrt(w)[:, None], series, float(w.sum()))

    @property
    def starts(self) -> list[Array]:
        return list(_SCANNED[:, None])

    def given(self, hyper: Array) -> tuple[Reduced, float]:
        """The statistics, and the log determinant of the noise's covariance."""
        triangle, count = triangular(self.series.whitened(self.rows, hyper[0])), self.series.counts
        reduced = Reduced(triangle, round(count.sum()), self.weight, 0.0)
        return reduced, self.series.log_determinant(hyper[0])


@dataclass(frozen=True, eq=False)
class States:
    """The statistics of the rows at each moment, whose shared state is a series."""

    moments: Grouped
    series: ar.Series

    @classmethod
    def of(cls, matrix: Array, y: Array, w: Array, codes: Array, series: ar.Series) -> "States":
        members = Members(codes, np.ones((len(y), 1)))
        return cls(Grouped.of(matrix, members, y, w, Groups(0, len(series), 0)), series)

    @property
    def weights(self) -> Array:
        return self.moments.information[:, 0, 0]

    @property
    def starts(self) -> list[Array]:
        error = -np.log(self.weights.mean()) / 2
        return list(np.array([*product(_SCANNED[1:6:2], error + np.array([-1, 0.5]))]))

    def given(self, hyper: Array) -> tuple[Reduced, float]:
        diagonal = self._factor(hyper)[0]
        shrunk, within = self.shrunk(hyper), self.moments.within
        # The rows W(m − û) are Qû, which keeps its digits when the states follow the data closely.
        own, before = (each[:, None] for each in self._prior(hyper))
        pull = own * shrunk + before * np.roll(shrunk, 1, 0) + np.roll(before * shrunk, -1, 0)
        spread, axes = np.linalg.eigh(self._means.T @ pull / np.outer(*[self._units] * 2))
        rows = np.sqrt(np.maximum(spread, 0))[:, None] * axes.T * self._units
        prior = 2 * len(self.series) * hyper[1] + self.series.log_determinant(hyper[0])
        return within.with_rows(rows, counted=False), float(np.log(diagonal).sum() + prior)

    def shrunk(self, hyper: Array) -> Array:
        """The states that would be fitted to each column of [C y]."""
        return scipy.linalg.lapack.dpttrs(*self._factor(hyper), self._sums)[0]

    def variances(self, hyper: Array) -> Array:
        """Of each state given the coefficients, from the factors taken from either end."""
        own, before = self._prior(hyper)
        own += self.weights
        backward = scipy.linalg.lapack.dpttrf(own[::-1], before[:0:-1])[0][::-1]
        return 1 / (self._factor(hyper)[0] + backward - own)

    def _prior(self, hyper: Array) -> tuple[Array, Array]:
        own, before = ar.precision(*self.series.steps(hyper[0])[:2])
        return own * np.exp(-2 * hyper[1]), before * np.exp(-2 * hyper[1])

    def _factor(self, hyper: Array) -> tuple[Array, Array]:
        own, before = self._prior(hyper)
        return scipy.linalg.lapack.dpttrf(own + self.weights, before[1:])[:2]

    @cached_property
    def _sums(self) -> Array:
        return np.asfortranarray(self.moments.sums[:, 0])

    @cached_property
    def _means(self) -> Array:
        return self._sums / self.weights[:, None]

    @cached_property
    def _units(self) -> Array:
        return np.linalg.norm(self._means, axis=0) + 1e-300


@dataclass(frozen=True, eq=False)
class SerialFit:
    """The likeliest `hyper`, the curvature of its log density there, and the fit given it."""

    noise: Errors | States
    hyper: Array
    curvature: Array
    reduced: Reduced
    solution: Solution
    log_density: float

    @property
    def log_evidence(self) -> float:
        """With `hyper` integrated out by Laplace's method."""
        return self.log_density - np.linalg.slogdet(self.curvature / (2 * np.pi))[1] / 2


def most_likely(
    noise: Errors | States,
    penalty: Penalty,
    log_prior: LogPrior | None,
    *,
    known_scale: bool = False,
    last: SerialFit | None = None,
    lam: Array | None = None,
    tolerance: float = 0.02,
) -> SerialFit:
    """Maximize p(y | ρ, λ), times their priors if `log_prior` gives that of log λ.

    Any `lam` is held. A curve and a series can mimic each other, so the first search scans ρ.
    """
    of_lam = log_prior or np.zeros_like

    def fit(hyper: Array, start: Array | None, tune: bool) -> tuple[float, Reduced, Solution]:
        reduced, determinant = noise.given(hyper)
        if (held := lam if tune else start) is None:
            options: Any = {"known_scale": known_scale, "log_prior": of_lam, "tolerance": tolerance}
            solution = reml(reduced, penalty, start, **options)
        else:
            solution = solve(reduced, penalty, held)
        prior = of_lam(np.append(np.log(solution.lam + 1e-300), -2 * hyper[1:])).sum()
        prior += ar.log_prior(hyper[0]) if log_prior else 0
        return prior - (deviance(solution, known_scale) + determinant) / 2, reduced, solution

    starts = [last.hyper] if last else noise.starts
    scanned = [(each, fit(each, last.solution.lam if last else None, True)) for each in starts]
    hyper, best = max(scanned, key=lambda each: each[1][0])
    for _ in range(30):
        slope, curvature = _derivatives(lambda at: fit(at, best[2].lam, False)[0], hyper, best[0])  # noqa: B023
        step = np.linalg.solve(curvature, slope)
        if slope @ step < tolerance:
            break
        step /= max(np.abs(step).max(), 1)
        trials = (
            np.clip(
                hyper + step / 2**half,
                [LOGIT_RANGE[0], -300][: len(step)],
                [LOGIT_RANGE[1], 300][: len(step)],
            )
            for half in range(4)
        )
        found = ((each, fit(each, best[2].lam, True)) for each in trials)
        if (better := next((each for each in found if each[1][0] > best[0]), None)) is None:
            break
        hyper, best = better
    return SerialFit(noise, hyper, curvature, *best[1:], best[0])


def _derivatives(
    function: Callable[[Array], float], at: Array, value: float
) -> tuple[Array, Array]:
    """The slope, and the curvature of the negative, made positive."""
    steps = 0.02 * np.eye(len(at))
    above, below = (np.array([function(at + sign * each) for each in steps]) for sign in (1, -1))
    curvature = np.diag(2 * value - above - below)
    if len(at) == 2:
        curvature[0, 1] = curvature[1, 0] = above.sum() - value - function(at + 0.02)
    spread, axes = np.linalg.eigh(curvature / 0.02**2)
    return (above - below) / 0.04, axes * np.maximum(np.abs(spread), 0.3) @ axes.T

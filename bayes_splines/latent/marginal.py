"""The marginal likelihood of a latent Gaussian model, with every coefficient integrated out.

    y = Cθ + groups + series + noise

Given the hyperparameters, the blocks are eliminated in turn: first any series, and then any groups.
Each leaves the statistics of a smaller model, and a log determinant. What remains is a penalized
least-squares problem in the dense columns, with the minimum S and a log determinant of its own.
With L for the sum of the determinants, and m for the rows less the coefficients with flat priors,

    log p(y | point) = −½ (L + S + m log 2π)                      if the noise is known
    log p(y | point) = −½ (L + m log πS) + log Γ(m/2) − log 2     with p(σ) = 1/σ integrated out

plus ½ Σ log w for the rows' weights. For a family that is not Gaussian, the rows are the working
observations of Laplace's method, and they bring a constant that puts the family's own likelihood in
place of theirs. See `working`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np

from bayes_splines.latent.groups import Grouped, GroupedSolution, Statistics
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.pairs import decorrelated, with_slopes_restored
from bayes_splines.latent.penalized import Solution, solve
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.series import Errors, States
from bayes_splines.latent.tangent import Tangent
from bayes_splines.support.arrays import Array


class Observations(NamedTuple):
    """Gaussian rows, and what is to be added to their log likelihood, such as ½ Σ log w."""

    rows: Statistics | Errors | States
    log_constant: float = 0.0


class Eliminated(NamedTuple):
    """What is left of some observations as their blocks are eliminated.

    Attributes
    ----------
    whitened
        The statistics without any series.
    independent
        Those with each random slope replaced by the part that is independent of its level.
    dense
        Those without the groups too.
    with_priors
        Those at any tangent, with the priors of the unpenalized coefficients as further rows.
    log_constant
        That of the observations, less half of each block's log determinant.
    """

    whitened: Statistics
    independent: Statistics
    dense: Reduced
    with_priors: Reduced
    log_constant: float


@dataclass(frozen=True, eq=False)
class GaussianModel:
    """A Gaussian linear model, as a function of its hyperparameters.

    Attributes
    ----------
    observe
        The observations, given the values of the constants.
    known_scale
        Whether the weights are the rows' precisions. Otherwise they share an unknown σ, which is
        integrated out, and each τ is in units of σ.
    prior_rows
        Rows [L m] that give some coefficients the prior Lθ ~ Normal(m, I).
    log_sigma
        For priors that are relative to the noise: log σ, unless σ is among the constants.
    """

    hyper: Hyperparameters
    observe: Callable[..., Observations]
    known_scale: bool = False
    prior_rows: Array = field(default_factory=lambda: np.empty((0, 0)))
    tangent: Tangent | None = None
    log_sigma: float = 0.0

    @classmethod
    def of(cls, rows: Statistics | Errors | States, hyper: Hyperparameters) -> "GaussianModel":
        """For rows with no constants, and an unknown σ."""
        return cls(hyper, lambda: Observations(rows))

    def given(self, point: Array) -> "Conditional":
        """The posterior of the coefficients at a point, and the marginal likelihood there."""
        lam, regression = self._independent(point)
        eliminated = self.eliminated(point)
        solution = solve(eliminated.with_priors, self.hyper.penalty, lam)
        return Conditional(self, point, regression, eliminated, solution)

    def eliminated(self, point: Array) -> Eliminated:
        """The statistics of the dense columns at a point, whose diagonal τ play no part."""
        return self._without_groups(tuple(np.where(self.hyper.diagonal, 0, point)))

    def observations(self, point: Array) -> Observations:
        return self._observed(*point[self.hyper.place["state"].stop :])

    def log_prior(self, points: Array) -> Array:
        return self.hyper.log_prior(points, self.log_sigma_at(points))

    def log_sigma_at(self, points: Array) -> Array | float:
        place = self.hyper.place
        return points[..., place["sigma"]] if "sigma" in place else self.log_sigma

    def _independent(self, point: Array) -> tuple[Array, Array]:
        hyper = self.hyper
        if not hyper.penalty.pairs:
            return hyper.lam(point), np.empty(0)
        return hyper.penalty.independent(hyper.lam(point), hyper.correlations(point))

    # Neighbouring points differ in a coordinate or two, so each stage remembers its last few
    # results.

    @cached_property
    def _observed(self) -> Callable[..., Observations]:
        return lru_cache(3)(self.observe)

    @cached_property
    def _without_series(self) -> Callable[..., tuple[Statistics, float]]:
        observed = self._observed
        count = self.hyper.place["state"].stop - self.hyper.place["rho"].start

        def eliminate(*values: float) -> tuple[Statistics, float]:
            rows, log_constant = observed(*values[count:])
            if isinstance(rows, Reduced | Grouped):
                return rows, log_constant
            statistics, log_determinant = rows.given(*values[:count])
            return statistics, log_constant - log_determinant / 2

        return lru_cache(4)(eliminate)

    def _without_groups(self, key: tuple[float, ...]) -> Eliminated:
        if key in self._recent:
            return self._recent[key]
        whitened, log_constant = self._without_series(*key[self.hyper.place["rho"].start :])
        lam, regression = self._independent(np.array(key))
        independent = decorrelated(whitened, self.hyper.penalty, regression)
        if isinstance(independent, Grouped):
            dense, log_determinant = independent.given(lam)
            log_constant -= log_determinant / 2
        else:
            dense = independent
        linear = self.tangent.applied(dense) if self.tangent else dense
        with_priors = linear.with_rows(self.prior_rows)
        self._recent.clear()
        self._recent[key] = Eliminated(whitened, independent, dense, with_priors, log_constant)
        return self._recent[key]

    @cached_property
    def _recent(self) -> dict[tuple[float, ...], Eliminated]:
        return {}


@dataclass(frozen=True, eq=False)
class Conditional:
    """The Gaussian posterior of a model's coefficients, given one point.

    Attributes
    ----------
    regression
        For each correlated pair, the coefficient γ in E[slope | level] = γ × level.
    solution
        That for the dense columns, in which each random slope is its part beyond γ × level.
    """

    model: GaussianModel
    point: Array
    regression: Array
    eliminated: Eliminated
    solution: Solution

    @cached_property
    def log_likelihood(self) -> float:
        """log p(y | point)."""
        solution = self.solution
        return float(self.log_likelihood_with(solution.log_determinant, solution.penalized_rss))

    def log_likelihood_with(self, determinant: Array | float, squares: Array | float) -> Array:
        """log p(y | point), were the dense problem to have this log determinant and minimum."""
        dof = self.solution.dof
        if self.model.known_scale:
            of_noise = -(np.asarray(squares) + dof * log(2 * pi)) / 2
        else:
            of_noise = lgamma(dof / 2) - log(2) - dof * np.log(pi * squares) / 2
        return self.eliminated.log_constant - determinant / 2 + of_noise

    @cached_property
    def log_posterior(self) -> float:
        """log p(y | point) + log p(point), or −∞ where that cannot be computed."""
        total = self.log_likelihood + float(self.model.log_prior(self.point))
        return total if np.isfinite(total) else -np.inf

    @cached_property
    def coefficients(self) -> Array:
        """The posterior mean for the dense columns, before any shape is applied."""
        penalty = self.model.hyper.penalty
        return with_slopes_restored(self.solution.coefficients, penalty, self.regression)

    @cached_property
    def grouped(self) -> GroupedSolution | None:
        """The `solution` for all the columns, if there are groups that have none."""
        statistics = self.eliminated.independent
        return (
            GroupedSolution(self.solution, statistics) if isinstance(statistics, Grouped) else None
        )

    def effects(self, theta: Array) -> Array:
        """The mean of the groups' effects, given the dense coefficients θ."""
        statistics = self.eliminated.whitened
        assert isinstance(statistics, Grouped) and self.grouped is not None
        groups = statistics.groups
        # The effects are T times independent ones, where T adds γ × level to the slope.
        mixing = np.eye(groups.size)
        if groups.size > 1:
            mixing[1, 0] = self.regression[self.model.hyper.penalty.pairs.index(groups.position)]
        scores = statistics.sums @ np.append(-theta, 1)
        return groups.flat(np.matvec(self.grouped.covariances, scores @ mixing) @ mixing.T)

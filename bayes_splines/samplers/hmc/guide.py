"""A cheap gradient for many groups of counts, whose cost is that of the groups and not of the rows.

Leapfrog steps need only a guide: the Metropolis test, on the true likelihood, keeps the posterior
exact. Here each group's score is a polynomial in how far its rows have moved together, and the way
that they move apart is quadratic.
"""

import numpy as np

from bayes_splines.latent.laplace import Pilot
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.hmc.likelihood import Coefficients, Likelihood
from bayes_splines.support.arrays import Array

_DEGREE = 5
# In posterior standard deviations: the reach of each polynomial, beyond which it is level.
_REACH = 5


def suits(problem: Problem) -> bool:
    """If it saves much, and if the groups are many enough to pin the other coefficients down."""
    groups, alone = problem.mean.groups, len(problem.predictors) == 1
    return (
        alone
        and groups is not None
        and groups.size == 1
        and len(problem.y) >= max(4 * groups.count, 5000)
    )


class Guided:
    def __init__(self, likelihood: Likelihood, problem: Problem, pilot: Pilot) -> None:
        fit, mean, family = pilot.fits["mu"].grouped, problem.mean, problem.family
        assert fit is not None and mean.members is not None
        codes = mean.members.codes
        self.likelihood, self.theta, self.u = likelihood, fit.others.coefficients, fit.effects
        self.means: Array
        self.means, self.reach = (
            fit.statistics.rows[:, 0, :-1] / np.maximum(fit.statistics.roots[:, 0], 1e-300),
            _REACH * np.sqrt(fit.covariances[:, 0, 0]),
        )
        eta, apart = (
            mean.matrix @ self.theta + self.u[codes],
            mean.matrix - self.means[codes],
        )

        def scores(shift: Array) -> Array:
            return family.scores(problem.y, problem.at({"mu": eta + shift[codes]}))["mu"]

        nodes = np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
        totals = [np.bincount(codes, scores(node * self.reach), len(self.u)) for node in nodes]
        self.powers = np.linalg.solve(np.vander(nodes), totals).astype(np.float32)
        self.slope = scores(0 * self.reach) @ apart
        self.curvature = apart.T * family.information("mu", problem.at({"mu": eta})) @ apart

        self.means, self.u, self.reach = (
            each.astype(np.float32) for each in (self.means, self.u, self.reach)
        )
        self.transposed = self.means.T.copy()

    def __call__(
        self, theta: Coefficients, value: bool, gradient: bool
    ) -> tuple[Array, dict[str, Array]]:
        offset = theta["mu"] - self.theta
        place = offset.astype(np.float32) @ self.transposed
        place += theta["groups"]
        place -= self.u
        place /= self.reach
        np.clip(place, -1, 1, out=place)
        score = self.powers[0] * place + self.powers[1]
        for coefficient in self.powers[2:]:
            score *= place
            score += coefficient
        slopes = {"groups": score.astype(theta["groups"].dtype, copy=False)}
        slopes["mu"] = score @ self.means + self.slope - offset @ self.curvature
        return self.likelihood(theta, True, False)[0] if value else np.zeros(len(offset)), slopes

"""Many groups' effects, each standardized given its λ and the other coefficients.

Each `forward` is as in `coordinates`. It takes the groups' own λ, and γ if they have slopes.
"""

import numpy as np

from bayes_splines.latent.groups import Grouped, GroupedSolution
from bayes_splines.latent.laplace import Pilot
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.hmc.coordinates import Forward
from bayes_splines.samplers.lines import Factor, Lines
from bayes_splines.support.arrays import Array

# In standard deviations: how far from the centre a skewed intercept's bend is spread.
_BEND = 3.0


def standardized(problem: Problem, pilot: Pilot) -> "Intercepts | Curves | None":
    fit, members, family = pilot.fits["mu"].grouped, problem.mean.members, problem.family
    if fit is None or members is None:
        return None
    if fit.statistics.groups.size > 1:
        return Curves(fit)
    if not family.discrete:
        return Intercepts(fit.statistics)
    below, middle, above = (
        family.scores(problem.y, pilot.at.moved("mu", pilot.at.linear["mu"] + step))["mu"]
        for step in (-0.01, 0, 0.01)
    )
    third = (above - 2 * middle + below) / 0.01**2 * members.features[:, 0] ** 3
    totals = np.bincount(members.codes, third, fit.statistics.groups.count)
    return Skewed(fit.statistics, totals * fit.covariances[:, 0, 0] ** 1.5)


class Intercepts:
    def __init__(self, statistics: Grouped) -> None:
        self.weights, self.size = statistics.information[:, 0, 0], statistics.groups.count
        self.scores = statistics.scores()
        self.single = self.weights.astype(np.float32), self.scores.astype(np.float32)

    def forward(self, z: Array, lam: Array, shear: Array, theta: Array, value: bool) -> Forward:
        # The arrays are large, so each step keeps z's precision, and reuses one where it can.
        weights, scores = self.single if z.dtype == np.float32 else (self.weights, self.scores)
        lam, theta = lam.astype(z.dtype), theta.astype(z.dtype)
        variance = 1 / (weights + lam)
        sd, centre = np.sqrt(variance), np.hstack([theta, np.ones_like(lam)]) @ scores
        centre *= variance
        u = sd * z
        u += centre
        squares, log_density = np.vecdot(u, u), np.zeros(1)
        if value:
            log_density = (
                np.log(variance * lam).sum(axis=1, dtype=float) - lam[:, 0] * squares
            ) / 2

        def backward(slope: Array) -> tuple[Array, ...]:
            """The slopes along z, λ, γ and the other coefficients."""
            slope -= lam * u
            slope *= sd
            shrunk = slope * sd
            through = np.vecdot(shrunk, u) + np.vecdot(shrunk, centre) + variance.sum(axis=1)
            of_lam = (self.size / lam[:, 0] - squares - through) / 2
            return slope, of_lam[:, None], shear, shrunk @ scores[:-1].T

        return u, log_density, backward


class Skewed(Intercepts):
    """Few counts leave an intercept with a skewness κ, which would shorten every step.

    So z is bent along a hyperbola, which near the centre is z + κ(z² + 2)/6.
    """

    def __init__(self, statistics: Grouped, skewness: Array) -> None:
        super().__init__(statistics)
        self.bend = np.clip(skewness * _BEND / 3, -0.5, 0.5).astype(np.float32)

    def forward(self, z: Array, lam: Array, shear: Array, theta: Array, value: bool) -> Forward:
        squares = z * z
        squares += _BEND**2
        bent = np.sqrt(squares)
        ratio = self.bend / bent
        bent += 1 / _BEND - _BEND
        bent *= self.bend
        bent += z
        stretch = ratio * z
        stretch += 1
        u, log_density, unbent = super().forward(bent, lam, shear, theta, value)
        if value:
            log_density = log_density + np.log(stretch).sum(axis=1)

        def backward(slope: Array) -> tuple[Array, ...]:
            of_bent, *others = unbent(slope)
            return of_bent * stretch + _BEND**2 * ratio / (squares * stretch), *others

        return u, log_density, backward


class Curves:
    """A group's level a, then its slope b given that, and then any wiggles given both.

    The line's information and score have the wiggles integrated out at the pilot's λ.
    """

    def __init__(self, fit: GroupedSolution) -> None:
        groups, lines = fit.statistics.groups, Lines.of(fit.statistics)
        self.lines, self.size, self.count = lines, groups.width, groups.count
        weights = lines.weights(fit.lam[None, groups.positions])
        self.information = (weights @ lines.products)[:, 0].T.copy()
        self.singular = lines.singular[:, :-2].T.copy()
        self.coupling = lines.line[:, :-2].T * self.singular
        sums = np.concatenate(
            [
                weights * lines.line.mT @ lines.rows,
                (lines.singular[..., None] * lines.rows)[:, :-2],
            ],
            axis=1,
        )
        self.scores = np.ascontiguousarray(groups.flat(sums).T)

    def forward(self, z: Array, lam: Array, shear: Array, theta: Array, value: bool) -> Forward:
        z = z.reshape(len(z), -1, self.count)
        extended = np.hstack([-theta, np.ones_like(shear)])
        score = (extended @ self.scores).reshape(z.shape)
        level, slope, link = Factor.of(self.information, lam, shear)
        level_sd, slope_sd = level**-0.5, slope**-0.5
        a = (score[:, 0] - link * score[:, 1]) / level + level_sd * z[:, 0]
        free = score[:, 1] / slope + slope_sd * z[:, 1]
        b = free - link * a
        apart = b - shear * a

        variance = 1 / (self.singular**2 + lam[:, -1, None, None])
        sd = np.sqrt(variance)
        centre = score[:, 2:] - self.coupling[0] * a[:, None] - self.coupling[1] * b[:, None]
        centre *= variance
        wiggles = centre + sd * z[:, 2:]
        u = np.concatenate([a[:, None], b[:, None], self.lines.own_wiggles(wiggles)], axis=1)

        parts = (a, apart, wiggles.reshape(len(z), -1))[: lam.shape[1]]
        squares = np.transpose([np.vecdot(each, each) for each in parts])
        counts, log_density = np.array([each.shape[1] for each in parts]), np.zeros(1)
        if value:
            volume = np.log(variance).sum(axis=(1, 2)) - np.log(level * slope).sum(axis=1)
            log_density = (volume + np.log(lam) @ counts - np.vecdot(lam, squares)) / 2

        def backward(of_u: Array) -> tuple[Array, ...]:
            """The slopes along z, λ, γ and the other coefficients."""
            of_u, of_lam = of_u.reshape(z.shape), (counts / lam - squares) / 2
            of_z, of_score = np.empty((2, *z.shape))
            of_wiggles = (of_u[:, 2:].transpose(2, 0, 1) @ self.lines.axes.mT).transpose(1, 2, 0)
            of_wiggles = of_wiggles - lam[:, -1, None, None] * wiggles
            of_z[:, 2:], of_score[:, 2:] = of_wiggles * sd, of_wiggles * variance
            through = of_score[:, 2:] * (wiggles + centre) + variance
            of_lam[:, -1] -= through.sum(axis=(1, 2)) / 2

            pull = lam[:, 1:2] * apart
            of_a, of_b = of_u[:, :2].swapaxes(0, 1) - np.einsum(
                "ckj,lkj->lcj", of_score[:, 2:], self.coupling
            )
            of_b -= pull
            of_a += shear * pull - lam[:, :1] * a - link * of_b
            of_z[:, 0], of_z[:, 1] = of_a * level_sd, of_b * slope_sd
            of_score[:, 0] = of_a / level
            of_score[:, 1] = of_b / slope - link * of_score[:, 0]

            of_level = (of_z[:, 0] * z[:, 0] / 2 - of_a * a - 0.5) / level
            of_slope = (of_z[:, 1] * z[:, 1] / 2 - of_b * free - 0.5) / slope
            of_link = -(of_b * a + of_score[:, 0] * score[:, 1]) / slope
            gap = link + shear
            of_lam[:, 0] += of_level.sum(axis=1)
            of_lam[:, 1] += (of_slope + gap * (of_level * gap - of_link)).sum(axis=1)
            of_shear = np.vecdot(pull, a) + lam[:, 1] * (2 * of_level * gap - of_link).sum(axis=1)
            of_theta = -of_score.reshape(len(z), -1) @ self.scores[:-1].T
            return of_z.reshape(len(z), -1), of_lam, of_shear[:, None], of_theta

        return u.reshape(len(z), -1), log_density, backward

"""Many groups' effects, each standardized given its λ and the dense coefficients.

Given those, the working rows make a group's effects normal, with the precision gI + Q for a gain g,
and the score gs. That is the normal with the precision I + Q/g and the score s, shrunk towards its
mean by √g. So the gain is applied once, to λ and to z, and `_Levels` or `_Lines` does the rest.

Arrays have a row for each chain, and keep the precision of z, since they can be large.
"""

from collections.abc import Callable

import numpy as np

from bayes_splines.latent.groups import Grouped, Statistics
from bayes_splines.latent.working import Working
from bayes_splines.samplers.hmc.dense import Forward
from bayes_splines.support.arrays import Array


class StandardizedGroups:
    """The effects of the groups that have no columns, in the order of `Groups`.

    The `statistics` are the fit's without any series. They may have further dense columns, whose
    modal coefficients are zero.
    """

    def __init__(self, fit: Working, statistics: Statistics) -> None:
        assert isinstance(statistics, Grouped)
        self.groups = groups = statistics.groups
        self.size = groups.width
        self.theta = np.pad(fit.theta, (0, len(statistics.within.root) - len(fit.theta)))
        self.taus = np.unique(groups.positions)
        self.pair = [n for n, each in enumerate(fit.hyper.penalty.pairs) if each == groups.position]
        self.counts = np.bincount(groups.positions - groups.position) * groups.count
        self.normal = _Levels(statistics) if groups.size == 1 else _Lines(statistics, fit)
        # The score of each effect is `scores` less (θ − θ̂) @ `pulls`.
        sums = groups.flat(self.normal.sums)
        self.scores = sums @ np.append(-self.theta, 1)
        self.pulls = np.ascontiguousarray(sums[:, :-1].T)

    def cast(self, dtype: type) -> None:
        """Hold its large arrays in this precision from now on."""
        self.scores, self.pulls = self.scores.astype(dtype), self.pulls.astype(dtype)
        self.normal.cast(dtype)

    def forward(
        self, z: Array, lam: Array, regression: Array, log_gain: Array, theta: Array, value: bool
    ) -> Forward:
        """`lam` and `regression` are the groups' own. `log_gain` has one column, or one a group."""
        chains, dtype = len(z), z.dtype
        shape = chains, self.groups.size, self.groups.count
        shrink = np.exp(-log_gain / 2).astype(dtype)[:, None]
        lam, gamma = lam.astype(dtype), regression.astype(dtype)
        shrunk, scaled_lam = z.reshape(shape) * shrink, lam[..., None] * shrink**2
        scores = self.scores - (theta - self.theta).astype(dtype) @ self.pulls
        effects, log_volume, through = self.normal.forward(
            shrunk, scores.reshape(shape), scaled_lam, gamma, value
        )

        # The prior makes the levels, the slopes less γ × level, and the wiggles independent
        # normals.
        parts = [effects[:, 0]]
        if self.pair:
            parts.append(effects[:, 1] - gamma * effects[:, 0])
        if self.groups.size > 2:
            parts.append(effects[:, 2:].reshape(chains, -1))
        squares = np.stack([np.vecdot(part, part) for part in parts], axis=1).astype(float)
        log_density: Array | float = 0.0
        if value:
            of_prior = np.log(lam, dtype=float) @ self.counts - np.vecdot(lam, squares)
            log_density = log_volume + (of_prior - self.size * log_gain.mean(axis=1)) / 2

        def backward(gradient: Array) -> tuple[Array, ...]:
            """The gradients along z, λ, γ, the log gain and θ."""
            gradient = gradient.reshape(shape)
            gradient[:, 0] -= lam[:, :1] * parts[0]
            along_gamma = np.zeros(gamma.shape)
            if self.pair:
                pull = lam[:, 1:2] * parts[1]
                gradient[:, 0] += gamma * pull
                gradient[:, 1] -= pull
                along_gamma[:, 0] = np.vecdot(pull, parts[0])
            if self.groups.size > 2:
                gradient[:, 2:] -= lam[:, 2, None, None] * effects[:, 2:]

            along_shrunk, along_scores, along_scaled, through_gamma = through(gradient)
            if log_gain.shape[1] == 1:
                along_scaled = along_scaled.sum(axis=2, keepdims=True)
                stretch = np.vecdot(along_shrunk, shrunk).sum(axis=1, keepdims=True) + self.size
            else:
                stretch = (along_shrunk * shrunk).sum(axis=1) + self.groups.size
            along_log_lam = along_scaled * scaled_lam
            along_log_gain = -along_log_lam.sum(axis=1) - stretch / 2
            along_lam = (along_log_lam.sum(axis=2) + self.counts / 2) / lam - squares / 2
            along_z = (along_shrunk * shrink).reshape(chains, -1)
            along_theta = -along_scores.reshape(chains, -1) @ self.pulls.T
            return along_z, along_lam, along_gamma + through_gamma, along_log_gain, along_theta

        return effects.reshape(chains, -1), log_density, backward


def _normal(z: Array, score: Array, precision: Array) -> tuple[Array, Array, Callable[..., tuple]]:
    """u = score/precision + z/√precision, its variance, and the chain rule back.

    The last gives the gradients along z, the score and the precision. That along the precision
    includes the Jacobian's, which is ½ log variance.
    """
    variance = 1 / precision
    sd = np.sqrt(variance)
    mean = score * variance
    u = sd * z
    u += mean

    def backward(gradient: Array) -> tuple[Array, Array, Array]:
        along_score = gradient * variance
        along_precision = mean + u
        along_precision *= along_score
        along_precision += variance
        along_precision *= -0.5
        return gradient * sd, along_score, along_precision

    return u, variance, backward


def _log_volume(variances: Array) -> Array:
    return np.log(variances).reshape(len(variances), -1).sum(axis=1).astype(float) / 2


class _Levels:
    """One effect for each group."""

    def __init__(self, statistics: Grouped) -> None:
        self.information = statistics.information[:, 0, 0]
        self.sums = statistics.sums

    def cast(self, dtype: type) -> None:
        self.information = self.information.astype(dtype)

    def forward(self, z: Array, scores: Array, lam: Array, gamma: Array, value: bool) -> Forward:
        effects, variance, through = _normal(z, scores, self.information + lam)
        return effects, _log_volume(variance) if value else 0.0, lambda each: (*through(each), 0.0)


class _Lines:
    """A group's level a, then its slope b given that, and then any wiggles given both.

    A group's rows are rotated until each holds one wiggle alone, with the information nₖ. At the
    modal λ of the wiggles, they integrate out by giving row k the weight λ/(nₖ + λ). That leaves
    the line a 2 × 2 information I and a score s. With the prior precisions λ₁ of a and λ₂ of b −
    γa,

        b given a has the precision P₂ = I₂₂ + λ₂ and the score s₂ − Ka, where K = I₁₂ − λ₂γ
        a alone has the precision P₁ = I₁₁ + λ₁ + λ₂γ² − K²/P₂ and the score s₁ − s₂K/P₂
    """

    def __init__(self, statistics: Grouped, fit: Working) -> None:
        left, singular, self.axes = np.linalg.svd(statistics.roots[..., 2:])
        line = left.mT @ statistics.roots[..., :2]
        rows = left.mT @ statistics.rows
        lam = fit.solution.lam[statistics.groups.positions[-1]]
        weights = lam / (np.pad(singular, ((0, 0), (0, 2))) ** 2 + lam)
        weighted = line.mT * weights[:, None]
        self.sums = np.concatenate([weighted @ rows, singular[..., None] * rows[:, :-2]], axis=1)

        (level, cross), (_, slope) = np.moveaxis(weighted @ line, 0, -1)
        self.information = np.array([level, cross, slope, np.maximum(level * slope - cross**2, 0)])
        self.wiggle_information = np.ascontiguousarray(singular.T**2)
        self.coupling = np.ascontiguousarray(line[:, :-2].T * singular.T)

    def cast(self, dtype: type) -> None:
        for name in ("information", "wiggle_information", "coupling", "axes"):
            setattr(self, name, getattr(self, name).astype(dtype))

    def forward(self, z: Array, scores: Array, lam: Array, gamma: Array, value: bool) -> Forward:
        of_level, of_both, of_slope, determinant = self.information
        slope_lam = lam[:, 1]
        slope_precision = of_slope + slope_lam
        cross = of_both - slope_lam * gamma
        link = cross / slope_precision
        # P₁, written so that nothing cancels as r nears ±1.
        along_line = np.maximum(of_level + gamma * (2 * of_both + gamma * of_slope), 0)
        level_precision = lam[:, 0] + (determinant + slope_lam * along_line) / slope_precision

        level_score = scores[:, 0] - link * scores[:, 1]
        level, level_variance, through_level = _normal(z[:, 0], level_score, level_precision)
        slope_score = scores[:, 1] - cross * level
        slope, slope_variance, through_slope = _normal(z[:, 1], slope_score, slope_precision)
        effects = np.empty(z.shape, z.dtype)
        effects[:, 0], effects[:, 1] = level, slope
        log_volume = _log_volume(level_variance * slope_variance) if value else 0.0

        wiggly = z.shape[1] > 2
        if wiggly:
            pull = self.coupling[0] * level[:, None] + self.coupling[1] * slope[:, None]
            precision = self.wiggle_information + lam[:, 2:]
            wiggles, variance, through_wiggles = _normal(z[:, 2:], scores[:, 2:] - pull, precision)
            effects[:, 2:] = _rotated(wiggles, self.axes)
            log_volume += _log_volume(variance) if value else 0.0

        def backward(gradient: Array) -> tuple[Array, ...]:
            """The gradients along z, the scores, each group's λ, and γ."""
            along_z, along_scores = np.empty((2, *z.shape), z.dtype)
            along_lam = np.empty((len(z), lam.shape[1], z.shape[2]), z.dtype)
            along_level, along_slope = gradient[:, 0], gradient[:, 1]
            if wiggly:
                found = through_wiggles(_rotated(gradient[:, 2:], self.axes.mT))
                along_z[:, 2:], along_scores[:, 2:], along_lam[:, 2] = (
                    *found[:2],
                    found[2].sum(axis=1),
                )
                along_level = along_level - np.einsum("ckg,kg->cg", found[1], self.coupling[0])
                along_slope = along_slope - np.einsum("ckg,kg->cg", found[1], self.coupling[1])

            along_z[:, 1], along_slope_score, along_second = through_slope(along_slope)
            along_level = along_level - cross * along_slope_score
            along_z[:, 0], along_scores[:, 0], along_first = through_level(along_level)
            along_scores[:, 1] = along_slope_score - link * along_scores[:, 0]

            # With h = K/P₂ + γ: ∂P₁/∂λ₂ = h², ∂P₁/∂γ = 2λ₂h, and ∂(K/P₂) = −(h ∂λ₂ + λ₂ ∂γ)/P₂.
            gap = link + gamma
            of_link = scores[:, 1] * along_scores[:, 0] * slope_variance
            of_cross = level * along_slope_score
            along_lam[:, 0] = along_first
            along_lam[:, 1] = along_second + gap * (along_first * gap + of_link) + gamma * of_cross
            along_gamma = slope_lam * (2 * along_first * gap + of_link + of_cross)
            return along_z, along_scores, along_lam, along_gamma.sum(axis=1, keepdims=True)

        return effects, log_volume, backward


def _rotated(wiggles: Array, axes: Array) -> Array:
    """Wiggles of the shape (chain, wiggle, group), each group's times its own matrix."""
    return (np.ascontiguousarray(wiggles.transpose(2, 0, 1)) @ axes).transpose(1, 2, 0)

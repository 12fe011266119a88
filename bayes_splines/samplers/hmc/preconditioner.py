"""The map from coordinates q, in which the posterior is nearly standard normal, to `Density`'s.

It has three stages. The first is linear, ξ = centre + q @ root. In the second, each leading
coordinate follows a curve in the hyperparameters: where two variances can stand in for each other,
their posterior is bent like an L. In the third, a `Warp` gives its skew to each hyperparameter,
such as a log τ whose tail runs down to zero, and to any coefficient that proves skewed, such as
that of a level with no events.

The map starts from Laplace's approximation, and is learnt again from the warm-up's draws. Only what
stands out from their noise is learnt, since most coordinates are standard normal already.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_splines.samplers.hmc.trailing import Trailing, geometric_scale
from bayes_splines.samplers.hmc.warp import Warp
from bayes_splines.support.arrays import Array

# At most so many coordinates lead. The rest are `Trailing`.
_LEADING = 200
_WIDEST = 1.5
# What stands out among a warm-up's few hundred draws: a skewness, a correlation, and an F
# statistic.
_SKEWED, _CORRELATED, _FOLLOWS = 0.5, 0.25, 6.0


@dataclass(frozen=True, eq=False)
class Curves:
    """ξ + [ξₕ, √(1 + ξₕ²)] @ coefficients, for the first few coordinates ξₕ: the hyperparameters.

    No hyperparameter follows itself, even by way of others. So the Jacobian is one.
    """

    coefficients: Array

    def forward(self, xi: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The moved coordinates, and the function that passes a gradient back, in place."""
        count = len(self.coefficients) // 2
        hyper = xi[:, :count]
        hyperbola = np.sqrt(1 + hyper * hyper)

        def backward(gradient: Array) -> Array:
            along = gradient @ self.coefficients.T
            gradient[:, :count] += along[:, :count] + along[:, count:] * hyper / hyperbola
            return gradient

        return xi + np.concatenate([hyper, hyperbola], axis=1) @ self.coefficients, backward

    def inverse(self, moved: Array) -> Array:
        """Each round settles at least one more hyperparameter, and the last one all the rest."""
        xi = moved
        for _ in range(len(self.coefficients) // 2 + 1):
            xi = moved - (self.forward(xi)[0] - xi)
        return xi

    @classmethod
    def fitted(cls, draws: Array, gradients: Array, order: Array) -> "Curves":
        """The curves in some draws. Each hyperparameter may follow those before it in `order`."""
        count = len(order)
        coefficients = np.zeros((2 * count, draws.shape[1]))
        hyper = draws[:, :count].copy()
        for rank, child in enumerate(order):
            for parent in order[:rank]:
                # The straight part of such a curve is left to the root.
                basis = np.column_stack([hyper[:, parent], np.sqrt(1 + hyper[:, parent] ** 2)])
                (_, bend), _ = _regression(basis, hyper[:, [child]])
                curved = _regression(basis[:, :1], basis[:, 1:])[0] * basis[:, :1] - basis[:, 1:]
                if _regression(curved, hyper[:, [child]])[1] > 3 * _FOLLOWS:
                    coefficients[count + parent, child] = bend[0]
                    hyper[:, child] -= bend * basis[:, 1]

        # For a unit normal, the place plus the gradient is the mean, with none of the draws' noise.
        basis = np.hstack([hyper, np.sqrt(1 + hyper**2)])
        slopes, f_statistics = _regression(basis, (draws + gradients)[:, count:])
        coefficients[:, count:] = slopes * (f_statistics > _FOLLOWS)
        return cls(coefficients)


def _regression(basis: Array, values: Array) -> tuple[Array, Array]:
    """The slopes of each column of values on a basis, beside an intercept, and its F statistic."""
    basis, values = basis - basis.mean(axis=0), values - values.mean(axis=0)
    slopes = np.linalg.solve(basis.T @ basis + 1e-3 * np.eye(basis.shape[1]), basis.T @ values)
    fitted = basis @ slopes
    noise = ((values - fitted) ** 2).mean(axis=0) + 1e-12
    return slopes, (fitted**2).sum(axis=0) / max(basis.shape[1], 1) / noise


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """The map, whose arrays of states have a row for each chain.

    `root`, `curves` and `warp` act on the leading coordinates, the last only on those `warped`. The
    other coordinates are `trailing`.
    """

    centre: Array
    root: Array
    curves: Curves
    warped: Array
    warp: Warp
    trailing: "Trailing"

    @classmethod
    def of(cls, mode: Array, covariance: Array, size: int, dense_size: int) -> "Preconditioner":
        """From a normal for the hyperparameters. The coordinates up to `dense_size` may lead."""
        count, sd = len(mode), np.sqrt(np.diag(covariance))
        root = np.eye(max(min(dense_size, _LEADING), count))
        root[:count, :count] = np.linalg.cholesky(covariance / np.outer(sd, sd)).T
        curves = Curves(np.zeros((2 * count, len(root))))
        warp = Warp.straight(mode, sd)
        trailing = Trailing.standard(size - len(root))
        return cls(np.zeros(len(root)), root, curves, np.arange(count), warp, trailing)

    def forward(self, q: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """The states, the log Jacobian but for a constant, and the chain rule for the gradient."""
        leading = len(self.root)
        xi, through_curves = self.curves.forward(self.centre + q[:, :leading] @ self.root)
        xi[:, self.warped], slopes, bends = self.warp(xi[:, self.warped])
        state = np.empty_like(q)
        state[:, :leading] = xi
        log_jacobian, through_trailing = self.trailing.forward(q[:, leading:], state[:, leading:])

        def backward(gradient: Array) -> Array:
            gradient[:, self.warped] = gradient[:, self.warped] * slopes + bends
            gradient[:, :leading] = through_curves(gradient[:, :leading]) @ self.root.T
            through_trailing(gradient[:, leading:])
            return gradient

        return state, np.log(slopes).sum(axis=1) + log_jacobian, backward

    def whitened(self, state: Array) -> Array:
        """Nearly the q that give these states."""
        leading, xi = len(self.root), state.astype(float)
        xi[:, self.warped] = self.warp.inverse(xi[:, self.warped])
        xi[:, :leading] = self.curves.inverse(xi[:, :leading])
        xi[:, :leading] = np.linalg.solve(self.root.T, (xi[:, :leading] - self.centre).T).T
        xi[:, leading:] = self.trailing.inverse(xi[:, leading:])
        return xi.astype(state.dtype)

    def learnt(self, draws: "WarmUpDraws") -> "Preconditioner":
        """The preconditioner that some draws, and the gradients at them, ask for.

        For a normal posterior the gradient's covariance is the inverse of the draws'. So the
        geometric mean of the two estimates, Σ with Σ cov(gradient) Σ = cov(ξ), is exact from any
        draws at all, and so is the centre mean(ξ) + Σ mean(gradient). Near the normal they have
        little noise.
        """
        count = len(self.curves.coefficients) // 2
        xi, gradients = np.concatenate(draws.states), np.concatenate(draws.gradients)
        centred = xi - xi.mean(axis=0)
        variance = (centred * centred).mean(axis=0)
        skewed = np.abs((centred * centred * centred).mean(axis=0)) > _SKEWED * variance**1.5
        warped = np.flatnonzero(skewed | (np.arange(len(skewed)) < count))
        warp = Warp.fitted(xi[:, warped])
        xi[:, warped] = warp.inverse(xi[:, warped])
        _, slopes, bends = warp(xi[:, warped])
        gradients[:, warped] = gradients[:, warped] * slopes + bends

        # The better known hyperparameters follow the less.
        curves = Curves.fitted(xi, gradients, np.argsort(-variance[:count]))
        xi = curves.inverse(xi)
        gradients = curves.forward(xi)[1](gradients)

        root = np.diag(geometric_scale(xi.var(axis=0), gradients.var(axis=0)))
        for block in (np.arange(count), count + _correlated(xi[:, count:], gradients[:, count:])):
            if len(block) > 1:
                root[np.ix_(block, block)] = _geometric_root(xi[:, block], gradients[:, block])
        centre = xi.mean(axis=0) + gradients.mean(axis=0) @ root.T @ root
        # Chains would stick in tails that the normal falls short of, so it is widened where the
        # posterior departs from one. The gradient's variance along q shows that: it is 1 for a
        # normal, and else more.
        departure = (gradients @ root[warped].T).var(axis=0)
        root[warped] *= np.clip(1.1 * departure, 1, _WIDEST)[:, None]

        trailing = Trailing.fitted(draws.sums / len(xi))
        return Preconditioner(centre, root, curves, warped, warp, trailing)


def _geometric_root(draws: Array, gradients: Array) -> Array:
    """R for which Σ = RᵀR has Σ cov(gradients) Σ = cov(draws)."""
    ridge = 1e-3 * np.eye(draws.shape[1])
    lower = np.linalg.cholesky(np.cov(draws.T) + ridge)
    sizes, axes = np.linalg.eigh(lower.T @ (np.cov(gradients.T) + ridge) @ lower)
    # One wild gradient can leave the smallest eigenvalues to rounding.
    return (lower @ axes * np.maximum(sizes, 1e-6 + 1e-12 * sizes[-1]) ** -0.25).T


def _correlated(draws: Array, gradients: Array) -> Array:
    """The coordinates that pull on others by more than noise would, and by enough to matter."""
    draws, gradients = draws - draws.mean(axis=0), gradients - gradients.mean(axis=0)
    variance = (draws * draws).mean(axis=0)
    remainder = gradients - draws * (gradients * draws).mean(axis=0) / variance
    pull = np.abs(remainder.T @ draws) / len(draws) / np.sqrt(variance)
    clear = (pull > _CORRELATED * remainder.std(axis=0)[:, None]) & (pull > 0.05)
    return np.flatnonzero(clear.any(axis=0) | clear.any(axis=1))


class WarmUpDraws:
    """States and the gradients along them: whole for the leading coordinates, and else as sums."""

    def __init__(self, preconditioner: Preconditioner) -> None:
        self.leading = len(preconditioner.root)
        self.states: list[Array] = []
        self.gradients: list[Array] = []
        self.sums = np.zeros((Trailing.MOMENTS, len(preconditioner.trailing.scale)))

    def add(self, state: Array, gradient: Array) -> None:
        self.states.append(state[:, : self.leading].astype(float))
        self.gradients.append(gradient[:, : self.leading].astype(float))
        self.sums += Trailing.moments(state[:, self.leading :], gradient[:, self.leading :])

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

from bayes_splines.samplers.hmc.trailing import VARIANCE_FLOOR, Trailing, geometric_scale
from bayes_splines.samplers.hmc.warp import Warp
from bayes_splines.support.arrays import Array

# At most so many coordinates lead, since their cost grows as its square. The rest are `Trailing`.
_LEADING = 200

# What stands out from the noise of a warm-up's few hundred draws: a skewness, a correlation, and
# the F statistic of a coefficient's regression on the hyperparameters.
_CLEAR_SKEWNESS = 0.5
_CLEAR_CORRELATION = 0.25
_CLEAR_F = 6.0
# A curve between two hyperparameters has one degree of freedom, whose F has a longer tail.
_CLEAR_F_OF_ONE = 3 * _CLEAR_F
# A weaker pull of one coordinate on another costs the chains nothing, however clear it is.
_LEAST_PULL = 0.05

# A warped coordinate's scale is multiplied by its gradient's variance, with this margin for the
# tails that the warm-up missed. The factor is capped, since a wider normal needs shorter steps.
_WIDENING_MARGIN = 1.1
_WIDEST = 1.5

# Keeps a regression solvable when its columns are collinear.
_RIDGE = 1e-3
# One wild gradient can leave the smallest eigenvalues to rounding. They are held above the sum of
# an absolute floor and a share of the largest.
_LEAST_EIGENVALUE = 1e-6
_LEAST_EIGENVALUE_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class Curves:
    """A map that shifts each coordinate by a curve in the first few, the hyperparameters ξₕ.

        ξ ↦ ξ + [ξₕ, √(1 + ξₕ²)] @ coefficients

    No hyperparameter follows itself, even by way of others. So the Jacobian is one.
    """

    coefficients: Array

    @property
    def hyper_count(self) -> int:
        """The number of hyperparameters. Each has two rows of coefficients: line and hyperbola."""
        return len(self.coefficients) // 2

    def forward(self, xi: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Shift coordinates ξ, (chain, coordinate), by their curves in the hyperparameters.

        This stage of HMC's preconditioner lets the chains follow a bent posterior, as where two
        variances can stand in for each other. Returns the shifted coordinates and the function that
        passes gradients back.
        """
        count = self.hyper_count
        hyper = xi[:, :count]
        hyperbola = np.sqrt(1 + hyper * hyper)

        def backward(gradient: Array) -> Array:
            """Turn the gradient along the shifted coordinates into that along ξ, in place.

            Forward: shifted = ξ + [ξₕ, √(1 + ξₕ²)] @ coefficients, for the hyperparameters ξₕ.
            """
            basis_gradient = gradient @ self.coefficients.T
            via_hyperbola = basis_gradient[:, count:] * hyper / hyperbola
            gradient[:, :count] += basis_gradient[:, :count] + via_hyperbola
            return gradient

        return xi + np.concatenate([hyper, hyperbola], axis=1) @ self.coefficients, backward

    def inverse(self, shifted: Array) -> Array:
        """Find the ξ that the curves take to these `shifted` coordinates, by fixed-point iteration.

        The curves are the stage of HMC's preconditioner that shifts each coordinate by a function
        of the hyperparameters. The warm-up undoes them to express its draws in new coordinates. The
        result is exact: each round settles at least one more hyperparameter, and the last round
        settles all the other coordinates.
        """
        xi = shifted
        for _ in range(self.hyper_count + 1):
            shift = self.forward(xi)[0] - xi
            xi = shifted - shift
        return xi

    @classmethod
    def fitted(cls, draws: Array, gradients: Array, order: Array) -> "Curves":
        """Regress each coordinate on curves in the hyperparameters, and keep the clear ones.

        HMC's preconditioner uses these curves to straighten a bent posterior. A curve is clear if
        an F test tells it from the noise of the warm-up's draws. `draws` and the log density's
        `gradients` are (draw, coordinate), with the hyperparameters first. Each hyperparameter may
        follow only those before it in `order`.
        """
        count = len(order)
        coefficients = np.zeros((2 * count, draws.shape[1]))
        hyper = draws[:, :count].copy()
        for rank, child in enumerate(order):
            for parent in order[:rank]:
                hyperbola = np.sqrt(1 + hyper[:, parent] ** 2)
                curvature = _clear_curvature(hyper[:, parent], hyperbola, hyper[:, [child]])
                coefficients[count + parent, child] = curvature
                hyper[:, child] -= curvature * hyperbola

        # For a unit normal, a draw plus its gradient is the mean, with none of the draws' noise.
        conditional_means = (draws + gradients)[:, count:]
        basis = np.hstack([hyper, np.sqrt(1 + hyper**2)])
        slopes, f_statistics = _regression(basis, conditional_means)
        coefficients[:, count:] = slopes * (f_statistics > _CLEAR_F)
        return cls(coefficients)


def _clear_curvature(line: Array, hyperbola: Array, response: Array) -> float:
    """Regress a `response` (draw, 1) on a line and a hyperbola, and return the hyperbola's slope.

    This finds whether one hyperparameter's posterior bends with another, so that HMC can straighten
    it. Returns zero unless an F test shows that the hyperbola clearly adds to the line. The line's
    own slope is dropped, since the preconditioner's linear stage learns it.
    """
    basis = np.column_stack([line, hyperbola])
    slopes, _ = _regression(basis, response)
    hyperbola_on_line, _ = _regression(basis[:, :1], basis[:, 1:])
    curved_part = hyperbola_on_line * basis[:, :1] - basis[:, 1:]
    _, f_statistic = _regression(curved_part, response)
    return slopes[1, 0] if f_statistic[0] > _CLEAR_F_OF_ONE else 0.0


def _regression(basis: Array, values: Array) -> tuple[Array, Array]:
    """Regress each column of `values` on a `basis` and an intercept, by least squares.

    HMC's warm-up uses this to find which coordinates depend on the hyperparameters. Returns the
    slopes, (basis column, value column), and each regression's F statistic.
    """
    basis = basis - basis.mean(axis=0)
    values = values - values.mean(axis=0)
    slopes = np.linalg.solve(basis.T @ basis + _RIDGE * np.eye(basis.shape[1]), basis.T @ values)
    fitted = basis @ slopes
    residual_variance = ((values - fitted) ** 2).mean(axis=0) + 1e-12
    return slopes, (fitted**2).sum(axis=0) / max(basis.shape[1], 1) / residual_variance


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """The map from a chain's position q, which is nearly standard normal, to a `Density`'s state.

    `root`, `curves` and `warp` act on the leading coordinates, the last only on those `warped`. The
    other coordinates are `trailing`. Arrays of states have a row for each chain.
    """

    centre: Array
    root: Array
    curves: Curves
    warped: Array
    warp: Warp
    trailing: Trailing

    @classmethod
    def of(cls, mode: Array, covariance: Array, size: int, dense_size: int) -> "Preconditioner":
        """Build HMC's first preconditioner, from Laplace's normal for the hyperparameters.

        The rest of the `size` coordinates are taken as standard normal. Those up to `dense_size`
        may be among the leading ones, whose correlations the warm-up learns. The trailing ones are
        only ever scaled one by one.
        """
        hyper_count = len(mode)
        leading = max(min(dense_size, _LEADING), hyper_count)
        sd = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(sd, sd)
        root = np.eye(leading)
        root[:hyper_count, :hyper_count] = np.linalg.cholesky(correlation).T
        return cls(
            centre=np.zeros(leading),
            root=root,
            curves=Curves(np.zeros((2 * hyper_count, leading))),
            warped=np.arange(hyper_count),
            warp=Warp.straight(mode, sd),
            trailing=Trailing.standard(size - leading),
        )

    def forward(self, q: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """Map HMC's nearly standard normal q, (chain, coordinate), to the density's inputs.

        The leading coordinates get a linear map, a shift by `curves` in the hyperparameters, and a
        monotone `warp` for skew. The many `trailing` ones are mapped one by one. Also returns the
        log Jacobian, up to a constant, and the function that passes gradients back.
        """
        leading = len(self.root)
        xi, backward_curves = self.curves.forward(self.centre + q[:, :leading] @ self.root)
        xi[:, self.warped], derivatives, jacobian_gradient = self.warp(xi[:, self.warped])
        state = np.empty_like(q)
        state[:, :leading] = xi
        log_jacobian, backward_trailing = self.trailing.forward(q[:, leading:], state[:, leading:])

        def backward(gradient: Array) -> Array:
            """Pass the gradient along the states back to q in place, adding the log Jacobian's.

                leading states = warp(curves(centre + q @ root))
                other states = trailing(q)

            HMC moves q. The curves straighten a bent posterior, the warp gives skew, and `trailing`
            maps the remaining coordinates one by one.
            """
            gradient[:, self.warped] = gradient[:, self.warped] * derivatives + jacobian_gradient
            gradient[:, :leading] = backward_curves(gradient[:, :leading]) @ self.root.T
            backward_trailing(gradient[:, leading:])
            return gradient

        return state, np.log(derivatives).sum(axis=1) + log_jacobian, backward

    def whitened(self, state: Array) -> Array:
        """Find, approximately, the positions q that this preconditioner maps to these states.

        The warm-up uses this to keep the chains where they are when the preconditioner changes.
        """
        leading = len(self.root)
        xi = state.astype(float)
        xi[:, self.warped] = self.warp.inverse(xi[:, self.warped])
        xi[:, :leading] = self.curves.inverse(xi[:, :leading])
        xi[:, :leading] = np.linalg.solve(self.root.T, (xi[:, :leading] - self.centre).T).T
        xi[:, leading:] = self.trailing.inverse(xi[:, leading:])
        return xi.astype(state.dtype)

    def learnt(self, draws: "WarmUpDraws") -> "Preconditioner":
        """Fit a new preconditioner to the warm-up's draws, and the log density's gradients there.

        It should make the posterior nearly standard normal, so that HMC can take long steps. The
        stages are fitted last to first: a monotone warp for skew, curves for dependence on the
        hyperparameters, and then a linear map. After each, the draws and their gradients are
        carried back through it for the next.
        """
        hyper_count = self.curves.hyper_count
        xi = np.concatenate(draws.states)
        gradients = np.concatenate(draws.gradients)

        centred = xi - xi.mean(axis=0)
        variance = (centred * centred).mean(axis=0)
        third_moment = (centred * centred * centred).mean(axis=0)
        is_skewed = np.abs(third_moment) > _CLEAR_SKEWNESS * variance**1.5
        is_hyper = np.arange(len(variance)) < hyper_count
        warped = np.flatnonzero(is_skewed | is_hyper)
        warp = Warp.fitted(xi[:, warped])
        xi[:, warped] = warp.inverse(xi[:, warped])
        _, derivatives, jacobian_gradient = warp(xi[:, warped])
        gradients[:, warped] = gradients[:, warped] * derivatives + jacobian_gradient

        # Each hyperparameter is regressed only on those with a larger variance, to avoid cycles.
        curves = Curves.fitted(xi, gradients, np.argsort(-variance[:hyper_count]))
        xi = curves.inverse(xi)
        _, backward_curves = curves.forward(xi)
        gradients = backward_curves(gradients)

        centre, root = _fitted_normal(xi, gradients, hyper_count)
        # Chains would stick in tails that the normal falls short of, so it is widened where the
        # posterior departs from one. The gradient's variance along q shows that: it is 1 for a
        # normal, and else more.
        departure = (gradients @ root[warped].T).var(axis=0)
        root[warped] *= np.clip(_WIDENING_MARGIN * departure, 1, _WIDEST)[:, None]

        # The many other coordinates, such as random effects, are fitted singly from their moments.
        trailing = Trailing.fitted(draws.sums / len(xi))
        return Preconditioner(centre, root, curves, warped, warp, trailing)


def _fitted_normal(draws: Array, gradients: Array, hyper_count: int) -> tuple[Array, Array]:
    """Fit a normal to HMC's warm-up draws and gradients, to whiten the posterior for later steps.

    Returns its centre, and a root R of its covariance Σ = RᵀR. A normal has the gradient −Σ⁻¹(x −
    centre). So the Σ with Σ cov(gradients) Σ = cov(draws) is exact from any draws at all, and so is
    the centre mean(draws) + Σ mean(gradients). Σ is diagonal but for two blocks: the
    hyperparameters, which come first, and other coordinates that are clearly correlated.
    """
    root = np.diag(geometric_scale(draws.var(axis=0), gradients.var(axis=0)))
    correlated = hyper_count + _correlated(draws[:, hyper_count:], gradients[:, hyper_count:])
    for block in (np.arange(hyper_count), correlated):
        if len(block) > 1:
            root[np.ix_(block, block)] = _geometric_root(draws[:, block], gradients[:, block])
    centre = draws.mean(axis=0) + gradients.mean(axis=0) @ root.T @ root
    return centre, root


def _geometric_root(draws: Array, gradients: Array) -> Array:
    """Find R such that Σ = RᵀR is the geometric mean of cov(draws) and cov(gradients)⁻¹.

    Both estimate the posterior's covariance, and their mean solves Σ cov(gradients) Σ = cov(draws).
    With cov(draws) = LLᵀ and Lᵀ cov(gradients) L = VΛVᵀ, the root is Rᵀ = LVΛ^−¼. HMC whitens
    correlated coordinates by it.
    """
    ridge = VARIANCE_FLOOR * np.eye(draws.shape[1])
    # One chain far from the rest makes the covariance singular but for rounding.
    against_rounding = np.diag(_LEAST_EIGENVALUE_SHARE * draws.var(axis=0))
    lower = np.linalg.cholesky(np.cov(draws.T) + ridge + against_rounding)
    eigenvalues, vectors = np.linalg.eigh(lower.T @ (np.cov(gradients.T) + ridge) @ lower)
    floor = _LEAST_EIGENVALUE + _LEAST_EIGENVALUE_SHARE * eigenvalues[-1]
    return (lower @ vectors * np.maximum(eigenvalues, floor) ** -0.25).T


def _correlated(draws: Array, gradients: Array) -> Array:
    """Find the coordinates that are correlated with others clearly, and by enough to matter.

    HMC's preconditioner learns a full covariance for these alone, since the warm-up has few draws.
    If coordinates are independent, each one's gradient depends on it alone. So each gradient is
    regressed on its own coordinate, and the residual's covariance with every standardized
    coordinate, its pull, is tested. Both arguments are (draw, coordinate).
    """
    draws = draws - draws.mean(axis=0)
    gradients = gradients - gradients.mean(axis=0)
    variance = (draws * draws).mean(axis=0)
    residuals = gradients - draws * (gradients * draws).mean(axis=0) / variance
    pull = np.abs(residuals.T @ draws) / len(draws) / np.sqrt(variance)
    is_clear = pull > _CLEAR_CORRELATION * residuals.std(axis=0)[:, None]
    linked = is_clear & (pull > _LEAST_PULL)
    return np.flatnonzero(linked.any(axis=0) | linked.any(axis=1))


class WarmUpDraws:
    """The warm-up's states, and the gradients along them, from which a preconditioner is learnt.

    The leading coordinates are stored whole. The others can be many, so only their sums are.
    """

    def __init__(self, preconditioner: Preconditioner) -> None:
        """Start an empty record of warm-up draws, from which HMC's next preconditioner is learnt.

        The leading coordinates, whose correlations are learnt, are stored whole. The many trailing
        ones keep only sums.
        """
        self.leading = len(preconditioner.root)
        self.states: list[Array] = []
        self.gradients: list[Array] = []
        self.sums = np.zeros((Trailing.MOMENTS, len(preconditioner.trailing.scale)))

    def add(self, state: Array, gradient: Array) -> None:
        """Record each chain's state and the log density's gradient, both (chain, coordinate).

        HMC's next preconditioner is learnt from them. The leading coordinates are stored whole, and
        the many others only as sums of their moments.
        """
        self.states.append(state[:, : self.leading].astype(float))
        self.gradients.append(gradient[:, : self.leading].astype(float))
        self.sums += Trailing.moments(state[:, self.leading :], gradient[:, self.leading :])

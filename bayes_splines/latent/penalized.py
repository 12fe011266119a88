"""Penalized least squares with any number of λ, and their choice by REML."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.spectrum import Spectrum
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array

type LogPrior = Callable[[Array], Array]


class Fitted:
    """What follows from a penalized fit's `column_edf`, `rss` and `rows`."""

    @property
    def edf(self: Any) -> float:
        return float(self.column_edf.sum())

    @property
    def residual_dof(self: Any) -> float:
        return self.rows - self.edf

    @property
    def sigma(self: Any) -> float:
        return float(np.sqrt(self.rss / self.residual_dof))


@dataclass(frozen=True, eq=False)
class Solution(Fitted):
    """θ̂ = (CᵀWC + Λ)⁻¹CᵀWy, where the diagonal Λ is the penalty at some λ.

    Attributes
    ----------
    precision
        The diagonal of Λ.
    root
        K with KKᵀ = (CᵀWC + Λ)⁻¹.
    penalized_rss
        The residual sum of squares plus θ̂ᵀΛθ̂.
    """

    lam: Array
    precision: Array
    coefficients: Array
    root: Array
    penalized_rss: float
    rss: float
    rows: int

    @property
    def column_edf(self) -> Array:
        return 1 - self.precision * (self.root**2).sum(axis=1)

    def variance(self, matrix: Array) -> Array:
        """cᵀ(CᵀWC + Λ)⁻¹c for each row c. Times the row's weight, it is the leverage."""
        rotated = matrix @ self.root
        return np.einsum("ij,ij->i", rotated, rotated)

    def solved(self, matrix: Array) -> Array:
        """cᵀ(CᵀWC + Λ)⁻¹ for each row c."""
        return matrix @ self.root @ self.root.T


def solve(reduced: Reduced, penalty: Penalty, lam: Array) -> Solution:
    precision = penalty.precision(lam)
    size = len(precision) + 1
    ridge = np.diag(np.sqrt(np.append(precision, 0)))
    triangle = scipy.linalg.lapack.dtpqrt(size, min(16, size), reduced.triangle, ridge)[0]
    root = np.ascontiguousarray(scipy.linalg.lapack.dtrtri(triangle[:-1, :-1])[0])
    coefficients = root @ triangle[:-1, -1]
    rss = reduced.rss + float(((reduced.projection - reduced.root @ coefficients) ** 2).sum())
    return Solution(lam, precision, coefficients, root, triangle[-1, -1] ** 2, rss, reduced.rows)


def partial_spectrum(reduced: Reduced, weights: Array, others: Array) -> Spectrum:
    """The spectrum of one λ's `weights`, with the rest of the penalty held at `others`."""
    prior = np.diag(np.sqrt(np.append(others, 0)))[:-1][others > 0]
    return Spectrum.of(reduced.with_rows(prior), weights)


def lam_grid(spectrum: Spectrum, step: float = 0.25) -> Array:
    """Values of log λ from a negligible penalty to an overwhelming one."""
    least, most = spectrum.log_information
    return step * np.arange(np.floor((least - 18) / step), np.ceil((most + 18) / step) + 1)


def reml(
    reduced: Reduced,
    penalty: Penalty,
    start: Array | None = None,
    *,
    known_scale: bool = False,
    log_prior: LogPrior = np.zeros_like,
    tolerance: float = 1e-7,
) -> Solution:
    """Maximize p(y | λ), times a prior density for each log λ if one is given.

    Without a start, each λ is first scanned over its whole range, since the likelihood of a
    fast cycle has a second peak at the straight line. Newton's method then moves them together.
    """
    count = len(penalty)
    if count == 0:
        return solve(reduced, penalty, np.empty(0))
    if start is None:
        start = _scanned(reduced, penalty, known_scale, log_prior)

    def score_at(log_lam: Array) -> tuple[float, Solution]:
        solution = solve(reduced, penalty, np.exp(log_lam))
        return deviance(solution, known_scale) - 2 * log_prior(log_lam).sum(), solution

    log_lam = np.log(start)
    best, solution = score_at(log_lam)
    for _ in range(100):
        gradient, hessian = _derivatives(solution, penalty, known_scale)
        below, at, above = -2 * log_prior(log_lam + np.array([[-1e-3], [0], [1e-3]]))
        gradient += (above - below) / 2e-3
        curvature, axes = np.linalg.eigh(hessian + np.diag(above - 2 * at + below) / 1e-6)
        if np.abs(gradient).max() < tolerance:
            break
        step = -axes @ (axes.T @ gradient / np.maximum(np.abs(curvature), 1e-8))
        step /= max(np.abs(step).max() / 4, 1)
        trials = (
            (log_lam + step / 2**half, *score_at(log_lam + step / 2**half)) for half in range(8)
        )
        improved = next((trial for trial in trials if trial[1] < best), None)
        if improved is None:
            break
        log_lam, best, solution = improved
    return solution


def _scanned(reduced: Reduced, penalty: Penalty, known_scale: bool, log_prior: LogPrior) -> Array:
    """The λ of each block in turn, with the others held. Its own λ keep a few fixed ratios."""
    information = (penalty.weights > 0) @ (reduced.root**2).sum(axis=0) + 1e-300
    lam = 1e-7 * information / penalty.weights.max(axis=1)
    for block in [*penalty.blocks, *penalty.blocks[:-1]]:
        own, best = penalty.weights[:, block].any(axis=1), np.inf
        others = penalty.precision(np.where(own, 0, lam))
        for ratios in [np.zeros(own.sum()), *(8 * np.eye(own.sum()) if own.sum() > 1 else ())]:
            spectrum = partial_spectrum(reduced, np.exp(ratios) @ penalty.weights[own], others)
            grid = lam_grid(spectrum)
            score = spectrum.deviance(np.exp(grid), known_scale)
            score -= 2 * log_prior(grid[:, None] + ratios).sum(axis=1)
            if score.min() < best:
                best, lam[own] = score.min(), np.exp(grid[score.argmin()] + ratios)
    return lam


def deviance(solution: Solution, known_scale: bool) -> float:
    precision = solution.precision[solution.precision > 0]
    determinant = -2 * np.log(np.abs(np.diag(solution.root))).sum() - np.log(precision).sum()
    dof = solution.rows - len(solution.precision) + len(precision)
    squares = solution.penalized_rss
    return float(determinant + (squares if known_scale else dof * np.log(squares)))


def _derivatives(solution: Solution, penalty: Penalty, known_scale: bool) -> tuple[Array, Array]:
    """The gradient and Hessian of the deviance in log λ."""
    shares = penalty.shares(solution.lam)
    scaled = np.sqrt(solution.precision)[:, None] * solution.root
    covariance = scaled @ scaled.T
    u = np.sqrt(solution.precision) * solution.coefficients
    roughness, shrinkage = shares @ u**2, shares @ np.diag(covariance)
    dof = solution.rows - (~penalty.penalized).sum()
    precision = 1.0 if known_scale else dof / solution.penalized_rss

    gradient = precision * roughness + shrinkage - shares.sum(axis=1)
    coupling = covariance * (covariance + 2 * precision * np.outer(u, u)) - np.eye(len(u))
    hessian = np.diag(gradient) - shares @ coupling @ shares.T
    if not known_scale:
        hessian -= precision**2 / dof * np.outer(roughness, roughness)
    return gradient, hessian

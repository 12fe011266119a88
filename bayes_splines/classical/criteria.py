"""Choosing λ by REML, GCV or leave-one-out CV: for all the rows, and again without each."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.latent.groups import Grouped, GroupedSolution, solve_any
from bayes_splines.latent.mode import reml
from bayes_splines.latent.penalized import Solution, lam_grid, solve
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.spectrum import Spectrum
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array

CRITERIA = ("reml", "gcv", "cv")
_LEAST_RESIDUAL_SHARE = 0.02
_LEAST_SHARE_LEFT = 1e-8

type WeightedRows = Callable[[], Iterable[tuple[Array, Array]]]


class Deleted(NamedTuple):
    """A penalized fit without one row, for each of some rows, by a rank-one downdate.

    `error` is the row's weighted prediction error, and `left` is one less its leverage.
    """

    error: Array
    left: Array
    penalized_rss: Array
    rss: Array
    edf: Array

    def cancelled(self, full_rss: float) -> Array:
        """The rows at which the downdate has lost too many digits, and a refit must stand in."""
        return (self.left < 100 * _LEAST_SHARE_LEFT) | (self.rss < 1e-7 * full_rss)


def delete(
    c: Array,
    y: Array,
    solved: Array,
    theta: Array,
    penalty: Array,
    penalized_rss: Array | float,
    edf: Array | float,
) -> Deleted:
    """Downdate by each weighted row [c y], given `solved` = (CᵀWC + Λ)⁻¹c and the full fit."""
    left = np.maximum(1 - (c * solved).sum(axis=-1), 1e-14)
    residual = y - (c * theta).sum(axis=-1)
    error = residual / left
    squares = np.maximum(penalized_rss - residual * error, 1e-300)
    roughness = (penalty * (theta - error[:, None] * solved) ** 2).sum(axis=-1)
    lost = (penalty * solved**2).sum(axis=-1) / left
    return Deleted(error, left, squares, np.maximum(squares - roughness, 1e-300), edf - lost)


def delete_at(solution: Solution | GroupedSolution, c: Any, y: Array) -> Deleted:
    """Downdate with λ held."""
    solved = solution.solved(c)
    full = solution.coefficients, solution.precision, solution.penalized_rss, solution.edf
    return delete(c, y, solved, *full)


def allowed(score: Array, edf: Array | float, rows: int) -> Array:
    """The score, or infinity for fits that all but interpolate, and so leave nothing to find σ."""
    return np.where(rows - edf > _LEAST_RESIDUAL_SHARE * rows, score, np.inf)


def gcv(rss: Array | float, edf: Array | float, rows: int) -> Array:
    """n · rss / (n − edf)²."""
    return allowed(rows * rss / np.maximum(rows - edf, 1e-9) ** 2, edf, rows)


def scores(spectrum: Spectrum, criterion: str, lam: Array, rows: WeightedRows) -> Array:
    """A criterion at each λ. CV, the mean squared leave-one-out error, alone reads the rows."""
    edf = spectrum.edf(lam)
    if criterion == "reml":
        return allowed(spectrum.deviance(lam), edf, spectrum.rows)
    if criterion == "gcv":
        return gcv(spectrum.residual_squares(lam), edf, spectrum.rows)
    total = np.zeros(len(lam))
    for c, y in rows():
        rotated = c @ spectrum.transform
        left = np.maximum(1 - rotated**2 @ spectrum.variance(lam).T, 1e-14)
        total += (((y[:, None] - rotated @ spectrum.mean(lam).T) / left) ** 2).sum(axis=0)
    return allowed(total / spectrum.rows, edf, spectrum.rows)


def tune(reduced: Reduced | Grouped, penalty: Penalty, criterion: str, rows: WeightedRows) -> Any:
    """The fit whose λ minimize a criterion."""
    if len(penalty) == 1 and isinstance(reduced, Reduced):
        spectrum = Spectrum.of(reduced, penalty.weights[0])
        grid = lam_grid(spectrum)
        surveyed = scores(spectrum, criterion, np.exp(grid), rows)[:, None]
        best = _refine(lambda at, _: scores(spectrum, criterion, np.exp(at), rows), grid, surveyed)
        return solve(reduced, penalty, np.exp(best))
    solution = reml(reduced, penalty)
    spare = solution.rows - (~penalty.penalized).sum()
    while solution.residual_dof <= min(_LEAST_RESIDUAL_SHARE * solution.rows, spare / 2):
        solution = solve_any(reduced, penalty, 2 * solution.lam)
    if criterion == "reml":
        return solution

    def log_score(log_lam: Array) -> float:
        fit = solve_any(reduced, penalty, np.exp(log_lam))
        if criterion == "gcv":
            return float(np.log(min(float(gcv(fit.rss, fit.edf, fit.rows)), 1e300)))
        errors = (
            (y - c @ fit.coefficients) / np.maximum(1 - fit.variance(c), 1e-14) for c, y in rows()
        )
        return float(np.log(sum(each @ each for each in errors)))

    first = np.log(solution.lam)
    found = scipy.optimize.minimize(
        log_score,
        first,
        jac="3-point",
        bounds=[(each - 25, each + 25) for each in first],
        options={"gtol": 1e-9, "ftol": 1e-14},
    )
    return solve_any(reduced, penalty, np.exp(found.x))


def delete_and_retune(spectrum: Spectrum, criterion: str, c: Array, y: Array) -> Deleted:
    """Downdate by each row in turn, at the λ that the other rows choose."""
    rotated, everyone = c @ spectrum.transform, np.arange(len(y))

    def without(rows: Array, lam: Array) -> Deleted:
        solved = rotated[rows] * spectrum.variance(lam)
        full = spectrum.penalty(lam), spectrum.penalized_rss(lam), spectrum.edf(lam)
        return delete(rotated[rows], y[rows], solved, spectrum.mean(lam), *full)

    def score(log_lam: Array, rows: Array) -> Array:
        lam = np.exp(log_lam)
        fold = without(rows, lam)
        return np.where(fold.left > _LEAST_SHARE_LEFT, criterion_of(fold, rows, lam), np.inf)

    def criterion_of(fold: Deleted, rows: Array, lam: Array) -> Array:
        if criterion == "reml":
            determinant = spectrum.log_determinant(lam) + np.log(fold.left)
            deviance = determinant + (spectrum.dof - 1) * np.log(fold.penalized_rss)
            return allowed(deviance, fold.edf, len(y) - 1)
        if criterion == "gcv":
            return gcv(fold.rss, fold.edf, len(y) - 1)
        # Row j's residual and leverage without row i follow from S[i, j].
        smoother = (rotated[rows] * spectrum.variance(lam)) @ rotated.T
        residual = y - spectrum.mean(lam) @ rotated.T + smoother * fold.error[:, None]
        left = 1 - spectrum.variance(lam) @ (rotated**2).T - smoother**2 / fold.left[:, None]
        errors = residual / np.maximum(left, 1e-14)
        errors[np.arange(len(rows)), rows] = 0
        return allowed((errors**2).sum(axis=1), fold.edf, len(y) - 1)

    grid = lam_grid(spectrum)
    surveyed = np.array([score(grid[[node]], everyone) for node in range(len(grid))])
    return without(everyone, np.exp(_refine(score, grid, surveyed)))


def _refine(score: Callable[[Array, Array], Array], grid: Array, surveyed: Array) -> Array:
    """The minimum of each column of `surveyed`, found between the grid's nodes."""
    lowest = surveyed.argmin(axis=0)
    best, problems = grid[lowest], np.arange(len(lowest))
    padded = np.pad(surveyed, ((1, 1), (0, 0)), constant_values=np.inf)
    inner = np.flatnonzero(np.isfinite(padded[lowest, problems] + padded[lowest + 2, problems]))
    if len(inner):
        from scipy.optimize.elementwise import find_minimum

        bracket = tuple(grid[lowest[inner] + offset] for offset in (-1, 0, 1))
        tolerances = {"xatol": 1e-8, "xrtol": 0.0}
        found = find_minimum(
            lambda at, rows: score(at, rows.astype(int)),
            bracket,
            args=(inner,),
            tolerances=tolerances,
        )
        best[inner] = np.where(np.isfinite(found.x), found.x, best[inner])
    return best

"""Correlated levels a and slopes b, as independent ones: b = γa + e, where γ = r τ₂/τ₁.

So a model with correlations is one without, in which each level's column has γ times its slope's
added, and e has the precision λ₂/(1 − r²).
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.groups import Grouped, GroupedSolution, reml_grouped, solve_any
from bayes_splines.latent.penalized import Solution, deviance, reml
from bayes_splines.latent.reduction import Reduced, triangular
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Groups


def sheared_columns(matrix: Array, penalty: Penalty, shear: Array) -> Array:
    matrix = matrix.copy()
    for (levels, slopes), amount in zip(penalty.paired_columns, shear, strict=True):
        matrix[:, levels] += amount * matrix[:, slopes]
    return matrix


def sheared_features(features: Array, groups: Groups, penalty: Penalty, shear: Array) -> Array:
    features = features.copy()
    if groups.size > 1:
        features[..., 0] += shear[penalty.pairs.index(groups.position)] * features[..., 1]
    return features


def sheared(statistics: Reduced | Grouped, penalty: Penalty, shear: Array) -> Any:
    if not penalty.pairs:
        return statistics
    if isinstance(statistics, Reduced):
        triangle = triangular(sheared_columns(statistics.triangle, penalty, shear))
        return replace(statistics, triangle=triangle)
    rows, groups = statistics.rows, statistics.groups
    return Grouped(
        sheared(statistics.within, penalty, shear),
        sheared_features(statistics.roots, groups, penalty, shear),
        sheared_columns(rows.reshape(-1, rows.shape[2]), penalty, shear).reshape(rows.shape),
        groups,
    )


def likeliest(
    statistics: Reduced | Grouped, penalty: Penalty, lam: Array | None = None
) -> tuple[Array, Array]:
    """Each pair's γ and r by REML, at these λ or with them."""
    choose: Any = reml_grouped if isinstance(statistics, Grouped) else reml
    first = choose(statistics, penalty, tolerance=1e-3) if lam is None else None

    def fit(angles: Array) -> tuple[Any, Array, Array]:
        if lam is not None:
            r = np.sin(angles) * (1 - 1e-9)
            given, shear = penalty.independent(np.maximum(lam, 1e-100), r)
            return solve_any(sheared(statistics, penalty, shear), penalty, given), shear, r
        shear, pairs = np.tan(angles), np.array(penalty.pairs)
        solution = choose(sheared(statistics, penalty, shear), penalty, start, tolerance=1e-5)
        carried = shear / np.sqrt(solution.lam[pairs])
        return solution, shear, carried / np.hypot(carried, solution.lam[pairs + 1] ** -0.5)

    # A variance that the first fit has put at zero could never come back from there.
    start = first and np.minimum(first.lam, 30 * _information(statistics, penalty))
    angles = np.zeros(len(penalty.pairs))
    for turn in range(1 if len(angles) == 1 else 3 * len(angles)):
        own = np.arange(len(angles)) == turn % len(angles)
        angles[own] = scipy.optimize.minimize_scalar(
            lambda angle: _deviance(fit(np.where(own, angle, angles))[0]),  # noqa: B023
            bounds=(-1.5707, 1.5707),
            options={"xatol": 1e-4},
        ).x
    return fit(angles)[1:]


def rough_correlations(
    solution: Solution | GroupedSolution, penalty: Penalty, groups: Groups | None
) -> tuple[Array, Array]:
    """Each atanh r and its sd, by one step of Fisher scoring from a fit that took r for zero."""
    weights = penalty.weights
    if groups is not None:
        own = np.repeat(groups.positions, groups.count) == np.arange(len(penalty))[:, None]
        weights = groups.joined(weights, own)
    scores, edf = solution.coefficients * np.sqrt(solution.precision), solution.column_edf
    found = np.empty((2, len(penalty.pairs)))
    for pair, (a, b) in enumerate(replace(penalty, weights=weights).paired_columns):
        information = edf[a] @ edf[b] + 1
        r = np.clip(scores[a] @ scores[b] / information, -0.9, 0.9)
        found[:, pair] = np.arctanh(r), min((information * (1 - r * r)) ** -0.5, 0.9)
    return found[0], found[1]


def _information(statistics: Reduced | Grouped, penalty: Penalty) -> Array:
    """For each λ of a pair, that of a typical one of its coefficients."""
    dense = statistics.pooled() if isinstance(statistics, Grouped) else statistics
    information = np.full(len(penalty), np.inf)
    for position, columns in zip(penalty.pairs, penalty.paired_columns, strict=True):
        if len(columns[0]):
            information[position : position + 2] = [
                (dense.root[:, each] ** 2).sum() / len(each) for each in columns
            ]
        else:
            assert isinstance(statistics, Grouped)
            information[position : position + 2] = np.diag(statistics.information.mean(axis=0))[:2]
    return information


def _deviance(solution: Solution | GroupedSolution) -> float:
    return deviance(solution, False) if isinstance(solution, Solution) else solution.deviance

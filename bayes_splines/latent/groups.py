"""Random effects for many groups, whose columns are never formed.

A group's rows are rotated until a few of them, [R | M], hold all that its own columns touch. Given
their λ, its effects then integrate out, and leave the rows (I + RΛ⁻¹Rᵀ)^-½ M in a small dense
problem. For an intercept, that is the group's mean row with the weight nλ/(n + λ).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.penalized import (
    Fitted,
    LogPrior,
    Solution,
    deviance,
    reml,
    solve,
)
from bayes_splines.latent.reduction import Reduced
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Groups, Members


@dataclass(frozen=True, eq=False)
class Grouped:
    """Sufficient statistics: each group's `roots` R and `rows` M, and the rest `within`."""

    within: Reduced
    roots: Array
    rows: Array
    groups: Groups

    @classmethod
    def of(cls, matrix: Array, members: Members, y: Array, w: Array, groups: Groups) -> "Grouped":
        root = np.sqrt(w)[:, None]
        rest = np.column_stack([matrix, y]) * root
        roots, rows = _rotated(members.codes, members.features * root, rest, groups.count)
        within = Reduced.of(rest[:, :-1], rest[:, -1], np.ones(len(y)))
        within = replace(within, weight=float(w.sum()), log_weight=float(np.log(w).sum()))
        return cls(within, roots, rows, groups)

    def __add__(self, other: "Grouped") -> "Grouped":
        ours, theirs = (each.roots.any(axis=(1, 2)) for each in (self, other))
        roots, rows, both = self.roots + other.roots, self.rows + other.rows, ours & theirs
        within = self.within + other.within
        if both.any():
            own = np.concatenate([self.roots[both], other.roots[both]], axis=1)
            rest = np.concatenate([self.rows[both], other.rows[both]], axis=1)
            roots[both], rows[both], left = _split_off(own, rest)
            within = within.with_rows(left.reshape(-1, left.shape[2]), counted=False)
        return Grouped(within, roots, rows, self.groups)

    @property
    def weight(self) -> float:
        return self.within.weight

    @cached_property
    def information(self) -> Array:
        """RᵀR for each group. For an intercept it is the group's total weight."""
        return self.roots.mT @ self.roots

    @cached_property
    def sums(self) -> Array:
        """RᵀM. With a group's effects at zero, their score is this times [−θ 1]."""
        return self.roots.mT @ self.rows

    def scores(self) -> Array:
        """The same as a matrix, which [θ 1] multiplies to give the whole block's."""
        scores = np.ascontiguousarray(-self.groups.flat(self.sums).T)
        scores[-1] *= -1
        return scores

    def reweighted(self, factor: float) -> "Grouped":
        root = np.sqrt(factor)
        return Grouped(
            self.within.reweighted(factor), self.roots * root, self.rows * root, self.groups
        )

    def precision(self, lam: Array) -> Array:
        """The λ of each of a group's columns, kept from where rounding would be all there is."""
        least = 1e-200 if self.groups.size == 1 else 1e-13 * self.information.max()
        return np.maximum(lam[self.groups.positions], least)

    def given(self, lam: Array) -> tuple[Reduced, float]:
        """The statistics of the other columns, and Σ log |I + RΛ⁻¹Rᵀ|."""
        spread = self.roots / self.precision(lam) @ self.roots.mT + np.eye(self.groups.size)
        lower = np.sqrt(spread) if self.groups.size == 1 else np.linalg.cholesky(spread)
        determinant = 2 * np.log(np.diagonal(lower, axis1=1, axis2=2)).sum()
        return self._with(_inverse(lower) @ self.rows), float(determinant)

    def pooled(self) -> Reduced:
        """The statistics of the other columns, with the groups left out."""
        return self._with(self.rows)

    def as_rows(self) -> tuple[Array, Members]:
        """A few rows [C y] of unit weight that have these statistics."""
        (count, size, width), spread = self.rows.shape, self.within.triangle
        codes = np.append(np.repeat(np.arange(count), size), np.zeros(width, int))
        features = np.vstack([self.roots.reshape(-1, size), np.zeros((width, size))])
        return np.vstack([self.rows.reshape(-1, width), spread]), Members(codes, features)

    def dense(self) -> Reduced:
        """With the groups' columns."""
        rows, members = self.as_rows()
        rows = self.groups.joined(rows, members.block(self.groups.count).toarray())
        triangle = Reduced.of(rows[:, :-1], rows[:, -1], np.ones(len(rows))).triangle
        return replace(self.within, triangle=triangle)

    def _with(self, rows: Array) -> Reduced:
        return self.within.with_rows(rows.reshape(-1, rows.shape[2]), counted=False)


def _rotated(codes: Array, features: Array, rest: Array, count: int) -> tuple[Array, Array]:
    """Each group's R and M. What they leave of the other columns is left in `rest`."""
    size = features.shape[1]
    if size == 1:
        roots = np.sqrt(np.bincount(codes, features[:, 0] ** 2, count))
        axes = Members(codes, features / np.maximum(roots, 1e-300)[codes, None]).block(count)
        rows = axes.T @ rest
        rest -= axes @ rows
        return roots[:, None, None], rows[:, None]
    roots, rows = np.zeros((count, size, size)), np.zeros((count, size, rest.shape[1]))
    order, lengths = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=count)
    # Groups of about one length are padded to it, and rotated together.
    padded = np.maximum(2 ** np.ceil(np.log2(lengths + 1e-9)), size).astype(int)
    for length in np.unique(padded[lengths > 0]):
        some = np.flatnonzero((padded == length) & (lengths > 0))
        real = np.arange(length) < lengths[some, None]
        places = order[((np.cumsum(lengths) - lengths)[some, None] + np.arange(length)) * real]
        roots[some], rows[some], left = _split_off(
            features[places] * real[..., None], rest[places] * real[..., None]
        )
        rest[places[real]] = left[real]
    return roots, rows


def _split_off(own: Array, rest: Array) -> tuple[Array, Array, Array]:
    axes, roots = np.linalg.qr(own)
    rows = axes.mT @ rest
    return roots, rows, rest - axes @ rows


def _inverse(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[1] == 1 else np.linalg.inv(matrices)


@dataclass(frozen=True, eq=False)
class GroupedSolution(Fitted):
    """A `Solution` for all the columns, from that for the `others` with the groups integrated out.

    Its methods take matrices with all the columns, dense or sparse.
    """

    others: Solution
    statistics: Grouped

    @property
    def lam(self) -> Array:
        return self.others.lam

    @property
    def rows(self) -> int:
        return self.others.rows

    @property
    def penalized_rss(self) -> float:
        return self.others.penalized_rss

    @cached_property
    def covariances(self) -> Array:
        """Of each group's effects, given the other coefficients."""
        statistics = self.statistics
        return _inverse(statistics.information + np.diag(statistics.precision(self.lam)))

    @cached_property
    def effects(self) -> Array:
        return self._shrunk @ np.append(-self.others.coefficients, 1)

    @cached_property
    def coefficients(self) -> Array:
        return self._groups.joined(self.others.coefficients, self.effects)

    @cached_property
    def precision(self) -> Array:
        return self._groups.joined(self.others.precision, self._own_precision)

    @cached_property
    def column_edf(self) -> Array:
        variances = self._groups.flat(np.diagonal(self.covariances, axis1=1, axis2=2))
        variances = variances + self.others.variance(self._shrunk[:, :-1])
        return self._groups.joined(self.others.column_edf, 1 - self._own_precision * variances)

    @property
    def rss(self) -> float:
        return self.others.rss - float(self._own_precision @ self.effects**2)

    @property
    def deviance(self) -> float:
        """REML's score, with σ integrated out."""
        return deviance(self.others, False) + self.statistics.given(self.lam)[1]

    def at_rows(self, matrix: Array, members: Any) -> tuple[Array, Array]:
        """The fitted values and `variance` of rows, from their other columns and their groups."""
        block = members.block(self._groups.count)
        fitted = matrix @ self.others.coefficients + block @ self.effects
        return fitted, self._variance(matrix, block)

    def variance(self, matrix: Any) -> Array:
        return self._variance(*self._groups.split(matrix))

    def solved(self, matrix: Any) -> Array:
        dense, block = self._groups.split(matrix)
        others = self.others.solved(dense - block @ self._shrunk[:, :-1])
        return self._groups.joined(
            others, block @ self._covariance - others @ self._shrunk[:, :-1].T
        )

    def _variance(self, dense: Array, block: Any) -> Array:
        own = (block @ self._covariance * block).sum(axis=1)
        return self.others.variance(dense - block @ self._shrunk[:, :-1]) + own

    @property
    def _groups(self) -> Groups:
        return self.statistics.groups

    @property
    def _own_precision(self) -> Array:
        return np.repeat(self.statistics.precision(self.lam), self._groups.count)

    @cached_property
    def _covariance(self) -> Any:
        return self._groups.diagonal(self.covariances)

    @cached_property
    def _shrunk(self) -> Array:
        """The effects that would be fitted to each column of [C y]."""
        return self._groups.flat(self.covariances @ self.statistics.sums)


def solve_grouped(statistics: Grouped, penalty: Penalty, lam: Array) -> GroupedSolution:
    """The `penalty` is on the other columns, and has rows of zeros for the groups' λ."""
    return GroupedSolution(solve(statistics.given(lam)[0], penalty, lam), statistics)


def solve_any(statistics: Reduced | Grouped, penalty: Penalty, lam: Array) -> Any:
    """With groups that have no columns, the penalty is without theirs."""
    solver: Any = solve_grouped if isinstance(statistics, Grouped) else solve
    return solver(statistics, penalty, lam)


def reml_grouped(
    statistics: Grouped,
    penalty: Penalty,
    start: Array | None = None,
    *,
    known_scale: bool = False,
    log_prior: LogPrior = np.zeros_like,
    tolerance: float = 1e-7,
) -> GroupedSolution:
    """`reml`, by turns for the groups' λ and for the others."""
    groups, information = statistics.groups, np.diagonal(statistics.information.mean(axis=0))
    own, kinds = np.unique(groups.positions, return_inverse=True)
    others = ~np.isin(np.arange(len(penalty)), own)
    rest = Penalty(penalty.weights[others], penalty.labels[len(own) :])
    typical = np.log(np.bincount(kinds, information) + 1e-300)
    lam = np.ones(len(penalty)) if start is None else start.copy()
    lam[own] = np.exp(typical) if start is None else lam[own]

    def score(log_lam: Array) -> tuple[float, GroupedSolution]:
        lam[own] = np.exp(log_lam)
        reduced, determinant = statistics.given(lam)
        fit = solve(reduced, penalty, lam.copy())
        value = deviance(fit, known_scale) + determinant - 2 * log_prior(np.array(log_lam)).sum()
        return value, GroupedSolution(fit, statistics)

    def with_slopes(log_lam: Array) -> tuple[float, Array]:
        value, fit = score(log_lam)
        scale = 1 if known_scale else fit.penalized_rss / (fit.rows - (fit.precision == 0).sum())
        each = (fit.precision * fit.coefficients**2 / scale - fit.column_edf)[groups.columns]
        of_prior = (log_prior(log_lam + 1e-4) - log_prior(log_lam - 1e-4)) / 1e-4
        return value, np.bincount(kinds, each.reshape(groups.size, -1).sum(axis=1)) - of_prior

    precision = max(tolerance / 2, 1e-6)
    for turn in range(50):
        before, first = np.log(lam[own]), None if start is None and turn == 0 else lam[others]
        lam[others] = reml(
            statistics.given(lam)[0],
            rest,
            first,
            known_scale=known_scale,
            log_prior=log_prior,
            tolerance=tolerance,
        ).lam
        bounds = typical[:, None] + [-45, 20] if first is None else before[:, None] + [-3, 3]
        if groups.size == 1:
            best = scipy.optimize.minimize_scalar(
                lambda at: score(at)[0], bounds=bounds[0], options={"xatol": precision}
            )
        else:
            bounds = np.clip(
                before[:, None] + [-8, 8], *(typical[:, None] + each for each in (-25, 25))
            )
            options = {"gtol": 10 * precision, "ftol": 1e-12}
            best = scipy.optimize.minimize(
                with_slopes, before, jac=True, bounds=bounds, options=options
            )
        lam[own] = np.exp(best.x)
        if ((abs(best.x - before) < 10 * precision) | (best.x > typical + 18)).all():
            break
    return solve_grouped(statistics, penalty, lam)

"""Random intercepts for many groups, whose indicator columns are never formed.

Given their λ, the intercepts integrate out group by group. What is left is a small dense problem,
in which a group's mean row has the weight nλ/(n + λ), for a group of total weight n.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.engines.gaussian.penalized import (
    Fitted,
    LogPrior,
    Solution,
    deviance,
    reml,
    solve,
)
from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Groups


@dataclass(frozen=True, eq=False)
class Grouped:
    """Sufficient statistics: `within` the groups, and each one's total weight and mean of [C y]."""

    within: Reduced
    weights: Array
    means: Array
    groups: Groups

    @classmethod
    def of(cls, matrix: Array, codes: Array, y: Array, w: Array, groups: Groups) -> "Grouped":
        rows, member = np.column_stack([matrix, y]), groups.indicators(codes).T
        weights = member @ w
        means = member @ (rows * w[:, None]) / np.maximum(weights, 1e-300)[:, None]
        rows -= means[codes]
        return cls(Reduced.of(rows[:, :-1], rows[:, -1], w), weights, means, groups)

    def __add__(self, other: "Grouped") -> "Grouped":
        weights, within = self.weights + other.weights, self.within + other.within
        share, gap = other.weights / np.maximum(weights, 1e-300), other.means - self.means
        between = self.weights * share
        within = within.with_rows((np.sqrt(between)[:, None] * gap)[between > 0], counted=False)
        return Grouped(within, weights, self.means + share[:, None] * gap, self.groups)

    @property
    def weight(self) -> float:
        return self.within.weight

    def scores(self) -> Array:
        """Each group's score at an intercept of zero is [θ 1] times its column of this."""
        scores = np.ascontiguousarray(-self.means.T * self.weights)
        scores[-1] *= -1
        return scores

    def reweighted(self, factor: float) -> "Grouped":
        return replace(self, within=self.within.reweighted(factor), weights=self.weights * factor)

    def given(self, lam: float) -> Reduced:
        """The statistics of the other columns. An infinite λ leaves the groups out."""
        weights = self.weights / (1 + self.weights / lam) if lam else 0 * self.weights
        return self.within.with_rows(np.sqrt(weights)[:, None] * self.means, counted=False)

    def as_rows(self) -> tuple[Array, Array, Array]:
        """A few rows [C y] that have these statistics, with their weights and groups.

        Each group is its mean row, but for the first, whose rows also carry the spread within all.
        """
        (first, *others), spread = np.flatnonzero(self.weights), self.within.triangle
        offsets = np.sqrt(len(spread) / self.weights[first]) * np.vstack([spread, -spread])
        codes = np.append(np.full(len(offsets), first), others).astype(int)
        rows, weights = self.means[codes], self.weights[codes]
        rows[: len(offsets)] += offsets
        weights[: len(offsets)] /= len(offsets)
        return rows, weights, codes

    def dense(self) -> Reduced:
        """With a column for each group."""
        between = self.groups.joined(self.means, np.eye(self.groups.count))
        within = self.groups.joined(
            self.within.triangle, np.zeros((self.means.shape[1], self.groups.count))
        )
        rows = np.vstack([np.sqrt(self.weights)[:, None] * between, within])
        return replace(
            self.within, triangle=Reduced.of(rows[:, :-1], rows[:, -1], np.ones(len(rows))).triangle
        )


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
    def variances(self) -> Array:
        """Of each group's intercept, given the other coefficients."""
        return 1 / (self.statistics.weights + self._own_lam)

    @cached_property
    def intercepts(self) -> Array:
        return self._shrunk_means @ np.append(-self.others.coefficients, 1)

    @cached_property
    def coefficients(self) -> Array:
        return self.statistics.groups.joined(self.others.coefficients, self.intercepts)

    @cached_property
    def precision(self) -> Array:
        return self.statistics.groups.joined(
            self.others.precision, np.full(len(self.variances), self._own_lam)
        )

    @cached_property
    def column_edf(self) -> Array:
        variances = self.variances + self.others.variance(self._shrunk_means[:, :-1])
        return self.statistics.groups.joined(self.others.column_edf, 1 - self._own_lam * variances)

    @property
    def rss(self) -> float:
        return self.others.rss - self._own_lam * float(self.intercepts @ self.intercepts)

    def at_rows(self, matrix: Array, codes: Any) -> tuple[Array, Array]:
        """The fitted values and `variance` of rows, from their other columns and their groups."""
        rest = matrix - self._shrunk_means[codes, :-1]
        fitted = matrix @ self.others.coefficients + self.intercepts[codes]
        return fitted, self.others.variance(rest) + self.variances[codes]

    def variance(self, matrix: Any) -> Array:
        dense, indexed = self.statistics.groups.split(matrix)
        rest = dense - indexed @ self._shrunk_means[:, :-1]
        return self.others.variance(rest) + indexed**2 @ self.variances

    def solved(self, matrix: Any) -> Array:
        dense, indexed = self.statistics.groups.split(matrix)
        others = self.others.solved(dense - indexed @ self._shrunk_means[:, :-1])
        own = indexed * self.variances - others @ self._shrunk_means[:, :-1].T
        return self.statistics.groups.joined(others, own)

    @property
    def _own_lam(self) -> float:
        return float(self.lam[self.statistics.groups.position])

    @cached_property
    def _shrunk_means(self) -> Array:
        return (self.statistics.weights * self.variances)[:, None] * self.statistics.means


def solve_grouped(statistics: Grouped, penalty: Penalty, lam: Array) -> GroupedSolution:
    """The `penalty` is on the other columns, and has a row of zeros for the groups' λ."""
    return GroupedSolution(
        solve(statistics.given(lam[statistics.groups.position]), penalty, lam), statistics
    )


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
    weights, position = statistics.weights, statistics.groups.position
    others = np.arange(len(penalty)) != position
    rest, typical = Penalty(penalty.weights[others], penalty.labels[1:]), np.log(weights.mean())
    lam = np.full(len(penalty), weights.mean()) if start is None else start.copy()

    def score(log_lam: float) -> float:
        own = np.exp(log_lam)
        fit = solve(statistics.given(own), rest, lam[others])
        prior = log_prior(np.array(log_lam))
        return float(deviance(fit, known_scale) + np.log1p(weights / own).sum() - 2 * prior)

    for turn in range(50):
        before, first = np.log(lam), None if start is None and turn == 0 else lam[others]
        reduced = statistics.given(lam[position])
        lam[others] = reml(
            reduced, rest, first, known_scale=known_scale, log_prior=log_prior, tolerance=tolerance
        ).lam
        bounds = (
            (typical - 45, typical + 20) if first is None else before[position] + np.array([-3, 3])
        )
        options = {"xatol": max(tolerance / 2, 1e-6)}
        lam[position] = np.exp(
            scipy.optimize.minimize_scalar(score, bounds=bounds, options=options).x
        )
        if (
            abs(np.log(lam) - before)[position] < 10 * options["xatol"]
            or lam[position] > 1e8 * weights.max()
        ):
            break
    return solve_grouped(statistics, penalty, lam)

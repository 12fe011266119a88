"""The posterior of a Gaussian model's λ and correlations alone, and the rest given those.

A point is each log λ, and then each 2 atanh r. The largest block of coefficients is made diagonal,
as random intercepts are already. It then costs no factorization: given its λ, its row j has the
weight λ/(nⱼ + λ) in a small problem.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.groups import Grouped
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.reduction import triangular
from bayes_splines.samplers.lines import Factor, Lines
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.threads import in_parallel


@dataclass(frozen=True, eq=False)
class Marginal:
    """It works in coordinates in which the small problem is I at the pilot's λ.

    Attributes
    ----------
    position, information, rows, axes
        The diagonal block's λ, its nⱼ, its rows of [C y], and its columns' axes if it is rotated.
    lines
        The groups' levels and slopes, if they have both. The diagonal block is then their wiggles.
    whitening
        From those coordinates to the other coefficients, with y's last.
    sizes, counts, terms
        The distinct nⱼ, how often each occurs, and the matrices that add up to the small problem:
        one that is fixed, one for each λ, two for each correlation, and one for each distinct nⱼ.
    """

    problem: Problem
    position: int
    information: Array
    rows: Array
    axes: Array | None
    lines: Lines | None
    others: Array
    whitening: Array
    sizes: Array
    counts: Array
    terms: Array

    @classmethod
    def of(cls, problem: Problem, lam: Array) -> "Marginal":
        statistics, penalty, axes, lines = problem.reduced, problem.mean.penalty, None, None
        assert statistics is not None
        others = np.ones(len(penalty.penalized), dtype=bool)
        if isinstance(statistics, Grouped):
            position, within = statistics.groups.positions[-1], statistics.within.triangle
            information, rows = statistics.information[:, 0, 0], statistics.rows[:, 0]
            if statistics.groups.size > 1:
                lines = Lines.of(statistics)
                information, rows = lines.singular.ravel() ** 2, lines.rows.reshape(-1, len(within))
            kept = statistics.given(lam)[0].triangle
        else:
            blocks = diagonal_blocks(problem)
            position = max(blocks, key=blocks.__getitem__, default=0)
            others, size = (penalty.weights[position] == 0) | (not blocks), blocks.get(position, 0)
            triangle = triangular(statistics.triangle[:, [*np.argsort(others, kind="stable"), -1]])
            left, singular, axes = np.linalg.svd(triangle[:size, :size])
            information, within = singular**2, triangle[size:, size:]
            rows = left.T @ triangle[:size, size:]
            shares = lam[position] / (information + lam[position])
            kept = np.vstack([within, np.sqrt(shares)[:, None] * rows])
        roots = np.sqrt(np.pad(penalty.weights[:, others], ((0, 0), (0, 1))))
        pilot = triangular(np.vstack([kept, np.diag(np.sqrt(lam @ roots**2))]))
        whitening = scipy.linalg.solve_triangular(pilot, np.eye(len(pilot)))

        factors = [within @ whitening, *(root[:, None] * whitening for root in roots)]
        terms = [each.T @ each for each in factors]
        for first in penalty.pairs:
            a, b = (whitening[root > 0] for root in roots[first : first + 2])
            terms += [a.T @ a, a.T @ b + b.T @ a]
        sizes, kind, counts = np.unique(information, return_inverse=True, return_counts=True)
        by_size = np.split(rows[np.argsort(kind, kind="stable")] @ whitening, np.cumsum(counts))
        terms += [each.T @ each for each in by_size[:-1]]
        block = position, information, rows, axes, lines
        return cls(
            problem, *block, others, whitening, sizes, counts, np.reshape(terms, (len(terms), -1))
        )

    @staticmethod
    def split(problem: Problem, points: Array) -> tuple[Array, Array]:
        """λ and r."""
        log_lam, logit = np.hsplit(points, [len(problem.mean.penalty)])
        return np.exp(log_lam), np.tanh(np.clip(logit, -18, 18) / 2)

    @property
    def dof(self) -> int:
        return self.problem.count - int((~self.problem.mean.penalty.penalized).sum())

    def log_density(self, points: Array) -> Array:
        """log p(y | point) + log p(point) for each row, up to a constant."""
        found = in_parallel(lambda rows: self._factored(points[rows])[0], self._chunks(points))
        return np.concatenate(list(found))

    def draw(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The coefficients and σ given each point, and `log_density`."""
        unit, width, count = 1 / self.whitening[-1, -1], len(self.whitening), len(points)
        groups, rest = self.problem.mean.groups, np.empty((count, width))
        theta = np.empty((count, width - 1 + groups.width if groups else len(self.others)))
        # Many groups' effects are drawn into their places, since a copy would take gigabytes.
        own = theta[:, groups.columns] if groups else np.empty((count, len(self.rows)))
        sigma, density = np.empty((count, 1)), np.empty(count)

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            rows, rng = task
            density[rows], lower, of_lines = self._factored(points[rows])
            sigma[rows, 0] = (
                abs(unit) * lower[:, -1, -1] / np.sqrt(rng.chisquare(self.dof, len(lower)))
            )
            # Back-substitution for [θ, −1], whose last coordinate is known.
            solved = sigma[rows] * rng.standard_normal((len(lower), width))
            solved[:, -1] = -unit
            for j in reversed(range(width - 1)):
                solved[:, j] -= np.vecdot(lower[:, j + 1 :, j], solved[:, j + 1 :])
                solved[:, j] /= lower[:, j, j]
            rest[rows] = solved @ self.whitening.T
            sd = 1 / np.sqrt(self.information + np.exp(points[rows, self.position, None]))
            score = rest[rows] @ self._pull
            noise = sigma[rows] * rng.standard_normal(sd.shape, np.float32)
            if self.lines is None:
                own[rows] = sd * (sd * score + noise)
            else:
                own[rows] = self._curves(
                    self.lines, of_lines[0], of_lines[1], solved, sd, score, noise
                )

        chunks = self._chunks(points)
        list(in_parallel(fill, list(zip(chunks, rng.spawn(len(chunks)), strict=True)), "Sampling"))
        if groups:
            theta[:, groups.others(np.arange(theta.shape[1]))] = rest[:, :-1]
        else:
            assert self.axes is not None
            theta[:, self.others], theta[:, ~self.others] = rest[:, :-1], own @ self.axes
        return theta, sigma, density

    def _chunks(self, points: Array) -> list[slice]:
        return row_chunks(len(points), self.terms.shape[1] + len(self.rows), 40)

    def _factored(self, points: Array) -> tuple[Array, Array, Any]:
        """The log density, the small problem's Cholesky factor, and what `_curves` needs."""
        mean, (marginal, r) = self.problem.mean, self.split(self.problem, points)
        (lam, shear), pairs = (
            mean.penalty.independent(marginal, r),
            np.array(mean.penalty.pairs, int),
        )
        own, cross = lam[:, [self.position]], -lam[:, pairs + 1] * shear
        paired = np.stack([-cross * shear, cross], axis=2).reshape(len(lam), -1)
        matrices = (
            np.hstack([np.ones_like(own), lam, paired, own / (self.sizes + own)]) @ self.terms
        )
        # One huge λ beside a tiny one would leave rounding to decide whether they are positive.
        matrices[:, :: len(self.whitening) + 1] *= 1 + 1e-13
        matrices = matrices.reshape(len(lam), *self.whitening.shape)
        determinant, of_lines = np.log1p(self.sizes / own) @ self.counts, None
        if self.lines is not None:
            assert mean.groups is not None
            pair = mean.penalty.pairs.index(mean.groups.position)
            own_lam = lam[:, mean.groups.positions[:3]]
            of_lines = factor, taken = self._lines(self.lines, own_lam, shear[:, [pair]])
            matrices -= taken.mT @ taken
            determinant += np.log(
                factor.level / own_lam[:, :1] * factor.slope / own_lam[:, 1:2]
            ).sum(axis=1)

        lower = np.linalg.cholesky(matrices)
        diagonal = np.log(np.diagonal(lower, axis1=1, axis2=2))
        determinant -= np.log(
            mean.penalty.precision(lam)[:, self.others & mean.penalty.penalized]
        ).sum(axis=1)
        log_lam, logit = np.hsplit(points, [len(mean.penalty)])
        log_ratio = (np.log(self.problem.typical_weight) - log_lam) / 2
        prior = mean.tau_prior.log_density_of_log(log_ratio).sum(axis=1)
        prior -= (np.logaddexp(0, logit) + np.logaddexp(0, -logit)).sum(axis=1)  # r is uniform.
        density = (
            prior - determinant / 2 - diagonal[:, :-1].sum(axis=1) - self.dof * diagonal[:, -1]
        )
        return density, lower, of_lines

    def _lines(self, lines: Lines, lam: Array, shear: Array) -> tuple[Factor, Array]:
        """Each line's precision, and the two rows that it takes from the small problem."""
        weights = lines.weights(lam)
        factor = Factor.of((weights @ lines.products).T, lam, shear)
        taken = np.empty((len(lam), 2, len(weights), len(self.whitening)))
        for n, sums in enumerate(self._line_sums):
            np.matmul(weights, sums, out=taken[:, n].swapaxes(0, 1))
        taken[:, 0] -= factor.link[..., None] * taken[:, 1]
        taken *= np.stack(factor[:2], axis=1)[..., None] ** -0.5
        return factor, taken.reshape(len(lam), -1, len(self.whitening))

    @staticmethod
    def _curves(
        lines: Lines,
        factor: Factor,
        taken: Array,
        solved: Array,
        sd: Array,
        score: Array,
        noise: Array,
    ) -> Array:
        """The groups' effects, given the other coefficients."""
        shape = len(solved), *lines.singular.shape
        sd, score, noise = (each.reshape(shape).mT for each in (sd, score, noise))
        standard = noise[:, -2:] - np.matvec(taken, solved).reshape(len(solved), 2, -1)
        a = standard[:, :1] / np.sqrt(factor.level[:, None])
        b = standard[:, 1:] / np.sqrt(factor.slope[:, None]) - factor.link[:, None] * a
        coupling = (lines.line.T * lines.singular.T)[:, :-2]
        score = score[:, :-2] - coupling[0] * a - coupling[1] * b
        wiggles = lines.own_wiggles(sd[:, :-2] * (sd[:, :-2] * score + noise[:, :-2]))
        return np.concatenate([a, b, wiggles], axis=1).reshape(len(solved), -1)

    @cached_property
    def _pull(self) -> Array:
        return self.rows.T * -np.sqrt(self.information)

    @cached_property
    def _line_sums(self) -> list[Array]:
        assert self.lines is not None
        rows = self.lines.rows @ self.whitening
        return [self.lines.line[..., [n]] * rows for n in (0, 1)]


def diagonal_blocks(problem: Problem) -> dict[int, int]:
    """The sizes of the blocks whose precision is λI, by the position of their λ."""
    weights, pairs = problem.mean.penalty.weights, problem.mean.penalty.pairs
    alone = (weights == 1) & ((weights > 0).sum(axis=0) == 1)
    return {
        n: int(each.sum())
        for n, each in enumerate(alone)
        if (each == (weights[n] > 0)).all() and n not in pairs and n - 1 not in pairs
    }

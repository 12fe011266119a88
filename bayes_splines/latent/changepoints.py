"""The posterior of a broken stick's knot positions, with its coefficients integrated out.

Under Jeffreys' prior, the positions' marginal posterior is a power of the residual sum of squares.
It has several modes, so it is summed over cells that cover every position, not sampled by a chain.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

POINTS_PER_SEGMENT = 2
_FIRST_CELLS = {1: 2048, 2: 160, 3: 48}
_SPLITS_PER_ROUND = 1500


@dataclass(frozen=True, eq=False)
class Hinges:
    """Least squares of y on free columns X and hinges (x − position)₊, at O(log n) a position.

    x runs from 0 to 1. X is made orthonormal and y orthogonal to it, under the weights.

    Attributes
    ----------
    x
        The distinct values, sorted.
    tails
        From each of them upwards, the weighted sums of v and of vx for v in [1, x, y, X].
    to_coefficients, line
        The map from orthonormal coordinates to X's coefficients, and y's own coordinates.
    """

    x: Array
    tails: Array
    to_coefficients: Array
    line: Array
    rss: float

    @classmethod
    def of(cls, x: Array, free: Array, y: Array, w: Array) -> "Hinges":
        root = np.sqrt(w)
        orthonormal, triangle = np.linalg.qr(free * root[:, None])
        line = orthonormal.T @ (y * root)
        residual = y * root - orthonormal @ line
        order = np.argsort(x, kind="stable")
        distinct, starts = np.unique(x[order], return_index=True)
        weighted = np.column_stack([root, x * root, residual, orthonormal]) * root[:, None]
        totals = np.add.reduceat(weighted[order], starts)
        both = np.stack([totals, totals * distinct[:, None]])
        tails = np.pad(np.cumsum(both[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1), (0, 0)))
        inverse = scipy.linalg.solve_triangular(triangle, np.eye(len(line)))
        return cls(distinct, tails, inverse, line, float(residual @ residual))

    def allowed(self, positions: Array) -> Array:
        """Whether each row of sorted positions leaves enough distinct x in every segment."""
        passed = np.searchsorted(self.x, positions)
        return (np.diff(passed, prepend=0, append=len(self.x)) >= POINTS_PER_SEGMENT).all(axis=-1)

    def solve(self, positions: Array) -> tuple[Array, Array, Array, Array]:
        """For each row of allowed positions: L, the hinges' scores, their overlap with X, and rss.

        LLᵀ is the Gram matrix of the hinges once X is projected out. The least-squares changes of
        slope are L⁻ᵀ times the scores.
        """
        plain, times_x = self.tails[:, np.searchsorted(self.x, positions)]
        against = times_x - positions[..., None] * plain
        count = positions.shape[-1]
        later = np.maximum.outer(np.arange(count), np.arange(count))
        earlier = np.minimum.outer(np.arange(count), np.arange(count))
        gram = against[:, later, 1] - positions[:, earlier] * against[:, later, 0]
        overlap = against[..., 3:]
        # The nudge is far below any real curvature, and above the rounding in the sums.
        nudge = 1e-14 * self.tails[0, 0, 0] * np.eye(count)
        lower = np.linalg.cholesky(gram - overlap @ overlap.mT + nudge)
        scores = np.linalg.solve(lower, against[..., 2:3])[..., 0]
        rss = np.maximum(self.rss - (scores**2).sum(axis=-1), 1e-14 * self.rss + 1e-300)
        return lower, scores, overlap, rss


@dataclass(frozen=True, eq=False)
class Cells:
    """Cubes that tile the sorted positions, each with its share of the posterior."""

    centres: Array
    widths: Array
    shares: Array

    def draw(self, hinges: Hinges, count: int, rng: np.random.Generator) -> Array:
        """Positions in random order. Systematic sampling leaves little to the seed."""
        levels = (np.arange(count) + rng.uniform()) / count
        order = np.lexsort(self.centres.T[::-1])
        passed = np.cumsum(self.shares[order])
        cell = rng.permutation(order[np.searchsorted(passed / passed[-1], levels)])
        centres = self.centres[cell]
        moved = centres + self.widths[cell, None] * rng.uniform(-0.5, 0.5, centres.shape)
        return np.where(hinges.allowed(moved)[:, None], moved, centres)


def survey(hinges: Hinges, count: int, dof: float, largest_share: float = 5e-4) -> Cells:
    """Tile the density rss^(−dof/2), halving the heaviest cells until none holds much of it."""
    side = _FIRST_CELLS[count]
    corners = np.array(list(combinations_with_replacement(range(side), count)))
    centres, widths = (corners + 0.5) / side, np.full(len(corners), 1 / side)
    offsets = np.array(list(product((-0.25, 0.25), repeat=count)))

    def log_mass(centres: Array, widths: Array) -> Array:
        allowed = hinges.allowed(centres)
        mass = np.full(len(centres), -np.inf)
        rss = hinges.solve(centres[allowed])[3]
        mass[allowed] = count * np.log(widths[allowed]) - dof / 2 * np.log(rss)
        return mass

    mass = log_mass(centres, widths)
    for _ in range(40):
        # A cell that spans many values of x could hide a mode, so it is halved as well.
        ends = np.searchsorted(hinges.x, centres[..., None] + widths[:, None, None] * [-0.5, 0.5])
        crowded = (np.diff(ends)[..., 0] > max(len(hinges.x) / 12, 4)).all(axis=1)
        resolved = np.isfinite(mass.max()) and scipy.special.softmax(mass).max() < largest_share
        if resolved and not crowded.any():
            break
        split = crowded
        split[np.argsort(-mass)[:_SPLITS_PER_ROUND]] = True
        children = (centres[split, None] + widths[split, None, None] * offsets).reshape(-1, count)
        halves = np.repeat(widths[split] / 2, len(offsets))
        ordered = (np.diff(children) >= 0).all(axis=1)
        children, halves = children[ordered], halves[ordered]
        centres = np.vstack([centres[~split], children])
        widths = np.concatenate([widths[~split], halves])
        mass = np.concatenate([mass[~split], log_mass(children, halves)])
    return Cells(centres, widths, scipy.special.softmax(mass))


def proposal_pool(hinges: Hinges, count: int, rows: int, rng: np.random.Generator) -> Array:
    """Draws of the positions. Half are tempered, to reach modes that Laplace underrates."""
    return np.vstack(
        [survey(hinges, count, dof, 0.02).draw(hinges, 4000, rng) for dof in (rows, rows / 3)]
    )


def draw_exactly(
    hinges: Hinges, count: int, rows: int, draws: int, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """Draws of the positions, the changes of slope, X's coefficients and σ."""
    dof = rows - len(hinges.line) - count
    positions = survey(hinges, count, dof).draw(hinges, draws, rng)
    lower, scores, overlap, rss = hinges.solve(positions)
    sigma = np.sqrt(rss / rng.chisquare(dof, draws))
    scores = scores + sigma[:, None] * rng.standard_normal(scores.shape)
    changes = np.linalg.solve(lower.mT, scores[..., None])[..., 0]
    line = hinges.line - np.einsum("ij,ijk->ik", changes, overlap)
    line += sigma[:, None] * rng.standard_normal(line.shape)
    return positions, changes, line @ hinges.to_coefficients.T, sigma

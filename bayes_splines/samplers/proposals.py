"""Independent proposals for a few log λ, which learn from how their draws were weighted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

# Edges, in log λ about the pilot's. Beyond them lies under a hundred-thousandth of the prior.
_OFFSETS = 0.02 * np.sinh(np.linspace(-7.8, 7.8, 121))
_MOST_MOVES = 12
_KERNELS, _DOF, _KEPT = 100, 5, 0.1

type Proposal = Separate | Kernels


@dataclass(frozen=True, eq=False)
class Separate:
    """Each log λ follows its posterior at the others' `centre`, with these `shares` by cell."""

    centre: Array
    shares: Array

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], centre: Array) -> "Separate":
        units = np.eye(len(centre))
        for _ in range(_MOST_MOVES):
            edges = np.array([log_density(centre + _OFFSETS[:, None] * unit) for unit in units])
            # The pilot may have stopped at a lower mode.
            along, offset = np.unravel_index(edges.argmax(), edges.shape)
            if edges.max() < edges[0, len(_OFFSETS) // 2] + 0.3:
                break
            centre = centre + _OFFSETS[offset] * units[along]
        # Flattened a little, so that its tails outreach the posterior's.
        height = np.exp(0.85 * (edges - edges.max(axis=1, keepdims=True))) + 1e-7
        shares = (height[:, 1:] + height[:, :-1]) * np.diff(_OFFSETS)
        return cls(centre, shares / shares.sum(axis=1, keepdims=True))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of log λ, and their log density."""
        cells = np.transpose([rng.choice(len(each), count, p=each) for each in self.shares])
        points = (
            self.centre + _OFFSETS[cells] + np.diff(_OFFSETS)[cells] * rng.uniform(size=cells.shape)
        )
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        heights = np.pad(self.shares / np.diff(_OFFSETS), ((0, 0), (1, 1)), constant_values=1e-300)
        cells = np.searchsorted(_OFFSETS, points - self.centre)
        return np.log(heights[np.arange(len(heights)), cells]).sum(axis=1)

    def improved(self, points: Array, log_weights: Array, rng: np.random.Generator) -> "Kernels":
        # Too few points would carry the weight to show the posterior's shape, so it is tempered.
        power = next(
            p
            for p in 0.8 ** np.arange(99)
            if efficiency(p * log_weights) * len(points)
            > min(40, np.isfinite(log_weights).sum() / 2)
        )
        weights = scipy.special.softmax(power * log_weights)
        covariance = np.atleast_2d(np.cov(points.T, aweights=weights))
        return Kernels(
            self, rng.choice(points, _KERNELS, p=weights), 0.5 * np.linalg.cholesky(covariance)
        )


@dataclass(frozen=True, eq=False)
class Kernels:
    """Student-t kernels on weighted draws, for λ that can stand in for each other."""

    first: Separate
    centres: Array
    root: Array

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        size = len(self.root)
        steps = rng.standard_normal((count, size)) / np.sqrt(rng.chisquare(_DOF, (count, 1)) / _DOF)
        points = rng.choice(self.centres, count) + steps @ self.root.T
        points = np.where(
            rng.uniform(size=(count, 1)) < _KEPT, self.first.draw(count, rng)[0], points
        )
        whitening = np.linalg.inv(self.root).T
        squares = scipy.spatial.distance.cdist(
            points @ whitening, self.centres @ whitening, "sqeuclidean"
        )
        kernels = np.log(((1 + squares / _DOF) ** (-(_DOF + size) / 2)).mean(axis=1))
        kernels += scipy.special.gammaln((_DOF + size) / 2) - scipy.special.gammaln(_DOF / 2)
        kernels -= size / 2 * np.log(_DOF * np.pi) + np.log(np.diag(self.root)).sum()
        density = np.logaddexp(
            np.log1p(-_KEPT) + kernels, np.log(_KEPT) + self.first.log_density(points)
        )
        # A point beyond the cells is brought back, with a density that has it rejected.
        inside = np.clip(points, self.first.centre + _OFFSETS[0], self.first.centre + _OFFSETS[-1])
        return inside, np.where((inside == points).all(axis=1), density, np.inf)

    def improved(self, points: Array, log_weights: Array, rng: np.random.Generator) -> "Kernels":
        return self.first.improved(points, log_weights, rng)


def efficiency(log_weights: Array) -> float:
    """The effective share of some weighted draws."""
    return float(1 / (scipy.special.softmax(log_weights) ** 2).sum() / len(log_weights))

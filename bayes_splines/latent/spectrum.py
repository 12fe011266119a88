"""The Demmler–Reinsch form of a model with one λ, in which each λ costs O(k)."""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.latent.reduction import Reduced, triangular
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Coordinates γ, with θ = transform @ γ, in which CᵀWC and the penalty are both diagonal.

    The `free` unpenalized coordinates come first. Methods take an array of λ and add its axes.

    Attributes
    ----------
    information
        The diagonal of CᵀWC.
    signal
        The length of √W y along each coordinate's column.
    rss
        The residual sum of squares without any penalty.
    """

    transform: Array
    information: Array
    signal: Array
    free: int
    rss: float
    rows: int

    @classmethod
    def of(cls, reduced: Reduced, weights: Array) -> "Spectrum":
        """For the penalty λ · diag(`weights`)."""
        penalized = weights > 0
        unit = np.where(penalized, weights, 1.0) ** -0.5
        order = np.argsort(penalized, kind="stable")
        free = int((~penalized).sum())
        triangle = triangular(reduced.triangle[:, [*order, -1]] * np.append(unit[order], 1))
        left, singular, right = np.linalg.svd(triangle[free:-1, free:-1])
        singular[singular < 4e-16 * np.linalg.norm(triangle[:-1, free:-1])] = 0

        inverse = scipy.linalg.solve_triangular(triangle[:free, :free], np.eye(free))
        transform = np.zeros((len(order), len(order)))
        transform[order[:free], :free] = inverse
        transform[order[:free], free:] = -inverse @ triangle[:free, free:-1] @ right.T
        transform[order[free:], free:] = right.T
        return cls(
            transform * unit[:, None],
            np.concatenate([np.ones(free), singular**2]),
            np.concatenate([triangle[:free, -1], left.T @ triangle[free:-1, -1]]),
            free,
            float(triangle[-1, -1] ** 2),
            reduced.rows,
        )

    @property
    def dof(self) -> int:
        """The rows left over once the free coefficients are integrated out."""
        return self.rows - self.free

    @property
    def log_information(self) -> tuple[float, float]:
        """The logs of the least and most information about a penalized coordinate."""
        most = float(self.information[self.free :].max(initial=0)) or 1.0
        informed = self.information[self.free :][self.information[self.free :] > 1e-28 * most]
        return float(np.log(informed.min(initial=most))), float(np.log(most))

    def penalty(self, lam: Array) -> Array:
        return lam[..., None] * (np.arange(len(self.signal)) >= self.free)

    def variance(self, lam: Array) -> Array:
        """The diagonal of (CᵀWC + λP)⁻¹."""
        return 1 / (self.information + self.penalty(lam))

    def mean(self, lam: Array) -> Array:
        """(CᵀWC + λP)⁻¹CᵀWy."""
        return np.sqrt(self.information) * self.signal * self.variance(lam)

    def edf(self, lam: Array) -> Array:
        return self.variance(lam) @ self.information

    def penalized_rss(self, lam: Array) -> Array:
        """The minimum of the residual sum of squares plus the penalty."""
        return self.rss + (self.penalty(lam) * self.variance(lam)) @ self.signal**2

    def residual_squares(self, lam: Array) -> Array:
        return self.rss + (self.penalty(lam) * self.variance(lam)) ** 2 @ self.signal**2

    def log_determinant(self, lam: Array) -> Array:
        """log |CᵀWC + λP| − log |λP|₊, less a constant."""
        return np.log1p(self.information[self.free :] / lam[..., None]).sum(axis=-1)

    def deviance(self, lam: Array, known_scale: bool = False) -> Array:
        """REML's score: −2 log p(y | λ) plus a constant, with σ integrated out or fixed at 1."""
        squares = self.penalized_rss(lam)
        return self.log_determinant(lam) + (squares if known_scale else self.dof * np.log(squares))

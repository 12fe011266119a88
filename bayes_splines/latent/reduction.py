"""Sufficient statistics of a Gaussian linear model, in a size that is independent of the rows."""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Reduced:
    """R, f and rss for which Σ wᵢ (yᵢ − cᵢᵀθ)² = ‖f − Rθ‖² + rss, whatever θ is.

    They form the triangle of the QR decomposition of √W [C y]. Unlike CᵀC and yᵀy, it does not
    square the condition number, or lose a tiny noise to cancellation.

    Attributes
    ----------
    weight, log_weight
        Σ wᵢ and Σ log wᵢ.
    """

    triangle: Array
    rows: int
    weight: float
    log_weight: float

    @classmethod
    def of(cls, matrix: Array, y: Array, w: Array) -> "Reduced":
        scaled = np.empty((len(y), matrix.shape[1] + 1), order="F")
        scaled[:, :-1], scaled[:, -1] = matrix, y
        scaled *= np.sqrt(w)[:, None]
        return cls(triangular(scaled), len(y), float(w.sum()), float(np.log(w).sum()))

    @property
    def root(self) -> Array:
        return self.triangle[:-1, :-1]

    @property
    def projection(self) -> Array:
        return self.triangle[:-1, -1]

    @property
    def rss(self) -> float:
        return float(self.triangle[-1, -1] ** 2)

    @property
    def total_squares(self) -> float:
        """The weighted sum of squares of y about its mean, if the first column is constant."""
        return float((self.triangle[1:, -1] ** 2).sum())

    @property
    def typical_weight(self) -> float:
        return self.weight / self.rows

    def __add__(self, other: "Reduced") -> "Reduced":
        """The statistics of both sets of rows together."""
        triangle = self.with_rows(other.triangle).triangle
        return Reduced(
            triangle,
            self.rows + other.rows,
            self.weight + other.weight,
            self.log_weight + other.log_weight,
        )

    def with_rows(self, rows: Array, counted: bool = True) -> "Reduced":
        """With more rows [c y], such as a Gaussian prior written as observations."""
        if not len(rows):
            return self
        triangle = triangular(np.vstack([self.triangle, rows]))
        return replace(
            self, triangle=triangle, rows=self.rows + len(rows) if counted else self.rows
        )

    def reweighted(self, factor: float) -> "Reduced":
        return replace(self, triangle=self.triangle * np.sqrt(factor), weight=self.weight * factor)

    def with_rss(self, extra: float) -> "Reduced":
        triangle = self.triangle.copy()
        triangle[-1, -1] = np.sqrt(self.rss + extra)
        return replace(self, triangle=triangle)

    def first_collinear(self, among: Array) -> int | None:
        """The first of the masked columns that the earlier ones among them add up to."""
        columns = self.root[:, among]
        independent = np.abs(np.diag(triangular(columns)))
        aliased = independent <= 1e-10 * np.linalg.norm(columns, axis=0)
        return int(np.flatnonzero(among)[aliased.argmax()]) if aliased.any() else None


def triangular(matrix: Array) -> Array:
    """The square upper triangle R with RᵀR = matrixᵀ matrix."""
    rows, width = matrix.shape
    factored = scipy.linalg.lapack.dgeqrt(min(16, rows, width), matrix)[0]
    triangle = np.zeros((width, width))
    triangle[:rows] = np.triu(factored[:width])
    return triangle


def merge[T: Any](parts: Iterable[T]) -> T:
    return functools.reduce(operator.add, parts)


def rounding_noise(y_sd: float, y_mean: float) -> float:
    """The least noise that we believe in. It keeps σ off zero when a curve fits exactly."""
    return float(np.hypot(1e-10 * y_sd, 1e-15 * y_mean))

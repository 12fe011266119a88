"""The shapes to which a spline can be held, as linear inequalities on its coefficients.

A spline rises if its control polygon does, and is convex if that polygon is. A convex polygon's
slopes only grow, so it rises everywhere if it does at the start, and falls everywhere if it does at
the end. So every shape takes at most as many inequalities as the centred spline has coefficients.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_splines.bases.bsplines import BSplines
from bayes_splines.errors import InputError, require_choice
from bayes_splines.support.arrays import Array

_DIRECTIONS = {"increasing": 1, "decreasing": -1}
_CURVATURES = {"convex": 1, "concave": -1}
# Curvatures are measured in this unit. A parabola with an sd of 1 has about a quarter of it, where
# softplus is nearly exp. So it is the log of the curvature that is smooth, and a curve can turn
# sharply in one place and run straight in another.
_CURVATURE_UNIT = 100.0


class Inequalities(NamedTuple):
    """A square matrix S, for which a spline has its shape if the `bounded` rows of Sθ are ≥ 0."""

    matrix: Array
    bounded: Array


class Shape(NamedTuple):
    """The signs that a curve's slope and its curvature must have. Each is 1, −1, or 0 for any."""

    direction: int = 0
    curvature: int = 0

    @classmethod
    def of(cls, keyword: Any) -> "Shape":
        """Read the value of `shape=`: None, one word, or a list of a direction and a curvature."""
        if keyword is None:
            return cls()
        words = keyword if isinstance(keyword, list) else [keyword]
        for word in words:
            require_choice("shape", word, [*_DIRECTIONS, *_CURVATURES])
        directions = [_DIRECTIONS[word] for word in words if word in _DIRECTIONS]
        curvatures = [_CURVATURES[word] for word in words if word in _CURVATURES]
        if len(directions) > 1 or len(curvatures) > 1:
            raise InputError(
                "shape= takes at most one direction and one curvature, as in "
                f"['increasing', 'concave'], not {words!r}."
            )
        return cls(sum(directions), sum(curvatures))

    def __bool__(self) -> bool:
        """Whether the shape constrains the curve at all."""
        return any(self)

    @property
    def words(self) -> list[str]:
        """The shape as a formula names it, such as ["increasing", "concave"]."""
        words = [word for word, sign in _DIRECTIONS.items() if sign == self.direction]
        return words + [word for word, sign in _CURVATURES.items() if sign == self.curvature]

    def inequalities(self, splines: BSplines, coefficients: Array) -> Inequalities:
        """State the shape for the curve Σⱼ θⱼ fⱼ, given each fⱼ's B-spline `coefficients`.

        Slopes and curvatures are those of the control polygon, with x scaled to run from 0 to 1.
        The rows are the slopes or, for a shape with a curvature, one slope and then the curvatures.
        """
        spacing = np.diff(splines.centres()) / splines.width
        slopes = np.diff(coefficients, axis=0) / spacing[:, None]
        bounded = np.ones(len(slopes), dtype=bool)
        if not self.curvature:
            return Inequalities(self.direction * slopes, bounded)

        between_slopes = (spacing[1:] + spacing[:-1]) / 2
        curvatures = np.diff(slopes, axis=0) / between_slopes[:, None] / _CURVATURE_UNIT
        if self.direction:
            flattest_end = 0 if self.direction == self.curvature else -1
            slope = self.direction * slopes[flattest_end]
        else:
            # The average slope completes the matrix, and may have either sign.
            slope = spacing @ slopes
            bounded[0] = False
        matrix = np.vstack([slope, self.curvature * curvatures])
        return Inequalities(matrix, bounded)

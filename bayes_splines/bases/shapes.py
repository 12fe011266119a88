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
# Curvatures are measured in this unit, which is so the prior's median. It is that of a parabola
# whose sd is a half.
_CURVATURE_UNIT = 13.5


class Inequalities(NamedTuple):
    """A square matrix S, in terms of which a spline's shape is simple.

    For a direction alone, all of Sθ are at least zero. For a curvature, all but the first are. With
    both, the first is also at least `floor` times the others.
    """

    matrix: Array
    floor: Array | None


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
        The rows are the slopes or, for a shape with a curvature, the slope of the curve's
        least-squares line and then the curvatures.
        """
        spacing = np.diff(splines.centres()) / splines.width
        slopes = np.diff(coefficients, axis=0) / spacing[:, None]
        if not self.curvature:
            return Inequalities(self.direction * slopes, None)

        between_slopes = (spacing[1:] + spacing[:-1]) / 2
        curvatures = np.diff(slopes, axis=0) / between_slopes[:, None] / _CURVATURE_UNIT
        # The data say of this slope nearly the same whatever the curvatures, which helps a sampler.
        points = splines.even_points().ravel()
        overall_slope, _ = np.polyfit(
            splines.unit(points), splines.evaluate(points, coefficients), 1
        )
        matrix = np.vstack([(self.direction or 1) * overall_slope, self.curvature * curvatures])
        if not self.direction:
            return Inequalities(matrix, None)

        # The slope at the flattest end is the overall slope less floor · curvatures.
        flattest_end = 0 if self.direction == self.curvature else -1
        end_slope = np.linalg.solve(matrix.T, self.direction * slopes[flattest_end])
        return Inequalities(matrix, -end_slope[1:])

"""The thin plate spline in two dimensions, cut down to its smoothest part.

    f(p) = plane(p) + Σⱼ δⱼ η(‖p − knotⱼ‖)        η(r) = r² log r

Its bending energy, ∫∫ f_xx² + 2 f_xz² + f_zz², is proportional to δᵀEδ for E = η(‖knotᵢ − knotⱼ‖),
where δ is orthogonal to every plane. The leading eigenvectors of E in that space are kept.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.errors import InputError
from bayes_splines.inputs.scatter import Scatter
from bayes_splines.support.arrays import Array, row_chunks

PLANE = 3


@dataclass(frozen=True, eq=False)
class ThinPlate:
    """Columns with a unit penalty, at points from which `centre` is taken, in units of `spread`.

    Attributes
    ----------
    coefficients
        For each column, δ and then a plane that leaves it none of its own over the knots.
    """

    centre: Array
    spread: float
    knots: Array
    coefficients: Array

    @classmethod
    def of(cls, scatter: Scatter, k: int) -> "ThinPlate":
        centre = scatter.points.mean(axis=0)
        spread = float(np.sqrt(((scatter.points - centre) ** 2).mean()))
        knots = _spread_out(
            (scatter.points - centre) / spread, int(np.clip(4 * k, 200, 1.5 * k + 300))
        )
        plane = np.column_stack([np.ones(len(knots)), knots])
        if np.linalg.cond(plane) > 1e6:
            raise InputError(
                "The points lie almost on one line, so they make no map. If the columns have "
                "different units, use te()."
            )
        axes, energy = np.linalg.qr(plane)[0], _radial(knots, knots)
        projected = energy - axes @ (axes.T @ energy)
        projected -= projected @ axes @ axes.T
        size, vectors = (each[..., ::-1][..., : k - PLANE] for each in np.linalg.eigh(projected))
        used = size > 1e-13 * size[0]
        # So scaled, τ is the root mean square of the surface's departure from a plane.
        delta = vectors[:, used] / np.sqrt(size[used] * size[used].sum() / len(knots))
        trend = np.linalg.lstsq(plane, energy @ delta)[0]
        return cls(centre, spread, knots, np.vstack([delta, -trend]))

    def columns(self, points: Array, axis: int = 0, deriv: int = 0) -> Array:
        """The two slopes of the plane and then the penalized columns, or their derivatives."""
        points = (points - self.centre) / self.spread
        plane = np.column_stack([np.ones(len(points)), points])
        if deriv:
            plane = np.tile(np.eye(PLANE)[1 + axis] * (deriv == 1), (len(points), 1))
        values = plane @ self.coefficients[-PLANE:]
        for rows in row_chunks(len(points), 4 * len(self.knots)):
            values[rows] += (
                _radial(points[rows], self.knots, axis, deriv) @ self.coefficients[:-PLANE]
            )
        return np.hstack([plane[:, 1:], values]) / self.spread**deriv


def _radial(points: Array, knots: Array, axis: int = 0, deriv: int = 0) -> Array:
    """η, or its derivative along one axis. At a knot itself the second is infinite, and is cut."""
    squares = scipy.spatial.distance.cdist(points, knots, "sqeuclidean") + 1e-18
    if deriv == 0:
        return squares * np.log(squares) / 2
    offset = points[:, [axis]] - knots[:, axis]
    slope = np.log(squares) + 1
    return offset * slope if deriv == 1 else slope + 2 * offset**2 / squares


def _spread_out(points: Array, count: int) -> Array:
    """Each next point is the furthest from those before it, whichever way the axes point."""
    if len(points) <= count:
        return points
    chosen, nearest = [], (points**2).sum(axis=1)
    for turn in range(count):
        chosen.append(int(nearest.round(9).argmax()))
        squares = ((points - points[chosen[-1]]) ** 2).sum(axis=1)
        nearest = np.minimum(nearest, squares) if turn else squares
    return points[chosen]

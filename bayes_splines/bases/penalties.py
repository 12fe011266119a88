"""Roughness penalties, each as a root D: the roughness of B-spline coefficients c is ‖Dc‖²."""

from collections.abc import Callable

import numpy as np

from bayes_splines.bases.bsplines import BSplines
from bayes_splines.support.arrays import Array


def curvature(splines: BSplines) -> Array:
    """The root of the penalty ∫ f″(x)² dx.

    Two Gauss points in each interval integrate it exactly, since f″ is piecewise linear.
    """
    nodes = splines.within(0.5 + np.array([-0.5, 0.5]) / np.sqrt(3))
    weights = np.repeat(np.diff(splines.breakpoints) / 2, 2)
    return np.sqrt(weights)[:, None] * splines.design(nodes.ravel(), deriv=2)


def third_derivative(splines: BSplines) -> Array:
    """The root of the penalty ∫ f‴(x)² dx, which leaves parabolas free.

    A cubic's third derivative is constant between two knots.
    """
    midpoints = splines.within(np.array([0.5])).ravel()
    return np.sqrt(np.diff(splines.breakpoints))[:, None] * splines.design(midpoints, deriv=3)


def difference(splines: BSplines) -> Array:
    """The root of the penalty on squared second differences of the coefficients.

    They are divided differences, so that lines cost nothing. On evenly spaced knots they are the
    plain differences of a P-spline.
    """
    spacing = np.diff(splines.centres())
    slopes = np.diff(np.eye(splines.size), axis=0) / spacing[:, None]
    return np.diff(slopes, axis=0) * spacing.mean()


def ridge(splines: BSplines) -> Array:
    """The root of the penalty on the squared knot coefficients of the truncated power form."""
    return splines.knot_coefficients()


def slope(splines: BSplines) -> Array:
    """The root of the penalty ∫ (f′ − the mean of f′)² dx.

    It lets fast wiggles be larger than the curvature penalty does.
    """
    x, root_weights = _quadrature(splines)
    slopes = splines.design(x, deriv=1)
    mean_slopes = np.average(slopes, axis=0, weights=root_weights[:, 0] ** 2)
    return root_weights * (slopes - mean_slopes)


def amplitude(splines: BSplines) -> Array:
    """The root of the penalty ∫ (f − line)² dx, for the least-squares line through f.

    It suits a regular wave, with few knots to a turn.
    """
    x, root_weights = _quadrature(splines)
    values = root_weights * splines.design(x)
    orthonormal_lines, _ = np.linalg.qr(root_weights * np.vander(splines.unit(x), 2))
    return values - orthonormal_lines @ (orthonormal_lines.T @ values)


def _quadrature(splines: BSplines) -> tuple[Array, Array]:
    """Gauss–Legendre points, four to a knot interval, and a column of their weights' roots."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    x = splines.within((nodes + 1) / 2).ravel()
    half_widths = np.diff(splines.breakpoints) / 2
    root_weights = np.sqrt(np.outer(half_widths, weights)).reshape(-1, 1)
    return x, root_weights


PENALTIES: dict[str, Callable[[BSplines], Array]] = {
    "curvature": curvature,
    "third derivative": third_derivative,
    "difference": difference,
    "ridge": ridge,
    "slope": slope,
    "amplitude": amplitude,
}

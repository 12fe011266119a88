"""Roughness penalties, each as a root D: the roughness of B-spline coefficients c is ‖Dc‖²."""

from collections.abc import Callable

import numpy as np

from bayes_splines.bases.bsplines import BSplines
from bayes_splines.support.arrays import Array


def curvature(splines: BSplines) -> Array:
    """∫ f″(x)² dx. Two Gauss points an interval are exact, since f″ is piecewise linear."""
    nodes = splines.within(0.5 + np.array([-0.5, 0.5]) / np.sqrt(3))
    weights = np.repeat(np.diff(splines.breakpoints) / 2, 2)
    return np.sqrt(weights)[:, None] * splines.design(nodes.ravel(), deriv=2)


def difference(splines: BSplines) -> Array:
    """Squared second differences of the coefficients, divided so that lines cost nothing.

    On evenly spaced knots these are the plain differences of a P-spline.
    """
    spacing = np.diff(splines.centres())
    slopes = np.diff(np.eye(splines.size), axis=0) / spacing[:, None]
    return np.diff(slopes, axis=0) * spacing.mean()


def ridge(splines: BSplines) -> Array:
    """The sum of squares of the knot coefficients of the truncated power form."""
    return splines.knot_coefficients()


def slope(splines: BSplines) -> Array:
    """∫ (f′ − its mean)² dx. It lets fast wiggles be larger than the curvature penalty does."""
    x, root = _quadrature(splines)
    values = splines.design(x, deriv=1)
    return root * (values - np.average(values, axis=0, weights=root[:, 0] ** 2))


def amplitude(splines: BSplines) -> Array:
    """∫ (f − line)² dx, for the nearest line. It suits a regular wave, with few knots to a turn."""
    x, root = _quadrature(splines)
    values, lines = root * splines.design(x), np.linalg.qr(root * np.vander(splines.unit(x), 2))[0]
    return values - lines @ (lines.T @ values)


def _quadrature(splines: BSplines) -> tuple[Array, Array]:
    """Four Gauss points in each interval, and the roots of their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    root = np.sqrt(np.outer(np.diff(splines.breakpoints) / 2, weights)).reshape(-1, 1)
    return splines.within((nodes + 1) / 2).ravel(), root


PENALTIES: dict[str, Callable[[BSplines], Array]] = {
    "curvature": curvature,
    "difference": difference,
    "ridge": ridge,
    "slope": slope,
    "amplitude": amplitude,
}

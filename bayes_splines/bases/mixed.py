"""A penalized basis as a mixed model: free polynomials, and columns with a unit penalty."""

import numpy as np
import scipy

from bayes_splines.bases.basis import Basis
from bayes_splines.support.arrays import Array


def mixed_model_form(basis: Basis) -> tuple[Array, Array]:
    """B-spline coefficients of the free columns X, constant apart, and the penalized columns Z.

    The penalty on Zu is proportional to ‖u‖². Z is orthogonal to the free polynomials, and has
    unit mean square, at points that the knots alone fix. So τ is the typical size of the curve's
    departure from those polynomials, for any k, any units and any rows.
    """
    if basis.penalty is None:
        return basis.span[:, 1:], basis.span[:, :0]
    splines = basis.splines
    spacing = np.diff(splines.breakpoints)
    # An interval that spans a void in the data would swamp the others.
    points = splines.within((np.arange(4) + 0.5) / 4)[spacing <= 50 * np.median(spacing)].ravel()

    standard = (points - points.mean()) / points.std()
    polynomials = np.vander(standard, basis.unpenalized, increasing=True)
    rough = basis.span @ _right_inverse(basis.penalty_root(), basis.size - basis.unpenalized)
    values = splines.evaluate(points, rough)
    trend = np.linalg.lstsq(polynomials, values)[0]
    size = np.sqrt(((values - polynomials @ trend) ** 2).sum(axis=1).mean())
    free = splines.polynomials(points.mean(), points.std(), basis.unpenalized)
    return free[:, 1:], (rough - free @ trend) / size


def _right_inverse(root: Array, rank: int) -> Array:
    """Z with ‖root @ Z @ u‖ = ‖u‖. Sorted rows and pivots keep QR exact on very uneven knots."""
    by_size = root[np.argsort(-np.abs(root).max(axis=1), kind="stable")]
    triangle, pivots = scipy.linalg.qr(by_size, mode="r", pivoting=True, check_finite=False)
    inverse = np.zeros((root.shape[1], rank))
    inverse[pivots[:rank]] = scipy.linalg.solve_triangular(triangle[:rank, :rank], np.eye(rank))
    return inverse

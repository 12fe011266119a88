"""Spline bases and their penalties, frozen once the knots are placed.

Examples
--------
>>> x = np.linspace(0, 10, 50)
>>> basis = bs.bases.bspline(x, k=8)
>>> basis.design(x).shape, basis.penalties[0].shape
((50, 8), (8, 8))
"""

from bayes_splines.bases.basis import Basis, bspline, cyclic, natural, truncated

__all__ = ["Basis", "bspline", "cyclic", "natural", "truncated"]

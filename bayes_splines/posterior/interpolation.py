"""Draws of a curve that is dear to evaluate, from a cubic spline through a few of its points."""

from collections.abc import Callable

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

# The first spline passes through at least so many points.
_FEWEST_POINTS = 12
# The error that a spline may make at the points between its own, in posterior sds. The spline
# through those as well errs a sixteenth as much, which is far below the Monte Carlo error.
_TOLERANCE = 0.05


def interpolated(evaluate: Callable[[Array], Array], points: Array) -> Array:
    """Approximate `evaluate(points)`, which has the shape (points, draws), from fewer points.

    The points that are evaluated are doubled until a spline through them foresees the next ones. So
    a curve with a corner ends up evaluated at them all.
    """
    x, places = np.unique(points, return_inverse=True)
    stride = 2 ** int(np.log2(max(len(x) // _FEWEST_POINTS, 1)))
    is_known = np.arange(len(x)) % stride == 0
    is_known[-1] = True
    first = evaluate(x[is_known])
    if not np.isfinite(first).all():
        return evaluate(points)
    values = np.empty((len(x), first.shape[1]))
    values[is_known] = first

    def spline_at(wanted: Array) -> Array:
        """The spline through the known values, at the points that a mask picks."""
        return scipy.interpolate.CubicSpline(x[is_known], values[is_known])(x[wanted])

    while stride > 1:
        stride //= 2
        is_new = (np.arange(len(x)) % stride == 0) & ~is_known
        values[is_new] = evaluate(x[is_new])
        squared_errors = ((spline_at(is_new) - values[is_new]) ** 2).mean(axis=1)
        is_known |= is_new
        if (squared_errors <= _TOLERANCE**2 * values[is_new].var(axis=1)).all():
            values[~is_known] = spline_at(~is_known)
            break
    return values[places]

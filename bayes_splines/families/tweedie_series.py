"""The infinite series in the Tweedie density, summed once on a grid and then interpolated.

A Tweedie response is the sum of a Poisson number of gamma amounts of shape α. So its density sums
over the number of amounts j. All that depends on the mean comes out of that sum, and leaves

    g(log n, α) = log Σⱼ Poisson(j; n) × (αn)^(jα) exp(−αn)/Γ(jα)

where n is about the likeliest number of amounts. The sum is Wright's generalized Bessel function,
which SciPy has. But that takes microseconds, overflows where α is large, and has no derivative in
α, while a sampler needs the value and both derivatives at every row in every step.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from bayes_splines.support.arrays import Array
from bayes_splines.support.links import POWER_RANGE

# The terms are like a normal curve in j. Where its sd is 4 or more, every (sd/2)th term gives the
# sum to rounding error. So this many always reach at least 8 sds to either side.
TERMS = 64
# Along log α, g is a Chebyshev series of this degree.
_DEGREE = 47
# Along asinh(log n − 1) it is a cubic spline. That axis is finest around a few amounts, where the
# density has a bump for each number of them, and it reaches every n that a float can hold.
_REACH = 7.5
_CELLS = 750
# Past this log n, rounding would swamp the series, and g has long been growing as ½ log n.
_LARGEST_LOG_COUNT = 16


class Series(NamedTuple):
    """The value of g, or its derivatives along log n and log α. What was not asked for is 0."""

    value: Array | float = 0.0
    by_log_count: Array | float = 0.0
    by_log_shape: Array | float = 0.0


def summed(log_count: Array, shape: Array) -> Array:
    """Compute g by summing the terms that matter, for arrays of log n and α that broadcast."""
    excess = np.maximum(log_count - _LARGEST_LOG_COUNT, 0)
    log_count = (log_count - excess)[..., None]
    shape = shape[..., None]
    count = np.exp(log_count)
    stride = np.maximum(np.floor(np.sqrt(count / (1 + shape)) / 2), 1)
    first = np.maximum(np.round(count) - stride * TERMS // 2, 1)
    j = first + stride * np.arange(TERMS)

    log_poisson = j * log_count - count - scipy.special.gammaln(j + 1)
    log_total = np.log(shape) + log_count
    log_gamma = j * shape * log_total - shape * count - scipy.special.gammaln(j * shape)
    return scipy.special.logsumexp(log_poisson + log_gamma + np.log(stride), axis=-1) + excess / 2


def interpolated(log_count: Array, shapes: Array, which: Array, derivatives: bool) -> Series:
    """Look up g, or else its `derivatives`, at each log n of a vector and its α, `shapes[which]`.

    A sampler has one α for each chain. The table is first reduced to one cubic spline for each.
    """
    centred = log_count - 1
    position = (np.arcsinh(centred) + _REACH) * (_CELLS / (2 * _REACH))
    # Unlike `clip`, these also put a NaN from a diverging path on the grid.
    cell = np.fmin(np.fmax(position, 0), _CELLS - 1).astype(np.intp)
    t = position - cell.astype(position.dtype)
    first = cell.min(initial=_CELLS - 1)
    table = _table()[:, :, first : max(cell.max(initial=0), first) + 1]
    places = which * table.shape[2] + (cell - first)

    def cubics(weights: Array) -> Array:
        """Each point's cubic, of shape (4, points), given each α's weights on Chebyshev's terms."""
        splines = (weights @ table).astype(position.dtype, copy=False)
        return splines.reshape(4, -1).take(places, axis=1)

    middle, half_width = _log_shape_range()
    weights = chebyshev.chebvander((np.log(shapes.astype(float)) - middle) / half_width, _DEGREE)
    a, b, c, d = cubics(weights)
    if not derivatives:
        return Series(value=((a * t + b) * t + c) * t + d)

    by_position = (3 * a * t + 2 * b) * t + c
    by_log_count = by_position * (_CELLS / (2 * _REACH)) / np.sqrt(1 + centred * centred)
    a, b, c, d = cubics(weights[:, :-1] @ _differentiation() / half_width)
    return Series(by_log_count=by_log_count, by_log_shape=((a * t + b) * t + c) * t + d)


@cache
def _table() -> Array:
    """The coefficients of g, of shape (4 powers within a cell, Chebyshev terms, cells)."""
    nodes = chebyshev.chebpts1(_DEGREE + 1)
    middle, half_width = _log_shape_range()
    shapes = np.exp(middle + half_width * nodes)
    log_counts = 1 + np.sinh(np.linspace(-_REACH, _REACH, _CELLS + 1))
    values = summed(log_counts[None], shapes[:, None])
    coefficients = chebyshev.chebfit(nodes, values, _DEGREE)
    spline = scipy.interpolate.CubicSpline(np.arange(_CELLS + 1), coefficients, axis=1)
    return np.ascontiguousarray(spline.c.transpose(0, 2, 1))


@cache
def _differentiation() -> Array:
    """The matrix that takes a Chebyshev series' coefficients to those of its derivative."""
    return chebyshev.chebder(np.eye(_DEGREE + 1))


@cache
def _log_shape_range() -> tuple[float, float]:
    """The middle and the half width of the range of log α, where α = (2 − p)/(p − 1)."""
    powers = np.array(POWER_RANGE)
    highest, lowest = np.log((2 - powers) / (powers - 1))
    return (highest + lowest) / 2, (highest - lowest) / 2

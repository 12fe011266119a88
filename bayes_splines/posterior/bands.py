"""Intervals: from draws, at each point or along a whole curve at once."""

from collections.abc import Callable

import numpy as np
import scipy

from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.links import LOG, Link

_CAP = 10


def tails(prob: float) -> tuple[float, float]:
    return (1 - prob) / 2, (1 + prob) / 2


def average(draws: Array, link: Link, weights: Array | None = None) -> Array:
    """The mean of draws of shape (points, draws), with any weights that sum to one.

    Under a log link no draw counts for more than ten times their 90% point. Where the predictor is
    known to within about ±1.2, that leaves every draw as it is. Where it is not, as for a new group
    when groups are few, the plain mean can be infinite, and its estimate is then the largest draw.
    """
    shares = np.full(draws.shape[1], 1 / draws.shape[1]) if weights is None else weights
    mean = np.vecdot(draws, shares)
    if link is not LOG:
        return mean
    # The cap binds only if under a tenth of the weight lies within a factor of ten of the top.
    near_top = draws >= draws.max(axis=1, keepdims=True) / _CAP
    rows = np.flatnonzero(np.vecdot(near_top, shares) <= 0.1)
    rows = rows[np.isfinite(mean[rows])]
    if len(rows):
        wide = draws[rows]
        shares = np.broadcast_to(shares, draws.shape)[rows]
        by_weight = None if weights is None else shares
        point = np.quantile(wide, 0.9, axis=1, weights=by_weight, method="inverted_cdf")
        mean[rows] = np.vecdot(np.minimum(wide, _CAP * point[:, None]), shares)
    return mean


def pointwise(draws: Array, prob: float) -> tuple[Array, Array]:
    """Equal-tailed intervals from draws of shape (points, draws)."""
    lower, upper = np.quantile(draws, tails(prob), axis=1)
    return lower, upper


def simultaneous(
    draws: Array, dense: Array, prob: float, link: Link, among: Array | None = None
) -> tuple[Array, Array]:
    """Mean ± c·sd on the link's scale, with c such that the band holds `prob` of the curves.

    It is given at the points of `draws`. `dense` is the same curves on a fine grid, so that their
    largest deviations are not missed. With `among`, only those of the points count towards c.
    """
    pieces = []
    for values in [draws] if dense is draws else [draws, dense]:
        pieces += [values[rows] for rows in row_chunks(*values.shape)]
    means, spreads = zip(
        *((each.mean(axis=1), each.std(axis=1)) for each in map(link.forward, pieces)), strict=True
    )
    counted = (
        np.split(among, np.cumsum(list(map(len, pieces))))
        if among is not None
        else [True] * len(pieces)
    )
    largest, least = np.zeros(draws.shape[1]), 1e-9 * max(map(np.max, spreads))
    for piece, mean, spread, counts in zip(pieces, means, spreads, counted, strict=False):
        moving = (spread > least) & counts
        deviation = np.abs(link.forward(piece[moving]) - mean[moving, None]) / spread[moving, None]
        largest = np.maximum(largest, deviation.max(axis=0, initial=0))
    mean, spread = (np.concatenate(each)[: len(draws)] for each in (means, spreads))
    reach = np.quantile(largest, prob) * spread
    return link.inverse(mean - reach), link.inverse(mean + reach)


def tabulated(function: Callable[[Array], Array], edges: Array) -> Callable[[Array], Array]:
    """A fast stand-in for a function that is smooth between `edges`, good to about nine digits.

    It passes a polynomial of degree 7 through Chebyshev points in each quarter of each interval.
    """
    edges = np.interp(np.arange(4 * len(edges) - 3) / 4, np.arange(len(edges)), edges)
    nodes, widths = (1 - np.cos(np.pi * (np.arange(8) + 0.5) / 8)) / 2, np.diff(edges)
    values = function((edges[:-1, None] + widths[:, None] * nodes).ravel())
    values = values.reshape(len(widths), len(nodes), -1)
    level = values[:, :1]
    powers = np.linalg.solve(np.vander(nodes), values - level)
    powers[:, -1:] += level
    powers /= widths[:, None, None] ** np.arange(len(nodes))[::-1, None]
    return scipy.interpolate.PPoly(powers.transpose(1, 0, 2), edges)

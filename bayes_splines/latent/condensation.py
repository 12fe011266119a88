"""Millions of rows as a few weighted ones that no piecewise cubic in x can tell from them.

Within an interval, least squares for a cubic needs the rows only through Σ w xʲ (j ≤ 6) and
Σ w y xʲ (j ≤ 3). The four-point Gauss rule of the rows' own distribution has those same sums. So
four rows stand for all, and the fit is unchanged: nothing is rounded to a bin.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_splines.inputs.table import Rows, Table
from bayes_splines.support.arrays import Array
from bayes_splines.support.caches import compiled

_NODES = 4
_GUIDE_CELLS = 8192


@dataclass(frozen=True, eq=False)
class Condensed:
    """The stand-in rows, the sum of squares that they leave out, and the true rows' Σ log w."""

    table: Table
    rss: float
    log_weight: float


def condense(rows: Rows, key: str, edges: Array) -> Condensed | None:
    """Condense rows between `edges`. None if the noise is so small that it would cancel away."""
    found = rows.map(lambda table: _condense(table, key, edges))
    parts = [part for part in found if part is not None]
    if len(parts) < len(found):
        return None
    if len(parts) == 1:
        return parts[0]
    columns = zip(*((p.table.values[key], p.table.y, p.table.w) for p in parts), strict=True)
    together = _condense(_table(key, *map(np.concatenate, columns)), key, edges, tolerance=-1)
    assert together is not None
    rss, log_weight = sum(part.rss for part in parts), sum(part.log_weight for part in parts)
    return Condensed(together.table, together.rss + rss, log_weight)


def _condense(table: Table, key: str, edges: Array, tolerance: float = 1e-7) -> Condensed | None:
    middle, half = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    cells = np.linspace(edges[0], edges[-1], _GUIDE_CELLS + 1)
    guide = np.clip(np.searchsorted(edges, cells, "right") - 1, 0, len(half) - 1)
    centre = float(np.median(table.y[:1000]))
    sums = _power_sums(
        table.values[key], table.y, table.weights, centre, edges, guide, middle, 1 / half
    )

    # Golub and Welsch: the nodes are the eigenvalues of "multiply by x" on orthonormal polynomials.
    powers = np.add.outer(np.arange(_NODES), np.arange(_NODES))
    spread, directions = np.linalg.eigh(sums[:, powers])
    informed = spread > 1e-12 * spread[:, -1:]
    orthonormal = directions * (informed / np.sqrt(np.where(informed, spread, 1)))[:, None, :]
    jacobi = orthonormal.mT @ sums[:, powers + 1] @ orthonormal
    # Intervals with fewer than four distinct x have spare directions, parked well outside [-1, 1].
    nodes, rotation = np.linalg.eigh(jacobi + 9.0 * ~informed[:, None] * np.eye(_NODES))
    cardinal = orthonormal @ rotation
    root_weight = np.einsum("ijk,ij->ik", cardinal, sums[:, :_NODES])
    projection = np.einsum("ijk,ij->ik", cardinal, sums[:, 8:12])

    used = (nodes < 4) & (root_weight != 0)
    total = sums[:, 12].sum()
    rss = total - (projection[used] ** 2).sum()
    if rss <= tolerance * total:
        return None
    x = middle[:, None] + half[:, None] * np.clip(nodes, -1, 1)
    y = centre + projection[used] / root_weight[used]
    log_weight = 0.0 if table.weights is None else float(np.log(table.weights).sum())
    return Condensed(_table(key, x[used], y, root_weight[used] ** 2), float(rss), log_weight)


def _table(key: str, x: Array, y: Array, w: Array) -> Table:
    return Table({key: x}, pd.RangeIndex(len(x)), y, w)


@compiled(nogil=True)
def _power_sums(
    x: Array,
    y: Array,
    weights: Array | None,
    centre: float,
    edges: Array,
    guide: Array,
    middle: Array,
    stretch: Array,
) -> Array:
    """By interval: Σwtʲ (j ≤ 7), Σwrtʲ (j ≤ 3) and Σwr², for t in [-1, 1] and r = y − centre."""
    sums = np.zeros((len(middle), 13))
    cells_per_unit = _GUIDE_CELLS / (edges[-1] - edges[0])
    for row in range(len(x)):
        # The guide narrows the search to one interval, or a few where the knots crowd together.
        cell = min(int((x[row] - edges[0]) * cells_per_unit), _GUIDE_CELLS - 1)
        interval, last = guide[cell], guide[cell + 1]
        while interval < last:
            halfway = (interval + last + 1) // 2
            if x[row] >= edges[halfway]:
                interval = halfway
            else:
                last = halfway - 1
        t = (x[row] - middle[interval]) * stretch[interval]
        r = y[row] - centre
        term = 1.0 if weights is None else weights[row]
        sums[interval, 12] += term * r * r
        for power in range(8):
            sums[interval, power] += term
            if power < 4:
                sums[interval, 8 + power] += term * r
            term *= t
    return sums

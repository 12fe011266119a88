"""Where the rows lie in two or three columns together: all that a surface needs to know of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.support.arrays import Array

_MOST_POINTS = 10_000
# As a share of the data's extent: the least distance from every row at which a place is far.
_FAR = 0.05


@dataclass(frozen=True, eq=False)
class Scatter:
    """The distinct `points` and their `counts` or, past 10,000 of them, those of a fine grid."""

    points: Array
    counts: Array

    @classmethod
    def of(cls, rows: Rows, profiles: dict[str, Profile]) -> "Scatter":
        lower, upper = np.array([(each.lower, each.upper) for each in profiles.values()]).T
        cell = (upper - lower) / _MOST_POINTS ** (1 / len(profiles))

        def tally(table: Table) -> pd.Series:
            return pd.DataFrame({key: table.values[key] for key in profiles}).value_counts()

        def tally_cells(table: Table) -> pd.Series:
            points = np.column_stack([table.values[key] for key in profiles])
            return pd.DataFrame(lower + cell * np.round((points - lower) / cell)).value_counts()

        def total(parts: list[pd.Series]) -> pd.Series:
            return pd.concat(parts).groupby(level=list(range(len(profiles)))).sum()

        few = max(each.distinct for each in profiles.values()) <= _MOST_POINTS
        if not few or len(found := total(rows.map(tally))) > _MOST_POINTS:
            found = total(rows.map(tally_cells))
        return cls(found.index.to_frame().to_numpy(float), found.to_numpy(float))


@dataclass(frozen=True, eq=False)
class Reach:
    """Tells the places that are far from some `points`, once each column is divided by its `unit`.

    A column with a `period` wraps round. Others have a period of zero.
    """

    points: Array
    unit: Array
    period: Array

    def far(self, places: Array) -> Array:
        far, known = np.zeros(len(places), dtype=bool), np.isfinite(places).all(axis=1)
        far[known] = self._tree.query(self._scaled(places[known]))[0] > self._distance
        return far

    @cached_property
    def _tree(self) -> Any:
        box = self.period / self.unit
        return scipy.spatial.KDTree(self._scaled(self.points), boxsize=box if box.any() else None)

    @cached_property
    def _distance(self) -> float:
        """Among sparse points it is longer, so that the usual gaps between them are not far."""
        distances = self._tree.query(self._tree.data, min(6, len(self.points)))[0][:, -1]
        gaps = [np.median(np.diff(np.unique(each))) for each in self._tree.data.T]
        return float(max(_FAR, 1.5 * np.median(distances), 0.6 * np.linalg.norm(gaps)))

    def _scaled(self, places: Array) -> Array:
        scaled, box, wraps = places / self.unit, self.period / self.unit, self.period > 0
        scaled[:, wraps] = scaled[:, wraps] % box[wraps] % box[wraps]
        return scaled

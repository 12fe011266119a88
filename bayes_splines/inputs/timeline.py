"""The distinct times of some rows, in order within each series, and where other rows fall."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.support.arrays import Array

# A table is asked for its timeline once for each chunk of the rows that it predicts.
_KNOWN: WeakKeyDictionary[Table, dict[tuple[Column, tuple[Column, ...]], "Timeline"]] = (
    WeakKeyDictionary()
)


class Neighbour(NamedTuple):
    """For each of some rows, a place on a timeline and its distance, which is infinite if none."""

    place: Array
    gap: Array


@dataclass(frozen=True, eq=False)
class Timeline:
    """`moments` are series + i·time, which sort by series and then by time.

    Attributes
    ----------
    rows, places
        The first row at each moment, and each row's moment.
    """

    t: Column
    by: tuple[Column, ...]
    moments: Array
    rows: Array
    places: Array

    @classmethod
    def of(cls, table: Table, t: Column, by: tuple[Column, ...] = ()) -> "Timeline":
        known = _KNOWN.setdefault(table, {})
        if (t, by) not in known:
            found = np.unique(_moments(table, t, by), return_index=True, return_inverse=True)
            known[t, by] = cls(t, by, *found)
        return known[t, by]

    @property
    def replicated(self) -> bool:
        """Whether rows share their time by design, and not just a stray few."""
        return len(self.moments) < 0.95 * len(self.places)

    @property
    def gaps(self) -> Array:
        """The time since the moment before, which is infinite at the start of a series."""
        steps = np.diff(self.moments, prepend=self.moments[:1] - 1)
        return np.where(steps.real == 0, steps.imag, np.inf)

    def around(self, table: Table) -> tuple[Neighbour, Neighbour, Neighbour]:
        """The last moment before each row, the first at or after it, and the first after it."""
        moments, last = _moments(table, self.t, self.by), len(self.moments) - 1

        def neighbour(place: Array) -> Neighbour:
            inside = np.clip(place, 0, last)
            step = self.moments[inside] - moments
            return Neighbour(
                inside, np.where((place == inside) & (step.real == 0), abs(step.imag), np.inf)
            )

        left, right = (np.searchsorted(self.moments, moments, side) for side in ("left", "right"))
        return neighbour(left - 1), neighbour(left), neighbour(right)


def _moments(table: Table, t: Column, by: tuple[Column, ...]) -> Array:
    """A series' number has a digit for each column of `by`, in a base that floats can hold."""
    series = np.zeros(len(table))
    for column in by:
        series = series * 2.0 ** (52 // len(by)) + table.values[column.key]
    return series + 1j * table.values[t.key]

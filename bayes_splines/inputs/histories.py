"""The earlier values of an exposure, which `lag()` needs. They are found by time, never by row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Role, describe
from bayes_splines.inputs.transforms import source_of
from bayes_splines.support.arrays import Array

# A time counts as a whole number of steps away if it is within this share of a step of that. So
# months of unequal length, and days on which the clocks change, are still one step.
_TOLERANCE = 0.2
# The step is the shortest gap that is not a stray: at least this share of the gaps are as short.
_COMMON = 0.1


@dataclass(frozen=True)
class History:
    """The values of a column `x` at 1 to `longest` steps of `time` before each row's own.

    `by` names the columns whose combinations each have their own series. The `step` is in the units
    of the time, or in days, and is zero until it has been measured on the training data.
    """

    x: str
    longest: int
    time: str
    by: tuple[str, ...] = ()
    step: float = 0.0

    @property
    def keys(self) -> list[str]:
        """The key in a table of the value at each lag from 1 on."""
        return [f"lag({self.x}, {lag})" for lag in range(1, self.longest + 1)]

    def measured(self, frame: pd.DataFrame) -> "History":
        """Take the step from the gaps between the successive times of each series."""
        moments = self._moments(frame).dropna().drop_duplicates().sort_values("time")
        gaps = moments.groupby("series")["time"].diff().dropna().to_numpy()
        if not len(gaps):
            raise InputError(f"In lag({self.x}), no series has rows at two times of {self.time!r}.")
        shortest = np.quantile(gaps, _COMMON, method="lower")
        single_steps = gaps[np.abs(gaps - shortest) <= _TOLERANCE * shortest]
        return replace(self, step=float(single_steps.mean()))

    def look_up(self, frame: pd.DataFrame) -> dict[str, Array]:
        """Find each row's earlier values among the frame's rows, by their `keys`. NaN is none."""
        rows = self._moments(frame).assign(x=_encoded(self.x, frame, "number"))
        known = rows.dropna().drop_duplicates().sort_values("time")
        self._refuse_two_values(known, frame)

        placed = rows[["series", "time"]].dropna().sort_values("time")
        earlier = {}
        for lag, key in enumerate(self.keys, 1):
            wanted = placed.assign(time=placed["time"] - lag * self.step)
            found = pd.merge_asof(
                wanted,
                known,
                on="time",
                by="series",
                tolerance=_TOLERANCE * self.step,
                direction="nearest",
            )
            earlier[key] = np.full(len(frame), np.nan)
            earlier[key][placed.index] = found["x"]
        return earlier

    def first_rows(self, frame: pd.DataFrame) -> int:
        """Count the rows that come too early in their series to have a whole history."""
        moments = self._moments(frame)
        elapsed = moments["time"] - moments.groupby("series")["time"].transform("min")
        return int((elapsed < (self.longest - _TOLERANCE) * self.step).sum())

    def _moments(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Each row's `series` and `time` as numbers, by the row's position. NaN is missing."""
        moments = pd.DataFrame({"series": 0.0, "time": _encoded(self.time, frame, "number")})
        if self.by:
            codes = pd.DataFrame({name: _encoded(name, frame, "group") for name in self.by})
            moments["series"] = codes.groupby(list(self.by)).ngroup().astype(float)
        return moments

    def _refuse_two_values(self, known: pd.DataFrame, frame: pd.DataFrame) -> None:
        """Refuse a series in which rows at one time disagree on the exposure."""
        clashing = known[known.duplicated(["series", "time"], keep=False)]
        if not len(clashing):
            return
        first, second, *_ = frame.index[clashing.sort_values(["time", "series"]).index]
        raise InputError(
            f"Rows {first} and {second} have the same {self.time!r} and different values of "
            f"{source_of(self.x)!r}, so its history is ambiguous. If they belong to different "
            "series, such as cities, name that column with by= in lag()."
        )


def looked_up(
    histories: tuple[History, ...], frame: pd.DataFrame
) -> tuple[dict[str, Array], Array]:
    """Find all the earlier values for a frame's rows, and the mask of the rows that have them."""
    earlier: dict[str, Array] = {}
    for history in histories:
        earlier |= history.look_up(frame)
    has_history = np.ones(len(frame), dtype=bool)
    for values in earlier.values():
        has_history &= ~np.isnan(values)
    return earlier, has_history


def _encoded(name: str, frame: pd.DataFrame, role: Role) -> Array:
    """Read a column that may have missing values as floats."""
    series = frame[source_of(name)]
    return describe(name, series.dropna(), role).encode(series)

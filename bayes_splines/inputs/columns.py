"""One column of users' data: what kind it is, and how it becomes floats and comes back."""

import datetime
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, unknown, warn
from bayes_splines.inputs import labels, times
from bayes_splines.inputs.arrow import as_series, dimensions
from bayes_splines.inputs.transforms import Applied, applied, link_of
from bayes_splines.support.arrays import Array
from bayes_splines.support.report import estimate

type Role = Literal["number", "factor", "group", "any"]
type Kind = Literal["number", "time", "duration", "factor", "group"]

# A code that is no level, seen or unseen: the average of the levels, with no random effect.
POPULATION = 0.5
_DAY = pd.Timedelta(days=1)
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_SHORT_TIME = r"\s*\d+:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?\s*$"
_OTHER_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][^\W\d]{3,}\.?[- ]\d{2,4}|\w{3,}\.? \d{1,2}, \d{4}"
)
# Digits with the punctuation of a number: 1,5 or $3.20 or 12% or <0.1.
_FIXED_SPACES = "\u00a0\u202f"  # As characters, since Arrow's patterns have no such escape.
_NUMBER_LIKE = rf"\s*[-−+(<>$€£]*\s*\d[\d.,'\s{_FIXED_SPACES}]*[%)$€£-]?\s*$"


class LabelsError(InputError):
    """The `column` holds only labels, where a term needs numbers."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True)
class Column:
    """How one named column is encoded as floats.

    Times are days since 1970 in UTC and durations are days, so slopes are per day. A factor or
    group is the position of its level; only a group may meet new levels, coded -1, -2, ...
    A name such as log(x) is encoded as that function of x, and is decoded as x again.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    zone: str | None = None

    @property
    def categorical(self) -> bool:
        return self.kind in ("factor", "group")

    @property
    def key(self) -> str:
        """Its name in a `Table`, where one column may stand both as a number and as a factor."""
        return f"{self.kind}({self.name})" if self.categorical else self.name

    @property
    def source(self) -> "Column":
        """The column of the data that it is a function of, or else itself."""
        return Column(self.name.source) if isinstance(self.name, Applied) else self

    @property
    def unit(self) -> str:
        """What slopes along this column are per."""
        return "day" if self.kind in ("time", "duration") else f"unit of {self.name}"

    def encode(self, series: pd.Series, average_unseen: bool = False) -> Array:
        """The values as float64, with NaN where they are missing.

        A factor's unseen level is an error, or with `average_unseen` the average of its levels.
        """
        if self.categorical:
            return self._codes(series, average_unseen)
        if self.kind == "number":
            return applied(self.name, self.source._numbers(series), series.index)
        if series.isna().all():
            return np.full(len(series), np.nan)
        elapsed = self._instants(series) - _EPOCH if self.kind == "time" else self._spans(series)
        return (elapsed / _DAY).to_numpy(np.float64, na_value=np.nan)

    def decode(self, values: Array) -> Any:
        """Encoded values as the user's kind again."""
        if self.categorical:
            return np.array(self.levels, dtype=object)[values.astype(int)]
        if self.kind == "number":
            return link_of(self.name).inverse(values)
        spans = pd.to_timedelta(np.round(np.asarray(values) * 86_400e3), unit="ms")
        return spans if self.kind == "duration" else (_EPOCH + spans).tz_convert(self.zone)

    def indicators(self, codes: Array, levels: Array) -> Array:
        """How much each code (rows) has of each of some levels (columns)."""
        return (codes[:, None] == levels) + (codes[:, None] == POPULATION) / len(self.levels)

    def level_name(self, code: int) -> str:
        return f"{self.name}[{self.levels[code]}]"

    def wall_clock(self, values: Array) -> Array:
        """Encoded times as the zone's clocks show them, which jump when the clocks change."""
        local = self.decode(values)
        return values + ((local.tz_localize(None) - local.tz_convert(None)) / _DAY).to_numpy()

    def positions(self, values: Any) -> Array:
        """Encode values that the user gave as an argument, such as knots or a reference point."""
        series = as_series(values if dimensions(values) else [values]).rename(self.name)
        encoded = applied(self.name, self.source.encode(series))
        if np.isnan(encoded).any():
            raise InputError(f"A value given for {self.name!r} is missing. Leave it out.")
        return encoded

    def span(self, value: Any) -> float:
        """A length along this column, such as a period. For times, a plain number is days."""
        if isinstance(value, Real):
            return float(value)
        if self.kind != "number":
            with suppress(InputError):
                return float(Column(self.name, "duration").positions(value)[0])
        wanted = (
            "a number"
            if self.kind == "number"
            else "a number of days or a fixed duration, such as 365.25 or '24h'"
        )
        raise InputError(f"A length along {self.name!r} must be {wanted}, not {value!r}.")

    def show(self, value: float, resolution: float = 0.0) -> str:
        """One encoded value as short text, with the digits to tell `resolution` apart."""
        if np.isnan(value):
            return "nowhere"
        if self.source != self:
            ends = self.decode(value + np.array([0, resolution]))
            return self.source.show(ends[0], np.ptp(ends))
        if self.kind == "number":
            ratio = abs(value) / resolution if resolution > 0 else 0.0
            digits = int(np.clip(np.log10(max(ratio, 1)) + 2, 3, 15))
            return f"{float(f'{value:.{digits}g}'):.15g}"
        decoded = self.decode(np.array([value]))[0]
        if self.kind == "time" and resolution >= 2:
            return str(decoded.date())
        return str(decoded if self.categorical or resolution < 1e-4 else decoded.as_unit("s"))

    def show_range(self, lower: float, upper: float) -> str:
        return " to ".join(self.show(end, (upper - lower) / 100) for end in (lower, upper))

    def show_interval(self, median: float, lower: float, upper: float) -> str:
        """An estimate and its interval as text, to the precision that the interval warrants."""
        if self.kind == "number" and upper > lower:
            return estimate(*self.decode(np.array([median, lower, upper])))
        centre, start, end = (
            self.show(each, (upper - lower) / 2) for each in (median, lower, upper)
        )
        return f"{centre} ({start} to {end})"

    def _numbers(self, series: pd.Series) -> Array:
        if series.dtype.kind in "Mmc":
            raise InputError(
                f"Column {self.name!r} holds {series.dtype} values where real numbers are needed. "
                "Convert it first."
            )
        if series.dtype.kind not in "biuf":
            parsed = as_floats(series)
            self._refuse_unread(series, parsed, "a number")
            series = parsed
        if series.dtype == np.float64:
            values = series.to_numpy()
        else:
            values = series.to_numpy(np.float64, na_value=np.nan)
        infinite = np.isinf(values)
        if infinite.any():
            raise InputError(
                f"Column {self.name!r} is infinite in row {series.index[infinite.argmax()]}. "
                "Correct that value or mark it as missing."
            )
        return values

    def _instants(self, series: pd.Series) -> pd.Series:
        if series.dtype.kind in "biufm":
            raise InputError(f"Column {self.name!r} held dates in the fit. Give dates here too.")
        if series.dtype.kind == "M":
            aware = np.array([series.dt.tz is not None])
            parsed = pd.to_datetime(series, utc=True)
        else:
            if isinstance(series.dtype, pd.PeriodDtype):
                series = series.dt.to_timestamp()
            text = series.astype(str).str.strip().where(series.notna()).reset_index(drop=True)
            parsed = times.read_dates(text).set_axis(series.index)
            self._refuse_unread(series, parsed, "a date such as 2024-01-31")
            aware = text.dropna().str.contains(times.OFFSET).to_numpy(bool)
        if (aware != (self.zone is not None)).any():
            raise InputError(
                f"Column {self.name!r} mixes times that have a time zone with times that have "
                "none. Give all of them a zone with tz_localize, or none."
            )
        return parsed

    def _spans(self, series: pd.Series) -> pd.Series:
        if series.dtype.kind in "biufM":
            raise InputError(f"Column {self.name!r} held durations in the fit. Give them here too.")
        cells = series
        if series.dtype.kind != "m":
            cells = series.map(lambda cell: str(cell) if isinstance(cell, datetime.time) else cell)
            # pandas would take a number without a unit for nanoseconds.
            text = cells.astype(str)
            cells = cells.mask(pd.to_numeric(text, errors="coerce").notna())
        parsed = pd.to_timedelta(cells, errors="coerce")
        self._refuse_unread(series, parsed, "a duration such as '30min'")
        return parsed

    def _codes(self, series: pd.Series, average_unseen: bool) -> Array:
        found, distinct = labels.distinct(series)
        codes = labels.positions(distinct, self.levels)
        unseen: dict[str, int] = {}
        for position, value in enumerate(distinct):
            if codes[position] is None:
                codes[position] = unseen.setdefault(labels.label(value), -1 - len(unseen))
        if unseen and self.kind == "factor":
            first = next(iter(unseen))
            if not average_unseen:
                raise unknown(f"level of {self.name!r}:", first, self.levels)
            warn(
                f"Column {self.name!r} has levels that the fit did not see, such as {first!r}. "
                "They are predicted as the average of its levels."
            )
            encoded = np.array([*codes, np.nan])[found]
            return np.where(encoded < 0, POPULATION, encoded)
        if unseen and not labels.case_twins(self.levels):
            labels.warn_of_twins(self.name, [*self.levels, *unseen], "rename the new one")
        return np.array([*codes, np.nan])[found]

    def _refuse_unread(self, series: pd.Series, parsed: pd.Series, wanted: str) -> None:
        unread = (parsed.isna() & series.notna()).to_numpy()
        if unread.any():
            row = unread.argmax()
            cell = series.iloc[row]
            fault = (
                f"Column {self.name!r} holds {cell!r} in row {series.index[row]}, which is not "
                f"{wanted}."
            )
            if remedy := _for_spelling(str(cell)):
                raise InputError(f"{fault} {remedy}")
            message = (
                f"{fault} Correct it or mark it as missing. Categories need C({self.name}), or as "
                "a response 0 and 1."
            )
            if parsed.isna().all():
                raise LabelsError(message, self.name)
            raise InputError(message)


def describe(name: str, series: pd.Series, role: Role) -> Column:
    """Decide how to encode a column, from its use in the formula and its complete values."""
    if isinstance(name, Applied):
        return Column(name)
    if role == "factor" or role == "group":
        return Column(name, role, labels.levels_of(series))
    if isinstance(series.dtype, pd.CategoricalDtype) and role == "any":
        return Column(name, "factor", labels.levels_of(series))
    if series.dtype.kind in "biufc":
        return Column(name)
    if series.dtype.kind == "m":
        return Column(name, "duration")
    if series.dtype.kind == "M" or isinstance(series.dtype, pd.PeriodDtype):
        return Column(name, "time", zone=times.zone_of(series))
    if np.isfinite(as_floats(series[:100])).all():
        return Column(name)
    text = pd.Series(series.unique()).astype(str)
    if role == "any" and 2 * len(text) <= len(series) and text.str.match(times.COARSE).any():
        return Column(name, "factor", labels.levels_of(series))
    if times.holds_dates(text, may_be_labels=role == "any"):
        return Column(name, "time", zone=times.zone_of(series))
    if isinstance(series.iloc[0], datetime.timedelta) or text.str.match(times.DURATION).any():
        return Column(name, "duration")
    # Anything that looks like a number or a date makes the column numeric: a stray text cell is
    # then an error, where a factor with hundreds of levels would be a silent misreading.
    measured = (
        isinstance(series.iloc[0], bool | np.bool_)
        or text.str.match(_NUMBER_LIKE).any()
        or text.str.match(_OTHER_DATE).any()
        or text.str.match(_SHORT_TIME).any()
        or np.isfinite(pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)).any()
    )
    return (
        Column(name)
        if role == "number" or measured
        else Column(name, "factor", labels.levels_of(series))
    )


def as_floats(series: pd.Series) -> pd.Series:
    """The cells as numbers, with NaN for any that is not one."""
    if series.dtype == "str":
        with suppress(ValueError):  # Arrow is many times faster, but stops at such a cell.
            return series.astype("float64[pyarrow]").astype(np.float64)
    return pd.to_numeric(series.astype(object), errors="coerce").astype(np.float64)


def _for_spelling(cell: str) -> str | None:
    """The remedy for a cell that looks like a date, a time or a number in another spelling."""
    text = pd.Series([cell])
    if text.str.match(_OTHER_DATE).any():
        return "If it is a date, state its spelling: pd.to_datetime(format=...), or --date-format."
    if text.str.match(_SHORT_TIME).any():
        return "If it is a time, write it as hours:minutes:seconds."
    if "," in cell and text.str.match(_NUMBER_LIKE).any():
        return (
            "State what the comma means: decimal=',' or thousands=',' in pd.read_csv, "
            "or --decimal or --thousands."
        )
    return None

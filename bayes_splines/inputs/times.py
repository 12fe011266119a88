"""Dates, durations and time zones, from the ways in which they are written."""

import datetime
import zoneinfo
from functools import cache

import numpy as np
import pandas as pd

DURATION = r"\s*(?:-?\d+ days?,? \+?)?\d\d?:\d\d:\d\d(?:\.\d+)?\s*$|\s*-?\d+ days?\s*$"
OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
_YEAR_FIRST = r"\d{4}([-/.])\d\d?\1\d\d?(?:[ T]|$)"
_YEAR_LAST = r"\d\d?([-/.])\d\d?\1\d{4}(?: |$)"
_MONTH = r"\d{4}[-/](?:0[1-9]|1[0-2])$"
_MONTH_NAME = (
    r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|january|february|march|april|june|july"
    r"|august|september|october|november|december)\.?"
)
_NAMED = rf"(?:\d\d?[- /]{_MONTH_NAME}|{_MONTH_NAME}(?: \d\d?)?),?[- /]\d{{4}}(?:,? \d\d?:|$)"
# Months and whole days, which name groups as often as they measure time.
COARSE = rf"\s*(?:{_MONTH}|{_MONTH_NAME},?[- /]\d{{4}}\s*$|-?\d+ days?\s*$)"


def holds_dates(text: pd.Series, may_be_labels: bool) -> bool:
    """Whether distinct cells are dates that can be read one way only."""
    text = text.str.strip()
    if text.str.match(_MONTH).all():
        # 2009-10 and 2010-11 are more likely seasons than months.
        seasons = ((text.str[:4].astype(int) + 1) % 100 == text.str[5:].astype(int)).all()
        return not (seasons and may_be_labels)
    if text.str.match(_YEAR_FIRST).any() or text.str.match(_NAMED).any():
        return True
    return _day_and_month_in_order(text) is not None


def read_dates(text: pd.Series) -> pd.Series:
    """Instants in UTC, with NaT for a cell that is no date or could be either of two."""
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    rest = text[dates.isna() & text.notna()]
    if len(rest):
        plain = rest.str.match(_NAMED) | rest.str.match(_YEAR_FIRST)
        # Beside cells that something else has read, perhaps in the other order, none is guessed.
        found = None if dates.notna().any() else _day_and_month_in_order(rest)
        if found is None:
            found = pd.to_datetime(rest.where(plain), format="mixed", utc=True, errors="coerce")
        dates = dates.dt.as_unit("us").mask(dates.isna() & text.notna(), found)
    return dates


def zone_of(times: pd.Series) -> str | None:
    """The name of a zone whose clock shows these times as they stand, or None if they have none."""
    zone = getattr(times.iloc[0], "tzinfo", None)
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if times.dtype.kind == "M" and zone is None:
        return None
    if times.dtype.kind == "M" and isinstance(zone, datetime.timezone):
        return str(datetime.timezone(zone.utcoffset(None)))
    text = pd.Series(times.unique()).astype(str).str.strip()
    text = text[text.str.contains(OFFSET)]
    if not len(text):
        return None
    clock = read_dates(text.str.replace(r" ?(?:Z|[+-]\d\d(?::?\d\d)?)$", "", regex=True))
    both = pd.DataFrame({"utc": read_dates(text), "clock": clock.dt.tz_localize(None)}).dropna()
    return _zone_with(both.sort_values("utc"))


def _day_and_month_in_order(text: pd.Series) -> pd.Series | None:
    """Dates such as 13/01/2024, if just one order of day and month reads every one of them."""
    if not len(text) or not text.str.match(_YEAR_LAST).all():
        return None
    first, second = (text.str.extract(r"(\d+)\D(\d+)")[part].astype(int) for part in (0, 1))
    if (first > 12).any() == (second > 12).any():
        return None
    day_first = bool((first > 12).any())
    return pd.to_datetime(text, format="mixed", dayfirst=day_first, utc=True, errors="coerce")


def _zone_with(times: pd.DataFrame) -> str:
    """A zone whose clocks change when the offsets of these sorted times do, or else UTC."""
    changes = np.flatnonzero(np.diff(times["clock"] - times["utc"].dt.tz_localize(None)))
    telling = times.iloc[np.union1d(changes, changes + 1)[:200]]
    for name in _zones() if len(changes) else []:
        if (telling["utc"].dt.tz_convert(name).dt.tz_localize(None) == telling["clock"]).all():
            return name
    return "UTC"


@cache
def _zones() -> list[str]:
    """Those named for a region, such as CET, come before those named for a city."""
    return sorted(
        zoneinfo.available_timezones() - {"localtime"}, key=lambda name: ("/" in name, name)
    )

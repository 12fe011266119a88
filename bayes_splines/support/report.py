"""A table that prints whole, with a title above it and notes below."""

import functools
import html
import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from bayes_splines.support.arrays import Array


def printable[T](describe: Callable[[T], str]) -> Callable[[T], str]:
    """Decorates a `__repr__`, to escape any character that standard output cannot encode."""

    @functools.wraps(describe)
    def escaped(result: T) -> str:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return describe(result).encode(encoding, "backslashreplace").decode(encoding)

    return escaped


class Report(pd.DataFrame):
    """An ordinary DataFrame, unrounded. Only its display is shortened and annotated.

    `attrs` holds its "title", "opening" lines, "notes", and the "shown" columns with their formats.
    Any "display" is tables of text, which are printed in its place.
    """

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        title: str,
        notes: Sequence[str] = (),
        shown: dict[str, str] | None = None,
        opening: Sequence[str] = (),
    ) -> Self:
        report = cls(table)
        report.attrs = {
            "title": title,
            "notes": list(notes),
            "shown": shown,
            "opening": list(opening),
        }
        return report

    @printable
    def __repr__(self) -> str:
        parts = (
            wrapped([self._title(), *self.attrs.get("opening", [])]),
            *(each.to_string(max_rows=80) for each in self._tables() if not each.empty),
            wrapped(self._notes()),
        )
        return ("\n\n" if "display" in self.attrs else "\n").join(filter(None, parts))

    def _repr_html_(self) -> str:
        opening, notes = (
            "".join(f"<p>{html.escape(line)}</p>" for line in lines)
            for lines in (self.attrs.get("opening", []), self._notes())
        )
        table = "".join(each.to_html(max_rows=80, border=0) for each in self._tables())
        return f"<p><strong>{html.escape(self._title())}</strong></p>{opening}{table}{notes}"

    def _tables(self) -> list[pd.DataFrame]:
        if "display" not in self.attrs:
            return [self._formatted()]
        return [pd.DataFrame(**each) for each in self.attrs["display"] if each["index"]]

    def _title(self) -> str:
        return str(self.attrs.get("title", ""))

    def _notes(self) -> list[str]:
        return list(self.attrs.get("notes", []))

    def _formatted(self) -> pd.DataFrame:
        formats = self.attrs.get("shown") or dict.fromkeys(self.columns, "")
        digits = self._digits()
        cells = {
            name: [
                _cell(value, spec, count) for value, count in zip(self[name], digits, strict=True)
            ]
            for name, spec in formats.items()
            if name in self.columns
        }
        return pd.DataFrame(cells, index=self.index)

    def _digits(self) -> Array:
        """Four significant digits, or for a narrow interval enough to tell its ends apart."""
        if "lower" not in self or "upper" not in self or self["lower"].dtype != float:
            return np.full(len(self), 4)
        narrowness = self["upper"].abs() / (self["upper"] - self["lower"]).clip(lower=1e-300)
        return np.log10(narrowness.fillna(1).clip(100, 1e10)).to_numpy().astype(int) + 2


def estimate(median: float, lower: float, upper: float) -> str:
    """An estimate and its interval, rounded so that the interval's width has two digits.

    Examples
    --------
    >>> estimate(12.951, 12.803, 13.104), estimate(1461267, 312, 7e7)
    ('12.95 (12.80 to 13.10)', '1.5e+06 (310 to 7.0e+07)')
    """
    if not 0 < upper - lower < np.inf:
        return f"{median:.6g}"
    width = min(upper - lower, median) if lower > 0 else upper - lower
    # A scale that is known only to a factor has two digits at each end.
    widths = (median, lower, upper) if 0 < 20 * lower < upper else (width,) * 3
    centre, start, end = map(rounded, (median, lower, upper), widths)
    return f"{centre} ({start} to {end})"


def rounded(value: float, width: float) -> str:
    """To the second digit of the width."""
    last = int(np.floor(np.log10(float(f"{width:.1e}")))) - 1
    value = round(float(value), -last) + 0.0
    if value == 0 and abs(last) > 5:
        return "0"
    if -6 <= last <= 3 or (last < 0 and abs(value) >= 0.01):
        return f"{value:,.{max(-last, 0)}f}" if abs(value) >= 1e4 else f"{value:.{max(-last, 0)}f}"
    return f"{value:.{max(int(np.floor(np.log10(abs(value) or 1))) - last, 0)}e}"


def wrapped(lines: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)


def _cell(value: object, spec: str, digits: int) -> str:
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return str(value.as_unit("s"))
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    return format(value, spec or (",.0f" if 10**digits <= abs(value) < 1e7 else f".{digits}g"))

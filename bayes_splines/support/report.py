"""A table that prints whole, with a title above it and notes below."""

import html
import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_splines.support.arrays import Array


class Report(pd.DataFrame):
    """An ordinary DataFrame, unrounded. Only its display is shortened and annotated.

    `attrs` holds its "title", "opening" lines, "notes", and the "shown" columns with their formats.
    """

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        title: str,
        notes: Sequence[str] = (),
        shown: dict[str, str] | None = None,
        opening: Sequence[str] = (),
    ) -> "Report":
        report = cls(table)
        report.attrs = {
            "title": title,
            "notes": list(notes),
            "shown": shown,
            "opening": list(opening),
        }
        return report

    def __repr__(self) -> str:
        parts = (
            wrapped([self._title(), *self.attrs.get("opening", [])]),
            "" if self.empty else self._formatted().to_string(max_rows=80),
            wrapped(self._notes()),
        )
        return "\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        opening, notes = (
            "".join(f"<p>{html.escape(line)}</p>" for line in lines)
            for lines in (self.attrs.get("opening", []), self._notes())
        )
        table = self._formatted().to_html(max_rows=80, border=0)
        return f"<p><strong>{html.escape(self._title())}</strong></p>{opening}{table}{notes}"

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

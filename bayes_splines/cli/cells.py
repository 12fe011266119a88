"""A file's cells as values: the steps from text to a table, with blank rows, dates and totals."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_splines.cli import missing, numbers
from bayes_splines.cli.headings import without_headings
from bayes_splines.cli.source import Source, Use, all_match, text_cells, with_cells
from bayes_splines.cli.statistical import with_value_labels
from bayes_splines.errors import InputError, warn
from bayes_splines.inputs.columns import as_floats
from bayes_splines.inputs.schema import match_names

_TOTAL = r"(?i:(?:grand )?totals?):?|Sum:?|SUM:?"


@dataclass(frozen=True)
class Spelling:
    """What a file does not say about its numbers, dates and missing values, and the user must."""

    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.thousands == (self.decimal or "."):
            raise InputError(
                "--thousands and --decimal must differ. The decimal mark is '.' by default."
            )


def values(source: Source, uses: Mapping[str, Use], spelling: Spelling) -> pd.DataFrame:
    """The wanted columns, with numbers as Python writes them and dates in the format parsed."""
    required = [name for name, use in uses.items() if not use.optional]
    optional = [name for name, use in uses.items() if use.optional]
    headers = match_names(list(source.cells), required, optional)
    cells = _without_blank_rows(source.cells)
    if not source.typed:
        cells = without_headings(cells, spelling.missing)
    source = replace(source, cells=cells)
    columns = {
        header: _column(cells[header], uses[name], source, spelling)
        for name, header in headers.items()
    }
    table = pd.DataFrame(columns, cells.index)
    _refuse_totals(cells, table)
    return table


def _column(column: pd.Series, use: Use, source: Source, spelling: Spelling) -> pd.Series:
    names = source.value_labels.get(str(column.name))
    if spelling.date_format and use.may_be_dates and column.dtype.kind in "Oi":
        column = _dates(column, spelling.date_format)
    column = missing.without_marks(column, use, source, spelling.missing)
    column = with_cells(column, _from_text(text_cells(column), use, source, spelling))
    column = missing.without_numeric_codes(column, spelling.missing)
    if names:
        column = column.mask(column.map(names).isin(spelling.missing))
        column = with_value_labels(column, names, use)
    return column


def _from_text(text: pd.Series, use: Use, source: Source, spelling: Spelling) -> pd.Series:
    if all_match(text, "(?i)true|false"):
        return text.str.lower() == "true"
    if not text.isin(use.levels).any():
        text = numbers.with_ascii_digits(text)
    if not use.categorical:
        text = numbers.with_leading_minus(text)
    if spelling.decimal or spelling.thousands:
        return numbers.as_stated(text, spelling.decimal or ".", spelling.thousands or "")
    return numbers.as_evident(text, use, source)


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    blank = cells.index
    for _, column in cells.items():
        text = text_cells(column.loc[blank])
        blank = text.index[(text == "").to_numpy()]
        if blank.empty:
            return cells
    if len(cells.columns) == 1 and len(gaps := blank[blank < cells.index.difference(blank).max()]):
        warn(f"Row {gaps[0]} is blank. In a file of one column, that is a missing value.")
        blank = blank.difference(gaps)
    return cells.drop(blank) if len(blank) else cells


def _dates(column: pd.Series, date_format: str) -> pd.Series:
    text = column.astype(str).str.strip()
    dates = pd.to_datetime(text, format=date_format, errors="coerce", utc="%z" in date_format)
    if (digits := text.str.isdigit()).any():
        # Under %Y%m%d, some numbers in any column would pass for dates.
        dates = dates.where(~digits | (dates.dt.strftime(date_format) == text))
        if dates[digits].notna().mean() < 0.9:
            return column
    if "%z" in date_format:  # Each keeps its own offset, from which its zone is found.
        dates = text[dates.notna()].map(lambda cell: pd.to_datetime(cell, format=date_format))
    return column.astype(object).mask(dates.reindex(column.index).notna(), dates.astype(object))


def _refuse_totals(cells: pd.DataFrame, table: pd.DataFrame) -> None:
    """The last row is one of totals if it alone says so, or if its numbers add up those above."""
    if len(table) < 3:
        return
    named = any(
        re.fullmatch(_TOTAL, str(column.iloc[-1]).strip())
        and (column == column.iloc[-1]).sum() == 1
        for _, column in cells.items()
    )
    last = {name: pd.to_numeric(str(table[name].iloc[-1]), errors="coerce") for name in table}
    sums = [_adds_up(table[name][:-1], total) for name, total in last.items() if np.isfinite(total)]
    # In a short table, one column may add up by chance.
    if named or (len(table) > 6 and sum(sums) > 1) or (len(table) > 20 and sums == [True]):
        raise InputError(
            f"Row {table.index[-1]} holds the totals of the rows above it, and is no observation. "
            "Remove it."
        )


def _adds_up(above: pd.Series, total: float) -> bool:
    parts = as_floats(above)
    return bool(abs(parts.sum() - total) <= 1e-4 * abs(total) and abs(total) > parts.abs().max())

"""A file's cells as values: blanks, missing marks, totals, and how numbers and dates are spelt."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, warn
from bayes_splines.inputs.columns import as_floats

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_TOTAL = r"(?i:(?:grand )?totals?):?|Sum:?|SUM:?"


@dataclass(frozen=True)
class Spelling:
    """What a file does not say about its numbers and dates, and the user must."""

    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        if self.thousands == (self.decimal or "."):
            raise InputError(
                "--thousands and --decimal must differ. The decimal mark is '.' by default."
            )


def values(
    cells: pd.DataFrame, wanted: list[str], may_be_dates: Collection[str], spelling: Spelling
) -> pd.DataFrame:
    """The wanted columns, with numbers as Python writes them and dates in the format parsed."""
    blank = _blank_rows(cells)
    if len(cells.columns) == 1 and len(gaps := blank[blank < cells.index.difference(blank).max()]):
        warn(f"Row {gaps[0]} is blank. In a file of one column, that is a missing value.")
        blank = blank.difference(gaps)
    cells = cells.drop(blank) if len(blank) else cells
    columns = {}
    for name in wanted:
        column = cells[name]
        if spelling.date_format and name in may_be_dates and column.dtype.kind in "Oi":
            column = _dates(column, spelling.date_format)
        columns[name] = _numbers(column, spelling) if _is_text(column) else column
    table = pd.DataFrame(columns, cells.index)
    _refuse_totals(cells, table)
    return table


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)


def _blank_rows(cells: pd.DataFrame) -> pd.Index:
    for position in range(len(cells.columns)):
        text = _text(cells.iloc[:, position])
        cells = cells.loc[text.index[(text == "").to_numpy()]]
    return cells.index


def _text(column: pd.Series) -> pd.Series:
    """The cells that are text. A workbook's numbers and dates are values already."""
    if not _is_text(column):
        column = column[:0]
    elif column.dtype == object:
        column = column[[isinstance(cell, str) for cell in column]]
    return column.astype(str).str.strip()


def _all_match(text: pd.Series, pattern: str) -> bool:
    """The first few cells nearly always settle it."""
    return not text.empty and all(part.str.fullmatch(pattern).all() for part in (text[:99], text))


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


def _numbers(column: pd.Series, spelling: Spelling) -> pd.Series:
    written = _text(column)
    text = written[~missing] if (missing := written.isin(MISSING)).any() else written
    if text.str.startswith("−").any():
        text = text.str.replace(r"^−([\d.,])", r"-\1", regex=True)
    if _all_match(text, "(?i)true|false"):
        column, text = column.astype(object), text.str.lower() == "true"
    elif spelling.decimal is None and spelling.thousands is None:
        _refuse_ambiguous(text)
    else:
        text = _with_points(text, spelling.decimal or ".", spelling.thousands or "")
    if len(written) == len(column):
        return text.reindex(column.index)
    return column.mask(column.index.isin(written.index), text.astype(object))


def _with_points(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    mark = "[ \u00a0\u202f]" if thousands.isspace() else re.escape(thousands)
    whole = rf"(?:\d*|\d{{1,3}}(?:{mark}\d{{3}})+)" if mark else r"\d*"
    number = text.str.fullmatch(rf"[-+]?{whole}(?:{re.escape(decimal)}\d*)?(?:[eE][-+]?\d+)?")
    if len(stray := text[~number & text.str.fullmatch(r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?")]):
        raise InputError(
            f"Column {text.name!r} holds {stray.iloc[0]!r} in row {stray.index[0]}, but the "
            f"decimal mark is {decimal!r}. If the point groups thousands, add --thousands '.'."
        )
    plain = text.str.replace(mark, "", regex=True) if mark else text
    return text.mask(number, plain.str.replace(decimal, "."))


def _refuse_ambiguous(text: pd.Series) -> None:
    """Whole numbers beside ones like 1.234 are how some spreadsheets write 987 and 1234."""
    grouped, small = r"-?[1-9]\d{0,2}\.\d{3}", r"-?\d{1,3}"
    if _all_match(text, f"{grouped}|{small}"):
        unclear = text[text.str.fullmatch(grouped)]
        if 0 < len(unclear) < len(text):
            raise InputError(
                f"Column {text.name!r} holds {unclear.iloc[0]!r} in row {unclear.index[0]} among "
                "whole numbers, so its point may group thousands. State which it does: "
                "--decimal '.', or --decimal ',' --thousands '.'."
            )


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
    numbers = as_floats(above)
    return bool(
        abs(numbers.sum() - total) <= 1e-4 * abs(total) and abs(total) > numbers.abs().max()
    )

"""Reading users' files. CleverCSV finds a text file's dialect; the input layer reads its cells."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from bayes_splines.errors import InputError

EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


@dataclass(frozen=True)
class Spelling:
    """What a file does not say about itself, and the user must."""

    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    skip: int | None = None


def read_file(path: Path, spelling: Spelling) -> pd.DataFrame:
    """A CSV, TSV, Excel or Parquet file's cells, with rows numbered as a spreadsheet shows them.

    Cells of a text file stay text, so that nothing is guessed about numbers, dates or labels.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET:
            frame = pd.read_parquet(path.resolve())
            frame = frame.reset_index(drop=not any(frame.index.names))
            return frame.set_axis(frame.index + 1)
        cells = _sheet(path, spelling) if suffix in EXCEL else _text(path, spelling)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {spelling.encoding} text. Name its encoding, as in --encoding cp1252 "
            "or --encoding utf-16. If it is compressed, unpack it first."
        ) from None
    except Exception as error:  # Each reader has its own family of errors.
        raise InputError(f"Cannot read {path} as a table: {error}") from error
    return _with_header(cells.set_axis(cells.index + 1).iloc[spelling.skip or 0 :])


def respelt(frame: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    """The frame with the numbers and dates in its text columns rewritten as the spelling says."""

    def column(cells: pd.Series) -> pd.Series:
        textual = cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.CategoricalDtype)
        return _respelt(cells, spelling) if textual else cells

    return pd.DataFrame({name: column(frame[name]) for name in frame}, frame.index)


def _text(path: Path, spelling: Spelling) -> pd.DataFrame:
    """The cells, with NaN where a row ends early."""
    import clevercsv

    text = path.read_text(spelling.encoding).removeprefix("\ufeff")
    sample = "\n".join(text.split("\n", 200 + (spelling.skip or 0))[spelling.skip : -1]) or text
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t| "))
    separator = (dialect and dialect.delimiter) or "\x1f"
    rows = list(
        csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    )
    return pd.DataFrame(dict(enumerate(zip_longest(*rows))), dtype=object)


def _sheet(path: Path, spelling: Spelling) -> pd.DataFrame:
    with pd.ExcelFile(path.resolve(), engine="calamine") as book:
        if spelling.sheet is None and len(book.sheet_names) > 1:
            raise InputError(f"{path} has the sheets {book.sheet_names}. Choose one with --sheet.")
        return book.parse(
            spelling.sheet or 0,
            header=None,
            keep_default_na=False,
            dtype=object,
        )


def _with_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, and take the first with more than a title in it as the header."""
    cells = cells.map(lambda cell: cell.strip() if isinstance(cell, str) else cell).astype(object)
    filled = cells.notna() & (cells != "")
    counts = filled.sum(axis="columns")
    if not counts.any():
        raise InputError("The file is empty.")
    header = (counts >= min(2, counts[counts > 0].median())).idxmax()
    named = cells.loc[header].notna()
    # A blank line in a file of one column is a missing value, and must keep its place.
    body = cells[(cells.index > header) & ((counts > 0) | (named.sum() == 1))]
    short = body.loc[:, named & filled.loc[header]].isna().any(axis="columns") & (counts > 0)
    if len(ragged := body.index[(short | filled.loc[:, ~named].any(axis="columns"))[body.index]]):
        raise InputError(
            f"Row {ragged[0]} differs in its number of cells from the header in row {header}. "
            "Mend or remove it or, if the header is further down, give --skip."
        )
    body = body.loc[:, named]
    return body.mask(body.isin(MISSING)).set_axis(
        list(map(str, cells.loc[header, named])), axis="columns"
    )


def _respelt(cells: pd.Series, spelling: Spelling) -> pd.Series:
    if spelling.date_format is not None:
        zoned = "%z" in spelling.date_format
        dates = pd.to_datetime(cells, format=spelling.date_format, errors="coerce", utc=zoned)
        if dates.notna().any():
            return dates.astype(object).where(dates.notna(), cells)
    written = cells.map(lambda cell: isinstance(cell, str))
    text = cells[written].astype(str).str.replace(r"^−(?=[\d.,])", "-", regex=True)
    cells = cells.mask(written, text)
    if text.str.lower().isin(["true", "false"]).all() and written.any():
        return cells.astype(object).mask(written, text.str.lower() == "true")
    decimal, thousands = spelling.decimal or ".", spelling.thousands
    if spelling.decimal is None and thousands is None:
        _refuse_ambiguous(text)
        return cells
    whole = r"\d*" if thousands is None else rf"(?:\d*|\d{{1,3}}(?:{re.escape(thousands)}\d{{3}})+)"
    number = text.str.fullmatch(rf"[-+]?{whole}(?:{re.escape(decimal)}\d*)?(?:[eE][-+]?\d+)?")
    if len(stray := text[~number & pd.to_numeric(text, errors="coerce").notna()]):
        raise InputError(
            f"Column {cells.name!r} holds {stray.iloc[0]!r} in row {stray.index[0]}, but the "
            f"decimal mark is {decimal!r}. If the point groups thousands, add --thousands '.'."
        )
    plain = text[number].str.replace(thousands or "", "").str.replace(decimal, ".")
    return cells.astype(object).mask(cells.index.isin(plain.index), plain)


def _refuse_ambiguous(text: pd.Series) -> None:
    """Whole numbers beside ones like 1.234 are how some spreadsheets write 987 and 1234."""
    grouped, small = text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}"), text.str.fullmatch(r"-?\d{1,3}")
    if grouped.any() and small.any() and (grouped | small).all():
        raise InputError(
            f"Column {text.name!r} holds {text[grouped].iloc[0]!r} in row {text[grouped].index[0]} "
            "among whole numbers, so its point may group thousands. State which it does: "
            "--decimal '.', or --decimal ',' --thousands '.'."
        )

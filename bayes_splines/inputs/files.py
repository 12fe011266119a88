"""Reading users' files. DuckDB finds a text file's layout; the input layer reads its cells."""

import glob
import re
from dataclasses import dataclass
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
    """A CSV, TSV, Excel or Parquet file's cells, with rows numbered from 1 below the header.

    Cells of a text file stay text, so that nothing is guessed about numbers, dates or labels.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET:
            frame = pd.read_parquet(path.resolve())
            frame = frame.reset_index(drop=not any(frame.index.names))
        else:
            frame = _with_header(
                _sheet(path, spelling) if suffix in EXCEL else _text(path, spelling)
            )
    except InputError:
        raise
    except Exception as error:  # Each reader has its own family of errors.
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        cause = next(
            (line for line in lines if re.search("Expected Number|unicode", line)), lines[0]
        )
        raise InputError(
            f"Cannot read {path}: {cause.rstrip('.')}. It must be a CSV, TSV, Excel or Parquet "
            "table; see --encoding, --skip and --sheet."
        ) from error
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def respelt(frame: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    """The frame with the numbers and dates in its text columns rewritten as the spelling says."""

    def column(cells: pd.Series) -> pd.Series:
        textual = cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.CategoricalDtype)
        return _respelt(cells, spelling) if textual else cells

    return pd.DataFrame({name: column(frame[name]) for name in frame}, frame.index)


def _text(path: Path, spelling: Spelling) -> pd.DataFrame:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    skip = {} if spelling.skip is None else {"skiprows": spelling.skip}
    with duckdb.connect(config=offline) as connection:  # type: ignore[arg-type]
        return connection.read_csv(
            glob.escape(str(path.resolve())),
            header=False,
            all_varchar=True,
            comment="",
            hive_partitioning=False,
            encoding=spelling.encoding,
            **skip,  # type: ignore[arg-type]
        ).df()


def _sheet(path: Path, spelling: Spelling) -> pd.DataFrame:
    with pd.ExcelFile(path.resolve(), engine="calamine") as book:
        if spelling.sheet is None and len(book.sheet_names) > 1:
            raise InputError(f"{path} has the sheets {book.sheet_names}. Choose one with --sheet.")
        return book.parse(
            spelling.sheet or 0,
            header=None,
            skiprows=spelling.skip,
            keep_default_na=False,
            dtype=object,
        )


def _with_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, and take the first with more than a title in it as the header."""
    cells = cells.apply(
        lambda column: column.map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
    )
    filled = (cells.notna() & (cells != "")).sum(axis="columns")
    cells, filled = cells[filled > 0], filled[filled > 0]
    if cells.empty:
        raise InputError("The file is empty.")
    header = int((filled >= min(2, filled.max())).argmax())
    body = cells.iloc[header + 1 :]
    return body.mask(body.isin(MISSING)).set_axis(
        list(map(str, cells.iloc[header])), axis="columns"
    )


def _respelt(cells: pd.Series, spelling: Spelling) -> pd.Series:
    if spelling.date_format is not None:
        zoned = "%z" in spelling.date_format
        dates = pd.to_datetime(cells, format=spelling.date_format, errors="coerce", utc=zoned)
        if dates.notna().any():
            return dates.astype(object).where(dates.notna(), cells)
    written = cells.map(lambda cell: isinstance(cell, str))
    text = cells[written].astype(str)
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
            f"Column {cells.name!r} holds {stray.iloc[0]!r} in row {stray.index[0]}, but the decimal "
            f"mark is {decimal!r}. If the point groups thousands, add --thousands '.'."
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

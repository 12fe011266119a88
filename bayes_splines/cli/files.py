"""Finding the table in a user's file: under the row that names the wanted columns."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import pandas as pd

from bayes_splines.cli import delimited
from bayes_splines.errors import InputError, unknown
from bayes_splines.inputs.labels import tidy

EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
HEADER_WITHIN = 200


@dataclass(frozen=True)
class Layout:
    """Where a file's table lies, for when the user must say."""

    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    skip: int = 0


def read_file(path: Path, names: Sequence[str], layout: Layout) -> pd.DataFrame:
    """The cells under these names and their neighbours, in rows numbered as in a spreadsheet."""
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
            frame = pd.read_parquet(path.resolve())
            frame = frame.reset_index(drop=not any(frame.index.names))
            return frame.set_axis(frame.index + 1)
        read = _workbook if path.suffix.lower() in EXCEL else _text
        return read(path, set(map(tidy, names)), layout)
    except InputError:
        raise
    except UnicodeError:
        cause = f"is not {layout.encoding} text. Name its encoding, as in --encoding cp1252."
        raise InputError(f"{path} {cause}") from None
    except Exception as error:  # Each reader has its own family of errors.
        raise InputError(f"Cannot read {path} as a table: {error}") from error


def _workbook(path: Path, names: set[str], layout: Layout) -> pd.DataFrame:
    wanted = layout.sheet and [layout.sheet]
    sheets = pd.read_excel(
        path.resolve(), wanted, header=None, keep_default_na=False, dtype=object, engine="calamine"
    )
    tables, seen = {}, list[list[str]]()
    for name, sheet in sheets.items():
        top = sheet[layout.skip :][:HEADER_WITHIN]
        rows = {row: _spelt_as(names, list(map(tidy, cells))) for row, cells in top.iterrows()}
        seen += rows.values()
        if headers := [row for row in rows if names <= set(rows[row])]:
            row = min(headers, key=lambda row: delimited.could_be_title(rows[row]))
            table = sheet.set_axis(sheet.index + 1).set_axis(rows[row], axis="columns")
            tables[name] = table.iloc[row + 1 :]
    if len(tables) > 1:
        raise InputError(f"{path} has the sheets {list(tables)}. Choose one with --sheet.")
    if not tables:
        raise _no_header(seen, names)
    return tables.popitem()[1]


def _text(path: Path, names: set[str], layout: Layout) -> pd.DataFrame:
    import pyarrow
    import webencodings

    with pyarrow.input_stream(path, compression="detect") as stream:
        encoding = webencodings.Encoding(layout.encoding, codecs.lookup(layout.encoding))
        text = webencodings.decode(stream.read(), encoding, errors="strict")[0]
    lines = list(islice(delimited.ROW.finditer(text), layout.skip + HEADER_WITHIN))
    top = {row: line[1] for row, line in enumerate(lines, 1) if row > layout.skip}
    found, faults = sorted(delimited.headers(top, layout.separator)), []
    headers = [header._replace(names=_spelt_as(names, header.names)) for header in found]
    for header in headers:
        if names <= set(header.names):
            try:
                return delimited.rows(text[lines[header.row - 1].end() :], header)
            except InputError as fault:
                faults.append(fault)
    raise faults[0] if faults else _no_header([header.names for header in headers], names)


def _spelt_as(names: set[str], header: list[str]) -> list[str]:
    """The header, with the wanted spelling of each name that it has only in other capitals."""
    wanted = {name.casefold(): name for name in names - set(header)}
    return [cell if cell in names else wanted.get(cell.casefold(), cell) for cell in header]


def _no_header(rows: list[list[str]], names: set[str]) -> InputError:
    if not any(map(any, rows)):
        return InputError("The file is empty.")

    def likeness(row: list[str]) -> int:
        return sum((name in row) + bool(get_close_matches(name, row)) for name in names)

    nearest = max(filter(any, rows), key=likeness)
    error = unknown("column", min(names - set(nearest)), filter(None, nearest))
    return InputError(f"{error} If that is not the header, give --separator or --skip.")

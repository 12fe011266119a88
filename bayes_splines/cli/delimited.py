"""Delimited text: where its header could be, and its rows as Arrow reads them.

The header is the line that names the wanted columns, and the separator is the one under which it
does. So titles, comments and files of one column need no guesswork. Lines end in a line feed alone.
"""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bayes_splines.cli.missing import QUOTED
from bayes_splines.errors import InputError
from bayes_splines.inputs.labels import tidy

# The last two are for aligned columns: wide gaps, which leave a cell its own spaces, and any gaps.
SEPARATORS = (",", ";", "\t", "|", "  ", " ")
# A row ends with its line, unless a quoted cell holds the line break.
ROW = re.compile(r'((?:(?<![^,;\t|\n])"(?:[^"]|"")*+"|[^\n])*+)(?:\n|$)')


class Header(NamedTuple):
    """One reading of a line as the header. Of two, the likelier sorts first."""

    unlikely: tuple[bool, bool, bool, int]
    row: int
    separator: str
    names: list[str]
    row_names: bool


def headers(lines: dict[int, str], given: str | None) -> Iterator[Header]:
    """Each reading of these lines, which are keyed by their row."""
    filled = [(row, " ".join(line.splitlines())) for row, line in lines.items() if line.strip()]
    for rank, separator in enumerate([given] if given else SEPARATORS):
        for (row, line), (_, below) in zip(filled, [*filled[1:], (0, "")], strict=False):
            names, first = _cells(line.removeprefix("# "), separator), _cells(below, separator)
            # R gives its row names no header. They are quoted, end at a tab, or count from 1.
            counted = separator == " " and len(names) > 1 and first[:1] == ["1"]
            from_r = below.startswith('"') or separator == "\t" or counted
            row_names = from_r and len(first) == len(names) + 1 and first[-1] != ""
            unlikely = line.startswith("#"), could_be_title(names), not row_names, rank
            yield Header(unlikely, row, separator, [""] * row_names + names, row_names)


def could_be_title(cells: list[str]) -> bool:
    return sum(map(bool, cells)) == 1


def rows(text: str, header: Header) -> pd.DataFrame:
    """The text below a header as cells, which stay text."""
    import pyarrow.csv

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        cells = _cells(row.text, separator)
        if any(cells[width:]) or (any(cells) and any(header.names[len(cells) :])):
            return "error"
        uneven[header.row + row.number] = (cells + [""] * width)[:width]
        return "skip"

    text, separator = _without_padding(text, header.separator)
    text = _keeping_quotes_of_marks(text, separator)
    width, uneven = len(header.names), dict[int, list[str]]()
    columns = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(text.encode() or b"\n"),
            pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pyarrow.string())),
        ).to_pandas()
    except pyarrow.ArrowInvalid as error:
        _require_closed_quotes(text, separator, header.row)
        if not (ragged := re.search(r"Row #(\d+)", str(error))):
            raise
        raise _ragged(header.row + int(ragged[1]), header) from None
    numbers = pd.RangeIndex(len(table) + len(uneven)) + header.row + 1
    table.index = numbers.difference(list(uneven))
    if '"' in text and text.count("\n") >= len(numbers) + text.endswith("\n"):
        _require_closed_quotes(text, separator, header.row)
    if uneven:  # These are blank, or differ only in the separators at their ends.
        table = pd.concat(
            [table, pd.DataFrame(uneven.values(), list(uneven), columns)]
        ).sort_index()
    # R writes NA in an empty cell. So these are not its row names, but a row with a cell too many.
    if header.row_names and ((table.iloc[:, -1] == "") & (table.iloc[:, 0] != "")).any():
        raise _ragged(header.row + 1, header)
    return table.set_axis(header.names, axis="columns")[: len(table) if text else 0]


def quotes_text(header: str, body: str, separator: str) -> bool:
    """Whether a file quotes every name in its header, and text in its rows, as R does."""
    between = rf"\s*{re.escape(separator.strip(' '))}\s*"
    return bool(re.fullmatch(rf'"[^"]*"(?:{between}"[^"]*")*', header.strip())) and '"' in body


def _keeping_quotes_of_marks(text: str, separator: str) -> str:
    """The text, in which a cell "NA" is escaped so that it can still be told from a bare NA."""
    present = [mark for mark in QUOTED if mark in text] if '"' in text else []
    if not present:
        return text
    inside_a_cell = f"[^{re.escape(separator)}\n]"
    cell = rf"(?<!{inside_a_cell})(?:{'|'.join(present)})(?= *(?!{inside_a_cell}))"
    return re.sub(cell, r'""\g<0>""', text)


def _ragged(row: int, header: Header) -> InputError:
    return InputError(
        f"Row {row} differs in its number of cells from the header in row {header.row}. "
        "Mend or remove it, or give --separator."
    )


def _require_closed_quotes(text: str, separator: str, row: int) -> None:
    """Arrow would take the rows after a stray quotation mark for one cell of several lines."""
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True):
            row += 1
    except csv.Error:
        raise InputError(f"A quotation mark in row {row + 1} is never closed.") from None


def _cells(line: str, separator: str) -> list[str]:
    line, separator = _without_padding(line, separator)
    return list(map(tidy, next(csv.reader([line], delimiter=separator))))


def _without_padding(text: str, separator: str) -> tuple[str, str]:
    """The text with one character between its cells, and that character."""
    gap = re.escape(separator) + " +"
    if not separator.strip(" "):
        gap, separator = rf"[ \t]{{{len(separator)},}}|\t", "\t"
        text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
    elif '"' not in text or f'{separator} "' not in text:
        return text, separator
    return re.sub(rf'("[^"]*")|{gap}', lambda found: found[1] or separator, text), separator

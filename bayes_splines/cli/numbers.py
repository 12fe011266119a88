"""Numbers as files write them: with a decimal point or comma, and with thousands grouped.

Most cells have one reading: 0,763 and 1.234,5 have a decimal comma, and 1,234.5 has a point. Those
like 1,234 and 1.234 have two, and the rest of their column or of the file must settle which.
"""

import re

import pandas as pd

from bayes_splines.cli.missing import MARKS
from bayes_splines.cli.source import Source, Use, all_match, text_cells
from bayes_splines.errors import InputError

_SPACE = "[ \u00a0\u202f]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_NUMERAL = rf"[-+]?[.,]?\d(?:[\d.,'’]|{_SPACE})*{_EXPONENT}"
# What may group thousands, for each decimal mark.
_GROUPING = {".": (",", _SPACE, "['’]"), ",": (r"\.", _SPACE, "['’]")}
_TO_ASCII = str.maketrans("−－＋．０１２３４５６７８９", "--+.0123456789")
_ROWS_CONSULTED = 1000


def with_ascii_digits(text: pd.Series) -> pd.Series:
    """Cells with typographic minus signs and full-width digits as Python writes them."""
    typeset = text[text.str.contains("[−－＋．０-９]")]
    if typeset.empty:
        return text
    plain = typeset.str.translate(_TO_ASCII)
    return text.mask(text.index.isin(plain.index[plain.str.fullmatch(_NUMERAL)]), plain)


def with_leading_minus(text: pd.Series) -> pd.Series:
    """Cells with a ledger's 12.50- as -12.50. A whole number such as 65- may be an open range."""
    if not text.str.endswith("-").any():
        return text
    return text.str.replace(r"^(\d[\d.,]*[.,]\d+)-$", r"-\1", regex=True)


def as_stated(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    """Cells with their numbers as Python writes them, given the marks that the user named."""
    mark = _SPACE if thousands.isspace() else re.escape(thousands)
    grouping = (mark,) if mark else ()
    number = text.str.fullmatch(_number(decimal, grouping))
    if len(stray := text[~number & text.str.fullmatch(rf"[-+]?\d*\.\d+{_EXPONENT}")]):
        raise InputError(
            f"Column {text.name!r} holds {stray.iloc[0]!r} in row {stray.index[0]}, but the "
            f"decimal mark is {decimal!r}. If the point groups thousands, add --thousands '.'."
        )
    return text.mask(number, _plain(text, decimal, grouping))


def as_evident(text: pd.Series, use: Use, source: Source) -> pd.Series:
    """Cells with their numbers as Python writes them, if they have just one reading."""
    if all_match(text, _number(".", ())) and not all_match(text, _number(",", _GROUPING[","])):
        return text  # The usual column, which needs no change.
    numeral = text.str.fullmatch(_NUMERAL)
    numerals = text[numeral]
    decimal = _decimal_mark(numerals, source)
    if use.categorical:
        # A label keeps its spelling, except that the group 1,5 is the group 1.5 of other files.
        if decimal != "," or not numeral.all() or text.isin(use.levels).any():
            return text
    elif decimal is None:
        _refuse_unclear_point(numerals)
    if decimal is None:  # The model names the first cell that is no number, and the remedy.
        return text
    return text.mask(numeral, _plain(numerals, decimal, _GROUPING[decimal]))


def _decimal_mark(numerals: pd.Series, source: Source) -> str | None:
    """The decimal mark of a column's numerals, or None if they have two readings or none."""
    possible = _possible_marks(numerals)
    if len(possible) < 2:
        return next(iter(possible), None)
    punctuated = numerals.str.contains("[.,]")
    if not punctuated.any():
        return "."
    written = "," if numerals.str.contains(",").any() else "."
    shown = _marks_shown(source.cells[:_ROWS_CONSULTED])
    # Programs separate cells with semicolons where the comma is the decimal mark.
    implied = {";": {","}, ",": {"."}}.get(source.separator or "", set())
    if shown and shown | implied == {"."}:
        return "."
    if shown | implied == {","} and shown:
        # Python reads 1.234 as it stands, so other columns alone never make it 1234.
        return "," if written == "," else None
    # Thousands come with smaller whole numbers, as 987 with 1.234. Decimals seldom do.
    if punctuated.all() and (written == "." or shown | implied == {","}):
        return written
    return None


def _possible_marks(numerals: pd.Series) -> list[str]:
    """The decimal marks with which every one of these is a number."""
    return [mark for mark in ".," if all_match(numerals, _number(mark, _GROUPING[mark]))]


def _marks_shown(cells: pd.DataFrame) -> set[str]:
    """The decimal marks of those columns of numbers that have one reading."""
    shown = set()
    for _, column in cells.items():
        text = text_cells(column)
        possible = _possible_marks(text[~text.isin(MARKS)])
        if len(possible) == 1:
            shown.add(possible[0])
    return shown


def _number(decimal: str, grouping: tuple[str, ...]) -> str:
    """The pattern of a number with this decimal mark, and any one of these marks of thousands."""
    whole = "|".join([r"\d*", *(rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+" for mark in grouping)])
    return rf"[-+]?(?:{whole})(?:{re.escape(decimal)}\d*)?{_EXPONENT}"


def _plain(numbers: pd.Series, decimal: str, grouping: tuple[str, ...]) -> pd.Series:
    if grouping:
        numbers = numbers.str.replace("|".join(grouping), "", regex=True)
    return numbers.str.replace(decimal, ".")


def _refuse_unclear_point(numerals: pd.Series) -> None:
    unclear = numerals[numerals.str.contains(".", regex=False)]
    if len(unclear) and len(_possible_marks(numerals)) == 2:
        raise InputError(
            f"Column {numerals.name!r} holds {unclear.iloc[0]!r} in row {unclear.index[0]}, whose "
            "point may group thousands. State which it does: --decimal '.', or --decimal ',' "
            "--thousands '.'."
        )

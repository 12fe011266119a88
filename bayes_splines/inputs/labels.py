"""Which values are the same label, whatever their type or the library that holds them.

A level is kept as text. `label` writes a value as that text, and `positions` finds a value among
the levels: by its text, or else by the number, time or truth value that the text stands for.
"""

import datetime
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, LookalikeWarning, warn
from bayes_splines.inputs.times import DURATION
from bayes_splines.support.arrays import Array

# An exponent needs its sign, since 1E3 is as likely to name a well or a room.
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]\d{1,3})?")
_DATE_AND_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)? ?(?:Z|[+-]\d\d(?::?\d\d)?)?"
)


def tidy(text: object) -> str:
    """Text without the differences that no reader sees: in its accents, and in its spaces."""
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", str(text))).strip()


def label(value: object) -> str:
    """A value as the name of a level.

    Examples
    --------
    >>> label(6.0), label("6.0"), label(np.float32(1.1)), label(pd.Timestamp("2024-01-31"))
    ('6', '6', '1.1', '2024-01-31')
    """
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(Decimal(str(value))))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    # Neither netCDF nor a figure can hold a NUL.
    text = tidy(value).replace("\0", r"\x00")
    if (time := _time(text)) is not None:
        return str(time).removesuffix(" 00:00:00")
    # Whole numbers gain '.0' in a file when one of them is missing.
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def distinct(series: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's place among the distinct values, or −1 if it is missing, and those values."""
    codes, found = pd.factorize(series)
    values = _scalars(found, series.dtype)
    for value in values:
        if isinstance(value, float | np.floating) and _is_rounded(value):
            raise InputError(
                f"Column {series.name!r} holds labels such as {value} as floats, which round "
                "numbers so long and so merge labels. Read it as text or as integers, as in "
                "pd.read_csv(..., dtype_backend='numpy_nullable')."
            )
    return codes, values


def declared(categories: pd.Index) -> list[str]:
    """The label of each of a Categorical's categories."""
    return [label(value) for value in _scalars(categories, categories.dtype)]


def levels_of(series: pd.Series) -> tuple[str, ...]:
    """The levels that occur, in a Categorical's own order or else in `ordered`'s."""
    used = {label(value) for value in distinct(series)[1]}
    if isinstance(series.dtype, pd.CategoricalDtype):
        names = dict.fromkeys(declared(series.cat.categories))
        return tuple(name for name in names if name in used)
    return ordered(used)


def ordered(labels: set[str]) -> tuple[str, ...]:
    """Levels in numerical order if all are numbers, and otherwise in alphabetical order."""
    alphabetical = sorted(labels)
    numbers = pd.to_numeric(pd.Series(alphabetical, dtype=object), errors="coerce")
    if numbers.isna().any():
        return tuple(alphabetical)
    return tuple(alphabetical[position] for position in np.argsort(numbers, kind="stable"))


def positions(values: Iterable[object], levels: tuple[str, ...]) -> list[int | None]:
    """Each value's place among the levels, or None.

    6.5 finds the level '6.50', unless two levels such as '1.1' and '1.10' show that the spelling
    matters.

    Examples
    --------
    >>> positions([6.5, True, "2024-01-31T00:00", "x"], ("2024-01-31", "6.50", "TRUE"))
    [1, 2, 0, None]
    """
    by_text = {label(level): code for code, level in enumerate(levels)}
    by_text |= {level: code for code, level in enumerate(levels)}
    by_meaning = {_meaning(label(level)): code for code, level in enumerate(levels)}
    if len(by_meaning) < len(levels):
        by_meaning = {}

    def position(value: object) -> int | None:
        for text in _spellings(value):
            code = by_text[text] if text in by_text else by_meaning.get(_meaning(text))
            if code is not None:
                return code
        return None

    return [position(value) for value in values]


def case_twins(levels: Iterable[str]) -> tuple[str, str] | None:
    """Two levels that differ only in their capitals, if there are any."""
    seen: dict[str, str] = {}
    for level in levels:
        if (twin := seen.setdefault(level.casefold(), level)) != level:
            return twin, level
    return None


def warn_of_twins(name: str, levels: Iterable[str], remedy: str) -> None:
    if twins := case_twins(levels):
        warn(
            f"Column {name!r} holds both {twins[0]!r} and {twins[1]!r}, which differ only in their "
            f"capitals. Spell them alike or, if they are different levels, {remedy}.",
            LookalikeWarning,
        )


def _scalars(values: pd.Index, dtype: Any) -> list[Any]:
    """An index's values. Floats keep their width, where pandas makes 1.1 into 1.100000023841858."""
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    if dtype.kind == "f":
        return list(np.asarray(values, getattr(dtype, "numpy_dtype", dtype)))
    return list(values)


def _is_rounded(value: float | np.floating) -> bool:
    """Whether a float is too large to tell whole numbers apart, and is no round one like 1e18."""
    kind = np.finfo(type(value))
    digits = Decimal(str(value)).normalize().as_tuple().digits
    return abs(float(value)) > 2.0 ** (kind.nmant + 1) and len(digits) > kind.precision


def _spellings(value: object) -> Iterator[str]:
    """The texts under which a value may stand among the levels, the most exact first."""
    if isinstance(value, str):
        yield value
    yield label(value)
    yield str(value)
    if isinstance(value, float | np.floating) and abs(float(value)) < 2**24:
        single = np.float32(value)
        # A float32 is the same label after it has been widened, in the fit's data or in these.
        if float(single) == float(value):
            yield label(single)
            yield label(float(single))


def _meaning(text: str) -> Hashable:
    """The number, truth value, instant or duration that some text spells, or else the text."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.match(DURATION, text):
        with suppress(ValueError):
            return pd.Timedelta(text)
    time = _time(text)
    return text if time is None else time


def _time(text: str) -> pd.Timestamp | None:
    """The date and time that some text spells in ISO 8601, if it does."""
    if _DATE_AND_TIME.fullmatch(text):
        with suppress(ValueError):
            return pd.Timestamp(text)
    return None

"""Names and levels: which spellings are the same label, and which only look it."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from bayes_splines.errors import LookalikeWarning, warn

_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")


def tidy(text: object) -> str:
    """Text without the differences that no reader sees: in its accents, and in its spaces."""
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", str(text))).strip()


def label(value: object) -> str:
    """A value as the name of a level. Whole numbers gain '.0' when one is missing, so it goes."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", tidy(value))


def levels_of(series: pd.Series) -> tuple[str, ...]:
    """The levels that occur, in a Categorical's own order or else in `ordered`'s."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        used = series.cat.remove_unused_categories().cat.categories
        return tuple(dict.fromkeys(map(label, used)))
    return ordered({label(value) for value in series.unique()})


def ordered(labels: set[str]) -> tuple[str, ...]:
    """Levels in numerical order if all are numbers, and otherwise in alphabetical order."""
    alphabetical = sorted(labels)
    numbers = pd.to_numeric(pd.Series(alphabetical, dtype=object), errors="coerce")
    if numbers.isna().any():
        return tuple(alphabetical)
    return tuple(alphabetical[position] for position in np.argsort(numbers, kind="stable"))


def positions(values: Iterable[object], levels: tuple[str, ...]) -> list[int | None]:
    """Each value's place among the levels. If their numbers all differ, 6.5 finds '6.50'."""
    places: dict[object, int] = {label(level): code for code, level in enumerate(levels)}
    flags = {level.title(): code for code, level in enumerate(levels)}
    places |= {flag: flags[flag] for flag in ("True", "False") if flag in flags}
    places |= {level: code for code, level in enumerate(levels)}
    numbers: dict[object, int] = {_number(level): code for code, level in enumerate(levels)}
    if len(numbers) == len(levels):
        places |= numbers
    spellings = ((str(value), label(value), _number(label(value))) for value in values)
    return [next((places[key] for key in keys if key in places), None) for keys in spellings]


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


def _number(text: str) -> Decimal | str:
    return Decimal(text) if _NUMBER.fullmatch(text) else text

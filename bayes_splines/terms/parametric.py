"""Linear terms, factors, their interactions, and random intercepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Table
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.terms import Reading

# A code that is neither a seen nor an unseen level: the group whose intercept is zero.
TYPICAL_GROUP = 0.5


@dataclass(frozen=True, eq=False)
class Linear:
    """A product of numeric columns, times indicators of some combinations of factor levels.

    Attributes
    ----------
    cells
        One row for each column of the term, with a level code for each factor.
    centre, scale
        What is subtracted from the product, and what it is divided by, to keep it near 1.
    """

    label: str
    numbers: tuple[str, ...]
    factors: tuple[str, ...]
    cells: Array
    names: tuple[str, ...]
    centre: Array
    scale: float

    @property
    def keys(self) -> tuple[str, ...]:
        return self.numbers + self.factors

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def free(self) -> int:
        return self.width

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        raw = np.full((len(table), self.width), float(deriv < 2))
        for key in self.numbers:
            if not (deriv and key == along):
                raw *= table.values[key][:, None]
        for key, codes in zip(self.factors, self.cells.T, strict=True):
            raw *= table.values[key][:, None] == codes
        return (raw if deriv else raw - self.centre) / self.scale

    def reading(self) -> Reading:
        return Reading(list(self.names), np.eye(self.width) / self.scale, -self.centre / self.scale)


@dataclass(frozen=True)
class RandomIntercepts:
    """One penalized coefficient for each level of a group. A new level has no column."""

    label: str
    group: Column

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.group.key,)

    @property
    def width(self) -> int:
        return len(self.group.levels)

    @property
    def free(self) -> int:
        return 0

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        return (table.values[self.group.key][:, None] == np.arange(self.width)).astype(float)

    def reading(self) -> Reading:
        names = [f"{self.label}[{level}]" for level in self.group.levels]
        return Reading(names, np.eye(self.width), np.zeros(self.width))


def bind_linear(
    columns: list[Column], present: set[frozenset[str]], profiles: Mapping[str, Profile]
) -> Linear:
    """Bind a product of columns, given the sets of predictors that the model's products hold.

    As in R, a factor drops its first level wherever the product without it is in the model.
    """
    keys = frozenset(column.key for column in columns)
    numbers = [column for column in columns if not column.categorical]
    factors = [column for column in columns if column.categorical]
    for column in columns:
        require_variation(column, profiles[column.key])
    codes = [
        range(keys - {each.key} in present | {frozenset()}, len(each.levels)) for each in factors
    ]
    limits.check_coefficients(int(np.prod([len(each) for each in codes], dtype=float)))
    cells = list(product(*codes))
    if not numbers and all(each.start == 0 for each in codes):
        cells = cells[1:]  # All the cells together would add up to the intercept.

    def name(cell: tuple[int, ...]) -> str:
        level = {each: f"[{each.levels[code]}]" for each, code in zip(factors, cell, strict=True)}
        return ":".join(column.name + level.get(column, "") for column in columns)

    def share(cell: tuple[int, ...]) -> float:
        counts = (profiles[factor.key].counts for factor in factors)
        return float(np.prod([n[code] / n.sum() for n, code in zip(counts, cell, strict=True)]))

    mean = np.prod([profiles[column.key].mean for column in numbers])
    return Linear(
        label=":".join(column.name for column in columns),
        numbers=tuple(column.key for column in numbers),
        factors=tuple(column.key for column in factors),
        cells=np.array(cells, dtype=float).reshape(len(cells), len(factors)),
        names=tuple(map(name, cells)),
        centre=mean * np.array([share(cell) for cell in cells]),
        scale=float(np.prod([profiles[column.key].sd for column in numbers])),
    )


def require_variation(column: Column, profile: Profile) -> None:
    if profile.distinct == 1:
        raise InputError(
            f"Column {column.name!r} is constant, so it can explain nothing. "
            "Remove it from the formula."
        )

"""What the families of a response with a few levels share, whether or not those have an order."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.families.family import Family, Parameters
from bayes_splines.support.arrays import Array

# Each level adds parameters. A response with more is better treated in some other way.
MOST_LEVELS = 30


@dataclass(frozen=True)
class OfLevels(Family):
    """A response that is one of a few levels.

    Attributes
    ----------
    levels
        The labels of the levels.
    values
        The numbers that stand for them in y, which increase.
    """

    levels: tuple[str, ...] = ("1", "2", "3")
    values: tuple[float, ...] = (1.0, 2.0, 3.0)

    discrete = True
    support = "one of the levels that it was fitted to"
    if_invalid = "Correct that row."

    @abstractmethod
    def probabilities(self, at: Parameters) -> list[Array]:
        """The probability of each level, in their order."""

    def on_levels(self, levels: tuple[str, ...], values: Array) -> Self:
        """The family for a response with these labels and values."""
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"The response has {len(levels):,} levels and the limit is {MOST_LEVELS}. Merge "
                "some, or choose a family for measurements."
            )
        return replace(self, levels=levels, values=tuple(map(float, values)))

    def codes(self, y: Array) -> Array:
        """The position 0, 1, ... of the level whose value is nearest to each y."""
        return np.abs(np.subtract.outer(y, self.values)).argmin(axis=-1)

    def valid(self, y: Array, size: Array) -> Array:
        """The mask of the responses that equal a level's value, in the precision of y."""
        return np.isin(y, np.array(self.values, dtype=np.result_type(y, np.float32)))

"""Groups that each have a line, which is a level and a slope, and may have wiggles about it.

A group's rows are rotated until each holds one wiggle alone. Given their λ, the wiggles then
integrate out by giving row k the weight λ/(nₖ + λ), and leave a 2 × 2 problem for the line.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_splines.latent.groups import Grouped
from bayes_splines.support.arrays import Array


class Factor(NamedTuple):
    """A 2 × 2 precision, as that of the level alone, that of the slope given it, and their link."""

    level: Array
    slope: Array
    link: Array

    @classmethod
    def of(cls, information: Array, lam: Array, shear: Array) -> "Factor":
        """From the data's three entries, the two λ of `Penalty.independent`, and γ."""
        (first, cross, second), level, slope = information, lam[:, :1], lam[:, 1:2]
        total, link = second + slope, cross - slope * shear
        # Written so, nothing cancels as r nears ±1.
        lone = np.maximum(first * second - cross * cross, 0)
        along = np.maximum(first + shear * (2 * cross + shear * second), 0)
        return cls(level + (lone + slope * along) / total, total, link / total)


@dataclass(frozen=True, eq=False)
class Lines:
    """Arrays by group and rotated row.

    Attributes
    ----------
    singular
        √nₖ, which is zero in the last two rows.
    line, rows
        The level's and the slope's columns, and those of [C y].
    axes
        From a group's rotated wiggles, as a row, to its own.
    """

    singular: Array
    line: Array
    rows: Array
    axes: Array

    @classmethod
    def of(cls, statistics: Grouped) -> "Lines":
        left, singular, axes = np.linalg.svd(statistics.roots[..., 2:])
        line, rows = left.mT @ statistics.roots[..., :2], left.mT @ statistics.rows
        return cls(np.pad(singular, ((0, 0), (0, 2))), line, rows, axes)

    @property
    def wiggles(self) -> int:
        return int(self.axes.shape[1])

    @cached_property
    def products(self) -> Array:
        """Each row's part in the three entries of its line's information."""
        return self.line[..., [0, 0, 1]] * self.line[..., [0, 1, 1]]

    def weights(self, lam: Array) -> Array:
        """Those of the rows, by group, for each row of the groups' own λ."""
        own = lam[:, -1:]
        return own / (self.singular[:, None] ** 2 + own)

    def own_wiggles(self, rotated: Array) -> Array:
        """From the shape (draw, wiggle, group) to the same, in the groups' own columns."""
        return (rotated.transpose(2, 0, 1) @ self.axes).transpose(1, 2, 0)

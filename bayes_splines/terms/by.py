"""What `by=` does to a smooth's columns: multiplies them by a number, or repeats them by level."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_splines.errors import warn
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Table
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array


@dataclass(frozen=True)
class Levels:
    """A copy of a smooth's `width` columns for each level of a factor.

    Attributes
    ----------
    centred
        How many of the first columns sum to zero over the levels, since other terms hold them.
    dropped
        How many of those the first level lacks, because the other levels determine them.
    """

    by: Column
    width: int
    centred: int
    dropped: int

    @classmethod
    def of(cls, by: Column, width: int, free: int, centred: int) -> "Levels":
        return cls(by, width, centred, centred if len(by.levels) == 2 else min(centred, free))

    def labels(self, name: str) -> list[str]:
        return [f"{name}:{self.by.level_name(code)}" for code in range(len(self.by.levels))]

    def weights(self, codes: Array) -> Array:
        """What multiplies each level's copy of each column, at each code."""
        count = len(self.by.levels)
        own = self.by.indicators(codes, np.arange(count))[:, :, None]
        return own - (np.arange(self.width) < self.centred) / count

    def columns(self, values: Array, table: Table) -> Array:
        copies = self.weights(table.values[self.by.key]) * values[:, None]
        return copies.reshape(len(table), len(self.by.levels) * self.width)[:, self.dropped :]

    def penalty(self, own: Penalty, name: str) -> Penalty:
        """From one copy's, whose labels start with the smooth's name."""

        def copy(label: str, dropped: int = 0) -> Penalty:
            weights = own.weights[:, dropped:]
            if not weights.any():
                return Penalty.none(weights.shape[1])
            labels = tuple(label + each.removeprefix(name) for each in own.labels)
            return Penalty(weights, labels, tuple(max(each - dropped, 0) for each in own.free))

        first, *others = self.labels(name)
        if self.dropped == self.width and len(others) == 1:
            others = [f"{name}:{self.by.name}"]  # Two departures mirror each other, and have one λ.
        joined = Penalty.joined([copy(first, self.dropped), *map(copy, others)])
        if not self.centred or not joined:
            return joined
        return replace(joined, free=(float((~joined.penalized).sum() / len(joined)),) * len(joined))


def multiplier_size(by: Column, profile: Profile) -> float:
    """What the columns are divided by, so that its units change neither λ nor λ's prior."""
    return 1.0 if by.categorical else float(np.hypot(profile.mean, profile.sd))


def multiplied(values: Array, by: Column, table: Table, along: str, deriv: int) -> Array:
    return values * ((deriv == 1) if deriv and along == by.key else table.values[by.key][:, None])


def warn_of_codes(by: Column, profile: Profile) -> None:
    """Of a multiplier that looks like labels. A 0/1 column switches a curve on, as it should."""
    values = profile.points
    if (
        by.kind == "number"
        and len(values) <= 12
        and (values % 1 == 0).all()
        and {*values} != {0, 1}
    ):
        warn(
            f"by={by.name} multiplies one curve by the number in {by.name!r}, which takes only a "
            f"few whole values. If they label groups, write by=C({by.name}) for a curve for each."
        )

"""A penalty is a Gaussian prior on coefficients, with a precision that depends on a few λ.

In a term's own coordinates that precision is diagonal, and is Σⱼ λⱼ sⱼ. One smooth has s = 1, a
curve for each group has an s for each, and a tensor product has its margins' eigenvalues. The one
thing that is not diagonal is a correlation r between each group's level and its slope.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """A Gaussian prior on coefficients, with the diagonal precision Σⱼ λⱼ sⱼ.

    Attributes
    ----------
    weights
        sⱼ for each λ (rows) and coefficient (columns). A column of zeros is unpenalized.
    labels
        The name of each λ.
    free
        For each λ, how many unpenalized coefficients count towards its edf.
    pairs
        The positions of the λ of any levels that are correlated with slopes, whose λ comes next.
    """

    weights: Array
    labels: tuple[str, ...] = ()
    free: tuple[float, ...] = ()
    pairs: tuple[int, ...] = ()

    @classmethod
    def none(cls, width: int) -> "Penalty":
        """No penalty: a flat prior on `width` coefficients."""
        return cls(np.zeros((0, width)))

    @classmethod
    def identity(cls, label: str, width: int, free: int = 0) -> "Penalty":
        """The precision λI, on all but the first `free` coefficients."""
        if free >= width:
            return cls.none(width)
        weights = (np.arange(width) >= free).astype(float)
        return cls(weights[None], (label,), (free,))

    @classmethod
    def joined(cls, parts: Sequence["Penalty"]) -> "Penalty":
        """Combine the penalties of several terms, whose coefficients come one after another."""
        labels: list[str] = []
        free: list[float] = []
        pairs: list[int] = []
        for part in parts:
            pairs.extend(len(labels) + position for position in part.pairs)
            labels.extend(part.labels)
            free.extend(part.free)
        weights = scipy.linalg.block_diag(*(part.weights for part in parts))
        return cls(weights, tuple(labels), tuple(free), tuple(pairs))

    def repeated(self, count: int) -> "Penalty":
        """The penalty on `count` sets of these coefficients, end to end, which share each λ."""
        free = tuple(count * each for each in self.free)
        return Penalty(np.tile(self.weights, count), self.labels, free, self.pairs)

    def __len__(self) -> int:
        """The number of smoothing parameters λ."""
        return len(self.labels)

    @cached_property
    def penalized(self) -> Array:
        """The mask of the coefficients that have a prior."""
        return self.weights.any(axis=0)

    @cached_property
    def blocks(self) -> list[Array]:
        """Masks that split the penalized coefficients into the smallest blocks that share no λ."""
        blocks: list[Array] = []
        for columns in self.weights > 0:
            if not columns.any():
                continue
            # The columns of this λ merge with every block that they overlap.
            overlapping = [block for block in blocks if (block & columns).any()]
            blocks = [block for block in blocks if not (block & columns).any()]
            blocks.append(np.any([columns, *overlapping], axis=0))
        return blocks

    @cached_property
    def paired_columns(self) -> list[tuple[Array, Array]]:
        """For each correlated pair, the columns of its levels and the columns of its slopes."""
        columns = [np.flatnonzero(weights > 0) for weights in self.weights]
        return [(columns[position], columns[position + 1]) for position in self.pairs]

    @cached_property
    def has_dense_pairs(self) -> bool:
        """Whether any correlated levels and slopes have columns among these coefficients."""
        return any(len(levels) for levels, _ in self.paired_columns)

    def independent(self, lam: Array, r: Array) -> tuple[Array, Array]:
        """Factor the prior of each correlated level a and slope b as p(a) p(b | a).

            b | a ~ Normal(γa, variance (1 − r²)/λ_b)        γ = r √(λ_a/λ_b)

        `lam` has the shape (..., λ), and the correlations `r` have (..., pairs). Returns λ with
        each slope's replaced by its conditional precision, and the regressions γ.
        """
        levels = np.array(self.pairs, dtype=int)
        slopes = levels + 1
        conditional_lam = lam.copy()
        conditional_lam[..., slopes] /= 1 - r * r
        regressions = r * np.sqrt(lam[..., levels] / lam[..., slopes])
        return conditional_lam, regressions

    def correlated(self, u: Array, lam: Array, r: Array, reverse: bool = False) -> Array:
        """Give independent draws of levels and slopes their correlation r, or in `reverse` undo it.

        Each slope b becomes γa + √(1 − r²) b, where γ is its regression on the level a. That
        keeps its variance. `u` has the shape (draws, coefficients), and is left unchanged.
        """
        coefficients = u.copy()
        _, regressions = self.independent(lam, r)
        residual_scales = np.sqrt(1 - r * r)
        for pair, (levels, slopes) in enumerate(self.paired_columns):
            expected = regressions[:, [pair]] * coefficients[:, levels]
            scale = residual_scales[:, [pair]]
            if reverse:
                coefficients[:, slopes] = (coefficients[:, slopes] - expected) / scale
            else:
                coefficients[:, slopes] = expected + scale * coefficients[:, slopes]
        return coefficients

    def precision(self, lam: Any) -> Any:
        """The prior precision's diagonal Σⱼ λⱼ sⱼ, from an array or PyMC tensor (..., λ)."""
        return lam @ self.weights

    def log_determinant(self, lam: Array) -> Array:
        """The log determinant of the prior precision of the penalized coefficients."""
        return np.log(self.precision(lam)[..., self.penalized]).sum(axis=-1)

    def shares(self, lam: Array) -> Array:
        """Each λ's share of each coefficient's precision, of shape (λ, coefficients).

        The share λⱼ sⱼ / Σₖ λₖ sₖ is also ∂ log precision / ∂ log λⱼ. `lam` is one vector.
        """
        lam = np.maximum(lam, 1e-300)
        totals = np.where(self.penalized, self.precision(lam), 1)
        return lam[:, None] * self.weights / totals

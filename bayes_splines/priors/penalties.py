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
    """Methods take λ with any leading axes, as arrays or as PyMC's tensors.

    Attributes
    ----------
    weights
        sⱼ for each λ (rows) and coefficient (columns). A column of zeros is unpenalized.
    labels, free
        For each λ, its name, and how many unpenalized coefficients count towards its edf.
    pairs
        The positions of the λ of any levels that are correlated with slopes, whose λ comes next.
    """

    weights: Array
    labels: tuple[str, ...] = ()
    free: tuple[float, ...] = ()
    pairs: tuple[int, ...] = ()

    @classmethod
    def none(cls, width: int) -> "Penalty":
        return cls(np.zeros((0, width)))

    @classmethod
    def identity(cls, label: str, width: int, free: int = 0) -> "Penalty":
        """The precision λI, on all but the first `free` coefficients."""
        weights = (np.arange(width) >= free).astype(float)
        return cls(weights[None], (label,), (free,)) if free < width else cls.none(width)

    @classmethod
    def joined(cls, parts: Sequence["Penalty"]) -> "Penalty":
        """The penalty on the parts' coefficients, one after another."""
        firsts = np.cumsum([0, *map(len, parts)]).tolist()
        return cls(
            scipy.linalg.block_diag(*(part.weights for part in parts)),
            tuple(label for part in parts for label in part.labels),
            tuple(free for part in parts for free in part.free),
            tuple(
                first + n for first, part in zip(firsts, parts, strict=False) for n in part.pairs
            ),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def penalized(self) -> Array:
        """The mask of the coefficients that have a prior."""
        return self.weights.any(axis=0)

    @cached_property
    def blocks(self) -> list[Array]:
        """Masks that split those coefficients, so that no λ reaches into two of them."""
        blocks: list[Array] = []
        for reach in filter(np.any, self.weights > 0):
            touched = [block for block in blocks if (block & reach).any()]
            blocks = [block for block in blocks if not (block & reach).any()]
            blocks.append(np.any([reach, *touched], axis=0))
        return blocks

    @cached_property
    def paired_columns(self) -> list[tuple[Array, Array]]:
        """For each pair, the columns of its levels and of its slopes."""
        reach = self.weights > 0
        return [(np.flatnonzero(reach[n]), np.flatnonzero(reach[n + 1])) for n in self.pairs]

    @cached_property
    def has_dense_pairs(self) -> bool:
        """Whether some correlated levels and slopes have columns here."""
        return any(len(levels) for levels, _ in self.paired_columns)

    def independent(self, lam: Array, r: Array) -> tuple[Array, Array]:
        """Each λ, with a slope's as it is given the level; and each γ, for which E[b | a] = γa."""
        pairs, given = np.array(self.pairs, dtype=int), lam.copy()
        given[..., pairs + 1] /= 1 - r * r
        return given, r * np.sqrt(lam[..., pairs] / lam[..., pairs + 1])

    def correlated(self, u: Array, lam: Array, r: Array, reverse: bool = False) -> Array:
        """Draws of the coefficients from independent ones with these λ, or the reverse."""
        u, shear, left = u.copy(), self.independent(lam, r)[1], np.sqrt(1 - r * r)
        for pair, (a, b) in enumerate(self.paired_columns):
            carried, share = shear[:, [pair]] * u[:, a], left[:, [pair]]
            u[:, b] = (u[:, b] - carried) / share if reverse else carried + share * u[:, b]
        return u

    def precision(self, lam: Any) -> Any:
        """The diagonal of the prior precision."""
        return lam @ self.weights

    def log_determinant(self, lam: Array) -> Array:
        return np.log(self.precision(lam)[..., self.penalized]).sum(axis=-1)

    def shares(self, lam: Array) -> Array:
        """∂ log precision / ∂ log λ, for each λ and coefficient."""
        lam = np.maximum(lam, 1e-300)
        return lam[:, None] * self.weights / np.where(self.penalized, self.precision(lam), 1)

"""A design matrix in which one block of columns, a few for each of many groups, is never formed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.support.arrays import Array


class Members(NamedTuple):
    """Each row's group, or −1 if it has none, and its values in that group's columns."""

    codes: Array
    features: Array

    def take(self, rows: Array | slice) -> "Members":
        return Members(self.codes[rows], self.features[rows])

    def block(self, count: int) -> Any:
        """As a sparse matrix for this many groups."""
        seen, size = self.codes >= 0, self.features.shape[1]
        columns = self.codes[seen, None] + count * np.arange(size)
        pointers = np.append(0, size * np.cumsum(seen))
        return scipy.sparse.csr_array(
            (self.features[seen].ravel(), columns.ravel(), pointers), (len(seen), count * size)
        )


@dataclass(frozen=True)
class Groups:
    """That block: its first column, its number of groups, and the position of its first λ.

    Each group has `size` columns: a level, then any slope, and then any wiggles, which share a λ.
    The block holds every group's first column, then every group's second, and so on.
    """

    start: int
    count: int
    position: int
    size: int = 1

    @property
    def width(self) -> int:
        return self.count * self.size

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def positions(self) -> Array:
        """That of the λ of each of a group's columns."""
        return self.position + np.minimum(np.arange(self.size), 2)

    def flat(self, values: Array) -> Array:
        """Values of shape (count, size, ...) in the order of the block's columns."""
        return values.swapaxes(0, 1).reshape(self.width, *values.shape[2:])

    def diagonal(self, matrices: Array) -> Any:
        """The sparse matrix, on the block's columns, that has a square matrix for each group."""
        codes = np.tile(np.arange(self.count), self.size)
        return Members(codes, self.flat(matrices)).block(self.count)

    def others(self, values: Array) -> Array:
        """Without the block, along the last axis."""
        return np.concatenate(
            [values[..., : self.start], values[..., self.columns.stop :]], axis=-1
        )

    def joined(self, others: Array, own: Array) -> Array:
        """With the block put back."""
        return np.concatenate([others[..., : self.start], own, others[..., self.start :]], axis=-1)

    def split(self, matrix: Any) -> tuple[Array, Any]:
        """A whole matrix as its other columns, which are dense, and the block."""
        if not scipy.sparse.issparse(matrix):
            return self.others(matrix), scipy.sparse.csr_array(matrix[:, self.columns])
        return matrix[:, self.others(np.arange(matrix.shape[1]))].toarray(), matrix[:, self.columns]

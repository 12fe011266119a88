"""A design matrix in which one block of indicator columns is kept as a code for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.support.arrays import Array


@dataclass(frozen=True)
class Groups:
    """That block: its first column, its number of columns, and the position of its λ."""

    start: int
    count: int
    position: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.count)

    def indicators(self, codes: Array) -> Any:
        """The block as a sparse matrix. A negative code is in no group."""
        seen = codes >= 0
        pointers = np.append(0, np.cumsum(seen))
        return scipy.sparse.csr_array(
            (np.ones(pointers[-1]), codes[seen], pointers), (len(codes), self.count)
        )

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
            return self.others(matrix), matrix[:, self.columns]
        return matrix[:, self.others(np.arange(matrix.shape[1]))].toarray(), matrix[:, self.columns]

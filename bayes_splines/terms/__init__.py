"""Terms: each binds to the training data once, and then gives its columns at any rows."""

from typing import NamedTuple, Protocol

from bayes_splines.inputs.table import Table
from bayes_splines.support.arrays import Array


class Reading(NamedTuple):
    """How a term's coefficients θ read in the user's units.

    The named values are `matrix @ θ`, and the term adds `intercept @ θ` to the intercept.
    """

    names: list[str]
    matrix: Array
    intercept: Array


class Term(Protocol):
    """Columns of the design matrix: first the free ones, then a block with the prior N(0, τ²I)."""

    @property
    def label(self) -> str: ...

    @property
    def keys(self) -> tuple[str, ...]:
        """The predictors that it reads, its main one first."""

    @property
    def width(self) -> int: ...

    @property
    def free(self) -> int:
        """How many of its columns are unpenalized."""

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """Its columns at these rows, or their derivative along one of its predictors."""

    def reading(self) -> Reading: ...

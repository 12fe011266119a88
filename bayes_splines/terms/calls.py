"""A term before it is bound: how a formula may write it, and the data that it binds to."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column, Role
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Rows

# A term's part of a saved fit.
type Record = dict[str, Any]


@dataclass(frozen=True)
class Grammar:
    """How a formula writes one kind of term.

    Attributes
    ----------
    function
        The name of its function. Several kinds may share one, as those of `s()` do.
    roles, optional
        The role of each column that the function takes, and how many of them may be left out.
    keywords, required
        The keywords that the function takes, and those among them that it needs.
    column_keywords
        The keywords that name a column, each with the role that a bare name has there.
    positional
        The keywords whose values may also follow the columns without a name, in order.
    periodic
        Whether the term has no edges along its first column, as a cycle has none. That column must
        then be given as it is, and not as `log(x)`.
    precedence
        Among terms of as many columns, the lower binds first and keeps what they could both fit.
    """

    function: str
    roles: tuple[Role, ...] = ("number",)
    optional: int = 0
    keywords: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    column_keywords: Mapping[str, Role] = field(default_factory=lambda: {"by": "any"})
    positional: tuple[str, ...] = ()
    periodic: bool = False
    precedence: int = 0


@dataclass(frozen=True)
class Call:
    """A term as a formula writes it: its kind in the table, its columns and its keywords.

    `references` pairs the name of each of its factors that has a `ref=` with that level.
    """

    function: str
    columns: tuple[tuple[str, Role], ...]
    options: dict[str, Any] = field(default_factory=dict)
    references: tuple[tuple[str, Any], ...] = field(default=(), repr=False)

    @property
    def uses(self) -> tuple[tuple[str, Role], ...]:
        """The name and role of each column that the term reads, with any that a keyword names."""
        from_keywords = [value for value in self.options.values() if isinstance(value, tuple)]
        return *self.columns, *from_keywords


@dataclass(frozen=True, eq=False)
class Setting:
    """What a term binds to: the columns, where their values lie, the rows, and the other terms.

    `held` has a mark for each thing that the terms bound so far can fit. See `Term.holds`.
    """

    schema: Schema
    profiles: Mapping[str, Profile]
    rows: Rows
    calls: tuple[Call, ...] = ()
    held: frozenset[Hashable] = frozenset()

    def varying(self, name: str, role: Role) -> Column:
        """Return the column of this name and role, and refuse it if it is constant."""
        column = self.schema.column(name, role)
        if self.profiles[column.key].distinct == 1:
            raise InputError(
                f"Column {name!r} is constant, so it can explain nothing. "
                "Remove it from the formula."
            )
        return column


def product_of(*columns: Column) -> Hashable:
    """The mark of a term that can fit the product of these columns, as a line or as indicators."""
    return frozenset(column.key for column in columns)

"""What a term is. Nothing outside a term asks which kind it is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayes_splines.bases import Basis
from bayes_splines.bases.axes import LogAxis
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column, Role
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.inputs.transforms import Applied
from bayes_splines.priors.penalties import Penalty
from bayes_splines.priors.shapes import BrokenStick, Rectifier
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Members

if TYPE_CHECKING:
    from bayes_splines.terms.grouping import Grouping

type Record = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A term as a formula writes it: its kind in the table, its columns and its keywords."""

    function: str
    columns: tuple[tuple[str, Role], ...]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def uses(self) -> tuple[tuple[str, Role], ...]:
        """Those columns, and any that a keyword names."""
        return *self.columns, *(each for each in self.options.values() if isinstance(each, tuple))


@dataclass(frozen=True, eq=False)
class Setting:
    """What a term binds to: the columns, where their values lie, the rows, and the other terms."""

    schema: Schema
    profiles: Mapping[str, Profile]
    rows: Rows
    calls: tuple[Call, ...] = ()
    held: frozenset[Hashable] = frozenset()

    def varying(self, name: str, role: Role) -> Column:
        column = self.schema.column(name, role)
        if self.profiles[column.key].distinct == 1:
            raise InputError(
                f"Column {name!r} is constant, so it can explain nothing. "
                "Remove it from the formula."
            )
        return column


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    if isinstance(name, Applied):
        return f"{name.function}({quote(name.source)})"
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def written_column(column: Column) -> str:
    return f"C({quote(column.name)})" if column.categorical else quote(column.name)


def stated_size(term: "Term") -> Any:
    """Its k, as a formula would give it."""
    return list(term.size) if len(term.size) > 1 else term.size[0]


def product_of(*columns: Column) -> Hashable:
    """The mark of a term that can fit the product of these columns, as a line or as indicators."""
    return frozenset(column.key for column in columns)


class Reading(NamedTuple):
    """A term's coefficients θ in the user's units.

    The named values are `matrix @ θ`. The term also adds `row @ θ` to each coefficient of another
    term that `shifts` names, such as the intercept.
    """

    names: list[str]
    matrix: Any
    shifts: Mapping[str, Array] = {}


class View(NamedTuple):
    """One picture of a term's effect: a curve along x with others held `at`, or named values.

    `ticks` are short names for those, where the label says the rest. With `across`, there is a
    curve at each of some values of a second column.
    """

    label: str
    x: Column | None = None
    at: Mapping[str, float] = {}
    values: Reading | None = None
    ticks: tuple[str, ...] = ()
    across: tuple[Column, Array] | None = None


class Cycle(NamedTuple):
    """A period, the spacing of the knots in it, and the map from x to the time that it keeps."""

    period: float
    step: float
    clock: Callable[[Array], Array]

    def start(self, lowest: float) -> float:
        """Where to show one turn: from the lowest x, or a little later if clocks change there."""
        around = lowest + self.period * np.arange(-1, 3)
        steady = np.ptp(self.clock(around) - around) < 1e-6
        return lowest if steady or self.period > 30 else lowest + 3 * self.period

    def folded(self, x: Array, start: float) -> Array:
        """The same places in the turn that begins at `start`."""
        return start + (self.clock(x) - self.clock(np.array([start]))) % self.period


class Clock(NamedTuple):
    """What orders correlated noise: a time, within any levels, and its median `spacing`.

    `by` holds the columns whose combinations each have a series. `within` names every column of
    groups that never changes along a series. `rho` is the correlation at that spacing, where it is
    plugged in.
    """

    t: Column
    by: tuple[Column, ...]
    spacing: float
    within: tuple[str, ...] = ()
    rho: float | None = None


class Bends(NamedTuple):
    """What new bends add at some `rows`: Σ over curves of `sizes` × `responses` @ its shocks.

    Each of a term's curves has its own standard normal shocks. `sizes` has the shape
    (rows, curves), and `responses` (rows, shocks).
    """

    rows: Array
    sizes: Array
    responses: Array


class Alternative(NamedTuple):
    """A term with another prior, what that says of the data, and the keyword that rules it out."""

    term: "Term"
    meaning: str
    override: str


class Term(ABC):
    """Some columns of a design matrix, bound to the training data, and the prior on them.

    Attributes
    ----------
    function
        The name that writes it in a formula, if that is not its key in the table.
    keywords, required
        What its function takes in a formula, and which of these it needs.
    column_keywords
        Those that name a column, with the role of a bare name.
    roles, optional
        The role of each column that its function takes, and how many of them may be left out.
    periodic
        Whether it repeats along its main column.
    isotropic
        Whether its axes are in one unit, and so are drawn to one scale.
    """

    function: ClassVar[str] = ""
    keywords: ClassVar[tuple[str, ...]] = ()
    required: ClassVar[tuple[str, ...]] = ()
    column_keywords: ClassVar[Mapping[str, Role]] = {"by": "any"}
    roles: ClassVar[tuple[Role, ...]] = ("number",)
    optional: ClassVar[int] = 0
    periodic: ClassVar[bool] = False
    isotropic: ClassVar[bool] = False
    # Among terms of as many columns, the lower binds first and keeps what they could both fit.
    precedence: ClassVar[int] = 0

    # From a formula, and from a file.

    @classmethod
    @abstractmethod
    def bind(cls, call: Call, setting: Setting) -> "Term": ...

    @classmethod
    def holds(cls, call: Call, schema: Schema) -> set[Hashable]:
        """Marks of what it can fit, which later terms must leave to it. See `product_of`."""
        return set()

    @classmethod
    def implies(cls, call: Call) -> Call | None:
        """The population's term that it varies about, to be added if its column has none."""
        return None

    @classmethod
    def bounded(cls, call: Call) -> list[str]:
        """The columns along which its data have edges that a prediction can pass."""
        return [name for name, _ in call.uses[cls.periodic :]]

    @abstractmethod
    def record(self) -> Record:
        """Its part of a saved fit: the "kind" that is its key in the table, and plain values."""

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Term":
        """The term again, given the predictors by their keys."""

    # Its columns and their prior.

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def predictors(self) -> tuple[Column, ...]:
        """The columns that it reads, its main one first."""

    @property
    @abstractmethod
    def penalty(self) -> Penalty: ...

    @abstractmethod
    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """Its columns at these rows, or their derivative along the key of one of its predictors."""

    @property
    def width(self) -> int:
        return int(self.penalty.weights.shape[1])

    @property
    def axes(self) -> tuple[Column, ...]:
        """The numeric columns along which it varies, but for any that only multiplies it."""
        return tuple(x for x in self.predictors[:1] if not x.categorical)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(column.key for column in self.predictors)

    # If it is a random effect, which has the same few columns for each of some groups.

    @property
    def grouping(self) -> "Grouping | None":
        return None

    def members(self, table: Table, along: str = "", deriv: int = 0) -> Members:
        """Its columns, as each row's group and its values in that group's own."""
        raise NotImplementedError

    def variation(self, tau: Array, r: Array) -> dict[str, Array]:
        """How the groups differ, in the user's units, given its τ and its correlation."""
        return {}

    # What is not linear in its coefficients.

    def rectifiers(self, start: int, spread: float) -> list[Rectifier]:
        """The shapes of its curves, given its first column and the response's spread."""
        return []

    @property
    def clock(self) -> Clock | None:
        return None

    @property
    def offset(self) -> Column | None:
        """A column that is added to the predictor as it is."""
        return None

    def stick(self, table: Table) -> BrokenStick | None:
        return None

    def extra(self, table: Table, draws: Any, along: str, deriv: int, paired: bool) -> Any:
        """What its extra parameters add at each row in each draw. See `Posterior.predictor`."""
        return 0.0

    @property
    def extra_parameters(self) -> int:
        """How many parameters it has besides its coefficients and λ."""
        return 0

    # If it is a trend of time.

    def as_trend(self, ends: Array, mean_square: Callable[[Array], Array]) -> "Term":
        """It, going on as a trend from these ends of its main column.

        `mean_square` gives the expected square of each row of its columns times its coefficients.
        """
        return self

    def bends(self, table: Table, along: str = "", deriv: int = 0) -> Bends | None:
        """The new bends at any of these rows that lie past its ends, or their derivative."""
        return None

    # What the fit may choose for it.

    @property
    def basis(self) -> Basis | None:
        return None

    @property
    def axis(self) -> LogAxis | None:
        """The axis along which it is smooth, unless that is its main column itself."""
        return None

    def along_axis(self, x: Array) -> Array:
        return self.axis.forward(x) if self.axis else x

    def largest_size(self, profiles: Mapping[str, Profile], even_if_given: bool = False) -> int:
        """The largest k that the data could support, or 0 if its k is not ours to choose."""
        return 0

    @property
    def size(self) -> tuple[int, ...]:
        """Its k, or that of each margin, if it has any."""
        return (self.basis.size,) if self.basis else ()

    def enlarged(
        self, profiles: Mapping[str, Profile], even_if_given: bool = False
    ) -> "list[Term]":
        """For a term with no one `basis`: it at each next larger size that is ours to try."""
        return []

    def alternative(self, profiles: Mapping[str, Profile]) -> "Alternative | None":
        """Another prior for it, if the choice between the two is ours."""
        return None

    def setting(self, keyword: str) -> Any:
        """The value of a keyword such as "axis", or "auto" if that is ours to choose."""
        return None

    def rebuilt(self, profiles: Mapping[str, Profile], **keywords: Any) -> "Term":
        """With some keywords changed."""
        return self

    def stretch(self, ends: Array) -> list[Any]:
        """Two places on its axis, rounded, as a formula would give them."""
        x, places = self.predictors[0], self.axis.inverse(ends) if self.axis else ends
        finest = (
            np.diff(self.axis.inverse(ends[0] + np.diff(ends) * [0, 0.05]))
            if self.axis
            else np.diff(ends) / 20
        )
        # At a coarser resolution a time is shown as a bare date, which would lose its zone.
        resolution = finest[0] if x.zone is None else min(finest[0], 1.0)
        shown = [x.show(each, resolution) for each in places]
        return list(map(float, shown)) if x.kind == "number" else shown

    # How it is shown.

    @property
    def written(self) -> str:
        """It as a formula would state it, with every choice written out."""
        return self.label

    def reading(self) -> Reading:
        return Reading([f"{self.label}.{n + 1}" for n in range(self.width)], np.eye(self.width))

    def views(self, percentiles: Mapping[str, Array]) -> list[View]:
        return [View(self.label, self.predictors[0])]

    def knots(self, x: Column, percentiles: Array) -> Array:
        """Points between which it is one smooth piece along x, unless it is a cycle."""
        return np.empty(0)

    @property
    def cubic(self) -> bool:
        """Whether it is a cubic in its main column between its `knots`, and straight beyond."""
        return self.basis is None

    def cycle(self, x: Column) -> Cycle | None:
        return None

    def far(self, table: Table) -> Array:
        """Which rows lie far from its data, though each column is within its range."""
        return np.zeros(len(table), dtype=bool)

    def remarks(self, draws: Any, prob: float) -> list[str]:
        """Sentences for a summary."""
        return []

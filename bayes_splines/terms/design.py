"""A frozen design: the terms of one linear predictor, bound to the training data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy

from bayes_splines.errors import InputError, require_choice, require_count
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.terms import Term
from bayes_splines.terms.formula import Call, Product, TermSpec
from bayes_splines.terms.parametric import RandomIntercepts, bind_linear, require_variation
from bayes_splines.terms.smooth import Smooth, bind_smooth

_RESERVED = ("Intercept", "sigma", "nu")


@dataclass(frozen=True)
class Breaks:
    """`count` hinges (x − position)₊, whose positions are parameters and so have no columns."""

    x: Column
    count: int


@dataclass(frozen=True, eq=False)
class Design:
    """An intercept and some terms: C = [1, term, term, ...], with a unit penalty on each block."""

    terms: tuple[Term, ...] = ()
    breaks: Breaks | None = None

    @property
    def width(self) -> int:
        return 1 + sum(term.width for term in self.terms)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for term in self.terms for key in term.keys))

    @property
    def penalized(self) -> list[Term]:
        """The terms that have a λ, in the order of their blocks."""
        return [term for term in self.terms if term.free < term.width]

    @property
    def smooths(self) -> list[Smooth]:
        return [term for term in self.terms if isinstance(term, Smooth)]

    @property
    def blocks(self) -> Array:
        """For each column, the number of its penalty block, or -1 if it is free."""
        blocks = np.full(self.width, -1)
        for block, term in enumerate(self.penalized):
            blocks[self.place(term)][term.free :] = block
        return blocks

    def groupings(self, x: Column) -> set[str]:
        """The factors whose levels each have a smooth of x to themselves."""
        along = (smooth for smooth in self.smooths if smooth.x == x)
        return {smooth.by for smooth in along if smooth.by and smooth.level is not None}

    def cyclic_step(self, x: Column) -> float:
        """The closest spacing of knots in any cycle along x, or infinity if there is none."""
        cycles = (
            each.basis for each in self.smooths if each.x == x and each.basis.kind == "cyclic"
        )
        return min((basis.splines.width / basis.size for basis in cycles), default=np.inf)

    def places(self) -> Iterator[tuple[Term, slice]]:
        """Each term, with the slice of its columns."""
        start = 1
        for term in self.terms:
            yield term, slice(start, start + term.width)
            start += term.width

    def place(self, term: Term) -> slice:
        return next(columns for each, columns in self.places() if each is term)

    def matrix(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """C at these rows, or its derivative along one predictor."""
        matrix = np.zeros((len(table), self.width))
        matrix[:, 0] = deriv == 0
        for term, columns in self.places():
            if deriv == 0 or along in term.keys:
                matrix[:, columns] = term.columns(table, along, deriv)
        return matrix

    def pieces(self) -> tuple[str, Array] | None:
        """The one predictor and the edges between which every column is a cubic in it, if so."""
        splines = [smooth.basis.splines for smooth in self.smooths]
        if len(self.keys) != 1 or not splines or any(each.ends == "periodic" for each in splines):
            return None
        return self.keys[0], np.unique(np.concatenate([each.breakpoints for each in splines]))

    def new_groups(self, table: Table) -> Array:
        """For each row and block, the number (from 1) of the row's unseen group, or else 0."""
        groups = np.zeros((len(table), len(self.penalized)), dtype=int)
        for block, term in enumerate(self.penalized):
            if isinstance(term, RandomIntercepts):
                groups[:, block] = np.maximum(-np.floor(table.values[term.group.key]), 0)
        return groups

    def reading(self) -> tuple[list[str], Array]:
        """The coefficients' names, and the matrix that puts them in the user's units."""
        readings = [term.reading() for term in self.terms]
        matrix = scipy.linalg.block_diag(1.0, *(each.matrix for each in readings))
        matrix[0] = np.concatenate([[1.0], *(each.intercept for each in readings)])
        # A column must not pass for one of the parameters that it is listed beside.
        names = (name for each in readings for name in each.names)
        return [
            "Intercept",
            *(f"`{name}`" if name in _RESERVED else name for name in names),
        ], matrix

    def unpenalized_terms(self) -> Array:
        """The mask of the intercept and of the columns of terms that have no penalty."""
        whole = [True, *(term.free == term.width for term in self.terms)]
        return np.repeat(whole, [1, *(term.width for term in self.terms)])

    def parametric(self) -> tuple[list[str], Array]:
        """The rows of `reading` for the intercept and the terms without a penalty."""
        names, matrix = self.reading()
        kept = self.unpenalized_terms()
        return [name for name, keep in zip(names, kept, strict=True) if keep], matrix[kept]

    def label_of(self, column: int) -> str:
        owners = (term.label for term, place in self.places() if place.start <= column < place.stop)
        return next(owners, "the intercept")


@dataclass(frozen=True, eq=False)
class Blueprint:
    """The terms of a formula and the profile of the data: a design, but for the sizes k."""

    specs: tuple[TermSpec, ...]
    schema: Schema
    profiles: Mapping[str, Profile]

    def bind(self, sizes: Mapping[int, int] | None = None) -> Design:
        """The design in which the term at each position given has that k."""
        terms: list[Term] = []
        products = self._products()
        present = {frozenset(column.key for column in columns) for columns in products.values()}
        present |= {frozenset([name]) for name in self._smoothed()}
        for position, spec in enumerate(self.specs):
            if position in products:
                terms.append(bind_linear(products[position], present, self.profiles))
            if isinstance(spec, Call) and spec.function == "re":
                group = self.schema.column(spec.column, "group")
                require_variation(group, self.profiles[group.key])
                terms.append(RandomIntercepts(f"re({group.name})", group))
            elif isinstance(spec, Call) and spec.function != "breaks":
                terms += self.smooths(position, (sizes or {}).get(position))
        labels = [term.label for term in terms]
        for label in labels:
            if labels.count(label) > 1:
                raise InputError(f"The terms are collinear: {label} stands twice. Keep one.")
        design = Design(tuple(terms), self._breaks())
        limits.check_coefficients(design.width)
        return design

    def smooths(self, position: int, k: int | None) -> list[Smooth]:
        """The smooths that the spline term at this position stands for."""
        call = self.specs[position]
        assert isinstance(call, Call)
        x = self.schema.column(call.column)
        require_variation(x, self.profiles[x.key])
        by = self.schema.column(*call.options["by"]) if "by" in call.options else None
        smooths = bind_smooth(call, x, self.profiles[x.key], by, k)
        if by is None:
            return smooths
        first = smooths[0]
        if not by.categorical:
            # The multiplier's units then change neither λ nor the meaning of its prior.
            profile = self.profiles[by.key]
            size = np.hypot(profile.mean, profile.sd)
            return [replace(first, coefficients=first.coefficients / size)]
        # If another term holds the common trend, the levels' own trends would add up to it.
        shared = x.name in self._smoothed() or [x] in self._products().values()
        shared |= any(
            isinstance(spec, Call)
            and (spec.function, spec.column) == (call.function, call.column)
            and "by" in spec.options
            and self.schema.column(*spec.options["by"]).categorical
            for spec in self.specs[:position]
        )
        if shared and first.free and first.basis.penalty and not first.direction:
            smooths[0] = replace(first, coefficients=first.coefficients[:, 1:], free=first.free - 1)
        return smooths

    def codes_as_multipliers(self) -> Iterator[str]:
        """Numeric `by` columns that look like labels, as years or site numbers do."""
        for spec in self.specs:
            if isinstance(spec, Call) and "by" in spec.options:
                by = self.schema.column(*spec.options["by"])
                values = self.profiles[by.key].points
                # A 0/1 column switches a curve on, which is a group's curve already.
                labels = len(values) <= 12 and (values % 1 == 0).all() and set(values) != {0, 1}
                if by.kind == "number" and labels:
                    yield by.name

    def _products(self) -> dict[int, list[Column]]:
        """The parametric terms by position, with the main effects that `by` and `breaks` imply."""
        written = {
            position: [self.schema.column(*factor) for factor in spec.factors]
            for position, spec in enumerate(self.specs)
            if isinstance(spec, Product)
        }
        for position, spec in enumerate(self.specs):
            if isinstance(spec, Call) and ("by" in spec.options or spec.function == "breaks"):
                main = self.schema.column(*spec.uses[-1])
                # Random intercepts already hold a factor's main effect, and a smooth a number's.
                held = (
                    any(each.uses == [(main.name, "group")] for each in self.specs)
                    if main.categorical
                    else main.name in self._smoothed()
                )
                if not held and [main] not in written.values():
                    written[position] = [main]
        return written

    def _smoothed(self) -> list[str]:
        """The columns whose straight line is part of a spline."""
        calls = (spec for spec in self.specs if isinstance(spec, Call) and "by" not in spec.options)
        return [call.column for call in calls if call.function in ("s", "piecewise")]

    def _breaks(self) -> Breaks | None:
        calls = [
            each for each in self.specs if isinstance(each, Call) and each.function == "breaks"
        ]
        if not calls:
            return None
        if len(calls) > 1:
            raise InputError(
                "A formula may hold one breaks() term. Use piecewise() for the others."
            )
        x, count = self.schema.column(calls[0].column), calls[0].options.get("n", 1)
        require_count("breaks()'s n", count)
        require_choice("number of breaks", count, [1, 2, 3])
        distinct = self.profiles[x.key].distinct
        if distinct < 3 * (count + 1):
            raise InputError(
                f"breaks({x.name}, n={count}) needs {3 * (count + 1)} distinct values and there "
                f"are {distinct}. Lower n."
            )
        return Breaks(x, count)

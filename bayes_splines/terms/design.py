"""A design: the terms of one linear predictor, bound to the training data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.bases.axes import LogAxis
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import TRANSFORMS, Applied
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Groups, Members
from bayes_splines.terms.autocorrelation import Autocorrelation, TimeIndex
from bayes_splines.terms.binding import bind_terms
from bayes_splines.terms.breaks import Breaks
from bayes_splines.terms.calls import Call, Setting
from bayes_splines.terms.cycles import Cycle
from bayes_splines.terms.lag import Lag
from bayes_splines.terms.offset import Offset
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.surface import Surface
from bayes_splines.terms.term import Term
from bayes_splines.terms.views import Reading

# Fewer random effects than this are quicker as ordinary columns.
INDEXED_FROM = 100
# The names of parameters that a summary lists beside the coefficients.
_RESERVED = ("Intercept", "sigma", "nu")


@dataclass(frozen=True, eq=False)
class Design:
    """An intercept and some terms, whose columns form the design matrix C = [1, term, term, ...].

    The columns of one large random effect, the `groups`, are never formed where that can be
    avoided. Each row then holds only its group's code and its values in that group.
    """

    terms: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        indexed = self.groups.width if self.groups else 0
        limits.check_coefficients(1 + sum(term.width for term in self.terms) - indexed)
        limits.check_groups(self.groups.count if self.groups else 0)

    @classmethod
    def of(cls, calls: tuple[Call, ...], setting: Setting) -> "Design":
        """Bind the calls of a formula to the training data."""
        return cls(bind_terms(calls, setting))

    def replacing(self, changes: Mapping[Any, Term]) -> "Design":
        """The design with some of its terms, the keys of `changes`, exchanged for others."""
        return Design(tuple(changes.get(term, term) for term in self.terms))

    @cached_property
    def penalty(self) -> Penalty:
        """The penalties of all the terms, joined over the columns of C."""
        return Penalty.joined([Penalty.none(1), *(term.penalty for term in self.terms)])

    @cached_property
    def groups(self) -> Groups | None:
        """The place in C of the widest random effect, if it is wide enough to have no columns.

        Beside ar(), each series must lie within one of its groups.
        """
        widest = None
        for (term, columns), (_, taus) in zip(self.places(), self.numbered(), strict=True):
            if not isinstance(term, RandomEffect) or term.width < INDEXED_FROM:
                continue
            if widest and term.width <= widest.width:
                continue
            names = {x.name for x in term.grouping.columns}
            if self.time_index and not names.issubset(self.time_index.within):
                continue
            count = len(term.grouping.levels)
            widest = Groups(columns.start, count, taus.start, term.width // count)
        return widest

    @cached_property
    def group_term(self) -> RandomEffect | None:
        """The random effect that has no columns, and whose place `groups` gives."""
        for term in self.random_effects:
            if self.groups and self.place(term) == self.groups.columns:
                return term
        return None

    @cached_property
    def ungrouped_penalty(self) -> Penalty:
        """The penalty on all columns but those of any `groups`, whose λ it still lists."""
        if not self.groups:
            return self.penalty
        return replace(self.penalty, weights=self.groups.others(self.penalty.weights))

    @property
    def width(self) -> int:
        """The number of coefficients, with the intercept and any `groups`."""
        return int(self.penalty.weights.shape[1])

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of the data columns on which the linear predictor depends."""
        return tuple(dict.fromkeys(key for term in self.predictor_terms for key in term.keys))

    @property
    def extra_parameters(self) -> int:
        """The number of parameters in the hinges of any breaks(), which have no columns."""
        return sum(term.extra_parameters for term in self.breaks)

    @property
    def time_index(self) -> TimeIndex | None:
        """What orders the noise, if the design has ar()."""
        for term in self.terms:
            if isinstance(term, Autocorrelation):
                return term.time_index
        return None

    @property
    def linear(self) -> bool:
        """Whether the predictor is C times Gaussian coefficients, and so has closed forms."""
        return not self.breaks and not any(term.rectifiers(0, 1) for term in self.smooths)

    @property
    def smooths(self) -> list[Smooth]:
        """The splines in one column: s(x), piecewise() and cyclic()."""
        return [term for term in self.terms if isinstance(term, Smooth)]

    @property
    def surfaces(self) -> list[Surface]:
        """The smooths of several columns: s(x, z), te() and ti()."""
        return [term for term in self.terms if isinstance(term, Surface)]

    @property
    def random_effects(self) -> list[RandomEffect]:
        """The random intercepts, slopes and curves."""
        return [term for term in self.terms if isinstance(term, RandomEffect)]

    @property
    def lags(self) -> list[Lag]:
        """The distributed lags."""
        return [term for term in self.terms if isinstance(term, Lag)]

    @property
    def breaks(self) -> list[Breaks]:
        """The breaks() terms, of which there is at most one."""
        return [term for term in self.terms if isinstance(term, Breaks)]

    @property
    def predictor_terms(self) -> list[Term]:
        """The terms that add to the predictor, which are all but any ar()."""
        return [term for term in self.terms if not isinstance(term, Autocorrelation)]

    def groupings(self, x: Column) -> set[str]:
        """The factors whose levels each have a smooth of x to themselves."""
        keys: set[str] = set()
        for term in self.terms:
            if term.size and _forms(term, x):
                keys.update(column.key for column in term.predictors if column.categorical)
        return keys

    def cycles(self, x: Column) -> list[Cycle]:
        """Return the cycle of each term that is periodic in x."""
        cycles = [term.cycle(x) for term in self.terms]
        return [cycle for cycle in cycles if cycle]

    def resolution(self, x: Column, percentiles: Array) -> tuple[list[Array], float]:
        """Each term's knots along x, and the closest spacing of those in any cycle."""
        step = min((cycle.step for cycle in self.cycles(x)), default=np.inf)
        knots = [term.knots(x, percentiles) for term in self.terms]
        for term in self.terms:
            for form in _forms(term, x):
                if form == x:
                    continue
                # A term in log(x), say, is no cubic in x, so a grid needs more points to follow it.
                transformed = form.positions(percentiles)
                extra = np.linspace(transformed[0], transformed[-1], 30)
                edges = np.union1d(term.knots(form, transformed), extra)
                knots.append(np.clip(form.decode(edges), percentiles[0], percentiles[-1]))
        return knots, step

    def places(self) -> Iterator[tuple[Term, slice]]:
        """Each term, with the slice of its columns."""
        start = 1
        for term in self.terms:
            yield term, slice(start, start + term.width)
            start += term.width

    def place(self, term: Term) -> slice:
        """Return the slice of C that holds a term's columns."""
        return next(columns for candidate, columns in self.places() if candidate is term)

    @property
    def offsets(self) -> list[Column]:
        """The data columns that offset() adds to the linear predictor."""
        return [term.x for term in self.terms if isinstance(term, Offset)]

    def offset(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """Return the sum of the offsets at each row, or its derivative along one predictor."""
        total = np.zeros(len(table))
        for x in self.offsets:
            if deriv == 0:
                total += table.values[x.key]
            elif deriv == 1 and along == x.key:
                total += 1
        return total

    def less_offset(self, table: Table) -> Table:
        """Return the rows with the offset taken from y, as a Gaussian model fits them."""
        if not self.offsets:
            return table
        return table.with_response(table.y - self.offset(table), table.weights)

    def matrix(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """C at these rows, or its derivative along one predictor."""
        return self._matrix(self.terms, table, along, deriv)

    def split(self, table: Table, along: str = "", deriv: int = 0) -> tuple[Array, Any]:
        """C without the columns of any `groups`, and each row's part in those."""
        group_term = self.group_term
        others = tuple(term for term in self.terms if term is not group_term)
        matrix = self._matrix(others, table, along, deriv)
        members = group_term.members(table, along, deriv) if group_term else None
        return matrix, members

    def compact(self, table: Table) -> tuple[Any, Any]:
        """Return C without the columns of any `groups`, and each row's part in those.

        Unlike that of `split`, the matrix is sparse if a second large grouping has columns in it.
        """
        if not self.has_sparse_columns:
            return self.split(table)
        blocks = [scipy.sparse.csr_array(np.ones((len(table), 1)))]
        members = None
        for term in self.terms:
            if not isinstance(term, RandomEffect):
                blocks.append(scipy.sparse.csr_array(term.columns(table)))
            elif term is self.group_term:
                members = term.members(table)
            else:
                blocks.append(term.members(table).block(len(term.grouping.levels)))
        return scipy.sparse.hstack(blocks, format="csr"), members

    @cached_property
    def has_sparse_columns(self) -> bool:
        """Whether intercepts beside the `groups` are so many that their columns are kept sparse."""
        if (
            not self.groups
            or self.time_index
            or not self.linear
            or self.ungrouped_penalty.has_dense_pairs
        ):
            return False
        return sum(term.width for term in self.random_effects) >= self.groups.width + INDEXED_FROM

    def dense_places(self) -> Iterator[tuple[Term, slice]]:
        """Each term that has columns, with their slice among those that remain without `groups`."""
        start = 1
        for term in self.terms:
            if term is not self.group_term:
                yield term, slice(start, start + term.width)
                start += term.width

    def sparse(self, table: Table) -> Any:
        """C, as a sparse matrix if it has `groups`."""
        matrix, members = self.split(table)
        if self.groups is None:
            return matrix
        before, after = map(scipy.sparse.csr_array, np.hsplit(matrix, [self.groups.start]))
        return scipy.sparse.hstack([before, members.block(self.groups.count), after], format="csr")

    def times(
        self, table: Table, theta: Array, along: str = "", deriv: int = 0, paired: bool = False
    ) -> Array:
        """Return the linear predictor Cθ + offset, or its derivative along one predictor.

        `theta` has the shape (draws, width), and the result (rows, draws). With `paired`, row i of
        the table takes draw i alone, and the result has the shape (1, rows).
        """
        if deriv or paired:
            matrix, members = self.split(table, along, deriv)
        else:
            matrix, members = self.compact(table)
        groups = self.groups
        others = groups.others(theta) if groups else theta
        values = np.einsum("ij,ij->i", matrix, others)[None] if paired else matrix @ others.T
        if self.offsets:
            offset = self.offset(table, along, deriv)
            values += offset[None] if paired else offset[:, None]
        if not groups:
            return values

        # Rows of the population or of a new group have a negative code, and get no effect.
        known = members.codes >= 0
        if not known.any():
            return values
        for n, feature in enumerate(members.features.T * known):
            columns = groups.start + n * groups.count + members.codes
            if paired:
                values += theta[np.arange(len(theta)), columns] * feature
            else:
                values += (theta[:, columns] * feature).T
        return values

    @staticmethod
    def _matrix(terms: tuple[Term, ...], table: Table, along: str, deriv: int) -> Array:
        """Return an intercept and the columns of these terms, or their derivative."""
        matrix = np.zeros((len(table), 1 + sum(term.width for term in terms)))
        matrix[:, 0] = 1 if deriv == 0 else 0
        start = 1
        for term in terms:
            if deriv == 0 or along in term.keys:
                matrix[:, start : start + term.width] = term.columns(table, along, deriv)
            start += term.width
        return matrix

    def pieces(self) -> tuple[str, Array] | None:
        """If every column is a piecewise cubic in one predictor, return its key and the knots."""
        if (
            len(self.keys) != 1
            or self.time_index
            or self.offsets
            or not self.smooths
            or not all(term.cubic for term in self.smooths)
        ):
            return None
        edges = [term.knots(term.predictors[0], np.empty(0)) for term in self.smooths]
        return self.keys[0], np.unique(np.concatenate(edges))

    def axis(self, x: Column) -> LogAxis | None:
        """The log axis of a term in x, if one has it."""
        for term in self.terms:
            if isinstance(term, Smooth) and term.axis and term.predictors[0] == x:
                return term.axis
            for form in _forms(term, x):
                name = form.name
                if isinstance(name, Applied) and name.function.startswith("log"):
                    edge = TRANSFORMS[name.function].edge
                    return LogAxis(edge, edge + max(1e-40, abs(edge) * 1e-12))
        return None

    def numbered(self) -> Iterator[tuple[Term, slice]]:
        """Each term, with the slice of its λ."""
        first = 0
        for term in self.terms:
            yield term, slice(first, first + len(term.penalty))
            first += len(term.penalty)

    def unseen(
        self, table: Table, along: str = "", deriv: int = 0
    ) -> Iterator[tuple[Array, Members]]:
        """Yield, for each random effect that meets new groups, what drawing their effects needs.

        That is the position of the λ of each of a group's columns, and the rows' part in the new
        groups, which are numbered from 1. Other rows have the number 0, and features of zero.
        """
        for term, taus in self.numbered():
            if not isinstance(term, RandomEffect):
                continue
            new = term.grouping.unseen(table)
            if new.any():
                features = term.members(table, along, deriv).features * (new[:, None] > 0)
                # The level and the slope have a λ each, and all the other columns share a third.
                positions = taus.start + np.minimum(np.arange(features.shape[1]), 2)
                yield positions, Members(new, features)

    def far(self, table: Table) -> Array:
        """Which rows lie far from the data of some surface."""
        far = np.zeros(len(table), bool)
        for term in self.surfaces:
            far |= term.far(table)
        return far

    def reading(self, penalized: bool = True) -> Reading:
        """Return the coefficients' names, and the matrix that takes θ to them in the user's units.

        With `penalized=False`, only those of the terms that have no penalty are listed.
        """
        names = ["Intercept"]
        blocks = [np.eye(1)]
        shifts = []
        for term, columns in self.places():
            if penalized or not term.penalty:
                reading = term.reading()
                # A column must not pass for one of the parameters that it is listed beside.
                names += [f"`{name}`" if name in _RESERVED else name for name in reading.names]
                blocks.append(reading.matrix)
                shifts.append((columns, reading.shifts))
            else:
                blocks.append(np.empty((0, term.width)))
                if isinstance(term, Smooth):
                    shifts.append((columns, term.reading().shifts))

        if any(map(scipy.sparse.issparse, blocks)):
            sparse_blocks = [scipy.sparse.coo_array(block) for block in blocks]
            matrix = scipy.sparse.block_diag(sparse_blocks, format="lil")
        else:
            matrix = scipy.linalg.block_diag(*blocks)
        for columns, rows in shifts:
            # Where random intercepts stand for a main effect, a level's constant stays with it.
            if set(rows) <= set(names):
                for name, row in rows.items():
                    matrix[[names.index(name)], columns] += row[None]
        return Reading(names, matrix.tocsr() if scipy.sparse.issparse(matrix) else matrix)

    def label_of(self, column: int) -> str:
        """Return the label of the term to which a column of C belongs."""
        owners = (term.label for term, place in self.places() if place.start <= column < place.stop)
        return next(owners, "the intercept")


def _forms(term: Term, x: Column) -> list[Column]:
    """Return the predictors of a term that are x itself, or a function of it such as log(x)."""
    return [column for column in term.predictors if x in (column, column.source)]

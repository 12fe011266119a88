"""Spline terms: `s(x)`, `piecewise(x)` and `cyclic(x)`, each with or without `by=`."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayes_splines.bases import Basis
from bayes_splines.bases.axes import LogAxis
from bayes_splines.bases.basis import distinct_phases
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.priors.penalties import Penalty
from bayes_splines.priors.shapes import Rectifier
from bayes_splines.support.arrays import Array
from bayes_splines.terms.by import Levels, multiplied, multiplier_size, warn_of_codes
from bayes_splines.terms.calls import Call, Grammar, Record, Setting, product_of
from bayes_splines.terms.cycles import Cycle
from bayes_splines.terms.spline import Spline, roomy_size
from bayes_splines.terms.tunable import Tunable
from bayes_splines.terms.views import Reading, View
from bayes_splines.terms.writing import quote, written_column


class Bends(NamedTuple):
    """The uncertainty that future bends of a trend add at some `rows` past the data.

    Each of a term's curves has its own standard normal shocks, and adds `sizes` × (`responses` @
    its shocks). `sizes` has the shape (rows, curves), and `responses` (rows, shocks).
    """

    rows: Array
    sizes: Array
    responses: Array


@dataclass(frozen=True, eq=False)
class Smooth(Tunable):
    """A spline, or a spline times a number, or a spline for each level of a factor.

    Attributes
    ----------
    options
        The formula's keywords, from which it is made again at another k.
    shared
        What other terms hold of the levels' average curve: "nothing", its "line", or the whole
        "curve". That much of the levels' curves sums to zero. "first line" is the line of the
        first level, and not of the average, as fits saved in format 1 have it.
    """

    name: str
    spline: Spline
    options: Mapping[str, Any]
    by: Column | None = None
    shared: str = "nothing"

    implicit: ClassVar[Mapping[str, Any]] = {}
    grammar = Grammar(
        "s",
        keywords=(
            "k",
            "basis",
            "degree",
            "knots",
            "penalty",
            "by",
            "shape",
            "axis",
            "origin",
            "adaptive",
            "line",
            "trend",
        ),
    )

    @classmethod
    def bind(cls, call: Call, setting: Setting) -> "Smooth":
        """Build the spline on the training data, and find what it shares with other terms."""
        x = setting.varying(*call.columns[0])
        options = {**call.options, **cls.implicit}
        by = setting.schema.column(*options.pop("by")) if "by" in options else None
        name = cls._name(call, setting)
        try:
            _check_keywords(x, by, options)
            spline = cls._spline(x, by, options, setting.profiles)
        except InputError as error:
            raise InputError(f"In {name}: {error}") from None

        shared = "nothing"
        if by is not None and not by.categorical:
            warn_of_codes(by, setting.profiles[by.key])
        elif by is not None and not spline.shape:
            line = product_of(x)
            if cls._curve(call) in setting.held:
                shared = "curve"
            elif line in setting.held and line in cls.holds(call, setting.schema):
                shared = "line"
        return cls(name, spline, options, by, shared)

    @classmethod
    def holds(cls, call: Call, schema: Schema) -> set[Hashable]:
        """Mark the curve and, unless it is periodic, its line. A multiplied curve holds neither."""
        x, *by = (schema.column(*use) for use in call.uses)
        if by and not by[0].categorical:
            return set()
        if not call.options.get("line", True):
            return set()
        if "period" in call.options:
            return {cls._curve(call)}
        return {cls._curve(call), product_of(x)}

    def record(self) -> Record:
        grouping = {"by": self.by and self.by.key, "shared": self.shared}
        call = {"kind": self.grammar.function, "name": self.name, "options": dict(self.options)}
        return call | grouping | self.spline.record()

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Smooth":
        spline = Spline.restore(record, columns)
        by = columns[record["by"]] if record["by"] else None
        return cls(record["name"], spline, record["options"], by, record["shared"])

    @property
    def label(self) -> str:
        return f"{self.name}:{self.by.name}" if self.by else self.name

    @property
    def predictors(self) -> tuple[Column, ...]:
        return (self.spline.x, self.by) if self.by else (self.spline.x,)

    @property
    def basis(self) -> Basis:
        return self.spline.basis

    @property
    def axis(self) -> LogAxis | None:
        """The axis along which the term is smooth, unless that is its main column itself."""
        return self.spline.axis

    @property
    def size(self) -> tuple[int, ...]:
        return (self.basis.size,)

    @property
    def periodic(self) -> bool:
        return self.grammar.periodic

    def along_axis(self, x: Array) -> Array:
        """Map values of x to the smooth's log axis, if it has one."""
        return self.axis.forward(x) if self.axis else x

    def stretch(self, ends: Array) -> list[Any]:
        """Round the two ends of an interval on the smooth's axis, as `adaptive=` would state them.

        They are given in the units of x, to about a twentieth of the interval.
        """
        x = self.predictors[0]
        if self.axis:
            places = self.axis.inverse(ends)
            resolution = np.diff(self.axis.inverse(ends[0] + np.diff(ends) * [0, 0.05]))[0]
        else:
            places = ends
            resolution = np.diff(ends)[0] / 20
        if x.zone is not None:
            # At a coarser resolution a time is shown as a bare date, which would lose its zone.
            resolution = min(resolution, 1.0)
        shown = [x.show(place, resolution) for place in places]
        return list(map(float, shown)) if x.kind == "number" else shown

    @cached_property
    def penalty(self) -> Penalty:
        """A unit penalty, with a λ for each curve and for each rough spot."""
        width = self.spline.width
        free = self.spline.free
        if self._levels is not None:
            return self._levels.penalty(Penalty.identity(self.name, width, free), self.name)
        spots = [Penalty.identity(label, size) for label, size in self._spots()]
        width -= sum(spot.width for spot in self.spline.spots)
        return Penalty.joined([Penalty.identity(self.label, width, free), *spots])

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """Return the spline's columns or their derivative, times `by` or copied for its levels."""
        x = self.spline.x
        values = self.spline.columns(table.values[x.key], deriv if along == x.key else 0)
        if self._levels:
            return self._levels.columns(values, table)
        return multiplied(values, self.by, table, along, deriv) if self.by else values

    def as_trend(self, ends: Array, mean_square: Callable[[Array], Array]) -> "Smooth":
        """The smooth, going on as a trend from these ends of its main column.

        `mean_square` gives the expected square of each row of its columns times its coefficients.
        """

        def of_each_curve(values: Array) -> Array:
            """Return the mean squares of one spline's rows in each curve: (curves, rows)."""
            levels = self._levels
            if levels is None:
                return mean_square(values)[None]
            squares = []
            for code in range(len(levels.by.levels)):
                table = Table.of({levels.by.key: np.full(len(values), code)}, len(values))
                squares.append(mean_square(levels.columns(values, table)))
            return np.array(squares)

        return replace(self, spline=self.spline.as_trend(ends, of_each_curve))

    def bends(self, table: Table, along: str = "", deriv: int = 0) -> Bends | None:
        """The new bends at any rows that lie past the ends of a trend, or their derivative."""
        x = self.spline.x
        trend = self.spline.trend
        if trend is None or (deriv and along not in self.keys):
            return None
        rows, responses = self.spline.bends(table.values[x.key], deriv if along == x.key else 0)
        if not len(rows):
            return None
        sizes = np.tile(trend.sizes, (len(rows), 1))
        if self.by and self.by.categorical:
            codes = table.values[self.by.key][rows]
            sizes *= self.by.indicators(codes, np.arange(len(trend.sizes)))
        elif self.by:
            sizes = multiplied(sizes, self.by, table.take(rows), along, deriv)
        return Bends(rows, sizes, responses)

    def rectifiers(self, start: int, spread: float) -> list[Rectifier]:
        """Return the constraint on each shaped curve, given the term's first column in C.

        The slopes are measured in units of the response's `spread`.
        """
        if not self.spline.shape:
            return []
        firsts = range(start, start + self.width, self.spline.width)
        return [self.spline.rectifier(first, spread) for first in firsts]

    def largest_size(self, profiles: Mapping[str, Profile], even_if_given: bool = False) -> int:
        """The largest k that the data could support, or 0 if the search may not choose k."""
        placed = self.options.get("knots") in (None, "quantile", "even") and not self.spline.spots
        k_is_open = even_if_given or self.options.get("k") is None
        return self._roomy_size(profiles) if placed and k_is_open and self.basis.penalty else 0

    def setting(self, keyword: str) -> Any:
        """Return a keyword as given, or "auto" if the search may choose it, or else None.

        Whoever states the basis gets that basis. A given k leaves only the axis and penalty open.
        """
        spline = self.spline
        stated = self.options.keys() - {"axis", "adaptive", "trend"}
        if keyword == "trend":
            if spline.trend:
                return True
            is_open = bool(self.basis.penalty) and not (self.periodic or spline.shape)
        elif keyword == "axis":
            plain_number = spline.x.kind != "time" and spline.x == spline.x.source
            # A curve that is convex along log x need not be convex along x.
            keeps_shape = not spline.shape.curvature
            is_open = stated <= {"k", "shape"} and plain_number and keeps_shape and not spline.spots
        elif keyword == "penalty":
            is_open = stated <= {"k"} and self.by is None
        else:
            is_open = keyword == "adaptive" and stated <= {"origin"} and self.by is None
        given = self.options.get(keyword, "auto")
        return None if given == "auto" and not is_open else given

    def rebuilt(self, profiles: Mapping[str, Profile], **keywords: Any) -> "Smooth":
        """The smooth with some of its keywords changed."""
        options = {**self._settled, **keywords}
        spline = self._spline(self.spline.x, self.by, options, profiles)
        # The spline itself remembers its size and its axis.
        stated = {
            key: value for key, value in keywords.items() if key in ("adaptive", "penalty", "knots")
        }
        return replace(self, spline=spline, options={**self.options, **stated})

    @property
    def written(self) -> str:
        """The smooth as a formula would state it, with its k and its axis written out."""
        keywords = [
            f"{key}={value!r}"
            for key, value in self._settled.items()
            if key in self.grammar.keywords
        ]
        by = [f"by={written_column(self.by)}"] if self.by else []
        return f"{self.grammar.function}({', '.join([quote(self.spline.x.name), *keywords, *by])})"

    def reading(self) -> Reading:
        """Return the coefficients as a textbook would write them, or else as they are sampled.

        A textbook basis is not centred, so its constant shifts the intercept or `by`'s effect.
        """
        textbook = self.spline.textbook(self.name)
        if textbook is None:
            width = self.spline.width
            names = [f"{label}.{n + 1}" for label in self._curve_labels for n in range(width)]
            return Reading(names[self._dropped :], np.eye(self.width))
        names, coordinates = textbook
        if self.by is None:
            return Reading(names, coordinates[1:], {"Intercept": coordinates[0]})
        if self._levels is None:
            names = [f"{name}:{self.by.name}" for name in names]
            return Reading(names, coordinates[1:], {self.by.name: coordinates[0]})

        levels = [self.by.level_name(code) for code in range(len(self.by.levels))]
        weights = self._levels.weights(np.arange(len(levels)))
        # The shape is (levels, textbook coefficients, columns of the term).
        by_level = weights[:, None] * coordinates[:, None]
        by_level = by_level.reshape(len(levels), len(coordinates), -1)[:, :, self._dropped :]
        constants = by_level[:, 0]
        curves = by_level[:, 1:]
        shifts = dict(zip(levels[1:], constants[1:] - constants[0], strict=True))
        names = [f"{name}:{level}" for level in levels for name in names]
        return Reading(names, np.vstack(list(curves)), {"Intercept": constants[0]} | shifts)

    def views(self, percentiles: Mapping[str, Array]) -> list[View]:
        """Show one curve for each level of a factor, or the curve where a numeric `by` is 1."""
        if self.by is None:
            return [View(self.label, self.spline.x)]
        values = [1] if self._levels is None else range(len(self.by.levels))
        pairs = zip(self._curve_labels, values, strict=True)
        return [View(label, self.spline.x, {self.by.key: value}) for label, value in pairs]

    def knots(self, x: Column, percentiles: Array) -> Array:
        return self.spline.edges if x == self.spline.x else np.empty(0)

    @property
    def cubic(self) -> bool:
        """Whether the smooth is a cubic in x between its `knots`, and straight beyond them."""
        return not (self.periodic or self.axis or self.spline.trend)

    @classmethod
    def _name(cls, call: Call, setting: Setting) -> str:
        return f"{cls.grammar.function}({call.columns[0][0]})"

    @classmethod
    def _curve(cls, call: Call) -> Hashable:
        """The mark of a term that can fit the average of this one's curves."""
        return cls.grammar.function, call.columns[0][0], repr(call.options.get("period"))

    @classmethod
    def _spline(
        cls,
        x: Column,
        by: Column | None,
        options: Mapping[str, Any],
        profiles: Mapping[str, Profile],
    ) -> Spline:
        """Build the spline in x, divided by the typical size of any numeric `by`."""
        spline = Spline.of(x, profiles[x.key], options)
        size = multiplier_size(by, profiles[by.key]) if by else 1.0
        return replace(spline, coefficients=spline.coefficients / size)

    def _roomy_size(self, profiles: Mapping[str, Profile]) -> int:
        return roomy_size(profiles[self.spline.x.key])

    @property
    def _settled(self) -> dict[str, Any]:
        """The keywords that give this very spline, and leave nothing to be chosen."""
        settled = dict(self.options)
        if self.options.get("knots") in (None, "quantile", "even"):
            settled = {"k": None} | settled | {"k": self.basis.size}
        if self.axis:
            return settled | {"axis": "log", "origin": self.axis.origin}
        return settled | {"axis": "linear"} if self.setting("axis") else settled

    def _spots(self) -> list[tuple[str, int]]:
        """The label and the width of each rough spot."""
        spline = self.spline
        widths: dict[str, int] = {}
        for spot in spline.spots:
            # The label gives the spot's middle, to within a few spacings of its knots.
            knot_before, middle = spline.in_x(spot.ends.mean() - spot.spacing * np.array([1, 0]))
            label = f"{self.label} near {spline.x.show(middle, 4 * (middle - knot_before))}"
            while label in widths:
                label += "′"
            widths[label] = spot.width
        return list(widths.items())

    @cached_property
    def _levels(self) -> Levels | None:
        """How the spline is copied for the levels of `by`, or None if `by` is not a factor."""
        if self.by is None or not self.by.categorical:
            return None
        width = self.spline.width
        if self.shared == "first line":
            return Levels(self.by, width, centred=0, dropped=1)
        centred = {"line": 1, "curve": width}.get(self.shared, 0)
        return Levels.of(self.by, width, self.spline.free, centred)

    @property
    def _curve_labels(self) -> list[str]:
        return self._levels.labels(self.name) if self._levels else [self.label]

    @property
    def _dropped(self) -> int:
        return self._levels.dropped if self._levels else 0


def _check_keywords(x: Column, by: Column | None, options: Mapping[str, Any]) -> None:
    """Refuse keywords of a smooth that cannot be used together."""
    if by == x:
        raise InputError("by= must name another column.")
    if by and not options.get("line", True):
        raise InputError("line=False cannot be used with by=.")
    adaptive = options.get("adaptive", "auto") not in ("auto", False)
    unpenalized = options.get("penalty", "auto") is None
    truncated = options.get("basis") == "truncated"
    if adaptive and (by or options.get("shape") or unpenalized or truncated):
        raise InputError("adaptive= needs a penalized B-spline, without by= or shape=.")


class Piecewise(Smooth):
    """Truncated powers with no penalty."""

    implicit = {"basis": "truncated", "penalty": None}
    grammar = Grammar("piecewise", keywords=("knots", "degree", "by"), required=("knots",))

    @classmethod
    def _curve(cls, call: Call) -> Hashable:
        return super()._curve(call), repr(call.options["knots"]), call.options.get("degree", 1)


class Cyclic(Smooth):
    """A periodic spline."""

    grammar = Grammar(
        "cyclic", keywords=("period", "k", "penalty", "by"), required=("period",), periodic=True
    )

    def knots(self, x: Column, percentiles: Array) -> Array:
        return np.empty(0)

    def cycle(self, x: Column) -> Cycle | None:
        if x != self.spline.x:
            return None
        period = self.basis.splines.width
        return Cycle(period, period / self.basis.size, self.spline.local_time)

    @classmethod
    def _name(cls, call: Call, setting: Setting) -> str:
        """Name the term, with its period if the formula has another cycle in the same column."""
        periods = set()
        for other in setting.calls:
            if other.columns == call.columns and other.function == cls.grammar.function:
                periods.add(repr(other.options["period"]))
        period = f", period={call.options['period']!r}" if len(periods) > 1 else ""
        return f"cyclic({call.columns[0][0]}{period})"

    def _roomy_size(self, profiles: Mapping[str, Profile]) -> int:
        profile = profiles[self.spline.x.key].mapped(self.spline.local_time)
        return distinct_phases(profile, self.basis.splines.width)

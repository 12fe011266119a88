"""One spline in one column, in mixed-model form and averaging zero over the training rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_splines import bases
from bayes_splines.bases import Basis
from bayes_splines.bases.axes import LogAxis
from bayes_splines.bases.basis import DEFAULT_K
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.bases.mixed import mixed_model_form
from bayes_splines.bases.shapes import Shape
from bayes_splines.bases.spots import Spot
from bayes_splines.bases.trend import Columns, Trend
from bayes_splines.errors import InputError, require_choice, require_finite
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.priors.shapes import (
    CURVATURE_SCALE,
    SLOPE_SCALE,
    VARIATION_SCALE,
    CurvatureRectifier,
    Rectifier,
)
from bayes_splines.support.arrays import Array
from bayes_splines.terms.calls import Record

BASES = {"bspline": bases.bspline, "truncated": bases.truncated, "natural": bases.natural}


@dataclass(frozen=True, eq=False)
class Spline:
    """A centred spline in x, whose columns are the `free` polynomials and then the penalized ones.

    Attributes
    ----------
    coefficients
        The B-spline coefficients of each column.
    shape
        Any signs that its slope and its curvature must have.
    wall_clock
        Whether it follows the clocks of x's time zone, as a daily or weekly cycle does.
    axis
        The log axis on which its basis lies, if it has one.
    spots
        Its rough spots, whose columns come last.
    trend
        How it goes on past the data, once it has been fitted as a trend of time.
    """

    x: Column
    basis: Basis
    coefficients: Array
    free: int
    shape: Shape
    wall_clock: bool = False
    axis: LogAxis | None = None
    spots: tuple[Spot, ...] = ()
    trend: Trend | None = None

    @classmethod
    def of(cls, x: Column, profile: Profile, options: Mapping[str, Any]) -> "Spline":
        """Build a spline from the keywords of `s()`, or with a `period` those of `cyclic()`.

        `profile` is the distribution of x, which places the knots and centres the columns.
        """
        keywords = dict(options)
        shape = Shape.of(keywords.pop("shape", None))
        if shape.curvature:
            if keywords.keys() & {"basis", "degree", "penalty"}:
                raise InputError(
                    f"A {shape.words[-1]} curve has its own basis and penalty. Leave out basis=, "
                    "degree= and penalty=."
                )
            keywords["penalty"] = "third derivative"
        line = keywords.pop("line", True)
        require_choice("line", line, [True, False])
        trend = keywords.pop("trend", "auto")
        require_choice("trend", trend, ["auto", True, False])
        wall_clock = "period" in keywords and keeps_civil_time(x, x.span(keywords["period"]))
        if wall_clock:
            profile = profile.mapped(x.wall_clock)
        axis = _axis(x, profile, keywords.pop("axis", "auto"), keywords.pop("origin", None))
        if axis:
            profile = profile.mapped(axis.forward)
        spots = _spots(x, profile, axis, keywords.pop("adaptive", "auto"))
        basis = _basis(x, profile, axis, keywords)
        if shape and (basis.kind == "natural" or basis.penalty is None):
            raise InputError("shape= needs a penalized B-spline or truncated basis.")
        if trend is True and (shape or basis.penalty is None):
            raise InputError("trend=True needs a penalty, and no shape=.")
        free, penalized = mixed_model_form(basis)
        if not line:
            if shape or basis.kind == "truncated" or basis.penalty is None:
                raise InputError(
                    "line=False needs a penalized B-spline or natural spline, and no shape=."
                )
            free = free[:, 1:]
        coefficients = np.hstack([free, penalized])
        # B-splines sum to one, so a shift of the coefficients is a shift of the curve.
        means = profile.counts @ basis.splines.sparse_design(profile.points) / profile.counts.sum()
        centred = coefficients - means @ coefficients
        return cls(x, basis, centred, free.shape[1], shape, wall_clock, axis, spots)

    def record(self) -> Record:
        """Return the spline's part of a saved fit, as plain values."""
        basis = self.basis
        splines = basis.splines
        return {
            "x": self.x.key,
            "basis": basis.kind,
            "penalty": basis.penalty,
            "breakpoints": splines.breakpoints,
            "degree": splines.degree,
            "ends": splines.ends,
            "span": basis.span,
            "coefficients": self.coefficients,
            "free": self.free,
            "direction": self.shape.direction,
            "curvature": self.shape.curvature,
            "wall_clock": self.wall_clock,
            "axis": self.axis and vars(self.axis),
            "spots": [vars(spot) for spot in self.spots],
            "trend": self.trend and vars(self.trend),
        }

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Spline":
        """Rebuild a spline from its saved record, given the predictors by their keys."""
        splines = BSplines(record["breakpoints"], record["degree"], record["ends"])
        return cls(
            x=columns[record["x"]],
            basis=Basis(record["basis"], splines, record["span"], record["penalty"]),
            coefficients=record["coefficients"],
            free=record["free"],
            shape=Shape(record["direction"], record["curvature"]),
            wall_clock=record["wall_clock"],
            axis=LogAxis(**record["axis"]) if record["axis"] else None,
            spots=tuple(Spot(**spot) for spot in record["spots"]),
            trend=Trend(**record["trend"]) if record["trend"] else None,
        )

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[1]) + sum(spot.width for spot in self.spots)

    @property
    def edges(self) -> Array:
        """The ends of the data and every knot between them, in the units of x."""
        edges = np.concatenate(
            [self.basis.splines.breakpoints, *(spot.edges for spot in self.spots)]
        )
        if self.axis and self.basis.penalty:
            # In x it is no cubic, and a grid needs more points to follow it.
            edges = np.append(edges, np.linspace(edges.min(), edges.max(), 50))
        edges = np.unique(self.in_x(edges))
        return edges[np.diff(edges, prepend=-np.inf) > 1e-13 * np.abs(edges)]

    def in_x(self, places: Array) -> Array:
        """Map places on the spline's axis back to the units of x."""
        return self.axis.inverse(places) if self.axis else places

    def local_time(self, x: Array) -> Array:
        """Map x to the time on the wall, if the spline is a cycle that follows the clocks."""
        return self.x.wall_clock(x) if self.wall_clock else x

    def columns(self, x: Array, deriv: int = 0) -> Array:
        """Return the spline's columns at x, or their derivative in x: (points, width)."""
        return self._through_axis(self._continued, x, deriv)

    def as_trend(self, ends: Array, mean_square: Callable[[Array], Array]) -> "Spline":
        """Return the spline, continued as a trend past these ends of x.

        `mean_square` is as for `Trend.of`.
        """
        first, last = self._to_axis(ends)
        knots = [self.basis.splines.breakpoints, *(spot.edges for spot in self.spots)]
        # Knots that differ only by rounding would make steps too short to take a slope over.
        shares = np.clip((np.concatenate(knots) - first) / (last - first), 0, 1).round(6)
        edges = np.interp(np.union1d(shares, [0, 1]), [0, 1], [first, last])
        # Each piece is measured in as many steps as its degree, and the whole in at least two.
        count = max(self.basis.splines.degree * (len(edges) - 1), 2)
        times = np.interp(np.linspace(1, len(edges), count + 1), np.arange(len(edges)) + 1, edges)
        return replace(self, trend=Trend.of(times, self._on_axis, mean_square))

    def bends(self, x: Array, deriv: int) -> tuple[Array, Array]:
        """Return which x lie past the ends of the trend, and `Trend.bends` at those."""
        assert self.trend is not None
        rows = np.flatnonzero(self.trend.beyond(self._to_axis(x)))
        return rows, self._through_axis(self.trend.bends, x[rows], deriv)

    def _to_axis(self, x: Array) -> Array:
        return self.axis.forward(x) if self.axis else self.local_time(x)

    def _through_axis(self, columns: Columns, x: Array, deriv: int) -> Array:
        """Evaluate columns f(u) on the axis u(x), or by the chain rule their derivative in x.

        The first derivative is f′ u′, and the second is f″ u′² + f′ u″.
        """
        u = self._to_axis(x)
        if self.axis is None:
            return columns(u, deriv)
        values = columns(u, deriv) * self.axis.slope(x)[:, None] ** deriv
        if deriv == 2:
            return values + columns(u, 1) * self.axis.bend(x)[:, None]
        return values

    def _continued(self, u: Array, deriv: int) -> Array:
        """Evaluate the columns at places u on the axis, with any trend past the data."""
        if self.trend is None:
            return self._on_axis(u, deriv)
        return self.trend.continued(self._on_axis, u, deriv)

    def _on_axis(self, u: Array, deriv: int) -> Array:
        """Evaluate the basis and any rough spots at places u on the axis, with no trend."""
        values = self.basis.splines.evaluate(u, self.coefficients, deriv)
        if not self.spots:
            return values
        return np.hstack([values, *(spot.columns(u, deriv) for spot in self.spots)])

    def rectifier(self, start: int, spread: float) -> Rectifier:
        """The constraint that gives the spline its shape, if its first column is at `start`.

        Slopes are measured in units of the response's `spread`.
        """
        matrix, floor = self.shape.inequalities(self.basis.splines, self.coefficients)
        slopes = matrix / spread
        columns = slice(start, start + self.width)
        if not self.shape.curvature:
            on_slope = np.diag(np.abs(slopes).mean(axis=0))[: self.free] / SLOPE_SCALE
            return Rectifier(columns, slopes, on_slope)
        curvatures = slopes[1:]
        average = curvatures.mean(axis=0)
        rows = [(curvatures - average) / np.sqrt(len(curvatures)) / VARIATION_SCALE]
        if self.shape.direction:
            rows.append(slopes[0] / SLOPE_SCALE)
        rows.append(average / CURVATURE_SCALE)
        return CurvatureRectifier(columns, slopes, np.vstack(rows), floor)

    def textbook(self, label: str) -> tuple[list[str], Array] | None:
        """Return names for the coefficients as R would give them, and the map from θ to them.

        The map's first row gives the constant. A penalized B-spline has no such form: None.
        """
        if self.basis.kind == "truncated":
            x = self.axis.describe(self.x.name) if self.axis else self.x.name
            powers = ["", "^2", "^3"][: self.basis.splines.degree]
            gap = float(np.diff(self.basis.splines.breakpoints).min())
            shown = self.x if self.x == self.x.source else Column(x)
            knots = (shown.show(knot, gap / 100) for knot in self.basis.knots)
            names = [x + power for power in powers] + [f"({x} - {k})+{powers[-1]}" for k in knots]
        elif self.basis.penalty is None:
            names = [f"{label}.{position + 1}" for position in range(self.width)]
        else:
            return None
        return names, self.basis.coordinates(self.coefficients)


def roomy_size(profile: Profile) -> int:
    """The most basis functions worth having. Few values get a knot between each two of them too."""
    return max(profile.distinct, min(2 * profile.distinct + 1, 2 * DEFAULT_K))


def keeps_civil_time(x: Column, days: float) -> bool:
    """Whether a period is whole days, or a whole part of one. A tide's is neither."""
    ratio = max(days, 1 / days) if days > 0 else 0.5
    return x.zone is not None and abs(ratio - round(ratio)) < 1e-9


def _axis(x: Column, profile: Profile, axis: Any, origin: Any) -> LogAxis | None:
    """Return the log axis that `axis=` and `origin=` ask for, or None for a linear one.

    By default the origin is zero for positive data, and otherwise a little below the lowest x.
    """
    require_choice("axis", axis, ["auto", "linear", "log"])
    if axis != "log":
        if origin is not None:
            raise InputError("origin= sets the axis log(x − origin), so it needs axis='log'.")
        return None
    if x.kind == "time":
        raise InputError("Dates have no log axis. Smooth along the time since some start.")
    if origin is None:
        below = 2 * profile.lower - profile.landmarks[max(len(profile.landmarks) // 20, 1)]
        origin = 0.0 if profile.lower > 0 else below
    require_finite("origin", origin)
    if origin >= profile.lower:
        raise InputError(f"origin must lie below the data, which start at {profile.lower:g}.")
    return LogAxis(float(origin), profile.lower)


def _spots(x: Column, profile: Profile, axis: LogAxis | None, adaptive: Any) -> tuple[Spot, ...]:
    """Return a rough spot for each interval of x that `adaptive=` lists."""
    if isinstance(adaptive, bool) or adaptive == "auto":
        return ()
    pairs = isinstance(adaptive, list) and all(np.shape(each) == (2,) for each in adaptive)
    if not pairs:
        raise InputError(
            f"adaptive takes 'auto', True, False or stretches such as [[2, 5]], not {adaptive!r}."
        )
    spots = []
    for stretch in adaptive:
        ends = axis.forward(x.positions(stretch)) if axis else x.positions(stretch)
        margin = np.ptp(ends) / 8
        within_data = profile.lower - margin < ends.mean() < profile.upper + margin
        if not (ends[0] < ends[1] and within_data):
            raise InputError(
                f"The stretch {stretch} must run from low to high, "
                "and have its middle within the data."
            )
        spots.append(Spot.of(ends, profile))
    return tuple(spots)


def _basis(x: Column, profile: Profile, axis: LogAxis | None, keywords: dict[str, Any]) -> Basis:
    """Build the basis that a smooth's keywords ask for, with any knots mapped to its axis."""
    if "period" in keywords:
        return bases.cyclic(profile, period=x.span(keywords.pop("period")), **keywords)
    knots = keywords.get("knots")
    if knots is not None and knots not in ("quantile", "even"):
        if isinstance(knots, str) and x.kind == "number":
            require_choice("knots rule", knots, ["quantile", "even"])
        positions = x.positions(knots) if knots != [] else np.empty(0)
        keywords["knots"] = axis.forward(positions) if axis else positions
    elif keywords.get("k") is None and keywords.get("penalty", "auto") and profile.distinct > 2:
        keywords["k"] = min(DEFAULT_K, roomy_size(profile))
    kind = keywords.pop("basis", "bspline")
    require_choice("basis", kind, BASES)
    return BASES[kind](profile, **keywords)

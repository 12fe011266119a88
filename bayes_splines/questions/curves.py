"""The posterior of a curve, and the questions that people ask of one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.bases.axes import LogAxis
from bayes_splines.errors import InputError, require_choice, require_finite, require_fraction
from bayes_splines.inputs.columns import Column
from bayes_splines.posterior import bands
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions import peaks
from bayes_splines.questions.differences import Differences, differences
from bayes_splines.questions.naming import Description, Operation
from bayes_splines.questions.peaks import Crossing, Extremum
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array, row_chunks, stepped
from bayes_splines.support.links import IDENTITY, LOG, Link
from bayes_splines.support.report import Report, printable

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

# From points and an order of derivative to values in each draw. See `Curve.evaluate`.
type Function = Callable[[Array, int], Array]

# Any part of a curve is searched on at least as many points as a whole curve is.
_FEWEST_SEARCH_POINTS = 400
# By default, a table crosses the data in at most this many steps.
_TABLE_STEPS = 8


class Reference(NamedTuple):
    """The encoded x that a ratio is taken against, and where its data lie.

    `observed` is the x of the rows that inform the ratio. `bulk` is the range in which a plot or a
    table shows it by default, which leaves out the last few rows of each tail.
    """

    position: float
    observed: Array
    bulk: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Curve:
    """Posterior draws of a function of x, which can be evaluated anywhere.

    Subtract or divide two curves of one fit to contrast them.

    Attributes
    ----------
    name
        What the curve shows.
    x
        The predictor along which it runs, whose `name` is that of its column.
    grid, dense
        The points at which it is reported, and finer ones over the data at which it is searched.
    span
        The range of x in the data, or in its group's if the curve is one of `s(x, by=g)`. Peaks,
        crossings and regions are sought within it.
    link
        A scale on which the draws are nearer to normal, for simultaneous bands.
    period
        Its period, if it is cyclic.
    reference
        The value that means "no effect", if there is one.
    left_on
        The link whose scale its values are on, if it was asked for with scale="link".
    sides
        For a difference or ratio of two curves, their short names, such as ("barley", "lupins").
    """

    name: str
    x: Column
    grid: Array
    dense: Array
    _function: Function
    _posterior: Posterior
    span: tuple[float, float]
    link: Link = IDENTITY
    period: float | None = None
    reference: float | None = None
    left_on: Link = IDENTITY
    sides: tuple[str, str] | None = None
    _description: Description | None = None
    _against: Reference | None = None

    @property
    def draws(self) -> "xr.DataArray":
        """The curve in each draw, with the dimensions (chain, draw, x)."""
        dimension = f"{self.x.name} " if self.x.name in ("chain", "draw") else self.x.name
        return self._posterior.labelled(self.values.copy(), dimension, self.x.decode(self.grid))

    @cached_property
    def values(self) -> Array:
        """The curve's draws at the points of `grid`, as an array of shape (points, draws)."""
        return self._at(self.grid)

    @cached_property
    def dense_values(self) -> Array:
        """The curve's draws at the points of `dense`, as an array of shape (points, draws)."""
        return self._at(self.dense)

    @property
    def _log_axis(self) -> LogAxis | None:
        """The log scale on which x is smoothed and shown. A hazard's time is shown as it is."""
        regression = self._posterior.regression
        if regression.cells is not None and self.x == regression.cells.time:
            return None
        return regression.design.axis(self.x)

    def evaluate(self, x: Array, order: int) -> Array:
        """The curve, or its derivative of this order, in each draw.

        x of shape (points, 1) gives (points, draws), and x of shape (1, draws) gives each draw's
        value at its own point.
        """
        return self._function(x, order)

    def band(self, prob: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
        """The `mean`, `lower` and `upper` along x.

        A pointwise band holds the curve with probability `prob` at each x. A simultaneous band
        holds the whole of it with that probability. For a curve from `fit.ratio`, the mean is taken
        on the log scale, so that it is inverted when the ratio is.
        """
        lower, upper = self._band(self.values, prob, simultaneous)
        if self._against is None:
            mean = bands.average(self.values, self.link)
        else:
            mean = np.exp(np.log(self.values).mean(axis=1))
        columns = {"mean": mean, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, pd.Index(self.x.decode(self.grid), name=self.x.name))

    def table(self, values: Any = None, prob: float = 0.95) -> Report:
        """The `estimate`, which is the median, with `lower` and `upper` at chosen values of x.

        By default the values are round numbers across the data, and any ratio's reference.

        Examples
        --------
        >>> curve = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1).curve()
        >>> curve.table([10, 20, 30]).shape
        (3, 3)
        """
        require_fraction("prob", prob)
        points = self._round_points() if values is None else self.x.positions(values)
        if not len(points):
            raise InputError(f"No value of {self.x.name!r} was given.")
        training = self._posterior.training
        training.warn_if_beyond(self.x, points, training.held(None))
        draws = self._at(points)
        lower, upper = bands.pointwise(draws, prob)
        columns = {"estimate": np.median(draws, axis=1), "lower": lower, "upper": upper}
        table = pd.DataFrame(columns, pd.Index(self.x.decode(points), name=self.x.name))
        return Report.of(table, f"{self.name}, with {100 * prob:g}% intervals")

    def differs(
        self, value: float | None = None, prob: float = 0.95, simultaneous: bool = True
    ) -> Differences:
        """The stretches of x in which the curve's band excludes a value: 0, or 1 for a ratio.

        The result is a table with a row for each, a `sentence`, and a `plot` that shades them. The
        band is simultaneous by default, so that the difference of equal curves seldom shows any.

        Examples
        --------
        >>> curve = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1).curve()
        >>> curve.differs(-60)["direction"].tolist()
        ['above', 'below', 'above']
        """
        if value is None:
            value = self.reference or 0.0
        require_finite("The value", value)
        observed = self._observed
        band = observed._band(observed.dense_values, prob, simultaneous)
        return differences(observed, band, float(value), prob, simultaneous)

    def derivative(self, order: int = 1) -> "Curve":
        """The slope or the second derivative, from the basis itself. For times it is per day."""
        require_choice("order of derivative", order, [1, 2])
        subject = self._described.mattering("-", [self.x.name]).name
        if order == 1:
            name = f"slope of {subject} (per {self.x.unit})"
        else:
            name = f"second derivative of {subject} (per {self.x.unit}²)"
        return self._derived(name, partial(_derivative, self._function, order), 0.0)

    def regions(self, prob: float = 0.95, simultaneous: bool = True) -> Report:
        """The stretches of x, from `start` to `end`, in which the curve credibly rises or falls.

        These are where the band for the slope on the link scale excludes zero. The band is
        simultaneous by default, so that a flat curve seldom shows any.
        """
        slope = self._observed._slope_on_link()
        lower, upper = slope._band(slope.dense_values, prob, simultaneous)
        stretches = []
        for direction, margin in (("rising", lower), ("falling", -upper)):
            for start, end in peaks.positive_stretches(slope.dense, margin):
                stretches.append((start, end, direction))
        stretches.sort()
        columns = {
            "start": self.x.decode(np.array([start for start, _, _ in stretches])),
            "end": self.x.decode(np.array([end for _, end, _ in stretches])),
            "direction": [direction for _, _, direction in stretches],
        }
        kind = "simultaneous" if simultaneous else "pointwise"
        title = f"Where {self.name} rises or falls with {self.x.name} ({100 * prob:g}%, {kind})"
        notes = [] if stretches else ["The band for the slope includes zero everywhere."]
        return Report.of(pd.DataFrame(columns), title, notes)

    def peak(self, prob: float = 0.95) -> Extremum:
        """Where the curve is highest within the data, and how high.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> round(fit.curve("times").peak().median)
        32
        """
        return peaks.extremum(self._observed, 1, prob)

    def trough(self, prob: float = 0.95) -> Extremum:
        """Where the curve is lowest within the data, and how low. See `peak`."""
        return peaks.extremum(self._observed, -1, prob)

    def crossing(
        self,
        level: float = 0.0,
        prob: float = 0.95,
        *,
        direction: str = "any",
        which: str = "first",
    ) -> Crossing:
        """Where the curve passes a level, with the chances that it does so never or repeatedly.

        `direction` is "any", "up" or "down". Of several crossings, `which` takes the "first" or
        the "last".
        """
        return peaks.crossing(self._observed, level, prob, direction, which)

    def between(self, lower: Any, upper: Any) -> "Curve":
        """The part of the curve between two x, so that questions are asked of it alone.

        The part stops where the data do. On a cycle it may wrap around, as from 22 to 26 hours.

        Examples
        --------
        >>> curve = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1).curve()
        >>> round(curve.between(0, 25).crossing(-50).median)
        16
        """
        start, end = self.x.positions([lower, upper])
        if self.period is None:
            start = max(start, self.span[0])
            end = min(end, self.span[1])
        if start >= end:
            raise InputError(
                f"The curve has no stretch from {lower} up to {upper}. Give two increasing values "
                f"that take in some of the data, which run from {self.x.show_range(*self.span)}."
            )
        if self.period is None:
            dense = self._dense_within(start, end)
        else:
            count = len(self.dense) * max((end - start) / self.period, 1)
            limits.check_grid_points(count)
            dense = np.linspace(start, end, int(count))
        grid = np.append(dense[:-1:2], end)
        part = replace(self, grid=grid, dense=dense, span=(start, end), period=None)
        if self._against is None:
            return part
        return replace(part, _against=self._against._replace(bulk=part.span))

    def relative_to(self, reference: Any, ratio: bool = False) -> "Curve":
        """The difference from the curve's own value at one x, or the ratio to it."""
        point = self.x.positions(reference)[:1, None]
        training = self._posterior.training
        training.warn_if_beyond(self.x, point[0], training.held(None))
        fixed = self._fixed_at(point[0, 0])
        operation: Operation = "/" if ratio else "-"
        subject = self._described.mattering(operation, [self.x.name]).name
        contrast = self / fixed if ratio else self - fixed
        return replace(contrast, name=f"{subject} {operation} {fixed.name}", sides=None)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The mean and its band. The options are those of `plots.curve`."""
        from bayes_splines import plots

        return plots.curve(self, ax, **options)

    def __sub__(self, other: "Curve") -> "Curve":
        paired = self._paired_with(other)
        difference = partial(_difference, self._function, other._function)
        name, sides = self._described.against(other._described, "-")
        return replace(paired._derived(name, difference, 0.0), sides=sides)

    def __truediv__(self, other: "Curve") -> "Curve":
        paired = self._paired_with(other)
        refuse_ratio_on_link(self.left_on, other.left_on)
        name, sides = self._described.against(other._described, "/")
        ratio = replace(paired._derived(name, self._over(other), 1.0), sides=sides)
        if (ratio.dense_values > 0).all():
            return replace(ratio, link=LOG)
        return ratio

    @printable
    def __repr__(self) -> str:
        ends = self.x.show_range(self.grid.min(), self.grid.max())
        return f"Curve of {self.name} against {self.x.name}, from {ends}"

    @property
    def _described(self) -> Description:
        """The parts of the curve's name. Those of a slope or a contrast are just its name."""
        return self._description or Description(self.name)

    @property
    def _shown_span(self) -> tuple[float, float]:
        """The range of x that a plot or a table shows by default."""
        return self.span if self._against is None else self._against.bulk

    def _fixed_at(self, position: float) -> "Curve":
        """The flat curve that keeps, in each draw, this curve's value at one encoded x."""
        name = f"value at {self.x.name} = {self.x.show(position, np.ptp(self.dense) / 100)}"
        constant = partial(_constant, self._function, np.array([[position]]))
        return self._derived(name, constant, None)

    def _over(self, other: "Curve") -> Function:
        """The function that divides this curve by another."""
        return partial(_quotient, self._function, other._function)

    def _round_points(self) -> Array:
        """A few encoded x across the data, which are round numbers or, for dates, whole days."""
        from matplotlib.ticker import MaxNLocator

        start, end = self._observed._shown_span
        points = np.linspace(start, end, _TABLE_STEPS + 1)
        if self.x.kind == "number":
            ticks = np.asarray(
                MaxNLocator(_TABLE_STEPS, steps=[1, 2, 5, 10]).tick_values(start, end)
            )
            ticks = np.array([float(f"{tick:.12g}") for tick in ticks])
            points = ticks[(start <= ticks) & (ticks <= end)]
        if self.x.kind == "time" and end - start > _TABLE_STEPS:
            points = np.linspace(np.ceil(start), np.floor(end), _TABLE_STEPS + 1).round()
        if self._against is not None:
            points = np.union1d(points, [self._against.position])
        return points

    @property
    def _observed(self) -> "Curve":
        """The curve with its search grid limited to the range of x that has data."""
        if self.span == (self.dense[0], self.dense[-1]):
            return self
        return self._narrowed

    @cached_property
    def _narrowed(self) -> "Curve":
        """A copy of the curve whose search grid covers `span` alone, which must not be empty."""
        if self.span[0] >= self.span[1]:
            raise InputError(
                f"There is no stretch of {self.x.name} with data for each group in {self.name}, "
                "so any answer would be an extrapolation. Its band() shows how uncertain that is."
            )
        return replace(self, dense=self._dense_within(*self.span))

    def _dense_within(self, start: float, end: float) -> Array:
        """A search grid from `start` to `end`, spread as `dense` is and at least as fine."""
        ranks = np.arange(len(self.dense))
        first, last = np.interp([start, end], self.dense, ranks)
        points_per_cell = np.ceil(_FEWEST_SEARCH_POINTS / (last - first))
        dense = np.interp(stepped(first, last, 1 / points_per_cell), ranks, self.dense)
        dense[0] = start
        dense[-1] = end
        return dense

    def _at(self, points: Array) -> Array:
        """The curve's draws at some points, as a read-only array of shape (points, draws)."""
        count = self._posterior.draws.count
        limits.check_curve_cells(count, len(points))
        values = np.empty((len(points), count))
        for rows in row_chunks(len(points), count // 8):
            values[rows] = self.evaluate(points[rows, None], 0)
        values.flags.writeable = False  # They are kept, for the next question.
        return values

    def _slope_on_link(self) -> "Curve":
        """The curve's slope on the link scale: dη/dx = (dμ/dx) / (dμ/dη).

        This has the sign of the slope, without the skew that would widen a symmetric band.
        """
        if self.link is IDENTITY:
            return self.derivative()

        def slope(x: Array, _: int) -> Array:
            return self._function(x, 1) / self.link.slope(self._function(x, 0))

        return self._derived(self.name, slope, 0.0)

    def _band(self, values: Array, prob: float, simultaneous: bool) -> tuple[Array, Array]:
        """The lower and upper ends of a band, from the curve's `values` at some points."""
        require_fraction("prob", prob)
        if not simultaneous:
            return bands.pointwise(values, prob)
        return bands.simultaneous(values, self.dense_values, prob, self.link)

    def _derived(self, name: str, function: Function, reference: float | None) -> "Curve":
        """A new curve on the same grids, such as a slope or a contrast, which has no link."""
        return replace(
            self,
            name=name,
            _function=function,
            link=IDENTITY,
            reference=reference,
            left_on=IDENTITY,
            sides=None,
            _description=None,
            _against=None,
        )

    def _paired_with(self, other: "Curve") -> "Curve":
        """The curve limited to the x at which `other` has data too. Both must be of one fit."""
        paired = isinstance(other, Curve) and np.array_equal(
            other._posterior.draws["coef"], self._posterior.draws["coef"]
        )
        if not paired or other.x != self.x:
            raise InputError(
                "A contrast needs two curves of one fit, along one predictor. To compare groups, "
                "fit s(x, by=g) and use fit.curve(x, at={'g': ...}) for each."
            )
        if self.period is not None or other.period is not None:
            return self
        lowers, uppers = zip(self.span, other.span, strict=True)
        return replace(self, span=(max(lowers), min(uppers)))


def refuse_ratio_on_link(*links: Link) -> None:
    """Refuse a ratio of values on a link's scale, since a log or a logit has an arbitrary zero."""
    for link in links:
        if link is not IDENTITY:
            raise InputError(
                f"These values are on the {link.name} scale, where a ratio has no meaning. Take "
                "their difference, which for logs and logits is a log ratio or a log odds ratio. "
                "Or take the ratio with scale='response'."
            )


# Curves are made of these, and not of closures, so that they can be pickled.


def _derivative(curve: Function, by: int, x: Array, order: int) -> Array:
    return curve(x, order + by)


def _constant(curve: Function, point: Array, x: Array, order: int) -> Array:
    """The flat curve that keeps, in each draw, the value of `curve` at one point."""
    value = curve(point, 0)
    return value if order == 0 else np.zeros_like(value)


def _difference(one: Function, other: Function, x: Array, order: int) -> Array:
    return one(x, order) - other(x, order)


def _quotient(top: Function, bottom: Function, x: Array, order: int) -> Array:
    """The ratio r = top / bottom of two curves, or its first or second derivative.

    With t = r b, Leibniz's rule gives r′ = (t′ − r b′) / b and r″ = (t″ − r b″ − 2 r′ b′) / b.
    """
    numerator = top(x, order)
    for lower in range(order):
        ratio = _quotient(top, bottom, x, lower)
        numerator = numerator - (1 + lower) * ratio * bottom(x, order - lower)
    return numerator / bottom(x, 0)

"""Survival and hazard curves of a hazard model, for given values or standardized over the rows.

    S(t) = Σᵢ wᵢ exp(−Hᵢ(t))

The sum is over one row of held values, or over the training rows. It is found at the edges of the
model's cells of time, and its log is linear between them, as that of a single row exactly is.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from bayes_splines.errors import InputError, require_fraction, warn
from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.inputs.table import Table
from bayes_splines.model.time_cells import TimeCells
from bayes_splines.posterior.bands import tails
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.curves import Curve
from bayes_splines.questions.slices import Slice, curve_through
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, LOGIT
from bayes_splines.support.quadrature import gaussian_rule
from bayes_splines.support.report import printable
from bayes_splines.support.threads import single_threaded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# So many rows, spread evenly through their risks, stand for all of them in a standardized curve.
_MOST_ROWS = 1000
# In each draw, so many nodes stand for the log risks of a pattern's rows. For log risks that span
# ±4, the error in the survival is under 0.001.
_NODES = 12
_POINTS = 200


@dataclass(frozen=True, eq=False)
class Duration:
    """A length of time that a survival curve gives, with its `median`, `lower` and `upper`.

    Subtract two of one fit to compare groups. A draw is infinite where the curve does not get that
    far within the follow-up, and a difference of two such draws is NaN.
    """

    name: str
    draws: Array = field(repr=False)
    prob: float

    @property
    def median(self) -> float:
        """The posterior median."""
        return self._quantile(0.5)

    @property
    def lower(self) -> float:
        """The lower end of the credible interval."""
        return self._quantile(tails(self.prob)[0])

    @property
    def upper(self) -> float:
        """The upper end of the credible interval."""
        return self._quantile(tails(self.prob)[1])

    def __sub__(self, other: "Duration") -> "Duration":
        if not isinstance(other, Duration) or len(other.draws) != len(self.draws):
            raise InputError("A difference needs two durations from one fit.")
        with np.errstate(invalid="ignore"):
            difference = self.draws - other.draws
        return Duration(f"{self.name} less the {other.name}", difference, self.prob)

    @printable
    def __repr__(self) -> str:
        ends = self.median, self.lower, self.upper
        if np.isfinite(ends).all():
            shown = Column("").show_interval(*ends)
        else:
            median, lower, upper = (f"{end:.4g}" if np.isfinite(end) else "?" for end in ends)
            shown = f"{median} ({lower} to {upper})"
        text = f"The {self.name} is {shown}.\nThe interval holds {100 * self.prob:g}%."
        unreached = np.mean(~np.isfinite(self.draws))
        if unreached < 0.005:
            return text
        return (
            f"{text} With probability {unreached:.2f} a median lies past the end of follow-up, "
            "where the data cannot place it. The restricted mean has no such trouble."
        )

    def _quantile(self, level: float) -> float:
        """A quantile of the draws, or NaN if it depends on which way the unknown ones fall."""
        bounds = [np.where(np.isnan(self.draws), end, self.draws) for end in (-np.inf, np.inf)]
        least, most = np.quantile(bounds, level, axis=1, method="inverted_cdf")
        # A few unknown draws move a quantile by less than its Monte Carlo error.
        few = np.isnan(self.draws).mean() < 0.005
        return float(least) if few or least == most else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurve(Curve):
    """The probability of not yet having had the event, along time.

    It answers every question that a `Curve` does. The difference of two has `restricted_mean` too.
    """

    # The training rows whose Kaplan–Meier estimate it is drawn over, if they are known.
    _rows: Table | None = None

    def median(self, prob: float = 0.95) -> Duration:
        """The time by which half have had the event."""
        require_fraction("prob", prob)
        if self.reference is not None:
            raise InputError("Only a survival curve itself has a median. Subtract two medians.")
        self._require_whole("median")
        observed = self._observed
        survival = observed.dense_values
        # The first point at or below a half, and the straight line to it from the point before.
        after = np.maximum((survival <= 0.5).argmax(axis=0), 1)
        above, below = (survival[rows, np.arange(len(after))] for rows in (after - 1, after))
        share = (above - 0.5) / np.maximum(above - below, 1e-300)
        times = observed.dense[after - 1] + share * np.diff(observed.dense)[after - 1]
        times = np.where(survival[-1] <= 0.5, times, np.inf)
        return Duration(f"median {self.name}", times, prob)

    def restricted_mean(self, t: float, prob: float = 0.95) -> Duration:
        """The mean time without the event up to the time t, which is the area under the curve."""
        require_fraction("prob", prob)
        (end,) = self.x.positions(t)
        self._require_whole("restricted mean")
        if not self.span[0] < end <= self.span[1]:
            raise InputError(
                f"t must lie within the follow-up, which runs from {self.x.show_range(*self.span)}."
            )
        times = np.append(self.dense[self.dense < end], end)
        area = scipy.integrate.trapezoid(self._at(times), times, axis=0)
        return Duration(f"mean {self.name} up to {end:g}", area, prob)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The curve over the Kaplan–Meier steps. The options are those of `plots.survival`."""
        from bayes_splines import plots

        if self.reference is not None:
            return plots.curve(self, ax, **options)
        return plots.survival(self, ax, **options)

    def _require_whole(self, answer: str) -> None:
        """Refuse an answer that needs the curve from its start, if `between` has cut that off."""
        cells = self._posterior.regression.cells
        assert cells is not None
        if self.dense[0] > cells.edges[0]:
            raise InputError(f"The {answer} needs the whole curve, so ask for it before between().")


def survival_curve(held: Slice, average: bool, points: Any) -> SurvivalCurve:
    """The survival at the values that a slice holds, or with `average` over the training rows."""
    cells = _cells(held)
    held.refuse_along(cells.time)
    rows = _matching_rows(held)
    end = cells.edges[-1] if rows is None or not len(rows) else rows.y.max()
    start = cells.edges[0]
    grid = np.linspace(start, end, _POINTS) if points is None else cells.time.positions(points)
    _check_times(grid, start, end)
    dense = np.union1d(np.linspace(start, cells.edges[-1], 2 * _POINTS), cells.edges)
    function = _Survival(cells.edges, _cumulative_hazard(held, average))
    quantity = f"survival from {cells.time.name} = {start:g}" if start else "survival"
    name = _name(quantity, held, average)
    return SurvivalCurve(
        name, cells.time, grid, dense, function, held.posterior, (start, end), LOGIT, _rows=rows
    )


def hazard_curve(held: Slice, average: bool, points: Any) -> Curve:
    """The hazard at the values that a slice holds, or with `average` that of all training rows.

    The second is −d log S/dt for the standardized survival S. Those at highest risk leave first,
    so it is the mean hazard of those who are still at risk.
    """
    cells = _cells(held)
    if points is not None:
        _check_times(cells.time.positions(points), cells.edges[0], np.inf)
    curve = curve_through(held, cells.time, points)
    if not average:
        return curve
    by_cell = np.diff(_cumulative_hazard(held, True), axis=0) / np.diff(cells.edges)[:, None]
    function = _Hazard(cells.middles, np.log(np.maximum(by_cell, 1e-300)))
    return replace(curve, name=_name(held.quantity, held, True), _function=function, link=LOG)


def _cells(held: Slice) -> TimeCells:
    """The cells of time of a slice's model, which must be a hazard model."""
    regression = held.posterior.regression
    if regression.cells is None:
        raise InputError(
            f"Only family='hazard' has survival and hazard curves, and this fit's family is "
            f"{regression.family.name}."
        )
    return regression.cells


def _check_times(times: Array, start: float, end: float) -> None:
    """Refuse times before the `start` of follow-up, and warn of any after its `end`."""
    if (times < start).any():
        raise InputError(f"Follow-up starts at {start:g}, so grid= can hold no earlier time.")
    if (times > end).any():
        warn(f"The curve passes the end of follow-up, at {end:g}. After that it is extrapolated.")


def _name(quantity: str, held: Slice, average: bool) -> str:
    """The name of a curve along time, with the values that it holds."""
    if not average:
        return held.label(_cells(held).time).replace(held.quantity, quantity, 1)
    notes = ["standardized", *(f"{name} = {value}" for name, value in held.at.items())]
    return f"{quantity} ({', '.join(notes)})"


def _matching_rows(held: Slice) -> Table | None:
    """The training rows that have each level of a factor or group that the user has named."""
    training = held.posterior.training
    rows = training.stored
    for x in training.schema.given:
        if rows is None or x.name not in held.at:
            continue
        value = held.values[x.key]
        # A number with a few values, such as a 0/1 treatment, is a factor in all but name.
        has_levels = x.categorical or training.profiles[x.key].distinct <= 5
        if has_levels and value != POPULATION:
            rows = rows.take(rows.values[x.key] == value)
    return rows


@single_threaded()
def _cumulative_hazard(held: Slice, average: bool) -> Array:
    """−log S at the edges of the cells, as (edges, draws)."""
    posterior = held.posterior
    cells = _cells(held)
    design = posterior.regression.design
    table = _standard_rows(held) if average else _held_row(held)
    course = posterior.time_course(table)
    # What the terms that do not change with time add to each row's log hazard.
    at_exit = posterior.predictor(cells.at_exit(design, table)) + posterior.level(table, "mu")
    log_risk = at_exit - np.log(course.at_exit)

    _, patterns = cells.patterns(design, table)
    survival = np.zeros((len(cells.edges), posterior.draws.count))
    for pattern, baseline in enumerate(course.cumulative()):
        members = log_risk[patterns == pattern]
        shares = np.full(len(members), 1 / len(table))
        for node, weight in zip(*gaussian_rule(members, shares, _NODES), strict=True):
            survival += weight * np.exp(-np.exp(node) * baseline)
    return -np.log(np.clip(survival, 1e-300, 1))


def _held_row(held: Slice) -> Table:
    """The one row that has all the values of a slice."""
    time = _cells(held).time
    return held.posterior.training.along(time, np.array([held.values[time.key]]), held.values)


def _standard_rows(held: Slice) -> Table:
    """The training rows with the values that the user gave, or an even sample of many.

    The sample is systematic, in order of pattern and then of risk, so it errs very little.
    """
    posterior = held.posterior
    training = posterior.training
    cells = _cells(held)
    table = training.filled(training.own_values(but={cells.time.name, *held.at}), held.values)
    if len(table) <= _MOST_ROWS:
        return table
    _, patterns = cells.patterns(posterior.regression.design, table)
    order = np.lexsort([mean_log_hazard(posterior, table), patterns])
    return table.take(order[((np.arange(_MOST_ROWS) + 0.5) * len(order) / _MOST_ROWS).astype(int)])


def mean_log_hazard(posterior: Posterior, table: Table) -> Array:
    """The log hazard at some rows' own times, at the posterior mean of the coefficients."""
    design = posterior.regression.design
    theta = posterior.coefficients("mu").mean(axis=0, keepdims=True)
    chunks = table.chunks(len(design.ungrouped_penalty.penalized))
    return np.concatenate([design.times(chunk, theta)[:, 0] for chunk in chunks])


def _interpolated(knots: Array, values: Array, x: Array) -> tuple[Array, Array]:
    """The broken line through `values`, as (knots, draws), at x, and its slope there.

    It goes on straight past both ends. x is shaped as `Curve.evaluate` takes it.
    """
    piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    draw = np.arange(values.shape[1])
    start = values[piece, draw]
    slope = (values[piece + 1, draw] - start) / np.diff(knots)[piece]
    return start + slope * (x - knots[piece]), slope


@dataclass(frozen=True, eq=False)
class _Survival:
    """Survival S = exp(−H), from H at the cells' `edges`. Its nth derivative is (−H′)ⁿ S."""

    edges: Array
    cumulative: Array

    def __call__(self, x: Array, order: int) -> Array:
        cumulative, hazard = _interpolated(self.edges, self.cumulative, x)
        return (-hazard) ** order * np.exp(-cumulative)


@dataclass(frozen=True, eq=False)
class _Hazard:
    """The hazard h = exp(g), where g is given at the cells' `middles` and linear between them."""

    middles: Array
    log_hazard: Array

    def __call__(self, x: Array, order: int) -> Array:
        log_hazard, slope = _interpolated(self.middles, self.log_hazard, x)
        return slope**order * np.exp(log_hazard)

"""The questions that people ask of a distributed lag.

With f(x, l) for the effect of the exposure x at the lag l, and a reference exposure x₀,

    the profile of x          f(x, l) − f(x₀, l), along l
    the cumulative effect     the sum of that over the lags, along x

Under a log or logit link, or for a response of log(y), each is shown as the ratio exp(·).
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_count, require_fraction, unknown
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import applied
from bayes_splines.posterior.bands import pointwise
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.curves import Curve, Function
from bayes_splines.questions.naming import shown_value
from bayes_splines.questions.peaks import Extremum
from bayes_splines.questions.ratios import (
    against_reference,
    coefficient_ratio,
    exponential,
    has_risk,
    reference_position,
)
from bayes_splines.questions.slices import Slice, curve_through
from bayes_splines.questions.surfaces import Surface
from bayes_splines.samplers.draws import Draws
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.links import IDENTITY, LOG, LOGIT
from bayes_splines.support.report import Report, printable, wrapped
from bayes_splines.terms.design import Design
from bayes_splines.terms.lag import Lag

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The least risk is sought between these percentiles of the exposure. Beyond them a few rows would
# decide it.
SEARCHED = 1, 99
# A profile is searched for its peak at this many points.
_PROFILE_POINTS = 200
# Attributable events are summed over all the rows in about this many draws.
_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Lags:
    """The effect of one `lag()` term. It prints a table, and what the exposure accounts for.

    Each answer is against a `reference` exposure. By default that is the one given to `fit.lags`,
    or else the posterior median of the `least_risk`. A straight effect has no such place, so its
    default is zero, or the exposure in the data that is nearest to zero.
    """

    _posterior: Posterior
    _term: Lag
    _reference: Any = None

    @classmethod
    def of(cls, posterior: Posterior, name: str | None, reference: Any = None) -> "Lags":
        """Find the formula's lag() of the exposure of this name, or else its first."""
        terms = posterior.regression.design.lags
        if not terms:
            raise InputError("The formula has no lag(). Add one, as in lag(x, 21, time=date).")
        if posterior.regression.family.nominal:
            raise InputError(
                "Each level of a categorical response has its own lags. For the cumulative effect "
                "on one, use curve(x, of=level) or ratio(x, of=level)."
            )
        for term in terms:
            if name in (None, term.x.name, term.x.source.name):
                return cls(posterior, term, reference)
        raise unknown("exposure in lag():", str(name), [term.x.source.name for term in terms])

    def least_risk(self, prob: float = 0.95) -> Extremum:
        """The exposure at which the cumulative effect is lowest, with its interval.

        It is sought between the 1st and the 99th percentiles.
        """
        return self._searched(self.cumulative()).trough(prob)

    def cumulative(self, reference: Any = None, *, grid: Any = None) -> Curve:
        """The effect of an exposure summed over all the lags, along the exposure.

        It is what one such day adds over the days that follow, and equally what a day gets from an
        exposure that has lasted throughout its history.
        """
        base = self._on_link(grid)
        position = self._position(reference)
        name = f"cumulative {self._quantity(position)}"
        difference = base - base._fixed_at(position)
        if not self._is_ratio:
            return replace(difference, name=name, sides=None)
        function = partial(exponential, difference._function)
        return against_reference(base, function, position, name, self._observed, grid is None)

    def profile(self, value: Any, reference: Any = None) -> Curve:
        """The effect of one exposure `value` at each lag."""
        x = self._one_position(value)
        position = self._position(reference)
        function: Function = partial(
            _along_lags, self._term, self._theta, self._encoded(x), self._encoded(position).item()
        )
        longest = self._term.history.longest
        name = self._quantity(position, f" at {self._x.name} = {self._shown(x)}")
        lags = np.arange(longest + 1.0)
        dense = np.union1d(lags, np.linspace(0, longest, _PROFILE_POINTS))
        curve = Curve(name, self._lag, lags, dense, function, self._posterior, (0, longest))
        if not self._is_ratio:
            return replace(curve, reference=0.0)
        return replace(curve, _function=partial(exponential, function), link=LOG, reference=1.0)

    def surface(self, reference: Any = None, *, grid: int = 60) -> Surface:
        """The effect of each exposure at each lag. `grid` is the number of exposures."""
        require_count("grid", grid, 2)
        position = self._position(reference)
        percentiles = self._posterior.training.percentiles[self._x.key]
        exposures = np.linspace(percentiles[0], percentiles[-1], grid)
        grids = exposures, np.arange(self._term.history.longest + 1.0)
        reference_exposure = self._encoded(position).item()
        return Surface(
            self._quantity(position),
            self._x,
            self._lag,
            grids,
            far=np.zeros([len(points) for points in grids], dtype=bool),
            seen=np.empty((0, 2)),
            _function=partial(_over_both, self._term, reference_exposure, self._is_ratio),
            _posterior=self._posterior,
            periods=(None, None),
            link=LOG if self._is_ratio else IDENTITY,
            reference=float(self._is_ratio),
        )

    def attributable(self, reference: Any = None, prob: float = 0.95) -> Report:
        """How much of the response the exposure accounts for: in all, and on each side.

        It is the part of each training row's expected response that would be gone had the exposure
        been at the reference throughout the row's history, summed over the rows. The columns are
        that `number`, and its `share` of the total, each with its `lower` and `upper`. Negative
        values are events that were prevented. The two sides need not add up exactly.
        """
        require_fraction("prob", prob)
        position = self._position(reference)
        posterior = self._posterior.thinned(_DRAWS)
        family = posterior.regression.family
        if family.link is LOGIT and not has_risk(posterior):
            raise InputError(f"A {family.name} response has no events for an exposure to explain.")
        table = posterior.own_rows
        numbers = np.zeros((3, posterior.draws.count))
        for rows in row_chunks(len(table), posterior.draws.count):
            numbers += self._attributed(posterior, table.take(rows), self._encoded(position).item())

        total = _events(posterior, table).sum()
        median = np.median(numbers, axis=1)
        lower, upper = pointwise(numbers, prob)
        columns = {"number": median, "lower": lower, "upper": upper, "share": median / total}
        columns |= {"share_lower": lower / total, "share_upper": upper / total}
        shown = self._shown(position)
        index = pd.Index(["all", f"below {shown}", f"above {shown}"], name=self._x.name)
        outcome = posterior.training.schema.outcome
        title = (
            f"The part of {outcome} (total {total:,.7g}) that is due to {self._x.name} other than "
            f"{shown}, with {100 * prob:g}% intervals"
        )
        formats = {name: ".2%" if name.startswith("share") else "" for name in columns}
        if family.discrete or family.time_to_event:
            formats |= dict.fromkeys(["number", "lower", "upper"], ",.0f")
        return Report.of(pd.DataFrame(columns, index), title, [], formats)

    def plot(self, axes: Any = None, **options: Any) -> "list[Axes]":
        """The cumulative effect, and a low and a high exposure's profile. See `plots.lags`."""
        from bayes_splines import plots

        return plots.lags(self, axes, **options)

    @printable
    def __repr__(self) -> str:
        lines = [*self._term.remarks(None, 0.95), *self._on_least_risk(0.95)]
        parts = [wrapped(lines), repr(self.cumulative().table())]
        if self._can_attribute:
            parts.append(repr(self.attributable()))
        return "\n\n".join(parts)

    def _on_least_risk(self, prob: float) -> list[str]:
        """Say where the risk is least, if that is the reference, and how surely it is inside."""
        if not self._is_against_least_risk:
            return []
        least = self.least_risk(prob)
        return [
            f"The cumulative effect is least at {least._place()}, searching {least._searched()}.",
            f"The probability that this is at an end of that range is {least.p_edge:.2f}.",
        ]

    @property
    def _is_against_least_risk(self) -> bool:
        """Whether the default reference is the exposure of least risk."""
        return self._reference is None and not self._term.linear

    @property
    def _x(self) -> Column:
        """The exposure, as the data give it."""
        return self._term.x.source

    @property
    def _lag(self) -> Column:
        """The axis of the lags, whose name says their unit."""
        step = self._term.step_in_words
        if self._term.time.kind == "number" and self._term.history.step == 1:
            return Column(f"lag (in {self._term.time.name})")
        return Column("lag (days)" if step == "1 day" else f"lag (steps of {step})")

    @property
    def _theta(self) -> Array:
        return _coefficients(self._posterior, self._term)

    @property
    def _is_ratio(self) -> bool:
        return coefficient_ratio(self._posterior) is not None

    @property
    def _can_attribute(self) -> bool:
        """Whether the fit has its rows, and a response that is a number of events."""
        posterior = self._posterior
        family = posterior.regression.family
        has_events = family.time_to_event or (family.discrete and not family.ordered)
        return has_events and posterior.training.stored is not None

    @property
    def _observed(self) -> Array:
        """The exposure of each training row, if the rows were kept."""
        table = self._posterior.training.stored
        return np.empty(0) if table is None else table.values[self._x.key]

    def _on_link(self, grid: Any) -> Curve:
        """The curve of the term alone along the exposure, on the scale of the linear predictor."""
        posterior = self._posterior
        place = posterior.regression.design.place(self._term)
        variables = posterior.draws.variables
        alone = replace(
            posterior,
            regression=posterior.regression.with_design("mu", Design((self._term,))),
            draws=Draws(variables | {"coef": variables["coef"][..., np.r_[0, place]]}),
        )
        return curve_through(Slice.of(alone, None, "mu", "link"), self._x, grid)

    def _searched(self, curve: Curve) -> Curve:
        """The part of a curve in which the least risk is sought."""
        percentiles = self._posterior.training.percentiles[self._x.key]
        lower, upper = percentiles[list(SEARCHED)]
        return curve.between(*self._x.decode(np.array([lower, upper]))) if lower < upper else curve

    @cached_property
    def _least_position(self) -> float:
        """The posterior median of the least risk, rounded as it is shown."""
        median = self._searched(self._on_link(None)).trough().median
        position = self._x.positions(median).item()
        percentiles = self._posterior.training.percentiles[self._x.key]
        if self._x.kind == "number":
            position = float(np.clip(float(self._shown(position)), *percentiles[[0, -1]]))
        return position

    def _position(self, reference: Any) -> float:
        """The encoded exposure that a `reference` argument stands for."""
        if reference is None:
            reference = self._reference
        if reference is None and self._term.linear:
            percentiles = self._posterior.training.percentiles[self._x.key]
            return float(np.clip(0, percentiles[0], percentiles[-1]))
        if reference is None:
            return self._least_position
        position = reference_position(self._on_link(None), reference)
        return self._one_position(self._x.decode(np.array([position])))

    def _one_position(self, value: Any) -> float:
        """Encode one exposure, and warn if it lies beyond the data."""
        positions = self._x.positions(value)
        if len(positions) != 1:
            raise InputError(f"Give one value of {self._x.name!r}, not {len(positions)}.")
        training = self._posterior.training
        training.warn_if_beyond(self._x, positions, training.held(None))
        return float(positions[0])

    def _encoded(self, position: float) -> Array:
        """An exposure as the term takes it, which for lag(log(x)) is its log."""
        return applied(self._term.x.name, np.array([position]))

    def _shown(self, position: float) -> str:
        return shown_value(self._x, position, self._posterior.training.percentiles[self._x.key])

    def _quantity(self, position: float, where: str = "") -> str:
        """Name an effect, as in "rate ratio for deaths, against temperature = 22"."""
        return f"{self._effect}{where}, against {self._x.name} = {self._shown(position)}"

    @property
    def _effect(self) -> str:
        """What the effects are, as in "rate ratio for deaths"."""
        schema = self._posterior.training.schema
        ratio = coefficient_ratio(self._posterior)
        return f"{ratio} for {schema.outcome}" if ratio else f"difference in {schema.response}"

    def _attributed(self, posterior: Posterior, rows: Table, reference: float) -> Array:
        """Sum what some rows owe to all exposures, those below and those above: (3, draws)."""
        term = self._term
        theta = _coefficients(posterior, term)
        actual = term.columns(rows)
        sums = []
        for lowest, highest in ((reference, reference), (reference, np.inf), (-np.inf, reference)):
            moved = {key: rows.values[key].clip(lowest, highest) for key in term.keys}
            excess = (actual - term.columns(rows.with_values(moved))) @ theta.T
            sums.append(_lost_without(posterior, rows, excess).sum(axis=0))
        return np.array(sums)


def _events(posterior: Posterior, rows: Table) -> Array:
    """Each row's response in the units of y, or in a hazard model its number of events."""
    if posterior.regression.family.time_to_event:
        return rows.uncensored.astype(float)
    return posterior.training.schema.link.inverse(rows.y)


def _lost_without(posterior: Posterior, rows: Table, excess: Array) -> Array:
    """What each row's response would lose if its predictor η lost an `excess` Δ: (rows, draws).

    That is the fall in its mean. A response on an identity link falls by Δ, after any transform. A
    hazard model has no mean, and its events fall in the proportion exp(−Δ).
    """
    family = posterior.regression.family
    if family.link is IDENTITY:
        without = posterior.training.schema.link.inverse(rows.y[:, None] - excess)
        return _events(posterior, rows)[:, None] - without
    if family.time_to_event:
        return _events(posterior, rows)[:, None] * -np.expm1(-excess)
    at = posterior.parameters(rows)
    return family.mean(at) - family.mean(at.moved("mu", at.linear["mu"] - excess))


def _coefficients(posterior: Posterior, term: Lag) -> Array:
    """The draws of a term's coefficients, of shape (draws, width)."""
    return posterior.coefficients("mu")[:, posterior.regression.design.place(term)]


def _times(columns: Array, theta: Array, paired: bool) -> Array:
    """Columns times each draw's coefficients. If `paired`, row s takes draw s alone."""
    return np.vecdot(columns, theta)[None] if paired else columns @ theta.T


def _along_lags(
    term: Lag, theta: Array, x: Array, reference: float, lags: Array, order: int
) -> Array:
    """The profile of one exposure x on the link's scale. It is called as `Curve.evaluate` is."""
    if order > 2:
        raise InputError("Derivatives go up to the second order.")
    if (lags < 0).any() or (lags > term.history.longest).any():
        raise InputError(f"The lags run from 0 to {term.history.longest}.")
    return _times(term.at_lags(x, reference, lags.ravel(), order), theta, lags.shape[1] > 1)


def _over_both(
    term: Lag,
    reference: float,
    is_ratio: bool,
    posterior: Posterior,
    x: Array,
    lags: Array,
    paired: bool,
) -> Array:
    """The effect of the exposures x at some lags. The last four arguments are a `Surface`'s."""
    columns = term.at_lags(applied(term.x.name, x), reference, lags)
    effects = _times(columns, _coefficients(posterior, term), paired)
    return LOG.inverse(effects) if is_ratio else effects

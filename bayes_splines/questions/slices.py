"""A slice through a model: one parameter along a predictor or two, with the others held."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial
from typing import Any

import numpy as np

from bayes_splines.errors import InputError, require_choice
from bayes_splines.families.categorical import Categorical
from bayes_splines.families.family import Parameters
from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.inputs.scatter import Reach
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import link_of
from bayes_splines.posterior.grids import grid
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.curves import Curve
from bayes_splines.questions.moving import TermsInX
from bayes_splines.questions.naming import (
    Description,
    Operation,
    Parts,
    Setting,
    level_setting,
    shown_value,
)
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG, LOG10, Link
from bayes_splines.terms.design import Design

# From a parameter's name and an order of derivative to that linear predictor's values.
type Predictors = Callable[[str, int], Array]

# A curve is reported at this many points or more, and searched at twice as many.
_CURVE_POINTS = 200
# A finite difference steps by this share of the range of x, which is near the fourth root of the
# machine precision: the best step for a second difference.
_DIFFERENCE_STEP = 1e-4
# This many observed places are enough to outline where the data lie.
_MOST_PLACES = 20_000


@dataclass(frozen=True, eq=False)
class Slice:
    """One quantity of a fitted model, with each predictor held at a value.

    `name` is a parameter's, or "mean" where the family's mean depends on several parameters.
    `values` holds every predictor, encoded, and `at` holds those that the user gave, as given.
    """

    posterior: Posterior
    name: str
    on_link: bool
    at: Mapping[str, Any]
    values: Mapping[str, float]

    @classmethod
    def of(cls, posterior: Posterior, at: Mapping[str, Any] | None, of: str, scale: str) -> "Slice":
        """The slice that the `at`, `of` and `scale` arguments of `fit.curve()` ask for."""
        family = posterior.regression.family
        require_choice("scale", scale, ["response", "link"])
        on_link = scale == "link"
        if isinstance(family, Categorical):
            shown = family.parameters[family.showing(of).shown].name
            held = posterior.training.held(at)
            name = shown if on_link else "mean"
            return cls(posterior.of_level(of), name, on_link, dict(at or {}), held)

        names = [p.name for p in family.parameters if p.takes_terms or not family.ordered]
        require_choice(f"curve of the {family.name} family:", of, ["mean", *names])
        transformed = posterior.training.schema.link is not IDENTITY
        name = of
        if of == "mean" and (on_link or transformed or not family.mean_link):
            name = "mu"
        return cls(posterior, name, on_link, dict(at or {}), posterior.training.held(at))

    @cached_property
    def design(self) -> Design:
        """The terms on which the quantity depends: one parameter's, or all for the mean."""
        designs = self.posterior.regression.designs
        if self.name in designs:
            return designs[self.name]
        modelled = self.posterior.regression.modelled
        return Design(tuple(term for _, design in modelled for term in design.terms))

    @property
    def link(self) -> Link:
        """The link from the scale on which the quantity is shown to that of its predictor."""
        family = self.posterior.regression.family
        if self.on_link:
            return IDENTITY
        if self.name == "mean":
            return family.mean_link or IDENTITY
        link = family.parameter(self.name).link
        if self.name == "mu" and link is IDENTITY:
            return self.posterior.training.schema.link  # Any transform of the response.
        return link

    @property
    def quantity(self) -> str:
        """The name of what is shown, such as "median of y" or "cases per unit of years"."""
        schema = self.posterior.training.schema
        family = self.posterior.regression.family
        back_transformed = schema.link is not IDENTITY and self.link is schema.link
        if self.name == "mu" and back_transformed:
            return f"median of {schema.response_source}"
        response = schema.response
        if schema.size and self.name in ("mean", "mu"):
            response += " per trial" if family.column == "trials" else f" per unit of {schema.size}"
        if self.name == "mean" and not family.nominal:
            return response
        return family.describe(self.name, response, self.on_link)

    @property
    def left_on(self) -> Link:
        """The link, or the response's transform, that scale="link" leaves in place."""
        if not self.on_link:
            return IDENTITY
        return replace(self, on_link=False).link

    def offsets(self, *axes: Column) -> list[Column]:
        """The columns of offset() terms that neither run along these axes nor are in `at`."""
        sources = dict.fromkeys(x.source for x in self.design.offsets)
        return [x for x in sources if x not in axes and x.name not in self.at]

    def evaluate(self, posterior: Posterior, table: Table, paired: bool) -> Array:
        """The quantity by row and draw. With `paired`, row s is taken in draw s alone."""

        def eta(name: str, _: int) -> Array:
            values = posterior.predictor(table, name, paired=paired)
            return values + posterior.level(table, name, paired)

        return self.combined(eta, None, 0)

    def combined(self, eta: Predictors, x: Column | None, order: int) -> Array:
        """The quantity, or its derivative along x, from the linear predictors that `eta` gives."""
        if order > 2:
            raise InputError("Derivatives go up to the second order.")
        if self.name == "mean":
            assert x is not None or order == 0
            step = 0.0
            if x is not None:
                step = _DIFFERENCE_STEP * np.ptp(self.posterior.training.percentiles[x.key])
            return _family_mean(self.posterior, eta, order, float(step or 1))

        link = self.link
        if link is IDENTITY:
            return eta(self.name, order)
        # With μ = h(η), the chain rule gives μ′ = h′ η′ and μ″ = h′ η″ + h″ η′².
        mu = link.inverse(eta(self.name, 0))
        if order == 0:
            return mu
        if order == 1:
            return link.slope(mu) * eta(self.name, 1)
        return link.slope(mu) * eta(self.name, 2) + link.bend(mu) * eta(self.name, 1) ** 2

    def label(self, *axes: Column) -> str:
        """The name of a curve or surface: its quantity, its group, and the values that are held."""
        return self.description(*axes).name

    def description(self, *axes: Column) -> Description:
        """What a curve or surface along some axes shows, and where all else is held."""
        settings = self._level_settings() | self._number_settings(axes)
        for name, setting in self.stated().items():
            settings.setdefault(name, setting)
        notes = list(settings.values())
        for x in self.offsets(*axes):
            text = f"at the median {x.name} of {self.values[x.key]:.6g}"
            notes.append(Setting(text, frozenset([x.name])))
        groups = [x for x in self._used if x.kind == "group"]
        if groups and all(self.values[x.key] == POPULATION for x in groups):
            notes.insert(0, Setting("population", frozenset(x.name for x in groups)))
        return Description(self.quantity, tuple(notes), self._parts("-"), self._parts("/"))

    def stated(self) -> dict[str, Setting]:
        """A note on each value that the user gave in `at`, by the name of its column."""
        settings = {}
        for name, value in self.at.items():
            x = self.posterior.training.schema.column(name)
            if x.categorical:
                settings[name] = level_setting(x, str(value), stated=True)
            else:
                settings[name] = Setting(f"{name} = {value}", frozenset([name]), origin="stated")
        return settings

    @cached_property
    def _used(self) -> list[Column]:
        """The data's columns on which the quantity depends."""
        predictors = self.posterior.training.schema.predictors
        return list(dict.fromkeys(x.source for x in predictors if x.key in self.design.keys))

    def _level_settings(self) -> dict[str, Setting]:
        """A note on the level at which each factor or group is held, unless at the population."""
        factors = {x.name for x in self._used if x.kind == "factor"}
        settings = {}
        for x in self._used:
            code = self.values[x.key]
            if not x.categorical:
                continue
            if code == POPULATION:
                # A factor whose column also separates series is held at no one level.
                if not any(other.kind == "group" and other.name == x.name for other in self._used):
                    settings[x.name] = Setting(f"the average {x.name}", frozenset([x.name]))
            elif code >= 0:
                settings[x.name] = level_setting(x, x.show(code), x.name in self.at)
            elif x.name not in factors:
                settings[x.name] = Setting(f"a new {x.name}", frozenset([x.name]))
        return settings

    def _number_settings(self, axes: tuple[Column, ...]) -> dict[str, Setting]:
        """A note on each number that is held though the user gave no value, but for offsets."""
        settings = {}
        for x in self._used:
            if x.categorical or x in axes or x.name in self.at or x in self.offsets(*axes):
                continue
            value = self.values[x.key]
            percentiles = self.posterior.training.percentiles[x.key]
            setting = Setting(
                f"{x.name} = {shown_value(x, value, percentiles)}", frozenset([x.name])
            )
            # A named group brings its own value of a number that is constant within groups.
            if value == percentiles[50]:
                setting = setting._replace(origin="median")
            settings[x.name] = setting
        return settings

    def _parts(self, operation: Operation) -> Parts:
        """The columns in each part of the quantity, as a sum (for "-") or as a product (for "/").

        The terms add under an identity link, and multiply under a log. A mean with extra zeros is
        that product times the chance of no extra zero. Anything else is all one part.
        """
        designs = self.posterior.regression.designs
        separating = (IDENTITY,) if operation == "-" else (LOG, LOG10)
        if self.name == "mean":
            separable = operation == "/" and self.link is LOG
            main, *others = designs.values()
        else:
            separable = self.link in separating
            main = self.design
            others = []
        if not separable:
            return (frozenset(x.name for x in self._used),)

        groups_of_terms = [[term] for term in main.predictor_terms]
        groups_of_terms += [design.predictor_terms for design in others]
        parts = []
        for terms in groups_of_terms:
            parts.append(frozenset(x.source.name for term in terms for x in term.predictors))
        return tuple(parts)

    def require_dependence(self, x: Column) -> None:
        """Refuse to compare values of a predictor on which the quantity does not depend."""
        if x.name not in [column.name for column in self._used]:
            raise InputError(
                f"{x.name!r} is only in the model of the noise, so {self.quantity} does not depend "
                "on it. To estimate its effect, add a term for it to the formula."
            )

    def refuse_along(self, *axes: Column) -> None:
        """Refuse an `at` that fixes a predictor along which the curve or surface runs."""
        for x in axes:
            if x.name in self.at:
                raise InputError(
                    f"The curve or surface runs along {x.name!r}, so at= cannot hold it at one "
                    "value. Use grid= to choose its values."
                )

    def period(self, x: Column) -> float | None:
        """The period with which the quantity repeats along x, or None if it does not."""
        periods = {cycle.period for cycle in self.design.cycles(x)}
        if x.key in self.posterior.training.periodic and len(periods) == 1:
            return periods.pop()
        return None

    def span(self, x: Column, points: Array) -> tuple[float, float]:
        """The range of x with data in the held groups, less any ends far from a surface's data."""
        training = self.posterior.training
        groups = {key: self.values[key] for key in self.design.groupings(x)}
        lower, upper = training.span(x, groups)
        # A surface over other predictors is as far from its data at one x as at any other.
        surfaces = self.design.surfaces
        along_x = [term for term in surfaces if x in [axis.source for axis in term.axes]]
        far = Design(tuple(along_x)).far(training.along(x, points, self.values))
        near = points[~far]
        if not len(near):
            return lower, lower
        return max(lower, near[0]), min(upper, near[-1])

    def seen(self, *axes: Column) -> Array:
        """The coordinates (rows, axes) of any stored training rows in the held groups."""
        table = self.posterior.training.stored
        if table is None:
            return np.empty((0, len(axes)))
        for key in set().union(*map(self.design.groupings, axes)):
            if self.values[key] != POPULATION and self.values[key] >= 0:
                table = table.take(table.values[key] == self.values[key])
        return np.column_stack([table.values[x.key] for x in axes])

    def far_from(self, seen: Array, axes: tuple[Column, ...], rows: Table) -> Array:
        """Which rows lie far from the observed coordinates `seen`, along some axes.

        None is marked if a term over just these axes already measures that from the same data.
        """
        all_rows = len(seen) == self.posterior.training.count
        has_term = any({*axes} == {x.source for x in term.axes} for term in self.design.terms)
        if len(seen) < 3 or (all_rows and has_term):
            return np.zeros(len(rows), dtype=bool)
        periods = np.array([self.period(x) or 0.0 for x in axes])
        ranges = [np.ptp(self.posterior.training.percentiles[x.key]) for x in axes]
        points = np.unique(seen[:: len(seen) // _MOST_PLACES + 1], axis=0)
        reach = Reach(points, np.where(periods, periods, ranges), periods)
        return reach.far(np.column_stack([rows.values[x.key] for x in axes]))


def curve_through(held: Slice, x: Column, points: Any = None) -> Curve:
    """The `Curve` of a slice along x, reported at the user's `points` or on a default grid."""
    training = held.posterior.training
    period = held.period(x)
    held.refuse_along(x)
    usual, dense = _grids(training.percentiles[x.key], held.design, x, period)
    points = usual if points is None else x.positions(points)
    training.warn_if_beyond(x, points, held.values)
    span = held.span(x, dense) if period is None else (dense[0], dense[-1])
    function = _Along(held, x)
    description = held.description(x)
    curve = Curve(description.name, x, points, dense, function, held.posterior, span, held.link)
    return replace(curve, period=period, left_on=held.left_on, _description=description)


@dataclass(frozen=True, eq=False)
class _Along:
    """A slice as a function of x alone. It is called as `Curve.evaluate` is."""

    held: Slice
    x: Column

    def __call__(self, points: Array, order: int) -> Array:
        table = self.held.posterior.training.along(self.x, points.ravel(), self.held.values)
        paired = points.shape[1] > 1

        def eta(name: str, order: int) -> Array:
            values = predictor_along(self._in_x, table, self.x, paired, name, order)
            if order == 0:
                return values + self._levels[name]
            return values

        return self.held.combined(eta, self.x, order)

    @cached_property
    def _in_x(self) -> Posterior:
        return TermsInX.of(self.held.posterior, self.x)

    @cached_property
    def _levels(self) -> dict[str, Array]:
        """What the other terms, and any series' level, add to each predictor, in each draw."""
        whole = self.held.posterior
        row = whole.training.along(
            self.x, np.array([self.held.values[self.x.key]]), self.held.values
        )
        levels = {}
        for name in whole.regression.designs:
            others = whole.predictor(row, name) - self._in_x.predictor(row, name)
            levels[name] = others + whole.level(row, name)
        return levels


def predictor_along(
    posterior: Posterior, table: Table, x: Column | None, paired: bool, name: str, order: int
) -> Array:
    """One linear predictor, or its derivative along x, where terms may use x or, say, log(x).

    For a term f(u) with x = h(u), the chain rule gives

        df/dx = f′ / h′        d²f/dx² = f″ / h′² − f′ h″ / h′³
    """

    def partial_derivative(column: Column, deriv: int) -> Array:
        return posterior.predictor(table, name, along=column.key, deriv=deriv, paired=paired)

    if x is None or order == 0:
        return posterior.predictor(table, name, paired=paired)
    total = partial_derivative(x, order)
    points = table.values[x.key].reshape((1, -1) if paired else (-1, 1))
    for u in posterior.training.schema.derived(x):
        link = link_of(u.name)
        du_dx = 1 / np.maximum(link.slope(points), 1e-100)
        total = total + partial_derivative(u, order) * du_dx**order
        if order == 2:
            total -= partial_derivative(u, 1) * link.bend(points) * du_dx**3
    return total


def _family_mean(posterior: Posterior, eta: Predictors, order: int, step: float) -> Array:
    """The mean of a family that depends on several parameters, or its derivative along x.

    Derivatives are central differences, in which each predictor moves by its Taylor polynomial:
    η(x + h) ≈ η + η′ h + η″ h² / 2.
    """
    family = posterior.regression.family
    derivatives = {p.name: [eta(p.name, n) for n in range(order + 1)] for p in family.parameters}

    def mean_at(shift: float) -> Array:
        linear = {}
        for name, series in derivatives.items():
            linear[name] = sum(term * shift**n / factorial(n) for n, term in enumerate(series))
        return family.mean(Parameters(family, linear))

    if order == 0:
        return mean_at(0)
    if order == 1:
        return (mean_at(step) - mean_at(-step)) / (2 * step)
    return (mean_at(step) - 2 * mean_at(0) + mean_at(-step)) / step**2


def _grids(percentiles: Array, design: Design, x: Column, period: float | None) -> list[Array]:
    """Two grids of x: one at which to report a curve, and one twice as fine to search it."""
    knots, step = design.resolution(x, percentiles)
    if period is None:
        return [grid(percentiles, _CURVE_POINTS, knots, step, fineness) for fineness in (1, 2)]
    start = design.cycles(x)[0].start(percentiles[0])
    count = max(_CURVE_POINTS, round(3 * period / step))
    return [start + np.linspace(0, period, fineness * count) for fineness in (1, 2)]

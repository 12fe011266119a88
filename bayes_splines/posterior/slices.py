"""A slice through a model: one parameter along a predictor or two, with the others held."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_splines.errors import InputError, require_choice
from bayes_splines.families.family import Parameter
from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.inputs.scatter import Reach
from bayes_splines.inputs.table import Table
from bayes_splines.posterior.curves import Curve
from bayes_splines.posterior.grids import grid
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, Link
from bayes_splines.terms.design import Design


@dataclass(frozen=True, eq=False)
class Slice:
    """`values` holds every predictor, and `at` is what the user gave of those."""

    posterior: Posterior
    parameter: Parameter
    on_link: bool
    at: Mapping[str, Any]
    values: Mapping[str, float]

    @classmethod
    def of(cls, posterior: Posterior, at: Mapping[str, Any] | None, of: str, scale: str) -> "Slice":
        family = posterior.regression.family
        others = list(posterior.regression.designs)[1:]
        require_choice(f"curve of the {family.name} family:", of, ["mean", *others])
        require_choice("scale", scale, ["response", "link"])
        parameter, values = (
            family.parameter("mu" if of == "mean" else of),
            posterior.training.held(at),
        )
        return cls(posterior, parameter, scale == "link", dict(at or {}), values)

    @property
    def design(self) -> Design:
        return self.posterior.regression.designs[self.parameter.name]

    @property
    def link(self) -> Link:
        return IDENTITY if self.on_link else self.parameter.link

    @property
    def label(self) -> str:
        """What is shown, and whose it is: the population's, one group's or a new group's."""
        schema, whose = self.posterior.training.schema, dict[str, str]()
        levels = [x for x in schema.predictors if x.categorical and x.key in self.design.keys]
        for x in levels:
            if (code := self.values[x.key]) != POPULATION:
                whose[x.name] = f"a new {x.name}" if code < 0 else f"{x.name} = {x.show(code)}"
        parts = [
            *(whose | {k: f"{k} = {v}" for k, v in self.at.items() if k not in whose}).values()
        ]
        groups = [self.values[x.key] == POPULATION for x in levels if x.kind == "group"]
        parts = ["population", *parts] if groups and all(groups) else parts
        label = self.parameter.describe(schema.response, self.on_link)
        return f"{label} ({', '.join(parts)})" if parts else label

    def refuse_along(self, *axes: Column) -> None:
        for x in axes:
            if x.name in self.at:
                raise InputError(
                    f"The answer runs along {x.name!r}, so at= cannot hold it. Use grid=."
                )

    def period(self, x: Column) -> float | None:
        periods = {each.period for each in self.design.cycles(x)}
        return (
            periods.pop()
            if x.key in self.posterior.training.periodic and len(periods) == 1
            else None
        )

    def span(self, x: Column, points: Array) -> tuple[float, float]:
        """The range of x that has data in the groups that are held, and near any surface's."""
        training = self.posterior.training
        lower, upper = training.span(x, {key: self.values[key] for key in self.design.groupings(x)})
        near = points[~self.design.far(training.along(x, points, self.values))]
        return (max(lower, near[0]), min(upper, near[-1])) if len(near) else (lower, lower)

    def seen(self, *axes: Column) -> Array:
        """The places of the rows in the groups that are held, as far as any were kept."""
        if (table := self.posterior.training.stored) is None:
            return np.empty((0, len(axes)))
        for key in set().union(*map(self.design.groupings, axes)):
            if self.values[key] != POPULATION and self.values[key] >= 0:
                table = table.take(table.values[key] == self.values[key])
        return np.column_stack([table.values[x.key] for x in axes])

    def far_from(self, seen: Array, axes: tuple[Column, ...], rows: Table) -> Array:
        """Whether rows are far from those places, unless a surface's own term can tell."""
        whole = len(seen) == self.posterior.training.count
        if len(seen) < 3 or (whole and any({*axes} == {*term.axes} for term in self.design.terms)):
            return np.zeros(len(rows), dtype=bool)
        periods = np.array([self.period(x) or 0.0 for x in axes])
        ranges = [np.ptp(self.posterior.training.percentiles[x.key]) for x in axes]
        points = np.unique(seen[:: len(seen) // 20_000 + 1], axis=0)
        reach = Reach(points, np.where(periods, periods, ranges), periods)
        return reach.far(np.column_stack([rows.values[x.key] for x in axes]))


def curve_through(held: Slice, x: Column, points: Any = None) -> Curve:
    """The curve along x, which is reported at any `points` that the user has given."""
    training, period = held.posterior.training, held.period(x)
    held.refuse_along(x)
    usual, dense = _grids(training.percentiles[x.key], held.design, x, period)
    points = usual if points is None else x.positions(points)
    training.warn_if_beyond(x, points, held.values)
    span = held.span(x, dense) if period is None else (dense[0], dense[-1])
    function = partial(_values, x, held.values, held.parameter.name, held.link)
    return Curve(held.label, x, points, dense, function, held.posterior, span, held.link, period)


def _values(
    x: Column,
    held: Mapping[str, float],
    name: str,
    link: Link,
    posterior: Posterior,
    points: Array,
    order: int,
) -> Array:
    if order > 2:
        raise InputError("Derivatives go up to the second order.")
    table = posterior.training.along(x, points.ravel(), held)

    def eta(deriv: int) -> Array:
        return posterior.predictor(
            table, name, along=x.key, deriv=deriv, paired=points.shape[1] > 1
        )

    if link is IDENTITY:
        return eta(order)
    mu = link.inverse(eta(0))
    if order == 0:
        return mu
    return link.slope(mu) * eta(order) + (link.bend(mu) * eta(1) ** 2 if order == 2 else 0)


def _grids(percentiles: Array, design: Design, x: Column, period: float | None) -> list[Array]:
    """Points to report the curve at, and finer ones to search it at."""
    knots, step = design.resolution(x, percentiles)
    if period is None:
        return [grid(percentiles, 200, knots, step, fineness) for fineness in (1, 2)]
    start, count = design.cycles(x)[0].start(percentiles[0]), max(200, round(3 * period / step))
    return [start + np.linspace(0, period, each * count) for each in (1, 2)]

"""A slice through a model: one parameter as a curve along one predictor, with the others held."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bayes_splines.errors import InputError, require_choice
from bayes_splines.families.links import IDENTITY, Link
from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.posterior.curves import Curve
from bayes_splines.posterior.grids import grid
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design


def posterior_curve(
    posterior: Posterior,
    name: str | None = None,
    at: Mapping[str, Any] | None = None,
    of: str = "mean",
    scale: str = "response",
    grid: Any = None,
) -> Curve:
    """The arguments are those of `BayesianFit.curve`."""
    training, regression = posterior.training, posterior.regression
    others = list(regression.designs)[1:]
    require_choice(f"curve of the {regression.family.name} family:", of, ["mean", *others])
    require_choice("scale", scale, ["response", "link"])
    parameter = regression.family.parameter("mu" if of == "mean" else of)
    x, held, design = training.axis(name), training.held(at), regression.designs[parameter.name]
    if at is not None and x.name in at:
        raise InputError(f"The curve runs along {x.name!r}, so at= cannot hold it. Use grid=.")

    points, dense, period = _grids(
        training.percentiles[x.key], design, x, x.key in training.periodic
    )
    if grid is not None:
        points = x.positions(grid)
    training.warn_if_beyond(x, points, held)
    span = dense[0], dense[-1]
    if period is None:
        span = training.span(x, {key: held[key] for key in design.groupings(x)})

    label = parameter.describe(training.schema.response, on_link=scale == "link")
    link = parameter.link if scale == "response" else IDENTITY
    levels = [
        each for each in training.schema.predictors if each.categorical and each.key in design.keys
    ]
    real = {each.name: each.levels[0] for each in levels if held[each.key] != POPULATION}
    whose = [f"{key} = {value}" for key, value in (real | dict(at or {})).items()]
    if any(held[each.key] == POPULATION for each in levels):
        whose.insert(0, "population")
    label += f" ({', '.join(whose)})" if whose else ""
    function = partial(_values, x, held, parameter.name, link)
    return Curve(label, x, points, dense, function, posterior, span, link, period)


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


def _grids(
    percentiles: Array, design: Design, x: Column, periodic: bool
) -> tuple[Array, Array, float | None]:
    """Points to report the curve at, finer ones to search it at, and its period if it has one."""
    cycles, (knots, step) = design.cycles(x), design.resolution(x, percentiles)
    if periodic and len({each.period for each in cycles}) == 1:
        start, period = cycles[0].start(percentiles[0]), cycles[0].period
        count = max(200, round(3 * period / step))
        points, dense = (start + np.linspace(0, period, each * count) for each in (1, 2))
        return points, dense, period
    return (
        grid(percentiles, 200, knots, step),
        grid(percentiles, 200, knots, step, fineness=2),
        None,
    )

"""A model's mean or σ as a curve along one predictor, with the others held."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayes_splines.errors import InputError, require_choice
from bayes_splines.families import IDENTITY, LOG, Link
from bayes_splines.inputs.columns import Column
from bayes_splines.model.training import Training
from bayes_splines.posterior.curves import Curve
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design


def posterior_curve(
    posterior: Posterior,
    debiased: Callable[[], Posterior] | None,
    name: str | None,
    at: Mapping[str, Any] | None,
    of: str,
    scale: str,
    grid: Any,
) -> Curve:
    """The arguments after `debiased` are those of `BayesianFit.curve`."""
    require_choice("curve", of, ["mean", "sigma"])
    require_choice("scale", scale, ["response", "link"])
    training, regression, noise = posterior.training, posterior.regression, of == "sigma"
    if noise and not regression.family.has_sigma:
        raise InputError(f"The {regression.family_name} family has no σ, and so no noise curve.")
    x, held = training.axis(name), training.held(at)
    if at is not None and x.name in at:
        raise InputError(f"The curve runs along {x.name!r}, so at= cannot hold it. Use grid=.")
    link = LOG if noise else regression.family.link
    shown = link if scale == "response" else IDENTITY

    function = partial(_values, x, held, noise, shown)
    design = regression.noise if noise else regression.design
    points, dense, period = _grids(training, design, x)
    if grid is not None:
        points = x.positions(grid)
    training.warn_if_beyond(x, points, held)
    span = dense[0], dense[-1]
    if period is None:
        span = training.span(x, {key: held[key] for key in design.groupings(x)})

    label = f"σ of {training.schema.response}" if noise else training.schema.response
    if shown is not link:
        label = f"{link.name} {label}"
    factors = [
        each
        for each in training.schema.predictors
        if each.kind == "factor" and each.key in design.keys
    ]
    if settings := {each.name: each.levels[0] for each in factors} | dict(at or {}):
        label += f" ({', '.join(f'{key} = {value}' for key, value in settings.items())})"
    return Curve(label, x, points, dense, function, posterior, debiased, span, shown, period)


def _values(
    x: Column,
    held: Mapping[str, float],
    noise: bool,
    link: Link,
    posterior: Posterior,
    points: Array,
    order: int,
) -> Array:
    if order > 2:
        raise InputError("Derivatives go up to the second order.")
    table = posterior.training.along(x, points.ravel(), held)

    def eta(deriv: int) -> Array:
        paired = points.shape[1] > 1
        return posterior.predictor(table, noise, along=x.key, deriv=deriv, paired=paired)

    if link is IDENTITY:
        return eta(order)
    mu = link.inverse(eta(0))
    if order == 0:
        return mu
    return link.slope(mu) * eta(order) + (link.bend(mu) * eta(1) ** 2 if order == 2 else 0)


def _grids(training: Training, design: Design, x: Column) -> tuple[Array, Array, float | None]:
    """Points to report the curve at, finer ones to search it at, and its period if it has one."""
    splines = [smooth.basis.splines for smooth in design.smooths if smooth.x == x]
    count = max([200, *(3 * each.size for each in splines)])
    if x.key in training.periodic and len({each.width for each in splines}) == 1:
        start, period = training.percentiles[x.key][0], splines[0].width
        return (
            start + np.linspace(0, period, count),
            start + np.linspace(0, period, 2 * count),
            period,
        )
    step = design.cyclic_step(x)
    return training.grid(x, count, step), training.grid(x, 2 * count, step / 2), None

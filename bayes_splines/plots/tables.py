"""The numbers behind the figures of a fit. Nothing here draws."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.results.additive import AdditiveFit
from bayes_splines.results.base import BAND_COLUMNS, Fit
from bayes_splines.support.arrays import Array


class Points(NamedTuple):
    """Data to draw beside a curve, and whether they were moved to where the curve is held."""

    x: Array
    y: Array
    adjusted: bool


def band(fit: Fit, x: Column, held: Mapping[str, float], prob: float) -> pd.DataFrame:
    """The columns of `predict`, by encoded x."""
    points = fit.grid(x, 300)
    return pd.DataFrame(fit.bands(fit.training.along(x, points, held), prob), points, BAND_COLUMNS)


def mean_curve(fit: Fit, name: str | None) -> tuple[Array, Array]:
    x = fit.training.axis(name)
    points = fit.grid(x, 400)
    return points, fit.fitted(fit.training.along(x, points, fit.training.held(None)))


def observed(
    fit: Fit, x: Column, held: Mapping[str, float], only: set[str] | None = None
) -> Points:
    """The data as they would be with the other predictors as held: partial residuals.

    Of a column in `only`, or one whose levels have their own curves, just the held level is shown.
    """
    table, family = fit.training.stored, fit.family
    if table is None:
        return Points(np.empty(0), np.empty(0), False)
    apart = fit.design.groupings(x) if isinstance(fit, AdditiveFit) else set()
    for each in fit.training.schema.predictors:
        real = each.categorical and held[each.key] != POPULATION and held[each.key] >= 0
        if real and (each.key in apart or each.name in (only or ())):
            table = table.take(table.values[each.key] == held[each.key])
    along, rate = table.values[x.key], table.y / table.sizes
    moved = table.with_values(fit.training.along(x, along, held).values)
    if all(np.array_equal(moved.values[x.key], table.values[x.key]) for x in fit.explaining):
        return Points(along, rate, False)

    (mean, sd), (held_mean, held_sd) = (fit.moments(each) / table.sizes for each in (table, moved))
    if np.isfinite(family.bounds).all():
        # Proportions move on the link's scale, where 0 and 1 stay as they are.
        forward, inside = family.link.forward, (rate > family.bounds[0]) & (rate < family.bounds[1])
        shifted = family.link.inverse(forward(rate) + forward(held_mean) - forward(mean))
        return Points(along, np.where(inside, shifted, rate), bool(inside.any()))
    # Residuals keep their size in standard deviations, so the band holds its share of them.
    return Points(along, np.clip(held_mean + (rate - mean) * held_sd / sd, *family.bounds), True)


def response_label(fit: Fit) -> str:
    schema = fit.training.schema
    return schema.response if schema.size is None else f"{schema.response} / {schema.size}"

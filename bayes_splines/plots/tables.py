"""The numbers behind the figures of a fit. Nothing here draws."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import source_of
from bayes_splines.results.core.additive import AdditiveCore
from bayes_splines.results.core.base import BAND_COLUMNS, FitCore
from bayes_splines.support.arrays import Array

# With this many rows in a bin, a share has a standard error of under 0.06.
_ROWS_PER_BIN = 80
_FEWEST_BINS = 3
_MOST_BINS = 15


class Points(NamedTuple):
    """Data to draw beside a curve, and whether they were `adjusted` to where the curve is held.

    `censoring` is 0 for an exact y, -1 if the true value is at most y, and 1 if it is at least y.
    `precision` is each row's 1/se² over their average, if the rows have known errors.
    """

    x: Array
    y: Array
    censoring: Array
    adjusted: bool
    precision: Array | None = None


def band(
    fit: FitCore, x: Column, held: Mapping[str, float], prob: float, only: Collection[str] = ()
) -> pd.DataFrame:
    """Tabulate the columns of `predict` along encoded x, over the rows that `observed` shows."""
    grid = grid_over_data(fit, x, held, only, 300)
    rows = fit.training.along(x, grid, held).knowing("level")
    return pd.DataFrame(fit.bands(rows, prob), grid, BAND_COLUMNS)


def grid_over_data(
    fit: FitCore, x: Column, held: Mapping[str, float], only: Collection[str], count: int
) -> Array:
    """Return a grid of about `count` points along x, cut to the data of the held levels."""
    grid = fit.grid(x, count)
    if fit.training.stored is None or x.key in fit.training.periodic:
        return grid
    seen = rows_of_held_levels(fit, x, held, only).values[x.key]
    return cut(grid, seen.min(), seen.max()) if len(seen) else grid


def cut(grid: Array, start: float, end: float) -> Array:
    """Cut a sorted grid to run from `start` to `end`, unless that would leave no curve."""
    if start >= end:
        return grid
    return np.unique(np.clip(grid, start, end))


def mean_curve(fit: FitCore, name: str | None) -> tuple[Array, Array]:
    """Return a grid along the named predictor, and the fitted curve there in the units of y."""
    training = fit.training
    x = training.axis(name)
    grid = fit.grid(x, 400)
    fitted = fit.fitted(training.along(x, grid, training.held(None)))
    return grid, training.schema.link.inverse(fitted)


def observed(
    fit: FitCore,
    x: Column,
    held: Mapping[str, float],
    only: Collection[str] = (),
    as_new: bool = False,
) -> Points:
    """Return the data as they would be with the other predictors as `held`: partial residuals.

    Of a column in `only`, or one whose levels have their own curves, just the held level is shown.
    With `as_new`, each row is taken for a new group's, and so keeps its own group's effects.
    """
    training = fit.training
    if training.stored is None:
        return Points(np.empty(0), np.empty(0), np.empty(0), adjusted=False)

    rows = rows_of_held_levels(fit, x, held, only)
    if as_new:
        new_groups = {
            key: np.full(len(rows), code)
            for key, code in held.items()
            if code < 0 and key.startswith("group(")
        }
        rows = rows.with_values(rows.values | new_groups)

    held_rows = rows.with_values(training.along(x, rows.values[x.key], held).values)
    if as_new:
        held_rows = as_typical(fit, held_rows)
    y, adjusted = _partial_residuals(fit, rows, held_rows)
    censoring = np.zeros(len(y)) if rows.censoring is None else rows.censoring
    precision = None if training.schema.typical_se is None else rows.weights
    y = training.schema.link.inverse(y)
    return Points(rows.values[x.key], y, censoring, adjusted, precision)


def rows_of_held_levels(
    fit: FitCore, x: Column, held: Mapping[str, float], only: Collection[str]
) -> Table:
    """Select the training rows at the held level of each factor that splits the data.

    A factor splits them if it is named in `only`, or if each of its levels has a curve along x.
    """
    rows = fit.training.table
    with_own_curves = fit.design.groupings(x) if isinstance(fit, AdditiveCore) else set()
    for column in fit.training.schema.predictors:
        splits = column.key in with_own_curves or column.name in only
        if not (column.categorical and splits):
            continue
        code = held[column.key]
        if code != POPULATION and code >= 0:
            rows = rows.take(rows.values[column.key] == code)
    return rows


def as_typical(fit: FitCore, rows: Table) -> Table:
    """Give rows the default weight, and the median exposure or number of trials."""
    training = fit.training
    if training.schema.size is None:
        return replace(rows, weights=None)
    size = 1.0
    if training.stored is not None:
        size = float(np.quantile(training.table.sizes, 0.5, method="lower"))
    return replace(rows, weights=None, size=np.full(len(rows), size))


def _partial_residuals(fit: FitCore, rows: Table, held_rows: Table) -> tuple[Array, bool]:
    """Move each row's response to what it would be with the predictors of `held_rows`.

    Returns the responses, per trial or unit of exposure, and whether any was moved.
    """
    family = fit.family
    rate = rows.y / rows.sizes
    pairs = [(held_rows.values[x.key], rows.values[x.key]) for x in fit.explaining]
    pairs += [(held_rows.w, rows.w), (held_rows.sizes, rows.sizes)]
    has_lags = bool(fit.training.schema.histories)  # The held rows have no past of their own.
    if not has_lags and all(np.array_equal(*pair) for pair in pairs):
        return rate, False

    mean, sd = fit.moments(rows, rough=True) / rows.sizes
    held_mean, held_sd = fit.moments(held_rows, rough=True) / held_rows.sizes
    lowest, highest = family.bounds
    if np.isfinite(family.bounds).all():
        # Proportions move on the scale of the link g, where 0 and 1 stay as they are:
        # g(y*) = g(y) + g(μ*) − g(μ).
        link = family.link
        inside = (rate > lowest) & (rate < highest)
        shifted = link.inverse(link.forward(rate) + link.forward(held_mean) - link.forward(mean))
        return np.where(inside, shifted, rate), bool(inside.any())
    if "zero" in family.keywords:
        # y* = y μ*/μ, so zeros stay zeros.
        return rate * held_mean / mean, True
    # y* = μ* + (y − μ) σ*/σ. A residual keeps its size in standard deviations, so the band for new
    # observations holds its share of the points.
    return np.clip(held_mean + (rate - mean) * held_sd / sd, lowest, highest), True


def shares(fit: FitCore, x: Column) -> tuple[Array, Array]:
    """Bin an ordinal fit's rows along x, in bins of equal counts.

    Returns each bin's median x, and the levels' shares of its rows, of shape (bins, levels).
    """
    rows = fit.training.table
    values = rows.values[x.key]
    count = int(np.clip(len(rows) // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
    bins = pd.qcut(values, count, labels=False, duplicates="drop")
    medians = pd.Series(values).groupby(bins).median()
    return medians.to_numpy(), pd.crosstab(bins, rows.y, normalize="index").to_numpy()


def settings(
    fit: FitCore, drawn: Collection[str], held: Mapping[str, float], at: Mapping[str, object]
) -> list[str]:
    """Say where each predictor that is not `drawn` is held, as in ["age = 50", "sex = female"]."""
    phrases = []
    for column in fit.explaining:
        if column.name in drawn:
            continue
        if column.name in at:
            phrases.append(f"{column.name} = {at[column.name]}")
        else:
            phrases.append(_default_setting(fit, column, held[column.key]))
    if any(source_of(history.x) in drawn for history in fit.training.schema.histories):
        phrases.append("the same exposure at every lag")
    # A column that is both a number and a factor is named once.
    return list(dict.fromkeys(phrases))


def _default_setting(fit: FitCore, column: Column, value: float) -> str:
    """Put a predictor's encoded value in words. A number is rounded to suit its range."""
    if not column.categorical:
        resolution = np.ptp(fit.training.percentiles[column.key]) / 20
        return f"{column.name} = {column.show(value, resolution)}"
    if value < 0:
        return f"a new {column.name}"
    if value == POPULATION:
        return f"the average {column.name}"
    return f"{column.name} = {column.show(value)}"


def response_label(fit: FitCore) -> str:
    """Name the response as it is drawn: in its own units, and per trial or unit of exposure."""
    schema = fit.training.schema
    if schema.size is None:
        return schema.response_source
    return f"{schema.response} / {schema.size}"

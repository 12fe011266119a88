"""Splitting the training rows for validation: at random, by group, in blocks, or as forecasts."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_count, require_fraction
from bayes_splines.model.training import Training
from bayes_splines.support.arrays import Array


def hold_out(rows: int, fraction: float, seed: int) -> list[Array]:
    """Pick a random `fraction` of the row numbers to hold out, as a list of one validation fold."""
    require_fraction("fraction", fraction)
    count = max(round(fraction * rows), 1)
    shuffled = np.random.default_rng(seed).permutation(rows)
    return [np.sort(shuffled[:count])]


def k_folds(
    training: Training, count: int | None, seed: int, groups: Any = None, blocks: str | bool = False
) -> list[Array]:
    """Split the training rows into `count` folds for cross-validation, and list each one's rows.

    Folds are random, or with `blocks` are consecutive stretches along x. A group, or the rows at
    one x in blocks, is never split. By default there are 10 folds, or one for each group if those
    are fewer.
    """
    table = training.table
    if groups is not None and blocks:
        raise InputError("Give groups or blocks, not both.")
    # A unit is what stays together. Units are numbered in time, or else in a random order.
    if blocks:
        x = _positions(training, blocks)
        unit = np.unique(x, return_inverse=True)[1]
    else:
        unit = np.arange(len(table)) if groups is None else _group_codes(training, groups)
        unit = np.random.default_rng(seed).permutation(unit.max() + 1)[unit]
    units = int(unit.max()) + 1
    count = max(min(10, units), 2) if count is None else count
    require_count("folds", count, 2)
    if count > units:
        raise InputError(f"folds={count} is more than the {units} rows or groups. Lower folds.")
    fold = unit * count // units
    return [np.flatnonzero(fold == number) for number in range(count)]


def forecast_folds(training: Training, count: int, along: str | bool) -> list[Array]:
    """Cut the later half of the times into `count` stretches, and list each one's rows.

    Forecast validation predicts each stretch from the rows before it. `along` names the time
    column, or is True for the default one.
    """
    require_count("folds", count)
    x = _positions(training, along)
    times = np.unique(x)
    later = times[(len(times) + 1) // 2 :]
    if count > len(later):
        raise InputError(f"folds={count} is more than the {len(later)} later times. Lower folds.")
    return [np.flatnonzero(np.isin(x, stretch)) for stretch in np.array_split(later, count)]


def _positions(training: Training, along: str | bool) -> Array:
    """Each row's value of a named column. True stands for a lag's time, or the first predictor."""
    name = str(along)
    if along is True:
        histories = training.schema.histories
        name = histories[0].time if histories else training.axis(None).name
    return training.table.values[training.axis(name).key]


def _group_codes(training: Training, groups: Any) -> Array:
    """Number each training row's group from 0, so that cross-validation can keep groups whole.

    `groups` is a column's name, or its values.
    """
    table = training.table
    if isinstance(groups, str):
        if groups not in [column.name for column in training.schema.predictors]:
            raise InputError(
                f"{groups!r} is in no fit's formula. Pass the column itself, as in "
                f"groups=data[{groups!r}]."
            )
        groups = table.values[training.schema.column(groups).key]
    elif isinstance(groups, pd.Series) and not groups.index.equals(table.index):
        if not groups.index.is_unique:
            raise InputError(
                "groups has repeated index labels. Give one value for each fitted row."
            )
        groups = groups.reindex(table.index)
    codes = pd.factorize(pd.Series(groups))[0]
    if len(codes) != len(table) or (codes < 0).any():
        raise InputError(f"groups needs a value for each of the {len(table):,} fitted rows.")
    return codes

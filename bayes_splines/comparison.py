"""One ranking of any mix of fits, by how well each predicts rows that it has not seen."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_fraction, suggesting, warn
from bayes_splines.inputs import frequencies
from bayes_splines.inputs.schema import Data, as_frame
from bayes_splines.inputs.table import Table, matched_by_label
from bayes_splines.loo import trees
from bayes_splines.loo.folds import forecast_folds, k_folds
from bayes_splines.loo.refits import rescore
from bayes_splines.loo.scores import Scores, Validation
from bayes_splines.model import copies
from bayes_splines.model.training import Training
from bayes_splines.results.base import Fit
from bayes_splines.results.core.base import DENSITY, LEFT_TAIL, PROBABILITY, RIGHT_TAIL
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import tracked
from bayes_splines.support.report import Report
from bayes_splines.support.threads import single_threaded

if TYPE_CHECKING:
    import xarray as xr

# A difference in elpd below this is no reason to prefer a fit, however small its standard error.
NEGLIGIBLE = 4
_SHOWN = {
    "elpd": ".1f",
    "elpd_diff": ".1f",
    "dse": ".1f",
    "rmse": "",
    "coverage": ".1%",
    "method": "",
}


class _Scored(NamedTuple):
    """The rows that were left out and their scores, both by fit, and a title for the ranking."""

    tables: dict[str, Table]
    validations: dict[str, Validation]
    title: str


@suggesting
@single_threaded()
def compare(
    fits: Mapping[str, "Fit | xr.DataTree"],
    *,
    test: Data | None = None,
    folds: int | None = None,
    groups: Any = None,
    blocks: str | bool = False,
    forecast: str | bool = False,
    prob: float = 0.95,
    seed: int = 0,
) -> Report:
    """Rank fits by their log predictive density for left-out rows (elpd), best first.

    Parameters
    ----------
    fits
        Fits of the same response on the same rows, by name. For leave-one-out, some may be
        DataTrees from `pm.sample` that have a `log_likelihood` group.
    test
        Held-out rows to score, in place of leave-one-out. If they have a fit's `frequency` column,
        each counts as often as it says.
    folds
        A number of folds, in place of leave-one-out. It is 10 with any of the next three.
    groups
        A predictor's name, or a value for each row. A group's rows are left out together.
    blocks
        A predictor's name, or True for a lag's time or else the first predictor. Consecutive
        stretches of it are left out.
    forecast
        A time's name, or True as for `blocks`. Each stretch of its later half is predicted from
        earlier rows alone.
    prob
        The probability of the intervals whose `coverage` is reported.
    seed
        Fixes the random folds.

    Returns
    -------
    DataFrame
        The columns of `az.compare`, unrounded: `elpd_diff` is the difference from the best and
        `dse` its paired standard error. Then `rmse`, `coverage`, and the `method` of each row.

    Examples
    --------
    >>> data = bs.datasets.motorcycle()
    >>> fits = {
    ...     "line": bs.least_squares("accel ~ times", data),
    ...     "spline": bs.fit("accel ~ s(times)", data, seed=1),
    ... }
    >>> bs.compare(fits).index.tolist()
    ['spline', 'line']
    """
    require_fraction("prob", prob)
    fits, sampled_elsewhere = _fits_and_trees(fits)
    _require_counts_or_not(fits)
    in_folds = folds is not None or groups is not None or bool(blocks)
    if sampled_elsewhere and (in_folds or forecast or test is not None):
        raise InputError(
            f"{next(iter(sampled_elsewhere))!r} is a DataTree, which cannot be refitted or predict "
            "new rows. Compare it by leave-one-out, or leave it out."
        )
    if forecast:
        if test is not None or groups is not None or blocks:
            raise InputError(
                "forecast= picks the rows to leave out, so drop test=, groups= and blocks=."
            )
        scored = _forecasts(fits, forecast, 10 if folds is None else folds)
    elif test is not None:
        if in_folds:
            raise InputError("Give test rows or folds, not both.")
        scored = _held_out(fits, test)
    elif in_folds:
        scored = _k_fold(fits, folds, groups, blocks, seed)
    else:
        scored = _leave_one_out(fits)
    report = _in_units_of_y_and_ranked(fits, sampled_elsewhere, scored, prob)
    if test is None and not forecast:
        report.attrs["notes"] += _notes_on_groups(fits, by_group=groups is not None)
    return report


def _fits_and_trees(entrants: object) -> tuple[dict[str, Fit], dict[str, "xr.DataTree"]]:
    """Sort what `compare` was given into this package's fits and DataTrees. Refuse all else."""
    named = entrants if isinstance(entrants, Mapping) else {}
    fits = {name: value for name, value in named.items() if isinstance(value, Fit)}
    others = {name: value for name, value in named.items() if trees.is_tree(value)}
    if not named or len(fits) + len(others) < len(named):
        raise InputError(
            "compare takes a dict of fits by name, as in {'smooth': fit, 'line': other}."
        )
    if not fits:
        raise InputError("compare ranks DataTrees beside a fit. For those alone, use az.compare.")
    return fits, others


def _leave_one_out(fits: Mapping[str, Fit]) -> _Scored:
    """Each fit's leave-one-out scores, in the order of the first fit's rows."""
    orders, first = _orders(fits)
    tables = _training_rows(fits, orders)
    _require_one_measure(fits, tables)
    validations = {name: fit._core.validation.take(orders[name]) for name, fit in fits.items()}
    title = f"Leave-one-out log predictive density of {first.count:,} rows"
    return _Scored(tables, validations, title)


def _k_fold(
    fits: Mapping[str, Fit], count: int | None, groups: Any, blocks: str | bool, seed: int
) -> _Scored:
    """Score every fit on the same folds, which are random, whole groups or consecutive blocks."""
    orders, first = _orders(fits)
    tables = _training_rows(fits, orders)
    _require_one_measure(fits, tables)
    if isinstance(groups, str):
        groups = _column_of(fits, groups, orders)
    split = k_folds(first, count, seed, groups, blocks)
    method = f"{len(split)}-fold"
    if blocks:
        method += " in blocks"
    elif groups is not None:
        method += " by group"
    validations = {}
    for name, fit in fits.items():
        folds = [orders[name][rows] for rows in split]
        validations[name] = _in_folds(fit, folds, method).take(orders[name])
    title = f"{len(split)}-fold log predictive density of {first.count:,} rows"
    return _Scored(tables, validations, title)


def _training_rows(fits: Mapping[str, Fit], positions: Mapping[str, Array]) -> dict[str, Table]:
    """Each fit's training rows at the positions that are given for it."""
    return {name: fit._core.training.table.take(positions[name]) for name, fit in fits.items()}


def _in_units_of_y_and_ranked(
    fits: Mapping[str, Fit],
    sampled_elsewhere: Mapping[str, "xr.DataTree"],
    scored: _Scored,
    prob: float,
) -> Report:
    """Undo each fit's transform of the response, so that the densities compare, and rank them.

    Any DataTrees that were `sampled_elsewhere` are scored on the first fit's rows, and ranked too.
    """
    _require_one_measure(fits, scored.tables)
    validations = {}
    for name, fit in fits.items():
        link = fit._core.training.schema.link
        validations[name] = scored.validations[name].untransformed(link, scored.tables[name])
    first_name, table = next(iter(scored.tables.items()))
    first = fits[first_name]._core
    for name, tree in sampled_elsewhere.items():
        link = first.training.schema.link
        validations[name] = trees.leave_one_out(name, tree, table, link, first.family.discrete)
    censored = np.isin(first.measure(table), [LEFT_TAIL, RIGHT_TAIL])
    y = np.where(censored, np.nan, first.training.schema.link.inverse(table.y))
    report = _ranking(validations, y, prob, scored.title)
    for name, fit in fits.items():
        if fit._core.family.nominal:  # Levels with no order have no errors and no intervals.
            report.loc[name, ["rmse", "coverage"]] = np.nan
    if sampled_elsewhere:
        report.attrs["notes"] += ["A DataTree's log likelihood gives no rmse or coverage."]
    if np.isnan(y).any():
        report.attrs["notes"] += [
            "A censored row is scored by the probability of lying beyond its limit, and is left "
            "out of rmse."
        ]
    return report


def _column_of(fits: Mapping[str, Fit], name: str, orders: Mapping[str, Array]) -> Array | str:
    """A column's encoded values, from the first fit that uses it. If none does, just its name."""
    for label, fit in fits.items():
        training = fit._core.training
        if any(x.name == name for x in training.schema.predictors):
            key = training.schema.column(name).key
            return training.table.values[key][orders[label]]
    return name


def _notes_on_groups(fits: Mapping[str, Fit], by_group: bool) -> list[str]:
    """Say whether the scores are for new groups, or for new rows of groups that are in the data."""
    if by_group:
        return ["Each group is left out whole, so these are scores for new groups."]
    columns = (x for fit in fits.values() for x in fit._core.explaining if x.kind == "group")
    group = next(columns, None)
    if group is None:
        return []
    return [
        f"These scores are for a new row from a {group.name} that is already in the data. To score "
        f"predictions for a new {group.name}, give groups={group.name!r}."
    ]


def _ranking(validations: Mapping[str, Validation], y: Array, prob: float, title: str) -> Report:
    """Tabulate the fits from best to worst, with a note on whether the best is clearly so.

    `y` holds the observed responses, with NaN where one is censored.
    """
    for name, validation in validations.items():
        if not np.isfinite(validation.scores.log_density).all():
            raise InputError(
                f"{name!r} gives no density to some rows, so it cannot be ranked. "
                "For a kernel smoother, widen the bandwidth."
            )
        if validation.faults:
            warn(f"For {name!r}: {validation.faults}")
    table = _arviz_table(validations)
    table["rmse"] = np.nan
    table["coverage"] = np.nan
    for name, validation in validations.items():
        scores = validation.scores
        only_densities = np.isnan(scores.up_to).all()
        if not only_densities:
            # A censored row has no error, and a hazard model has no mean. pandas skips both.
            table.loc[name, "rmse"] = np.sqrt(pd.Series((y - scores.mean) ** 2).mean())
            table.loc[name, "coverage"] = scores.covered(prob).mean()
    table["method"] = [validations[name].method for name in table.index]

    notes = [
        "elpd is the log predictive density, summed over rows: higher is better. elpd_diff is its "
        "difference from the best fit, and dse is the standard error of that difference.",
        f"coverage is the share of rows inside their {100 * prob:g}% predictive intervals.",
        *_verdict(table),
    ]
    return Report.of(table, title, notes, _SHOWN)


def _verdict(table: pd.DataFrame) -> list[str]:
    """Say whether the first fit of a ranking is clearly the best, and if not, why not."""
    best = table.index[0]
    others = table.iloc[1:]
    if others.empty:
        return []
    shortfall = -others["elpd_diff"]
    uncertain = shortfall <= 2 * others["dse"]
    negligible = ~uncertain & (shortfall <= NEGLIGIBLE)
    reasons = {
        "is less than twice its standard error": others.index[uncertain],
        f"is less than {NEGLIGIBLE}, which is too small to matter": others.index[negligible],
    }
    notes = []
    for reason, names in reasons.items():
        if len(names):
            rivals = " or ".join(map(repr, names))
            notes.append(
                f"{best!r} cannot be told apart from {rivals}: the difference in elpd {reason}."
            )
    if notes:
        return notes
    return [f"{best!r} predicts better than each of the others, by over two standard errors."]


def _arviz_table(validations: Mapping[str, Validation]) -> pd.DataFrame:
    """ArviZ's ranking, made on densities relative to each row's best, which cannot underflow."""
    import arviz_stats

    from bayes_splines.loo.elpd import as_elpd

    names = list(validations)
    best = np.max([validation.scores.log_density for validation in validations.values()], axis=0)
    index = pd.RangeIndex(len(best))
    relative = {}
    for name, validation in validations.items():
        scores = replace(validation.scores, log_density=validation.scores.log_density - best)
        relative[name] = as_elpd(Validation(scores, ""), index)

    # ArviZ ranks no fewer than two, so a lone fit is ranked beside itself.
    entrants = names * 2 if len(names) == 1 else names
    entries = {str(position): relative[name] for position, name in enumerate(entrants)}
    table = arviz_stats.compare(entries, round_to="none").iloc[: len(names)]
    table.index = pd.Index([entrants[int(position)] for position in table.index])

    # Differences are the same on relative densities, but totals need the densities themselves.
    totals = [as_elpd(replace(validations[name], pareto_k=None), index) for name in table.index]
    columns = {key: [getattr(total, key) for total in totals] for key in ("elpd", "se", "p")}
    return table.assign(**columns, weight=table["weight"] / table["weight"].sum())


def _require_one_measure(fits: Mapping[str, Fit], tables: Mapping[str, Table]) -> None:
    """Refuse fits that score a row in different ways, as by a density and by a probability."""
    scored = {
        DENSITY: "a density",
        PROBABILITY: "a probability",
        LEFT_TAIL: "the probability of a left-censored value",
        RIGHT_TAIL: "the probability of a right-censored value",
    }
    first, *others = fits
    ours = fits[first]._core.measure(tables[first])
    for name in others:
        theirs = fits[name]._core.measure(tables[name])
        if (ours != theirs).any():
            row = (ours != theirs).argmax()
            raise InputError(
                f"For row {tables[first].index[row]}, {first!r} gives {scored[ours[row]]} and "
                f"{name!r} gives {scored[theirs[row]]}, which cannot be ranked against each other. "
                "Give both the same censored= and the same treatment of zeros, or compare them in "
                "separate tables."
            )


def _require_counts_or_not(fits: Mapping[str, Fit]) -> None:
    """Refuse a mix of discrete and continuous families, whose scores have different units."""
    counts = [name for name, fit in fits.items() if fit._core.family.discrete]
    others = [name for name in fits if name not in counts]
    if counts and others:
        raise InputError(
            f"{counts[0]!r} gives probabilities of counts and {others[0]!r} gives densities, which "
            "cannot be ranked against each other. Compare them in separate tables."
        )


def _orders(fits: Mapping[str, Fit]) -> tuple[dict[str, Array], Training]:
    """Match every fit's rows to the first fit's, and refuse fits of different data.

    Returns the positions of the shared rows in each fit, and the first fit's data at those rows.
    """
    tables = {}
    for name, fit in fits.items():
        table = fit._core.training.table
        y = fit._core.training.schema.link.inverse(table.y)
        tables[name] = table.with_response(y, table.weights)
    kept = _rows_to_score(fits)
    first_name = next(iter(fits))
    first = tables[first_name].take(kept[first_name])
    orders = {}
    for name in fits:
        table = tables[name].take(kept[name])
        order = np.arange(len(first))
        if len(table) != len(first):
            cause = f"they use {len(first):,} and {len(table):,} rows"
        else:
            # The same rows in another order are matched by their labels.
            if _difference(first, table):
                order = matched_by_label(first.index, table.index)
            cause = _difference(first, table.take(order))
        if cause:
            raise InputError(
                f"{first_name!r} and {name!r} cannot be compared: {cause}. Fit both to the same "
                "response, in the same units, on rows that are complete for both."
            )
        orders[name] = kept[name][order]
    training = fits[first_name]._core.training
    return orders, training.on(training.table.take(kept[first_name]))


def _rows_to_score(fits: Mapping[str, Fit]) -> dict[str, Array]:
    """The positions of all of each fit's rows, less those that another fit left out by itself.

    Those are rows without a whole history for a lag, and duplicates.
    """
    tables = {name: fit._core.training.table for name, fit in fits.items()}
    lacks_rows = any(fit._core.training.schema.without_history for fit in fits.values())
    if lacks_rows and all(table.index.is_unique for table in tables.values()):
        shared = reduce(pd.Index.intersection, (table.index for table in tables.values()))
        if len(shared):
            return {name: table.index.get_indexer(shared) for name, table in tables.items()}

    sizes = {len(table) for table in tables.values()}
    repeats_are_real = any(fit._core.training.schema.frequency for fit in fits.values())
    if len(sizes) > 1 and not repeats_are_real:
        distinct = {name: np.unique(copies.originals(table)) for name, table in tables.items()}
        if all(len(rows) == min(sizes) for rows in distinct.values()):
            return distinct
    return {name: np.arange(len(table)) for name, table in tables.items()}


def _difference(one: Table, other: Table) -> str:
    """Say how two tables of equal length differ, or return "" if they hold the same rows."""
    if not np.allclose(one.y, other.y, rtol=1e-13, atol=1e-15 * np.abs(one.y).max()):
        return "their responses differ"
    entry, other_entry = (0 if rows.entry is None else rows.entry for rows in (one, other))
    if np.any(entry != other_entry):
        return "their times of entry differ"
    # With tied responses, as counts have, only the labels or the predictors tell rows apart.
    shared = one.values.keys() & other.values.keys()
    moved = any(not np.array_equal(one.values[key], other.values[key]) for key in shared)
    return "their rows differ" if moved and not one.index.equals(other.index) else ""


def _held_out(fits: Mapping[str, Fit], test: Data) -> _Scored:
    """Score every fit on those test rows that are complete for all of them."""
    responses = {name: fit._core.training.schema.response_source for name, fit in fits.items()}
    first, *others = fits
    for name in others:
        if responses[name] != responses[first]:
            raise InputError(f"{first!r} and {name!r} cannot be compared: their responses differ.")
    read = {name: fit._core.read(test, response=True) for name, fit in fits.items()}
    complete = np.all([mask for _, mask, _ in read.values()], axis=0)
    tables = {name: table.take(complete) for name, (table, _, _) in read.items()}
    frequency = _frequency_in(test, fits)
    if frequency is not None:
        counts = as_frame(test, [frequency])[complete]
        for name, table in tables.items():
            tables[name] = frequencies.repeated(table, frequency, counts)
    if len(tables[first]) < 2:
        raise InputError("Too few rows: test needs at least 2 that are complete for every fit.")
    validations = {
        name: Validation(fit._core.score(tables[name]), "held out") for name, fit in fits.items()
    }
    title = f"Log predictive density of {len(tables[first]):,} held-out rows"
    return _Scored(tables, validations, title)


def _frequency_in(test: Data, fits: Mapping[str, Fit]) -> str | None:
    """The column of the test rows that the fits take for frequencies, if there is one."""
    schemas = [fit._core.training.schema for fit in fits.values()]
    names = {schema.frequency for schema in schemas if schema.states(test, schema.frequency)}
    if len(names) > 1:
        listed = " and ".join(sorted(map(repr, names)))
        raise InputError(f"The fits count rows by different columns, {listed}. Keep one in test.")
    return next(iter(names), None)


def _forecasts(fits: Mapping[str, Fit], along: str | bool, count: int) -> _Scored:
    """Score `count` consecutive stretches of time, each under a refit to the rows before it."""
    orders, first = _orders(fits)
    split = forecast_folds(first, count, along)
    validations = {}
    for name, fit in fits.items():
        folds = [orders[name][rows] for rows in split]
        scores = Scores(*np.empty((4, fit._core.training.count)))
        sound = []
        # Rows that another fit lacks may lie in the future.
        shared = fit._core.with_copies(orders[name])
        unshared = np.setdiff1d(range(fit._core.training.count), shared)
        with fit._core.working():
            for stretch in tracked(range(count), "Refitting"):
                this_and_later = np.concatenate([*folds[stretch:], unshared])
                sound.append(rescore(fit._core, scores, folds[stretch], this_and_later))
        validation = Validation(
            scores.take(np.concatenate(folds)), f"forecasts from {count} origins"
        )
        validations[name] = fit._core.with_choices_held(validation.after_refits(sound))
    rows = np.concatenate(split)
    tables = _training_rows(fits, {name: order[rows] for name, order in orders.items()})
    title = f"Log predictive density of forecasts of the last {len(rows):,} rows"
    return _Scored(tables, validations, title)


def _in_folds(fit: Fit, folds: list[Array], method: str) -> Validation:
    """Score the rows of each fold under a refit to the other folds. `method` labels the result."""
    scores = Scores(*np.empty((4, fit._core.training.count)))
    with fit._core.working():
        sound = [rescore(fit._core, scores, rows) for rows in tracked(folds, "Refitting")]
    validation = Validation(scores, method).after_refits(sound)
    validation = fit._core.with_choices_held(validation)
    if fit._core.chose_knots:
        return validation.noting("knots chosen once, from all rows")
    return validation

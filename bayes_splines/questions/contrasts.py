"""Adjusted means, and their differences and ratios.

The adjusted mean at a value v of a predictor is what the training rows would average if each had
that value, and kept its own values of all else:

    mean(v) = (1/n) Σᵢ E[y | x = v, the other predictors of row i]

A contrast compares two of these in each draw.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_choice, require_fraction, warn
from bayes_splines.inputs.arrow import dimensions
from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.model.training import Training
from bayes_splines.posterior.bands import pointwise
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.naming import shown_value
from bayes_splines.questions.ratios import has_risk, ratio_name
from bayes_splines.questions.slices import Slice
from bayes_splines.questions.standardized import Standardizer, distinct_rows
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, LOGIT
from bayes_splines.support.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A number with more distinct values than this does not divide the rows into subgroups.
_MOST_SUBGROUPS = 30
# By default, a number with up to this many distinct values has a mean for each.
_FEW_VALUES = 5
# A few rows always lie just beyond a level's own range. More than this share deserve a note.
_NOTABLE_SHARE = 0.05
# A table of more rows than this would take long to compute, and could not be read.
_MOST_ESTIMATES = 5000


class Estimates(Report):
    """A DataFrame of adjusted means or contrasts, which `plot` draws as a forest.

    `estimate` is the posterior median, and `lower` and `upper` are the ends of an equal-tailed
    interval. A contrast's `p_positive` is the probability that its first side is the greater.
    """

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """A forest plot: each row's estimate on its interval. See `plots.forest`."""
        from bayes_splines import plots

        return plots.forest(self, ax, **options)


class _Stratum(NamedTuple):
    """One subgroup at one set of held values: its `labels`, and its means by value and draw."""

    labels: tuple[Any, ...]
    means: Array


@dataclass(frozen=True, eq=False)
class _Request:
    """The means that a call asks for.

    They are at the `values` of x, within each subgroup of the `by` columns, and at each combination
    of the values in `at`. `listed` names the columns in `at` that were given a list.
    """

    held: Slice
    x: Column
    values: list[Any]
    by: list[Column]
    at: dict[str, list[Any]]
    listed: list[str]

    @classmethod
    def of(
        cls,
        held: Slice,
        x: Column,
        values: Any,
        by: str | Sequence[str] | None,
        at: Mapping[str, Any] | None,
    ) -> "_Request":
        """Check the arguments of `fit.means` or `fit.contrast`."""
        training = held.posterior.training
        held.require_dependence(x)
        if not isinstance(at, Mapping | None):
            raise InputError(f"at= takes values by column, as in at={{'z': {at!r}}}.")
        at = at or {}
        by_columns = _subgroup_columns(training, by)
        names = [x.name, *(column.name for column in by_columns), *at]
        for name in names:
            if names.count(name) > 1:
                raise InputError(
                    f"{name!r} is named twice. A column can be compared, or divide the rows with "
                    "by=, or be held with at=, but only one of these."
                )

        held_values = {}
        for name, given in at.items():
            column = training.schema.column(name).source
            held_values[name] = _checked_values(training, column, given)
        listed = [name for name, given in at.items() if dimensions(given)]
        return cls(held, x, _checked_values(training, x, values), by_columns, held_values, listed)

    @property
    def stratum_names(self) -> list[str]:
        schema = self.held.posterior.training.schema
        outcome = [schema.response] if schema.nominal else []
        return [*outcome, *(column.name for column in self.by), *self.listed]

    def strata(self, rows_each: int) -> Iterator[_Stratum]:
        """Compute the means in each stratum, which will have `rows_each` rows in the table."""
        training = self.held.posterior.training
        rows = training.own_values(but={self.x.name, *self.at})
        subgroups: list[tuple[tuple[float, ...], pd.DataFrame]] = [((), rows)]
        if self.by:
            subgroups = list(rows.groupby([column.key for column in self.by]))
        settings = [dict(zip(self.at, each, strict=True)) for each in product(*self.at.values())]
        outcomes: dict[tuple[str, ...], Slice] = {(): self.held}
        if training.schema.nominal:
            posterior = self.held.posterior
            levels = training.schema.levels
            outcomes = {(level,): Slice.of(posterior, None, level, "response") for level in levels}
        _limit_rows(len(outcomes) * len(subgroups) * len(settings) * rows_each)

        for (outcome, held), (codes, members) in product(outcomes.items(), subgroups):
            subgroup = list(outcome)
            for column, code in zip(self.by, codes, strict=True):
                subgroup.append(column.decode(np.array([code]))[0])
            standardizer = Standardizer(held, distinct_rows(members))
            for setting in settings:
                means = [
                    standardizer.average(self._encoded(value, setting)) for value in self.values
                ]
                labels = (*subgroup, *(setting[name] for name in self.listed))
                yield _Stratum(labels, np.array(means))

    def _encoded(self, value: Any, setting: Mapping[str, Any]) -> dict[str, float]:
        """Encode a value of x, and one of each column in `at`, in each way that the fit has them.

        Where rows that share a number also share some noise, that noise is no effect of the number.
        """
        schema = self.held.posterior.training.schema
        given = {**setting, self.x.name: value}
        encoded = {}
        for column in schema.given:
            if column.name not in given:
                continue
            if column.kind == "group" and not schema.column(column.name).categorical:
                encoded[column.key] = POPULATION
            else:
                encoded[column.key] = float(column.positions(given[column.name])[0])
        return encoded

    def quantity(self, noun: str) -> str:
        """Name what the table holds, with any values at which all of its rows are held."""
        training = self.held.posterior.training
        single = []
        for name, values in self.at.items():
            if name not in self.listed:
                (text,) = _texts(training, training.schema.column(name).source, values)
                single.append(f"{name} = {text}")
        return f"{noun} ({', '.join(single)})" if single else noun

    def extrapolation(self) -> list[str]:
        """A sentence on each level whose own curve is taken beyond its data in many of the rows."""
        training = self.held.posterior.training
        sentences = []
        for along in training.numeric:
            if (
                self.x.key not in self.held.design.groupings(along)
                or along.key in training.periodic
            ):
                continue
            points = training.table.values[along.key]
            if along.name in self.at:
                points = along.positions(self.at[along.name])
            for level, code in zip(self.values, self.x.positions(self.values), strict=True):
                lower, upper = training.span(along, {self.x.key: code})
                share = np.mean((points < lower) | (points > upper))
                if share > _NOTABLE_SHARE and self.x.kind == "factor":
                    sentences.append(
                        f"{self.x.name} = {level} has data from {along.name} "
                        f"{along.show_range(lower, upper)}, so its curve is extrapolated in "
                        f"{share:.0%} of the rows."
                    )
        return sentences

    def population(self) -> str:
        """A sentence on the rows over which the means are averaged."""
        if self.by:
            names = " and ".join(column.name for column in self.by)
            return f"Averaged over the rows of each {names}."
        return f"Averaged over the {self.held.posterior.training.count:,} rows."


def adjusted_means(
    posterior: Posterior,
    name: str,
    by: str | Sequence[str] | None,
    values: Any,
    at: Mapping[str, Any] | None,
    prob: float,
) -> Estimates:
    """The table that `fit.means` returns, for the predictor of this `name`."""
    require_fraction("prob", prob)
    training = posterior.training
    x = training.schema.column(name).source
    if posterior.regression.family.time_to_event:
        raise InputError(f"A hazard model has no mean time. {_to_survival(x)}")
    if values is None:
        values = _usual_values(training, x, [25, 50, 75])
    held = _slice_for(posterior, "difference")
    request = _Request.of(held, x, values, by, at)

    strata = list(request.strata(len(request.values)))
    draws = np.vstack([stratum.means for stratum in strata])
    table = _summarized(draws, _index(request, strata, request.values), prob)
    noun = held.quantity if held.quantity.startswith("median of ") else f"mean of {held.quantity}"
    if training.schema.nominal:
        noun = f"chance of each level of {training.schema.response}"
    return _estimates(table, request, request.quantity(f"adjusted {noun}"), prob, None, [])


def contrasts(
    posterior: Posterior,
    name: str,
    values: Any,
    by: str | Sequence[str] | None,
    scale: str | None,
    pairs: bool,
    at: Mapping[str, Any] | None,
    prob: float,
) -> Estimates:
    """The table that `fit.contrast` returns, for the predictor of this `name`."""
    require_fraction("prob", prob)
    training = posterior.training
    x = training.schema.column(name).source
    if values is None:
        values = _usual_values(training, x, [25, 75], few=2)
    cells = posterior.regression.cells
    if scale is None:
        scale = "difference" if cells is None else "ratio"
    if cells is not None and scale == "difference":
        raise InputError(f"A hazard model's contrasts are hazard ratios. {_to_survival(x)}")
    held = _slice_for(posterior, scale)
    request = _Request.of(held, x, values, by, at)
    count = len(request.values)
    if count < 2:
        raise InputError(f"A contrast needs two or more values of {x.name!r}, the reference first.")

    # Each pair is the positions of a reference, and of the value that is compared with it.
    _limit_rows(count * (count - 1) // 2 if pairs else count)
    compared = list(combinations(range(count), 2)) if pairs else [(0, n) for n in range(1, count)]
    references, others = np.transpose(compared)
    strata = list(request.strata(len(compared)))
    reference_means = np.vstack([stratum.means[references] for stratum in strata])
    other_means = np.vstack([stratum.means[others] for stratum in strata])
    draws = _compared(held, other_means, reference_means, scale)

    sign = "-" if scale == "difference" else "/"
    texts = _texts(training, x, request.values)
    texts = [f"({text})" if text.startswith("-") else text for text in texts]
    labels = [f"{texts[other]} {sign} {texts[reference]}" for reference, other in compared]
    table = _summarized(draws, _index(request, strata, labels), prob)
    no_effect = 0.0 if scale == "difference" else 1.0
    table["p_positive"] = (draws > no_effect).mean(axis=1)

    notes = []
    if scale == "odds" and not held.on_link:
        notes.append(
            "These compare the odds of the averaged chances, so they are marginal odds ratios, "
            "and usually nearer to 1 than the model's conditional ones."
        )
    if cells is not None and cells.time.name not in request.at:
        changing = [column for term in cells.terms(held.design) for column in term.predictors]
        if x.name in [column.source.name for column in changing]:
            notes.append(
                "This ratio changes with time, and is averaged over the rows' times of exit. "
                f"For chosen times, give at={{{cells.time.name!r}: [...]}}."
            )
    quantity = request.quantity(_contrast_name(held, scale))
    return _estimates(table, request, quantity, prob, no_effect, notes)


def _to_survival(x: Column) -> str:
    """A sentence that says how to compare values of x by their survival."""
    return (
        f"For adjusted survival, use survival(at={{{x.name!r}: ...}}, average=True). Two such "
        "curves can be subtracted, as can their median() or restricted_mean()."
    )


def _slice_for(posterior: Posterior, scale: str) -> Slice:
    """The quantity that is averaged for a contrast on this `scale`.

    It is the mean, but for an ordinal response's odds. Those have no one average chance to come
    from, so the log odds are averaged, which gives the ratio that all the cut points share.
    Log hazards are averaged too, which gives the hazard ratio of a Cox model.
    """
    require_choice("scale", scale, ["difference", "ratio", "odds"])
    family = posterior.regression.family
    if scale == "odds" and family.link is not LOGIT:
        raise InputError(
            f"A {family.name} fit has no odds. Use scale='ratio' for its {ratio_name(posterior)}."
        )
    if scale == "ratio" and family.ordered:
        raise InputError(
            "The scores of ordered levels have no true zero, so their ratio has no meaning. Use "
            "scale='odds' for the odds ratio, or scale='difference'."
        )
    if family.nominal:  # The first level stands for them all, until each is averaged in turn.
        return Slice.of(posterior, None, posterior.training.schema.levels[0], "response")
    on_link = family.time_to_event or (scale == "odds" and family.ordered)
    return Slice.of(posterior, None, "mean", "link" if on_link else "response")


def _compared(held: Slice, means: Array, references: Array, scale: str) -> Array:
    """Draws of the difference, ratio or odds ratio of some means to those of their references."""
    if scale == "difference":
        return means - references
    if held.on_link:
        return LOG.inverse(means - references)
    if scale == "odds":
        return LOG.inverse(LOGIT.forward(means) - LOGIT.forward(references))
    if min(means.min(), references.min()) <= 0:
        raise InputError(
            f"An adjusted mean of {held.quantity} may be zero or less, so a ratio has no meaning. "
            "Use scale='difference'."
        )
    return means / references


def _contrast_name(held: Slice, scale: str) -> str:
    """What a contrast on this `scale` is called, such as "risk ratio for death"."""
    posterior = held.posterior
    response = posterior.training.schema.outcome
    if scale == "difference":
        if has_risk(posterior):
            return f"risk difference for {response}"
        return f"difference in {held.quantity}"
    if scale == "odds":
        noun = "odds ratio" if held.on_link else "marginal odds ratio"
    elif has_risk(posterior):
        noun = "risk ratio"
    elif posterior.regression.family.link is LOGIT:
        noun = "ratio of means"
    else:
        noun = ratio_name(posterior)
    return f"{noun} for {response}"


def _usual_values(
    training: Training, x: Column, percents: list[int], few: int = _FEW_VALUES
) -> list[Any]:
    """The values of x to use if none are given.

    They are a factor's levels, a number's values if it has at most `few`, and otherwise some of
    its percentiles. If those are all equal, they are its lowest and highest values.
    """
    if x.categorical:
        return list(x.levels)
    points = np.unique(training.table.values[x.key])
    if len(points) > few:
        percentiles = training.percentiles[x.key]
        points = np.unique(percentiles[percents])
        if len(points) == 1:
            points = percentiles[[0, -1]]
    return x.decode(points).tolist()


def _checked_values(training: Training, x: Column, given: Any) -> list[Any]:
    """Check one or several values of a predictor, and list them as the fit spells them."""
    encoded = x.positions(given)
    if not len(encoded):
        raise InputError(f"No value of {x.name!r} was given.")
    if len(np.unique(encoded)) < len(encoded):
        raise InputError(f"A value of {x.name!r} is given twice. Give each once.")
    if x.categorical:
        if (encoded < 0).any():
            raise InputError(
                f"A level of {x.name!r} was not in the data, so it has no mean of its own. For a "
                "new group, use curve(at=...) or predict()."
            )
    elif training.beyond(training.along(x, encoded, training.held(None))).any():
        warn(f"A value of {x.name!r} lies beyond the training data, where the fit is extrapolated.")
    return x.decode(encoded).tolist()


def _subgroup_columns(training: Training, by: str | Sequence[str] | None) -> list[Column]:
    """The predictors that `by=` names, each of which must divide the rows into a few subgroups."""
    names = [by] if isinstance(by, str) else by or []
    if not isinstance(names, list | tuple):
        raise InputError("by= takes the name of a predictor, or a list of names. See also at=.")
    columns = [training.schema.column(name).source for name in names]
    for x in columns:
        count = len(np.unique(training.table.values[x.key]))
        if not x.categorical and count > _MOST_SUBGROUPS:
            raise InputError(
                f"{x.name!r} has {count:,} values, which are too many for by=. Choose some, as in "
                f"at={{{x.name!r}: [...]}}."
            )
    return columns


def _limit_rows(count: int) -> None:
    """Refuse a table of too many estimates."""
    if count > _MOST_ESTIMATES:
        raise InputError(
            f"That would be {count:,} estimates, and the limit is {_MOST_ESTIMATES:,}. Choose some "
            "with values=."
        )


def _texts(training: Training, x: Column, values: list[Any]) -> list[str]:
    """Write the values of x for labels, with enough digits to tell them apart."""
    if x.categorical:
        return values
    percentiles = training.percentiles[x.key]
    texts = [shown_value(x, position, percentiles) for position in x.positions(values)]
    if len(set(texts)) < len(texts):
        return [str(value) for value in values]
    return texts


def _index(request: _Request, strata: list[_Stratum], labels: list[Any]) -> pd.Index:
    """The index of a table that has a row for each of the `labels` in each stratum."""
    if not request.stratum_names:
        return pd.Index(labels, name=request.x.name)
    rows = [(*stratum.labels, label) for stratum in strata for label in labels]
    return pd.MultiIndex.from_tuples(rows, names=[*request.stratum_names, request.x.name])


def _summarized(draws: Array, index: pd.Index, prob: float) -> pd.DataFrame:
    """The median and the interval of each row of `draws`, which has the shape (rows, draws)."""
    lower, upper = pointwise(draws, prob)
    columns = {"estimate": np.median(draws, axis=1), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index)


def _estimates(
    table: pd.DataFrame,
    request: _Request,
    quantity: str,
    prob: float,
    no_effect: float | None,
    notes: list[str],
) -> Estimates:
    """Give a table its title and notes, and what its plot must know of it."""
    title = f"{quantity[0].upper()}{quantity[1:]}, with {100 * prob:g}% intervals"
    shown = dict.fromkeys(table.columns, "")
    if "p_positive" in shown:
        shown["p_positive"] = ".3f"
    estimates = Estimates.of(
        table, title, [request.population(), *request.extrapolation(), *notes], shown
    )
    estimates.attrs.update(quantity=quantity, prob=prob, no_effect=no_effect)
    return estimates

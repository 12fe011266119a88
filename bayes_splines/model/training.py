"""What every fit remembers of its training data, and the rows that it derives from them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, warn
from bayes_splines.inputs.columns import POPULATION, Column, describe
from bayes_splines.inputs.histories import History
from bayes_splines.inputs.profile import Profile, profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.inputs.transforms import applied, source_of
from bayes_splines.support.arrays import Array
from bayes_splines.terms.calls import Call, Setting
from bayes_splines.terms.design import Design


@cache
def _running_release() -> str:
    return version("bayes-splines")


@dataclass(frozen=True, eq=False)
class Training:
    """The formula and the data of a fit.

    Attributes
    ----------
    rows
        A finished fit keeps them only if they are in memory.
    percentiles
        Percentiles 0 to 100 of each numeric predictor.
    periodic
        Predictors that enter through `cyclic` alone, and so have no edge to pass.
    informs
        Under ar(), whether a series' rows inform predictions within it, by their level and as
        neighbours. In fits saved before format 3 they inform only forecasts.
    release
        The version of this package that read the data and made the fit.
    """

    formula: str
    schema: Schema
    rows: Rows | None
    count: int
    typical_weight: float
    percentiles: dict[str, Array]
    periodic: tuple[str, ...]
    informs: bool = True
    release: str = field(default_factory=_running_release)

    @property
    def stored(self) -> Table | None:
        """The training rows if they are in memory, and otherwise None."""
        return self.rows if isinstance(self.rows, Table) else None

    @property
    def readable(self) -> Rows:
        """The training rows, in memory or in partitions. It is an error if none were kept."""
        return self.table if self.rows is None else self.rows

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """The distribution of each predictor's values, by its key."""
        return {column.key: profile(self.readable, column.key) for column in self.schema.predictors}

    @property
    def table(self) -> Table:
        """The training rows in memory. It is an error if they were not kept."""
        if self.stored is None:
            raise InputError(
                "This needs every row, and a fit to a Dask DataFrame, or one saved with "
                "rows=False, keeps none. Score held-out rows with log_density() or "
                "compare(test=...), or fit a sample in memory."
            )
        return self.stored

    @property
    def numeric(self) -> list[Column]:
        """The predictors that are numbers or times, as the data give them."""
        return [column for column in self.schema.given if not column.categorical]

    @property
    def covariates(self) -> list[Column]:
        """The numeric predictors, without a hazard model's time, which is also its response."""
        return [column for column in self.numeric if column.name != self.schema.response]

    @property
    def first_covariate(self) -> Column:
        """The predictor along which residuals are shown."""
        if not self.covariates:
            raise InputError("The model has no numeric predictor along which to show residuals.")
        return self.covariates[0]

    def on(self, table: Table) -> "Training":
        """Return the training data for a refit to these rows, with all else frozen."""
        return replace(self, rows=table, count=len(table))

    def as_groups(self, x: Column) -> Column:
        """A numeric predictor read as labels, as re(x) reads it."""
        values = pd.Series(x.decode(np.unique(self.table.values[x.key])))
        return describe(x.name, values, "group")

    def with_groups(self, columns: tuple[Column, ...]) -> "Training":
        """Add any of these columns from `as_groups` that the training data do not hold yet."""
        training = self
        for groups in columns:
            if groups in self.schema.predictors:
                continue
            x = next(column for column in self.schema.given if column.name == groups.name)
            points, places = np.unique(self.table.values[x.key], return_inverse=True)
            codes = groups.encode(pd.Series(x.decode(points)))[places]
            table = training.table.with_values(training.table.values | {groups.key: codes})
            schema = replace(training.schema, predictors=(*training.schema.predictors, groups))
            profiles = training.profiles | {groups.key: profile(table, groups.key)}
            training = replace(training, schema=schema, rows=table)
            vars(training)["profiles"] = profiles  # Fill the cache, to save a pass over the rows.
        return training

    def kept(self) -> "Training":
        """Return the training data as a finished fit holds them: with rows only if in memory."""
        return replace(self, rows=self.stored)

    def axis(self, name: str | None) -> Column:
        """The numeric predictor of this name, or else the first."""
        if name is None and not self.numeric:
            raise InputError("The model has no numeric predictor, and so no curve. See summary().")
        column = self.numeric[0] if name is None else self.schema.column(name).source
        if column.categorical:
            raise InputError(f"{name!r} is a factor, so there is no curve along it. Use at=.")
        return column

    def span(self, x: Column, levels: Mapping[str, float]) -> tuple[float, float]:
        """The range of x that each of these factor levels has data over, if the rows were kept."""
        ranges = [self.percentiles[x.key]]
        if self.stored is not None:
            values = self.stored.values
            for key, level in levels.items():
                if level == POPULATION or level < 0:
                    continue
                in_level = values[x.key][values[key] == level]
                if len(in_level):
                    ranges.append(in_level)
        return max(seen.min() for seen in ranges), min(seen.max() for seen in ranges)

    def held(self, at: Mapping[str, Any] | None, new_groups: bool = False) -> dict[str, float]:
        """Return the encoded value at which each predictor is held while a curve is drawn.

        It is the value in `at`, or else the median of a number, the first level of a factor, or the
        population for groups. With `new_groups`, a new group takes the population's place.
        """
        if not isinstance(at, Mapping | None):
            raise InputError(f"at= takes values by column, as in at={{'g': {at!r}}}.")
        stated = dict(at or {})
        for name in stated:
            source = self.schema.column(name).source.name
            if source != name:
                raise InputError(f"at= takes a value of {source!r} itself, and not of {name}.")

        given = self._first_levels() | stated
        values = {}
        for column in self.schema.given:
            if column.name in given:
                encoded = column.positions(given[column.name])
                if len(encoded) != 1:
                    raise InputError(f"at= takes one value of {column.name!r}, not {len(encoded)}.")
                values[column.key] = float(encoded[0])
            elif column.categorical:
                values[column.key] = -1.0 if new_groups and column.kind == "group" else POPULATION
            else:
                values[column.key] = float(self.percentiles[column.key][50])

        named_group = {
            x.key: values[x.key] for x in self.schema.given if x.kind == "group" and x.name in given
        }
        return values | self._constants_of_group(named_group, but=stated)

    def _first_levels(self) -> dict[str, str]:
        """Return the first level of each factor, unless the same column also names groups.

        A column may be encoded in several ways, which must all describe one row.
        """
        groups = {x.name for x in self.schema.predictors if x.kind == "group"}
        factors = [x for x in self.schema.predictors if x.kind == "factor"]
        return {x.name: x.levels[0] for x in factors if x.name not in groups}

    def constants(self, codes: Array, but: Collection[str]) -> pd.DataFrame:
        """Return the predictors that never change within a group, with a row for each group.

        `codes` gives each training row's group, and `but` names predictors to leave out.
        """
        keys = [x.key for x in self.schema.given if x.name not in but]
        frame = pd.DataFrame({key: self.table.values[key] for key in keys}, range(self.count))
        groups = frame.groupby(codes)
        lower = groups.min()
        upper = groups.max()
        return lower.loc[:, (lower == upper).all()]

    def _constants_of_group(
        self, group: Mapping[str, float], but: Collection[str]
    ) -> dict[str, float]:
        """Return one group's values of predictors that are constant in groups, as treatment is."""
        if not group or self.stored is None:
            return {}
        cells = pd.MultiIndex.from_arrays([self.stored.values[key] for key in group])
        codes, seen = cells.factorize()
        cell = tuple(group.values())
        if cell not in seen:
            return {}
        return dict(self.constants(codes, but).iloc[seen.get_loc(cell)])

    def along(self, x: Column, points: Array, held: Mapping[str, float]) -> Table:
        """Rows that run along x, with the other predictors held."""
        return self.across({x: points}, held)

    def own_values(self, but: Collection[str]) -> pd.DataFrame:
        """The training rows' encoded predictors and lagged values, `but` for the named columns."""
        keys = [x.key for x in self.schema.given if x.name not in but]
        for history in self.schema.histories:
            if source_of(history.x) not in but:
                keys += history.keys
        return pd.DataFrame({key: self.table.values[key] for key in keys}, range(self.count))

    def filled(self, rows: pd.DataFrame, held: Mapping[str, float]) -> Table:
        """Complete some rows of `own_values` with the `held` values of the predictors they lack."""
        columns = {}
        for x in self.schema.given:
            if x.key in rows:
                columns[x] = rows[x.key].to_numpy()
            else:
                columns[x] = np.full(len(rows), held[x.key])
        table = self.across(columns, {})
        return table.with_values({key: rows[key].to_numpy() for key in rows} | table.values)

    def across(self, axes: Mapping[Column, Array], held: Mapping[str, float]) -> Table:
        """Return rows with these values of several predictors, and with the others held."""
        count = len(next(iter(axes.values())))
        values = {key: np.full(count, value) for key, value in held.items()}
        for x, points in axes.items():
            values[x.source.key] = points if x == x.source else x.decode(points)
        # A transformed predictor, such as log(x), follows its source unless it is given.
        for x in self.schema.predictors:
            if x != x.source:
                given = axes.get(x, values.get(x.key))
                values[x.key] = applied(x.name, values[x.source.key]) if given is None else given
        return Table.of(values, count)

    def of_population(self, table: Table) -> Table:
        """The rows, with the population in place of any new group."""
        keys = (x.key for x in self.schema.predictors if x.kind == "group")
        known = {
            key: np.where(table.values[key] < 0, POPULATION, table.values[key]) for key in keys
        }
        return table.with_values(table.values | known)

    def informing(self, table: Table) -> Table:
        """Mark rows as new observations, which under ar() know their training neighbours."""
        return table.knowing("neighbours" if self.informs else "last")

    def beyond(self, table: Table) -> Array:
        """Whether each row lies outside the training range of some numeric predictor."""
        outside = np.zeros(len(table), dtype=bool)
        for key, percentiles in self.percentiles.items():
            if key not in self.periodic:
                lower, upper = percentiles[[0, -1]]
                rounding = 4 * np.spacing(max(abs(lower), abs(upper)))
                x = table.values[key]
                outside |= (x < lower - rounding) | (x > upper + rounding)
        for history in self.schema.histories:
            if history.keys[0] in table.values:
                outside |= self._beyond_in_the_past(table, history)
        return outside

    def _beyond_in_the_past(self, table: Table, history: History) -> Array:
        """Whether any of each row's earlier exposures lies outside the range in training."""
        seen = [self.percentiles[self.schema.column(history.x).key]]
        if self.stored is not None:
            seen += [self.stored.values[key] for key in history.keys]
        past = np.array([table.values[key] for key in history.keys])
        lowest = min(values.min() for values in seen)
        highest = max(values.max() for values in seen)
        return ((past < lowest) | (past > highest)).any(axis=0)

    def beyond_group(self, table: Table, x: Column, key: str) -> Array:
        """Whether each row lies outside the range of x in its own level, if the rows were kept."""
        codes = table.values[key]
        along = table.values[x.key]
        if self.stored is None or x.key in self.periodic:
            return np.zeros(len(table), dtype=bool)
        seen = pd.Series(self.stored.values[x.key]).groupby(self.stored.values[key])
        lower = seen.min().reindex(codes).to_numpy()
        upper = seen.max().reindex(codes).to_numpy()
        rounding = 4 * np.spacing(np.abs(along))
        return (along < lower - rounding) | (along > upper + rounding)

    def warn_if_beyond(self, x: Column, points: Array, held: Mapping[str, float]) -> None:
        """Warn if a curve along x, with the other predictors held, leaves the training range."""
        if self.beyond(self.along(x, points, held)).any():
            warn("The curve reaches beyond the training data, where the fit is extrapolated.")

    def remarks(self) -> list[str]:
        """Sentences on the response, for a summary."""
        schema = self.schema
        remarks = []
        if schema.response != schema.response_source:
            remarks.append(f"Coefficients are for {schema.response}.")
            remarks.append(f"Curves are the median of {schema.response_source}.")
        if schema.without_history:
            left_out = f"{schema.without_history:,} rows without a whole history are left out"
            if schema.incomplete:
                left_out += f", as are {schema.incomplete:,} with missing values"
            remarks.append(f"{left_out}.")
        if schema.typical_se is not None:
            remarks.append(
                f"sigma is the spread of {schema.response} beyond its standard errors, which "
                f"{schema.weights} holds."
            )
        if schema.frequency is not None:
            remarks.append(
                f"Each row of the data counts as often as {schema.frequency} says, which makes "
                f"{self.count:,} in all."
            )
        if self.stored is not None and schema.events:
            count = self.stored.uncensored.sum()
            remarks.append(
                f"{count:,} rows have an event, and {self.count - count:,} are censored."
            )
        elif self.stored is not None and self.stored.censoring is not None:
            left = (self.stored.censoring == -1).sum()
            right = (self.stored.censoring == 1).sum()
            remarks.append(f"{left:,} rows are censored on the left, and {right:,} on the right.")
        if schema.nominal:
            remarks.append(
                f"Coefficients are in the log odds of each level of {schema.response} against the "
                "average level, so those of one term sum to zero."
            )
        elif schema.levels:
            order = " < ".join(schema.levels)
            remarks.append(f"The levels are {order}. The first cutpoint is fixed at zero.")
            unused = [level for level in schema.scale if level not in schema.levels]
            if unused:
                remarks.append(
                    f"No row is {' or '.join(unused)}. "
                    "The other levels keep their numbers on the full scale."
                )
        return remarks

    @property
    def default_weight(self) -> float:
        """The weight of a new row that states none, which is that of the average training row.

        Where weights stand for standard errors, such a row has no error: it is a true effect.
        """
        return self.typical_weight if self.schema.typical_se is None else np.inf

    def weights(self, table: Table) -> Array:
        """The rows' weights. New rows that state none are like the average training row."""
        return table.w * (self.typical_weight if table.weights is None else 1)

    def design(self, calls: tuple[Call, ...]) -> Design:
        """Bind some terms of a formula to the training data."""
        return Design.of(calls, Setting(self.schema, self.profiles, self.readable))

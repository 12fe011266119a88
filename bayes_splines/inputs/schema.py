"""Which columns a model reads, and how data frames become tables of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, unknown, warn
from bayes_splines.inputs.arrow import as_series, dimensions, from_narwhals, through_narwhals
from bayes_splines.inputs.columns import Column, Role, as_floats, describe
from bayes_splines.inputs.labels import declared, levels_of, tidy
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import link_of, source_of
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import Link

# Or any frame that Narwhals knows, such as those of Polars and Arrow.
type Data = pd.DataFrame | Mapping[str, Any] | Any

SIDES = "left", "none", "right"


@dataclass(frozen=True)
class Request:
    """The columns that a call names, before any data have been seen."""

    response: str
    predictors: tuple[tuple[str, Role], ...]
    weights: str | None = None
    size: str | None = None
    censored: str | None = None
    ordered: bool = False

    @property
    def names(self) -> list[str]:
        named = [self.response, *(name for name, _ in self.predictors), self.weights, self.size]
        return list(dict.fromkeys(source_of(name) for name in [*named, self.censored] if name))

    def usable(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, int, list[str]]:
        """The complete rows of positive weight, the number with gaps, and the columns with gaps."""
        gaps = {name: gap for name in frame if (gap := frame[name].isna().to_numpy()).any()}
        missing = reduce(np.logical_or, gaps.values(), np.zeros(len(frame), dtype=bool))
        keep = ~missing
        if self.weights is not None:
            keep &= _nonnegative(self.weights, frame) > 0
        return (frame if keep.all() else frame[keep]), int(missing.sum()), list(gaps)

    def describe(self, frame: pd.DataFrame) -> "Schema":
        """The encodings that suit these complete rows."""
        columns = [describe(name, frame[source_of(name)], role) for name, role in self.predictors]
        columns = [each for column in columns for each in (column.source, column)]
        named = self.weights, self.size, self.censored
        schema = Schema(self.response, tuple(dict.fromkeys(columns)), *named)
        if not self.ordered:
            return schema
        levels, scale = _ordered_levels(self.response, frame[self.response])
        return replace(schema, levels=levels, scale=scale)


@dataclass(frozen=True)
class Schema:
    """The columns of a fitted model, with encodings that are frozen at fit time.

    A predictor such as log(x) follows its source x. For an ordinal response, `scale` holds every
    level that was declared, and `levels` those of them that have rows.
    """

    response: str
    predictors: tuple[Column, ...]
    weights: str | None = None
    size: str | None = None
    censored: str | None = None
    levels: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()

    @property
    def response_source(self) -> str:
        return source_of(self.response)

    @property
    def link(self) -> Link:
        """The function of the response that is modelled."""
        return link_of(self.response)

    @property
    def level_values(self) -> Array:
        """The numbers for which the levels stand: their own if they rise, or their places."""
        numbers = as_floats(pd.Series(self.levels, dtype=object)).to_numpy()
        if (np.diff(numbers) > 0).all():
            return numbers
        return np.array([self.scale.index(level) + 1.0 for level in self.levels])

    @property
    def given(self) -> list[Column]:
        """The predictors that are columns of the data."""
        return [column for column in self.predictors if column.source == column]

    def derived(self, x: Column) -> list[Column]:
        """The predictors that are functions of this one."""
        return [column for column in self.predictors if column.source == x != column]

    def column(self, name: str, role: Role = "any") -> Column:
        """The predictor of this name, in the encoding that suits the role."""
        named = [column for column in self.predictors if column.name == name]
        if not named:
            raise unknown("predictor", name, dict.fromkeys(each.name for each in self.predictors))
        exact = [column for column in named if column.kind == role]
        return (exact or sorted(named, key=lambda c: (c.categorical, c.kind == "group")))[0]

    def encode(self, frame: pd.DataFrame) -> Table:
        """A frame's rows as floats, with NaN where values are missing."""
        return Table(
            {column.key: column.encode(frame[column.source.name]) for column in self.predictors},
            frame.index,
            self._response(frame[self.response_source])
            if self.response_source in frame
            else np.empty(0),
            _nonnegative(self.weights, frame) if self.weights in frame else None,
            _nonnegative(self.size, frame) if self.size in frame else None,
            _censoring(frame[self.censored]) if self.censored in frame else None,
        )

    def read(self, data: Data, *, response: bool = False) -> tuple[Table, Array]:
        """New rows, matched by name, and the mask of those that are complete."""
        names = [column.name for column in self.given]
        optional = [self.weights, self.size]
        if response:
            # A density needs the row's own exposure, trials and weight; a prediction has defaults.
            names, optional = (
                [*names, self.response_source, *filter(None, [*optional, self.censored])],
                [],
            )
        for column in self.predictors:
            if column.kind == "group" and tidy(column.name) not in map(tidy, column_names(data)):
                raise InputError(
                    f"The new data have no column {column.name!r}. To predict for a new group, "
                    "give it a level that the training data did not have."
                )
        stated = [name for name in optional if name and self.states(data, name)]
        table = self.encode(as_frame(data, [*names, *stated]))
        complete = np.ones(len(table), dtype=bool)
        for values in (*table.values.values(), table.y, table.size, table.censoring):
            if values is not None and len(values):
                complete &= ~np.isnan(values)
        return table, complete & (table.w > 0)

    def states(self, data: Data, name: str | None) -> bool:
        """Whether new data have a column that has a default, such as the exposure.

        A column that is spelt nearly like it is refused, since the default would hide the slip.
        """
        if name is None:
            return False
        spelt = [tidy(label) for label in column_names(data)]
        if tidy(name) in spelt:
            return True
        named = [self.response_source, self.weights, self.size, self.censored]
        own = {tidy(each) for each in [*named, *(column.name for column in self.given)] if each}
        others = {_letters(label): label for label in spelt if label not in own}
        if near := get_close_matches(_letters(name), others, n=1, cutoff=0.8):
            raise InputError(
                f"The new data have no column {name!r}, but have {others[near[0]]!r}. If that is "
                f"the same column, rename it {name!r}. If not, drop it, or add {name!r}."
            )
        return False

    def decode(self, table: Table) -> pd.DataFrame:
        """A table's rows as the user's columns again."""
        ranked = sorted(self.given, key=lambda column: not column.categorical)
        columns = {column.name: column.decode(table.values[column.key]) for column in ranked}
        y = self.link.inverse(table.y)
        if self.levels:
            y = pd.Categorical.from_codes(np.searchsorted(self.level_values, y), self.levels, True)
            y = y.set_categories(self.scale)
        others = {self.response_source: y, self.weights: table.weights, self.size: table.size}
        if table.censoring is not None:
            others[self.censored] = np.array(SIDES)[table.censoring.astype(int) + 1]
        columns |= {name: values for name, values in others.items() if name is not None}
        return pd.DataFrame(columns).set_axis(table.index)

    def _response(self, series: pd.Series) -> Array:
        if not self.levels:
            return Column(self.response).encode(series)
        codes = Column(self.response, "factor", self.levels).encode(series)
        return np.append(self.level_values, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def read_table(data: Data, request: Request) -> tuple[Schema, Table]:
    """Check training data, leave out incomplete rows with one warning, and encode the rest."""
    frame, missing, gappy = request.usable(as_frame(data, request.names))
    report_missing(missing, len(frame), gappy)
    schema = request.describe(frame)
    return schema, schema.encode(frame).owned()


def report_missing(missing: int, kept: int, gappy: Sequence[str]) -> None:
    names = ", ".join(map(repr, gappy))
    if not kept:
        cause = f"every row lacks a value in {names}" if missing else "the data have none to use"
        raise InputError(f"Too few rows: {cause}.")
    if missing:
        warn(f"Left out {missing:,} of {missing + kept:,} rows with missing values in {names}.")


def is_partitioned(data: object) -> bool:
    """Whether this is a Dask DataFrame, without importing Dask to find out."""
    return hasattr(data, "to_delayed") and hasattr(data, "columns")


def column_names(data: Data, with_index: bool = True) -> list[Any]:
    """Those of the data's columns, and then of any named levels of its index."""
    if isinstance(data, Mapping):
        return list(data)
    if not (isinstance(data, pd.DataFrame) or is_partitioned(data)):
        return list(through_narwhals(data).collect_schema().names())
    levels = data.index.names if isinstance(data, pd.DataFrame) else [data.index.name]
    named = [name for name in levels if name is not None and name not in data.columns]
    return [*data.columns, *(named if with_index else ())]


def selected(data: Any, names: Sequence[str], optional: Sequence[str] = ()) -> Any:
    """The named columns of a pandas or Dask frame. A level of its index becomes one too."""
    labels = list(match_names(column_names(data), names, optional).values())
    columns, levels = (
        [each for each in labels if each in data.columns],
        set(labels) - {*data.columns},
    )
    frame = data[columns]
    for level in levels:
        frame = frame.copy()
        frame[level] = (
            frame.index.get_level_values(level) if isinstance(data, pd.DataFrame) else frame.index
        )
    return frame[labels] if levels else frame


def as_frame(data: Data, names: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns of a data frame or a mapping. A lazy frame computes no others."""
    labels = match_names(column_names(data), names, optional)
    if isinstance(data, Mapping):
        return _from_mapping({name: data[label] for name, label in labels.items()})
    if isinstance(data, pd.DataFrame) or is_partitioned(data):
        frame = selected(data, names, optional)
        frame = frame.compute() if is_partitioned(data) else frame
    else:
        wanted = list(labels.values()) or column_names(data)[:1]  # One tells the number of rows.
        frame = from_narwhals(through_narwhals(data).lazy().select(wanted).collect())
    return _on_index({name: frame[label] for name, label in labels.items()}, frame.index)


def match_names(
    labels: Sequence[Any], names: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, Any]:
    """The one column label that each name stands for."""
    spelt = [tidy(label) for label in labels]
    matched = {}
    for name in dict.fromkeys([*names, *(name for name in optional if tidy(name) in spelt)]):
        found = [label for label, text in zip(labels, spelt, strict=True) if text == tidy(name)]
        if not found:
            raise unknown("column", name, spelt)
        if len(found) > 1:
            raise InputError(f"The data have {len(found)} columns {name!r}. Keep one.")
        matched[name] = found[0]
    return matched


def _from_mapping(columns: dict[str, Any]) -> pd.DataFrame:
    indexed = {name: each.index for name, each in columns.items() if isinstance(each, pd.Series)}
    index = next(iter(indexed.values()), None)
    for name, other in indexed.items():
        if not other.equals(index):
            raise InputError(
                f"Columns {next(iter(indexed))!r} and {name!r} are Series with different indexes, "
                "so their rows cannot be paired. Join them in a DataFrame first."
            )
    for name, values in columns.items():
        if dimensions(values) > 1:
            raise InputError(f"Column {name!r} has shape {np.shape(values)}. Give one value a row.")
    lengths = {name: len(values) for name, values in columns.items() if dimensions(values)}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns differ in length: {lengths}. Give one value a row.")
    if index is None:
        index = pd.RangeIndex(next(iter(lengths.values()), 1))
    return _on_index(columns, index)


def _on_index(columns: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    """A frame of columns that are paired by position. A single value fills its column."""
    series = {
        name: as_series(values).set_axis(index) if dimensions(values) else values
        for name, values in columns.items()
    }
    return pd.DataFrame(series, index=index, copy=False)


def _letters(name: str) -> str:
    """A name without its capitals, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def _nonnegative(name: str | None, frame: pd.DataFrame) -> Array:
    values = Column(str(name)).encode(frame[name])
    if (values < 0).any():
        raise InputError(
            f"Column {name!r} is negative in row {frame.index[(values < 0).argmax()]}. "
            "Weights, exposures and trials must be zero or more."
        )
    return values


def _censoring(series: pd.Series) -> Array:
    words = series.astype(str).str.strip().str.lower()
    sides = words.map(dict(zip(SIDES, (-1.0, 0.0, 1.0), strict=True))).to_numpy(float)
    if (unread := np.isnan(sides) & series.notna().to_numpy()).any():
        row = unread.argmax()
        message = (
            f"Column {series.name!r} holds {series.tolist()[row]!r} in row {series.index[row]}, "
            "but censored= needs 'left' (the value is at most y), 'right' (at least y) or 'none'."
        )
        if words[series.notna()].isin(["0", "1", "0.0", "1.0", "true", "false"]).all():
            flag = f"data[{series.name!r}]"
            message += (
                " A flag does not say which side is meant, or whether 1 marks a censored row or an "
                f"event. If 1 or True marks a value below a limit, give np.where({flag}, 'left', "
                f"'none'). If it marks a time that was cut short, give np.where({flag}, 'right', "
                f"'none'). If it marks an event that was seen, give np.where({flag}, 'none', "
                "'right'). In a file, write those words in the column."
            )
        raise InputError(message)
    return sides


def _ordered_levels(name: str, series: pd.Series) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """An ordinal response's levels that have rows, and all that it declares."""
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered:
        levels = levels_of(series)
        if (
            np.diff(numbers := as_floats(pd.Series(levels, dtype=object))) < 0
        ).any() and numbers.notna().all():
            raise InputError(
                f"The levels of {name!r} are numbers in the order {', '.join(levels)}, so a mean "
                "or a median could be misread. Let them rise, which turns the effects' signs if it "
                "reverses them, or give them names."
            )
        return levels, tuple(dict.fromkeys(declared(series.cat.categories)))
    if pd.api.types.is_bool_dtype(series):
        levels = levels_of(series)
        return levels, levels
    if (unread := as_floats(series.astype(object)).isna().to_numpy()).any():
        row = unread.argmax()
        raise InputError(
            f"Column {name!r} holds {series.tolist()[row]!r} in row {series.index[row]}, and an "
            "order is never guessed from text. Give numbers, or pd.Categorical(values, [lowest, "
            "..., highest], ordered=True), or a Polars Enum. At the command line, give --levels."
        )
    levels = levels_of(series if series.dtype.kind in "iuf" else as_floats(series.astype(object)))
    return levels, levels

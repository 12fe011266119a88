"""Which columns a model reads, and how data frames become tables of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, unknown, warn
from bayes_splines.inputs import events, frequencies, standard_errors
from bayes_splines.inputs.arrow import as_series, dimensions, from_narwhals, through_narwhals
from bayes_splines.inputs.columns import Column, Role, as_floats, describe
from bayes_splines.inputs.histories import History, looked_up
from bayes_splines.inputs.labels import declared, levels_of, tidy
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import link_of, source_of
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import Link

# Or any frame that Narwhals knows, such as those of Polars and Arrow.
type Data = pd.DataFrame | Mapping[str, Any] | Any

# The words of a censoring column, which are encoded as −1, 0 and 1.
SIDES = "left", "none", "right"
# Two column names with this similarity, on difflib's scale of 0 to 1, may be one, mistyped.
_SIMILAR_NAMES = 0.8


class Usable(NamedTuple):
    """The rows of a frame that can be fitted, and an account of those with missing values.

    `kept` is the mask of those rows in the whole frame.
    """

    frame: pd.DataFrame
    incomplete_rows: int
    incomplete_columns: list[str]
    kept: Array


@dataclass(frozen=True)
class Request:
    """The columns that a call names, before any data have been seen."""

    response: str
    predictors: tuple[tuple[str, Role], ...]
    weights: str | None = None
    size: str | None = None
    censored: str | None = None
    ordered: bool = False
    frequency: str | None = None
    events: bool = False
    entry: str | None = None
    # Whether the column of `weights` holds standard errors instead.
    known_errors: bool = False
    histories: tuple[History, ...] = ()
    nominal: bool = False

    @property
    def names(self) -> list[str]:
        """The data's columns that the call needs, each once. For log(x), that is x."""
        predictors = [name for name, _ in self.predictors]
        named = [self.response, *predictors, self.weights, self.size, self.censored, self.frequency]
        named.append(self.entry)
        return list(dict.fromkeys(source_of(name) for name in named if name))

    def usable(self, frame: pd.DataFrame) -> Usable:
        """Keep the rows that are complete, and have a positive weight and frequency."""
        is_incomplete = np.zeros(len(frame), dtype=bool)
        incomplete_columns = []
        for name in frame:
            is_missing = frame[name].isna().to_numpy()
            if is_missing.any():
                is_incomplete |= is_missing
                incomplete_columns.append(name)
        keep = ~is_incomplete
        if self.weights is not None and not self.known_errors:
            keep &= _nonnegative(self.weights, frame) > 0
        if self.frequency is not None:
            keep &= frequencies.read(self.frequency, frame) > 0
        if not keep.all():
            frame = frame[keep]
        return Usable(frame, int(is_incomplete.sum()), incomplete_columns, keep)

    def describe(self, frame: pd.DataFrame) -> "Schema":
        """Choose an encoding for each of the requested columns, from a frame of complete rows."""
        columns = []
        for name, role in self.predictors:
            column = describe(name, frame[source_of(name)], role)
            columns += [column.source, column]
        predictors = tuple(dict.fromkeys(columns))
        schema = Schema(
            self.response,
            predictors,
            self.weights,
            self.size,
            self.censored,
            frequency=self.frequency,
            events=self.events,
            entry=self.entry,
        )
        if self.known_errors:
            schema = replace(schema, typical_se=standard_errors.typical(frame[self.weights]))
        if self.nominal:
            levels = _unordered_levels(frame[self.response])
            return replace(schema, levels=levels, scale=levels, nominal=True)
        if not self.ordered:
            return schema
        levels, scale = _ordered_levels(self.response, frame[self.response])
        return replace(schema, levels=levels, scale=scale)


@dataclass(frozen=True)
class Schema:
    """The columns of a fitted model, with encodings that are frozen at fit time.

    A predictor such as log(x) follows its source x. For an ordinal response, `scale` holds every
    level that was declared, and `levels` those of them that have rows. A categorical response
    is `nominal`, and has only those. `frequency` names the column
    by which the training rows were repeated. With `events`, the response is a time of exit,
    `censored` names a 0/1 column of events, and `entry` any column of times of entry.

    With a `typical_se`, the column of `weights` holds standard errors, which are encoded as weights
    relative to it. `units` holds any sizes of the data that the family's parameters refer to.
    Each row also has the earlier values that the `histories` name. `without_history` counts the
    training rows that lacked some, and so were left out, and `incomplete` those that had a missing
    value of their own.
    """

    response: str
    predictors: tuple[Column, ...]
    weights: str | None = None
    size: str | None = None
    censored: str | None = None
    levels: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()
    frequency: str | None = None
    events: bool = False
    entry: str | None = None
    typical_se: float | None = None
    units: tuple[float, ...] = ()
    histories: tuple[History, ...] = ()
    without_history: int = 0
    incomplete: int = 0
    nominal: bool = False

    @property
    def outcome(self) -> str:
        """The column that a ratio is said to be for: the response, or a hazard model's event."""
        return str(self.censored) if self.events else self.response_source

    @property
    def response_source(self) -> str:
        """The data's column that holds the response: y, if the formula models log(y)."""
        return source_of(self.response)

    @property
    def link(self) -> Link:
        """The transformation of the response in the formula, such as log, or else the identity."""
        return link_of(self.response)

    @property
    def level_values(self) -> Array:
        """The score of each level of an ordinal response.

        Levels that are increasing numbers are their own scores. Others are scored 1, 2, ... by
        their positions on the declared scale.
        """
        numbers = as_floats(pd.Series(self.levels, dtype=object)).to_numpy()
        if (np.diff(numbers) > 0).all():
            return numbers
        return np.array([self.scale.index(level) + 1.0 for level in self.levels])

    @property
    def given(self) -> list[Column]:
        """The predictors that are columns of the data, and not computed from one as log(x) is."""
        return [column for column in self.predictors if column.source == column]

    def derived(self, x: Column) -> list[Column]:
        """The predictors that are computed from the column x, such as log(x)."""
        return [column for column in self.predictors if column.source == x and column != x]

    def column(self, name: str, role: Role = "any") -> Column:
        """The predictor of this name, in the encoding that suits the role.

        If no encoding has that role, a number is preferred to a factor, and a factor to a group.
        """
        encodings = [column for column in self.predictors if column.name == name]
        if not encodings:
            known_names = dict.fromkeys(column.name for column in self.predictors)
            raise unknown("predictor", name, known_names)
        for column in encodings:
            if column.kind == role:
                return column
        return min(encodings, key=lambda column: (column.categorical, column.kind == "group"))

    def encode(self, frame: pd.DataFrame) -> Table:
        """Encode a frame's rows as floats, with NaN where values are missing.

        The frame must have every predictor. The response and the other columns are optional.
        """
        values = {
            column.key: column.encode(frame[column.source.name]) for column in self.predictors
        }
        y = np.empty(0)
        if self.response_source in frame:
            y = self._response(frame[self.response_source])
        weights = self._weights(frame) if self.weights in frame else None
        size = _nonnegative(self.size, frame) if self.size in frame else None
        read_censoring = events.as_censoring if self.events else _censoring
        censoring = read_censoring(frame[self.censored]) if self.censored in frame else None
        entry = Column(str(self.entry)).encode(frame[self.entry]) if self.entry in frame else None
        table = Table(values, frame.index, y, weights, size, censoring, entry)
        if self.events:
            events.check_times(table, self.response, self.entry)
        return table

    def read(self, data: Data, *, response: bool = False) -> tuple[Table, Array]:
        """Encode new data as the training data were, with the response too if it is asked for.

        Returns all the rows, and a mask of those that are complete and have a positive weight.
        """
        self._require_group_columns(data)
        names = [column.name for column in self.given]
        if response:
            # A density needs the row's own exposure, trials and weight; a prediction has defaults.
            names.append(self.response_source)
            names += [name for name in (self.weights, self.size, self.censored, self.entry) if name]
        else:
            optional = self.weights, self.size, self.entry
            names += [name for name in optional if name and self.states(data, name)]
        frame = as_frame(data, names)
        table = self.encode(frame)

        complete = np.ones(len(table), dtype=bool)
        for values in (*table.values.values(), table.y, table.size, table.censoring, table.entry):
            if values is not None and len(values):
                complete &= ~np.isnan(values)
        earlier, has_history = looked_up(self.histories, frame)
        _report_without_history(int((complete & ~has_history).sum()), int(complete.sum()))
        table = table.with_values(table.values | earlier)
        return table, complete & has_history & (table.w > 0)

    def _require_group_columns(self, data: Data) -> None:
        """Refuse new data that lack the grouping column of a random effect."""
        for column in self.predictors:
            if column.kind == "group" and tidy(column.name) not in map(tidy, column_names(data)):
                raise InputError(
                    f"The new data have no column {column.name!r}. To predict for a new group, "
                    "add that column, with a level that the training data did not have."
                )

    def states(self, data: Data, name: str | None) -> bool:
        """Whether new data have a column that has a default, such as the exposure.

        A column that is spelt nearly like it is refused, since the default would hide the slip.
        """
        if name is None:
            return False
        present = [tidy(label) for label in column_names(data)]
        if tidy(name) in present:
            return True
        in_model = [self.response_source, self.weights, self.size, self.censored, self.frequency]
        in_model += [self.entry]
        in_model += [column.name for column in self.given]
        used = {tidy(label) for label in in_model if label}
        unused = {_letters(label): label for label in present if label not in used}
        similar = get_close_matches(_letters(name), unused, n=1, cutoff=_SIMILAR_NAMES)
        if similar:
            lookalike = unused[similar[0]]
            raise InputError(
                f"The new data have no column {name!r}, but have {lookalike!r}. If that is "
                f"the same column, rename it {name!r}. If not, drop it, or add {name!r}."
            )
        return False

    def decode(self, table: Table) -> pd.DataFrame:
        """Turn an encoded table back into a frame of the user's columns."""
        # A column that is both a factor and a number comes back as the number, which is last.
        factors_first = sorted(self.given, key=lambda column: not column.categorical)
        columns = {column.name: column.decode(table.values[column.key]) for column in factors_first}
        y = self.link.inverse(table.y)
        if self.levels:
            codes = np.searchsorted(self.level_values, y)
            y = pd.Categorical.from_codes(codes, self.levels, ordered=not self.nominal)
            y = y.set_categories(self.scale)
        weights = table.weights
        if weights is not None and self.typical_se is not None:
            weights = standard_errors.from_weights(weights, self.typical_se)
        others = {self.response_source: y, self.weights: weights, self.size: table.size}
        if self.events and table.censoring is not None:
            others[self.censored] = table.uncensored.astype(int)
            others[self.entry] = table.entry
        elif table.censoring is not None:
            others[self.censored] = np.array(SIDES)[table.censoring.astype(int) + 1]
        columns |= {name: values for name, values in others.items() if name is not None}
        if self.frequency is not None:
            # The rows are already repeated, so each of them now stands for one observation.
            columns.setdefault(self.frequency, np.ones(len(table), dtype=int))
        return pd.DataFrame(columns).set_axis(table.index)

    def _weights(self, frame: pd.DataFrame) -> Array:
        """Encode a frame's weights, or the standard errors that stand in their place."""
        if self.typical_se is None:
            return _nonnegative(self.weights, frame)
        return standard_errors.as_weights(frame[self.weights], self.typical_se)

    def _response(self, series: pd.Series) -> Array:
        """Encode the response: as numbers, or if it is ordinal as the scores of its levels."""
        if not self.levels:
            return Column(self.response).encode(series)
        codes = Column(self.response, "factor", self.levels).encode(series)
        # A missing row gets the position −1, which picks the NaN at the end.
        positions = np.nan_to_num(codes, nan=-1).astype(int)
        return np.append(self.level_values, np.nan)[positions]


def read_table(data: Data, request: Request) -> tuple[Schema, Table]:
    """Check training data, leave out incomplete rows with one warning, and encode the rest."""
    whole = as_frame(data, request.names)
    frame, incomplete_rows, incomplete_columns, kept = request.usable(whole)
    report_missing(incomplete_rows, len(frame), incomplete_columns)

    # A row that cannot be fitted may still give later rows their history.
    histories = tuple(history.measured(whole) for history in request.histories)
    earlier, has_history = looked_up(histories, whole)
    without_history = int((kept & ~has_history).sum())
    if without_history:
        _check_training_histories(histories, frame, without_history)
        kept &= has_history
        frame = whole[kept]

    schema = replace(
        request.describe(frame),
        histories=histories,
        without_history=without_history,
        incomplete=incomplete_rows,
    )
    table = schema.encode(frame).owned()
    table = table.with_values(table.values | {key: past[kept] for key, past in earlier.items()})
    return schema, frequencies.repeated(table, request.frequency, frame)


def _check_training_histories(
    histories: tuple[History, ...], frame: pd.DataFrame, lacking: int
) -> None:
    """Refuse data in which no row has a whole history, and warn if gaps have cost any rows theirs.

    The first rows of each series never have one, which needs no warning.
    """
    if lacking == len(frame):
        longest = max(histories, key=lambda history: history.longest)
        raise InputError(
            f"No row has {longest.x} at each of the {longest.longest} earlier steps of "
            f"{longest.step:.4g} in {longest.time!r}. Shorten the lag, or fill the gaps."
        )
    if lacking > sum(history.first_rows(frame) for history in histories):
        warn(
            f"Left out {lacking:,} of {len(frame):,} rows without a whole history for lag(). Each "
            "gap or missing exposure costs the rows that follow it."
        )


def _report_without_history(lacking: int, rows: int) -> None:
    """Warn of new rows that have no whole history, or raise if none has one."""
    remedy = (
        "Their history is read from the new data alone, so include the rows before them, with no "
        "gap and no missing exposure."
    )
    if lacking and lacking == rows:
        raise InputError(f"No row has a whole history for lag(). {remedy}")
    if lacking:
        warn(f"{lacking:,} of {rows:,} rows lack a whole history for lag(), and are NaN. {remedy}")


def report_missing(missing: int, kept: int, incomplete_columns: Sequence[str]) -> None:
    """Warn of the number of rows left out for missing values, or raise if no row is kept."""
    names = ", ".join(map(repr, incomplete_columns))
    if not kept and missing:
        raise InputError(f"Too few rows: every row lacks a value in {names}.")
    if not kept:
        raise InputError("Too few rows: the data are empty, or every weight or frequency is zero.")
    if missing:
        warn(f"Left out {missing:,} of {missing + kept:,} rows with missing values in {names}.")


def is_partitioned(data: object) -> bool:
    """Whether this is a Dask DataFrame, without importing Dask to find out."""
    return hasattr(data, "to_delayed") and hasattr(data, "columns")


def column_names(data: Data, with_index: bool = True) -> list[Any]:
    """The labels of the data's columns, followed by the names of any levels of its index."""
    if isinstance(data, Mapping):
        return list(data)
    if not (isinstance(data, pd.DataFrame) or is_partitioned(data)):
        return list(through_narwhals(data).collect_schema().names())
    if not with_index:
        return list(data.columns)
    index_names = data.index.names if isinstance(data, pd.DataFrame) else [data.index.name]
    only_in_index = [name for name in index_names if name is not None and name not in data.columns]
    return [*data.columns, *only_in_index]


def selected(data: Any, names: Sequence[str], optional: Sequence[str] = ()) -> Any:
    """Select the named columns of a pandas or Dask frame. A level of its index may be named."""
    labels = list(match_names(column_names(data), names, optional).values())
    in_columns = [label for label in labels if label in data.columns]
    in_index = set(labels) - set(data.columns)
    frame = data[in_columns]
    if not in_index:
        return frame
    frame = frame.copy()
    for level in in_index:
        if isinstance(data, pd.DataFrame):
            frame[level] = frame.index.get_level_values(level)
        else:
            frame[level] = frame.index
    return frame[labels]


def as_frame(data: Data, names: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns of a data frame or a mapping. A lazy frame computes no others."""
    labels = match_names(column_names(data), names, optional)
    if isinstance(data, Mapping):
        return _from_mapping({name: data[label] for name, label in labels.items()})
    if isinstance(data, pd.DataFrame) or is_partitioned(data):
        frame = selected(data, names, optional)
        if is_partitioned(data):
            frame = frame.compute()
    else:
        wanted = list(labels.values()) or column_names(data)[:1]  # One tells the number of rows.
        frame = from_narwhals(through_narwhals(data).lazy().select(wanted).collect())
    return _on_index({name: frame[label] for name, label in labels.items()}, frame.index)


def match_names(
    labels: Sequence[Any], names: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, Any]:
    """Map each wanted name to the one column label that spells it, ignoring outer spaces.

    A name with no column is an error unless it is `optional`. A name with several always is.
    """
    tidied = [tidy(label) for label in labels]
    optional_present = [name for name in optional if tidy(name) in tidied]
    matched = {}
    for name in dict.fromkeys([*names, *optional_present]):
        matches = [label for label, text in zip(labels, tidied, strict=True) if text == tidy(name)]
        if not matches:
            raise unknown("column", name, tidied)
        if len(matches) > 1:
            raise InputError(f"The data have {len(matches)} columns {name!r}. Keep one.")
        matched[name] = matches[0]
    return matched


def _from_mapping(columns: dict[str, Any]) -> pd.DataFrame:
    """Build a frame from a mapping of columns, after checking that their rows can be paired."""
    indexes = {
        name: values.index for name, values in columns.items() if isinstance(values, pd.Series)
    }
    index = next(iter(indexes.values()), None)
    for name, other in indexes.items():
        if not other.equals(index):
            raise InputError(
                f"Columns {next(iter(indexes))!r} and {name!r} are Series with different indexes, "
                "so their rows cannot be paired. Join them in a DataFrame first."
            )
    for name, values in columns.items():
        if dimensions(values) > 1:
            raise InputError(f"Column {name!r} has shape {np.shape(values)}. Give one value a row.")
    lengths = {name: len(values) for name, values in columns.items() if dimensions(values)}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns differ in length: {lengths}. Give one value a row.")
    if index is None:
        rows = max(lengths.values(), default=1)  # Single values alone make one row.
        index = pd.RangeIndex(rows)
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
    """Read a column of weights, exposures or trials as floats, and refuse a negative one."""
    values = Column(str(name)).encode(frame[name])
    if (values < 0).any():
        raise InputError(
            f"Column {name!r} is negative in row {frame.index[(values < 0).argmax()]}. "
            "Weights, exposures and trials must be zero or more."
        )
    return values


def _censoring(series: pd.Series) -> Array:
    """Encode a censoring column of "left", "none" and "right" as −1, 0 and 1."""
    words = series.astype(str).str.strip().str.lower()
    code_of_side = dict(zip(SIDES, (-1.0, 0.0, 1.0), strict=True))
    sides = words.map(code_of_side).to_numpy(float)
    unread = np.isnan(sides) & series.notna().to_numpy()
    if not unread.any():
        return sides

    row = unread.argmax()
    message = (
        f"Column {series.name!r} holds {series.tolist()[row]!r} in row {series.index[row]}, "
        "but censored= needs 'left' (the value is at most y), 'right' (at least y) or 'none'."
    )
    is_flag = words[series.notna()].isin(["0", "1", "0.0", "1.0", "true", "false"]).all()
    if is_flag:
        flag = f"data[{series.name!r}]"
        message += (
            " A flag does not say which side is meant, or whether 1 marks a censored row or an "
            f"event. If 1 or True marks a value below a limit, give np.where({flag}, 'left', "
            f"'none'). If it marks a time that was cut short, give np.where({flag}, 'right', "
            f"'none'). If it marks an event that was seen, give np.where({flag}, 'none', "
            "'right'). In a file, write those words in the column."
        )
    raise InputError(message)


def _unordered_levels(series: pd.Series) -> tuple[str, ...]:
    """A categorical response's levels that have rows. Numbers are put in increasing order."""
    levels = levels_of(series)
    numbers = as_floats(pd.Series(levels, dtype=object))
    if numbers.isna().any():
        return levels
    return tuple(levels[position] for position in numbers.argsort(kind="stable"))


def _ordered_levels(name: str, series: pd.Series) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """An ordinal response's levels that have rows, and all that it declares, lowest first."""
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered:
        levels = levels_of(series)
        _refuse_falling_numbers(name, levels)
        return levels, tuple(dict.fromkeys(declared(series.cat.categories)))
    if pd.api.types.is_bool_dtype(series):
        levels = levels_of(series)
        return levels, levels

    numbers = as_floats(series.astype(object))
    is_text = numbers.isna().to_numpy()
    if is_text.any():
        row = is_text.argmax()
        raise InputError(
            f"Column {name!r} holds {series.tolist()[row]!r} in row {series.index[row]}, and an "
            "order is never guessed from text. Give numbers, or pd.Categorical(values, [lowest, "
            "..., highest], ordered=True), or a Polars Enum. At the command line, give --levels."
        )
    levels = levels_of(series if series.dtype.kind in "iuf" else numbers)
    return levels, levels


def _refuse_falling_numbers(name: str, levels: tuple[str, ...]) -> None:
    """Refuse ordinal levels that are all numbers, but are not declared in increasing order."""
    numbers = as_floats(pd.Series(levels, dtype=object))
    if numbers.notna().all() and (np.diff(numbers) < 0).any():
        raise InputError(
            f"The levels of {name!r} are numbers in the order {', '.join(levels)}, so a mean "
            "or a median could be misread. Put them in increasing order, or replace the numbers "
            "by names. Reversing the order reverses the signs of the effects."
        )

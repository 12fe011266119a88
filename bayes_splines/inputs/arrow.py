"""Columns of any library as pandas columns, with nothing lost on the way.

Left to itself, pandas rounds integers to floats when one is missing, and takes the order in which
Arrow or Polars met some categories for an order that someone chose.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError
from bayes_splines.inputs import labels


def through_narwhals(data: Any) -> Any:
    """A frame of any library as one of Narwhals, in which a named index is a column."""
    import narwhals
    import pyarrow

    if isinstance(data, pyarrow.Table):
        data = _with_range_index(data)
    frame = narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        raise InputError(
            f"Data must be a DataFrame or a mapping of columns, not {type(data).__name__}. "
            "Frames of pandas, Polars, Arrow and Dask all serve."
        )
    return frame


def from_narwhals(frame: Any) -> pd.DataFrame:
    """An eager Narwhals frame as a pandas frame, with its rows numbered from 0."""
    native = frame.to_native()
    # Only a table that pandas wrote has categories in a chosen order without being `ordered`.
    by_pandas = frame.implementation.is_pyarrow() and native.schema.pandas_metadata is not None
    columns = {column.name: _from_narwhals(column, by_pandas) for column in frame.iter_columns()}
    return pd.DataFrame(columns, copy=False)


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet file or folder as a pandas frame, in which a named index is a column."""
    import pyarrow.parquet

    return from_narwhals(through_narwhals(pyarrow.parquet.read_table(path)))


def dimensions(values: Any) -> int:
    """0 for a single value and 1 for a column, without converting another library's column."""
    return len(getattr(values, "shape", [None])) if _is_foreign(values) else np.ndim(values)


def as_series(values: Any) -> pd.Series:
    """A list, an array or any library's column as a Series, in which NaN counts as missing."""
    import pyarrow

    if isinstance(values, pyarrow.Array):
        return _from_arrow(values, keep_order=False)
    if _is_foreign(values):
        import narwhals

        return _from_narwhals(narwhals.from_native(values, series_only=True), keep_order=False)
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.ArrowDtype):
        plain = _from_arrow(pyarrow.array(series.array), keep_order=False)
        return plain.set_axis(series.index).rename(series.name)
    if isinstance(series.dtype, pd.Float32Dtype | pd.Float64Dtype):
        return series.astype(series.dtype.numpy_dtype)
    listed = isinstance(values, list | tuple)
    if listed and series.dtype.kind == "f" and pd.api.types.infer_dtype(values) == "integer":
        return pd.Series(values, dtype=object)
    return series


def _with_range_index(table: Any) -> Any:
    """An Arrow table with any evenly spaced index, such as years, that pandas left in metadata."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = np.arange(index["start"], index["stop"], index["step"])
            # A slice of the table keeps the metadata of the whole.
            if len(values) == len(table):
                table = table.append_column(str(index["name"]), [values])
    return table


def _is_foreign(values: Any) -> bool:
    """Whether these are the values of Arrow, or of a library such as Polars that is built on it."""
    on_arrow = hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")
    return on_arrow and not isinstance(values, pd.Series)


def _from_narwhals(column: Any, keep_order: bool) -> pd.Series:
    import narwhals

    # Arrow has no type for these.
    if column.dtype in (narwhals.Object, narwhals.Int128, narwhals.UInt128):
        return pd.Series(column.to_list(), dtype=object)
    return _from_arrow(column.to_arrow(), keep_order)


def _from_arrow(column: Any, keep_order: bool) -> pd.Series:
    import pyarrow

    if pyarrow.types.is_integer(column.type) and column.null_count:
        whole = column.fill_null(0).to_numpy()
        return pd.Series(pd.arrays.IntegerArray(whole, np.asarray(column.is_null())))
    if pyarrow.types.is_dictionary(column.type):
        series = _from_dictionary(column)
        return series if keep_order or column.type.ordered else _with_sorted_categories(series)
    return column.to_pandas(date_as_object=False)


def _from_dictionary(column: Any) -> pd.Series:
    """A dictionary column as a Categorical. Arrow's own conversion would drop a time zone."""
    import pyarrow

    if isinstance(column, pyarrow.ChunkedArray):
        column = column.combine_chunks()
    codes, categories = pd.factorize(_from_arrow(column.dictionary, keep_order=False))
    entries = column.indices.cast("int64").fill_null(-1).to_numpy()
    row_codes = np.append(codes, -1)[entries]
    return pd.Series(pd.Categorical.from_codes(row_codes, categories, column.type.ordered))


def _with_sorted_categories(series: pd.Series) -> pd.Series:
    """A Categorical whose levels stand as they would if it were a plain column."""
    series = series.cat.remove_unused_categories()
    names = labels.declared(series.cat.categories)
    place = {name: rank for rank, name in enumerate(labels.ordered(set(names)))}
    order = np.argsort([place[name] for name in names])
    return series.cat.reorder_categories(series.cat.categories[order])

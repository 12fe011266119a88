"""The files of Stata, SPSS and SAS, and the names that they give to numeric codes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_splines.cli.source import Source, Use
from bayes_splines.inputs.labels import label

# By suffix: the format, and the function of pyreadstat that reads it.
FORMATS = {
    ".dta": ("a Stata file", "read_dta"),
    ".sav": ("an SPSS file", "read_sav"),
    ".zsav": ("an SPSS file", "read_sav"),
    ".por": ("an SPSS portable file", "read_por"),
    ".sas7bdat": ("a SAS file", "read_sas7bdat"),
    ".xpt": ("a SAS transport file", "read_xport"),
}


def read(path: Path, encoding: str | None) -> Source:
    """The file's table, with NaN for each value that it declares to be missing."""
    import pyreadstat

    reader = FORMATS[path.suffix.lower()][1]
    options = {"encoding": encoding} if encoding and reader != "read_por" else {}
    frame, about = getattr(pyreadstat, reader)(str(path), dates_as_pandas_datetime=True, **options)
    # Stata's default is single precision. Widened, the group 1.1 would be 1.100000023841858.
    single = [
        name
        for name, stored in about.readstat_variable_types.items()
        if stored == "float" and frame[name].dtype.kind == "f"
    ]
    frame = frame.astype(dict.fromkeys(single, "float32"))
    return Source(frame, typed=True, value_labels=about.variable_value_labels)


def with_value_labels(column: pd.Series, names: Mapping[Any, str], use: Use) -> pd.Series:
    """Codes as their names, in the codes' order, where the model may take them for categories.

    A column that names only some of its values, such as 90 for "90 or older", is one of numbers
    unless the formula says otherwise.
    """
    codes = sorted(column.dropna().unique())
    if use.levels:
        named = not set(use.levels).isdisjoint(map(label, names.values()))
    else:
        named = use.categorical or (use.role == "any" and all(code in names for code in codes))
    if not named:
        return column
    shared = pd.Series(list(names.values())).duplicated(keep=False)
    distinct = {
        code: f"{name} ({label(code)})" if twin else name
        for (code, name), twin in zip(names.items(), shared, strict=True)
    }
    if column.dtype.kind in "iuf" and codes:  # An unused answer keeps its place on the scale.
        numeric = [code for code in names if not isinstance(code, str)]
        codes = sorted({*codes, *(code for code in numeric if codes[0] < code < codes[-1])})
    levels = {code: distinct.get(code, label(code)) for code in codes}
    return column.map(levels).astype(pd.CategoricalDtype(list(levels.values()), ordered=True))

"""The command `predict`: a saved fit's predictions, beside the rows that they are for."""

import sys
from argparse import Namespace

import pandas as pd

from bayes_splines import storage
from bayes_splines.cli import output
from bayes_splines.cli.cells import values
from bayes_splines.cli.missing import QUOTED
from bayes_splines.cli.reading import read_cells, spelling_of
from bayes_splines.cli.source import Source, Use
from bayes_splines.inputs.columns import Role
from bayes_splines.inputs.schema import Schema


def predict(options: Namespace) -> None:
    """Predict a file's rows from a saved fit, and write them to standard output as CSV."""
    saved = storage.load(options.fit)
    schema = saved._core.training.schema
    uses = _uses_to_predict(schema)
    source = read_cells(options, uses)
    for name in (schema.weights, schema.size, schema.entry):
        schema.states(source.cells, name)  # It refuses a column that is spelt nearly so.
    data = values(source, uses, spelling_of(options))
    result = saved.predict(data, options.prob)
    if schema.levels and not schema.nominal:
        result = result.join(saved.probabilities(data).add_prefix("chance of "))
    if options.quantiles:
        result = result.join(saved.quantiles(data, options.quantiles).add_prefix("quantile "))

    inputs = _input_columns(source, data)
    copied = [position for position, name in enumerate(inputs) if name not in data]
    # A column named like a result, such as `mean`, keeps its place under another name.
    inputs = inputs.rename(columns=lambda name: _unlike(name, {*result}, {*inputs}))
    table = pd.concat([inputs, result], axis="columns")
    output.write_csv(table, sys.stdout, index=False, verbatim=copied if source.is_text else ())


def _input_columns(source: Source, data: pd.DataFrame) -> pd.DataFrame:
    """List a file's columns in order: the model's as they were read, and the rest as written.

    `data` holds the model's columns. Its rows are the file's, less blank ones and any units.
    """
    columns = []
    for name, cells in source.cells.loc[data.index].items():
        if name in data:
            columns.append(data[name])
        elif name == "" and (cells == "").all():
            continue  # Only a separator at the end of each line.
        elif source.is_text:
            # The reader left these their quotation marks, to tell the text "NA" from a missing NA.
            columns.append(cells.replace({mark: mark.strip('"') for mark in QUOTED}))
        else:
            columns.append(cells)
    return pd.concat(columns, axis="columns") if columns else data


def _unlike(name: str, results: set[str], inputs: set[str]) -> str:
    """Rename an input's column that has the name of a result, so that no other has its name."""
    if name not in results:
        return name
    while name in results or name in inputs:
        name += " (input)"
    return name


def _uses_to_predict(schema: Schema) -> dict[str, Use]:
    """How to read each column of new rows, so that it matches the data of a saved fit."""
    uses: dict[str, Use] = {}
    for column in schema.given:
        if not column.categorical:
            uses[column.name] = Use(may_be_dates=column.kind == "time")
        else:
            role: Role = "group" if column.kind == "group" else "factor"
            uses.setdefault(column.name, Use(role, column.levels, may_be_dates=True))
    for name in (schema.weights, schema.size, schema.entry):
        if name:
            uses.setdefault(name, Use(optional=True))
    return uses

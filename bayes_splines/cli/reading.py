"""Reading a command's data file, as its options and its model direct."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.cli.cells import Spelling, values
from bayes_splines.cli.files import Layout, read_file
from bayes_splines.cli.source import Source, Use
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column, as_floats
from bayes_splines.inputs.labels import label
from bayes_splines.inputs.schema import SIDES, match_names
from bayes_splines.inputs.transforms import source_of
from bayes_splines.terms.formula import columns_used, parse, parse_terms

# The options that hold terms for a parameter beside the mean, and those that name a column.
TERM_OPTIONS = ("sigma", "zero", "skew", "tails")
COLUMN_OPTIONS = (
    "weights",
    "se",
    "exposure",
    "trials",
    "frequency",
    "censored",
    "event",
    "entry",
    "strata",
)


def model_keywords(options: Namespace) -> dict[str, Any]:
    """The keywords of `fit` that a command's options give, for other parameters and columns."""
    given = {name: getattr(options, name, None) for name in (*TERM_OPTIONS, *COLUMN_OPTIONS)}
    return {name: text for name, text in given.items() if text is not None}


def read_training_data(options: Namespace, formula: str, families: Sequence[str]) -> pd.DataFrame:
    """Read the columns that a formula and the options name, for the `families` given, if any."""
    data = read(options, _uses_to_fit(options, formula, families))
    response = source_of(parse(formula).response)
    if options.levels:
        return _with_order(data, response, options.levels, families)
    if not families:
        _refuse_binary(data[match_names(list(data), [response])[response]])
    return data


def read(options: Namespace, uses: Mapping[str, Use]) -> pd.DataFrame:
    """Read the columns in `uses` from the input file, as numbers, dates or labels."""
    return values(read_cells(options, uses), uses, spelling_of(options))


def spelling_of(options: Namespace) -> Spelling:
    """How the options say that numbers, dates and missing values are written in the file."""
    codes = tuple(code.strip() for code in options.missing)
    return Spelling(options.decimal, options.thousands, options.date_format, codes)


def read_cells(options: Namespace, uses: Mapping[str, Use]) -> Source:
    """Read the input file's cells, with the encoding, separator and sheet that the options give."""
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator takes one character or the word tab, not {separator!r}.")
    layout = Layout(options.encoding, separator, options.sheet, options.skip)
    return read_file(options.file, uses, layout)


def _uses_to_fit(options: Namespace, text: str, families: Sequence[str]) -> dict[str, Use]:
    """How to read each column that the formula `text` and the options need, by its name."""
    formula = parse(text)
    keywords = model_keywords(options)
    terms = formula.terms
    for name in TERM_OPTIONS:
        if keywords.get(name):
            terms += tuple(parse_terms(keywords[name]))
    response = source_of(formula.response)
    uses = {response: Use()}
    if options.levels:
        uses[response] = Use("factor", tuple(map(label, options.levels)))
    elif "categorical" in families:
        uses[response] = Use("factor")
    elif "ordinal" in families:
        uses[response] = Use("any")
    for name, role in columns_used(terms):
        # A column that any term takes for a number stays one.
        if role == "number" or source_of(name) != name:
            uses[source_of(name)] = Use(may_be_dates=True)
        else:
            uses.setdefault(name, Use(role, may_be_dates=True))
    if keywords.get("strata"):
        uses.setdefault(keywords["strata"], Use("factor"))
    if keywords.get("event"):
        uses[keywords["event"]] = Use("any")
    for name in COLUMN_OPTIONS:
        if keywords.get(name):
            uses.setdefault(keywords[name], Use())
    if keywords.get("censored"):
        uses[keywords["censored"]] = Use("factor", SIDES)
    return uses


def _with_order(
    data: pd.DataFrame, response: str, given: Sequence[str], families: Sequence[str]
) -> pd.DataFrame:
    """Make the response an ordered categorical, with its levels in the order of --levels."""
    levels = tuple(map(label, given))
    if set(families) != {"ordinal"} or len(set(levels)) < len(levels):
        raise InputError("--levels needs --family ordinal, and must name each level only once.")
    name = match_names(list(data), [response])[response]
    codes = np.nan_to_num(Column(response, "factor", levels).encode(data[name]), nan=-1)
    return data.assign(**{name: pd.Categorical.from_codes(codes.astype(int), levels, ordered=True)})


def _refuse_binary(response: pd.Series) -> None:
    """Refuse a response of zeros and ones, for which the default Gaussian family is a mistake."""
    numbers = as_floats(response.dropna())
    if set(numbers.unique()) == {0, 1}:
        raise InputError(
            f"{response.name!r} is always 0 or 1, and the default family is Gaussian. For a "
            "logistic model, add --family binomial. To keep the default, add --family gaussian."
        )

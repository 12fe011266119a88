"""The choices that need every row, for data in partitions: ar(), shared noise and duplicates.

Data that memory can easily hold are collected, and so get the very fit that pandas would. Of larger
data, one partition is examined, and a fit that would be wrong without every row is refused.
"""

from dataclasses import replace

from bayes_splines.errors import InputError
from bayes_splines.inputs.partitions import Partitions
from bayes_splines.inputs.table import Table
from bayes_splines.model import copies
from bayes_splines.model.training import Training
from bayes_splines.search import noise
from bayes_splines.search.candidates import Candidate

COLLECTED_ROWS = 2_000_000
# The z-score from which the correlation of successive residuals is beyond doubt.
_CLEAR = 5.0


def collected(training: Training) -> Training:
    """The data with their rows in memory, unless they are too many."""
    if not isinstance(training.rows, Partitions) or training.count > COLLECTED_ROWS:
        return training
    whole = training.on(Table.joined(training.rows.map(lambda table: table)))
    vars(whole)["profiles"] = training.profiles
    return whole


def refuse_dependent_rows(candidate: Candidate) -> None:
    """Raise an error if rows that were too many to collect form a series, or are duplicated."""
    training, regression = candidate.training, candidate.regression
    if not isinstance(training.rows, Partitions):
        return
    first = training.on(_first(training.rows))
    remedy = (
        "Call .compute() on the data, or on a stretch of them. "
        "To take the rows for independent, give errors='independent'."
    )
    if regression.may_count_copies_once and copies.beyond_chance(first):
        raise InputError(
            f"Rows are duplicated, which a Dask DataFrame this large cannot allow for. {remedy}"
        )
    if (term := noise.series_term(regression.design, first)) is None:
        return
    residuals = candidate.residuals("mu")
    assert isinstance(residuals, Partitions)
    if noise.lag_one_score(term, _first(residuals), 0.0) > _CLEAR:
        raise InputError(
            f"The noise is correlated, and {term.written} needs every row in memory, so it cannot "
            f"use a Dask DataFrame this large. {remedy}"
        )


def _first(rows: Partitions) -> Table:
    """The start of the first partition."""
    return replace(rows, frames=rows.frames[:1]).map(lambda table: table.take(slice(100_000)))[0]

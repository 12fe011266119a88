"""Training rows in a Dask DataFrame, which are summarized in place and never collected."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from bayes_splines.errors import InputError
from bayes_splines.inputs import frequencies, labels
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.schema import Request, Schema, as_frame, report_missing, selected
from bayes_splines.inputs.table import Table
from bayes_splines.support import limits
from bayes_splines.support.progress import reporting
from bayes_splines.support.threads import single_threaded


@dataclass(frozen=True, eq=False)
class Partitions:
    """Training `Rows` in Dask partitions, which are read and encoded again for each pass.

    `frames` are the delayed partitions that have usable rows, and `rows` is their total number,
    with repeats. `changes` are applied to each partition, in order, after it is encoded.
    """

    frames: list[Any]
    request: Request
    schema: Schema
    rows: int
    changes: tuple[Callable[[Table], Table], ...] = ()

    def __len__(self) -> int:
        return self.rows

    def map[T](self, summarize: Callable[[Table], T]) -> list[T]:
        """Compute one small summary of each partition, on Dask's workers."""
        # Copied out, so that a task does not carry `self`, and with it every partition.
        request = self.request
        schema = self.schema
        changes = self.changes

        def summarize_partition(frame: pd.DataFrame) -> T:
            """Encode a partition's usable rows, apply the changes, and summarize the result."""
            usable = request.usable(as_frame(frame, request.names))
            table = schema.encode(usable.frame)
            table = frequencies.repeated(table, request.frequency, usable.frame)
            with single_threaded(), reporting(False):
                for change in changes:
                    table = change(table)
                return summarize(table)

        return _compute_for_each(summarize_partition, self.frames)

    def derive(self, change: Callable[[Table], Table]) -> "Partitions":
        """A copy of the partitions, to each of which `change` is applied whenever it is read."""
        return replace(self, changes=(*self.changes, change))


class _Survey(NamedTuple):
    """What a first pass learns of one partition. Its `schema` is None if no row is usable.

    `observations` is the number of usable rows once they are repeated by their frequencies.
    """

    usable_rows: int
    observations: int
    incomplete_rows: int
    incomplete_columns: list[str]
    schema: Schema | None
    declared_levels: dict[str, list[str]]


def read_partitions(data: Any, request: Request) -> tuple[Schema, Partitions]:
    """Check each partition of a Dask DataFrame, and agree on one encoding for all of them."""
    frames = selected(data, request.names).to_delayed()
    surveys = _compute_for_each(lambda frame: _survey(frame, request), frames)

    usable_rows = sum(survey.usable_rows for survey in surveys)
    incomplete_rows = sum(survey.incomplete_rows for survey in surveys)
    incomplete_columns = {name for survey in surveys for name in survey.incomplete_columns}
    report_missing(incomplete_rows, usable_rows, sorted(incomplete_columns))
    observations = sum(survey.observations for survey in surveys)
    if request.frequency is not None:
        limits.check_repeated_rows(request.frequency, observations)

    schemas = [survey.schema for survey in surveys if survey.schema is not None]
    declared = [survey.declared_levels for survey in surveys]
    versions_by_column = zip(*(schema.predictors for schema in schemas), strict=True)
    predictors = tuple(_merged(versions, declared) for versions in versions_by_column)
    schema = replace(schemas[0], predictors=predictors)

    filled = [frame for frame, survey in zip(frames, surveys, strict=True) if survey.usable_rows]
    return schema, Partitions(filled, request, schema, observations)


def _survey(frame: pd.DataFrame, request: Request) -> _Survey:
    """Count one partition's usable and incomplete rows, and find the encodings that suit it."""
    usable, incomplete_rows, incomplete_columns, _ = request.usable(as_frame(frame, request.names))
    declared_levels = {
        name: labels.declared(column.cat.categories)
        for name, column in usable.select_dtypes("category").items()
    }
    schema = request.describe(usable) if len(usable) else None
    observations = frequencies.total(request.frequency, usable)
    return _Survey(
        len(usable), observations, incomplete_rows, incomplete_columns, schema, declared_levels
    )


def _merged(versions: tuple[Column, ...], declared: list[dict[str, list[str]]]) -> Column:
    """Merge the partitions' encodings of one column into an encoding that serves them all.

    `declared` has, for each partition, the categories of its Categorical columns by name.
    """
    name = versions[0].name
    kinds = {(column.kind, column.zone is None) for column in versions}
    if len(kinds) > 1:
        raise InputError(
            f"Column {name!r} holds different kinds of value in different partitions. "
            "Give it one type."
        )
    used = {level for column in versions for level in column.levels}
    levels = labels.ordered(used)
    declared_orders = dict.fromkeys(tuple(categories.get(name, ())) for categories in declared)
    # Partitions that were each sorted on their own declare no order of the whole.
    if any(order != labels.ordered(set(order)) for order in declared_orders):
        in_declared_order = dict.fromkeys(chain(*declared_orders, levels))
        levels = tuple(level for level in in_declared_order if level in used)
    # Offsets written as text reveal their zone only in a partition in which the clocks change.
    with_best_zone = max(versions, key=lambda column: column.zone != "UTC")
    return replace(with_best_zone, levels=levels)


def _compute_for_each[T](function: Callable[[pd.DataFrame], T], frames: list[Any]) -> list[T]:
    """Apply a function to each of some delayed partitions, in one Dask computation."""
    import dask

    tasks = [dask.delayed(function, pure=False)(frame) for frame in frames]
    return list(dask.compute(*tasks))

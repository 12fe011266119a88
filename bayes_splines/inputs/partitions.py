"""Training rows in a Dask DataFrame, which are summarized in place and never collected."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pandas as pd

from bayes_splines.errors import InputError
from bayes_splines.inputs import labels
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.schema import Request, Schema, as_frame, report_missing, selected
from bayes_splines.inputs.table import Table
from bayes_splines.support.progress import reporting
from bayes_splines.support.threads import single_threaded


@dataclass(frozen=True, eq=False)
class Partitions:
    """`Rows` whose partitions are read again for each pass."""

    frames: list[Any]
    request: Request
    schema: Schema
    rows: int
    changes: tuple[Callable[[Table], Table], ...] = ()

    def __len__(self) -> int:
        return self.rows

    def map[T](self, summarize: Callable[[Table], T]) -> list[T]:
        request, schema, changes = self.request, self.schema, self.changes

        def visit(frame: pd.DataFrame) -> T:
            table = schema.encode(request.usable(as_frame(frame, request.names))[0])
            with single_threaded(), reporting(False):
                for change in changes:
                    table = change(table)
                return summarize(table)

        return _each(visit, self.frames)

    def derive(self, change: Callable[[Table], Table]) -> "Partitions":
        return replace(self, changes=(*self.changes, change))


def read_partitions(data: Any, request: Request) -> tuple[Schema, Partitions]:
    """Check each partition, and agree on one encoding for all of them."""

    def survey(frame: pd.DataFrame) -> tuple[int, int, list[str], Schema | None, dict[str, Any]]:
        usable, missing, gappy = request.usable(as_frame(frame, request.names))
        declared = {
            name: labels.declared(each.cat.categories)
            for name, each in usable.select_dtypes("category").items()
        }
        schema = request.describe(usable) if len(usable) else None
        return len(usable), missing, gappy, schema, declared

    frames = selected(data, request.names).to_delayed()
    kept, missing, gappy, schemas, declared = zip(*_each(survey, frames), strict=True)
    report_missing(sum(missing), sum(kept), sorted({name for each in gappy for name in each}))
    found = [schema for schema in schemas if schema is not None]
    columns = zip(*(schema.predictors for schema in found), strict=True)
    schema = replace(
        found[0], predictors=tuple(_merged(versions, declared) for versions in columns)
    )
    filled = [frame for frame, rows in zip(frames, kept, strict=True) if rows]
    return schema, Partitions(filled, request, schema, sum(kept))


def _merged(versions: tuple[Column, ...], declared: tuple[dict[str, Any], ...]) -> Column:
    """One column from each partition's version of it, and from each one's Categoricals."""
    if len({(column.kind, column.zone is None) for column in versions}) > 1:
        raise InputError(
            f"Column {versions[0].name!r} holds different kinds of value in different partitions. "
            "Give it one type."
        )
    used = {level for column in versions for level in column.levels}
    orders = {tuple(each.get(versions[0].name, ())): None for each in declared}
    levels = labels.ordered(used)
    # Partitions that were each sorted on their own declare no order of the whole.
    if any(order != labels.ordered(set(order)) for order in orders):
        levels = tuple(level for level in dict.fromkeys(chain(*orders, levels)) if level in used)
    # Offsets written as text reveal their zone only in a partition in which the clocks change.
    return replace(max(versions, key=lambda column: column.zone != "UTC"), levels=levels)


def _each[T](visit: Callable[[pd.DataFrame], T], frames: list[Any]) -> list[T]:
    import dask

    return list(dask.compute(*(dask.delayed(visit, pure=False)(frame) for frame in frames)))

"""Noise that is correlated in time: `ar(t)`, or within levels `ar(t, by=g)` or `ar(t, by=g:h)`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.timeline import Timeline
from bayes_splines.priors import series
from bayes_splines.terms.calls import Call, Grammar, Record, Setting
from bayes_splines.terms.term import WithoutColumns
from bayes_splines.terms.writing import quote, written_series


class TimeIndex(NamedTuple):
    """What orders correlated noise: a time, within any levels, and its median `spacing`.

    `by` holds the columns whose combinations each have a series. `within` names every column of
    groups that never changes along a series. `rho` is the correlation at that spacing, where it is
    plugged in. `state_rho_prior` holds the shapes of ρ's Beta prior, if the series is latent.
    """

    t: Column
    by: tuple[Column, ...]
    spacing: float
    within: tuple[str, ...] = ()
    rho: float | None = None
    state_rho_prior: series.BetaShapes = series.UNIFORM


@dataclass(frozen=True, eq=False)
class Autocorrelation(WithoutColumns):
    """Noise that is correlated along a `time_index`."""

    time_index: TimeIndex

    grammar = Grammar("ar", keywords=("by",), column_keywords={"by": "group"}, periodic=True)

    @classmethod
    def bind(cls, call: Call, setting: Setting) -> "Autocorrelation":
        """Bind ar(t) to the data, which must be in memory and hold a series of several times."""
        if "ar" in setting.held:
            raise InputError("A formula may hold one ar() term.")
        if not isinstance(setting.rows, Table):
            raise InputError(
                "ar() needs every row in memory, so it cannot use a Dask DataFrame. "
                "Call .compute() on the data."
            )
        t = setting.varying(*call.columns[0])
        by = tuple(setting.schema.column(*use) for use in call.uses[1:])
        if not np.isfinite(Timeline.of(setting.rows, t, by).gaps).any():
            raise InputError(f"In ar({t.name}), no level of by= has rows at two times. Drop ar().")
        return cls.along(t, by, setting.rows, setting.schema)

    @classmethod
    def along(
        cls, t: Column, by: tuple[Column, ...], table: Table, schema: Schema
    ) -> "Autocorrelation":
        """Build the term for the series in a table, of which at least one has rows at two times."""
        timeline = Timeline.of(table, t, by)
        continues = np.isfinite(timeline.gaps)
        spacing = float(np.median(timeline.gaps[continues]))

        # For each row, find the first row of its series.
        starts = np.where(continues, 0, np.arange(len(continues)))
        first_rows = timeline.rows[np.maximum.accumulate(starts)][timeline.places]
        within = []
        for x in schema.predictors:
            if x.kind == "group" and (table.values[x.key] == table.values[x.key][first_rows]).all():
                within.append(x.name)
        return cls(TimeIndex(t, by, spacing, tuple(within), None, series.FOR_STATES))

    @classmethod
    def holds(cls, call: Call, schema: Schema) -> set[Hashable]:
        return {"ar"}

    def record(self) -> Record:
        index = self.time_index
        return {
            "kind": "ar",
            "t": index.t.key,
            "by": [column.key for column in index.by],
            "spacing": index.spacing,
            "within": list(index.within),
            "rho": index.rho,
            "state_rho_prior": list(index.state_rho_prior),
        }

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Autocorrelation":
        by = tuple(columns[key] for key in record["by"])
        within = tuple(record["within"])
        a, b = record["state_rho_prior"]
        t = columns[record["t"]]
        return cls(TimeIndex(t, by, record["spacing"], within, record["rho"], (a, b)))

    @property
    def label(self) -> str:
        return f"ar({self.time_index.t.name})"

    @property
    def written(self) -> str:
        """The term as a formula would state it, such as `ar(t, by=g:h)`."""
        t, by, *_ = self.time_index
        if not by:
            return f"ar({quote(t.name)})"
        return f"ar({quote(t.name)}, by={written_series(by)})"

    @property
    def predictors(self) -> tuple[Column, ...]:
        return self.time_index.t, *self.time_index.by

    def with_rho(self, rho: float | None) -> "Autocorrelation":
        """The term with ρ plugged in, or with None left to be estimated."""
        return Autocorrelation(self.time_index._replace(rho=rho))

    def remarks(self, draws: object, prob: float) -> list[str]:
        """Say across what step in time the reported ρ applies."""
        t = self.time_index.t
        spacing = self.time_index.spacing
        days = "day" if spacing == 1 else "days"
        unit = f"in {t.name}" if t.kind == "number" else days
        return [f"rho is the noise's correlation across a step of {spacing:.4g} {unit}."]

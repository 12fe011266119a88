"""Noise that is correlated in time: `ar(t)`, or within levels `ar(t, by=g)` or `ar(t, by=g:h)`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.timeline import Timeline
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.terms.term import Call, Clock, Record, Setting, Term, View, quote


@dataclass(frozen=True, eq=False)
class Autocorrelation(Term):
    """It has no columns. What it adds to a model is its `clock`."""

    own_clock: Clock

    keywords, periodic, column_keywords = ("by",), True, {"by": "group"}

    @classmethod
    def bind(cls, call: Call, setting: Setting) -> "Autocorrelation":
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
        """The term for some series, of which at least one has rows at two times."""
        timeline = Timeline.of(table, t, by)
        continues = np.isfinite(timeline.gaps)
        # Each row's series, as the first row of that series.
        firsts = timeline.rows[np.maximum.accumulate(np.arange(len(continues)) * ~continues)]
        firsts = firsts[timeline.places]
        groups = (each for each in schema.predictors if each.kind == "group")
        within = (
            x.name for x in groups if (table.values[x.key] == table.values[x.key][firsts]).all()
        )
        return cls(Clock(t, by, float(np.median(timeline.gaps[continues])), tuple(within)))

    @classmethod
    def holds(cls, call: Call, schema: Schema) -> set[Hashable]:
        return {"ar"}

    def record(self) -> Record:
        t, by, spacing, within, rho = self.own_clock
        series = {"t": t.key, "by": [each.key for each in by], "within": list(within)}
        return {"kind": "ar", "spacing": spacing, "rho": rho} | series

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Autocorrelation":
        by = tuple(columns[key] for key in record["by"])
        within = tuple(record["within"])
        return cls(Clock(columns[record["t"]], by, record["spacing"], within, record["rho"]))

    @property
    def clock(self) -> Clock:
        return self.own_clock

    @property
    def label(self) -> str:
        return f"ar({self.clock.t.name})"

    @property
    def written(self) -> str:
        t, by, *_ = self.clock
        if not by:
            return f"ar({quote(t.name)})"
        levels = ":".join(quote(x.name) if x.kind == "group" else f"C({quote(x.name)})" for x in by)
        return f"ar({quote(t.name)}, by={levels})"

    @property
    def predictors(self) -> tuple[Column, ...]:
        return self.clock.t, *self.clock.by

    @cached_property
    def penalty(self) -> Penalty:
        return Penalty.none(0)

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        return np.empty((len(table), 0))

    def rebuilt(self, profiles: Mapping[str, Profile], **keywords: Any) -> "Autocorrelation":
        return Autocorrelation(self.clock._replace(**keywords))

    def views(self, percentiles: Mapping[str, Array]) -> list[View]:
        return []

    def remarks(self, draws: object, prob: float) -> list[str]:
        t, spacing = self.clock.t, self.clock.spacing
        unit = f" in {t.name}" if t.kind == "number" else " day" if spacing == 1 else " days"
        return [f"rho is the noise's correlation across a step of {spacing:.4g}{unit}."]

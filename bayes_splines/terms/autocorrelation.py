"""Noise that is correlated in time: `ar(t)`, and `ar(t, by=g)` within each level."""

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
        by = setting.schema.column(*call.options["by"]) if "by" in call.options else None
        gaps = Timeline.of(setting.rows, t, by).gaps
        if not np.isfinite(gaps).any():
            raise InputError(f"In ar({t.name}), no level of by= has rows at two times. Drop ar().")
        return cls(Clock(t, by, float(np.median(gaps[np.isfinite(gaps)]))))

    @classmethod
    def holds(cls, call: Call, schema: Schema) -> set[Hashable]:
        return {"ar"}

    def record(self) -> Record:
        t, by, spacing, rho = self.own_clock
        return {"kind": "ar", "t": t.key, "by": by and by.key, "spacing": spacing, "rho": rho}

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Autocorrelation":
        by = record["by"] and columns[record["by"]]
        return cls(Clock(columns[record["t"]], by, record["spacing"], record["rho"]))

    @property
    def clock(self) -> Clock:
        return self.own_clock

    @property
    def label(self) -> str:
        return f"ar({self.clock.t.name})"

    @property
    def written(self) -> str:
        t, by, *_ = self.clock
        if by is None:
            return f"ar({quote(t.name)})"
        levels = quote(by.name) if by.kind == "group" else f"C({quote(by.name)})"
        return f"ar({quote(t.name)}, by={levels})"

    @property
    def predictors(self) -> tuple[Column, ...]:
        return (self.clock.t, self.clock.by) if self.clock.by else (self.clock.t,)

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
        t, _, spacing, _ = self.clock
        unit = f" in {t.name}" if t.kind == "number" else " day" if spacing == 1 else " days"
        return [f"rho is the noise's correlation across a step of {spacing:.4g}{unit}."]

"""A known part of the predictor, which has no coefficient: `offset(x)`, or `offset(log(t))`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.terms.term import Call, Record, Setting, Term, View, quote


@dataclass(frozen=True, eq=False)
class Offset(Term):
    x: Column

    @classmethod
    def bind(cls, call: Call, setting: Setting) -> "Offset":
        x = setting.schema.column(*call.columns[0])
        if x.kind != "number":
            raise InputError(f"offset() needs numbers, and {x.name!r} holds times. Convert them.")
        return cls(x)

    @classmethod
    def bounded(cls, call: Call) -> list[str]:
        return []

    def record(self) -> Record:
        return {"kind": "offset", "x": self.x.key}

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Offset":
        return cls(columns[record["x"]])

    @property
    def offset(self) -> Column:
        return self.x

    @property
    def label(self) -> str:
        return f"offset({self.x.name})"

    @property
    def written(self) -> str:
        return f"offset({quote(self.x.name)})"

    @property
    def predictors(self) -> tuple[Column, ...]:
        return (self.x,)

    @cached_property
    def penalty(self) -> Penalty:
        return Penalty.none(0)

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        return np.empty((len(table), 0))

    def views(self, percentiles: Mapping[str, Array]) -> list[View]:
        return []

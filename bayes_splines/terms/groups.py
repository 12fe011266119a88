"""Random intercepts: `re(g)`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayes_splines.inputs.columns import POPULATION, Column
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.terms.term import Call, Reading, Record, Setting, Term, View, quote


@dataclass(frozen=True, eq=False)
class RandomIntercepts(Term):
    """One penalized coefficient for each level of a group. A new level has no column."""

    group: Column

    roles, indexed = ("group",), True

    @classmethod
    def bind(cls, call: Call, setting: Setting) -> "RandomIntercepts":
        return cls(setting.varying(*call.columns[0]))

    @classmethod
    def holds(cls, call: Call, schema: Schema) -> set[Hashable]:
        return {("levels", call.columns[0][0])}

    def record(self) -> Record:
        return {"kind": "re", "group": self.group.key}

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "RandomIntercepts":
        return cls(columns[record["group"]])

    @property
    def label(self) -> str:
        return f"re({self.group.name})"

    @property
    def written(self) -> str:
        return f"re({quote(self.group.name)})"

    @property
    def predictors(self) -> tuple[Column, ...]:
        return (self.group,)

    @cached_property
    def penalty(self) -> Penalty:
        return Penalty.identity(self.label, len(self.group.levels))

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        return (table.values[self.group.key][:, None] == np.arange(self.width)).astype(float)

    def codes(self, table: Table) -> Array:
        codes = table.values[self.group.key]
        return np.where((codes < 0) | (codes == POPULATION), -1, codes).astype(int)

    def unseen(self, table: Table) -> Array:
        return np.maximum(-np.floor(table.values[self.group.key]), 0).astype(int)

    def reading(self) -> Reading:
        names = [f"{self.label}[{level}]" for level in self.group.levels]
        return Reading(names, scipy.sparse.eye_array(self.width, format="csr"))

    def views(self, percentiles: Mapping[str, Array]) -> list[View]:
        return [View(self.label, values=self.reading(), ticks=self.group.levels)]

"""The adjusted curve: at each x, the mean over the training rows of what each would be there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.posterior.curves import Curve
from bayes_splines.posterior.slices import Slice, curve_through
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY
from bayes_splines.support.threads import in_parallel, single_threaded

MOST_ROWS = 500


def averaged_curve(held: Slice, x: Column, points: Any) -> Curve:
    """The predictors that the user has given stay held, and the rest are each row's own."""
    curve, training = curve_through(held, x, points), held.posterior.training
    own = [each for each in training.schema.given if each.name not in (x.name, *held.at)]
    rows = pd.DataFrame(
        {each.key: training.table.values[each.key] for each in own}, range(training.count)
    )
    notes = ["averaged over the rows"]
    notes += [f"each at its own {offset.name}" for offset in held.offsets(x)]
    notes += [f"{key} = {value}" for key, value in held.at.items()]
    given = {
        each.key: held.values[each.key] for each in training.schema.given if each.name in held.at
    }
    span = (
        curve.span
        if curve.period
        else training.span(x, {k: given[k] for k in held.design.groupings(x) & {*given}})
    )
    function = _Average(held, x, own, rows, curve.dense)
    return replace(
        curve, name=f"{held.quantity} ({', '.join(notes)})", function=function, span=span
    )


@dataclass(frozen=True, eq=False)
class _Average:
    """A `Curve`'s function. Of many distinct rows, a sample stands for all."""

    held: Slice
    x: Column
    own: list[Column]
    rows: pd.DataFrame
    dense: Array

    @single_threaded()
    def __call__(self, posterior: Posterior, points: Array, order: int) -> Array:
        if points.shape[1] > 1:
            return self._paired(points[0], order)
        sample, weights, shifts = self._sample

        def at(point: float) -> Array:
            table = self._table(sample, point)
            return weights @ self.held.evaluate(posterior, table, self.x, order, False, shifts)

        return np.array(list(in_parallel(at, points[:, 0].tolist())))

    def _table(self, rows: pd.DataFrame, point: float) -> Table:
        columns = {each: rows[each.key].to_numpy() for each in self.own}
        return self.held.posterior.training.across(
            columns | {self.x: np.full(len(rows), point)}, self.held.values
        )

    @cached_property
    def _sample(self) -> tuple[pd.DataFrame, Array, dict[str, Array]]:
        """Some rows, their weights, and shifts that give each predictor its mean over all rows."""
        held, posterior, middle = self.held, self.held.posterior, self.held.values[self.x.key]
        alone = all(
            len({each.source for each in term.predictors}) == 1
            for term in held.design.terms
            if self.x in (each.source for each in term.predictors)
        )
        most = (
            1
            if not self.own or (alone and held.link is IDENTITY and held.name != "mean")
            else MOST_ROWS
        )
        if most > 1 and len(counts := self.rows.value_counts(normalize=True, sort=False)) <= most:
            return counts.index.to_frame(index=False), counts.to_numpy(), {}

        # Evenly through the rows in order of their fitted values, which leaves little to chance.
        table, few = self._table(self.rows, middle), posterior.thinned(8)
        fitted = held.evaluate(few, table, None, 0, False).mean(axis=1)
        sample = self.rows.iloc[
            np.argsort(fitted)[((np.arange(most) + 0.5) * len(table) / most).astype(int)]
        ]
        shifts = {}
        for name, design in posterior.regression.designs.items():
            if design.terms:
                parts = table.chunks(len(design.ungrouped_penalty.penalized))
                mean_row = sum(design.sparse(part).sum(axis=0) for part in parts) / len(table)
                some = self._table(sample, middle)
                shifts[name] = posterior.coefficients(name) @ (
                    mean_row - design.sparse(some).mean(axis=0)
                )
                shifts[name] += design.offset(table).mean() - design.offset(some).mean()
        return sample, np.full(most, 1 / most), shifts

    @cached_property
    def _spline(self) -> Any:
        return scipy.interpolate.CubicSpline(
            self.dense, self(self.held.posterior, self.dense[:, None], 0)
        )

    def _paired(self, points: Array, order: int) -> Array:
        """Each draw at its own x, from a spline through the fine grid."""
        if period := self.held.period(self.x):
            points = self.dense[0] + (points - self.dense[0]) % period
        piece = np.clip(np.searchsorted(self.dense, points) - 1, 0, len(self.dense) - 2)
        powers = np.polynomial.polynomial.polyder(
            self._spline.c[::-1, piece, np.arange(len(points))], order
        )
        return np.polynomial.polynomial.polyval(points - self.dense[piece], powers, tensor=False)[
            None
        ]

"""Rows that are known only to lie beyond their y. Each has that probability for its likelihood."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_splines.families.family import Family, Parameters
from bayes_splines.support.arrays import Array

# In standard deviations of the response. A level with only censored rows would have no bound.
_SPREAD = 10
_STEP = 1e-5


class Censored(Family):
    """A continuous family, whose rows are censored as `Parameters.censoring` says."""

    def __init__(self, base: Family) -> None:
        self.base, (mu, *others) = base, base.parameters
        kept = (
            "name",
            "support",
            "if_invalid",
            "bounds",
            "column",
            "scale",
            "remedies",
            "meanings",
            "mean_link",
        )
        vars(self).update({key: getattr(base, key) for key in kept})
        vars(self)["parameters"] = replace(mu, spread=mu.spread or _SPREAD), *others

    def log_density(self, y: Array, at: Parameters) -> Array:
        density = self.base.log_density(y, at)
        for side, rows, limit, own in _sides(y, at):
            density[rows] = self._log_tail(side, limit, own)
        return density

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        scores = self.base.scores(y, at)
        for side, rows, limit, own in _sides(y, at):
            tail, drifts = self._log_tail(side, limit, own), self.base.drifts(limit, own)
            hazard = side * np.exp(self.base.log_density(limit, own) - tail)
            for name, each in scores.items():
                if name in drifts:
                    each[rows] = hazard * drifts[name]
                else:
                    moved = own.moved(name, own.linear[name] + _STEP)
                    each[rows] = (self._log_tail(side, limit, moved) - tail) / _STEP
        return scores

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """A censored row says less, and nothing if the mean lies far beyond its limit."""
        if at.censoring is None:
            return self.base.weights(y, at, robustly)
        whole = self.base.information("mu", at)
        step = 0.01 / np.sqrt(whole)
        below, above = (
            self.scores(y, at.moved("mu", at.linear["mu"] + h))["mu"] for h in (-step, step)
        )
        own = np.clip((below - above) / (2 * step), whole / 1000, whole)
        return np.where(at.censoring == 0, self.base.weights(y, at, robustly), own)

    def information(self, name: str, at: Parameters) -> Array:
        return self.base.information(name, at)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return self.base.cdf(y, at)

    def mean(self, at: Parameters) -> Array:
        return self.base.mean(at)

    def sd(self, at: Parameters) -> Array:
        return self.base.sd(at)

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return self.base.draw(at, rng)

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return self.base.in_pymc(at)

    def _log_tail(self, side: int, y: Array, at: Parameters) -> Array:
        """Where the probability underflows, the density over the fall in its log stands in."""
        tail = self.base.cdf(y, at) if side < 0 else self.base.survival(y, at)
        if not (lost := tail < 1e-290).any():
            return np.log(tail)
        density = self.base.log_density(y, at)
        rate = np.abs(self.base.scores(y, at)["mu"] / self.base.drifts(y, at).get("mu", 1))
        return np.where(lost, density - np.log(rate + 1e-300), np.log(tail + 1e-300))


def _sides(y: Array, at: Parameters) -> Any:
    """For left and for right: the sign, an index of those rows, and their y and parameters."""
    if at.censoring is None:
        return
    # Rows run along the first axis of a column, and along the last of anything else.
    axis = 0 if at.censoring.ndim == 2 else -1
    for side in (-1, 1):
        if len(found := np.flatnonzero(at.censoring == side)):

            def pick(values: Any, found: Array = found) -> Any:
                wide = np.ndim(values) >= at.censoring.ndim and np.shape(values)[axis] == len(
                    at.censoring
                )
                return np.asarray(np.take(values, found, axis) if wide else values, dtype=float)

            yield side, (found if axis == 0 else (..., found)), pick(y), at.map(pick)

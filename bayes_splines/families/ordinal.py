"""Ordered levels, by the cumulative logit: P(y is above level k) = logistic(η − cutₖ).

The first cut is zero, as the predictor has an intercept. Each later one is a gap further on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.priors import HalfNormal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG, LOGIT

MOST_LEVELS = 30


@dataclass(frozen=True)
class Ordinal(Family):
    """`levels` are the labels, and `values` the numbers for which they stand in y."""

    levels: tuple[str, ...] = ("1", "2", "3")
    values: tuple[float, ...] = (1.0, 2.0, 3.0)

    name, discrete, ordered, mean_link = "ordinal", True, True, IDENTITY
    support, if_invalid = "one of the levels that it was fitted to", "Correct that row."
    meanings = {"mu": "chance that {} is above its lowest level"}

    def describe(self, name: str, response: str, on_link: bool) -> str:
        if name == "mu" and on_link:
            return f"log odds of higher {response}"
        return super().describe(name, response, on_link)

    def on_levels(self, levels: tuple[str, ...], values: Array) -> "Ordinal":
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"The response has {len(levels):,} levels and the limit is {MOST_LEVELS}. Merge "
                "some, or choose a family for measurements."
            )
        return Ordinal(levels, tuple(map(float, values)))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        start, prior = 4 / len(self.levels), HalfNormal(5.0)
        names = (f"gap_{n}" for n in range(1, len(self.levels) - 1))
        gaps = (
            Parameter(name, LOG, f"{name}_", prior, takes_terms=False, start=start)
            for name in names
        )
        return Parameter("mu", LOGIT, spread=5), *gaps

    def log_density(self, y: Array, at: Parameters) -> Array:
        # The difference of two logistics is a product, in which nothing cancels.
        below, above, gap = self._around(y, at)
        density = np.log(LOGIT.inverse(-below) * LOGIT.inverse(above) + 1e-37) + np.log(
            -np.expm1(-gap)
        )
        return np.where(self.valid(y, y), density, -np.inf)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        (below, above, gap), codes = self._around(y, at), self.codes(y)
        lower, upper = LOGIT.inverse(below), LOGIT.inverse(-above)
        scores, own = {"mu": lower - upper}, upper + 1 / np.expm1(np.minimum(gap, 80))
        for n, each in enumerate(self.parameters[1:], 1):
            scores[each.name] = at[each.name] * (own * (codes == n) - scores["mu"] * (codes > n))
        return scores

    def information(self, name: str, at: Parameters) -> Any:
        points = np.array(self.values)[:, None]
        return sum(
            p * self.scores(y, at)[name] ** 2
            for y, p in zip(points, self.probabilities(at), strict=True)
        )

    def probabilities(self, at: Parameters) -> list[Any]:
        """That of each level."""
        above = (LOGIT.inverse(at.linear["mu"] - cut) for cut in self._cuts(at))
        return [higher - lower for higher, lower in pairwise([1.0, *above, 0.0])]

    def cdf(self, y: Array, at: Parameters) -> Array:
        floor = np.array(self.values)[np.maximum(np.searchsorted(self.values, y, "right") - 1, 0)]
        return LOGIT.inverse(self._around(floor, at)[1]) * (y >= self.values[0])

    def mean(self, at: Parameters) -> Array:
        """The lowest value, and each step up times the chance 1/(1 + exp(cut − η)) of taking it."""
        against = LOG.inverse(-at.linear["mu"])
        mean: Any = self.values[0]
        for (lower, upper), cut in zip(pairwise(self.values), self._cuts(at), strict=True):
            odds = against * LOG.inverse(cut).astype(against.dtype)
            mean = mean + (upper - lower) / (1 + odds)
        return mean

    def sd(self, at: Parameters) -> Array:
        mean, chances = self.mean(at), self.probabilities(at)
        return np.sqrt(sum((y - mean) ** 2 * p for y, p in zip(self.values, chances, strict=True)))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        latent = rng.logistic(at.linear["mu"])
        return np.array(self.values)[sum(latent > cut for cut in self._cuts(at))]

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        cuts = list(accumulate((at[each.name] for each in self.parameters[1:]), initial=0.0))
        return "OrderedLogistic", {"eta": at["eta"], "cutpoints": cuts, "values": self.values}

    def codes(self, y: Array) -> Array:
        return np.abs(np.subtract.outer(y, self.values)).argmin(axis=-1)

    def valid(self, y: Array, size: Array) -> Array:
        return np.isin(y, np.array(self.values, dtype=np.result_type(y, np.float32)))

    def rough_mean(self, y: Array, size: Array) -> Array:
        return LOGIT.inverse(4 * (self.codes(y) - 0.5) / len(self.levels))

    def centre(self, level: float) -> float:
        return 1.0

    def reported(self, constants: dict[str, Array]) -> dict[str, Array]:
        names = (f"cut[{lower} | {upper}]" for lower, upper in pairwise(self.levels[1:]))
        return dict(zip(names, accumulate(constants.values()), strict=True))

    def _cuts(self, at: Parameters) -> list[Any]:
        return list(accumulate((at[each.name] for each in self.parameters[1:]), initial=0.0))

    def _around(self, y: Array, at: Parameters) -> tuple[Array, Array, Array]:
        """The cuts below and above each row's level, less η, and the gap between them."""
        codes, eta = self.codes(y), at.linear["mu"]
        cuts = np.broadcast_arrays(-np.inf, *self._cuts(at), np.inf)
        table, kind = np.array(cuts), np.result_type(eta, np.float32)
        if codes.ndim == 1 and table.shape[2:] == (1,):  # Chains by rows.
            lower, upper = (table[..., 0].T.astype(kind).take(codes + n, axis=1) for n in (0, 1))
        else:
            lower, upper = (np.choose(codes + n, cuts) for n in (0, 1))
        return lower - eta, upper - eta, upper - lower

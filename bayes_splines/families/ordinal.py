"""The ordinal family, for a response of ordered levels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from bayes_splines.families.family import Parameter, Parameters, PymcCall, Tensors
from bayes_splines.families.levels import OfLevels
from bayes_splines.priors import HalfNormal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG, LOGIT

# Starting values spread the levels over this range of log odds.
_STARTING_RANGE = 4


class _Interval(NamedTuple):
    """The cut points around each row's level, less the row's linear predictor η."""

    lower: Array
    upper: Array
    width: Array  # upper − lower, without the rounding that η brings.


@dataclass(frozen=True)
class Ordinal(OfLevels):
    """Ordered levels 0, 1, ..., by the cumulative logit (proportional odds) model.

        P(level > k) = F(η − cutₖ)        P(level = k) = F(cutₖ − η) − F(cutₖ₋₁ − η)

    F is the logistic function, and η the linear predictor of mu. The first cut point is zero, as
    η has an intercept. The others follow from positive parameters: cutₖ = cutₖ₋₁ + gapₖ.
    """

    name = "ordinal"
    ratio = "odds ratio"
    ordered = True
    mean_link = IDENTITY
    meanings = {"mu": "chance that {} is above its lowest level"}

    def describe(self, name: str, response: str, on_link: bool) -> str:
        if name == "mu" and on_link:
            return f"log odds of higher {response}"
        return super().describe(name, response, on_link)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """mu, and the gap between the two cut points of each level but the first and the last."""
        start = _STARTING_RANGE / len(self.levels)
        parameters = [Parameter("mu", LOGIT, spread=5)]
        for level in range(1, len(self.levels) - 1):
            name = f"gap_{level}"
            gap = Parameter(name, LOG, f"{name}_", HalfNormal(5.0), takes_terms=False, start=start)
            parameters.append(gap)
        return tuple(parameters)

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log probability of each row's level, whose cut points less η are a and b.

        The difference of two logistic functions is a product, in which nothing cancels:

            F(b) − F(a) = F(−a) F(b) (1 − exp(a − b))
        """
        lower, upper, width = self._interval(y, at)
        product = LOGIT.inverse(-lower) * LOGIT.inverse(upper)
        # The floor is about the smallest number in single precision.
        log_probability = np.log(product + 1e-37) + np.log(-np.expm1(-width))
        return np.where(self.valid(y, y), log_probability, -np.inf)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The cumulative logit's scores, for a row whose cut points less η are a and b.

            log P = log F(−a) + log F(b) + log(1 − exp(a − b))
            ∂/∂η = F(a) − F(−b)        ∂/∂b = F(−b) + 1/expm1(b − a)

        The gap of the row's own level moves b alone. That of a lower level moves both a and b,
        as a fall in η would. The score for log gap is the gap times that derivative.
        """
        lower, upper, width = self._interval(y, at)
        codes = self.codes(y)
        probability_below = LOGIT.inverse(lower)
        probability_above = LOGIT.inverse(-upper)
        eta_score = probability_below - probability_above
        # The outer levels are infinitely wide, and exp must not overflow in single precision.
        upper_cut_score = probability_above + 1 / np.expm1(np.minimum(width, 80))

        scores = {"mu": eta_score}
        for level, gap in enumerate(self.parameters[1:], 1):
            gap_score = upper_cut_score * (codes == level) - eta_score * (codes > level)
            scores[gap.name] = at[gap.name] * gap_score
        return scores

    def information(self, name: str, at: Parameters) -> Array:
        """The Fisher information for one parameter, as the sum over levels of P(y) score(y)²."""
        responses = np.array(self.values)[:, None]
        information: Any = 0
        for y, probability in zip(responses, self.probabilities(at), strict=True):
            information = information + probability * self.scores(y, at)[name] ** 2
        return information

    def probabilities(self, at: Parameters) -> list[Array]:
        """The probability of each level, from the lowest to the highest."""
        above_cuts = [LOGIT.inverse(at.linear["mu"] - cut) for cut in self._cuts(at)]
        cumulative: list[Any] = [1.0, *above_cuts, 0.0]
        return [at_least - above for at_least, above in pairwise(cumulative)]

    def cdf(self, y: Array, at: Parameters) -> Array:
        """P(Y ≤ y) = F(cutₖ − η), where k is the highest level whose value is at most y."""
        level = np.searchsorted(self.values, y, "right") - 1
        value = np.array(self.values)[np.maximum(level, 0)]
        return LOGIT.inverse(self._interval(value, at).upper) * (y >= self.values[0])

    def mean(self, at: Parameters) -> Array:
        """The expected value: value₀ + Σₖ (valueₖ₊₁ − valueₖ) P(level > k).

        P(level > k) = exp(−cutₖ)/(exp(−cutₖ) + exp(−η))
        """
        # exp(−η) is the large array, so it is computed once for all cut points.
        exp_minus_eta = LOG.inverse(-at.linear["mu"])
        mean: Any = self.values[0]
        for (lower, upper), cut in zip(pairwise(self.values), self._cuts(at), strict=True):
            exp_minus_cut = LOG.inverse(-cut).astype(exp_minus_eta.dtype)
            mean += (upper - lower) * exp_minus_cut / (exp_minus_cut + exp_minus_eta)
        return mean

    def sd(self, at: Parameters) -> Array:
        mean = self.mean(at)
        outcomes = zip(self.values, self.probabilities(at), strict=True)
        variance = sum((y - mean) ** 2 * probability for y, probability in outcomes)
        return np.sqrt(variance)

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        """Simulate levels, by counting the cut points below a logistic variable centred on η."""
        latent = rng.logistic(at.linear["mu"])
        codes = sum(latent > cut for cut in self._cuts(at))
        return np.array(self.values)[codes]

    def in_pymc(self, at: Tensors) -> PymcCall:
        cuts = self._cuts(at)
        return "OrderedLogistic", {"eta": at["eta"], "cutpoints": cuts, "values": self.values}

    def rough_mean(self, y: Array, size: Array) -> Array:
        """A starting mu, which puts η midway between the starting cut points of the row's level."""
        return LOGIT.inverse(_STARTING_RANGE * (self.codes(y) - 0.5) / len(self.levels))

    def centre(self, level: float) -> float:
        """The prior mean of η: a little above the first cut point, whatever the levels' values."""
        return 1.0

    def reported(self, constants: dict[str, Array]) -> dict[str, Array]:
        """Convert draws of the gaps to cut points, each named by the levels that it separates."""
        names = [f"cut[{lower} | {upper}]" for lower, upper in pairwise(self.levels[1:])]
        return dict(zip(names, accumulate(constants.values()), strict=True))

    def _cuts(self, at: Parameters | Tensors) -> list[Any]:
        """The cut points: zero, and then the running sum of the gaps, as arrays or tensors."""
        gaps = [at[gap.name] for gap in self.parameters[1:]]
        return list(accumulate(gaps, initial=0.0))

    def _interval(self, y: Array, at: Parameters) -> _Interval:
        """Look up the cut points below and above each row's level, and subtract η from them."""
        codes = self.codes(y)
        eta = at.linear["mu"]
        cuts = np.broadcast_arrays(-np.inf, *self._cuts(at), np.inf)
        table = np.array(cuts)
        if codes.ndim == 1 and table.shape[2:] == (1,):
            # Samplers ask for (chains, rows), where `take` is much quicker than `choose`.
            by_chain = table[..., 0].T.astype(np.result_type(eta, np.float32))
            lower = by_chain.take(codes, axis=1)
            upper = by_chain.take(codes + 1, axis=1)
        else:
            lower = np.choose(codes, cuts)
            upper = np.choose(codes + 1, cuts)
        return _Interval(lower - eta, upper - eta, upper - lower)

"""Families with extra zeros: a row is zero with some probability, and otherwise follows another."""

from typing import Any, ClassVar

import numpy as np

from bayes_splines.families.continuous import Gamma
from bayes_splines.families.counts import NegativeBinomial, Poisson
from bayes_splines.families.family import Family, Parameter, Parameters, PymcCall, Tensors
from bayes_splines.priors import Normal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, LOGIT
from bayes_splines.support.special import softplus

# Where the other family can explain every zero, a flat prior would let this run off to −∞.
ZERO = Parameter("zero", LOGIT, "zero_", Normal(0.0, 2.0), spread=2, start=0.2)
# Extra zeros leave at least the base family's information over this. The formula subtracts from
# an information that may be approximate, and could otherwise go negative.
_MOST_DISCOUNT = 20


class WithZeros(Family):
    """A mixture: a row is an extra zero with probability π, and otherwise follows a `base` family.

        P(0) = π + (1 − π) f(0)        p(y) = (1 − π) f(y) for y > 0

    π is the parameter `zero`, and f is the base family's density. A base of counts gives a
    zero-inflated model. A continuous base has f(0) = 0, and gives a hurdle model.
    """

    base: ClassVar[Any]
    bounds = (0, np.inf)
    mean_link = LOG

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log density of the mixture. With the log odds g of an extra zero, it is

        log(exp g + f(0)) − log(1 + exp g) at zero, and log f(y) − log(1 + exp g) elsewhere.
        """
        log_odds = at.linear["zero"]
        base_log_density = self.base.log_density(self._for_base(y), at)
        at_zero = log_odds
        if self.discrete:  # The base family makes zeros too.
            at_zero = log_odds + softplus(base_log_density - log_odds)
        return np.where(y == 0, at_zero, base_log_density) - softplus(log_odds)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The mixture's scores. With the probability e that a row is an extra zero, given y:

        logit π:                 e − π
        a parameter of the base: (1 − e) × its score in the base family
        """
        extra = self._probability_extra(y, at)
        base_scores = self.base.scores(self._for_base(y), at)
        scores = {name: score * (1 - extra) for name, score in base_scores.items()}
        scores["zero"] = extra - at["zero"]
        return scores

    def information(self, name: str, at: Parameters) -> Array:
        """The mixture's Fisher information. With e = π/P(0), the share of zeros that are extra:

        logit π:                 π (e − π)
        a parameter of the base: (1 − π) (I − f(0) e u²)

        I is that parameter's information in the base family, and u its score there at y = 0.
        """
        pi = at["zero"]
        base_zero = np.exp(self.base.log_zero(at)) if self.discrete else 0.0
        extra = pi / (pi + (1 - pi) * base_zero)
        if name == "zero":
            return pi * (extra - pi)
        lost = 0.0
        if self.discrete:
            score_at_zero = self.base.scores(np.zeros(1), at)[name]
            lost = base_zero * extra * score_at_zero**2
        base_information = self.base.information(name, at)
        return (1 - pi) * np.maximum(base_information - lost, base_information / _MOST_DISCOUNT)

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """The EM algorithm's working weights for mu: an extra zero says nothing of the mean."""
        return self.base.information("mu", at) * (1 - self._probability_extra(y, at))

    def cdf(self, y: Array, at: Parameters) -> Array:
        """P(Y ≤ y) = π + (1 − π) F(y) for y ≥ 0, with the base family's distribution function F."""
        base_cdf = self.base.cdf(np.maximum(y, 0), at)
        return (at["zero"] + (1 - at["zero"]) * base_cdf) * (y >= 0)

    def mean(self, at: Parameters) -> Array:
        return (1 - at["zero"]) * self.base.mean(at)

    def sd(self, at: Parameters) -> Array:
        """The root of the variance (1 − π)(v + πm²), for the base's mean m and variance v."""
        pi = at["zero"]
        return np.sqrt((1 - pi) * (self.base.sd(at) ** 2 + pi * self.base.mean(at) ** 2))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        y = self.base.draw(at, rng)
        from_base = rng.uniform(size=y.shape) >= at["zero"]
        return y * from_base

    def in_pymc(self, at: Tensors) -> PymcCall:
        base_name, keywords = self.base.in_pymc(at)
        prefix = "ZeroInflated" if self.discrete else "Hurdle"
        return prefix + base_name, {"psi": 1 - at["zero"], **keywords}

    def valid(self, y: Array, size: Array) -> Array:
        return self.base.valid(self._for_base(y), size)

    def rough_mean(self, y: Array, size: Array) -> Array:
        """The base family's starting guess at mu. A zero may be extra, so it gets the median."""
        guess = self.base.rough_mean(y, size)
        is_zero = y == 0
        if is_zero.all():
            return guess + 1
        return np.where(is_zero, np.median(guess[~is_zero]), guess)

    def has_mass(self, y: Array) -> Array:
        return (y == 0) | self.discrete

    def _for_base(self, y: Array) -> Array:
        """The responses, with a placeholder 1 for each zero if the base cannot produce zeros."""
        if self.discrete:
            return y
        return np.where(y == 0, 1, y)

    def _probability_extra(self, y: Array, at: Parameters) -> Array:
        """The probability that a row is an extra zero: π/P(0) if y = 0, and otherwise 0."""
        if not self.discrete:
            return (y == 0).astype(np.result_type(y, np.float32))
        log_odds_if_zero = at.linear["zero"] - self.base.log_zero(at)
        return LOGIT.inverse(log_odds_if_zero) * (y == 0)


class ZeroInflatedPoisson(WithZeros):
    """Poisson counts with extra zeros: P(y) = π [y = 0] + (1 − π) Poisson(y; μ × exposure)."""

    name = "zero_inflated_poisson"
    ratio = "rate ratio"
    base = Poisson()
    parameters = (*base.parameters, ZERO)
    support = base.support
    discrete = True
    column = base.column
    remedies = {"overdispersion": "try family='zero_inflated_negative_binomial'"}
    meanings = {"mu": "mean of {} but for extra zeros", "zero": "chance of an extra zero in {}"}


class ZeroInflatedNegativeBinomial(WithZeros):
    """Overdispersed counts with extra zeros: P(y) = π [y = 0] + (1 − π) NegativeBinomial(y)."""

    name = "zero_inflated_negative_binomial"
    ratio = "rate ratio"
    base = NegativeBinomial()
    parameters = (*base.parameters, ZERO)
    support = base.support
    discrete = True
    column = base.column
    meanings = ZeroInflatedPoisson.meanings


class HurdleGamma(WithZeros):
    """Amounts that may be zero: P(0) = π, and p(y) = (1 − π) Gamma(y; μ, σ) for y > 0."""

    name = "hurdle_gamma"
    base = Gamma()
    parameters = (*base.parameters, ZERO)
    support = "numbers of zero or more"
    meanings = {"mu": "mean of {} where it is not zero", "zero": "chance that {} is zero"}

"""Families with extra zeros: a row is zero with some probability, and otherwise follows another."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from bayes_splines.families.continuous import Gamma
from bayes_splines.families.counts import NegativeBinomial, Poisson
from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.priors import Normal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, LOGIT

# Where the other family can explain every zero, a flat prior would let this run off to −∞.
ZERO = Parameter("zero", LOGIT, "zero_", Normal(0.0, 2.0), spread=2, start=0.2)


class WithZeros(Family):
    """`zero` is that probability, and the other parameters are those of the `base`."""

    base: ClassVar[Any]
    bounds, mean_link = (0, np.inf), LOG

    def log_density(self, y: Array, at: Parameters) -> Array:
        return self._mixed(y, at) - _softplus(at.linear["zero"])

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        extra = self._extra(y, at)
        scores = self.base.scores(self._for_base(y), at)
        return {name: each * (1 - extra) for name, each in scores.items()} | {
            "zero": extra - at["zero"]
        }

    def information(self, name: str, at: Parameters) -> Array:
        zero, origin = at["zero"], np.zeros(1)
        own = np.exp(self.base.log_zero(at)) if self.discrete else 0.0
        extra = zero / (zero + (1 - zero) * own)
        if name == "zero":
            return zero * (extra - zero)
        lost = own * extra * self.base.scores(origin, at)[name] ** 2 if self.discrete else 0.0
        whole = self.base.information(name, at)
        return (1 - zero) * np.maximum(whole - lost, whole / 20)

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """A row that is surely an extra zero says nothing of the mean."""
        return self.base.information("mu", at) * (1 - self._extra(y, at))

    def cdf(self, y: Array, at: Parameters) -> Array:
        return (at["zero"] + (1 - at["zero"]) * self.base.cdf(np.maximum(y, 0), at)) * (y >= 0)

    def mean(self, at: Parameters) -> Array:
        return (1 - at["zero"]) * self.base.mean(at)

    def sd(self, at: Parameters) -> Array:
        return np.sqrt(
            (1 - at["zero"]) * (self.base.sd(at) ** 2 + at["zero"] * self.base.mean(at) ** 2)
        )

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        y = self.base.draw(at, rng)
        return y * (rng.uniform(size=y.shape) >= at["zero"])

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        name, keywords = self.base.in_pymc(at)
        return ("ZeroInflated" if self.discrete else "Hurdle") + name, {
            "psi": 1 - at["zero"]
        } | keywords

    def valid(self, y: Array, size: Array) -> Array:
        return self.base.valid(self._for_base(y), size)

    def rough_mean(self, y: Array, size: Array) -> Array:
        rough, zero = self.base.rough_mean(y, size), y == 0
        return np.where(zero, np.median(rough[~zero]), rough) if not zero.all() else rough + 1

    def has_mass(self, y: Array) -> Array:
        return (y == 0) | self.discrete

    def _for_base(self, y: Array) -> Array:
        return y if self.discrete else np.where(y == 0, 1, y)

    def _mixed(self, y: Array, at: Parameters) -> Array:
        """The log of the density over the chance of no extra zero."""
        own, odds, zero = self.base.log_density(self._for_base(y), at), at.linear["zero"], y == 0
        return np.where(zero, odds + _softplus(own - odds) if self.discrete else odds, own)

    def _extra(self, y: Array, at: Parameters) -> Array:
        """The chance that a row is an extra zero, given its value."""
        if not self.discrete:
            return (y == 0).astype(np.result_type(y, np.float32))
        return LOGIT.inverse(at.linear["zero"] - self.base.log_zero(at)) * (y == 0)


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


class ZeroInflatedPoisson(WithZeros):
    name, base = "zero_inflated_poisson", Poisson()
    parameters = *base.parameters, ZERO
    support, discrete, column = base.support, True, base.column
    remedies = {"overdispersion": "try family='zero_inflated_negative_binomial'"}
    meanings = {"mu": "mean of {} but for extra zeros", "zero": "chance of an extra zero in {}"}


class ZeroInflatedNegativeBinomial(WithZeros):
    name, base = "zero_inflated_negative_binomial", NegativeBinomial()
    parameters = *base.parameters, ZERO
    support, discrete, column = base.support, True, base.column
    meanings = ZeroInflatedPoisson.meanings


class HurdleGamma(WithZeros):
    name, base = "hurdle_gamma", Gamma()
    parameters = *base.parameters, ZERO
    support = "numbers of zero or more"
    meanings = {"mu": "mean of {} where it is not zero", "zero": "chance that {} is zero"}

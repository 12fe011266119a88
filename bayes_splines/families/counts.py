"""Families for counts: the Poisson, the negative binomial and the binomial."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.priors import HalfNormal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, LOGIT

# Beyond this, rounding in y log μ swamps the differences between log probabilities.
LARGEST_COUNT = 1e12


class Counts(Family):
    """What the families of counts share."""

    support, discrete = "whole counts from 0 to 10¹², with a positive exposure", True
    bounds, column = (0, np.inf), "exposure"

    def valid(self, y: Array, size: Array) -> Array:
        return (y >= 0) & (y <= LARGEST_COUNT) & (y % 1 == 0) & (size > 0)

    def rough_mean(self, y: Array, size: Array) -> Array:
        return (y + 0.5) / size


class Poisson(Counts):
    name = "poisson"
    parameters = (Parameter("mu", LOG, spread=5),)
    remedies = {"overdispersion": "try family='negative_binomial'"}

    def log_density(self, y: Array, at: Parameters) -> Array:
        constant = y * np.log(at.size) - _log_factorial(y)
        return y * at.linear["mu"] - self.mean(at) + constant

    def log_zero(self, at: Parameters) -> Array:
        return -self.mean(at)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        return {"mu": y - self.mean(at)}

    def information(self, name: str, at: Parameters) -> Array:
        return self.mean(at)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.pdtr(y, self.mean(at))

    def sd(self, at: Parameters) -> Array:
        return np.sqrt(self.mean(at))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.poisson(self.mean(at))

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return "Poisson", {"mu": at["mu"] * at.get("size", 1)}


class NegativeBinomial(Counts):
    """The variance is μ + σ²μ², so σ = 0 is the Poisson."""

    name = "negative_binomial"
    # Counts that are nearly Poisson would let log σ run off to −∞ under a flat prior.
    parameters = *Poisson.parameters, Parameter("sigma", LOG, "noise_", HalfNormal(1.0))

    def log_density(self, y: Array, at: Parameters) -> Array:
        shape, gammaln = self._shape(at), scipy.special.gammaln
        ways = _by_count(
            lambda y, r: gammaln(y + r) - gammaln(r) - gammaln(y + 1) - y * np.log(r), y, shape
        )
        log_mean = at.linear["mu"] + np.log(at.size)
        return ways + y * log_mean - (y + shape) * np.log1p(self.mean(at) / shape)

    def log_zero(self, at: Parameters) -> Array:
        return -self._shape(at) * np.log1p(self.mean(at) / self._shape(at))

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        shape, mean, digamma = self._shape(at), self.mean(at), scipy.special.digamma
        pull = (y - mean) / (1 + mean / shape)
        gap = _by_count(lambda y, r: digamma(y + r) - digamma(r), y, shape)
        return {"mu": pull, "sigma": 2 * (pull + shape * (np.log1p(mean / shape) - gap))}

    def information(self, name: str, at: Parameters) -> Array:
        shape, mean = self._shape(at), self.mean(at)
        return mean / (1 + mean / shape) if name == "mu" else 2 * (mean / (shape + mean)) ** 2

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.betainc(self._shape(at), y + 1, self._chance(at))

    def sd(self, at: Parameters) -> Array:
        return np.sqrt(self.mean(at) / self._chance(at))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.negative_binomial(self._shape(at), self._chance(at))

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return "NegativeBinomial", {"mu": at["mu"] * at.get("size", 1), "alpha": at["sigma"] ** -2}

    def _shape(self, at: Parameters) -> Array:
        # Below this σ it is the Poisson to many digits, while the gamma functions cancel.
        return np.maximum(at["sigma"], 3e-5) ** -2

    def _chance(self, at: Parameters) -> Array:
        return 1 / (1 + self.mean(at) / self._shape(at))


class Binomial(Counts):
    name = "binomial"
    parameters = (Parameter("mu", LOGIT, spread=5),)
    support = "0 or 1, or with trials= a whole number of successes out of 1 to 10¹² trials"
    bounds, column = (0, 1), "trials"
    remedies = {
        "overdispersion": "add re(g), where g is a column that numbers the rows or their clusters"
    }

    def log_density(self, y: Array, at: Parameters) -> Array:
        eta, n = at.linear["mu"], at.size
        softplus = np.log(1 + np.exp(eta)) if np.max(eta) < 80 else np.logaddexp(0, eta)
        if np.ndim(n) == 0 and n == 1:
            return y * eta - softplus
        return y * eta - n * softplus - (np.log1p(n) + scipy.special.betaln(y + 1, n - y + 1))

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        return {"mu": y - self.mean(at)}

    def information(self, name: str, at: Parameters) -> Array:
        return self.mean(at) * (1 - at["mu"])

    def cdf(self, y: Array, at: Parameters) -> Array:
        if np.ndim(at.size) == 0 and at.size == 1:
            return np.where(y < 1, 1 - at["mu"], 1.0)
        failures = np.maximum(at.size - y, 1)
        return np.where(y < at.size, scipy.special.betainc(failures, y + 1, 1 - at["mu"]), 1.0)

    def sd(self, at: Parameters) -> Array:
        return np.sqrt(self.information("mu", at))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.binomial(np.asarray(at.size).astype(np.int64), at["mu"])

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return "Binomial", {"n": at["size"].astype(int) if "size" in at else 1, "p": at["mu"]}

    def valid(self, y: Array, size: Array) -> Array:
        return super().valid(y, size) & super().valid(size, size) & (y <= size)

    def rough_mean(self, y: Array, size: Array) -> Array:
        return (y + 0.5) / (size + 1)


def _log_factorial(y: Array) -> Array:
    """From a table where the counts are small, since samplers ask again and again."""
    if not y.size or (most := y.max()) >= y.size:
        return scipy.special.gammaln(y + 1)
    return scipy.special.gammaln(np.arange(most + 1, dtype=y.dtype) + 1).take(y.astype(int))


def _distinct(y: Array) -> tuple[Array, Array]:
    """The distinct counts and each row's place among them, without sorting if they are small."""
    if not y.size or not y.max() < 4 * y.size:
        return np.unique(y.astype(float), return_inverse=True)
    whole = y.astype(int)
    seen = np.bincount(whole) > 0
    return np.flatnonzero(seen).astype(float), (np.cumsum(seen) - 1)[whole]


def _by_count(function: Callable[[Array, Array], Array], y: Array, shape: Array) -> Array:
    """A dear function in double precision, once for each count if the rows share their shape."""
    wide, kind = np.asarray(shape, float), np.result_type(y, shape, np.float32)
    if y.ndim == 1 and wide.shape[1:] == (1,):
        distinct, which = _distinct(y)
        return np.take(function(distinct, wide).astype(kind), which, axis=1)
    if y.shape[1:] == (1,) and wide.shape[:-1] == (1,):
        distinct, which = _distinct(y[:, 0])
        return function(distinct[:, None], wide).astype(kind)[which]
    return function(y.astype(float), wide).astype(kind)

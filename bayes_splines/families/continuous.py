"""Families for measurements: the Gaussian, the Student-t and the gamma."""

import math
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Family, Parameter, Parameters, PymcCall, Tensors
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG

SIGMA = Parameter("sigma", LOG, "noise_")
# From this shape on, the gamma's terms cancel to rounding error, so Stirling's series stands in.
_LARGE_SHAPE = 1e4


class Symmetric(Family):
    """A location-scale family y = μ + σz, in which z is symmetric about zero."""

    scale = "sigma"
    censorable = True
    takes_se = True

    def survival(self, y: Array, at: Parameters) -> Array:
        """P(Y > y), which by symmetry about μ is P(Y ≤ 2μ − y)."""
        return self.cdf(2 * at["mu"] - y, at)

    def quantile_gradients(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The gradient of the quantile y = μ + σz: ∂y/∂μ = 1 and ∂y/∂ log σ = y − μ."""
        return {"mu": np.ones(1), "sigma": y - at["mu"]}


class Gaussian(Symmetric):
    """The normal distribution with mean μ and variance σ²/w, where w is the row's weight.

    log p(y) = ½ log(w/2π) − log σ − w (y − μ)²/2σ²
    """

    name = "gaussian"
    parameters = (Parameter("mu", IDENTITY), SIGMA)
    column = "weights"
    conjugate = True
    remedies = {"tails": "try family='student_t'"}

    def log_density(self, y: Array, at: Parameters) -> Array:
        log_normalizer = np.log(at.weight / math.tau) / 2 - at.linear["sigma"]
        return log_normalizer - ((y - at["mu"]) / self.sd(at)) ** 2 / 2

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The normal scores: w (y − μ)/σ² for μ, and w (y − μ)²/σ² − 1 for log σ."""
        residual = y - at["mu"]
        mu_score = residual * self.information("mu", at)
        return {"mu": mu_score, "sigma": mu_score * residual - 1}

    def information(self, name: str, at: Parameters) -> Any:
        """The normal Fisher information: w/σ² for μ, and the scalar 2 for log σ."""
        if name == "mu":
            return at.weight / at["sigma"] ** 2
        return 2.0

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.ndtr((y - at["mu"]) / self.sd(at))

    def sd(self, at: Parameters) -> Array:
        return at["sigma"] / np.sqrt(at.weight)

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.normal(at["mu"], self.sd(at))

    def in_pymc(self, at: Tensors) -> PymcCall:
        sd = at["sigma"] / at["weight"] ** 0.5 if "weight" in at else at["sigma"]
        return "Normal", {"mu": at["mu"], "sigma": sd}


class StudentT(Symmetric):
    """Student's t distribution with location μ, scale σ and ν degrees of freedom.

    log p(y) = −log B(ν/2, ½) − ½ log ν − log σ − ½ (ν + 1) log(1 + z²/ν)      z = (y − μ)/σ
    """

    name = "student_t"
    parameters = (*Gaussian.parameters, Parameter("nu", LOG, "nu_", takes_terms=False, start=5))

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The Student-t log density: a normalizer less ½ (ν + 1) log(1 + z²/ν)."""
        nu = at["nu"]
        z = (y - at["mu"]) / at["sigma"]
        log_beta = scipy.special.betaln(nu / 2, 0.5)
        log_normalizer = -log_beta - at.linear["nu"] / 2 - at.linear["sigma"]
        return log_normalizer - (nu + 1) / 2 * np.log(1 + z * z / nu)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The Student-t scores. With z = (y − μ)/σ, the kernel q = 1 + z²/ν and the digamma ψ:

        μ:      u/σ, for the influence function u = (1 + 1/ν) z/q
        log σ:  uz − 1
        log ν:  ½ [ν (ψ((ν + 1)/2) − ψ(ν/2) − log q) + uz − 1]
        """
        nu = at["nu"]
        z = (y - at["mu"]) / at["sigma"]
        kernel = 1 + z * z / nu
        influence = (1 + 1 / nu) * z / kernel
        sigma_score = influence * z - 1
        digamma_difference = scipy.special.digamma((nu + 1) / 2) - scipy.special.digamma(nu / 2)
        nu_score = (nu * (digamma_difference - np.log(kernel)) + sigma_score) / 2
        return {"mu": influence / at["sigma"], "sigma": sigma_score, "nu": nu_score}

    def information(self, name: str, at: Parameters) -> Array:
        """The Student-t Fisher information. With the trigamma function ψ′(x) = ζ(2, x):

        μ:      (ν + 1)/((ν + 3) σ²)
        log σ:  2ν/(ν + 3)
        log ν:  ν² (ψ′(ν/2) − ψ′((ν + 1)/2))/4 − ν (ν + 5)/(2 (ν + 1)(ν + 3))
        """
        nu = at["nu"]
        if name == "mu":
            return (nu + 1) / (nu + 3) / at["sigma"] ** 2
        if name == "sigma":
            return 2 * nu / (nu + 3)
        trigamma_difference = scipy.special.zeta(2, nu / 2) - scipy.special.zeta(2, (nu + 1) / 2)
        return nu**2 * trigamma_difference / 4 - nu * (nu + 5) / (2 * (nu + 1) * (nu + 3))

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """Working weights for μ: the Fisher information or, `robustly`, the EM algorithm's.

        The EM weights (ν + 1)/(νσ² + (y − μ)²) take far fewer steps to shake off an outlier.
        """
        if not robustly:
            return self.information("mu", at)
        return (at["nu"] + 1) / (at["nu"] * at["sigma"] ** 2 + (y - at["mu"]) ** 2)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.stdtr(at["nu"], (y - at["mu"]) / at["sigma"])

    def sd(self, at: Parameters) -> Array:
        """The scale σ, since the standard deviation is infinite for ν ≤ 2."""
        return at["sigma"]

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return at["mu"] + at["sigma"] * rng.standard_t(at["nu"], at["mu"].shape)

    def in_pymc(self, at: Tensors) -> PymcCall:
        return "StudentT", {"nu": at["nu"], "mu": at["mu"], "sigma": at["sigma"]}


class Gamma(Family):
    """The gamma distribution with mean μ and coefficient of variation σ. Its shape is k = 1/σ².

    log p(y) = k log k − log Γ(k) + k (log(y/μ) − y/μ) − log y
    """

    name = "gamma"
    parameters = (Parameter("mu", LOG, spread=5), SIGMA)
    support = "positive numbers"
    bounds = (0, np.inf)
    if_invalid = "Correct that row or, if zeros are real, use family='hurdle_gamma'."
    remedies = {"tails": "correct any error, or fit the response's log with family='student_t'"}
    censorable = True

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The gamma log density, arranged to keep its digits when the shape k is large.

        log p(y) = [k (log k − 1) − log Γ(k)] + k (r − expm1 r) − log y        r = log(y/μ)
        """
        shape = at["sigma"] ** -2
        exact = shape * (np.log(shape) - 1) - scipy.special.gammaln(shape)
        stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
        log_normalizer = np.where(shape < _LARGE_SHAPE, exact, stirling)

        log_y = np.log(np.maximum(y, 1e-300))
        log_ratio = log_y - at.linear["mu"]
        log_density = log_normalizer + shape * (log_ratio - np.expm1(log_ratio)) - log_y
        positive = y > 0
        if positive.all():
            return log_density
        return np.where(positive, log_density, -np.inf)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The gamma scores. With the shape k = 1/σ² and the digamma function ψ:

        log μ:  k (y/μ − 1)
        log σ:  2k [y/μ − 1 − log(y/μ) − (log k − ψ(k))]
        """
        shape = at["sigma"] ** -2
        exact = np.log(shape) - scipy.special.digamma(shape)
        stirling = (1 + 1 / (6 * shape)) / (2 * shape)
        log_minus_digamma = np.where(shape < _LARGE_SHAPE, exact, stirling)

        log_ratio = np.log(y) - at.linear["mu"]
        relative_error = np.exp(log_ratio) - 1
        return {
            "mu": shape * relative_error,
            "sigma": 2 * shape * (relative_error - log_ratio - log_minus_digamma),
        }

    def information(self, name: str, at: Parameters) -> Array:
        """The gamma Fisher information: the shape k = 1/σ² for log μ.

        For log σ it is 4k (k ψ′(k) − 1), which rises from 2 to 4 as σ grows. The cheaper
        2 + 2σ²/(3 + σ²) has the same limits, and stands in for it.
        """
        if name == "mu":
            return at["sigma"] ** -2
        return 2 + 2 * at["sigma"] ** 2 / (3 + at["sigma"] ** 2)

    def cdf(self, y: Array, at: Parameters) -> Array:
        shape = at["sigma"] ** -2
        return scipy.special.gammainc(shape, shape * np.maximum(y, 0) / at["mu"])

    def survival(self, y: Array, at: Parameters) -> Array:
        shape = at["sigma"] ** -2
        return scipy.special.gammaincc(shape, shape * np.maximum(y, 0) / at["mu"])

    def quantile_gradients(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The gradient of a gamma quantile, which is proportional to μ: ∂y/∂ log μ = y."""
        return {"mu": y}

    def sd(self, at: Parameters) -> Array:
        return at["mu"] * at["sigma"]

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.gamma(shape=at["sigma"] ** -2, scale=at["mu"] * at["sigma"] ** 2)

    def in_pymc(self, at: Tensors) -> PymcCall:
        shape = at["sigma"] ** -2
        return "Gamma", {"alpha": shape, "beta": shape / at["mu"]}

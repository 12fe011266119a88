"""Families for measurements: the Gaussian, the Student-t and the gamma."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG

SIGMA = Parameter("sigma", LOG, "noise_")


class Symmetric(Family):
    """What families with a location and a scale share."""

    scale, censorable = "sigma", True

    def survival(self, y: Array, at: Parameters) -> Array:
        return self.cdf(2 * at["mu"] - y, at)

    def drifts(self, y: Array, at: Parameters) -> dict[str, Array]:
        return {"mu": np.ones(1), "sigma": y - at["mu"]}


class Gaussian(Symmetric):
    """The variance is σ² over the row's weight."""

    name = "gaussian"
    parameters = Parameter("mu", IDENTITY), SIGMA
    column, conjugate = "weights", True
    remedies = {"tails": "try family='student_t'"}

    def log_density(self, y: Array, at: Parameters) -> Array:
        constant = np.log(at.weight / math.tau) / 2 - at.linear["sigma"]
        return constant - ((y - at["mu"]) / self.sd(at)) ** 2 / 2

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        residual = y - at["mu"]
        pull = residual * self.information("mu", at)
        return {"mu": pull, "sigma": pull * residual - 1}

    def information(self, name: str, at: Parameters) -> Any:
        return at.weight / at["sigma"] ** 2 if name == "mu" else 2.0

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.ndtr((y - at["mu"]) / self.sd(at))

    def sd(self, at: Parameters) -> Array:
        return at["sigma"] / np.sqrt(at.weight)

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.normal(at["mu"], self.sd(at))

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        sigma = at["sigma"] / at["weight"] ** 0.5 if "weight" in at else at["sigma"]
        return "Normal", {"mu": at["mu"], "sigma": sigma}


class StudentT(Symmetric):
    """σ is the scale, and ν the degrees of freedom."""

    name = "student_t"
    parameters = *Gaussian.parameters, Parameter("nu", LOG, "nu_", takes_terms=False, start=5)

    def log_density(self, y: Array, at: Parameters) -> Array:
        nu, z = at["nu"], (y - at["mu"]) / at["sigma"]
        constant = -scipy.special.betaln(nu / 2, 0.5) - at.linear["nu"] / 2 - at.linear["sigma"]
        return constant - (nu + 1) / 2 * np.log(1 + z * z / nu)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        nu, z = at["nu"], (y - at["mu"]) / at["sigma"]
        widening = 1 + z * z / nu
        pull = (1 + 1 / nu) * z / widening
        of_sigma = pull * z - 1
        gap = scipy.special.digamma((nu + 1) / 2) - scipy.special.digamma(nu / 2)
        of_nu = (nu * (gap - np.log(widening)) + of_sigma) / 2
        return {"mu": pull / at["sigma"], "sigma": of_sigma, "nu": of_nu}

    def information(self, name: str, at: Parameters) -> Array:
        nu = at["nu"]
        if name == "mu":
            return (nu + 1) / (nu + 3) / at["sigma"] ** 2
        if name == "sigma":
            return 2 * nu / (nu + 3)
        gap = scipy.special.zeta(2, nu / 2) - scipy.special.zeta(2, (nu + 1) / 2)
        return nu**2 * gap / 4 - nu * (nu + 5) / (2 * (nu + 1) * (nu + 3))

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """The EM algorithm's take far fewer steps to shake off an outlier."""
        if not robustly:
            return self.information("mu", at)
        return (at["nu"] + 1) / (at["nu"] * at["sigma"] ** 2 + (y - at["mu"]) ** 2)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.stdtr(at["nu"], (y - at["mu"]) / at["sigma"])

    def sd(self, at: Parameters) -> Array:
        return at["sigma"]

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return at["mu"] + at["sigma"] * rng.standard_t(at["nu"], at["mu"].shape)

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return "StudentT", {name: at[name] for name in ("nu", "mu", "sigma")}


class Gamma(Family):
    """σ is the coefficient of variation, so the shape is 1/σ²."""

    name = "gamma"
    parameters = Parameter("mu", LOG, spread=5), SIGMA
    support, bounds = "positive numbers", (0, np.inf)
    if_invalid = "Correct that row or, if zeros are real, use family='hurdle_gamma'."
    remedies = {"tails": "correct any error, or fit the response's log with family='student_t'"}
    censorable = True

    def log_density(self, y: Array, at: Parameters) -> Array:
        shape, log_y = at["sigma"] ** -2, np.log(np.maximum(y, 1e-300))
        # The terms of a large shape cancel to rounding error, so Stirling's series stands in.
        constant = np.where(
            shape < 1e4,
            shape * (np.log(shape) - 1) - scipy.special.gammaln(shape),
            np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape),
        )
        residual = log_y - at.linear["mu"]
        density = constant + shape * (residual - np.expm1(residual)) - log_y
        return density if (y > 0).all() else np.where(y > 0, density, -np.inf)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        shape, residual = at["sigma"] ** -2, np.log(y) - at.linear["mu"]
        excess = np.exp(residual) - 1
        # log(shape) − ψ(shape) cancels too, and is the derivative of the same series.
        gap = np.where(
            shape < 1e4,
            np.log(shape) - scipy.special.digamma(shape),
            (1 + 1 / (6 * shape)) / (2 * shape),
        )
        return {"mu": shape * excess, "sigma": 2 * shape * (excess - residual - gap)}

    def information(self, name: str, at: Parameters) -> Any:
        return (
            at["sigma"] ** -2 if name == "mu" else 2 + 2 * at["sigma"] ** 2 / (3 + at["sigma"] ** 2)
        )

    def cdf(self, y: Array, at: Parameters) -> Array:
        shape = at["sigma"] ** -2
        return scipy.special.gammainc(shape, shape * np.maximum(y, 0) / at["mu"])

    def survival(self, y: Array, at: Parameters) -> Array:
        shape = at["sigma"] ** -2
        return scipy.special.gammaincc(shape, shape * np.maximum(y, 0) / at["mu"])

    def drifts(self, y: Array, at: Parameters) -> dict[str, Array]:
        return {"mu": y}

    def sd(self, at: Parameters) -> Array:
        return at["mu"] * at["sigma"]

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return rng.gamma(at["sigma"] ** -2, at["mu"] * at["sigma"] ** 2)

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return "Gamma", {"alpha": at["sigma"] ** -2, "beta": at["sigma"] ** -2 / at["mu"]}

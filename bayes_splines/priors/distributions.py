"""A few distributions, under PyMC's names and with PyMC's parameters."""

from dataclasses import dataclass
from functools import lru_cache
from math import lgamma
from typing import Any

import numpy as np
import scipy

from bayes_splines.errors import require_choice, require_finite, require_positive
from bayes_splines.support.arrays import Array

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
# For t = log v: the log density of t, its slope, and the quantile function of v.
_FORMULAS: dict[str, Any] = {
    "Exponential": lambda lam: _FORMULAS["Gamma"](1, lam),
    "Gamma": lambda alpha, beta: (
        lambda t: alpha * (t + np.log(beta)) - beta * np.exp(t) - lgamma(alpha),
        lambda t: alpha - beta * np.exp(t),
        lambda p: scipy.special.gammaincinv(alpha, p) / beta,
    ),
    "HalfCauchy": lambda beta: (
        lambda t: np.log(2 / np.pi) - np.logaddexp(t - np.log(beta), np.log(beta) - t),
        lambda t: -np.tanh(t - np.log(beta)),
        lambda p: beta * np.tan(np.pi * p / 2),
    ),
    "HalfNormal": lambda sigma: (
        lambda t: t + np.log(2 / sigma) - (np.exp(t) / sigma) ** 2 / 2 - _LOG_ROOT_TWO_PI,
        lambda t: 1 - (np.exp(t) / sigma) ** 2,
        lambda p: sigma * scipy.special.ndtri((1 + p) / 2),
    ),
    "LogNormal": lambda mu, sigma: (
        lambda t: -(((t - mu) / sigma) ** 2) / 2 - np.log(sigma) - _LOG_ROOT_TWO_PI,
        lambda t: (mu - t) / sigma**2,
        lambda p: np.exp(mu + sigma * scipy.special.ndtri(p)),
    ),
    # It is on t itself, for a parameter that has another link.
    "Normal": lambda mu, sigma: _FORMULAS["LogNormal"](mu, sigma),
}


@lru_cache
def _formulas(name: str, *parameters: tuple[str, float]) -> Any:
    return _FORMULAS[name](**dict(parameters))


@dataclass(frozen=True)
class Prior:
    """A distribution, under PyMC's name for it and with PyMC's parameters."""

    name: str
    parameters: dict[str, float]

    def __post_init__(self) -> None:
        require_choice("prior", self.name, _FORMULAS)
        for keyword, value in self.parameters.items():
            require = require_finite if keyword == "mu" else require_positive
            require(f"{self.name}'s {keyword}", value)

    @property
    def _formulas(self) -> Any:
        return _formulas(self.name, *self.parameters.items())

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters.values()))})"

    def log_density_of_log(self, log_value: Array | float) -> Array:
        """The log density of a positive parameter's logarithm."""
        return self._formulas[0](np.minimum(log_value, 300))

    def score_of_log(self, log_value: Array | float) -> Array:
        """The derivative of that."""
        return self._formulas[1](np.minimum(log_value, 300))

    def quantile(self, probability: Array | float) -> Array:
        return self._formulas[2](probability)


def Exponential(lam: float) -> Prior:
    """The exponential distribution with rate `lam`."""
    return Prior("Exponential", {"lam": lam})


def Gamma(alpha: float, beta: float) -> Prior:
    """The gamma distribution with shape `alpha` and rate `beta`."""
    return Prior("Gamma", {"alpha": alpha, "beta": beta})


def HalfCauchy(beta: float) -> Prior:
    """The half-Cauchy distribution with median `beta`."""
    return Prior("HalfCauchy", {"beta": beta})


def HalfNormal(sigma: float) -> Prior:
    """The half-normal distribution with scale `sigma`."""
    return Prior("HalfNormal", {"sigma": sigma})


def LogNormal(mu: float, sigma: float) -> Prior:
    """The distribution whose logarithm is Normal(`mu`, `sigma`)."""
    return Prior("LogNormal", {"mu": mu, "sigma": sigma})


def Normal(mu: float, sigma: float) -> Prior:
    """The normal distribution, for coefficients."""
    return Prior("Normal", {"mu": mu, "sigma": sigma})

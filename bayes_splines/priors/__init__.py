"""Priors: a few distributions, and the record that says which parameter has which."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import scipy

from bayes_splines.errors import InputError, require_choice, require_finite, require_positive
from bayes_splines.support.arrays import Array

__all__ = ["Exponential", "Gamma", "HalfCauchy", "HalfNormal", "LogNormal", "Normal", "Priors"]

# PyMC's name and keywords, to SciPy's.
_IN_SCIPY = {
    "Exponential": lambda lam: ("expon", {"scale": 1 / lam}),
    "Gamma": lambda alpha, beta: ("gamma", {"a": alpha, "scale": 1 / beta}),
    "HalfCauchy": lambda beta: ("halfcauchy", {"scale": beta}),
    "HalfNormal": lambda sigma: ("halfnorm", {"scale": sigma}),
    "LogNormal": lambda mu, sigma: ("lognorm", {"s": sigma, "scale": np.exp(mu)}),
    "Normal": lambda mu, sigma: ("norm", {"loc": mu, "scale": sigma}),
}


@dataclass(frozen=True)
class Prior:
    """A distribution, under PyMC's name for it and with PyMC's parameters."""

    name: str
    parameters: dict[str, float]

    def __post_init__(self) -> None:
        require_choice("prior", self.name, _IN_SCIPY)
        for keyword, value in self.parameters.items():
            require = require_finite if keyword == "mu" else require_positive
            require(f"{self.name}'s {keyword}", value)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters.values()))})"

    def log_density_of_log(self, log_value: Array) -> Array:
        """The log density of the parameter's logarithm."""
        with np.errstate(over="ignore", divide="ignore"):
            return self._call("logpdf", np.exp(log_value)) + log_value

    def quantile(self, probability: Array) -> Array:
        return self._call("ppf", probability)

    def _call(self, method: str, values: Array) -> Array:
        name, keywords = _IN_SCIPY[self.name](**self.parameters)  # type: ignore[operator]
        return getattr(getattr(scipy.stats, name), method)(values, **keywords)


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


@dataclass(frozen=True)
class Priors:
    """The priors of a fit. The defaults mean the same in any units of x and y.

    Attributes
    ----------
    ratio
        On τ/σ = 1/√λ for each smooth of the mean, where τ is the root mean square of the curve's
        departure from a straight line. For families with a log or logit link it is on τ itself.
    tau
        On τ in the units of the link, in place of `ratio`.
    sigma
        On σ, or on its geometric mean when it varies. By default p(σ) ∝ 1/σ, except for the
        negative binomial, which has HalfNormal(1).
    noise_tau
        On τ for each smooth of log σ.
    nu
        On the degrees of freedom of the Student-t family.
    coefficients
        Normal priors on unpenalized coefficients of the mean, in the user's units, by the names
        that `summary()` shows.

    A `ratio` of any kind keeps the exact sampler. The others need NUTS.

    Examples
    --------
    >>> tight = bs.Priors(ratio=bs.priors.HalfNormal(0.05))
    >>> data = bs.datasets.motorcycle()
    >>> bs.fit("accel ~ s(times)", data, priors=tight).edf < 8
    True
    """

    ratio: Prior = field(default_factory=lambda: HalfCauchy(1.0))
    tau: Prior | None = None
    sigma: Prior | None = None
    noise_tau: Prior = field(default_factory=lambda: HalfCauchy(1.0))
    nu: Prior = field(default_factory=lambda: Gamma(2.0, 0.1))
    coefficients: dict[str, Prior] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("ratio", "tau", "sigma", "noise_tau", "nu"):
            prior = getattr(self, name)
            if prior is None and name in ("tau", "sigma"):
                continue
            if not isinstance(prior, Prior) or prior.name == "Normal":
                raise InputError(
                    f"The prior on {name} must be a positive distribution from bs.priors, such as "
                    f"bs.priors.HalfNormal(1), not {prior!r}."
                )
        for name, prior in self.coefficients.items():
            if not isinstance(prior, Prior) or prior.name != "Normal":
                raise InputError(f"The prior on {name!r} must be a bs.priors.Normal.")

    @classmethod
    def of(cls, priors: "Priors | Mapping[str, Any] | None") -> "Priors":
        """The record itself, from a mapping of its fields or from nothing."""
        if isinstance(priors, Priors):
            return priors
        if not isinstance(priors, Mapping | None):
            raise InputError(f"priors must be a bs.Priors or a dict of its fields, not {priors!r}.")
        for name in priors or {}:
            require_choice("prior", name, [each.name for each in fields(cls)])
        return cls(**(priors or {}))

    @classmethod
    def given_in(cls, priors: "Priors | Mapping[str, Any] | None") -> list[str]:
        """The fields that the user has set."""
        if isinstance(priors, Priors):
            return [name for name, prior in vars(priors).items() if prior != getattr(cls(), name)]
        return [name for name, prior in (priors or {}).items() if prior]

    @property
    def conjugate(self) -> bool:
        """Whether the coefficients and σ can be integrated out in closed form."""
        return self.tau is None and self.sigma is None and not self.coefficients

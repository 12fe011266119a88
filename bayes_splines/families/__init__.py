"""Response distributions. A family is a value: a link, and a few formulas in μ and σ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.errors import InputError, unknown
from bayes_splines.priors import HalfNormal, Prior
from bayes_splines.support.arrays import Array

# Beyond this, rounding in y log μ swamps the differences between log probabilities.
LARGEST_COUNT = 1e12


class Parameters(NamedTuple):
    """What fixes the distribution of an observation, as arrays or as PyMC's tensors.

    `mu` is the mean for one trial or one unit of exposure, and `size` the number of them.
    """

    mu: Any
    sigma: Any = 1.0
    size: Any = 1.0
    nu: Any = None

    @property
    def mean(self) -> Any:
        return self.mu * self.size


@dataclass(frozen=True)
class Link:
    """A link function, its inverse, and the inverse's first two derivatives in terms of μ."""

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    bend: Callable[[Any], Any]

    def __reduce__(self) -> str:
        return self.name.upper()


IDENTITY = Link("identity", lambda mu: mu, lambda eta: eta, np.ones_like, np.zeros_like)
# The bounds keep a mean finite and off zero, where data such as all-zero counts leave it free.
LOG = Link("log", np.log, lambda eta: np.exp(np.clip(eta, -250, 250)), lambda mu: mu, lambda mu: mu)
LOGIT = Link(
    "logit",
    lambda mu: scipy.special.logit(mu),
    lambda eta: scipy.special.expit(np.clip(eta, -250, 36)),
    lambda mu: mu * (1 - mu),
    lambda mu: mu * (1 - mu) * (1 - 2 * mu),
)


@dataclass(frozen=True)
class Family:
    """A response distribution.

    Attributes
    ----------
    in_scipy, in_pymc
        The distribution's name in each library, and its keywords there.
    spread
        Its standard deviation, or for the Student-t its scale.
    valid, support
        Which responses it can produce, given the size, and the same in words.
    sigma_information
        Fisher's information for log σ in one observation. None if there is no σ.
    size_keyword
        The keyword of `fit` that names its size column.
    """

    name: str
    link: Link
    in_scipy: Callable[[Parameters], tuple[str, dict[str, Any]]]
    in_pymc: Callable[[Parameters], tuple[str, dict[str, Any]]]
    spread: Callable[[Parameters], Any]
    valid: Callable[[Array, Array], Array] = lambda y, size: np.isfinite(y)
    support: str = "finite numbers"
    discrete: bool = False
    sigma_information: Callable[[Parameters], Any] | None = None
    sigma_prior: Prior | None = None
    size_keyword: str | None = None
    has_nu: bool = False

    @property
    def has_sigma(self) -> bool:
        return self.sigma_information is not None

    def log_density(self, y: Array, parameters: Parameters) -> Array:
        """The log density at y, or for counts the log probability."""
        return self._call("logpmf" if self.discrete else "logpdf", parameters, y)

    def cdf(self, y: Array, parameters: Parameters) -> Array:
        return self._call("cdf", parameters, y)

    def draw(self, parameters: Parameters, rng: np.random.Generator) -> Array:
        shape = np.broadcast_shapes(*(np.shape(each) for each in parameters))
        return self._call("rvs", parameters, size=shape, random_state=rng)

    def check(self, name: str, y: Array, size: Array, labels: Any) -> None:
        """Refuse responses that this family cannot produce."""
        invalid = ~self.valid(y, size)
        if invalid.any():
            row = invalid.argmax()
            raise InputError(
                f"Column {name!r} is {y[row]:g} in row {labels[row]}, but the {self.name} family "
                f"needs {self.support}. Correct that row, or choose another family."
            )

    def _call(self, method: str, parameters: Parameters, *values: Array, **options: Any) -> Array:
        name, keywords = self.in_scipy(parameters)
        with np.errstate(over="ignore"):
            return getattr(getattr(scipy.stats, name), method)(*values, **keywords, **options)


def _counts(y: Array, size: Array) -> Array:
    return (y >= 0) & (y <= LARGEST_COUNT) & (y % 1 == 0) & (size > 0)


def _extra_variance(p: Parameters) -> Any:
    return p.sigma**2 * p.mean


def _nbinom(p: Parameters) -> tuple[str, dict[str, Any]]:
    # Below this σ it is the Poisson to many digits, while SciPy's terms cancel.
    p = p._replace(sigma=np.maximum(p.sigma, 3e-5))
    return "nbinom", {"n": p.sigma**-2, "p": 1 / (1 + _extra_variance(p))}


GAUSSIAN = Family(
    "gaussian",
    IDENTITY,
    lambda p: ("norm", {"loc": p.mu, "scale": p.sigma}),
    lambda p: ("Normal", {"mu": p.mu, "sigma": p.sigma}),
    lambda p: p.sigma,
    sigma_information=lambda p: 2.0,
)
STUDENT_T = Family(
    "student_t",
    IDENTITY,
    lambda p: ("t", {"df": p.nu, "loc": p.mu, "scale": p.sigma}),
    lambda p: ("StudentT", {"nu": p.nu, "mu": p.mu, "sigma": p.sigma}),
    lambda p: p.sigma,
    sigma_information=lambda p: 2 * p.nu / (p.nu + 3),
    has_nu=True,
)
POISSON = Family(
    "poisson",
    LOG,
    lambda p: ("poisson", {"mu": p.mean}),
    lambda p: ("Poisson", {"mu": p.mean}),
    lambda p: np.sqrt(p.mean),
    _counts,
    "whole counts from 0 to 10¹², with a positive exposure",
    discrete=True,
    size_keyword="exposure",
)
# The variance is μ + σ²μ², so σ = 0 is the Poisson.
NEGATIVE_BINOMIAL = Family(
    "negative_binomial",
    LOG,
    _nbinom,
    lambda p: ("NegativeBinomial", {"mu": p.mean, "alpha": p.sigma**-2}),
    lambda p: np.sqrt(p.mean * (1 + _extra_variance(p))),
    _counts,
    POISSON.support,
    discrete=True,
    sigma_information=lambda p: 2 * (_extra_variance(p) / (1 + _extra_variance(p))) ** 2,
    sigma_prior=HalfNormal(1.0),
    size_keyword="exposure",
)
BINOMIAL = Family(
    "binomial",
    LOGIT,
    lambda p: ("binom", {"n": np.asarray(p.size).astype(int), "p": p.mu}),
    lambda p: ("Binomial", {"n": p.size, "p": p.mu}),
    lambda p: np.sqrt(p.mean * (1 - p.mu)),
    lambda y, size: _counts(y, size) & (y <= size) & (size % 1 == 0) & (size <= LARGEST_COUNT),
    "0 or 1, or with trials= a whole number of successes out of a positive whole number of trials",
    discrete=True,
    size_keyword="trials",
)
# σ is the coefficient of variation, so the shape is 1/σ².
GAMMA = Family(
    "gamma",
    LOG,
    lambda p: ("gamma", {"a": p.sigma**-2, "scale": p.mu * p.sigma**2}),
    lambda p: ("Gamma", {"alpha": p.sigma**-2, "beta": p.sigma**-2 / p.mu}),
    lambda p: p.mu * p.sigma,
    lambda y, size: y > 0,
    "positive numbers",
    sigma_information=lambda p: 2.0,
)

FAMILIES = {
    family.name: family
    for family in (GAUSSIAN, STUDENT_T, POISSON, NEGATIVE_BINOMIAL, BINOMIAL, GAMMA)
}


def family_named(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name]

"""Simulated responses of every family, and correlated noise, written apart from the package."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

# For each family, a typical linear predictor and σ.
TYPICAL = {
    "gaussian": (0, 0.4),
    "student_t": (0, 0.3),
    "shash": (0, 0.4),
    "gamma": (1, 0.4),
    "hurdle_gamma": (1, 0.4),
    "beta": (0, 0.25),
    "poisson": (1, None),
    "negative_binomial": (1.5, 0.4),
    "zero_inflated_poisson": (1.5, None),
    "zero_inflated_negative_binomial": (1.5, 0.4),
    "binomial": (0, None),
    "ordinal": (0, None),
}
WITH_ZEROS = ("hurdle_gamma", "zero_inflated_poisson", "zero_inflated_negative_binomial")
CUTS = (-1.2, 0, 1.2)


def response(family: str, eta: np.ndarray, rng, sigma=None, zero=0.25, size=1) -> np.ndarray:
    """One response for each value of the linear predictor.

    `sigma` is the family's σ, by default a typical one. `zero` is the chance of an extra zero, in
    the families that have them. `size` is a count's exposure, or a binomial's number of trials.
    """
    sigma = TYPICAL[family][1] if sigma is None else sigma
    rows = len(eta)
    match family:
        case "gaussian":
            y = rng.normal(eta, sigma)
        case "student_t":
            y = eta + sigma * rng.standard_t(4, rows)
        case "shash":
            y = eta + sigma * (np.sinh(np.arcsinh(rng.normal(size=rows)) + 0.4) - np.sinh(0.4))
        case "gamma" | "hurdle_gamma":
            y = rng.gamma(sigma**-2, np.exp(eta) * sigma**2)
        case "beta":
            y = rng.beta(expit(eta) / sigma**2, expit(-eta) / sigma**2).clip(1e-6, 1 - 1e-6)
        case "poisson" | "zero_inflated_poisson":
            y = rng.poisson(size * np.exp(eta))
        case "negative_binomial" | "zero_inflated_negative_binomial":
            y = rng.poisson(rng.gamma(sigma**-2, size * np.exp(eta) * sigma**2))
        case "binomial":
            y = rng.binomial(size, expit(eta))
        case "ordinal":
            y = 1 + np.digitize(rng.logistic(eta), CUTS)
    return y * (rng.uniform(size=rows) > zero) if family in WITH_ZEROS else y


def ar1(rng, shape: int | tuple[int, ...], rho: float) -> np.ndarray:
    """Stationary AR(1) series of unit variance, along the last axis."""
    innovations = rng.normal(size=shape)
    innovations[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], innovations)

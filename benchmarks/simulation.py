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
    "tweedie": (1, 1.2),
    "beta": (0, 0.25),
    "poisson": (1, None),
    "negative_binomial": (1.5, 0.4),
    "zero_inflated_poisson": (1.5, None),
    "zero_inflated_negative_binomial": (1.5, 0.4),
    "binomial": (0, None),
    "ordinal": (0, None),
}
WITH_ZEROS = ("hurdle_gamma", "zero_inflated_poisson", "zero_inflated_negative_binomial")
POWER = 1.4
CUTS = (-1.2, 0, 1.2)
LEVELS = ("north", "east", "south")


def response(family: str, eta: np.ndarray, rng, sigma=None, zero=0.25, size=1) -> np.ndarray:
    """One response for each value of the linear predictor.

    `sigma` is the family's σ, by default a typical one. `zero` is the chance of an extra zero, in
    the families that have them. `size` is a count's exposure, or a binomial's number of trials.
    """
    if sigma is None and family in TYPICAL:
        sigma = TYPICAL[family][1]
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
        case "tweedie":
            # The variance is σ² × size × exp(η)^POWER.
            rate = size * np.exp(eta * (2 - POWER)) / (sigma**2 * (2 - POWER))
            amount = sigma**2 * (POWER - 1) * np.exp(eta * (POWER - 1))
            y = rng.gamma(rng.poisson(rate) * (2 - POWER) / (POWER - 1), amount)
        case "categorical":
            noise = rng.gumbel(size=(rows, len(LEVELS)))
            y = np.array(LEVELS)[(level_log_odds(eta) + noise).argmax(axis=1)]
    return y * (rng.uniform(size=rows) > zero) if family in WITH_ZEROS else y


def level_log_odds(eta: np.ndarray) -> np.ndarray:
    """A categorical response's log odds, with a column for each level. Each has its own curve."""
    return np.column_stack([eta, 0.5 - 0.5 * eta, 0.5 * eta**2 - 0.5])


def ar1(rng, shape: int | tuple[int, ...], rho: float) -> np.ndarray:
    """Stationary AR(1) series of unit variance, along the last axis."""
    innovations = rng.normal(size=shape)
    innovations[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], innovations)

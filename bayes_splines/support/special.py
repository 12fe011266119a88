"""log Γ and the digamma function of large arrays, by Stirling's series, for the beta family.

The beta's shapes differ from row to row, so a sampler spends much of its time in these functions.
With SciPy's, a default beta fit of 3,000 rows takes about 40% longer.

Each function moves its argument up to z = x + 6, where the series is good to about 1e-11, and
steps back by Γ(x + 1) = x Γ(x). The six factors of that recurrence pair up around p = x(x + 5):

    Γ(x + 6)/Γ(x) = x (x + 1) ... (x + 5) = p (p + 4) (p + 6)
"""

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

# For an array smaller than this, SciPy's one call is quicker than the series' many.
_SMALLEST_ARRAY = 2000
# Not far above this, the product of six factors overflows in single precision.
_LARGEST_ARGUMENT = 1e5
_LOG_ROOT_TWO_PI = 0.9189385332046727


def log_gamma(x: Array) -> Array:
    """log Γ(x) for positive x, by Stirling's series at z = x + 6.

    log Γ(z) ≈ (z − ½) log z − z + ½ log 2π + 1/12z − 1/360z³ + 1/1260z⁵ − 1/1680z⁷ + 1/1188z⁹
    """
    if np.size(x) < _SMALLEST_ARRAY or np.max(x) > _LARGEST_ARGUMENT:
        return scipy.special.gammaln(x)
    z = x + 6
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / z
    log_gamma_z = (z - 0.5) * np.log(z) - z + _LOG_ROOT_TWO_PI + series
    # Γ(z)/Γ(x) = p (p + 4) (p + 6)
    p = x * (x + 5)
    return log_gamma_z - np.log(p * (p + 4) * (p + 6))


def digamma(x: Array) -> Array:
    """ψ(x) = d log Γ(x)/dx for positive x, by the derivative of Stirling's series at z = x + 6.

    ψ(z) ≈ log z − 1/2z − 1/12z² + 1/120z⁴ − 1/252z⁶ + 1/240z⁸ − 1/132z¹⁰
    """
    if np.size(x) < _SMALLEST_ARRAY:
        return scipy.special.digamma(x)
    z = x + 6
    # The series is written in powers of h = 1/2z.
    h = 0.5 / z
    r = h * h
    series = h + r * (1 / 3 - r * (2 / 15 - r * (16 / 63 - r * (16 / 15 - r * (256 / 33)))))
    digamma_z = np.log(z) - series
    # ψ(z) − ψ(x) is the derivative of log(p (p + 4) (p + 6)).
    p = x * (x + 5)
    return digamma_z - (2 * x + 5) * (1 / p + 1 / (p + 4) + 1 / (p + 6))


def softplus(x: Array) -> Array:
    """log(1 + exp x), without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

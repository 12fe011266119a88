"""Gamma functions of large arrays, by Stirling's series: several times quicker than SciPy's.

Each moves its argument up by six, where the series is good to about 1e-11.
"""

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

_LARGE = 2000


def log_gamma(x: Array) -> Array:
    if np.size(x) < _LARGE or np.max(x) > 1e5:
        return scipy.special.gammaln(x)
    z, pair = x + 6, x * (x + 5)
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / z
    return (
        (z - 0.5) * np.log(z)
        - z
        + 0.9189385332046727
        + series
        - np.log(pair * (pair + 4) * (pair + 6))
    )


def digamma(x: Array) -> Array:
    if np.size(x) < _LARGE:
        return scipy.special.digamma(x)
    z, pair = x + 6, x * (x + 5)
    half = 0.5 / z
    r = half * half
    series = half + r * (1 / 3 - r * (2 / 15 - r * (16 / 63 - r * (16 / 15 - r * (256 / 33)))))
    return np.log(z) - series - (2 * x + 5) * (1 / pair + 1 / (pair + 4) + 1 / (pair + 6))

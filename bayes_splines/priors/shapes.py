"""What bends a term away from a linear function of Gaussian coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Rectifier:
    """Makes a spline monotone: its coefficients become those with slopes softplus(slopes @ θ).

    Slopes well above 1 pass unchanged, so where the data clearly rise this is the ordinary
    smooth, with the same prior.
    """

    columns: slice
    slopes: Array

    @cached_property
    def from_slopes(self) -> Array:
        return np.linalg.inv(self.slopes)

    def apply(self, latent: Array) -> Array:
        raw = latent @ self.slopes.T
        return (np.maximum(raw, 0) + np.log1p(np.exp(-np.abs(raw)))) @ self.from_slopes.T

    def invert(self, theta: Array) -> Array:
        slopes = np.maximum(theta @ self.slopes.T, 1e-12)
        return (slopes + np.log(-np.expm1(-slopes))) @ self.from_slopes.T

    def jacobian(self, latent: Array) -> Array:
        return self.from_slopes * scipy.special.expit(self.slopes @ latent) @ self.slopes


@dataclass(frozen=True, eq=False)
class BrokenStick:
    """`count` hinges in x, which is scaled here as (x − lower)/width to run from 0 to 1."""

    x: Array
    count: int
    lower: float
    width: float

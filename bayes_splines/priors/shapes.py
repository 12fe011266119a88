"""What bends a term away from a linear function of Gaussian coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

# The prior sd of a monotone spline's average latent slope, in standard deviations of the response
# over the range of x.
SLOPE_SCALE = 3.0
# That of a convex spline's average latent curvature, which is about its log. Three in ten curves
# then bend by less than a fiftieth of the response's sd, so a straight truth is within reach.
CURVATURE_SCALE = 6.0


@dataclass(frozen=True, eq=False)
class Rectifier:
    """Gives a spline a shape, by passing its slopes through softplus(x) = log(1 + exp x).

        θ = S⁻¹ softplus(Sz)

    Here z has the Gaussian prior, and θ is the spline's coefficients. Slopes well above 1 pass
    unchanged, so where the data clearly rise this is the ordinary smooth, with the same prior.
    A convex or concave spline has one slope among them, and the rest are its curvatures.

    Attributes
    ----------
    columns
        The positions of the spline's coefficients.
    slopes
        S, the square matrix that takes coefficients to slopes.
    bounded
        The mask of the slopes that must be positive. Any other passes unchanged.
    prior_root
        Rows L that give the unpenalized part of z the prior Lz ~ Normal(0, I). Under a flat prior,
        flat data would let a latent slope run off to −∞.
    """

    columns: slice
    slopes: Array
    bounded: Array
    prior_root: Array

    @cached_property
    def from_slopes(self) -> Array:
        """S⁻¹, the matrix that takes slopes to coefficients."""
        return np.linalg.inv(self.slopes)

    def apply(self, latent: Array) -> Array:
        """The shaped coefficients θ = S⁻¹ softplus(Sz), for z along the last axis."""
        free_slopes = latent @ self.slopes.T
        positive_slopes = np.maximum(free_slopes, 0) + np.log1p(np.exp(-np.abs(free_slopes)))
        return np.where(self.bounded, positive_slopes, free_slopes) @ self.from_slopes.T

    def invert(self, theta: Array) -> Array:
        """The latent z that gives shaped coefficients θ, for θ along the last axis."""
        slopes = theta @ self.slopes.T
        # Rounding can leave a flat stretch with a slope of zero or less, which has no inverse.
        positive_slopes = np.maximum(slopes, 1e-12)
        # softplus⁻¹(s) = s + log(1 − exp(−s))
        free_slopes = positive_slopes + np.log(-np.expm1(-positive_slopes))
        return np.where(self.bounded, free_slopes, slopes) @ self.from_slopes.T

    def derivatives(self, latent: Array) -> Array:
        """The derivative of softplus at each slope Sz, for z along the last axis.

        It is the logistic function, or 1 for a slope that is not bounded.
        """
        return np.where(self.bounded, scipy.special.expit(latent @ self.slopes.T), 1)

    def jacobian(self, latent: Array) -> Array:
        """∂θ/∂z = S⁻¹ diag(logistic(Sz)) S, for θ = S⁻¹ softplus(Sz) at one vector z."""
        return (self.from_slopes * self.derivatives(latent)) @ self.slopes


@dataclass(frozen=True, eq=False)
class BrokenStick:
    """A line with `count` hinges (x − break)₊, whose breaks are unknown.

    `x` holds each row's value as (x − lower)/width, so that it runs from 0 to 1.
    """

    x: Array
    count: int
    lower: float
    width: float

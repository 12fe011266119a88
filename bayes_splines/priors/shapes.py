"""What bends a term away from a linear function of Gaussian coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from bayes_splines.support.arrays import Array
from bayes_splines.support.special import softplus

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

    For a convex or concave spline, all but the first of the "slopes" are its curvatures c. The
    first is its average slope, which must exceed m = `floor` · c if the curve may not turn back.
    That one becomes m + softplus(slope − m), so it too is unchanged where the data are clear.

    Attributes
    ----------
    columns
        The positions of the spline's coefficients.
    slopes
        S, the square matrix that takes coefficients to slopes.
    floor
        The least first slope for a unit of each other, or None if the first may be anything.
    prior_root
        Rows L that give the unpenalized part of z the prior Lz ~ Normal(0, I). Under a flat prior,
        flat data would let a latent slope run off to −∞.
    """

    columns: slice
    slopes: Array
    floor: Array | None
    prior_root: Array

    @cached_property
    def from_slopes(self) -> Array:
        """S⁻¹, the matrix that takes slopes to coefficients."""
        return np.linalg.inv(self.slopes)

    def apply(self, latent: Array) -> Array:
        """The shaped coefficients θ, for z along the last axis."""
        return self.shaped(latent, softplus, np.concatenate)

    def shaped(
        self,
        latent: Any,
        positive: Callable[..., Any],
        concatenate: Callable[..., Any],
        numbers: Callable[[Array], Any] = np.asarray,
    ) -> Any:
        """The shaped coefficients θ of an array or a tensor z.

        `positive` and `concatenate` are the softplus and the joining function of its library.
        `numbers` converts a constant for that library.
        """
        slopes = latent @ numbers(self.slopes.T)
        first = slopes[..., :1]
        others = positive(slopes[..., 1:])
        if self.floor is not None:
            least = others @ numbers(self.floor[:, None])
            first = least + positive(first - least)
        return concatenate([first, others], axis=-1) @ numbers(self.from_slopes.T)

    def invert(self, theta: Array) -> Array:
        """The latent z that gives shaped coefficients θ, for θ along the last axis."""
        slopes = theta @ self.slopes.T
        latent_slopes = _inverse_softplus(slopes)
        if self.floor is None:
            latent_slopes[..., 0] = slopes[..., 0]
        else:
            least = slopes[..., 1:] @ self.floor
            latent_slopes[..., 0] = least + _inverse_softplus(slopes[..., 0] - least)
        return latent_slopes @ self.from_slopes.T

    def backward(self, latent: Array, gradient: Array) -> Array:
        """Turn a gradient along θ into one along z. Both lie along the last axis."""
        derivatives, slopes_gradient = self._through_softplus(latent, gradient)
        return slopes_gradient * derivatives @ self.slopes

    def jacobian(self, latent: Array) -> Array:
        """The matrix ∂θ/∂z at one vector z."""
        return self.backward(latent, np.eye(len(latent)))

    def bending(self, latent: Array, gradient: Array) -> Array:
        """Rows R for which RᵀR is the positive part of Σⱼ gⱼ ∂²θⱼ/∂z², at one z and `gradient` g.

        Each softplus adds its own gradient × softplus″ × the square of its argument's Jacobian. Its
        derivative is the logistic function p, and so softplus″ is p(1 − p).
        """
        derivatives, slopes_gradient = self._through_softplus(latent, gradient)
        arguments = self.slopes.copy()
        if self.floor is not None:
            arguments[0] -= self.floor * derivatives[1:] @ self.slopes[1:]
        curvature = slopes_gradient * derivatives * (1 - derivatives)
        return np.sqrt(np.maximum(curvature, 0))[:, None] * arguments

    def _through_softplus(self, latent: Array, gradient: Array) -> tuple[Array, Array]:
        """The derivative of each slope's softplus, and the gradient along its result.

        Forward, first = m + softplus(slope − m) with m = floor · others. So the others also get the
        first's gradient × (1 − its derivative) × floor.
        """
        slopes = latent @ self.slopes.T
        slopes_gradient = gradient @ self.from_slopes
        derivatives = scipy.special.expit(slopes)
        if self.floor is None:
            derivatives[..., 0] = 1
        elif self.floor.any():
            least = softplus(slopes[..., 1:]) @ self.floor
            derivatives[..., 0] = scipy.special.expit(slopes[..., 0] - least)
            via_floor = slopes_gradient[..., :1] * (1 - derivatives[..., :1])
            slopes_gradient[..., 1:] += via_floor * self.floor
        return derivatives, slopes_gradient


def _inverse_softplus(positive: Array) -> Array:
    """softplus⁻¹(s) = s + log(1 − exp(−s))."""
    # Rounding can leave a flat stretch with a slope of zero or less, which has no inverse.
    positive = np.maximum(positive, 1e-12)
    return positive + np.log(-np.expm1(-positive))


@dataclass(frozen=True, eq=False)
class BrokenStick:
    """A line with `count` hinges (x − break)₊, whose breaks are unknown.

    `x` holds each row's value as (x − lower)/width, so that it runs from 0 to 1.
    """

    x: Array
    count: int
    lower: float
    width: float

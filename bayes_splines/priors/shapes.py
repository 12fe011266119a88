"""What bends a term away from a linear function of Gaussian coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.support.arrays import Array
from bayes_splines.support.special import softplus

# The prior sd of a monotone spline's average latent slope, in standard deviations of the response
# over the range of x.
SLOPE_SCALE = 3.0
# That of the average log curvature of a convex spline. One curve in five then bends by less than a
# fiftieth of the response's sd, so a straight truth is within reach.
CURVATURE_SCALE = 4.0
# The scale of a further normal prior on the log curvature's root mean square about that average.
# Without it, τ's long tail gives curves that are all corners, among which chains stick.
VARIATION_SCALE = 4.0
# Past this curvature its exponential turns straight, which spares the chains a steep wall. A curve
# that is also monotone has its curvatures bounded by its slope, so its knee is out of reach.
_KNEE = 10.0
_FAR_KNEE = 1e5
# Rounding can leave a flat stretch with a slope of zero or less, which has no inverse.
_LEAST_SLOPE = 1e-12


class Library(NamedTuple):
    """The functions that a shape needs, for arrays or for tensors. `numbers` wraps a constant."""

    softplus: Callable[..., Any]
    concatenate: Callable[..., Any]
    numbers: Callable[[Array], Any] = np.asarray


_NUMPY = Library(softplus, np.concatenate)


@dataclass(frozen=True, eq=False)
class Rectifier:
    """Makes a spline monotone, by passing its slopes through softplus(x) = log(1 + exp x).

        θ = S⁻¹ softplus(Sz)

    Here z has the Gaussian prior, and θ is the spline's coefficients. Slopes well above 1 pass
    unchanged, so where the data clearly rise this is the ordinary smooth, with the same prior.

    Attributes
    ----------
    columns
        The positions of the spline's coefficients.
    slopes
        S, the square matrix that takes coefficients to slopes.
    prior_root
        Rows L of a further prior, Lz ~ Normal(0, I). Under a flat prior on the unpenalized part of
        z, flat data would let a latent slope run off to −∞.
    """

    columns: slice
    slopes: Array
    prior_root: Array

    @cached_property
    def from_slopes(self) -> Array:
        """S⁻¹, the matrix that takes slopes to coefficients."""
        return np.linalg.inv(self.slopes)

    @property
    def form(self) -> str:
        """What tells this constraint's formula from that of another."""
        return "monotone"

    def apply(self, latent: Any, library: Library = _NUMPY) -> Any:
        """The shaped coefficients θ, for an array or a tensor z along the last axis."""
        slopes = self._constrained(latent @ library.numbers(self.slopes.T), library)
        return slopes @ library.numbers(self.from_slopes.T)

    def invert(self, theta: Array) -> Array:
        """The latent z that gives shaped coefficients θ, for θ along the last axis."""
        return self._unconstrained(theta @ self.slopes.T) @ self.from_slopes.T

    def backward(self, latent: Array, gradient: Array) -> Array:
        """Turn a gradient along θ into one along z. Both lie along the last axis."""
        return self._backward(latent @ self.slopes.T, gradient @ self.from_slopes) @ self.slopes

    def jacobian(self, latent: Array) -> Array:
        """The matrix ∂θ/∂z at one vector z."""
        return self.backward(latent, np.eye(len(latent)))

    def bending(self, latent: Array, gradient: Array) -> Array:
        """Rows R for which RᵀR is the positive part of Σⱼ gⱼ ∂²θⱼ/∂z², at one z and `gradient` g.

        Each latent slope passes through some function h, and adds its own gradient × h″/h′ × the
        square of its row of S. Any other nonlinearity is left out.
        """
        slopes = latent @ self.slopes.T
        slopes_gradient = self._backward(slopes, gradient @ self.from_slopes)
        curvature = slopes_gradient * self._relative_bend(slopes)
        return np.sqrt(np.maximum(curvature, 0))[:, None] * self.slopes

    def _constrained(self, slopes: Any, library: Library) -> Any:
        """Turn latent slopes into those of the shaped spline."""
        return library.softplus(slopes)

    def _unconstrained(self, slopes: Array) -> Array:
        """Turn the shaped spline's slopes into latent ones."""
        return _inverse_softplus(slopes)

    def _backward(self, slopes: Array, gradient: Array) -> Array:
        """Turn a gradient along the shaped slopes into one along the latent `slopes`."""
        return gradient * scipy.special.expit(slopes)

    def _relative_bend(self, slopes: Array) -> Array:
        """h″/h′ at each latent slope, which for softplus is 1 − logistic."""
        return scipy.special.expit(-slopes)


@dataclass(frozen=True, eq=False)
class CurvatureRectifier(Rectifier):
    """Makes a spline convex or concave, by passing its latent curvatures b through an exponential.

        c = K softplus(b − log K), which is exp(b) while c is well below the knee K

    The first of the "slopes" is the spline's average slope, and the others are its curvatures c. So
    it is their log that is smooth, and a curve can turn in one place and run straight in another.

    If the curve must also be monotone, its average slope has to exceed m = `floor` · c. The slope
    then passes through softplus, to give s, and the curvatures are multiplied by s/(s + m). So the
    slope, which the data fix closely, does not depend on them.
    """

    floor: Array | None

    @property
    def form(self) -> str:
        return "curved" if self.floor is None else "curved and monotone"

    @property
    def variation_root(self) -> Array:
        """The prior's first rows, one for each curvature, which limit how much their logs vary."""
        return self.prior_root[: len(self.slopes) - 1]

    @property
    def _knee(self) -> float:
        return _KNEE if self.floor is None else _FAR_KNEE

    def _constrained(self, slopes: Any, library: Library) -> Any:
        slope = slopes[..., :1]
        curvatures = self._knee * library.softplus(slopes[..., 1:] - np.log(self._knee))
        if self.floor is not None:
            slope = library.softplus(slope)
            least = curvatures @ library.numbers(self.floor[:, None])
            curvatures = curvatures * slope / (slope + least)
        return library.concatenate([slope, curvatures], axis=-1)

    def _unconstrained(self, slopes: Array) -> Array:
        slope, curvatures = np.split(slopes, [1], axis=-1)
        if self.floor is not None:
            share = 1 - curvatures @ self.floor[:, None] / slope
            curvatures = curvatures / np.maximum(share, _LEAST_SLOPE)
            slope = _inverse_softplus(slope)
        latent = _inverse_softplus(curvatures / self._knee) + np.log(self._knee)
        return np.concatenate([slope, latent], axis=-1)

    def _backward(self, slopes: Array, gradient: Array) -> Array:
        """Apply the chain rule through c = K softplus(b − log K), and any c s/(s + floor · c)."""
        slope_gradient, curvatures_gradient = np.split(gradient, [1], axis=-1)
        past_knee = slopes[..., 1:] - np.log(self._knee)
        if self.floor is not None:
            curvatures = self._knee * softplus(past_knee)
            slope = softplus(slopes[..., :1])
            total = slope + curvatures @ self.floor[:, None]
            share = slope / total
            via_share = np.vecdot(curvatures_gradient, curvatures)[..., None] / total
            slope_gradient = slope_gradient + via_share * (1 - share)
            slope_gradient *= scipy.special.expit(slopes[..., :1])
            curvatures_gradient = share * (curvatures_gradient - via_share * self.floor)
        latent_gradient = curvatures_gradient * self._knee * scipy.special.expit(past_knee)
        return np.concatenate([slope_gradient, latent_gradient], axis=-1)

    def _relative_bend(self, slopes: Array) -> Array:
        """h″/h′ is 1 − logistic for a softplus, and 0 for a slope that passes unchanged."""
        of_slope = 0.0 if self.floor is None else scipy.special.expit(-slopes[0])
        return np.append(of_slope, scipy.special.expit(np.log(self._knee) - slopes[1:]))


def _inverse_softplus(positive: Array) -> Array:
    """softplus⁻¹(s) = s + log(1 − exp(−s))."""
    positive = np.maximum(positive, _LEAST_SLOPE)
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

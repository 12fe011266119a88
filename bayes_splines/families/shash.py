"""The sinh-arcsinh family, which bends a standard normal z into a skewed, heavy or light one:

    y = μ + σ (sinh(t asinh z + s) − sinh s) / (t cosh s)

μ is the median, and σ the slope of y in z there. The `skew` s is positive for a long right tail.
The `tails` t is 1 for the normal's, and more for heavier ones.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.continuous import SIGMA
from bayes_splines.families.family import Family, Parameter, Parameters, PymcCall, Tensors
from bayes_splines.priors import LogNormal, Normal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG

# The grid on which the Fisher information is tabulated. It spans three prior sds each way.
_SKEWS = np.linspace(-3, 3, 31)
_LOG_TAILS = np.linspace(-1.5, 1.5, 31)
# The mean is tabulated up to this t, which is five prior sds out.
_HEAVIEST_TAILS = 12
# A bound on |asinh z|, which keeps z³ finite in single precision.
_LARGEST_ASINH = 25


class SinhArcsinh(Family):
    """The sinh-arcsinh distribution with median μ, scale σ, skew s and tail weight t.

    A response maps back to a standard normal z, which gives its density:

        w = sinh s + (y − μ) t cosh s/σ        z = sinh((asinh w − s)/t)
        log p(y) = log cosh s − log σ − ½ log 2π + ½ log((1 + z²)/(1 + w²)) − z²/2
    """

    name = "shash"
    scale = "sigma"
    censorable = True
    mean_link = IDENTITY
    # The shape tends to a limit as either grows, so a flat prior would let it run off.
    parameters = (
        Parameter("mu", IDENTITY),
        SIGMA,
        Parameter(
            "skew", IDENTITY, "skew_", Normal(0.0, 1.0), spread=0.5, start=0, moves_peak=True
        ),
        Parameter(
            "tails", LOG, "tails_", LogNormal(0.0, 0.5), spread=0.25, start=1, moves_peak=True
        ),
    )
    meanings = {"mu": "median of {}"}

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The sinh-arcsinh log density: that of the normal z behind y, plus log dz/dy."""
        w, _, z = _to_normal(y, at)
        # A Python float leaves single-precision arrays in single precision.
        log_root_two_pi = np.log(2 * np.pi).item() / 2
        log_normalizer = np.log(np.cosh(at["skew"])) - at.linear["sigma"] - log_root_two_pi
        return log_normalizer + (np.log((1 + z * z) / (1 + w * w)) - z * z) / 2

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The sinh-arcsinh scores for μ, log σ, s and log t, by the chain rule through

        w = sinh s + (y − μ) t cosh s/σ        a = (asinh w − s)/t        z = sinh a
        log p = log cosh s − log σ + ½ log(1 + z²) − ½ log(1 + w²) − z²/2 + constant
        """
        w, a, z = _to_normal(y, at)
        tails = at["tails"]
        sinh_skew = np.sinh(at["skew"])
        cosh_skew = np.cosh(at["skew"])

        # ∂ log p/∂a, and then ∂ log p/∂w, both directly and through a.
        a_gradient = -z * z * z / np.sqrt(1 + z * z)
        root = np.sqrt(1 + w * w)
        w_gradient = (a_gradient / tails - w / root) / root
        # The gradient in the log of the factor t cosh s/σ, which multiplies y − μ in w.
        factor_gradient = w_gradient * (w - sinh_skew)

        through_cosh = (factor_gradient + 1) * sinh_skew / cosh_skew
        return {
            "mu": -w_gradient * (tails * cosh_skew / at["sigma"]),
            "sigma": -factor_gradient - 1,
            "skew": w_gradient * cosh_skew + through_cosh - a_gradient / tails,
            "tails": factor_gradient - a_gradient * a,
        }

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """Working weights for μ: the Fisher information F or, `robustly`, more in a light tail.

        There a row's curvature is far above F, so a step would overshoot, and the rise that it
        promises would be false. The curvature is about G = (dz/dy)², and the weight is a smooth
        maximum of the two:

            G = (cosh s/σ)² (1 + z²)/(1 + w²)        weight = (F² + G²)/(F + G)
        """
        fisher = self.information("mu", at)
        if not robustly:
            return fisher
        w, _, z = _to_normal(y, at)
        curvature = (np.cosh(at["skew"]) / at["sigma"]) ** 2 * (1 + z * z) / (1 + w * w)
        return (fisher**2 + curvature**2) / (fisher + curvature)

    def information(self, name: str, at: Parameters) -> Array:
        """The sinh-arcsinh Fisher information, which has no closed form.

        Its log at σ = 1 is interpolated in a table over s and log t. The interpolant is smooth,
        since the search for the mode differentiates it. Only the information for μ depends on σ,
        as 1/σ².
        """
        skew = np.clip(at["skew"], _SKEWS[0], _SKEWS[-1])
        log_tails = np.clip(at.linear["tails"], _LOG_TAILS[0], _LOG_TAILS[-1])
        information = np.exp(_log_information(name).ev(*np.broadcast_arrays(skew, log_tails)))
        if name == "mu":
            return information / at["sigma"] ** 2
        return information

    def cdf(self, y: Array, at: Parameters) -> Array:
        _, _, z = _to_normal(y, at)
        return scipy.special.ndtr(z)

    def survival(self, y: Array, at: Parameters) -> Array:
        _, _, z = _to_normal(y, at)
        return scipy.special.ndtr(-z)

    def quantile_gradients(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The gradient of a sinh-arcsinh quantile in μ, log σ, s and log t, at a fixed a = asinh z.

        y = μ + c (w − sinh s)        w = sinh(ta + s)        c = σ/(t cosh s)
        """
        w, a, _ = _to_normal(y, at)
        tails = at["tails"]
        cosh_skew = np.cosh(at["skew"])
        residual = y - at["mu"]
        c = at["sigma"] / (tails * cosh_skew)
        root = np.sqrt(1 + w * w)  # cosh(ta + s)
        return {
            "mu": np.ones(1),
            "sigma": residual,
            "skew": c * (root - cosh_skew) - residual * np.tanh(at["skew"]),
            "tails": c * root * tails * a - residual,
        }

    def mean(self, at: Parameters) -> Array:
        """The sinh-arcsinh mean: μ + σ tanh s (E cosh(t asinh z) − 1)/t, for a normal z."""
        log_moment = _log_cosh_moment()(np.minimum(at["tails"], _HEAVIEST_TAILS))
        excess = np.expm1(log_moment) / at["tails"]
        return at["mu"] + at["sigma"] * np.tanh(at["skew"]) * excess

    def sd(self, at: Parameters) -> Array:
        """The scale σ, which is the standard deviation if s = 0 and t = 1."""
        return at["sigma"]

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        z = rng.standard_normal(np.shape(at["mu"]))
        return bent(z, at["mu"], at["sigma"], at["skew"], at["tails"])

    def in_pymc(self, at: Tensors) -> PymcCall:
        return "SinhArcsinh", {parameter.name: at[parameter.name] for parameter in self.parameters}


def bent(z: Any, mu: Any, sigma: Any, skew: Any, tails: Any) -> Any:
    """Transform a standard normal z to a sinh-arcsinh response, as arrays or PyMC's tensors."""
    w = np.sinh(tails * np.arcsinh(z) + skew)
    return mu + sigma * (w - np.sinh(skew)) / (tails * np.cosh(skew))


def _to_normal(y: Array, at: Parameters) -> tuple[Array, Array, Array]:
    """Transform a sinh-arcsinh response to a standard normal z. Returns each step: w, a and z.

    w = sinh s + (y − μ) t cosh s/σ        a = (asinh w − s)/t        z = sinh a
    """
    skew = at["skew"]
    tails = at["tails"]
    w = np.sinh(skew) + (y - at["mu"]) * (tails * np.cosh(skew) / at["sigma"])
    a = np.clip((np.arcsinh(w) - skew) / tails, -_LARGEST_ASINH, _LARGEST_ASINH)
    return w, a, np.sinh(a)


@cache
def _log_information(name: str) -> "scipy.interpolate.RectBivariateSpline":
    """A cubic interpolant in s and log t of one parameter's log Fisher information, at σ = 1.

    The mean squared score comes from quadrature over the normal z, evenly spaced in asinh z.
    """
    z = np.sinh(np.linspace(-2.6, 2.6, 81))  # To 6.7 standard deviations.
    # The normal density, times dz/d asinh z.
    weights = np.hypot(1, z) * np.exp(-z * z / 2)
    skew = _SKEWS[:, None, None]
    log_tails = _LOG_TAILS[:, None]
    at = Parameters(SinhArcsinh(), {"mu": 0.0, "sigma": 0.0, "skew": skew, "tails": log_tails})
    y = bent(z, 0, 1, skew, at["tails"])
    scores = at.family.scores(y, at)[name]
    table = np.log(scores**2 @ weights / weights.sum())
    return scipy.interpolate.RectBivariateSpline(_SKEWS, _LOG_TAILS, table)


@cache
def _log_cosh_moment() -> Callable[[Array], Array]:
    """An interpolant in t of log E cosh(t asinh z), for a standard normal z.

    The expectation is 1 at t = 0, and is proportional to K((t + 1)/2, ¼) + K((t − 1)/2, ¼), where
    K(order, x) is the modified Bessel function of the second kind.
    """
    t = np.linspace(0, _HEAVIEST_TAILS, 241)
    bessel_sum = scipy.special.kv((t + 1) / 2, 0.25) + scipy.special.kv((t - 1) / 2, 0.25)
    return scipy.interpolate.CubicSpline(t, np.log(bessel_sum / bessel_sum[0]))

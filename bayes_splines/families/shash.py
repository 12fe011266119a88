"""The sinh-arcsinh family, which bends a standard normal z into a skewed, heavy or light one:

    y = μ + σ (sinh(t asinh z + s) − sinh s) / (t cosh s)

μ is the median, and σ the slope of y in z there. The `skew` s is positive for a long right tail.
The `tails` t is 1 for the normal's, and more for heavier ones.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.continuous import SIGMA
from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.priors import LogNormal, Normal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG

_SKEWS, _LOG_TAILS = np.linspace(-3, 3, 31), np.linspace(-1.5, 1.5, 31)


class SinhArcsinh(Family):
    name, scale, censorable, mean_link = "shash", "sigma", True, IDENTITY
    # The shape tends to a limit as either grows, so a flat prior would let it run off.
    parameters = (
        Parameter("mu", IDENTITY),
        SIGMA,
        Parameter("skew", IDENTITY, "skew_", Normal(0.0, 1.0), spread=0.5, start=0),
        Parameter("tails", LOG, "tails_", LogNormal(0.0, 0.5), spread=0.25, start=1),
    )
    meanings = {"mu": "median of {}"}

    def log_density(self, y: Array, at: Parameters) -> Array:
        w, _, z = _unbent(y, at)
        constant = np.log(np.cosh(at["skew"])) - at.linear["sigma"] - np.log(2 * np.pi).item() / 2
        return constant + (np.log((1 + z * z) / (1 + w * w)) - z * z) / 2

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        (w, angle, z), tails, sinh, cosh = (
            _unbent(y, at),
            at["tails"],
            np.sinh(at["skew"]),
            np.cosh(at["skew"]),
        )
        of_angle, root = -z * z * z / np.sqrt(1 + z * z), np.sqrt(1 + w * w)
        of_w = (of_angle / tails - w / root) / root
        along = of_w * (w - sinh)
        return {
            "mu": -of_w * (tails * cosh / at["sigma"]),
            "sigma": -along - 1,
            "skew": of_w * cosh + (along + 1) * sinh / cosh - of_angle / tails,
            "tails": along - of_angle * angle,
        }

    def information(self, name: str, at: Parameters) -> Array:
        skew, log_tails = np.broadcast_arrays(at["skew"], at.linear["tails"])
        places = [(skew.ravel() + 3) * 5, (log_tails.ravel() + 1.5) * 10]
        found = scipy.ndimage.map_coordinates(
            _log_information(name), places, order=1, mode="nearest"
        )
        return np.exp(found.reshape(skew.shape)) / (at["sigma"] ** 2 if name == "mu" else 1)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.ndtr(_unbent(y, at)[2])

    def survival(self, y: Array, at: Parameters) -> Array:
        return scipy.special.ndtr(-_unbent(y, at)[2])

    def drifts(self, y: Array, at: Parameters) -> dict[str, Array]:
        (w, angle, _), tails, cosh = _unbent(y, at), at["tails"], np.cosh(at["skew"])
        gap, unit, root = y - at["mu"], at["sigma"] / (tails * cosh), np.sqrt(1 + w * w)
        of_skew = unit * (root - cosh) - gap * np.tanh(at["skew"])
        return {
            "mu": np.ones(1),
            "sigma": gap,
            "skew": of_skew,
            "tails": unit * root * tails * angle - gap,
        }

    def mean(self, at: Parameters) -> Array:
        excess = np.expm1(_log_moments()(np.minimum(at["tails"], 12))) / at["tails"]
        return at["mu"] + at["sigma"] * np.tanh(at["skew"]) * excess

    def sd(self, at: Parameters) -> Array:
        return at["sigma"]

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return bent(rng.standard_normal(np.shape(at["mu"])), *(at[p.name] for p in self.parameters))

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return "SinhArcsinh", {each.name: at[each.name] for each in self.parameters}


def bent(z: Any, mu: Any, sigma: Any, skew: Any, tails: Any) -> Any:
    return mu + sigma * (np.sinh(tails * np.arcsinh(z) + skew) - np.sinh(skew)) / (
        tails * np.cosh(skew)
    )


def _unbent(y: Array, at: Parameters) -> tuple[Array, Array, Array]:
    """w = sinh(t asinh z + s), asinh z, and z."""
    skew, tails = at["skew"], at["tails"]
    w = np.sinh(skew) + (y - at["mu"]) * (tails * np.cosh(skew) / at["sigma"])
    angle = np.clip((np.arcsinh(w) - skew) / tails, -25, 25)
    return w, angle, np.sinh(angle)


@cache
def _log_information(name: str) -> Array:
    """At σ = 1, by skew and tails, from quadrature over z."""
    z = np.sinh(np.linspace(-2.6, 2.6, 81))
    weights, skew, log_tails = (
        np.hypot(1, z) * np.exp(-z * z / 2),
        _SKEWS[:, None, None],
        _LOG_TAILS[:, None],
    )
    at = Parameters(SinhArcsinh(), {"mu": 0.0, "sigma": 0.0, "skew": skew, "tails": log_tails})
    scores = at.family.scores(bent(z, 0, 1, skew, at["tails"]), at)[name]
    return np.log(scores**2 @ weights / weights.sum())


@cache
def _log_moments() -> Any:
    """log E cosh(t asinh z), as a function of t."""
    t = np.linspace(0, 12, 241)
    sums = scipy.special.kv((t + 1) / 2, 0.25) + scipy.special.kv((t - 1) / 2, 0.25)
    return scipy.interpolate.CubicSpline(t, np.log(sums / sums[0]))

"""The beta family, for proportions that are measured and not counted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.priors import HalfNormal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, LOGIT
from bayes_splines.support.special import digamma, log_gamma


class Beta(Family):
    """The precision is φ = 1/σ², so the variance is μ(1 − μ) σ²/(1 + σ²)."""

    name = "beta"
    parameters = (
        Parameter("mu", LOGIT, spread=5),
        Parameter("sigma", LOG, "noise_", HalfNormal(1.0)),
    )
    support, bounds = "proportions strictly between 0 and 1", (0, 1)
    if_invalid = (
        "For successes out of trials, use family='binomial'. For a value at a limit of detection, "
        "give that limit and censored=. Otherwise move all n values in, to (y(n − 1) + 0.5)/n."
    )
    censorable = True

    def log_density(self, y: Array, at: Parameters) -> Array:
        (a, b, phi), inside = self._shapes(at), (y > 0) & (y < 1)
        y = np.where(inside, y, 0.5)
        density = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)
        density += log_gamma(phi) - log_gamma(np.array([a, b])).sum(axis=0)
        return density if inside.all() else np.where(inside, density, -np.inf)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        a, b, phi = self._shapes(at)
        psi_a, psi_b = digamma(np.array([a, b]))
        of_a, of_b = np.log(y) - psi_a, np.log1p(-y) - psi_b
        of_phi = a * of_a + b * of_b + phi * digamma(phi)
        return {"mu": a * b / phi * (of_a - of_b), "sigma": -2 * of_phi}

    def information(self, name: str, at: Parameters) -> Array:
        a, b, phi = self._shapes(at)
        first, second = (scipy.special.zeta(2, each) for each in (a, b))
        if name == "mu":
            return (a * b / phi) ** 2 * (first + second)
        return np.maximum(
            4 * (a * a * first + b * b * second - phi**2 * scipy.special.zeta(2, phi)), 2
        )

    def cdf(self, y: Array, at: Parameters) -> Array:
        return scipy.special.betainc(*self._shapes(at)[:2], np.clip(y, 0, 1))

    def survival(self, y: Array, at: Parameters) -> Array:
        return scipy.special.betainc(*self._shapes(at)[1::-1], 1 - np.clip(y, 0, 1))

    def sd(self, at: Parameters) -> Array:
        return np.sqrt(at["mu"] * (1 - at["mu"]) / (1 + at["sigma"] ** -2))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return np.clip(rng.beta(*self._shapes(at)[:2]), 1e-300, 1 - 1e-16)

    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        phi = at["sigma"] ** -2
        return "Beta", {"alpha": at["mu"] * phi, "beta": (1 - at["mu"]) * phi}

    def _shapes(self, at: Parameters) -> tuple[Array, Array, Array]:
        phi, against = at["sigma"] ** -2, np.exp(np.minimum(np.maximum(-at.linear["mu"], -80), 80))
        first = phi / (1 + against)
        return first, first * against, phi

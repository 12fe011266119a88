"""Estimates that come with standard errors, as the studies of a meta-analysis do."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_splines.families.derived import Derived
from bayes_splines.families.family import Family, Parameters, PymcCall, Tensors
from bayes_splines.priors import HalfCauchy
from bayes_splines.support.arrays import Array


class KnownErrors(Derived):
    """A Gaussian or Student-t response whose squared scale is se² + σ², for a known se.

    So σ is the spread beyond the standard errors, and may be zero. A row's weight w holds its
    standard error, as se² = `typical_se`²/w. A row of infinite weight is a true effect.

    Since σ may vanish, it is no unit for the smooths' τ, and p(σ) ∝ 1/σ would leave no proper
    posterior. Both get half-Cauchy priors, whose scale is the response's `spread`.
    """

    def __init__(self, base: Family, typical_se: float, spread: float) -> None:
        mu, sigma, *others = base.parameters
        parameters = (mu, replace(sigma, prior=HalfCauchy(spread)), *others)
        meanings = {"sigma": "spread of {} beyond its standard errors"}
        super().__init__(
            base, parameters=parameters, column="weights", meanings=meanings, tau_unit=spread
        )
        self.typical_se = typical_se

    def for_base(self, at: Parameters) -> Parameters:
        """The parameters with the whole scale √(se² + σ²) in the place of σ."""
        variance = at["sigma"] ** 2 + self.typical_se**2 / at.weight
        return Parameters(self.base, {**at.linear, "sigma": np.log(variance) / 2})

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The base family's scores, with that of the log scale carried to log σ."""
        whole = self.for_base(at)
        scores = self.base.scores(y, whole)
        return scores | {"sigma": scores["sigma"] * _share_of_sigma(at, whole)}

    def information(self, name: str, at: Parameters) -> Array:
        """The base family's information, with that about the log scale carried to log σ."""
        whole = self.for_base(at)
        information = self.base.information(name, whole)
        return information * _share_of_sigma(at, whole) ** 2 if name == "sigma" else information

    def quantile_gradients(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The base family's gradients of a quantile, with the log scale's carried to log σ."""
        whole = self.for_base(at)
        gradients = self.base.quantile_gradients(y, whole)
        return gradients | {"sigma": gradients["sigma"] * _share_of_sigma(at, whole)}

    def typical_noise(self, sigma: Any) -> Any:
        return (sigma**2 + self.typical_se**2) ** 0.5

    def in_pymc(self, at: Tensors) -> PymcCall:
        scale = (at["sigma"] ** 2 + self.typical_se**2 / at["weight"]) ** 0.5
        unweighted = {name: value for name, value in at.items() if name != "weight"}
        return self.base.in_pymc(unweighted | {"sigma": scale})

    @property
    def built_in(self) -> tuple[float, ...]:
        return (self.typical_se,)


def _share_of_sigma(at: Parameters, whole: Parameters) -> Array:
    """σ²/(se² + σ²), which is the derivative of the log of the `whole` scale along log σ."""
    return (at["sigma"] / whole["sigma"]) ** 2

"""Families that change one thing about another, such as which of its rows are known exactly."""

from typing import Any

import numpy as np

from bayes_splines.families.family import Family, Parameters, PymcCall, Tensors
from bayes_splines.support.arrays import Array

# The attributes of a family that a derived one leaves as they are, unless it says otherwise.
_INHERITED = (
    "name",
    "parameters",
    "support",
    "if_invalid",
    "bounds",
    "column",
    "scale",
    "remedies",
    "meanings",
    "ratio",
    "mean_link",
    "tau_unit",
)


class Derived(Family):
    """A family that is its `base` family, at the parameters that `for_base` gives."""

    def __init__(self, base: Family, **changed: Any) -> None:
        self.base = base
        # `Family` declares these as class variables, and here they differ between instances.
        vars(self).update({name: getattr(base, name) for name in _INHERITED} | changed)

    def for_base(self, at: Parameters) -> Parameters:
        """The base family's parameters at some rows, given this family's."""
        return at

    def log_density(self, y: Array, at: Parameters) -> Array:
        return self.base.log_density(y, self.for_base(at))

    def information(self, name: str, at: Parameters) -> Array:
        return self.base.information(name, self.for_base(at))

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        return self.base.weights(y, self.for_base(at), robustly)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return self.base.cdf(y, self.for_base(at))

    def survival(self, y: Array, at: Parameters) -> Array:
        return self.base.survival(y, self.for_base(at))

    def mean(self, at: Parameters) -> Array:
        return self.base.mean(at)

    def sd(self, at: Parameters) -> Array:
        return self.base.sd(self.for_base(at))

    def typical_noise(self, sigma: Any) -> Any:
        return self.base.typical_noise(sigma)

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return self.base.draw(self.for_base(at), rng)

    def in_pymc(self, at: Tensors) -> PymcCall:
        return self.base.in_pymc(at)

    @property
    def built_in(self) -> tuple[float, ...]:
        return self.base.built_in

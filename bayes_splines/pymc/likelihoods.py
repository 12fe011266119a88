"""The observed variable: PyMC's own distributions, and the few that need a hand."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_splines.families.shash import bent
from bayes_splines.pymc.internals import (
    Continuous,
    RandomVariable,
    normal_lccdf,
    normal_lcdf,
    printed_as,
)
from bayes_splines.pymc.tweedie import Tweedie
from bayes_splines.pymc.variables import Tensor
from bayes_splines.support.arrays import Array


@printed_as("SinhArcsinh")
class _SinhArcsinhVariable(RandomVariable):
    """Draws from the sinh-arcsinh distribution, by transforming standard normal draws."""

    name = "sinh_arcsinh"
    signature = "(),(),(),()->()"
    dtype = "floatX"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> Any:
        *parameters, size = arguments
        return bent(rng.standard_normal(size or np.broadcast(*parameters).shape), *parameters)


class SinhArcsinh(Continuous):
    """The sinh-arcsinh distribution, as `families.shash` parameterizes it."""

    rv_op = _SinhArcsinhVariable()

    @classmethod
    def dist(
        cls, mu: Tensor, sigma: Tensor, skew: Tensor, tails: Tensor, **keywords: object
    ) -> Tensor:
        return super().dist(list(map(pt.as_tensor, (mu, sigma, skew, tails))), **keywords)

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(rv) + mu

    def logp(y: Tensor, mu: Tensor, sigma: Tensor, skew: Tensor, tails: Tensor) -> Tensor:
        w, z = _to_normal(y, mu, sigma, skew, tails)
        dz_dy = pt.cosh(skew) / sigma * pt.sqrt((1 + z**2) / (1 + w**2))
        return pt.log(dz_dy) - (z**2 + np.log(2 * np.pi)) / 2

    def logcdf(y: Tensor, *parameters: Tensor) -> Tensor:
        return normal_lcdf(0, 1, _to_normal(y, *parameters)[1])

    def logccdf(y: Tensor, *parameters: Tensor) -> Tensor:
        return normal_lccdf(0, 1, _to_normal(y, *parameters)[1])


def _to_normal(y: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
    """Map a sinh-arcsinh y to a standard normal z. Returns the intermediate w, and z."""
    mu, sigma, skew, tails = parameters
    w = pt.sinh(skew) + tails * pt.cosh(skew) * (y - mu) / sigma
    return w, pt.sinh((pt.arcsinh(w) - skew) / tails)


@printed_as("Ordinal")
class _OrdinalVariable(RandomVariable):
    """Draws one of k values with the probabilities p, by inverting the distribution function."""

    name = "ordinal"
    signature = "(k),(k)->()"
    dtype = "floatX"

    @classmethod
    def rng_fn(
        cls, rng: np.random.Generator, p: Array, values: Array, size: tuple[int, ...] | None
    ) -> Array:
        chance = rng.uniform(size=size or p.shape[:-1])
        passed = (chance[..., None] > p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        return values.ravel()[passed]


class Ordinal(Continuous):
    """A distribution on any `values`, with probabilities `p`. PyMC's are on 0, 1, 2, ..."""

    rv_op = _OrdinalVariable()

    @classmethod
    def dist(cls, p: Tensor, values: Tensor, **keywords: object) -> Tensor:
        return super().dist([pt.as_tensor(p), pt.as_tensor(values)], **keywords)

    def support_point(rv: Tensor, size: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return pt.zeros_like(rv) + values[..., 0]

    def logp(y: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return pt.log((p * pt.eq(values, y[..., None])).sum(axis=-1))

    def logcdf(y: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return pt.log((p * (values <= y[..., None])).sum(axis=-1))


@printed_as("Categorical")
class _CategoricalVariable(_OrdinalVariable):
    """Draws one of k values that have no order, with the probabilities p."""

    name = "categorical_values"


class Categorical(Ordinal):
    """A distribution on unordered `values`, with probabilities `p`. It prints as Categorical."""

    rv_op = _CategoricalVariable()

    def support_point(rv: Tensor, size: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return Ordinal.support_point(rv, size, p, values)

    def logp(y: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return Ordinal.logp(y, p, values)


def resolved(name: str, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the distribution class that `Family.in_pymc` names, and the keywords to give it."""
    if name == "OrderedLogistic":
        # P(y > level k) = sigmoid(η − cutpoint k), and each level's probability is a difference.
        above = pt.sigmoid(keywords["eta"][:, None] - pt.stack(keywords["cutpoints"]))
        ones = pt.ones_like(above[:, :1])
        p = -pt.diff(pt.concatenate([ones, above, 0 * ones], axis=1))
        return Ordinal, {"p": p, "values": keywords["values"]}
    if name == "MultinomialLogit":
        p = pt.special.softmax(keywords["eta"], axis=-1)
        return Categorical, {"p": p, "values": keywords["values"]}
    ours = {"SinhArcsinh": SinhArcsinh, "Tweedie": Tweedie}
    return ours.get(name) or getattr(pm, name), keywords

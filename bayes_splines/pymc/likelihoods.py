"""The observed variable: PyMC's own distributions, and the few that need a hand."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lccdf, normal_lcdf
from pymc.distributions.distribution import Continuous
from pytensor.tensor.random.op import RandomVariable

from bayes_splines.families.shash import bent
from bayes_splines.pymc.variables import Tensor


class _SinhArcsinhVariable(RandomVariable):
    name, signature, dtype = "sinh_arcsinh", "(),(),(),()->()", "floatX"
    _print_name = "SinhArcsinh", r"\operatorname{SinhArcsinh}"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> Any:
        *parameters, size = arguments
        return bent(rng.standard_normal(size or np.broadcast(*parameters).shape), *parameters)


class SinhArcsinh(Continuous):
    """See `families.shash`."""

    rv_op = _SinhArcsinhVariable()

    @classmethod
    def dist(cls, mu: Any, sigma: Any, skew: Any, tails: Any, **keywords: Any) -> Tensor:
        return super().dist(list(map(pt.as_tensor, (mu, sigma, skew, tails))), **keywords)

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(rv) + mu

    def logp(y: Tensor, mu: Tensor, sigma: Tensor, skew: Tensor, tails: Tensor) -> Tensor:
        w, z = _unbent(y, mu, sigma, skew, tails)
        slope = pt.cosh(skew) / sigma * pt.sqrt((1 + z**2) / (1 + w**2))
        return pt.log(slope) - (z**2 + np.log(2 * np.pi)) / 2

    def logcdf(y: Tensor, *parameters: Tensor) -> Tensor:
        return normal_lcdf(0, 1, _unbent(y, *parameters)[1])

    def logccdf(y: Tensor, *parameters: Tensor) -> Tensor:
        return normal_lccdf(0, 1, _unbent(y, *parameters)[1])


def _unbent(y: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
    mu, sigma, skew, tails = parameters
    w = pt.sinh(skew) + tails * pt.cosh(skew) * (y - mu) / sigma
    return w, pt.sinh((pt.arcsinh(w) - skew) / tails)


class _OrdinalVariable(RandomVariable):
    name, signature, dtype = "ordinal", "(k),(k)->()", "floatX"
    _print_name = "Ordinal", r"\operatorname{Ordinal}"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, p: Any, values: Any, size: Any) -> Any:
        chance = rng.uniform(size=size or p.shape[:-1])
        passed = (chance[..., None] > p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        return values.ravel()[passed]


class Ordinal(Continuous):
    """Each of some `values`, with its probability `p`. PyMC's own are always 0, 1, 2, ..."""

    rv_op = _OrdinalVariable()

    @classmethod
    def dist(cls, p: Any, values: Any, **keywords: Any) -> Tensor:
        return super().dist([pt.as_tensor(p), pt.as_tensor(values)], **keywords)

    def support_point(rv: Tensor, size: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return pt.zeros_like(rv) + values[..., 0]

    def logp(y: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return pt.log((p * pt.eq(values, y[..., None])).sum(axis=-1))

    def logcdf(y: Tensor, p: Tensor, values: Tensor) -> Tensor:
        return pt.log((p * (values <= y[..., None])).sum(axis=-1))


def resolved(name: str, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class that `Family.in_pymc` names, and its keywords."""
    if name == "OrderedLogistic":
        above = pt.sigmoid(keywords["eta"][:, None] - pt.stack(keywords["cutpoints"]))
        ends = pt.ones_like(above[:, :1])
        p = -pt.diff(pt.concatenate([ends, above, 0 * ends], axis=1))
        return Ordinal, {"p": p, "values": keywords["values"]}
    return SinhArcsinh if name == "SinhArcsinh" else getattr(pm, name), keywords

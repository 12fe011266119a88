"""What lets one PyMC model be both plain to read and quick to sample.

The variables keep their own meanings and priors. The change to `Geometry`'s coordinates is a
transform, which a sampler sees and a reader does not. A transform is shown only its variable's
inputs, so `Free` takes what it depends on as inputs that are no part of its distribution.
"""

from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.tensor.random.op import RandomVariable

from bayes_splines.latent.geometry import Geometry

type Tensor = Any


@dataclass(eq=False)
class Standardized(Transform):
    """For u ~ Normal(0, sd): its distance from the normal that `Geometry` gives it at this sd."""

    geometry: Geometry
    name, ndim_supp = "standardized", 1

    def backward(self, raw: Tensor, *inputs: Tensor) -> Tensor:
        geometry, variance = self.geometry, self._variance(inputs[-1])
        alone = variance * geometry.score + pt.sqrt(variance) * raw
        return geometry.axes @ (alone - variance * (geometry.coupling @ alone))

    def forward(self, u: Tensor, *inputs: Tensor) -> Tensor:
        geometry, variance = self.geometry, self._variance(inputs[-1])
        coupled = pt.eye(u.shape[0]) - variance[:, None] * geometry.coupling
        alone = pt.linalg.solve(geometry.axes @ coupled, u)
        return (alone - variance * geometry.score) / pt.sqrt(variance)

    def log_jac_det(self, raw: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(self._variance(inputs[-1])).sum() / 2

    def _variance(self, sd: Tensor) -> Tensor:
        precision = sd**-2 * pt.ones_like(self.geometry.score)
        return 1 / (self.geometry.information + precision @ self.geometry.axes**2)


class Whitened(Transform):
    """For a `Free` variable: centre + whitening @ z, for a triangular whitening."""

    name, ndim_supp = "whitened", 1

    def backward(self, z: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[-2] + inputs[-1] @ z

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.linalg.solve(inputs[-1], value - inputs[-2])

    def log_jac_det(self, z: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(pt.abs(pt.diagonal(inputs[-1]))).sum()


class Free(RandomVariable):
    """Unpenalized coefficients b, for which root @ b ~ Normal(mean, I). With no rows it is flat."""

    name, signature, dtype = "free", "(m),(m,n),(n),(n,n)->(n)", "floatX"
    _print_name = "Flat", r"\operatorname{Flat}"

    def dist_params(self, node: Any) -> list[Tensor]:
        return []

    @classmethod
    def rng_fn(cls, *_: Any) -> Any:
        raise NotImplementedError("Unpenalized coefficients have no prior to draw from.")


class FreeNormal(Free):
    _print_name = "Normal", r"\operatorname{Normal}"

    def dist_params(self, node: Any) -> list[Tensor]:
        return node.inputs[2:4]


def free(
    name: str, prior: tuple[Tensor, Tensor] | None, centre: Tensor, whitening: Tensor
) -> Tensor:
    """A `Free` variable of the current model. The prior is its mean and root."""
    mean, root = prior or (pt.zeros(0), pt.zeros((0, centre.shape[0])))
    kind, rng = FreeNormal() if prior else Free(), pt.random.shared_rng(seed=None)
    _, variable = kind(mean, root, centre, whitening, rng=rng, return_next_rng=True)
    return pm.modelcontext(None).register_rv(variable, name, default_transform=Whitened())


@_logprob.register(Free)
def _log_density(op: Free, values: list[Tensor], *inputs: Tensor, **_: Any) -> Tensor:
    mean, root = inputs[2:4]
    return -((root @ values[0] - mean) ** 2).sum() / 2


@_support_point.register(Free)
def _centre(op: Free, variable: Tensor, *inputs: Tensor) -> Tensor:
    return inputs[-2]


class Scaled(Transform):
    """For `Effects`: centre + spread × z."""

    name, ndim_supp = "scaled", 1

    def backward(self, z: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[-2] + inputs[-1] * z

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - inputs[-2]) / inputs[-1]

    def log_jac_det(self, z: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-1]).sum()


class Effects(Free):
    """Normal(0, sd), for the effects of many groups."""

    signature, _print_name = "(),(),(n),(n)->(n)", FreeNormal._print_name
    dist_params = FreeNormal.dist_params


class UnequalEffects(Effects):
    signature = "(),(n),(n),(n)->(n)"


def effects(name: str, sd: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    rng = pt.random.shared_rng(seed=None)
    _, variable = (Effects() if sd.ndim == 0 else UnequalEffects())(
        0, sd, centre, spread, rng=rng, return_next_rng=True
    )
    return pm.modelcontext(None).register_rv(variable, name, default_transform=Scaled())


@_logprob.register(Effects)
def _normal(op: Effects, values: list[Tensor], *inputs: Tensor, **_: Any) -> Tensor:
    return pm.Normal.logp(values[0], *inputs[2:4]).sum()

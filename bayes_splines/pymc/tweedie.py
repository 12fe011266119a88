"""The Tweedie distribution, which PyMC lacks: the sum of a Poisson number of gamma amounts."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayes_splines.families.tweedie import compound_draws
from bayes_splines.families.tweedie_series import TERMS
from bayes_splines.pymc.internals import Continuous, RandomVariable, printed_as
from bayes_splines.pymc.variables import Tensor

# The distribution function sums over the whole Poisson distribution, which is wider than the
# density's terms by up to √20. It takes so many times as many terms.
_WIDER = 4


@printed_as("Tweedie")
class _TweedieVariable(RandomVariable):
    """Draws a Poisson number of amounts, and then their sum."""

    name = "tweedie"
    signature = "(),(),()->()"
    dtype = "floatX"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> Any:
        mu, phi, power, size = arguments
        rate = _rate(mu, phi, power)
        return compound_draws(rng, mu, np.broadcast_to(rate, size or np.shape(rate)), power)


class Tweedie(Continuous):
    """The distribution with the mean `mu` and the variance phi × mu^power, for 1 < power < 2."""

    rv_op = _TweedieVariable()

    @classmethod
    def dist(cls, mu: Tensor, phi: Tensor, power: Tensor, **keywords: object) -> Tensor:
        return super().dist(list(map(pt.as_tensor, (mu, phi, power))), **keywords)

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(rv) + mu

    def logp(y: Tensor, mu: Tensor, phi: Tensor, power: Tensor) -> Tensor:
        """log P(0) = −λ, and log p(y) = log Σⱼ Poisson(j; λ) Gamma(y; jα, scale)."""
        positive_y = pt.switch(y > 0, y, mu)
        rate, shape, x = _in_amounts(positive_y, mu, phi, power)
        j, log_chances = _numbers_near(_rate(positive_y, phi, power), rate, power, TERMS)
        log_gammas = j * shape * pt.log(x) - x - pt.gammaln(j * shape)
        of_positive = pt.logsumexp(log_chances + log_gammas, axis=-1) - pt.log(positive_y)
        return pt.switch(y > 0, of_positive, pt.switch(y < 0, -np.inf, -rate))

    def logcdf(y: Tensor, mu: Tensor, phi: Tensor, power: Tensor) -> Tensor:
        """log [exp(−λ) + Σⱼ Poisson(j; λ) P(Gamma(jα, scale) ≤ y)]."""
        rate, shape, x = _in_amounts(pt.maximum(y, 0), mu, phi, power)
        j, log_chances = _numbers_near(rate, rate, power, _WIDER * TERMS)
        total = pt.exp(-rate) + (pt.exp(log_chances) * pt.gammainc(j * shape, x)).sum(axis=-1)
        return pt.switch(y < 0, -np.inf, pt.log(total))


def _rate(mu: Any, phi: Any, power: Any) -> Any:
    """The expected number of amounts, λ = mu^(2 − power)/(phi (2 − power))."""
    return mu ** (2 - power) / (phi * (2 - power))


def _in_amounts(y: Tensor, mu: Tensor, phi: Tensor, power: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return λ, and with a last axis for the number of amounts, their shape α and y/scale."""
    shape = (2 - power) / (power - 1)
    scale = phi * (power - 1) * mu ** (power - 1)
    return _rate(mu, phi, power), shape[..., None], (y / scale)[..., None]


def _numbers_near(centre: Tensor, rate: Tensor, power: Tensor, terms: int) -> tuple[Tensor, Tensor]:
    """Choose numbers of amounts j around a `centre`, and give the log probability each stands for.

    A sum's terms change smoothly over √(centre (power − 1)) values of j, so a stride of half of
    that loses nothing.
    """
    stride = pt.maximum(pt.floor(pt.sqrt(centre * (power - 1)) / 2), 1)[..., None]
    first = pt.maximum(pt.floor(centre)[..., None] - stride * (terms // 2), 1)
    j = first + stride * np.arange(terms)
    rate = rate[..., None]
    return j, j * pt.log(rate) - rate - pt.gammaln(j + 1) + pt.log(stride)

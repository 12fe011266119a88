"""Links: the scales on which a family's parameters are sums of terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy


@dataclass(frozen=True)
class Link:
    """A link function g, with η = g(μ), and what the chain rule needs of its inverse.

    Attributes
    ----------
    forward, inverse
        η as a function of μ, and μ as a function of η.
    slope, bend
        The derivatives dμ/dη and d²μ/dη², both as functions of μ.
    """

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    bend: Callable[[Any], Any]

    def __reduce__(self) -> str:
        """Pickle a link as the name of its constant in this module, since lambdas cannot be."""
        return self.name.upper()


# This bound keeps a mean finite and off zero, where data such as all-zero counts leave it free.
_LARGEST_EXPONENT = 250.0
# Past this log odds, a probability would round to exactly 1.
_LARGEST_LOG_ODDS = 36.0

IDENTITY = Link(
    "identity",
    forward=lambda mu: mu,
    inverse=lambda eta: eta,
    slope=np.ones_like,
    bend=np.zeros_like,
)
LOG = Link(
    "log",
    forward=np.log,
    inverse=lambda eta: np.exp(np.asarray(eta).clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)),
    slope=lambda mu: mu,
    bend=lambda mu: mu,
)


def _inverse_logit(eta: Any) -> Any:
    """μ = 1 / (1 + exp(−η)), kept strictly between 0 and 1."""
    odds_against = np.exp(np.asarray(-eta).clip(-_LARGEST_LOG_ODDS, _LARGEST_EXPONENT))
    return 1 / (1 + odds_against)


LOGIT = Link(
    "logit",
    forward=lambda mu: scipy.special.logit(mu),  # The lambda puts off importing scipy.special.
    inverse=_inverse_logit,
    slope=lambda mu: mu * (1 - mu),
    bend=lambda mu: mu * (1 - mu) * (1 - 2 * mu),
)

# The powers that a Tweedie response may have. Below these its density is a row of spikes, whose
# likelihood rounded data would make unbounded. At 2 it is a gamma response, which has no zeros.
POWER_RANGE = 1.05, 1.99
_LOWEST, _HIGHEST = POWER_RANGE
_WIDTH = _HIGHEST - _LOWEST
SCALED_LOGIT = Link(
    "scaled_logit",
    forward=lambda p: LOGIT.forward((p - _LOWEST) / _WIDTH),
    inverse=lambda eta: _LOWEST + _WIDTH * _inverse_logit(eta),
    slope=lambda p: (p - _LOWEST) * (_HIGHEST - p) / _WIDTH,
    bend=lambda p: (p - _LOWEST) * (_HIGHEST - p) * (_LOWEST + _HIGHEST - 2 * p) / _WIDTH**2,
)

# The rest are transformations that a formula may apply to a column y.
LOG1P = Link(
    "log1p",
    forward=np.log1p,
    inverse=lambda eta: LOG.inverse(eta) - 1,
    slope=lambda y: 1 + y,
    bend=lambda y: 1 + y,
)
LOG10 = Link(
    "log10",
    forward=np.log10,
    inverse=lambda eta: LOG.inverse(eta * np.log(10)),
    slope=lambda y: y * np.log(10),
    bend=lambda y: y * np.log(10) ** 2,
)
SQRT = Link(
    "sqrt",
    forward=np.sqrt,
    inverse=lambda eta: np.maximum(eta, 0) ** 2,
    slope=lambda y: 2 * np.sqrt(y),
    bend=lambda y: 2.0 * (y > 0),
)

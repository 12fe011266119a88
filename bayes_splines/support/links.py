"""Links: the scales on which a family's parameters are sums of terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy


@dataclass(frozen=True)
class Link:
    """A link function, its inverse, and the inverse's first two derivatives in terms of μ."""

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    bend: Callable[[Any], Any]

    def __reduce__(self) -> str:
        return self.name.upper()


IDENTITY = Link("identity", lambda mu: mu, lambda eta: eta, np.ones_like, np.zeros_like)
# The bounds keep a mean finite and off zero, where data such as all-zero counts leave it free.
LOG = Link(
    "log",
    np.log,
    lambda eta: np.exp(np.asarray(eta).clip(-250.0, 250.0)),
    lambda mu: mu,
    lambda mu: mu,
)
LOGIT = Link(
    "logit",
    lambda mu: scipy.special.logit(mu),
    lambda eta: 1 / (1 + np.exp(np.asarray(-eta).clip(-36.0, 250.0))),
    lambda mu: mu * (1 - mu),
    lambda mu: mu * (1 - mu) * (1 - 2 * mu),
)

LOG1P = Link("log1p", np.log1p, lambda eta: LOG.inverse(eta) - 1, lambda y: 1 + y, lambda y: 1 + y)
LOG10 = Link(
    "log10",
    np.log10,
    lambda eta: LOG.inverse(eta * np.log(10)),
    lambda y: y * np.log(10),
    lambda y: y * np.log(10) ** 2,
)
SQRT = Link(
    "sqrt",
    np.sqrt,
    lambda eta: np.maximum(eta, 0) ** 2,
    lambda y: 2 * np.sqrt(y),
    lambda y: 2.0 * (y > 0),
)

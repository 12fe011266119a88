"""The log axis, along which a curve of a dose or another skewed x is often smooth."""

from dataclasses import dataclass

import numpy as np

from bayes_splines.support.arrays import Array


@dataclass(frozen=True)
class LogAxis:
    """u = log(x − origin). Below the `lower` end of the data it goes on as a straight line."""

    origin: float
    lower: float

    def forward(self, x: Array) -> Array:
        inside = np.maximum(x, self.lower)
        return np.log(inside - self.origin) + (x - inside) * self.slope(x)

    def inverse(self, u: Array) -> Array:
        inside = np.maximum(u, np.log(self.lower - self.origin))
        return self.origin + np.exp(inside) * (1 + u - inside)

    def slope(self, x: Array) -> Array:
        return 1 / (np.maximum(x, self.lower) - self.origin)

    def bend(self, x: Array) -> Array:
        return np.where(x < self.lower, 0, -(self.slope(x) ** 2))

    def describe(self, name: str) -> str:
        if self.origin == 0:
            return f"log({name})"
        return f"log({name} {'-' if self.origin > 0 else '+'} {abs(self.origin):.12g})"

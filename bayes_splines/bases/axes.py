"""The log axis, along which a curve of a dose or another skewed x is often smooth."""

from dataclasses import dataclass

import numpy as np

from bayes_splines.support.arrays import Array


@dataclass(frozen=True)
class LogAxis:
    """u = log(x − origin), continued below the `lower` end of the data so that every x has a place.

    At d = (lower − x)/(lower − origin), u has fallen from that end by d as far as the origin, and
    by 1 + log d past it. A straight line there would be as steep as the logarithm is at `lower`,
    and put an x just below the origin thousands of times the data's width away.
    """

    origin: float
    lower: float

    def forward(self, x: Array) -> Array:
        depth = np.maximum(self.lower - x, 0) / self._gap
        fall = np.minimum(depth, 1) + np.log(np.maximum(depth, 1))
        return np.log(np.maximum(x, self.lower) - self.origin) - fall

    def inverse(self, u: Array) -> Array:
        end = np.log(self._gap)
        fall = np.maximum(end - u, 0)
        depth = np.minimum(fall, 1) * np.exp(np.maximum(fall - 1, 0))
        return self.origin + np.exp(np.maximum(u, end)) - depth * self._gap

    def slope(self, x: Array) -> Array:
        return 1 / np.maximum(np.maximum(x, self.lower) - self.origin, self.lower - x)

    def bend(self, x: Array) -> Array:
        sign = np.select([x >= self.lower, x < self.origin], [-1, 1], 0)
        return sign * self.slope(x) ** 2

    @property
    def _gap(self) -> float:
        return self.lower - self.origin

    def describe(self, name: str) -> str:
        if self.origin == 0:
            return f"log({name})"
        return f"log({name} {'-' if self.origin > 0 else '+'} {abs(self.origin):.12g})"

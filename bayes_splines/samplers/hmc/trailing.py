"""The preconditioner of the many coordinates that are taken one by one, such as groups.

    state = centre + scale × (q + κ(√(q² + 9) − 3))

Near zero the bracket is q + κq²/6, which gives a standard normal the skewness κ. A group with a few
counts has a small one, but thousands of those together would shorten every step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayes_splines.support.arrays import Array

# The mean of √(q² + 9) − 3 for a standard normal q.
_MEAN_BEND = 0.155
# With a smaller sum of squared skewnesses, the bends cost more than they save.
_WORTH_BENDING = 8.0


@dataclass(frozen=True, eq=False)
class Trailing:
    """The map, for arrays with a row for each chain. `skewness` is None if it is straight."""

    centre: Array
    scale: Array
    skewness: Array | None = None

    MOMENTS: ClassVar[int] = 5

    @classmethod
    def standard(cls, size: int) -> "Trailing":
        return cls(np.zeros(size), np.ones(size))

    @staticmethod
    def moments(states: Array, gradients: Array) -> Array:
        """The sums over some draws from which `fitted` learns.

        The density exp(−x²/2 + κx³/6) has the gradient −x + κx²/2. So the last has the mean κ.
        """
        squares = states * states
        terms = (
            states,
            squares,
            gradients,
            gradients * gradients,
            (gradients + states) * (squares - 1),
        )
        return np.array([each.sum(axis=0) for each in terms])

    @classmethod
    def fitted(cls, means: Array) -> "Trailing":
        """The map that the means of those `moments` ask for."""
        place, place_square, gradient, gradient_square, skewness = means
        scale = geometric_scale(place_square - place**2, gradient_square - gradient**2)
        centre = place + scale**2 * gradient
        # The mean of the remainder's gradient, times that of x² − 1, is no part of their
        # covariance.
        skewness = np.clip(skewness - (gradient + place) * (place_square - 1), -0.5, 0.5)
        if skewness @ skewness < _WORTH_BENDING:
            return cls(centre, scale)
        return cls(centre - scale * skewness * _MEAN_BEND, scale, skewness)

    def forward(self, q: Array, state: Array) -> tuple[Array | float, Callable[[Array], object]]:
        """Fill in the `state`. Returns the log Jacobian, and what passes a gradient back."""
        scale, centre = self.scale.astype(q.dtype), self.centre.astype(q.dtype)
        if self.skewness is None:
            np.multiply(q, scale, out=state)
            state += centre
            return 0.0, lambda gradient: np.multiply(gradient, scale, out=gradient)

        skewness = self.skewness.astype(q.dtype)
        squares = q * q + 9
        hyperbola = np.sqrt(squares)
        np.multiply(q + skewness * (hyperbola - 3), scale, out=state)
        state += centre
        ratio = skewness / hyperbola
        slope = 1 + ratio * q

        def backward(gradient: Array) -> None:
            gradient *= scale * slope
            gradient += 9 * ratio / (squares * slope)

        return np.log(slope).sum(axis=1), backward

    def inverse(self, state: Array) -> Array:
        """Nearly the q that give these states."""
        q = bent = (state - self.centre) / self.scale
        for _ in range(0 if self.skewness is None else 6):
            q = bent - self.skewness * (np.sqrt(q * q + 9) - 3)
        return q


def geometric_scale(variance: Array, gradient_variance: Array) -> Array:
    """The sd that is midway between what the draws and what their gradients say."""
    return ((variance + 1e-3) / (gradient_variance + 1e-3)) ** 0.25

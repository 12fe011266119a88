"""Rising functions that take a standard normal to the skewed distribution of one coordinate."""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

# The normal scores at which a function is fitted to the draws' quantiles.
_SCORES = np.linspace(-2.4, 2.4, 25)
# The least slope of a function, in robust standard deviations. It keeps both tails in reach.
_LEAST_SLOPE = 0.25
_INVERTED_AT = 2 * np.sinh(np.linspace(-4, 4, 401))


@dataclass(frozen=True, eq=False)
class Warp:
    """For each of some coordinates, c₀ + c₁e + c₂e² − c₃/e − c₄/e², where e − 1/e = ξ and e > 0.

    With c₁ to c₄ not negative it rises. c₁ = c₃ alone is a straight line, and c₂ or c₄ turns a
    normal tail into an exponential one. `coefficients` has a row for each c.
    """

    coefficients: Array

    @classmethod
    def straight(cls, centre: Array, sd: Array) -> "Warp":
        return cls(np.array([centre, sd, 0 * sd, sd, 0 * sd]))

    @classmethod
    def fitted(cls, draws: Array) -> "Warp":
        """The warp that takes normal scores nearest to the quantiles of some draws."""
        levels = scipy.special.ndtr(_SCORES) * (len(draws) - 1)
        quantiles = np.sort(draws, axis=0)[np.round(levels).astype(int)]
        e = (_SCORES + np.sqrt(_SCORES**2 + 4)) / 2
        basis = np.column_stack([e, e * e, -1 / e, -1 / (e * e)])
        coefficients = np.empty((5, draws.shape[1]))
        for position, values in enumerate(quantiles.T):
            least = _LEAST_SLOPE * (values[17] - values[7]) / (_SCORES[17] - _SCORES[7]) + 1e-9
            left = values - least * _SCORES
            extra = scipy.optimize.nnls(basis - basis.mean(axis=0), left - left.mean())[0]
            coefficients[0, position] = np.mean(left - basis @ extra)
            coefficients[1:, position] = extra + least * np.array([1, 0, 1, 0])
        return cls(coefficients)

    def __call__(self, xi: Array) -> tuple[Array, Array, Array]:
        """The coordinates, their slopes along ξ, and the derivatives of the log slopes."""
        level, first, second, third, fourth = self.coefficients
        width = np.sqrt(xi * xi + 4)
        e = (xi + width) / 2
        inverse = 1 / e
        up, far_up = first * e, second * e * e
        down, far_down = third * inverse, fourth * inverse * inverse
        # ∂e/∂ξ = e/width, so each power of e is multiplied by its exponent over the width.
        rate = up + down + 2 * (far_up + far_down)
        bend = (up - down + 4 * (far_up - far_down)) / rate
        return level + up + far_up - down - far_down, rate / width, (bend - xi / width) / width

    def inverse(self, values: Array) -> Array:
        """Nearly the ξ that give these values, which is enough during the warm-up."""
        table = self(_INVERTED_AT[:, None])[0]
        xi = np.empty(values.shape)
        for position in range(values.shape[1]):
            xi[:, position] = np.interp(values[:, position], table[:, position], _INVERTED_AT)
        return xi

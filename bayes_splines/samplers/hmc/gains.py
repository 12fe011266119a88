"""How the data's information about some coefficients changes with the rest of the model.

Lower noise pins a curve down more tightly, and so does a smaller spread between groups or a weaker
correlation in time. Coefficients that were standardized by their information at the mode alone
would lie in a funnel. So that information is multiplied by a *gain*, whose log is

    Σₖ aₖΔₖ + bₖ(√(1 + Δₖ²) − 1)  +  Σ (θ − θ̂)ᵀc

Here Δₖ is a hyperparameter's distance from its mode. The hyperbola passes through the true values a
little way to either side, and goes on straight. The second sum is over the coefficients of any
other parameter that has terms, such as a noise curve. A gain is only a choice of coordinates: a
poor one would slow the chains, and never change the posterior.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_splines.latent.marginal import Eliminated
from bayes_splines.latent.working import Working
from bayes_splines.support.arrays import Array

# Arrays with a row for each chain, by name: values, or the gradient along each of them.
type Named = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Gain:
    """The log gains of some coordinates. Each matrix has a column for each, or one for them all.

    Attributes
    ----------
    positions, mode
        The hyperparameters that matter, and their modal values.
    shape
        The rows aₖ, and then the rows bₖ.
    curves
        For each other parameter that has terms, its θ̂ and its matrix c.
    """

    positions: Array
    mode: Array
    shape: Array
    curves: Mapping[str, tuple[Array, Array]]

    def forward(self, points: Array, values: Named) -> tuple[Array, Callable[..., None]]:
        """The log gains, and a function that passes the gradient along them back, in place."""
        distance = points[:, self.positions] - self.mode
        hyperbola = np.sqrt(1 + distance * distance)
        log_gain = np.concatenate([distance, hyperbola - 1], axis=1) @ self.shape
        for name, (centre, slopes) in self.curves.items():
            log_gain = log_gain + (values[name] - centre) @ slopes

        def backward(along_gain: Array, along_points: Array, gradients: Named) -> None:
            for name, (_, slopes) in self.curves.items():
                gradients[name] += along_gain @ slopes.T
            if self.shape.shape[1] < along_gain.shape[1]:
                along_gain = along_gain.sum(axis=1, keepdims=True)
            along_shape = along_gain @ self.shape.T
            count = len(self.positions)
            bending = along_shape[:, count:] * distance / hyperbola
            along_points[:, self.positions] += along_shape[:, :count] + bending

        return log_gain, backward


class Probes:
    """A fit's statistics at its mode, and two sds to either side along each hyperparameter."""

    def __init__(self, fit: Working) -> None:
        model, point = fit.conditional.model, fit.mode.point
        self.positions = np.flatnonzero(~fit.hyper.diagonal & ~_of_dense_pairs(fit))
        self.mode = point[self.positions]
        sds = np.sqrt(np.diag(np.linalg.inv(fit.mode.curvature)))[self.positions]
        self.reach = np.clip(2 * sds, 0.05, 1.5)
        self.centre = fit.conditional.eliminated
        steps = np.eye(len(point))[self.positions] * self.reach[:, None]
        self.below = [model.eliminated(point - step) for step in steps]
        self.above = [model.eliminated(point + step) for step in steps]

    def gain(
        self, information: Callable[[Eliminated], Any], curves: Mapping[str, tuple[Array, Array]]
    ) -> Gain:
        """The gain of whatever `information` measures in a model's statistics."""
        centre = np.atleast_1d(information(self.centre))
        below, above = (
            np.log(np.reshape([information(each) for each in side], (-1, len(centre))) / centre)
            for side in (self.below, self.above)
        )
        reach = self.reach[:, None]
        slope = (above - below) / (2 * reach)
        bend = (above + below) / (2 * (np.sqrt(1 + reach**2) - 1))
        return Gain(self.positions, self.mode, np.vstack([slope, bend]), curves)


def _of_dense_pairs(fit: Working) -> Array:
    """The mask of the hyperparameters of levels and slopes that have columns."""
    hyper = fit.hyper
    mask = np.zeros(len(hyper), dtype=bool)
    for pair, first in enumerate(hyper.penalty.pairs):
        if hyper.penalty.weights[first].any():
            mask[[first, first + 1, hyper.place["correlation"].start + pair]] = True
    return mask

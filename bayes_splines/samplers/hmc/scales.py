"""The coordinates in which the scales of a series are sampled.

Whatever ρ is, the data pin down the sd of a series' innovations, and not that of the series. Where
the series is latent beside a noise σ, they pin down the sum of the two variances, and not how it is
shared. So the coordinates are the log of that total, and the log ratio d of its parts:

    log σ = total − ½ log(1 + e²ᵈ)        log τ = log σ + d − ½ log(1 − ρ²)

Each coordinate is shifted so that at the mode it equals the hyperparameter whose place it has. The
Jacobian is one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.priors import series as ar
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class SeriesScales:
    """The map from those coordinates to points, with a row for each chain.

    Attributes
    ----------
    rho, sd
        The positions of logit ρ and of the series' log sd. That is None for errors whose σ is a
        curve.
    sigma, log_ratio
        The position of log σ beside latent states, if it has one, and d at the mode.
    """

    mode: Array
    rho: int
    sd: int | None
    sigma: int | None = None
    log_ratio: float = 0.0

    def forward(self, coordinates: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """The points, what ρ adds to the series' log sd, and the chain rule for both."""
        points = coordinates.copy()
        inflation, rate = ar.log_inflation(points[:, self.rho])
        inflation = inflation - ar.log_inflation(self.mode[self.rho])[0]
        if self.sigma is not None:
            log_ratio = self.log_ratio + points[:, self.sd] - self.mode[self.sd]
            taken = np.logaddexp(0, 2 * log_ratio) - np.logaddexp(0, 2 * self.log_ratio)
            points[:, self.sigma] -= taken / 2
            points[:, self.sd] += points[:, self.sigma] - self.mode[self.sigma]
        if self.sd is not None:
            points[:, self.sd] += inflation

        def backward(along_points: Array, along_inflation: Array) -> Array:
            along = along_points.copy()
            along[:, self.rho] += rate * (along_inflation if self.sd is None else along[:, self.sd])
            if self.sigma is not None:
                along[:, self.sigma] += along[:, self.sd]
                along[:, self.sd] -= along[:, self.sigma] * scipy.special.expit(2 * log_ratio)
            return along

        return points, inflation, backward

    def jacobian(self) -> Array:
        """∂ point / ∂ coordinates at the mode."""
        count = len(self.mode)
        return self.forward(np.tile(self.mode, (count, 1)))[2](np.eye(count), np.zeros(count))

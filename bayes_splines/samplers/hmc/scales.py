"""The coordinates in which the scales of a series are sampled.

Whatever ρ is, the data pin down the sd of a series' innovations, and not that of the series. Where
the series is latent beside a noise σ, they pin down the sum of the two variances, and not how it is
shared. So the coordinates are the log of that total, and the log ratio d of its parts:

    log σ = total − ½ log(1 + e²ᵈ)        log τ = log σ + d − ½ log(1 − ρ²)

Each coordinate is shifted so that at the mode it equals the hyperparameter whose place it has. The
Jacobian is one. Where σ is a curve, its intercept takes the place of log σ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.priors import series as ar
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class SeriesScales:
    """The map from the sampled coordinates of an ar() term to its hyperparameters.

    Attributes
    ----------
    mode
        All the hyperparameters at their mode, where the coordinates equal them.
    rho
        The position of logit ρ.
    sigma
        The position of a constant log σ. None if σ is a curve, or if the family has none.
    state
        The position of the latent states' log sd. None for serial errors, whose sd is σ.
    log_ratio
        The modal log ratio d of the innovations' sd to the noise's. None unless the model has both
        latent states and a σ.
    """

    mode: Array
    rho: int
    sigma: int | None
    state: int | None = None
    log_ratio: float | None = None

    def forward(
        self, coordinates: Array
    ) -> tuple[Array, Array, Callable[[Array, Array | float], Array]]:
        """Convert sampled coordinates, (chain, hyperparameter), to the model's hyperparameters.

        For an ar() term, HMC samples what the data pin down whatever ρ is: the innovations' sd or,
        beside a noise σ, the total of the two variances and their log ratio d. Returns the
        hyperparameters, the shift of log σ from its coordinate, and the function that passes
        gradients back.

        If σ is a curve, the caller must add the shift to its intercept, and then add that
        intercept's distance from its mode to the log sd of any latent states.
        """
        points = coordinates.copy()
        # The inflation is what ρ adds to the series' log sd, −½ log(1 − ρ²), less its modal value.
        inflation, inflation_derivative = ar.log_inflation(points[:, self.rho])
        inflation = inflation - ar.log_inflation(self.mode[self.rho])[0]
        shift = inflation if self.state is None else np.zeros(len(points))
        if self.log_ratio is not None:
            log_ratio = self.log_ratio + points[:, self.state] - self.mode[self.state]
            # log (total variance / noise variance) = log(1 + e²ᵈ), less its value at the mode.
            log_excess = np.logaddexp(0, 2 * log_ratio) - np.logaddexp(0, 2 * self.log_ratio)
            shift = -log_excess / 2
        if self.sigma is not None:
            points[:, self.sigma] += shift
        if self.state is not None:
            points[:, self.state] += inflation
            if self.sigma is not None:
                points[:, self.state] += points[:, self.sigma] - self.mode[self.sigma]

        def backward(points_gradient: Array, shift_gradient: Array | float) -> Array:
            """Find the gradient along HMC's ar() coordinates, from that along the hyperparameters.

                serial errors:   log σ = coordinate + inflation(ρ)
                latent states:   log σ = total − ½ log(1 + e²ᵈ)    log τ = log σ + d + inflation(ρ)

            The inflation is −½ log(1 − ρ²). `shift_gradient` is the gradient along the intercept of
            log σ, and is used only if σ is a curve.
            """
            gradient = points_gradient.copy()
            if self.sigma is not None:
                if self.state is not None:
                    gradient[:, self.sigma] += gradient[:, self.state]
                shift_gradient = gradient[:, self.sigma]
            inflation_gradient = shift_gradient if self.state is None else gradient[:, self.state]
            gradient[:, self.rho] += inflation_derivative * inflation_gradient
            if self.log_ratio is not None:
                gradient[:, self.state] -= shift_gradient * scipy.special.expit(2 * log_ratio)
            return gradient

        return points, shift, backward

    def jacobian(self) -> Array:
        """The matrix ∂ hyperparameters / ∂ coordinates at the mode.

        It carries Laplace's covariance over to the coordinates in which HMC samples an ar() term.
        Each row comes from passing one unit vector back through the chain rule.
        """
        count = len(self.mode)
        _, _, backward = self.forward(np.tile(self.mode, (count, 1)))
        return backward(np.eye(count), 0.0)

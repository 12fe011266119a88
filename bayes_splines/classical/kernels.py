"""Kernels, scaled as in R's `ksmooth`: their quartiles lie at ±bandwidth/4."""

from dataclasses import dataclass

import numpy as np

from bayes_splines.support.arrays import Array


@dataclass(frozen=True)
class Kernel:
    """The weight exp(−decay · z²/2) for |z| ≤ reach, where z is a distance in bandwidths."""

    reach: float
    decay: float

    def weights(self, x: Array, at: Array, bandwidth: float) -> Array:
        """The weight of each x (columns) in the window around each of `at` (rows)."""
        half, centre = self.reach * bandwidth, at[:, None]
        inside = (x >= centre - half) & (x <= centre + half)
        return np.where(inside, np.exp(-0.5 * self.decay * ((x - centre) / bandwidth) ** 2), 0.0)


_GAUSSIAN_SD = 0.3706506

KERNELS = {
    "gaussian": Kernel(reach=4 * _GAUSSIAN_SD, decay=_GAUSSIAN_SD**-2),
    "box": Kernel(reach=0.5, decay=0.0),
}

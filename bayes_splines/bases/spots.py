"""A rough spot: extra curvature within one stretch of x, with a variance of its own.

Its second derivative is piecewise linear on 15 even knots. The values there are independent, with
an sd that falls as (1 + z²)⁻³ from the middle of the stretch. Outside it, the spot is straight.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bayes_splines.inputs.profile import Profile
from bayes_splines.support.arrays import Array

# In knot spacings, from the middle of a spot to each end.
REACH = 8
KNOTS = np.arange(1 - REACH, REACH)


@dataclass(frozen=True, eq=False)
class Spot:
    """Columns with a unit penalty, scaled so that τ is their root mean square within the stretch.

    Attributes
    ----------
    ends, span
        Those of the stretch, and of the data.
    trend
        The straight line that is taken from each column, so that over the data it has none.
    """

    ends: Array
    span: Array
    trend: Array

    @classmethod
    def of(cls, ends: Array, profile: Profile) -> "Spot":
        raw = cls(ends, np.array([profile.lower, profile.upper]), np.zeros((2, 1)))
        root = np.sqrt(profile.counts)[:, None]
        line = np.vander(raw._position(profile.points), 2)
        trend = np.linalg.lstsq(line * root, raw.columns(profile.points) * root)[0]
        return replace(raw, trend=trend)

    @property
    def spacing(self) -> float:
        return float(self.ends[1] - self.ends[0]) / (2 * REACH)

    @property
    def width(self) -> int:
        return int(self._used.sum())

    @property
    def edges(self) -> Array:
        """The points within the data between which it is a cubic."""
        edges = np.linspace(self.ends[0], self.ends[1], 2 * REACH + 1)
        return edges[(edges > self.span[0]) & (edges < self.span[1])]

    def columns(self, x: Array, deriv: int = 0) -> Array:
        inside = np.clip(x, *self.span)
        z, beyond = self._position(inside), (x - inside)[:, None] / self.spacing
        values = shapes(z, deriv)[:, self._used]
        if deriv == 0:
            values += beyond * shapes(z, 1)[:, self._used] if beyond.any() else 0
            return values - np.vander(self._position(x), 2) @ self.trend
        return (
            values - self.trend[0] if deriv == 1 else values * (beyond == 0)
        ) / self.spacing**deriv

    @property
    def _used(self) -> Array:
        """The knots that bend it within the data."""
        first, last = self._position(self.span)
        return (first - 0.5 < KNOTS) & (last + 0.5 > KNOTS)

    def _position(self, x: Array) -> Array:
        return (x - self.ends.mean()) / self.spacing


def shapes(z: Array, deriv: int = 0) -> Array:
    """Each knot's function at z, in knot spacings from the middle."""
    return _hinges(z, deriv) * _sds()


def detrended(values: Array, z: Array) -> Array:
    line = np.vander(z, 2)
    return values - line @ np.linalg.lstsq(line, values)[0]


def _hinges(z: Array, deriv: int) -> Array:
    """(z − knot)₊ with its corner rounded, so that its second derivative is a hat."""
    offset = z[:, None] - KNOTS
    hat = np.maximum(1 - np.abs(offset), 0)
    if deriv == 0:
        return np.maximum(offset, 0) + hat * hat * hat / 6
    return np.where(offset > 0, 1 - hat**2 / 2, hat**2 / 2) if deriv == 1 else hat


@cache
def _sds() -> Array:
    taper, z = (1 + (KNOTS / 4) ** 2) ** -3, np.linspace(-REACH, REACH, 65)
    return taper / np.sqrt((detrended(_hinges(z, 0) * taper, z) ** 2).sum(axis=1).mean())

"""How a trend of time goes on past its data: a damped slope, and new bends.

Let m be the mean slope of the curve f over the data. Its bends have a size and a duration,

    s² = the mean of (f′ − m)²        T = s / √(the mean of f″²)

At a time h past the end b, the slope has fallen back from f′(b) to m by the share 1 − exp(−h/F):

    f(b + h) = f(b) + f′(b) h + (m − f′(b)) F ramp(h/F)        ramp(u) = u − 1 + exp(−u)

F is T, but for an end so steep that it would carry the curve further than `STEEPEST` × s T.

New bends add a slope that starts at 0 and then wanders as an Ornstein–Uhlenbeck process, with the
sd `SHARPER` × s and the time scale T / `SHARPER`. Their sum has a variance that grows as D h,
with D = 2 `SHARPER` s² T. It is divided by 1 + h/H, so that it levels off at DH = 2 var f, which is
that of the difference between two of the curve's past values.

Times before the data mirror all this.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np

from bayes_splines.support.arrays import Array

# A fitted curve shows a series' turns smoothed. Each new bend moves the curve as far as an old one,
# in an eighth of the time. With 1, 95% bands held about 83% of the later values of real series.
SHARPER = 8.0
# An end slope further than this many s from the mean is likely a last wiggle, and fades sooner.
STEEPEST = 2.0
# The white noise that drives the bends is constant between these times, in units of their time
# scale. The steps lengthen, so that few reach very far.
_STEPS = 8 * np.expm1(np.arange(225) / 32)
SHOCKS = len(_STEPS) - 1

# A spline's columns at some times, or their derivative of some order.
type Columns = Callable[[Array, int], Array]


@dataclass(frozen=True, eq=False)
class Trend:
    """All are on the spline's own axis.

    Attributes
    ----------
    ends
        The first and last times of the data.
    duration
        T, the time that a bend lasts.
    fading
        F at each end, the time over which its slope fades.
    horizon
        H, the time over which the new bends' variance levels off.
    sizes
        s for each of the term's curves.
    """

    ends: Array
    duration: float
    fading: Array
    horizon: float
    sizes: Array

    @classmethod
    def of(cls, times: Array, columns: Columns, mean_square: Callable[[Array], Array]) -> "Trend":
        """From the curve's `columns`, measured at some rising times that run from end to end.

        `mean_square` takes rows of columns, and gives the expected square of each row's product
        with the coefficients, in the shape (curves, rows).
        """
        values = columns(times, 0)
        steps = np.diff(times)
        span = steps.sum()
        slopes = np.diff(values, axis=0) / steps[:, None]
        mean_slope = (values[-1] - values[0]) / span
        variances = mean_square(slopes - mean_slope) @ steps / span
        # The mean of f″² is Σ (change of slope)² / (time between the slopes), over the span.
        between = (steps[1:] + steps[:-1]) / 2
        roughness = mean_square(np.diff(slopes, axis=0)) @ (1 / between) / span
        if not (variances.any() and roughness.any()):
            return cls(
                times[[0, -1]], float(span), np.full(2, span), float(span), np.sqrt(variances)
            )
        duration = np.sqrt(variances.sum() / roughness.sum())
        end_slopes = columns(times[[0, -1]], 1)
        steepness = np.sqrt(mean_square(end_slopes - mean_slope).sum(axis=0) / variances.sum())
        fading = duration / np.maximum(steepness / STEEPEST, 1)
        middles = (values[1:] + values[:-1]) / 2
        spreads = mean_square(middles - steps @ middles / span) @ steps / span
        horizon = spreads.sum() / (SHARPER * variances.sum() * duration)
        return cls(times[[0, -1]], float(duration), fading, float(horizon), np.sqrt(variances))

    def continued(self, columns: Columns, times: Array, deriv: int) -> Array:
        """Some columns, or their derivative, with the damped line in their place past the ends."""
        values = columns(times, deriv)
        for end, fading, sign in zip(self.ends, self.fading, (-1, 1), strict=True):
            rows = np.flatnonzero(sign * (times - end) > 0)
            if not len(rows):
                continue
            mean_slope = np.diff(columns(self.ends, 0), axis=0) / np.ptp(self.ends)
            end_slope = columns(np.array([end]), 1)
            elapsed = (times[rows] - end)[:, None]
            line = columns(np.array([end]), 0) + elapsed * end_slope, end_slope, 0.0
            faded = _ramp(np.abs(elapsed) / fading, deriv) * (sign * fading) ** (1 - deriv)
            values[rows] = line[deriv] + faded * (mean_slope - end_slope)
        return values

    def bends(self, times: Array, deriv: int) -> Array:
        """What each standard normal shock adds at each time to a curve with s = 1, or its slope.

        There are `SHOCKS` columns for the times before the data, and as many for those after.
        """
        found = np.zeros((len(times), 2, SHOCKS))
        for side, sign in enumerate((-1, 1)):
            elapsed = sign * (times - self.ends[side])
            rows = np.flatnonzero(elapsed > 0)
            found[rows, side] = sign**deriv * self._levelled(elapsed[rows, None], deriv)
        return found.reshape(len(times), 2 * SHOCKS)

    def beyond(self, times: Array) -> Array:
        return (times < self.ends[0]) | (times > self.ends[1])

    def _levelled(self, elapsed: Array, deriv: int) -> Array:
        """The responses times (1 + h/H)^−½, or by Leibniz's rule that product's derivative."""
        factor = (1 + elapsed / self.horizon) ** -0.5
        rate = 1 / (self.horizon + elapsed)
        factors = factor, -factor * rate / 2, 0.75 * factor * rate**2
        total = factor * self._responses(elapsed, deriv)
        for n in range(1, deriv + 1):
            total += comb(deriv, n) * factors[n] * self._responses(elapsed, deriv - n)
        return total

    def _responses(self, elapsed: Array, deriv: int) -> Array:
        """What the noise in each of the `_STEPS` has added so long after the end, or its slope."""
        scale = self.duration / SHARPER
        ramps = _ramp(elapsed / scale - _STEPS, deriv) * scale ** (1 - deriv)
        return -SHARPER * np.diff(ramps, axis=1) * np.sqrt(2 / np.diff(_STEPS))


def _ramp(u: Array, deriv: int) -> Array:
    """u − 1 + exp(−u), or its derivative, and 0 where u is negative."""
    faded = -np.expm1(-np.maximum(u, 0))
    return np.where(u > 0, (u - faded, faded, 1 - faded)[deriv], 0.0)

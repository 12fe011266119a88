"""The two margins of a distributed lag: functions of the exposure, and functions of the lag.

Both are scaled so that their coefficients have independent priors of one size, τ.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.bases.basis import natural
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.inputs.profile import Profile
from bayes_splines.support.arrays import Array

# So many knots are spread evenly in u, and then rounded to whole lags, which merges the first few.
_KNOTS = 12
# The exposure's knots are evenly spaced normal scores, which leave so many values beyond each end.
_BEYOND = 2
# Each tail of the exposure that has its own τ holds this share of its values.
_TAIL = 0.05


@dataclass(frozen=True, eq=False)
class ExposureBasis:
    """A line in the exposure, and for each knot a natural spline that bends there alone.

    Risks often change abruptly in one tail, as in a heat wave. A curve with one τ would then have
    to ripple everywhere else. So the knots reach far into the tails, and the bends of the low tail,
    the middle and the high tail each have their own τ. `parts` names the one for each function.
    """

    splines: BSplines
    coefficients: Array
    parts: list[str]

    @classmethod
    def of(cls, profile: Profile, k: int) -> "ExposureBasis":
        """Build at most k − 1 functions that average zero over the exposures in a `profile`.

        The line has a variance of one, and so have the splines together.
        """
        reach = scipy.special.ndtri(1 - min(_BEYOND / profile.counts.sum(), _TAIL))
        scores = np.linspace(-reach, reach, k)[1:-1]
        knots = np.unique(profile.row_quantiles(scipy.special.ndtr(scores)))
        knots = knots[(profile.lower < knots) & (knots < profile.upper)]
        basis = natural(profile, knots=list(knots), penalty=None)
        splines = basis.splines
        root_shares = np.sqrt(profile.counts / profile.counts.sum())[:, None]

        def weighted(coefficients: Array) -> Array:
            """Some splines at the exposures, scaled so that a sum of squares is their mean."""
            return root_shares * splines.evaluate(profile.points, coefficients)

        lines = splines.polynomials(profile.mean, profile.sd, 2)
        if not len(knots):
            return cls(splines, lines[:, 1:], ["line"])

        # Under the penalty ∫f″², the curvature at a knot has a variance of one over its spacing.
        spacing = (splines.breakpoints[2:] - splines.breakpoints[:-2]) / 2
        bends = basis.span @ np.linalg.pinv(basis.design(knots, deriv=2)) / np.sqrt(spacing)
        bends -= lines @ (weighted(lines).T @ weighted(bends))
        bends /= np.linalg.norm(weighted(bends))
        low, high = profile.row_quantiles(np.array([_TAIL, 1 - _TAIL]))
        parts = np.select([knots < low, knots > high], ["low tail", "high tail"], "middle")
        return cls(splines, np.hstack([lines[:, 1:], bends]), ["line", *parts.tolist()])

    @property
    def size(self) -> int:
        """The number of functions."""
        return len(self.parts)

    def columns(self, x: Array, deriv: int = 0) -> Array:
        """The functions, or their derivatives, at x: shape (len(x), size)."""
        return self.splines.evaluate(x, self.coefficients, deriv)


@dataclass(frozen=True, eq=False)
class LagBasis:
    """Splines in the lag, whose prior is smooth and fades towards the longest lags.

    Effects change quickly over the first lags and slowly later, so these are natural splines in
    u = log(1 + lag). A profile f over the lags has the penalty

        Σ (1 + lag)² f(lag)²  +  c ∫ f″(u)² du

    The first part shrinks the long lags towards no effect. c makes the two parts equal for the
    smoothest profile that is not straight in u. The sum over the lags has a prior sd of τ.
    """

    splines: BSplines
    coefficients: Array

    @classmethod
    def of(cls, longest: int) -> "LagBasis":
        """Build the functions for the lags 0 to `longest`."""
        lags = np.arange(longest + 1)
        knots = np.log(np.unique(np.geomspace(1, longest + 1, _KNOTS).round()))
        penalty = "curvature" if longest > 1 else None
        basis = natural(np.log1p(lags), knots=list(knots[1:-1]), penalty=penalty)
        values = basis.design(np.log1p(lags))

        # Rotate to functions in which the first part of the penalty is I, and the second diagonal.
        fading = (values.T * (1 + lags) ** 2) @ values
        bending = sum(basis.penalties, np.zeros_like(fading))
        roughness, rotation = scipy.linalg.eigh(bending, fading)
        precision = 1 + (roughness / roughness[2] if penalty else 0)
        scaled = rotation / np.sqrt(precision)
        sd_of_sum = np.linalg.norm(values.sum(axis=0) @ scaled)
        return cls(basis.splines, basis.span @ scaled / sd_of_sum)

    @property
    def size(self) -> int:
        """The number of functions."""
        return int(self.coefficients.shape[1])

    def columns(self, lags: Array, deriv: int = 0) -> Array:
        """The functions at some lags, or their derivatives in the lag: shape (lags, size).

        With u = log(1 + lag), those are f′/(1 + lag) and (f″ − f′)/(1 + lag)².
        """
        u = np.log1p(lags)
        values = self.splines.evaluate(u, self.coefficients, deriv)
        if deriv == 2:
            values -= self.splines.evaluate(u, self.coefficients, 1)
        return values / (1 + lags[:, None]) ** deriv

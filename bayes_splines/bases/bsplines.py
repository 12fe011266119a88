"""B-splines on fixed knots: the stable form in which every basis is computed."""

from dataclasses import dataclass
from math import comb, factorial
from typing import Any, Literal

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class BSplines:
    """The B-splines of one degree on some breakpoints, continued linearly beyond them.

    Attributes
    ----------
    breakpoints
        The lower boundary, the interior knots and the upper boundary, in the units of x.
    ends
        "clamped" repeats the boundary knots, as R does. "open" continues their spacing outwards,
        as P-splines do. "periodic" does too, and wraps x round instead of continuing linearly.
    """

    breakpoints: Array
    degree: int
    ends: Literal["clamped", "open", "periodic"] = "clamped"

    @property
    def size(self) -> int:
        return len(self.breakpoints) + self.degree - 1

    @property
    def width(self) -> float:
        return float(self.breakpoints[-1] - self.breakpoints[0])

    def unit(self, x: Array) -> Array:
        """x on the scale on which the boundaries are 0 and 1."""
        return (x - self.breakpoints[0]) / self.width

    def evaluate(self, x: Array, coefficients: Array, deriv: int = 0) -> Array:
        """Derivative `deriv` at x of the splines whose coefficients are the columns given."""
        spline = scipy.interpolate.BSpline.construct_fast(
            self._knot_vector(), np.ascontiguousarray(coefficients), self.degree
        )
        u = self.unit(x) % 1 if self.ends == "periodic" else self.unit(x)
        inside = np.clip(u, 0, 1)
        values = spline(inside, deriv)
        beyond = np.flatnonzero(u != inside)
        if deriv == 0 and len(beyond):
            values[beyond] += (u - inside)[beyond, None] * spline(inside[beyond], 1)
        elif deriv > 1:
            values[beyond] = 0
        return values / self.width**deriv if deriv else values

    def design(self, x: Array, deriv: int = 0) -> Array:
        return self.evaluate(x, np.eye(self.size), deriv)

    def sparse_design(self, x: Array) -> Any:
        """The B-splines at points within the boundaries, as a sparse matrix."""
        u = self.unit(x) % 1 if self.ends == "periodic" else np.clip(self.unit(x), 0, 1)
        return scipy.interpolate.BSpline.design_matrix(u, self._knot_vector(), self.degree)

    def polynomials(self, centre: float, scale: float, count: int) -> Array:
        """Coefficients of the first `count` powers of (x − centre)/scale, by Marsden's rule."""
        knots = (self._knot_vector()[1:-1] - self.unit(np.array(centre))) * self.width / scale
        symmetric = np.tile(np.eye(1, count), (self.size, 1))
        for knot in sliding_window_view(knots, self.degree).T:
            symmetric[:, 1:] += knot[:, None] * symmetric[:, :-1]
        return symmetric / [comb(self.degree, power) for power in range(count)]

    def centres(self) -> Array:
        """Where each B-spline sits (its Greville abscissa), measured from the lower boundary."""
        return self.polynomials(self.breakpoints[0], 1.0, 2)[:, 1]

    def within(self, fractions: Array) -> Array:
        """The points at these fractions of each knot interval, one row an interval."""
        return self.breakpoints[:-1, None] + np.diff(self.breakpoints)[:, None] * fractions

    def knot_coefficients(self) -> Array:
        """The map from B-spline coefficients to those of (x − knot)₊^degree."""
        highest = self.design(self.within(np.array([0.5])).ravel(), self.degree)
        return np.diff(highest, axis=0) / factorial(self.degree)

    def power_coefficients(self) -> Array:
        """The map from B-spline coefficients to those of 1, x, ... in the first interval."""
        lower, orders = self.breakpoints[:1], range(self.degree + 1)
        taylor = np.vstack([self.design(lower, order) / factorial(order) for order in orders])
        shift = [[comb(j, i) * (-lower[0]) ** max(j - i, 0) for j in orders] for i in orders]
        return np.array(shift) @ taylor

    def _knot_vector(self) -> Array:
        u = self.unit(self.breakpoints)
        steps = np.arange(1, self.degree + 1) * (self.ends != "clamped")
        return np.concatenate([-u[1] * steps[::-1], u, 1 + (1 - u[-2]) * steps])

"""The public bases. Each is a fixed mixture of B-splines, with a penalty."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayes_splines.bases import knots as placement
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.bases.knots import Knots
from bayes_splines.bases.penalties import PENALTIES
from bayes_splines.errors import InputError, require_choice, require_count, require_positive
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array

DEFAULT_K = 20


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of x that span a space of splines, constants included.

    Make one with `bspline`, `truncated`, `natural` or `cyclic`.

    Attributes
    ----------
    kind
        "bspline", "truncated", "natural" or "cyclic".
    splines
        The B-splines from which the basis is computed.
    span
        B-spline coefficients, a column for each dimension of the space.
    penalty
        "curvature", "difference", "ridge", "slope", "amplitude", "third derivative" or None.
    """

    kind: str
    splines: BSplines
    span: Array
    penalty: str | None

    @property
    def size(self) -> int:
        """k, the number of basis functions."""
        return int(self.span.shape[1])

    @property
    def knots(self) -> Array:
        """The interior knots."""
        return self.splines.breakpoints[1:-1]

    @property
    def unpenalized(self) -> int:
        """The dimension of the polynomials that the penalty leaves free."""
        if self.kind == "cyclic":
            return 1
        if self.penalty == "ridge" and self.kind != "natural":
            return self.splines.degree + 1
        return 3 if self.penalty == "third derivative" else 2

    def design(self, x: ArrayLike, deriv: int = 0) -> Array:
        """The basis functions, or their derivatives, at x: shape (len(x), k).

        Beyond the data on which the knots were placed, each continues as a straight line.
        """
        require_count("deriv", deriv, 0)
        points = np.atleast_1d(np.asarray(x, dtype=float))
        if self.kind == "truncated":
            return _truncated_powers(self.splines, points, deriv)
        return self.splines.evaluate(points, self.span, deriv)

    @property
    def penalties(self) -> tuple[Array, ...]:
        """The k × k matrices P for which cᵀPc is the roughness of `design(x) @ c`."""
        if self.penalty is None:
            return ()
        if self.kind == "truncated":
            root = np.eye(self.size)[self.unpenalized :]
        else:
            root = self.penalty_root()
        return (root.T @ root,)

    def penalty_root(self) -> Array:
        """The matrix D for which ‖Da‖² is the roughness of B-spline coefficients `span @ a`."""
        return PENALTIES[str(self.penalty)](self.splines) @ self.span

    def coordinates(self, coefficients: Array) -> Array:
        """Convert columns of B-spline coefficients to weights on 1 and on `design(x)[:, 1:]`."""
        if self.kind == "truncated":
            to_powers = self.splines.power_coefficients()
            to_knots = self.splines.knot_coefficients()
            return np.vstack([to_powers, to_knots]) @ coefficients
        with_constant = np.column_stack([np.ones(self.splines.size), self.span[:, 1:]])
        return np.linalg.lstsq(with_constant, coefficients)[0]


def bspline(
    x: ArrayLike | Profile,
    k: int | None = None,
    *,
    degree: int = 3,
    knots: Knots | None = None,
    penalty: str | None = "auto",
) -> Basis:
    """B-splines: R's `bs(x, intercept=TRUE)`, and with `penalty="difference"` a P-spline.

    Parameters
    ----------
    x
        The values over which to place the knots.
    k
        The number of basis functions, which is `degree + 1` more than that of interior knots.
        By default 20, or the number of distinct values if that is less.
    degree
        1, 2 or 3.
    knots
        "quantile", "even", or the interior knots themselves. By default "even" under the
        difference penalty and "quantile" otherwise.
    penalty
        "curvature" (∫f″², the default from degree 2), "difference" (second differences of the
        coefficients), "ridge" (on the knot coefficients, the default for degree 1), "amplitude"
        (the squared departure from a line), "slope" (the same for f′), "third derivative" (∫f‴²,
        which leaves parabolas free) or None.
    """
    if penalty == "auto":
        penalty = "ridge" if degree == 1 else "curvature"
    splines = _bsplines(x, k, degree, knots, penalty, spare=degree + 1)
    return Basis("bspline", splines, np.eye(splines.size), penalty)


def truncated(
    x: ArrayLike | Profile,
    k: int | None = None,
    *,
    degree: int = 1,
    knots: Knots | None = None,
    penalty: str | None = "auto",
) -> Basis:
    """Truncated powers 1, x, ..., (x − knot)₊^degree, with a ridge on the knot coefficients.

    The arguments are those of `bspline`.

    Examples
    --------
    >>> bs.bases.truncated([0, 1, 2, 3], knots=[1.5]).design([1, 3])
    array([[1. , 1. , 0. ],
           [1. , 3. , 1.5]])
    """
    require_choice("penalty for truncated powers", penalty, ["auto", "ridge", None])
    if penalty == "auto":
        penalty = "ridge"
    splines = _bsplines(x, k, degree, knots, penalty, spare=degree + 1)
    return Basis("truncated", splines, np.eye(splines.size), penalty)


def natural(
    x: ArrayLike | Profile,
    k: int | None = None,
    *,
    degree: int = 3,
    knots: Knots | None = None,
    penalty: str | None = "auto",
) -> Basis:
    """Natural cubic splines: a constant, then the columns of R's `ns(x)`.

    The arguments are those of `bspline`, with k two more than the number of interior knots.
    """
    require_choice("degree for a natural spline", degree, [3])
    if penalty == "auto":
        penalty = "curvature"
    splines = _bsplines(x, k, 3, knots, penalty, spare=2)
    # As in R, drop the first B-spline, and keep the null space of f″ = 0 at the two boundaries.
    end_curvature = splines.design(splines.breakpoints[[0, -1]], deriv=2)
    orthogonal, _ = scipy.linalg.qr(end_curvature[:, 1:].T)
    straight_ended = orthogonal[:, 2:]
    span = scipy.linalg.block_diag(1.0, straight_ended)
    span[:, 0] = 1  # B-splines sum to one, so this column is the constant.
    return Basis("natural", splines, span, penalty)


def cyclic(
    x: ArrayLike | Profile, k: int | None = None, *, period: float, penalty: str | None = "auto"
) -> Basis:
    """Cubic B-splines that repeat with `period`, on k evenly spaced knots from the smallest x."""
    require_positive("period", period)
    require_choice("penalty for a cyclic spline", penalty, ["auto", "curvature", None])
    if penalty == "auto":
        penalty = "curvature"
    profile = _profile(x)
    size = _size(k, distinct_phases(profile, period), smallest=4, penalty=penalty)
    splines = BSplines(profile.lower + np.linspace(0, period, size + 1), 3, "periodic")
    # The last three B-splines share the coefficients of the first three, which closes the cycle.
    wrapped = np.eye(size)[np.arange(splines.size) % size]
    return Basis("cyclic", splines, wrapped, penalty)


def distinct_phases(profile: Profile, period: float) -> int:
    """Count the different places in a cycle that the values of x take."""
    phases = (profile.points - profile.lower) / period % 1
    # Rounding merges phases that differ by floating-point error, and may carry one up to 1.
    return len(np.unique(np.round(phases, 9) % 1))


def _profile(x: ArrayLike | Profile) -> Profile:
    """Check the values of x, and summarize them for placing knots."""
    if isinstance(x, Profile):
        return x
    values = Column("x").positions(x)
    if not len(values):
        raise InputError("x is empty, so there is nowhere to place knots.")
    return Profile.of(values)


def _bsplines(
    x: ArrayLike | Profile,
    k: int | None,
    degree: int,
    knots: Knots | None,
    penalty: str | None,
    spare: int,
) -> BSplines:
    """Place the knots of a basis that has `spare` more functions than interior knots."""
    require_count("degree", degree)
    require_choice("degree", degree, [1, 2, 3])
    require_choice("penalty", penalty, [*PENALTIES, None])
    if penalty == "curvature" and degree == 1:
        raise InputError("Lines have no curvature to penalize. Use penalty='ridge' with degree=1.")
    if penalty == "third derivative" and spare != 4:
        raise InputError("The penalty on the third derivative needs a cubic B-spline.")
    profile = _profile(x)
    if profile.distinct == 1:
        raise InputError("x is constant, so there is no curve to fit.")

    # Without an interior knot, a ridge has no coefficient to shrink and a natural spline is a line.
    only_lines = spare == 2
    needs_knot = penalty == "ridge" or (only_lines and penalty is not None)
    smallest = spare + 1 if needs_knot else spare

    is_p_spline = penalty == "difference"
    if knots is None or isinstance(knots, str):
        default_rule = "even" if is_p_spline else "quantile"
        count = _size(k, profile.distinct, smallest, penalty) - spare
        breakpoints = placement.place(
            profile, count, knots or default_rule, as_in_r=penalty is None
        )
    else:
        breakpoints = placement.given(profile, knots)
        size = len(breakpoints) - 2 + spare
        limits.check_coefficients(size)
        if k is not None and k != size:
            raise InputError(f"These knots give k={size}, not k={k}. Leave k out.")
        if size < smallest:
            raise InputError("Without a knot there is nothing to penalize. Give at least one.")
    return BSplines(breakpoints, degree, "open" if is_p_spline else "clamped")


def _size(k: int | None, distinct: int, smallest: int, penalty: str | None) -> int:
    """Check the number of basis functions k, or choose it, for x with `distinct` values."""
    if k is None:
        if distinct < 3:
            raise InputError(
                f"A curve needs at least 3 distinct values and there are {distinct}. "
                "Use a linear term or a factor."
            )
        return max(min(DEFAULT_K, distinct), smallest)
    require_count("k", k, smallest)
    limits.check_coefficients(k)
    if k > distinct and penalty is None:
        raise InputError(
            f"k={k} is more than the {distinct} distinct values can support. "
            "Lower k, or keep the penalty."
        )
    return k


def _truncated_powers(splines: BSplines, x: Array, deriv: int) -> Array:
    """The columns 1, x, ..., x^degree and (x − knot)₊^degree, or their derivatives.

    Beyond the boundaries, each continues along its tangent. The shape is (len(x), k).
    """
    degree = splines.degree
    knots = splines.breakpoints[1:-1]
    inside = np.clip(x, splines.breakpoints[0], splines.breakpoints[-1])

    # Every column is (x − origin)^power, where it is active.
    powers = np.concatenate([np.arange(degree + 1), np.full(len(knots), degree)])
    origins = np.concatenate([np.zeros(degree + 1), knots])
    shifted = inside[:, None] - origins
    is_polynomial = np.arange(len(powers)) <= degree
    active = (shifted >= 0) | is_polynomial

    def derivative(order: int) -> Array:
        falling_factorial = scipy.special.perm(powers, order)
        return np.where(active, falling_factorial * shifted ** np.maximum(powers - order, 0), 0.0)

    if deriv == 0:
        return derivative(0) + (x - inside)[:, None] * derivative(1)
    if deriv == 1:
        return derivative(1)
    return derivative(deriv) * (x == inside)[:, None]

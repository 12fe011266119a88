"""Spline terms, rewritten as mixed models: free polynomials, and columns with a unit penalty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from bayes_splines import bases
from bayes_splines.bases import Basis
from bayes_splines.errors import InputError, require_choice
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Table
from bayes_splines.support.arrays import Array
from bayes_splines.terms import Reading
from bayes_splines.terms.formula import Call

BASES = {"bspline": bases.bspline, "truncated": bases.truncated, "natural": bases.natural}
DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}


@dataclass(frozen=True, eq=False)
class Smooth:
    """A spline in x that averages zero over the training rows.

    Attributes
    ----------
    coefficients
        The B-spline coefficients of each column.
    by, level
        The predictor that multiplies the spline or, with a level, switches it on.
    direction
        1 if the spline must rise, -1 if it must fall, and 0 if it is free to do either.
    """

    label: str
    x: Column
    basis: Basis
    coefficients: Array
    free: int
    by: str | None = None
    level: int | None = None
    direction: int = 0

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.x.key,) if self.by is None else (self.x.key, self.by)

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[1])

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        order = deriv if along == self.x.key else 0
        values = self.basis.splines.evaluate(table.values[self.x.key], self.coefficients, order)
        if self.by is None:
            return values
        if deriv and along == self.by:
            return values * (deriv == 1)
        by = table.values[self.by]
        return values * (by if self.level is None else by == self.level)[:, None]

    def slopes(self) -> Array:
        """The map to the control polygon's slopes, which are all positive for the wanted shape."""
        splines = self.basis.splines
        spacing = np.diff(splines.centres()) / splines.width
        return self.direction * np.diff(self.coefficients, axis=0) / spacing[:, None]

    def reading(self) -> Reading:
        names = [f"{self.label}.{position + 1}" for position in range(self.width)]
        truncated = self.basis.kind == "truncated"
        if self.by is not None or (self.basis.penalty is not None and not truncated):
            return Reading(names, np.eye(self.width), np.zeros(self.width))
        if truncated:
            x, degree = self.x.name, self.basis.splines.degree
            powers = ["", "^2", "^3"][:degree]
            gap = float(np.diff(self.basis.splines.breakpoints).min())
            knots = (self.x.show(knot, gap / 100) for knot in self.basis.knots)
            names = [x + power for power in powers] + [f"({x} - {k})+{powers[-1]}" for k in knots]
        coordinates = self.basis.coordinates(self.coefficients)
        return Reading(names, coordinates[1:], coordinates[0])


def bind_smooth(
    call: Call, x: Column, profile: Profile, by: Column | None, k: int | None = None
) -> list[Smooth]:
    """Bind `s`, `piecewise` or `cyclic`: one smooth, or one for each level of a `by` factor."""
    label = f"{call.function}({x.name})"
    options = {name: value for name, value in call.options.items() if name != "by"}
    shape = options.pop("shape", None)
    try:
        require_choice("shape", shape, DIRECTIONS)
        basis = _basis(call.function, options if k is None else options | {"k": k}, x, profile)
        if shape and (basis.kind == "natural" or basis.penalty is None):
            raise InputError("shape= needs a penalized B-spline or truncated basis.")
        if by == x:
            raise InputError("by= must name another column.")
    except InputError as error:
        raise InputError(f"In {label}: {error}") from None

    free, penalized = mixed_model_form(basis)
    coefficients = np.hstack([free, penalized])
    # B-splines sum to one, so a shift of the coefficients is a shift of the curve.
    coefficients -= _mean_of_bsplines(basis, profile) @ coefficients
    smooth = Smooth(label, x, basis, coefficients, free.shape[1], direction=DIRECTIONS[shape])
    if by is None:
        return [smooth]
    if not by.categorical:
        return [replace(smooth, label=f"{label}:{by.name}", by=by.key)]
    return [
        replace(smooth, label=f"{label}:{by.name}[{level}]", by=by.key, level=code)
        for code, level in enumerate(by.levels)
    ]


def mixed_model_form(basis: Basis) -> tuple[Array, Array]:
    """B-spline coefficients of the free columns X, constant apart, and the penalized columns Z.

    The penalty on Zu is proportional to ‖u‖². Z is orthogonal to the free polynomials, and has
    unit mean square, at points that the knots alone fix. So τ is the typical size of the curve's
    departure from those polynomials, for any k, any units and any rows.
    """
    if basis.penalty is None:
        return basis.span[:, 1:], basis.span[:, :0]
    splines = basis.splines
    spacing = np.diff(splines.breakpoints)
    # An interval that spans a void in the data would swamp the others.
    points = splines.within((np.arange(4) + 0.5) / 4)[spacing <= 50 * np.median(spacing)].ravel()

    standard = (points - points.mean()) / points.std()
    polynomials = np.vander(standard, basis.unpenalized, increasing=True)
    rough = basis.span @ _right_inverse(basis.penalty_root(), basis.size - basis.unpenalized)
    values = splines.evaluate(points, rough)
    trend = np.linalg.lstsq(polynomials, values)[0]
    size = np.sqrt(((values - polynomials @ trend) ** 2).sum(axis=1).mean())
    free = splines.polynomials(points.mean(), points.std(), basis.unpenalized)
    return free[:, 1:], (rough - free @ trend) / size


def _right_inverse(root: Array, rank: int) -> Array:
    """Z with ‖root @ Z @ u‖ = ‖u‖. Sorted rows and pivots keep QR exact on very uneven knots."""
    by_size = root[np.argsort(-np.abs(root).max(axis=1), kind="stable")]
    triangle, pivots = scipy.linalg.qr(by_size, mode="r", pivoting=True, check_finite=False)
    inverse = np.zeros((root.shape[1], rank))
    inverse[pivots[:rank]] = scipy.linalg.solve_triangular(triangle[:rank, :rank], np.eye(rank))
    return inverse


def _mean_of_bsplines(basis: Basis, profile: Profile) -> Array:
    return profile.counts @ basis.splines.sparse_design(profile.points) / profile.counts.sum()


def _basis(function: str, options: dict[str, Any], x: Column, profile: Profile) -> Basis:
    knots = options.get("knots")
    if knots is not None and knots not in ("quantile", "even"):
        if isinstance(knots, str) and x.kind == "number":
            require_choice("knots rule", knots, ["quantile", "even"])
        options = options | {"knots": x.positions(knots) if knots != [] else []}
    if function == "cyclic":
        return bases.cyclic(profile, period=x.span(options.pop("period")), **options)
    if function == "piecewise":
        return bases.truncated(profile, **options, penalty=None)
    kind = options.pop("basis", "bspline")
    require_choice("basis", kind, BASES)
    return BASES[kind](profile, **options)

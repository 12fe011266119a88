"""One spline in one column, in mixed-model form and averaging zero over the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_splines import bases
from bayes_splines.bases import Basis
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.bases.mixed import mixed_model_form
from bayes_splines.errors import InputError, require_choice
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.support.arrays import Array
from bayes_splines.terms.term import Record

BASES = {"bspline": bases.bspline, "truncated": bases.truncated, "natural": bases.natural}
DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}


@dataclass(frozen=True, eq=False)
class Spline:
    """Its columns are first the `free` polynomials, and then those with a unit penalty.

    Attributes
    ----------
    coefficients
        The B-spline coefficients of each column.
    direction
        1 if the spline must rise, -1 if it must fall, and 0 if it is free to do either.
    wall_clock
        Whether it follows the clocks of x's time zone, as a daily or weekly cycle does.
    """

    x: Column
    basis: Basis
    coefficients: Array
    free: int
    direction: int = 0
    wall_clock: bool = False

    @classmethod
    def of(cls, x: Column, profile: Profile, options: Mapping[str, Any]) -> "Spline":
        """From the keywords of `s()`, or with a `period` those of `cyclic()`."""
        keywords = dict(options)
        shape = keywords.pop("shape", None)
        require_choice("shape", shape, DIRECTIONS)
        wall_clock = "period" in keywords and _keeps_civil_time(x, x.span(keywords["period"]))
        profile = profile.mapped(x.wall_clock) if wall_clock else profile
        basis = _basis(x, profile, keywords)
        if shape and (basis.kind == "natural" or basis.penalty is None):
            raise InputError("shape= needs a penalized B-spline or truncated basis.")
        free, penalized = mixed_model_form(basis)
        coefficients = np.hstack([free, penalized])
        # B-splines sum to one, so a shift of the coefficients is a shift of the curve.
        means = profile.counts @ basis.splines.sparse_design(profile.points) / profile.counts.sum()
        centred = coefficients - means @ coefficients
        return cls(x, basis, centred, free.shape[1], DIRECTIONS[shape], wall_clock)

    def record(self) -> Record:
        basis, splines = self.basis, self.basis.splines
        return {
            "x": self.x.key,
            "basis": basis.kind,
            "penalty": basis.penalty,
            "breakpoints": splines.breakpoints,
            "degree": splines.degree,
            "ends": splines.ends,
            "span": basis.span,
            "coefficients": self.coefficients,
            "free": self.free,
            "direction": self.direction,
            "wall_clock": self.wall_clock,
        }

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Spline":
        splines = BSplines(record["breakpoints"], record["degree"], record["ends"])
        basis = Basis(record["basis"], splines, record["span"], record["penalty"])
        rest = (record[name] for name in ("coefficients", "free", "direction", "wall_clock"))
        return cls(columns[record["x"]], basis, *rest)

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[1])

    def clock(self, x: Array) -> Array:
        return self.x.wall_clock(x) if self.wall_clock else x

    def columns(self, x: Array, deriv: int = 0) -> Array:
        return self.basis.splines.evaluate(self.clock(x), self.coefficients, deriv)

    def slopes(self) -> Array:
        """The map to the control polygon's slopes, which are all positive for the wanted shape."""
        splines = self.basis.splines
        spacing = np.diff(splines.centres()) / splines.width
        return self.direction * np.diff(self.coefficients, axis=0) / spacing[:, None]

    def textbook(self, label: str) -> tuple[list[str], Array] | None:
        """Its coefficients' names as R would give them, and the map to a constant and those."""
        if self.basis.kind == "truncated":
            x, powers = self.x.name, ["", "^2", "^3"][: self.basis.splines.degree]
            gap = float(np.diff(self.basis.splines.breakpoints).min())
            knots = (self.x.show(knot, gap / 100) for knot in self.basis.knots)
            names = [x + power for power in powers] + [f"({x} - {k})+{powers[-1]}" for k in knots]
        elif self.basis.penalty is None:
            names = [f"{label}.{position + 1}" for position in range(self.width)]
        else:
            return None
        return names, self.basis.coordinates(self.coefficients)


def _keeps_civil_time(x: Column, days: float) -> bool:
    """Whether a period is whole days, or a whole part of one. A tide's is neither."""
    ratio = max(days, 1 / days) if days > 0 else 0.5
    return x.zone is not None and abs(ratio - round(ratio)) < 1e-9


def _basis(x: Column, profile: Profile, keywords: dict[str, Any]) -> Basis:
    if "period" in keywords:
        return bases.cyclic(profile, period=x.span(keywords.pop("period")), **keywords)
    knots = keywords.get("knots")
    if knots is not None and knots not in ("quantile", "even"):
        if isinstance(knots, str) and x.kind == "number":
            require_choice("knots rule", knots, ["quantile", "even"])
        keywords["knots"] = x.positions(knots) if knots != [] else []
    kind = keywords.pop("basis", "bspline")
    require_choice("basis", kind, BASES)
    return BASES[kind](profile, **keywords)

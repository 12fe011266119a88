"""The package's penalized curve as a part of the user's own PyMC model."""

from dataclasses import dataclass
from math import factorial
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_choice, require_positive
from bayes_splines.inputs.columns import Column, describe
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.priors import HalfCauchy, Prior
from bayes_splines.priors.shapes import CurvatureRectifier, Library
from bayes_splines.support.arrays import Array
from bayes_splines.terms import TERMS
from bayes_splines.terms.calls import Call, Setting
from bayes_splines.terms.spline import Spline
from bayes_splines.terms.term import Term

type Tensor = Any

_CURVE_KEYWORDS = ("k", "basis", "degree", "knots", "penalty", "shape")
_SURFACE_KEYWORDS = ("k", "period", "isotropic")
# A guess at the noise's sd, which sets only the sampler's coordinates. It may be out severalfold.
_NOISE_OVER_SCALE = 0.5


@dataclass(frozen=True, eq=False)
class _Spline:
    """A frozen smooth, and the tensor of its coefficients, with a row for each level of `by`."""

    smooth: Spline
    theta: Tensor
    by: Column | None

    def at(self, x: Any, by: Any) -> Tensor:
        """Return the curve's values at x, as a tensor with one value for each x."""
        import pytensor.tensor as pt

        if (by is None) != (self.by is None):
            raise InputError("Give by= exactly when the curve was made with by= in spline_prior().")
        points = _tensor(self.smooth.x, x)
        values = (
            self._symbolic(points)
            if isinstance(x, pt.TensorVariable)
            else self._numeric(points.data)
        )
        if self.by is None:
            return values[:, 0]
        if self.by.categorical:
            return values[pt.arange(points.shape[0]), _tensor(self.by, by).astype("int64")]
        return values[:, 0] * _tensor(self.by, by)

    def _numeric(self, x: Array) -> Tensor:
        return self.smooth.columns(x) @ self.theta.T

    def _symbolic(self, x: Tensor) -> Tensor:
        """Evaluate the spline at a symbolic x, by Horner's rule on each piece's Taylor series.

        There is a piece between each two knots, and a straight one beyond each end.
        """
        import pytensor.tensor as pt

        splines = self.smooth.basis.splines
        edges = splines.breakpoints
        origins = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
        piece = pt.searchsorted(edges, x)
        offset = (x - pt.as_tensor(origins)[piece])[:, None]
        values = 0.0
        for order in range(splines.degree, -1, -1):
            taylor = splines.evaluate(origins, self.smooth.coefficients, order) / factorial(order)
            taylor[[0, -1]] *= order < 2
            values = values * offset + (taylor @ self.theta.T)[piece]
        return values


@dataclass(frozen=True, eq=False)
class _Surface:
    """A frozen surface, and the tensor of its coefficients."""

    term: Term
    theta: Tensor

    def at(self, x: Any, by: Any) -> Tensor:
        """Return the surface's values at the rows of x, which has a column for each axis."""
        if by is not None:
            raise InputError("A surface takes no by=. Make one for each group, or multiply it.")
        frame = _frame(x, len(self.term.axes))
        values = {c.key: c.positions(frame.iloc[:, n]) for n, c in enumerate(self.term.axes)}
        return self.term.columns(Table.of(values, len(frame))) @ self.theta.T


def spline_prior(
    name: str,
    x: Any,
    *,
    scale: float = 1.0,
    tau: Prior | None = None,
    informed: float | None = None,
    by: Any = None,
    dims: str | None = None,
    **keywords: Any,
) -> Tensor:
    """Add a penalized curve to the current `pm.Model`, and return its values at x.

    The curve is that of `s(x)`. It averages zero over x, so add your own intercept. The model gains
    `{name}` (the values), `{name}_tau`, `{name}_line` and `{name}_raw`.

    Parameters
    ----------
    x
        An array, a Series, or a tensor such as `pm.Data`. The knots are placed on its present
        values, and stay there when `pm.set_data` changes it. An array or DataFrame of two or three
        columns gives the surface `te(x, z)`, whose keywords are `k` and `period`, or with
        `isotropic=True` the map `s(x, z)`. For a surface at other points, use `spline_at`.
    scale
        The curve's rough size, in its own units. τ is HalfCauchy(scale), and the straight line's
        root mean square is Student-t with 3 degrees of freedom and scale 2.5 × this.
    tau
        Another prior for τ, from `bs.priors`.
    informed
        About how many degrees of freedom the data would pin down in a curve of the size `scale`.
        It affects only the sampler, and by default follows from the number of rows.
    by
        A number for each row that multiplies the curve, or a category that picks its own curve.
    dims
        The model's dimension along which x lies, for the values.
    **keywords
        The other keywords of `s()`: `k`, `basis`, `degree`, `knots`, `penalty` and `shape`.
        k is 20 by default, and does not grow.

    Examples
    --------
    >>> import pymc as pm
    >>> data = bs.datasets.motorcycle()
    >>> with pm.Model() as model:
    ...     f = bs.spline_prior("f", data["times"], scale=50)
    ...     y = pm.Normal("y", pm.Normal("level", 0, 100) + f, 25, observed=data["accel"])
    ...     later = pm.Deterministic("later", bs.spline_at(f, [55, 60]))
    """
    import pymc as pm
    import pytensor.tensor as pt

    dimensions = x.ndim if isinstance(x, pt.Variable) else np.ndim(x)
    surface = dimensions == 2
    allowed = _SURFACE_KEYWORDS if surface else _CURVE_KEYWORDS
    for keyword in keywords:
        require_choice("keyword of spline_prior():", keyword, allowed)
    require_positive("scale", scale)
    if informed is not None:
        require_positive("informed", informed)
    if pm.Model.get_context(error_if_none=False) is None:
        raise InputError(
            "spline_prior adds variables to a model. Call it inside `with pm.Model():`."
        )
    tau = tau or HalfCauchy(scale)
    if surface:
        return _registered(
            name, _surface(name, _frame(x), keywords, scale, tau, informed), x, by, dims
        )
    return _registered(name, _curve(name, x, by, keywords, scale, tau, informed), x, by, dims)


def _curve(
    name: str,
    x: Any,
    by: Any,
    keywords: dict[str, Any],
    scale: float,
    tau: Prior,
    informed: float | None,
) -> _Spline:
    """Build a spline on the present values of x, and add its coefficients to the current model.

    The penalized coefficients are Normal(0, τ). They are sampled along the directions about which
    the rows carry independent information.
    """
    import pymc as pm
    import pytensor.tensor as pt

    from bayes_splines.pymc.built import distribution

    present = _series(x)
    column = describe("x", present, "number")
    points = column.positions(present)
    if isinstance(keywords.get("knots"), np.ndarray | pd.Series | tuple):
        keywords["knots"] = list(keywords["knots"])
    smooth = Spline.of(column, Profile.of(points), keywords)
    factor = None if by is None else describe("by", _series(by), "any")
    curves = len(factor.levels) if factor is not None and factor.categorical else 1

    rectifier = smooth.rectifier(0, scale) if smooth.shape else None
    free_scales = np.full(smooth.free, 2.5 * scale)
    if isinstance(rectifier, CurvatureRectifier):
        # The second free column is a parabola, whose coefficient sets the log of the curvature.
        free_scales[1] = 1 / abs(rectifier.prior_root[-1, 1])
    theta = pm.StudentT(f"{name}_line", nu=3, sigma=free_scales, shape=(curves, smooth.free))
    if smooth.free < smooth.width:
        columns = smooth.columns(points)
        rotation, information = _geometry(columns, smooth.free)
        information = _in_units_of_scale(information / curves, scale, informed)
        shape = (curves,) if curves > 1 else ()
        sd = distribution(f"{name}_tau", tau, shape=shape).reshape((curves, 1))
        penalized = _partly_centred(name, sd, information) @ rotation
        theta = pt.concatenate([theta, penalized], axis=1)
    if isinstance(rectifier, CurvatureRectifier):
        variation = theta @ rectifier.variation_root.T
        pm.Potential(f"{name}_variation", -(variation**2).sum() / 2)
    if rectifier:
        theta = rectifier.apply(theta, Library(pt.softplus, pt.concatenate))
    return _Spline(smooth, theta, factor)


def spline_at(curve: Tensor, x: Any, by: Any = None) -> Tensor:
    """The curve that `spline_prior` returned, at other x. Beyond the data it is a straight line.

    After sampling, wrap it in `pm.Deterministic` and use `pm.compute_deterministics`.
    """
    spline = getattr(getattr(curve, "tag", None), "spline", None)
    if not isinstance(spline, _Spline | _Surface):
        raise InputError("spline_at takes the very tensor that spline_prior returned.")
    return spline.at(x, by)


def _registered(name: str, spline: _Spline | _Surface, x: Any, by: Any, dims: str | None) -> Tensor:
    """Add a smooth's values at x to the model, tagged so that `spline_at` can find the smooth."""
    import pymc as pm

    values = pm.Deterministic(name, spline.at(x, by), dims=dims)
    values.tag.spline = spline
    return values


def _surface(
    name: str,
    frame: pd.DataFrame,
    keywords: dict[str, Any],
    scale: float,
    tau: Prior,
    informed: float | None,
) -> _Surface:
    """Build te(x, z) or s(x, z) on a frame, and add its coefficients to the current model.

    The penalized coefficients are Normal(0, sd), with 1/sd² = Σₖ weightsₖ/τₖ².
    """
    import pymc as pm
    import pytensor.tensor as pt

    from bayes_splines.pymc.built import distribution

    kind = "map" if keywords.pop("isotropic", False) else "te"
    if kind == "map" and (frame.shape[1] != 2 or "period" in keywords):
        raise InputError("An isotropic surface takes two columns, and no period.")
    columns = tuple(describe(key, frame[key], "number") for key in frame)
    table = Table.of({x.key: x.positions(frame[x.name]) for x in columns}, len(frame))
    profiles = {key: Profile.of(values) for key, values in table.values.items()}
    options = {key: list(each) if np.ndim(each) else each for key, each in keywords.items()}
    call = Call(kind, tuple((x.name, "number") for x in columns), options)
    term = TERMS[kind].bind(call, Setting(Schema("", columns), profiles, table))

    penalty = term.penalty
    free = int((~penalty.penalized).sum())
    line = pm.StudentT(f"{name}_line", nu=3, sigma=2.5 * scale, shape=free)
    taus = distribution(f"{name}_tau", tau, shape=len(penalty))
    sd = (taus**-2 @ penalty.weights[:, free:]) ** -0.5
    unit = penalty.weights[:, free:].sum(axis=0) ** -0.5
    values = term.columns(table) * np.append(np.ones(free), unit)
    # One τ lets the columns be rotated. Two do not, but theirs are nearly orthogonal as they are.
    rotation, information = _geometry(values, free)
    information = _in_units_of_scale(information, scale, informed and informed**2 / 2)
    if len(penalty) > 1:
        ranks = np.argsort(np.argsort(-(values[:, free:] ** 2).sum(axis=0)))
        rotation = np.eye(len(unit))
        information = information[ranks]
    # The information is about coefficients divided by `unit`.
    penalized = _partly_centred(name, sd, information / unit**2) @ rotation
    return _Surface(term, pt.concatenate([line, penalized]))


def _frame(values: Any, count: int | None = None) -> pd.DataFrame:
    """Check that a surface's points have `count` columns, or else 2 or 3, and frame them."""
    import pytensor.tensor as pt

    if isinstance(values, pt.Variable):
        raise InputError("A surface takes its points as an array or a DataFrame, and not a tensor.")
    if np.ndim(values) != 2 or np.shape(values)[1] not in ([count] if count else [2, 3]):
        raise InputError(
            f"A surface takes {count or '2 or 3'} columns, not the shape {np.shape(values)}."
        )
    return pd.DataFrame(values).rename(columns=str)


def _partly_centred(name: str, sd: Tensor, information: Array) -> Tensor:
    """Add coefficients u ~ Normal(0, sd) to the current model, in coordinates with no funnel.

    Given sd and the data's information I about it, u has a posterior sd of about
    s = 1/√(I + 1/sd²). So raw = u/s, which is sampled, has about the same spread at every sd. It is
    non-centred while sd is too small for the data to see, and centred once sd is larger.
    """
    import pymc as pm

    raw_sd = pm.math.sqrt(1 + information * sd**2)
    raw = pm.Normal(f"{name}_raw", 0, raw_sd)
    return raw * sd / raw_sd


def _in_units_of_scale(information: Array, scale: float, informed: float | None) -> Array:
    """Guess the data's information in each direction, from what unit noise would give, most first.

    By default the noise's sd is taken to be a fixed share of `scale`. With `informed`,
    the direction of that rank has as much information as a prior whose sd is `scale`.
    """
    if informed is None:
        return information / (_NOISE_OVER_SCALE * scale) ** 2
    ranks = np.arange(len(information)) + 1
    threshold = np.exp(np.interp(informed, ranks, np.log(information)))
    return information / threshold / scale**2


def _geometry(columns: Array, free: int) -> tuple[Array, Array]:
    """Return orthogonal directions for the penalized columns, and the information in each.

    These are the eigenvectors, as rows, and the eigenvalues of ZᵀZ, largest first. Z holds the
    penalized columns after the first `free` columns are regressed out.
    """
    line = columns[:, :free]
    rough = columns[:, free:]
    rough = rough - line @ np.linalg.lstsq(line, rough)[0]
    information, directions = np.linalg.eigh(rough.T @ rough)
    information = np.maximum(information[::-1], 1e-16 * information.max())
    return directions[:, ::-1].T, information


def _series(values: Any) -> pd.Series:
    """Return the present values of a vector or a tensor, as a Series."""
    import pytensor.tensor as pt

    array = values.eval() if isinstance(values, pt.TensorVariable) else values
    if np.ndim(array) != 1 or not len(array):
        raise InputError(f"x and by must be vectors, not of shape {np.shape(array)}.")
    return pd.Series(array)


def _tensor(column: Column, values: Any) -> Tensor:
    """Return a tensor unchanged, and encode any other values of a column as a constant."""
    import pytensor.tensor as pt

    if isinstance(values, pt.TensorVariable):
        return values
    return pt.constant(column.positions(values))

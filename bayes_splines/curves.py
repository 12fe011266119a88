"""The posterior of a curve, and the questions that people ask of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_splines import bands, features, limits
from bayes_splines.arrays import Array
from bayes_splines.errors import InputError, require_choice, require_fraction, warn
from bayes_splines.families import IDENTITY, LOG, Link
from bayes_splines.features import Crossing, Extremum
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.posterior import Posterior
from bayes_splines.report import Report
from bayes_splines.training import Training

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

# `Curve.evaluate`, for any draws of the curve's model.
type Function = Callable[[Posterior, Array, int], Array]


@dataclass(frozen=True, eq=False)
class Curve:
    """Posterior draws of a function of x, which can be evaluated anywhere.

    Subtract or divide two curves of one fit to contrast them.

    Attributes
    ----------
    name
        What the curve shows.
    grid, dense
        The points at which it is reported, and finer ones over the data at which it is searched.
    span
        The range of x in the data, or in its group's if the curve is one of `s(x, by=g)`. Peaks,
        crossings and regions are sought within it.
    debiased
        Gives the draws with the smoothing bias taken out, when a peak first needs them.
    link
        A scale on which the draws are nearer to normal, for simultaneous bands.
    period
        Its period, if it is cyclic.
    reference
        The value that means "no effect", if there is one.
    """

    name: str
    x: Column
    grid: Array
    dense: Array
    function: Function
    posterior: Posterior
    debiased: Callable[[], Posterior]
    span: tuple[float, float]
    link: Link = IDENTITY
    period: float | None = None
    reference: float | None = None

    @property
    def draws(self) -> "xr.DataArray":
        """The curve in each draw, with the dimensions (chain, draw, x)."""
        dimension = f"{self.x.name} " if self.x.name in ("chain", "draw") else self.x.name
        return self.posterior.labelled(self.values, dimension, self.x.decode(self.grid))

    @cached_property
    def values(self) -> Array:
        """The same as a plain array of shape (points, draws)."""
        return self.evaluate(self.grid[:, None], 0)

    @cached_property
    def dense_values(self) -> Array:
        """The same at the points of `dense`."""
        return self.evaluate(self.dense[:, None], 0)

    def evaluate(self, x: Array, order: int) -> Array:
        """The curve, or its derivative of this order, in each draw.

        x of shape (points, 1) gives (points, draws), and x of shape (1, draws) gives each draw's
        value at its own point.
        """
        return self.function(self.posterior, x, order)

    def band(self, prob: float = 0.95, simultaneous: bool = False) -> pd.DataFrame:
        """The `mean`, `lower` and `upper` along x.

        A pointwise band holds the curve with probability `prob` at each x. A simultaneous band
        holds the whole of it with that probability.
        """
        lower, upper = self._band(self.values, prob, simultaneous)
        columns = {"mean": bands.average(self.values, self.link), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, pd.Index(self.x.decode(self.grid), name=self.x.name))

    def derivative(self, order: int = 1) -> "Curve":
        """The slope or the second derivative, from the basis itself. For times it is per day."""
        require_choice("order of derivative", order, [1, 2])
        kind = "slope" if order == 1 else "second derivative"
        name = f"{kind} of {self.name} (per {self.x.unit}{'²' * (order - 1)})"
        return self._derived(
            name, lambda draws, x, more: self.function(draws, x, order + more), 0.0
        )

    def regions(self, prob: float = 0.95, simultaneous: bool = True) -> Report:
        """The stretches of x, from `start` to `end`, in which the curve credibly rises or falls.

        These are where the slope's band excludes zero. The band is simultaneous by default, so
        that a flat curve seldom shows any.
        """
        slope = self._observed.derivative()
        lower, upper = slope._band(slope.dense_values, prob, simultaneous)
        found = sorted(
            [(*stretch, "rising") for stretch in features.positive_stretches(slope.dense, lower)]
            + [
                (*stretch, "falling")
                for stretch in features.positive_stretches(slope.dense, -upper)
            ]
        )
        starts, ends = (self.x.decode(np.array([row[side] for row in found])) for side in (0, 1))
        table = pd.DataFrame({"start": starts, "end": ends, "direction": [row[2] for row in found]})
        kind = "simultaneous" if simultaneous else "pointwise"
        title = f"Where {self.name} rises or falls with {self.x.name} ({100 * prob:g}%, {kind})"
        return Report.of(table, title, [] if found else ["Nowhere is the slope credibly not zero."])

    def peak(self, prob: float = 0.95, *, debias: bool = True) -> Extremum:
        """Where the curve is highest within the data, and how high.

        Smoothing drags a lopsided peak towards its gentler side, so `lower` and `upper` come from
        draws that are corrected for that bias. With `debias=False` they are the posterior's own
        quantiles, as `median`, `height` and `p_edge` always are.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> round(fit.curve("times").peak().median)
        32
        """
        return self._extremum(1, prob, debias)

    def trough(self, prob: float = 0.95, *, debias: bool = True) -> Extremum:
        """Where the curve is lowest within the data, and how low. See `peak`."""
        return self._extremum(-1, prob, debias)

    def crossing(
        self,
        level: float = 0.0,
        prob: float = 0.95,
        *,
        direction: str = "any",
        which: str = "first",
    ) -> Crossing:
        """Where the curve passes a level, with the chances that it does so never or repeatedly.

        `direction` is "any", "up" or "down". Of several crossings, `which` takes the "first" or
        the "last".
        """
        return features.crossing(self._observed, level, prob, direction, which)

    def relative_to(self, reference: Any, ratio: bool = False) -> "Curve":
        """The difference from the curve's own value at one x, or the ratio to it."""
        point = self.x.positions(reference)[:1, None]
        training = self.posterior.training
        _warn_if_beyond(training, training.along(self.x, point[0], training.held(None)))
        name = f"value at {self.x.name} = {self.x.show(point[0, 0], np.ptp(self.dense) / 100)}"
        fixed = self._derived(
            name, lambda draws, _, order: self.function(draws, point, 0) * (order == 0), None
        )
        return self / fixed if ratio else self - fixed

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The mean and its band. The options are those of `plots.curve`."""
        from bayes_splines import plots

        return plots.curve(self, ax, **options)

    def __sub__(self, other: "Curve") -> "Curve":
        return self._paired_with(other)._derived(
            f"{self.name} − {other.name}",
            lambda draws, x, order: (
                self.function(draws, x, order) - other.function(draws, x, order)
            ),
            0.0,
        )

    def __truediv__(self, other: "Curve") -> "Curve":
        def quotient(draws: Posterior, x: Array, order: int) -> Array:
            # Leibniz's rule for top = ratio × bottom, solved for the ratio's highest derivative.
            top = self.function(draws, x, order)
            for lower in range(order):
                bottom = other.function(draws, x, order - lower)
                top = top - (1 + lower) * quotient(draws, x, lower) * bottom
            return top / other.function(draws, x, 0)

        ratio = self._paired_with(other)._derived(f"{self.name} / {other.name}", quotient, 1.0)
        return replace(ratio, link=LOG) if (ratio.dense_values > 0).all() else ratio

    def __repr__(self) -> str:
        ends = (self.x.show(end, np.ptp(self.grid) / 100) for end in self.grid[[0, -1]])
        return f"Curve of {self.name} against {self.x.name}, from {' to '.join(ends)}"

    @property
    def _observed(self) -> "Curve":
        """The curve, with `dense` drawn in to its span."""
        if self.span == (self.dense[0], self.dense[-1]):
            return self
        if self.span[0] >= self.span[1]:
            raise InputError(
                f"There is no stretch of {self.x.name} with data for each group in {self.name}, "
                "so any answer would be an extrapolation. Its band() shows how uncertain that is."
            )
        ranks = np.arange(len(self.dense))
        first, last = np.interp(self.span, self.dense, ranks)
        dense = np.interp(np.linspace(first, last, len(ranks)), ranks, self.dense)
        dense[[0, -1]] = self.span
        return replace(self, dense=dense)

    def _extremum(self, sign: int, prob: float, debias: bool) -> Extremum:
        curve = self._observed
        moved = replace(curve, posterior=self.debiased()) if debias else curve
        return features.extremum(curve, moved, sign, prob)

    def _band(self, values: Array, prob: float, simultaneous: bool) -> tuple[Array, Array]:
        require_fraction("prob", prob)
        if not simultaneous:
            return bands.pointwise(values, prob)
        values = self.link.forward(values)
        whole = np.vstack([values, self.link.forward(self.dense_values)])
        lower, upper = map(self.link.inverse, bands.simultaneous(values, whole, prob))
        return lower, upper

    def _derived(self, name: str, function: Function, reference: float | None) -> "Curve":
        return replace(self, name=name, function=function, link=IDENTITY, reference=reference)

    def _paired_with(self, other: "Curve") -> "Curve":
        """This curve, with the span that it shares with the other."""
        paired = isinstance(other, Curve) and other.posterior.draws is self.posterior.draws
        if not paired or other.x != self.x:
            raise InputError(
                "A contrast needs two curves of one fit, along one predictor. To compare groups, "
                "fit s(x, by=g) and use fit.curve(x, at={'g': ...}) for each."
            )
        lowers, uppers = zip(self.span, other.span, strict=True)
        return replace(self, span=(max(lowers), min(uppers)))


def posterior_curve(
    posterior: Posterior,
    debiased: Callable[[], Posterior],
    name: str | None,
    at: Mapping[str, Any] | None,
    of: str,
    scale: str,
    grid: Any,
) -> Curve:
    """The mean or σ along one predictor, with the others held."""
    require_choice("curve", of, ["mean", "sigma"])
    require_choice("scale", scale, ["response", "link"])
    training, regression, noise = posterior.training, posterior.regression, of == "sigma"
    if noise and not regression.family.has_sigma:
        raise InputError(f"The {regression.family_name} family has no σ, and so no noise curve.")
    x, held = training.axis(name), training.held(at)
    if at is not None and x.name in at:
        raise InputError(f"The curve runs along {x.name!r}, so at= cannot hold it. Use grid=.")
    link = LOG if noise else regression.family.link
    shown = link if scale == "response" else IDENTITY

    def function(draws: Posterior, points: Array, order: int) -> Array:
        if order > 2:
            raise InputError("Derivatives go up to the second order.")
        table = training.along(x, points.ravel(), held)

        def eta(deriv: int) -> Array:
            paired = points.shape[1] > 1
            return draws.predictor(table, noise, along=x.key, deriv=deriv, paired=paired)

        if shown is IDENTITY:
            return eta(order)
        mu = shown.inverse(eta(0))
        if order == 0:
            return mu
        return shown.slope(mu) * eta(order) + (shown.bend(mu) * eta(1) ** 2 if order == 2 else 0)

    design = regression.noise if noise else regression.design
    splines = [smooth.basis.splines for smooth in design.smooths if smooth.x == x]
    count = max([200, *(3 * each.size for each in splines)])
    dense, period = training.grid(x, 2 * count), None
    span = training.span(x, {key: held[key] for key in design.groupings(x)})
    if x.key in training.periodic and len({each.width for each in splines}) == 1:
        period = splines[0].width
        dense = dense[0] + np.linspace(0, period, 2 * count)
        span = dense[0], dense[-1]
    if grid is None:
        points = (
            training.grid(x, count) if period is None else np.linspace(dense[0], dense[-1], count)
        )
    else:
        points = x.positions(grid)
    limits.check_draw_cells(posterior.draws.count, len(points))
    _warn_if_beyond(training, training.along(x, points, held))

    label = f"σ of {training.schema.response}" if noise else training.schema.response
    if shown is not link:
        label = f"{link.name} {label}"
    factors = [
        each
        for each in training.schema.predictors
        if each.kind == "factor" and each.key in design.keys
    ]
    if settings := {each.name: each.levels[0] for each in factors} | dict(at or {}):
        label += f" ({', '.join(f'{key} = {value}' for key, value in settings.items())})"
    return Curve(label, x, points, dense, function, posterior, debiased, span, shown, period)


def _warn_if_beyond(training: Training, rows: Table) -> None:
    if training.beyond(rows).any():
        warn("The curve reaches beyond the training data, where splines go on as straight lines.")

"""The main figure of any kind of fit: its curve and bands over the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from bayes_splines.errors import InputError, require_fraction
from bayes_splines.inputs.columns import Column
from bayes_splines.plots import layout, marks, proportions, scales, series, style, surfaces, tables
from bayes_splines.plots.responses import probabilities
from bayes_splines.plots.series import Look, Series
from bayes_splines.plots.style import COLOURS, GREY, Colour
from bayes_splines.results.base import Fit
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.results.core.base import FitCore
from bayes_splines.support.links import IDENTITY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each colour is used at most twice, with two line styles.
_MOST_LEVELS = 2 * len(COLOURS)


def bands(
    fit: Fit,
    ax: "Axes | None" = None,
    *,
    x: str | None = None,
    by: str | Literal[False] | None = None,
    at: Mapping[str, object] | None = None,
    prob: float = 0.95,
    predictive: bool = True,
    data: bool = True,
    label: str | None = None,
    color: Colour | None = None,
    legend: bool = True,
) -> "Axes":
    """Draw the data, the fitted curve, its band, and the band for new observations.

    Other predictors are held as in `fit.curve`. The data are then partial residuals: each row is
    moved to where the others are held. Binary data are proportions in bins, moved likewise, with
    Wilson's intervals. Counts with an exposure or trials are drawn as rates.

    If the first numeric predictor is a coordinate of `s(x, y)`, the map is drawn, unless `x` or
    `by` asks for curves. A response of levels is drawn by `probabilities`.

    Parameters
    ----------
    x
        The predictor along which the curve runs. By default the first numeric one.
    by
        A factor or group whose levels each get a curve, which stops at that level's data. By
        default the first factor of up to seven levels that `at` does not hold. False draws one.
    at
        Values at which to hold other predictors.
    predictive, data, legend
        Whether to draw each. The band for new observations is not drawn for levels or rates.
    label, color
        The curve's name in the legend, and any matplotlib colour. By default, each curve drawn on
        the same Axes takes the next colour and line style. Levels' names follow the label.
    """
    require_fraction("prob", prob)
    if isinstance(fit, BayesianFit) and fit._core.training.schema.levels:
        if by or label is not None or color is not None:
            raise InputError(
                "An ordinal or categorical fit has a curve for each level of its response, so it "
                "takes no by=, label= or color=. Draw each group on its own Axes, with at=."
            )
        return probabilities(fit, ax, x=x, at=at, prob=prob)

    core = fit._core
    column = core.training.axis(x)
    core.training.held(at)  # This checks `at` before any figure is opened.
    at = at or {}
    coordinates = surfaces.map_coordinates(core, column, at)
    if coordinates and x is None and not by:
        ax = layout.panel(ax)
        surfaces.fitted_map(ax, core, coordinates, at, data)
        if label is not None:
            ax.set_title(style.plain(label), fontsize="medium")
        if legend:
            layout.legend_if_labelled(ax)
        return ax

    factor = _factor(core, column, at, by)
    ax = layout.panel(ax)
    drawing = _Drawing(ax, core, column, prob, data)
    if factor is None:
        look = series.next_look(ax, color)
        alone = look.position == 0 and label is None and color is None
        adjusted = drawing.curve(at, label, look, predictive, alone)
    else:
        adjusted = False
        for level in factor.levels:
            name = f"{factor.name} = {level}"
            if label is not None:
                name = f"{label}, {name}"
            look = series.next_look(ax, color)
            adjusted |= drawing.curve({**at, factor.name: level}, name, look, False, False)

    quantity = tables.response_label(core)
    if proportions.is_binary(core.family, core.training):
        quantity += " (probability)"
    scales.label_axes(ax, column, quantity, core.log_axis(column))
    scales.note_settings(ax, series.shared_settings(ax), adjusted)
    if legend:
        layout.legend(ax)
    return ax


@dataclass(frozen=True)
class _Drawing:
    """What the curves of one call share: their panel, fit and x, and what goes with them."""

    ax: "Axes"
    fit: FitCore
    x: Column
    prob: float
    with_data: bool

    def curve(
        self, at: Mapping[str, object], label: str | None, look: Look, predictive: bool, alone: bool
    ) -> bool:
        """Draw one curve with its bands and data, and return whether the data were adjusted.

        A curve that is `alone` has grey data and a darker band.
        """
        fit = self.fit
        held = fit.training.held(at)
        band = tables.band(fit, self.x, held, self.prob, only=at)
        percent = style.percent(self.prob)
        adjusted = False
        if self.with_data:
            adjusted = self._data(at, GREY if alone else look.colour, look.position, alone)

        (line,) = self.ax.plot(
            band["mean"], color=look.colour, linestyle=look.dash, label=_estimate_name(fit)
        )
        settings = tables.settings(fit, {self.x.name}, held, at)
        series.add(self.ax, line, Series(label, fit.training.formula, settings))
        key = f"{percent} {fit.band_name} band"
        alpha = 0.35 if alone else 0.2
        marks.ribbon(self.ax, band.index, band["lower"], band["upper"], look.colour, alpha, key)
        if predictive and fit.training.schema.size is None and not _is_binomial(fit):
            key = f"{percent} predictive band"
            if fit.training.schema.typical_se is not None:
                key += " of a true value"
            lower, upper = band[["pred_lower", "pred_upper"]].to_numpy().T
            marks.ribbon(self.ax, band.index, lower, upper, look.colour, 0.12, key)
        return adjusted

    def _data(self, at: Mapping[str, object], colour: Colour, position: int, alone: bool) -> bool:
        """Draw the data of the levels in `at`, and return whether they were adjusted."""
        fit = self.fit
        held = fit.training.held(at)
        if proportions.is_binary(fit.family, fit.training):
            table, adjusted = proportions.binned(fit, self.x, held, at, self.prob)
            kind = "adjusted" if adjusted else "observed"
            key = f"{kind} proportions, {style.percent(self.prob)} intervals"
            marks.binned_proportions(self.ax, table, key, colour, position)
            return adjusted
        data = tables.observed(fit, self.x, held, only=at)
        key = "partial residuals" if data.adjusted else "data"
        marks.points_once(self.ax, data, key if alone else None, colour)
        return data.adjusted


def _factor(
    fit: FitCore, x: Column, at: Mapping[str, object], by: str | Literal[False] | None
) -> Column | None:
    """Find the column whose levels each get a curve: that named `by`, or a default, or none."""
    if by is False:
        return None
    if by is None:
        return _first_free_factor(fit, x, at)
    factors = {column.name: column for column in fit.explaining if column.categorical}
    if not isinstance(by, str) or by not in factors:
        raise InputError(
            f"by= takes one of the model's factors or groups, {list(factors)}, and not {by!r}. "
            "For values of a number, draw each with at= on the same Axes."
        )
    if by in at or by == x.name:
        raise InputError(f"Each level of {by} has its own curve here, so at= or x= cannot name it.")
    if len(factors[by].levels) > _MOST_LEVELS:
        raise InputError(
            f"{by} has {len(factors[by].levels):,} levels, and a legend can tell {_MOST_LEVELS} "
            "apart. Use group_curves().plot() or group_curves().plot_each()."
        )
    return factors[by]


def _first_free_factor(fit: FitCore, x: Column, at: Mapping[str, object]) -> Column | None:
    """Find the first factor that `at` does not hold, and whose levels can each have a colour."""
    for column in fit.explaining:
        free = column.name not in (*at, x.name)
        if column.kind == "factor" and free and len(column.levels) <= len(COLOURS):
            return column
    return None


def _estimate_name(fit: FitCore) -> str:
    """Say what a fit's curve is. A mean of log y, taken back to the units of y, is a median."""
    if fit.training.schema.link is not IDENTITY:
        return "median"
    if fit.band_name == "credible":
        return "posterior mean"
    return "fit"


def _is_binomial(fit: FitCore) -> bool:
    """Whether the response counts successes, in one trial or in several."""
    return bool(fit.family.discrete and np.isfinite(fit.family.bounds[1]))

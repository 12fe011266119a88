"""Figures of a response's whole distribution along x: its centiles, or its levels' chances."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np
import scipy

from bayes_splines.errors import require_fraction
from bayes_splines.plots import layout, marks, scales, series, style, tables
from bayes_splines.plots.series import Series
from bayes_splines.plots.style import GREY, Colour
from bayes_splines.results.base import CENTILES, Fit, checked_levels
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_POINTS = 150
# The height of a line of small type, in inches.
_NAME_HEIGHT = 0.14
# Beyond this point, viridis is too pale to read on white.
_PALEST_SHADE = 0.72


def centiles(
    fit: Fit,
    ax: "Axes | None" = None,
    *,
    x: str | None = None,
    q: Sequence[float] = CENTILES,
    at: Mapping[str, object] | None = None,
    prob: float | None = None,
    label: str | None = None,
    color: Colour | None = None,
) -> "Axes":
    """Draw a centile chart over the data, with each centile labelled on its line.

    Other predictors are held as in `fit.curve`, but random effects are a new group's. With `prob`,
    each centile has its band. Counts are shown as rates, at the median exposure or trials.

    `label` names the chart in the legend, and `color` is any matplotlib colour. By default, each
    one drawn on the same Axes takes the next colour and line style.
    """
    ax = layout.panel(ax)
    core = fit._core
    schema = core.training.schema
    levels = np.sort(checked_levels(q))
    column = core.training.axis(x)
    held = core.training.held(at, new_groups=True)
    at = at or {}

    grid = tables.grid_over_data(core, column, held, at, _GRID_POINTS)
    rows = tables.as_typical(core, core.training.along(column, grid, held))
    # The shape is (points, centiles, 1), or with bands (points, centiles, 3).
    values = core.centiles(rows, levels, prob) / rows.sizes[:, None, None]
    data = tables.observed(core, column, held, only=at, as_new=True)

    look = series.next_look(ax, color)
    if look.position == 0 and label is None and color is None:
        marks.points(ax, data, "partial residuals" if data.adjusted else None, alpha=0.55)
    else:
        marks.points(ax, data, None, look.colour, alpha=0.55)
    lines = ax.plot(grid, values[:, :, 0], color=look.colour, linestyle=look.dash)
    for position, level in enumerate(levels):
        lines[position].set_linewidth(2 if level == 0.5 else 1.1)
        if prob is not None:
            lower, upper = values[:, position, 1:].T
            key = f"{style.percent(prob)} {core.band_name} bands" if position == 0 else None
            marks.ribbon(ax, grid, lower, upper, look.colour, 0.16, key)

    settings = tables.settings(core, {column.name}, held, at)
    if schema.size:
        settings.append(f"{schema.size} = {rows.sizes[0]:g}")
    if schema.typical_se is not None:
        settings.append(f"{schema.weights} = 0")
    elif schema.weights:
        settings.append(f"the average {schema.weights}")
    scales.label_axes(ax, column, tables.response_label(core), core.log_axis(column))
    series.add(ax, lines[len(lines) // 2], Series(label, core.training.formula, settings))
    scales.note_settings(ax, series.shared_settings(ax), data.adjusted)
    names = [_ordinal(100 * level) for level in levels]
    # Where an earlier chart ends at the same x, the same names would fall on top of its own.
    named = {text.get_text() for text in ax.texts if getattr(text, "xy", [None])[0] == grid[-1]}
    if not named.issuperset(names):
        _label_lines(ax, grid[-1], values[-1, :, 0], names, [look.colour] * len(names))
    layout.legend_if_labelled(ax)
    return ax


def probabilities(
    fit: BayesianFit,
    ax: "Axes | None" = None,
    *,
    x: str | None = None,
    at: Mapping[str, object] | None = None,
    prob: float = 0.95,
) -> "Axes":
    """Draw the chance of each level of an ordinal or categorical response along x, with its band.

    Where x is the only predictor, dots show the levels' shares in groups of rows.
    """
    from matplotlib import colormaps

    require_fraction("prob", prob)
    ax = layout.panel(ax)
    core = fit._core
    column = core.training.axis(x)
    held = core.training.held(at)
    grid = core.grid(column, _GRID_POINTS)
    # The shape is (points, levels, 3), for the mean and the two ends of the band.
    chances = core.chances(core.training.along(column, grid, held), prob)
    shades = colormaps["viridis"](np.linspace(0, _PALEST_SHADE, len(core.levels)))
    colours: list[Colour] = [tuple(shade) for shade in shades]
    if core.family.nominal:  # A run of shades would suggest an order.
        colours = list(islice(cycle(style.COLOURS), len(core.levels)))

    for chance, colour, dash in zip(chances.transpose(1, 2, 0), colours, cycle(style.DASHES)):
        mean, lower, upper = chance
        ax.plot(grid, mean, color=colour, linestyle=dash)
        marks.ribbon(ax, grid, lower, upper, colour, 0.2)
    marks.ribbon_key(ax, 0.2, f"{style.percent(prob)} credible bands")
    if core.explaining == [column]:
        medians, shares = tables.shares(core, column)
        for share, colour in zip(shares.T, colours, strict=True):
            ax.scatter(medians, share, 14, color=colour, linewidths=0)
        ax.scatter([], [], 14, color=GREY, linewidths=0, label="shares in the data")

    ax.set_ylim(bottom=0)
    quantity = f"chance of each level of {core.training.schema.response}"
    scales.label_axes(ax, column, quantity, core.log_axis(column))
    scales.note_settings(ax, tables.settings(core, {column.name}, held, at or {}), adjusted=False)
    _label_lines(ax, grid[-1], chances[-1, :, 0], core.levels, colours)
    layout.legend(ax)
    return ax


def _label_lines(
    ax: "Axes", x: float, ends: Array, names: Sequence[str], colours: Sequence[Colour]
) -> None:
    """Name each line at its right end, (x, end). Names that would touch are moved apart."""
    order = np.argsort(ends, kind="stable")
    gap = _NAME_HEIGHT * np.ptp(ax.get_ylim()) / layout.height_in_inches(ax)
    # The heights h minimize Σ (hᵢ − endᵢ)² subject to hᵢ₊₁ − hᵢ ≥ gap. So hᵢ − i·gap is the
    # isotonic regression of endᵢ − i·gap.
    steps = gap * np.arange(len(ends))
    heights = scipy.optimize.isotonic_regression(ends[order] - steps).x + steps
    for line, height in zip(order, heights, strict=True):
        ax.annotate(
            style.plain(names[line]),
            (x, height),
            (4, 0),
            textcoords="offset points",
            va="center",
            color=colours[line],
            fontsize="small",
            annotation_clip=False,
        )


def _ordinal(number: float) -> str:
    """Write a number as an ordinal, such as "3rd", "11th" or "0.4th"."""
    text = f"{number:g}"
    is_fraction = "." in text
    is_teen = text[-2:-1] == "1"
    if is_fraction or is_teen:
        return text + "th"
    return text + {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th")

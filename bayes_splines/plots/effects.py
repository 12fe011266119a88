"""The figure of a model's terms, with a panel for the effect of each."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from bayes_splines.bases.axes import LogAxis
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.model.training import Training
from bayes_splines.plots import layout, marks, scales, series, style, tables
from bayes_splines.plots.layout import Panels
from bayes_splines.plots.series import Look, Series
from bayes_splines.plots.style import GREY, LABEL_WIDTH, Colour
from bayes_splines.plots.surfaces import contours
from bayes_splines.questions.effects import Effect
from bayes_splines.results.additive import AdditiveFit
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# More levels than this are sorted by their effect, and named in small upright type.
_MOST_UNSORTED = 12
_NAMES_PER_INCH = 7
# Each fit's coefficients lie this far to the right of the last one's, in levels.
_DODGE = 0.15
# The rug has a mark wherever one of this many cells along the axis holds a row.
_RUG_CELLS = 500
# Names of more letters than this in all would touch, unless they were slanted.
_MOST_LEVEL_LETTERS = 30
# The height of the rug, as a share of the panel's.
_RUG_HEIGHT = 0.015

# With more panels than this they are small, and a label of y holds only so many letters to a line.
_MOST_LARGE_PANELS = 2
_SMALL_LABEL_WIDTH = 30


def terms(
    fit: AdditiveFit,
    axes: Panels | None = None,
    *,
    prob: float = 0.95,
    share_y: bool = False,
    label: str | None = None,
    color: Colour | None = None,
) -> "list[Axes]":
    """Draw one panel for each term's effect on the link scale, with its band.

    A level's curve stops at that level's data, and the levels of one `by` share a y scale. With
    `share_y`, so do all the terms of one parameter, but for surfaces.

    `label` names the fit in the legend, and `color` is any matplotlib colour. By default, each
    one drawn on the same Axes takes the next colour and line style.
    """
    core = fit._core
    effects = list(core.term_effects(prob))
    if not effects:
        raise InputError("The model has no terms to draw.")
    panels = layout.panels(axes, len(effects))
    response = core.training.schema.response

    same_scale: dict[Term | str, list[Axes]] = {}
    with_lines = []
    for ax, effect in zip(panels, effects, strict=True):
        predictor = core.family.describe(effect.parameter.name, response, on_link=True)
        quantity = f"effect on {predictor}"
        ax.set_title(style.plain(effect.label, 40), fontsize="medium")
        look = series.next_look(ax, color)
        x = effect.view.x
        levels: list[str] = []
        if x is None:
            levels = _order_of_levels(ax, effect)
            line = _draw_coefficients(ax, effect, levels, quantity, look)
        elif not effect.view.across:
            line = _draw_curve(ax, effect, core.training, x, quantity, look)
        elif effect.view.across[0].categorical:
            line = _draw_groups(ax, effect, x.source, quantity, look)
        else:
            _draw_surface(ax, effect, x.source, quantity)
            continue
        series.add(ax, line, Series(label, core.training.formula, levels=levels))
        with_lines.append(ax)
        if share_y:
            same_scale.setdefault(effect.parameter.name, []).append(ax)
        elif x is not None:
            same_scale.setdefault(effect.term, []).append(ax)

    if len(panels) > _MOST_LARGE_PANELS:
        for ax in with_lines:
            ax.set_ylabel(textwrap.fill(ax.get_ylabel(), _SMALL_LABEL_WIDTH))

    for first, *others in same_scale.values():
        for ax in others:
            if not ax.get_shared_y_axes().joined(ax, first):
                ax.sharey(first)
            ax.autoscale(axis="y")
    if with_lines:
        layout.legend_if_labelled(with_lines[0])
    return panels


def _draw_curve(
    ax: "Axes", effect: Effect, training: Training, x: Column, quantity: str, look: Look
) -> "Line2D":
    """Draw an effect along x, with its band and a rug of the x in the data."""
    log_axis = Design((effect.term,)).axis(x.source)
    whole_grid = x.source.positions(effect.table.index)
    grid = whole_grid
    # The rug of a term in log(x) is encoded as log(x), and the axis shows x.
    rug = effect.rug if x == x.source else np.asarray(x.decode(effect.rug))
    if len(rug) and not effect.term.cycle(x):
        seen = _seen_along(effect, training, x.source)
        grid = tables.cut(whole_grid, seen.min(), seen.max())
        # Percentiles alone show where rows are dense, but would hide all but one row of each tail.
        rug = np.append(rug, _one_per_cell(seen, log_axis))
    mean, lower, upper = (
        np.interp(grid, whole_grid, effect.table[name]) for name in ("mean", "lower", "upper")
    )

    marks.reference_line(ax, 0)
    marks.ribbon(ax, grid, lower, upper, look.colour, 0.3)
    (line,) = ax.plot(grid, mean, color=look.colour, linestyle=look.dash)
    heights = np.full(len(rug), _RUG_HEIGHT)
    ax.plot(rug, heights, "|", color=GREY, alpha=0.5, mew=0.6, transform=ax.get_xaxis_transform())
    # The panels of a factor's levels keep one range of x, though their curves stop short.
    ax.update_datalim([(whole_grid[0], 0), (whole_grid[-1], 0)])
    ax.autoscale_view()
    scales.label_axes(ax, x.source, quantity, log_axis)
    return line


def _seen_along(effect: Effect, training: Training, x: Column) -> Array:
    """Return the x of the rows that bear on an effect: all of them, or those of its level."""
    rows = training.table
    for column in effect.term.predictors:
        if column.categorical:
            rows = rows.take(rows.values[column.key] == effect.view.at[column.key])
    return rows.values[x.key]


def _one_per_cell(x: Array, log_axis: LogAxis | None) -> Array:
    """Thin x to one value in each narrow cell of the axis, which keeps every isolated value."""
    places = x if log_axis is None else log_axis.forward(x)
    cells = np.digitize(places, np.linspace(places.min(), places.max(), _RUG_CELLS))
    return x[np.unique(cells, return_index=True)[1]]


def _means_by_two_columns(effect: Effect, x: Column) -> tuple[Array, np.ma.MaskedArray]:
    """Return the grid of x, and an effect's means by x and its second column, masked if NaN."""
    assert effect.view.across is not None
    count = len(effect.view.across[1])
    table = effect.table
    grid = x.positions(table.index.get_level_values(x.name))[::count]
    return grid, np.ma.masked_invalid(table["mean"].to_numpy().reshape(-1, count))


def _draw_groups(ax: "Axes", effect: Effect, x: Column, quantity: str, look: Look) -> "Line2D":
    """Draw a thin line for each group's random curve, and return the first."""
    grid, means = _means_by_two_columns(effect, x)
    marks.reference_line(ax, 0)
    lines = ax.plot(grid, means, color=look.colour, linestyle=look.dash, alpha=0.4, linewidth=0.8)
    scales.label_axes(ax, x, quantity)
    return lines[0]


def _draw_surface(ax: "Axes", effect: Effect, x: Column, quantity: str) -> None:
    """Draw an effect of two numeric columns as contours, whose colours diverge from zero."""
    assert effect.view.across is not None
    z = effect.view.across[0].source
    x_grid, means = _means_by_two_columns(effect, x)
    z_grid = z.positions(effect.table.index.get_level_values(z.name))[: means.shape[1]]
    contours(ax, (x, z), (x_grid, z_grid), means, quantity, centre=0.0)


def _level_names(effect: Effect) -> list[str]:
    return list(effect.view.ticks or effect.table.index)


def _order_of_levels(ax: "Axes", effect: Effect) -> list[str]:
    """Order coefficients from left to right, after any that the panel has. Many go by size."""
    names = _level_names(effect)
    if len(names) > _MOST_UNSORTED:
        names = [names[row] for row in np.argsort(effect.table["mean"].to_numpy())]
    earlier = [name for drawn in series.on(ax).values() for name in drawn.levels]
    return list(dict.fromkeys([*earlier, *names]))


def _draw_coefficients(
    ax: "Axes", effect: Effect, levels: list[str], quantity: str, look: Look
) -> "Line2D":
    """Draw each coefficient as a dot on its interval, at its place among `levels`."""
    table = effect.table
    many = len(levels) > _MOST_UNSORTED
    place_of = {name: place for place, name in enumerate(levels)}
    places = np.array([place_of[name] for name in _level_names(effect)]) + _DODGE * look.position
    marks.reference_line(ax, 0)
    ax.vlines(
        places,
        table["lower"],
        table["upper"],
        look.colour,
        linestyles=look.dash,
        alpha=0.3 if many else 1,
    )
    (dots,) = ax.plot(places, table["mean"], "o", color=look.colour, markersize=1.5 if many else 5)
    ax.set_ylabel(style.plain(quantity, LABEL_WIDTH))
    _name_levels(ax, levels)
    return dots


def _name_levels(ax: "Axes", levels: list[str]) -> None:
    """Name the levels along the x axis: all that fit, and always the first and the last."""
    places = np.arange(len(levels))
    labels = [style.plain(name) for name in levels]
    if len(levels) > _MOST_UNSORTED:
        stride = np.ceil(len(levels) / (_NAMES_PER_INCH * layout.width_in_inches(ax)))
        count = int((len(levels) - 1) // stride) + 1
        named = np.linspace(0, len(levels) - 1, count).round().astype(int)
        ax.set_xticks(named, [labels[place] for place in named], rotation=90, fontsize="x-small")
        some = f" ({count} of {len(levels):,} named)" if count < len(levels) else ""
        ax.set_xlabel(f"levels, in order of effect{some}")
        return
    if len(levels) * max(map(len, levels)) > _MOST_LEVEL_LETTERS:
        ax.set_xticks(places, labels, rotation=40, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(places, labels)
    ax.set_xlim(-0.5, len(levels) - 0.5)

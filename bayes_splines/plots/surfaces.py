"""Figures of surfaces: filled contours, left blank far from the data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.plots import layout, proportions, scales, style, tables
from bayes_splines.plots.layout import Panels
from bayes_splines.questions.surfaces import Summit, Surface
from bayes_splines.results.core.additive import AdditiveCore
from bayes_splines.results.core.base import FitCore
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More positions than this would hide the surface beneath them.
_MOST_POINTS = 3000
_CONTOUR_LEVELS = 10
_MAP_POINTS = 70


def surface(
    surface: Surface,
    axes: Panels | None = None,
    *,
    prob: float = 0.95,
    summit: Summit | None = None,
) -> "list[Axes]":
    """Draw the posterior mean with the data's positions, and beside it half the band's width.

    A contrast is outlined where its simultaneous band excludes no difference.
    """
    left, right = layout.panels(axes, 2, size=(4.9, 4.0))
    band = surface.band(prob)
    columns = (surface.x, surface.z)
    mean = _near_data(surface, band["mean"])
    half_width = _near_data(surface, (band["upper"] - band["lower"]) / 2)
    contours(left, columns, surface.grids, mean, surface.name, surface.reference)
    quantity = f"half the width of the {style.percent(prob)} band"
    contours(right, columns, surface.grids, half_width, quantity, colours="magma_r")

    _draw_surface_data(left, surface)
    if surface.reference is not None and not surface.far.all():
        _hatch_credible_differences(left, surface, surface.reference, prob)
    if summit is not None:
        _mark_summit(left, summit)
    layout.legend_if_labelled(left)
    for ax in (left, right):
        if surface.z.kind == "number" and (surface.grids[1] % 1 == 0).all():
            scales.whole_ticks(ax, "y")
        _set_scales(ax, surface._posterior.regression.design, columns)
    return [left, right]


def _near_data(surface: Surface, values: pd.Series) -> np.ma.MaskedArray:
    """Arrange a column of a surface's band by (x, z), and mask it far from the data."""
    return np.ma.masked_where(surface.far, values.to_numpy().reshape(surface.far.shape))


def map_coordinates(
    fit: FitCore, x: Column, at: Mapping[str, object]
) -> tuple[Column, Column] | None:
    """Find the two coordinates of a term s(x, y) that includes x, if `at` holds neither."""
    if not isinstance(fit, AdditiveCore):
        return None
    for term in fit.design.surfaces:
        columns = [column.source for column in term.axes]
        free = not any(column.name in at for column in columns)
        if term.isotropic and len(columns) == 2 and x in columns and free:
            return columns[0], columns[1]
    return None


def fitted_map(
    ax: "Axes",
    fit: FitCore,
    columns: tuple[Column, Column],
    at: Mapping[str, object],
    with_data: bool,
) -> None:
    """Draw a fit's mean over two coordinates, with the other predictors held, near its data."""
    assert isinstance(fit, AdditiveCore)
    training = fit.training
    held = training.held(at)
    x, z = columns
    x_grid, z_grid = (
        np.linspace(training.percentiles[key][0], training.percentiles[key][-1], _MAP_POINTS)
        for key in (x.key, z.key)
    )
    mesh = training.across(
        {x: np.repeat(x_grid, _MAP_POINTS), z: np.tile(z_grid, _MAP_POINTS)}, held
    )
    mean = training.schema.link.inverse(fit.fitted(mesh))
    near_data = np.ma.masked_where(fit.design.far(mesh), mean).reshape(_MAP_POINTS, -1)
    contours(ax, columns, (x_grid, z_grid), near_data, tables.response_label(fit))

    if with_data and training.stored is not None:
        rows = tables.rows_of_held_levels(fit, x, held, only=at)
        outcomes = rows.y if proportions.is_binary(fit.family, training) else None
        _draw_positions(ax, _positions(rows, columns), outcomes, training.schema.response)
    _set_scales(ax, fit.design, columns)
    settings = tables.settings(fit, {x.name, z.name}, held, at)
    if settings:
        scales.note(ax, f"map at {', '.join(settings)}")


def _positions(rows: Table, columns: tuple[Column, Column]) -> Array:
    return np.column_stack([rows.values[column.key] for column in columns])


def _draw_surface_data(ax: "Axes", surface: Surface) -> None:
    """Mark the rows that bear on a surface. A cyclic axis is folded into the turn that is shown."""
    training = surface._posterior.training
    positions = surface.seen.copy()
    outcomes = None
    if proportions.is_binary(surface._posterior.regression.family, training):
        # A surface keeps only its rows' positions, so their outcomes are looked up by those.
        everywhere = _positions(training.table, (surface.x, surface.z))
        matched = pd.MultiIndex.from_arrays(everywhere.T).isin(list(map(tuple, positions)))
        if matched.sum() <= len(positions):
            positions = everywhere[matched]
            outcomes = training.table.y[matched]
    for axis, period in enumerate(surface.periods):
        if period:
            start = surface.grids[axis][0]
            positions[:, axis] = start + (positions[:, axis] - start) % period
    _draw_positions(ax, positions, outcomes, training.schema.response)


def _draw_positions(ax: "Axes", positions: Array, outcomes: Array | None, response: str) -> None:
    """Draw a dot at each position. Binary `outcomes` are black dots for 1, and white for 0."""
    stride = len(positions) // _MOST_POINTS + 1
    x, z = positions[::stride].T
    if outcomes is None:
        size = np.interp(len(x), [100, 1000], [7, 1.5])
        ax.scatter(x, z, size, "black", alpha=0.6, linewidths=0, label="data" if len(x) else None)
        return
    size = np.interp(len(x), [100, 2000], [16, 4])
    # One scatter holds both kinds, so that neither lies wholly on top of the other.
    fills = np.where(outcomes[::stride] == 1, "black", "white").tolist()
    ax.scatter(x, z, size, fills, edgecolors="black", linewidths=0.3)
    for outcome, fill in ((0, "white"), (1, "black")):
        label = style.plain(f"{response} = {outcome}")
        ax.scatter([], [], 16, fill, edgecolors="black", linewidths=0.5, label=label)


def _hatch_credible_differences(
    ax: "Axes", surface: Surface, reference: float, prob: float
) -> None:
    """Outline and hatch the places where the simultaneous band excludes `reference`."""
    band = surface.band(prob, simultaneous=True)
    # The clearance is positive where the whole band lies to one side of the reference.
    clearance = _near_data(
        surface, np.maximum(band["lower"] - reference, reference - band["upper"])
    )
    if clearance.min() < 0 < clearance.max():
        ax.contour(*surface.grids, clearance.T, [0], colors="black", linewidths=1.3)
    if clearance.max() > 0:
        ax.contourf(*surface.grids, clearance.T, [0, np.inf], colors="none", hatches=["//"])
        label = f"not {reference:g} ({style.percent(prob)}, simultaneous)"
        ax.fill_between([], [], facecolor="none", edgecolor="black", hatch="//", label=label)


def _mark_summit(ax: "Axes", summit: Summit) -> None:
    """Mark a peak or trough with a cross, whose arms are the intervals for its x and its z."""
    (x, x_lower, x_upper), (z, z_lower, z_upper) = summit._intervals.values()
    ax.plot(
        [x_lower, x_upper, np.nan, x, x],
        [z, z, np.nan, z_lower, z_upper],
        color=style.ORANGE,
        linewidth=2,
        label=f"{summit.kind}, {style.percent(summit.prob)} intervals",
    )


def _set_scales(ax: "Axes", design: Design, columns: tuple[Column, Column]) -> None:
    """Put each axis on any log scale that the model uses, and give a map equal scales."""
    directions: tuple[scales.Direction, ...] = ("x", "y")
    for direction, column in zip(directions, columns, strict=True):
        log_axis = design.axis(column)
        if log_axis:
            scales.log_scale(ax, direction, log_axis, margin=0)
    if any(term.isotropic and set(term.axes) == set(columns) for term in design.surfaces):
        ax.set_aspect("equal")
        scales.thin_ticks(ax)  # Equal scales can narrow the panel.


def contours(
    ax: "Axes",
    columns: tuple[Column, Column],
    grids: tuple[Array, Array],
    values: np.ma.MaskedArray,
    label: str,
    centre: float | None = None,
    colours: str = "viridis",
) -> None:
    """Draw filled contours of `values`, of shape (x, z), with a colour bar named `label`.

    With a `centre`, the colours diverge from it. Otherwise they are the colour map `colours`.
    """
    from matplotlib.colors import CenteredNorm

    if min(values.shape) < 2:
        raise InputError("A surface needs at least two values along each axis to be drawn.")
    if values.count():
        norm = None
        if centre is not None:
            colours = "RdBu_r"
            norm = CenteredNorm(centre)
        filled = ax.contourf(*grids, values.T, _CONTOUR_LEVELS, cmap=colours, norm=norm)
        ax.contour(filled, colors="white", linewidths=0.3, alpha=0.6, linestyles="solid")
        bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.045, 1)))
        bar.set_label(style.plain(label, style.LABEL_WIDTH))
    ax.set(xlim=grids[0][[0, -1]], ylim=grids[1][[0, -1]])
    scales.label_axis(ax, "x", columns[0])
    scales.label_axis(ax, "y", columns[1])

"""The marks that figures are made of: points for data, ribbons for bands, and reference lines."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_splines.inputs.columns import Column
from bayes_splines.plots import tables
from bayes_splines.plots.style import GREY, ORANGE, Colour
from bayes_splines.plots.tables import Points
from bayes_splines.results.core.base import FitCore
from bayes_splines.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# So many points hide each other, and make a vector file slow to open.
DENSITY_FROM = 20_000
# The cells of a density, across and up. Each is about two points wide on the page.
_DENSITY_CELLS = (240, 150)
# A dot of average precision has this many times the usual area, which leaves room for smaller ones.
_BUBBLE = 4
_MARKERS = "osD^vPX"
# By a row's censoring code: its marker, and what its value means.
_CENSORED = {-1: ("v", "at most this"), 1: ("^", "at least this")}


def scatter(
    ax: "Axes", x: Array, y: Array, colour: Colour = GREY, label: str | None = "data"
) -> None:
    """Draw points, the smaller and fainter the more there are. Very many become a density."""
    if len(x) >= DENSITY_FROM:
        _density(ax, x, y, colour)
        return
    size = np.interp(np.log10(len(x)), [2, 4], [13, 2])
    alpha = float(np.interp(len(x), [200, 5000], [0.7, 0.35]))
    ax.scatter(x, y, size, color=colour, alpha=alpha, linewidths=0, label=label, zorder=1.5)


def _density(ax: "Axes", x: Array, y: Array, colour: Colour) -> None:
    """Shade a two-dimensional histogram of points, and leave its empty cells blank."""
    from matplotlib.colors import LinearSegmentedColormap, to_rgba

    counts, x_edges, y_edges = np.histogram2d(x, y, _DENSITY_CELLS)
    faintest = to_rgba(colour, 0.08)
    darkest = to_rgba(colour, 0.4)
    shades = LinearSegmentedColormap.from_list("density", [faintest, darkest])
    occupied = np.ma.masked_equal(counts.T, 0)
    ax.pcolormesh(x_edges, y_edges, occupied, cmap=shades, rasterized=True, zorder=0)


def points(
    ax: "Axes", data: Points, label: str | None, colour: Colour = GREY, alpha: float = 1.0
) -> None:
    """Draw data as dots, faded by `alpha`. A censored row is a triangle.

    A dot's area grows with any known precision, as in the bubble plot of a meta-regression.
    """
    from matplotlib.collections import PathCollection

    exact = data.censoring == 0
    if label is not None and data.precision is not None:
        label += ", larger where more precise"
    if exact.any():
        scatter(ax, data.x[exact], data.y[exact], colour, label)
        dots = ax.collections[-1]
        dots.set_alpha(alpha * float(dots.get_alpha() or 1))
        if data.precision is not None and isinstance(dots, PathCollection):
            dots.set_sizes(_BUBBLE * dots.get_sizes() * np.sqrt(data.precision[exact]))
    _censored_points(ax, data, colour)


def _censored_points(ax: "Axes", data: Points, colour: Colour) -> None:
    """Draw each censored row as a hollow triangle that points to where its true value lies."""
    # Among grey data the triangles stand out in orange. A level's triangles keep its colour.
    among_grey = colour == GREY
    size = np.interp(len(data.x), [200, 3000], [18, 6])
    for side, (marker, meaning) in _CENSORED.items():
        rows = data.censoring == side
        if not rows.any():
            continue
        ax.scatter(
            data.x[rows],
            data.y[rows],
            size,
            "none",
            marker=marker,
            edgecolors=ORANGE if among_grey else colour,
            linewidths=0.7,
            label=f"censored: {meaning}" if among_grey else None,
            zorder=1.6,
        )


def points_once(ax: "Axes", data: Points, label: str | None, colour: Colour) -> None:
    """Draw data, unless another fit has drawn the same. Data that fits share are made grey."""
    exact = np.column_stack([data.x, data.y])[data.censoring == 0]
    for dots in ax.collections:
        if np.array_equal(dots.get_offsets(), exact):
            dots.set_color(GREY)
            return
    points(ax, data, label, colour)


def binned_proportions(
    ax: "Axes", table: pd.DataFrame, label: str, colour: Colour, position: int
) -> None:
    """Draw proportions on their intervals, with the marker of the series at `position`."""
    marker = _MARKERS[position % len(_MARKERS)]
    ax.vlines(table["x"], table["lower"], table["upper"], colour, linewidth=0.8, alpha=0.6)
    ax.plot(table["x"], table["proportion"], marker, color=colour, markersize=4, label=label)


def backdrop(ax: "Axes", fit: FitCore, x: Column) -> None:
    """Draw a fit's data, behind curves that hold the other predictors at their defaults."""
    data = tables.observed(fit, x, fit.training.held(None))
    points(ax, data, "partial residuals" if data.adjusted else None)


def ribbon(
    ax: "Axes",
    x: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    colour: Colour,
    alpha: float,
    label: str | None = None,
) -> None:
    """Shade the band between two curves."""
    ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0, label=label)


def ribbon_key(ax: "Axes", alpha: float, label: str) -> None:
    """Add one grey entry to the legend, which stands for bands of any colour."""
    ribbon(ax, [], [], [], GREY, alpha, label)


def reference_line(ax: "Axes", level: float) -> None:
    """Draw a dotted horizontal line, as at the value that means no effect."""
    ax.axhline(level, color=GREY, linewidth=0.8, linestyle=":", zorder=1)

"""What all figures share: colours, axes, labels and the drawing of data."""

import textwrap
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_splines.bases.axes import LogAxis
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", (0, (6, 2, 1, 2, 1, 2)))
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#555555"
DENSITY_FROM = 20_000
_PER_DAY = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86_400}


def panels(
    axes: Any,
    count: int,
    columns: int = 3,
    *,
    share: bool = False,
    size: tuple[float, float] = (3.9, 3.1),
) -> "list[Axes]":
    """The caller's Axes, or as many new ones on a grid."""
    if axes is not None:
        given = list(np.ravel(axes))
        if not all(hasattr(each, "plot") for each in given):
            raise InputError(f"{axes!r} is not a matplotlib Axes. To choose a predictor, give x=.")
        if len(given) < count:
            raise InputError(f"This figure needs {count} Axes and was given {len(given)}.")
        return given[:count]
    import matplotlib.pyplot as plt

    columns = min(count, 2 if count == 4 else columns)
    rows = ceil(count / columns)
    size = (6.8, 4.2) if count == 1 else (size[0] * columns, size[1] * rows)
    _, grid = plt.subplots(
        rows, columns, figsize=size, layout="constrained", sharey=share, squeeze=False
    )
    for spare in grid.ravel()[count:]:
        spare.remove()
    for ax in grid.ravel()[:count]:
        ax.spines[["top", "right"]].set_visible(False)
    return list(grid.ravel()[:count])


def trellis(axes: Any, count: int) -> "list[Axes]":
    """Small panels on common scales."""
    columns = ceil(count / ceil(count / (6 if count > 8 else 4)))
    found = panels(axes, count, columns, share=True, size=(1.6, 1.55) if count > 8 else (2.6, 2.4))
    for ax in found[1:] if axes is None else ():
        ax.sharex(found[0])
    return found


def label_trellis(panels: "list[Axes]", title: str | None) -> None:
    """One label for each axis and one legend, in place of each panel's own."""
    first, figure = panels[0], panels[0].figure
    figure.supxlabel(first.get_xlabel(), fontsize="medium")
    figure.supylabel(first.get_ylabel(), fontsize="medium")
    handles = first.get_legend_handles_labels()
    figure.legend(
        *handles, loc="outside upper center", ncols=4, frameon=False, fontsize="small", title=title
    )
    columns = first.get_gridspec().ncols  # type: ignore[union-attr]
    for n, ax in enumerate(panels):
        ax.set(xlabel="", ylabel="")
        ax.tick_params(labelbottom=n >= len(panels) - columns, labelsize="small")


def panel(ax: "Axes | None") -> "Axes":
    return panels(ax, 1)[0]


def plain(text: object, width: int = 0) -> str:
    """Users' text, which matplotlib must not read as mathematics or hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    escaped = " " + escaped if escaped.startswith("_") else escaped
    return textwrap.fill(escaped, width) if width else escaped


def label_axes(ax: "Axes", x: Column, y: str, axis: LogAxis | None = None) -> None:
    label_axis(ax, "x", x)
    ax.set_ylabel(plain(y, 45))
    if axis is not None and x.kind == "number":
        log_scale(ax, "x", axis)


def label_axis(ax: "Axes", which: str, x: Column) -> None:
    """Encoded times are matplotlib's own date numbers, and need only a format."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_label_text(plain(x.name))
    if x.kind == "duration":
        from matplotlib.ticker import MaxNLocator

        ends = np.array(ax.get_xlim() if which == "x" else ax.get_ylim())
        unit = next(
            (name for name, per_day in _PER_DAY.items() if np.ptp(ends) * per_day > 3), "seconds"
        )
        ticks = np.asarray(MaxNLocator(7).tick_values(*ends * _PER_DAY[unit]))
        axis.set_ticks(ticks / _PER_DAY[unit], [f"{tick:g}" for tick in ticks])
        ax.set(**{f"{which}lim": ends, f"{which}label": f"{plain(x.name)} ({unit})"})
    if x.kind == "time":
        import matplotlib.dates as dates
        import pandas as pd

        zone = pd.Timestamp(0, tz=x.zone).tzinfo
        axis.axis_date(zone)
        locator = dates.AutoDateLocator(zone, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))


def log_scale(ax: "Axes", which: str, axis: LogAxis, margin: float = 0.04) -> None:
    """The axis along which the curve is smooth, marked at round numbers that lie well apart."""
    drawn = ax.xaxis if which == "x" else ax.yaxis
    getattr(ax, f"set_{which}scale")("function", functions=(axis.forward, axis.inverse))
    ends = axis.forward(np.array(drawn.get_data_interval()))
    ax.set(**{f"{which}lim": axis.inverse(ends + np.ptp(ends) * np.array([-margin, margin]))})
    powers, ticks = 10.0 ** np.arange(20, -21, -1), list[float]()
    for lead in (1, 3):
        for tick in [0, *(lead * powers), *(-lead * powers)] if len(ticks) < 4 else ():
            place = axis.forward(np.array([tick, *ticks]))
            inside = (
                abs(place[0] - ends.mean()) < (0.5 + margin) * np.ptp(ends) and tick > axis.origin
            )
            if inside and (abs(place[1:] - place[0]) > np.ptp(ends) / 14).all():
                ticks.append(tick)
    if len(ticks) > 2:
        drawn.set_ticks(sorted(ticks), [f"{tick:g}" for tick in sorted(ticks)])
    drawn.set_label_text(f"{drawn.get_label_text()} (log scale)")


def scatter(ax: "Axes", x: Array, y: Array, colour: str = GREY, label: str | None = "data") -> None:
    """The points or, when they would hide each other, their density."""
    if len(x) >= DENSITY_FROM:
        from matplotlib.colors import LinearSegmentedColormap, to_rgba

        counts, across, up = np.histogram2d(x, y, (240, 150))
        shades = LinearSegmentedColormap.from_list(
            "density", [to_rgba(colour, 0.08), to_rgba(colour, 0.4)]
        )
        shown = np.ma.masked_equal(counts.T, 0)
        ax.pcolormesh(across, up, shown, cmap=shades, rasterized=True, zorder=0)
        return
    size, alpha = (
        np.interp(np.log10(len(x)), [2, 4], [13, 2]),
        np.interp(len(x), [200, 5000], [0.7, 0.35]),
    )
    ax.scatter(x, y, size, colour, alpha=float(alpha), linewidths=0, label=label, zorder=1.5)


def points(
    ax: "Axes", seen: Any, label: str | None, colour: str = GREY, alpha: float = 1.0
) -> None:
    """A table's `Points`. A censored row is a triangle that points to where its value lies."""
    exact, before = seen.censoring == 0, len(ax.collections)
    if exact.any():
        scatter(ax, seen.x[exact], seen.y[exact], colour, label)
    for drawn in ax.collections[before:]:
        drawn.set_alpha(alpha * float(drawn.get_alpha() or 1))
    for side, marker, meaning in ((-1, "v", "at most this"), (1, "^", "at least this")):
        if (rows := seen.censoring == side).any():
            named = f"censored: {meaning}" if colour == GREY else None
            edges = ORANGE if colour == GREY else colour
            size = np.interp(len(seen.x), [200, 3000], [18, 6])
            ax.scatter(
                seen.x[rows],
                seen.y[rows],
                size,
                "none",
                marker=marker,
                edgecolors=edges,
                linewidths=0.7,
                label=named,
                zorder=1.6,
            )


def note_settings(ax: "Axes", settings: list[str], adjusted: bool) -> None:
    """Say below the axis where the other predictors are held."""
    if settings:
        note(ax, f"{'curves and data' if adjusted else 'curve'} at {', '.join(settings)}")


def note(ax: "Axes", text: str) -> None:
    ax.set_xlabel(f"{ax.get_xlabel()}\n{plain(f'({text})', 80)}")


def ribbon(
    ax: "Axes",
    x: Any,
    lower: Any,
    upper: Any,
    colour: str,
    alpha: float,
    label: str | None = None,
) -> None:
    ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0, label=label)


def reference_line(ax: "Axes", level: float) -> None:
    ax.axhline(level, color=GREY, linewidth=0.8, linestyle=":", zorder=1)


def legend(ax: "Axes") -> "Legend":
    """A legend above the panel, where it can hide no data."""
    labels = ax.get_legend_handles_labels()[1]
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    # An entry takes about 0.06 inches a letter, and half an inch for its sample.
    widths = sorted((0.06 * len(label) + 0.5 for label in labels), reverse=True)
    columns = max(int(np.searchsorted(np.cumsum(widths), 1.05 * inches)), 1)
    drawn = ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        columnspacing=1.2,
    )
    # A title, even one that is set later, clears any inset. So an empty one keeps this room.
    tall = ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    ax.inset_axes((0, 1, 1, (0.05 + 0.19 * ceil(len(labels) / columns)) / tall)).set_axis_off()
    return drawn


def percent(prob: float) -> str:
    return f"{100 * prob:g}%"

"""The x and y axes of a panel: their labels, and their ticks for times and on log scales."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from bayes_splines.bases.axes import LogAxis
from bayes_splines.inputs.columns import Column
from bayes_splines.plots import layout
from bayes_splines.plots.style import LABEL_WIDTH, plain
from bayes_splines.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

type Direction = Literal["x", "y"]

_PER_DAY = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86_400}
# About this many letters fit below a panel.
_NOTE_WIDTH = 80
# The room that a tick's label takes, in inches: for each digit, and clear of its neighbour.
_DIGIT_WIDTH = 0.09
_TICK_GAP = 0.14
_TICK_HEIGHT = 0.25


def label_axes(ax: "Axes", x: Column, y: str, log_axis: LogAxis | None = None) -> None:
    """Label a panel with the predictor `x` and the text `y`, and put x on any `log_axis`."""
    label_axis(ax, "x", x)
    ax.set_ylabel(plain(y, LABEL_WIDTH))
    if log_axis is not None and x.kind == "number":
        log_scale(ax, "x", log_axis)


def label_axis(ax: "Axes", direction: Direction, column: Column) -> None:
    """Name one axis after a column, and mark it in dates or durations if the column holds them."""
    _axis(ax, direction).set_label_text(plain(column.name))
    if column.kind == "duration":
        _mark_durations(ax, direction, column)
    if column.kind == "time":
        _mark_dates(_axis(ax, direction), column)
    if column.kind == "number" and direction == "x" and ax.get_xscale() == "linear":
        thin_ticks(ax)


def thin_ticks(ax: "Axes") -> None:
    """Ask for fewer ticks along x if their labels are long, as longitudes are, and would touch."""
    from matplotlib.ticker import MaxNLocator

    locator = ax.xaxis.get_major_locator()
    if not isinstance(locator, MaxNLocator):
        return
    ticks = list(locator())
    letters = max(map(len, ax.xaxis.get_major_formatter().format_ticks(ticks)))
    room = int(layout.width_in_inches(ax) / (_DIGIT_WIDTH * letters + _TICK_GAP))
    # The locator's first and last ticks lie beyond the panel.
    if len(ticks) - 2 > room:
        locator.set_params(nbins=max(room, 2))


def _axis(ax: "Axes", direction: Direction) -> "Axis":
    return ax.xaxis if direction == "x" else ax.yaxis


def _mark_durations(ax: "Axes", direction: Direction, column: Column) -> None:
    """Mark an axis of durations, which are encoded in days, in the largest unit that suits it."""
    from matplotlib.ticker import MaxNLocator

    axis = _axis(ax, direction)
    limits = np.array(axis.get_view_interval())
    spanned = [unit for unit, per_day in _PER_DAY.items() if np.ptp(limits) * per_day > 3]
    unit = spanned[0] if spanned else "seconds"
    ticks = np.asarray(MaxNLocator(7).tick_values(*limits * _PER_DAY[unit]))
    axis.set_ticks(ticks / _PER_DAY[unit], [f"{tick:g}" for tick in ticks])
    ax.set(**{f"{direction}lim": limits})
    axis.set_label_text(f"{plain(column.name)} ({unit})")


def _mark_dates(axis: "Axis", column: Column) -> None:
    """Mark an axis with dates. Encoded times are matplotlib's own date numbers already."""
    import matplotlib.dates as dates
    import pandas as pd

    zone = pd.Timestamp(0, tz=column.zone).tzinfo
    axis.axis_date(zone)
    locator = dates.AutoDateLocator(zone, maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))


def log_scale(ax: "Axes", direction: Direction, log_axis: LogAxis, margin: float = 0.04) -> None:
    """Put one axis on the log scale along which the curve is smooth.

    `margin` is the room at each end, as a share of the range that has been drawn.
    """
    axis = _axis(ax, direction)
    set_scale = ax.set_xscale if direction == "x" else ax.set_yscale
    set_scale("function", functions=(log_axis.forward, log_axis.inverse))
    ends = log_axis.forward(np.array(axis.get_data_interval()))
    limits = ends + np.ptp(ends) * np.array([-margin, margin])
    ax.set(**{f"{direction}lim": log_axis.inverse(limits)})
    ticks = _log_ticks(ax, direction, log_axis, limits)
    if len(ticks) >= 2:
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_label_text(f"{axis.get_label_text()} (log scale)")


def _log_ticks(ax: "Axes", direction: Direction, log_axis: LogAxis, limits: Array) -> list[float]:
    """Choose round numbers whose labels do not touch, within `limits` on the log scale.

    Zero and the powers of ten come first. While they are few, multiples of the powers are added.
    """
    inches = layout.width_in_inches(ax) if direction == "x" else layout.height_in_inches(ax)

    def clear(one: float, other: float) -> bool:
        distance = np.ptp(log_axis.forward(np.array([one, other]))) / np.ptp(limits) * inches
        if direction == "y":
            return bool(distance > _TICK_HEIGHT)
        letters = (len(f"{one:g}") + len(f"{other:g}")) / 2
        return bool(distance > _DIGIT_WIDTH * letters + _TICK_GAP)

    powers = 10.0 ** np.arange(20, -21, -1)
    ticks: list[float] = []
    for leading_digit in (1, 3, 5, 2):
        if len(ticks) >= 4:
            break
        for tick in [0, *(leading_digit * powers), *(-leading_digit * powers)]:
            place = log_axis.forward(np.array(tick))
            inside = limits[0] < place < limits[1] and tick > log_axis.origin
            if inside and all(clear(tick, other) for other in ticks):
                ticks.append(tick)
    return sorted(ticks)


def note_settings(ax: "Axes", settings: list[str], adjusted: bool) -> None:
    """Say below the x axis where the other predictors are held, and if the data are `adjusted`."""
    if settings:
        subject = "curves and data" if adjusted else "curve"
        note(ax, f"{subject} at {', '.join(settings)}")


def note(ax: "Axes", text: str) -> None:
    """Add a remark in brackets below the label of the x axis."""
    remark = plain(f"({text})", _NOTE_WIDTH)
    ax.set_xlabel(f"{ax.get_xlabel()}\n{remark}")


def whole_ticks(ax: "Axes", direction: Direction) -> None:
    """Put the ticks of an axis that counts something at whole numbers."""
    from matplotlib.ticker import MaxNLocator

    axis = ax.xaxis if direction == "x" else ax.yaxis
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

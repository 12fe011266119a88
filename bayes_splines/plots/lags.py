"""The figure of a distributed lag: its cumulative effect, and how that is spread over the lags."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_splines.plots import layout, posterior, scales, style
from bayes_splines.plots.layout import Panels
from bayes_splines.questions.lags import SEARCHED, Lags

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def lags(
    lags: Lags,
    axes: Panels | None = None,
    *,
    reference: Any = None,
    values: Sequence[Any] | None = None,
    prob: float = 0.95,
) -> "list[Axes]":
    """Draw the cumulative effect along the exposure, and beside it the profiles of some `values`.

    By default the values are the exposure's 1st and 99th percentiles, but for one that is the
    reference. If that is the least risk, its interval is shaded.
    """
    left, right = layout.panels(axes, 2, size=(4.9, 3.8))
    posterior.curve(lags.cumulative(reference), left, prob=prob, legend=False)
    if reference is None and lags._is_against_least_risk:
        least = lags.least_risk(prob)
        ends = lags._x.positions([least.lower, least.upper])
        label = f"least risk, {style.percent(prob)} interval"
        left.axvspan(*ends, color=style.ORANGE, alpha=0.18, linewidth=0, label=label)
    layout.legend(left)

    position = lags._position(reference)
    if values is None:
        tails = lags._posterior.training.percentiles[lags._x.key][list(SEARCHED)]
        apart = [tail for tail in tails if lags._shown(tail) != lags._shown(position)]
        values = list(lags._x.decode(np.array(apart)))
    for value in values:
        label = f"{lags._x.name} = {lags._shown(lags._one_position(value))}"
        posterior.curve(lags.profile(value, reference), right, prob=prob, label=label, legend=False)
    scales.label_axes(right, lags._lag, lags._effect)
    scales.whole_ticks(right, "x")
    left.set_ylabel(style.plain(f"cumulative {lags._effect}", style.LABEL_WIDTH))
    for ax in (left, right):
        scales.note(ax, f"against {lags._x.name} = {lags._shown(position)}")
    layout.legend(right)
    return [left, right]

"""Figures for any kind of fit."""

import re
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_fraction
from bayes_splines.inputs.columns import Column
from bayes_splines.plots import style
from bayes_splines.plots.style import BLUE, COLOURS, GREY
from bayes_splines.results.additive import AdditiveFit
from bayes_splines.results.base import Fit
from bayes_splines.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def bands(
    fit: Fit,
    ax: "Axes | None" = None,
    *,
    x: str | None = None,
    at: Mapping[str, Any] | None = None,
    prob: float = 0.95,
    predictive: bool = True,
    legend: bool = True,
) -> "Axes":
    """The data, the fitted curve, its band, and the band for new observations.

    The curve runs along `x`, by default the first numeric predictor. Others are held as in
    `fit.curve`, except that the first factor not named in `at` gets a curve for each level.
    Counts with an exposure or trials are drawn as rates, without the band for new observations.
    """
    require_fraction("prob", prob)
    training, ax = fit.training, style.panel(ax)
    column, held, table = training.axis(x), training.held(at), training.stored
    grid = _grid(fit, column, 300)
    factors = [
        each
        for each in training.schema.predictors
        if each.kind == "factor"
        and each.name not in (at or {})
        and len(each.levels) <= len(COLOURS)
    ]
    if factors:
        for code, level in enumerate(factors[0].levels):
            mean, lower, upper, *_ = fit.bands(
                training.along(column, grid, held | {factors[0].key: code}), prob
            ).T
            style.ribbon(ax, grid, lower, upper, COLOURS[code], 0.25)
            label = style.plain(f"{factors[0].name} = {level}")
            ax.plot(grid, mean, color=COLOURS[code], linestyle=style.DASHES[code % 4], label=label)
            if table is not None and (rows := table.values[factors[0].key] == code).any():
                style.scatter(
                    ax,
                    table.values[column.key][rows],
                    (table.y / table.sizes)[rows],
                    COLOURS[code],
                    None,
                )
        style.ribbon(
            ax, grid[:0], [], [], GREY, 0.25, f"{style.percent(prob)} {fit.band_name} bands"
        )
    else:
        mean, lower, upper, low, high = fit.bands(training.along(column, grid, held), prob).T
        draw_data(ax, fit, column)
        ax.plot(
            grid, mean, color=BLUE, label="posterior mean" if fit.band_name == "credible" else "fit"
        )
        style.ribbon(
            ax, grid, lower, upper, BLUE, 0.35, f"{style.percent(prob)} {fit.band_name} band"
        )
        if predictive and training.schema.size is None and fit.family.name != "binomial":
            style.ribbon(ax, grid, low, high, BLUE, 0.12, f"{style.percent(prob)} predictive band")
    style.label_axes(ax, column, response_label(fit))
    settings = [
        f"{each.name} = {each.show(held[each.key], np.ptp(training.percentiles[each.key]) / 20)}"
        for each in training.schema.predictors
        if each != column and not each.categorical
    ]
    settings += [
        f"{each.name} = {each.show(held[each.key])}"
        for each in training.schema.predictors
        if each.kind == "factor" and each not in factors[:1]
    ]
    if settings:
        note = style.plain(f"(curve at {', '.join(settings)})", 80)
        ax.set_xlabel(f"{ax.get_xlabel()}\n{note}")
    if legend:
        style.legend(ax)
    return ax


def overlay(fits: Mapping[str, Fit], ax: "Axes | None" = None, *, x: str | None = None) -> "Axes":
    """The curves of several fits over the data."""
    if not fits:
        raise InputError("There are no fits to draw.")
    ax, first = style.panel(ax), next(iter(fits.values()))
    column = first.training.axis(x)
    draw_data(ax, first, column, label=None)
    if first.training.stored is not None:
        ax.set_ylim(ax.get_ylim())  # One wild curve must not squash the rest.
    for (name, fit), colour, dash in zip(fits.items(), cycle(COLOURS), cycle(style.DASHES)):
        grid, mean = mean_curve(fit, column.name)
        (line,) = ax.plot(grid, mean, color=colour, linestyle=dash, label=style.plain(name))
        # The first is broad and lies lowest, so that it shows beside any that agree with it.
        width, height = (2.6, 2.0) if fit is first else (1.2, 3 - len(ax.lines) / 100)
        line.set(linewidth=width, zorder=height)
    style.label_axes(ax, column, response_label(first))
    style.legend(ax)
    return ax


def elpd(comparison: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    """Each fit's elpd less the best one's, with one and two paired standard errors."""
    ax, rows = style.panel(ax), np.arange(len(comparison))
    difference, error = comparison["elpd_diff"], comparison["dse"]
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    ax.hlines(
        rows, difference - error, difference + error, BLUE, linewidth=4, label="± 1 standard error"
    )
    ax.hlines(
        rows,
        difference - 2 * error,
        difference + 2 * error,
        BLUE,
        linewidth=1.2,
        label="± 2 standard errors",
    )
    ax.plot(difference, rows, "o", color="black", markerfacecolor="white")
    ax.set_yticks(rows, [style.plain(name) for name in comparison.index])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel("elpd difference from the best fit")
    style.legend(ax)
    return ax


def terms(fit: AdditiveFit, axes: Any = None, *, prob: float = 0.95) -> "list[Axes]":
    """One panel for each term's effect on the link scale, with its band."""
    effects, training = fit.effects(prob), fit.training
    if not effects:
        raise InputError("The model has no terms to draw.")
    panels, link = style.panels(axes, len(effects)), fit.family.link.name
    first_of: dict[str, Axes] = {}  # The levels of one `by` share a scale.
    for ax, (label, effect) in zip(panels, effects.items(), strict=True):
        target = (
            training.schema.response if link == "identity" else f"{link} {training.schema.response}"
        )
        quantity = f"effect on {'log σ' if label.startswith('sigma: ') else target}"
        style.reference_line(ax, 0)
        ax.set_title(style.plain(label, 40), fontsize="medium")
        if effect.index.name is None:
            _coefficients(ax, effect)
            ax.set_ylabel(style.plain(quantity))
            continue
        column = training.axis(effect.index.name)
        grid = column.positions(effect.index)
        style.ribbon(ax, grid, effect["lower"], effect["upper"], BLUE, 0.3)
        ax.plot(grid, effect["mean"], color=BLUE)
        rug = _rug(fit, label, column)
        if (first := first_of.setdefault(label.partition("[")[0], ax)) is not ax:
            ax.sharey(first)
            ax.autoscale(axis="y")
        ax.plot(
            rug,
            np.full(len(rug), 0.015),
            "|",
            color=GREY,
            alpha=0.4,
            transform=ax.get_xaxis_transform(),
        )
        style.label_axes(ax, column, quantity)
    return panels


def draw_data(ax: "Axes", fit: Fit, x: Column, label: str | None = "data") -> None:
    if (table := fit.training.stored) is not None:
        style.scatter(ax, table.values[x.key], table.y / table.sizes, label=label)


def mean_curve(fit: Fit, x: str | None) -> tuple[Array, Array]:
    training = fit.training
    column = training.axis(x)
    grid = _grid(fit, column, 400)
    return grid, fit.fitted(training.along(column, grid, training.held(None)))


def response_label(fit: Fit) -> str:
    schema = fit.training.schema
    return schema.response if schema.size is None else f"{schema.response} / {schema.size}"


def _grid(fit: Fit, x: Column, least: int) -> Array:
    step = fit.design.cyclic_step(x) if isinstance(fit, AdditiveFit) else np.inf
    return fit.training.grid(x, max(least, int(8 * fit.edf)), step)


def _rug(fit: AdditiveFit, label: str, x: Column) -> Array:
    """Where a term's data lie: for one level of `by` only that level's, and in one cycle."""
    table, prefix = fit.training.stored, "sigma: " if label.startswith("sigma: ") else ""
    smooth = next(
        (each for each in fit.designs()[prefix].smooths if prefix + each.label == label), None
    )
    cyclic = smooth is not None and smooth.basis.kind == "cyclic"
    if table is None or smooth is None or (smooth.level is None and not cyclic):
        # The percentiles of x say nothing of its place in a cycle.
        return np.empty(0) if cyclic else fit.training.percentiles[x.key]
    seen = table.values[x.key]
    if smooth.by and smooth.level is not None:
        seen = seen[table.values[smooth.by] == smooth.level]
    if cyclic:
        start, period = smooth.basis.splines.breakpoints[0], smooth.basis.splines.width
        seen = start + (seen - start) % period
    return np.quantile(seen, np.linspace(0, 1, 101), method="nearest")


def _coefficients(ax: "Axes", effect: pd.DataFrame) -> None:
    many = len(effect) > 12
    effect = effect.sort_values("mean") if many else effect
    places = np.arange(len(effect))
    ax.vlines(places, effect["lower"], effect["upper"], BLUE, alpha=0.3 if many else 1)
    ax.plot(places, effect["mean"], "o", color=BLUE, markersize=1.5 if many else 5)
    if many:
        ax.set_xlabel("levels, in order of their effect")
        return
    names = [re.sub(r"[^:\[]*\[([^\]]*)\]", r"\1", name) for name in effect.index]
    slanted = sum(map(len, names)) > 30
    ax.set_xticks(
        places, map(style.plain, names), rotation=30 * slanted, ha="right" if slanted else "center"
    )
    ax.set_xlim(-0.5, len(effect) - 0.5)

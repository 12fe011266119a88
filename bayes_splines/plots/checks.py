"""Figures for judging a Bayesian fit: its smoothing parameters, and its residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from bayes_splines.checks import BAND, Check
from bayes_splines.errors import InputError
from bayes_splines.plots import layout, marks, scales, style
from bayes_splines.plots.layout import Panels
from bayes_splines.plots.style import BLUE, COLOURS, GREY, Colour
from bayes_splines.results.bayesian import BayesianFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 40
# The quantiles of log λ that a histogram spans. The tails beyond would squeeze it to a spike.
_LAMBDA_RANGE = (0.001, 0.995)
# The shading of what a correct model would show.
_EXPECTED: dict[str, Any] = {"color": BLUE, "alpha": 0.12, "linewidth": 0, "zorder": 0}


def smoothing(fit: BayesianFit, axes: Panels | None = None) -> "list[Axes]":
    """Draw the posterior of each smooth's λ, and of its edf, in two panels."""
    labels = fit._core.regression.labels
    if not labels:
        raise InputError("The model has no penalized term, and so no λ.")
    left, right = layout.panels(axes, 2)
    for position, label in enumerate(labels):
        colour = COLOURS[position % len(COLOURS)]
        lam_histogram(left, fit, position, colour, style.plain(label))
        edf = fit._core.draws["edf"][:, position]
        right.hist(edf, _BINS, density=True, color=colour, alpha=0.55)
    definition = "λ = σ²/τ²" if fit._core.family.scale else "λ = 1/τ²"
    left.set(xlabel=definition, ylabel="posterior density of log₁₀ λ")
    right.set(xlabel="effective degrees of freedom of the smooth", ylabel="posterior density")
    layout.legend(left)
    return [left, right]


def lam_histogram(ax: "Axes", fit: BayesianFit, position: int, colour: Colour, label: str) -> None:
    """Draw the posterior density of log₁₀ λ, for the λ at `position`, on a log axis of λ."""
    logs = np.log10(fit._core.draws["lam"][:, position])
    counts, edges = np.histogram(logs, _BINS, range=tuple(np.quantile(logs, _LAMBDA_RANGE)))
    density = counts / len(logs) / np.diff(edges)
    ax.stairs(density, 10**edges, fill=True, color=colour, alpha=0.55, label=label)
    ax.set_xscale("log")


def diagnostics(check: Check, axes: Panels | None = None) -> "list[Axes]":
    """Draw four views of the leave-one-out residuals, shading what a correct model would show."""
    training = check._posterior.training
    column = training.first_covariate
    x = training.table.values[column.key]
    log_axis = check._posterior.regression.design.axis(column)
    along_x, coverage, normal, lags = layout.panels(axes, 4)

    edge = scipy.special.ndtri((1 + BAND) / 2)
    marks.scatter(along_x, x, np.asarray(check.residuals))
    along_x.axhspan(-edge, edge, **_EXPECTED)
    scales.label_axes(along_x, column, "leave-one-out residual (normal score)", log_axis)

    percentages = 100 * check.coverage()
    coverage.axhspan(*percentages[["lower", "upper"]].iloc[0], **_EXPECTED)
    marks.reference_line(coverage, 100 * BAND)
    coverage.plot(percentages["share"], "o-", color=GREY)
    scales.label_axes(coverage, column, f"coverage of the {BAND:.0%} band (%)", log_axis)

    quantiles = check.quantiles()
    normal.fill_between(quantiles.index, quantiles["lower"], quantiles["upper"], **_EXPECTED)
    marks.scatter(normal, quantiles.index, quantiles["residual"])
    normal.set(xlabel="normal quantile", ylabel="sorted residual")

    # An autocorrelation of n independent residuals has a standard error of about 1/√n.
    two_errors = 2 / np.sqrt(len(x))
    correlations = check.autocorrelation()
    lags.vlines(correlations.index, 0, correlations, GREY, linewidth=2)
    lags.axhspan(-two_errors, two_errors, **_EXPECTED)
    lags.set(xlabel=style.plain(f"lag along {check._ordering[-1].name}"), ylabel="autocorrelation")
    lags.set_xticks(correlations.index[4::5])
    return [along_x, coverage, normal, lags]

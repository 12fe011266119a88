"""Figures. Each function draws on the Axes given, or on a new figure, and returns them."""

from bayes_splines.plots.checks import diagnostics, smoothing
from bayes_splines.plots.classical import basis, equivalent_kernels, residuals, smoothness, tuning
from bayes_splines.plots.comparisons import elpd, overlay
from bayes_splines.plots.effects import terms
from bayes_splines.plots.estimates import forest
from bayes_splines.plots.fits import bands
from bayes_splines.plots.forecasts import forecast
from bayes_splines.plots.lags import lags
from bayes_splines.plots.posterior import curve, curves, differences, draws, feature
from bayes_splines.plots.responses import centiles, probabilities
from bayes_splines.plots.subjects import each_group, groups
from bayes_splines.plots.surfaces import surface
from bayes_splines.plots.survival import survival

__all__ = [
    "bands",
    "basis",
    "centiles",
    "curve",
    "curves",
    "diagnostics",
    "differences",
    "draws",
    "each_group",
    "elpd",
    "equivalent_kernels",
    "feature",
    "forecast",
    "forest",
    "groups",
    "lags",
    "overlay",
    "probabilities",
    "residuals",
    "smoothing",
    "smoothness",
    "surface",
    "survival",
    "terms",
    "tuning",
]

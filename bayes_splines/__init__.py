"""Bayesian penalized splines, beside the classical smoothers that they can be compared with."""

from bayes_splines import bases, datasets, plots, priors
from bayes_splines.api import fit, kernel_smooth, least_squares
from bayes_splines.errors import FitWarning, InputError
from bayes_splines.posterior.checks import Check, Finding
from bayes_splines.posterior.curves import Curve
from bayes_splines.posterior.peaks import Crossing, Extremum, Feature
from bayes_splines.posterior.subjects import GroupCurves
from bayes_splines.posterior.summaries import Summary
from bayes_splines.posterior.surfaces import Summit, Surface
from bayes_splines.priors import Priors
from bayes_splines.pymc_prior import spline_at, spline_prior
from bayes_splines.results.additive import AdditiveFit
from bayes_splines.results.base import Fit
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.results.kernel import KernelFit
from bayes_splines.results.least_squares import LeastSquaresFit
from bayes_splines.results.linear import LinearSmoother
from bayes_splines.selection.anova import anova
from bayes_splines.selection.comparison import compare
from bayes_splines.selection.knots import KnotRanking, rank_knots
from bayes_splines.selection.tuning import TuningCurve, tuning_curve
from bayes_splines.storage import load

__all__ = [
    "AdditiveFit",
    "BayesianFit",
    "Check",
    "Crossing",
    "Curve",
    "Extremum",
    "Feature",
    "Finding",
    "Fit",
    "FitWarning",
    "GroupCurves",
    "InputError",
    "KernelFit",
    "KnotRanking",
    "LeastSquaresFit",
    "LinearSmoother",
    "Priors",
    "Summary",
    "Summit",
    "Surface",
    "TuningCurve",
    "anova",
    "bases",
    "compare",
    "datasets",
    "fit",
    "kernel_smooth",
    "least_squares",
    "load",
    "plots",
    "priors",
    "rank_knots",
    "spline_at",
    "spline_prior",
    "tuning_curve",
]

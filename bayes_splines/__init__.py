"""Bayesian penalized splines, beside the classical smoothers that they can be compared with."""

from bayes_splines import bases, datasets, plots, priors
from bayes_splines.api import fit, kernel_smooth, least_squares
from bayes_splines.checks import Check, Finding
from bayes_splines.classical.anova import anova
from bayes_splines.classical.kernel_fit import KernelFit
from bayes_splines.classical.knots import KnotRanking, rank_knots
from bayes_splines.classical.least_squares import LeastSquaresFit
from bayes_splines.classical.linear import LinearSmoother
from bayes_splines.classical.tuning import TuningCurve, tuning_curve
from bayes_splines.comparison import compare
from bayes_splines.errors import FitWarning, InputError
from bayes_splines.priors import Priors
from bayes_splines.pymc_prior import spline_at, spline_prior
from bayes_splines.questions.contrasts import Estimates
from bayes_splines.questions.curves import Curve
from bayes_splines.questions.differences import Differences
from bayes_splines.questions.lags import Lags
from bayes_splines.questions.peaks import Crossing, Extremum, Feature
from bayes_splines.questions.subjects import GroupCurves
from bayes_splines.questions.surfaces import Summit, Surface
from bayes_splines.questions.survival import Duration, SurvivalCurve
from bayes_splines.results.additive import AdditiveFit
from bayes_splines.results.base import Fit
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.results.summaries import Summary
from bayes_splines.storage import load

__all__ = [
    "AdditiveFit",
    "BayesianFit",
    "Check",
    "Crossing",
    "Curve",
    "Differences",
    "Duration",
    "Estimates",
    "Extremum",
    "Feature",
    "Finding",
    "Fit",
    "FitWarning",
    "GroupCurves",
    "InputError",
    "KernelFit",
    "KnotRanking",
    "Lags",
    "LeastSquaresFit",
    "LinearSmoother",
    "Priors",
    "Summary",
    "Summit",
    "Surface",
    "SurvivalCurve",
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

"""Bayesian penalized splines, beside the classical smoothers that they can be compared with."""

from bayes_splines import bases, datasets, priors
from bayes_splines.api import fit, kernel_smooth, least_squares
from bayes_splines.errors import FitWarning, InputError
from bayes_splines.priors import Priors

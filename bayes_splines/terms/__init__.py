"""The terms of a formula. A new kind is a subclass of `Term`, and a line in this table."""

from bayes_splines.terms import autocorrelation, breaks, groups, linear, smooth
from bayes_splines.terms.term import Term

# By the function that writes each. Bare columns and their products are "C" too.
TERMS: dict[str, type[Term]] = {
    "s": smooth.Smooth,
    "piecewise": smooth.Piecewise,
    "cyclic": smooth.Cyclic,
    "breaks": breaks.Breaks,
    "re": groups.RandomIntercepts,
    "ar": autocorrelation.Autocorrelation,
    "C": linear.Linear,
}

"""The terms of a formula. A new kind is a subclass of `Term`, and a line in this table."""

from bayes_splines.terms import (
    autocorrelation,
    breaks,
    groups,
    lag,
    linear,
    maps,
    offset,
    smooth,
    tensor,
)
from bayes_splines.terms.term import Term

# By the function that writes each, or by a name where kinds share one: the last kind that suits a
# call's columns and keywords is then meant. Bare columns and their products are "C" too.
TERMS: dict[str, type[Term]] = {
    "s": smooth.Smooth,
    "piecewise": smooth.Piecewise,
    "cyclic": smooth.Cyclic,
    "breaks": breaks.Breaks,
    "map": maps.Map,
    "te": tensor.Tensor,
    "ti": tensor.Interaction,
    "re": groups.RandomIntercepts,
    "random slopes": groups.RandomSlopes,
    "random curves": groups.RandomCurves,
    "lag": lag.Lag,
    "ar": autocorrelation.Autocorrelation,
    "offset": offset.Offset,
    "C": linear.Linear,
}

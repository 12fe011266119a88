"""A column of known standard errors, which a table holds as weights that average one."""

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.support.arrays import Array


def typical(series: pd.Series) -> float:
    """The root of the harmonic mean of the training rows' variances, which must be positive."""
    errors = _read(series)
    if (errors == 0).any():
        raise InputError(
            f"Column {series.name!r} is 0 in row {series.index[(errors == 0).argmax()]}, and a "
            "standard error must be above zero. Correct that row."
        )
    return float(np.mean(errors**-2.0) ** -0.5)


def as_weights(series: pd.Series, typical_se: float) -> Array:
    """Encode standard errors as the weights (typical se / se)². A zero gets an infinite weight."""
    with np.errstate(divide="ignore"):
        return (typical_se / _read(series)) ** 2


def from_weights(weights: Array, typical_se: float) -> Array:
    """The standard errors that `as_weights` encoded."""
    return typical_se / np.sqrt(weights)


def _read(series: pd.Series) -> Array:
    """Read standard errors as floats, and refuse a negative one."""
    errors = Column(str(series.name)).encode(series)
    if (errors < 0).any():
        raise InputError(
            f"Column {series.name!r} is negative in row {series.index[(errors < 0).argmax()]}, "
            "and a standard error cannot be. Correct that row."
        )
    return errors

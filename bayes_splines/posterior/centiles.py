"""The response's distribution in each draw: its centiles, or its levels' chances."""

import numpy as np

from bayes_splines.families.family import Parameters
from bayes_splines.families.levels import OfLevels
from bayes_splines.inputs.table import Table
from bayes_splines.posterior.bands import pointwise
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array, row_chunks

# The nodes of a trapezoid rule over a new group's standard normal effect.
_SCORES = np.linspace(-4, 4, 41)


def centile_bands(posterior: Posterior, table: Table, q: Array, prob: float) -> Array:
    """Credible intervals for the response's quantiles `q`, of shape (rows, quantiles, 2).

    For a new group, the quantiles are those of the response over all new groups.
    """
    at = posterior.parameters(posterior.training.of_population(table), expected=True)
    between_sd = posterior.spread_between(table)
    shape = at.linear["mu"].shape

    def column(values: Array) -> Array:
        return np.broadcast_to(values, shape).reshape(-1, 1)

    # Each draw at each row becomes a row of its own.
    flat: Parameters = at.map(column)
    mixture = Mixture(flat)
    if between_sd.any():
        weights = np.exp(-(_SCORES**2) / 2)
        at_nodes = flat.moved("mu", flat.linear["mu"] + column(between_sd) * _SCORES)
        mixture = Mixture(at_nodes, np.log(weights / weights.sum()))
    intervals = [pointwise(mixture.quantile(level).reshape(shape), prob) for level in q]
    return np.transpose(intervals, (2, 0, 1))


def level_chances(posterior: Posterior, table: Table, prob: float | None) -> Array:
    """The probability of each level, of shape (rows, levels, 1 or 3).

    The last axis holds the posterior mean and, with `prob`, the ends of its interval.
    """
    family = posterior.regression.family
    assert isinstance(family, OfLevels)
    summary = np.empty((len(table), len(family.values), 1 if prob is None else 3))
    for rows in row_chunks(len(table), posterior.draws.count):
        chances = family.probabilities(posterior.parameters(table.take(rows)))
        for level, draws in enumerate(chances):
            interval = pointwise(draws, prob) if prob else ()
            summary[rows, level] = np.transpose([draws.mean(axis=1), *interval])
    return summary

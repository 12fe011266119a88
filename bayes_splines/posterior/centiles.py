"""The response's distribution in each draw: its centiles, or its levels' chances."""

import numpy as np

from bayes_splines.families.family import Parameters
from bayes_splines.families.ordinal import Ordinal
from bayes_splines.inputs.table import Table
from bayes_splines.posterior.bands import pointwise
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array, row_chunks

_SCORES = np.linspace(-4, 4, 41)


def centile_bands(posterior: Posterior, table: Table, q: Array, prob: float) -> Array:
    """`lower` and `upper` by row and q. A new group's centiles are over all the new groups."""
    at = posterior.parameters(posterior.training.of_population(table), expected=True)
    spread, shape = posterior.spread_between(table), at.linear["mu"].shape

    def column(values: Array) -> Array:
        return np.broadcast_to(values, shape).reshape(-1, 1)

    # Each draw at each row becomes a row of its own.
    each: Parameters = at.map(column)
    mixture = Mixture(each)
    if spread.any():
        weights = np.exp(-(_SCORES**2) / 2)
        moved = each.moved("mu", each.linear["mu"] + column(spread) * _SCORES)
        mixture = Mixture(moved, np.log(weights / weights.sum()))
    found = [pointwise(mixture.quantile(level).reshape(shape), prob) for level in q]
    return np.transpose(found, (2, 0, 1))


def level_chances(posterior: Posterior, table: Table, prob: float | None) -> Array:
    """By row and ordinal level: the mean chance and any interval."""
    family = posterior.regression.family
    assert isinstance(family, Ordinal)
    found = np.empty((len(table), len(family.values), 1 if prob is None else 3))
    for rows in row_chunks(len(table), posterior.draws.count):
        chances = family.probabilities(posterior.parameters(table.take(rows)))
        for level, each in enumerate(chances):
            interval = pointwise(each, prob) if prob else ()
            found[rows, level] = np.transpose([each.mean(axis=1), *interval])
    return found

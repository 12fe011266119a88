"""The Gaussian observations that stand in for the likelihood of a categorical response.

Let G take the contrasts' predictors to the levels', and let a row have the columns x, the levels'
indicators y and their chances p. About the contrasts' coefficients θ̂, the log likelihood has

    the gradient    g = Σ G (y − p) ⊗ x
    the curvature   A = Σ G (diag p − ppᵀ) Gᵀ ⊗ xxᵀ

To second order it is therefore a constant less ½ ‖f − Rθ‖², with RᵀR = A and Rᵀf = Aθ̂ + g.
"""

from itertools import combinations_with_replacement

import numpy as np

from bayes_splines.families.categorical import Categorical
from bayes_splines.latent.marginal import Observations
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.reduction import Reduced, root_of_gram
from bayes_splines.support.arrays import Array


def observed_levels(levels: Problem, theta: Array) -> Observations:
    """Expand the likelihood of the rows in `levels` about the contrasts' coefficients θ."""
    family = levels.family
    assert isinstance(family, Categorical)
    contrasts = family.contrasts
    matrix = levels.mean.matrix
    at = levels.at_coefficients(family.by_level(theta))
    chances = np.array(family.probabilities(at))
    scores = np.array(list(family.scores(levels.y, at).values()))
    gradient = (contrasts @ scores @ matrix).ravel()

    # A row's weight for the contrasts a and b is their covariance over its levels.
    means = contrasts @ chances
    count = len(contrasts)
    blocks = {}
    total_weight = 0.0
    for a, b in combinations_with_replacement(range(count), 2):
        deviations = (contrasts[a, :, None] - means[a]) * (contrasts[b, :, None] - means[b])
        weights = (chances * deviations).sum(axis=0)
        blocks[a, b] = blocks[b, a] = (matrix.T * weights) @ matrix
        total_weight += weights.sum() if a == b else 0.0
    curvature = np.block([[blocks[a, b] for b in range(count)] for a in range(count)])

    # The last diagonal entry is left at zero, which leaves no residual sum of squares.
    gram = np.pad(curvature, (0, 1))
    gram[-1, :-1] = gram[:-1, -1] = curvature @ theta + gradient
    triangle = root_of_gram(gram, np.append(curvature.diagonal(), 1))
    statistics = Reduced(triangle, count * len(levels.y), total_weight, 0.0)

    # The constant cancels the Gaussian's own terms at θ, and puts the family's in their place.
    misfit = statistics.projection - statistics.root @ theta
    gaussian_terms = misfit @ misfit + statistics.rss + statistics.rows * np.log(2 * np.pi)
    return Observations(statistics, family.log_density(levels.y, at).sum() + gaussian_terms / 2)

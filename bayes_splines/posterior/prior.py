"""Draws from the prior, as far as it can be drawn from."""

from dataclasses import replace

import numpy as np

from bayes_splines.engines.draws import Draws
from bayes_splines.posterior.values import Posterior


def prior(posterior: Posterior, seed: int) -> Posterior:
    """With τ, the penalized coefficients and each constant that has a proper prior drawn anew."""
    problem = posterior.regression.problem(posterior.reduced or posterior.training.table)
    rng, count, shapes = (
        np.random.default_rng(seed),
        posterior.draws.count,
        posterior.draws.variables,
    )
    draws = Draws({name: values.copy() for name, values in shapes.items()})
    result, first = replace(posterior, draws=draws), 0
    for name, each in problem.predictors.items():
        if each.constant and each.prior is not None:
            draws[name][:] = each.parameter.link.inverse(
                np.log(each.prior.quantile(rng.uniform(size=count)))
            )
    for name, each in problem.predictors.items():
        if not each.penalty:
            continue
        tau = each.tau_prior.quantile(rng.uniform(size=(count, len(each.penalty))))
        if each.relative:
            log_scale = result.coefficients(str(problem.family.scale))[:, :1]
            tau *= np.exp(log_scale) / np.sqrt(problem.typical_weight)
        penalty = posterior.regression.designs[name].penalty
        latent, penalized = each.latent(result.coefficients(name)), penalty.penalized
        sd = penalty.precision(tau**-2)[:, penalized] ** -0.5
        latent[:, penalized] = sd * rng.standard_normal(sd.shape)
        if penalty.pairs:
            r = result.correlations(name)
            r[:] = rng.uniform(-1, 1, r.shape)
            latent = penalty.correlated(latent, tau**-2, r)
        result.coefficients(name)[:] = each.rectified(latent)
        draws["tau"][:, first : first + len(each.penalty)] = tau
        first += len(each.penalty)
    return result

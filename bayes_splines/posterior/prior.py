"""The prior: draws from it, as far as it can be drawn from, and its density."""

from dataclasses import replace

import numpy as np
import scipy

from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.posterior.values import Posterior
from bayes_splines.priors import Prior
from bayes_splines.priors.shapes import CurvatureRectifier
from bayes_splines.samplers.draws import Draws
from bayes_splines.support.arrays import Array


def prior(posterior: Posterior, seed: int) -> Posterior:
    """A copy of a posterior in which every variable with a proper prior is drawn from that prior.

    These are the smoothing sds τ, the penalized coefficients, some constants and any ar()
    parameters. Variables with flat priors keep their posterior draws.
    """
    problem = posterior.regression.problem(posterior.reduced or posterior.training.table)
    rng = np.random.default_rng(seed)
    count = posterior.draws.count
    draws = Draws({name: values.copy() for name, values in posterior.draws.variables.items()})
    result = replace(posterior, draws=draws)

    # The constants come first, since the prior of τ may be relative to the scale.
    for name, predictor in problem.predictors.items():
        if predictor.constant and predictor.prior is not None:
            linear = np.log(predictor.prior.quantile(rng.uniform(size=count)))
            draws[name][:] = predictor.parameter.link.inverse(linear)

    first = 0
    for name, predictor in problem.predictors.items():
        if not predictor.penalty:
            continue
        tau = _draw_penalized(result, problem, name, rng)
        scale = problem.family.scale if name == "mu" else None
        unit = 1
        if scale:
            unit = problem.family.typical_noise(np.exp(result.coefficients(scale)[:, :1]))
        columns = slice(first, first + len(predictor.penalty))
        draws["tau"][:, columns] = tau
        draws["lam"][:, columns] = (unit / tau) ** 2
        first = columns.stop

    if problem.series:
        draws["rho"][:] = rng.beta(*problem.series.rho_prior, size=count)
    if problem.series and problem.series.latent:
        state_sd = problem.state_prior.quantile(rng.uniform(size=count))
        if problem.mean.relative:
            state_sd = np.exp(result.coefficients(str(problem.family.scale))[:, 0]) * state_sd
        draws["ar_tau"][:] = state_sd
    return result


def _draw_penalized(
    result: Posterior, problem: Problem, name: str, rng: np.random.Generator
) -> Array:
    """Overwrite one parameter's penalized coefficients in `result` with draws from their prior.

    τ is drawn first, and is returned with the shape (draws, penalties). The coefficients are then
    normal with the diagonal precision Σⱼ sⱼ / τⱼ², and any pairs have a uniform correlation.
    """
    predictor = problem.predictors[name]
    unit = np.ones((result.draws.count, 1))
    if predictor.relative:
        log_scale = result.coefficients(str(problem.family.scale))[:, :1]
        unit = np.exp(log_scale) / np.sqrt(problem.typical_weight)

    penalty = result.regression.whole_penalty(name)
    theta = result.draws.coefficients(predictor.parameter)
    latent = predictor.on_dense(predictor.latent, theta)
    tau = np.empty((len(latent), len(predictor.penalty)))
    pending = np.arange(len(latent))
    while len(pending):
        uniform = rng.uniform(size=tau[pending].shape)
        tau[pending] = unit[pending] * predictor.tau_prior.quantile(uniform)
        sd = penalty.precision(tau[pending] ** -2)[:, penalty.penalized] ** -0.5
        latent[np.ix_(pending, penalty.penalized)] = sd * rng.standard_normal(sd.shape)
        pending = pending[_rejected(predictor, latent[pending], rng)]
    if penalty.pairs:
        correlations = result.correlations(name)
        correlations[:] = rng.uniform(-1, 1, correlations.shape)
        latent = penalty.correlated(latent, tau**-2, correlations)
    theta[:] = predictor.on_dense(predictor.rectified, latent)
    return tau


def _rejected(predictor: Predictor, latent: Array, rng: np.random.Generator) -> Array:
    """Mark the draws to be made again, so that a convex curve's further prior is respected.

    That prior multiplies the density by exp(−½ ‖Lz‖²), which is the chance that a draw is kept.
    """
    curved = [each for each in predictor.rectifiers if isinstance(each, CurvatureRectifier)]
    if not curved:
        return np.zeros(len(latent), dtype=bool)
    dense = predictor.groups.others(latent) if predictor.groups else latent
    squares = np.zeros(len(latent))
    for rectifier in curved:
        variation = dense[:, rectifier.columns] @ rectifier.variation_root.T
        squares += (variation**2).sum(axis=1)
    return rng.uniform(size=len(latent)) > np.exp(-squares / 2)


def improper(posterior: Posterior) -> list[str]:
    """The constants that have no prior to draw from, and so keep their posterior draws."""
    problem = posterior.regression.problem(posterior.reduced or posterior.training.table)
    predictors = problem.predictors.items()
    return [
        name for name, predictor in predictors if predictor.constant and predictor.prior is None
    ]


def log_priors(posterior: Posterior, variables: dict[str, Array]) -> dict[str, Array]:
    """The log prior density of each top-level variable, by chain and draw.

    The coefficients' Normal(0, τ) is left out. It is the model's structure, and not a belief whose
    weight one would want to vary. A model with only flat priors has zeros for `b`.
    """
    problem = posterior.regression.problem(posterior.reduced or posterior.training.table)
    named = posterior.draws.variables | variables
    shape = named["coef"].shape[:2]

    def log_density(prior: Prior, linear: Array) -> Array:
        """The log prior of a positive variable, given its log. A Normal is on the link's scale."""
        log_jacobian = 0 if prior.name == "Normal" else linear
        return (prior.log_density_of_log(linear) - log_jacobian).reshape(*shape, -1).sum(axis=2)

    densities = {}
    for name, predictor in problem.predictors.items():
        theta = posterior.draws.coefficients(predictor.parameter)
        if predictor.prior is not None:
            variable = name if predictor.constant else f"{name}_prior"
            densities[variable] = log_density(predictor.prior, theta[:, 0])
        elif predictor.constant and name == problem.family.scale:
            densities[name] = -theta[:, 0].reshape(shape)  # Jeffreys's 1/σ.
        if predictor.penalty:
            variable = problem.tau_name(predictor)
            densities[variable] = log_density(predictor.tau_prior, np.log(named[variable]))
        if predictor.penalty.pairs:
            # Each correlation is uniform on (−1, 1).
            uniform = -np.log(2) * len(predictor.penalty.pairs)
            densities[problem.correlation_name(predictor)] = np.full(shape, uniform)
        if len(predictor.prior_rows):
            # Normal priors on coefficients are rows [A | b], for which Aθ − b is standard normal.
            dense = predictor.groups.others(theta) if predictor.groups else theta
            rows = predictor.prior_rows
            z = predictor.latent(dense) @ rows[:, :-1].T - rows[:, -1]
            densities[f"{predictor.parameter.stem}b"] = -(z**2).sum(axis=1).reshape(shape) / 2

    if problem.series:
        densities["rho"] = scipy.stats.beta.logpdf(named["rho"], *problem.series.rho_prior)
    if problem.series and problem.series.latent:
        name = "ar_ratio" if problem.mean.relative else "ar_tau"
        densities[name] = log_density(problem.state_prior, np.log(named[name]))
    return densities or {"b": np.zeros(shape)}

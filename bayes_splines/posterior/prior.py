"""The prior: draws from it, as far as it can be drawn from, and its density."""

from dataclasses import replace

import numpy as np

from bayes_splines.posterior.values import Posterior
from bayes_splines.priors import Prior
from bayes_splines.samplers.draws import Draws
from bayes_splines.support.arrays import Array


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
        latent, penalized = each.on_dense(each.latent, result.coefficients(name)), penalty.penalized
        sd = penalty.precision(tau**-2)[:, penalized] ** -0.5
        latent[:, penalized] = sd * rng.standard_normal(sd.shape)
        if penalty.pairs:
            r = result.correlations(name)
            r[:] = rng.uniform(-1, 1, r.shape)
            latent = penalty.correlated(latent, tau**-2, r)
        result.coefficients(name)[:] = each.on_dense(each.rectified, latent)
        draws["tau"][:, first : first + len(each.penalty)] = tau
        scale = problem.family.scale if name == "mu" else None
        unit = np.exp(result.coefficients(scale)[:, :1]) if scale else 1
        draws["lam"][:, first : first + len(each.penalty)] = (unit / tau) ** 2
        first += len(each.penalty)
    if series := problem.series:
        draws["rho"][:] = rng.uniform(size=count)
    if series and series.latent:
        unit = (
            np.exp(result.coefficients(str(problem.family.scale))[:, 0])
            if problem.mean.relative
            else 1
        )
        draws["ar_tau"][:] = unit * problem.state_prior.quantile(rng.uniform(size=count))
    return result


def improper(posterior: Posterior) -> list[str]:
    """The constants that have no prior to draw from, and so keep their posterior draws."""
    problem = posterior.regression.problem(posterior.reduced or posterior.training.table)
    predictors = problem.predictors.items()
    return [name for name, each in predictors if each.constant and each.prior is None]


def log_priors(posterior: Posterior, variables: dict[str, Array]) -> dict[str, Array]:
    """By chain and draw, the log density of each of the model's `variables` that has a top prior.

    The coefficients' Normal(0, τ) is left out. It is the model's structure, and not a belief whose
    weight one would want to vary. A model with only flat priors has zeros for `b`.
    """
    problem = posterior.regression.problem(posterior.reduced or posterior.training.table)
    named, found = posterior.draws.variables | variables, {}
    shape = named["coef"].shape[:2]

    def density(prior: Prior, linear: Array) -> Array:
        """Of a positive variable, given its log. A Normal is on the link's scale itself."""
        jacobian = 0 if prior.name == "Normal" else linear
        return (prior.log_density_of_log(linear) - jacobian).reshape(*shape, -1).sum(axis=2)

    for name, each in problem.predictors.items():
        theta = posterior.coefficients(name)
        if each.prior is not None:
            found[name if each.constant else f"{name}_prior"] = density(each.prior, theta[:, 0])
        elif each.constant and name == problem.family.scale:
            found[name] = -theta[:, 0].reshape(shape)  # Jeffreys's 1/σ.
        if each.penalty:
            found[problem.tau_name(each)] = density(
                each.tau_prior, np.log(named[problem.tau_name(each)])
            )
        if each.penalty.pairs:
            found[problem.correlation_name(each)] = np.full(
                shape, -np.log(2) * len(each.penalty.pairs)
            )
        if len(each.prior_rows):
            latent = each.latent(each.groups.others(theta) if each.groups else theta)
            surprise = latent @ each.prior_rows[:, :-1].T - each.prior_rows[:, -1]
            found[f"{each.parameter.stem}b"] = -(surprise**2).sum(axis=1).reshape(shape) / 2
    if series := problem.series:
        found["rho"] = np.zeros(shape)
    if series and series.latent:
        name = "ar_ratio" if problem.mean.relative else "ar_tau"
        found[name] = density(problem.state_prior, np.log(named[name]))
    return found or {"b": np.zeros(shape)}

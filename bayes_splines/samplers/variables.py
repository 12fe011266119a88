"""The variables that a fit keeps, from a sampler's draws of hyperparameters and coefficients."""

from collections.abc import Mapping

import numpy as np
import scipy

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.problem import Problem
from bayes_splines.support.arrays import Array


def reported(
    problem: Problem,
    approximation: Approximation,
    geometries: Mapping[str, Geometry],
    points: Mapping[str, Array],
    blocks: Mapping[str, Array],
) -> dict[str, Array]:
    """Convert a sampler's draws into the named variables that a fit keeps, on their natural scales.

    `points` holds each predictor's unconstrained hyperparameters. `blocks` holds each predictor's
    coefficients, any latent "states", and a broken stick's "positions" and "changes". Arrays may
    have any leading axes. The result has the names in `problem.reported`.
    """
    hyper = approximation.fits["mu"].hyper

    def unconstrained(name: str) -> Array:
        """Pick one scalar hyperparameter's draws out of those that belong to the mean."""
        return points["mu"][..., hyper.place[name].start]

    variables = {}
    for name, predictor in problem.predictors.items():
        if predictor.constant:
            variables[name] = predictor.parameter.link.inverse(unconstrained(name))
        else:
            variables[predictor.parameter.coef] = blocks[name]
    if problem.labels:
        variables |= _smoothing_variables(problem, approximation, geometries, points, blocks)
    # AR(1) noise has the correlation ρ. If it is held as latent states, they have the sd `ar_tau`.
    if problem.series:
        variables["rho"] = scipy.special.expit(unconstrained("rho"))
    if problem.state_of_row is not None:
        variables["ar_tau"] = np.exp(unconstrained("state"))
        variables["ar_coef"] = blocks["states"]
    stick = problem.mean.stick
    # A broken stick (a piecewise linear curve) is sampled with x scaled to [0, 1]. This undoes it.
    if stick:
        variables["changepoint"] = stick.lower + stick.width * blocks["positions"]
        variables["slope_change"] = blocks["changes"] / stick.width
    return variables


def _smoothing_variables(
    problem: Problem,
    approximation: Approximation,
    geometries: Mapping[str, Geometry],
    points: Mapping[str, Array],
    blocks: Mapping[str, Array],
) -> dict[str, Array]:
    """Compute each draw's λ, τ and edf for every penalty, and any random effects' correlations.

    τ is the prior sd of the penalized coefficients, and edf their effective degrees of freedom. The
    last axis runs over the penalties, the mean's first. For the mean of a family with a scale, λ =
    σ²/τ². Otherwise λ = 1/τ².
    """
    parts: dict[str, list[Array]] = {"lam": [], "tau": [], "edf": [], "correlation": []}
    for name in ["mu", *problem.varying]:
        fit = approximation.fits[name]
        precision = fit.hyper.lam(points[name])
        variance = np.ones(1)
        information_ratio = np.ones(1)
        if name == "mu" and problem.family.scale:
            if "sigma" in fit.hyper.place:
                log_sigma = points[name][..., fit.hyper.place["sigma"]]
            else:
                # σ varies between rows, so the intercept of log σ stands for it.
                log_sigma = blocks["sigma"][..., :1]
            noise = problem.family.typical_noise
            variance = noise(np.exp(log_sigma)) ** 2
            # The data's information, relative to that at the mode, falls as 1/σ².
            information_ratio = noise(np.exp(approximation.typical("sigma"))) ** 2 / variance
        parts["lam"].append(variance * precision)
        parts["tau"].append(precision**-0.5)
        parts["edf"].append(fit.edf(geometries[name], precision, information_ratio))
        parts["correlation"].append(fit.hyper.correlations(points[name]))
    joined = {name: np.concatenate(arrays, axis=-1) for name, arrays in parts.items()}
    return {name: values for name, values in joined.items() if values.shape[-1]}

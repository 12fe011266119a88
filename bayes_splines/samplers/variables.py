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
    """The variables in `problem.reported`. Arrays may have any leading axes.

    `points` are each predictor's hyperparameters. `blocks` holds each predictor's coefficients, any
    latent "states", and a broken stick's "positions" and "changes".
    """
    hyper = approximation.fits["mu"].hyper
    found = {}
    for name, each in problem.predictors.items():
        if each.constant:
            found[name] = each.parameter.link.inverse(points["mu"][..., hyper.place[name].start])
        else:
            found[each.parameter.coef] = blocks[name]
    if problem.labels:
        found |= _of_penalties(problem, approximation, geometries, points, blocks)
    if problem.series:
        found["rho"] = scipy.special.expit(points["mu"][..., hyper.place["rho"].start])
    if problem.moments is not None:
        found["ar_tau"] = np.exp(points["mu"][..., hyper.place["state"].start])
        found["ar_coef"] = blocks["states"]
    if stick := problem.mean.stick:
        found["changepoint"] = stick.lower + stick.width * blocks["positions"]
        found["slope_change"] = blocks["changes"] / stick.width
    return found


def _of_penalties(
    problem: Problem,
    approximation: Approximation,
    geometries: Mapping[str, Geometry],
    points: Mapping[str, Array],
    blocks: Mapping[str, Array],
) -> dict[str, Array]:
    """λ, τ and the edf of every penalty, the mean's first, and any correlations."""
    parts: dict[str, list[Array]] = {"lam": [], "tau": [], "edf": [], "correlation": []}
    for name in ["mu", *problem.varying]:
        fit = approximation.fits[name]
        precision = fit.hyper.lam(points[name])
        # Where the family has a scale, λ = σ²/τ², and the data's information falls as 1/σ².
        variance = gain = np.ones(1)
        if name == "mu" and problem.family.scale:
            constant = "sigma" in fit.hyper.place
            log_sigma = (
                points[name][..., fit.hyper.place["sigma"]]
                if constant
                else blocks["sigma"][..., :1]
            )
            variance = np.exp(2 * log_sigma)
            gain = np.exp(2 * approximation.typical("sigma")) / variance
        parts["lam"].append(variance * precision)
        parts["tau"].append(precision**-0.5)
        parts["edf"].append(fit.edf(geometries[name], precision, gain))
        parts["correlation"].append(fit.hyper.correlations(points[name]))
    joined = {name: np.concatenate(each, axis=-1) for name, each in parts.items()}
    return {name: values for name, values in joined.items() if values.shape[-1]}

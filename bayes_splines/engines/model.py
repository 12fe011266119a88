"""The PyMC model of a problem.

Every array enters as `pm.Data`, so that one compiled sampler serves all models of the same shape.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_splines.arrays import Array
from bayes_splines.engines.geometry import Geometry
from bayes_splines.engines.pilot import TYPICAL_NU, Pilot, Working
from bayes_splines.engines.positions import POINTS_PER_SEGMENT
from bayes_splines.engines.problem import BrokenStick, Problem
from bayes_splines.families import Parameters
from bayes_splines.priors import Prior

type Tensor = Any

_INVERSE_LINKS = {"identity": lambda eta: eta, "log": pt.exp, "logit": pt.sigmoid}


@dataclass(frozen=True, eq=False)
class Built:
    """A model, the pilot's value for each unconstrained variable, and whether it has a funnel."""

    model: pm.Model
    start: dict[str, Array]
    funnel: bool


@dataclass(frozen=True, eq=False)
class _Coefficients:
    theta: Tensor
    tau: Tensor
    edf: Tensor
    start: dict[str, Array]
    funnel: bool


def build(problem: Problem, pilot: Pilot) -> Built:
    """y ~ family(link⁻¹(Xβ + Zu), σ), with u ~ Normal(0, τ²) in each block and λ = σ²/τ²."""
    labels = [*problem.mean.labels, *(problem.noise.labels if problem.noise else ())]
    with pm.Model(coords={"smooth": labels} if labels else {}, check_bounds=False) as model:
        sigma = typical_sigma = pt.constant(1.0, dtype="float64")
        parts = []
        if pilot.noise is not None:
            noise = _coefficients("noise", pilot.noise, 1.0, 1.0)
            sigma, typical_sigma = _sigma(problem, pilot.noise, noise.theta)
            parts.append((noise, 1.0))

        scale = typical_sigma if problem.additive_noise else 1.0
        unit = shrinking = 1.0
        if problem.prior_on_ratio:
            unit = scale / _data("root_weight", np.sqrt(problem.typical_weight))
        if pilot.noise is not None and problem.additive_noise:
            shrinking = (_data("pilot_sigma", np.exp(pilot.noise.theta[0])) / scale) ** 2
        mean = _coefficients("mean", pilot.mean, unit, shrinking)
        parts.insert(0, (mean, scale))

        matrix = _data("mean_matrix", problem.mean.matrix)
        theta, bend = mean.theta, 0.0
        start = {name: value for part, _ in parts for name, value in part.start.items()}
        if problem.stick is not None:
            shift, bend = _hinges(problem, problem.stick, pilot, matrix)
            theta = theta - shift
        eta = matrix @ pm.Deterministic("coef", theta) + bend

        if labels:
            smooths = [(part, scale) for part, scale in parts if part.tau is not None]
            for name, values in {
                "tau": [part.tau for part, _ in smooths],
                "lam": [(scale / part.tau) ** 2 for part, scale in smooths],
                "edf": [part.edf for part, _ in smooths],
            }.items():
                pm.Deterministic(name, pt.concatenate(values), dims="smooth")

        nu = None
        if problem.family.has_nu:
            nu = _distribution("nu", problem.priors.nu)
            start["nu_log__"] = np.log(np.array(TYPICAL_NU))
        if (problem.weights != 1).any():
            sigma = sigma / pt.sqrt(_data("weights", problem.weights))
        size = _data("size", problem.size) if (problem.size != 1).any() else 1.0
        mu = _INVERSE_LINKS[problem.family.link.name](eta)
        name, keywords = problem.family.in_pymc(Parameters(mu, sigma, size, nu))
        y = problem.y.astype(np.int64) if problem.family.discrete else problem.y
        getattr(pm, name)("y", **keywords, observed=pm.Data("observed", y))
    return Built(model, start, any(part.funnel for part, _ in parts))


def _data(name: str, values: Array | float) -> Tensor:
    return pm.Data(name, np.array(values, dtype=float, order="C"))


def _distribution(name: str, prior: Prior, **keywords: Any) -> Tensor:
    return getattr(pm, prior.name)(name, **prior.parameters, **keywords)


def _coefficients(name: str, working: Working, unit: Tensor, shrinking: Tensor) -> _Coefficients:
    """One predictor's coefficients. `shrinking` rescales the pilot's information to this σ."""
    predictor, geometry = working.predictor, Geometry.of(working)
    count, penalized = geometry.member.shape
    free = len(predictor.blocks) - penalized
    coordinates = pm.Flat(f"{name}_free", shape=free)
    start = {f"{name}_free": np.zeros(free)}
    tau = edf = None
    if count:
        tau = unit * _distribution(f"{name}_scale", predictor.scale_prior, shape=count)
        member = _data(f"{name}_member", geometry.member)
        log_tau = pt.log(tau) @ member
        # u = stretch · raw is Normal(0, τ²) for any stretch.
        freedom = 1 - geometry.centring
        base = np.log(geometry.spread) - freedom * (np.log(geometry.tau) @ geometry.member)
        log_stretch = _data(f"{name}_base", base) + _data(f"{name}_freedom", freedom) * log_tau
        raw = pm.Normal(f"{name}_raw", 0, pt.exp(log_tau - log_stretch), shape=penalized)
        coordinates = pt.concatenate([coordinates, pt.exp(log_stretch) * raw])
        start[f"{name}_scale_log__"] = np.log(geometry.tau / working.unit)
        start[f"{name}_raw"] = geometry.start / geometry.spread

        information = _data(f"{name}_information", geometry.information) * shrinking
        shares = information / (information + pt.exp(-2 * log_tau))
        edf = member @ shares + _data(f"{name}_free_edf", predictor.free_edf)

    theta = _data(f"{name}_origin", geometry.origin) + _data(f"{name}_axes", geometry.axes) @ coordinates
    if len(predictor.prior_rows):
        rows = predictor.prior_rows
        surprise = _data(f"{name}_prior", rows[:, :-1]) @ theta - _data(f"{name}_prior_mean", rows[:, -1])
        pm.Potential(f"{name}_free_prior", -0.5 * (surprise**2).sum())
    if predictor.rectifiers:
        theta = _rectified(name, working, theta)
    return _Coefficients(theta, tau, edf, start, geometry.funnel)


def _rectified(name: str, working: Working, latent: Tensor) -> Tensor:
    identity = np.eye(len(working.latent))
    slopes = np.vstack([each.slopes @ identity[each.columns] for each in working.predictor.rectifiers])
    back = np.hstack(
        [identity[:, each.columns] @ np.linalg.inv(each.slopes) for each in working.predictor.rectifiers]
    )
    untouched = _data(f"{name}_untouched", ~back.any(axis=1))
    rising = pt.softplus(_data(f"{name}_slopes", slopes) @ latent)
    return untouched * latent + _data(f"{name}_from_slopes", back) @ rising


def _sigma(problem: Problem, working: Working, theta: Tensor) -> tuple[Tensor, Tensor]:
    """σ for each row, and its typical value, with the terms of the density that involve σ alone."""
    typical = sigma = pt.exp(theta[0])
    if problem.noise_varies:
        matrix = _data("noise_matrix", working.predictor.matrix)
        sigma = pt.exp(matrix @ pm.Deterministic("noise_coef", theta))
    else:
        pm.Deterministic("sigma", sigma)
    if (prior := problem.sigma_prior) is not None:
        density = pm.logp(getattr(pm, prior.name).dist(**prior.parameters), typical)
        pm.Potential("sigma_prior", density + theta[0])
    if problem.additive_noise:
        rows, rss = _data("extra_rows", problem.extra_rows), _data("extra_rss", problem.extra_rss)
        pm.Potential("other_residuals", -rows * theta[0] - rss * pt.mean(sigma**-2) / 2)
    return sigma, typical


def _hinges(problem: Problem, stick: BrokenStick, pilot: Pilot, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """What the hinges take from the free coefficients, and what they add to the predictor.

    The changes of slope are sampled as whitened departures from their least-squares values at the
    current positions. A flat prior on those is Jeffreys' prior on the positions, and it lets the
    positions jump between modes while every other variable stays where it is.
    """
    hinges, response = pilot.hinges(stick)
    gaps = pm.Dirichlet("gaps", np.ones(stick.count + 1))
    positions = pt.cumsum(gaps)[:-1]
    passed = (_data("distinct", hinges.x)[:, None] < positions).sum(axis=0)
    held = pt.diff(pt.concatenate([[0], passed, [len(hinges.x)]]))
    pm.Potential("segments", pt.switch((held >= POINTS_PER_SEGMENT).all(), 0.0, -np.inf))

    free, weights = problem.mean.blocks < 0, pilot.mean.weights
    projector = np.zeros(problem.mean.matrix.shape[::-1])
    inverse_gram = hinges.to_coefficients @ hinges.to_coefficients.T
    projector[free] = inverse_gram @ problem.mean.matrix[:, free].T * weights
    raw = pt.maximum(_data("stick_x", stick.x)[:, None] - positions, 0)
    overlap = _data("projector", projector) @ raw
    own = raw - matrix @ overlap
    weighted = own.T * _data("working_weights", weights)
    lower = pt.linalg.cholesky(weighted @ own + 1e-14 * weights.sum() * np.eye(stick.count))
    scores = pt.linalg.solve_triangular(lower, weighted @ _data("working", response), lower=True)
    if problem.additive_noise:
        departure = pm.Flat("departure", shape=stick.count)
    else:
        departure = pm.Normal("departure", 0, 30, shape=stick.count)  # Separation stays finite.
    changes = pt.linalg.solve_triangular(lower.T, scores + departure, lower=False)
    pm.Deterministic("changepoint", stick.lower + stick.width * positions)
    pm.Deterministic("slope_change", changes / stick.width)
    return overlap @ changes, raw @ changes

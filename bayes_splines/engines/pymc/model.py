"""The PyMC model of a problem.

Every number enters as `pm.Data` and every length is read from one, so that models of the same form
share a compiled sampler.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data

from bayes_splines.engines.gaussian.changepoints import POINTS_PER_SEGMENT
from bayes_splines.engines.geometry import Geometry
from bayes_splines.engines.pilot import TYPICAL_NU, Pilot, Working
from bayes_splines.engines.problem import BrokenStick, Problem, Rectifier
from bayes_splines.families import Parameters
from bayes_splines.priors import Prior
from bayes_splines.support.arrays import Array

type Tensor = Any

_INVERSE_LINKS = {"identity": lambda eta: eta, "log": pt.exp, "logit": pt.sigmoid}


@dataclass(frozen=True, eq=False)
class Built:
    """A model, and the pilot's value of each of its unconstrained variables.

    Two models with the same `form` and the same variable names differ only in their data.
    """

    model: pm.Model
    start: dict[str, Array]
    form: str

    def frozen(self) -> pm.Model:
        """The model with its data as constants, which is how `pm.sample` compiles it fastest."""
        return freeze_dims_and_data(self.model)


class _Coefficients(NamedTuple):
    theta: Tensor
    tau: Tensor
    edf: Tensor
    start: dict[str, Array]


def build(problem: Problem, pilot: Pilot) -> Built:
    """y ~ family(link⁻¹(Xβ + Zu), σ), with u ~ Normal(0, τ²) in each block and λ = σ²/τ²."""
    labels = [*problem.mean.labels, *(problem.noise.labels if problem.noise else ())]
    with pm.Model(coords={"smooth": labels} if labels else {}, check_bounds=False) as model:
        sigma = scale = unit = shrinking = 1.0
        parts = []
        if pilot.noise is not None:
            noise = _coefficients("noise", pilot.noise, 1.0, 1.0)
            sigma = _sigma(problem, pilot.noise, noise.theta)
            parts.append((noise, 1.0))
            if problem.additive_noise:
                scale = pt.exp(noise.theta[0])
                shrinking = (_data("pilot_sigma", np.exp(pilot.noise.theta[0])) / scale) ** 2
        if problem.prior_on_ratio:
            unit = scale / _data("root_typical_weight", np.sqrt(problem.typical_weight))
        mean = _coefficients("mean", pilot.mean, unit, shrinking)
        parts.insert(0, (mean, scale))
        start = {name: value for part, _ in parts for name, value in part.start.items()}

        matrix, theta, bend = _data("mean_matrix", problem.mean.matrix), mean.theta, 0.0
        if problem.stick is not None:
            shift, bend = _hinges(problem, problem.stick, pilot, matrix)
            theta = theta - shift
        eta = matrix @ pm.Deterministic("coef", theta) + bend

        if smooths := [(part, size) for part, size in parts if part.tau is not None]:
            for name, values in {
                "tau": [part.tau for part, _ in smooths],
                "lam": [(size / part.tau) ** 2 for part, size in smooths],
                "edf": [part.edf for part, _ in smooths],
            }.items():
                pm.Deterministic(name, pt.concatenate(values), dims="smooth")
        if problem.family.has_nu:
            start["tails_log__"] = np.log([TYPICAL_NU])
        _observe(problem, _INVERSE_LINKS[problem.family.link.name](eta), sigma)
    return Built(model, start, f"{problem.family.name} {replace(problem.priors, coefficients={})}")


def distribution(name: str, prior: Prior, **keywords: Any) -> Tensor:
    """A prior as a variable of the current model."""
    return getattr(pm, prior.name)(name, **prior.parameters, **keywords)


def _data(name: str, values: Array | float) -> Tensor:
    return pm.Data(name, np.array(values, dtype=float, order="C"))


def _observe(problem: Problem, mu: Tensor, sigma: Tensor) -> None:
    nu = None
    if problem.family.has_nu:
        nu = pm.Deterministic("nu", distribution("tails", problem.priors.nu, shape=1)[0])
    if (problem.weights != 1).any():
        sigma = sigma / _data("root_weights", np.sqrt(problem.weights))
    size = _data("size", problem.size) if (problem.size != 1).any() else 1.0
    name, keywords = problem.family.in_pymc(Parameters(mu, sigma, size, nu))
    # Counts go in as floats, because PyMC cuts integers down to 32 bits.
    getattr(pm, name)("y", **keywords, observed=_data("observed", problem.y))


def _coefficients(name: str, working: Working, unit: Tensor, shrinking: Tensor) -> _Coefficients:
    """One predictor's coefficients. `shrinking` rescales the pilot's information to this σ."""
    predictor, geometry = working.predictor, Geometry.of(working)
    whitening = _data(f"{name}_whitening", geometry.whitening)
    free = pm.Flat(f"{name}_free", shape=(whitening.shape[1],))
    theta = _data(f"{name}_origin", geometry.origin) + whitening @ free
    start = {free.name: np.zeros(geometry.whitening.shape[1])}
    tau = edf = None
    if predictor.labels:
        member = _data(f"{name}_member", geometry.member)
        tau = unit * distribution(f"{name}_scale", predictor.scale_prior, shape=(member.shape[0],))
        each_tau = tau @ member
        information = _data(f"{name}_information", geometry.information)
        variance = 1 / (information * shrinking + each_tau**-2)
        raw = pm.Flat(f"{name}_raw", shape=(member.shape[1],))
        u = variance * shrinking * _data(f"{name}_score", geometry.score) + pt.sqrt(variance) * raw
        if len(predictor.labels) > 1:
            u = u - variance * shrinking * (_data(f"{name}_coupling", geometry.coupling) @ u)
        # u ~ Normal(0, τ²), with the Jacobian of the change from raw.
        prior = pm.logp(pm.Normal.dist(0, each_tau), u) + pt.log(variance) / 2
        pm.Potential(f"{name}_penalty", prior.sum())
        theta = theta + _data(f"{name}_rotation", geometry.rotation) @ u

        own = _data(f"{name}_own_information", geometry.own_information) * shrinking
        edf = _data(f"{name}_free_edf", predictor.free_edf) + member @ (own / (own + each_tau**-2))
        start[f"{name}_scale_log__"] = -np.log(working.solution.lam * working.unit**2) / 2
        start[raw.name] = np.zeros(len(geometry.score))
    if len(predictor.prior_rows):
        rows = _data(f"{name}_prior_rows", predictor.prior_rows[:, :-1])
        surprise = rows @ theta - _data(f"{name}_prior_means", predictor.prior_rows[:, -1])
        pm.Potential(f"{name}_free_prior", -0.5 * (surprise**2).sum())
    if predictor.rectifiers:
        theta = _rectified(name, predictor.rectifiers, theta, len(predictor.blocks))
    return _Coefficients(theta, tau, edf, start)


def _rectified(name: str, rectifiers: tuple[Rectifier, ...], latent: Tensor, width: int) -> Tensor:
    identity = np.eye(width)
    slopes = np.vstack([each.slopes @ identity[each.columns] for each in rectifiers])
    back = np.hstack(
        [identity[:, each.columns] @ np.linalg.inv(each.slopes) for each in rectifiers]
    )
    rising = pt.softplus(_data(f"{name}_slopes", slopes) @ latent)
    untouched = _data(f"{name}_untouched", ~back.any(axis=1))
    return untouched * latent + _data(f"{name}_from_slopes", back) @ rising


def _sigma(problem: Problem, working: Working, theta: Tensor) -> Tensor:
    """σ for each row, with the terms of the density that involve σ alone."""
    log_typical = theta[0]
    if problem.noise_varies:
        matrix = _data("noise_matrix", working.predictor.matrix)
        sigma = pt.exp(matrix @ pm.Deterministic("noise_coef", theta))
    else:
        sigma = pm.Deterministic("sigma", pt.exp(log_typical))
    if (prior := problem.sigma_prior) is not None:
        density = pm.logp(getattr(pm, prior.name).dist(**prior.parameters), pt.exp(log_typical))
        pm.Potential("sigma_prior", density + log_typical)
    if problem.additive_noise:
        rows, rss = _data("extra_rows", problem.extra_rows), _data("extra_rss", problem.extra_rss)
        pm.Potential("other_residuals", -rows * log_typical - rss * pt.mean(sigma**-2) / 2)
    return sigma


def _hinges(
    problem: Problem, stick: BrokenStick, pilot: Pilot, matrix: Tensor
) -> tuple[Tensor, Tensor]:
    """What the hinges take from the free coefficients, and what they add to the predictor.

    The changes of slope are sampled as whitened departures from their least-squares values at the
    current positions. A flat prior on those is Jeffreys' prior on the positions, and it lets the
    positions jump between modes while every other variable stays where it is.
    """
    hinges, response = pilot.hinges(stick)
    positions = pt.cumsum(pm.Dirichlet("gaps", np.ones(stick.count + 1)))[:-1]
    distinct = _data("distinct", hinges.x)
    passed = (distinct[:, None] < positions).sum(axis=0)
    held = pt.diff(pt.concatenate([[0], passed, distinct.shape]))
    pm.Potential("segments", pt.switch((held >= POINTS_PER_SEGMENT).all(), 0.0, -np.inf))

    free, projector = problem.mean.plain, np.zeros(problem.mean.matrix.shape[::-1])
    inverse_gram = hinges.to_coefficients @ hinges.to_coefficients.T
    projector[free] = inverse_gram @ problem.mean.matrix[:, free].T * pilot.mean.weights
    weights = _data("working_weights", pilot.mean.weights)
    raw = pt.maximum(_data("stick_x", stick.x)[:, None] - positions, 0)
    overlap = _data("projector", projector) @ raw
    own = raw - matrix @ overlap
    weighted = own.T * weights
    lower = pt.linalg.cholesky(weighted @ own + 1e-14 * weights.sum() * np.eye(stick.count))
    scores = pt.linalg.solve_triangular(lower, weighted @ _data("working", response), lower=True)
    if problem.additive_noise:
        departure = pm.Flat("departure", shape=stick.count)
    else:
        departure = pm.Normal("departure", 0, 30, shape=stick.count)  # Separation stays finite.
    changes = pt.linalg.solve_triangular(lower.T, scores + departure, lower=False)
    width = _data("stick_width", stick.width)
    pm.Deterministic("changepoint", _data("stick_lower", stick.lower) + width * positions)
    pm.Deterministic("slope_change", changes / width)
    return overlap @ changes, raw @ changes

"""A quick approximate fit, by penalized iteratively reweighted least squares.

It tells the sampler where the posterior is and how it is curved, the choice of k what each smooth
has to explain, and the interval for a peak how much the penalty has shrunk the curve.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from bayes_splines.engines.gaussian.changepoints import Hinges, survey
from bayes_splines.engines.gaussian.penalized import LogPrior, Solution, reml
from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.engines.problem import BrokenStick, Predictor, Problem
from bayes_splines.families import LOGIT, Parameters
from bayes_splines.support.arrays import Array

TYPICAL_NU = 5.0
_ITERATIONS = 40
_LONGEST_STEP = 2.0
_DAMPING = 0.7


@dataclass(frozen=True, eq=False)
class Working:
    """A predictor's fit to the Gaussian observations that approximate the likelihood near it.

    Attributes
    ----------
    response, weights
        Those observations, and their precisions.
    reduced, solution
        Their statistics, priors included, and the fit to them. Its λ are 1/τ².
    latent, theta
        The coefficients before and after any rectifier.
    unit
        What the parameter that has the `scale_prior` is multiplied by to give τ.
    """

    predictor: Predictor
    response: Array
    weights: Array
    reduced: Reduced
    solution: Solution
    latent: Array
    theta: Array
    unit: float

    def penalized_part(self) -> Array:
        return self.predictor.matrix @ (self.theta * ~self.predictor.plain)


@dataclass(frozen=True, eq=False)
class Pilot:
    """The working fits of the mean and of log σ, and the part that a broken stick's hinges add."""

    mean: Working
    noise: Working | None
    bend: Array | float = 0.0

    def hinges(self, stick: BrokenStick) -> tuple[Hinges, Array]:
        """The working problem for the positions, and its response."""
        response = self.mean.response + self.bend - self.mean.penalized_part()
        return _hinges(stick, self.mean.predictor, response, self.mean.weights), response


def _log_prior_of_lam(predictor: Predictor, unit: float) -> LogPrior:
    def log_prior(log_lam: Array) -> Array:
        return np.maximum(
            predictor.scale_prior.log_density_of_log(-log_lam / 2 - np.log(unit)), -1e100
        )

    return log_prior


@dataclass
class _State:
    """The predictors' values at each row, and the fits that last moved them."""

    eta: Array
    log_sigma: Array
    mean: Working | None = None
    noise: Working | None = None
    bend: Array | float = 0.0


def run_pilot(problem: Problem) -> Pilot:
    """Alternate between the mean and the noise. The noise stays constant until the mean settles."""
    state = _State(
        problem.family.link.forward(_starting_mean(problem)),
        np.full(len(problem.y), _starting_log_sigma(problem)),
    )
    stages = [(False, 1.0), (True, 0.02)] if problem.noise_varies else [(False, 0.02)]
    for varying, tolerance in stages:
        for _ in range(_ITERATIONS):
            if _move_mean(problem, state) + _move_noise(problem, state, varying) < tolerance:
                break
    assert state.mean is not None
    if problem.noise is not None and state.noise is None:
        rows = len(problem.y)
        weights = _working_noise(problem, state.eta, state.log_sigma, np.zeros(rows))[1]
        weights = np.maximum(weights * (1 + problem.extra_rows / rows), 1 / rows)
        state.noise = _fit(problem.noise, state.log_sigma, weights, 1.0, None)
    return Pilot(state.mean, state.noise, state.bend)


def _move_mean(problem: Problem, state: _State) -> float:
    """One step for the mean. Returns its squared length in standard errors."""
    at = _parameters(problem, state.eta, state.log_sigma)
    response, weights = _working_mean(problem, at, state.eta)
    if problem.stick is not None:
        rest = response - (0 if state.mean is None else state.mean.penalized_part())
        state.bend = _best_bend(problem.stick, problem.mean, rest, weights)
    unit = 1.0
    if problem.prior_on_ratio:
        unit = np.exp(state.log_sigma.mean()) / np.sqrt(problem.typical_weight)
    state.mean = _fit(problem.mean, response - state.bend, weights, unit, state.mean)
    step = problem.mean.matrix @ state.mean.theta + state.bend - state.eta
    state.eta = state.eta + (step if problem.additive_noise else _shortened(step))
    return float(weights @ step**2)


def _move_noise(problem: Problem, state: _State, varying: bool) -> float:
    """The same for log σ."""
    if problem.noise is None or state.mean is None:
        return 0.0
    solution, rows = state.mean.solution, len(problem.y)
    if problem.mean.rectifiers:
        leverage = np.full(rows, solution.edf / rows)
    else:
        leverage = state.mean.weights * solution.variance(problem.mean.matrix)
    if varying:
        working = _working_noise(problem, state.eta, state.log_sigma, leverage)
        state.noise = _fit(problem.noise, *working, 1.0, state.noise)
        step = problem.noise.matrix @ state.noise.theta - state.log_sigma
        state.log_sigma = state.log_sigma + _DAMPING * _shortened(step)
    else:
        best = _constant_log_sigma(problem, state.eta, state.log_sigma[0], leverage.sum())
        step, state.log_sigma = best - state.log_sigma, np.full(rows, best)
    return float(2 * step @ step)


def _fit(
    predictor: Predictor, response: Array, weights: Array, unit: float, last: Working | None
) -> Working:
    """Choose λ and the coefficients. A rectifier is linearized, as in Gauss–Newton."""
    data = Reduced.of(predictor.matrix, response, weights)
    log_prior = _log_prior_of_lam(predictor, unit)

    def fit(reduced: Reduced, start: Array | None) -> Solution:
        return reml(reduced, predictor.blocks, start, known_scale=True, log_prior=log_prior)

    # A jump in σ rescales the whole problem, so the last λ would be no guide.
    steady = last is not None and abs(np.log(weights.sum() / last.weights.sum())) < 0.3
    start = last.solution.lam if last is not None and steady else None
    if last is None or not predictor.rectifiers:
        reduced = data.with_rows(predictor.prior_rows)
        solution = fit(reduced, start)
        latent = solution.coefficients
    else:
        latent = last.latent
    for _ in range(5 if predictor.rectifiers else 0):
        theta, jacobian = predictor.rectified(latent)
        target = data.projection - data.root @ (theta - jacobian @ latent)
        linear = Reduced.of(data.root @ jacobian, target, np.ones(len(target)))
        reduced = replace(linear, rows=data.rows).with_rows(predictor.prior_rows)
        solution = fit(reduced, start)
        start = solution.lam
        trials = [latent + (solution.coefficients - latent) / 2**half for half in range(10)]
        latent = min(trials, key=lambda each: _objective(predictor, data, solution.penalty, each))
    theta = predictor.rectified(latent)[0] if predictor.rectifiers else latent
    return Working(predictor, response, weights, reduced, solution, latent, theta, unit)


def _objective(predictor: Predictor, data: Reduced, penalty: Array, latent: Array) -> float:
    misfit = data.projection - data.root @ predictor.rectified(latent)[0]
    surprise = predictor.prior_rows @ np.append(latent, -1)
    return float(misfit @ misfit + surprise @ surprise + penalty @ latent**2)


def _shortened(step: Array) -> Array:
    return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)


def _parameters(problem: Problem, eta: Array, log_sigma: Array | float) -> Parameters:
    sigma = np.exp(log_sigma) / np.sqrt(problem.weights)
    return Parameters(problem.family.link.inverse(eta), sigma, problem.size, TYPICAL_NU)


def _starting_mean(problem: Problem) -> Array:
    if not problem.family.discrete:
        return problem.y
    return (problem.y + 0.5) / (problem.size + (problem.family.link is LOGIT))


def _starting_log_sigma(problem: Problem) -> float:
    if not problem.additive_noise:
        return float(np.log(0.5))
    level = Reduced.of(problem.mean.matrix[:, :1], problem.y, problem.weights)
    return float(np.log((level.rss + problem.extra_rss) / (level.rows + problem.extra_rows)) / 2)


def _working_mean(problem: Problem, at: Parameters, eta: Array) -> tuple[Array, Array]:
    family = problem.family
    slope = np.maximum(family.link.slope(at.mu) * at.size, 1e-12 * family.discrete)
    residual, spread = problem.y - at.mean, np.maximum(family.spread(at), 1e-150)
    weights = (family.link.slope(at.mu) * at.size / spread) ** 2
    if family.discrete:
        weights = np.maximum(weights, 1e-12)  # Where the counts separate, they would underflow.
    if family.has_nu:
        weights = weights * (at.nu + 1) / (at.nu + (residual / spread) ** 2)
    return eta + residual / slope, weights


def _working_noise(
    problem: Problem, eta: Array, log_sigma: Array, leverage: Array
) -> tuple[Array, Array]:
    """Fisher scoring for log σ. As in REML, the leverage makes up for what the mean absorbed."""
    family = problem.family
    assert family.sigma_information is not None
    below, at, above = (_parameters(problem, eta, log_sigma + step) for step in (-1e-3, 0, 1e-3))
    score = (family.log_density(problem.y, above) - family.log_density(problem.y, below)) / 2e-3
    score += problem.extra_rss / len(eta) * np.exp(-2 * log_sigma)
    information = np.maximum(family.sigma_information(at), 1e-3) * np.ones(len(eta))
    return log_sigma + (score + leverage * np.sqrt(information / 2)) / information, information


def _constant_log_sigma(problem: Problem, eta: Array, current: float, edf: float) -> float:
    prior = problem.sigma_prior

    def loss(log_sigma: float) -> float:
        fit = problem.family.log_density(problem.y, _parameters(problem, eta, log_sigma)).sum()
        fit += (edf * (not problem.family.discrete) - problem.extra_rows) * log_sigma
        fit -= problem.extra_rss * np.exp(-2 * log_sigma) / 2
        return -float(fit + (prior.log_density_of_log(np.array(log_sigma)) if prior else 0))

    bounds = current - 6, current + 3
    return float(scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x)


def _hinges(stick: BrokenStick, predictor: Predictor, response: Array, weights: Array) -> Hinges:
    return Hinges.of(stick.x, predictor.matrix[:, predictor.plain], response, weights)


def _best_bend(stick: BrokenStick, predictor: Predictor, response: Array, weights: Array) -> Array:
    """The best hinges' part of the fit, less what the free columns could have fitted."""
    hinges = _hinges(stick, predictor, response, weights)
    cells = survey(hinges, stick.count, len(response))
    best = cells.centres[[np.argmax(cells.shares / cells.widths**stick.count)]]
    lower, scores, overlap, _ = (each[0] for each in hinges.solve(best))
    changes = np.linalg.solve(lower.T, scores)
    shift = hinges.to_coefficients @ overlap.T @ changes
    free = predictor.matrix[:, predictor.plain]
    return np.maximum(stick.x[:, None] - best, 0) @ changes - free @ shift

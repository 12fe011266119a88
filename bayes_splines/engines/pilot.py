"""A quick approximate fit, by penalized iteratively reweighted least squares.

It tells the samplers where the posterior is and how it is curved, the choice of k what each smooth
has to explain, and the interval for a peak how much the penalty has shrunk the curve.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from bayes_splines.engines.gaussian.changepoints import Hinges, survey
from bayes_splines.engines.gaussian.penalized import Solution, reml
from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.engines.problem import Predictor, Problem
from bayes_splines.families.family import Parameters
from bayes_splines.support.arrays import Array

_ITERATIONS = 40
_LONGEST_STEP = 2.0
_DAMPING = 0.7


@dataclass(frozen=True, eq=False)
class Working:
    """A predictor's fit to the Gaussian observations that approximate the likelihood near it.

    Attributes
    ----------
    response, weights
        Those observations, less any `bend` of a broken stick's hinges, and their precisions.
    reduced, solution
        Their statistics, priors included, and the fit to them. Its λ are 1/τ².
    latent, theta
        The coefficients before and after any rectifier.
    unit
        What the parameter that has the `tau_prior` is multiplied by to give τ.
    """

    predictor: Predictor
    response: Array
    weights: Array
    reduced: Reduced
    solution: Solution
    latent: Array
    theta: Array
    unit: float
    bend: Array | float = 0.0

    def penalized_part(self) -> Array:
        return self.predictor.matrix @ (self.theta * ~self.predictor.plain)

    def hinges(self) -> tuple[Hinges, Array]:
        """The working problem for a broken stick's positions, and its response."""
        response = self.response + self.bend - self.penalized_part()
        return _hinges(self.predictor, response, self.weights), response


@dataclass(eq=False)
class Pilot:
    """The parameters at each row, the fit of each that has terms, and the sd of each constant."""

    at: Parameters
    fits: dict[str, Working] = field(default_factory=dict)
    sds: dict[str, float] = field(default_factory=dict)

    def typical(self, name: str) -> float:
        """A parameter's mean over the rows, on its link's scale."""
        return float(np.mean(self.at.linear[name]))


def run_pilot(problem: Problem) -> Pilot:
    """Improve each parameter in turn. All but the mean stay constant until the mean settles."""
    pilot, (_, *others) = Pilot(_start(problem)), problem.predictors.values()
    stages = [(False, 0.02)] if all(p.constant for p in others) else [(False, 1.0), (True, 0.02)]
    for varying, tolerance in stages:
        for _ in range(_ITERATIONS):
            moved = _move_mean(problem, pilot, robustly=True)
            for each in others:
                move = _move_terms if varying and not each.constant else _move_constant
                moved += move(problem, pilot, each)
            if moved < tolerance:
                break
    if problem.family.scale and not problem.family.conjugate:
        _move_mean(problem, pilot, robustly=False)
    return pilot


def _start(problem: Problem) -> Parameters:
    family = problem.family
    linear = {each.name: each.link.forward(np.float64(each.start)) for each in family.parameters}
    linear["mu"] = family.link.forward(family.rough_mean(problem.y, np.asarray(problem.size)))
    if family.scale:
        weights = np.broadcast_to(problem.weight, len(problem.y))
        level = Reduced.of(problem.mean.matrix[:, :1], problem.y, weights)
        variance = (level.rss + problem.extra_rss) / (level.rows + problem.extra_rows)
        linear[family.scale] = np.log(variance) / 2
    return problem.at(linear)


def _move_mean(problem: Problem, pilot: Pilot, robustly: bool) -> float:
    """One step of Fisher scoring. Returns its squared length in standard errors."""
    family, mean, eta, last = (
        problem.family,
        problem.mean,
        pilot.at.linear["mu"],
        pilot.fits.get("mu"),
    )
    score = family.score("mu", problem.y, pilot.at)
    weights = np.broadcast_to(family.information("mu", pilot.at), len(eta))
    if not family.scale:
        weights = np.maximum(weights, 1e-12)  # Where the counts separate, they would underflow.
    elif robustly:
        # The EM algorithm's weights, which take far fewer steps to shake off an outlier.
        weights = np.divide(score, problem.y - eta, out=weights.copy(), where=score != 0)
    response = eta + score / weights
    bend: Array | float = 0.0
    if mean.stick is not None:
        bend = _best_bend(mean, response - (last.penalized_part() if last else 0), weights)
    unit = 1.0
    if mean.relative:
        unit = np.exp(pilot.typical(str(family.scale))) / np.sqrt(problem.typical_weight)
    fit = pilot.fits["mu"] = replace(_fit(mean, response - bend, weights, unit, last), bend=bend)
    step = mean.matrix @ fit.theta + bend - eta
    pilot.at = pilot.at.moved("mu", eta + (step if family.scale else _shortened(step)))
    return float(weights @ step**2)


def _move_terms(problem: Problem, pilot: Pilot, predictor: Predictor) -> float:
    """The same for another parameter."""
    family, name, at = problem.family, predictor.parameter.name, pilot.at
    eta, leverage = at.linear[name], _leverage(pilot)
    below, above = (_absorbed(at.moved(name, eta + step), leverage) for step in (-1e-3, 1e-3))
    score = family.score(name, problem.y, at) + (above - below) / 2e-3
    score += problem.extra_rss / len(score) * np.exp(-2 * eta) if name == family.scale else 0
    weights = np.maximum(family.information(name, at), np.full(len(score), 1e-3))
    fit = pilot.fits[name] = _fit(
        predictor, eta + score / weights, weights, 1.0, pilot.fits.get(name)
    )
    step = predictor.matrix @ fit.theta - eta
    pilot.at = at.moved(name, eta + _DAMPING * _shortened(step))
    return float(weights @ step**2)


def _move_constant(problem: Problem, pilot: Pilot, predictor: Predictor) -> float:
    """The same for one number, which is taken to its best value."""
    family, name, leverage = problem.family, predictor.parameter.name, _leverage(pilot)

    def loss(value: float) -> float:
        at = pilot.at.moved(name, value)
        total = np.sum(family.log_density(problem.y, at) + _absorbed(at, leverage))
        total += problem.extra_log_density(value) if name == family.scale else 0
        return -float(total + (predictor.prior.log_density_of_log(value) if predictor.prior else 0))

    current = pilot.typical(name)
    bounds = current - 6, current + 3
    best = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3})
    curvature = max((loss(best.x - 0.05) - 2 * best.fun + loss(best.x + 0.05)) / 0.05**2, 0.25)
    pilot.at, pilot.sds[name] = pilot.at.moved(name, best.x), curvature**-0.5
    return float(curvature * (best.x - current) ** 2)


def _leverage(pilot: Pilot) -> Array:
    mean = pilot.fits["mu"]
    if mean.predictor.rectifiers:
        return np.full(len(mean.weights), mean.solution.edf / len(mean.weights))
    return mean.weights * mean.solution.variance(mean.predictor.matrix)


def _absorbed(at: Parameters, leverage: Array) -> Array:
    """REML's allowance, in each row's log density, for the noise that the mean has absorbed."""
    return -leverage * np.log(at.family.information("mu", at) + 1e-300) / 2


def _fit(
    predictor: Predictor, response: Array, weights: Array, unit: float, last: Working | None
) -> Working:
    """Choose λ and the coefficients. A rectifier is linearized, as in Gauss–Newton."""
    data = Reduced.of(predictor.matrix, response, weights)

    def log_prior(log_lam: Array) -> Array:
        log_density = predictor.tau_prior.log_density_of_log(-log_lam / 2 - np.log(unit))
        return np.maximum(log_density, -1e100)

    def fit(reduced: Reduced, start: Array | None) -> Solution:
        return reml(reduced, predictor.penalty, start, known_scale=True, log_prior=log_prior)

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
        jacobian = np.eye(len(latent))
        for each in predictor.rectifiers:
            jacobian[each.columns, each.columns] = each.jacobian(latent[each.columns])
        target = data.projection - data.root @ (predictor.rectified(latent) - jacobian @ latent)
        linear = Reduced.of(data.root @ jacobian, target, np.ones(len(target)))
        reduced = replace(linear, rows=data.rows).with_rows(predictor.prior_rows)
        solution = fit(reduced, start)
        start = solution.lam
        trials = latent + (solution.coefficients - latent) / 2.0 ** np.arange(10)[:, None]
        latent = trials[_objective(predictor, data, solution.precision, trials).argmin()]
    theta = predictor.rectified(latent)
    return Working(predictor, response, weights, reduced, solution, latent, theta, unit)


def _objective(predictor: Predictor, data: Reduced, precision: Array, latent: Array) -> Array:
    misfit = data.projection - predictor.rectified(latent) @ data.root.T
    surprise = latent @ predictor.prior_rows[:, :-1].T - predictor.prior_rows[:, -1]
    return (misfit**2).sum(axis=1) + (surprise**2).sum(axis=1) + latent**2 @ precision


def _shortened(step: Array) -> Array:
    return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)


def _hinges(predictor: Predictor, response: Array, weights: Array) -> Hinges:
    assert predictor.stick is not None
    return Hinges.of(predictor.stick.x, predictor.matrix[:, predictor.plain], response, weights)


def _best_bend(predictor: Predictor, response: Array, weights: Array) -> Array:
    """The best hinges' part of the fit, less what the free columns could have fitted."""
    hinges, stick = _hinges(predictor, response, weights), predictor.stick
    assert stick is not None
    cells = survey(hinges, stick.count, len(response))
    best = cells.centres[[np.argmax(cells.shares / cells.widths**stick.count)]]
    lower, scores, overlap, _ = (each[0] for each in hinges.solve(best))
    changes = np.linalg.solve(lower.T, scores)
    shift = hinges.to_coefficients @ overlap.T @ changes
    free = predictor.matrix[:, predictor.plain]
    return np.maximum(stick.x[:, None] - best, 0) @ changes - free @ shift

"""A quick approximate fit, by penalized iteratively reweighted least squares.

It tells the samplers where the posterior is and how it is curved, and the automatic choices what
each smooth has to explain.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Parameters
from bayes_splines.latent.groups import (
    Grouped,
)
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.reduction import Reduced, merge
from bayes_splines.latent.series import States, most_likely
from bayes_splines.latent.working import (
    Working,
    best_bend,
    fit_rows,
    fit_statistics,
    log_lam_prior,
    rescaled,
)
from bayes_splines.support.arrays import Array

_ITERATIONS = 40
_LONGEST_STEP = 2.0
_DAMPING = 0.7


@dataclass(eq=False)
class Pilot:
    """The parameters at each row, the fit of each that has terms, and the sd of each constant."""

    at: Parameters
    fits: dict[str, Working] = field(default_factory=dict)
    sds: dict[str, float] = field(default_factory=dict)

    def typical(self, name: str) -> float:
        """A parameter's mean over the rows, on its link's scale."""
        return float(np.mean(self.at.linear[name]))

    def coefficients(self, name: str) -> Array:
        return self.fits[name].theta if name in self.fits else np.array([self.typical(name)])

    def variables(
        self,
        problem: Problem,
        geometries: dict[str, Any],
        theta: dict[str, Array],
        lam: dict[str, Array],
    ) -> dict[str, Array]:
        """The draws that a fit keeps, from those of the coefficients and of each λ = 1/τ²."""
        found, smooths, scale = {}, [], problem.family.scale
        for name, each in problem.predictors.items():
            if each.constant:
                found[name] = each.parameter.link.inverse(theta[name][:, 0])
                continue
            found[each.parameter.coef] = theta[name]
            if each.groups and "groups" in theta:
                found[each.parameter.coef] = each.groups.joined(theta[name], theta["groups"])
            variance = gain = np.ones(1)
            if name == "mu" and scale:
                variance = np.exp(2 * theta[scale][:, :1])
                gain = np.exp(2 * self.typical(scale)) / variance
            edf = self.fits[name].edf(geometries[name], lam[name], gain)
            smooths.append((variance * lam[name], lam[name] ** -0.5, edf))
        joined = map(np.hstack, zip(*smooths, strict=True))
        return found | dict(
            zip(("lam", "tau", "edf"), joined, strict=True) if problem.labels else ()
        )


def run_pilot(problem: Problem) -> Pilot:
    if "pilot" not in problem.known:
        problem.known["pilot"] = _improved(problem)
    return problem.known["pilot"]


def _improved(problem: Problem) -> Pilot:
    """Improve each parameter in turn. All but the mean stay constant until the mean settles."""
    if problem.parts is not None:
        return _in_passes(problem)
    if problem.reduced and problem.conjugate:
        return _from_statistics(problem, problem.reduced)
    if errors := problem.serial_errors:
        prior = log_lam_prior(problem.mean, problem.typical_weight**-0.5)
        serial = most_likely(errors, problem.mean.penalty, prior)
        pilot = _from_statistics(problem, serial.reduced.with_rss(problem.extra_rss))
        pilot.fits["mu"] = replace(pilot.fits["mu"], serial=serial)
        return pilot
    pilot, (_, *others) = Pilot(_start(problem)), problem.predictors.values()
    stages = [(False, 0.02)] if all(p.constant for p in others) else [(False, 1.0), (True, 0.02)]
    for varying, tolerance in stages:
        for _ in range(_ITERATIONS):
            moved = _move_mean(problem, pilot, robustly=True)
            for each in others:
                move = _move_terms if varying and not each.constant else _move_constant
                moved += move(_with_innovations(problem, pilot), pilot, each)
            if moved < tolerance * (25 if problem.series else 1):
                break
    if problem.family.scale and not (problem.family.conjugate or problem.series):
        _move_mean(problem, pilot, robustly=False)
    return pilot


def working_rows(problem: Problem, theta: Array | None) -> tuple[Array, Array]:
    """The working response and weights of a family that has a mean alone, at some coefficients."""
    at = _start(problem) if theta is None else problem.at({"mu": problem.mean.matrix @ theta})
    weights = np.maximum(problem.family.information("mu", at), 1e-12)
    return at.linear["mu"] - problem.added + problem.family.scores(problem.y, at)[
        "mu"
    ] / weights, weights


def _in_passes(problem: Problem) -> Pilot:
    """The pilot from one pass over the rows for each step."""
    fit: Working | None = None
    for _ in range(_ITERATIONS):
        last: Working | None = fit
        data = merge(
            problem.each_part(partial(_working_statistics, theta=last.theta if last else None))
        )
        fit = fit_statistics(problem.mean, data, 1.0, last)
        # Newton's method squares the error, so the next step would be far shorter than this one.
        if last and ((fit.reduced.root @ (fit.theta - last.theta)) ** 2).sum() < 2:
            break
    assert fit is not None
    return Pilot(problem.at({}), {"mu": fit})


def _working_statistics(part: Problem, theta: Array | None) -> Reduced:
    return Reduced.of(part.mean.matrix, *working_rows(part, theta))


def _with_innovations(problem: Problem, pilot: Pilot) -> Problem:
    """With each correlated error replaced by its own new part, which is what tells of σ."""
    serial = pilot.fits["mu"].serial
    if serial is None or serial.noise.series.latent:
        return problem
    mean, sd = pilot.at["mu"], problem.family.sd(pilot.at)
    errors = serial.noise.series.whitened(((problem.y - mean) / sd)[:, None], serial.hyper[0])
    return replace(problem, y=mean + sd * errors[:, 0])


def _from_statistics(problem: Problem, data: Reduced | Grouped) -> Pilot:
    """The pilot of a Gaussian model, for which REML finds λ and σ together."""
    mean = problem.mean
    fit = fit_statistics(mean, data, problem.typical_weight**-0.5, None, known_scale=False)
    dof = problem.count - (~mean.penalty.penalized).sum()
    variance = fit.solution.penalized_rss / dof
    fit = rescaled(mean, data, fit.lam, variance)
    fit = replace(
        fit,
        weights=np.broadcast_to(problem.weight / variance, len(problem.y)),
        unit=np.sqrt(variance / problem.typical_weight),
    )
    at = problem.at({"mu": mean.matrix @ fit.theta, "sigma": np.log(variance) / 2})
    return Pilot(at, {"mu": fit}, {"sigma": (2 * dof) ** -0.5})


def _start(problem: Problem) -> Parameters:
    family = problem.family
    linear = {each.name: each.link.forward(np.float64(each.start)) for each in family.parameters}
    linear["mu"] = (
        family.link.forward(family.rough_mean(problem.y, np.asarray(problem.size))) - problem.added
    )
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
        pilot.at.linear["mu"] - problem.added,
        pilot.fits.get("mu"),
    )
    score = family.scores(problem.y, pilot.at)["mu"]
    weights = np.broadcast_to(family.weights(problem.y, pilot.at, robustly), len(eta))
    if not family.scale:
        weights = np.maximum(weights, 1e-12)  # Where the counts separate, they would underflow.
    response = eta + score / weights
    if problem.series and not family.discrete:
        # Where σ is small, the states follow y itself.
        response = _start(problem).linear["mu"] - problem.added
    bend: Array | float = 0.0
    if mean.stick is not None:
        bend = best_bend(mean, response - (last.penalized_part() if last else 0), weights)
    unit = 1.0
    if mean.relative:
        unit = np.exp(pilot.typical(str(family.scale))) / np.sqrt(problem.typical_weight)
    fit = pilot.fits["mu"] = replace(
        fit_rows(mean, response - bend, weights, unit, last, problem.series), bend=bend
    )
    step = mean.matrix @ fit.theta + bend - eta
    if fit.grouped and mean.groups and mean.members:
        step += mean.members.block(mean.groups.count) @ fit.grouped.effects
    if fit.serial and mean.members and isinstance(states := fit.serial.noise, States):
        step += (states.shrunk(fit.serial.hyper) @ np.append(-fit.theta, 1))[mean.members.codes]
    pilot.at = pilot.at.moved(
        "mu", pilot.at.linear["mu"] + (step if family.scale else _shortened(step))
    )
    return float(weights @ step**2)


def _move_terms(problem: Problem, pilot: Pilot, predictor: Predictor) -> float:
    """The same for another parameter."""
    family, name, at = problem.family, predictor.parameter.name, pilot.at
    eta, leverage = at.linear[name], _leverage(pilot)
    below, above = (_absorbed(at.moved(name, eta + step), leverage) for step in (-1e-3, 1e-3))
    score = family.scores(problem.y, at)[name] + (above - below) / 2e-3
    score += problem.extra_rss / len(score) * np.exp(-2 * eta) if name == family.scale else 0
    weights = np.maximum(family.information(name, at), np.full(len(score), 1e-3))
    fit = pilot.fits[name] = fit_rows(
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
    if mean.serial and mean.predictor.members and isinstance(states := mean.serial.noise, States):
        codes, hyper = mean.predictor.members.codes, mean.serial.hyper
        rest = mean.solution.variance(mean.predictor.matrix - states.shrunk(hyper)[codes, :-1])
        return mean.weights * (rest + states.variances(hyper)[codes])
    if mean.predictor.rectifiers or mean.serial:
        return np.full(len(mean.weights), mean.solution.edf / len(mean.weights))
    if mean.grouped is not None:
        return mean.weights * mean.grouped.at_rows(mean.predictor.matrix, mean.predictor.members)[1]
    return mean.weights * mean.solution.variance(mean.predictor.matrix)


def _absorbed(at: Parameters, leverage: Array) -> Array:
    """REML's allowance, in each row's log density, for the noise that the mean has absorbed."""
    return -leverage * np.log(at.family.information("mu", at) + 1e-300) / 2


def _shortened(step: Array) -> Array:
    return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)

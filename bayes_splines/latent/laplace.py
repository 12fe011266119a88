"""Laplace's approximation to a whole posterior, and to its evidence.

It tells the samplers where the posterior is and how it is curved, and it gives the automatic
choices their scores. For a Gaussian response with constant noise, one search for the mode is all
that it takes. Otherwise two things alternate until neither moves: each predictor's working rows are
formed about the current fit, and its hyperparameters climb the marginal likelihood of those.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import scipy

from bayes_splines.families.family import Parameters
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.marginal import Conditional, GaussianModel, Observations
from bayes_splines.latent.mode import Mode, best_start, find_mode
from bayes_splines.latent.pairs import with_slopes_restored
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.reduction import merge
from bayes_splines.latent.series import Errors
from bayes_splines.latent.tangent import Tangent, shaped_mode
from bayes_splines.latent.working import (
    Working,
    WorkingRows,
    best_bend,
    observed,
    rows_of_mean,
    rows_of_other,
)
from bayes_splines.priors import series as ar
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array

_MOST_ROUNDS = 50
# The squared length of a round's steps, in standard errors, at which the fit has settled. Among
# rows that are read in passes, Newton's method squares the error, so a far longer last step will
# do.
_SETTLED, _SETTLED_IN_PASSES = 0.1, 2.0
# Steps that are still this long in the last round have found no mode. The rounds then start again,
# and take only this share of each step.
_RUNNING_AWAY, _CAUTIOUS = 100.0, 0.3
# On a link's scale, the most that one step may change a row's predictor.
_LONGEST_STEP = 2.0


@dataclass(eq=False)
class Approximation:
    """The family's parameters at each row, and the fit of each predictor that has terms."""

    at: Parameters
    fits: dict[str, Working] = field(default_factory=dict)
    ran_away: bool = False

    @property
    def log_evidence(self) -> float:
        """log p(y). The predictors are taken to be independent of each other, given the data."""
        if self.ran_away:
            return -np.inf
        fits = self.fits.values()
        return sum(fit.mode.log_evidence + fit.predictor.log_normalizer for fit in fits)

    def typical(self, name: str) -> float:
        """A parameter's mean over the rows, on its link's scale."""
        return float(np.mean(self.at.linear[name]))

    def coefficients(self, name: str) -> Array:
        return self.fits[name].theta if name in self.fits else np.array([self.typical(name)])

    def sd(self, name: str) -> float:
        """The posterior sd of a constant, on its link's scale."""
        mean = self.fits["mu"]
        position = mean.hyper.place[name].start
        return float(np.sqrt(np.linalg.inv(mean.mode.curvature)[position, position]))


def approximate(problem: Problem, start: Approximation | None = None) -> Approximation:
    """The approximation, from the start that a similar model on the same rows gives, if any."""
    if "approximation" not in problem.known:
        with np.errstate(over="ignore", under="ignore"):
            if problem.conjugate and problem.sufficient is not None:
                problem.known["approximation"] = _with_sigma_integrated(problem, start)
            else:
                found = _Rounds(problem, start).until_settled()
                if found.ran_away:
                    found = _Rounds(problem, start, _CAUTIOUS).until_settled()
                problem.known["approximation"] = found
    return problem.known["approximation"]


def with_every_parameter(problem: Problem) -> Approximation:
    """The approximation as samplers need it, with σ among the hyperparameters in every case.

    Given the other hyperparameters, a σ that was integrated out has a log that is nearly normal,
    with the variance 1/(2 dof). Under ar() it is the innovations' sd that is so well known.
    """
    found = approximate(problem)
    mode = found.fits["mu"].mode
    if mode.conditional.model.known_scale:
        return found
    if "with sigma" not in problem.known:
        hyper, log_sigma = problem.hyperparameters("mu"), found.typical("sigma")
        point = np.append(mode.point, log_sigma)
        point[hyper.place["tau"]] += log_sigma
        # From the new coordinates to the old ones, and to the log of the innovations' sd.
        change = np.eye(len(point))
        change[hyper.place["tau"], -1] = -1
        change[-1, hyper.place["rho"]] = -ar.log_inflation(point[hyper.place["rho"]])[1]
        curvature = scipy.linalg.block_diag(mode.curvature, 2 * mode.conditional.solution.dof)
        model = GaussianModel(hyper, partial(_at_sigma, problem), known_scale=True)
        mode = Mode(model.given(point), change.T @ curvature @ change)
        problem.known["with sigma"] = Approximation(
            found.at, {"mu": replace(found.fits["mu"], mode=mode)}
        )
    return problem.known["with sigma"]


def _with_sigma_integrated(problem: Problem, start: Approximation | None) -> Approximation:
    hyper = replace(problem.hyperparameters("mu"), constants={})
    assert problem.sufficient is not None
    observations = Observations(problem.sufficient, problem.log_weight / 2)
    model = GaussianModel(hyper, lambda: observations)
    point, _ = _starting_point(hyper, start.fits["mu"] if start else None, {}, hyper.log_unit)
    mode = find_mode(model, best_start(model, point))
    solution = mode.conditional.solution
    fit = Working(problem.mean, mode, mode.conditional.coefficients)
    log_sigma = np.log(solution.penalized_rss / solution.dof) / 2
    return Approximation(problem.at({"mu": fit.fitted(), "sigma": log_sigma}), {"mu": fit})


def _at_sigma(problem: Problem, log_sigma: float) -> Observations:
    """The sufficient statistics of a Gaussian model, with each weight made a precision."""
    assert problem.sufficient is not None
    rows = problem.sufficient.reweighted(np.exp(-2 * log_sigma))
    return Observations(rows, problem.log_weight / 2 - problem.count * log_sigma)


def _anchored(observe: Callable[[], Observations], logit: float) -> Observations:
    """Serial errors whose noise curve was fitted at this ρ, and so must follow any other."""
    rows, log_constant = observe()
    assert isinstance(rows, Errors)
    return Observations(replace(rows, anchor=logit), log_constant)


def _starting_point(
    hyper: Hyperparameters, similar: Working | None, defaults: dict[str, float], log_tau: float
) -> tuple[Array, Array]:
    """A point with the similar fit's values where it has them, and the mask of the others."""
    point = np.zeros(len(hyper))
    point[hyper.place["tau"]] = log_tau
    known = dict(zip(similar.hyper.names, similar.mode.point, strict=True)) if similar else {}
    for position, name in enumerate(hyper.names):
        point[position] = known.get(name, defaults.get(name, point[position]))
    return point, np.array([name not in known for name in hyper.names], dtype=bool)


class _Rounds:
    """The alternation, for any model but a Gaussian one whose σ can be integrated out."""

    def __init__(self, problem: Problem, start: Approximation | None, share: float = 1.0) -> None:
        self.problem = problem
        self.fits: dict[str, Working] = {}
        self.last_steps: dict[str, Array] = {}
        self.damping = dict.fromkeys(problem.predictors, share)
        if start is None and (simpler := _simplified(problem)):
            start = approximate(simpler)
        self.start = start
        # Where each row has a state of its own, a step by its information would overshoot.
        self.stays_robust = problem.moments is not None
        # A fit to sufficient statistics, or to rows in parts, has nothing to offer at each row.
        if start is not None and len(start.fits["mu"].weights) == len(problem.y) > 0:
            self.at = problem.at({**start.at.linear, "mu": start.at.linear["mu"] - problem.added})
        else:
            self.at = _rough_parameters(problem)
            self._first_fit()
        # A Student-t's own weights shake off an outlier in far fewer rounds than its information.
        self.robustly = start is None

    def until_settled(self) -> Approximation:
        problem = self.problem
        settled = _SETTLED_IN_PASSES if problem.parts else _SETTLED
        for count in range(_MOST_ROUNDS):
            moved = sum(self._improve(name, scan=count == 0) for name in ["mu", *problem.varying])
            if moved < settled and not (
                self.robustly and problem.family.scale and not problem.family.conjugate
            ):
                break
            self.robustly &= moved > 10 * settled
        return Approximation(self.at, self.fits, ran_away=moved > _RUNNING_AWAY)

    def _first_fit(self) -> None:
        """Fit the mean once with each τ at its prior's centre, and start σ from what is left."""
        self.robustly = True
        self._improve("mu", scan=False, climb=False)
        problem, fit = self.problem, self.fits["mu"]
        if "sigma" not in fit.hyper.constants:
            return
        prior = problem.predictors["sigma"].prior

        def loss(log_sigma: float) -> float:
            total = problem.family.log_density(problem.y, self.at.moved("sigma", log_sigma)).sum()
            total += problem.extra_log_density(log_sigma) if problem.family.scale else 0
            return -float(total + (prior.log_density_of_log(log_sigma) if prior else 0))

        current = float(self.at.linear["sigma"])
        best = scipy.optimize.minimize_scalar(
            loss, bounds=(current - 8, current + 3), options={"xatol": 0.05}
        )
        self.at = self.at.moved("sigma", best.x)

    def _improve(self, name: str, scan: bool, climb: bool = True) -> float:
        """One round for one predictor. Returns the squared length of its steps."""
        problem, last = self.problem, self.fits.get(name)
        predictor, hyper = problem.predictors[name], problem.hyperparameters(name)
        observe, rows_at, bend = self._observer(name)
        similar = last or (self.start.fits.get(name) if self.start else None)
        log_sigma = float(np.mean(self.at.linear["sigma"])) if hyper.relative else 0.0
        model = GaussianModel(hyper, observe, True, predictor.prior_rows, log_sigma=log_sigma)

        point, new = _starting_point(hyper, similar, self._defaults(name), self._log_tau(name))
        for constant in hyper.constants:
            point[hyper.place[constant]] = self.at.linear[constant]
        if predictor.rectifiers:
            model = _at_tangent(model, predictor, point, last)
        rho = point[hyper.place["rho"]]
        if anchored := hyper.serial and problem.moments is None and "sigma" in problem.varying:
            anchor = (
                float(rho[0])
                if "rho" in (similar.hyper.names if similar else ())
                else ar.LOGIT_RANGE[0]
            )
            model = replace(model, observe=partial(_anchored, observe, anchor))
        if scan:
            point = best_start(model, point, new | hyper.diagonal)
        if climb:
            # The working rows depend on the constants, so those must not run far ahead of the fit.
            mode = find_mode(model, point, steps=1 if hyper.constants else 20)
        else:
            mode = Mode(model.given(point), np.eye(len(point)))
        if anchored:
            # The noise curve takes up what the new ρ adds to the sd of the series.
            inflation = (
                ar.log_inflation(mode.point[hyper.place["rho"]][0])[0] - ar.log_inflation(anchor)[0]
            )
            self.at = self.at.moved("sigma", self.at.linear["sigma"] + inflation)
            observe, rows_at, bend = self._observer(name)
            model = replace(model, observe=observe, log_sigma=log_sigma + inflation)
            mode = replace(mode, conditional=model.given(mode.point))

        latent = mode.conditional.coefficients
        if model.tangent is not None:
            latent = _shaped_coefficients(mode.conditional, predictor, model.tangent.latent)
        constants = mode.point[hyper.place["state"].stop :]
        response, weights = rows_at(*constants)
        self.fits[name] = Working(predictor, mode, latent, response - bend, weights, bend)
        for constant, value in zip(hyper.constants, constants, strict=True):
            self.at = self.at.moved(constant, value)
        return 2 * mode.climbed + self._step(name, last)

    def _step(self, name: str, last: Working | None) -> float:
        """Move a predictor at each row towards its new fit. Returns the step's squared length."""
        problem, fit = self.problem, self.fits[name]
        if not len(fit.weights):
            if problem.parts is None:
                self.at = self.at.moved("mu", fit.fitted())
            change = (
                fit.conditional.eliminated.dense.root @ (fit.theta - last.theta) if last else None
            )
            return np.inf if change is None else float(change @ change)
        of_mean = name == "mu"
        target = fit.fitted(problem.moments if of_mean else None) + (
            problem.added if of_mean else 0
        )
        step = target - self.at.linear[name]
        length = float(fit.weights @ step**2)
        if not (of_mean and problem.family.conjugate):
            # Fisher scoring overshoots where a row's curvature is over twice its information.
            before = self.last_steps.get(name, 0 * step)
            reverses = fit.weights @ (step * before) < -0.5 * fit.weights @ before**2
            self.damping[name] *= 0.6 if reverses else 1
            self.last_steps[name] = step
        if not (of_mean and problem.family.scale):
            step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        self.at = self.at.moved(name, self.at.linear[name] + self.damping[name] * step)
        return length

    def _observer(
        self, name: str
    ) -> tuple[Callable[..., Observations], Callable[..., tuple[Array, Array]], Array | float]:
        """As functions of the constants: the observations, and the working rows. Then any bend."""
        problem, at, last = self.problem, self.at, self.fits.get(name)
        predictor = problem.predictors[name]

        def no_rows(*constants: float) -> tuple[Array, Array]:
            return np.empty(0), np.empty(0)

        if problem.sufficient is not None:
            return partial(_at_sigma, problem), no_rows, 0.0
        if problem.parts is not None:
            parts = problem.each_part(partial(_observed_part, theta=last.theta if last else None))
            whole = Observations(*(merge(each) for each in zip(*parts, strict=True)))
            return lambda: whole, no_rows, 0.0

        names = problem.hyperparameters(name).constants
        robustly = self.robustly or self.stays_robust
        known: dict[tuple[float, ...], WorkingRows] = {}
        if name != "mu":
            leverage = self.fits["mu"].leverage(problem.moments)
            known[()] = rows_of_other(self._with_innovations(), name, at, leverage)

        def working(*constants: float) -> WorkingRows:
            if constants not in known:
                moved = replace(
                    at, linear={**at.linear, **dict(zip(names, constants, strict=True))}
                )
                known[constants] = rows_of_mean(problem, moved, robustly)
            return known[constants]

        bend: Array | float = 0.0
        if predictor.stick is not None:
            response, weights, _ = working(*(float(at.linear[each]) for each in names))
            bend = best_bend(predictor, response - (last.penalized_part() if last else 0), weights)

        def observe(*constants: float) -> Observations:
            rows = working(*constants)
            return observed(problem, predictor, rows._replace(response=rows.response - bend))

        return observe, lambda *constants: working(*constants)[:2], bend

    def _log_tau(self, name: str) -> float:
        """Where each τ starts: at the scale of the noise, or under a link at 1."""
        problem = self.problem
        if name != "mu" or not problem.family.scale:
            return 0.0
        return float(np.mean(self.at.linear["sigma"]) - np.log(problem.typical_weight) / 2)

    def _defaults(self, name: str) -> dict[str, float]:
        """Latent states start as large as a row's own noise, unless that is vast."""
        if name != "mu" or self.problem.moments is None:
            return {}
        information = np.mean(self.problem.family.information("mu", self.at))
        return {"state": min(-np.log(information) / 2, self._log_tau(name) - 0.5)}

    def _with_innovations(self) -> Problem:
        """The problem with each correlated error replaced by its new part, which tells of σ."""
        problem, fit = self.problem, self.fits["mu"]
        if problem.series is None or problem.series.latent:
            return problem
        mean, sd = self.at["mu"], problem.family.sd(self.at)
        logit = fit.mode.point[fit.hyper.place["rho"].start]
        innovations = problem.series.whitened(((problem.y - mean) / sd)[:, None], logit)
        return replace(problem, y=mean + sd * innovations[:, 0])


def _simplified(problem: Problem) -> Problem | None:
    """A problem whose fit is a safe start: without the series, or else with constant noise."""
    if problem.sufficient is not None:
        return None
    if problem.series is not None:
        return replace(problem, series=None, moments=None)
    if not problem.varying:
        return None
    predictors = dict(problem.predictors)
    for name in problem.varying:
        intercept = np.ones((len(problem.y), 1))
        predictors[name] = replace(
            predictors[name], matrix=intercept, penalty=Penalty.none(1), groups=None, members=None
        )
    return replace(problem, predictors=predictors)


def _rough_parameters(problem: Problem) -> Parameters:
    """A first guess: the mean from each row alone, and any scale from the response's spread."""
    family = problem.family
    linear = {each.name: each.link.forward(np.float64(each.start)) for each in family.parameters}
    rough = family.rough_mean(problem.y, np.asarray(problem.size))
    linear["mu"] = family.link.forward(rough) - problem.added
    if family.scale:
        weights = np.broadcast_to(problem.weight, len(problem.y))
        intercept = problem.mean.matrix @ np.eye(problem.mean.matrix.shape[1])[0]
        level = (weights * intercept) @ problem.y / (weights @ intercept**2)
        squares = weights @ (problem.y - level * intercept) ** 2 + problem.extra_rss
        linear[family.scale] = np.log(squares / problem.count) / 2
    return problem.at(linear)


def _observed_part(part: Problem, theta: Array | None) -> Observations:
    """Some rows' observations about these coefficients, for a family that has a mean alone."""
    at = _rough_parameters(part) if theta is None else part.at({"mu": part.mean.matrix @ theta})
    return observed(part, part.mean, rows_of_mean(part, at))


def _at_tangent(
    model: GaussianModel, predictor: Predictor, point: Array, last: Working | None
) -> GaussianModel:
    """The model made linear about the mode, at this point, of coefficients that have a shape."""
    unshaped = model.given(point)
    dense, solution = unshaped.eliminated.dense, unshaped.solution
    start = last.latent if last else solution.coefficients
    latent = shaped_mode(start, predictor, dense, solution.lam)
    return replace(model, tangent=Tangent.at(latent, predictor, dense))


def _shaped_coefficients(conditional: Conditional, predictor: Predictor, start: Array) -> Array:
    """As `conditional.coefficients`, but for the shape itself and not for its tangent."""
    latent = shaped_mode(start, predictor, conditional.eliminated.dense, conditional.solution.lam)
    return with_slopes_restored(latent, predictor.penalty, conditional.regression)

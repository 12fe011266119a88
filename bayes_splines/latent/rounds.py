"""The iteration that finds the posterior mode of a model that is not conjugate.

Each round takes the predictors in turn. It forms the predictor's working rows about the current
fit, moves its hyperparameters up the marginal likelihood of those rows, and moves the predictor
towards the new fit. This is Fisher scoring, with the smoothing parameters chosen at each step.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from bayes_splines.latent.approximation import Approximation, starting_point
from bayes_splines.latent.marginal import Conditional, GaussianModel, Observations
from bayes_splines.latent.mode import Mode, best_start, find_mode
from bayes_splines.latent.observations import (
    Observer,
    rough_parameters,
)
from bayes_splines.latent.pairs import with_slopes_restored
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.series import Errors
from bayes_splines.latent.tangent import Tangent, shaped_mode
from bayes_splines.latent.working import (
    Working,
    rows_of_other,
)
from bayes_splines.priors import series as ar
from bayes_splines.support.arrays import Array

_MOST_ROUNDS = 50
# The squared length of a round's steps, in standard errors, at which the fit has settled. Among
# rows that are read in passes, Newton's method squares the error, so a far longer last step will
# do.
_SETTLED = 0.1
_SETTLED_IN_PASSES = 2.0
# Robust weights are given up once a round's squared length is within this factor of settling.
_NEARLY_SETTLED = 10
# Steps whose squared length is still this great in the last round have found no mode.
_RUNNING_AWAY = 100.0
# A step that undoes more than this share of the last one is an oscillation. Each oscillation
# multiplies the predictor's later steps by the damping factor.
_REVERSAL = 0.5
_DAMPING_FACTOR = 0.6
# The most Newton steps that hyperparameters take on one set of working rows.
_MOST_NEWTON_STEPS = 20
# On a link's scale, the most that one step may change a row's predictor.
_LONGEST_STEP = 2.0
# The most that one step may change a hyperparameter, where σ and the like are fitted beside states.
_LONGEST_STEP_BESIDE_STATES = 0.5


class Rounds:
    """The state of Fisher scoring over all of a model's predictors and their hyperparameters.

    Attributes
    ----------
    at
        The family's current parameters at each row.
    fits
        Each predictor's latest fit to its working rows.
    start
        The approximation of a similar model, which gives starting values.
    last_steps, damping
        Each predictor's last proposed step at each row, and the share of a step that it takes.
    robustly, stays_robust
        Whether the mean's working weights discount outliers: for now, and in every round.
    constants_beside_states
        Whether the family has constants, such as σ, to be fitted beside latent states.
    """

    def __init__(self, problem: Problem, start: Approximation | None, share: float = 1.0) -> None:
        """Set up Fisher scoring (IRLS) for the posterior mode of a model that is not conjugate.

        It begins at `start`, the fit of a similar model, or else at a first rough fit. Only this
        `share` of each step is taken, so that a model whose full steps diverge can be tried again.

        A Student-t's rows can be weighted by their Fisher information, or by the EM algorithm's
        weights, which discount outliers. The latter are used while `robustly` is set, and in every
        round if `stays_robust` is.
        """
        self.problem = problem
        self.start = start
        self.fits: dict[str, Working] = {}
        self.last_steps: dict[str, Array] = {}
        self.damping = dict.fromkeys(problem.predictors, share)
        # Where each row has a latent AR(1) state of its own, Fisher's weights would overshoot.
        self.stays_robust = problem.state_of_row is not None
        has_constants = bool(problem.hyperparameters("mu").constants)
        self.constants_beside_states = has_constants and problem.state_of_row is not None
        # `start` must have a value at each row, which a fit to summaries or partitions lacks.
        if start is not None and len(start.fits["mu"].weights) == len(problem.y) > 0:
            without_offset = start.at.linear["mu"] - problem.added
            self.at = problem.at({**start.at.linear, "mu": without_offset})
        else:
            self.at = rough_parameters(problem)
            self._first_fit()
        # From a rough start, the EM weights shake off an outlier in far fewer rounds.
        self.robustly = start is None

    def until_settled(self) -> Approximation:
        """Run Fisher scoring over each predictor in turn until it converges, and return the mode.

        A step's length is measured in posterior standard errors. A family with heavy tails does not
        stop while its weights still discount outliers (`robustly`), since the curvature is to come
        from its usual weights.
        """
        problem = self.problem
        settled = _SETTLED_IN_PASSES if problem.parts else _SETTLED
        has_robust_weights = problem.family.scale and not problem.family.conjugate
        names = ["mu", *problem.varying]
        for round_number in range(_MOST_ROUNDS):
            squared_length = sum(self._improve(name, scan=round_number == 0) for name in names)
            if squared_length < settled and not (self.robustly and has_robust_weights):
                break
            self.robustly = self.robustly and squared_length > _NEARLY_SETTLED * settled
        return Approximation(self.at, self.fits, ran_away=squared_length > _RUNNING_AWAY)

    def _first_fit(self) -> None:
        """Start Fisher scoring: fit the mean once, and move a constant σ to its mode given that.

        The smoothing parameters keep their starting values, since they cannot be judged until σ is
        about right. A family with heavy tails gives outliers less weight in this fit (`robustly`).
        """
        self.robustly = True
        self._improve("mu", scan=False, climb=False)
        if "sigma" not in self.fits["mu"].hyper.constants:
            return
        # The rough σ includes the signal, so the mode is far more likely to be below it than above.
        rough = float(self.at.linear["sigma"])
        best = scipy.optimize.minimize_scalar(
            self._sigma_loss, bounds=(rough - 8, rough + 3), options={"xatol": 0.05}
        )
        self.at = self.at.moved("sigma", best.x)

    def _sigma_loss(self, log_sigma: float) -> float:
        """The negative log posterior of a constant log σ, with every other parameter held.

        It is minimized once, to give Fisher scoring a good starting σ.
        """
        problem = self.problem
        at = self.at.moved("sigma", log_sigma)
        log_posterior = problem.family.log_density(problem.y, at).sum()
        if problem.family.scale:
            log_posterior += problem.extra_log_density(log_sigma)
        prior = problem.predictors["sigma"].prior
        if prior:
            log_posterior += prior.log_density_of_log(log_sigma)
        return -float(log_posterior)

    def _improve(self, name: str, scan: bool, climb: bool = True) -> float:
        """One Fisher-scoring update of a parameter's predictor and of its hyperparameters.

        With `scan`, the hyperparameters are first scanned for their highest peak. With `climb`,
        they take Newton steps. Returns the squared length of the whole update in standard errors,
        in which the hyperparameters count for twice the rise in their log posterior.

        With AR(1) errors and a noise curve σ(x), `anchor` is the logit of the correlation ρ at
        which σ was fitted. As ρ moves, σ is rescaled to keep the innovations' sd, σ√(1 − ρ²).
        """
        last = self.fits.get(name)
        observer = self._observer(name)
        point, is_new = self._starting_point(name)
        model = self._working_model(name, observer, point)

        anchor = self._anchor(name, point)
        if anchor is not None:
            model = replace(model, observe=partial(_anchored, observer.observe, anchor))
        if scan:
            # Scan those that no earlier fit supplied, and those that only scale a ridge penalty.
            point = best_start(model, point, is_new | model.hyper.diagonal)
        if climb:
            mode = self._climbed(model, point)
        else:
            mode = Mode(model.given(point), np.eye(len(point)))
        if anchor is not None:
            mode, observer = self._rescale_noise(mode, anchor)

        self._record_fit(name, mode, observer)
        return 2 * mode.climbed + self._step(name, last)

    def _climbed(self, model: GaussianModel, point: Array) -> Mode:
        """Move the hyperparameters from `point` towards their mode, in one step of Fisher scoring.

        The `model` is Gaussian in the working response and weights. Those depend on the family's
        constants, such as σ, which therefore must not run far ahead of the fit. A model that has
        constants takes a single Newton step.

        Beside latent states, the working rows hold only close to the current σ. So this step is
        short and damped, and the predictor follows it in full.

        Constants that cannot be judged there, such as a skew, keep their starting values, and the
        curvature that they have in the fit without the states.
        """
        if not model.hyper.constants:
            return find_mode(model, point, steps=_MOST_NEWTON_STEPS)
        if not self.constants_beside_states:
            return find_mode(model, point, steps=1)

        names = model.hyper.names
        held = np.isin(names, [parameter.name for parameter in self.problem.held_beside_states])
        longest = self.damping["mu"] * _LONGEST_STEP_BESIDE_STATES
        mode = find_mode(model, point, held=held, steps=1, longest=longest)
        if not held.any():
            return mode

        assert self.start is not None
        similar = self.start.fits["mu"]
        among_similar = np.isin(similar.hyper.names, np.array(names)[held])
        curvature = np.zeros((len(names), len(names)))
        curvature[np.ix_(~held, ~held)] = mode.curvature
        curvature[np.ix_(held, held)] = similar.mode.curvature[np.ix_(among_similar, among_similar)]
        return replace(mode, curvature=curvature)

    def _similar_fit(self, name: str) -> Working | None:
        """A parameter's latest fit or, before it has one, its fit in the starting model if any.

        Its hyperparameters give the next Fisher-scoring update a warm start.
        """
        if name in self.fits:
            return self.fits[name]
        return self.start.fits.get(name) if self.start else None

    def _starting_point(self, name: str) -> tuple[Array, Array]:
        """The hyperparameters from which a predictor's update starts, and the mask of new ones.

        Constants such as log σ keep their current values. The rest come from the most recent fit
        that has them, and are new if there is none.
        """
        hyper = self.problem.hyperparameters(name)
        similar = self._similar_fit(name)
        point, is_new = starting_point(hyper, similar, self._defaults(name), self._log_tau(name))
        for constant in hyper.constants:
            point[hyper.place[constant]] = self.at.linear[constant]
        return point, is_new

    def _working_model(self, name: str, observer: Observer, point: Array) -> GaussianModel:
        """The Gaussian linear model of one predictor's working observations.

        Those are the working response and weights of IRLS, which the `observer` supplies. This
        model's marginal likelihood chooses the smoothing parameters at each step. A predictor with
        a shape constraint is not linear in its coefficients, so it is linearized about their mode
        at the hyperparameters `point`.
        """
        predictor = self.problem.predictors[name]
        hyper = self.problem.hyperparameters(name)
        # A `relative` prior is on a term's prior sd over the noise sd, τ/σ, so it needs a typical
        # σ. The working weights already hold σ, so the model's own scale is known.
        log_sigma = float(np.mean(self.at.linear["sigma"])) if hyper.relative else 0.0
        model = GaussianModel(
            hyper,
            observer.observe,
            known_scale=True,
            prior_rows=predictor.prior_rows,
            log_sigma=log_sigma,
        )
        if predictor.rectifiers:
            return _at_tangent(model, predictor, point, self.fits.get(name))
        return model

    def _anchor(self, name: str, point: Array) -> float | None:
        """The logit ρ at which the current noise curve σ(x) was fitted.

        ρ is the errors' AR(1) correlation. The data pin down σ√(1 − ρ²), so when ρ moves, σ(x) must
        be rescaled from this reference. It is None unless the predictor is a mean with AR(1) errors
        whose σ varies. A noise curve that was fitted without the series has the least ρ, which is
        independence.
        """
        problem = self.problem
        hyper = problem.hyperparameters(name)
        has_serial_errors = hyper.serial and problem.state_of_row is None
        if not has_serial_errors or "sigma" not in problem.varying:
            return None
        similar = self._similar_fit(name)
        if similar is not None and "rho" in similar.hyper.names:
            return float(point[hyper.place["rho"].start])
        return ar.LOGIT_RANGE[0]

    def _rescale_noise(self, mode: Mode, anchor: float) -> tuple[Mode, Observer]:
        """Rescale the noise sd σ(x) after the AR(1) correlation ρ has moved to a new mode.

        `anchor` is the logit ρ at which σ was fitted. The data pin down the innovations' sd,
        σ√(1 − ρ²), so σ changes to keep that fixed. Otherwise alternate updates of ρ and σ would
        converge slowly. Returns the mean's mode and its source of working observations under the
        new σ.
        """
        model = mode.conditional.model
        logit_rho = mode.point[model.hyper.place["rho"].start]
        change = ar.log_inflation(logit_rho)[0] - ar.log_inflation(anchor)[0]
        self.at = self.at.moved("sigma", self.at.linear["sigma"] + change)
        observer = self._observer("mu")
        model = replace(model, observe=observer.observe, log_sigma=model.log_sigma + change)
        return replace(mode, conditional=model.given(mode.point)), observer

    def _record_fit(self, name: str, mode: Mode, observer: Observer) -> None:
        """Store a predictor's fit at a new mode, and move constants such as σ to that mode.

        The next step of Fisher scoring starts from these. The `observer` supplies the working
        response and weights, and `bend`, the fitted values of any piecewise linear term's hinges.
        """
        predictor = self.problem.predictors[name]
        model = mode.conditional.model
        latent = mode.conditional.coefficients
        if model.tangent is not None:
            # A shape constraint was linearized, so find the constrained model's own coefficients.
            latent = _shaped_coefficients(mode.conditional, predictor, model.tangent.latent)

        constants = mode.point[model.hyper.place["state"].stop :]
        response, weights = observer.working_rows(*constants)
        bend = observer.bend
        self.fits[name] = Working(predictor, mode, latent, response - bend, weights, bend)
        for constant, value in zip(model.hyper.constants, constants, strict=True):
            self.at = self.at.moved(constant, value)

    def _step(self, name: str, last: Working | None) -> float:
        """Move a predictor η at each row towards its new fit η̂, by a damped and bounded step.

        Returns the full step's squared length in standard errors, Σ w (η̂ − η)², for the working
        weights w. `last` is the predictor's previous fit. The limits keep Fisher scoring from
        diverging, and the length tells when it has converged. The mean's η̂ includes any offset and
        latent AR(1) states. In a hazard model, the baseline hazard takes its step too.
        """
        problem = self.problem
        fit = self.fits[name]
        if not len(fit.weights):
            return self._step_without_rows(fit, last)

        is_mean = name == "mu"
        target = fit.fitted(problem.state_of_row) + problem.added if is_mean else fit.fitted()
        step = target - self.at.linear[name]
        squared_length = float(fit.weights @ step**2)

        # A Gaussian mean's step is exact, so it needs no damping. The bound suits a log or logit
        # scale, so it is not put on a mean in the units of y (that of a family with a noise scale).
        if not (is_mean and problem.family.conjugate):
            self._damp_oscillation(name, step, fit.weights)
        if not (is_mean and problem.family.scale):
            step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        share = 1.0 if is_mean and self.constants_beside_states else self.damping[name]
        self.at = self.at.moved(name, self.at.linear[name] + share * step)
        if fit.predictor.follow_up is not None:
            squared_length += self._step_in_time(fit)
        return squared_length

    def _step_in_time(self, fit: Working) -> float:
        """Take one damped IRLS step for a hazard model's log baseline hazard, towards the new fit.

        The baseline, with any effect that changes with time, has a value in each cell of time.
        Returns the full step's squared length, by which convergence is judged. A cell weighs in
        that as its expected number of events does.
        """
        follow_up = fit.predictor.follow_up
        assert follow_up is not None
        current = self.at.linear["time"]
        step = follow_up.log_hazard(fit.theta) - current
        expected = np.exp(current) * follow_up.at_risk(self.at["mu"])
        moved = current + self.damping["mu"] * np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        without_offset = self.at.linear["mu"] - self.problem.added
        self.at = self.problem.at({"mu": without_offset, "time": moved})
        return float(expected @ step**2)

    def _step_without_rows(self, fit: Working, last: Working | None) -> float:
        """Accept the mean's new fit in full, where sufficient statistics stand in for the rows.

        Returns the step's squared length ‖R(θ − θ_last)‖², where RᵀR is the information about the
        coefficients θ. The first step has no `last` fit, and counts as infinitely long. Fisher
        scoring stops when this length is small.
        """
        if self.problem.parts is None:
            self.at = self.at.moved("mu", fit.fitted())
        if last is None:
            return np.inf
        change = fit.conditional.eliminated.dense.root @ (fit.theta - last.theta)
        return float(change @ change)

    def _damp_oscillation(self, name: str, step: Array, weights: Array) -> None:
        """Remember a predictor's step, and shorten its steps from now on if it reverses the last.

        Fisher scoring overshoots where a row's curvature is over twice its information.
        """
        if name in self.last_steps:
            previous = self.last_steps[name]
            if weights @ (step * previous) < -_REVERSAL * weights @ previous**2:
                self.damping[name] *= _DAMPING_FACTOR
        self.last_steps[name] = step

    def _observer(self, name: str) -> Observer:
        """Supply one parameter's working response and weights, for its next step of Fisher scoring.

        They are formed about the current fit, from whatever is at hand: sufficient statistics,
        partitions of the data, or rows in memory. A parameter other than the mean, such as σ, uses
        the mean's leverages to allow for the noise that the mean has absorbed, as REML does.
        """
        problem = self.problem
        last = self.fits.get(name)
        if problem.sufficient is not None:
            return Observer.of_statistics(problem)
        if problem.parts is not None:
            return Observer.of_parts(problem, last)
        if problem.levels is not None:
            return Observer.of_levels(problem, last)
        if name == "mu":
            return Observer.of_mean(problem, self.at, last, self.robustly or self.stays_robust)

        # Only the mean has constants among its hyperparameters, so these rows are fixed.
        leverage = self.fits["mu"].leverage(problem.state_of_row)
        rows = rows_of_other(self._with_innovations(), name, self.at, leverage)
        predictor = problem.predictors[name]
        return Observer.of_rows(problem, predictor, lambda: rows, self.at, [], last)

    def _log_tau(self, name: str) -> float:
        """The log τ at which a predictor's penalties start, where τ is a coefficient's prior sd.

        For the mean of a family with a noise scale, such as the Gaussian, τ is the noise sd of a
        typical row. Any other predictor is on a unitless scale, such as the log or logit, and has
        τ = 1.
        """
        problem = self.problem
        if name != "mu" or not problem.family.scale:
            return 0.0
        noise = problem.family.typical_noise(np.exp(np.mean(self.at.linear["sigma"])))
        return float(np.log(noise) - np.log(problem.typical_weight) / 2)

    def _defaults(self, name: str) -> dict[str, float]:
        """The starting log sd of a predictor's latent AR(1) states, by name, if it has any.

        The search for the mode begins there unless an earlier fit has a value. The sd is a row's
        own standard error, 1/√information. Rows that say little would make that vast, so it is kept
        below the starting prior sd τ of the smooths.
        """
        if name != "mu" or self.problem.state_of_row is None:
            return {}
        information = np.mean(self.problem.family.information("mu", self.at))
        log_standard_error = -np.log(information) / 2
        return {"state": min(log_standard_error, self._log_tau(name) - 0.5)}

    def _with_innovations(self) -> Problem:
        """The problem with its AR(1) errors whitened, so that σ can be fitted to independent rows.

        The response becomes μ + sd × e, where e holds the standardized innovations of (y − μ)/sd at
        the current ρ. A problem without serial errors is returned unchanged.
        """
        problem = self.problem
        if problem.series is None or problem.series.latent:
            return problem
        fit = self.fits["mu"]
        logit_rho = fit.mode.point[fit.hyper.place["rho"].start]
        mean = self.at["mu"]
        sd = problem.family.sd(self.at)
        standardized = (problem.y - mean) / sd
        innovations = problem.series.whitened(standardized[:, None], logit_rho)
        return replace(problem, y=mean + sd * innovations[:, 0])


def _anchored(observe: Callable[[], Observations], logit_rho: float) -> Observations:
    """Observations with AR(1) errors, marked as having weights that were fitted at this logit ρ.

    At any other ρ, the weights are then rescaled so that the innovations keep their sd, σ√(1 − ρ²).
    The data pin that down, so ρ could hardly move if a fitted noise curve σ(x) were held fixed.
    """
    rows, log_constant = observe()
    assert isinstance(rows, Errors)
    return Observations(replace(rows, anchor=logit_rho), log_constant)


def _at_tangent(
    model: GaussianModel, predictor: Predictor, point: Array, last: Working | None
) -> GaussianModel:
    """Linearize a model whose coefficients pass through a shape constraint.

    A constraint such as monotonicity is nonlinear, and the marginal likelihood has a closed form
    only for a linear model. The tangent is taken at the coefficients' mode given the
    hyperparameters `point`. The search for that mode starts from the `last` fit, or else from the
    fit without the constraint.
    """
    unshaped = model.given(point)
    dense = unshaped.eliminated.dense
    start = last.latent if last else unshaped.solution.coefficients
    latent = shaped_mode(start, predictor, dense, unshaped.solution.lam)
    return replace(model, tangent=Tangent.at(latent, predictor, dense))


def _shaped_coefficients(conditional: Conditional, predictor: Predictor, start: Array) -> Array:
    """The mode of a shape-constrained predictor's latent coefficients, given the hyperparameters.

    They are the unconstrained coefficients from which a curve of the required shape, such as a
    monotone one, is built. The `conditional` holds the mode of the linearized model only. Newton's
    method from `start` finds that of the constrained model itself.
    """
    latent = shaped_mode(start, predictor, conditional.eliminated.dense, conditional.solution.lam)
    return with_slopes_restored(latent, predictor.penalty, conditional.regression)

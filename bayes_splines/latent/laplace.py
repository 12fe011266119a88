"""Laplace's approximation to a whole posterior, and to its evidence.

It tells the samplers where the posterior is and how it is curved, and it gives the automatic
choices their scores. For a Gaussian response with constant noise, one search for the mode is all
that it takes. Otherwise two things alternate until neither moves: each predictor's working rows are
formed about the current fit, and its hyperparameters climb the marginal likelihood of those.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from bayes_splines.latent.approximation import Approximation, starting_point
from bayes_splines.latent.marginal import GaussianModel, Observations
from bayes_splines.latent.mode import Mode, best_start, find_mode
from bayes_splines.latent.observations import observations_at_sigma
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.rounds import Rounds
from bayes_splines.latent.working import (
    Working,
)
from bayes_splines.priors import series as ar
from bayes_splines.priors.penalties import Penalty

# If the rounds find no mode, they start again and take only this share of each step.
_CAUTIOUS = 0.3


def approximate(problem: Problem, start: Approximation | None = None) -> Approximation:
    """Laplace's approximation to a problem's posterior, computed once and kept on the problem.

    `start` is the approximation of a similar model on the same rows, whose mode shortens the
    search. The result gives the model search its log evidence, and the samplers their start and
    scale.
    """
    if "approximation" not in problem.known:
        with np.errstate(over="ignore", under="ignore"):
            if problem.conjugate and problem.sufficient is not None:
                approximation = _with_sigma_integrated(problem, start)
            else:
                approximation = _by_fisher_scoring(problem, start)
        problem.known["approximation"] = approximation
    return problem.known["approximation"]


def _by_fisher_scoring(problem: Problem, start: Approximation | None) -> Approximation:
    """Laplace's approximation by rounds of Fisher scoring, with damped steps if full ones diverge.

    This serves models whose coefficients and σ do not integrate out exactly, such as those of
    counts. Without a `start`, a simpler model is fitted first to provide one.
    """
    if start is None:
        simpler = _simplified(problem)
        if simpler is not None:
            start = approximate(simpler)
    approximations = []
    for each in _starts(problem, start):
        approximation = Rounds(problem, each).until_settled()
        if approximation.ran_away:
            approximation = Rounds(problem, each, _CAUTIOUS).until_settled()
        approximations.append(approximation)
    return max(approximations, key=lambda approximation: approximation.log_evidence)


def _starts(problem: Problem, start: Approximation | None) -> list[Approximation | None]:
    """List the starts that Fisher scoring should try, given the fit of a similar model.

    Beside latent states, constants such as a skew are held where they start. A fit without the
    states may owe its skew to them, so a normal's shape is tried as well.
    """
    shapes = problem.held_beside_states
    if start is None or not shapes or start.fits["mu"].hyper.serial:
        return [start]
    normal = start.at
    for parameter in shapes:
        normal = normal.moved(parameter.name, parameter.link.forward(np.float64(parameter.start)))
    return [start, replace(start, at=normal)]


def with_every_parameter(problem: Problem) -> Approximation:
    """Laplace's approximation as samplers need it, with no σ integrated out.

    A conjugate Gaussian model's approximation has no coordinate for σ, so log σ is appended to its
    hyperparameters. Any other model's approximation is returned unchanged.
    """
    approximation = approximate(problem)
    mean = approximation.fits["mu"]
    if mean.conditional.model.known_scale:
        return approximation
    if "with sigma" not in problem.known:
        mode = _mode_with_sigma(problem, mean.mode, approximation.typical("sigma"))
        fits = {"mu": replace(mean, mode=mode)}
        problem.known["with sigma"] = Approximation(approximation.at, fits)
    return problem.known["with sigma"]


def _mode_with_sigma(problem: Problem, mode: Mode, log_sigma: float) -> Mode:
    """Append log σ to a mode of the hyperparameters that was found with σ integrated out.

    Samplers draw σ too, so they need its mode and curvature. For a term's prior sd τ, the old
    coordinates have log(τ/σ) where the new have log τ. Let s be the sd of the innovations, which is
    σ√(1 − ρ²) under ar() and otherwise σ. Given the old coordinates, log s is nearly normal with
    the variance 1/(2 dof). So for the old curvature H, the new one is

        Jᵀ diag(H, 2 dof) J        J = ∂(old coordinates, log s)/∂(new coordinates)
    """
    hyper = problem.hyperparameters("mu")
    taus = hyper.place["tau"]
    rho = hyper.place["rho"]
    point = np.append(mode.point, log_sigma)
    point[taus] += log_sigma

    _, inflation_derivative = ar.log_inflation(point[rho])
    jacobian = np.eye(len(point))
    jacobian[taus, -1] = -1
    jacobian[-1, rho] = -inflation_derivative
    curvature = scipy.linalg.block_diag(mode.curvature, 2 * mode.conditional.solution.dof)

    model = GaussianModel(hyper, partial(observations_at_sigma, problem), known_scale=True)
    return Mode(model.given(point), jacobian.T @ curvature @ jacobian)


def _with_sigma_integrated(problem: Problem, start: Approximation | None) -> Approximation:
    """Laplace's approximation for a conjugate Gaussian model, from its sufficient statistics.

    The coefficients and σ integrate out exactly, so one search for the mode of the other
    hyperparameters is enough. The fit then has σ² = (penalized sum of squares)/dof.
    """
    assert problem.sufficient is not None
    hyper = replace(problem.hyperparameters("mu"), constants={})
    # Rows with the weights w add the constant ½ Σ log w to the log likelihood.
    observations = Observations(problem.sufficient, problem.log_weight / 2)
    model = GaussianModel(hyper, lambda: observations)

    # Each term's prior sd τ starts from its value in `start`, the fit of a similar model. Failing
    # that, it starts at a typical row's noise sd, whose log in units of σ is `log_unit`.
    similar = start.fits["mu"] if start else None
    point, _ = starting_point(hyper, similar, defaults={}, log_tau=hyper.log_unit)
    mode = find_mode(model, best_start(model, point))

    fit = Working(problem.mean, mode, mode.conditional.coefficients)
    solution = mode.conditional.solution
    log_sigma = np.log(solution.penalized_rss / solution.dof) / 2
    at = problem.at({"mu": fit.fitted(), "sigma": log_sigma})
    return Approximation(at, {"mu": fit})


def _simplified(problem: Problem) -> Problem | None:
    """A simpler problem whose fit is a safe start for this one, or None if it needs no start.

    Fisher scoring from a rough guess can confuse the curve with the structure of the noise. So a
    problem with AR(1) noise loses it. Otherwise, each parameter beside the mean that has terms,
    such as a noise curve, is cut down to an intercept.
    """
    if problem.sufficient is not None:
        return None
    if problem.series is not None:
        return replace(problem, series=None, state_of_row=None)
    if not problem.varying:
        return None
    predictors = dict(problem.predictors)
    for name in problem.varying:
        intercept = np.ones((len(problem.y), 1))
        predictors[name] = replace(
            predictors[name], matrix=intercept, penalty=Penalty.none(1), groups=None, members=None
        )
    return replace(problem, predictors=predictors)

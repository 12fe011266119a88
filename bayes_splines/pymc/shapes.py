"""The parts of a PyMC model that are not linear in their parameters: shape= and breaks()."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_splines.latent.changepoints import POINTS_PER_SEGMENT
from bayes_splines.latent.problem import Predictor
from bayes_splines.latent.working import Working
from bayes_splines.priors.shapes import BrokenStick, Library
from bayes_splines.pymc.built import Built
from bayes_splines.pymc.variables import Tensor, free
from bayes_splines.support.arrays import Array

# A relative ridge, which keeps the Gram matrix of two hinges at one position invertible.
_RIDGE = 1e-14
# The prior sd of a change of slope under a log or logit link, in standard errors. It is wide, but
# keeps the posterior proper where the counts separate.
_PRIOR_STANDARD_ERRORS = 30


def shaped_coefficients(built: Built, predictor: Predictor, latent: Tensor) -> Tensor:
    """Map latent coefficients to those of shaped splines: θ = S⁻¹ softplus(S latent).

    S gives the slopes of a spline's control polygon. For a convex spline it gives their changes,
    for which `CurvatureRectifier` has the formula. Other terms' coefficients pass unchanged.
    """
    library = Library(pt.softplus, pt.concatenate, built.numbers)
    theta = latent
    for curve in predictor.rectifiers:
        shaped = curve.apply(latent[curve.columns], library)
        theta = theta[curve.columns].set(shaped)
        built.form += [curve.columns.start, curve.columns.stop, curve.form]
    return theta


def hinges(built: Built, working: Working, X: Tensor) -> tuple[Tensor, Tensor]:
    """Declare a broken stick, Σₖ slope_changeₖ (x − changepointₖ)₊, with Jeffreys' prior.

    The changes of slope are sampled as whitened departures from their least-squares values at the
    current positions, so the positions can jump between modes while all else stays where it is.

    Returns what the hinges take from the coefficients of X, and what they add to the predictor.
    """
    predictor = working.predictor
    stick = predictor.stick
    assert stick is not None
    statistics, response = working.hinges()
    changepoint = _changepoints(built, stick, statistics.x)
    x = built.data("x", stick.lower + stick.width * stick.x)
    columns = pt.maximum(x[:, None] - changepoint, 0)

    # Regress the hinge columns on X. Only the residual H tells of the changes of slope.
    projector = np.zeros(predictor.matrix.shape[::-1])
    inverse_gram = statistics.to_coefficients @ statistics.to_coefficients.T
    projector[predictor.plain] = (
        inverse_gram @ predictor.matrix[:, predictor.plain].T * working.weights
    )
    overlap = built.numbers(projector[~predictor.penalty.penalized]) @ columns
    residual = columns - X @ overlap

    # With RᵀR = HᵀWH, Jeffreys' prior is proportional to |R|.
    weighted = residual.T * built.numbers(working.weights)
    ridge = _RIDGE * working.weights.sum() * stick.width**2 * np.eye(stick.count)
    root = pt.linalg.cholesky(weighted @ residual + ridge).T
    pm.Potential("jeffreys", pt.log(pt.diagonal(root)).sum())

    # The least-squares changes of slope are R⁻¹ scores, for scores = R⁻ᵀHᵀWy.
    whitening = pt.linalg.solve_triangular(root, np.eye(stick.count), lower=False)
    scores = whitening.T @ weighted @ built.numbers(response)
    prior = None
    if not built.problem.family.scale:
        prior = (scores / _PRIOR_STANDARD_ERRORS, root / _PRIOR_STANDARD_ERRORS)
    slope_change = free("slope_change", prior, whitening @ scores, whitening)
    built.start_at("slope_change", "whitened", np.zeros(stick.count))
    return overlap @ slope_change, columns @ slope_change


def _changepoints(built: Built, stick: BrokenStick, points: Array) -> Tensor:
    """Declare ordered changepoints, uniform over the range of x but for too short segments.

    `points` are the values of x, scaled to run from 0 to 1.
    """
    positions = pt.cumsum(pm.Dirichlet("gaps", np.ones(stick.count + 1)))[:-1]
    changepoint = pm.Deterministic("changepoint", stick.lower + stick.width * positions)
    points_before = (built.numbers(points)[:, None] < positions).sum(axis=0)
    segment_sizes = pt.diff(pt.concatenate([[0], points_before, [len(points)]]))
    pm.Potential("segments", pt.switch((segment_sizes >= POINTS_PER_SEGMENT).all(), 0.0, -np.inf))
    return changepoint

"""Smoothing bias, estimated by smoothing the residuals again: Tukey's twicing.

With V = (CᵀWC + Λ)⁻¹, the fit θ̂ falls short of the truth θ by VΛθ on average. Twicing puts θ̂ in
place of θ, and VΛθ̂ is also the fit to the residuals.
"""

from dataclasses import replace

import numpy as np

from bayes_splines.engines.gaussian.penalized import Solution
from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.engines.pilot import run_pilot
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design


def debiased(posterior: Posterior, reduced: Reduced | None) -> Posterior:
    """The draws, all moved by the one vector that the splines' penalties took from their mean."""
    regression, variables = posterior.regression, dict(posterior.draws.variables)
    smooths = regression.design.smooths + regression.noise.smooths
    if all(smooth.direction or smooth.basis.penalty is None for smooth in smooths):
        return posterior
    pilot = run_pilot(
        regression.problem(posterior.training.table)
        if reduced is None
        else regression.reduced_problem(reduced)
    )
    variables["coef"] = variables["coef"] + _shortfall(regression.design, pilot.mean.solution)
    if pilot.noise is not None and regression.noise.terms:
        shortfall = _shortfall(regression.noise, pilot.noise.solution)
        variables["noise_coef"] = variables["noise_coef"] + shortfall
    return replace(posterior, draws=replace(posterior.draws, variables=variables))


def _shortfall(design: Design, solution: Solution) -> Array:
    """VΛθ̂. Random intercepts are meant to shrink, and a monotone spline has to keep its shape."""
    unconstrained, monotone = np.zeros((2, design.width), dtype=bool)
    for smooth in design.smooths:
        (monotone if smooth.direction else unconstrained)[design.place(smooth)] = True
    pull = np.where(unconstrained, solution.penalty * solution.coefficients, 0)
    return np.where(monotone, 0, solution.root @ (solution.root.T @ pull))

"""Smoothing bias, estimated by smoothing the residuals again: Tukey's twicing.

With V = (CᵀWC + Λ)⁻¹, the fit θ̂ falls short of the truth θ by VΛθ on average. Twicing puts θ̂ in
place of θ, and VΛθ̂ is also the fit to the residuals.
"""

from dataclasses import replace

import numpy as np

from bayes_splines.engines.draws import Draws
from bayes_splines.engines.pilot import run_pilot
from bayes_splines.inputs.table import Table
from bayes_splines.model.regression import Regression
from bayes_splines.model.statistics import Statistics
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design


def debiased(regression: Regression, rows: Table | Statistics, draws: Draws) -> Draws:
    """The draws, all moved by the one vector that the splines' penalties took from their mean."""
    if not any(_columns(design)[0].any() for _, design in regression.modelled):
        return draws
    fits, variables = run_pilot(regression.problem(rows)).fits, dict(draws.variables)
    for parameter, design in regression.modelled:
        solution, (shrunk, monotone) = fits[parameter.name].solution, _columns(design)
        groups = fits[parameter.name].predictor.groups
        shrunk, monotone = (groups.others(each) if groups else each for each in (shrunk, monotone))
        pull = np.where(shrunk, solution.precision * solution.coefficients, 0)
        shortfall = np.where(monotone, 0, solution.root @ (solution.root.T @ pull))
        shortfall = groups.joined(shortfall, np.zeros(groups.count)) if groups else shortfall
        variables[parameter.coef] = variables[parameter.coef] + shortfall
    return replace(draws, variables=variables)


def _columns(design: Design) -> tuple[Array, Array]:
    """Those to correct, and those that must keep a shape. Random intercepts are meant to shrink."""
    splines, monotone = np.zeros((2, design.width), dtype=bool)
    for term in design.smooths:
        (monotone if term.rectifiers(0, 1) else splines)[design.place(term)] = True
    return splines & design.penalty.penalized, monotone

"""Independent draws from a Gaussian model that has at most one λ, or one broken stick."""

import numpy as np

from bayes_splines.engines.draws import Draws, Settings
from bayes_splines.engines.gaussian.changepoints import Hinges, draw_exactly
from bayes_splines.engines.gaussian.groups import Grouped
from bayes_splines.engines.gaussian.quadrature import ExactPosterior
from bayes_splines.engines.gaussian.spectrum import Spectrum
from bayes_splines.engines.problem import Problem
from bayes_splines.support import limits


def obstacle(problem: Problem) -> str | None:
    mean, *others = problem.predictors.values()
    obstacles = {
        f"the {problem.family.name} family": not problem.family.conjugate,
        "sigma=": not all(each.constant for each in others),
        "more than one smooth": len(mean.penalty) + bool(mean.stick) > 1,
        "shape=": mean.rectifiers,
        "a prior on tau, sigma or coefficients": not problem.conjugate,
        "over 4,000 groups": mean.groups
        and mean.groups.count + mean.matrix.shape[1] > limits.COEFFICIENTS,
    }
    return next((name for name, present in obstacles.items() if present), None)


def slow(problem: Problem) -> bool:
    """Each group would need a column, and the cost grows as the cube of the columns."""
    return problem.mean.groups is not None and problem.mean.groups.count > 300


def sample(problem: Problem, settings: Settings) -> Draws:
    mean, stick, rng = problem.mean, problem.mean.stick, np.random.default_rng(settings.seed)
    count = settings.chains * settings.draws
    if stick is not None:
        weights = np.broadcast_to(problem.weight, len(problem.y))
        hinges = Hinges.of(stick.x, mean.matrix, problem.y, weights)
        positions, changes, theta, sigma = draw_exactly(
            hinges, stick.count, len(problem.y), count, rng
        )
        breaks = {
            "changepoint": stick.lower + stick.width * positions,
            "slope_change": changes / stick.width,
        }
        return Draws.in_chains({"coef": theta, "sigma": sigma} | breaks, settings)

    reduced, weights = problem.reduced, mean.penalty.weights.sum(axis=0)
    if isinstance(reduced, Grouped):
        weights = reduced.groups.joined(weights, np.ones(reduced.groups.count))
        reduced = reduced.dense()
    assert reduced is not None
    spectrum = Spectrum.of(reduced, weights)
    exact = ExactPosterior.of(spectrum, mean.tau_prior, problem.typical_weight)
    lam, sigma, theta = exact.draw(count, rng)
    variables = {"coef": theta, "sigma": sigma}
    if mean.penalty:
        edf = spectrum.edf(lam) - spectrum.free + mean.penalty.free[0]
        per_smooth = {"lam": lam, "tau": sigma / np.sqrt(lam), "edf": edf}
        variables |= {name: values[:, None] for name, values in per_smooth.items()}
    return Draws.in_chains(variables, settings, quadrature=exact)

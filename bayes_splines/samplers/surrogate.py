"""Sampling with many rows, by a quadratic surrogate likelihood and a Metropolis correction.

A row whose predictor the data pin down closely has a log likelihood that is nearly quadratic. The
chains move on the sum of those quadratics, and on the few other rows as they are. One pass then
gives each draw's true likelihood, and Metropolis tests between the draws make them the posterior's.
"""

import itertools
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import scipy

from bayes_splines.latent.laplace import Approximation, with_every_parameter
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.working import information_slope
from bayes_splines.samplers.draws import Draws, Settings, independence_chains
from bayes_splines.samplers.hmc.density import Density
from bayes_splines.samplers.hmc.likelihood import Likelihood, LogLikelihood
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.samplers.hmc.sampling import ROUNDING, Run
from bayes_splines.samplers.quadratic import Quadratic, expansion
from bayes_splines.support.arrays import Array

# With fewer rows, the true likelihood is about as cheap as the surrogate.
FROM_ROWS = 2_000
# At most this many rows keep their exact likelihood, since every step of the chains reads them.
_EXACT_ROWS = 1_000
# A row keeps it if the cubic term of its log likelihood, at one posterior sd, is larger than this.
_LARGEST_CUBIC = 0.002
# From this many rows, the surrogate's error is first measured on a few trial draws.
_TRIAL_FROM_ROWS = 500_000
_TRIAL_DRAWS = 64
# In log density. An error whose sd is this small changes no digit that is printed.
_NEGLIGIBLE = 0.01
# So many sets of proposals still cost less than HMC on the true likelihood would.
_MOST_ROUNDS = 3
# The true likelihood is computed for this many draws at a time, to bound memory.
_DRAWS_AT_ONCE = 512
# The rounding error of single precision is measured on this many draws.
_PRECISION_DRAWS = 8


class _Summary(NamedTuple):
    """Some rows' Taylor expansion, the rows that it describes worst, and their cubic terms."""

    quadratic: Quadratic
    worst_rows: Problem
    cubic_terms: Array


def obstacle(problem: Problem) -> str | None:
    """Name the first feature of a model that rules out a quadratic surrogate, or return None.

    The surrogate is a Taylor expansion of the log likelihood, on which HMC runs when rows are many.
    """
    many_groups = any(
        predictor.groups or scipy.sparse.issparse(predictor.matrix)
        for predictor in problem.predictors.values()
    )
    obstacles = {
        "sufficient statistics": problem.reduced is not None,
        "breaks()": problem.mean.stick,
        "ar()": problem.series,
        "a categorical response": problem.levels,
        "many groups": many_groups,
    }
    return next((name for name, present in obstacles.items() if present), None)


def slow(problem: Problem) -> bool:
    """Test whether the rows are too few for a surrogate likelihood to save any time."""
    return problem.count < FROM_ROWS


def sample(problem: Problem, settings: Settings) -> Draws:
    """Sample by HMC under a cheap surrogate likelihood, and then correct to the true posterior.

    The draws become the proposals of independence Metropolis chains, whose weights are the true
    likelihood over the surrogate. That takes one more pass over the rows. If rejections leave too
    small an effective sample size, more proposals are drawn and the chains are thinned.
    """
    approximation = with_every_parameter(problem)
    quadratic, exact_rows = _surrogate(problem, approximation)
    run = Run(Density(problem, approximation), exact_rows, settings, quadratic.added_to)
    draws = run.checked()

    surrogate = quadratic.added_to(Likelihood(exact_rows, draws.count))

    def log_weights(theta: Named) -> Array:
        """Compute each draw's log importance weight: its true log likelihood less the surrogate."""
        by_part = problem.each_part(partial(_log_likelihood, theta=theta, rows=problem.count))
        return np.sum(by_part, axis=0) - _values(surrogate, theta)

    # The surrogate's error falls as the rows grow, until the pass would correct nothing.
    theta = _coefficients(problem, draws)
    if problem.count >= _TRIAL_FROM_ROWS:
        error = log_weights(_thinned(theta, _TRIAL_DRAWS)).std()
        if error < _NEGLIGIBLE:
            return draws

    proposals = draws
    weights = log_weights(theta).reshape(settings.chains, -1)
    for rounds in itertools.count(1):
        longer = replace(settings, draws=rounds * settings.draws)
        order, _ = independence_chains(weights.ravel(), longer, run.rng, shuffled=True)
        corrected = proposals.reordered(problem, order[:, ::rounds])
        if rounds == _MOST_ROUNDS or not (settings.thorough and _is_a_little_short(corrected)):
            break
        further = run.continued()
        proposals = proposals.followed_by(further)
        further_weights = log_weights(_coefficients(problem, further))
        weights = np.hstack([weights, further_weights.reshape(settings.chains, -1)])
    return corrected


def _coefficients(problem: Problem, draws: Draws) -> dict[str, Array]:
    """The draws of each parameter's coefficients, at which the likelihoods are compared."""
    predictors = problem.predictors.items()
    return {name: draws.coefficients(predictor.parameter) for name, predictor in predictors}


def _is_a_little_short(draws: Draws) -> bool:
    """Test whether the ESS is too small, but near enough for more proposals to make it up."""
    assert draws.health is not None
    return draws.wanted_ess / _MOST_ROUNDS < draws.health.ess < draws.wanted_ess


def _surrogate(problem: Problem, approximation: Approximation) -> tuple[Quadratic, Problem]:
    """Split a log likelihood into a Taylor expansion about the mode, and a few rows kept exact.

    The exact rows are those furthest from quadratic, and the expansion covers all the others. HMC
    on their sum is cheap, since it reads only those few rows at each step.
    """
    centre = {name: approximation.coefficients(name) for name in problem.predictors}
    root = approximation.fits["mu"].solution.root
    summaries = problem.each_part(partial(_summarize, centre=centre, root=root))
    of_all_rows = reduce(Quadratic.plus, (summary.quadratic for summary in summaries))

    cubic_terms = np.concatenate([summary.cubic_terms for summary in summaries])
    worst_rows = Problem.joined([summary.worst_rows for summary in summaries])
    exact_rows = worst_rows.take(np.argsort(-cubic_terms)[:_EXACT_ROWS])
    quadratic = of_all_rows
    if len(exact_rows.y):
        quadratic = of_all_rows.plus(expansion(exact_rows, centre), sign=-1)

    # How the log of the mean's information changes with each other parameter, averaged over rows.
    # With it the expansion can, for one, widen the mean's posterior where σ is larger.
    gradients = [
        information_slope(problem, name, approximation.at) @ predictor.matrix / len(problem.y)
        for name, predictor in list(problem.predictors.items())[1:]
    ]
    if gradients:
        quadratic = replace(quadratic, information_gradient=np.concatenate(gradients))
    # `extra_rss`, a tiny sum of squares that keeps σ off zero, is left to the true likelihood.
    return quadratic, replace(exact_rows, extra_rss=0.0)


def _summarize(part: Problem, centre: dict[str, Array], root: Array) -> _Summary:
    """Expand some rows' log likelihood about `centre`, and find the rows furthest from quadratic.

    The expansion will stand in for the rows in HMC, but for those that it describes worst. `root`
    times its transpose is the posterior covariance of the mean's coefficients. A row whose linear
    predictor has the posterior sd s has the cubic term |ℓ‴| s³/6, where ℓ‴s² is estimated by a
    second difference of its score.
    """
    at = part.at_coefficients(centre)
    spread = part.mean.matrix @ root
    follow_up = part.mean.follow_up
    # In a survival model, the terms that change with time add their value at each row's exit.
    if follow_up is not None:
        spread += follow_up.log_hazard(root.T)[follow_up.exit.node]
    sd = np.sqrt((spread**2).sum(axis=1))
    below, middle, above = (
        part.family.scores(part.y, at.moved("mu", at.linear["mu"] + step * sd))["mu"]
        for step in (-1, 0, 1)
    )
    cubic_terms = np.abs(above - 2 * middle + below) * sd / 6
    count = min((cubic_terms > _LARGEST_CUBIC).sum(), _EXACT_ROWS)
    worst = np.argsort(-cubic_terms)[:count]
    return _Summary(expansion(part, centre), part.take(worst), cubic_terms[worst])


@np.errstate(all="ignore")
def _log_likelihood(part: Problem, theta: Named, rows: int) -> Array:
    """Compute the true log likelihood of one part of the data, at each draw of the coefficients.

    It corrects draws that were made under a surrogate likelihood. `rows` counts the rows in all the
    parts. Single precision, which is far faster, is used if a trial shows that its rounding error
    is within this part's share of the tolerance.
    """
    count = len(theta["mu"])
    batch_size = min(count, _DRAWS_AT_ONCE)
    # `extra_rss` is a tiny sum of squares that keeps σ off zero. Each part takes its share of it.
    part = replace(part, extra_rss=part.extra_rss * len(part.y) / rows)
    likelihood = Likelihood(part, batch_size)
    # For a few draws, the trial would cost more than it saves.
    if count > 2 * _TRIAL_DRAWS:
        single = Likelihood(part, batch_size, np.float32)
        trial = _thinned(theta, _PRECISION_DRAWS)
        error = _values(single, trial) - _values(likelihood, trial)
        # The parts' errors are independent, so their variances add.
        if error.std() < ROUNDING * np.sqrt(len(part.y) / rows):
            likelihood = single

    values = []
    for start in range(0, count, _DRAWS_AT_ONCE):
        batch = {name: draws[start : start + _DRAWS_AT_ONCE] for name, draws in theta.items()}
        values.append(_values(likelihood, batch))
    return np.concatenate(values)


def _values(likelihood: LogLikelihood, theta: Named) -> Array:
    """Evaluate a log likelihood at each draw of the coefficients, without its gradient."""
    values, _ = likelihood(theta, True, False)
    return values


def _thinned(theta: Named, count: int) -> dict[str, Array]:
    """Keep about `count` evenly spaced draws of each parameter's coefficients, for a trial."""
    return {name: draws[:: max(len(draws) // count, 1)] for name, draws in theta.items()}

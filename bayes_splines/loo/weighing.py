"""Leave-one-out for any family: weigh a few draws first, and all of them where that fails."""

import numpy as np

from bayes_splines.loo.importance import FEWEST_FOR_A_TAIL, by_importance
from bayes_splines.loo.integration import integrate_effects
from bayes_splines.loo.scores import Attempt, Scores, Validation, good_k
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array

# Among many rows each moves the posterior little, so fewer draws weigh it as well. The first pass
# takes this many over the number of rows.
_ROWS_TIMES_DRAWS = 2_000_000
# With so few, the Monte Carlo error of the total is about √(edf/250), far below what ranks models.
_FEWEST_DRAWS = 250
_DRAWS_FOR_CHECKS = 1000
# The draws over which effects are integrated in the first pass, and in the second.
_INTEGRATED_FIRST = 500
_INTEGRATED_AGAIN = 2000


def by_weighing(posterior: Posterior) -> Attempt:
    """Compute leave-one-out scores by importance sampling, and list the rows that need a refit.

    A first pass uses only some of the draws, for speed. Rows whose Pareto k is too high there are
    tried again with all of them.
    """
    few = posterior.thinned(_first_draws(posterior))
    validation, failed = _weighed(few, np.arange(posterior.training.count), _INTEGRATED_FIRST)
    if not len(failed):
        return Attempt(validation, failed)

    # A tail that looks heavy in a part of the draws may yet be light.
    again, still_failed = _weighed(posterior, failed, _INTEGRATED_AGAIN)
    assert validation.pareto_k is not None
    validation.scores.put(failed, again.scores)
    validation.pareto_k[failed] = again.pareto_k
    return Attempt(validation, still_failed)


def rough_scores(posterior: Posterior) -> Scores:
    """Compute quick leave-one-out scores for residual checks, with no Pareto k and no refits.

    Under serial errors each row is predicted from the one before it alone, so that the residuals
    are independent if the model is right.
    """
    few = posterior.thinned(min(_first_draws(posterior), _DRAWS_FOR_CHECKS))
    table = few.own_rows
    if few.noise and not few.noise.latent:
        table = table.knowing("before")
    return by_importance(few, table, smoothed=False).scores


def _first_draws(posterior: Posterior) -> int:
    """Choose how many posterior draws the first pass of importance-sampling leave-one-out uses.

    Among many rows each moves the posterior little, so fewer draws are enough.
    """
    return max(_ROWS_TIMES_DRAWS // posterior.training.count, _FEWEST_DRAWS)


def _weighed(posterior: Posterior, rows: Array, integrated: int) -> tuple[Validation, Array]:
    """Compute some rows' leave-one-out scores by PSIS, and list those whose Pareto k is too high.

    Where a row much moves its own random effect or latent state, that is integrated out, in
    `integrated` of the draws.
    """
    validation = by_importance(posterior, posterior.own_rows.take(rows))
    assert validation.pareto_k is not None
    failed = validation.pareto_k > good_k(posterior.draws.count)
    if posterior.draws.count < FEWEST_FOR_A_TAIL or posterior.regression.family.nominal:
        return validation, rows[failed]

    integral = integrate_effects(posterior.thinned(integrated), rows, failed)
    if integral is None:
        return validation, rows[failed]
    places = np.searchsorted(rows, integral.rows)
    validation.scores.put(places, integral.scores)
    validation.pareto_k[places] = integral.pareto_k
    failed[places] = integral.failed
    return validation.noting(f"{integral.name} integrated out"), rows[failed]

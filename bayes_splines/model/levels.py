"""The problem that a categorical response poses: one design, repeated for each of its contrasts."""

from dataclasses import replace

import numpy as np
import scipy

from bayes_splines.errors import InputError
from bayes_splines.families.categorical import Categorical
from bayes_splines.inputs.table import Table
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.model import linear_priors
from bayes_splines.model.predictors import prior_on_tau, trend_columns
from bayes_splines.model.statistics import dense, reduce_checked
from bayes_splines.priors import Priors
from bayes_splines.support import limits
from bayes_splines.terms.design import Design


def check_design(family: Categorical, design: Design) -> None:
    """Refuse the terms that the levels' predictors cannot all share, and too many coefficients."""
    refused = {
        "ar()": design.time_index,
        "breaks()": design.breaks,
        "offset()": design.offsets,
        "shape=": not design.linear,
        "adaptive=True": any(term.setting("adaptive") is True for term in design.smooths),
    }
    for name, is_present in refused.items():
        if is_present:
            raise InputError(
                f"The categorical family has a predictor for each level, and takes no {name}. "
                "For one level against the rest, use family='binomial'."
            )
    limits.check_coefficients(design.width * len(family.contrasts))


def contrasts_problem(family: Categorical, design: Design, priors: Priors, table: Table) -> Problem:
    """Return a problem in the contrasts' coefficients, end to end, which share each term's τ.

    It has no rows of its own. Its `levels` holds them, with the design matrix of each level.
    """
    count = len(family.contrasts)
    limits.check_matrix_cells(len(table), design.width)
    reduced = dense(reduce_checked(table, design))
    free = ~design.penalty.penalized
    parameter = family.parameters[0]
    assert parameter.spread is not None
    trend = trend_columns(design.places(), design.width)
    prior_root = linear_priors.of_trend(reduced, free, trend, parameter.spread)[:, :-1]

    terms = []
    for start in design.width * np.arange(count):
        places = [slice(0, 1), *(place for _, place in design.places())]
        terms += [slice(start + place.start, start + place.stop) for place in places]
    stacked = Predictor(
        parameter,
        matrix=np.empty((0, count * design.width)),
        penalty=design.penalty.repeated(count),
        tau_prior=prior_on_tau(family, priors)[0],
        relative=False,
        prior_rows=np.pad(scipy.linalg.block_diag(*[prior_root] * count), ((0, 0), (0, 1))),
        terms=tuple(terms),
        log_normalizer=count * linear_priors.log_volume(reduced, free),
    )

    of_one_level = replace(stacked, matrix=design.matrix(table), penalty=design.penalty)
    predictors = {each.name: replace(of_one_level, parameter=each) for each in family.parameters}
    levels = Problem(family, table.y, 1.0, 1.0, predictors)
    rowless = Problem(family, np.empty(0), 1.0, 1.0, {"mu": stacked}, extra_rows=len(table))
    return replace(rowless, levels=levels)

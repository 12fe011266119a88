"""One predictor's Gaussian observations about the current fit, as a function of the constants.

The *constants* are the family's parameters that have no terms, such as σ. The observations come
from sufficient statistics, from a pass over rows that are read in parts, or from rows in memory.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bayes_splines.families.family import Parameters
from bayes_splines.latent.levels import observed_levels
from bayes_splines.latent.marginal import Observations
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.reduction import merge
from bayes_splines.latent.working import (
    Working,
    WorkingRows,
    best_bend,
    observed,
    observed_over_time,
    rows_of_mean,
)
from bayes_splines.support.arrays import Array


class Observer(NamedTuple):
    """One predictor's Gaussian observations, as functions of constants such as log σ.

    Attributes
    ----------
    observe
        Gives the observations from which the marginal likelihood is computed.
    working_rows
        Gives each row's working response and weight. Both are empty if no rows are held.
    bend
        The part of the predictor that a broken stick's hinges fit. It has been subtracted from
        the response in `observe`, but not in `working_rows`.
    """

    observe: Callable[..., Observations]
    working_rows: Callable[..., tuple[Array, Array]]
    bend: Array | float = 0.0

    @classmethod
    def of_statistics(cls, problem: Problem) -> "Observer":
        """Supply the observations of a Gaussian model with constant noise, for any log σ.

        The search for the mode asks for them at each trial σ. Here the stored sufficient statistics
        only need rescaling, so no row is read.
        """
        return cls(partial(observations_at_sigma, problem), _no_rows)

    @classmethod
    def of_parts(cls, problem: Problem, last: Working | None) -> "Observer":
        """Supply the observations for one IRLS step, from data too large to hold in memory.

        One pass forms each partition's working response and weights about the `last` fit, if there
        is one. They are reduced to sufficient statistics, and those are summed.
        """
        theta = last.theta if last else None
        parts = problem.each_part(partial(_observed_part, theta=theta))
        statistics = merge(part.rows for part in parts)
        log_constant = merge(part.log_constant for part in parts)
        whole = Observations(statistics, log_constant)
        return cls(lambda: whole, _no_rows)

    @classmethod
    def of_levels(cls, problem: Problem, last: Working | None) -> "Observer":
        """Supply the observations for one Newton step of a categorical model.

        They are formed about the `last` fit, or else about equal chances for all the levels.
        """
        assert problem.levels is not None
        theta = last.theta if last else np.zeros(problem.mean.matrix.shape[1])
        observations = observed_levels(problem.levels, theta)
        return cls(lambda: observations, _no_rows)

    @classmethod
    def of_mean(
        cls, problem: Problem, at: Parameters, last: Working | None, robustly: bool
    ) -> "Observer":
        """Supply the mean's working response and weights for one IRLS step, from rows in memory.

        They are formed about the current parameters `at`. They depend on the family's constants,
        such as σ, so they are formed once for each value that the search for the mode tries. `last`
        is the mean's previous fit. With `robustly`, a family with heavy tails gives outliers less
        weight.
        """
        names = problem.hyperparameters("mu").constants

        @cache
        def rows_given(*constants: float) -> WorkingRows:
            """The mean's working rows, with the constants moved to these values."""
            linear = {**at.linear, **dict(zip(names, constants, strict=True))}
            return rows_of_mean(problem, replace(at, linear=linear), robustly)

        current = [float(at.linear[name]) for name in names]
        return cls.of_rows(problem, problem.mean, rows_given, at, current, last)

    @classmethod
    def of_rows(
        cls,
        problem: Problem,
        predictor: Predictor,
        rows_given: Callable[..., WorkingRows],
        at: Parameters,
        current: list[float],
        last: Working | None,
    ) -> "Observer":
        """Supply a predictor's Gaussian observations for one IRLS step, as a function of constants.

        `rows_given` maps the family's constants, such as log σ, to the working response and
        weights. The hinges (x − knot)₊ of a piecewise linear term (a broken stick) are not linear
        in their knots. So they are fitted once, at the `current` constants, to what the penalized
        terms of the `last` fit leave. Their fitted values, `bend`, are then held as an offset.
        """
        bend: Array | float = 0.0
        if predictor.stick is not None:
            response, weights, _ = rows_given(*current)
            penalized = last.penalized_part() if last else 0
            bend = best_bend(predictor, response - penalized, weights)

        def observe(*constants: float) -> Observations:
            """The observations at these constants, with the hinges' part subtracted."""
            rows = rows_given(*constants)
            rows = rows._replace(response=rows.response - bend)
            if predictor.follow_up is not None:
                return observed_over_time(problem, at, rows)
            return observed(problem, predictor, rows)

        def working_rows(*constants: float) -> tuple[Array, Array]:
            """Each row's working response and weight at these constants."""
            rows = rows_given(*constants)
            return rows.response, rows.weights

        return cls(observe, working_rows, bend)


def _no_rows(*constants: float) -> tuple[Array, Array]:
    """An empty working response and weights, for a problem whose rows are not in memory.

    Sufficient statistics stand in for the rows there, and callers tell so from the empty arrays.
    """
    return np.empty(0), np.empty(0)


def observations_at_sigma(problem: Problem, log_sigma: float) -> Observations:
    """A Gaussian model's sufficient statistics at a given σ.

    Each weight w becomes the precision w/σ². The log likelihood's constant is then ½ Σ
    log(w/σ²) = ½ Σ log w − n log σ. So σ can vary in the search for the mode, with no pass over the
    data.
    """
    assert problem.sufficient is not None
    rows = problem.sufficient.reweighted(np.exp(-2 * log_sigma))
    return Observations(rows, problem.log_weight / 2 - problem.count * log_sigma)


def rough_parameters(problem: Problem) -> Parameters:
    """A first guess at the family's parameters at each row, from which Fisher scoring starts.

    Each row's mean comes from its own response. Any scale is the weighted root mean square of the
    response about its mean. The other parameters take the family's starting values.
    """
    family = problem.family
    follow_up = problem.mean.follow_up
    if follow_up is not None:
        # One short time at risk says little of a rate, so a hazard model starts constant, at about
        # events/exposure. `nodes` is what time adds to the log hazard in each cell of time: zero.
        nodes = np.zeros(len(follow_up.matrix))
        offset = np.broadcast_to(problem.added, len(problem.y))
        exposure = follow_up.integrated(np.exp(nodes)) @ np.exp(offset)
        rate = family.rough_mean(problem.uncensored.sum(), exposure)
        return problem.at({"mu": np.full(len(problem.y), np.log(rate)), "time": nodes})
    linear = {}
    for parameter in family.parameters:
        linear[parameter.name] = parameter.link.forward(np.float64(parameter.start))
    rough_mean = family.rough_mean(problem.y, np.asarray(problem.size))
    linear["mu"] = family.link.forward(rough_mean) - problem.added
    if family.scale:
        weights = np.broadcast_to(problem.weight, len(problem.y))
        # The product takes the first column of a dense or a sparse matrix. That column is not all
        # ones if the rows are those of a QR reduction.
        intercept = problem.mean.matrix @ np.eye(problem.mean.matrix.shape[1])[0]
        level = (weights * intercept) @ problem.y / (weights @ intercept**2)
        squares = weights @ (problem.y - level * intercept) ** 2 + problem.extra_rss
        linear[family.scale] = np.log(squares / problem.count) / 2
    return problem.at(linear)


def _observed_part(part: Problem, theta: Array | None) -> Observations:
    """One partition's share of an IRLS step, for data that are too large to hold in memory.

    Returns the sufficient statistics of its working response and weights about the coefficients θ,
    which the caller sums over the partitions. Without θ they are about a first guess. The family
    must have no parameter but its mean.
    """
    at = rough_parameters(part) if theta is None else part.at({"mu": part.mean.matrix @ theta})
    return observed(part, part.mean, rows_of_mean(part, at))

"""One parameter's fit to the Gaussian observations that stand in for the likelihood near it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_splines.latent.changepoints import Hinges, survey
from bayes_splines.latent.groups import (
    Grouped,
    GroupedSolution,
    reml_grouped,
    solve_grouped,
)
from bayes_splines.latent.pairs import rough_correlations
from bayes_splines.latent.penalized import LogPrior, Solution, reml, solve
from bayes_splines.latent.problem import Predictor
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.series import Errors, SerialFit, States, most_likely
from bayes_splines.priors.series import Series
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Working:
    """A predictor's fit to the Gaussian observations that approximate the likelihood near it.

    Attributes
    ----------
    response, weights
        Those observations, less any `bend` of a broken stick's hinges, and their precisions.
    reduced, solution
        Their statistics, priors included, and the fit to them. Its λ are 1/τ².
    latent, theta
        The coefficients before and after any rectifier.
    unit
        What the parameter that has the `tau_prior` is multiplied by to give τ.
    grouped
        The fit with the random effects that have no columns. The rest has them integrated out.
    serial
        The fit of any ar(), which the rest is given.
    """

    predictor: Predictor
    reduced: Reduced
    solution: Solution
    latent: Array
    theta: Array
    unit: float
    response: Array = field(default_factory=lambda: np.empty(0))
    weights: Array = field(default_factory=lambda: np.empty(0))
    bend: Array | float = 0.0
    grouped: GroupedSolution | None = None
    serial: SerialFit | None = None

    @property
    def lam(self) -> Array:
        return self.solution.lam

    def edf(self, geometry: Any, lam: Any, gain: Any, numbers: Any = np.asarray) -> Any:
        """`Geometry.edf`, with that of the groups, of which the other columns take a share."""
        edf = geometry.edf(lam, gain) if geometry else 0
        if self.grouped is None:
            return edf
        for position, (sizes, counts, share) in self._group_information.items():
            own = (
                gain
                * numbers(sizes)
                / (gain * numbers(sizes) + lam[..., [position]])
                @ numbers(counts)
            )
            edf = edf + own[..., None] * numbers(share * np.eye(len(self.lam))[position])
        return edf

    @cached_property
    def _group_information(self) -> dict[int, tuple[Array, Array, float]]:
        """For each λ of the groups: amounts of information, their counts, and the share kept."""
        assert self.grouped is not None
        groups, found = self.grouped.statistics.groups, {}
        edf = self.grouped.column_edf[groups.columns].reshape(groups.size, -1).sum(axis=1)
        for position in np.unique(groups.positions):
            own, lam = groups.positions == position, self.lam[position]
            variances = np.linalg.eigvalsh(self.grouped.covariances[:, own][:, :, own]).ravel()
            information = np.maximum(1 / variances - lam, 1e-12 * lam)
            # Coefficients of much the same information are counted together.
            parts = np.array_split(np.sort(information), min(len(information), 50))
            sizes, counts = np.array([(each.mean(), len(each)) for each in parts]).T
            found[position] = sizes, counts, edf[own].sum() / (sizes / (sizes + lam) @ counts)
        return found

    def correlations(self) -> tuple[Array, Array]:
        """A guess at each atanh r, and its sd. The fit itself takes r for zero."""
        groups = self.grouped.statistics.groups if self.grouped else None
        return rough_correlations(self.grouped or self.solution, self.predictor.penalty, groups)

    def penalized_part(self) -> Array:
        return self.predictor.matrix @ (self.theta * ~self.predictor.plain)

    def hinges(self) -> tuple[Hinges, Array]:
        """The working problem for a broken stick's positions, and its response."""
        response = self.response + self.bend - self.penalized_part()
        return _hinges(self.predictor, response, self.weights), response


def rescaled(predictor: Predictor, data: Reduced | Grouped, lam: Array, variance: float) -> Working:
    """The fit at some σ²/τ², as one to observations of unit variance."""
    scaled, grouped = data.reweighted(1 / variance), None
    if isinstance(scaled, Grouped):
        grouped = solve_grouped(scaled, predictor.penalty, lam / variance)
        scaled = scaled.given(grouped.lam)[0]
    solution = solve(scaled, predictor.penalty, lam / variance)
    return Working(
        predictor,
        scaled,
        solution,
        solution.coefficients,
        solution.coefficients,
        1.0,
        grouped=grouped,
    )


def fit_rows(
    predictor: Predictor,
    response: Array,
    weights: Array,
    unit: float,
    last: Working | None,
    series: Series | None = None,
) -> Working:
    data: Reduced | Grouped
    serial, matrix, members = None, predictor.matrix, predictor.members
    if series is not None:
        noise = (
            Errors.of(matrix, response, weights, series)
            if members is None
            else States.of(matrix, response, weights, members.codes, series)
        )
        prior, start = log_lam_prior(predictor, unit), last.serial if last else None
        serial = most_likely(noise, predictor.penalty, prior, known_scale=series.latent, last=start)
        data = serial.reduced
    elif predictor.groups is not None and members is not None:
        data = Grouped.of(matrix, members, response, weights, predictor.groups)
    else:
        data = Reduced.of(predictor.matrix, response, weights)
    return replace(
        fit_statistics(predictor, data, unit, last),
        response=response,
        weights=weights,
        serial=serial,
    )


def fit_statistics(
    predictor: Predictor,
    data: Reduced | Grouped,
    unit: float,
    last: Working | None,
    known_scale: bool = True,
) -> Working:
    """Choose λ and the coefficients. A rectifier is linearized, as in Gauss–Newton."""

    def fit(reduced: Any, start: Array | None) -> Any:
        choose = reml_grouped if isinstance(reduced, Grouped) else reml
        return choose(
            reduced,
            predictor.penalty,
            start,
            known_scale=known_scale,
            log_prior=log_lam_prior(predictor, unit),
            tolerance=0.02,
        )

    # A jump in σ rescales the whole problem, so the last λ would be no guide.
    steady = last is not None and abs(np.log(data.weight / last.reduced.weight)) < 1
    start = last.lam if last is not None and steady else None
    if isinstance(data, Grouped):
        grouped = fit(replace(data, within=data.within.with_rows(predictor.prior_rows)), start)
        reduced, theta = (
            grouped.statistics.given(grouped.lam)[0],
            grouped.others.coefficients,
        )
        return Working(predictor, reduced, grouped.others, theta, theta, unit, grouped=grouped)
    if last is None or not predictor.rectifiers:
        reduced = data.with_rows(predictor.prior_rows)
        solution = fit(reduced, start)
        latent = solution.coefficients
    else:
        latent = last.latent
    for _ in range(5 if predictor.rectifiers else 0):
        jacobian = np.eye(len(latent))
        for each in predictor.rectifiers:
            jacobian[each.columns, each.columns] = each.jacobian(latent[each.columns])
        target = data.projection - data.root @ (predictor.rectified(latent) - jacobian @ latent)
        linear = Reduced.of(data.root @ jacobian, target, np.ones(len(target)))
        reduced = replace(data, triangle=linear.triangle).with_rows(predictor.prior_rows)
        solution = fit(reduced, start)
        start = solution.lam
        trials = latent + (solution.coefficients - latent) / 2.0 ** np.arange(10)[:, None]
        latent = trials[_objective(predictor, data, solution.precision, trials).argmin()]
    theta = predictor.rectified(latent)
    return Working(predictor, reduced, solution, latent, theta, unit)


def log_lam_prior(predictor: Predictor, unit: float) -> LogPrior:
    def log_prior(log_lam: Array) -> Array:
        log_density = predictor.tau_prior.log_density_of_log(-log_lam / 2 - np.log(unit))
        return np.maximum(log_density, -1e100)

    return log_prior


def _objective(predictor: Predictor, data: Reduced, precision: Array, latent: Array) -> Array:
    misfit = data.projection - predictor.rectified(latent) @ data.root.T
    surprise = latent @ predictor.prior_rows[:, :-1].T - predictor.prior_rows[:, -1]
    return (misfit**2).sum(axis=1) + (surprise**2).sum(axis=1) + latent**2 @ precision


def _hinges(predictor: Predictor, response: Array, weights: Array) -> Hinges:
    assert predictor.stick is not None
    return Hinges.of(predictor.stick.x, predictor.matrix[:, predictor.plain], response, weights)


def best_bend(predictor: Predictor, response: Array, weights: Array) -> Array:
    """The best hinges' part of the fit, less what the free columns could have fitted."""
    hinges, stick = _hinges(predictor, response, weights), predictor.stick
    assert stick is not None
    cells = survey(hinges, stick.count, len(response), largest_share=0.3)
    best = cells.centres[[np.argmax(cells.shares / cells.widths**stick.count)]]
    lower, scores, overlap, _ = (each[0] for each in hinges.solve(best))
    changes = np.linalg.solve(lower.T, scores)
    shift = hinges.to_coefficients @ overlap.T @ changes
    free = predictor.matrix[:, predictor.plain]
    return np.maximum(stick.x[:, None] - best, 0) @ changes - free @ shift

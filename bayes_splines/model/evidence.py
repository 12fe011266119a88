"""The currency of every automatic choice: log p(y) of a Gaussian model, or of one that stands in.

For other families the stand-in is the pilot fit's working response, with its weights.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.latent.groups import reml_grouped
from bayes_splines.latent.laplace import run_pilot, working_rows
from bayes_splines.latent.penalized import Solution, deviance, reml
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.quadrature import ExactPosterior
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.spectrum import Spectrum
from bayes_splines.model.regression import Regression
from bayes_splines.model.statistics import pooled, reduce_rows, rounding_rss
from bayes_splines.model.training import Training
from bayes_splines.priors import Priors
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.support.threads import in_parallel
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

# What integrating over one log τ adds to the density at its mode, for a typical sd of 0.5.
WIDTH = float(np.log(0.5 * np.sqrt(2 * np.pi)))


class Quick(NamedTuple):
    theta: Array
    edf: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """A regression on its training rows, with a quick fit from which to judge changes to it."""

    regression: Regression
    training: Training
    # Its log evidence and fit with an ar(), for each table of working rows.
    with_series: dict[Table, Any] = field(default_factory=dict, init=False)

    def changed(self, name: str, changes: dict[Term, Term]) -> "Candidate":
        if not changes:
            return self
        vars(self).pop("problem", None)  # Its matrices are large, and will seldom be wanted again.
        design = self.regression.designs[name].replacing(changes)
        return replace(self, regression=self.regression.with_design(name, design))

    @cached_property
    def problem(self) -> Problem:
        return self.regression.problem(self.training.readable)

    @cached_property
    def working(self) -> dict[str, tuple[Rows, Quick]]:
        """Each parameter's Gaussian observations, and the fit to them."""
        regression, design, rows = self.regression, self.regression.design, self.training.readable
        if regression.reducible:
            choose: Any = reml_grouped if design.groups else reml
            solution = choose(self.problem.reduced, design.ungrouped_penalty, tolerance=1e-3)
            return {"mu": (rows, Quick(solution.coefficients, solution.edf))}
        problem, found = self.problem, {}
        pilot = run_pilot(problem)
        for name, fit in pilot.fits.items():
            if problem.parts is None:
                # Under expected weights no row is weightless, which would pass for a noiseless fit.
                table, eta = self.training.table, pilot.at.linear[name] - fit.bend
                weights = np.maximum(
                    problem.family.information(name, pilot.at), fit.weights.min() + 0 * eta
                )
                if name == "mu" and problem.family.scale:
                    eta = eta + problem.offset
                response = fit.response + regression.designs[name].offset(table)
                working: Rows = table.with_response(
                    eta + (response - eta) * fit.weights / weights, weights
                )
            else:
                whole = replace(problem, parts=None)
                working = rows.derive(partial(_working_table, regression, whole, fit.theta))
            solution = fit.grouped or fit.solution
            found[name] = (
                working,
                Quick(solution.coefficients if fit.grouped else fit.theta, solution.edf),
            )
        return found

    def partial_residuals(self, name: str, term: Term | None) -> Rows:
        """What the other terms leave to this one, or with None what all of them leave."""
        design = self.regression.designs[name]
        if self.regression.reducible and design.terms == (term,):
            return self.training.readable
        rows, fit = self.working[name]
        others = fit.theta.copy()
        if term is not None:
            others[design.place(term)] = 0

        def subtract(table: Table) -> Table:
            parts = table.chunks(len(design.ungrouped_penalty.penalized))
            fitted = [design.times(part, others[None])[:, 0] for part in parts]
            return table.with_response(table.y - np.concatenate(fitted), table.weights)

        return rows.derive(subtract)


class Bins(NamedTuple):
    """The mean x and y and total weight of narrow bins, and the sum of squares within them."""

    table: Table
    rss: float
    rows: int

    @classmethod
    def of(cls, rows: Rows, key: str, profile: Profile, count: int) -> "Bins":
        if isinstance(rows, Table) and len(rows) <= count:
            return cls(rows, 0.0, len(rows))
        edges = profile.quantiles(np.arange(1, count) / count)

        def within(table: Table) -> tuple[Array, Array, Array, float]:
            position = np.searchsorted(edges, table.values[key])
            weight = np.bincount(position, table.weights, count)
            x, y = (
                np.bincount(position, table.w * each, count) / np.maximum(weight, 1e-300)
                for each in (table.values[key], table.y)
            )
            return weight, x, y, float(table.w @ (table.y - y[position]) ** 2)

        parts = chain.from_iterable(
            rows.map(lambda table: [*in_parallel(within, [*table.chunks(8)])])
        )
        weight, x, y, squares = map(np.array, zip(*parts, strict=True))
        weight, x, y = (each[:, weight.any(axis=0)] for each in (weight, x, y))
        x, mean = (np.average(each, axis=0, weights=weight) for each in (x, y))
        table = Table.of({key: x}, len(x)).with_response(mean, weight.sum(axis=0))
        return cls(table, squares.sum() + (weight * (y - mean) ** 2).sum(), len(rows))

    def reduced(self, matrix: Array) -> Reduced:
        reduced = replace(Reduced.of(matrix, self.table.y, self.table.w), rows=self.rows)
        return reduced.with_rss(self.rss + rounding_rss(reduced))


def posterior_of(term: Term, rows: Rows) -> ExactPosterior:
    """That of one term alone, with one λ."""
    design = Design((term,))
    reduced = pooled(reduce_rows(rows, design))
    spectrum = Spectrum.of(reduced, design.penalty.weights.sum(axis=0))
    return ExactPosterior.of(spectrum, Priors().ratio, reduced.typical_weight)


def log_evidence_of(term: Term, rows: Rows) -> float:
    """That of one term alone, with any number of λ."""
    design = Design((term,))
    reduced = reduce_rows(rows, design)
    if isinstance(reduced, Reduced):
        return at_mode(reduced, design.penalty, reduced.typical_weight)[1]
    prior = partial(log_prior, typical_weight=reduced.within.typical_weight)
    fit = reml_grouped(reduced, design.ungrouped_penalty, log_prior=prior, tolerance=0.02)
    return (prior(np.log(fit.lam)) + WIDTH).sum() - fit.deviance / 2


def at_mode(
    reduced: Reduced, penalty: Penalty, typical_weight: float, start: Array | None = None
) -> tuple[Solution, float]:
    """The fit at the likeliest λ, and the log evidence by Laplace's method."""
    prior = partial(log_prior, typical_weight=typical_weight)
    solution = reml(reduced, penalty, start, log_prior=prior, tolerance=0.02)
    return solution, (prior(np.log(solution.lam)) + WIDTH).sum() - deviance(solution, False) / 2


def for_other_noise(residuals: Array) -> float:
    """About what Student-t noise would gain, or a variance for each stretch of some residuals."""
    squares = residuals**2 / max(np.mean(residuals**2), 1e-300) + 1e-12
    gains, count = [], len(squares)
    for parts in (2, 4, 8)[: max(int(np.log2(count / 8)), 0)]:
        uneven = sum(len(each) * np.log(each.mean()) for each in np.array_split(squares, parts))
        gains.append(-uneven / 2 - (parts - 1) * np.log(count / parts) / 2)
    nu, variance = np.array([[2.0], [4.0], [8.0]]), np.full((3, 1), 0.6)
    for _ in range(6):
        variance = ((nu + 1) * squares / (nu + squares / variance)).mean(axis=1, keepdims=True)
    density = -scipy.special.betaln(nu / 2, 0.5) - np.log(nu * variance) / 2
    density = density - (nu + 1) / 2 * np.log1p(squares / (nu * variance))
    gains.append(density.sum(axis=1).max() + count * np.log(2 * np.pi * np.e) / 2 - 2)
    return float(max(gains))


def log_prior(log_lam: Array, typical_weight: float) -> Array:
    """The default density of log τ/σ. A choice does not depend on the user's priors."""
    return Priors().ratio.log_density_of_log((np.log(typical_weight) - log_lam) / 2)


def _working_table(regression: Regression, problem: Problem, theta: Array, table: Table) -> Table:
    parts = (regression.at_rows(problem, part) for part in table.chunks(regression.design.width))
    response, weights = zip(*(working_rows(part, theta) for part in parts), strict=True)
    return table.with_response(
        np.concatenate(response) + regression.design.offset(table), np.concatenate(weights)
    )

"""Choosing k: each smooth's basis grows until a larger one explains the data no better.

Each smooth is judged on its partial residuals, by the evidence of the exact posterior. Larger
bases are tried even when the current one looks roomy, since it cannot see a cycle that is shorter
than its knot spacing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import scipy

from bayes_splines.engines.gaussian.groups import reml_grouped
from bayes_splines.engines.gaussian.penalized import reml
from bayes_splines.engines.gaussian.quadrature import ExactPosterior
from bayes_splines.engines.gaussian.spectrum import Spectrum
from bayes_splines.engines.pilot import run_pilot, working_rows
from bayes_splines.engines.problem import Problem
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.model.regression import Regression
from bayes_splines.model.statistics import pooled, reduce_checked, reduce_rows, rounding_rss
from bayes_splines.model.training import Training
from bayes_splines.priors import Priors
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

FIRST_K_ALONE = 40
LARGEST_K_ALONE = 640
LARGEST_K = 320
MARGIN = 1.0
_ALWAYS_TRIED = 160
_SWEEPS = 3

type Profiles = Mapping[str, Profile]


def sized(regression: Regression, training: Training) -> Regression:
    """The regression with each default k grown as far as the data ask."""

    def resized(name: str, sizes: Mapping[Term, int]) -> Regression:
        changes = {term: term.resized(k, training.profiles) for term, k in sizes.items()}
        return regression.with_design(name, regression.designs[name].replacing(changes))

    # Coefficients cost little where one λ and sufficient statistics are all there is.
    alone = regression.reducible and len(regression.design.penalty) == 1
    if alone:
        first = {
            term: min(FIRST_K_ALONE, most) for term, most in _growable(regression.design, training)
        }
        regression = resized("mu", {term: k for term, k in first.items() if k > _size(term)})
    several = len(regression.design.terms) > 1 or not regression.reducible
    for _ in range(_SWEEPS if several else 1):
        # Until the mean has its size, the noise would only be describing the mean's misfit.
        found = larger_sizes(regression, training, LARGEST_K_ALONE if alone else LARGEST_K, MARGIN)
        if (better := next(found, None)) is None:
            break
        regression = resized(*better)
    if regression.family.scale:
        regression = resized("mu", _without_interpolating(regression.design, training))
    return regression


def larger_sizes(
    regression: Regression, training: Training, largest: int, margin: float, given_too: bool = False
) -> Iterator[tuple[str, dict[Term, int]]]:
    """For each parameter that has some, its terms' larger k that gain `margin` in log evidence."""
    if not any(_growable(design, training, given_too) for design in regression.designs.values()):
        return
    for name, (rows, theta) in _working_problems(regression, training).items():
        design, better = regression.designs[name], {}
        for term, most in _growable(design, training, given_too):
            residuals = _partial_residuals(design, term, rows, theta)
            copies = max(round(term.width / _size(term)), 1)
            ceiling = max(min(largest // copies, most), _size(term))
            if (k := _best_size(term, training.profiles, residuals, ceiling, margin)) > _size(term):
                better[term] = k
        if better:
            yield name, better


def _growable(
    design: Design, training: Training, given_too: bool = False
) -> list[tuple[Term, int]]:
    """The terms whose k is ours to choose, with the largest that each could have."""
    sizes = ((term, term.largest_size(training.profiles, given_too)) for term in design.terms)
    return [(term, most) for term, most in sizes if most]


def _size(term: Term) -> int:
    assert term.basis is not None
    return term.basis.size


def _working_problems(
    regression: Regression, training: Training
) -> dict[str, tuple[Rows, Array | None]]:
    """Each parameter's Gaussian working observations, and its coefficients if they are needed."""
    design, rows = regression.design, training.readable
    if regression.reducible and len(design.terms) == 1:
        return {"mu": (rows, None)}
    if regression.reducible:
        reduced = reduce_checked(rows, design)
        choose: Any = reml_grouped if design.groups else reml
        return {
            "mu": (rows, choose(reduced, design.ungrouped_penalty, tolerance=1e-3).coefficients)
        }
    problem = regression.problem(rows)
    fits = run_pilot(problem).fits
    if problem.parts is not None:
        return {
            "mu": (
                rows.derive(
                    partial(
                        _working_table, regression, replace(problem, parts=None), fits["mu"].theta
                    )
                ),
                fits["mu"].theta,
            )
        }
    table = training.table
    return {
        name: (
            table.with_response(f.response, f.weights),
            f.grouped.coefficients if f.grouped else f.theta,
        )
        for name, f in fits.items()
    }


def _working_table(regression: Regression, problem: Problem, theta: Array, table: Table) -> Table:
    parts = (regression.at_rows(problem, part) for part in table.chunks(regression.design.width))
    response, weights = zip(*(working_rows(part, theta) for part in parts), strict=True)
    return table.with_response(np.concatenate(response), np.concatenate(weights))


def _partial_residuals(design: Design, term: Term, rows: Rows, theta: Array | None) -> Rows:
    if theta is None:
        return rows
    others = theta.copy()
    others[design.place(term)] = 0

    def subtract(table: Table) -> Table:
        fitted = [
            design.times(part, others[None])[:, 0]
            for part in table.chunks(len(design.ungrouped_penalty.penalized))
        ]
        return table.with_response(table.y - np.concatenate(fitted), table.weights)

    return rows.derive(subtract)


def _without_interpolating(design: Design, training: Training) -> dict[Term, int]:
    """Smaller k for saturated bases, if tied rows agree exactly, as rounded ones may by chance.

    A curve through every distinct point would take that agreement for proof that σ is zero.
    """
    growable = _growable(design, training)
    full = [term for term, most in growable if 5 < _size(term) == most < training.count]
    if full and (reduced := pooled(reduce_rows(training.readable, design))).rss < 2 * rounding_rss(
        reduced
    ):
        return {term: max(2 * _size(term) // 3, 5) for term in full}
    return {}


def _best_size(term: Term, profiles: Profiles, rows: Rows, ceiling: int, margin: float) -> int:
    size, key = _size(term), term.keys[0]
    ladder = sorted({min(size * 2**rung, ceiling) for rung in range(9)})
    if len(ladder) == 1:
        return size

    @cache
    def posterior(k: int) -> ExactPosterior:
        design = Design((term if k == size else term.resized(k, profiles),))
        reduced = pooled(reduce_rows(rows, design))
        spectrum = Spectrum.of(reduced, design.penalty.weights.sum(axis=0))
        return ExactPosterior.of(spectrum, Priors().ratio, reduced.typical_weight)

    def smallest_adequate(sizes: list[int]) -> int:
        evidence = np.array([posterior(k).log_evidence() for k in sizes])
        return sizes[int(np.argmax(evidence >= evidence.max() - margin))]

    tried = [k for k in ladder if k <= _ALWAYS_TRIED] or ladder[:1]
    best = smallest_adequate(sorted({*ladder[:2], tried[-1]}))
    if best > size:
        best = smallest_adequate(sorted({*tried, best}))
    if ceiling > tried[-1] and _finer_structure(posterior(best), profiles[key], key, rows):
        return smallest_adequate(ladder)
    while best >= tried[-1] and tried[-1] < ceiling:
        tried = ladder[: len(tried) + 1]
        best = smallest_adequate(tried)
    return best


def _finer_structure(posterior: ExactPosterior, profile: Profile, key: str, rows: Rows) -> bool:
    """An F test of the fit against the means of narrow bins: cheaper than a large basis."""
    bins = min(LARGEST_K_ALONE, profile.distinct // 2)
    edges = profile.quantiles(np.arange(1, bins) / bins)

    def within_bins(table: Table) -> tuple[Array, Array, float]:
        position = np.searchsorted(edges, table.values[key])
        weight = np.bincount(position, table.weights, bins)
        mean = np.bincount(position, table.w * table.y, bins) / np.maximum(weight, 1e-300)
        return weight, mean, float(table.w @ (table.y - mean[position]) ** 2)

    parts = chain.from_iterable(rows.map(lambda table: [*map(within_bins, table.chunks(8))]))
    weight, mean, squares = map(np.array, zip(*parts, strict=True))
    overall = (weight * mean).sum(axis=0) / np.maximum(weight.sum(axis=0), 1e-300)
    within = squares.sum() + (weight * (mean - overall) ** 2).sum()
    lam = posterior.lam[posterior.log_density().argmax()]
    spare, left = bins - posterior.spectrum.edf(lam), len(rows) - bins
    gain = posterior.spectrum.residual_squares(lam) - within
    return bool(
        spare > 1 and gain * left > scipy.special.fdtri(spare, left, 0.999) * spare * within
    )

"""Choosing k: each smooth's basis grows until a larger one explains the data no better.

Each smooth is judged on its partial residuals, by the evidence of the exact posterior. Larger
bases are tried even when the current one looks roomy, since it cannot see a cycle that is shorter
than its knot spacing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import numpy as np
import scipy

from bayes_splines.bases.basis import distinct_phases
from bayes_splines.engines.gaussian.penalized import reml
from bayes_splines.engines.gaussian.quadrature import ExactPosterior
from bayes_splines.engines.gaussian.spectrum import Spectrum
from bayes_splines.engines.pilot import run_pilot
from bayes_splines.families import IDENTITY
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.model.regression import Regression, identified, reduce_rows, rounding_rss
from bayes_splines.priors import Priors
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Blueprint, Design
from bayes_splines.terms.formula import Call
from bayes_splines.terms.smooth import Smooth

FIRST_K_ALONE = 40
LARGEST_K = 640
LARGEST_K_FOR_NUTS = 320
MARGIN = 1.0
_ALWAYS_TRIED = 160
_SWEEPS = 3


@dataclass(frozen=True, eq=False)
class Approximation:
    """A predictor's Gaussian working observations, with its current design and coefficients."""

    blueprint: Blueprint
    design: Design
    rows: Rows
    theta: Array | None

    def partial_residuals(self, smooths: list[Smooth]) -> Rows:
        """What is left for some smooths to explain. A lone smooth needs no coefficients."""
        if self.theta is None:
            return self.rows
        design, others = self.design, self.theta.copy()
        for term, columns in design.places():
            others[columns] *= term.label not in [smooth.label for smooth in smooths]

        def subtract(table: Table) -> Table:
            fitted = [design.matrix(part) @ others for part in table.chunks(design.width)]
            return table.with_response(table.y - np.concatenate(fitted), table.weights)

        return self.rows.derive(subtract)

    def better_sizes(self, largest: int, margin: float, explicit: bool = False) -> dict[int, int]:
        """For each term position, a larger k whose log evidence is more than `margin` higher."""
        better = {}
        for position in growable(self.blueprint, explicit):
            smooths = _bound(self.design, self.blueprint, position)
            rows = self.partial_residuals(smooths)
            k = _best_size(self.blueprint, position, smooths, rows, largest, margin)
            if k > smooths[0].basis.size:
                better[position] = k
        return better


def growable(blueprint: Blueprint, explicit: bool = False) -> Iterator[int]:
    """Positions of the penalized splines whose k is left to us or, with `explicit`, given."""
    for position, spec in enumerate(blueprint.specs):
        if (
            isinstance(spec, Call)
            and spec.function in ("s", "cyclic")
            and spec.options.get("penalty", "auto") is not None
            and spec.options.get("knots") in (None, "quantile", "even")
            and (explicit or spec.options.get("k") is None)
        ):
            yield position


def gaussian_approximation(blueprint: Blueprint, design: Design, rows: Rows) -> Approximation:
    reduced = identified(rows, design)
    theta = reml(reduced, design.blocks).coefficients if len(design.terms) > 1 else None
    return Approximation(blueprint, design, rows, theta)


def approximations(
    regression: Regression, mean: Blueprint, noise: Blueprint, rows: Rows
) -> list[Approximation]:
    """The working problems of the mean and, if it varies, of the noise."""
    if regression.reducible:
        return [gaussian_approximation(mean, regression.design, rows)]
    assert isinstance(rows, Table)
    pilot = run_pilot(regression.problem(rows))
    parts = [(mean, regression.design, pilot.mean), (noise, regression.noise, pilot.noise)]
    return [
        Approximation(blueprint, design, rows.with_response(fit.response, fit.weights), fit.theta)
        for blueprint, design, fit in parts
        if fit is not None
    ]


def sized(regression: Regression, mean: Blueprint, noise: Blueprint, rows: Rows) -> Regression:
    """The regression with each default k grown as far as the data ask."""
    # Coefficients cost little where one λ and sufficient statistics are all there is.
    alone = regression.reducible and len(regression.design.penalized) == 1
    sizes = _roomy_start(regression.design, mean) if alone else {}
    if sizes:
        regression = replace(regression, design=mean.bind(sizes))
    largest = LARGEST_K if alone else LARGEST_K_FOR_NUTS
    regression, sizes = _grown(regression, mean, noise, rows, sizes, largest)
    if regression.family.link is IDENTITY and (
        fewer := _without_interpolating(regression.design, mean, rows)
    ):
        regression = replace(regression, design=mean.bind(sizes | fewer))
    return regression


def _roomy_start(design: Design, blueprint: Blueprint) -> dict[int, int]:
    """A larger first k for a lone smooth, if its distinct values allow one."""
    for position in growable(blueprint):
        (smooth,) = _bound(design, blueprint, position)
        if (k := min(FIRST_K_ALONE, _distinct(smooth, blueprint))) > smooth.basis.size:
            return {position: k}
    return {}


def _grown(
    regression: Regression,
    mean: Blueprint,
    noise: Blueprint,
    rows: Rows,
    start: dict[int, int],
    largest: int,
) -> tuple[Regression, dict[int, int]]:
    """The regression after sweeps that enlarge its smooths, and the sizes of those of the mean."""
    sizes: tuple[dict[int, int], dict[int, int]] = (dict(start), {})
    several = len(regression.design.terms) + len(regression.noise.terms) > 1
    sweeps = _SWEEPS if several or not regression.reducible else 1
    for _ in range(sweeps if [*growable(mean), *growable(noise)] else 0):
        found = approximations(regression, mean, noise, rows)
        # Until the mean has its size, the noise would only be describing the mean's misfit.
        for chosen, approximation in zip(sizes, found, strict=False):
            if better := approximation.better_sizes(largest, MARGIN):
                chosen.update(better)
                break
        else:
            break
        regression = replace(regression, design=mean.bind(sizes[0]), noise=noise.bind(sizes[1]))
    return regression, sizes[0]


def _without_interpolating(design: Design, blueprint: Blueprint, rows: Rows) -> dict[int, int]:
    """Smaller k for saturated bases, if tied rows agree exactly, as rounded ones may by chance.

    A curve through every distinct point would take that agreement for proof that σ is zero.
    """
    fewer = {}
    for position in growable(blueprint):
        smooth = _bound(design, blueprint, position)[0]
        if 5 < smooth.basis.size == _distinct(smooth, blueprint) < len(rows):
            fewer[position] = max(2 * smooth.basis.size // 3, 5)
    if fewer and (reduced := reduce_rows(rows, design)).rss < 2 * rounding_rss(reduced):
        return fewer
    return {}


def _bound(design: Design, blueprint: Blueprint, position: int) -> list[Smooth]:
    """The design's smooths that come from the term at this position."""
    labels = [smooth.label for smooth in blueprint.smooths(position, None)]
    return [smooth for smooth in design.smooths if smooth.label in labels]


def _distinct(smooth: Smooth, blueprint: Blueprint) -> int:
    splines, profile = smooth.basis.splines, blueprint.profiles[smooth.x.key]
    return (
        distinct_phases(profile, splines.width) if splines.ends == "periodic" else profile.distinct
    )


def _best_size(
    blueprint: Blueprint,
    position: int,
    current: list[Smooth],
    rows: Rows,
    largest: int,
    margin: float,
) -> int:
    basis, profile = current[0].basis, blueprint.profiles[current[0].x.key]
    ceiling = max(min(largest // len(current), _distinct(current[0], blueprint)), basis.size)
    ladder = sorted({min(basis.size * 2**rung, ceiling) for rung in range(9)})
    if len(ladder) == 1:
        return basis.size

    @cache
    def posterior(k: int) -> ExactPosterior:
        design = Design(tuple(current if k == basis.size else blueprint.smooths(position, k)))
        reduced = reduce_rows(rows, design)
        spectrum = Spectrum.of(reduced, design.blocks >= 0)
        return ExactPosterior.of(spectrum, Priors().ratio, reduced.typical_weight)

    def smallest_adequate(sizes: list[int]) -> int:
        evidence = np.array([posterior(k).log_evidence() for k in sizes])
        return sizes[int(np.argmax(evidence >= evidence.max() - margin))]

    tried = [k for k in ladder if k <= _ALWAYS_TRIED] or ladder[:1]
    best = smallest_adequate(sorted({*ladder[:2], tried[-1]}))
    if best > basis.size:
        best = smallest_adequate(sorted({*tried, best}))
    if ceiling > tried[-1] and _finer_structure(posterior(best), profile, current[0].x.key, rows):
        return smallest_adequate(ladder)
    while best >= tried[-1] and tried[-1] < ceiling:
        tried = ladder[: len(tried) + 1]
        best = smallest_adequate(tried)
    return best


def _finer_structure(posterior: ExactPosterior, profile: Profile, key: str, rows: Rows) -> bool:
    """An F test of the fit against the means of narrow bins: cheaper than a large basis."""
    bins = min(LARGEST_K, profile.distinct // 2)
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

"""From designs and rows to what the engines take: sufficient statistics, or a sampling problem."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_splines.engines.gaussian.reduction import (
    Reduced,
    merge,
    reduce_table,
    rounding_noise,
    triangular,
)
from bayes_splines.engines.problem import BrokenStick, Predictor, Problem, Rectifier
from bayes_splines.errors import InputError, unknown
from bayes_splines.families import GAUSSIAN, IDENTITY, Family, family_named
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.priors import Prior, Priors
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array, graded
from bayes_splines.terms.design import Design

CONDENSE_FROM = 20_000
# On a log or logit scale, the prior sd of each free direction's root mean square over the rows.
LINK_SCALE = 5.0
DISPERSION_SCALE = 1.0
# In standard deviations of the response over the range of x: the slope below which a monotone
# spline starts to level off, and the prior sd of its average slope.
SOFT_SLOPE = 1.0
SLOPE_SCALE = 3.0


def reduce_rows(rows: Rows, design: Design) -> Reduced:
    """The sufficient statistics of a Gaussian model."""
    condensed = None
    if len(rows) >= CONDENSE_FROM and (pieces := design.pieces()) is not None:
        from bayes_splines.engines.gaussian.condensation import condense

        condensed = condense(rows, pieces[0], graded(pieces[1]))
    if condensed is None:
        reduced = merge(rows.map(lambda table: reduce_table(table, design.matrix, design.width)))
    else:
        reduced = reduce_table(condensed.table, design.matrix, design.width).with_rss(condensed.rss)
        reduced = replace(reduced, rows=len(rows), log_weight=condensed.log_weight)
    return reduced.with_rss(rounding_rss(reduced))


def identified(rows: Rows, design: Design, unpenalized: Array | None = None) -> Reduced:
    """`reduce_rows`, after checking that the data determine every unpenalized coefficient."""
    free = design.blocks < 0 if unpenalized is None else unpenalized
    needed = int(free.sum()) + 2 + (2 * design.breaks.count if design.breaks else 0)
    if len(rows) < needed:
        raise InputError(
            f"Too few rows: this model needs {needed} and there are {len(rows)}. "
            "Use fewer terms or knots."
        )
    reduced = reduce_rows(rows, design)
    if (column := reduced.first_collinear(free)) is not None:
        raise InputError(
            f"The terms are collinear: the data cannot tell part of {design.label_of(column)} "
            "from the terms before it. Drop a term, or a knot or level that has too few rows. "
            "A smooth already holds its own straight line."
        )
    return reduced


@dataclass(frozen=True, eq=False)
class Regression:
    """A Bayesian model, frozen, that can be fitted to the training rows or to some of them.

    Attributes
    ----------
    noise_formula, noise
        The right-hand side for log σ as the user wrote it, and its design.
    """

    family_name: str
    priors: Priors
    design: Design
    noise_formula: str | None
    noise: Design
    typical_weight: float

    @property
    def family(self) -> Family:
        return family_named(self.family_name)

    @property
    def reducible(self) -> bool:
        """Whether sufficient statistics can stand in for the rows."""
        return self.family is GAUSSIAN and not self.noise.terms and self.design.breaks is None

    @property
    def labels(self) -> list[str]:
        """The names of the smooths, those of the mean first."""
        return [term.label for term in self.design.penalized] + [
            f"sigma: {term.label}" for term in self.noise.penalized
        ]

    def refuse_unused(self, priors: list[str]) -> None:
        """Refuse any of these fields of `Priors` that would play no part."""
        smooths = bool(self.design.penalized)
        lacks = {
            "ratio": "a prior on tau takes its place" if smooths else "it has no penalized term",
            "tau": "it has no penalized term",
            "noise_tau": "it has no penalized term in sigma=",
            "nu": "only the student_t family has a nu",
        }
        used = {
            "ratio": smooths and self.priors.tau is None,
            "tau": smooths,
            "noise_tau": self.noise.penalized,
            "nu": self.family.has_nu,
        }
        for name in priors:
            if not used.get(name, True):
                raise InputError(
                    f"The model has no use for a prior on {name}: {lacks[name]}. Leave it out."
                )

    def obstacle_to_exact(self) -> str | None:
        """Why the posterior has no exact form, if it has none."""
        obstacles = {
            f"the {self.family_name} family": self.family is not GAUSSIAN,
            "sigma=": bool(self.noise.terms),
            "more than one smooth": len(self.design.penalized) + bool(self.design.breaks) > 1,
            "shape=": any(smooth.direction for smooth in self.design.smooths),
            "a prior on tau, sigma or coefficients": not self.priors.conjugate,
        }
        return next((obstacle for obstacle, present in obstacles.items() if present), None)

    def reduced_problem(self, reduced: Reduced) -> Problem:
        """The problem in which R and f stand in for the rows."""
        ones = np.ones(self.design.width)
        spread = np.sqrt(reduced.total_squares / reduced.weight)
        return Problem(
            GAUSSIAN,
            self.priors,
            reduced.projection,
            ones,
            ones,
            self._mean(reduced.root, spread, np.empty((0, len(ones) + 1))),
            self._noise(ones[:, None]),
            typical_weight=self.typical_weight,
            extra_rows=reduced.rows - len(ones),
            extra_rss=reduced.rss,
        )

    def problem(self, table: Table) -> Problem:
        """The problem with a likelihood term for each row."""
        limits.check_nuts_cells(len(table), self.design.width + self.noise.width)
        reduced, family = identified(table, self.design), self.family
        identified(table, self.noise)
        matrix, spread = self.design.matrix(table), np.sqrt(reduced.total_squares / reduced.weight)
        wide = np.empty((0, self.design.width + 1))
        if family.link is not IDENTITY:
            spread, wide = 1.0, self._wide_prior(matrix, table)
        return Problem(
            family,
            self.priors,
            table.y,
            table.w,
            table.sizes,
            self._mean(matrix, spread, wide),
            self._noise(self.noise.matrix(table)) if family.has_sigma else None,
            self.stick(table),
            self.typical_weight,
            extra_rss=rounding_rss(reduced) if family.link is IDENTITY else 0.0,
        )

    def stick(self, table: Table) -> BrokenStick | None:
        if self.design.breaks is None:
            return None
        x = table.values[self.design.breaks.x.key]
        return BrokenStick((x - x.min()) / np.ptp(x), self.design.breaks.count, x.min(), np.ptp(x))

    def _mean(self, matrix: Array, spread: float, default_prior: Array) -> Predictor:
        names, reading = self.design.parametric()
        rows = [default_prior]
        for name, prior in self.priors.coefficients.items():
            if name not in names:
                raise unknown("coefficient", name, names)
            row = np.append(reading[names.index(name)], prior.parameters["mu"])
            rows.append(row[None] / prior.parameters["sigma"])
        scale_prior = self.priors.tau or self.priors.ratio
        return _predictor(self.design, matrix, "", scale_prior, spread, np.vstack(rows))

    def _noise(self, matrix: Array) -> Predictor:
        prior = np.empty((0, self.noise.width + 1))
        if self.family.discrete:
            # Counts that are nearly Poisson would let log σ run off to −∞ under a flat prior.
            prior = _isotropic(self.noise, matrix)[1:] / DISPERSION_SCALE
        return _predictor(self.noise, matrix, "sigma: ", self.priors.noise_tau, 1.0, prior)

    def _wide_prior(self, matrix: Array, table: Table) -> Array:
        rows = _isotropic(self.design, matrix) / LINK_SCALE
        rows[:, -1] = rows[:, 0] * self.family.link.forward(table.y.sum() / table.sizes.sum())
        return rows


def _isotropic(design: Design, matrix: Array) -> Array:
    """Rows of a unit prior on the free part of the predictor itself, so that no coding matters."""
    free = design.blocks < 0
    rows = np.zeros((free.sum(), design.width + 1))
    rows[:, :-1][:, free] = triangular(matrix[:, free]) / np.sqrt(len(matrix))
    return rows


def _predictor(
    design: Design, matrix: Array, prefix: str, scale_prior: Prior, spread: float, prior_rows: Array
) -> Predictor:
    rectifiers = []
    for smooth in design.smooths:
        if smooth.direction:
            columns, slopes = design.place(smooth), smooth.slopes() / spread
            rectifiers.append(Rectifier(columns, slopes / SOFT_SLOPE))
            # Flat data would let the slope run off to −∞ under a flat prior.
            rows = np.zeros((smooth.free, design.width + 1))
            rows[:, columns][:, : smooth.free] = np.diag(
                np.abs(slopes[:, : smooth.free]).mean(axis=0) / SLOPE_SCALE
            )
            prior_rows = np.vstack([prior_rows, rows])
    return Predictor(
        matrix,
        design.blocks,
        tuple(prefix + term.label for term in design.penalized),
        np.array([term.free for term in design.penalized], dtype=float),
        prior_rows,
        scale_prior,
        tuple(rectifiers),
    )


def rounding_rss(reduced: Reduced) -> float:
    spread = np.sqrt(reduced.total_squares / reduced.weight)
    return reduced.weight * rounding_noise(spread, reduced.projection[0] / reduced.root[0, 0]) ** 2

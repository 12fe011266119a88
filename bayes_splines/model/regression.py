"""A Bayesian model apart from its rows, and the problem that it poses on some of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayes_splines.engines.gaussian.reduction import Reduced, triangular
from bayes_splines.engines.problem import Predictor, Problem
from bayes_splines.errors import InputError, unknown
from bayes_splines.families.family import Family, Parameter
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.model.statistics import reduce_checked, rounding_rss
from bayes_splines.model.training import Training
from bayes_splines.priors import Priors
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design
from bayes_splines.terms.formula import parse, parse_terms

# In standard deviations of the response over the range of x: the prior sd of a monotone spline's
# average slope.
SLOPE_SCALE = 3.0


@dataclass(frozen=True, eq=False)
class Regression:
    """A family, a design for each of its parameters, and the priors.

    `formulas` holds the right-hand sides that the user wrote for parameters beside the mean.
    """

    family: Family
    designs: dict[str, Design]
    formulas: Mapping[str, str]
    priors: Priors
    typical_weight: float

    @classmethod
    def of(
        cls, training: Training, family: Family, formulas: Mapping[str, str], priors: Priors
    ) -> "Regression":
        """With the terms bound at their first sizes."""
        designs = {"mu": training.design(parse(training.formula).terms)}
        for name in (each.name for each in family.parameters[1:]):
            designs[name] = training.design(parse_terms(formulas[name]) if name in formulas else ())
            if designs[name].extra_parameters:
                raise InputError(f"{name}= cannot hold breaks(). Use s() or piecewise() there.")
        return cls(family, designs, formulas, priors, training.typical_weight)

    @property
    def design(self) -> Design:
        """That of the mean."""
        return self.designs["mu"]

    @property
    def modelled(self) -> list[tuple[Parameter, Design]]:
        """The mean, and the other parameters that have terms, with their designs."""
        pairs = zip(self.family.parameters, self.designs.values(), strict=True)
        return [(each, design) for each, design in pairs if design.terms or each.name == "mu"]

    @property
    def labels(self) -> list[str]:
        """The name of each λ, those of the mean first."""
        return [
            p.qualified(label) for p, design in self.modelled for label in design.penalty.labels
        ]

    @property
    def reducible(self) -> bool:
        """Whether sufficient statistics can stand in for the rows."""
        return (
            self.family.conjugate and len(self.modelled) == 1 and not self.design.extra_parameters
        )

    def with_design(self, name: str, design: Design) -> "Regression":
        return replace(self, designs=self.designs | {name: design})

    def refuse_unused(self, priors: list[str]) -> None:
        """Refuse any of these fields of `Priors` that would play no part."""
        causes = {name: f"the {self.family.name} family has no {name}" for name in ("sigma", "nu")}
        causes = {name: cause for name, cause in causes.items() if name not in self.designs}
        if not self.design.penalty:
            causes |= dict.fromkeys(["ratio", "tau"], "it has no penalized term")
        elif self.priors.tau:
            causes["ratio"] = "the prior on tau takes its place"
        if len(self.labels) == len(self.design.penalty):
            causes["noise_tau"] = "it has no penalized term in sigma="
        if self.design.extra_parameters:
            causes["coefficients"] = "it has breaks()"
        for name in priors:
            if name in causes:
                raise InputError(
                    f"The model has no use for a prior on {name}: {causes[name]}. Leave it out."
                )

    def problem(self, rows: Rows | Reduced) -> Problem:
        """The problem on some rows, through their sufficient statistics if that can be."""
        if not self.reducible:
            assert isinstance(rows, Table)
            return self.row_by_row(rows)
        reduced = rows if isinstance(rows, Reduced) else reduce_checked(rows, self.design)
        matrices = {"mu": reduced.root, "sigma": np.ones((self.design.width, 1))}
        predictors = {name: self._predictor(name, matrices[name], reduced) for name in self.designs}
        extra = reduced.rows - self.design.width, reduced.rss
        y = reduced.projection
        return Problem(self.family, y, 1.0, 1.0, predictors, self.typical_weight, reduced, *extra)

    def row_by_row(self, table: Table) -> Problem:
        """The problem with a likelihood term for each row."""
        limits.check_matrix_cells(len(table), sum(each.width for each in self.designs.values()))
        reduced, *_ = (reduce_checked(table, design) for _, design in self.modelled)
        predictors = {
            name: self._predictor(name, design.matrix(table), reduced, table)
            for name, design in self.designs.items()
        }
        weight, size = (1.0 if each is None else each for each in (table.weights, table.size))
        floor = rounding_rss(reduced) if self.family.scale else 0.0
        return Problem(
            self.family, table.y, weight, size, predictors, self.typical_weight, extra_rss=floor
        )

    def _predictor(
        self, name: str, matrix: Array, reduced: Reduced, table: Table | None = None
    ) -> Predictor:
        parameter, design, priors = self.family.parameter(name), self.designs[name], self.priors
        scaled = name == "mu" and self.family.scale is not None
        spread = np.sqrt(reduced.total_squares / reduced.weight) if scaled else 1.0
        rectifiers = [r for term, at in design.places() for r in term.rectifiers(at.start, spread)]
        sticks = [stick for term in design.terms if table and (stick := term.stick(table))]
        prior = getattr(priors, name, None) or parameter.prior

        rows = [np.empty((0, design.width + 1))]
        if parameter.spread is not None and table is not None:
            wide = _isotropic(design, matrix) / parameter.spread
            if name == "mu":
                wide[:, -1] = wide[:, 0] * parameter.link.forward(table.y.sum() / table.sizes.sum())
            rows.append(wide[1:] if prior else wide)
        if name == "mu" and priors.coefficients:
            rows.append(self._coefficient_priors())
        for each in rectifiers:
            # Flat data would let the slope run off to −∞ under a flat prior.
            size = np.zeros(design.width + 1)
            size[each.columns] = np.abs(each.slopes).mean(axis=0) / SLOPE_SCALE
            rows.append(np.diag(size)[:-1][(size[:-1] > 0) & ~design.penalty.penalized])
        return Predictor(
            parameter,
            matrix,
            design.penalty,
            (priors.tau or priors.ratio) if name == "mu" else priors.noise_tau,
            scaled and priors.tau is None,
            np.vstack(rows),
            prior,
            tuple(rectifiers),
            *sticks,
        )

    def _coefficient_priors(self) -> Array:
        names, matrix, _ = self.design.reading(penalized=False)
        rows = []
        for name, prior in self.priors.coefficients.items():
            if name not in names:
                raise unknown("coefficient", name, names)
            row = np.append(matrix[names.index(name)], prior.parameters["mu"])
            rows.append(row / prior.parameters["sigma"])
        return np.array(rows)


def _isotropic(design: Design, matrix: Array) -> Array:
    """Rows of a unit prior on the free part of the predictor itself, so that no coding matters."""
    free = ~design.penalty.penalized
    rows = np.zeros((free.sum(), design.width + 1))
    rows[:, :-1][:, free] = triangular(matrix[:, free]) / np.sqrt(len(matrix))
    return rows

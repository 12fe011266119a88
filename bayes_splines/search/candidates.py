"""A model that the search weighs: its score, and what its fit leaves unexplained."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayes_splines.inputs.table import Rows, Table
from bayes_splines.latent.laplace import Approximation, approximate
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.working import rows_of_mean
from bayes_splines.model.regression import Regression
from bayes_splines.model.statistics import fitted_values
from bayes_splines.model.training import Training
from bayes_splines.search.cells import Cells
from bayes_splines.search.moves import Move
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.term import Term


class Choice(NamedTuple):
    """A move that the search took, with its log Bayes factor and the keyword that rules it out."""

    meaning: str
    log_bayes_factor: float
    override: str

    def __str__(self) -> str:
        """Write the sentence that reports this automatic choice in a fit's summary."""
        evidence = f"log Bayes factor {self.log_bayes_factor:+,.1f}"
        return f"{self.meaning} ({evidence}). To override, give {self.override}."


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model under comparison, with its training rows. It is fitted when first asked.

    Attributes
    ----------
    log_odds
        The model's prior log odds against the formula as written.
    choices
        The moves that led to the model, by their kind, their parameter and their term's label.
    start
        The fit of a similar model, which gives the optimizer its starting values.
    """

    regression: Regression
    training: Training
    log_odds: float = 0.0
    choices: Mapping[tuple[str, str, str], Choice] = field(default_factory=dict)
    start: Approximation | None = None
    _cached_residuals: dict[str, Rows] = field(default_factory=dict, init=False)
    _cached_cells: dict[tuple[str, Term], Cells] = field(default_factory=dict, init=False)

    @cached_property
    def problem(self) -> Problem:
        """The model's design matrices, response and priors, at the training rows.

        Laplace's method needs them to score the model against its rivals. `training.readable` is
        the rows, whether they are in memory or are read in partitions.
        """
        return self.regression.problem(self.training.readable)

    @cached_property
    def approximation(self) -> Approximation:
        """The Laplace approximation to the model's posterior, which gives its mode and evidence."""
        approximation = approximate(self.problem, self.start)
        # The starting fit holds large matrices and is not needed again, so it is released.
        vars(self)["start"] = None
        return approximation

    @property
    def log_evidence(self) -> float:
        """The model's log marginal likelihood, log p(y), by Laplace's method."""
        return self.approximation.log_evidence

    @property
    def score(self) -> float:
        """The model's log posterior probability, up to a constant: log p(y) + prior log odds.

        The automatic model search keeps a change only if it raises this.
        """
        return self.log_evidence + self.log_odds

    def after(self, move: Move) -> "Candidate":
        """Fit the model after one proposed change (a move), which adds or replaces a term.

        The search compares the result's score with this model's. The change and its log Bayes
        factor are recorded, so that the summary can report them.
        """
        design = self.regression.designs[move.parameter]
        training = self.training
        if move.old is None:
            design = Design((*design.terms, move.new))
            training = training.with_groups(move.new.predictors)
        else:
            design = design.replacing({move.old: move.new})
        regression = self.regression.with_design(move.parameter, design)
        choices = dict(self.choices)
        log_odds = self.log_odds + move.log_odds
        moved = Candidate(regression, training, log_odds, choices, start=self.approximation)

        # Two moves of one kind for one term are reported once, with their log Bayes factors added.
        key = (move.kind, move.parameter, move.new.label)
        earlier = choices.get(key, Choice("", 0.0, move.override))
        log_bayes_factor = earlier.log_bayes_factor + moved.log_evidence - self.log_evidence
        choices[key] = Choice(move.meaning, log_bayes_factor, earlier.override)
        return moved

    def coefficients(self, name: str) -> Array:
        """Return the posterior mode of the coefficients of one parameter, such as the mean "mu".

        Any random effects are included, in the order of the design's columns, so that a term's own
        coefficients can be picked out for its partial residuals.
        """
        fit = self.approximation.fits[name]
        groups = fit.predictor.groups
        return groups.joined(fit.theta, fit.effects) if groups else fit.theta

    def edf(self, name: str, term: Term) -> float:
        """Return one term's effective degrees of freedom at the mode, summed over its columns.

        If they are a large share of the columns, the search tries a larger basis.
        """
        fit = self.approximation.fits[name]
        column_edf = (fit.grouped or fit.solution).column_edf
        columns = self.regression.designs[name].place(term)
        return float(column_edf[columns].sum())

    def log_unit(self, name: str) -> float:
        """Return the log of the unit in which the prior on a parameter's smoothing sds τ is stated.

        For the mean of a family with a scale, the unit is a typical row's noise sd, σ/√w. For any
        other parameter it is 1. Trial fits of one term use it, so that they have the same prior as
        the whole model.
        """
        if name != "mu" or not self.regression.family.scale:
            return 0.0
        if self.regression.family.tau_unit is not None:
            return float(np.log(self.regression.family.tau_unit))
        return self.approximation.typical("sigma") - np.log(self.training.typical_weight) / 2

    def residuals(self, name: str) -> Rows:
        """Return the rows with a parameter's working residuals as response, weighted by precision.

        These are the residuals of IRLS, on the link's scale. The search looks in them for what the
        model has missed. Any latent AR(1) series is left in, and the result is cached.
        """
        if name not in self._cached_residuals:
            self._cached_residuals[name] = self._working_residuals(name)
        return self._cached_residuals[name]

    def cells(self, name: str, term: Term) -> Cells:
        """Return one term's partial residuals, binned along its axis. The result is cached.

        The search screens changes to the term on these bins, which is far quicker than refitting
        the whole model.
        """
        if (name, term) not in self._cached_cells:
            self._cached_cells[name, term] = self._binned_partial_residuals(name, term)
        return self._cached_cells[name, term]

    def _working_residuals(self, name: str) -> Rows:
        """Compute a parameter's working residuals z − η at the mode, and their precisions.

        z is the working response of IRLS and η the fitted linear predictor. The search looks in the
        residuals for what the model has missed. A fit that kept no values for single rows needs
        another pass over the data.
        """
        fit = self.approximation.fits[name]
        if len(fit.weights):
            # The stored response lacks `bend`, the fit of any piecewise linear term's hinges.
            residuals = fit.response + fit.bend - fit.fitted()
            return self.training.table.with_response(residuals, fit.weights)

        if self.problem.parts is not None:
            # The data are in partitions, so each one's residuals are computed as it is read.
            template = replace(self.problem, parts=None, extra_rows=0)
            of_table = partial(_scoring_residuals, self.regression, template, fit.theta)
        else:
            # A Gaussian model was fitted to sufficient statistics, and its residuals are y − Xθ.
            design = self.regression.designs[name]
            log_sigma = self.approximation.typical("sigma")
            of_table = partial(_gaussian_residuals, design, self.coefficients(name), log_sigma)
        return self.training.readable.derive(of_table)

    def _binned_partial_residuals(self, name: str, term: Term) -> Cells:
        """Bin a term's partial residuals (working residuals plus its own fit) along its axis.

        They show what the data say about this term with the others held. The search screens changes
        to the term on them, without refitting the whole model.
        """
        design = self.regression.designs[name]
        profiles = self.training.profiles
        coefficients = self.coefficients(name)
        term_coefficients = coefficients[design.place(term)]
        near_normal = self.regression.family.scale is not None and name == "mu"

        if design.terms == (term,) and self.regression.reducible:
            # For a lone Gaussian smooth they are y less the intercept, which saves a pass.
            cells = Cells.of(self.training.readable, term, profiles, near_normal)
            log_sigma = self.approximation.typical("sigma")
            return cells.given_lone_fit(term, term_coefficients, coefficients[0], log_sigma)

        rows = self.residuals(name)
        for other, columns in design.places():
            if not isinstance(other, RandomEffect):
                continue
            # A random effect for each value of the term's own x is noise, so it is added back.
            if [x.name for x in other.predictors] == [term.predictors[0].name]:
                rows = rows.derive(partial(_plus_effects, other, coefficients[columns]))
        return Cells.of(rows, term, profiles, near_normal).plus(term, term_coefficients)


def _gaussian_residuals(design: Design, theta: Array, log_sigma: float, table: Table) -> Table:
    """Replace a table's response by the residuals y − Xθ, and its weights by precisions w/σ².

    A fit to sufficient statistics keeps no residuals, so the model search recomputes them in this
    way to look for what the model has missed.
    """
    fitted = fitted_values(table, design, theta)
    return table.with_response(table.y - fitted, table.w * np.exp(-2 * log_sigma))


def _scoring_residuals(
    regression: Regression, template: Problem, theta: Array, table: Table
) -> Table:
    """Replace a table's response and weights by the working residuals and weights of IRLS.

    The residuals are z − η, for the working response z at η = Xθ. `template` is the model without
    its rows. X is built a chunk of rows at a time, to bound memory. The model search needs this for
    data that are read in partitions, whose fit keeps no residuals.
    """
    residuals = []
    weights = []
    for chunk in table.chunks(len(theta)):
        part = regression.at_rows(template, chunk)
        eta = part.mean.matrix @ theta
        working = rows_of_mean(part, part.at({"mu": eta}))
        residuals.append(working.response - eta)
        weights.append(working.weights)
    return table.with_response(np.concatenate(residuals), np.concatenate(weights))


def _plus_effects(term: RandomEffect, effects: Array, table: Table) -> Table:
    """Add to each row's response the random effect of the group that the row belongs to.

    A random effect for each value of x is noise about the smooth of x. This puts it back into the
    residuals from which changes to that smooth are judged.
    """
    return table.with_response(table.y + effects[term.members(table).codes], table.weights)

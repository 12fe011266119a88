"""Predictions and leave-one-out scores from posterior draws."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from bayes_splines import samplers
from bayes_splines.checks import Check, run_checks
from bayes_splines.errors import InputError, require_fraction
from bayes_splines.families.family import Family, Parameter
from bayes_splines.inputs.table import Table
from bayes_splines.latent.groups import Statistics
from bayes_splines.loo.downdates import given_hyperparameters
from bayes_splines.loo.refits import with_doubtful_rows_refitted
from bayes_splines.loo.scores import Attempt, Scores, Validation
from bayes_splines.loo.weighing import by_weighing, rough_scores
from bayes_splines.model import copies
from bayes_splines.model.regression import Regression
from bayes_splines.posterior.bands import pointwise
from bayes_splines.posterior.centiles import centile_bands, level_chances
from bayes_splines.posterior.means import Means
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.posterior.trends import with_trends
from bayes_splines.posterior.values import Posterior
from bayes_splines.results.core.additive import AdditiveCore
from bayes_splines.results.importance import Importance, term_importance
from bayes_splines.samplers.draws import Draws, Settings
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import reporting
from bayes_splines.terms.breaks import Breaks
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

# A refit gives a few means, and no tails, so it is held to the usual limits for one chain.
_REFIT_RHAT = 1.05
_REFIT_ESS = 100
_FEWEST_REFIT_DRAWS = 500
# Rows × draws, for predictions that only a plot will show.
_ROUGH_CELLS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class BayesianCore(AdditiveCore):
    """The core of a Bayesian fit: a regression, its training rows and its draws.

    Attributes
    ----------
    sampler
        "exact", "hmc" or "nuts".
    reduced
        The sufficient statistics, for a Gaussian model with constant noise.
    """

    regression: Regression
    settings: Settings
    sampler: str
    draws: Draws
    reduced: Statistics | None

    band_name: ClassVar[str] = "credible"

    @property
    def design(self) -> Design:
        return self.regression.design

    @property
    def family(self) -> Family:
        return self.regression.family

    @property
    def edf(self) -> float:
        """The posterior mean of tr S, intercept included. A break counts for two."""
        count = len(self.design.penalty)
        smooths = self.draws["edf"][:, :count].sum(axis=1).mean() if count else 0.0
        plain = sum(term.width for term in self.design.terms if not term.penalty)
        unpenalized = (1 + plain) * self.regression.contrast_count
        return float(unpenalized + smooths + self.design.extra_parameters)

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels of an ordinal or categorical response, in order."""
        if not self.training.schema.levels:
            raise InputError(
                "Only the ordinal and categorical families have levels, and this fit's is "
                f"{self.family.name}."
            )
        return self.training.schema.levels

    def chances(self, table: Table, prob: float | None) -> Array:
        """By complete row and level: the probability and any interval."""
        if prob is not None:
            require_fraction("prob", prob)
        return level_chances(self.posterior, table, prob)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle all but the bulky cache of means, which is built again on request."""
        return {name: value for name, value in vars(self).items() if name != "_means"}

    def with_choices_held(self, validation: Validation) -> Validation:
        """The validation, with a remark if the fit made choices that no fold makes again."""
        if not self.regression.choices:
            return validation
        return validation.noting("automatic choices held fixed")

    def refit(self, table: Table) -> Any:
        """Sample this model on other rows, keeping its knots and choices, to cross-validate."""
        with reporting(False):
            problem = self.regression.problem(table)
            draws = samplers.sample(problem, self.sampler, self.settings)
        fit = replace(self, training=self.training.on(table), draws=draws, reduced=problem.reduced)
        return fit.finished()

    def finished(self) -> Self:
        """The fit with each trend of time told how it goes on past the data, from the draws."""
        designs = {}
        for name, design in self.regression.designs.items():
            mean_square = partial(self._mean_square, name)
            designs[name] = with_trends(design, self.training, self.design.time_index, mean_square)
        return replace(self, regression=replace(self.regression, designs=designs))

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.regression, self.training, self.draws, self.reduced)

    @cached_property
    def _thinned(self) -> Posterior:
        return self.posterior.thinned(1000)

    @cached_property
    def _means(self) -> Means:
        return Means(self.posterior)

    @cached_property
    def check(self) -> Check:
        with self.working():
            scores = None if self.training.stored is None else self.rough_scores
            return run_checks(self.posterior, scores)

    @cached_property
    def rough_scores(self) -> Scores:
        """Leave-one-out scores that take no refit, for the checks and the summary."""
        if self.design.time_index is None and self._downdated is not None:
            return self._downdated.validation.scores
        return rough_scores(self.posterior)

    @cached_property
    def term_importance(self) -> dict[str, Importance]:
        return term_importance(self.posterior)

    @property
    def _reports_progress(self) -> bool:
        return self.settings.progress

    @property
    def draw_count(self) -> int:
        return self.draws.count

    @property
    def sound(self) -> bool:
        """Whether the sampler did well enough for this fit to score held-out rows."""
        health = self.draws.health
        if health is None:
            return True
        return not (health.divergences or health.rhat > _REFIT_RHAT or health.ess < _REFIT_ESS)

    @property
    def _row_cost(self) -> int:
        return self.draws.count // 4

    @property
    def modelled(self) -> list[tuple[Parameter, Design]]:
        return self.regression.predictors

    def _effect(
        self, name: str, term: Term, prob: float, columns: Array, rows: Table | None
    ) -> Array:
        """By row of a term's `columns`: the mean of its effect, and the ends of an interval."""
        place = self.regression.designs[name].place(term)
        values = columns @ self.posterior.coefficients(name)[:, place].T
        if isinstance(term, Breaks) and rows is not None:
            values += self._centred_hinges(term, rows)
        return np.column_stack([values.mean(axis=1), *pointwise(values, prob)])

    def _centred_hinges(self, term: Breaks, rows: Table) -> Array:
        """Draws of a broken stick's hinges at some rows, less their mean over the training rows."""
        x = term.predictors[0]
        table = self.training.stored
        points = self.training.percentiles[x.key] if table is None else table.values[x.key]
        points = np.sort(points)[:: max(len(points) // 2000, 1)]
        across_data = self.training.along(x, points, self.training.held(None))
        level = term.hinges(across_data, self.draws, "", 0, False).mean(axis=0)
        return term.hinges(rows, self.draws, "", 0, False) - level

    def _mean_square(self, name: str, term: Term, columns: Array) -> Array:
        """The posterior mean of the square of each row of `columns` times a term's coefficients."""
        theta = self._thinned.coefficients(name)[:, self.regression.designs[name].place(term)]
        return np.mean((columns @ theta.T) ** 2, axis=1)

    def _rough_predictive(self, table: Table, rows: int) -> Mixture:
        return self.posterior.thinned(max(_ROUGH_CELLS // rows, 50)).predictive(table)

    def _band(self, table: Table, prob: float, many: bool) -> Array:
        return self._means.band(table, prob, many)

    def _fitted(self, table: Table, many: bool) -> Array:
        return self._means.fitted(table, many)

    def _predictive(self, table: Table) -> Mixture:
        return self.posterior.predictive(table)

    def _thin_predictive(self, table: Table) -> Mixture:
        return self._thinned.predictive(table)

    def _centile_bands(self, table: Table, q: Array, prob: float) -> Array:
        return centile_bands(self._thinned, table, q, prob)

    def with_copies(self, rows: Array) -> Array:
        """Some training rows, and any duplicates of them, which must be left out with them."""
        if not self.regression.copies:
            return rows
        originals = copies.originals(self.training.table)
        return np.flatnonzero(np.isin(originals, originals[rows]))

    @cached_property
    def _downdated(self) -> Attempt | None:
        """The leave-one-out scores by downdates, or None if the model does not allow them."""
        if not self.design.penalty or self.sampler == "nuts":
            return None
        if self.reduced is not None:
            problem = self.regression.problem(self.reduced)
        elif self.design.time_index is not None and self.family.conjugate:
            problem = self.regression.problem(self.training.table)
        else:
            return None
        if not problem.conjugate or problem.sufficient is None:
            return None
        return given_hyperparameters(self.posterior)

    def _leave_one_out(self) -> Validation:
        """Score each row from the others: by downdates or importance weights, and then refits."""
        if self.regression.copies:
            return self._leave_copies_out()
        # Refits overwrite some of the scores, which the checks share.
        attempt = copy.deepcopy(self._downdated) or by_weighing(self.posterior)
        # A brief run that fails is followed by one as long as the fit's own.
        longer = replace(self.settings, draws=max(self.settings.draws, _FEWEST_REFIT_DRAWS))
        brief = replace(longer, chains=1, brief=True)
        fits = [replace(self, settings=settings) for settings in (brief, longer)]
        return with_doubtful_rows_refitted(fits, attempt)

    def _leave_copies_out(self) -> Validation:
        """Score the rows that the likelihood counts, and give each copy its original's score."""
        table = self.training.table
        firsts, places = np.unique(copies.originals(table), return_inverse=True)
        counted = replace(
            self,
            training=self.training.on(table.take(firsts)),
            regression=replace(self.regression, copies=False),
        )
        validation = counted._leave_one_out()
        # The effective number of parameters is that of the rows that count.
        parameters = validation.fitted_density - validation.scores.log_density.sum()
        whole = validation.take(places)
        return replace(whole, fitted_density=whole.scores.log_density.sum() + parameters)

"""Posterior draws as values at rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_splines.families.categorical import Categorical
from bayes_splines.families.family import Parameters
from bayes_splines.inputs.table import Table
from bayes_splines.latent.groups import Grouped
from bayes_splines.latent.reduction import Reduced
from bayes_splines.model.regression import Regression
from bayes_splines.model.training import Training
from bayes_splines.posterior.bands import normal_scores
from bayes_splines.posterior.carried import Noise
from bayes_splines.posterior.hazards import TimeCourse
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.posterior.trends import add_bends
from bayes_splines.samplers.draws import Draws
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Posterior:
    """A regression, its data and its draws. Values at rows have the shape (rows, draws)."""

    regression: Regression
    training: Training
    draws: Draws
    reduced: Reduced | Grouped | None

    def coefficients(self, name: str) -> Array:
        """One parameter's coefficients in each draw. A constant is its intercept."""
        if self.regression.family.nominal:
            return self._by_level[name]
        return self.draws.coefficients(self.regression.family.parameter(name))

    def free_coefficients(self, name: str) -> list[Array]:
        """A parameter's coefficients as they were sampled: one set, or one for each contrast."""
        sampled = self.draws.coefficients(self.regression.family.parameter(name))
        return np.hsplit(sampled, self.regression.contrast_count)

    def of_level(self, level: Any) -> "Posterior":
        """The posterior of a categorical response, with the chance of this level for its mean."""
        family = self.regression.family
        assert isinstance(family, Categorical)
        return replace(self, regression=replace(self.regression, family=family.showing(level)))

    @cached_property
    def _by_level(self) -> dict[str, Array]:
        """The coefficients of each level of a categorical response, by its parameter's name."""
        family = self.regression.family
        assert isinstance(family, Categorical)
        return family.by_level(self.draws["coef"])

    def correlations(self, name: str) -> Array:
        """The correlations of one parameter's random intercepts and slopes: (draws, pairs)."""
        count = len(self.regression.designs[name].penalty.pairs)
        if not count:
            return np.empty((self.draws.count, 0))
        first = sum(len(design.penalty.pairs) for design in self._designs_before(name))
        return self.draws["correlation"][:, first : first + count]

    def predictor(
        self,
        table: Table,
        name: str = "mu",
        *,
        along: str = "",
        deriv: int = 0,
        paired: bool = False,
        rng: np.random.Generator | None = None,
        seen_only: bool = False,
    ) -> Array:
        """A parameter on its link's scale, or its derivative along one column.

        With `paired`, row s is taken in draw s alone and the result has one row. Unseen groups
        take their effects from `rng`, or else all share one fixed set of normal scores. So do the
        new bends of a trend.
        """
        design = self.regression.designs[name]
        values = self._times(name, table, along, deriv, paired)
        for term in design.breaks:
            values += term.hinges(table, self.draws, along, deriv, paired)
        seed = rng or list(self.regression.designs).index(name)
        add_bends(values, design, table, along, deriv, paired, seed)
        if seen_only:
            return values
        for positions, new in design.unseen(table, along, deriv):
            effects = self._new_effects(name, positions, new.codes.max() + 1, rng)
            for feature, effect in zip(new.features.T, effects, strict=True):
                by_row = effect if rng is None else effect[new.codes]
                multiplier = feature[None] if paired else feature[:, None]
                values += multiplier * by_row
        return values

    def level(self, table: Table, name: str, paired: bool = False) -> Array | float:
        """The level of each row's series under ar(t, by=g), which curves add to μ's predictor."""
        if self.noise and name == "mu":
            return self.noise.level(table, paired)
        return 0.0

    def parameters(self, table: Table, expected: bool = False) -> Parameters:
        """The family's parameters for new observations at some rows, with any ar() noise.

        With `expected`, a latent state is at its conditional mean, and is not drawn.
        """
        at = self.without_noise(table)
        if self.noise is None:
            return at
        scores = None if expected else normal_scores(self.draws.count, len(self.regression.labels))
        return self.noise.added_to(at, table, scores)

    def simulated(self, table: Table, rng: np.random.Generator) -> Array:
        """Draws from the posterior predictive distribution, of shape (rows, draws)."""
        at = self.without_noise(table, rng)
        if self.noise and len(table):
            values = self.noise.simulated(at, table, rng)
        else:
            values = at.family.draw(at, rng)
        if self.regression.cells is None:
            return values
        return self.time_course(table).time_reaching(values)

    def time_course(self, table: Table) -> TimeCourse:
        """In a hazard model, the part of some rows' hazard that changes with time."""
        return TimeCourse.of(self.regression, self.coefficients("mu"), table)

    @cached_property
    def noise(self) -> Noise | None:
        """The model's ar() noise, or None if it has none."""
        time_index = self.regression.design.time_index
        return Noise(self, time_index) if time_index else None

    @property
    def own_rows(self) -> Table:
        """The training rows, conditioned as importance sampling for leave-one-out needs them.

        A row's density is given its own latent state if it has one, and otherwise its neighbours.
        """
        if self.noise and self.noise.latent:
            return self.training.table.knowing("own")
        return self.training.table.knowing("neighbours")

    def without_noise(self, table: Table, rng: np.random.Generator | None = None) -> Parameters:
        """The family's parameters at some rows, as if the model had no ar() term."""
        size: Array | float = 1.0 if table.size is None else table.size[:, None]
        cells = self.regression.cells
        if cells is not None:
            size = self.time_course(table).exposure()
            table = cells.at_exit(self.regression.design, table)
        nominal = self.regression.family.nominal
        linear = {}
        for name, design in reversed(self.regression.designs.items()):
            varies = design.terms or name == "mu"
            if not varies:
                linear[name] = self.coefficients(name).T
            elif name == "mu" and rng is None and not nominal and any(design.unseen(table)):
                # For one row, all its new effects sum to one normal, which is easier to cover.
                scores = normal_scores(self.draws.count, 0)
                linear[name] = (
                    self.predictor(table, seen_only=True)
                    + np.sqrt(self._new_variance(table)) * scores
                )
            else:
                linear[name] = self.predictor(table, name, rng=rng)
        weight = self.training.default_weight if table.weights is None else table.weights[:, None]
        censoring = None if table.censoring is None else table.censoring[:, None]
        return Parameters(self.regression.family, linear, size, weight, censoring)

    def spread_between(self, table: Table) -> Array:
        """The sd of what new groups, and any latent series, add to the mean's predictor."""
        series = 0
        if self.noise and self.noise.latent:
            _, unexplained = self.noise.expected(table)
            series = self.draws["ar_tau"] ** 2 * unexplained
        return np.sqrt(self._new_variance(table) + series)

    def _new_variance(self, table: Table) -> Array:
        """The variance that unseen groups' effects add to μ's predictor, by row and draw.

        With features z, it is Σⱼ zⱼ² τⱼ², plus 2 z₀ z₁ r τ₀ τ₁ if intercept and slope correlate.
        """
        design = self.regression.design
        variance = np.zeros((len(table), self.draws.count))
        for positions, (_, features) in design.unseen(table):
            tau = self.draws["tau"]
            variance += features**2 @ tau[:, positions].T ** 2
            if len(positions) > 1:
                r = self.correlations("mu")[:, design.penalty.pairs.index(positions[0])]
                covariance = r * tau[:, positions[:2]].prod(axis=1)
                variance += 2 * np.outer(features[:, :2].prod(axis=1), covariance)
        return variance

    def predictive(self, table: Table) -> Mixture:
        """The posterior predictive distribution at each row: an equal mixture over the draws."""
        return Mixture(self.parameters(table), np.full(self.draws.count, -np.log(self.draws.count)))

    def thinned(self, count: int) -> "Posterior":
        return replace(self, draws=self.draws.thinned(count))

    def labelled(self, values: Array, dimension: str, labels: Any) -> "xr.DataArray":
        """Values as an array with the dimensions (chain, draw, `dimension`)."""
        import xarray as xr

        chains, length = self.draws.variables["coef"].shape[:2]
        coordinates = {"chain": np.arange(chains), "draw": np.arange(length), dimension: labels}
        return xr.DataArray(values.T.reshape(chains, length, -1), coordinates, list(coordinates))

    def _times(self, name: str, table: Table, along: str, deriv: int, paired: bool) -> Array:
        """The part of a predictor that is its columns times their coefficients, and any offset."""
        design = self.regression.designs[name]
        return design.times(table, self.coefficients(name), along, deriv, paired)

    def _new_effects(
        self, name: str, positions: Array, count: int, rng: np.random.Generator | None
    ) -> list[Array]:
        """Draws of each random coefficient of `count` new groups, from Normal(0, τ²).

        `positions` locates their τ among the parameter's. Each array has the shape (count, draws),
        or (draws,) without `rng`, when all new groups share fixed normal scores.
        """
        first = sum(len(design.penalty) for design in self._designs_before(name))
        tau_columns = first + positions
        position = list(self.regression.designs).index(name)
        level = position if self.regression.family.nominal else 0
        scores = []
        for number, column in enumerate(tau_columns):
            if rng is None:
                # Coefficients that share a τ still need seeds of their own.
                scores.append(
                    normal_scores(self.draws.count, column + 1000 * number + 100_000 * level)
                )
            else:
                scores.append(rng.standard_normal((count, self.draws.count)))
        if len(scores) > 1:
            pair = self.regression.designs[name].penalty.pairs.index(positions[0])
            r = self.correlations(name)[:, pair]
            scores[1] = r * scores[0] + np.sqrt(1 - r * r) * scores[1]
        tau = self.draws["tau"]
        if self.regression.family.nominal:
            tau = tau / np.sqrt(2)  # τ is the sd of the difference between two levels' effects.
        return [tau[:, column] * z for column, z in zip(tau_columns, scores, strict=True)]

    def _designs_before(self, name: str) -> list[Design]:
        """The designs of the parameters whose τ and correlations are stored before this one's."""
        if self.regression.family.nominal:
            return []  # The levels share theirs.
        designs = self.regression.designs
        return list(designs.values())[: list(designs).index(name)]

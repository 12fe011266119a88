"""The categorical family, for a response whose levels have no order."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import scipy

from bayes_splines.errors import InputError, unknown
from bayes_splines.families.family import Parameter, Parameters, PymcCall, Tensors
from bayes_splines.families.levels import OfLevels
from bayes_splines.inputs import labels
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOGIT


@dataclass(frozen=True)
class Categorical(OfLevels):
    """The multinomial logit: each of K levels has a linear predictor, and all have the same terms.

        P(level k) = exp(ηₖ) / Σⱼ exp(ηⱼ)        Σₖ ηₖ = 0

    No level is a reference. The free coefficients are those of K − 1 `contrasts` of the levels, and
    a term has one τ for them all. The contrasts are orthogonal and of one length, so the prior is
    the same for any order of the levels.

    The parameter "mu" is the first level's predictor. The mean is the chance of the level that is
    `shown`, which is given by its position.
    """

    shown: int = 0

    name = "categorical"
    nominal = True
    ratio = "risk ratio"
    mean_link = LOGIT

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The predictor of each level."""
        names = ["mu", *(f"level_{position}" for position in range(1, len(self.levels)))]
        return tuple(Parameter(name, LOGIT, spread=5, takes_terms=False) for name in names)

    @cached_property
    def contrasts(self) -> Array:
        """The matrix (contrasts, levels) that takes the contrasts' predictors to the levels'.

        It is scaled so that the log odds of any level against any other has a contrast's variance.
        With two levels, the prior is therefore the binomial family's.
        """
        return scipy.linalg.helmert(len(self.levels)) / np.sqrt(2)

    def by_level(self, theta: Array) -> dict[str, Array]:
        """Each level's coefficients by its parameter's name, from the contrasts' end to end."""
        by_contrast = theta.reshape(*theta.shape[:-1], len(self.contrasts), -1)
        of_levels = np.tensordot(self.contrasts.T.astype(theta.dtype), by_contrast, (1, -2))
        return {each.name: part for each, part in zip(self.parameters, of_levels, strict=True)}

    def showing(self, level: Any) -> "Categorical":
        """The family with the chance of this level for its mean."""
        (position,) = labels.positions([level], self.levels)
        if position is None and level == "mean":
            raise InputError(
                "A categorical response has no mean. Choose a level, as in "
                f"of={self.levels[0]!r}, or draw them all with plot()."
            )
        if position is None:
            raise unknown("level for of=:", level, self.levels)
        return replace(self, shown=position)

    def describe(self, name: str, response: str, on_link: bool) -> str:
        """The chance of the level that is shown, or one level's predictor, in words."""
        if name == "mean":
            return f"chance that {response} is {self.levels[self.shown]}"
        position = self.parameters.index(self.parameter(name))
        return f"log odds of {self.levels[position]}, against the average level"

    def probabilities(self, at: Parameters) -> list[Array]:
        """The probability of each level, in their order."""
        _, odds = self._relative_odds(at)
        inverse_total = 1 / sum(odds)
        return [each * inverse_total for each in odds]

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log probability of each row's level k, ηₖ − log Σⱼ exp(ηⱼ)."""
        log_odds, odds = self._relative_odds(at)
        codes = self.codes(y)
        of_own_level = sum(each * (codes == code) for code, each in enumerate(log_odds))
        return of_own_level - np.log(sum(odds))

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The score for a level's predictor: its indicator, less its probability."""
        codes = self.codes(y)
        pairs = zip(self.parameters, self.probabilities(at), strict=True)
        return {each.name: (codes == code) - chance for code, (each, chance) in enumerate(pairs)}

    def information(self, name: str, at: Parameters) -> Array:
        """The Fisher information p (1 − p) for a level's predictor, with the others held."""
        chance = self.probabilities(at)[self.parameters.index(self.parameter(name))]
        return chance * (1 - chance)

    def cdf(self, y: Array, at: Parameters) -> Array:
        """The chance of y or a level that is listed before it, from which residuals are made."""
        pairs = zip(self.values, self.probabilities(at), strict=True)
        total: Any = sum(chance * (value <= y) for value, chance in pairs)
        return total

    def mean(self, at: Parameters) -> Array:
        """The chance of the level that is shown."""
        _, odds = self._relative_odds(at)
        return odds[self.shown] / sum(odds)

    def sd(self, at: Parameters) -> Array:
        """The sd of the indicator of the level that is shown."""
        chance = self.mean(at)
        return np.sqrt(chance * (1 - chance))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        """Simulate levels, by counting the cumulative chances that a uniform variable exceeds."""
        *cumulative, total = accumulate(self.probabilities(at))
        uniform = rng.uniform(size=total.shape)
        return np.array(self.values)[sum(uniform > each for each in cumulative)]

    def in_pymc(self, at: Tensors) -> PymcCall:
        """A multinomial logit, whose "eta" has a column for each level."""
        return "MultinomialLogit", {"eta": at["eta"], "values": self.values}

    def rough_mean(self, y: Array, size: Array) -> Array:
        """Even odds, since Laplace's method starts with every predictor at zero."""
        return np.full(len(y), 0.5)

    def _relative_odds(self, at: Parameters) -> tuple[list[Array], list[Array]]:
        """Each level's log odds against the likeliest, and those odds, which cannot overflow."""
        predictors = [at.linear[parameter.name] for parameter in self.parameters]
        largest = reduce(np.maximum, predictors)
        log_odds = [predictor - largest for predictor in predictors]
        return log_odds, [np.exp(each) for each in log_odds]

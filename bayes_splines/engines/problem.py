"""A model as the engines see it: a family, and for each of its parameters a matrix and a prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.priors import Prior
from bayes_splines.priors.penalties import Penalty
from bayes_splines.priors.shapes import BrokenStick, Rectifier
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """Cθ: one parameter at each row, on its link's scale.

    Attributes
    ----------
    tau_prior
        On each τ = 1/√λ of the penalty or, if `relative`, on τ over the family's scale.
    prior_rows
        Rows [L m] that give the unpenalized coefficients the prior Lθ ~ Normal(m, I). The rest is
        flat.
    prior
        On the parameter's typical value, which is the inverse link of the intercept.
    """

    parameter: Parameter
    matrix: Array
    penalty: Penalty
    tau_prior: Prior
    relative: bool
    prior_rows: Array
    prior: Prior | None = None
    rectifiers: tuple[Rectifier, ...] = ()
    stick: BrokenStick | None = None

    @property
    def constant(self) -> bool:
        """Whether it is one number beside the mean, such as σ often is."""
        return self.parameter.name != "mu" and self.matrix.shape[1] == 1

    @property
    def plain(self) -> Array:
        """The mask of the columns that have neither a penalty nor a shape."""
        plain = ~self.penalty.penalized
        for each in self.rectifiers:
            plain[each.columns] = False
        return plain

    def rectified(self, latent: Array) -> Array:
        """θ from the coefficients that carry the prior, which may have leading axes."""
        theta = latent.copy()
        for each in self.rectifiers:
            theta[..., each.columns] = each.apply(latent[..., each.columns])
        return theta

    def latent(self, theta: Array) -> Array:
        """The reverse."""
        latent = theta.copy()
        for each in self.rectifiers:
            latent[..., each.columns] = each.invert(theta[..., each.columns])
        return latent


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that defines a posterior.

    Attributes
    ----------
    predictors
        By the names of the family's parameters, the mean first.
    reduced
        The sufficient statistics, if R and f stand in for C and y. Then `extra_rows` and
        `extra_rss` make up the rest of the likelihood.
    """

    family: Family
    y: Array
    weight: Array | float
    size: Array | float
    predictors: dict[str, Predictor]
    typical_weight: float = 1.0
    reduced: Reduced | None = None
    extra_rows: int = 0
    extra_rss: float = 0.0

    @property
    def mean(self) -> Predictor:
        return self.predictors["mu"]

    @property
    def labels(self) -> list[str]:
        """The name of each λ."""
        each = self.predictors.values()
        return [p.parameter.qualified(label) for p in each for label in p.penalty.labels]

    def tau_name(self, predictor: Predictor) -> str:
        """What the variable that has a predictor's `tau_prior` is called."""
        if predictor.relative:
            return "ratio"
        alone = len(predictor.penalty) == len(self.labels)
        return "tau" if alone else f"{predictor.parameter.stem or 'mean_'}tau"

    @property
    def reported(self) -> list[str]:
        """The variables of which every engine returns draws."""
        each = self.predictors.values()
        names = [p.parameter.name if p.constant else p.parameter.coef for p in each]
        names += ["lam", "tau", "edf"] if self.labels else []
        return names + (["changepoint", "slope_change"] if self.mean.stick else [])

    def at(self, linear: dict[str, Any]) -> Parameters:
        return Parameters(self.family, linear, self.size, self.weight)

    def extra_log_density(self, log_scale: Any) -> Any:
        """What the rows that are not there add, given the scale at those that are."""
        return (
            -self.extra_rows * np.mean(log_scale)
            - self.extra_rss * np.exp(-2 * log_scale).mean() / 2
        )

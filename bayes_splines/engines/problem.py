"""A model as the samplers see it: matrices, penalty blocks, a family and priors."""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.families import IDENTITY, Family
from bayes_splines.priors import Prior, Priors
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Rectifier:
    """Makes a spline monotone: its coefficients become those with slopes softplus(slopes @ θ).

    Slopes well above 1 pass unchanged, so where the data clearly rise this is the ordinary
    smooth, with the same prior.
    """

    columns: slice
    slopes: Array

    def invert(self, theta: Array) -> Array:
        """The coefficients before rectifying, for each row of monotone ones."""
        slopes = np.maximum(theta @ self.slopes.T, 1e-12)
        return np.linalg.solve(self.slopes, (slopes + np.log(-np.expm1(-slopes))).T).T

    def apply(self, latent: Array) -> tuple[Array, Array]:
        """The monotone coefficients, and their Jacobian."""
        raw, inverse = self.slopes @ latent, np.linalg.inv(self.slopes)
        return inverse @ np.logaddexp(0, raw), inverse * scipy.special.expit(raw) @ self.slopes


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor Cθ.

    Attributes
    ----------
    blocks
        For each column, its penalty block, or -1 if it is free.
    labels, free_edf
        For each block, the name of its term and the number of that term's free columns.
    prior_rows
        Rows [L m] that give free coefficients the prior Lθ ~ Normal(m, I). The rest is flat.
    """

    matrix: Array
    blocks: Array
    labels: tuple[str, ...]
    free_edf: Array
    prior_rows: Array
    scale_prior: Prior
    rectifiers: tuple[Rectifier, ...] = ()

    @property
    def plain(self) -> Array:
        """The mask of the columns that have neither a penalty nor a shape."""
        plain = self.blocks < 0
        for each in self.rectifiers:
            plain[each.columns] = False
        return plain

    def rectified(self, latent: Array) -> tuple[Array, Array]:
        """θ from the coefficients that carry the prior, and its Jacobian."""
        theta, jacobian = latent.copy(), np.eye(len(latent))
        for each in self.rectifiers:
            theta[each.columns], jacobian[each.columns, each.columns] = each.apply(
                latent[each.columns]
            )
        return theta, jacobian


@dataclass(frozen=True, eq=False)
class BrokenStick:
    """`count` hinges in x, which is scaled here as (x − lower)/width to run from 0 to 1."""

    x: Array
    count: int
    lower: float
    width: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that defines a posterior.

    A Gaussian model with constant noise is given by its sufficient statistics: R and f stand in
    for C and y, and `extra_rows` and `extra_rss` make up the rest of the likelihood.

    Attributes
    ----------
    noise
        The predictor of log σ. It has one column if σ is constant, and is None without a σ.
    """

    family: Family
    priors: Priors
    y: Array
    weights: Array
    size: Array
    mean: Predictor
    noise: Predictor | None
    stick: BrokenStick | None = None
    typical_weight: float = 1.0
    extra_rows: int = 0
    extra_rss: float = 0.0

    @property
    def additive_noise(self) -> bool:
        """Whether σ is in the units of the mean's predictor, so that λ = σ²/τ² has none."""
        return self.family.link is IDENTITY

    @property
    def prior_on_ratio(self) -> bool:
        """Whether the mean's `scale_prior` is on τ/σ, and not on τ."""
        return self.additive_noise and self.priors.tau is None

    @property
    def sigma_prior(self) -> Prior | None:
        return self.priors.sigma or self.family.sigma_prior

    @property
    def noise_varies(self) -> bool:
        return self.noise is not None and len(self.noise.blocks) > 1

"""Coefficients that pass through a shape: the linear model that stands in for them, and their mode.

A monotone spline has θ = B softplus(Sℓ), and its prior is on ℓ. Let the data's misfit be
D = ½ ‖f − Rθ‖², with the gradient g along the slopes softplus(Sℓ). Its Hessian along ℓ is

    JᵀRᵀRJ + Sᵀ diag(g softplus″) S        J = ∂θ/∂ℓ

Gauss–Newton keeps only the first part. But where the data fall and the curve may not, J vanishes
and g does not. The linear model would then follow the data down, with a vast ℓ and a vast τ. So the
second part is kept wherever it is positive, as further rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from bayes_splines.latent.penalized import solve
from bayes_splines.latent.problem import Predictor
from bayes_splines.latent.reduction import Reduced, triangular
from bayes_splines.support.arrays import Array

_MOST_STEPS = 30
_SHARES = 0.5 ** np.arange(12)
# The fall in the penalized sum of squares at which the steps stop.
_SETTLED = 1e-3


class Tangent(NamedTuple):
    """About one `latent`: θ ≈ offset + jacobian @ ℓ, and `rows` [c y] for the Hessian's rest."""

    latent: Array
    offset: Array
    jacobian: Array
    rows: Array

    @classmethod
    def at(cls, latent: Array, predictor: Predictor, dense: Reduced) -> "Tangent":
        theta = predictor.rectified(latent)
        along_theta = (dense.root @ theta - dense.projection) @ dense.root
        jacobian = np.eye(len(latent))
        roots = np.zeros((len(latent), len(latent)))
        for each in predictor.rectifiers:
            own = each.columns
            jacobian[own, own] = each.jacobian(latent[own])
            active = scipy.special.expit(each.slopes @ latent[own])
            curvature = along_theta[own] @ each.from_slopes * active * (1 - active)
            roots[own, own] = np.sqrt(np.maximum(curvature, 0))[:, None] * each.slopes
        rows = np.column_stack([roots, roots @ latent])
        return cls(latent, theta - jacobian @ latent, jacobian, rows)

    def applied(self, dense: Reduced) -> Reduced:
        """The statistics of ℓ, from those of θ."""
        target = dense.projection - dense.root @ self.offset
        rows = np.vstack([np.column_stack([dense.root @ self.jacobian, target]), self.rows])
        return replace(dense, triangle=triangular(rows)).with_rss(dense.rss)


def shaped_mode(latent: Array, predictor: Predictor, dense: Reduced, lam: Array) -> Array:
    """The likeliest ℓ at these λ, by Newton's steps from a start, each as long as is best."""
    precision, prior = predictor.penalty.precision(lam), predictor.prior_rows

    def squares(trials: Array) -> Array:
        misfit = dense.projection - predictor.rectified(trials) @ dense.root.T
        surprise = trials @ prior[:, :-1].T - prior[:, -1]
        return np.vecdot(misfit, misfit) + np.vecdot(surprise, surprise) + trials**2 @ precision

    for _ in range(_MOST_STEPS):
        linear = Tangent.at(latent, predictor, dense).applied(dense).with_rows(prior)
        step = solve(linear, predictor.penalty, lam).coefficients - latent
        trials = latent + _SHARES[:, None] * step
        falls = squares(latent) - squares(trials)
        if falls.max() < _SETTLED:
            break
        latent = trials[falls.argmax()]
    return latent

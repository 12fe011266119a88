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

from bayes_splines.latent.penalized import solve
from bayes_splines.latent.problem import Predictor
from bayes_splines.latent.reduction import Reduced, triangular
from bayes_splines.support.arrays import Array

_MOST_STEPS = 30
# The line search tries all these shares of Newton's step at once.
_SHARES = 0.5 ** np.arange(12)
# The fall in the penalized sum of squares at which the steps stop.
_SETTLED = 1e-3


class Tangent(NamedTuple):
    """The linearization θ ≈ offset + jacobian @ ℓ of a shape constraint, about ℓ = `latent`.

    `rows` holds pseudo-observations [c y] of ℓ, which supply the part of the misfit's Hessian that
    the linearization leaves out.
    """

    latent: Array
    offset: Array
    jacobian: Array
    rows: Array

    @classmethod
    def at(cls, latent: Array, predictor: Predictor, dense: Reduced) -> "Tangent":
        """Linearize θ = B softplus(Sℓ) about ℓ = `latent`, for the misfit ½ ‖f − Rθ‖² of `dense`.

        That map makes a spline monotone, by passing the slopes of unconstrained coefficients ℓ
        through softplus. Laplace's method needs a model that is linear in ℓ. [R f] is the data's QR
        reduction.

        The linear model lacks the Hessian's term Sᵀ diag(h) S, with h = (gradient along θ)ᵀB ×
        softplus″(Sℓ). The rows √max(h, 0) S supply it. Their response is their value at `latent`,
        so they add no gradient.
        """
        theta = predictor.rectified(latent)
        gradient = (dense.root @ theta - dense.projection) @ dense.root
        jacobian = np.eye(len(latent))
        roots = np.zeros((len(latent), len(latent)))
        for rectifier in predictor.rectifiers:
            columns = rectifier.columns
            jacobian[columns, columns] = rectifier.jacobian(latent[columns])
            roots[columns, columns] = rectifier.bending(latent[columns], gradient[columns])
        rows = np.column_stack([roots, roots @ latent])
        return cls(latent, theta - jacobian @ latent, jacobian, rows)

    def applied(self, dense: Reduced) -> Reduced:
        """Turn the sufficient statistics [R f] of θ into those of the latent coefficients ℓ.

        θ is a shape-constrained spline's coefficients, and ℓ the unconstrained ones that have the
        Gaussian prior. Ordinary penalized least squares can then fit ℓ.

        With θ = offset + Jℓ, the rows become [RJ, f − R offset]. The rows that carry the rest of
        the Hessian are added, and so is the residual sum of squares.
        """
        target = dense.projection - dense.root @ self.offset
        rows = np.vstack([np.column_stack([dense.root @ self.jacobian, target]), self.rows])
        return replace(dense, triangle=triangular(rows)).with_rss(dense.rss)


def shaped_mode(latent: Array, predictor: Predictor, dense: Reduced, lam: Array) -> Array:
    """The posterior mode of a shape-constrained predictor's latent coefficients ℓ, given λ.

    A constraint such as monotonicity makes the coefficients θ(ℓ) nonlinear in the unconstrained ℓ,
    so one solve is not enough. Newton's method with a line search starts from `latent`. For the
    data's statistics [R f], the prior rows [L m] and the penalty Λ, it minimizes

        ‖f − Rθ(ℓ)‖² + ‖Lℓ − m‖² + ℓᵀΛℓ
    """
    precision = predictor.penalty.precision(lam)
    prior = predictor.prior_rows

    def objective(trials: Array) -> Array:
        """The penalized sum of squares of each ℓ along the last axis."""
        misfit = dense.projection - predictor.rectified(trials) @ dense.root.T
        prior_misfit = trials @ prior[:, :-1].T - prior[:, -1]
        squares = np.vecdot(misfit, misfit) + np.vecdot(prior_misfit, prior_misfit)
        return squares + trials**2 @ precision

    for _ in range(_MOST_STEPS):
        linear = Tangent.at(latent, predictor, dense).applied(dense).with_rows(prior)
        step = solve(linear, predictor.penalty, lam).coefficients - latent
        trials = latent + _SHARES[:, None] * step
        falls = objective(latent) - objective(trials)
        if falls.max() < _SETTLED:
            break
        latent = trials[falls.argmax()]
    return latent

"""A Taylor expansion of a log likelihood in the coefficients, which stands in for many rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from bayes_splines.latent.problem import Problem
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.working import observed_over_time, rows_of_mean
from bayes_splines.samplers.hmc.likelihood import LogLikelihood
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.support.arrays import Array

# Steps for central differences of the score. A second difference needs a longer one, because it
# magnifies rounding error more.
_FIRST_DIFFERENCE_STEP = 1e-4
_SECOND_DIFFERENCE_STEP = 0.01
# The rate of the exponential correction is a divisor, so it is kept this far from zero.
_LEAST_RATE = 1e-3
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A log likelihood in all the parameters' coefficients, to second order about `centre`.

    With d the offset from the centre, it is gradientᵀd − dᵀ curvature d/2. If the family has
    parameters besides the mean, the two third-order terms that matter most are included too.

    Attributes
    ----------
    centre
        Each parameter's coefficients at the point of expansion, the mean's first.
    gradient, curvature
        The gradient and the negative Hessian there.
    third_derivatives
        One for each coefficient of the other parameters. It is 0 unless the parameter is constant.
    information_gradient
        The gradient of the log of the mean's information, in the other parameters' coefficients.
        For a Gaussian's log σ it is −2. None if the mean is the only parameter.
    """

    centre: dict[str, Array]
    gradient: Array
    curvature: Array
    third_derivatives: Array
    information_gradient: Array | None = None

    def plus(self, other: "Quadratic", sign: int = 1) -> "Quadratic":
        """Add the Taylor expansion of other rows' log likelihood, or with sign −1 subtract it.

        Both must have the same centre. Large data are expanded a part at a time and summed, and the
        rows that keep their exact likelihood are then taken out again.
        """
        return replace(
            self,
            gradient=self.gradient + sign * other.gradient,
            curvature=self.curvature + sign * other.curvature,
            third_derivatives=self.third_derivatives + sign * other.third_derivatives,
        )

    def added_to(self, likelihood: LogLikelihood) -> LogLikelihood:
        """Build a cheap log likelihood for HMC: this Taylor expansion plus a few rows' exact one.

        The expansion stands for most of the data, and `likelihood` is that of the rows that it
        would describe badly.
        """
        ends = np.cumsum([len(coefficients) for coefficients in self.centre.values()])

        def summed(theta: Named, value: bool, gradient: bool) -> tuple[Array, dict[str, Array]]:
            """Sum a few rows' exact log likelihood and the Taylor expansion of all the others'."""
            total, gradients = likelihood(theta, value, gradient)
            offset = np.hstack([theta[name] - centre for name, centre in self.centre.items()])
            expansion_value, expansion_gradient = self._value_and_gradient(offset)
            if gradient:
                parts = np.hsplit(expansion_gradient, ends[:-1])
                for name, part in zip(self.centre, parts, strict=True):
                    gradients[name] += part
            return total + expansion_value, gradients

        return summed

    def _value_and_gradient(self, offset: Array) -> tuple[Array, Array]:
        """Evaluate a log likelihood's Taylor expansion, which spares HMC from reading every row.

        Returns it and its gradient at the coefficients' offsets d from the centre,
        (draw, coefficient). Split d into the mean's part m and the other parameters' part s. With
        the gradient g, the curvature H, its diagonal h for s, r = −third derivative/h, and the
        gradient a along s of the log of the mean's information (−2 for a Gaussian's log σ),

            value = gᵀd − dᵀHd/2
                    − (exp(aᵀs) − 1) mᵀHₘₘm/2
                    − Σⱼ hⱼ [(exp(rⱼsⱼ) − 1 − rⱼsⱼ)/rⱼ² − sⱼ²/2]

        The third-order terms enter as exponentials because cubics would be unbounded above.
        """
        gradient = self.gradient - offset @ self.curvature
        value = np.vecdot(offset, gradient + self.gradient) / 2
        if self.information_gradient is None:
            return value, gradient

        width = len(self.centre["mu"])
        m, s = np.hsplit(offset, [width])
        curvature_times_m = m @ self.curvature[:width, :width]
        mean_form = np.vecdot(m, curvature_times_m) / 2
        information_ratio = np.exp(s @ self.information_gradient)

        h = np.abs(np.diag(self.curvature)[width:]) + _TINY
        skewed = np.abs(self.third_derivatives) > _LEAST_RATE * h
        r = np.where(skewed, -self.third_derivatives / h, _LEAST_RATE)
        # The derivative in s of the square bracket above.
        bracket_gradient = np.expm1(r * s) / r - s
        bracket = bracket_gradient / r - s**2 / 2

        value -= (information_ratio - 1) * mean_form + bracket @ h
        gradient[:, :width] -= (information_ratio - 1)[:, None] * curvature_times_m
        through_information = np.outer(information_ratio * mean_form, self.information_gradient)
        gradient[:, width:] -= through_information + h * bracket_gradient
        return value, gradient


def expansion(part: Problem, centre: dict[str, Array]) -> Quadratic:
    """Expand some rows' log likelihood in the coefficients, about the coefficients `centre`.

    The result stands in for those rows, so that HMC need not read them at every step. For
    parameters a and b with design matrices X and scores u = ∂ log p(y)/∂η, the gradient is Xₐᵀuₐ
    and the curvature is Xₐᵀ diag(−∂u_b/∂ηₐ) X_b. Scores are differentiated numerically.
    """
    if part.mean.follow_up is not None:
        return _expansion_over_time(part, centre)
    family = part.family
    matrices = {name: part.predictors[name].matrix for name in centre}
    at = part.at_coefficients(centre)

    def scores_after(name: str, step: Array | float) -> Mapping[str, Array]:
        """Compute every row's scores after adding a step to one parameter's linear predictor."""
        return family.scores(part.y, at.moved(name, at.linear[name] + step))

    blocks = {}
    for a, b in combinations_with_replacement(centre, 2):
        # A mean with a scale has the units of y, so its step is a share of the sd.
        unit = family.sd(at) if a == "mu" and family.scale else 1
        step = _FIRST_DIFFERENCE_STEP * unit
        information = (scores_after(a, -step)[b] - scores_after(a, step)[b]) / (2 * step)
        blocks[a, b] = (matrices[a].T * information) @ matrices[b]
        blocks[b, a] = blocks[a, b].T
    curvature = np.block([[blocks[a, b] for b in centre] for a in centre])
    scores = family.scores(part.y, at)
    gradient = np.concatenate([scores[name] @ matrices[name] for name in centre])

    # A constant parameter other than the mean, such as log σ, has a skewed likelihood. Its third
    # derivative is kept too, as a second difference of its total score. Those with terms get zeros.
    third_derivatives = [np.empty(0)]
    step = _SECOND_DIFFERENCE_STEP
    for name in list(centre)[1:]:
        if len(centre[name]) == 1:
            totals = [scores_after(name, shift)[name].sum() for shift in (-step, 0, step)]
            third_derivatives.append(np.diff(totals, 2) / step**2)
        else:
            third_derivatives.append(np.zeros_like(centre[name]))
    return Quadratic(centre, gradient, curvature, np.concatenate(third_derivatives))


def _expansion_over_time(part: Problem, centre: dict[str, Array]) -> Quadratic:
    """Expand a hazard model's log likelihood, in which a row depends on its whole time at risk.

    The result stands in for the rows in HMC. A Newton step from the coefficients `centre` solves a
    least-squares problem with the triangle R and the response f. So −‖f − Rθ‖²/2 is the expansion,
    with the gradient Rᵀ(f − Rθ) and the curvature RᵀR. It has no third derivatives.
    """
    at = part.at_coefficients(centre)
    working = observed_over_time(part, at, rows_of_mean(part, at)).rows
    assert isinstance(working, Reduced)
    gradient = (working.projection - working.root @ centre["mu"]) @ working.root
    return Quadratic(centre, gradient, working.root.T @ working.root, np.empty(0))

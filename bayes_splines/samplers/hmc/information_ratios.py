"""How the data's information about some coefficients changes with the rest of the model.

Lower noise pins a curve down more tightly, and so does a smaller spread between groups or a weaker
correlation in time. Coefficients that were standardized by their information at the mode alone
would lie in a funnel. So that information is multiplied by an approximate *information ratio*,

    log (information / information at the mode) = Σₖ fₖ(Δₖ) + Σ (θ − θ̂)ᵀc

Here Δₖ is a hyperparameter's distance from its mode. Each fₖ is a line plus three hyperbolas, which
passes through the true values at two points on either side, and goes on straight. The second sum is
over the coefficients of any other parameter that has terms, such as a noise curve. The ratio only
chooses coordinates: a poor one would slow the chains, and never change the posterior.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_splines.latent.marginal import Eliminated
from bayes_splines.latent.working import Working
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.support.arrays import Array
from bayes_splines.support.threads import in_parallel

# Δ is in units of two posterior sds. The unit is bounded, so that the probes are neither lost in
# rounding nor sent to absurd values of a hyperparameter that the data leave vague.
_SDS_PER_UNIT = 2
_UNIT_RANGE = 0.05, 2.5
# The Δ at which the hyperbolas bend, and at which the true information is computed. Both span the
# range that the chains visit, and there are as many probes as f has coefficients.
_KNOTS = np.array([-1.0, 0.0, 1.0])[:, None]
_PROBED = np.array([-1.8, -0.8, 0.8, 1.8])
# Each hyperbola rounds its corner over half the distance between knots. This is that width squared.
_CORNER = 0.25

type RatioBackward = Callable[[Array, Array, Named], None]


class LinearEffect(NamedTuple):
    """The part (θ − θ̂)ᵀc of a log ratio that another parameter's coefficients θ contribute.

    `modal` is θ̂, and `slopes` is c, of the shape (coefficient, ratio).
    """

    modal: Array
    slopes: Array


@dataclass(frozen=True, eq=False)
class InformationRatio:
    """An approximation to log (information / information at the mode), for some coordinates.

    Each matrix has a column for each coordinate, or one column for them all.

    Attributes
    ----------
    positions, mode, units
        The hyperparameters that matter, their modal values, and the unit of each one's distance Δ.
    coefficients
        The coefficients of `_basis`: the lines' rows, and then those of each hyperbola.
    effects
        The contribution of each other parameter that has terms, by its name.
    """

    positions: Array
    mode: Array
    units: Array
    coefficients: Array
    effects: Mapping[str, LinearEffect]

    @classmethod
    def of_effects(cls, effects: Mapping[str, LinearEffect]) -> "InformationRatio":
        """Build a log(information / its modal value) that is linear in other parameters' θ alone.

        HMC rescales coefficients by such a ratio, as when σ has terms of its own. `effects`
        holds, by parameter, the modal coefficients θ̂ and the slopes c of its term (θ − θ̂)ᵀc. The
        empty arrays say that no hyperparameter plays a part.
        """
        return cls(np.empty(0, int), np.empty(0), np.empty(0), np.empty((0, 1)), effects)

    @classmethod
    def of_distance(cls, position: int, mode: float) -> "InformationRatio":
        """Build a log ratio that is one hyperparameter's distance from its mode, as log σ/σ̂ is.

        HMC rescales latent AR(1) states by it when σ is constant.
        """
        # Of the basis functions, the first is the distance itself. It gets 1, and the others 0.
        line_alone = np.eye(len(_PROBED), 1)
        return cls(np.array([position]), np.array([mode]), np.ones(1), line_alone, {})

    def forward(self, hyper: Array, values: Named) -> tuple[Array, RatioBackward]:
        """Approximate log(information / its modal value) for some coefficients, as (chain, ratio).

        HMC rescales the coefficients by it, so that no funnel opens as σ, say, falls. `hyper`
        (chain, hyperparameter) is one predictor's hyperparameters. `values` holds the coefficients
        θ of the other parameters. Also returns the function that passes gradients back.
        """
        distances = (hyper[:, self.positions] - self.mode) / self.units
        basis, derivatives = _basis(distances)
        log_ratio = basis.reshape(len(hyper), -1) @ self.coefficients
        for name, effect in self.effects.items():
            log_ratio = log_ratio + (values[name] - effect.modal) @ effect.slopes

        def backward(log_ratio_gradient: Array, hyper_gradient: Array, gradients: Named) -> None:
            """Pass the gradient along the log information ratios back to what they depend on.

                Δ = (hyper − mode) / units
                log ratio = basis(Δ) @ coefficients + Σ (θ − θ̂) @ slopes

            A ratio is the data's information over its modal value, and HMC rescales coefficients by
            it. Adds in place to `hyper_gradient`, and to the entry of each θ in `gradients`.
            """
            for name, effect in self.effects.items():
                gradients[name] += log_ratio_gradient @ effect.slopes.T
            if self.coefficients.shape[1] < log_ratio_gradient.shape[1]:
                # One column was broadcast to all the coordinates, so their gradients add up.
                log_ratio_gradient = log_ratio_gradient.sum(axis=1, keepdims=True)
            basis_gradient = (log_ratio_gradient @ self.coefficients.T).reshape(derivatives.shape)
            distance_gradient = (basis_gradient * derivatives).sum(axis=1)
            hyper_gradient[:, self.positions] += distance_gradient / self.units

        return log_ratio, backward


def _basis(distances: Array) -> tuple[Array, Array]:
    """Evaluate a smooth basis with straight tails, and its derivatives, at some distances Δ.

    It interpolates the log of the data's information along each hyperparameter, for HMC's scaling,
    and straight tails extrapolate safely. Δ is the scaled distance from the mode. The functions are
    Δ itself and, for each knot k, √(¼ + (Δ − k)²) − √(¼ + k²). All are zero at Δ = 0. `distances`
    is (chain, hyperparameter), and both results are (chain, function, hyperparameter).
    """
    line = distances[:, None]
    offsets = line - _KNOTS
    hyperbolas = np.sqrt(_CORNER + offsets * offsets)
    at_zero = np.sqrt(_CORNER + _KNOTS**2)
    basis = np.concatenate([line, hyperbolas - at_zero], axis=1)
    derivatives = np.concatenate([np.ones_like(basis[:, :1]), offsets / hyperbolas], axis=1)
    return basis, derivatives


class Probes:
    """The true information at a fit's mode, and at four points along each hyperparameter."""

    def __init__(
        self,
        fit: Working,
        covariance: Array,
        to_point: Callable[[Array], Array],
        measure: Callable[[Eliminated], Named],
    ) -> None:
        """Measure the data's information at the mode, and with each hyperparameter moved in turn.

        HMC interpolates between these probes, to rescale coefficients cheaply as the
        hyperparameters move. `covariance` is that of the coordinates in which the hyperparameters
        are sampled, and `to_point` takes those to the hyperparameters. `measure` returns the
        information about each block of coefficients, from the model's statistics at one point.
        """
        model = fit.conditional.model
        point = fit.mode.point
        # Skip those that only set the prior of the design matrix's coefficients, such as a smooth's
        # sd τ. They leave the data's information as it is.
        self.positions = np.flatnonzero(~fit.hyper.diagonal & ~_dense_pair_mask(fit))
        self.mode = point[self.positions]
        sds = np.sqrt(np.diag(covariance)[self.positions])
        # The probes' distances are in units of a few posterior sds, kept within safe bounds.
        self.units = np.clip(_SDS_PER_UNIT * sds, *_UNIT_RANGE)
        self.at_mode = measure(fit.conditional.eliminated)

        unit_steps = np.eye(len(point))[self.positions] * self.units[:, None]
        points = [to_point(point + distance * step) for distance in _PROBED for step in unit_steps]

        def measure_at(probe: Array) -> Named:
            """Measure at one point, on a copy of the model, since threads cannot share a cache."""
            return measure(replace(model).eliminated(np.clip(probe, *fit.hyper.bounds)))

        self.at_probes = list(in_parallel(measure_at, points))

    def ratio(self, block: str, effects: Mapping[str, LinearEffect]) -> InformationRatio:
        """Interpolate log(information / its modal value) through the points where it was measured.

        HMC rescales one `block` by the result: "dense" for ordinary coefficients, or "groups" for
        random effects. The result is a curve in each hyperparameter, plus `effects`: linear terms
        in the coefficients of the family's other parameters, such as those of a varying log σ.
        """
        modal = self.at_mode[block]
        probed = np.reshape([measured[block] for measured in self.at_probes], (-1, len(modal)))
        log_ratios = np.log(probed / modal)
        basis_at_probes = _basis(_PROBED[:, None])[0][..., 0]
        coefficients = np.linalg.solve(basis_at_probes, log_ratios.reshape(len(_PROBED), -1))
        coefficients = coefficients.reshape(log_ratios.shape)
        return InformationRatio(self.positions, self.mode, self.units, coefficients, effects)


def _dense_pair_mask(fit: Working) -> Array:
    """Mark the sds and correlation of random intercepts and slopes that have their own columns.

    These hyperparameters change only the prior of the design matrix's coefficients, so HMC need not
    measure how the data's information varies with them.
    """
    hyper = fit.hyper
    mask = np.zeros(len(hyper), dtype=bool)
    # `level` is the position of the intercepts' sd, and the slopes' sd comes next.
    for pair, level in enumerate(hyper.penalty.pairs):
        # Effects that are integrated out by group have no columns, and so no penalty weights.
        if hyper.penalty.weights[level].any():
            correlation = hyper.place["correlation"].start + pair
            mask[[level, level + 1, correlation]] = True
    return mask

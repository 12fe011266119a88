"""The coefficients that have columns, from `Geometry`'s coordinates, and the chain rule back.

Arrays have a row for each chain. Each `forward` returns the coefficients, the log of their prior
density and of the Jacobian, and a function that takes the gradient along the coefficients to the
gradients along its own arguments.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.pairs import decorrelated_columns, with_slopes_restored
from bayes_splines.latent.working import Working
from bayes_splines.samplers.hmc.lone import LoneRows
from bayes_splines.support.arrays import Array

type Forward = tuple[Any, Array | float, Callable[..., Any]]


class StandardizedDense:
    """A predictor's dense coefficients. The coordinates are the free ones, and then the rest.

    With the gain g, the information I and score s of each coordinate, and its prior precision p,

        v = 1/(gI + p)        w = vg(s − the later blocks' pull) + √v z
        θ = origin + w @ axes
    """

    def __init__(self, fit: Working, noise: Working | None = None) -> None:
        """`noise` is the fit of any noise curve that this predictor is the mean of."""
        self.geometry = geometry = Geometry.of(fit)
        self.predictor = fit.predictor
        penalized = fit.predictor.penalty.penalized
        self.size, free = len(penalized), len(geometry.origin)
        self.origin = np.zeros(self.size)
        self.origin[~penalized] = geometry.origin
        self.axes = np.zeros((self.size, self.size))
        self.axes[:free, ~penalized] = geometry.whitening.T
        self.axes[free:, ~penalized] = (geometry.following @ geometry.axes).T
        self.axes[free:, penalized] = geometry.axes.T
        # A free coordinate is one with unit information, no score and no prior.
        self.information = np.append(np.ones(free), geometry.information)
        self.score = np.append(np.zeros(free), geometry.score)
        self.weights = np.pad(geometry.weights, ((0, 0), (free, 0)))
        self.unpenalized = (~penalized).astype(float)

        # Each block but the last, with the pull of those after it.
        self.blocks = [
            (slice(free + start, free + end), np.ascontiguousarray(geometry.pull[start:end, end:]))
            for start, end in pairwise([0, *geometry.ends[:-1]])
        ]
        self.modal_precision = self.information + fit.solution.lam @ self.weights
        self.lone = (
            LoneRows.of(fit, noise, self.origin, self.axes, 1 / self.modal_precision)
            if noise
            else None
        )
        self.pairs = _Pairs(fit) if fit.predictor.penalty.has_dense_pairs else None

    def forward(
        self,
        z: Array,
        lam: Array,
        regression: Array,
        gain: Array | float,
        shift: Array | float,
        lone_log_gains: Array | None,
        value: bool,
    ) -> Forward:
        """θ plus a `shift`, with the log density if its `value` is wanted."""
        predictor, penalty = self.predictor, self.predictor.penalty
        information = gain * self.information
        variance = 1 / (information + lam @ self.weights)
        sd = np.sqrt(variance)
        trust = variance * gain
        rotated = trust * self.score + sd * z
        for own, pull in reversed(self.blocks):
            rotated[:, own] -= trust[:, own] * (rotated[:, own.stop :] @ pull.T)
        mean = rotated - sd * z
        log_density: Array | float = 0.0
        if self.lone and lone_log_gains is not None:
            rotated, log_density, through_lone = self.lone.forward(
                rotated, variance, lone_log_gains
            )
        latent = rotated @ self.axes + (self.origin + shift)

        # The prior: each penalized coefficient is normal about its mean, and Lθ ~ Normal(m, I).
        precision = lam @ penalty.weights
        centred = latent
        if self.pairs:
            latent, centred, through_pairs = self.pairs.forward(latent, precision, regression)
        proper = precision + self.unpenalized
        squares = centred * centred
        root = predictor.prior_rows[:, :-1]
        surprise = latent @ root.T - predictor.prior_rows[:, -1]
        if value:
            terms = np.log(variance * proper) - precision * squares
            log_density = log_density + (terms.sum(axis=1) - np.vecdot(surprise, surprise)) / 2

        def backward(gradient: Array) -> tuple[Any, ...]:
            """The gradients along z, λ, γ, each log gain, those of the lone rows, and the shift."""
            for each in predictor.rectifiers:
                active = scipy.special.expit(latent[:, each.columns] @ each.slopes.T)
                along_slopes = gradient[:, each.columns] @ each.from_slopes
                gradient[:, each.columns] = along_slopes * active @ each.slopes
            if len(root):
                gradient -= surprise @ root
            along_precision = (1 / proper - squares) / 2
            along_regression = np.zeros(regression.shape)
            if self.pairs:
                gradient = through_pairs(gradient, along_precision, along_regression)
            else:
                gradient -= precision * centred

            along_rotated = gradient @ self.axes.T
            along_lone, along_log_variance = (
                through_lone(along_rotated) if self.lone else (None, 0.0)
            )
            for own, pull in self.blocks:
                along_rotated[:, own.stop :] -= (along_rotated[:, own] * trust[:, own]) @ pull
            along_z = along_rotated * sd
            along_log_trust = along_rotated * mean
            # gI + p enters through the trust, through √v, and through the Jacobian ½ log v.
            along_total = -(along_log_trust + along_log_variance + (along_z * z + 1) / 2) * variance
            along_lam = along_total @ self.weights.T + along_precision @ penalty.weights.T
            along_log_gain = along_log_trust + along_total * information
            return along_z, along_lam, along_regression, along_log_gain, along_lone, gradient

        return (
            predictor.rectified(latent) if predictor.rectifiers else latent,
            log_density,
            backward,
        )


class _Pairs:
    """Random slopes b whose prior mean is γ times their levels a.

    The geometry's coordinates are a and e = b − γ̂a, for the modal γ̂. The prior mean of e is then
    m = (γ − γ̂)a, and e follows it by the share that the data leave to the prior, p/(p + I).
    """

    def __init__(self, fit: Working) -> None:
        self.penalty = fit.predictor.penalty
        self.modal = fit.conditional.regression
        edf = np.clip(fit.solution.column_edf, 0, 1 - 1e-12)
        self.information = fit.solution.precision * edf / (1 - edf)

    def forward(
        self, start: Array, precision: Array, regression: Array
    ) -> tuple[Array, Array, Any]:
        """The coefficients, those less their prior means, and the function that passes back."""
        columns, change = self.penalty.paired_columns, regression - self.modal
        means = np.zeros(start.shape)
        for pair, (levels, slopes) in enumerate(columns):
            means[:, slopes] = change[:, [pair]] * start[:, levels]
        shares = precision / (precision + self.information + 1e-300)
        moved = start + shares * means
        centred = moved - means

        def backward(gradient: Array, along_precision: Array, along_regression: Array) -> Array:
            """The gradient along `start`. Those along each precision and γ are added in place."""
            pull = precision * centred
            gradient = decorrelated_columns(gradient, self.penalty, self.modal) - pull
            for pair, (levels, slopes) in enumerate(columns):
                share, along_slopes = shares[:, slopes], gradient[:, slopes]
                along_mean = share * along_slopes + pull[:, slopes]
                of_share = share * (1 - share) / precision[:, slopes]
                along_precision[:, slopes] += along_slopes * means[:, slopes] * of_share
                along_regression[:, pair] = np.vecdot(along_mean, start[:, levels])
                gradient[:, levels] += change[:, [pair]] * along_mean
            return gradient

        return with_slopes_restored(moved, self.penalty, self.modal), centred, backward

"""One predictor's coefficients from `Geometry`'s coordinates, and the chain rule back again.

Arrays have a row for each chain. Each `forward` returns the coefficients, the log of their prior
density and of the Jacobian if its `value` is wanted, and a function that takes their slopes to
those of its arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.working import Working
from bayes_splines.support.arrays import Array

type Forward = tuple[Any, Array, Callable[..., Any]]


class Standardized:
    """The coefficients that have columns. The coordinates are the free ones, and then the rest."""

    def __init__(self, working: Working) -> None:
        self.geometry = geometry = Geometry.of(working)
        self.predictor, penalized = working.predictor, working.predictor.penalty.penalized
        self.free, self.size = len(geometry.origin), len(penalized)
        self.origin, self.axes = np.zeros(self.size), np.zeros((self.size, self.size))
        self.origin[~penalized] = geometry.origin
        self.axes[: self.free, ~penalized] = geometry.whitening.T
        self.axes[self.free :, ~penalized] = (geometry.following @ geometry.axes).T
        self.axes[self.free :, penalized] = geometry.axes.T
        # A free coordinate is one with unit information, no score and no prior.
        self.information = np.append(np.ones(self.free), geometry.information)
        self.score = np.append(np.zeros(self.free), geometry.score)
        self.weights = np.pad(geometry.weights, ((0, 0), (self.free, 0)))
        # Only later blocks pull on earlier ones, so most of the coupling is zero.
        pulled, pulling = np.nonzero(geometry.coupling)
        rows, columns = pulled.max(initial=-1) + 1, pulling.min(initial=self.size)
        self.coupling = geometry.coupling[:rows, columns:].copy()
        self.pulled, self.pulling = (
            slice(self.free, self.free + rows),
            slice(self.free + columns, None),
        )
        self.unpenalized = (~penalized).astype(float)
        self.pairs = _Pairs(working) if working.predictor.penalty.pairs else None

    def forward(
        self,
        z: Array,
        lam: Array,
        shear: Array,
        gain: Array | float,
        shift: Array | float,
        value: bool,
    ) -> Forward:
        """`gain` multiplies the pilot's information, and `shift` is taken from the coefficients."""
        predictor, information = self.predictor, gain * self.information
        variance = 1 / (information + lam @ self.weights)
        sd, trust = np.sqrt(variance), variance * gain
        alone = trust * self.score + sd * z
        pull = np.zeros(z.shape)
        pull[:, self.pulled] = alone[:, self.pulling] @ self.coupling.T
        latent = self.origin + (alone - trust * pull) @ self.axes - shift
        precision, apart = lam @ predictor.penalty.weights, latent
        if self.pairs:
            latent, apart, unpaired = self.pairs.forward(latent, precision, shear)
        root, mean = predictor.prior_rows[:, :-1], predictor.prior_rows[:, -1]
        surprise, squares = latent @ root.T - mean, apart * apart
        proper, log_density = precision + self.unpenalized, np.zeros(1)
        if value:
            terms = np.log(variance * proper) - precision * squares
            log_density = (terms.sum(axis=1) - np.vecdot(surprise, surprise)) / 2

        def backward(slope: Array) -> tuple[Array, ...]:
            """The slopes along z, λ, γ, log gain, and the coefficients before their shapes."""
            for each in predictor.rectifiers:
                active = scipy.special.expit(latent[:, each.columns] @ each.slopes.T)
                slope[:, each.columns] = (
                    slope[:, each.columns] @ each.from_slopes * active @ each.slopes
                )
            slope -= precision * apart + surprise @ root if len(root) else precision * apart
            direct, of_shear = (1 / proper - squares) / 2, np.zeros(shear.shape)
            if self.pairs:
                unpaired(slope, direct, of_shear)
            rotated = slope @ self.axes.T
            of_alone = rotated.copy()
            of_alone[:, self.pulling] -= (rotated * trust)[:, self.pulled] @ self.coupling
            of_z = of_alone * sd
            of_log_trust = (of_alone * self.score - rotated * pull) * trust
            of_precision = -(of_log_trust + (of_z * z + 1) / 2) * variance
            of_lam = of_precision @ self.weights.T + direct @ predictor.penalty.weights.T
            return of_z, of_lam, of_shear, of_log_trust + of_precision * information, slope

        return (
            predictor.rectified(latent) if predictor.rectifiers else latent,
            log_density,
            backward,
        )


class _Pairs:
    """Each slope b follows its prior mean γa, as far as the data leave it to the prior."""

    def __init__(self, working: Working) -> None:
        edf, precision = (
            np.clip(working.solution.column_edf, 0, 1 - 1e-12),
            working.solution.precision,
        )
        self.columns = working.predictor.penalty.paired_columns
        self.information = precision * edf / (1 - edf)

    def forward(self, latent: Array, precision: Array, shear: Array) -> tuple[Array, Array, Any]:
        """The coefficients, those less their prior means, and what passes slopes back in place."""
        latent, means = latent.copy(), np.zeros(latent.shape)
        shares = precision / (precision + self.information + 1e-300)
        for pair, (a, b) in enumerate(self.columns):
            means[:, b] = shear[:, [pair]] * latent[:, a]
        latent += shares * means
        apart = latent - means

        def backward(slope: Array, of_precision: Array, of_shear: Array) -> None:
            for pair, (a, b) in enumerate(self.columns):
                own, share = precision[:, b], shares[:, b]
                of_mean = share * slope[:, b] + own * apart[:, b]
                of_precision[:, b] += slope[:, b] * means[:, b] * share * (1 - share) / own
                of_shear[:, pair] = np.vecdot(of_mean, latent[:, a])
                slope[:, a] += shear[:, [pair]] * of_mean

        return latent, apart, backward


class Stick:
    """A broken stick's changes of slope, as whitened departures from their least-squares values.

    In these coordinates Jeffreys' prior is flat, and the positions can jump between their modes
    while everything else stays where it is.
    """

    def __init__(self, working: Working, bounded: bool) -> None:
        assert working.predictor.stick is not None
        self.stick, self.plain = working.predictor.stick, working.predictor.plain
        self.hinges, self.size = working.hinges()[0], self.stick.count
        # Under a log or logit link, a wide prior keeps counts that separate finite.
        self.precision = 30.0**-2 if bounded else 0.0

    def forward(self, z: Array, positions: Array) -> Forward:
        """The changes of slope, what they take from the coefficients, and what they add to η."""
        lower, scores, overlap, _ = self.hinges.solve(positions)
        whitening = np.linalg.inv(lower)
        changes = np.einsum("cij,ci->cj", whitening, scores + z)
        taken = np.zeros((*positions.shape, len(self.plain)))
        taken[..., self.plain] = overlap @ self.hinges.to_coefficients.T
        hinges = np.maximum(self.stick.x - positions[..., None], 0)
        shift, bend = ((changes[:, None] @ each)[:, 0] for each in (taken, hinges))

        def backward(of_coefficients: Array, of_bend: Array) -> Array:
            of_changes = hinges @ of_bend[..., None] - taken @ of_coefficients[..., None]
            return (whitening @ of_changes)[..., 0] - self.precision * z

        return (changes, shift, bend), -self.precision * (z * z).sum(axis=1) / 2, backward

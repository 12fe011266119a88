"""R-hat and effective sample size, from ranks, for many variables at once.

They are ArviZ's measures. ArviZ takes one variable at a time, and so longer than our sampling.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.support.arrays import Array

LARGEST_RHAT = 1.01
SMALLEST_ESS = 400
# Short chains set out from this many points. Those that share a start are a superchain.
SUPERCHAINS = 8


@dataclass(frozen=True)
class Health:
    """The worst of the diagnostics over the variables. `ess` is the lesser of bulk and tail."""

    divergences: int
    rhat: float
    ess: float

    @classmethod
    def of(cls, series: Array, divergences: int, superchains: int = 0) -> "Health":
        rhat, ess = mixing(series, superchains)
        # Chains that never moved have no diagnostics at all, which must not pass for good ones.
        return cls(
            divergences, float(np.fmax.reduce(rhat)), float(np.nan_to_num(np.fmin.reduce(ess)))
        )

    def faults(self) -> list[str]:
        checks = [
            (self.divergences > 0, f"{self.divergences} divergences"),
            (self.rhat > LARGEST_RHAT, f"R-hat up to {self.rhat:.3f}"),
            (self.ess < SMALLEST_ESS, f"ESS down to {self.ess:.0f}"),
        ]
        return [text for failed, text in checks if failed]


def mixing(series: Array, superchains: int = 0) -> tuple[Array, Array]:
    """R-hat and the lesser of bulk and tail ESS, for draws of shape (chain, draw, variable).

    Short chains come in `superchains`, each of which set out from one point. R-hat is then nested:
    it compares the superchains, whose differences fade only as the chains forget where they began.
    """
    rhat, ess = np.full((2, series.shape[2]), np.nan)
    moving, (chains, length, _) = np.ptp(series, axis=(0, 1)) > 0, series.shape
    if not moving.any():
        return rhat, ess
    if not superchains:
        chains, length = 2 * chains, length // 2
        series = np.concatenate([series[:, :length], series[:, -length:]])
    order = np.argsort(np.ascontiguousarray(series.reshape(chains * length, -1).T[moving]))
    levels = np.empty(order.shape, np.float32)
    count = chains * length
    np.put_along_axis(
        levels, order, scipy.special.ndtri((np.arange(count) + 0.625) / (count + 0.25)), 1
    )
    scores, edge = levels.reshape(-1, chains, length), scipy.special.ndtri(0.95)
    ess[moving] = np.min([_ess(each) for each in (scores, scores < -edge, scores > edge)], axis=0)
    if superchains or chains > 2:
        grouped = levels.reshape(len(levels), superchains or chains, -1)
        rhat[moving] = np.maximum(_rhat(grouped), _rhat(np.abs(grouped)))
    return rhat, ess


def _rhat(values: Array) -> Array:
    within = values.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / values.shape[2] + values.mean(axis=2).var(axis=1, ddof=1) / within)


def _ess(values: Array) -> Array:
    """By Geyer's initial monotone sequence, for the shape (variable, chain, draw)."""
    _, chains, length = values.shape
    means = values.mean(axis=2, keepdims=True, dtype=np.float32)
    spectrum = scipy.fft.rfft(values - means, 2 * length)
    covariance = (
        scipy.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :length] / length
    )
    total = covariance[:, :1] + means.var(axis=1, ddof=1) + 1e-30
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / total
    correlation[:, 0] = 1
    pairs = correlation[:, : length - length % 2].reshape(len(values), -1, 2).sum(axis=2)
    time = 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))

"""Posterior draws, in the one form that every sampler returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_splines.engines.gaussian.quadrature import ExactPosterior
from bayes_splines.errors import InputError
from bayes_splines.support.arrays import Array

LARGEST_RHAT = 1.01
SMALLEST_ESS = 400


@dataclass(frozen=True)
class Settings:
    """How much to sample, and from which seed, and how often NUTS may try."""

    draws: int
    chains: int
    seed: int
    progress: bool
    attempts: int = 4


@dataclass(frozen=True)
class Health:
    """The worst of the diagnostics over all variables. `ess` is the lesser of bulk and tail."""

    divergences: int
    rhat: float
    ess: float

    def faults(self) -> list[str]:
        checks = [
            (self.divergences > 0, f"{self.divergences} divergences"),
            (self.rhat > LARGEST_RHAT, f"R-hat up to {self.rhat:.3f}"),
            (self.ess < SMALLEST_ESS, f"ESS down to {self.ess:.0f}"),
        ]
        return [text for failed, text in checks if failed]


@dataclass(frozen=True, eq=False)
class Draws:
    """Arrays of shape (chain, draw, ...).

    `stats` and `health` are for Markov chains. `quadrature` is the exact posterior, if it is known.
    """

    variables: dict[str, Array]
    stats: dict[str, Array] = field(default_factory=dict)
    health: Health | None = None
    quadrature: ExactPosterior | None = None

    @classmethod
    def in_chains(cls, variables: dict[str, Array], settings: Settings, **others: Any) -> "Draws":
        """From arrays that have one axis for all the draws."""
        shape = settings.chains, settings.draws
        return cls(
            {name: each.reshape(*shape, *each.shape[1:]) for name, each in variables.items()},
            **others,
        )

    @property
    def count(self) -> int:
        return int(np.prod(self.variables["coef"].shape[:2]))

    def __contains__(self, name: str) -> bool:
        return name in self.variables

    def __getitem__(self, name: str) -> Array:
        """One variable, with the chains joined."""
        values = self.variables[name]
        return values.reshape(self.count, *values.shape[2:])

    def thinned(self, count: int) -> "Draws":
        """About `count` of the draws, evenly spaced."""
        step = max(self.count // count, 1)
        return Draws({name: values[:, ::step] for name, values in self.variables.items()})


def mixing(series: Array) -> tuple[Array, Array]:
    """R-hat and the lesser of bulk and tail ESS, for draws of shape (chain, draw, variable)."""
    from arviz_stats.base import array_stats

    rhat, ess = np.full((2, series.shape[2]), np.nan)
    moving = np.ptp(series, axis=(0, 1)) > 0
    if moving.any():
        series, axes = series[:, :, moving], {"chain_axis": 0, "draw_axis": 1}
        if len(series) > 1:
            rhat[moving] = array_stats.rhat(series, **axes)
        ess[moving] = np.minimum(
            array_stats.ess(series, method="bulk", **axes),
            array_stats.ess(series, method="tail", prob=(0.05, 0.95), **axes),
        )
    return rhat, ess


def diagnose(variables: dict[str, Array], stats: dict[str, Array]) -> Draws:
    shape = stats["diverging"].shape
    for name, values in variables.items():
        if not np.isfinite(values).all():
            raise InputError(
                f"The sampler's draws of {name} are not all finite, so the data leave it "
                "undetermined. Simplify the model, or tighten priors=."
            )
    rhat, ess = mixing(np.concatenate([each.reshape(*shape, -1) for each in variables.values()], 2))
    # Chains that never moved have no diagnostics at all, which must not pass for good ones.
    worst = float(np.fmax.reduce(rhat)), float(np.nan_to_num(np.fmin.reduce(ess)))
    return Draws(variables, stats, Health(int(stats["diverging"].sum()), *worst))

"""Posterior draws, in the one form that every sampler returns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.families.family import Parameter
from bayes_splines.latent.quadrature import ExactPosterior
from bayes_splines.samplers.diagnostics import SMALLEST_ESS, Health
from bayes_splines.support.arrays import Array


@dataclass(frozen=True)
class Settings:
    """How much to sample, and from which seed, and how often a sampler may try."""

    draws: int
    chains: int
    seed: int
    progress: bool
    attempts: int = 4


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

    @classmethod
    def joined(
        cls,
        variables: dict[str, Array],
        stats: dict[str, Array],
        health: Health,
        settings: Settings,
    ) -> "Draws":
        """From short chains, laid end to end in as many long ones as were asked for."""

        def join(values: Array) -> Array:
            flat = values.reshape(-1, *values.shape[2:])[: settings.chains * settings.draws]
            return flat.reshape(settings.chains, settings.draws, *values.shape[2:])

        variables, stats = (
            {name: join(each) for name, each in part.items()} for part in (variables, stats)
        )
        return cls(variables, stats, health)

    @property
    def efficient(self) -> bool:
        """Whether a sampler with another route to try may stop at these."""
        assert self.health is not None
        return self.health.ess >= self.count / 4 and (
            self.count < 5 * SMALLEST_ESS or not self.health.faults()
        )

    def healthier_than(self, other: "Draws") -> bool:
        assert self.health is not None and other.health is not None
        ours, theirs = ((not each.faults(), each.ess) for each in (self.health, other.health))
        return ours > theirs

    @property
    def count(self) -> int:
        return int(np.prod(self.variables["coef"].shape[:2]))

    def __contains__(self, name: str) -> bool:
        return name in self.variables

    def __getitem__(self, name: str) -> Array:
        """One variable, with the chains joined."""
        values = self.variables[name]
        return values.reshape(self.count, *values.shape[2:])

    def coefficients(self, parameter: Parameter) -> Array:
        """A parameter's coefficients in each draw. A constant is its intercept."""
        if parameter.coef in self:
            return self[parameter.coef]
        return parameter.link.forward(self[parameter.name])[:, None]

    def reordered(self, order: Array) -> "Draws":
        """The chains that visit these draws in this order. They are no healthier than the draws."""
        assert self.health is not None
        variables = {name: self[name][order] for name in self.variables}
        stats = {name: values.ravel()[order] for name, values in self.stats.items()}
        after = Health.of(watched(variables), self.health.divergences)
        ess = 1 / (1 / max(after.ess, 1) + max(1 / max(self.health.ess, 1) - 1 / self.count, 0))
        return Draws(
            variables,
            stats,
            replace(after, rhat=float(np.fmax(after.rhat, self.health.rhat)), ess=ess),
        )

    def thinned(self, count: int) -> "Draws":
        """About `count` of the draws, evenly spaced."""
        step = max(self.count // count, 1)
        return Draws({name: values[:, ::step] for name, values in self.variables.items()})


def watched(variables: dict[str, Array], coefficients: int = 24) -> Array:
    """The series to diagnose: every λ and constant, and some coefficients of each parameter."""
    columns = []
    for name, values in variables.items():
        if not np.isfinite(values.sum()):
            raise InputError(
                f"The sampler's draws of {name} are not all finite, so the data leave it "
                "undetermined. Simplify the model, or tighten priors=."
            )
        series = values.reshape(*values.shape[:2], -1)
        if name.endswith("coef"):
            # The first columns are the intercept and the smoothest parts of the first curve.
            spaced = np.linspace(0, series.shape[2] - 1, coefficients).astype(int)
            series = series[..., np.union1d(spaced, np.arange(min(4, series.shape[2])))]
        columns += [] if name in ("tau", "edf") else [series]
    return np.concatenate(columns, axis=2)


def independence_chains(
    log_weights: Array, settings: Settings, rng: np.random.Generator, shuffled: bool = False
) -> tuple[Array, Array]:
    """Which proposal each chain holds at each draw, and whether it has just taken it.

    A weight is the posterior's density over the proposal's. Each chain starts from a proposal drawn
    by weight, so it needs no warming up.
    """
    weights = np.exp(np.nan_to_num(log_weights - np.nanmax(log_weights), nan=-np.inf))
    offered = rng.permutation(len(weights)) if shuffled else np.arange(len(weights))
    tests, listed, order = rng.uniform(size=len(weights)).tolist(), weights.tolist(), []
    for count, proposal in enumerate(offered.tolist()):
        if count % settings.draws == 0:
            held = rng.choice(len(weights), p=weights / weights.sum())
        held = proposal if tests[count] * listed[held] < listed[proposal] else held
        order.append(held)
    shape = settings.chains, settings.draws
    return np.reshape(order, shape), np.reshape(order == offered, shape)

"""Posterior draws, in the one form that every sampler returns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.families.family import Parameter
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.quadrature import ExactPosterior
from bayes_splines.samplers.diagnostics import SMALLEST_ESS, Health
from bayes_splines.support.arrays import Array

# So many of each term's coefficients are diagnosed.
_WATCHED = 4


@dataclass(frozen=True)
class Settings:
    """How much to sample, and from which seed. A `brief` run is never lengthened or repeated."""

    draws: int
    chains: int
    seed: int
    progress: bool
    brief: bool = False

    @property
    def thorough(self) -> bool:
        """Whether faults are to be mended. A run that was asked to be short is left as it is."""
        return not self.brief and self.chains * self.draws >= 5 * SMALLEST_ESS


@dataclass(frozen=True, eq=False)
class Draws:
    """Arrays of shape (chain, draw, ...).

    `stats` and `health` are for Markov chains. `quadrature` is the exact posterior, if it is known.
    `route` is the name of the way in which they were made.
    """

    variables: dict[str, Array]
    stats: dict[str, Array] = field(default_factory=dict)
    health: Health | None = None
    quadrature: ExactPosterior | None = None
    route: str = ""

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
    def wanted_ess(self) -> float:
        """The effective size at which Markov chains may stop: 1,000 of the default 4,000 draws."""
        return self.count / 4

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

    def reordered(self, problem: Problem, order: Array) -> "Draws":
        """The chains that visit these draws in this order. They are no healthier than the draws."""
        assert self.health is not None
        variables = {name: self[name][order] for name in self.variables}
        stats = {name: values.ravel()[order] for name, values in self.stats.items()}
        after = Health.of(watched(problem, variables), self.health.divergences)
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


def watched(problem: Problem, variables: dict[str, Array]) -> Array:
    """The series to diagnose: every hyperparameter, and a few coefficients of every term."""
    terms = {each.parameter.coef: each.terms for each in problem.predictors.values()}
    columns = []
    for name, values in variables.items():
        if not np.isfinite(values.sum()):
            raise InputError(
                f"The sampler's draws of {name} are not all finite, so the data leave it "
                "undetermined. Simplify the model, or tighten priors=."
            )
        series = values.reshape(*values.shape[:2], -1)
        if name.endswith("coef"):
            places = (slice(0, 1), *(terms.get(name) or [slice(1, series.shape[2])]))
            series = series[..., np.unique(np.concatenate([_spread(each) for each in places]))]
        columns += [] if name in ("tau", "edf") else [series]
    return np.concatenate(columns, axis=2)


def _spread(place: slice) -> Array:
    """Some of a term's columns, from its first, which in a smooth is its line, to its last."""
    count = min(place.stop - place.start, _WATCHED)
    return np.linspace(place.start, place.stop - 1, count).astype(int)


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

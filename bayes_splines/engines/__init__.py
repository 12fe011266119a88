"""The numerics, which see only matrices. This is the table of the samplers, and the one chooser."""

from collections.abc import Callable
from typing import NamedTuple

from bayes_splines.engines.draws import Draws, Settings
from bayes_splines.engines.gaussian import exact
from bayes_splines.engines.problem import Problem
from bayes_splines.errors import InputError
from bayes_splines.support.caches import prepare_for_pymc


class Engine(NamedTuple):
    """A way to sample `fit.model`'s posterior, and what in a problem would stop it, in words."""

    title: str
    obstacle: Callable[[Problem], str | None]
    sample: Callable[[Problem, Settings], Draws]


def _nuts(problem: Problem, settings: Settings) -> Draws:
    prepare_for_pymc()
    from bayes_splines.engines.pymc import nuts

    return nuts.sample(problem, settings)


# The first that nothing stops is the default.
ENGINES = {
    "exact": Engine("exact", exact.obstacle, exact.sample),
    "nuts": Engine("NUTS", lambda problem: None, _nuts),
}


def sample(problem: Problem, sampler: str, settings: Settings) -> tuple[str, Draws]:
    """The name of the engine that ran, and its draws."""
    if sampler == "auto":
        sampler = next(name for name, each in ENGINES.items() if not each.obstacle(problem))
    if obstacle := ENGINES[sampler].obstacle(problem):
        raise InputError(f"A model with {obstacle} has no {sampler} sampler. Use sampler='auto'.")
    return sampler, ENGINES[sampler].sample(problem, settings)

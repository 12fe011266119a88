"""The numerics, which see only matrices. This is the table of the samplers, and the one chooser."""

from collections.abc import Callable
from typing import NamedTuple

from bayes_splines.errors import InputError
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers import exact, hmc
from bayes_splines.samplers.diagnostics import SMALLEST_ESS
from bayes_splines.samplers.draws import Draws, Settings
from bayes_splines.support import limits
from bayes_splines.support.caches import prepare_for_pymc
from bayes_splines.support.progress import announce


class Engine(NamedTuple):
    """A way to sample `fit.model`'s posterior, what would stop it, and whether it would be slow."""

    title: str
    obstacle: Callable[[Problem], str | None]
    sample: Callable[[Problem, Settings], Draws]
    slow: Callable[[Problem], bool]


def _nuts(problem: Problem, settings: Settings) -> Draws:
    prepare_for_pymc()
    from bayes_splines.samplers.nuts import sampling as nuts

    return nuts.sample(problem.in_memory(), settings)


def _too_large_for_nuts(problem: Problem) -> str | None:
    past = problem.parts and problem.count * problem.mean.matrix.shape[1] > limits.MATRIX_CELLS
    return f"over {limits.MATRIX_CELLS:,} cells in its matrix" if past else None


# The default is the first that is neither stopped nor slow, and then the next if that one fails.
ENGINES = {
    "exact": Engine("exact", exact.obstacle, exact.sample, exact.slow),
    "hmc": Engine("HMC", lambda problem: None, hmc.sample, lambda problem: False),
    "nuts": Engine("NUTS", _too_large_for_nuts, _nuts, lambda problem: problem.count > 100_000),
}


def sample(problem: Problem, sampler: str, settings: Settings) -> tuple[str, Draws]:
    """The name of the engine whose draws are returned, and those."""
    if sampler != "auto":
        if obstacle := ENGINES[sampler].obstacle(problem):
            raise InputError(
                f"A model with {obstacle} has no {sampler} sampler. Use sampler='auto'."
            )
        return sampler, ENGINES[sampler].sample(problem, settings)
    name, *others = (
        name for name, each in ENGINES.items() if not (each.obstacle(problem) or each.slow(problem))
    )
    draws = ENGINES[name].sample(problem, settings)
    for other in others:
        # A run that was asked to be short has faults that no engine can mend.
        if draws.health is None or draws.count < 5 * SMALLEST_ESS or not draws.health.faults():
            break
        faults = " and ".join(draws.health.faults())
        announce(f"{ENGINES[name].title} left {faults}, so {ENGINES[other].title} takes over")
        second = ENGINES[other].sample(problem, settings)
        if not draws.healthier_than(second):
            name, draws = other, second
    return name, draws

"""The ways to sample `fit.model`'s posterior, in one table, and the function that picks one."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from bayes_splines.errors import InputError
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers import collapsed, exact, surrogate
from bayes_splines.samplers.draws import Draws, Settings
from bayes_splines.samplers.hmc import sampling as split_hmc
from bayes_splines.support import limits
from bayes_splines.support.caches import prepare_for_pymc
from bayes_splines.support.progress import announce

# The names by which `fit(sampler=)` asks for a kind of route, and how a summary calls each.
SAMPLERS = {"exact": "exact", "hmc": "HMC", "nuts": "NUTS"}
# Where more than this share of the draws diverge, they do not show the posterior.
_MOST_DIVERGENT = 0.002


class Route(NamedTuple):
    """A way to sample.

    Attributes
    ----------
    sampler
        Its key in `SAMPLERS`.
    sample
        Returns the draws, or None if it soon finds that it would do badly.
    obstacle, slow
        What in a problem would stop it, in words, and whether a later route would be quicker.
    """

    sampler: str
    sample: Callable[[Problem, Settings], Draws | None]
    obstacle: Callable[[Problem], str | None]
    slow: Callable[[Problem], bool] = lambda problem: False


def _nuts(problem: Problem, settings: Settings) -> Draws:
    prepare_for_pymc()
    from bayes_splines.samplers.nuts import sampling

    return sampling.sample(problem.in_memory(), settings)


def _too_large_to_hold(problem: Problem) -> str | None:
    past = problem.parts and problem.count * problem.mean.matrix.shape[1] > limits.MATRIX_CELLS
    return f"over {limits.MATRIX_CELLS:,} cells in its matrix" if past else None


# In order of preference.
ROUTES = {
    "quadrature": Route("exact", exact.sample, exact.obstacle, exact.slow),
    "collapsed": Route("hmc", collapsed.sample, collapsed.obstacle, collapsed.slow),
    "surrogate": Route("hmc", surrogate.sample, surrogate.obstacle, surrogate.slow),
    "split hmc": Route("hmc", split_hmc.sample, _too_large_to_hold),
    "nuts": Route("nuts", _nuts, _too_large_to_hold, lambda problem: problem.count > 100_000),
}


def sample(problem: Problem, wanted: str, settings: Settings) -> Draws:
    """Draws by the first route that suits the problem and does well.

    `wanted` is "auto", one of the `SAMPLERS`, or one of the `ROUTES`, which then has no fallback.
    """
    asked = {
        name: route for name, route in ROUTES.items() if wanted in ("auto", name, route.sampler)
    }
    obstacles = {name: route.obstacle(problem) for name, route in asked.items()}
    if not (possible := [name for name in asked if obstacles[name] is None]):
        obstacle = list(obstacles.values())[-1]
        raise InputError(f"A model with {obstacle} has no {wanted} sampler. Use sampler='auto'.")

    best = None
    for name in [name for name in possible if not ROUTES[name].slow(problem)] or possible[:1]:
        if best is not None and _will_do(best, name, settings):
            break
        if (draws := ROUTES[name].sample(problem, settings)) is None:
            continue
        if best is None or not best.healthier_than(draws):
            best = replace(draws, route=name)
    if best is None:
        raise InputError(f"The {wanted} sampler cannot follow this posterior. Use sampler='auto'.")
    return best


def _will_do(draws: Draws, next_route: str, settings: Settings) -> bool:
    """Whether some draws are good enough for the next route not to be tried.

    A route that compiles nothing is cheap to try. NUTS is tried only for a real fault, and never
    for a run that was asked to be short.
    """
    health = draws.health
    if health is None:
        return True
    if ROUTES[next_route].sampler != "nuts":
        return health.ess >= draws.wanted_ess and not (settings.thorough and health.faults())
    stray = health.divergences <= _MOST_DIVERGENT * draws.count
    faults = (replace(health, divergences=0) if stray else health).faults()
    if faults and settings.thorough:
        announce(f"HMC left {' and '.join(faults)}, so NUTS takes over")
    return not (faults and settings.thorough)

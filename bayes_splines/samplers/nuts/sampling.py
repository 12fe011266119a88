"""NUTS that starts at the mode, checks its own work, and tries harder when it must."""

from dataclasses import replace
from typing import Any

import numpy as np
import nutpie

from bayes_splines.latent.laplace import with_every_parameter
from bayes_splines.latent.problem import Problem
from bayes_splines.pymc.model import build
from bayes_splines.samplers.diagnostics import Health
from bayes_splines.samplers.draws import Draws, Settings, watched
from bayes_splines.samplers.nuts.compiled import for_nutpie
from bayes_splines.samplers.nuts.jumps import sample_with_jumps
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import announce, shown

STATS = ("diverging", "energy", "step_size", "n_steps")
TARGET_ACCEPTANCE = (0.9, 0.98, 0.995, 0.999)
_TUNE = 500


def sample(problem: Problem, settings: Settings) -> Draws:
    """Sample, and again with shorter steps after divergences or longer chains after slow mixing."""
    built = build(problem, with_every_parameter(problem))
    rng = np.random.default_rng(settings.seed)
    names = problem.reported
    caution, thinning = 0, 1
    announce(f"Sampling {settings.chains} chains of {settings.draws} draws by NUTS")
    attempts = 1 if settings.brief else len(TARGET_ACCEPTANCE)
    for attempt in range(1, attempts + 1):
        run = replace(settings, draws=settings.draws * thinning, seed=int(rng.integers(2**31)))
        acceptance = TARGET_ACCEPTANCE[min(caution, len(TARGET_ACCEPTANCE) - 1)]
        if problem.mean.stick is None:
            trace = _run(*for_nutpie(built, names), run, acceptance)
            variables = {name: trace["posterior"][name].to_numpy() for name in names}
            stats = {name: trace["sample_stats"][name].to_numpy() for name in STATS}
        else:
            variables, stats = sample_with_jumps(built, run, acceptance, _TUNE)
        draws = _collect(problem, variables, stats, thinning)
        health = draws.health
        assert health is not None
        slow = bool(replace(health, divergences=0).faults()) and settings.thorough
        if attempt == attempts or not (health.divergences or slow):
            break
        caution += 1 + (health.divergences > 10) if health.divergences else 0
        thinning = min(2 * thinning, 4) if slow else thinning
        announce(f"Sampling again, after {' and '.join(health.faults())}")
    return draws


def _run(compiled: Any, parallel: bool, settings: Settings, acceptance: float) -> Any:
    # A blocking call would answer Ctrl-C by returning the unfinished draws.
    running = nutpie.sample(
        compiled,
        draws=settings.draws,
        tune=_TUNE,
        chains=settings.chains,
        cores=None if parallel else 1,
        seed=settings.seed,
        target_accept=acceptance,
        save_warmup=False,
        progress_bar=shown(),
        blocking=False,
    )
    try:
        return running.wait()
    except BaseException:
        running.cancel()
        raise


def _collect(
    problem: Problem, variables: dict[str, Array], stats: dict[str, Array], thinning: int
) -> Draws:
    # A divergence counts even if thinning drops its draw.
    diverging = stats["diverging"].reshape(len(stats["diverging"]), -1, thinning).any(axis=2)
    variables, stats = (
        {name: each[:, ::thinning].copy() for name, each in group.items()}
        for group in (variables, stats)
    )
    return Draws(
        variables,
        stats | {"diverging": diverging},
        Health.of(watched(problem, variables), int(diverging.sum())),
    )

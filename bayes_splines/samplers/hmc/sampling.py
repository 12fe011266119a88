"""A run of many chains: start, warm up, keep draws, check them, and try harder if need be."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_splines.latent.changepoints import proposal_pool
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.diagnostics import FAMILIES, LARGEST_RHAT, SMALLEST_ESS, Health
from bayes_splines.samplers.draws import Draws, Settings, watched
from bayes_splines.samplers.hmc import guide
from bayes_splines.samplers.hmc.chains import Chains
from bayes_splines.samplers.hmc.density import Density, LogLikelihood
from bayes_splines.samplers.hmc.likelihood import Likelihood
from bayes_splines.samplers.hmc.serial import SerialLikelihood
from bayes_splines.support.arrays import Array, keep_freed_memory, row_chunks
from bayes_splines.support.progress import announce, tracked
from bayes_splines.support.threads import in_background

TARGET_ACCEPTANCE = (0.85, 0.93, 0.97, 0.99)
# In log density. A Metropolis test that is wrong by this much changes no digit that is printed.
ROUNDING = 0.003
_WARM_UP = 24
_RESCALED_AT = 7, 12, 18
_MOST_THINNING = 12
_CRAWLING = 40
_MANY, _GUIDED, _FEW = 64, 24, 16
_ORBITS_FROM = 1000
_JUMPS = 3
# A step so short costs more with the guide than a usual one does without.
_MISGUIDED = 0.2

# Every chain's state, any broken stick's positions, and the sampler's statistics.
type _Drawn = tuple[Array, Array, dict[str, Array]]


class Run:
    """Chains on one density, which can be asked for draws again and again."""

    def __init__(
        self, density: Density, rows: Problem, settings: Settings, extra: Any = None
    ) -> None:
        keep_freed_memory()
        self.density, self.settings = density, settings
        self.rng = rng = np.random.default_rng(settings.seed)
        # Few chains spend less on warming up, and many share NumPy's overhead.
        orbits, guided = len(density.centre) >= _ORBITS_FROM, guide.suits(rows)
        count = _FEW if orbits or len(rows.y) + len(density.centre) >= 4000 else _MANY
        count = _GUIDED if count == _FEW and guided else count
        self.length = 2 * max(-(-settings.chains * settings.draws // (2 * count)), 6)
        self.variables: dict[str, Array] = {}
        self.stats: dict[str, Array] = {}
        # Each family sets out from its own point, so that R-hat can tell if they have not met.
        spread = rng.uniform(-1.5, 1.5, (FAMILIES, len(density.centre)))
        state = np.repeat(density.centre + density.scale * spread, count // FAMILIES, axis=0)
        positions = None
        if stick := density.stick:
            self.pool = proposal_pool(stick.hinges, stick.size, len(rows.y), rng)
            positions = np.repeat(rng.choice(self.pool, FAMILIES), count // FAMILIES, axis=0)
        scale = rows.family.scale
        if scale and not rows.floored(density.pilot.typical(scale)):
            rows = replace(rows, extra_rss=0.0)
        serial = rows.series and not rows.series.latent
        likelihood: Any = SerialLikelihood(rows) if serial else Likelihood.of(rows, count)
        if not serial and len(rows.y) > 100 and rows.reduced is None:
            trial = density.centre + density.scale * rng.standard_normal(state.shape)
            likelihood = likelihood.in_single_precision_if_safe(
                density.point(trial, positions).theta, ROUNDING
            )
        if guided:
            likelihood = guide.Guided(likelihood, rows, density.pilot)
        self.likelihood: LogLikelihood = likelihood if extra is None else extra.added_to(likelihood)
        if orbits and guided and self._single_is_safe(state, positions):
            state = state.astype(np.float32)
        step = 1.2 * len(density.centre) ** -0.25
        self.chains = Chains(
            partial(density, self.likelihood),
            state,
            positions,
            density.scale,
            rng,
            step,
            density.centre if orbits else None,
        )

    def checked(self) -> Draws:
        """Draws, taken again with shorter steps after divergences, or thinned after slow mixing."""
        wanted, caution = self.settings.chains * self.settings.draws, 0
        for attempt in range(1, self.settings.attempts + 1):
            self._warm_up(TARGET_ACCEPTANCE[min(caution, len(TARGET_ACCEPTANCE) - 1)])
            draws, thinning = self._extend(0, 1), 1.0
            # A run that was asked to be short is not lengthened, nor one that is only crawling.
            moving = self.stats["n_steps"].mean() < _CRAWLING
            while (
                moving and wanted >= 5 * SMALLEST_ESS and _slow(draws) and thinning < _MOST_THINNING
            ):
                if thinning > 1:
                    self.chains.step *= 0.7  # Some chains must be sticking.
                factor = 1.5 if thinning == 1 else 2
                kept = (np.arange(1, self.length // factor + 1) * factor).astype(int) - 1
                for values in (*self.variables.values(), *self.stats.values()):
                    values[:, : len(kept)] = values[:, kept]
                thinning *= factor
                draws = self._extend(len(kept), thinning)
            assert draws.health is not None
            if not (draws.health.divergences and moving) or attempt == self.settings.attempts:
                break
            caution += 2 if draws.health.divergences > 10 else 1
            announce(f"Sampling again, after {' and '.join(draws.health.faults())}")
        return draws

    def _single_is_safe(self, state: Array, positions: Any) -> bool:
        """Whether states in float32 leave the odds between these chains as they are."""
        single = state.astype(np.float32)
        rough, exact = (
            self.density(self.likelihood, each, positions, True, False)[0]
            for each in (single, single.astype(float))
        )
        return bool(np.std(rough - exact) < ROUNDING)

    def _warm_up(self, acceptance: float) -> None:
        chains, states = self.chains, []
        for iteration in tracked(range(_WARM_UP), "Warming up"):
            chains.adapt(iteration, self._advance(careful=False)["acceptance_rate"], acceptance)
            states.append(chains.state.copy())
            misguided = iteration >= _RESCALED_AT[0] and chains.step < _MISGUIDED
            if misguided and isinstance(self.likelihood, guide.Guided):
                self._drop_guide(self.likelihood)
                self._warm_up(acceptance)
                return
            # With few chains, the variances of very many coordinates would be mostly noise.
            if iteration in _RESCALED_AT and len(chains.state) == _MANY:
                chains.rescale(np.concatenate(states[iteration // 2 :]))
            elif iteration in _RESCALED_AT:
                chains.widen(np.concatenate(states[iteration // 2 :]), self.density.taus)

    def _drop_guide(self, guided: guide.Guided) -> None:
        """No step is short enough to make up for a guide's own errors."""
        self.likelihood = guided.likelihood
        self.chains.target, self.chains.step = partial(self.density, self.likelihood), _MISGUIDED
        self.chains.refresh()

    def _extend(self, first: int, thinning: float) -> Draws:
        """Fill the short chains from this draw on, and join them."""
        count, width = self.chains.state.shape
        with in_background() as start:
            for rows in tracked(row_chunks(self.length - first, count * width, 1), "Sampling"):
                found = [self._draw(draw, thinning) for draw in range(rows.start, rows.stop)]
                start(self._keep, found, slice(first + rows.start, first + rows.stop))
        health = Health.of(watched(self.variables), int(self.stats["diverging"].sum()), FAMILIES)
        share = self.settings.chains * self.settings.draws / (count * self.length)
        return Draws.joined(
            self.variables, self.stats, replace(health, ess=health.ess * share), self.settings
        )

    def _draw(self, number: int, thinning: float) -> _Drawn:
        steps = int((number + 1) * thinning) - int(number * thinning)
        found = [self._advance(careful=True) for _ in range(steps)]
        stats = found[-1] | {"diverging": np.any([each["diverging"] for each in found], axis=0)}
        return self.chains.state.copy(), np.array(self.chains.positions), stats

    def _keep(self, drawn: list[_Drawn], place: slice) -> None:
        states, positions, stats = zip(*drawn, strict=True)
        joined = np.concatenate(positions) if self.density.stick else None
        self._store(self.variables, self.density.variables(np.concatenate(states), joined), place)
        by_name = {name: np.concatenate([each[name] for each in stats]) for name in stats[0]}
        self._store(self.stats, by_name, place)

    def _store(self, whole: dict[str, Array], part: dict[str, Array], place: slice) -> None:
        count = len(self.chains.state)
        for name, values in part.items():
            if name not in whole:
                kind = float if values.dtype == np.float32 else values.dtype
                whole[name] = np.empty((count, self.length, *values.shape[1:]), kind)
            whole[name][:, place] = values.reshape(-1, count, *values.shape[1:]).swapaxes(0, 1)

    def _advance(self, careful: bool) -> dict[str, Array]:
        if self.density.stick:
            self._jump()
        return self.chains.advance(careful)

    def _jump(self) -> None:
        """Metropolis steps for a broken stick's positions, which reach from any mode to any other.

        A step is the difference of two draws from the pilot's posterior, so it is symmetric.
        """
        chains, rng = self.chains, self.rng
        assert self.density.stick
        for _ in range(_JUMPS):
            one, other = rng.choice(self.pool, (2, len(chains.state)))
            trial = chains.positions + (one - other) * rng.choice([1.0, 1.0, 0.3], (len(one), 1))
            trial = np.where(
                self.density.stick.hinges.allowed(trial)[:, None], trial, chains.positions
            )
            proposed = chains.target(chains.state, trial, True, False)[0]
            moved = proposed - chains.log_density > np.log(rng.uniform(size=len(one)))
            chains.positions[moved], chains.log_density[moved] = trial[moved], proposed[moved]
        chains.refresh()


def _slow(draws: Draws) -> bool:
    health = draws.health
    assert health is not None
    return not health.divergences and (health.ess < 0.3 * draws.count or health.rhat > LARGEST_RHAT)

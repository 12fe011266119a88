"""Hamiltonian Monte Carlo on many short chains in step, so that NumPy's calls are shared.

The chains agree on one step size and one scale, which they learn from each other in a few
iterations. Each path's length is random, which keeps it from ending where it began.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_splines.support.arrays import Array

_PATH = 1.2, 2.6
_ORBIT = 1.2, 1.9
_MOST_STEPS = 64
_DIVERGENT = 1000.0
_FINER = 4
_SHORT_SHARE = 0.05
_CORRELATED_UP_TO = 200

# The log density if asked, and its gradient if asked, at states and a broken stick's positions.
type Target = Callable[[Array, Any, bool, bool], tuple[Array, Array]]


@dataclass(eq=False)
class Chains:
    """States with a row for each chain, and the `scale` and `step` by which they move.

    The scale is a root of the posterior's covariance: a vector if diagonal, or else a matrix.
    With a `centre`, the normal that has it and a diagonal scale is integrated exactly, and only
    the rest of the density limits the step. Thousands of coordinates then need few steps.
    """

    target: Target
    state: Array
    positions: Any
    scale: Array
    rng: np.random.Generator
    step: float
    centre: Array | None = None

    def __post_init__(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        self.log_density, self.gradient = self.target(self.state, self.positions, True, True)

    def advance(self, careful: bool) -> dict[str, Array]:
        """One transition of every chain, and its statistics."""
        count = len(self.state)
        length = self.rng.uniform(*(_PATH if self.centre is None else _ORBIT))
        steps = min(int(np.ceil(length / self.step - 0.3)), _MOST_STEPS)
        # Now and then a chain takes short steps, which free it from where the posterior is narrow.
        short = self.rng.uniform(size=(count, 1)) < _SHORT_SHARE
        step = self.step * np.where(short, self.rng.uniform(0.2, 0.6), self.rng.uniform(0.85, 1.1))
        steps = max(steps, 1)
        momentum = _normals(self.rng, self.state)
        energy = _kinetic(momentum) - self.log_density
        *end, error = self._path(
            self.state, momentum, self.gradient, energy, self.positions, step, steps
        )
        chance = np.exp(-np.maximum(error, 0))
        if careful and len(failed := np.flatnonzero(error > _DIVERGENT)):
            chance[failed] = self._retry(failed, momentum, energy, step[failed], steps, end, error)
        moved = self.rng.uniform(size=count) < chance
        for now, proposed in zip(
            (self.state, self.gradient, self.log_density), (end[0], *end[2:]), strict=True
        ):
            now[moved] = proposed[moved]
        return {
            "diverging": error > _DIVERGENT,
            "energy": np.where(moved, energy + error, energy),
            "step_size": step[:, 0],
            "n_steps": np.full(count, steps),
            "acceptance_rate": chance,
        }

    def adapt(self, iteration: int, acceptance: Array, wanted: float) -> None:
        """Learn from one transition. The rate of rejection grows about as the step's square."""
        # A bad miss counts for more: it marks a narrow place, in which chains would stick.
        rejection = 1 - acceptance.mean() + 2.5 * (acceptance < 0.3).mean()
        ratio = (1 - wanted) / max(rejection, 0.01)
        self.step = min(self.step * np.clip(ratio, 0.1, 3) ** (0.5 / (1 + iteration / 5)), 1.2)
        # A chain that a poor start has left far behind would cost the others their long steps.
        if (
            len(stuck := np.flatnonzero(acceptance < 1e-3))
            and len(stuck) < len(acceptance) / 2
            and iteration < 8
        ):
            others = self.rng.choice(np.flatnonzero(acceptance >= 1e-3), len(stuck))
            for each in (self.state, self.gradient, self.log_density, self.positions):
                if each is not None:
                    each[stuck] = each[others]

    def rescale(self, states: Array) -> None:
        """Take the scale from some states, with those of their correlations that stand out."""
        sd = np.maximum(
            states.std(axis=0), 1e-3 * np.sqrt(np.atleast_2d(self.scale**2).sum(axis=0))
        )
        self.scale = sd
        if len(sd) <= _CORRELATED_UP_TO:
            standard = (states - states.mean(axis=0)) / sd
            correlation = standard.T @ standard / len(states)
            correlation[np.abs(correlation) < 4.5 / np.sqrt(len(states))] = 0
            variances, axes = np.linalg.eigh(correlation)
            self.scale = np.sqrt(np.maximum(variances, 0.1))[:, None] * axes.T * sd

    def widen(self, states: Array, among: Array) -> None:
        """The same for a few coordinates alone, whose tails can be far longer than the pilot's."""
        self.scale = self.scale.copy()
        self.scale[among] = np.maximum(1.3 * states[:, among].std(axis=0), self.scale[among])
        if self.centre is not None:
            self.centre = self.centre.copy()
            self.centre[among] = states[:, among].mean(axis=0)

    def _path(
        self,
        state: Array,
        momentum: Array,
        gradient: Array,
        energy: Array,
        positions: Any,
        step: Array,
        steps: int,
    ) -> tuple[Array, ...]:
        """Returns the state, momentum, gradient, log density and energy error."""
        follow = self._leapfrog if self.centre is None else self._orbit
        end = follow(state, momentum, gradient, positions, step, steps)
        with np.errstate(all="ignore"):
            error = _kinetic(end[1]) - end[3] - energy
        return *end, np.where(np.isfinite(error), error, np.inf)

    @np.errstate(all="ignore")
    def _leapfrog(
        self,
        state: Array,
        momentum: Array,
        gradient: Array,
        positions: Any,
        step: Array,
        steps: int,
    ) -> tuple[Array, ...]:
        scale, times = self.scale, np.multiply if self.scale.ndim == 1 else np.matmul
        momentum = momentum + step / 2 * times(gradient, scale.T)
        for left in reversed(range(steps)):
            state = state + step * times(momentum, scale)
            log_density, gradient = self.target(state, positions, left == 0, True)
            momentum += (step if left else step / 2) * times(gradient, scale.T)
        return state, momentum, gradient, log_density

    @np.errstate(all="ignore")
    def _orbit(
        self,
        state: Array,
        momentum: Array,
        gradient: Array,
        positions: Any,
        step: Array,
        steps: int,
    ) -> tuple[Array, ...]:
        """The normal turns place and momentum about the origin, and the rest kicks the momentum."""
        centre, scale, step = (
            np.asarray(each, state.dtype) for each in (self.centre, self.scale, step)
        )
        place, cosine, sine = (state - centre) / scale, np.cos(step), np.sin(step)
        momentum = momentum + step / 2 * (gradient * scale + place)
        for left in reversed(range(steps)):
            place, momentum = cosine * place + sine * momentum, cosine * momentum - sine * place
            state = centre + place * scale
            log_density, gradient = self.target(state, positions, left == 0, True)
            momentum += (step if left else step / 2) * (gradient * scale + place)
        return state, momentum, gradient, log_density

    def _retry(
        self,
        failed: Array,
        momentum: Array,
        energy: Array,
        step: Array,
        steps: int,
        end: list[Array],
        error: Array,
    ) -> Array:
        """Delayed rejection: follow the paths that broke down again with finer steps.

        Such a move is reversible only if the coarse path back from its end breaks down too. A path
        that still breaks down is a divergence.
        """
        positions = None if self.positions is None else self.positions[failed]
        start = self.state[failed], momentum[failed], self.gradient[failed], energy[failed]
        *fine, error[failed] = self._path(*start, positions, step / _FINER, steps * _FINER)
        for whole, part in zip(end, fine, strict=True):
            whole[failed] = part
        back = self._path(
            fine[0], -fine[1], fine[2], (energy + error)[failed], positions, step, steps
        )[-1]
        return np.where(back > _DIVERGENT, np.exp(-np.maximum(error[failed], 0)), 0)


def _normals(rng: np.random.Generator, like: Array) -> Array:
    """In float32, Box and Muller's method takes a third of the time of NumPy's."""
    if like.dtype != np.float32:
        return rng.standard_normal(like.shape)
    first, second = rng.random((2, len(like) // 2, like.shape[1]), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * second
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])


def _kinetic(momentum: Array) -> Array:
    return np.vecdot(momentum, momentum) / 2

"""Split Hamiltonian Monte Carlo on many chains in step, so that NumPy's calls are shared.

In the coordinates q the log density is −½ qᵀq plus a small remainder. The motion under the normal
part is a rotation of position and momentum, which is made exactly. Only the remainder's gradient
kicks the momentum, so only the remainder limits the step, however many coordinates there are. A
quarter turn takes a chain to an independent draw, and one to three steps are usually enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_splines.samplers.hmc.named import Named
from bayes_splines.support.arrays import Array

QUARTER_TURN = np.pi / 2
# After a turn through this angle, a draw has a correlation of 0.3 with the last.
_SHORTEST_PATH = 1.25
# Past a quarter turn a draw is no more independent, so longer steps would only be rejected more.
_LONGEST_PATH = 1.1 * QUARTER_TURN
# Bounds the cost of a transition when the step is very short.
_MOST_STEPS = 32
# Each chain's step is scaled by a random factor, so that paths cannot keep ending where they began.
_JITTER = 0.8, 1.2
# Now and then a chain takes short steps, which free it from where the posterior is narrow.
_SHORT_SHARE = 0.02
_SHORT_JITTER = 0.2, 0.6
# A path whose energy errs by more than this has broken down. It is followed again with steps that
# are shorter by each of these factors in turn.
_BREAKDOWN = 1000.0
_REFINEMENTS = 4, 16, 64


class Place(NamedTuple):
    """Where some chains are: q, the log density and its gradient, and the values to be kept."""

    q: Array
    log_density: Array
    gradient: Array
    kept: Named

    def take(self, chains: Array) -> "Place":
        """Copy out the position, log density, gradient and stored values of some HMC `chains`.

        They are given as indices or as a mask: for example, the chains that rejected a move.
        """
        kept = {name: values[chains] for name, values in self.kept.items()}
        return Place(self.q[chains], self.log_density[chains], self.gradient[chains], kept)

    def put(self, chains: Array, other: "Place") -> None:
        """Move some HMC `chains` to the points in `other`, with the log density and gradient there.

        `other` has a row for each of them. This is how a move is accepted or undone.
        """
        self.q[chains] = other.q
        self.log_density[chains] = other.log_density
        self.gradient[chains] = other.gradient
        for name, values in self.kept.items():
            values[chains] = other.kept[name]


class Path(NamedTuple):
    """The end of each chain's simulated path, the momentum there, and the error in the energy."""

    end: Place
    momentum: Array
    error: Array


# Evaluates the density at q and any broken stick's positions. The flag says whether the log density
# and the values to be kept are wanted, or only the gradient.
type Target = Callable[[Array, Array | None, bool], Place]


@dataclass(eq=False)
class Chains:
    """Some chains on one target, with any broken stick's `positions`, which these steps hold.

    `momentum` is that with which each chain ended its last transition, if it has made one.
    """

    target: Target
    place: Place
    positions: Array | None
    rng: np.random.Generator
    momentum: Array | None = None

    def advance(self, step: float, careful: bool, reach: float = 1.0) -> Named:
        """Make one Hamiltonian transition of every chain, with a step size of about `step` at most.

        Each chain draws a momentum and follows a path. It moves to the end with the probability
        min(1, exp(−energy error)). If `careful`, paths with a huge energy error are followed again
        with smaller steps, so that fewer diverge. Returns each chain's statistics, under ArviZ's
        names.

        A chain keeps its momentum for `reach` transitions on average, so that their paths join into
        a longer one. That is reversible if a rejection turns the momentum round. The number is
        random, since a whole turn would bring most coordinates back.
        """
        start = self.place
        count = len(start.q)
        steps = min(int(np.ceil(_SHORTEST_PATH / step)), _MOST_STEPS)
        step_sizes = self._jittered(min(step, _LONGEST_PATH / steps))
        momentum = self.rng.standard_normal(start.q.shape, start.q.dtype)
        if reach > 1 and self.momentum is not None:
            going_on = self.rng.uniform(size=count) > 1 / reach
            momentum[going_on] = self.momentum[going_on]
        energy = _kinetic_energy(momentum) - start.log_density

        end, end_momentum, error = self._path(start, momentum, self.positions, step_sizes, steps)
        acceptance = np.exp(-np.maximum(error, 0))
        broken = np.flatnonzero(np.abs(error) > _BREAKDOWN)
        if careful and len(broken):
            finer, acceptance[broken] = self._refined(
                start.take(broken), momentum[broken], broken, step_sizes[broken], steps
            )
            end.put(broken, finer.end)
            end_momentum[broken] = finer.momentum
            error[broken] = finer.error

        accepted = self.rng.uniform(size=count) < acceptance
        rejected = np.flatnonzero(~accepted)
        end.put(rejected, start.take(rejected))
        end_momentum[rejected] = -momentum[rejected]
        self.place = end
        self.momentum = end_momentum
        return {
            "diverging": np.abs(error) > _BREAKDOWN,
            "energy": np.where(accepted, energy + error, energy),
            "step_size": step_sizes[:, 0],
            "n_steps": np.full(count, steps),
            "acceptance_rate": acceptance,
        }

    def _jittered(self, step: float) -> Array:
        """Draw each chain's HMC step size, (chain, 1): near `step` for most, and small for a few.

        Random sizes stop paths from always ending where they began, and small ones free a chain
        from where the posterior is narrow.
        """
        count = len(self.place.q)
        is_short = self.rng.uniform(size=count) < _SHORT_SHARE
        short_factor = self.rng.uniform(*_SHORT_JITTER)
        usual_factors = self.rng.uniform(*_JITTER, count)
        return step * np.where(is_short, short_factor, usual_factors)[:, None]

    def _path(
        self, start: Place, momentum: Array, positions: Array | None, step_sizes: Array, steps: int
    ) -> Path:
        """Simulate each chain's Hamiltonian path, by so many `steps` of the split integrator.

        The posterior is nearly standard normal in q, and the motion under that normal is an exact
        rotation. So a step of size ε kicks the momentum p by half, rotates exactly, and kicks by
        half again:

            p += ε/2 (∇ log density + q)        (q, p) ← (q cos ε + p sin ε, p cos ε − q sin ε)

        The kick is the gradient of what the density adds to a standard normal. `positions` are any
        changepoints, which stay fixed. `step_sizes` is (chain, 1). A path that overflows gets an
        infinite error.
        """
        energy = _kinetic_energy(momentum) - start.log_density
        step_sizes = step_sizes.astype(momentum.dtype)
        cosine = np.cos(step_sizes)
        sine = np.sin(step_sizes)
        place = start
        with np.errstate(all="ignore"):
            momentum = momentum + step_sizes / 2 * (place.gradient + place.q)
            for number in range(steps):
                is_last = number == steps - 1
                q = cosine * place.q + sine * momentum
                momentum *= cosine
                momentum -= sine * place.q
                place = self.target(q, positions, is_last)
                # Between two steps, their half kicks are made as one.
                kick = step_sizes / 2 if is_last else step_sizes
                momentum += kick * (place.gradient + q)
            error = _kinetic_energy(momentum) - place.log_density - energy
        return Path(place, momentum, np.where(np.isfinite(error), error, np.inf))

    def _refined(
        self, start: Place, momentum: Array, chains: Array, step_sizes: Array, steps: int
    ) -> tuple[Path, Array]:
        """Retry, with ever smaller steps, the HMC paths of `chains` whose energy error blew up.

        Returns their ends, energy errors and acceptance probabilities. This is delayed rejection:
        a move is reversible only if every coarser path back from its end breaks down too. A path
        that the finest steps cannot follow is a divergence.
        """
        pending = np.arange(len(chains))
        ends = start.take(pending)
        end_momenta = momentum.copy()
        errors = np.full(len(chains), np.inf)
        acceptance = np.zeros(len(chains))

        def follow(subset: Array, origin: Place, initial_momentum: Array, factor: int) -> Path:
            """Simulate a `subset` of the diverged paths, with each step cut in `factor` parts."""
            positions = None if self.positions is None else self.positions[chains[subset]]
            finer_sizes = step_sizes[subset] / factor
            return self._path(origin, initial_momentum, positions, finer_sizes, steps * factor)

        for level, factor in enumerate(_REFINEMENTS):
            path = follow(pending, start.take(pending), momentum[pending], factor)
            holds = np.abs(path.error) <= _BREAKDOWN
            done = pending[holds]
            if len(done):
                end = path.end.take(holds)
                ends.put(done, end)
                end_momenta[done] = path.momentum[holds]
                errors[done] = path.error[holds]
                acceptance[done] = np.exp(-np.maximum(path.error[holds], 0))
                for coarser in (1, *_REFINEMENTS[:level]):
                    back = follow(done, end, -path.momentum[holds], coarser)
                    irreversible = np.abs(back.error) <= _BREAKDOWN
                    acceptance[done[irreversible]] = 0
            pending = pending[~holds]
            if not len(pending):
                break
        return Path(ends, end_momenta, errors), acceptance


def _kinetic_energy(momentum: Array) -> Array:
    """Each chain's kinetic energy ½ pᵀp, as a float64, for momenta p: (chain, coordinate)."""
    return np.vecdot(momentum, momentum).astype(float) / 2

"""Sampling a broken stick whose coefficients cannot be integrated out.

NUTS cannot cross between the modes of the positions. So it moves everything else, and the
positions move by Metropolis steps whose proposals reach from any mode to any other.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import scipy
from pymc import pytensorf
from pymc.blocking import RaveledVars
from pymc.step_methods.arraystep import ArrayStepShared

from bayes_splines.engines.draws import Settings
from bayes_splines.engines.gaussian.changepoints import Hinges, survey
from bayes_splines.engines.pilot import Pilot
from bayes_splines.engines.problem import BrokenStick
from bayes_splines.engines.pymc.model import Built
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import bar

_POOL = 4000
_PROPOSALS = 12


class PositionJumps(ArrayStepShared):
    """Adds to the positions the difference of two draws from their approximate posterior.

    That proposal is symmetric. When one draw is from this mode and the other is not, it lands in
    the other's mode.
    """

    name = "position_jumps"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"jumps_accepted": (np.float64, [])}

    def __init__(self, vars: list[Any], hinges: Hinges, pool: Array, model: pm.Model) -> None:
        self.hinges, self.pool = hinges, pool
        values, point = [model.rvs_to_values[vars[0]]], model.initial_point()
        shared = pytensorf.make_shared_replacements(point, values, model)
        (density,), joined = pytensorf.join_nonshared_inputs(
            point, [model.logp(jacobian=False)], values, shared
        )
        self.log_density = pytensorf.compile([joined], density, trust_input=True)
        super().__init__(values, shared)

    def astep(self, start: RaveledVars) -> tuple[RaveledVars, list[dict[str, float]]]:
        current, accepted = start.data, 0
        positions, density = _positions(current), self.log_density(current)
        pairs = self.rng.choice(self.pool, (2, _PROPOSALS))
        lengths = self.rng.choice([1.0, 1.0, 0.3], (_PROPOSALS, 1))
        thresholds = np.log(self.rng.uniform(size=_PROPOSALS))
        for step, threshold in zip((pairs[0] - pairs[1]) * lengths, thresholds, strict=True):
            if self.hinges.allowed(positions + step):
                proposal = _unconstrained(positions + step)
                proposed = self.log_density(proposal)
                if proposed - density > threshold:
                    current, positions, density = proposal, positions + step, proposed
                    accepted += 1
        return RaveledVars(current, start.point_map_info), [
            {"jumps_accepted": accepted / _PROPOSALS}
        ]


def sample_with_jumps(
    built: Built, stick: BrokenStick, pilot: Pilot, settings: Settings, acceptance: float, tune: int
) -> Any:
    """Run the chains, each from its own draw of the positions."""
    rng = np.random.default_rng(settings.seed)
    hinges, _ = pilot.hinges(stick)
    # Half of the pool is tempered, to reach modes that the pilot underrates.
    dofs = len(stick.x), len(stick.x) / 3
    pool = np.vstack([survey(hinges, stick.count, dof).draw(hinges, _POOL, rng) for dof in dofs])
    starts = [
        built.start | {"gaps_simplex__": _unconstrained(positions)}
        for positions in rng.choice(pool, settings.chains)
    ]
    model = built.model
    total = settings.chains * (tune + settings.draws)
    with model, bar("Sampling", total=total) as shown:
        others = [variable for variable in model.free_RVs if variable.name != "gaps"]
        steps = [
            PositionJumps([model["gaps"]], hinges=hinges, pool=pool, model=model),
            pm.NUTS(others, target_accept=acceptance),
        ]
        with _uncatchable_interrupt():
            return pm.sample(
                settings.draws,
                tune=tune,
                chains=settings.chains,
                cores=1,
                step=steps,
                initvals=starts,
                random_seed=settings.seed,
                quiet=True,
                callback=lambda **_: shown.update(),
                compute_convergence_checks=False,
            )


class _Interrupt(BaseException):
    """Ctrl-C, under a name that `pm.sample` does not answer by going on to the next chain."""


@contextmanager
def _uncatchable_interrupt() -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise _Interrupt

    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if ours:
            signal.signal(signal.SIGINT, interrupt)
        yield
    except _Interrupt:
        raise KeyboardInterrupt from None
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _unconstrained(positions: Array) -> Array:
    """PyMC's simplex transform of the gaps between the positions."""
    logs = np.log(np.diff(positions, prepend=0, append=1))
    return (logs - logs.mean())[:-1]


def _positions(unconstrained: Array) -> Array:
    return np.cumsum(scipy.special.softmax(np.append(unconstrained, -unconstrained.sum())))[:-1]

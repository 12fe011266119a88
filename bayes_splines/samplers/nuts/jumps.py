"""Sampling a broken stick whose coefficients cannot be integrated out.

NUTS cannot cross between the modes of the positions. So it moves everything else, and the
positions move by Metropolis steps whose proposals reach from any mode to any other.
"""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
import scipy
from pymc import pytensorf
from pymc.blocking import RaveledVars
from pymc.step_methods import CompoundStep
from pymc.step_methods.arraystep import ArrayStepShared

from bayes_splines.latent.changepoints import Hinges, proposal_pool
from bayes_splines.pymc.model import Built
from bayes_splines.samplers.draws import Settings
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import tracked

_PROPOSALS = 12
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "n_steps": "tree_size",
}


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
            point, [_without_simplex_jacobian(model)], values, shared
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
    built: Built, settings: Settings, acceptance: float, tune: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The draws and statistics of chains that each start from their own draw of the positions.

    The loop is ours because `pm.sample` answers Ctrl-C by going on to the next chain.
    """
    rng, model, names = np.random.default_rng(settings.seed), built.model, built.problem.reported
    (hinges, _), stick = built.approximation.fits["mu"].hinges(), built.problem.mean.stick
    assert stick is not None
    pool = proposal_pool(hinges, stick.count, len(stick.x), rng)
    others = [variable for variable in model.free_RVs if variable.name != "gaps"]
    with model:
        jumps = PositionJumps([model["gaps"]], hinges=hinges, pool=pool, model=model)
        step = CompoundStep([jumps, pm.NUTS(others, target_accept=acceptance)])
    outputs = model.replace_rvs_by_values([model[name] for name in names])
    report = model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore")
    kept = []
    for count in tracked(range(settings.chains * (tune + settings.draws)), "Sampling"):
        if (iteration := count % (tune + settings.draws)) == 0:
            point = built.start | {"gaps_simplex__": _unconstrained(rng.choice(pool))}
            step.setup_chain(rng, tune, settings.draws)
            step.reset_tuning()
        if iteration == tune:
            step.stop_tuning()
        point, (_, stats) = step.step(point)
        if iteration >= tune:
            kept.append([*report(point), *(stats[name] for name in _STATS.values())])
    arrays = [
        np.reshape(each, (settings.chains, -1, *np.shape(each[0])))
        for each in zip(*kept, strict=True)
    ]
    return dict(zip(names, arrays, strict=False)), dict(
        zip(_STATS, arrays[len(names) :], strict=True)
    )


def _without_simplex_jacobian(model: pm.Model) -> Any:
    """The density of the positions themselves, given the other variables' unconstrained values."""
    others = [each for each in (*model.basic_RVs, *model.potentials) if each.name != "gaps"]
    return model.logp(others)


def _unconstrained(positions: Array) -> Array:
    """PyMC's simplex transform of the gaps between the positions."""
    logs = np.log(np.diff(positions, prepend=0, append=1))
    return (logs - logs.mean())[:-1]


def _positions(unconstrained: Array) -> Array:
    return np.cumsum(scipy.special.softmax(np.append(unconstrained, -unconstrained.sum())))[:-1]

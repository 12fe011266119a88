"""A Gaussian model with several λ, whose coefficients and σ are integrated out.

Only log λ and any correlations are sampled, by Metropolis tests of independent proposals, and then
the rest is drawn exactly.
"""

from dataclasses import replace

import numpy as np
import scipy

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.laplace import Pilot
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.diagnostics import FAMILIES, SMALLEST_ESS, Health
from bayes_splines.samplers.draws import Draws, Settings, independence_chains, watched
from bayes_splines.samplers.marginal import Marginal, diagonal_blocks
from bayes_splines.samplers.proposals import Proposal, Separate, efficiency
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import tracked

# Past this many other columns, a factorization for each draw costs more than Hamiltonian steps.
_WIDEST = 130
_ATTEMPTS, _WARM_UP, _THINNINGS = 4, 15, (4, 16)


def suits(problem: Problem) -> bool:
    if problem.reduced is None or not problem.conjugate or not problem.mean.penalty:
        return False
    main = 0 if problem.mean.groups else max(diagonal_blocks(problem).values(), default=0)
    return problem.mean.matrix.shape[1] - main <= _WIDEST


def sample(problem: Problem, pilot: Pilot, settings: Settings) -> Draws | None:
    """By independent proposals or, failing those, a random walk. None if that fails too."""
    rng = np.random.default_rng(settings.seed)
    centre = np.log(pilot.fits["mu"].lam) + 2 * pilot.typical("sigma")
    marginal = Marginal.of(problem, np.exp(centre))
    centre = np.append(centre, 2 * pilot.fits["mu"].correlations()[0])
    try:
        proposal: Proposal = Separate.of(marginal.log_density, centre)
        for attempt in range(_ATTEMPTS):
            points, log_proposal = proposal.draw(1000 if attempt else 200, rng)
            log_weights = marginal.log_density(points) - log_proposal
            if (share := efficiency(log_weights)) > (0.5, 0.6, 0.4, 0.1)[attempt]:
                thinning = 1 if share > 0.5 else int(np.ceil(0.8 / share))
                draws = _run(marginal, proposal, thinning, pilot, settings, rng)
                if (
                    draws.efficient
                    or (
                        draws := _run(marginal, proposal, 3 * thinning, pilot, settings, rng)
                    ).efficient
                ):
                    return draws
            proposal = proposal.improved(points, log_weights, rng)
        starts = rng.choice(points, FAMILIES, p=scipy.special.softmax(log_weights / 2))
        for thinning in _THINNINGS:
            draws = _walk(marginal, starts, thinning, pilot, settings, rng)
            assert draws.health is not None
            if draws.count < 5 * SMALLEST_ESS or not draws.health.faults():
                return draws
    except np.linalg.LinAlgError:
        pass
    return None


def _walk(
    marginal: Marginal,
    starts: Array,
    thinning: int,
    pilot: Pilot,
    settings: Settings,
    rng: np.random.Generator,
) -> Draws:
    """Short chains that move one log λ at a time, by steps from small to large enough to skip."""
    state = np.repeat(starts, 4, axis=0)
    density, length = (
        marginal.log_density(state),
        -(-settings.chains * settings.draws // len(state)),
    )
    kept = []
    for _ in tracked(range(thinning * (_WARM_UP + max(length, 8))), "Sampling"):
        for position in range(state.shape[1]):
            trial = state.copy()
            trial[:, position] += rng.choice([1, 2, 8], len(state)) * rng.standard_normal(
                len(state)
            )
            proposed = marginal.log_density(trial)
            moved = proposed - density > np.log(rng.uniform(size=len(state)))
            state[moved], density[moved] = trial[moved], proposed[moved]
        kept.append(state.copy())
    points = np.concatenate(np.swapaxes(kept[thinning * _WARM_UP :: thinning], 0, 1))
    theta, sigma, _ = marginal.draw(points, rng)
    found = _variables(marginal.problem, pilot, theta, sigma, points)
    chains = {name: each.reshape(len(state), -1, *each.shape[1:]) for name, each in found.items()}
    stats = {"diverging": np.zeros(chains["sigma"].shape, dtype=bool)}
    return Draws.joined(chains, stats, Health.of(watched(chains, 8), 0, FAMILIES), settings)


def _variables(
    problem: Problem, pilot: Pilot, theta: Array, sigma: Array, points: Array
) -> dict[str, Array]:
    lam, r = Marginal.split(problem, points)
    geometries, linear = (
        {"mu": Geometry.of(pilot.fits["mu"])},
        {"mu": theta, "sigma": np.log(sigma)},
    )
    found = pilot.variables(problem, geometries, linear, {"mu": lam / sigma**2})
    return found | ({"correlation": r} if r.size else {})


def _run(
    marginal: Marginal,
    proposal: Proposal,
    thinning: int,
    pilot: Pilot,
    settings: Settings,
    rng: np.random.Generator,
) -> Draws:
    problem, longer = marginal.problem, replace(settings, draws=settings.draws * thinning)
    points, log_proposal = proposal.draw(longer.chains * longer.draws, rng)
    if thinning == 1:
        theta, sigma, density = marginal.draw(points, rng)
    else:
        density = marginal.log_density(points)
    order, accepted = (
        each[:, ::thinning] for each in independence_chains(density - log_proposal, longer, rng)
    )
    points, stayed = points[order.ravel()], ~accepted.ravel()
    if thinning == 1:
        # A chain that stays at its λ draws the rest afresh.
        theta[stayed], sigma[stayed], _ = marginal.draw(points[stayed], rng)
    else:
        theta, sigma, _ = marginal.draw(points, rng)
    variables = Draws.in_chains(
        _variables(problem, pilot, theta, sigma, points), settings
    ).variables
    stats = {"accepted": accepted, "diverging": np.zeros_like(accepted)}
    return Draws(variables, stats, Health.of(watched(variables, coefficients=8), 0))

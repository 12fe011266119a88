"""A Gaussian model with several λ, whose coefficients and σ are integrated out.

Only log λ is sampled, by Metropolis tests of independent proposals, and then the rest is drawn
exactly. The largest block of coefficients is made diagonal, as random intercepts are already. It
then costs no factorization: given its λ, its row j has the weight λ/(nⱼ + λ) in a small problem.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from bayes_splines.engines.diagnostics import FAMILIES, SMALLEST_ESS, Health
from bayes_splines.engines.draws import Draws, Settings, independence_chains, watched
from bayes_splines.engines.gaussian.groups import Grouped
from bayes_splines.engines.gaussian.proposals import Proposal, Separate, efficiency
from bayes_splines.engines.gaussian.reduction import triangular
from bayes_splines.engines.geometry import Geometry
from bayes_splines.engines.pilot import Pilot
from bayes_splines.engines.problem import Problem
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.progress import tracked
from bayes_splines.support.threads import in_parallel

# Past this many other columns, a factorization for each draw costs more than Hamiltonian steps.
_WIDEST = 130
_ATTEMPTS, _WARM_UP, _THINNINGS = 4, 15, (4, 16)


def suits(problem: Problem) -> bool:
    if problem.reduced is None or not problem.conjugate or not problem.mean.penalty:
        return False
    main = 0 if problem.mean.groups else max(_diagonal_blocks(problem).values(), default=-np.inf)
    return problem.mean.matrix.shape[1] - main <= _WIDEST


def sample(problem: Problem, pilot: Pilot, settings: Settings) -> Draws | None:
    """By independent proposals or, failing those, a random walk. None if that fails too."""
    rng = np.random.default_rng(settings.seed)
    centre = np.log(pilot.fits["mu"].lam) + 2 * pilot.typical("sigma")
    marginal = Marginal.of(problem, np.exp(centre))
    try:
        proposal: Proposal = Separate.of(marginal.log_density, centre)
        for attempt in range(_ATTEMPTS):
            log_lam, log_proposal = proposal.draw(1000 if attempt else 200, rng)
            log_weights = marginal.log_density(log_lam) - log_proposal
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
            proposal = proposal.improved(log_lam, log_weights, rng)
        starts = rng.choice(log_lam, FAMILIES, p=scipy.special.softmax(log_weights / 2))
        for thinning in _THINNINGS:
            draws = _walk(marginal, starts, thinning, pilot, settings, rng)
            assert draws.health is not None
            if draws.count < 5 * SMALLEST_ESS or not draws.health.faults():
                return draws
    except np.linalg.LinAlgError:
        pass
    return None


def _walk(
    marginal: "Marginal",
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
    log_lam = np.concatenate(np.swapaxes(kept[thinning * _WARM_UP :: thinning], 0, 1))
    theta, sigma, _ = marginal.draw(log_lam, rng)
    found = _variables(marginal.problem, pilot, theta, sigma, log_lam)
    chains = {name: each.reshape(len(state), -1, *each.shape[1:]) for name, each in found.items()}
    stats = {"diverging": np.zeros(chains["sigma"].shape, dtype=bool)}
    return Draws.joined(chains, stats, Health.of(watched(chains, 8), 0, FAMILIES), settings)


def _variables(
    problem: Problem, pilot: Pilot, theta: dict[str, Array], sigma: Array, log_lam: Array
) -> dict[str, Array]:
    geometries, lam = {"mu": Geometry.of(pilot.fits["mu"])}, {"mu": np.exp(log_lam) / sigma**2}
    return pilot.variables(problem, geometries, theta | {"sigma": np.log(sigma)}, lam)


def _run(
    marginal: "Marginal",
    proposal: Proposal,
    thinning: int,
    pilot: Pilot,
    settings: Settings,
    rng: np.random.Generator,
) -> Draws:
    problem, longer = marginal.problem, replace(settings, draws=settings.draws * thinning)
    log_lam, log_proposal = proposal.draw(longer.chains * longer.draws, rng)
    if thinning == 1:
        theta, sigma, density = marginal.draw(log_lam, rng)
    else:
        density = marginal.log_density(log_lam)
    order, accepted = (
        each[:, ::thinning] for each in independence_chains(density - log_proposal, longer, rng)
    )
    log_lam, stayed = log_lam[order.ravel()], ~accepted.ravel()
    if thinning == 1:
        # A chain that stays at its λ draws the rest afresh.
        again, sigma[stayed], _ = marginal.draw(log_lam[stayed], rng)
        for name, values in again.items():
            theta[name][stayed] = values
    else:
        theta, sigma, _ = marginal.draw(log_lam, rng)
    variables = Draws.in_chains(
        _variables(problem, pilot, theta, sigma, log_lam), settings
    ).variables
    stats = {"accepted": accepted, "diverging": np.zeros_like(accepted)}
    return Draws(variables, stats, Health.of(watched(variables, coefficients=8), 0))


@dataclass(frozen=True, eq=False)
class Marginal:
    """The posterior of log λ, in coordinates in which the small problem is I at the pilot's λ.

    Attributes
    ----------
    position, information, rows, axes
        The diagonal block's λ, its nⱼ, its rows of [C y], and its columns' axes if it is rotated.
    whitening
        From those coordinates to the other coefficients, with y's last.
    sizes, counts, terms
        The distinct nⱼ, how often each occurs, and the matrices that add up to the small problem:
        one that is fixed, one for each λ, and one for each distinct nⱼ.
    """

    problem: Problem
    position: int
    information: Array
    rows: Array
    axes: Array | None
    others: Array
    whitening: Array
    sizes: Array
    counts: Array
    terms: Array

    @classmethod
    def of(cls, problem: Problem, lam: Array) -> "Marginal":
        statistics, weights, axes = problem.reduced, problem.mean.penalty.weights, None
        assert statistics is not None
        if isinstance(statistics, Grouped):
            position, others = statistics.groups.position, np.ones(weights.shape[1], dtype=bool)
            information, within = statistics.weights, statistics.within.triangle
            rows = np.sqrt(information)[:, None] * statistics.means
        else:
            blocks = _diagonal_blocks(problem)
            position = max(blocks, key=blocks.__getitem__)
            others, size = weights[position] == 0, blocks[position]
            triangle = triangular(statistics.triangle[:, [*np.argsort(others, kind="stable"), -1]])
            left, singular, axes = np.linalg.svd(triangle[:size, :size])
            information, rows, within = (
                singular**2,
                left.T @ triangle[:size, size:],
                triangle[size:, size:],
            )
        roots = np.sqrt(np.pad(weights[:, others], ((0, 0), (0, 1))))
        kept = np.sqrt(lam[position] / (information + lam[position]))[:, None] * rows
        pilot = triangular(np.vstack([within, kept, np.diag(np.sqrt(lam @ roots**2))]))
        whitening = scipy.linalg.solve_triangular(pilot, np.eye(len(pilot)))
        sizes, kind = np.unique(information, return_inverse=True)
        by_size = np.split(
            rows[np.argsort(kind, kind="stable")] @ whitening, np.cumsum(np.bincount(kind))[:-1]
        )
        factors = [within @ whitening, *(root[:, None] * whitening for root in roots), *by_size]
        terms = np.array([(each.T @ each).ravel() for each in factors])
        return cls(
            problem,
            position,
            information,
            rows,
            axes,
            others,
            whitening,
            sizes,
            np.bincount(kind),
            terms,
        )

    @property
    def dof(self) -> int:
        return self.problem.count - int((~self.problem.mean.penalty.penalized).sum())

    def log_density(self, log_lam: Array, lower: Array | None = None) -> Array:
        """log p(y | λ) + log p(log λ) for each row, up to a constant."""
        if lower is None and len(chunks := row_chunks(len(log_lam), self.terms.shape[1])) > 1:
            return np.concatenate(
                list(in_parallel(lambda rows: self.log_density(log_lam[rows]), chunks))
            )
        mean, lam = self.problem.mean, np.exp(log_lam)
        diagonal = np.log(
            np.diagonal(self._factors(lam) if lower is None else lower, axis1=1, axis2=2)
        )
        precision = mean.penalty.precision(lam)[:, self.others & mean.penalty.penalized]
        own = np.log1p(self.sizes / lam[:, [self.position]]) @ self.counts
        log_ratio = (np.log(self.problem.typical_weight) - log_lam) / 2
        prior = mean.tau_prior.log_density_of_log(log_ratio).sum(axis=1)
        determinants = (np.log(precision).sum(axis=1) - own) / 2 - diagonal[:, :-1].sum(axis=1)
        return prior + determinants - self.dof * diagonal[:, -1]

    def draw(
        self, log_lam: Array, rng: np.random.Generator
    ) -> tuple[dict[str, Array], Array, Array]:
        """The coefficients and σ given each row of log λ, and `log_density`."""
        unit, width, count = 1 / self.whitening[-1, -1], len(self.whitening), len(log_lam)
        rest, own = np.empty((count, width)), np.empty((count, len(self.rows)))
        sigma, density = np.empty((count, 1)), np.empty(count)

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            rows, rng = task
            lam = np.exp(log_lam[rows])
            lower = self._factors(lam)
            density[rows] = self.log_density(log_lam[rows], lower)
            sigma[rows, 0] = (
                abs(unit) * lower[:, -1, -1] / np.sqrt(rng.chisquare(self.dof, len(lam)))
            )
            # Back-substitution for [θ, −1], whose last coordinate is known.
            solved = sigma[rows] * rng.standard_normal((len(lam), width))
            solved[:, -1] = -unit
            for j in reversed(range(width - 1)):
                solved[:, j] -= np.vecdot(lower[:, j + 1 :, j], solved[:, j + 1 :])
                solved[:, j] /= lower[:, j, j]
            rest[rows] = solved @ self.whitening.T
            sd = 1 / np.sqrt(self.information + lam[:, [self.position]])
            score = rest[rows] @ (self.rows.T * -np.sqrt(self.information))
            own[rows] = sd * (sd * score + sigma[rows] * rng.standard_normal(sd.shape, np.float32))

        chunks = row_chunks(count, self.terms.shape[1] + len(self.rows))
        list(in_parallel(fill, list(zip(chunks, rng.spawn(len(chunks)), strict=True)), "Sampling"))
        if self.axes is None:
            return {"mu": rest[:, :-1], "groups": own}, sigma, density
        theta = np.empty((count, len(self.others)))
        theta[:, self.others], theta[:, ~self.others] = rest[:, :-1], own @ self.axes
        return {"mu": theta}, sigma, density

    def _factors(self, lam: Array) -> Array:
        own = lam[:, [self.position]]
        amounts = np.hstack([np.ones_like(own), lam, own / (self.sizes + own)])
        matrices = amounts @ self.terms
        # One huge λ beside a tiny one would leave rounding to decide whether they are positive.
        matrices[:, :: len(self.whitening) + 1] *= 1 + 1e-13
        return np.linalg.cholesky(matrices.reshape(len(lam), *self.whitening.shape))


def _diagonal_blocks(problem: Problem) -> dict[int, int]:
    """The sizes of the blocks whose precision is λI, by the position of their λ."""
    weights = problem.mean.penalty.weights
    alone = (weights == 1) & ((weights > 0).sum(axis=0) == 1)
    return {n: int(each.sum()) for n, each in enumerate(alone) if (each == (weights[n] > 0)).all()}

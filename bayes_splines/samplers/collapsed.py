"""A Gaussian model with several λ, whose coefficients and σ are integrated out.

Only log τ/σ is sampled, by Metropolis tests of independent proposals. The rest is then drawn
exactly. This needs the marginal likelihood of `latent.marginal` at thousands of points, so it is
arranged here for batches: the largest block is made diagonal, as random intercepts are already. It
then costs no factorization. Given its λ, its row j has the weight λ/(nⱼ + λ) in a small problem.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.groups import Grouped
from bayes_splines.latent.laplace import approximate, with_every_parameter
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.reduction import triangular
from bayes_splines.samplers.diagnostics import Health
from bayes_splines.samplers.draws import Draws, Settings, independence_chains, watched
from bayes_splines.samplers.variables import reported
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.threads import in_parallel

# Past this many other columns, a factorization for each draw costs more than Hamiltonian steps.
_WIDEST = 45
# The edges of the proposal's cells, in log τ about its mode. Next to nothing lies beyond them.
_EDGES = 0.01 * np.sinh(np.linspace(-7.8, 7.8, 121))
# The effective share of a few trial proposals, below which the chains are thinned, or not run at
# all.
_AMPLE_EFFICIENCY, _LEAST_EFFICIENCY, _TRIALS = 0.5, 0.15, 200


def obstacle(problem: Problem) -> str | None:
    penalty = problem.mean.penalty
    if problem.reduced is None or not problem.conjugate:
        return (
            "anything but a Gaussian response with constant, independent noise and default priors"
        )
    return "random slopes" if penalty.pairs else None if penalty else "no penalty"


def slow(problem: Problem) -> bool:
    largest = 0 if problem.mean.groups else max(_diagonal_blocks(problem).values(), default=0)
    return problem.mean.matrix.shape[1] - largest > _WIDEST


def sample(problem: Problem, settings: Settings) -> Draws | None:
    """The draws, or None if the τ depend on each other too much for independent proposals."""
    rng = np.random.default_rng(settings.seed)
    mode = approximate(problem).fits["mu"].mode.point
    marginal = BatchedMarginal.of(problem, mode)
    try:
        proposal = _Proposal.of(marginal, mode)
        points, log_proposal = proposal.draw(_TRIALS, rng)
        weights = scipy.special.softmax(marginal.log_density(points) - log_proposal)
        efficiency = 1 / (weights @ weights) / _TRIALS
        if efficiency < _LEAST_EFFICIENCY:
            return None
        points, theta, sigma, accepted = _chains(marginal, proposal, efficiency, settings, rng)
    except np.linalg.LinAlgError:
        return None

    approximation = with_every_parameter(problem)
    geometries = {"mu": Geometry.of(approximation.fits["mu"])}
    points = np.hstack([points + np.log(sigma), np.log(sigma)])
    found = reported(problem, approximation, geometries, {"mu": points}, {"mu": theta})
    variables = Draws.in_chains(found, settings).variables
    stats = {"accepted": accepted, "diverging": np.zeros_like(accepted)}
    return Draws(variables, stats, Health.of(watched(problem, variables), 0))


def _chains(
    marginal: "BatchedMarginal",
    proposal: "_Proposal",
    efficiency: float,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array, Array]:
    """The points, coefficients and σ of every draw, and whether it took its proposal."""
    count = settings.chains * settings.draws
    if efficiency > _AMPLE_EFFICIENCY:
        # One factorization serves both the test and the draw. A chain that stays draws afresh.
        points, log_proposal = proposal.draw(count, rng)
        theta, sigma, log_density = marginal.draw(points, rng)
        order, accepted = independence_chains(log_density - log_proposal, settings, rng)
        points, stayed = points[order.ravel()], ~accepted.ravel()
        theta[stayed], sigma[stayed], _ = marginal.draw(points[stayed], rng)
        return points, theta, sigma, accepted

    thinning = int(np.ceil(1 / efficiency))
    points, log_proposal = proposal.draw(count * thinning, rng)
    longer = replace(settings, draws=settings.draws * thinning)
    order, accepted = independence_chains(marginal.log_density(points) - log_proposal, longer, rng)
    points = points[order[:, ::thinning].ravel()]
    return points, *marginal.draw(points, rng)[:2], accepted[:, ::thinning]


@dataclass(frozen=True, eq=False)
class BatchedMarginal:
    """The marginal posterior of log τ/σ, in coordinates that make the small problem I at the mode.

    With the diagonal block eliminated, the cross-products of the other columns and y are

        within + Σₖ λₖ Sₖ + Σⱼ λ/(nⱼ + λ) rⱼrⱼᵀ

    Attributes
    ----------
    position, information, rows, axes
        The diagonal block's λ, its nⱼ, its rows rⱼ, and its columns' axes if it had to be rotated.
    others, whitening
        The mask of the other columns, and the map from these coordinates to theirs, with y's last.
    sizes, counts, terms
        The distinct nⱼ, how often each occurs, and the matrices of that sum, one to a row.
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
    def of(cls, problem: Problem, mode: Array) -> "BatchedMarginal":
        statistics, penalty = problem.reduced, problem.mean.penalty
        assert statistics is not None
        others, axes = np.ones(len(penalty.penalized), dtype=bool), None
        if isinstance(statistics, Grouped):
            position, within = statistics.groups.position, statistics.within.triangle
            rows = statistics.rows[:, 0] * np.sign(statistics.roots[:, 0])
            information = statistics.information[:, 0, 0]
        else:
            blocks = _diagonal_blocks(problem)
            position = max(blocks, key=blocks.__getitem__, default=0)
            size = blocks.get(position, 0)
            others = penalty.weights[position] == 0 if blocks else others
            triangle = triangular(statistics.triangle[:, [*np.argsort(others, kind="stable"), -1]])
            left, singular, axes = np.linalg.svd(triangle[:size, :size])
            information, within = singular**2, triangle[size:, size:]
            rows = left.T @ triangle[:size, size:]

        lam = np.exp(-2 * mode)
        roots = np.sqrt(np.pad(penalty.weights[:, others], ((0, 0), (0, 1))))
        between = np.sqrt(lam[position] / (information + lam[position]))[:, None] * rows
        at_mode = triangular(np.vstack([within, between, np.diag(np.sqrt(lam @ roots**2))]))
        whitening = scipy.linalg.solve_triangular(at_mode, np.eye(len(at_mode)))

        sizes, kinds, counts = np.unique(information, return_inverse=True, return_counts=True)
        by_size = np.split(rows[np.argsort(kinds, kind="stable")] @ whitening, np.cumsum(counts))
        factors = [
            within @ whitening,
            *(root[:, None] * whitening for root in roots),
            *by_size[:-1],
        ]
        terms = np.array([(each.T @ each).ravel() for each in factors])
        return cls(
            problem, position, information, rows, axes, others, whitening, sizes, counts, terms
        )

    def log_density(self, points: Array) -> Array:
        """log p(y | point) + log p(point) for each row, up to a constant."""
        found = in_parallel(lambda rows: self._factored(points[rows])[0], self._chunks(points))
        return np.concatenate(list(found))

    def draw(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The coefficients and σ given each point, and `log_density`."""
        count, width, groups = len(points), len(self.whitening), self.problem.mean.groups
        theta = np.empty((count, width - 1 + len(self.rows)))
        rest, sigma, log_density = np.empty((count, width)), np.empty((count, 1)), np.empty(count)
        # Many groups' effects are drawn into their places, since a copy would take gigabytes.
        own = theta[:, groups.columns] if groups else np.empty((count, len(self.rows)))
        pull = self.rows.T * -np.sqrt(self.information)
        unit = 1 / self.whitening[-1, -1]

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            rows, rng = task
            log_density[rows], lower = self._factored(points[rows])
            chi = np.sqrt(rng.chisquare(self._dof, len(lower)))
            sigma[rows, 0] = abs(unit) * lower[:, -1, -1] / chi
            # Back-substitution for [θ, −1], whose last coordinate is known.
            solved = sigma[rows] * rng.standard_normal((len(lower), width))
            solved[:, -1] = -unit
            for j in reversed(range(width - 1)):
                solved[:, j] -= np.vecdot(lower[:, j + 1 :, j], solved[:, j + 1 :])
                solved[:, j] /= lower[:, j, j]
            rest[rows] = solved @ self.whitening.T
            sd = 1 / np.sqrt(self.information + np.exp(-2 * points[rows, self.position, None]))
            noise = sigma[rows] * rng.standard_normal(sd.shape, np.float32)
            own[rows] = sd * (sd * (rest[rows] @ pull) + noise)

        chunks = self._chunks(points)
        list(in_parallel(fill, list(zip(chunks, rng.spawn(len(chunks)), strict=True)), "Sampling"))
        if groups:
            theta[:, groups.others(np.arange(theta.shape[1]))] = rest[:, :-1]
        else:
            assert self.axes is not None
            theta[:, self.others] = rest[:, :-1]
            theta[:, ~self.others] = own @ self.axes
        return theta, sigma, log_density

    @property
    def _dof(self) -> int:
        return self.problem.count - int((~self.problem.mean.penalty.penalized).sum())

    def _chunks(self, points: Array) -> list[slice]:
        return row_chunks(len(points), self.terms.shape[1] + len(self.rows), 40)

    def _factored(self, points: Array) -> tuple[Array, Array]:
        """The log density, and the Cholesky factor of the small problem."""
        mean, lam = self.problem.mean, np.exp(-2 * points)
        own = lam[:, [self.position]]
        matrices = np.hstack([np.ones_like(own), lam, own / (self.sizes + own)]) @ self.terms
        # One huge λ beside a tiny one would leave rounding to decide whether they are positive.
        matrices[:, :: len(self.whitening) + 1] *= 1 + 1e-13
        lower = np.linalg.cholesky(matrices.reshape(len(lam), *self.whitening.shape))

        # The last diagonal entry is the root of the penalized sum of squares.
        log_diagonal = np.log(np.diagonal(lower, axis1=1, axis2=2))
        precision = mean.penalty.precision(lam)[:, self.others & mean.penalty.penalized]
        determinant = np.log1p(self.sizes / own) @ self.counts - np.log(precision).sum(axis=1)
        determinant += 2 * log_diagonal[:, :-1].sum(axis=1)
        log_ratio = points + np.log(self.problem.typical_weight) / 2
        log_prior = mean.tau_prior.log_density_of_log(log_ratio).sum(axis=1)
        return log_prior - determinant / 2 - self._dof * log_diagonal[:, -1], lower


@dataclass(frozen=True, eq=False)
class _Proposal:
    """Each log τ follows its own posterior at the others' `mode`, with these `shares` by cell."""

    mode: Array
    shares: Array

    @classmethod
    def of(cls, marginal: BatchedMarginal, mode: Array) -> "_Proposal":
        lines = mode + np.eye(len(mode))[:, None] * _EDGES[:, None]
        at_edges = marginal.log_density(lines.reshape(-1, len(mode))).reshape(len(mode), -1)
        # Flattened a little, so that its tails outreach the posterior's.
        heights = np.exp(0.85 * (at_edges - at_edges.max(axis=1, keepdims=True))) + 1e-7
        shares = (heights[:, 1:] + heights[:, :-1]) * np.diff(_EDGES)
        return cls(mode, shares / shares.sum(axis=1, keepdims=True))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and the log density of each."""
        cells = np.transpose([rng.choice(len(each), count, p=each) for each in self.shares])
        widths = np.diff(_EDGES)[cells]
        points = self.mode + _EDGES[cells] + widths * rng.uniform(size=cells.shape)
        return points, np.log(self.shares[np.arange(len(self.mode)), cells] / widths).sum(axis=1)


def _diagonal_blocks(problem: Problem) -> dict[int, int]:
    """The sizes of the dense blocks whose precision is λI, by the position of their λ."""
    weights = problem.mean.penalty.weights
    alone = (weights == 1) & ((weights > 0).sum(axis=0) == 1)
    whole = (alone == (weights > 0)).all(axis=1)
    return {int(position): int(alone[position].sum()) for position in np.flatnonzero(whole)}

"""The likeliest hyperparameters of a Gaussian model, the curvature there, and the evidence.

Newton's method moves all the coordinates together. Along the τ of a diagonal penalty the
derivatives have closed forms. Along the few other coordinates they are central differences.
"""

from dataclasses import dataclass

import numpy as np

from bayes_splines.latent.groups import Grouped, GroupedSolution, Statistics
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.marginal import Conditional, GaussianModel
from bayes_splines.latent.penalized import Solution, deviance_derivatives, rescaled_penalty
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array

# The rise in log density that Newton's method may leave untaken: for a start or an evidence, and
# for an estimate that is itself reported.
ROUGHLY, PRECISELY = 0.01, 1e-13
_LONGEST_STEP = 2.0
_HALVINGS = 8
# The priors' tails are exponential, so no direction of a posterior is flatter than about this.
_LEAST_CURVATURE = 0.15
# A scan tries these changes of log τ. Beyond them, a rank update would have lost its digits.
_SCANNED = np.linspace(-12, 12, 49)
_SWEEPS = 6
# Weak, strong and very strong correlation.
_LOGIT_RHO_STARTS = -0.5, 1.5, 3.5


@dataclass(frozen=True, eq=False)
class Mode:
    """The posterior of the hyperparameters, as a normal about its peak.

    Attributes
    ----------
    curvature
        The Hessian of the negative log density, made positive definite.
    climbed
        How much the log density rose on the way here.
    """

    conditional: Conditional
    curvature: Array
    climbed: float = 0.0

    @property
    def point(self) -> Array:
        return self.conditional.point

    @property
    def log_evidence(self) -> float:
        """log p(y) = log p(y, point) + ½ log |2π H⁻¹|, by Laplace's method."""
        log_volume = -np.linalg.slogdet(self.curvature / (2 * np.pi))[1] / 2
        return self.conditional.log_posterior + float(log_volume)


def find_mode(
    model: GaussianModel,
    start: Array,
    *,
    held: Array | None = None,
    tolerance: float = ROUGHLY,
    steps: int = 100,
) -> Mode:
    """Climb from a start by at most so many Newton steps. The coordinates `held` do not move."""
    moving = np.ones(len(start), dtype=bool) if held is None else ~held
    best = model.given(start)
    first = best.log_posterior
    if not moving.any():
        return Mode(best, np.empty((0, 0)))
    spacing = float(np.clip(np.sqrt(tolerance) / 10, 1e-3, 1e-2))
    flat = model.hyper.tau_prior is None
    for _ in range(steps):
        gradient, hessian = _derivatives(best, moving, spacing)
        # Where the density curves upward, the step still goes uphill.
        sizes, axes = np.linalg.eigh(-hessian)
        sizes = np.maximum(np.abs(sizes), 1e-10 if flat else _LEAST_CURVATURE)
        curvature = axes * sizes @ axes.T
        step = np.zeros(len(start))
        step[moving] = axes @ (gradient @ axes / sizes)
        if gradient @ step[moving] / 2 < tolerance:
            break
        better = _line_search(best, step)
        if better is None:
            break
        best = better
    return Mode(best, curvature, best.log_posterior - first)


def scanned(model: GaussianModel, point: Array, among: Array | None = None) -> Conditional:
    """A start near the highest peak, from a scan of each diagonal τ in turn over its whole range.

    Newton's method alone would not do: the likelihood of a fast cycle has a second peak at the
    straight line. `among` masks the coordinates to scan, which by default are all.
    """
    wanted = model.hyper.diagonal if among is None else model.hyper.diagonal & among
    best = model.given(point)
    for _ in range(_SWEEPS):
        longest = 0.0
        for position in np.flatnonzero(wanted).tolist():
            points, log_posterior = profile(best, position, _SCANNED)
            peak = int(np.nanargmax(log_posterior))
            if log_posterior[peak] > best.log_posterior + 0.1:
                trial = model.given(points[peak])
                if trial.log_posterior > best.log_posterior:
                    best = trial
                    longest = max(longest, abs(_SCANNED[peak]))
        # One τ that has moved far can change what is best for the others.
        if longest < (_SCANNED[-1] / 2 if wanted.sum() == 1 else _LONGEST_STEP):
            break
    return best


def best_start(model: GaussianModel, point: Array, among: Array | None = None) -> Array:
    """The point that `scanned` finds, from several ρ too: a curve and a series mimic each other."""
    rho = model.hyper.place["rho"]
    if not model.hyper.serial or (among is not None and not among[rho].any()):
        return scanned(model, point, among).point
    found = []
    for logit in _LOGIT_RHO_STARTS:
        start = point.copy()
        start[rho] = logit
        found.append(scanned(model, start, among))
    return max(found, key=lambda conditional: conditional.log_posterior).point


def profile(conditional: Conditional, position: int, changes: Array) -> tuple[Array, Array]:
    """The points at which one diagonal log τ has these changes, and the log posterior at each."""
    model = conditional.model
    points = np.tile(conditional.point, (len(changes), 1))
    points[:, position] += changes
    factors = np.exp(-2 * changes)
    rescaled = rescaled_penalty(conditional.solution, model.hyper.penalty, position, factors)
    return points, conditional.log_likelihood_with(*rescaled) + model.log_prior(points)


def reml(statistics: Statistics, penalty: Penalty) -> Solution | GroupedSolution:
    """The fit at the λ that maximize the restricted likelihood, with any correlations held at 0."""
    groups = statistics.groups if isinstance(statistics, Grouped) else None
    hyper = Hyperparameters(penalty, groups)
    held = np.zeros(len(hyper), dtype=bool)
    held[hyper.place["correlation"]] = True
    best = restricted_mode(GaussianModel.of(statistics, hyper), np.zeros(len(hyper)), held)
    return best.grouped or best.solution


def restricted_mode(model: GaussianModel, point: Array, held: Array) -> Conditional:
    """REML's estimate of the coordinates that are not `held` at their values in the point."""
    dense = model.eliminated(point).dense
    start = point.copy()
    taus = model.hyper.place["tau"]
    start[taus] = np.where(held[taus], point[taus], -np.log(dense.typical_weight) / 2)
    start = best_start(model, start, ~held)
    return find_mode(model, start, held=held, tolerance=PRECISELY, steps=200).conditional


def _line_search(current: Conditional, step: Array) -> Conditional | None:
    """The first of ever shorter steps that raises the log posterior."""
    model = current.model
    step = step / max(np.abs(step).max() / _LONGEST_STEP, 1)
    for halving in range(_HALVINGS):
        trial = model.given(np.clip(current.point + step / 2**halving, *model.hyper.bounds))
        if trial.log_posterior > current.log_posterior:
            return trial
    return None


def _derivatives(centre: Conditional, moving: Array, spacing: float) -> tuple[Array, Array]:
    """The gradient and the Hessian of the log posterior, along the `moving` coordinates."""
    model = centre.model
    diagonal = model.hyper.diagonal
    steps = spacing * np.eye(len(moving))
    gradient, hessian = _along_diagonal_taus(centre, spacing)

    # The coordinates that cost most to change come last in a point, and so are changed least often.
    others = np.flatnonzero(moving & ~diagonal)
    rises = np.zeros(len(moving))
    for count, one in enumerate(others):
        below = model.given(centre.point - steps[one])
        above = model.given(centre.point + steps[one])
        rises[one] = above.log_posterior - centre.log_posterior
        fall = centre.log_posterior - below.log_posterior
        gradient[one] = (rises[one] + fall) / (2 * spacing)
        hessian[one, one] = (rises[one] - fall) / spacing**2
        if diagonal.any():
            change = _along_diagonal_taus(above)[0] - _along_diagonal_taus(below)[0]
            hessian[one, diagonal] = hessian[diagonal, one] = change[diagonal] / (2 * spacing)
        for other in others[:count]:
            both = model.given(above.point + steps[other]).log_posterior - centre.log_posterior
            hessian[one, other] = (both - rises[one] - rises[other]) / spacing**2
            hessian[other, one] = hessian[one, other]
    return np.nan_to_num(gradient[moving]), np.nan_to_num(
        hessian[moving][:, moving], posinf=0, neginf=0
    )


def _along_diagonal_taus(conditional: Conditional, spacing: float = 0.0) -> tuple[Array, Array]:
    """The log posterior's gradient along each log τ, with the statistics held.

    With a `spacing`, by which the prior's gradient is differenced, the Hessian is filled in too.
    """
    model, point = conditional.model, conditional.point
    hyper, taus = model.hyper, model.hyper.place["tau"]
    log_sigma = model.log_sigma_at(point)
    gradient = hyper.prior_gradient(point, log_sigma)[0]
    hessian = np.zeros((len(point), len(point)))
    # The log likelihood is −½ deviance, and log λ = −2 log τ.
    of_deviance = deviance_derivatives(
        conditional.solution, hyper.penalty, model.known_scale, hessian=spacing > 0
    )
    if spacing:
        bend = (hyper.prior_gradient(point + spacing, log_sigma)[0] - gradient) / spacing
        hessian[taus, taus] = np.diag(bend[taus]) - 2 * of_deviance[1]
    gradient[taus] += of_deviance[0]
    return gradient, hessian

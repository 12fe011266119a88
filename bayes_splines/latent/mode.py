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
ROUGHLY = 0.01
PRECISELY = 1e-13
# No step changes a coordinate by more than this, since a quadratic is a poor guide beyond it.
_LONGEST_STEP = 2.0
_HALVINGS = 8
# The priors' tails are exponential, so no direction of a posterior is flatter than about this.
_LEAST_CURVATURE = 0.15
# A scan tries these changes of log τ. Beyond them, a rank update would have lost its digits.
_SCANNED = np.linspace(-12, 12, 49)
_SWEEPS = 6
# A scan moves only for a rise in log density above this. Newton's method finds any smaller one.
_WORTHWHILE_RISE = 0.1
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
        """The vector of hyperparameters at the mode."""
        return self.conditional.point

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, with the hyperparameters integrated out by Laplace's method.

        For the curvature H at the mode, log p(y) = log p(y, mode) + ½ log |2π H⁻¹|.
        """
        log_volume = -np.linalg.slogdet(self.curvature / (2 * np.pi))[1] / 2
        return self.conditional.log_posterior + float(log_volume)


def find_mode(
    model: GaussianModel,
    start: Array,
    *,
    held: Array | None = None,
    tolerance: float = ROUGHLY,
    steps: int = 100,
    longest: float = _LONGEST_STEP,
) -> Mode:
    """Maximize the hyperparameters' log posterior by at most `steps` Newton steps from `start`.

    The coordinates in the mask `held` do not move, and no step changes any by more than `longest`.
    The search stops when the rise that a step promises, ½ gᵀH⁻¹g, is under `tolerance`, or when no
    shortened step goes uphill. Laplace's method takes the mode and the curvature that are returned.
    """
    moving = np.ones(len(start), dtype=bool) if held is None else ~held
    best = model.given(start)
    starting_density = best.log_posterior
    if not moving.any():
        return Mode(best, np.empty((0, 0)))
    # A tighter tolerance needs finer differences, down to where rounding would take over.
    spacing = float(np.clip(np.sqrt(tolerance) / 10, 1e-3, 1e-2))
    # A floor on the curvature keeps steps finite. Without priors (REML), the density may be truly
    # flat, so the floor is tiny.
    least_curvature = 1e-10 if model.hyper.tau_prior is None else _LEAST_CURVATURE
    for _ in range(steps):
        gradient, hessian = _derivatives(best, moving, spacing)
        # With positive eigenvalues, the step goes uphill even where the density curves upward.
        eigenvalues, axes = np.linalg.eigh(-hessian)
        eigenvalues = np.maximum(np.abs(eigenvalues), least_curvature)
        curvature = axes * eigenvalues @ axes.T
        step = np.zeros(len(start))
        step[moving] = axes @ (gradient @ axes / eigenvalues)
        promised_rise = gradient @ step[moving] / 2
        if promised_rise < tolerance:
            break
        better = _line_search(best, step / max(np.abs(step).max() / longest, 1))
        if better is None:
            break
        best = better
    return Mode(best, curvature, best.log_posterior - starting_density)


def scanned(model: GaussianModel, point: Array, among: Array | None = None) -> Conditional:
    """The fit near the hyperparameters' highest peak, by a grid search over each log τ in turn.

    Each τ is a penalized term's prior sd. Only those that just scale a ridge penalty, and so need
    no refit, are scanned, and of those only the ones in the mask `among`. Newton's method alone
    would not do: the likelihood of a fast cycle has a second peak at the straight line.
    """
    wanted = model.hyper.diagonal if among is None else model.hyper.diagonal & among
    # `_SCANNED` holds the changes of log τ that are tried. The sweep is repeated if a log τ moved
    # by `far` or more. A lone τ affects no other, so it must go halfway to the end of that range.
    far = _SCANNED[-1] / 2 if wanted.sum() == 1 else _LONGEST_STEP
    best = model.given(point)
    for _ in range(_SWEEPS):
        longest = 0.0
        for position in np.flatnonzero(wanted).tolist():
            points, log_posterior = profile(best, position, _SCANNED)
            peak = int(np.nanargmax(log_posterior))
            if log_posterior[peak] > best.log_posterior + _WORTHWHILE_RISE:
                trial = model.given(points[peak])
                if trial.log_posterior > best.log_posterior:
                    best = trial
                    longest = max(longest, abs(_SCANNED[peak]))
        # One τ that has moved far can change what is best for the others.
        if longest < far:
            break
    return best


def best_start(model: GaussianModel, point: Array, among: Array | None = None) -> Array:
    """Hyperparameters from which Newton's method should reach the highest peak of the posterior.

    The log of each term's prior sd τ in the mask `among` is scanned over a grid. A curve and an
    AR(1) series can mimic each other, so if ρ is free too, the scan is repeated from several ρ and
    the best is kept.
    """
    rho = model.hyper.place["rho"]
    rho_is_free = model.hyper.serial and (among is None or among[rho].any())
    if not rho_is_free:
        return scanned(model, point, among).point
    peaks = []
    for logit_rho in _LOGIT_RHO_STARTS:
        start = point.copy()
        start[rho] = logit_rho
        peaks.append(scanned(model, start, among))
    return max(peaks, key=lambda conditional: conditional.log_posterior).point


def profile(conditional: Conditional, position: int, changes: Array) -> tuple[Array, Array]:
    """The log posterior along one log τ, with the other hyperparameters held, and without a refit.

    τ is a penalized term's prior sd, and this makes a grid search over it cheap. The coordinate at
    `position`, which must only scale a ridge penalty, is moved by each of the `changes`. Returns
    the points, (changes, hyperparameters), and the log posterior at each.
    """
    model = conditional.model
    points = np.tile(conditional.point, (len(changes), 1))
    points[:, position] += changes
    factors = np.exp(-2 * changes)
    rescaled = rescaled_penalty(conditional.solution, model.hyper.penalty, position, factors)
    return points, conditional.log_likelihood_with(*rescaled) + model.log_prior(points)


def reml(statistics: Statistics, penalty: Penalty) -> Solution | GroupedSolution:
    """The penalized fit at the λ that maximize the restricted likelihood (REML).

    Any correlations of random effects are held at zero.
    """
    groups = statistics.groups if isinstance(statistics, Grouped) else None
    hyper = Hyperparameters(penalty, groups)
    held = np.zeros(len(hyper), dtype=bool)
    held[hyper.place["correlation"]] = True
    best = restricted_mode(GaussianModel.of(statistics, hyper), np.zeros(len(hyper)), held)
    return best.grouped or best.solution


def restricted_mode(model: GaussianModel, point: Array, held: Array) -> Conditional:
    """The fit at REML's estimate of the hyperparameters. Those `held` keep their values in `point`.

    The model must have flat priors. Each free τ starts at the noise sd of a typical row, is scanned
    over a grid, and is then refined by Newton's method. Here τ is a penalized term's prior sd. The
    classical (non-Bayesian) fits choose their smoothness in this way.
    """
    dense = model.eliminated(point).dense
    start = point.copy()
    taus = model.hyper.place["tau"]
    # σ is integrated out, so τ is in units of σ, and a row of weight w has the noise sd 1/√w.
    start[taus] = np.where(held[taus], point[taus], -np.log(dense.typical_weight) / 2)
    start = best_start(model, start, ~held)
    return find_mode(model, start, held=held, tolerance=PRECISELY, steps=200).conditional


def _line_search(current: Conditional, step: Array) -> Conditional | None:
    """The fit after a step of the hyperparameters, halved until it raises the log posterior.

    Returns None if none is uphill. This keeps Newton's method from overshooting the mode.
    """
    model = current.model
    for halving in range(_HALVINGS):
        trial = model.given(np.clip(current.point + step / 2**halving, *model.hyper.bounds))
        if trial.log_posterior > current.log_posterior:
            return trial
    return None


def _derivatives(centre: Conditional, moving: Array, spacing: float) -> tuple[Array, Array]:
    """The gradient and Hessian of the hyperparameters' log posterior f, along the mask `moving`.

    Newton's method needs them to find the mode. A log prior sd that only scales a ridge penalty
    (the mask `diagonal`) has closed forms. Every other coordinate takes finite differences with the
    `spacing` h:

        gᵢ = (f(x + heᵢ) − f(x − heᵢ))/2h
        Hᵢᵢ = (f(x + heᵢ) − 2f(x) + f(x − heᵢ))/h²
        Hᵢⱼ = (f(x + heᵢ + heⱼ) − f(x + heᵢ) − f(x + heⱼ) + f(x))/h²

    Between the two kinds, H is the central difference of the closed-form gradient.
    """
    model = centre.model
    diagonal = model.hyper.diagonal
    steps = spacing * np.eye(len(moving))
    gradient, hessian = _along_diagonal_taus(centre, spacing)

    # The coordinates that cost most to change come last in a point, and so are changed least often.
    differenced = np.flatnonzero(moving & ~diagonal)
    rises = np.zeros(len(moving))
    for done, i in enumerate(differenced):
        below = model.given(centre.point - steps[i])
        above = model.given(centre.point + steps[i])
        rises[i] = above.log_posterior - centre.log_posterior
        fall = centre.log_posterior - below.log_posterior
        gradient[i] = (rises[i] + fall) / (2 * spacing)
        hessian[i, i] = (rises[i] - fall) / spacing**2
        if diagonal.any():
            change = _along_diagonal_taus(above)[0] - _along_diagonal_taus(below)[0]
            hessian[i, diagonal] = change[diagonal] / (2 * spacing)
            hessian[diagonal, i] = hessian[i, diagonal]
        for j in differenced[:done]:
            joint_rise = model.given(above.point + steps[j]).log_posterior - centre.log_posterior
            hessian[i, j] = (joint_rise - rises[i] - rises[j]) / spacing**2
            hessian[j, i] = hessian[i, j]

    # A neighbour at which the density cannot be computed leaves differences that are not finite.
    gradient = np.nan_to_num(gradient[moving])
    hessian = np.nan_to_num(hessian[moving][:, moving], posinf=0, neginf=0)
    return gradient, hessian


def _along_diagonal_taus(conditional: Conditional, spacing: float = 0.0) -> tuple[Array, Array]:
    """The log posterior's gradient and Hessian along each log τ, with the statistics held fixed.

    τ is a penalized term's prior sd. Where it only scales a diagonal (ridge) penalty, these closed
    forms spare Newton's method the refits of finite differences.

    The log likelihood is −D/2 for the deviance D, and log λ = −2 log τ. So its gradient is D′ and
    its Hessian is −2D″, where the primes are along log λ. The prior's curvature is a forward
    difference with the `spacing`. If that is zero, the Hessian is left as zeros.
    """
    model = conditional.model
    point = conditional.point
    hyper = model.hyper
    taus = hyper.place["tau"]
    log_sigma = model.log_sigma_at(point)
    gradient, _ = hyper.prior_gradient(point, log_sigma)
    deviance_gradient, deviance_hessian = deviance_derivatives(
        conditional.solution, hyper.penalty, model.known_scale, hessian=spacing > 0
    )
    hessian = np.zeros((len(point), len(point)))
    if spacing:
        # The τ are independent in the prior, so one shift of them all gives each one's curvature.
        shifted_gradient, _ = hyper.prior_gradient(point + spacing, log_sigma)
        prior_curvature = (shifted_gradient - gradient) / spacing
        hessian[taus, taus] = np.diag(prior_curvature[taus]) - 2 * deviance_hessian
    gradient[taus] += deviance_gradient
    return gradient, hessian

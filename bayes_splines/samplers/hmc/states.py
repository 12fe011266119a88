"""Latent AR(1) states, standardized given their hyperparameters and the rest of the mean.

The working rows give the states the tridiagonal precision P = W + Q and the score b = W × what the
other terms leave. W holds the working weights, and Q is the prior's precision. With P = LDLᵀ,

    u = P⁻¹(b + L√D z)        log |∂u/∂z| = −½ Σ log Dₜ
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from bayes_splines.families.family import Parameters
from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.series import Stacked, States
from bayes_splines.latent.working import information_slope, rows_of_mean
from bayes_splines.priors import series as ar
from bayes_splines.samplers.hmc.row_blocks import IndexedColumns
from bayes_splines.samplers.hmc.tridiagonal import (
    TridiagonalNormal,
    add_next,
    finite_chains,
    plus_previous,
    times_previous,
    zeroed_unless,
)
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Members

# A chain beyond these has broken down: its precision would overflow or be singular in float32.
_LARGEST_LOG_NOISE = 15
_LARGEST_LOG_TAU = 30
_LARGEST_LOGIT = 18
# The noise never counts for less than this share of its modal variance, to keep the weights finite.
# A count's σ may fall without limit, since its Poisson noise remains.
_LEAST_NOISE_SHARE = 1e-13
# A row's weight is changed by no more than about threefold to match its own estimate. Beyond that
# its likelihood is too far from quadratic for the estimate to help.
_WEIGHT_RATIO_RANGE = 0.3, 3
# Weights so changed could give a row more than all of its state's precision.
_GREATEST_OWN_SHARE = 0.999


class StateGradients(NamedTuple):
    """The log posterior's gradient along each input from which latent states are computed."""

    z: Array
    hyper: Array
    log_noise: Array
    theta: Array
    effects: Array


class StandardizedStates:
    """A problem's latent AR(1) states, as a function of nearly standard normal coordinates z.

    Attributes
    ----------
    fixed_variance, noise_variance
        The working variance 1/w at each time is the first plus the second times (σ/σ̂)². For
        negative binomial counts, they are 1/μ and σ̂².
    own_share
        The share of a typical state's precision that its own rows give it, at the mode.
    residuals
        What the modal fit of the other terms leaves of the working response at each time.
    columns, groups
        The other terms' design, averaged over the rows at each time: dense, and of any groups.
    """

    def __init__(self, problem: Problem, approximation: Approximation, further: Array) -> None:
        """Prepare the conditional normal by which HMC standardizes a model's latent AR(1) states.

        The likelihood is replaced by its Gaussian working response and weights at the mode, as in
        IRLS, and those are reduced to one weighted mean at each time. If the model has change
        points, `further` holds the columns that follow the hinges as they move. The states are
        conditioned on those too, and their coefficients are zero at the mode.
        """
        series = problem.series
        times = problem.state_of_row
        mean = problem.mean
        assert series is not None and times is not None
        fit = approximation.fits["mu"]
        at = approximation.at
        # Under heavy tails an outlier gets little weight, so that it does not drag its state along.
        response, weights, _ = rows_of_mean(problem, at, robustly=True)
        # A precise measurement pins its state near link(y), which a count never does.
        if not problem.family.discrete:
            response, weights = _at_own_estimates(problem, at, response, weights)
        matrix = np.hstack([mean.matrix, further])
        rows = Stacked.of(matrix, response - fit.fitted(), mean.members, mean.groups)
        states = States.of(rows, weights, times, series)

        self.size = len(series)
        self.gaps, self.gap_of_state = series.distinct_gaps
        self.gap_counts = np.bincount(self.gap_of_state)
        self.modal_theta = np.pad(fit.theta, (0, further.shape[1]))
        self.modal_effects = fit.effects
        # The means' columns are the groups' features, the dense columns, and the response.
        group_width = mean.groups.size if mean.groups else 0
        self.residuals = states.means.values[:, -1]
        self.columns = np.ascontiguousarray(states.means.values[:, group_width:-1].T)
        self.groups = None
        if states.means.codes is not None and mean.groups is not None:
            members = Members(states.means.codes, states.means.values[:, :group_width])
            self.groups = IndexedColumns(members, mean.groups.count, np.float64)

        # The share of a row's working variance that scales as σ² is −½ ∂ log w/∂ log σ.
        noise_share = np.zeros(self.size)
        if "sigma" in problem.predictors:
            by_row = -information_slope(problem, "sigma", at) / 2
            # However small σ is, a censored row does not pin its state to one value.
            by_row = by_row * problem.uncensored
            noise_share = np.clip(np.bincount(times, weights * by_row) / states.weights, 0, 1)
        _, state_variance = fit.states
        self.own_share = float(min(np.mean(state_variance * states.weights), _GREATEST_OWN_SHARE))
        self.fixed_variance = (1 - noise_share + _LEAST_NOISE_SHARE) / states.weights
        self.noise_variance = noise_share / states.weights

    def cast(self, dtype: type) -> None:
        """Convert the arrays with an entry for each state or group to this floating-point type.

        HMC is faster in float32, where that is accurate enough.
        """
        self.residuals = self.residuals.astype(dtype)
        self.columns = self.columns.astype(dtype)
        self.modal_effects = self.modal_effects.astype(dtype)
        self.fixed_variance = self.fixed_variance.astype(dtype)
        self.noise_variance = self.noise_variance.astype(dtype)
        if self.groups:
            self.groups = IndexedColumns(self.groups.members, self.groups.count, dtype)

    def forward(
        self,
        z: Array,
        hyper: Array,
        log_noise: Array,
        theta: Array,
        effects: Array,
        with_value: bool,
    ) -> tuple[Array, Array | float, Callable[[Array], StateGradients]]:
        """Compute the latent AR(1) states u from their standardized coordinates z, (chain, time).

        HMC moves z, which is scaled by the states' approximate conditional posterior and so has no
        funnel. `hyper` holds logit ρ and log τ. `log_noise` is log σ/σ̂, for all times or for each.
        `theta` and `effects` are the mean's other coefficients. Returns u, its log prior plus log
        Jacobian if `with_value` (NaN for a chain that has diverged), and the function that passes
        gradients back.
        """
        residuals = self.residuals - (theta - self.modal_theta).astype(z.dtype) @ self.columns
        if self.groups:
            residuals -= self.groups.at_rows(effects - self.modal_effects)
        # A chain that has broken down must not reach the next one through the shared factor.
        sound = _sound_chains(z, residuals, log_noise, hyper)
        z = zeroed_unless(z, sound)
        residuals = zeroed_unless(residuals, sound)
        log_noise = zeroed_unless(log_noise, sound)
        hyper = zeroed_unless(hyper, sound)

        prior = _PriorPrecision(self, hyper, z.dtype)
        noise = self.noise_variance * np.exp(2 * log_noise.astype(z.dtype))
        weights = 1 / (self.fixed_variance + noise)
        normal = TridiagonalNormal(
            z, weights * residuals, prior.diagonal + weights, prior.off_diagonal
        )
        u = normal.u
        prior_pull = prior.times(u)
        log_density: Array | float = 0.0
        if with_value:
            log_determinants = np.log(normal.pivots).sum(axis=1) + prior.log_det_correlation()
            log_density = -(np.vecdot(prior_pull, u) + log_determinants) / 2
            log_density = log_density - self.size * hyper[:, 1]
            log_density = np.where(sound[:, 0] & (not normal.failed), log_density, np.nan)

        def backward(gradient: Array) -> StateGradients:
            """Pass the `gradient` along the latent states u back, adding that of their prior.

                r = residuals − (θ − θ̂) @ columns − the change in the groups' effects
                W = 1/(fixed variance + noise variance × exp(2 log noise))
                u = normal(z, score Wr, precision W + Q)        log prior = ½ log |Q| − ½ uᵀQu

            HMC moves z. Q is the states' AR(1) prior precision, and r is what the other terms leave
            of the response at each time, with the weight W.
            """
            gradient -= prior_pull
            inputs = normal.backward(gradient)
            # The entries of Q act through the normal's precision, and in the prior's −½ uᵀQu.
            diagonal_gradient = inputs.diagonal - u * u / 2
            off_diagonal_gradient = inputs.off_diagonal
            off_diagonal_gradient -= times_previous(u, inputs.score + u)
            weights_gradient = inputs.diagonal + inputs.score * residuals
            residuals_gradient = inputs.score * weights
            return StateGradients(
                z=inputs.z,
                hyper=prior.backward(diagonal_gradient, off_diagonal_gradient),
                log_noise=-2 * weights_gradient * weights * weights * noise,
                theta=-residuals_gradient @ self.columns.T,
                effects=-self.groups.summed(residuals_gradient) if self.groups else np.empty(0),
            )

        return u, log_density, backward


class _PriorPrecision:
    """The tridiagonal prior precision Q of AR(1) states at uneven times, for each chain."""

    def __init__(self, states: StandardizedStates, hyper: Array, dtype: np.dtype) -> None:
        """Compute the entries of an AR(1) precision Q from `hyper`, which holds logit ρ and log τ.

        With λ = 1/τ², φₜ = ρ^gap and cₜ = φₜ²/(1 − φₜ²),

            Qₜₜ = λ(1 + cₜ + cₜ₊₁)        Qₜ,ₜ₋₁ = −λφₜ/(1 − φₜ²)
        """
        self.states = states
        self.dtype = dtype
        self.logit = hyper[:, :1]
        self.lam = np.exp(-2 * hyper[:, 1:])
        self.phi, self.innovation_variance = ar.carried(self.logit, states.gaps)
        lam_c = self._at_states(self.lam * self.phi * self.phi / self.innovation_variance)
        self.diagonal = add_next(lam_c + self.lam.astype(dtype), lam_c)
        self.off_diagonal = self._at_states(-self.lam * self.phi / self.innovation_variance)

    def times(self, u: Array) -> Array:
        """Multiply each chain's states u, (chain, time), by its tridiagonal prior precision Q."""
        lower_part = self.diagonal * u + times_previous(self.off_diagonal, u)
        return add_next(lower_part, self.off_diagonal * u)

    def log_det_correlation(self) -> Array:
        """The log determinant of each chain's AR(1) correlation matrix, Σ log(1 − φₜ²)."""
        return np.log(self.innovation_variance) @ self.states.gap_counts

    def backward(self, diagonal_gradient: Array, off_diagonal_gradient: Array) -> Array:
        """Find the gradient along logit ρ and log τ, (chain, 2), from that along the entries of Q.

            Qₜₜ = λ(1 + cₜ + cₜ₊₁)        Qₜ,ₜ₋₁ = −λφₜ/(1 − φₜ²)        cₜ = φₜ²/(1 − φₜ²)

        The gradient of the prior's normalizer, −n log τ − ½ Σ log(1 − φₜ²), is included.
        """
        phi = self.phi
        variance = self.innovation_variance
        # ∂φ/∂ logit ρ, over 1 − φ².
        rate = phi * self.states.gaps * scipy.special.expit(-self.logit) / variance
        c_derivative = self._at_states(2 * phi * rate / variance)
        off_diagonal_derivative = self._at_states(-(1 + phi**2) * rate / variance)
        via_entries = np.vecdot(plus_previous(diagonal_gradient), c_derivative)
        via_entries += np.vecdot(off_diagonal_gradient, off_diagonal_derivative)
        logit_gradient = self.lam[:, 0] * via_entries + phi * rate @ self.states.gap_counts

        # Q is proportional to λ = exp(−2 log τ).
        log_lam_gradient = np.vecdot(diagonal_gradient, self.diagonal)
        log_lam_gradient += np.vecdot(off_diagonal_gradient, self.off_diagonal)
        return np.stack([logit_gradient, -2 * log_lam_gradient - self.states.size], axis=1)

    def _at_states(self, by_gap: Array) -> Array:
        """Expand values for each distinct time gap, (chain, gap), to (chain, time)."""
        return by_gap.astype(self.dtype).take(self.states.gap_of_state, axis=1)


def _sound_chains(z: Array, residuals: Array, log_noise: Array, hyper: Array) -> Array:
    """Mark the chains whose latent states can be computed without overflow, as a (chain, 1) mask.

    `hyper` holds logit ρ and log τ. The other chains are on paths that have diverged.
    """
    sound = finite_chains(z) & finite_chains(residuals)
    sound &= log_noise.max(axis=1, keepdims=True) < _LARGEST_LOG_NOISE
    sound &= np.abs(hyper[:, 1:]) < _LARGEST_LOG_TAU
    sound &= hyper[:, :1] < _LARGEST_LOGIT
    return sound


def _at_own_estimates(
    problem: Problem, at: Parameters, response: Array, weights: Array
) -> tuple[Array, Array]:
    """Replace each working `response` by link(y), and rescale its weight to keep the same score.

    This improves the normal by which HMC standardizes latent AR(1) states. The score is weight ×
    (response − η). Where the noise of a measurement is small, its latent state follows y itself.
    The usual working response is only linear in y, and would miss that by many of the state's sds.
    """
    family = problem.family
    eta = at.linear["mu"] - problem.added
    own_mean = family.rough_mean(problem.y, np.asarray(problem.size))
    estimate = family.link.forward(own_mean) - problem.added
    ratio = (response - eta) / np.where(estimate == eta, np.inf, estimate - eta)
    least, greatest = _WEIGHT_RATIO_RANGE
    usable = (ratio > least) & (ratio < greatest)
    return np.where(usable, estimate, response), np.where(usable, weights * ratio, weights)

"""AR(1) noise for many chains at once: as correlated errors, or as standardized latent states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.problem import Problem
from bayes_splines.latent.series import SerialFit, States
from bayes_splines.priors import series as ar
from bayes_splines.samplers.hmc.coordinates import Forward
from bayes_splines.samplers.hmc.likelihood import Coefficients
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class SerialLikelihood:
    """Gaussian rows, each given the one before it. `theta["rho"]` is logit ρ."""

    problem: Problem

    def __call__(
        self, theta: Coefficients, value: bool, gradient: bool
    ) -> tuple[Array, dict[str, Array]]:
        problem, series = self.problem, self.problem.series
        assert series is not None
        mean, noise, own = problem.mean.matrix, problem.predictors["sigma"], slice(len(series))
        log_sigma = theta["sigma"] if noise.constant else theta["sigma"] @ noise.matrix.T
        weight = np.sqrt(problem.weight) * np.exp(-log_sigma)
        errors = (problem.y - theta["mu"] @ mean.T - theta.get("bend", 0)) * weight
        phi, share, slope = series.steps(theta["rho"])
        before = errors[:, series.previous]
        innovation = errors[:, own] - phi * before
        pull, floor = innovation / share, problem.extra_rss * np.exp(-2 * theta["sigma"][:, 0])
        total = np.zeros(len(errors))
        if value:
            spread = (np.log(share) + 2 * log_sigma) @ series.counts
            total = -(np.vecdot(pull, innovation) + spread + floor) / 2
        if not gradient:
            return total, {}

        of_errors = np.zeros(errors.shape)
        of_errors[:, series.previous] = phi * pull
        of_errors[:, own] -= pull
        of_mean, of_sigma = -of_errors * weight, -of_errors * errors
        of_sigma[:, own] -= series.counts
        of_phi = pull * (before - phi * pull) + series.counts * phi / share
        slopes = {"mu": of_mean @ mean, "sigma": of_sigma @ noise.matrix, "bend": of_mean}
        slopes["sigma"][:, 0] += floor
        return total, slopes | {"rho": np.vecdot(of_phi, slope)[:, None]}


class SeriesCoordinates:
    """Logit ρ and, for latent states, their log τ and their standardized values.

    The data pin down the innovations' sd, so the log of σ or τ is sampled less what ρ adds to it.
    """

    def __init__(self, fit: SerialFit, problem: Problem) -> None:
        self.fit, self.problem, self.shear = fit, problem, 1.0
        sd = np.sqrt(np.diag(np.linalg.inv(fit.curvature)))
        self.starts = {"rho": (fit.hyper[:1], sd[:1])}
        self.states = StandardizedStates(fit.noise) if isinstance(fit.noise, States) else None
        self.weight_gains: dict[str, tuple[Array, Array]] = {}
        if self.states:
            together = -fit.curvature[0, 1] / fit.curvature[1, 1] / _widening(fit.hyper[0])[1]
            self.shear = float(np.clip(together, 0, 1))
            self.starts["ar_tau"] = fit.hyper[1:], fit.curvature[1:, 1] ** -0.5
            self.starts["groups"] = np.zeros(self.states.size), np.ones(self.states.size)

    def with_gains(self, gains: dict[str, Any], axes: Array) -> dict[str, Any]:
        """`Density.gains`, with those of the series' own parameters."""
        noise, hyper = self.fit.noise, self.fit.hyper

        def log_information(at: Array) -> Array:
            return np.log(
                ((noise.given(at)[0].root @ axes.T) ** 2).sum(axis=0)
                + 1e-9 * self.fit.reduced.weight
            )

        steps = 0.3 * np.eye(len(hyper))
        slopes = [(log_information(hyper + h) - log_information(hyper - h)) / 0.6 for h in steps]
        if self.states:
            self.weight_gains = {
                name: (at, each.mean(axis=1)) for name, (at, each) in gains.items()
            }
            # Information grows in proportion if the weights and the states' precision both do.
            gains = {name: (at, each * (1 + slopes[1] / 2)) for name, (at, each) in gains.items()}
        names = zip(("rho", "ar_tau"), hyper, slopes, strict=False)
        return gains | {name: (np.array([at]), slope[None]) for name, at, slope in names}

    def begin(
        self, state: Array, place: dict[Any, slice], theta: dict[str, Array]
    ) -> dict[str, Array]:
        """Put its parameters in `theta`, and return what to take from the coefficients of log σ."""
        theta["rho"] = state[:, place["rho"]]
        added = self.shear * (_widening(theta["rho"])[0] - _widening(self.fit.hyper[0])[0])
        if self.states:
            theta["ar_tau"] = state[:, place["ar_tau"]] + added
            return {}
        return {"sigma": -added * np.eye(self.problem.predictors["sigma"].matrix.shape[1])[0]}

    def forward(
        self, state: Array, place: dict[Any, slice], theta: dict[str, Array], value: bool
    ) -> tuple[Array, Callable[[dict[str, Array], Array], None]]:
        """Put any states in `theta`. Returns the log prior, and what passes their slopes back."""
        log_prior, mean, scale = (
            ar.log_prior(theta["rho"][:, 0]),
            self.problem.mean,
            self.problem.family.scale,
        )
        if self.states is None:
            return log_prior, lambda slopes, result: None
        log_ratio = theta["ar_tau"][:, 0] - (theta[str(scale)][:, 0] if mean.relative else 0)
        log_gain = sum(
            ((theta[name] - at) @ each for name, (at, each) in self.weight_gains.items()),
            0 * log_ratio,
        )
        theta["groups"], own, back = self.states.forward(
            state[:, place["groups"]],
            theta["rho"],
            theta["ar_tau"],
            log_gain[:, None],
            theta["mu"],
            value,
        )

        def backward(slopes: dict[str, Array], result: Array) -> None:
            result[:, place["groups"]], of_rho, of_tau, of_gain, through = back(slopes["groups"])
            of_prior = self.problem.state_prior.score_of_log(log_ratio)
            slopes["mu"] += through
            slopes["rho"][:, 0] += of_rho
            slopes["ar_tau"][:, 0] += of_tau + of_prior
            if mean.relative:
                slopes[str(scale)][:, 0] -= of_prior
            for name, (_, each) in self.weight_gains.items():
                slopes[name] += np.outer(of_gain, each)

        return log_prior + self.problem.state_prior.log_density_of_log(log_ratio) + own, backward

    def finish(
        self, slopes: dict[str, Array], theta: Coefficients, place: dict[Any, slice], result: Array
    ) -> None:
        """The slopes along its own parameters, once all others have been passed back."""
        of_added = slopes["ar_tau" if self.states else "sigma"][:, :1]
        through = self.shear * _widening(theta["rho"])[1] * of_added
        result[:, place["rho"]] = slopes["rho"] + ar.prior_score(theta["rho"]) + through
        if self.states:
            result[:, place["ar_tau"]] = slopes["ar_tau"]

    def variables(self, theta: Coefficients) -> dict[str, Array]:
        found = {"rho": scipy.special.expit(theta["rho"][:, 0])}
        if self.states:
            found |= {"ar_tau": np.exp(theta["ar_tau"][:, 0]), "ar_coef": theta["groups"]}
        return found


def _widening(logit: Any) -> tuple[Any, Any]:
    """The log of the series' sd over its innovations', and the slope of that along logit ρ."""
    rho = scipy.special.expit(logit)
    return -(scipy.special.log_expit(-logit) + np.log1p(rho)) / 2, rho * rho / (1 + rho)


class StandardizedStates:
    """States u = P⁻¹(b + L√D z), where the pilot gives them the precision P = LDLᵀ and score b.

    P is tridiagonal, so the chains' matrices, laid end to end, are factored in one call.
    """

    def __init__(self, states: States) -> None:
        self.weights, self.size = states.weights, len(states.series)
        self.gaps, self.kinds = states.series.distinct_gaps
        self.counts, self.scores = np.bincount(self.kinds), states.moments.scores()

    def forward(
        self, z: Array, logit: Array, log_tau: Array, log_gain: Array, theta: Array, value: bool
    ) -> Forward:
        """`log_gain` is that of the rows' weights over the pilot's."""
        # A chain that has broken down must not reach the next one through the shared factor.
        sound = (np.abs(log_tau) < 30) & (np.abs(log_gain) < 60) & (logit < 18)
        sound &= _finite(z) & _finite(theta)
        z, logit, log_tau, log_gain, theta = (
            _kept(each, sound) for each in (z, logit, log_tau, log_gain, theta)
        )
        lapack, lam, gain = scipy.linalg.lapack, np.exp(-2 * log_tau), np.exp(log_gain)
        phi, share = ar.carried(logit, self.gaps)
        carried, before = self._at_states(lam * phi * phi / share, -lam * phi / share)
        own = _plus_later(carried + lam, carried)
        diagonal, lower, _ = lapack.dpttrf(
            (own + gain * self.weights).ravel(), before.ravel()[1:], overwrite_d=True
        )

        def solved(right: Array) -> Array:
            right = _kept(right, _finite(right)).ravel()
            return lapack.dpttrs(diagonal, lower, right, overwrite_b=True)[0].reshape(z.shape)

        pivot, link = diagonal.reshape(z.shape), np.append(0, lower).reshape(z.shape)
        root, score = np.sqrt(pivot), gain * np.hstack([theta, np.ones_like(lam)]) @ self.scores
        scaled = root * z
        passed = _times_earlier(link, scaled)
        u = solved(score + scaled + passed)
        prior_pull = _plus_later(own * u + _times_earlier(before, u), before * u)
        log_density = np.zeros(1)
        if value:
            volume = np.log(pivot).sum(axis=1) + np.log(share) @ self.counts
            log_density = -(np.vecdot(prior_pull, u) + volume) / 2 - self.size * log_tau[:, 0]
            log_density[~sound[:, 0]] = np.nan

        def backward(slope: Array) -> tuple[Array, ...]:
            """The slopes along z, logit ρ, log τ, log gain and the coefficients."""
            of_right = solved(slope - prior_pull)
            of_z = _plus_later(of_right.copy(), link * of_right) * root
            direct = _plus_later((of_z * z - 1) / 2, -of_right * passed) / pivot
            # Each pivot feeds the next, so their slopes are summed from the far end.
            band = np.empty((2, z.size), order="F")
            band[0] = -(link * link).ravel()
            direct = _kept(direct, _finite(direct)).ravel()
            of_pivot = lapack.dtbtrs(band, direct, diag="U", overwrite_b=True)[0].reshape(z.shape)
            of_diagonal = of_pivot - of_right * u
            of_own = of_diagonal - u * u / 2
            of_before = _times_earlier(of_right, scaled / pivot - u) - 2 * of_pivot * link
            of_before -= _times_earlier(u, of_right + u)

            rate = phi * self.gaps * scipy.special.expit(-logit) / share
            carried_rate, before_rate = self._at_states(
                2 * phi * rate / share, -(1 + phi**2) * rate / share
            )
            of_logit = np.vecdot(of_own, _plus_later(carried_rate.copy(), carried_rate))
            of_logit += np.vecdot(of_before, before_rate)
            of_logit = lam[:, 0] * of_logit + phi * rate @ self.counts
            of_log_tau = -2 * (np.vecdot(of_own, own) + np.vecdot(of_before, before)) - self.size
            of_log_gain = gain[:, 0] * (of_diagonal @ self.weights) + np.vecdot(of_right, score)
            of_theta = gain * (of_right @ self.scores[:-1].T)
            return of_z, of_logit, of_log_tau, of_log_gain, of_theta

        return u, log_density, backward

    def _at_states(self, *by_gap: Array) -> list[Array]:
        return [each.take(self.kinds, axis=1) for each in by_gap]


def _finite(values: Array) -> Array:
    return np.isfinite(values.sum(axis=1, keepdims=True) * 1e100)


def _kept(values: Array, rows: Array) -> Array:
    return values if rows.all() else np.where(rows, values, 0)


def _times_earlier(values: Array, others: Array) -> Array:
    product = np.empty(values.shape)
    product[:, 0] = 0
    np.multiply(values[:, 1:], others[:, :-1], out=product[:, 1:])
    return product


def _plus_later(total: Array, others: Array) -> Array:
    """In place."""
    total[:, :-1] += others[:, 1:]
    return total

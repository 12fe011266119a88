"""AR(1) noise for many chains at once: as correlated errors, or as standardized latent states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.engines.gaussian.serial import SerialFit, States
from bayes_splines.engines.hmc.coordinates import Forward
from bayes_splines.engines.hmc.likelihood import Coefficients
from bayes_splines.engines.problem import Problem
from bayes_splines.priors import series as ar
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
        self.series, self.weights, self.size = (
            states.series,
            states.weights,
            len(states.series),
        )
        self.scores = states.moments.scores()

    def forward(
        self, z: Array, logit: Array, log_tau: Array, log_gain: Array, theta: Array, value: bool
    ) -> Forward:
        """`log_gain` is that of the rows' weights over the pilot's."""
        lapack, lam, gain = scipy.linalg.lapack, np.exp(-2 * log_tau), np.exp(log_gain)
        phi, share, phi_slope = self.series.steps(logit)
        own, before = (lam * each for each in ar.precision(phi, share))
        # A chain that has broken down must not reach the next one through the shared factor.
        sound = np.isfinite(
            own.sum(axis=1, keepdims=True)
            * gain
            * z.sum(axis=1, keepdims=True)
            * theta.sum(axis=1, keepdims=True)
        )
        sound &= (np.abs(log_tau) < 30) & (np.abs(log_gain) < 60) & (logit < 18)
        diagonal, lower, _ = lapack.dpttrf(
            _kept(own + gain * self.weights, sound, 1).ravel(), _kept(before, sound, 0).ravel()[1:]
        )

        def solved(right: Array) -> Array:
            right = _kept(right, sound & np.isfinite(right.sum(axis=1, keepdims=True) * 1e100), 0)
            return lapack.dpttrs(diagonal, lower, right.ravel())[0].reshape(z.shape)

        pivot, link = diagonal.reshape(z.shape), np.append(0, lower).reshape(z.shape)
        root, score = np.sqrt(pivot), gain * (np.hstack([theta, np.ones_like(lam)]) @ self.scores)
        scaled = root * z
        u = solved(score + scaled + link * _earlier(scaled))
        earlier, log_density = _earlier(u), np.zeros(1)
        prior_pull = own * u + before * earlier + _later(before * u)
        if value:
            log_density = -(np.vecdot(prior_pull, u) + np.log(pivot * share).sum(axis=1)) / 2
            log_density = np.where(sound[:, 0], log_density - self.size * log_tau[:, 0], np.nan)

        def backward(slope: Array) -> tuple[Array, ...]:
            """The slopes along z, logit ρ, log τ, log gain and the coefficients."""
            of_right = solved(slope - prior_pull)
            of_scaled, of_link = of_right + _later(link * of_right), of_right * _earlier(scaled)
            direct = ((of_scaled * scaled - 1) / 2 - _later(of_link * link)) / pivot
            direct = _kept(direct, np.isfinite(direct.sum(axis=1, keepdims=True) * 1e100), 0)
            # Each pivot feeds the next, so their slopes are summed from the far end.
            band = np.asfortranarray([-(link * link).ravel(), np.ones(z.size)])
            of_pivot = lapack.dtbtrs(band, direct.ravel(), diag="U")[0].reshape(z.shape)
            of_diagonal = of_pivot - of_right * u
            of_own = of_diagonal - u * u / 2
            of_before = of_link / _earlier(pivot) - 2 * of_pivot * link
            of_before -= (of_right + u) * earlier + _earlier(of_right) * u
            of_phi = 2 * phi * (of_own + _earlier(of_own)) - (1 + phi * phi) * of_before
            of_phi = (lam * of_phi / share + phi) / share
            of_log_tau = -2 * (np.vecdot(of_own, own) + np.vecdot(of_before, before)) - self.size
            of_log_gain = gain[:, 0] * (of_diagonal @ self.weights) + np.vecdot(of_right, score)
            of_theta = gain * (of_right @ self.scores[:-1].T)
            return of_scaled * root, np.vecdot(of_phi, phi_slope), of_log_tau, of_log_gain, of_theta

        return u, log_density, backward


def _kept(values: Array, rows: Array, instead: float) -> Array:
    return values if rows.all() else np.where(rows, values, instead)


def _earlier(values: Array) -> Array:
    return np.roll(values, 1, axis=1)


def _later(values: Array) -> Array:
    return np.roll(values, -1, axis=1)

"""The log posterior density of `fit.model` and its gradient, for many chains at once.

A state has a row for each chain. It holds each constant on its link's scale, the log of each
variable that has a prior on τ, atanh r for each correlation, and standardized coefficients.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_splines.latent.laplace import Pilot
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.hmc.coordinates import Standardized, Stick
from bayes_splines.samplers.hmc.effects import standardized
from bayes_splines.samplers.hmc.likelihood import Coefficients
from bayes_splines.samplers.hmc.serial import SeriesCoordinates
from bayes_splines.support.arrays import Array

type LogLikelihood = Callable[[Coefficients, bool, bool], tuple[Array, dict[str, Array]]]


class Point(NamedTuple):
    """What a state stands for, its log prior with Jacobians, and the way back from slopes."""

    theta: dict[str, Array]
    lam: dict[str, Array]
    correlations: dict[str, Array]
    log_prior: Array
    backward: Callable[[dict[str, Array]], Array]
    changes: Array | None


class Density:
    """`centre` and `scale` are the pilot's idea of each coordinate's mean and sd."""

    def __init__(self, problem: Problem, pilot: Pilot) -> None:
        self.problem, self.pilot, mean = problem, pilot, pilot.fits["mu"]
        # The mean comes last, since the others set the scale of its τ and of its information.
        self.order = [*list(problem.predictors)[1:], "mu"]
        self.dense = {name: Standardized(fit) for name, fit in pilot.fits.items()}
        self.effects = standardized(problem, pilot)
        self.stick = Stick(mean, bounded=not problem.family.scale) if problem.mean.stick else None
        self.series = mean.serial and SeriesCoordinates(mean.serial, problem)
        starts: dict[Any, tuple[Any, Any]] = dict(self.series.starts) if self.series else {}
        for name in self.order:
            if name not in self.dense:
                starts[name] = [pilot.typical(name)], [pilot.sds[name]]
                continue
            fit, size = pilot.fits[name], self.dense[name].size
            informed = fit.edf(self.dense[name].geometry, fit.lam, 1.0) - fit.predictor.penalty.free
            starts[name, "tau"] = -np.log(fit.lam * fit.unit**2) / 2, (0.7 + 1.2 * informed) ** -0.5
            starts[name, "r"] = fit.correlations()
            starts[name] = np.zeros(size), np.ones(size)
        for key, part in (("groups", self.effects), ("stick", self.stick)):
            starts |= {key: (np.zeros(part.size), np.ones(part.size))} if part else {}
        self.centre, self.scale = (
            np.concatenate(each) for each in zip(*starts.values(), strict=True)
        )
        ends = np.cumsum([len(centre) for centre, _ in starts.values()])
        self.place = dict(zip(starts, map(slice, [0, *ends], ends), strict=False))
        self.taus = np.concatenate(
            [
                np.arange(len(self.centre))[self.place[name, key]]
                for name in self.dense
                for key in ("tau", "r")
            ]
        )
        self.gains = {name: self._gain_slopes(name) for name in self.order[:-1]}
        if self.series:
            self.gains = self.series.with_gains(self.gains, self.dense["mu"].axes)

    def __call__(
        self, likelihood: LogLikelihood, state: Array, positions: Any, value: bool, gradient: bool
    ) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            point = self.point(state, positions, value)
            total, slopes = likelihood(point.theta, value, gradient)
            return total + point.log_prior, point.backward(slopes) if gradient else state

    def point(self, state: Array, positions: Any, value: bool = False) -> Point:
        problem, place, scale = self.problem, self.place, self.problem.family.scale
        theta, lam, back = dict[str, Array](), dict[str, Array](), dict[str, Any]()
        r, given = dict[str, Array](), dict[str, tuple[Array, Array]]()
        total, direct, changes = np.zeros(len(state)), np.zeros_like(state), None
        shifts = self.series.begin(state, place, theta) if self.series else {}
        for name in self.order:
            each, gain, shift = problem.predictors[name], 1.0, shifts.get(name, 0.0)
            if each.constant:
                theta[name] = state[:, place[name]] - shift
                continue
            log_tau = state[:, place[name, "tau"]]
            total += each.tau_prior.log_density_of_log(log_tau).sum(axis=1) if value else 0
            direct[:, place[name, "tau"]] = each.tau_prior.score_of_log(log_tau)
            if each.relative:
                log_tau = log_tau + theta[str(scale)][:, :1] - np.log(problem.typical_weight) / 2
            lam[name], r[name] = np.exp(-2 * log_tau), state[:, place[name, "r"]]
            given[name] = lam[name], r[name]
            if each.penalty.pairs:
                r[name] = np.tanh(r[name])
                given[name] = each.penalty.independent(lam[name], r[name])
                total += np.log1p(-(r[name] ** 2)).sum(axis=1)  # r is uniform.
            if name == "mu" and self.gains:
                gain = np.exp(
                    sum((theta[key] - at) @ slopes for key, (at, slopes) in self.gains.items())
                )
            if name == "mu" and self.stick:
                (changes, shift, theta["bend"]), own, back["stick"] = self.stick.forward(
                    state[:, place["stick"]], positions
                )
                total += own
            theta[name], own, back[name] = self.dense[name].forward(
                state[:, place[name]], *given[name], gain, shift, value
            )
            total += own
        if self.effects:
            own_lam, own_shear = (
                each[:, own] for each, own in zip(given["mu"], self._own, strict=True)
            )
            theta["groups"], own, back["groups"] = self.effects.forward(
                state[:, place["groups"]], own_lam, own_shear, theta["mu"], value
            )
            total += own
        if self.series:
            own, back["series"] = self.series.forward(state, place, theta, value)
            total += own
        for name, each in problem.predictors.items():
            total += each.prior.log_density_of_log(theta[name][:, 0]) if each.prior and value else 0
        return Point(
            theta,
            lam,
            r,
            total,
            lambda slopes: self._backward(slopes, theta, r, given, back, direct),
            changes,
        )

    def variables(self, state: Array, positions: Any) -> dict[str, Array]:
        """The draws that a fit keeps."""
        point, problem = self.point(state, positions), self.problem
        geometries = {name: each.geometry for name, each in self.dense.items()}
        found = self.pilot.variables(problem, geometries, point.theta, point.lam)
        if "correlation" in problem.reported:
            found["correlation"] = np.hstack(
                [point.correlations[name] for name in problem.predictors if name in self.dense]
            )
        found |= self.series.variables(point.theta) if self.series else {}
        if stick := problem.mean.stick:
            found["changepoint"] = stick.lower + stick.width * positions
            found["slope_change"] = np.asarray(point.changes) / stick.width
        return found

    @cached_property
    def _own(self) -> tuple[Any, Any]:
        """The positions of the λ and of any γ of the groups that have no columns."""
        groups, pairs = self.problem.mean.groups, self.problem.mean.penalty.pairs
        assert groups is not None
        return np.unique(groups.positions), [
            n for n, each in enumerate(pairs) if each == groups.position
        ]

    def _backward(
        self,
        slopes: dict[str, Array],
        theta: Coefficients,
        r: Coefficients,
        given: dict[str, tuple[Array, Array]],
        back: dict[str, Any],
        result: Array,
    ) -> Array:
        problem, place = self.problem, self.place
        if "groups" in back:
            result[:, place["groups"]], of_own_lam, of_own_shear, through = back["groups"](
                slopes["groups"]
            )
            slopes["mu"] += through
        if self.series:
            back["series"](slopes, result)
        for name in reversed(self.order):
            each = problem.predictors[name]
            if each.prior:
                slopes[name][:, 0] += each.prior.score_of_log(theta[name][:, 0])
            if each.constant:
                result[:, place[name]] = slopes[name]
                continue
            result[:, place[name]], of_lam, of_shear, of_log_gain, of_latent = back[name](
                slopes[name]
            )
            if each.groups:
                of_lam[:, self._own[0]] += of_own_lam
                of_shear[:, self._own[1]] += of_own_shear
            lam, shear = given[name]
            of_log_tau = -2 * lam * of_lam
            if each.penalty.pairs:
                pairs, left = np.array(each.penalty.pairs), 1 - r[name] ** 2
                ratio = np.sqrt(lam[:, pairs] / (lam[:, pairs + 1] * left))
                result[:, place[name, "r"]] = of_shear * ratio * left - r[name] * (
                    2 + of_log_tau[:, pairs + 1]
                )
                of_log_tau[:, pairs] -= shear * of_shear
                of_log_tau[:, pairs + 1] += shear * of_shear
            result[:, place[name, "tau"]] += of_log_tau
            if each.relative:
                slopes[str(problem.family.scale)][:, 0] += of_log_tau.sum(axis=1)
            for key, (_, gain_slopes) in self.gains.items() if name == "mu" else ():
                slopes[key] += of_log_gain @ gain_slopes.T
            if each.stick:
                result[:, place["stick"]] = back["stick"](of_latent, slopes["bend"])
            slopes[name] = of_latent
        if self.series:
            self.series.finish(slopes, theta, place, result)
        return result

    def _gain_slopes(self, name: str) -> tuple[Array, Array]:
        """How the log of each coordinate's information moves with another parameter's coefficients.

        Lower noise pins the mean down more tightly. Left unsaid, that is a funnel.
        """
        problem, pilot, mean = self.problem, self.pilot, self.pilot.fits["mu"]
        below, above = (
            np.log(
                problem.family.information("mu", pilot.at.moved(name, pilot.at.linear[name] + step))
                + 1e-300
            )
            for step in (-1e-3, 1e-3)
        )
        change = (above - below) / 2e-3 * problem.predictors[name].matrix.T
        shares = (problem.mean.matrix @ self.dense["mu"].axes.T) ** 2 * mean.weights[
            :, None
        ] + 1e-300
        centre = pilot.fits[name].theta if name in pilot.fits else np.array([pilot.typical(name)])
        return centre, change @ (shares / shares.sum(axis=0))

"""The log posterior density of `fit.model` and its gradient, for many chains at once.

A state has a row for each chain. It holds each predictor's hyperparameters, and then standardized
coordinates z for each block: the dense coefficients, any broken stick, the groups and the latent
states. Each block is standardized by the normal that Laplace's method gives it, given the
hyperparameters and the blocks before it. So z is nearly standard normal whatever they are.

The gradient is found by the chain rule in reverse. Each step forward leaves a function that passes
the gradient back through it, and those are called last to first.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.groups import Grouped
from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.marginal import Eliminated
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.working import information_slope
from bayes_splines.priors import series as ar
from bayes_splines.samplers.hmc.dense import StandardizedDense, StandardizedStick
from bayes_splines.samplers.hmc.gains import Gain, Named, Probes
from bayes_splines.samplers.hmc.groups import StandardizedGroups
from bayes_splines.samplers.hmc.lone import LoneRows
from bayes_splines.samplers.hmc.states import StandardizedStates
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Members


@dataclass(eq=False)
class Trace:
    """What some states stand for, and the way back from a gradient along those values.

    Attributes
    ----------
    values
        Those that a `Likelihood` takes.
    points
        The hyperparameters of all the predictors, side by side.
    log_prior
        The log prior density of the states, with all Jacobians, if its `value` is wanted.
    steps
        Functions that add to `along_state` and `along_points`, given the gradients by name.
    """

    state: Array
    value: bool
    points: Array
    log_prior: Array
    along_state: Array
    along_points: Array
    values: Named = field(default_factory=dict)
    changes: Array | None = None
    steps: list[Callable[[Named], None]] = field(default_factory=list)

    def backward(self, gradients: Named) -> Array:
        """The log posterior's gradient along the states, from the log likelihood's by name."""
        for step in reversed(self.steps):
            step(gradients)
        self.along_state[:, : self.points.shape[1]] = self.along_points
        return self.along_state


class Density:
    """The coordinates of one problem.

    Attributes
    ----------
    mode, covariance
        Laplace's normal for the hyperparameters, which are the first coordinates.
    size, dense_size
        The number of coordinates, and of those that come before any groups and states.
    """

    def __init__(self, problem: Problem, approximation: Approximation) -> None:
        self.problem, self.approximation = problem, approximation
        # The mean comes last, since the others set the scale of its τ and of its information.
        self.fits = fits = {name: approximation.fits[name] for name in [*problem.varying, "mu"]}
        self.dense = {name: StandardizedDense(fits[name]) for name in problem.varying}
        self.dense["mu"] = StandardizedDense(fits["mu"], fits.get("sigma"))
        self.lone = self.dense["mu"].lone
        self.groups = {name: StandardizedGroups(fit) for name, fit in fits.items() if fit.grouped}
        self.stick = None
        if problem.mean.stick:
            self.stick = StandardizedStick(fits["mu"], bounded=not problem.family.scale)
        self.states = (
            None if problem.moments is None else StandardizedStates(problem, approximation)
        )

        sizes = {f"{name} hyperparameters": len(fit.hyper) for name, fit in fits.items()}
        sizes["stick"] = self.stick.size if self.stick else 0
        sizes |= {name: each.size for name, each in self.dense.items()}
        self.dense_size = sum(sizes.values())
        sizes |= {f"{name} groups": each.size for name, each in self.groups.items()}
        sizes["states"] = self.states.size if self.states else 0
        self.size = sum(sizes.values())
        ends = pairwise(accumulate(sizes.values(), initial=0))
        self.place = {name: slice(*each) for name, each in zip(sizes, ends, strict=True)}

        self.mode = np.concatenate([fit.mode.point for fit in fits.values()])
        curvature = scipy.linalg.block_diag(*(fit.mode.curvature for fit in fits.values()))
        change = np.eye(len(self.mode))
        if problem.series and (inflated := self._inflated) is not None:
            rho = self._position("rho")
            change[inflated, rho] = ar.log_inflation(self.mode[rho])[1]
        self.covariance = np.linalg.inv(change.T @ curvature @ change)
        self.gains = self._gains()

    def cast(self, dtype: type) -> None:
        """Expect states of this precision from now on."""
        for groups in self.groups.values():
            groups.cast(dtype)
        if self.states:
            self.states.cast(dtype)

    def forward(self, state: Array, positions: Any, value: bool) -> Trace:
        """What states stand for. `positions` are those of any broken stick."""
        points = state[:, : len(self.mode)].astype(float)
        trace = Trace(
            state, value, points, np.zeros(len(state)), np.empty_like(state), np.zeros(points.shape)
        )
        shifts = self._series_scale(trace) if self.problem.series else {}
        self._constants(trace)
        for name in self.fits:
            self._predictor(trace, name, shifts.get(name, 0.0), positions)
        if self.states:
            self._states(trace, self.states)
        return trace

    def kept(self, trace: Trace) -> Named:
        """What is to be stored of some states: their points, and each block's values."""
        kept = {"points": trace.points}
        for name, fit in self.fits.items():
            kept[name] = trace.values[name]
            if groups := fit.predictor.groups:
                kept[name] = groups.joined(kept[name], trace.values[f"{name} groups"])
        if self.states:
            kept["states"] = trace.values["states"]
        return kept if trace.changes is None else kept | {"changes": trace.changes}

    def points_by_predictor(self, points: Array) -> Named:
        return {name: points[..., self.place[f"{name} hyperparameters"]] for name in self.fits}

    # The steps forward.

    def _series_scale(self, trace: Trace) -> Named:
        """Turn the log sd of a series' innovations, which the data pin down, into the series' own.

        Returns any shift that this makes in the coefficients of a noise curve.
        """
        rho, inflated = self._position("rho"), self._inflated
        inflation, rate = ar.log_inflation(trace.points[:, rho])
        inflation = inflation - ar.log_inflation(self.mode[rho])[0]

        def backward(gradients: Named) -> None:
            along = (
                gradients["sigma"][:, 0] if inflated is None else trace.along_points[:, inflated]
            )
            trace.along_points[:, rho] += rate * along
            if "rho" in gradients:
                trace.along_points[:, rho] += gradients["rho"][:, 0]

        trace.steps.append(backward)
        if self.states is None:
            trace.values["rho"] = trace.points[:, rho : rho + 1]
        if inflated is None:
            return {"sigma": np.outer(inflation, np.arange(self.dense["sigma"].size) == 0)}
        trace.points[:, inflated] += inflation
        return {}

    def _constants(self, trace: Trace) -> None:
        positions = {name: self._position(name) for name in self.fits["mu"].hyper.constants}
        for name, position in positions.items():
            trace.values[name] = trace.points[:, position : position + 1]

        def backward(gradients: Named) -> None:
            for name, position in positions.items():
                trace.along_points[:, position] += gradients[name][:, 0]

        trace.steps.append(backward)

    def _predictor(self, trace: Trace, name: str, shift: Array | float, positions: Any) -> None:
        """One predictor's hyperparameters, dense coefficients and groups."""
        place, hyper = self.place[f"{name} hyperparameters"], self.fits[name].hyper
        points, along_points = trace.points[:, place], trace.along_points[:, place]
        log_sigma = trace.values["sigma"][:, :1] if hyper.relative else 0.0
        if trace.value:
            trace.log_prior += hyper.log_prior(points, log_sigma)
        lam, regression = hyper.lam(points), np.empty((len(points), 0))
        if hyper.penalty.pairs:
            r = hyper.correlations(points)
            lam, regression = hyper.penalty.independent(lam, r)
        along_lam, along_regression = np.zeros(lam.shape), np.zeros(regression.shape)

        def backward(gradients: Named) -> None:
            of_prior, along_sigma = hyper.prior_gradient(points, log_sigma)
            along_points[:] += of_prior
            if hyper.relative:
                gradients["sigma"][:, 0] += along_sigma
            along_log_tau = -2 * lam * along_lam
            if hyper.penalty.pairs:
                # A slope's λ is 1/τ₂²(1 − r²), and γ = r τ₂/τ₁.
                levels = np.array(hyper.penalty.pairs)
                ratio = np.exp(points[:, levels + 1] - points[:, levels])
                of_regression = along_regression * ratio * (1 - r * r)
                of_lam = -r * along_log_tau[:, levels + 1]
                along_points[:, hyper.place["correlation"]] += of_regression + of_lam
                along_log_tau[:, levels] -= regression * along_regression
                along_log_tau[:, levels + 1] += regression * along_regression
            along_points[:, hyper.place["tau"]] += along_log_tau

        trace.steps.append(backward)
        prior = _Prior(points, lam, regression, along_points, along_lam, along_regression)
        if name == "mu" and self.stick:
            shift = self._stick(trace, self.stick, positions)
        self._dense(trace, name, prior, shift)
        if name in self.groups:
            self._groups(trace, name, prior)

    def _stick(self, trace: Trace, stick: StandardizedStick, positions: Array) -> Array:
        z = trace.state[:, self.place["stick"]].astype(float)
        (trace.changes, shift, trace.values["bend"]), log_density, through = stick.forward(
            z, positions
        )
        trace.log_prior += log_density

        def backward(gradients: Named) -> None:
            trace.along_state[:, self.place["stick"]] = through(gradients["mu"], gradients["bend"])

        trace.steps.append(backward)
        return shift

    def _dense(self, trace: Trace, name: str, prior: "_Prior", shift: Array | float) -> None:
        gain, typical = self.gains.get(name), self.problem.predictors[name].prior
        log_gain, through_gain = gain.forward(prior.points, trace.values) if gain else (0.0, None)
        lone = self.gains.get(f"{name} lone rows")
        lone_gains, through_lone = (
            lone.forward(prior.points, trace.values) if lone else (None, None)
        )
        z = trace.state[:, self.place[name]].astype(float, copy=False)
        theta, log_density, through = self.dense[name].forward(
            z, prior.lam, prior.regression, np.exp(log_gain), shift, lone_gains, trace.value
        )
        trace.values[name] = theta
        trace.log_prior += log_density
        if typical and trace.value:
            trace.log_prior += typical.log_density_of_log(theta[:, 0])

        def backward(gradients: Named) -> None:
            if typical:
                gradients[name][:, 0] += typical.score_of_log(theta[:, 0])
            along_z, along_lam, along_regression, along_gain, along_lone, gradients[name] = through(
                gradients[name]
            )
            trace.along_state[:, self.place[name]] = along_z
            prior.along_lam[:] += along_lam
            prior.along_regression[:] += along_regression
            if through_gain:
                through_gain(along_gain, prior.along_points, gradients)
            if through_lone:
                through_lone(along_lone, prior.along_points, gradients)

        trace.steps.append(backward)

    def _groups(self, trace: Trace, name: str, prior: "_Prior") -> None:
        groups, key = self.groups[name], f"{name} groups"
        log_gain, through_gain = self.gains[key].forward(prior.points, trace.values)
        trace.values[key], log_density, through = groups.forward(
            trace.state[:, self.place[key]],
            prior.lam[:, groups.taus],
            prior.regression[:, groups.pair],
            log_gain,
            trace.values[name],
            trace.value,
        )
        trace.log_prior += log_density

        def backward(gradients: Named) -> None:
            along_z, along_lam, along_regression, along_gain, along_theta = through(gradients[key])
            trace.along_state[:, self.place[key]] = along_z
            prior.along_lam[:, groups.taus] += along_lam
            prior.along_regression[:, groups.pair] += along_regression
            gradients[name] += along_theta
            through_gain(along_gain, prior.along_points, gradients)

        trace.steps.append(backward)

    def _states(self, trace: Trace, states: StandardizedStates) -> None:
        own = self.place["mu hyperparameters"]
        series = slice(self._position("rho"), self._position("state") + 1)
        log_noise, through_noise = self.gains["states"].forward(trace.points[:, own], trace.values)
        trace.values["states"], log_density, through = states.forward(
            trace.state[:, self.place["states"]],
            trace.points[:, series],
            log_noise,
            trace.values["mu"],
            trace.values.get("mu groups", np.empty(0)),
            trace.value,
        )
        trace.log_prior += log_density

        def backward(gradients: Named) -> None:
            along_z, along_series, along_noise, along_theta, along_effects = through(
                gradients["states"]
            )
            trace.along_state[:, self.place["states"]] = along_z
            trace.along_points[:, series] += along_series
            gradients["mu"] += along_theta
            if "mu groups" in gradients:
                gradients["mu groups"] += along_effects
            through_noise(along_noise, trace.along_points[:, own], gradients)

        trace.steps.append(backward)

    # What is worked out once.

    def _position(self, name: str) -> int:
        """That of one of the mean's hyperparameters among all the coordinates."""
        return self.place["mu hyperparameters"].start + self.fits["mu"].hyper.place[name].start

    @property
    def _inflated(self) -> int | None:
        """The position of a series' log sd. None if that is the intercept of a noise curve."""
        if self.states:
            return self._position("state")
        return None if "sigma" in self.fits else self._position("sigma")

    def _gains(self) -> dict[str, Gain]:
        """The gains of each block. That of the states is instead the log of σ/σ̂ at each moment."""
        gains = {}
        for name, fit in self.fits.items():
            probes, axes = Probes(fit), self.dense[name].axes.T
            floor = 1e-9 * fit.solution.precision.max(initial=0) + 1e-300

            def of_dense(eliminated: Eliminated, axes: Array = axes, floor: float = floor) -> Array:
                return ((eliminated.with_priors.root @ axes) ** 2).sum(axis=0) + floor

            curves = {}
            if name == "mu" and self.problem.varying:
                reach = (fit.predictor.matrix @ axes) ** 2
                if self.lone:
                    reach[self.lone.rows] *= 1e-6
                curves = self._curves(reach)
                if self.lone:
                    gains["mu lone rows"] = self._of_lone_rows(self.lone, curves)
            if curves or len(probes.positions):
                gains[name] = probes.gain(of_dense, curves)
            if fit.grouped and fit.predictor.members is not None:
                codes = fit.predictor.members.codes
                rows = Members(codes, np.ones((len(codes), 1))).block(
                    fit.grouped.statistics.groups.count
                )
                gains[f"{name} groups"] = probes.gain(
                    _of_groups, self._curves(rows) if curves else {}
                )
        if self.states:
            gains["states"] = self._noise_at_moments(self.states.size)
        return gains

    def _curves(self, reach: Any) -> dict[str, tuple[Array, Array]]:
        """For `Gain.curves`, given how far each row (rows) informs each coordinate (columns)."""
        problem, weights = self.problem, self.fits["mu"].weights
        totals = reach.T @ weights + 1e-300
        curves = {}
        for name in problem.varying:
            slopes = weights * information_slope(problem, name, self.approximation.at)
            weighted = scipy.sparse.diags_array(slopes) @ problem.predictors[name].matrix
            curves[name] = self.fits[name].theta, _dense_array(reach.T @ weighted).T / totals
        return curves

    def _of_lone_rows(self, lone: LoneRows, of_dense: dict[str, tuple[Array, Array]]) -> Gain:
        """Each lone row's log precision, less the dense gains, by their shares in its variance."""
        shares = lone.parts / lone.parts.sum(axis=1, keepdims=True)
        own = self._curves((np.arange(len(self.problem.y))[:, None] == lone.rows).astype(float))
        curves = {
            name: (centre, slopes - of_dense[name][1] @ shares.T)
            for name, (centre, slopes) in own.items()
        }
        return Gain(np.empty(0, int), np.empty(0), np.empty((0, len(lone.rows))), curves)

    def _noise_at_moments(self, count: int) -> Gain:
        mean, moments = self.fits["mu"], self.problem.moments
        if "sigma" in mean.hyper.constants:
            position = [mean.hyper.place["sigma"].start]
            return Gain(np.array(position), mean.mode.point[position], np.array([[1.0], [0]]), {})
        curves = {}
        if "sigma" in self.fits and moments is not None:
            shares = Members(moments, 1 / np.bincount(moments)[moments, None]).block(count)
            means = _dense_array(shares.T @ self.problem.predictors["sigma"].matrix)
            curves["sigma"] = self.fits["sigma"].theta, means.T
        return Gain(np.empty(0, int), np.empty(0), np.empty((0, 1)), curves)


@dataclass(frozen=True, eq=False)
class _Prior:
    """A predictor's points, the λ and γ that they give its blocks, and the gradient along each."""

    points: Array
    lam: Array
    regression: Array
    along_points: Array
    along_lam: Array
    along_regression: Array


def _of_groups(eliminated: Eliminated) -> float:
    """The groups' information about their levels, as a geometric mean."""
    assert isinstance(eliminated.whitened, Grouped)
    return float(np.exp(np.log(eliminated.whitened.information[:, 0, 0] + 1e-300).mean()))


def _dense_array(matrix: Any) -> Array:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix

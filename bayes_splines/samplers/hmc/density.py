"""The log prior density of `fit.model` and its gradient, for many chains at once.

The steps here take a state, whose columns `Layout` describes, to the values that the likelihood
needs. Each step adds its prior and its Jacobian to a `Trace`, and leaves a function there that
passes the gradient back through it. Those are called last to first.
"""

import numpy as np
import scipy

from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.hmc.block_ratios import block_ratios
from bayes_splines.samplers.hmc.layout import Layout
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.samplers.hmc.scales import SeriesScales
from bayes_splines.samplers.hmc.skewed import skewed
from bayes_splines.samplers.hmc.states import StandardizedStates
from bayes_splines.samplers.hmc.stick import StandardizedStick
from bayes_splines.samplers.hmc.trace import PriorParameters, Trace, add_conditions_gradient
from bayes_splines.support.arrays import Array


class Density(Layout):
    """The map from a sampler's states to one problem's coefficients, with their log prior."""

    def __init__(self, problem: Problem, approximation: Approximation) -> None:
        """Set up HMC's standardized coordinates for each block of a model's coefficients.

        `ratios` approximate how the data's information on each block changes away from the mode, so
        that its scaling can follow.
        """
        super().__init__(problem, approximation)
        self.ratios = block_ratios(self)

    def forward(self, state: Array, positions: Array | None, value: bool) -> Trace:
        """Compute the model's parameters, and their log prior, from HMC's standardized coordinates.

        `state` is (chain, coordinate). The result holds what the likelihood needs, and can pass its
        gradient back. `positions` (chain, break) are the changepoints of any piecewise linear term.
        The log prior is computed only if `value` is true, since the inner steps of a path need just
        its gradient.
        """
        trace = Trace(state, len(self.mode), value)
        shifts = self._series_step(trace, self.scales) if self.scales else {}
        self._constants_step(trace)
        for name in self.fits:
            prior = self._hyperparameters_step(trace, name)
            shift = shifts.get(name, 0.0)
            if name == "mu" and self.stick:
                assert positions is not None
                shift = self._stick_step(trace, self.stick, positions)
            self._dense_step(trace, name, prior, shift)
            if name in self.groups:
                self._groups_step(trace, name, prior)
            if name == "sigma" and self.states:
                self._state_sd_step(trace)
        if self.states:
            self._states_step(trace, self.states)
        return trace

    def kept(self, trace: Trace) -> Named:
        """Collect what a posterior draw stores: hyperparameters ("points") and coefficients.

        A predictor's ordinary coefficients and random effects are joined, in its design's order.
        "states" are those of a latent AR(1), and "changes" the changes of slope at changepoints.
        """
        kept = {"points": trace.points}
        for name, fit in self.fits.items():
            kept[name] = trace.values[name]
            groups = fit.predictor.groups
            if groups:
                kept[name] = groups.joined(kept[name], trace.values[f"{name} groups"])
        if self.states:
            kept["states"] = trace.values["states"]
        if trace.changes is not None:
            kept["changes"] = trace.changes
        return kept

    def _series_step(self, trace: Trace, scales: SeriesScales) -> dict[str, Array | float]:
        """Convert the sampled coordinates of an ar() term to its hyperparameters, `trace.points`.

        HMC samples the sd of the innovations, which the data pin down whatever ρ is. Returns shifts
        to add to predictors' coefficients. There is one only if log σ has terms, since its
        intercept must then move as a constant log σ would.
        """
        trace.points, shift, backward_scales = scales.forward(trace.coordinates)
        trace.points_gradient = np.zeros(trace.points.shape)
        sigma_varies = "sigma" in self.dense

        def backward(gradients: Named) -> None:
            """Pass the gradient along the hyperparameters back to their sampled coordinates.

            Forward: (points, shift) = scales(coordinates), where points are the hyperparameters.
            The likelihood's "rho" is a column of the points, and the shift is added to the
            intercept of a varying log σ.
            """
            if "rho" in gradients:
                trace.points_gradient[:, scales.rho] += gradients["rho"][:, 0]
            shift_gradient = gradients["sigma"][:, 0] if sigma_varies else 0.0
            trace.coordinates_gradient += backward_scales(trace.points_gradient, shift_gradient)

        trace.backward_steps.append(backward)
        if self.states is None:
            trace.values["rho"] = trace.points[:, [scales.rho]]
        if sigma_varies:
            is_intercept = np.arange(self.dense["sigma"].size) == 0
            return {"sigma": np.outer(shift, is_intercept)}
        return {}

    def _state_sd_step(self, trace: Trace) -> None:
        """Make the latent states' log sd follow the intercept of a varying log σ.

        HMC samples the ratio of the two sds. With that held, the data's information on the mean is
        proportional to 1/σ², as the scaling of the mean's coefficients assumes.
        """
        position = self.position("state")
        trace.points[:, position] += trace.values["sigma"][:, 0] - self.fits["sigma"].theta[0]

        def backward(gradients: Named) -> None:
            """Add the gradient along the states' log sd to that along the intercept of log σ."""
            gradients["sigma"][:, 0] += trace.points_gradient[:, position]

        trace.backward_steps.append(backward)

    def _constants_step(self, trace: Trace) -> None:
        """Hand the family's constant parameters, such as log σ, to the likelihood by name.

        HMC samples them among the hyperparameters, `trace.points`.
        """
        positions = {name: self.position(name) for name in self.fits["mu"].hyper.constants}
        for name, position in positions.items():
            trace.values[name] = trace.points[:, position : position + 1]

        def backward(gradients: Named) -> None:
            """Add each constant's gradient to the column of the hyperparameters that it came from.

            Forward: values[name] = points[:, position].
            """
            for name, position in positions.items():
                trace.points_gradient[:, position] += gradients[name][:, 0]

        trace.backward_steps.append(backward)

    def _hyperparameters_step(self, trace: Trace, name: str) -> PriorParameters:
        """Add the log prior of one predictor's hyperparameters, and compute λ and γ from them.

        λ are the coefficients' prior precisions, and γ the regressions of random slopes on their
        intercepts. This is one step of HMC's log posterior, and later steps add their gradients
        along both to the arrays that are returned.
        """
        place = self.place[f"{name} hyperparameters"]
        hyper = self.fits[name].hyper
        points = trace.points[:, place]
        # A `relative` prior is on τ/σ: the coefficients' prior sd over the noise sd.
        log_sigma = trace.values["sigma"][:, :1] if hyper.relative else 0.0
        if trace.with_value:
            trace.log_prior += hyper.log_prior(points, log_sigma)

        lam = hyper.lam(points)
        regression = np.empty((len(points), 0))
        if hyper.penalty.pairs:
            correlations = hyper.correlations(points)
            lam, regression = hyper.penalty.independent(lam, correlations)
        prior = PriorParameters(
            coordinates=trace.coordinates[:, place],
            lam=lam,
            regression=regression,
            coordinates_gradient=trace.coordinates_gradient[:, place],
            lam_gradient=np.zeros(lam.shape),
            regression_gradient=np.zeros(regression.shape),
        )

        def backward(gradients: Named) -> None:
            """Add the gradient of the hyperparameters' prior, and pass that along λ back to log τ.

            Forward: λ = exp(−2 log τ), and log prior += log p(points | σ), where the points are the
            unconstrained hyperparameters. `pairs` are correlated random intercepts and slopes.
            """
            points_gradient = trace.points_gradient[:, place]
            hyperprior_gradient, log_sigma_gradient = hyper.prior_gradient(points, log_sigma)
            points_gradient += hyperprior_gradient
            if hyper.relative:
                gradients["sigma"][:, 0] += log_sigma_gradient
            log_tau_gradient = -2 * lam * prior.lam_gradient
            if hyper.penalty.pairs:
                atanh_gradient = _backward_pairs(
                    hyper, points, correlations, prior, log_tau_gradient
                )
                points_gradient[:, hyper.place["correlation"]] += atanh_gradient
            points_gradient[:, hyper.place["tau"]] += log_tau_gradient

        trace.backward_steps.append(backward)
        return prior

    def _stick_step(self, trace: Trace, stick: StandardizedStick, positions: Array) -> Array:
        """Compute a piecewise linear term's changes of slope from HMC's z, and add their prior.

        "bend" is what the hinges (x − changepoint)₊ add to the mean at each row, and "hats" its
        coefficients on fixed linear B-splines, less their modal values. Random effects and latent
        states are standardized given those, since the hinges move with the changepoints
        (`positions`). Returns the shift of the mean's other coefficients that takes out what the
        hinges now fit, so that changepoints can jump without spoiling the fit.
        """
        place = self.place["stick"]
        z = trace.state[:, place].astype(float)
        values, log_density, backward_stick = stick.forward(z, positions)
        trace.changes = values.changes
        trace.values["bend"] = values.bend
        trace.values["hats"] = values.hats
        trace.log_prior += log_density

        def backward(gradients: Named) -> None:
            """Find the gradient along HMC's coordinates z for a piecewise linear term.

            Forward: (shift, bend, hats) = stick(z). They are the shift of the mean's other
            coefficients, the term's value at each row, and its projection on linear B-splines. The
            step for those coefficients, which is reversed before this one, leaves the gradient
            along the shift in `gradients["mu"]`.
            """
            trace.state_gradient[:, place] = backward_stick(
                gradients["mu"], gradients["bend"], gradients["hats"]
            )

        trace.backward_steps.append(backward)
        return values.shift

    def _dense_step(
        self, trace: Trace, name: str, prior: PriorParameters, shift: Array | float
    ) -> None:
        """Compute a predictor's coefficients θ from HMC's standardized z, and add their prior.

        These are the dense ones, with columns in the design matrix. Their scaling follows the ratio
        of the data's information to its modal value, with a further ratio for any lone rows, which
        the mean can fit by themselves. `shift` is added to θ.
        """
        place = self.place[name]
        log_ratio: Array | float = 0.0
        ratio = self.ratios.get(name)
        if ratio:
            log_ratio, backward_ratio = ratio.forward(prior.coordinates, trace.values)
        lone_log_ratio = None
        lone_ratio = self.ratios.get(f"{name} lone rows")
        if lone_ratio:
            lone_log_ratio, backward_lone = lone_ratio.forward(prior.coordinates, trace.values)

        z = trace.state[:, place].astype(float, copy=False)
        theta, log_density, backward_dense = self.dense[name].forward(
            z, prior, np.exp(log_ratio), shift, lone_log_ratio, trace.with_value
        )
        trace.values[name] = theta
        trace.log_prior += log_density
        intercept_prior = self.problem.predictors[name].prior
        if intercept_prior and trace.with_value:
            trace.log_prior += intercept_prior.log_density_of_log(theta[:, 0])

        def backward(gradients: Named) -> None:
            """Apply the chain rule from a predictor's coefficients θ to the coordinates of HMC.

            Forward: θ = dense(z, λ, γ, information ratios, shift), and log prior += log p(θ₀). z is
            standardized by the prior's λ and γ, and by the data's information relative to the mode.
            Afterwards `gradients[name]` is the gradient along the shift, for the step that made it.
            """
            if intercept_prior:
                gradients[name][:, 0] += intercept_prior.score_of_log(theta[:, 0])
            dense_gradients = backward_dense(gradients[name])
            gradients[name] = dense_gradients.shift
            trace.state_gradient[:, place] = dense_gradients.z
            prior.lam_gradient[:] += dense_gradients.lam
            prior.regression_gradient[:] += dense_gradients.regression
            if ratio:
                backward_ratio(dense_gradients.log_ratio, prior.coordinates_gradient, gradients)
            if dense_gradients.lone_log_ratio is not None:
                backward_lone(dense_gradients.lone_log_ratio, prior.coordinates_gradient, gradients)

        trace.backward_steps.append(backward)

    def _groups_step(self, trace: Trace, name: str, prior: PriorParameters) -> None:
        """Compute a predictor's random effects from HMC's standardized z, and add their prior.

        They are standardized given λ and the predictor's other coefficients, so that the chains
        meet no funnel. `log_ratio` is the log of the data's information over its modal value.
        """
        groups = self.groups[name]
        key = f"{name} groups"
        log_ratio, backward_ratio = self.ratios[key].forward(prior.coordinates, trace.values)
        trace.values[key], log_density, backward_groups = groups.forward(
            trace.state[:, self.place[key]],
            prior.lam[:, groups.lam_positions],
            prior.regression[:, groups.pair],
            log_ratio,
            trace.conditions(name),
            trace.with_value,
        )
        trace.log_prior += log_density

        def backward(gradients: Named) -> None:
            """Apply the chain rule from a predictor's random effects to the coordinates of HMC.

            Forward: effects = groups(z, λ, γ, log information ratio, θ). z is standardized, λ and γ
            set the effects' prior, θ is the other coefficients, and the ratio is to the information
            at the mode.
            """
            group_gradients = backward_groups(gradients[key])
            trace.state_gradient[:, self.place[key]] = group_gradients.z
            prior.lam_gradient[:, groups.lam_positions] += group_gradients.lam
            prior.regression_gradient[:, groups.pair] += group_gradients.regression
            add_conditions_gradient(gradients, name, group_gradients.theta)
            backward_ratio(group_gradients.log_ratio, prior.coordinates_gradient, gradients)

        trace.backward_steps.append(backward)

    def _states_step(self, trace: Trace, states: StandardizedStates) -> None:
        """Compute the latent AR(1) states from HMC's standardized z, and add their log prior.

        They are standardized given ρ, their sd, the noise and the rest of the mean, so that z is
        nearly independent of all those. The noise enters as log σ/σ̂, relative to its mode, and the
        rest of the mean as its coefficients (`conditions`) and its groups' random effects.
        """
        mean_columns = self.place["mu hyperparameters"]
        # These columns hold logit ρ and the log of the states' sd.
        series_columns = slice(self.position("rho"), self.position("state") + 1)
        log_noise, backward_noise = self.ratios["states"].forward(
            trace.points[:, mean_columns], trace.values
        )
        z = trace.state[:, self.place["states"]]
        if {"skew", "tails"} <= self.fits["mu"].hyper.constants.keys():
            z = self._skew_step(trace, z, states.own_share)
        trace.values["states"], log_density, backward_states = states.forward(
            z,
            trace.points[:, series_columns],
            log_noise,
            trace.conditions("mu"),
            trace.values.get("mu groups", np.empty(0)),
            trace.with_value,
        )
        trace.log_prior += log_density

        def backward(gradients: Named) -> None:
            """Apply the chain rule from the latent AR(1) states u to the coordinates of HMC.

            Forward: u = states(z, [logit ρ, log τ], log σ/σ̂, θ, the groups' effects).
            """
            state_gradients = backward_states(gradients["states"])
            trace.state_gradient[:, self.place["states"]] = state_gradients.z
            trace.points_gradient[:, series_columns] += state_gradients.hyper
            add_conditions_gradient(gradients, "mu", state_gradients.theta)
            if "mu groups" in gradients:
                gradients["mu groups"] += state_gradients.effects
            mean_hyper_gradient = trace.points_gradient[:, mean_columns]
            backward_noise(state_gradients.log_noise, mean_hyper_gradient, gradients)

        trace.backward_steps.append(backward)

    def _skew_step(self, trace: Trace, xi: Array, modal_share: float) -> Array:
        """Give the latent states' coordinates ξ the shape that skewed noise gives to the states.

        A state's own rows give it a share of its precision, whose odds grow as the square of the
        states' sd over the noise's. It takes the 3/2 power of that share of the noise's skew and
        log tail weight, as measured from their modes.
        """
        place = self.place["states"]
        positions = [self.position("skew"), self.position("tails")]
        # The coordinate of the states' sd is its log ratio to the noise's.
        ratio = [self.position("state")]
        log_odds = scipy.special.logit(modal_share)
        share = scipy.special.expit(log_odds + 2 * (trace.coordinates[:, ratio] - self.mode[ratio]))
        shape = share**1.5 * (trace.points[:, positions] - self.mode[positions])
        z, log_jacobian, backward_skewed = skewed(xi, shape)
        trace.log_prior += log_jacobian

        def backward(gradients: Named) -> None:
            """Turn the gradient along z, which the states' step leaves, into that along ξ."""
            xi_gradient, shape_gradient = backward_skewed(trace.state_gradient[:, place])
            trace.state_gradient[:, place] = xi_gradient
            trace.points_gradient[:, positions] += share**1.5 * shape_gradient
            via_shape = np.vecdot(shape_gradient, shape)[:, None]
            trace.coordinates_gradient[:, ratio] += 3 * (1 - share) * via_shape

        trace.backward_steps.append(backward)
        return z


def _backward_pairs(
    hyper: Hyperparameters, points: Array, r: Array, prior: PriorParameters, log_tau_gradient: Array
) -> Array:
    """Find HMC's gradient along atanh r, for each correlation r of a random intercept and slope.

    With τ₁ and τ₂ the sds of the intercept (level) and the slope, the slope's conditional precision
    and its regression on the intercept are

        λ₂ = 1/(τ₂²(1 − r²))        γ = r τ₂/τ₁

    `log_tau_gradient` comes in holding −2λ × the gradient along λ. What reaches each log τ by way
    of γ is added to it in place.
    """
    levels = np.array(hyper.penalty.pairs)
    slopes = levels + 1
    sd_ratio = np.exp(points[:, slopes] - points[:, levels])
    via_regression = prior.regression_gradient * sd_ratio * (1 - r * r)
    via_lam = -r * log_tau_gradient[:, slopes]
    log_sd_ratio_gradient = prior.regression * prior.regression_gradient
    log_tau_gradient[:, levels] -= log_sd_ratio_gradient
    log_tau_gradient[:, slopes] += log_sd_ratio_gradient
    return via_regression + via_lam

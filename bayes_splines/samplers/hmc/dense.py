"""The coefficients that have columns, from `Geometry`'s coordinates, and the chain rule back.

Arrays have a row for each chain.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.pairs import decorrelated_columns, with_slopes_restored
from bayes_splines.latent.working import Working
from bayes_splines.samplers.hmc.lone import LoneRows
from bayes_splines.samplers.hmc.trace import PriorParameters
from bayes_splines.support.arrays import Array


class DenseGradients(NamedTuple):
    """The log posterior's gradient along each input from which dense coefficients are computed."""

    z: Array
    lam: Array
    regression: Array
    log_ratio: Array
    lone_log_ratio: Array | None
    shift: Array


class StandardizedDense:
    """A predictor's dense coefficients θ, as a function of nearly standard normal coordinates z.

    Dense coefficients are those with columns in the design matrix. HMC samples z, and so meets no
    funnel as λ changes. The `axes` make each term's information diagonal. The unpenalized
    coordinates come first. With each coordinate's modal information I, score s and prior precision
    p, and the ratio g of its information to I,

        v = 1/(gI + p)        w = vg(s − the later blocks' pull) + √v z
        θ = origin + w @ axes
    """

    def __init__(self, fit: Working, noise: Working | None = None) -> None:
        """Set up the axes along which HMC samples a predictor's coefficients, from its modal fit.

        `Geometry` gives axes that make each penalized term's information diagonal, so that each
        coordinate can be standardized alone. The unpenalized coefficients are added here. `noise`
        is the modal fit of log σ, if this predictor is the mean and σ has terms.

        The coefficients are θ = origin + w @ axes. The first (`free`) coordinates of w are the
        unpenalized coefficients, whitened, less their regression (`following`) on the penalized
        ones. Each coordinate has the log likelihood's curvature (`information`) and gradient at
        zero (`score`), and the prior precision λ @ `weights`.
        """
        geometry = Geometry.of(fit)
        self.geometry = geometry
        self.predictor = fit.predictor
        penalized = fit.predictor.penalty.penalized
        self.size = len(penalized)
        free = len(geometry.origin)
        self.origin = np.zeros(self.size)
        self.origin[~penalized] = geometry.origin
        self.axes = np.zeros((self.size, self.size))
        self.axes[:free, ~penalized] = geometry.whitening.T
        self.axes[free:, ~penalized] = (geometry.following @ geometry.axes).T
        self.axes[free:, penalized] = geometry.axes.T
        # A free coordinate is one with unit information, no score and no prior.
        self.information = np.append(np.ones(free), geometry.information)
        self.score = np.append(np.zeros(free), geometry.score)
        self.weights = np.pad(geometry.weights, ((0, 0), (free, 0)))
        self.unpenalized = (~penalized).astype(float)

        # For each block but the last: its columns, and how the later blocks lower its score.
        self.blocks = []
        for start, end in pairwise([0, *geometry.ends[:-1]]):
            pull = np.ascontiguousarray(geometry.pull[start:end, end:])
            self.blocks.append((slice(free + start, free + end), pull))
        self.modal_precision = self.information + fit.solution.lam @ self.weights
        # Rows that the mean can fit by themselves, and correlated random intercepts and slopes,
        # each need a further change of coordinates.
        self.lone = None
        if noise:
            self.lone = LoneRows.of(fit, noise, self.origin, self.axes, 1 / self.modal_precision)
        self.pairs = _Pairs(fit) if fit.predictor.penalty.has_dense_pairs else None

    def forward(
        self,
        z: Array,
        prior: PriorParameters,
        ratio: Array | float,
        shift: Array | float,
        lone_log_ratio: Array | None,
        with_value: bool,
    ) -> tuple[Array, Array | float, Callable[[Array], DenseGradients]]:
        """Compute a predictor's coefficients θ, plus a `shift`, from the z that HMC moves.

        z is standardized by θ's approximate posterior given λ, so the chains meet no funnel.
        `ratio` is the data's information over its modal value, and `lone_log_ratio` is the further
        log change for any rows that the mean can fit by themselves. Returns θ (chain, coefficient),
        the log prior plus log Jacobian (complete only if `with_value`), and the function that
        passes gradients back.
        """
        w, variance, backward_normal = self._conditional_normal(z, prior.lam, ratio)
        lone_log_jacobian: Array | float = 0.0
        if self.lone:
            assert lone_log_ratio is not None
            w, lone_log_jacobian, backward_lone = self.lone.forward(w, variance, lone_log_ratio)
        linear = w @ self.axes + (self.origin + shift)
        latent, log_density, backward_prior = self._with_prior(linear, variance, prior, with_value)
        theta = self.predictor.rectified(latent) if self.predictor.rectifiers else latent

        def backward(gradient: Array) -> DenseGradients:
            """Apply the chain rule from the `gradient` along coefficients θ to HMC's z and to λ.

                w = conditional normal(z, λ, ratio), then moved for any lone rows
                linear = w @ axes + origin + shift
                θ = rectified(latent), where latent = linear but for correlated slopes

            λ acts twice: through the normal's precision, and through the prior's. Lone rows are
            those that the mean can fit by themselves, and rectifying imposes any shape constraint.
            `gradient` is overwritten.
            """
            self._backward_rectifiers(latent, gradient)
            linear_gradient, precision_gradient, regression_gradient = backward_prior(gradient)
            w_gradient = linear_gradient @ self.axes.T
            lone_gradient = None
            log_variance_gradient: Array | float = 0.0
            if self.lone:
                lone_gradient, log_variance_gradient = backward_lone(w_gradient)
            z_gradient, lam_via_normal, log_ratio_gradient = backward_normal(
                w_gradient, log_variance_gradient
            )
            lam_via_prior = precision_gradient @ self.predictor.penalty.weights.T
            return DenseGradients(
                z=z_gradient,
                lam=lam_via_normal + lam_via_prior,
                regression=regression_gradient,
                log_ratio=log_ratio_gradient,
                lone_log_ratio=lone_gradient,
                shift=linear_gradient,
            )

        return theta, lone_log_jacobian + log_density, backward

    def _conditional_normal(
        self, z: Array, lam: Array, ratio: Array | float
    ) -> tuple[Array, Array, Callable[[Array, Array | float], tuple[Array, Array, Array]]]:
        """Scale and shift HMC's z by the coefficients' approximate normal posterior, given λ.

        So z is nearly standard normal whatever λ is. The results w are the coefficients along axes
        that make each term's information diagonal, and `ratio` is that information over its modal
        value. Terms (`blocks`) are taken last to first, each given those after it, whose `pull`
        lowers its score. Returns w, its conditional variances, and the function that passes
        gradients back.
        """
        information = ratio * self.information
        variance = 1 / (information + lam @ self.weights)
        sd = np.sqrt(variance)
        score_weight = variance * ratio
        w = score_weight * self.score + sd * z
        for block, pull in reversed(self.blocks):
            w[:, block] -= score_weight[:, block] * (w[:, block.stop :] @ pull.T)
        mean = w - sd * z

        def backward(
            w_gradient: Array, log_variance_gradient: Array | float
        ) -> tuple[Array, Array, Array]:
            """Find the gradients along z, λ and the log information ratio g, from that along w.

                v = 1/(gI + λ @ weights)        w = vg(s − later w @ pullᵀ) + √v z

            HMC moves z, which standardizes the coefficients w by their information gI, score s and
            prior precision. `pull` is how later terms lower that score. The gradient of the log
            Jacobian, ½ Σ log v, is included. `log_variance_gradient` is what later steps contribute
            by using v themselves.
            """
            for block, pull in self.blocks:
                score_gradient = w_gradient[:, block] * score_weight[:, block]
                w_gradient[:, block.stop :] -= score_gradient @ pull
            z_gradient = w_gradient * sd
            via_mean = w_gradient * mean
            via_sd_and_jacobian = (z_gradient * z + 1) / 2
            precision_gradient = (
                -(via_mean + log_variance_gradient + via_sd_and_jacobian) * variance
            )
            log_ratio_gradient = via_mean + precision_gradient * information
            return z_gradient, precision_gradient @ self.weights.T, log_ratio_gradient

        return w, variance, backward

    def _with_prior(
        self, linear: Array, variance: Array, prior: PriorParameters, with_value: bool
    ) -> tuple[Array, Array | float, Callable[[Array], tuple[Array, Array, Array]]]:
        """Evaluate the coefficients' log prior, and HMC's log Jacobian ½ Σ log `variance`.

        Each penalized coefficient is normal about its prior mean, and priors stated on others take
        the form Lθ ~ Normal(m, I). Returns the coefficients, which are `linear` with any random
        slopes moved to follow their correlated intercepts, the log density if `with_value`, and the
        function that passes gradients back.
        """
        precision = prior.lam @ self.predictor.penalty.weights
        if self.pairs:
            latent, centred, backward_pairs = self.pairs.forward(
                linear, precision, prior.regression
            )
        else:
            latent = centred = linear
        # An unpenalized coefficient gets a 1, so that it adds nothing to the log determinant.
        nonzero_precision = precision + self.unpenalized
        squares = centred * centred
        root = self.predictor.prior_rows[:, :-1]
        residuals = latent @ root.T - self.predictor.prior_rows[:, -1]
        log_density: Array | float = 0.0
        if with_value:
            terms = np.log(variance * nonzero_precision) - precision * squares
            log_density = (terms.sum(axis=1) - np.vecdot(residuals, residuals)) / 2

        def backward(gradient: Array) -> tuple[Array, Array, Array]:
            """Add the normal prior's gradient to the `gradient` along the dense coefficients θ.

                log prior = ½ Σ (log p − p × centred²) − ½ ‖Lθ − m‖²

            Lθ ~ Normal(m, I) holds any priors that the user stated. Returns the gradients along
            `linear`, each precision p, and each prior regression γ of a random slope on its
            intercept.
            """
            if len(root):
                gradient -= residuals @ root
            precision_gradient = (1 / nonzero_precision - squares) / 2
            regression_gradient = np.zeros(prior.regression.shape)
            if self.pairs:
                gradient = backward_pairs(gradient, precision_gradient, regression_gradient)
            else:
                gradient -= precision * centred
            return gradient, precision_gradient, regression_gradient

        return latent, log_density, backward

    def _backward_rectifiers(self, latent: Array, gradient: Array) -> None:
        """Turn a gradient along θ into one along the coefficients before any shape, in place."""
        for rectifier in self.predictor.rectifiers:
            columns = rectifier.columns
            gradient[:, columns] = rectifier.backward(latent[:, columns], gradient[:, columns])


class _Pairs:
    """Random slopes b whose prior mean is γ times their levels a.

    The geometry's coordinates are a and e = b − γ̂a, for the modal γ̂. The prior mean of e is then
    m = (γ − γ̂)a, and e follows it by the share that the data leave to the prior, p/(p + I).
    """

    def __init__(self, fit: Working) -> None:
        """Prepare HMC's coordinates for correlated pairs of random intercepts a and slopes b.

        Given a, a slope has the prior mean γa, for their regression coefficient γ. As γ changes, b
        is moved with that mean by the share p/(p + I) of its precision that is the prior's. So the
        data's information I on each coefficient is recovered here, from its edf = I/(I + p).
        """
        self.penalty = fit.predictor.penalty
        self.modal_regression = fit.conditional.regression
        edf = np.clip(fit.solution.column_edf, 0, 1 - 1e-12)
        self.information = fit.solution.precision * edf / (1 - edf)

    def forward(
        self, linear: Array, precision: Array, regression: Array
    ) -> tuple[Array, Array, Callable[[Array, Array, Array], Array]]:
        """Move random slopes b towards their prior means γa, given their groups' intercepts a.

        This keeps HMC's coordinates nearly independent of the `regression` γ. A slope moves by the
        share of its precision that is the prior's. `linear` (chain, coefficient) holds each a, and
        e = b − γ̂a in place of b, for the modal γ̂. Returns the coefficients with b restored, their
        departures from their prior means, and the function that passes gradients back. The Jacobian
        is one.
        """
        paired_columns = self.penalty.paired_columns
        change = regression - self.modal_regression
        means = np.zeros(linear.shape)
        for pair, (levels, slopes) in enumerate(paired_columns):
            means[:, slopes] = change[:, [pair]] * linear[:, levels]
        shares = precision / (precision + self.information + 1e-300)
        moved = linear + shares * means
        centred = moved - means

        def backward(
            gradient: Array, precision_gradient: Array, regression_gradient: Array
        ) -> Array:
            """Find the gradient along `linear`, from that along random intercepts a and slopes b.

                m = (γ − γ̂)a        e = linear + m p/(p + I)        b = e + γ̂a
                log prior = −½ p (e − m)²

            γ is the prior regression of b on a, γ̂ its mode, and I the data's information. HMC's
            gradients along each precision p and each γ are updated in place.
            """
            prior_pull = precision * centred
            gradient = decorrelated_columns(gradient, self.penalty, self.modal_regression)
            gradient -= prior_pull
            for pair, (levels, slopes) in enumerate(paired_columns):
                share = shares[:, slopes]
                e_gradient = gradient[:, slopes]
                mean_gradient = share * e_gradient + prior_pull[:, slopes]
                share_derivative = share * (1 - share) / precision[:, slopes]
                precision_gradient[:, slopes] += e_gradient * means[:, slopes] * share_derivative
                regression_gradient[:, pair] = np.vecdot(mean_gradient, linear[:, levels])
                gradient[:, levels] += change[:, [pair]] * mean_gradient
            return gradient

        return with_slopes_restored(moved, self.penalty, self.modal_regression), centred, backward

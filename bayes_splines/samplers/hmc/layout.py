"""The blocks of a sampler's state, and where each lies. All of this is worked out once.

A state has a row for each chain. It holds each predictor's hyperparameters, and then standardized
coordinates z for each block: any broken stick, the dense coefficients, the groups and the latent
states. Each block is standardized by the normal that Laplace's method gives it, given the
hyperparameters and the blocks before it. So z is nearly standard normal whatever they are.
"""

from itertools import accumulate, pairwise

import numpy as np
import scipy

from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.problem import Problem
from bayes_splines.priors import series as ar
from bayes_splines.samplers.hmc.dense import StandardizedDense
from bayes_splines.samplers.hmc.groups import StandardizedGroups
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.samplers.hmc.scales import SeriesScales
from bayes_splines.samplers.hmc.states import StandardizedStates
from bayes_splines.samplers.hmc.stick import StandardizedStick
from bayes_splines.support.arrays import Array


class Layout:
    """The standardized blocks of one problem, and their columns in the sampler's state.

    Attributes
    ----------
    fits
        Laplace's approximation for each predictor that has terms, in the order of evaluation.
    dense, groups, stick, states
        The blocks. The first two are by predictor, and the others are None if the model has none.
    place
        The columns of each block in a state, by name.
    size, dense_size
        The number of coordinates, and of those that come before any groups and states.
    scales
        The coordinates of an ar() term's hyperparameters, if there is one.
    mode, covariance
        Laplace's normal for the hyperparameters as they are sampled: the first coordinates.
    """

    def __init__(self, problem: Problem, approximation: Approximation) -> None:
        """Set up the vector that HMC samples: the hyperparameters, then each block of coefficients.

        The blocks are any piecewise linear term (`stick`), the coefficients with columns (`dense`),
        random effects (`groups`) and latent AR(1) `states`. Each is standardized by Laplace's
        `approximation`, so that its posterior is nearly standard normal.
        """
        self.problem = problem
        self.approximation = approximation
        # The mean comes last, since the others set the scale of its τ and of its information.
        self.fits = {name: approximation.fits[name] for name in [*problem.varying, "mu"]}
        fits = self.fits

        self.dense = {name: StandardizedDense(fits[name]) for name in problem.varying}
        self.dense["mu"] = StandardizedDense(fits["mu"], fits.get("sigma"))
        self.stick = StandardizedStick(problem, fits["mu"]) if problem.mean.stick else None
        self.groups = {name: self._standardized_groups(name) for name in fits if fits[name].grouped}
        self.states = None
        if problem.state_of_row is not None:
            hats = self.stick.hats if self.stick else np.empty((len(problem.y), 0))
            self.states = StandardizedStates(problem, approximation, hats)

        self.place = self._block_columns()
        self.dense_size = self.place["mu"].stop
        self.size = self.place["states"].stop

        self.mode = np.concatenate([fit.mode.point for fit in fits.values()])
        self.scales = self._series_scales() if problem.series else None
        # The curvature H along the hyperparameters is JᵀHJ along the sampled coordinates.
        curvature = scipy.linalg.block_diag(*(fit.mode.curvature for fit in fits.values()))
        jacobian = self.scales.jacobian() if self.scales else np.eye(len(self.mode))
        self.covariance = np.linalg.inv(jacobian.T @ curvature @ jacobian)

    def cast(self, dtype: type) -> None:
        """Convert the large arrays of the groups and latent states to this floating-point type.

        HMC is faster in float32, where that is accurate enough.
        """
        for groups in self.groups.values():
            groups.cast(dtype)
        if self.states:
            self.states.cast(dtype)

    def position(self, name: str) -> int:
        """The index in HMC's state vector of one of the mean's hyperparameters, such as "rho"."""
        return self.place["mu hyperparameters"].start + self.fits["mu"].hyper.place[name].start

    def points_by_predictor(self, points: Array) -> Named:
        """Split all the hyperparameters, side by side on the last axis, into each predictor's."""
        return {name: points[..., self.place[f"{name} hyperparameters"]] for name in self.fits}

    def _standardized_groups(self, name: str) -> StandardizedGroups:
        """Build the map from HMC's standardized coordinates to one predictor's random effects.

        The effects are standardized given the other terms. A piecewise linear term (`stick`) has no
        fixed columns, so linear B-splines (hats) are added to stand for it.
        """
        fit = self.fits[name]
        if name == "mu" and self.stick:
            model = self.stick.with_hats(self.problem, fit)
        else:
            model = fit.conditional.model
        # The data's cross-products by group at the mode, with any AR(1) series integrated out.
        return StandardizedGroups(fit, model.eliminated(fit.mode.point).whitened)

    def _block_columns(self) -> dict[str, slice]:
        """Lay the blocks of parameters side by side in HMC's state, and name each one's slice.

        The hyperparameters come first, and the large blocks (groups and latent states) last.
        """
        sizes = {f"{name} hyperparameters": len(fit.hyper) for name, fit in self.fits.items()}
        sizes["stick"] = self.stick.size if self.stick else 0
        sizes |= {name: dense.size for name, dense in self.dense.items()}
        sizes |= {f"{name} groups": groups.size for name, groups in self.groups.items()}
        sizes["states"] = self.states.size if self.states else 0
        bounds = pairwise(accumulate(sizes.values(), initial=0))
        return {name: slice(start, stop) for name, (start, stop) in zip(sizes, bounds, strict=True)}

    def _series_scales(self) -> SeriesScales:
        """Set up the coordinates in which an ar() term's ρ and standard deviations are sampled.

        They are closer to independent than the hyperparameters, which helps HMC to mix. For serial
        errors the series' sd is σ itself. Latent states have their own sd, and need the modal log
        ratio of their innovations' sd to that of the noise around them.
        """
        rho = self.position("rho")
        sigma = self.position("sigma") if "sigma" in self.fits["mu"].hyper.constants else None
        if self.states is None:
            return SeriesScales(self.mode, rho, sigma)
        state_sd = self.position("state")
        if "sigma" not in self.problem.predictors:
            return SeriesScales(self.mode, rho, sigma, state_sd)
        log_innovation_sd = self.mode[state_sd] - ar.log_inflation(self.mode[rho])[0]
        log_noise_sd = np.log(np.median(self.states.noise_variance) + 1e-300) / 2
        return SeriesScales(self.mode, rho, sigma, state_sd, log_innovation_sd - log_noise_sd)

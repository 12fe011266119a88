"""A broken stick's changes of slope, as whitened departures from their least-squares values.

In these coordinates Jeffreys' prior is flat, and the positions can jump between their modes while
everything else stays where it is.
"""

from dataclasses import replace

import numpy as np

from bayes_splines.latent.marginal import GaussianModel
from bayes_splines.latent.problem import Problem
from bayes_splines.latent.working import Working, WorkingRows, observed
from bayes_splines.samplers.hmc.dense import Forward
from bayes_splines.support.arrays import Array

# So many hat functions stand in for the hinges, wherever those lie.
_HATS = 24


class StandardizedStick:
    """The stick of one problem.

    Groups and latent states are standardized given the other terms, and hinges have no columns. So
    those blocks are told how the bend differs from the modal one by its coefficients on some
    `hats`.
    """

    def __init__(self, problem: Problem, fit: Working) -> None:
        assert fit.predictor.stick is not None
        self.stick = fit.predictor.stick
        self.plain = fit.predictor.plain
        self.hinges = fit.hinges()[0]
        self.size = self.stick.count
        # Under a log or logit link, a wide prior keeps counts that separate finite.
        self.precision = 0.0 if problem.family.scale else 30.0**-2

        peaks = np.unique(np.quantile(self.hinges.x, np.linspace(0, 1, _HATS), method="nearest"))
        self.hats = np.column_stack(
            [np.interp(self.stick.x, peaks, each) for each in np.eye(len(peaks))]
        )
        self.to_hats = np.linalg.pinv(self.hats).T
        self.modal_hats = fit.bend @ self.to_hats

    def forward(self, z: Array, positions: Array) -> Forward:
        """The changes of slope, the shift of θ, the bend at each row, and that on the hats."""
        lower, scores, overlap, _ = self.hinges.solve(positions)
        whitening = np.linalg.inv(lower)
        changes = np.vecmat(scores + z, whitening)
        # The free columns give up what the hinges could have fitted in their place.
        shifts = np.zeros((*positions.shape, len(self.plain)))
        shifts[..., self.plain] = -overlap @ self.hinges.to_coefficients.T
        hinges = np.maximum(self.stick.x - positions[..., None], 0)
        bend = np.vecmat(changes, hinges)

        def backward(along_shift: Array, along_bend: Array, along_hats: Array) -> Array:
            along_bend = along_bend + along_hats @ self.to_hats.T
            along_changes = np.matvec(hinges, along_bend) + np.matvec(shifts, along_shift)
            return np.matvec(whitening, along_changes) - self.precision * z

        found = changes, np.vecmat(changes, shifts), bend, bend @ self.to_hats - self.modal_hats
        return found, -self.precision * np.vecdot(z, z) / 2, backward

    def with_hats(self, problem: Problem, fit: Working) -> GaussianModel:
        """The mean's working model, with the hats as further columns after its own."""
        mean = replace(problem.mean, matrix=np.hstack([problem.mean.matrix, self.hats]))
        problem = replace(problem, predictors=problem.predictors | {"mu": mean})
        observations = observed(problem, mean, WorkingRows(fit.response, fit.weights, 0.0))
        return GaussianModel(fit.hyper, lambda *constants: observations, known_scale=True)

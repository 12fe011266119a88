"""Rows that the mean can fit by themselves, such as one at a far x or alone in its level.

Such a row says nothing of its own noise, so a noise curve can give it any precision. Its residual e
must then shrink with that noise, and no gain of the rotated coordinates can make it. So the
coefficients are moved as one more observation would move them. For a row with the leverage h and
the modal residual ê, whose precision is R times what the gains allow for,

    e becomes ρ(e − ê) + ρ²ê        ρ = 1/√(1 − h + hR)

Each coordinate takes a part in that move in proportion to its variance. The Jacobian is ρ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_splines.latent.working import Working
from bayes_splines.support.arrays import Array

_MOST_ROWS = 6


@dataclass(frozen=True, eq=False)
class LoneRows:
    """Some rows of a mean, in its rotated coordinates w.

    Attributes
    ----------
    columns, centres
        A row's e − ê is columns @ w − centre.
    residuals, leverage
        Each row's ê and h at the mode.
    parts
        What each coordinate adds to the variance of each row's fit, at the mode.
    """

    rows: Array
    columns: Array
    centres: Array
    residuals: Array
    leverage: Array
    parts: Array

    @classmethod
    def of(
        cls, fit: Working, noise: Working, origin: Array, axes: Array, variance: Array
    ) -> "LoneRows | None":
        """Any lone rows of a mean θ = origin + w @ axes that has only dense coefficients."""
        predictor = fit.predictor
        if fit.hyper.serial or fit.grouped or predictor.rectifiers or predictor.penalty.pairs:
            return None
        # h(R − 1), were a row's log σ two standard deviations below its mode.
        leverage = np.minimum(fit.leverage(None), 1)
        sway = leverage * np.expm1(4 * np.sqrt(noise.solution.variance(noise.predictor.matrix)))
        rows = np.argsort(-sway)[:_MOST_ROWS]
        if not len(rows := rows[sway[rows] > 1]):
            return None
        matrix = predictor.matrix[rows]
        columns = matrix @ axes.T
        centres = matrix @ (fit.theta - origin)
        residuals = matrix @ fit.theta - fit.response[rows]
        return cls(rows, columns, centres, residuals, leverage[rows], columns**2 * variance)

    def forward(self, w: Array, variance: Array, log_gains: Array) -> tuple[Array, Array, Callable]:
        """The moved coordinates, the log Jacobian, and the function that passes back."""
        spread = variance @ self.columns.T**2
        # The odds h/(1 − h) follow the variance of the row's fit, which falls with a smooth's τ.
        odds = self.leverage * spread / self.parts.sum(axis=1)
        leverage = odds / (1 - self.leverage + odds)
        gains = np.exp(log_gains)
        rho = (1 + leverage * (gains - 1)) ** -0.5
        departures, moves = np.empty((2, *rho.shape))
        for row, columns in enumerate(self.columns):
            departures[:, row] = w @ columns - self.centres[row]
            moves[:, row] = (rho[:, row] - 1) * departures[:, row]
            moves[:, row] += (rho[:, row] ** 2 - 1) * self.residuals[row]
            w = w + variance * columns * (moves[:, [row]] / spread[:, [row]])

        def backward(gradient: Array) -> tuple[Array, Array]:
            """The gradients along each log R and log variance. That along w changes in place."""
            along_moves, along_log_variance = np.empty(rho.shape), np.zeros(gradient.shape)
            for row in reversed(range(len(self.rows))):
                pushes = gradient * variance * self.columns[row] / spread[:, [row]]
                along_log_variance += pushes * moves[:, [row]]
                along_moves[:, row] = pushes.sum(axis=1)
                gradient += np.outer((rho[:, row] - 1) * along_moves[:, row], self.columns[row])
            along_log_rho = 1 + along_moves * rho * (departures + 2 * rho * self.residuals)
            along_total = -along_log_rho * rho * rho / 2
            along_log_spread = along_total * (gains - 1) * leverage * (1 - leverage)
            along_log_spread -= along_moves * moves
            along_log_variance += variance * ((along_log_spread / spread) @ self.columns**2)
            return along_total * leverage * gains, along_log_variance

        return w, np.log(rho).sum(axis=1), backward

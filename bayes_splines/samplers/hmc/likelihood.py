"""The log likelihood and its gradient for many chains at once: matrix products and a family.

Values come by name, with a row for each chain. Each of the family's parameters has its dense
coefficients, and "mu groups" or "sigma groups" are the effects that have no columns. "states" are
those of a latent ar(), "rho" is logit ρ, and "bend" is what a broken stick adds at each row.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import DTypeLike

from bayes_splines.families.categorical import Categorical
from bayes_splines.families.family import Parameters
from bayes_splines.latent.problem import Problem
from bayes_splines.priors import series as ar
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.samplers.hmc.row_blocks import RowBlock, distinct_rows
from bayes_splines.samplers.hmc.time_terms import TimeLikelihood
from bayes_splines.support.arrays import Array

# So many bytes stay in the cache, with the temporaries that a family makes of them. Smaller blocks
# mean more calls, and threads take turns at Python's lock between calls.
_BLOCK_BYTES = 1_600_000
# In blocks of fewer rows than about this, NumPy's overhead would outweigh the cache.
_FEWEST_ROWS = 64

# From values by name, and whether the log likelihood and its gradient are wanted, to both.
type LogLikelihood = Callable[[Named, bool, bool], tuple[Array, Named]]


class Likelihood:
    """The log likelihood of a problem's rows, as a function of its coefficients and constants."""

    def __init__(self, problem: Problem, chains: int, dtype: DTypeLike = np.float64) -> None:
        """Merge equal rows, and cut the rest into blocks that fit in cache with so many `chains`.

        Rows with serial errors depend on each other, so they stay in order in one block.
        """
        self.problem = problem
        self.dtype = dtype
        predictors = problem.predictors
        self.constants = [name for name, predictor in predictors.items() if predictor.constant]
        self.errors = None
        if problem.series and not problem.series.latent:
            self.errors = _SerialErrors(problem.series, len(problem.y), dtype)
            rows = np.arange(len(problem.y))
            repeats = np.ones(len(rows))
            block_count = 1
        else:
            rows, repeats = distinct_rows(problem)
            total_bytes = len(rows) * chains * np.dtype(dtype).itemsize
            block_count = min(math.ceil(total_bytes / _BLOCK_BYTES), len(rows) // _FEWEST_ROWS + 1)
        pieces = np.array_split(np.arange(len(rows)), block_count) if block_count else []
        self.blocks = [RowBlock(problem, rows[piece], repeats[piece], dtype) for piece in pieces]
        self.time_terms = None
        if problem.mean.follow_up is not None:
            events = problem.uncensored
            self.time_terms = TimeLikelihood(problem.mean.follow_up, events, rows, dtype)

    def __call__(self, values: Named, value: bool, gradient: bool) -> tuple[Array, Named]:
        """Sum the log likelihood over the blocks of rows, and find its gradient along `values`.

        `values` holds the model's coefficients and constants by name, with a row for each HMC
        chain. Returns each chain's total, which is complete only if `value` is true, and the
        gradients by name, which are computed only if `gradient` is.
        """
        cast = {name: array.astype(self.dtype, copy=False) for name, array in values.items()}
        total = np.zeros(len(values["mu"]))
        gradients = {}
        if gradient:
            gradients = {name: np.zeros_like(array) for name, array in values.items()}
        if self.time_terms is not None:
            # A hazard model's likelihood also has an integral over each row's time at risk.
            return self._over_time(self.time_terms, values, cast, gradients), gradients
        for block in self.blocks:
            linear = self._linear_predictors(block, cast)
            if self.errors is None:
                block_total, scores = self._of_independent_rows(block, linear, value, gradient)
            else:
                block_total, scores = self.errors(block, linear, values["rho"], value)
                if gradient:
                    gradients["rho"] = scores.pop("rho")
            total += block_total
            if gradient:
                self._backward_predictors(block, scores, gradients)
        # Gaussian data may have been compressed to a few rows. The rest still inform σ.
        self._add_left_out(values, total, gradients)
        return total, gradients

    def _over_time(
        self, time_terms: TimeLikelihood, values: Named, cast: Named, gradients: Named
    ) -> Array:
        """Sum a hazard model's log likelihood, and add its gradient to any `gradients`.

        A row with d events and the exposure s adds dη − exp(η) s. So its score along η is
        d − exp(η) s, and along s it is −exp(η). `cast` holds the `values` in the rows' precision.
        """
        exposure = time_terms.forward(values["mu"])
        total = exposure.of_events
        sizes_gradient = np.empty_like(exposure.sizes)
        start = 0
        for block in self.blocks:
            rows = slice(start, start + len(block.y))
            start = rows.stop
            eta = self._linear_predictors(block, cast)["mu"]
            events = block.repeats * (block.censoring == 0)
            risk = np.exp(eta)
            if block.merged:
                risk *= block.repeats
            expected = risk * exposure.sizes[:, rows]
            total = total + (events * eta - expected).sum(axis=1)
            if gradients:
                np.negative(risk, out=sizes_gradient[:, rows])
                self._backward_predictors(block, {"mu": events - expected}, gradients)
        if gradients:
            gradients["mu"][:, time_terms.follow_up.columns] += exposure.backward(sizes_gradient)
        return total

    def _linear_predictors(self, block: RowBlock, values: Named) -> Named:
        """Compute each parameter's linear predictor η at a block of rows, with any offset.

        Each is (chain, row), or (chain, 1) for a parameter that is constant.
        """
        linear = {name: values[name] for name in self.constants}
        for part in block.parts:
            if part.parameter in linear:
                linear[part.parameter] += part.at_rows(values)
            else:
                linear[part.parameter] = part.at_rows(values)
        if block.offset.ndim:
            linear["mu"] += block.offset
        return linear

    def _backward_predictors(self, block: RowBlock, scores: Named, gradients: Named) -> None:
        """Add one block's share to the coefficients' `gradients`, from the `scores` along each η.

        Forward, η = Σ coefficients @ Xᵀ over the parts, or one constant for every row.
        """
        for name in self.constants:
            gradients[name] += scores[name].sum(axis=1, keepdims=True)
        for part in block.parts:
            gradients[part.name][:, part.columns] += part.gradient(scores[part.parameter])

    def _of_independent_rows(
        self, block: RowBlock, linear: Named, with_value: bool, with_gradient: bool
    ) -> tuple[Array | float, Named]:
        """Evaluate the family's log density, summed over a block's rows, and each row's scores.

        A score is the derivative along one parameter's `linear` predictor. A merged row counts as
        many times as it occurs in the data.
        """
        family = self.problem.family
        at = Parameters(family, linear, block.size, block.weight, block.censoring)
        total: Array | float = 0.0
        if with_value:
            densities = family.log_density(block.y, at)
            if block.merged:
                densities = densities * block.repeats
            # A pairwise sum keeps the digits that a dot product in float32 would lose.
            total = densities.sum(axis=1)
        scores = family.scores(block.y, at) if with_gradient else {}
        if block.merged:
            scores = {name: score * block.repeats for name, score in scores.items()}
        return total, scores

    def _add_left_out(self, values: Named, total: Array, gradients: Named) -> None:
        """Add the likelihood of the Gaussian residuals that the QR reduction left out, in place.

        Gaussian data are compressed to a few rows for speed, and the rest inform σ alone. For m
        such rows with the sum of squares S it is −m log σ − S/2σ², and its derivative along log σ
        is S/σ² − m.
        """
        problem = self.problem
        if not problem.family.scale:
            return
        # With AR(1) errors m is zero here, since their likelihood has −log σ for every data row.
        rows = problem.extra_rows if problem.reduced else 0
        log_sigma = values["sigma"][:, 0]
        squares = problem.extra_rss * np.exp(-2 * log_sigma)
        total -= rows * log_sigma + squares / 2
        if gradients:
            gradients["sigma"][:, 0] += squares - rows


def of_contrasts(problem: Problem, of_levels: LogLikelihood) -> LogLikelihood:
    """Turn a categorical likelihood in the levels' coefficients into one in their contrasts'.

    Level k has the coefficients Σⱼ Gⱼₖ θⱼ. So the gradient along θⱼ is Σₖ Gⱼₖ × that along level k.
    """
    family = problem.family
    assert isinstance(family, Categorical)

    def likelihood(values: Named, value: bool, gradient: bool) -> tuple[Array, Named]:
        total, by_level = of_levels(family.by_level(values["mu"]), value, gradient)
        if not gradient:
            return total, {}
        by_contrast = family.contrasts @ np.stack(list(by_level.values()), axis=1)
        return total, {"mu": by_contrast.reshape(values["mu"].shape)}

    return likelihood


class _SerialErrors:
    """The likelihood of Gaussian rows with AR(1) errors, each given the row before it."""

    def __init__(self, series: ar.Series, rows: int, dtype: DTypeLike) -> None:
        """Index the series' distinct time gaps, and the row that follows each of the `rows`.

        The AR(1) correlation ρ^gap is then computed once for each gap, and its gradient can be
        passed from each row to the one before. A long series may be compressed by QR to pairs of
        rows: `len(series)` current ones, and then their predecessors. `series.counts` is how many
        data rows each current row stands for.
        """
        self.series = series
        self.dtype = dtype
        self.gaps, self.gap_of_row = series.distinct_gaps
        self.gap_counts = np.bincount(self.gap_of_row, series.counts)
        self.row_counts = np.pad(series.counts, (0, rows - len(series))).astype(dtype)
        # A row that no other follows is given row 0. Without compression that row starts a
        # series, so its correlation with the row before is zero and it passes no gradient back.
        self.following = np.zeros(rows, int)
        self.following[series.previous] = np.arange(len(series))

    def __call__(
        self, block: RowBlock, linear: Named, logit: Array, with_value: bool
    ) -> tuple[Array | float, Named]:
        """Evaluate the log likelihood of AR(1) errors, and its gradient along μ, log σ and logit ρ.

        With each row's weight w, and φ = ρ^gap for the time since the row before it,

            e = √w (y − μ)/σ        d = e − φ × previous e
            log likelihood = Σ −½ d²/(1 − φ²) − ½ log(1 − φ²) − log σ

        The gradients along μ and log σ are (chain, row), and that along `logit` is (chain, 1).
        """
        modelled = slice(len(self.series))
        phi, innovation_variance = ar.carried(logit, self.gaps)
        phi_derivative = phi * self.gaps * scipy.special.expit(-logit)
        row_phi = self._at_rows(phi)
        scale = np.sqrt(block.weight) * np.exp(-linear["sigma"])
        errors = (block.y - linear["mu"]) * scale
        previous = errors.take(self.series.previous, axis=1)
        innovations = errors[:, modelled] - row_phi * previous
        weighted = innovations / self._at_rows(innovation_variance)
        total: Array | float = 0.0
        if with_value:
            # Pairwise sums keep the digits that dot products in float32 would lose.
            # The counts are of the data rows that each row, or each distinct gap, stands for.
            log_sigmas = (linear["sigma"] * self.row_counts).sum(axis=1)
            squares = (weighted * innovations).sum(axis=1)
            total = -(squares + np.log(innovation_variance) @ self.gap_counts) / 2 - log_sigmas

        # Each error e appears in its own innovation, and in that of the row which follows it.
        previous_gradient = row_phi * weighted
        errors_gradient = previous_gradient.take(self.following, axis=1)
        if errors.shape != weighted.shape:
            # A long series was compressed by QR to the `modelled` rows and, below them, a separate
            # predecessor for each. So no row follows a modelled one.
            errors_gradient[:, modelled] = 0
        errors_gradient[:, modelled] -= weighted

        phi_gradient = weighted * (previous - previous_gradient)
        via_squares = np.vecdot(phi_gradient, self._at_rows(phi_derivative))
        via_determinant = phi * phi_derivative / innovation_variance @ self.gap_counts
        return total, {
            "mu": -errors_gradient * scale,
            "sigma": -errors_gradient * errors - self.row_counts,
            "rho": (via_squares + via_determinant)[:, None],
        }

    def _at_rows(self, by_gap: Array) -> Array:
        """Expand values for each distinct time gap, (chain, gap), to (chain, row)."""
        return by_gap.astype(self.dtype).take(self.gap_of_row, axis=1)

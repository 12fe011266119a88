"""What a user can ask of every fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from bayes_splines.errors import InputError, require_fraction, warn
from bayes_splines.inputs.schema import Data
from bayes_splines.inputs.table import Table
from bayes_splines.results.core.base import BAND_COLUMNS, FitCore
from bayes_splines.support.arrays import Array
from bayes_splines.support.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes


CENTILES = 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97
# Beyond this z-score, a normal probability cannot be told from 1 in double precision.
_LARGEST_Z = 8


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    """A fitted smoother of any kind."""

    _core: FitCore

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._core.training.formula

    @property
    def data(self) -> pd.DataFrame:
        """The training rows that were used, in the columns that were used."""
        return self._core.training.schema.decode(self._core.training.table)

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the mean, intercept included: tr S."""
        return self._core.edf

    @abstractmethod
    def summary(self) -> Report:
        """The parameters, as a table."""

    def predict(
        self, new: Data | None = None, prob: float = 0.95, *, predictive: bool = True
    ) -> pd.DataFrame:
        """The curve and a new observation, with central intervals, on the response's scale.

        Parameters
        ----------
        new
            Rows to predict, matched by column name. By default the training rows. If they state
            no exposure or trials these are 1, and if no weight, the mean training weight.
        prob
            The probability of each interval.
        predictive
            Whether to give the columns of a new observation, which take most of the time.

        Returns
        -------
        DataFrame
            On the index of `new`: `mean`, `lower` and `upper` for the curve, `pred_lower` and
            `pred_upper` for a new observation, `extrapolated`, and the new observation's mean
            `pred_mean`. That differs from `mean` only under ar(), where the three predictive
            columns use the training rows on either side. Incomplete rows are NaN.
            With `log(y) ~ ...` all are in the units of y, and both means are y's median.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> fit.predict({"times": [20]}).round()
            mean  lower  upper  pred_lower  pred_upper  extrapolated  pred_mean
        0 -112.0 -125.0 -100.0      -159.0       -66.0         False     -112.0
        """
        require_fraction("prob", prob)
        core = self._core
        table, complete, beyond = core.read(new, response=False)
        table = core.training.informing(table)
        predictive = predictive and core.has_predictive_band
        columns = BAND_COLUMNS if predictive else BAND_COLUMNS[:3]
        if complete.all():
            values = core.bands(table, prob, predictive)
        else:
            values = np.full((len(table), len(columns)), np.nan)
            values[complete] = core.bands(table.take(complete), prob, predictive)
        result = pd.DataFrame(values, table.index, columns, copy=False)
        place = columns.index("pred_mean") if predictive else len(columns)
        result.insert(place, "extrapolated", beyond)
        return result

    def log_density(self, new: Data) -> pd.Series:
        """The log predictive density of each held-out row, or for counts its log probability."""
        core = self._core
        table, complete, _ = core.read(new, response=True)
        density = np.full(len(table), np.nan)
        rows = table.take(complete)
        link = core.training.schema.link
        # Under a square root, a zero has the probability of all that would be negative.
        needs_cdf = bool((link.slope(link.inverse(rows.y)) == 0).any())
        scores = core.score(rows, whole=needs_cdf)
        density[complete] = scores.untransformed(link, rows).log_density
        return pd.Series(density, table.index, name="log_density")

    def quantiles(
        self, new: Data | None = None, q: Sequence[float] = CENTILES, prob: float | None = None
    ) -> pd.DataFrame:
        """Centiles of a new observation at each row, with a column for each q. They never cross.

        With `prob`, each q has the columns `centile`, and `lower` and `upper` for the interval that
        holds the true centile.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> fit.quantiles({"times": [20]}, q=[0.025, 0.975]).round()
           0.025  0.975
        0 -159.0  -66.0
        """
        core = self._core
        levels = checked_levels(q)
        table, complete = core.read_predictors(new)
        rows = core.training.informing(table.take(complete))
        centiles = core.centiles(rows, levels, prob)
        return self._by_row(table, complete, centiles, pd.Index(levels), "centile")

    def zscores(self, new: Data | None = None) -> pd.Series:
        """Where each observation lies in its predictive distribution, as a standard normal score.

        A count takes the middle of its step, and a censored row has none. Scores stop at ±8.
        """
        core = self._core
        core.require_order("z-scores")
        schema = core.training.schema
        states_censoring = new is not None and schema.states(new, schema.censored)
        table, complete, _ = core.read(new, response=True, censoring=states_censoring)
        if table.censoring is not None:
            complete &= table.uncensored
        scores = core.score(table.take(complete))
        # z = Φ⁻¹(p), where p = (P(Y < y) + P(Y ≤ y)) / 2 is the mid-probability.
        mid_probability = np.clip((scores.below + scores.up_to) / 2, 0, 1)
        z = np.full(len(table), np.nan)
        z[complete] = np.clip(scipy.special.ndtri(mid_probability), -_LARGEST_Z, _LARGEST_Z)
        return pd.Series(z, table.index, name="zscore")

    def loo(self) -> Any:
        """Leave-one-out log predictive densities, as an `az.ELPDDataLOO`.

        Its `method` says how they were found. There is a warning if a refit's sampler failed.
        """
        from bayes_splines.loo.elpd import as_elpd

        core = self._core
        table = core.training.table
        validation = core.validation.untransformed(core.training.schema.link, table)
        if validation.faults:
            warn(validation.faults)
        return as_elpd(validation, table.index, core.draw_count)

    def residuals(self) -> pd.Series:
        """The response less the fitted mean, for each training row, after any transform.

        A hazard model's are martingale residuals: the row's events less its cumulative hazard.
        """
        return pd.Series(self._core.residuals(), self._core.training.table.index, name="residual")

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The data, the curve and both bands. The options are those of `plots.bands`.

        For a hazard model it is the standardized survival, with the options of `plots.survival`.
        """
        from bayes_splines import plots

        if self._core.family.time_to_event:
            return plots.survival(self, ax, **options)  # type: ignore[arg-type]
        return plots.bands(self, ax, **options)

    def plot_forecast(self, new: Data, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The series, and its forecast at `new` rows. The options are those of `plots.forecast`."""
        from bayes_splines import plots

        return plots.forecast(self, new, ax, **options)

    def plot_centiles(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """A centile chart. The options are those of `plots.centiles`."""
        from bayes_splines import plots

        return plots.centiles(self, ax, **options)

    def save(self, path: str | PathLike[str], *, rows: bool = True, labels: bool = False) -> None:
        """Write one netCDF file, for `load` to read.

        Parameters
        ----------
        rows
            Whether the file holds the training columns that the model uses. Without them the
            loaded fit predicts and draws curves, but has no LOO, residuals or checks of them.
        labels
            Whether it holds row labels that are text, which may name people. Without them the
            rows are numbered from 0. Labels that are numbers or times stay with their rows.
        """
        from bayes_splines import storage

        storage.save(self, path, rows=rows, labels=labels)

    def __repr__(self) -> str:
        return repr(self._overview())

    def _repr_html_(self) -> str:
        return self._overview()._repr_html_()

    @staticmethod
    def _by_row(
        table: Table, complete: Array, estimates: Array, names: pd.Index, estimate_name: str
    ) -> pd.DataFrame:
        """Lay out estimates at the complete rows as a frame of all rows, with NaN at the others.

        `estimates` has shape (complete rows, names, 1), or (complete rows, names, 3) with
        intervals. Each name then has three columns: `estimate_name`, "lower" and "upper".
        """
        values = np.full((len(table), *estimates.shape[1:]), np.nan)
        values[complete] = estimates
        has_intervals = estimates.shape[2] > 1
        if has_intervals:
            names = pd.MultiIndex.from_product([names, [estimate_name, "lower", "upper"]])
        return pd.DataFrame(values.reshape(len(table), len(names)), table.index, names)

    def _overview(self) -> Report:
        """The table that printing the fit shows."""
        return self.summary()


def checked_levels(q: Any) -> Array:
    """Turn one probability or a list of them into an array, and refuse any outside (0, 1)."""
    levels = list(q) if np.ndim(q) == 1 else [q]
    for level in levels:
        require_fraction("Each q", level)
    if not levels:
        raise InputError("q is empty. Give at least one, as in q=[0.5].")
    return np.array(levels, dtype=float)

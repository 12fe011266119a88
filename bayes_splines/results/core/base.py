"""What every fit computes at encoded rows, from the few things that each kind must supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bayes_splines.bases.axes import LogAxis
from bayes_splines.errors import InputError, require_fraction, warn
from bayes_splines.families import GAUSSIAN
from bayes_splines.families.family import Family
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.schema import Data
from bayes_splines.inputs.table import Table
from bayes_splines.loo.scores import Scores, Validation
from bayes_splines.model.training import Training
from bayes_splines.posterior import condensation
from bayes_splines.posterior.bands import tabulated, tails
from bayes_splines.posterior.grids import grid
from bayes_splines.posterior.mixtures import LARGEST_QUANTILE, Mixture
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.links import IDENTITY, LOG
from bayes_splines.support.progress import reporting
from bayes_splines.support.threads import in_parallel, single_threaded

BAND_COLUMNS = ["mean", "lower", "upper", "pred_lower", "pred_upper", "pred_mean"]
# More rows than this take shortcuts, whose errors are far below the Monte Carlo error of the draws.
MANY_ROWS = 400
# A centile's interval needs that centile in every draw, so its chunks are this many times smaller.
_CENTILE_INTERVAL_COST = 16

# What a row's score is the log of, as `FitCore.measure` reports it.
DENSITY = 0
PROBABILITY = 1
LEFT_TAIL = 2
RIGHT_TAIL = 3


@dataclass(frozen=True, eq=False, repr=False)
class FitCore(ABC):
    """The internal half of a fit, which works on encoded rows.

    A public `Fit` holds one as `_core`. Plots, storage, comparisons and tests use it from there.
    """

    training: Training

    band_name: ClassVar[str] = "confidence"
    has_predictive_band: ClassVar[bool] = True

    @property
    def family(self) -> Family:
        return GAUSSIAN

    @property
    @abstractmethod
    def edf(self) -> float:
        """The effective degrees of freedom of the mean, intercept included: tr S."""

    @contextmanager
    def working(self) -> Iterator[None]:
        """A context for long work, with one thread for linear algebra and any progress reports."""
        with single_threaded(), reporting(self._reports_progress):
            yield

    @property
    def _reports_progress(self) -> bool:
        return True

    @property
    def chose_knots(self) -> bool:
        """Whether the knots were picked from candidates by how well they fit."""
        return False

    def with_choices_held(self, validation: Validation) -> Validation:
        """Add a note to cross-validation scores if the model's form was chosen from all rows."""
        return validation

    @abstractmethod
    def refit(self, table: Table) -> Self:
        """Fit this model afresh to other rows, keeping its knots."""

    @cached_property
    def validation(self) -> Validation:
        """The leave-one-out scores."""
        with self.working():
            validation = self.with_choices_held(self._leave_one_out())
        unscored = ~np.isfinite(validation.scores.log_density)
        if unscored.any():
            label = self.training.table.index[unscored.argmax()]
            raise InputError(
                f"Row {label} has no finite log density when it is left out, so LOO cannot be "
                "computed. Check that row, or choose another model."
            )
        return validation

    def score(self, table: Table, whole: bool = True) -> Scores:
        """The scores of complete held-out rows. Unless `whole`, only the density is wanted."""

        def of_chunk(part: Table) -> Array:
            return np.transpose(self._score(part, len(table) > MANY_ROWS, whole).columns())

        by_row = self._in_chunks(of_chunk, table.knowing("neighbours"), "Scoring", (4,))
        return Scores(*by_row.T)

    def fitted(self, table: Table) -> Array:
        """The mean at complete rows."""
        many = len(table) > MANY_ROWS
        return self._in_chunks(lambda part: self._fitted(part, many), table, "Fitting")

    def residuals(self) -> Array:
        """Each training row's response less its fitted mean, after any transform."""
        self.require_order("residuals")
        table = self.training.table
        return table.y - self.fitted(table.knowing("level"))

    def moments(self, table: Table, rough: bool = False) -> Array:
        """A new observation's mean and sd at complete rows. `rough` ones will do for a plot."""

        def of_chunk(part: Table) -> Array:
            """The predictive mean and sd, with shape (rows, 2)."""
            if rough:
                predictive = self._rough_predictive(part, len(table))
            else:
                predictive = self._predictive(part)
            return np.column_stack([predictive.mean, predictive.sd])

        return self._in_chunks(of_chunk, table, "Fitting", (2,)).T

    @property
    def explaining(self) -> list[Column]:
        """The predictors that explain the response, without any that only order the noise."""
        return self.training.schema.given

    def log_axis(self, x: Column) -> LogAxis | None:
        """The log scale on which the fit smooths x, or None if it uses x as it is."""
        return None

    def grid(self, x: Column, count: int) -> Array:
        """At least `count` points over the data, which resolve all that the fit can do along x."""
        return grid(self.training.percentiles[x.key], count, *self._resolution(x))

    def bands(self, table: Table, prob: float, predictive: bool = True) -> Array:
        """The `BAND_COLUMNS` at complete rows, or the first three of them, in the units of y."""
        self.require_order("mean or band")
        edges = self._smooth_between(table)
        many = edges is None and len(table) > MANY_ROWS

        def of_chunk(part: Table) -> Array:
            """The band columns at one chunk of rows, before any transform of y is undone."""
            # Neighbours inform a new observation, and not the curve.
            informed = part.given == "neighbours"
            curve = self._band(part.knowing("last") if informed else part, prob, many)
            if not predictive:
                return curve
            ends = self._quantiles(part, np.array(tails(prob)), many)
            centre = self._fitted(part, many) if self._has_series else curve[:, 0]
            return np.column_stack([curve, ends, centre])

        def compute(rows: Table) -> Array:
            return self._in_chunks(of_chunk, rows, "Predicting", (6 if predictive else 3,))

        if edges is None:
            return self._in_units_of_y(compute(table))
        # With one predictor and many rows, interpolate between bands at a few values of it.
        ((key, x),) = table.values.items()

        def bands_at(points: Array) -> Array:
            return compute(Table.of({key: points}, len(points)))

        interpolate = tabulated(bands_at, edges)
        return self._in_units_of_y(interpolate(x))

    def centiles(self, table: Table, q: Array, prob: float | None) -> Array:
        """A new observation's q-quantiles at complete rows, in the units of y.

        The shape is (rows, q, 1), or with `prob` (rows, q, 3): the centile and its interval.
        """
        self.require_order("centiles")
        if prob is not None:
            require_fraction("prob", prob)

        def of_chunk(part: Table) -> Array:
            centiles = self._quantiles(part, q, len(table) > MANY_ROWS)[..., None]
            if prob is None:
                return centiles
            return np.concatenate([centiles, self._centile_bands(part, q, prob)], axis=2)

        task = "Finding centiles"
        if prob is None:
            values = self._in_chunks(of_chunk, table, task, (len(q), 1))
        else:
            values = self._in_chunks(of_chunk, table, task, (len(q), 3), _CENTILE_INTERVAL_COST)
        # Each centile is found to a tolerance, which must not let two close ones cross.
        order = np.argsort(q)
        values[:, order] = np.maximum.accumulate(values[:, order], axis=1)
        return self.training.schema.link.inverse(values)

    def require_order(self, wanted: str) -> None:
        """Refuse to give what a response whose levels have no order lacks, such as centiles."""
        if self.family.nominal:
            raise InputError(
                f"A categorical response has no {wanted}, since its levels have no order. See "
                "probabilities() and log_density()."
            )

    def measure(self, table: Table) -> Array:
        """Say what each row is scored by: `DENSITY`, `PROBABILITY`, `LEFT_TAIL` or `RIGHT_TAIL`."""
        link = self.training.schema.link
        has_mass = self.family.has_mass(table.y) | (link.slope(link.inverse(table.y)) == 0)
        kinds = np.where(has_mass, PROBABILITY, DENSITY)
        if table.censoring is None:
            return kinds
        return np.select([table.censoring < 0, table.censoring > 0], [LEFT_TAIL, RIGHT_TAIL], kinds)

    @abstractmethod
    def _centile_bands(self, table: Table, q: Array, prob: float) -> Array:
        """The interval for each true centile, with shape (rows, q, 2)."""

    @property
    def _has_series(self) -> bool:
        """Whether the model has ar()."""
        return False

    @property
    def draw_count(self) -> int:
        return 0

    @property
    def sound(self) -> bool:
        """Whether any sampler did well enough for this fit to score held-out rows."""
        return True

    @property
    @abstractmethod
    def _row_cost(self) -> int:
        """About how many numbers it takes to predict one row."""

    @abstractmethod
    def _band(self, table: Table, prob: float, many: bool) -> Array:
        """By row, the curve's mean and interval. `many` says that these are among many rows."""

    @abstractmethod
    def _predictive(self, table: Table) -> Mixture:
        """The distribution of a new observation."""

    @abstractmethod
    def _leave_one_out(self) -> Validation:
        """Score each training row under the fit to the other rows."""

    @abstractmethod
    def _resolution(self, x: Column) -> tuple[list[Array], float]:
        """How finely a grid along x must be spaced, in the form that `Design.resolution` gives."""

    def _rough_predictive(self, table: Table, rows: int) -> Mixture:
        """A new observation's distribution, approximated more coarsely as `rows` grows."""
        return self._predictive(table)

    def _thin_predictive(self, table: Table) -> Mixture:
        """A new observation's distribution, from few enough draws for quantiles to be quick."""
        return self._predictive(table)

    def _in_units_of_y(self, bands: Array) -> Array:
        """Undo the response's transform on bands, and make values that overflowed infinite."""
        transform = self.training.schema.link
        values = transform.inverse(bands)
        if self.family.link is LOG or transform is not IDENTITY:
            values[values >= 0.99 * LOG.inverse(np.inf)] = np.inf
        if self.family.discrete:
            counts = values[:, 3:5]  # A view of pred_lower and pred_upper.
            counts[counts >= LARGEST_QUANTILE] = np.inf
        return values

    def _fitted(self, table: Table, many: bool) -> Array:
        """The predictive mean at one chunk of rows. `many` allows the shortcuts for many rows."""
        return self._predictive(table).mean

    def _quantiles(self, table: Table, q: Array, many: bool) -> Array:
        """The q-quantiles of a new observation, with shape (rows, q)."""
        exposed = np.flatnonzero(table.sizes)
        if len(exposed) < len(table):
            # With no exposure or no trials, the response is surely zero.
            quantiles = np.zeros((len(table), len(q)))
            if len(exposed):
                quantiles[exposed] = self._quantiles(table.take(exposed), q, many)
            return quantiles

        predictive = self._thin_predictive(table)
        approximate = condensation.quantiles(predictive, q)
        if many:
            return approximate
        # For a few rows, refine the approximation with every component of the mixture.
        refined = [predictive.quantile(p, start) for p, start in zip(q, approximate.T, strict=True)]
        return np.transpose(refined)

    def _score(self, table: Table, many: bool, whole: bool) -> Scores:
        """Score one chunk of held-out rows. Unless `whole`, all but the log density is NaN."""
        predictive = self._predictive(table)
        if not whole:
            return Scores(predictive.log_density(table.y), *np.full((3, len(table)), np.nan))
        condensed = condensation.condensed(predictive) if many else None
        return Scores.of(predictive, table.y, condensed)

    def _smooth_between(self, table: Table) -> Array | None:
        """Values of the only predictor between which the bands can be interpolated.

        None means that the bands are to be computed at every row.
        """
        return None

    def _extrapolated(self, table: Table) -> Array:
        """Mark the rows that lie outside the range of the training data."""
        return self.training.beyond(table)

    def with_copies(self, rows: Array) -> Array:
        """The positions of some training rows, and of any duplicates to leave out with them."""
        return rows

    def _in_chunks(
        self,
        compute: Callable[[Table], Array],
        table: Table,
        task: str,
        shape: tuple[int, ...] = (),
        cost_factor: int = 1,
    ) -> Array:
        """Apply `compute` to chunks of rows in parallel, for an array of shape (rows, *shape).

        `task` names the work in progress reports. A larger `cost_factor` gives smaller chunks.
        """
        values = np.empty((len(table), *shape))

        def fill(rows: slice) -> None:
            values[rows] = compute(table.take(rows))

        with self.working():
            list(in_parallel(fill, row_chunks(len(table), cost_factor * self._row_cost), task))
        return values

    def read(
        self, new: Data | None, response: bool, censoring: bool = True
    ) -> tuple[Table, Array, Array]:
        """Encode new data, or take the training rows if there are none.

        Returns the rows, a mask of the complete ones, and a mask of the extrapolated ones.
        `response` and `censoring` say whether to read those columns too.
        """
        if new is None:
            table = self.training.table
            return table, np.ones(len(table), dtype=bool), np.zeros(len(table), dtype=bool)
        schema = self.training.schema if censoring else replace(self.training.schema, censored=None)
        table, complete = schema.read(new, response=response)
        if response:
            seen = table.take(complete)
            self.family.check(self.training.schema.response, seen.y, seen.sizes, seen.index)
        beyond = self._extrapolated(table)
        if beyond.any():
            warn(
                f"{beyond.sum():,} of {len(table):,} rows lie beyond the training data, where the "
                "fit is extrapolated."
            )
        return table, complete, beyond

    def read_predictors(self, new: Data | None) -> tuple[Table, Array]:
        """Encode rows whose response is to be predicted, with a mask of the complete ones."""
        table, complete, _ = self.read(new, response=False)
        return table, complete

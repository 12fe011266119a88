"""What a user can ask of a Bayesian fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_splines.checks import Check
from bayes_splines.errors import require_fraction
from bayes_splines.families.levels import OfLevels
from bayes_splines.inputs.schema import Data
from bayes_splines.inputs.table import Table
from bayes_splines.latent.laplace import with_every_parameter
from bayes_splines.loo.scores import plain_labels
from bayes_splines.posterior.prior import prior
from bayes_splines.questions.averages import averaged_curve
from bayes_splines.questions.contrasts import Estimates, adjusted_means, contrasts
from bayes_splines.questions.curves import Curve
from bayes_splines.questions.lags import Lags
from bayes_splines.questions.ratios import ratio_curve
from bayes_splines.questions.slices import Slice, curve_through
from bayes_splines.questions.subjects import GroupCurves, group_curves
from bayes_splines.questions.surfaces import Surface, posterior_surface
from bayes_splines.questions.survival import SurvivalCurve, hazard_curve, survival_curve
from bayes_splines.results import segments
from bayes_splines.results.additive import AdditiveFit
from bayes_splines.results.core.bayesian import BayesianCore
from bayes_splines.results.inference_data import whole_tree
from bayes_splines.results.r_squared import r_squared
from bayes_splines.results.summaries import Summary, summarize
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.support.caches import prepare_for_pymc
from bayes_splines.support.links import IDENTITY
from bayes_splines.support.report import Report

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class BayesianFit(AdditiveFit):
    """The posterior of a spline model."""

    _core: BayesianCore

    @property
    def sampler(self) -> str:
        """The sampler that made the draws: "exact", "hmc" or "nuts"."""
        return self._core.sampler

    @property
    def route(self) -> str:
        """The way in which the sampler made the draws, such as "collapsed" or "split hmc"."""
        return self._core.draws.route

    @property
    def edf(self) -> float:
        """The posterior mean of tr S, intercept included. A break counts for two."""
        return self._core.edf

    @property
    def model(self) -> Any:
        """The `pm.Model`, which `print(fit.model.str_repr())` shows and `pm.sample` runs.

        Its `mu` is the mean at each row. Each use of `fit.model` builds a new model, so keep one to
        add to it, as in `with fit.model as mine:`. The fit's own never changes.

        For a Gaussian fit whose rows were not kept, or are past the limit for a matrix, the
        sufficient statistics stand in for them.
        """
        prepare_for_pymc()
        from bayes_splines.pymc.model import build

        core = self._core
        table = core.training.stored
        width = len(core.design.ungrouped_penalty.penalized)
        rows_unusable = table is None or len(table) * width > limits.MATRIX_CELLS
        with core.working():
            if core.reduced and rows_unusable:
                problem = core.regression.problem(core.reduced)
                rows = pd.RangeIndex(len(problem.y))
            else:
                counted = core.regression.counted(core.training.table)
                problem = core.regression.row_by_row(counted)
                rows = counted.index
            return build(problem, with_every_parameter(problem), plain_labels(rows)).model

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws for ArviZ, with every group that it knows. The response is `y`.

        Past ten million rows × draws, the two groups of that size are computed when they are read.
        """
        core = self._core
        with core.working():
            return whole_tree(core.posterior, core.settings.seed)

    def predict(
        self, new: Data | None = None, prob: float = 0.95, *, predictive: bool = True
    ) -> pd.DataFrame:
        """The curve and a new observation, with central intervals. See `Fit.predict`.

        A categorical response has no mean. Its columns are the `likeliest` level, `extrapolated`,
        and the `chance of` each level. `probabilities` gives intervals for those.
        """
        core = self._core
        if not core.family.nominal:
            return super().predict(new, prob, predictive=predictive)
        table, complete, beyond = core.read(new, response=False)
        means = core.chances(table.take(complete), None)
        chances = self._by_row(table, complete, means, pd.Index(core.levels), "mean")
        codes = np.where(complete, chances.fillna(0).to_numpy().argmax(axis=1), -1)
        result = chances.add_prefix("chance of ")
        result.insert(0, "likeliest", pd.Categorical.from_codes(codes, core.levels))
        result.insert(1, "extrapolated", beyond)
        return result

    def summary(self, prob: float = 0.95) -> Summary:
        """A row for each term and each other parameter, then R², the sampler's health and checks.

        As a DataFrame it has a row for every parameter. Its `terms` has each term's size and p,
        its `ratios` any odds or rate ratios, and `attrs["r_squared"]` holds R².
        """
        require_fraction("prob", prob)
        core = self._core
        with core.working():
            explained = None
            has_mean = not (core.family.time_to_event or core.family.nominal)
            if core.training.stored is not None and has_mean:
                explained = r_squared(core.posterior, core.rough_scores, prob)
            report = summarize(core.posterior, self.sampler, prob, core.term_importance, explained)
        report.attrs["notes"] += self.check().lines()
        return report

    def check(self) -> Check:
        """Look for signs that the fit should not be trusted. Each finding names its remedy."""
        return self._core.check

    def methods(self) -> str:
        """A paragraph for a paper: this fit's model, priors, automatic choices and sampler.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> fit.methods().split(". ")[2]
        'The linear predictor comprised an intercept and a smooth function of times'
        """
        from bayes_splines.report import methods_paragraph

        return methods_paragraph(self._core)

    def report(
        self, path: str | PathLike[str], *, title: str | None = None, prob: float = 0.95
    ) -> None:
        """Write one HTML file with the summary, checks, figures, effects and `methods`.

        It needs no script and no network, so it can be mailed or printed. It holds no row labels,
        and no training rows but for the points that its figures draw.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> fit.report(folder / "fit.html", title="Head acceleration after impact")
        """
        from bayes_splines.report import write_report

        write_report(self, Path(path), title, prob)

    def curve(
        self,
        x: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        of: str = "mean",
        scale: str = "response",
        grid: Any = None,
        average: bool = False,
    ) -> Curve:
        """The posterior of the fitted curve along one predictor.

        Parameters
        ----------
        x
            The predictor. By default the first numeric one.
        at
            Values for other predictors. The rest are held at their median or first level, and
            random effects at zero, which gives the population's curve. A group that was not in
            the data gives a new group's.
        of
            "mean", for one trial or unit of exposure. Or one of the family's parameters: "mu",
            which the formula describes, "sigma", "zero", "skew" or "tails". For the categorical
            family, the level whose chance is wanted.
        scale
            "response", or "link" for the predictor itself.
        grid
            The values of x at which `draws` and `band` are given. By default, the data's range.
            It does not limit the search for a peak or a crossing: `Curve.between` does.
        average
            In place of holding the other predictors, average the curve over the training rows' own
            values of them, groups included. This is the adjusted, or standardized, curve.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> round(fit.curve("times").trough().median)
        21
        """
        held = Slice.of(self._core.posterior, at, of, scale)
        axis = self._core.training.axis(x)
        if average:
            return averaged_curve(held, axis, grid)
        return curve_through(held, axis, grid)

    def ratio(
        self,
        x: str | None = None,
        reference: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: str | None = None,
        *,
        of: str = "mean",
        grid: Any = None,
    ) -> Curve:
        """The odds, rate or other ratio along a predictor, against one reference value of it.

        It is an odds ratio under a logit link, a rate ratio for counts, a ratio of medians for
        `log(y)`, and otherwise a ratio of means. The curve's name says which. Its `table` gives
        the ratios at chosen values, and its `plot` has a log axis.

        Parameters
        ----------
        x, at, grid
            As for `curve`.
        reference
            The x at which the ratio is 1. By default the median. It may be a curve's `trough()` or
            `peak()`, or just "trough" or "peak", which is taken at its posterior median.
        kind
            "risk" gives a binomial fit's risk ratio, from risks that are averaged over the rows.
        of
            For the categorical family, the level whose chances are compared.

        Examples
        --------
        >>> fit = bs.fit("log(volume) ~ s(year)", bs.datasets.nile(), seed=1)
        >>> fit.ratio("year", reference=1900).name
        'ratio of medians for volume, against year = 1900'
        """
        return ratio_curve(self._core.posterior, x, reference, at, kind, of, grid)

    def means(
        self,
        g: str,
        by: str | Sequence[str] | None = None,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
    ) -> Estimates:
        """The adjusted mean of each level of g: what the rows would average if all had that level.

        Each row keeps its own values of the other predictors, and its own group. The mean is for
        one trial or unit of exposure. For a transformed response, the rows' medians are averaged.
        A categorical response has the chance of each of its own levels.

        Parameters
        ----------
        g
            A factor, or a number.
        by
            One or more predictors that divide the rows. Each subgroup is averaged by itself.
        values
            The levels or values of g. By default all levels, or a number's quartiles.
        at
            Values to give to other predictors in every row. A list gives means at each value.
        """
        with self._core.working():
            return adjusted_means(self._core.posterior, g, by, values, at, prob)

    def contrast(
        self,
        x: str,
        values: Any = None,
        by: str | Sequence[str] | None = None,
        scale: str | None = None,
        pairs: bool = False,
        *,
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
    ) -> Estimates:
        """Compare the adjusted `means` of a factor's levels, or of some values of a number.

        Parameters
        ----------
        x
            A factor, or a number.
        values
            Those to compare, the reference first. By default all levels, or a number's lower and
            upper quartiles.
        by, at
            As for `means`.
        scale
            "difference", "ratio", or "odds" for the ratio of the means' odds. By default a
            difference, but a hazard model has only the hazard ratio.
        pairs
            Compare every pair, and not only each with the reference.

        Examples
        --------
        >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
        >>> fit.contrast("times", [20, 30])["p_positive"].to_dict()
        {'30 - 20': 1.0}
        """
        with self._core.working():
            return contrasts(self._core.posterior, x, values, by, scale, pairs, at, prob)

    def survival(
        self, at: Mapping[str, Any] | None = None, average: bool = False, grid: Any = None
    ) -> SurvivalCurve:
        """For the hazard family: the probability of not yet having had the event, along time.

        Parameters
        ----------
        at
            Values for the predictors. The rest are held as for `curve`.
        average
            In place of holding the rest, average the survival over the training rows' own values
            of them. This is the standardized, or adjusted, survival curve.
        grid
            The times at which `draws` and `band` are given. By default, the whole follow-up.

        Examples
        --------
        >>> data = {"months": [2, 3, 3, 5, 8, 9, 12, 15], "died": [1, 1, 0, 1, 1, 0, 1, 0]}
        >>> fit = bs.fit("months ~ 1", data, family="hazard", event="died", seed=1)
        >>> round(fit.survival(grid=[6]).band()["mean"].item(), 1)
        0.6
        """
        return survival_curve(Slice.of(self._core.posterior, at, "mu", "response"), average, grid)

    def hazard(
        self, at: Mapping[str, Any] | None = None, average: bool = False, grid: Any = None
    ) -> Curve:
        """For the hazard family: the rate of events among those still at risk, along time.

        The arguments are those of `survival`. Divide two of these for a hazard ratio over time.
        """
        return hazard_curve(Slice.of(self._core.posterior, at, "mu", "response"), average, grid)

    def lags(self, x: str | None = None, reference: Any = None) -> Lags:
        """The effect of an exposure in `lag()`: summed over the lags, at each, and on the total.

        By default x is the exposure of the formula's first lag(). Effects are against the
        `reference` exposure, which by default is that of least risk, or zero for a straight effect.

        Examples
        --------
        >>> import numpy as np
        >>> heat = np.random.default_rng(1).normal(size=300)
        >>> y = 2 * np.roll(heat, 1) + np.roll(heat, 2) + np.random.default_rng(2).normal(size=300)
        >>> data = {"day": range(300), "heat": heat, "y": y}
        >>> lags = bs.fit("y ~ lag(heat, 4, time=day, linear=True)", data, seed=1).lags("heat")
        >>> lags.profile(1, reference=0).table([1, 2])["estimate"].round().tolist()
        [2.0, 1.0]
        """
        return Lags.of(self._core.posterior, x, reference)

    def group_curves(
        self,
        x: str | None = None,
        group: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        of: str = "mean",
        scale: str = "response",
    ) -> GroupCurves:
        """The curve of each subject or other group, with the population's and a new group's.

        By default the groups are those with a random curve or slope. The rest is as for `curve`.
        """
        return group_curves(self._core, x, group, Slice.of(self._core.posterior, at, of, scale))

    def surface(
        self,
        x: str | None = None,
        z: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        of: str = "mean",
        scale: str = "response",
        grid: Any = 60,
    ) -> Surface:
        """The posterior of the fitted surface over two predictors.

        By default they are those of the first term that has two. `grid` is the number of points
        along each, or the values of x and those of z. The rest is as for `curve`.
        """
        return posterior_surface(self._core.posterior, (x, z), at, of, scale, grid)

    def prior_curve(self, x: str | None = None, **options: Any) -> Curve:
        """Like `curve`, with each smooth's τ and coefficients drawn from their priors.

        Whatever has a flat prior keeps its posterior draws: the straight line, and by default σ.
        """
        core = self._core
        draws = prior(core.posterior, core.settings.seed).draws
        return BayesianFit(replace(core, draws=draws)).curve(x, **options)

    def expected(self, new: Data | None = None) -> "xr.DataArray":
        """Draws of the mean at training or new rows, with dimensions (chain, draw, obs).

        `predict` summarizes these as `mean`, `lower` and `upper`. So they count each row's trials
        or exposure, and for a transformed response they are its median.

        A categorical response has the chance of each level, along a further dimension `level`.
        """
        core = self._core
        if core.family.nominal:
            return self._chances_by_draw(new)
        table, complete, _ = core.read(new, response=False)
        limits.check_draw_cells(core.draws.count, len(table))
        transform = core.training.schema.link
        at = core.posterior.parameters(table.take(complete).knowing("last"), expected=True)
        means = np.full((len(table), core.draws.count), np.nan)
        if transform is IDENTITY:
            means[complete] = core.family.mean(at)
        else:
            means[complete] = transform.inverse(at["mu"])
        return self._by_draw(means, table)

    def posterior_predictive(
        self, new: Data | None = None, seed: int | None = None
    ) -> "xr.DataArray":
        """One simulated observation for each draw and row, with dimensions (chain, draw, obs).

        Under ar(), `new` rows know the training rows on either side, as in `predict`. Without
        `new`, the training rows are simulated with a fresh series, to check the model against.
        A level is its own number if all are numbers, and otherwise its position from 1.
        """
        core = self._core
        table, complete = core.read_predictors(new)
        limits.check_draw_cells(core.draws.count, len(table))
        rng = np.random.default_rng(core.settings.seed if seed is None else seed)
        simulated = np.full((len(table), core.draws.count), np.nan)
        rows = table if new is None else core.training.informing(table)
        simulated[complete] = core.posterior.simulated(rows.take(complete), rng)
        return self._by_draw(core.training.schema.link.inverse(simulated), table)

    def probabilities(self, new: Data | None = None, prob: float | None = None) -> pd.DataFrame:
        """For an ordinal or categorical fit: each row's chance of each level, a column each.

        With `prob`, each level has the columns `mean`, `lower` and `upper`.
        """
        core = self._core
        levels = pd.Index(core.levels)
        table, complete, _ = core.read(new, response=False)
        rows = core.training.informing(table.take(complete))
        return self._by_row(table, complete, core.chances(rows, prob), levels, "mean")

    def changepoints(self, prob: float = 0.95) -> Report:
        """The `median`, `lower` and `upper` of each break's position, in order.

        `slope_before` and `slope_after` are median slopes on the link scale. See also `slopes`.
        """
        require_fraction("prob", prob)
        return segments.changepoints(self._core.posterior, prob)

    def slopes(self, prob: float = 0.95) -> pd.DataFrame:
        """Each segment's slope (`median`, `lower`, `upper`), for `breaks` or `piecewise`."""
        require_fraction("prob", prob)
        return segments.slopes(self._core.posterior, prob)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out `idata`, which is bulky, and is built again on request."""
        return {"_core": self._core}

    def _overview(self) -> Report:
        """The summary without R², the terms' sizes and checks, which are slow to print."""
        return summarize(self._core.posterior, self.sampler, 0.95, {})

    def _chances_by_draw(self, new: Data | None) -> "xr.DataArray":
        """Draws of a categorical response's chances, with dimensions (chain, draw, obs, level)."""
        import xarray as xr

        core = self._core
        assert isinstance(core.family, OfLevels)
        table, complete = core.read_predictors(new)
        limits.check_draw_cells(core.draws.count, len(table) * len(core.levels))
        at = core.posterior.parameters(table.take(complete), expected=True)
        chances = np.full((len(core.levels), len(table), core.draws.count), np.nan)
        chances[:, complete] = core.family.probabilities(at)
        by_level = [self._by_draw(draws, table) for draws in chances]
        return xr.concat(by_level, pd.Index(core.levels, name="level")).transpose(..., "level")

    def _by_draw(self, values: Array, table: Table) -> "xr.DataArray":
        """Label values of shape (rows, draws) with the dimensions (chain, draw, obs)."""
        return self._core.posterior.labelled(values, "obs", plain_labels(table.index))

"""Model checks. Each speaks only when a fault is both beyond chance and large enough to matter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from bayes_splines.checks import codes, dependence, distribution, proportionality, terms
from bayes_splines.checks.findings import BAND, Finding
from bayes_splines.inputs.columns import Column
from bayes_splines.loo.scores import Scores
from bayes_splines.model import copies
from bayes_splines.posterior.values import Posterior
from bayes_splines.samplers.diagnostics import Health
from bayes_splines.support.arrays import Array
from bayes_splines.support.report import printable, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A check takes a posterior and its quantile residuals, and yields any faults that it finds.
type Test = Callable[[Posterior, Array], Iterator[Finding]]

# The seed of the randomized residuals. A common one might also have simulated the user's data,
# which would fake a correlation.
_RANDOMIZING_SEED = 0x9E3779B97F4A7C15

__all__ = ["BAND", "Check", "Finding", "run_checks", "sampler_findings"]


@dataclass(frozen=True, eq=False)
class Check:
    """The findings on one fit.

    Attributes
    ----------
    residuals
        Normal scores of the leave-one-out predictions, which are standard normal if the model is
        right. None for a fit that kept no rows.
    """

    findings: tuple[Finding, ...]
    residuals: Array | None = field(repr=False)
    _posterior: Posterior = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.findings

    def plot(self, axes: Any = None) -> "list[Axes]":
        """Residuals along x, band coverage along x, normal quantiles and autocorrelation."""
        from bayes_splines import plots

        return plots.diagnostics(self, axes)

    def coverage(self) -> pd.DataFrame:
        """The `share` of rows inside the 90% band, in groups along x, indexed by their median x.

        `lower` and `upper` are the binomial 95% limits for that share if the model is right.
        """
        x = self._x
        inside = np.abs(self._residuals) < scipy.special.ndtri((1 + BAND) / 2)
        group_count = np.clip(len(x) // 35, 3, 12)  # About 35 rows each, where there are enough.
        groups = np.array_split(np.argsort(x, kind="stable"), group_count)
        size = len(groups[0])
        fewest, most = scipy.stats.binom.interval(0.95, size, BAND)
        columns = {
            "share": [inside[rows].mean() for rows in groups],
            "lower": fewest / size,
            "upper": most / size,
        }
        return pd.DataFrame(columns, [np.median(x[rows]) for rows in groups])

    def quantiles(self) -> pd.DataFrame:
        """A normal Q–Q table: the sorted `residual` and its 95% limits, by normal quantile.

        It keeps 500 evenly spaced ranks, and the 50 at each end.
        """
        count = len(self._x)
        ends = np.arange(min(50, count))
        ranks = np.unique([*np.linspace(0, count - 1, 500).astype(int), *ends, *(count - 1 - ends)])
        # The kth smallest of n uniform values is Beta(k, n + 1 − k).
        lower, upper = scipy.special.ndtri(
            scipy.stats.beta.interval(0.95, ranks + 1, count - ranks)
        )
        columns = {"residual": np.sort(self._residuals)[ranks], "lower": lower, "upper": upper}
        return pd.DataFrame(columns, scipy.special.ndtri((ranks + 0.5) / count))

    def autocorrelation(self) -> pd.Series:
        """The residuals' autocorrelation at lags up to 20.

        They are in order of any series and its time, and otherwise of the first predictor.
        """
        values = self._posterior.training.table.values
        keys = pd.DataFrame({column.key: values[column.key] for column in self._ordering})
        ranks = keys.groupby(list(keys)).ngroup().to_numpy()
        lags = np.arange(1, min(21, len(self._x) // 2))
        return pd.Series(dependence.correlations(ranks, self._residuals, lags), lags)

    @property
    def _ordering(self) -> tuple[Column, ...]:
        """The columns by which residuals are sorted for their autocorrelation, with time last."""
        design = self._posterior.regression.design
        if design.time_index:
            return *design.time_index.by, design.time_index.t
        if design.lags:
            return *design.lags[0].by, design.lags[0].time
        return (self._posterior.training.first_covariate,)

    @property
    def _x(self) -> Array:
        training = self._posterior.training
        return training.table.values[training.first_covariate.key]

    @property
    def _residuals(self) -> Array:
        return np.asarray(self.residuals)

    def lines(self) -> list[str]:
        """The verdict, and then each finding."""
        verdict = "The checks found no fault." if self.passed else "The checks found:"
        if self.residuals is None:
            verdict = f"The rows were not kept, so only the sampler was checked. {verdict}"
        return [verdict, *(f"- {finding}" for finding in self.findings)]

    @printable
    def __repr__(self) -> str:
        return wrapped(self.lines())


def run_checks(posterior: Posterior, scores: Scores | None) -> Check:
    """Check a fit's sampler and, given its leave-one-out `scores`, its quantile residuals."""
    findings = list(sampler_findings(posterior.draws.health))
    if scores is None:
        return Check(tuple(findings), None, posterior)
    rng = np.random.default_rng(_RANDOMIZING_SEED)
    residuals = scipy.special.ndtri(np.clip(scores.uniform(rng), 1e-12, 1 - 1e-12))
    if posterior.regression.copies:
        # Rows that were entered twice count once.
        training = posterior.training
        rows = np.unique(copies.originals(training.table))
        distinct = replace(posterior, training=training.on(training.table.take(rows)))
        findings += _model_findings(distinct, residuals[rows])
    else:
        findings += _model_findings(posterior, residuals)
    return Check(tuple(findings), residuals, posterior)


def _model_findings(posterior: Posterior, residuals: Array) -> list[Finding]:
    """The faults of a model's terms and distribution, less those that another may have caused."""

    def first_fault(*tests: Test) -> list[Finding]:
        """The findings of the first test that has any. Its fault can look like the later ones."""
        for test in tests:
            faults = list(test(posterior, residuals))
            if faults:
                return faults
        return []

    if posterior.regression.family.time_to_event:
        # A hazard has no distribution to get wrong, and a censored row's residual is mostly noise.
        return [
            *dependence.basis_or_series(posterior),
            *proportionality.proportional_hazards(posterior),
            *terms.concurvity(posterior, residuals),
        ]

    missing_terms = first_fault(dependence.within_groups, terms.interactions)
    structure = [*dependence.basis_or_series(posterior), *missing_terms]
    dependent = structure or first_fault(dependence.autocorrelation)

    if posterior.regression.family.nominal:
        # Any chances of the levels make a distribution, so only the terms can be wrong.
        return [*dependent, *terms.concurvity(posterior, residuals)]

    tests: list[Test] = [
        codes.missing_codes,
        distribution.kind_of_response,
        distribution.zeros,
        distribution.overdispersion,
    ]
    # What is missing from the mean makes the noise look uneven, and fattens its tails.
    if not missing_terms:
        tests.append(distribution.coverage)
    if not structure:
        tests += [distribution.skewness, distribution.tails]
    tests.append(distribution.outliers)
    return [*dependent, *first_fault(*tests), *terms.concurvity(posterior, residuals)]


def sampler_findings(health: Health | None) -> Iterator[Finding]:
    """A finding if the sampler had divergences, a high R-hat or a low effective sample size."""
    if health is None or not health.faults():
        return
    if health.divergences:
        remedy = "simplify the model, or tighten priors="
    else:
        remedy = "raise draws=, or simplify the model"
    yield Finding("sampler", f"The sampler left {' and '.join(health.faults())}", remedy)

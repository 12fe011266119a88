"""Model checks. Each speaks only when a fault is both beyond chance and large enough to matter."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayes_splines.engines.diagnostics import Health
from bayes_splines.families import FAMILIES
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.model import sizing
from bayes_splines.posterior.loo import Scores
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.support.report import wrapped
from bayes_splines.terms.formula import quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each test's chance of a false alarm. Together they stay well under one in ten.
ALPHA = 0.01
BAND = 0.9
_STRONG_EVIDENCE = 4.0
# A stream that also made the data, or that served both purposes, would fake a correlation.
_RANDOMIZING_SEED, _SHUFFLING_SEED = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F


class Finding(NamedTuple):
    """`topic` is "sampler", "basis", "coverage", "tails", "overdispersion" or "autocorrelation"."""

    topic: str
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.problem}: {self.remedy}."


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
    posterior: Posterior = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.findings

    def plot(self, axes: Any = None) -> "list[Axes]":
        """Residuals along x, band coverage along x, normal quantiles and autocorrelation."""
        from bayes_splines import plots

        return plots.diagnostics(self, axes)

    def coverage(self) -> pd.DataFrame:
        """By the middle x of each group of rows: the `share` in the 90% band, and its limits."""
        x, inside = self._x, np.abs(self._residuals) < scipy.special.ndtri((1 + BAND) / 2)
        groups = np.array_split(np.argsort(x, kind="stable"), np.clip(len(x) // 35, 3, 12))
        lower, upper = np.divide(
            scipy.stats.binom.interval(0.95, len(groups[0]), BAND), len(groups[0])
        )
        columns = {
            "share": [inside[rows].mean() for rows in groups],
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(columns, [np.median(x[rows]) for rows in groups])

    def quantiles(self) -> pd.DataFrame:
        """By normal quantile: the sorted `residual`, and its limits. The tails are kept whole."""
        count, ends = len(self._x), np.arange(min(50, len(self._x)))
        ranks = np.unique([*np.linspace(0, count - 1, 500).astype(int), *ends, *(count - 1 - ends)])
        lower, upper = scipy.special.ndtri(
            scipy.stats.beta.interval(0.95, ranks + 1, count - ranks)
        )
        columns = {"residual": np.sort(self._residuals)[ranks], "lower": lower, "upper": upper}
        return pd.DataFrame(columns, scipy.special.ndtri((ranks + 0.5) / count))

    def autocorrelation(self) -> pd.Series:
        """By lag, along the first predictor."""
        lags = np.arange(1, min(21, len(self._x) // 2))
        return pd.Series(_correlations(self._x, self._residuals, lags), lags)

    @property
    def _x(self) -> Array:
        training = self.posterior.training
        return training.table.values[training.axis(None).key]

    @property
    def _residuals(self) -> Array:
        return np.asarray(self.residuals)

    def lines(self) -> list[str]:
        """The verdict, and then each finding."""
        verdict = "The checks found no fault." if self.passed else "The checks found:"
        if self.residuals is None:
            verdict = f"The rows were not kept, so only the sampler was checked. {verdict}"
        return [verdict, *(f"- {finding}" for finding in self.findings)]

    def __repr__(self) -> str:
        return wrapped(self.lines())


def run_checks(posterior: Posterior, scores: Scores | None) -> Check:
    findings = list(sampler_findings(posterior.draws.health))
    if scores is None:
        return Check(tuple(findings), None, posterior)
    rng = np.random.default_rng(_RANDOMIZING_SEED)
    residuals = scipy.special.ndtri(np.clip(scores.uniform(rng), 1e-12, 1 - 1e-12))
    findings += _basis(posterior)
    uneven = list(_coverage(posterior, residuals))
    # Uneven noise and overdispersion both fatten the tails, so the likelier cause goes first.
    findings += (
        list(_overdispersion(posterior, residuals)) or uneven or _tails(posterior, residuals)
    )
    findings += _autocorrelation(posterior, residuals)
    return Check(tuple(findings), residuals, posterior)


def sampler_findings(health: Health | None) -> Iterator[Finding]:
    if health is not None and health.faults():
        remedy = (
            "simplify the model, or tighten priors="
            if health.divergences
            else "raise draws=, or simplify the model"
        )
        yield Finding("sampler", f"The sampler left {' and '.join(health.faults())}", remedy)


def _correlations(x: Array, residuals: Array, lags: Array) -> Array:
    """In order of x. Ties are shuffled, since files often sort them by the response."""
    order = np.lexsort([np.random.default_rng(_SHUFFLING_SEED).random(len(x)), x])
    ordered = residuals[order] - residuals.mean()
    return np.array([ordered[lag:] @ ordered[:-lag] for lag in lags]) / (ordered @ ordered)


def _basis(posterior: Posterior) -> Iterator[Finding]:
    model = posterior.regression, posterior.training
    for _, sizes in sizing.larger_sizes(*model, sizing.LARGEST_K_ALONE, _STRONG_EVIDENCE, True):
        for term, k in sizes.items():
            problem = f"The basis of {term.label} is too small for the data"
            yield Finding("basis", problem, f"try k={k}")


def _coverage(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Are the residuals as large in each third of each predictor?"""
    training = posterior.training
    inside = np.abs(residuals) < scipy.special.ndtri((1 + BAND) / 2)
    for column in training.numeric:
        x = training.table.values[column.key]
        cuts = np.quantile(x, [1 / 3, 2 / 3])
        third = np.searchsorted(cuts, x)
        parts = [part for part in range(3) if (third == part).sum() >= 5]
        if len(parts) < 2:
            continue
        chance = scipy.stats.kruskal(*(np.abs(residuals[third == part]) for part in parts)).pvalue
        coverage = {part: inside[third == part].mean() for part in parts}
        if chance < ALPHA / len(training.numeric) and np.ptp(list(coverage.values())) > 0.06:
            worst = min(coverage, key=coverage.__getitem__)
            low, high = (column.show(cut, np.ptp(x) / 20) for cut in cuts)
            where = (f"up to {low}", f"between {low} and {high}", f"above {high}")[worst]
            problem = (
                f"The {BAND:.0%} band covers {coverage[worst]:.0%} for {column.name} {where}, "
                f"and up to {max(coverage.values()):.0%} elsewhere"
            )
            yield Finding("coverage", problem, _for_uneven_noise(posterior, column))


def _for_uneven_noise(posterior: Posterior, column: Column) -> str:
    regression, table = posterior.regression, posterior.training.table
    family, counts = regression.family, FAMILIES["poisson"].valid(table.y, table.sizes).all()
    if "sigma" not in regression.designs:
        binary = (table.sizes == family.bounds[1]).all()
        return "add the missing term" if binary else family.remedies["overdispersion"]
    if counts and table.y.max() == 1:
        return "try family='binomial'"
    if column.key in regression.designs["sigma"].keys:
        return "try a larger k in sigma=, or another family"
    remedy = f"try sigma='{_term_for(column, table)}'"
    if counts and not family.discrete:
        return f"{remedy} or, for counts, family='negative_binomial'"
    return remedy


def _term_for(column: Column, table: Table) -> str:
    function = "s" if len(np.unique(table.values[column.key])) > 4 else "C"
    return f"{function}({quote(column.name)})"


def _tails(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    remedy = posterior.regression.family.remedies.get("tails")
    if remedy is None or len(residuals) < 20:
        return
    excess = scipy.stats.kurtosis(residuals)
    if excess > 1 and scipy.stats.kurtosistest(residuals, alternative="greater").pvalue < ALPHA:
        row = posterior.training.table.index[np.abs(residuals).argmax()]
        problem = (
            f"The residuals have heavy tails (excess kurtosis {excess:.1f}, worst in row {row})"
        )
        yield Finding("tails", problem, remedy)


def _overdispersion(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    remedy = posterior.regression.family.remedies.get("overdispersion")
    spread = float(np.mean(residuals**2))
    chance = scipy.special.chdtrc(len(residuals), spread * len(residuals))
    if remedy and spread > 1.15 and chance < ALPHA:
        problem = f"The counts are overdispersed (the residuals' variance is {spread:.1f}, not 1)"
        yield Finding("overdispersion", problem, remedy)


def _autocorrelation(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    training = posterior.training
    for column in training.numeric:
        (lag_one,) = _correlations(training.table.values[column.key], residuals, np.ones(1, int))
        chance = scipy.special.ndtr(-lag_one * np.sqrt(len(residuals)))
        if lag_one > 0.1 and chance < ALPHA / len(training.numeric):
            problem = (
                f"Neighbouring residuals along {column.name} are correlated ({lag_one:.2f}), so "
                "the bands are too narrow and LOO is too kind"
            )
            remedy = (
                "add the missing term, such as cyclic() or re(), or average over longer "
                "intervals; set k for a trend, and compare fits with blocks="
            )
            terms = posterior.regression.design.terms
            if not any(column.key in term.keys for term in terms if term.penalty):
                remedy = f"try {_term_for(column, training.table)}"
            yield Finding("autocorrelation", problem, remedy)

"""Checks that rows are independent, and that no basis is too small: each can pass for the other."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from bayes_splines.checks.findings import ALPHA, Finding, term_for
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.timeline import Timeline
from bayes_splines.posterior.values import Posterior
from bayes_splines.search.noise import MOST_LATENT_ROWS, series_term
from bayes_splines.search.procedure import best_withheld
from bayes_splines.support.arrays import Array
from bayes_splines.terms.autocorrelation import Autocorrelation
from bayes_splines.terms.term import Term
from bayes_splines.terms.tunable import stated_size
from bayes_splines.terms.writing import quote, written_column

# A log Bayes factor of 4 is odds of about 55 to 1.
_STRONG_EVIDENCE = 4.0
# The seed that breaks ties in x. It is unusual, so that it did not also simulate the user's data.
_SHUFFLING_SEED = 0xC2B2AE3D27D4EB4F
# Fewer groups, or fewer pairs of successive rows, say too little about dependence within groups.
_FEWEST_GROUPS = 6
_FEWEST_PAIRS = 20
# A correlation or a share of the variance below this is too small to matter.
_NEGLIGIBLE = 0.1


def basis_or_series(posterior: Posterior) -> Iterator[Finding]:
    """Report a larger basis, ar() or re() that the data strongly favour but the fit may not add."""
    change = best_withheld(posterior.regression, posterior.training)
    if change is None or change.promise < _STRONG_EVIDENCE:
        return
    if change.kind == "size":
        problem = f"The basis of {change.new.label} is too small for the data"
        yield Finding("basis", problem, f"try k={stated_size(change.new)}")
        return
    along = change.new.predictors[0].name
    if isinstance(change.new, Autocorrelation):
        cause = f"The noise is correlated along {along}"
    else:
        cause = f"Rows with the same {along} share noise"
    problem = (
        f"{cause}, so the curve fits that noise, the bands are too narrow and the leave-one-out "
        "score is too optimistic"
    )
    yield Finding("autocorrelation", problem, f"add {change.new.written}")


def autocorrelation(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Test the residuals' lag-one correlation along each predictor. By chance it is N(0, 1/n)."""
    training = posterior.training
    for column in training.numeric:
        (lag_one,) = correlations(training.table.values[column.key], residuals, np.ones(1, int))
        p_value = scipy.special.ndtr(-lag_one * np.sqrt(len(residuals)))
        if lag_one > _NEGLIGIBLE and p_value < ALPHA / len(training.numeric):
            problem = (
                f"Neighbouring residuals along {column.name} are correlated ({lag_one:.2f}), so "
                "the bands are too narrow and the leave-one-out score is too optimistic"
            )
            yield Finding("autocorrelation", problem, _for_correlation(posterior, column))


def _for_correlation(posterior: Posterior, column: Column) -> str:
    """Advice for residuals that are correlated along a column, less what the fit has ruled out."""
    regression = posterior.regression
    table = posterior.training.table
    design = regression.design
    name = quote(column.name)
    smooths = [
        term
        for term in design.terms
        if term.penalty and term.size and any(column == x.source for x in term.predictors)
    ]
    surfaces = [term for term in smooths if len(term.axes) > 1]
    if surfaces:
        return (
            f"try a larger k in {surfaces[0].label}, or add re(g), where g marks the rows that "
            "share a site"
        )
    if not smooths:
        remedy = f"try {term_for(column, table)}"
    elif design.time_index and design.time_index.t == column:
        return (
            "the noise is smoother than ar() allows, as a cycle is, so let the curve follow it "
            "with errors='independent' and no ar(), or add cyclic() if its period is fixed"
        )
    else:
        remedy = "a term may be missing, so try cyclic() for a cycle or re() for groups"

    if Timeline.of(table, column).replicated:
        if not (smooths and regression.noise_weighed):
            remedy += f", or re({name}) if rows at one value share their noise"
    elif _may_be_time(column, table) and _ar_is_untried(posterior, column, ()):
        remedy += f", or ar({name}) if {column.name} measures time"
    return remedy


def _may_be_time(column: Column, table: Table) -> bool:
    """Whether a column holds dates, or the rows came in its order, as those of a series do."""
    steps = np.diff(table.values[column.key])
    return column.kind == "time" or bool((steps >= 0).all() or (steps <= 0).all())


def _ar_is_untried(posterior: Posterior, t: Column, by: tuple[Column, ...]) -> bool:
    """Whether the model could take ar(), and the search has not weighed and declined this one."""
    regression = posterior.regression
    training = posterior.training
    if regression.design.time_index or regression.family.nominal:
        return False
    affordable = regression.family.conjugate or training.count <= MOST_LATENT_ROWS
    if not (regression.noise_weighed and affordable):
        return True
    weighed = series_term(regression.design, training)
    if weighed is None:
        return True
    return (weighed.time_index.t, weighed.time_index.by) != (t, by)


def within_groups(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Do a subject's residuals drift with a predictor, or follow each other along it?

    For each factor, the predictor along which they do so most clearly is named.
    """
    training = posterior.training
    table = training.table
    factors = [x for x in training.schema.predictors if len(x.levels) >= _FEWEST_GROUPS]
    for group in factors:
        faults = []
        for x in training.numeric:
            p_value, excess = _test_group_slopes(table, group, x, residuals)
            drifts = p_value < ALPHA
            timeline = Timeline.of(table, x, (group,))
            pairs = np.isfinite(timeline.gaps)  # Rows that follow another of their group.
            if not timeline.replicated and pairs.sum() >= _FEWEST_PAIRS:
                ordered = residuals[timeline.rows] / residuals.std()
                lag_one = np.mean((ordered * np.roll(ordered, 1))[pairs])
                p_value = min(p_value, scipy.special.ndtr(-lag_one * np.sqrt(pairs.sum())))
                excess = max(excess, lag_one)
            # Bonferroni's correction, for two tests of each factor and predictor.
            test_count = 2 * len(factors) * len(training.numeric)
            if excess > _NEGLIGIBLE and p_value < ALPHA / test_count:
                problem = (
                    f"Residuals within each {group.name} are correlated along {x.name}, so the "
                    "bands are too narrow"
                )
                remedy = _for_dependence(posterior, group, x, drifts)
                faults.append((p_value, Finding("groups", problem, remedy)))
        if faults:
            yield min(faults)[1]


def _for_dependence(posterior: Posterior, group: Column, x: Column, drifts: bool) -> str:
    """The next richer term for a group's rows along x: a slope, a series or a curve."""
    g = quote(group.name)
    along = quote(x.name)
    tied = Timeline.of(posterior.training.table, x, (group,)).replicated
    design = posterior.regression.design
    group_terms = [term for term in design.random_effects if term.grouping.columns == (group,)]
    instead = f" in place of {group_terms[0].written}" if group_terms else ""
    has_slope = any(x == axis.source for term in group_terms for axis in term.axes)
    if group.kind != "group":
        remedy = _for_levels(design.terms, group, x, drifts or tied)
    elif not has_slope and (drifts or tied):
        return f"give each group its own slope with re({g}, slope={along}){instead}"
    elif group_terms and group_terms[0].size:
        remedy = f"try a larger k in {group_terms[0].written}"
    else:
        remedy = f"give each group its own curve with s({along}, group={g}){instead}"
    if not tied and _ar_is_untried(posterior, x, (group,)):
        return f"add ar({along}, by={g}), or {remedy}"
    return remedy


def _for_levels(terms: Sequence[Term], factor: Column, x: Column, drifts: bool) -> str:
    """The next richer term for a fixed factor's rows along x: a slope, or else a curve."""
    along = quote(x.name)
    levels = written_column(factor)
    crossed = [term for term in terms if {x, factor} <= {each.source for each in term.predictors}]
    smooths = [term for term in crossed if term.size]
    if smooths:
        return f"try a larger k in {smooths[0].written}"
    if drifts and not crossed:
        return f"give each level its own slope with {along}:{levels}"
    replaced = [term for term in terms if term.size and term.predictors == (x,)] + crossed
    instead = f" in place of {' and '.join(term.label for term in replaced)}" if replaced else ""
    return f"give each level its own curve with s({along}, by={levels}){instead}"


def _test_group_slopes(
    table: Table, group: Column, x: Column, residuals: Array
) -> tuple[float, float]:
    """Test whether the residuals r have a slope along x in each group.

    With x centred in each group, Σ_groups (Σ x r)² / (Σ x²) / mean(r²) is χ² by chance, with a
    degree of freedom for each group. Returns its p-value, and its excess over chance per row.
    """
    codes = table.values[group.key].astype(int)
    values = table.values[x.key]
    standardized = (values - values.mean()) / values.std()
    group_means = np.bincount(codes, standardized) / np.maximum(np.bincount(codes), 1)
    centred = standardized - group_means[codes]
    sum_xx = np.bincount(codes, centred**2)
    varied = sum_xx > 1e-9
    dof = varied.sum()
    if dof < _FEWEST_GROUPS:
        return 1.0, 0.0
    sum_xr = np.bincount(codes, centred * residuals)
    statistic = (sum_xr[varied] ** 2 / sum_xx[varied]).sum() / np.mean(residuals**2)
    return scipy.special.chdtrc(dof, statistic), (statistic - dof) / len(table)


def correlations(x: Array, residuals: Array, lags: Array) -> Array:
    """The autocorrelation of residuals at some lags, in order of x.

    Ties in x are shuffled, since files often sort them by the response.
    """
    order = np.lexsort([np.random.default_rng(_SHUFFLING_SEED).random(len(x)), x])
    ordered = residuals[order] - residuals.mean()
    return np.array([ordered[lag:] @ ordered[:-lag] for lag in lags]) / (ordered @ ordered)

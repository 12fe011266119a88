"""Moves that give the noise a form: correlation in time, or a part that rows with one x share."""

import numpy as np

from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.timeline import Timeline
from bayes_splines.model.serial import series_of
from bayes_splines.model.training import Training
from bayes_splines.search import moves
from bayes_splines.search.candidates import Candidate
from bayes_splines.search.moves import Move
from bayes_splines.support.arrays import Array
from bayes_splines.terms.autocorrelation import Autocorrelation
from bayes_splines.terms.design import INDEXED_FROM, Design
from bayes_splines.terms.grouping import Grouping
from bayes_splines.terms.groups import RandomIntercepts
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.term import Term
from bayes_splines.terms.tunable import Tunable

# With fewer rows or distinct x than this, noise of either form cannot be told from a curve.
FEWEST = 20
# Outside the Gaussian family, both forms put every row into every step of the sampler.
MOST_LATENT_ROWS = 20_000
# Shared noise that inflates the variance of tied rows' means by less would hardly widen a band.
_LEAST_INFLATION = 1.5
# Tied rows agree exactly, for our purposes, if their variance is under this share of σ².
_EXACT_AGREEMENT = 1e-3
# ar() is fitted if the lag-one z-score reaches this. It is lenient, since the evidence decides.
_LEAST_Z = 1.5
# Rows count as successive if fewer than this many time steps apart, which allows one missing value.
_SUCCESSIVE_WITHIN = 3
# A σ below this share of the response's sd is the basis's approximation error, and not noise.
_NOISELESS = 1e-4
# With more rows than this, a first test of regular spacing sorts only the middle 2% of them.
_MOST_ROWS_SORTED = 100_000
_MIDDLE_PERCENTILES = [49, 51]
# Spacing is regular if the upper quartile of the gaps is at most two steps, with room for rounding.
# The step is a low quantile of the gaps, and a sample of them is enough.
_STEP_QUANTILE = 0.1
_UPPER_QUARTILE = 0.75
_MOST_STEPS = 2.1
_GAPS_SAMPLED = 1000
_OVERRIDE = "errors='independent'"


def to_series(candidate: Candidate) -> Move | None:
    """Propose ar(), if a smooth's x orders the rows in time and successive residuals correlate.

    ar() is the formula's term for AR(1) noise. Without it, a smooth would chase correlated noise
    and its band would be too narrow. Returns a change for the model search to try, or None.

    The estimated rise in the log evidence is z²/2, for the z-score of the lag-one autocorrelation.
    `moves.SERIES` is the change's prior log odds, and `_OVERRIDE` tells users how to forbid it.
    """
    design = candidate.regression.design
    if design.time_index or not _can_model_noise(candidate):
        return None
    term = series_term(design, candidate.training)
    if term is None:
        return None
    residuals = candidate.residuals("mu")
    assert isinstance(residuals, Table)
    fit = candidate.approximation.fits["mu"]
    z = lag_one_score(term, residuals, (fit.grouped or fit.solution).edf)
    if z < _LEAST_Z or _noiseless(candidate):
        return None
    meaning = f"The noise is correlated, so {term.written} is added"
    return Move("series", "mu", None, term, moves.SERIES, z * z / 2, meaning, _OVERRIDE)


def to_shared_noise(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose a random intercept re(x) beside a smooth of x, if rows with the same x share noise.

    If the means at m values of x have s times the variance that independent rows would give, the
    estimated log Bayes factor is m(s − 1 − log s)/2. Such rows are pseudo-replicates, which would
    make the curve too wiggly and its band too narrow.

    Returns a change for the model search to try, or None if that estimate does not outweigh the
    prior log odds, `moves.SHARED_NOISE`. x must be a column of the data as it stands (its own
    `source`), and not a transform such as log(x).
    """
    if name != "mu" or not isinstance(term, Smooth) or not term.penalty:
        return None
    if not _can_model_noise(candidate):
        return None
    training = candidate.training
    x = term.predictors[0]
    already_a_factor = any(
        column.name == x.name and column.categorical for column in training.schema.predictors
    )
    # A binomial's trials are tied rows, whether they come one by one or in totals.
    binomial = candidate.regression.family.column == "trials"
    rows = training.table.sizes.sum() if binomial else training.count
    replicated = FEWEST <= training.profiles[x.key].distinct <= rows / 2
    if already_a_factor or x != x.source or not replicated:
        return None
    # The count of distinct values stops at a limit, so that a long column of them gets this far.
    if rows == training.count and not _has_ties(training.table.values[x.key]):
        return None

    cells = candidate.cells(name, term)
    if binomial:
        s = max(cells.dispersion, 1)
    elif cells.rss < _EXACT_AGREEMENT * cells.rows:
        # If tied rows agree exactly, their shared noise would leave σ at zero.
        return None
    else:
        # The variance between cells over that within them, as in a one-way F statistic.
        s = max(cells.dispersion * (cells.rows - len(cells)) / cells.rss, 1)
    rise = len(cells) * (s - 1 - np.log(s)) / 2 + moves.SHARED_NOISE
    if rise < 0 or s < _LEAST_INFLATION:
        return None

    shared = RandomIntercepts(Grouping((training.as_groups(x),)))
    if not _keeps_groups_indexed(candidate.regression.design, shared):
        return None
    meaning = f"Rows with the same {x.name} share noise, so {shared.written} is added"
    return Move("shared noise", name, None, shared, moves.SHARED_NOISE, rise, meaning, _OVERRIDE)


def _has_ties(values: Array) -> bool:
    """Test whether a random sample of a column holds any value twice, without sorting it all.

    If n rows have at most n/2 distinct values, a sample of 10√n is expected to hold 50 tied pairs
    or more.
    """
    size = min(round(10 * np.sqrt(len(values))), len(values))
    sample = np.random.default_rng(0).choice(values, size, replace=False)
    return len(np.unique(sample)) < size


def series_term(design: Design, training: Training) -> Autocorrelation | None:
    """Build the ar() term that the data could support, or None if the rows form no time series.

    Its time is the first smooth's x, or lag()'s time, that orders the rows, either overall, or
    within the groups of a random effect or a lag(), or within the levels of a factor. The model
    search then weighs this AR(1) noise against independent errors.
    """
    times = dict.fromkeys(term.predictors[0] for term in design.smooths if term.penalty)
    times |= dict.fromkeys(term.time for term in design.lags)
    times_of_group_curves = {term.predictors[0] for term in design.random_effects if term.size}
    groupings = [term.grouping.columns for term in design.random_effects]
    groupings += [term.by for term in design.lags]
    factors = [(x,) for term in design.terms for x in term.predictors if x.categorical]
    for t in times:
        # A curve for each group already makes that group's rows depend on each other.
        if t in times_of_group_curves:
            continue
        # The time to an event is a response, and not the time at which a row was measured.
        if t.source.name == training.schema.response:
            continue
        for by in dict.fromkeys([(), *groupings, *factors]):
            if _orders_rows(training, t, by):
                term = Autocorrelation.along(t, by, training.table, training.schema)
                return term if _keeps_groups_indexed(design, term) else None
    return None


def lag_one_score(term: Autocorrelation, residuals: Table, edf: float) -> float:
    """Compute the z-score of the residuals' lag-one autocorrelation r, along an ar() term's time.

    z = (r + 2 edf/n) √m, for n rows and m successive pairs. Fitting a smooth with `edf` degrees of
    freedom lowers r by about 2 edf/n, which is why that is added back. The score screens for AR(1)
    noise before such a model is fitted.
    """
    series = series_of(term.time_index, residuals, latent=False)[0]
    standardized = residuals.y * np.sqrt(residuals.w)
    successive = series.gaps < _SUCCESSIVE_WITHIN
    products = standardized * standardized[series.previous]
    lag_one = np.mean(products[successive]) / np.mean(standardized**2)
    return float((lag_one + 2 * edf / len(standardized)) * np.sqrt(successive.sum()))


def _can_model_noise(candidate: Candidate) -> bool:
    """Test whether the rows are in memory, and neither too few nor too many for a noise term.

    The search may add AR(1) noise or a random intercept for each x only then. Too few rows cannot
    tell either from a curve, and outside the Gaussian family too many would make sampling slow.
    """
    table = candidate.training.stored
    if table is None or len(table) < FEWEST:
        return False
    return candidate.regression.family.conjugate or len(table) <= MOST_LATENT_ROWS


def _keeps_groups_indexed(design: Design, term: Term) -> bool:
    """Test whether a term can be added without giving a large random effect dense columns.

    One large random effect can be held as an index of groups, which is far cheaper. That fails if
    there is a second, or if an ar() series runs across its groups. The search does not add such a
    term unasked, since the fit would be very slow.
    """
    if design.groups is None and term.width < INDEXED_FROM:
        return True
    large_effects = [
        other
        for other in (*design.terms, term)
        if isinstance(other, RandomEffect) and other.width >= INDEXED_FROM
    ]
    if len(large_effects) > 1 and term in large_effects:
        return False

    time_index = term.time_index if isinstance(term, Autocorrelation) else design.time_index
    if time_index is None:
        return True
    series_columns = set(time_index.within)
    return any(
        {x.name for x in effect.grouping.columns} <= series_columns for effect in large_effects
    )


def _noiseless(candidate: Candidate) -> bool:
    """Test whether the fitted σ is so small beside sd(y) that it is only approximation error.

    The residuals of noise-free data are smooth, and so look autocorrelated. The search must not add
    AR(1) noise for that.
    """
    if not candidate.regression.family.scale:
        return False
    training = candidate.training
    log_sd = np.log(training.table.y.std() * np.sqrt(training.typical_weight))
    log_sigma = candidate.approximation.typical("sigma")
    return bool(log_sigma < log_sd + np.log(_NOISELESS))


def _orders_rows(training: Training, t: Column, by: tuple[Column, ...]) -> bool:
    """Test whether the column t makes a time series of the rows in each group of `by`.

    Times must not be replicated, most rows must have a predecessor, and t must be a date or have
    nearly regular steps. Only then does the search consider AR(1) noise along t.
    """
    table = training.table
    dated = t.kind == "time"
    if not by and not dated:
        # Sorting some of the rows is far quicker than a timeline, and rules most columns out.
        times = table.values[t.key]
        if len(times) > _MOST_ROWS_SORTED:
            lower, upper = training.percentiles[t.key][_MIDDLE_PERCENTILES]
            times = times[(lower <= times) & (times <= upper)]
        if len(times) < 2 or not _regular(np.diff(np.sort(times))):
            return False

    timeline = Timeline.of(table, t, by)
    gaps = timeline.gaps[np.isfinite(timeline.gaps)]
    if timeline.replicated or 2 * len(gaps) <= len(table):
        return False
    return dated or _regular(gaps)


def _regular(gaps: Array) -> bool:
    """Test whether most gaps between times are one or two steps, as in a series with some holes.

    A numeric predictor that is spaced so is probably a time, along which the noise may be
    correlated.
    """
    sampled = gaps[:: max(len(gaps) // _GAPS_SAMPLED, 1)]
    step, upper_quartile = np.quantile(sampled, [_STEP_QUANTILE, _UPPER_QUARTILE])
    return bool(0 < upper_quartile <= _MOST_STEPS * step)

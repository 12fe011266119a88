"""Weighing ar(): whether noise that is correlated in time explains a series better than wiggles.

A large k or a rough spot can absorb such noise, and ρ near 1 can absorb a sharp feature. So the
best model with independent noise meets the best with ar(), which is most often the plainest.
"""

from functools import partial

import numpy as np

from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.timeline import Timeline
from bayes_splines.latent.series import Errors, SerialFit, States, most_likely
from bayes_splines.model import evidence, waves
from bayes_splines.model.evidence import Candidate
from bayes_splines.model.serial import condensed_errors, series_of
from bayes_splines.model.statistics import dense, reduce_rows
from bayes_splines.model.training import Training
from bayes_splines.support.arrays import Array
from bayes_splines.terms.autocorrelation import Autocorrelation
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Clock, Term

MARGIN = 1.5
FEWEST_ROWS, _MANY_ROWS = 20, 2_000
# Under ar() each group needs a column, and each latent state its draws.
MOST_GROUPS, MOST_STATES = 300, 20_000
# In log evidence, what it costs to have searched for a rough spot's place.
_SPOT = 4.0
# Within this, the case for ar() is looked at again.
_CLOSE = 25.0
# So far below a finer basis with independent noise, a basis cannot hold the wave.
_TOO_COARSE = 8.0


def series_term(candidate: Candidate) -> Term | None:
    """The ar() to weigh, if some smooth's x orders the rows, overall or within groups."""
    design, table = candidate.regression.design, candidate.training.stored
    most = np.inf if candidate.regression.family.conjugate else MOST_STATES
    if table is None or not FEWEST_ROWS <= len(table) <= most:
        return None
    if design.groups and design.groups.width > MOST_GROUPS:
        return None
    # A curve for each group already makes its rows depend on each other.
    curved = {term.predictors[0] for term in design.terms if term.grouping and term.size}
    levels = dict.fromkeys(x for term in design.terms for x in term.predictors if x.categorical)
    for t in dict.fromkeys(term.predictors[0] for term in design.smooths if term.penalty):
        for by in () if t in curved else (None, *levels):
            if clock := _clock(candidate.training, t, by):
                return Autocorrelation(clock)
    return None


def suspect(candidate: Candidate, clock: Clock) -> bool:
    """Whether successive residuals agree more than they should after so much smoothing."""
    residuals, (rows, fit) = candidate.partial_residuals("mu", None), candidate.working["mu"]
    assert isinstance(residuals, Table) and isinstance(rows, Table)
    series = series_of(clock, residuals, latent=False)[0]
    scaled, near = residuals.y * np.sqrt(residuals.w), series.gaps < 3
    if scaled.std() < 1e-4 * np.std(rows.y * np.sqrt(rows.w)):
        return False  # What is left is the basis's own error, and no noise.
    lag_one = np.mean((scaled * scaled[series.previous])[near]) / np.mean(scaled**2)
    return bool((lag_one + 2 * fit.edf / len(scaled)) * np.sqrt(near.sum()) > 1.5)


def head_start(first: Candidate, clock: Clock) -> dict[Term, float]:
    """What a smooth of time must gain by growing, or else it only follows the noise.

    `best_with` would discard it, and among many rows a large basis is dear.
    """
    if first.training.count < _MANY_ROWS or not suspect(first, clock):
        return {}
    table = first.working["mu"][0]
    assert isinstance(table, Table)
    gain = _correlated(clock, first, table)[0] - _independent(first, table)
    return dict.fromkeys(_along(clock, first), gain / 2) if gain > _CLOSE else {}


def best_with(
    clock: Clock, candidates: list[Candidate], margin: float = 1.0, spots: float | None = None
) -> tuple[Candidate, float]:
    """The best with ar() of some ever richer candidates, and its gain over the best without.

    If the ar() is ours to add, `spots` is what rough spots gain without it, whether or not they
    were taken. A given k is then only an upper limit.
    """
    (table, quick), first = candidates[-1].working["mu"], candidates[0]
    assert isinstance(table, Table)
    conjugate = first.regression.family.conjugate

    def cost(candidate: Candidate) -> float:
        return _SPOT * (len(candidate.regression.labels) - len(first.regression.labels))

    found_without = {each: _independent(each, table) for each in candidates}
    without = {each: found - cost(each) for each, found in found_without.items()}
    best, (highest, fit) = first, _correlated(clock, first, table)
    plainest = highest - without[first]
    # A smooth of time that gained far less than ar() does has only been following the noise.
    needed = plainest / 2 if conjugate else plainest - _CLOSE
    for each in candidates[1:]:
        if without[each] - without[first] <= needed and _along(clock, each) != _along(clock, first):
            continue
        found, its = _correlated(clock, each, table)
        if found - cost(each) > highest + margin:
            best, highest, fit = each, found - cost(each), its
    rough = max(without[each] for each in candidates if not cost(each)) + (spots or 0)
    gain = highest - max(rough, *without.values())
    wiggly = quick.edf > 6
    may_be_wave = wiggly or len(table) <= waves.MOST_ROWS
    if not (conjugate and abs(gain) < _CLOSE and (may_be_wave or spots)):
        return best, gain

    # The plainer a sharp feature is, the more clearly the series must beat it.
    rival = max(rough, *found_without.values())
    uneven = _uneven_steps(clock, best.regression.design, fit, table)
    doubt = min(spots or 0, 2) + uneven * np.clip(spots or 0, 2, 6)
    changes = waves.as_waves(first, clock.t, given_too=spots is not None) if may_be_wave else []
    if not changes:
        return best, highest - rival - doubt
    wave, with_ar, alone = _best_wave(clock, [first.changed("mu", each) for each in changes], table)
    if max(with_ar, alone) <= max(highest, *without.values()) + waves.MARGIN:
        # A wave that is not clear enough to take may still be likelier than the series.
        likelier = wiggly and alone > highest + 1
        return best, highest - (alone if likelier else rival + doubt)
    clear = max(with_ar, alone) > highest + 2 * waves.MARGIN
    return wave, with_ar - max(alone, rival) - (0 if clear else doubt)


def _along(clock: Clock, candidate: Candidate) -> list[Term]:
    return [term for term in candidate.regression.design.smooths if clock.t in term.predictors]


def _best_wave(
    clock: Clock, ever_finer: list[Candidate], table: Table
) -> tuple[Candidate, float, float]:
    """The best with ar() and its log evidence, and the highest of any without.

    An ar() would make up for a basis that is too coarse, and leave the curve short of the wave.
    """
    alone = np.array([_independent(each, table) for each in ever_finer])
    adequate = ever_finer[int(np.argmax(alone > alone.max() - _TOO_COARSE)) :]
    with_ar = [_correlated(clock, each, table)[0] for each in adequate]
    return adequate[np.argmax(with_ar)], max(with_ar), alone.max()


def _uneven_steps(clock: Clock, design: Design, fit: SerialFit, table: Table) -> float:
    """A series that stands in for a curve takes uneven steps, longest where that is sharpest."""
    series, timeline = series_of(clock, table, latent=False)
    errors = (table.y - design.times(table, fit.solution.coefficients[None])[:, 0]) * np.sqrt(
        table.w
    )
    steps = series.whitened(errors[:, None], fit.hyper[0])[timeline.rows, 0]
    return max(evidence.for_other_noise(steps), 0)


def _clock(training: Training, t: Column, by: Column | None) -> Clock | None:
    table, dated = training.table, t.kind == "time"
    if by is None and not dated:
        # Sorting some of the rows is far quicker than a timeline, and rules most columns out.
        x, (lower, upper) = table.values[t.key], training.percentiles[t.key][[49, 51]]
        some = x[(lower <= x) & (x <= upper)] if len(x) > 100_000 else x
        if len(some) < 2 or not _regular(np.diff(np.sort(some))):
            return None
    timeline = Timeline.of(table, t, by)
    gaps = timeline.gaps[np.isfinite(timeline.gaps)]
    if timeline.replicated or 2 * len(gaps) <= len(table) or not (dated or _regular(gaps)):
        return None
    return Clock(t, by, float(np.median(gaps)))


def _regular(gaps: Array) -> bool:
    """Whether most steps are of one or two units, as in a series with some values missing."""
    some = gaps[:: max(len(gaps) // 1000, 1)]
    short, long = np.quantile(some, [0.1, 0.75])
    return bool(0 < long <= 2.1 * short)


def _independent(candidate: Candidate, table: Table) -> float:
    design = candidate.regression.design
    reduced = dense(reduce_rows(table, design))
    return evidence.at_mode(reduced, design.penalty, reduced.typical_weight)[1]


def _correlated(clock: Clock, candidate: Candidate, table: Table) -> tuple[float, SerialFit]:
    if table not in candidate.with_series:
        design = candidate.regression.design
        prior = partial(evidence.log_prior, typical_weight=table.w.mean())
        found = most_likely(_noise(clock, candidate, table), design.penalty, prior)
        log_evidence = found.log_evidence + evidence.WIDTH * len(design.penalty)
        candidate.with_series[table] = log_evidence, found
    return candidate.with_series[table]


def _noise(clock: Clock, candidate: Candidate, table: Table) -> Errors | States:
    design = candidate.regression.design
    if candidate.regression.family.conjugate:
        return condensed_errors(clock, design, table)
    series, timeline = series_of(clock, table, latent=True)
    return States.of(
        design.matrix(table), design.less_offset(table).y, table.w, timeline.places, series
    )

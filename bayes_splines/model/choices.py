"""What the fit decides by itself, each by its evidence: the axis, k, rough spots and ar().

Where the data ask for none of them, the regression stays as it was written.
"""

from dataclasses import replace

import numpy as np

from bayes_splines.model import copies, correlation, roughness, sizing, skew, waves
from bayes_splines.model.evidence import Candidate, log_evidence_of
from bayes_splines.model.regression import Regression
from bayes_splines.model.training import Training
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term, stated_size


def chosen(
    regression: Regression, training: Training, *, spots: bool, errors: bool
) -> tuple[Candidate, tuple[str, ...]]:
    """With its choices made, and what is said of them. Spots and ar() are added only if allowed."""
    terms = regression.design.terms
    stated = next((term for term in terms if term.clock), None)
    independent = regression.with_design("mu", Design(tuple(t for t in terms if t is not stated)))
    first, of_axes = _with_axes(sizing.at_first_sizes(Candidate(independent, training)))
    first, of_priors = _with_alternatives(first)
    series = stated or (correlation.series_term(first) if errors else None)
    clock = series and series.clock
    grown, gains = sizing.sized(first, correlation.head_start(first, clock) if clock else {})
    rough, spots_gain, of_spots = _with_spots(grown, spots)
    # An ar() may make the growth or the spots needless, unless the user has asked for spots.
    forced = any(term.setting("adaptive") is True for term in terms)
    candidates = [rough] if forced else list(dict.fromkeys([first, grown, rough]))
    best, series, of_series = _with_series(candidates, spots_gain, series, stated is not None)
    if spots and series is None and not forced:
        best = waves.among_few_rows(grown, spots_gain if rough is not grown else 0) or best
    of_sizes = _sizes_said(first.regression, best.regression, gains)
    said = (
        *regression.choices,
        *of_axes,
        *of_priors,
        *of_sizes,
        *(of_spots if best is rough else ()),
        *of_series,
    )
    if series is None:
        return best, said
    final = list(best.regression.design.terms)
    final.insert(terms.index(series) if stated else len(final), series)
    return Candidate(best.regression.with_design("mu", Design(tuple(final))), training), said


def counting_copies_once(regression: Regression, training: Training) -> tuple[Regression, Training]:
    """The regression told of any duplicates, and the rows that it then counts."""
    if regression.family.has_mass(np.zeros(1)).any() or not regression.design.penalty:
        return regression, training
    if (counted := copies.left_out(training)) is training:
        return regression, training
    said = copies.remark(training.count, counted.count)
    return replace(regression, copies=True, choices=(said,)), counted


def _with_series(
    candidates: list[Candidate], spots_gain: float, term: Term | None, stated: bool
) -> tuple[Candidate, Term | None, list[str]]:
    last = candidates[-1]
    if term is None or term.clock is None:
        return last, None, []
    if stated:
        if last.regression.design.smooths:
            last = correlation.best_with(term.clock, candidates)[0]
        return last, term, []
    if not correlation.suspect(last, term.clock):
        return last, None, []
    best, gain = correlation.best_with(term.clock, candidates, spots=spots_gain)
    if gain < correlation.MARGIN:
        return last, None, []
    what = f"The noise is correlated, so {term.written} is added"
    return best, term, [_sentence(what, gain, "errors='independent'")]


def _with_axes(candidate: Candidate) -> tuple[Candidate, list[str]]:
    said = []
    for parameter, design in candidate.regression.modelled:
        for term in design.terms:
            if term.setting("axis") != "auto":
                continue
            if found := skew.on_log_axis(candidate, parameter.name, term):
                logged, gain = found
                candidate = candidate.changed(parameter.name, {term: logged})
                assert logged.axis is not None
                along = logged.axis.describe(term.predictors[0].name)
                what = f"{parameter.qualified(term.label)} is smooth along {along}"
                said.append(_sentence(what, gain, "axis='linear'"))
    return candidate, said


def _with_alternatives(candidate: Candidate) -> tuple[Candidate, list[str]]:
    said = []
    for term in candidate.regression.design.terms:
        if other := term.alternative(candidate.training.profiles):
            rows = candidate.partial_residuals("mu", term)
            gain = log_evidence_of(other.term, rows) - log_evidence_of(term, rows)
            if gain > sizing.MARGIN:
                candidate = candidate.changed("mu", {term: other.term})
                said.append(_sentence(f"{term.label} {other.meaning}", gain, other.override))
    return candidate, said


def _with_spots(candidate: Candidate, allowed: bool) -> tuple[Candidate, float, list[str]]:
    """With the spots that are taken, and the gain of those and of any that noise explains."""
    said, total = [], 0.0
    for term in candidate.regression.design.terms:
        forced = term.setting("adaptive") is True
        wanted = forced or (allowed and term.setting("adaptive") == "auto")
        if not wanted or (found := roughness.with_spots(candidate, term, forced)) is None:
            continue
        rough, gain, taken = found
        total += max(gain, 0)
        if not taken:
            continue
        candidate = candidate.changed("mu", {term: rough})
        main, *others = rough.penalty.labels[1:]
        what = f"{term.label} is rougher {main.removeprefix(f'{term.label} ')}"
        what += f", with {len(others) + 1} spots in all" if others else ""
        said.append(_sentence(what, gain, "adaptive=False"))
    return candidate, total, said


def _sizes_said(
    first: Regression, last: Regression, gains: dict[tuple[str, str], float]
) -> list[str]:
    said = []
    for parameter, design in last.modelled:
        for before, term in zip(first.designs[parameter.name].terms, design.terms, strict=False):
            if before.setting("penalty") == "auto" and term.setting("penalty") == "amplitude":
                what = f"{term.label} is a wave, so its amplitude is penalized"
                said.append(f"{what}. To override, give penalty='curvature'.")
            if np.prod(term.size) > np.prod(before.size):
                small, large = map(stated_size, (before, term))
                what = f"{parameter.qualified(term.label)} has grown to k = {large}"
                said.append(_sentence(what, gains[parameter.name, term.label], f"k={small}"))
    return said


def _sentence(what: str, gain: float, override: str) -> str:
    return f"{what} (log evidence {gain:+,.1f}). To override, give {override}."

"""Choosing k: each smooth's basis grows until a larger one explains the data no better.

Each smooth is judged on its partial residuals, by the evidence of the exact posterior. Larger
bases are tried even when the current one looks roomy, since it cannot see a cycle that is shorter
than its knot spacing.
"""

from collections.abc import Container, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import scipy

from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Rows
from bayes_splines.latent.quadrature import ExactPosterior
from bayes_splines.model.evidence import Bins, Candidate, log_evidence_of, posterior_of
from bayes_splines.model.statistics import pooled, reduce_rows, rounding_rss
from bayes_splines.model.training import Training
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term, stated_size

FIRST_K_ALONE = 40
LARGEST_K_ALONE = 640
LARGEST_K = 320
MARGIN = 1.0
_ALWAYS_TRIED = 160
_SWEEPS = 3
_WIDEST_SURFACE = 1_000

type Profiles = Mapping[str, Profile]
# For some terms, a larger k and what it gains in log evidence.
type Sizes = dict[Term, tuple[Any, float]]


def at_first_sizes(candidate: Candidate) -> Candidate:
    terms = _growable(candidate.regression.design, candidate.training) if _alone(candidate) else []
    first = {term: min(FIRST_K_ALONE, most) for term, most in terms}
    return _resized(candidate, "mu", {term: k for term, k in first.items() if k > _size(term)})


def sized(
    candidate: Candidate, needed: Mapping[Term, float]
) -> tuple[Candidate, dict[tuple[str, str], float]]:
    """With each default k grown as far as the data ask, and the gains by parameter and term.

    Some terms of the mean grow only if they can gain what is `needed`.
    """
    regression, gains = candidate.regression, dict[tuple[str, str], float]()
    several = len(regression.design.terms) > 1 or not regression.reducible
    largest = LARGEST_K_ALONE if _alone(candidate) else LARGEST_K
    held = [term for term in needed if not _can_gain(candidate, term, largest, needed[term])]
    for _ in range(_SWEEPS if several else 1):
        # Until the mean has its size, the noise would only be describing the mean's misfit.
        if (better := next(larger_sizes(candidate, largest, MARGIN, held=held), None)) is None:
            break
        name, sizes = better
        candidate = _resized(candidate, name, {term: k for term, (k, _) in sizes.items()})
        for term, (_, gain) in sizes.items():
            gains[name, term.label] = gains.get((name, term.label), 0) + gain
    if regression.family.scale:
        candidate = _resized(candidate, "mu", _without_interpolating(candidate))
    return candidate, gains


def larger_sizes(
    candidate: Candidate,
    largest: int,
    margin: float,
    given_too: bool = False,
    held: Container[Term] = (),
) -> Iterator[tuple[str, Sizes]]:
    """For each parameter that has some, its terms' larger k that gain `margin` in log evidence."""
    training = candidate.training
    for name, design in candidate.regression.designs.items():
        if not any(term.size for term in design.terms):
            continue
        better, room = {}, _room(candidate, name)
        for term, most in _growable(design, training, given_too):
            ceiling = min(largest // _curves(term), most, room)
            if ceiling > _size(term) and term not in held:
                residuals = candidate.partial_residuals(name, term)
                better[term] = _best_size(term, training.profiles, residuals, ceiling, margin)
        better = {term: found for term, found in better.items() if found[0] > _size(term)}
        for term in (
            term for term in design.terms if term.size and not term.basis and term.width < room
        ):
            if found := _best_enlarged(candidate, name, term, margin, given_too):
                better[term] = found
        if better:
            yield name, better


def _can_gain(candidate: Candidate, term: Term, largest: int, needed: float) -> bool:
    """Whether its largest basis would gain so much, if it can grow at all."""
    profiles = candidate.training.profiles
    if not (most := term.largest_size(profiles)):
        return False
    rows = candidate.partial_residuals("mu", term)
    large = term.rebuilt(profiles, k=min(largest // _curves(term), most))
    now, then = (posterior_of(each, rows).log_evidence() for each in (term, large))
    return then - now >= needed


def _room(candidate: Candidate, name: str) -> int:
    """The most coefficients that a yes-or-no outcome can ask for.

    The evidence takes working residuals for Gaussian with a free σ, which misleads where one
    outcome is rare, or where the two are separated and the residuals all but vanish.
    """
    table, family = candidate.training.stored, candidate.regression.family
    if table is None or not (name == "zero" or (family.name == "binomial" and table.size is None)):
        return candidate.training.count + LARGEST_K_ALONE
    left = candidate.partial_residuals(name, None)
    separated = sum(left.map(lambda rows: rows.w @ rows.y**2)) < len(table) / 10
    zeros = int((table.y == 0).sum())
    return 0 if separated else min(zeros, len(table) - zeros)


def _alone(candidate: Candidate) -> bool:
    """Coefficients cost little where one λ and sufficient statistics are all there is."""
    return candidate.regression.reducible and len(candidate.regression.design.penalty) == 1


def _resized(candidate: Candidate, name: str, sizes: Mapping[Term, int]) -> Candidate:
    profiles = candidate.training.profiles
    return candidate.changed(name, {term: term.rebuilt(profiles, k=k) for term, k in sizes.items()})


def _growable(
    design: Design, training: Training, given_too: bool = False
) -> list[tuple[Term, int]]:
    """The terms whose k is ours to choose, with the largest that each could have."""
    sizes = ((term, term.largest_size(training.profiles, given_too)) for term in design.terms)
    return [(term, most) for term, most in sizes if most]


def _size(term: Term) -> int:
    assert term.basis is not None
    return term.basis.size


def _curves(term: Term) -> int:
    """How many share its basis, as the levels of a `by` do."""
    return max(round(term.width / _size(term)), 1)


def _without_interpolating(candidate: Candidate) -> dict[Term, int]:
    """Smaller k for saturated bases, if tied rows agree exactly, as rounded ones may by chance.

    A curve through every distinct point would take that agreement for proof that σ is zero.
    """
    design, training = candidate.regression.design, candidate.training
    distinct = {t: training.profiles[t.keys[0]].distinct for t, _ in _growable(design, training)}
    full = {t: count for t, count in distinct.items() if count <= min(_size(t), training.count - 1)}
    if not full:
        return {}
    reduced = pooled(reduce_rows(training.readable, design))
    centred = (
        reduced.triangle[:, -1]
        - reduced.triangle[:, :-1]
        @ (np.linalg.lstsq(reduced.root, reduced.projection, rcond=1e-13)[0])
    )
    if centred @ centred > 2 * rounding_rss(reduced):
        return {}
    return {term: max(2 * count // 3, 5) for term, count in full.items()}


def _best_size(
    term: Term, profiles: Profiles, rows: Rows, ceiling: int, margin: float
) -> tuple[int, float]:
    size, key = _size(term), term.keys[0]
    ladder = sorted({min(size * 2**rung, ceiling) for rung in range(9)})

    @cache
    def posterior(k: int) -> ExactPosterior:
        return posterior_of(term if k == size else term.rebuilt(profiles, k=k), rows)

    def smallest_adequate(sizes: list[int]) -> int:
        evidence = np.array([posterior(k).log_evidence() for k in sizes])
        return sizes[int(np.argmax(evidence >= evidence.max() - margin))]

    tried = [k for k in ladder if k <= _ALWAYS_TRIED] or ladder[:1]
    best = smallest_adequate(sorted({*ladder[:2], tried[-1]}))
    if best > size:
        best = smallest_adequate(sorted({*tried, best}))
    if ceiling > tried[-1] and _finer_structure(posterior(best), profiles[key], key, rows):
        best, tried = smallest_adequate(ladder), ladder
    while best >= tried[-1] and tried[-1] < ceiling:
        tried = ladder[: len(tried) + 1]
        best = smallest_adequate(tried)
    return best, posterior(best).log_evidence() - posterior(size).log_evidence()


def _best_enlarged(
    candidate: Candidate, name: str, term: Term, margin: float, given_too: bool
) -> tuple[Any, float] | None:
    """For a surface, each step takes the best next size. It looks one step past any that fails."""
    profiles = candidate.training.profiles
    if not (larger := term.enlarged(profiles, given_too)):
        return None
    rows = candidate.partial_residuals(name, term)

    first = highest = log_evidence_of(term, rows)
    best, patience = term, 1
    while larger := [each for each in larger if each.width <= _WIDEST_SURFACE]:
        scores = np.array([log_evidence_of(each, rows) for each in larger])
        chosen = int(np.argmax(scores > scores.max() - margin / 2))
        if scores[chosen] > highest + margin:
            best, highest, patience = larger[chosen], scores[chosen], 0
        elif not patience:
            break
        else:
            chosen, patience = -1, 0
        larger = larger[chosen].enlarged(profiles, given_too)
    return None if best is term else (stated_size(best), highest - first)


def _finer_structure(posterior: ExactPosterior, profile: Profile, key: str, rows: Rows) -> bool:
    """An F test of the fit against the means of narrow bins: cheaper than a large basis."""
    count = min(LARGEST_K_ALONE, profile.distinct // 2)
    within = Bins.of(rows, key, profile, count).rss
    lam = posterior.lam[posterior.log_density().argmax()]
    spare, left = count - posterior.spectrum.edf(lam), len(rows) - count
    gain = posterior.spectrum.residual_squares(lam) - within
    return bool(
        spare > 1 and gain * left > scipy.special.fdtri(spare, left, 0.999) * spare * within
    )

"""Choosing the axis: a smooth of a skewed x may be smoother along log(x − origin)."""

import numpy as np

from bayes_splines.inputs.profile import Profile
from bayes_splines.model.evidence import Bins, Candidate, at_mode, posterior_of
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

MARGIN = 3.0
# With half of the range empty, the rows say little of the axis, and the design speaks for the log.
_MARGIN_ACROSS_A_VOID = -2.0
_ORIGINS = 5


def on_log_axis(candidate: Candidate, name: str, term: Term) -> tuple[Term, float] | None:
    """The term on the best log axis and what that gains in log evidence, if it is to be taken."""
    profiles = candidate.training.profiles
    profile = profiles[term.keys[0]]
    extent, middle = profile.upper - profile.lower, profile.quantiles(np.array(0.5))
    if profile.distinct < 4 or middle - profile.lower > extent / 4:
        return None
    rows = candidate.partial_residuals(name, term)
    bins = Bins.of(rows, term.keys[0], profile, 1000) if len(term.keys) == 1 else None

    def log_evidence(term: Term) -> float:
        """A flat prior on the line favours neither axis once the line has unit length."""
        if bins is None:
            posterior = posterior_of(term, rows)
            spectrum, free = posterior.spectrum, ~Design((term,)).penalty.penalized
            volume = np.linalg.slogdet(spectrum.transform[free, : spectrum.free])[1]
            return posterior.log_evidence() - volume
        design = Design((term,))
        reduced = bins.reduced(design.matrix(bins.table))
        volume = np.log(np.abs(np.diag(reduced.root)[~design.penalty.penalized])).sum()
        return at_mode(reduced, design.penalty, reduced.typical_weight)[1] + volume

    terms = [term.rebuilt(profiles, axis="log", origin=each) for each in _origins(profile)]
    gains = np.array([log_evidence(each) for each in terms]) - log_evidence(term)
    # Readers know log x, so another origin must do clearly better.
    best = 0 if profile.lower > 0 and gains[0] > gains.max() - 2 * MARGIN else int(gains.argmax())
    void = np.diff(profile.landmarks).max() > extent / 2
    return (
        (terms[best], gains[best])
        if gains[best] > (_MARGIN_ACROSS_A_VOID if void else MARGIN)
        else None
    )


def _origins(profile: Profile) -> list[float]:
    """Zero if it can be, and then round distances below the data, from small to middling."""
    second = profile.landmarks[max(len(profile.landmarks) // 20, 1)] - profile.lower
    most = profile.quantiles(np.array(0.75)) - profile.lower
    shifts = np.geomspace(second / 5, max(most / 2, second), _ORIGINS)
    origins = [0.0] if profile.lower > 0 else []
    for shift in shifts:
        digits = int(1 - np.floor(np.log10(shift)))
        origins.append(round(float(profile.lower - shift), digits))
    return list(dict.fromkeys(origins))

"""A regular wave, which a penalty on curvature describes badly.

That penalty expects slow wiggles to be far the largest. So it can leave a fast wave to the noise:
to ar(), or among few rows to σ. The amplitude penalty, on few knots, expects no such thing.
"""

from bayes_splines.inputs.columns import Column
from bayes_splines.model.evidence import Candidate, log_evidence_of
from bayes_splines.terms.term import Term

MARGIN = 3.0
# Among more rows, either penalty finds the wave, and the curvature's has the better bands.
MOST_ROWS = 120
_SHARES = 1, 0.7, 0.5, 0.35


def as_waves(candidate: Candidate, x: Column, given_too: bool = False) -> list[dict[Term, Term]]:
    """Each smooth of x whose penalty is ours to choose, as a wave on ever fewer knots."""
    profiles, found = candidate.training.profiles, []
    for term in candidate.regression.design.terms:
        ours = term.setting("penalty") == "auto" and term.largest_size(profiles, given_too)
        if ours and term.basis and term.predictors[0] == x:
            for k in sorted({max(round(share * term.basis.size), 5) for share in _SHARES}):
                found.append({term: term.rebuilt(profiles, k=k, penalty="amplitude", knots="even")})
    return found


def among_few_rows(candidate: Candidate, rival: float) -> Candidate | None:
    """A lone Gaussian smooth as a wave, if that gains clearly more than the `rival` spots do."""
    regression, training = candidate.regression, candidate.training
    if training.count > MOST_ROWS or len(regression.design.terms) != 1 or not regression.reducible:
        return None
    (term,) = regression.design.terms
    if not term.axes or not (changes := as_waves(candidate, term.axes[0])):
        return None
    scores = [log_evidence_of(each[term], training.readable) for each in changes]
    if max(scores) < log_evidence_of(term, training.readable) + rival + MARGIN:
        return None
    return candidate.changed("mu", changes[scores.index(max(scores))])

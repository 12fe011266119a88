"""The moves of a categorical model. It has no one residual to screen them by, so each is fitted."""

import numpy as np

from bayes_splines.search import axes, moves, sizes
from bayes_splines.search.candidates import Candidate
from bayes_splines.search.moves import Move
from bayes_splines.support import limits
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.tunable import Tunable

# The estimated log Bayes factor that makes the search fit a move in full.
_ALWAYS_FITTED = np.inf


def to_larger_basis(
    candidate: Candidate, name: str, term: Tunable, even_if_given: bool = False
) -> Move | None:
    """Propose the next larger basis for a term, if some contrast of the levels uses much of it.

    `even_if_given` allows growth beyond a k that the user gave.
    """
    design = candidate.regression.design
    column_edf = candidate.approximation.fits[name].solution.column_edf.reshape(-1, design.width)
    edf = column_edf[:, design.place(term)].sum(axis=1).max()
    if isinstance(term, RandomEffect) or edf <= sizes.CROWDED * term.width:
        return None

    profiles = candidate.training.profiles
    if isinstance(term, Smooth):
        k = min(2 * term.size[0], term.largest_size(profiles, even_if_given), sizes.LARGEST_K)
        larger_terms: list[Tunable] = [term.rebuilt(profiles, k=k)] if k > term.size[0] else []
    else:
        larger_terms = term.enlarged(profiles, even_if_given)
    if not larger_terms:
        return None
    larger = larger_terms[-1]
    if (design.width + larger.width - term.width) * len(column_edf) > limits.COEFFICIENTS:
        return None
    return sizes.growth(candidate, name, term, larger, _ALWAYS_FITTED)


def to_log_axis(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose to smooth along log x, or the log of a shifted x, if x is skewed to the right."""
    profiles = candidate.training.profiles
    if not isinstance(term, Smooth) or not axes.suits_a_log_axis(term, profiles):
        return None
    logged = term.rebuilt(profiles, axis="log")
    return axes.change_of_axis(candidate, name, term, logged, moves.LOG_AXIS, _ALWAYS_FITTED)

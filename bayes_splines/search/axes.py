"""Moves that change a smooth's prior and not its size: a log axis, a penalty or a pin."""

from collections.abc import Mapping

import numpy as np

from bayes_splines.inputs.profile import Profile
from bayes_splines.search import moves
from bayes_splines.search.candidates import Candidate
from bayes_splines.search.moves import Move
from bayes_splines.terms.groups import RandomCurves
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.tunable import Tunable

# The number of origins below the data that are tried. The evidence changes slowly with the origin.
_ORIGINS = 4
# An axis is judged well enough from this many cells.
_MOST_CELLS = 300
# A pin is weighed only where the groups' curves spread by less than this share of their widest.
_NARROW = 0.5
# With fewer distinct x, a curve can pass through them all on any axis.
_FEWEST_DISTINCT = 4
# x is skewed enough for a log axis if its median lies in this lowest share of its range.
_SKEWED = 0.25
# The nearest origin lies below the data by a fifth of the span of their lowest twentieth, where
# the axis is close to a plain log. Further than half way to the upper quartile, it is near linear.
_LOWEST_PART = 20
_NEAREST_DIVISOR = 5
_UPPER_QUARTILE = 0.75


def to_log_axis(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose to smooth along log(x − origin), if x is skewed to the right.

    Each of a few origins is fitted to the term's binned partial residuals. The one proposed has the
    largest sum of its log Bayes factor there and its prior log odds.

    A log axis lets the curve bend quickly at small x, where the rows are dense, and slowly in the
    long tail. Returns the proposed change for the model search to try, or None.
    """
    profiles = candidate.training.profiles
    if not isinstance(term, Smooth) or not suits_a_log_axis(term, profiles):
        return None
    profile = profiles[term.keys[0]]
    extent = profile.upper - profile.lower
    cells = candidate.cells(name, term).coarsened(_MOST_CELLS)
    if not cells.determine(term):
        return None

    # `landmarks` are quantiles of the distinct x. A gap of half the range suggests that x was laid
    # out on a log scale, as doses are, so the log axis then gets higher prior odds.
    half_is_empty = np.diff(profile.landmarks).max() > extent / 2
    log_unit = candidate.log_unit(name)
    linear_log_evidence = cells.fit(term, log_unit).log_evidence
    proposals = []
    for origin in _origins(profile):
        logged = term.rebuilt(profiles, axis="log", origin=origin)
        log_odds = moves.LOG_AXIS_ACROSS_A_GAP if half_is_empty else moves.LOG_AXIS
        if profile.lower > 0 and origin != 0:
            # Plain log x is possible and easier to read, so a shifted log gets lower prior odds.
            log_odds += moves.OTHER_ORIGIN
        log_bayes_factor = cells.fit(logged, log_unit).log_evidence - linear_log_evidence
        proposals.append(change_of_axis(candidate, name, term, logged, log_odds, log_bayes_factor))
    return max(proposals, key=lambda move: move.promise)


def change_of_axis(
    candidate: Candidate,
    name: str,
    term: Smooth,
    logged: Smooth,
    log_odds: float,
    log_bayes_factor: float,
) -> Move:
    """State the move from a smooth to one on a log axis, given its prior odds and its evidence."""
    assert logged.axis is not None
    label = candidate.regression.family.parameter(name).qualified(term.label)
    rise = log_bayes_factor + log_odds
    meaning = f"{label} is smooth along {logged.axis.describe(term.predictors[0].name)}"
    return Move("axis", name, term, logged, log_odds, rise, meaning, "axis='linear'")


def suits_a_log_axis(term: Smooth, profiles: Mapping[str, Profile]) -> bool:
    """Test whether the search may still give a smooth a log axis, and its x is skewed enough."""
    profile = profiles[term.keys[0]]
    if term.setting("axis") != "auto" or term.axis or profile.distinct < _FEWEST_DISTINCT:
        return False
    median = profile.quantiles(np.array(0.5))
    return bool(median - profile.lower <= _SKEWED * (profile.upper - profile.lower))


def to_pinned_curves(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose to pin the wiggles of groups' curves where the groups are most alike, if anywhere.

    Each group's random curve is a line plus a spline (its "wiggles"). Pinning makes the spline zero
    at the start, middle or end of x, as suits the growth of animals that are born alike. A place is
    considered if the curves' sd there is well below the largest of the three. Once the values are
    pinned, the next proposal is to make the spline's slope zero there too.

    Returns a change for the model search to try, or None. A term is `settled`, and left alone, if
    the formula gives its size, penalty or pin.
    """
    if not isinstance(term, RandomCurves) or term.settled or term.pin_slope:
        return None
    if term.pin:
        return _to_pin(candidate, name, term, term.pinned(term.pin, pin_slope=True))
    place = candidate.regression.designs[name].place(term)
    spreads = term.spread_at_pins(candidate.coefficients(name)[place])
    narrow = [pin for pin, spread in spreads.items() if spread < _NARROW * max(spreads.values())]
    offers = [_to_pin(candidate, name, term, term.pinned(pin)) for pin in narrow]
    if len(offers) > 1:
        # Unpinned curves can take over some of the population's shape, so their spread is too rough
        # a guide to choose between two places.
        return max(offers, key=lambda move: candidate.after(move).score)
    return offers[0] if offers else None


def _to_pin(candidate: Candidate, name: str, term: RandomCurves, pinned: RandomCurves) -> Move:
    """Build the model search's proposal to replace random curves by their `pinned` version.

    Each group's curve is a line plus a spline (its "wiggles"). Pinning makes the spline zero at the
    start, middle or end of x, which suits groups that are alike there. The proposal has the prior
    log odds `moves.PIN`, an infinite estimated rise in score so that it is always fitted, a
    sentence for the summary, and the keyword by which a user can forbid it.
    """
    label = candidate.regression.family.parameter(name).qualified(term.label)
    what = "wiggles and their slopes" if pinned.pin_slope else "wiggles"
    meaning = (
        f"{label} varies least at the {pinned.pin} of {term.x.name}, so its {what} are pinned there"
    )
    return Move("pin", name, term, pinned, moves.PIN, np.inf, meaning, "pin=None")


def to_other_penalty(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose that the model search try a term's alternative penalty, if it has one.

    A nearly additive surface may have its interaction shrunk harder, and rough random curves may
    have their slope penalized in place of their curvature. The change has the prior log odds
    `moves.OTHER_PENALTY`. Its rise in log evidence has no cheap estimate, and is set to infinity so
    that the change is always fitted, and first.
    """
    other = term.alternative(candidate.training.profiles)
    if other is None:
        return None
    label = candidate.regression.family.parameter(name).qualified(term.label)
    meaning = f"{label} {other.meaning}"
    return Move(
        "penalty", name, term, other.term, moves.OTHER_PENALTY, np.inf, meaning, other.override
    )


def _origins(profile: Profile) -> list[float]:
    """List the origins to try for an axis log(x − origin).

    A smooth of a right-skewed x may fit better on such an axis, and the model search compares
    these. `profile` summarizes the distribution of x, and its `landmarks` are quantiles of the
    distinct x.

    They are zero, if x is positive, and a few values at geometrically spaced distances below the
    smallest x. Each is rounded at the second significant digit of its distance, to read well.
    """
    low_landmark = profile.landmarks[max(len(profile.landmarks) // _LOWEST_PART, 1)]
    to_low_landmark = low_landmark - profile.lower
    to_upper_quartile = profile.quantiles(np.array(_UPPER_QUARTILE)) - profile.lower
    nearest = to_low_landmark / _NEAREST_DIVISOR
    furthest = max(to_upper_quartile / 2, to_low_landmark)

    origins = [0.0] if profile.lower > 0 else []
    for distance in np.geomspace(nearest, furthest, _ORIGINS):
        decimals = int(1 - np.floor(np.log10(distance)))
        origins.append(round(float(profile.lower - distance), decimals))
    return list(dict.fromkeys(origins))

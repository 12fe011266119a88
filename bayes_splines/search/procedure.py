"""The search itself: a greedy climb from the formula as written, with and without ar()."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bayes_splines.model.regression import Regression
from bayes_splines.model.training import Training
from bayes_splines.priors import Priors
from bayes_splines.search import axes, levels, noise, sizes, spots
from bayes_splines.search.candidates import Candidate
from bayes_splines.search.moves import Move
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.tunable import Tunable

# A function that proposes a move, given a model, the name of a parameter and one of its terms.
type Proposer = Callable[[Candidate, str, Tunable], Move | None]

# The moves open to `least_squares`, which are those that add no smoothing parameter.
FOR_ONE_LAMBDA: tuple[Proposer, ...] = (
    axes.to_pinned_curves,
    axes.to_other_penalty,
    axes.to_log_axis,
    sizes.to_larger_basis,
)

# The moves open to a categorical model.
FOR_LEVELS: tuple[Proposer, ...] = (
    axes.to_other_penalty,
    levels.to_log_axis,
    levels.to_larger_basis,
)

# Estimated rises in the score are rough, and one move can open the way to others. So a climb is
# assumed to be able to rise by this multiple of its estimates, plus this much log evidence.
_ESTIMATE_MULTIPLE = 2
_UNFORESEEN_RISE = 40.0


class _Option(NamedTuple):
    """One kind of move for one term. The term is known by its position, which moves preserve."""

    propose: Proposer
    parameter: str
    position: int

    def move_from(self, candidate: Candidate) -> Move | None:
        """Propose this kind of change to one term of a model, such as a larger basis.

        Returns None unless its `promise`, the estimated rise in log evidence plus prior log odds,
        is positive. So the search spends a full fit only on changes that are likely to help.
        """
        term = candidate.regression.designs[self.parameter].terms[self.position]
        assert isinstance(term, Tunable)
        move = self.propose(candidate, self.parameter, term)
        if move is not None and move.promise > 0:
            return move
        return None


def best_model(regression: Regression, training: Training, *, noise_too: bool) -> Candidate:
    """Choose the model that `fit` samples, by greedy search on log evidence plus prior log odds.

    The search chooses each smooth's axis (linear or log), basis size, penalty and rough spots
    (stretches of x with extra curvature). With `noise_too`, it also weighs noise that tied rows
    share, and autocorrelated noise.
    """
    if regression.family.nominal:
        return _finished(climb(_starting_model(regression, training), FOR_LEVELS), regression)
    first = _starting_model(replace(regression, noise_weighed=noise_too), training)
    first = _with_requested_spots(first)

    proposers = [*FOR_ONE_LAMBDA, spots.to_rough_spot]
    add_series = None
    if noise_too:
        proposers.append(noise.to_shared_noise)
        add_series = noise.to_series(first)

    if add_series is None:
        best = climb(first, proposers)
    else:
        best = _best_with_or_without_series(first, add_series, proposers)
    return _finished(best, regression)


def _with_requested_spots(candidate: Candidate) -> Candidate:
    """Give each smooth with `adaptive=True` one stretch of x with extra curvature (a "rough spot").

    The user asked for it, so the likeliest stretch is added even if the evidence is against it.
    """
    for term in candidate.regression.design.smooths:
        if term.setting("adaptive") is True:
            move = spots.to_rough_spot(candidate, "mu", term, forced=True)
            if move is not None:
                candidate = candidate.after(move)
    return candidate


def _best_with_or_without_series(
    first: Candidate, add_series: Move, proposers: Sequence[Proposer]
) -> Candidate:
    """Search once with autocorrelated errors and once with independent ones, and keep the better.

    A large basis or a rough spot (a stretch of extra curvature) can absorb correlated noise, and ρ
    near 1 can absorb a sharp feature. So neither is added on top of the other's result: both
    searches start from `first`. `add_series` is the change that adds the AR(1) term, and the
    `proposers` suggest the other changes.
    """
    # ar() most easily absorbs a regular wave, so both searches are offered a prior that suits one.
    proposers = [*proposers, sizes.to_wave]
    correlated = climb(first.after(add_series), proposers)

    # With independent errors k is capped, since a huge basis would only imitate correlated noise.
    capped = partial(sizes.to_larger_basis, largest=sizes.LARGEST_K_AGAINST_AR)
    proposers = [capped if propose is sizes.to_larger_basis else propose for propose in proposers]
    independent = climb(first, proposers, to_beat=correlated.score)

    # AR(1) must also beat a curve that follows every spike. That rival may be fitting outliers, so
    # it serves only as a test, and is never returned.
    rival = _with_spikes_fitted(independent, to_beat=correlated.score)
    return correlated if correlated.score > rival.score else independent


def _with_spikes_fitted(independent: Candidate, to_beat: float) -> Candidate:
    """Let a model with independent errors fit its spikes, as a fair rival to one with AR(1) noise.

    A spike in the curve can pass for autocorrelation. So stretches of extra curvature ("rough
    spots") are added, with no spike treated as an outlier. If the result's log evidence plus prior
    log odds exceeds `to_beat`, that of the AR(1) model, the caller rejects the AR(1) model.
    """
    # There is nothing to try if the model already wins, or is too far behind to catch up.
    shortfall = to_beat - independent.score
    if not 0 < shortfall < _UNFORESEEN_RISE:
        return independent
    to_any_spot = partial(spots.to_rough_spot, robust=False)
    return climb(independent, [to_any_spot], to_beat)


def best_closed_form(regression: Regression, training: Training) -> Regression:
    """Choose each smooth's axis, size and penalty for `least_squares`, by greedy search.

    That classical fit is limited to changes that add no smoothing parameter: a log axis, a larger
    basis, or another penalty. Returns the model with the best log evidence plus prior log odds.
    """
    return climb(_starting_model(regression, training), FOR_ONE_LAMBDA).regression


def best_withheld(regression: Regression, training: Training) -> Move | None:
    """Find the best change of model that the user ruled out, by giving k or independent errors.

    Each such move from the finished model is fitted in full. The one returned raises the score (log
    evidence plus prior log odds) most, and its `promise` is that rise, which may be negative. The
    model checks use it to warn that such a setting goes against the data.
    """
    # If the fit counted duplicated rows once, the changes are judged on the distinct rows too.
    if regression.copies:
        training = training.on(regression.counted(training.table))
    current = Candidate(replace(regression, priors=Priors()), training)

    options = list(_options(current, [_to_larger_than_given]))
    noise_is_untried = not (regression.noise_weighed or regression.family.nominal)
    # If the search was held to independent errors, try noise that tied rows share, and AR(1) noise.
    if noise_is_untried:
        options += _options(current, [noise.to_shared_noise])
    proposals = [option.move_from(current) for option in options]
    if noise_is_untried:
        proposals.append(noise.to_series(current))

    fitted = []
    for move in proposals:
        if move is not None:
            rise = current.after(move).score - current.score
            fitted.append(replace(move, promise=rise))
    return max(fitted, key=lambda move: move.promise, default=None)


def _to_larger_than_given(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose a larger basis for a term whose k the user fixed. Other terms get no proposal.

    This serves the check that warns when a given k is too small for the data.
    """
    profiles = candidate.training.profiles
    if isinstance(term, Smooth):
        free_to_grow = bool(term.largest_size(profiles))
    else:
        free_to_grow = bool(term.enlarged(profiles))
    if free_to_grow:
        return None
    if candidate.regression.family.nominal:
        return levels.to_larger_basis(candidate, name, term, even_if_given=True)
    return sizes.to_larger_basis(candidate, name, term, even_if_given=True)


def climb(
    current: Candidate, proposers: Sequence[Proposer], to_beat: float = -float("inf")
) -> Candidate:
    """Search greedily from a model, until no move raises its log evidence plus prior log odds.

    A move is one change to one term, such as a larger basis, and each of the `proposers` suggests
    one kind. This is the package's automatic model selection.

    Each round proposes every kind of move for every term, and fits the proposals in order of their
    estimated rise in that score. A kind of move that fails for a term is not proposed again. The
    search stops early if even an optimistic total of the estimates falls short of `to_beat`.
    """
    options = list(_options(current, proposers))
    while True:
        proposals = _proposals(current, options)
        estimated_rise = sum(move.promise for move in proposals.values())
        optimistic_score = current.score + _ESTIMATE_MULTIPLE * estimated_rise + _UNFORESEEN_RISE
        if optimistic_score < to_beat:
            return current

        start_of_round = current
        for option in sorted(proposals, key=lambda option: -proposals[option].promise):
            # Once the model has changed, a proposal is out of date and must be made again.
            move = proposals[option] if current is start_of_round else option.move_from(current)
            if move is None:
                continue
            moved = current.after(move)
            if moved.score > current.score:
                current = moved
            else:
                options.remove(option)
        if current is start_of_round:
            return current


def _proposals(candidate: Candidate, options: Sequence[_Option]) -> dict[_Option, Move]:
    """Collect the changes to a model that are worth fitting in one round of the greedy search.

    An option pairs a term with a kind of change, such as a larger basis. It is left out if its
    change is not expected to improve the model.
    """
    proposals = {}
    for option in options:
        move = option.move_from(candidate)
        if move is not None:
            proposals[option] = move
    return proposals


def _options(candidate: Candidate, proposers: Sequence[Proposer]) -> Iterator[_Option]:
    """List what the greedy search may try: each kind of change, for each tunable penalized term.

    Each of the `proposers` suggests one kind of change, such as a larger basis or a log axis.
    """
    cells = candidate.regression.cells
    for parameter, design in candidate.regression.modelled:
        for position, term in enumerate(design.terms):
            # Only a survival model has `cells`, the time intervals of its hazard. Its terms in time
            # are skipped: time is also the response, so residuals along it suggest nothing.
            if cells is not None and cells.changes(term):
                continue
            if isinstance(term, Tunable) and term.penalty:
                for propose in proposers:
                    yield _Option(propose, parameter.name, position)


def _starting_model(regression: Regression, training: Training) -> Candidate:
    """Build the search's first model: the formula as written, under the default priors.

    The user's priors are set aside so that no automatic choice depends on them.
    """
    with_default_priors = replace(regression, priors=Priors())
    return Candidate(sizes.at_first_sizes(with_default_priors, training), training)


def _finished(best: Candidate, written: Regression) -> Candidate:
    """Give the chosen model the user's priors again, and a sentence that reports each choice.

    The search ran under the default priors, so that no choice depends on the user's. `written` is
    the model as the user gave it, and the result is the one that is sampled.
    """
    sentences = (*written.choices, *map(str, best.choices.values()))
    regression = replace(best.regression, priors=written.priors, choices=sentences)
    finished = Candidate(regression, best.training)
    # `problem` caches a model's design matrices, response and priors. If the user kept the default
    # priors, the search's is still right, and is passed on to save building it again.
    if written.priors == Priors() and "problem" in vars(best):
        problem = best.problem
        # A copy forgets the cached posterior mode, which sufficient statistics (`reduced`) quickly
        # give again. The draws are then exactly those of the chosen formula written out, whichever
        # way the search came to it.
        if best.choices and problem.reduced is not None:
            problem = replace(problem)
        vars(finished)["problem"] = problem
    return finished

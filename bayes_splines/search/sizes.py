"""A smooth's k: where it starts, and the move to a larger basis.

A basis may be too small because the curve already uses most of it, or because it cannot see a cycle
that is shorter than its knot spacing. The second shows in the spectrum of its residuals.
"""

import numpy as np

from bayes_splines.latent.groups import pooled
from bayes_splines.model.regression import Regression
from bayes_splines.model.statistics import reduce_rows, rounding_rss
from bayes_splines.model.training import Training
from bayes_splines.search import moves, periodogram
from bayes_splines.search.candidates import Candidate
from bayes_splines.search.cells import Cells
from bayes_splines.search.moves import Move
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.tunable import Tunable, stated_size

# The largest k of a lone Gaussian smooth, whose fit is cheap at any size, and of any other smooth.
LARGEST_K_ALONE = 640
LARGEST_K = 320
# Where ar() is a rival, a still larger basis would only imitate correlated noise.
LARGEST_K_AGAINST_AR = 160
# The most columns of a surface. The cost of a fit grows as their cube.
_WIDEST_SURFACE = 1_000
# A term whose edf is over this share of its columns may be limited by its basis.
CROWDED = 0.4
# The log likelihood ratio that the residuals' spectrum must show before a fit is spent on it.
_WORTH_A_TRY = 3.0
# Only the largest few sizes are fitted, since a larger basis can do what a smaller one can.
_SIZES_TRIED = 2
# In half cycles over the data. The penalty on curvature serves slower waves well.
_SLOWEST_WAVE = 5
# Depending on its phase, a wave spreads over this many neighbouring cosine coefficients.
_PEAK_WIDTH = 3
# A cubic spline follows a sine wave closely with three knots to a cycle.
_KNOTS_A_CYCLE = 3
_SPLINE_DEGREE = 3
# The smallest basis to which a saturated one is cut, so that it can still bend.
_SMALLEST_K = 5
# Singular values below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-13


def at_first_sizes(regression: Regression, training: Training) -> Regression:
    """Set the basis sizes from which the search starts.

    They are the terms' own, unless a curve could then fit every row exactly and drive σ to zero.
    """
    if not regression.family.scale:
        return regression
    return _without_interpolating(regression, training)


def to_larger_basis(
    candidate: Candidate,
    name: str,
    term: Tunable,
    even_if_given: bool = False,
    largest: int = LARGEST_K_ALONE,
) -> Move | None:
    """Propose a larger basis for a term of the parameter `name`, or None if none seems to help.

    Each size is fitted to the term's binned partial residuals, with robust weights. Its estimated
    rise in the score is its log Bayes factor there, plus prior log odds for each doubling. A
    spline's k stays within `largest`. `even_if_given` allows growth beyond a k that the user gave.
    """
    if isinstance(term, RandomEffect):
        return None
    if isinstance(term, Smooth):
        larger_terms = _larger_splines(candidate, name, term, even_if_given, largest)
    else:
        larger_terms = _larger_surfaces(candidate, name, term, even_if_given)
    if not larger_terms:
        return None

    cells = candidate.cells(name, term).robustly_weighted
    # With too few bins (cells), the unpenalized columns fit exactly, and no size can be judged.
    if not cells.determine(term):
        return None
    # The scale of the prior on the smoothing sd, so that trial fits have the whole model's prior.
    log_unit = candidate.log_unit(name)
    current_log_evidence = cells.fit(term, log_unit).log_evidence

    best = None
    best_rise = 0.0
    while larger_terms:
        proposals = []
        for larger in larger_terms:
            log_bayes_factor = cells.fit(larger, log_unit).log_evidence - current_log_evidence
            proposals.append(growth(candidate, name, term, larger, log_bayes_factor))
        step = max(proposals, key=lambda move: move.promise)
        if step.promise <= best_rise:
            break
        best = step
        best_rise = step.promise
        # A surface grows a little at a time, so it goes on for as long as the estimate rises.
        larger_terms = _enlarged(candidate, larger_terms[proposals.index(step)], even_if_given)
    return best


def to_wave(candidate: Candidate, name: str, term: Tunable) -> Move | None:
    """Propose to model a smooth as a regular wave: an amplitude penalty, on evenly spaced knots.

    A penalty on curvature expects slow wiggles to be far the largest, so it penalizes a fast wave
    heavily and would leave it to be taken for AR(1) noise. The wave's frequency is the highest peak
    in the spectrum of the detrended, whitened partial residuals, and it sets the number of knots.
    """
    profiles = candidate.training.profiles
    if not isinstance(term, Smooth) or term.setting("penalty") != "auto" or term.periodic:
        return None
    # `largest_size` is 0 if the user gave k, which is then the upper limit.
    largest = min(term.largest_size(profiles), LARGEST_K_AGAINST_AR) or term.size[0]

    cells = candidate.cells(name, term)
    index = np.arange(len(cells))
    trend = np.polyval(np.polyfit(index, cells.table.y, 1), index)
    power = periodogram.cosine_power(cells.table.y - trend, whiten=True)
    summed = np.convolve(power, np.ones(_PEAK_WIDTH), "same")
    peaks = summed[_SLOWEST_WAVE : largest // 2] / periodogram.noise_level(power)
    if not len(peaks):
        return None

    # Cosine j makes j half cycles over the data, and a peak lies between cosines j and j + 1.
    half_cycles = _SLOWEST_WAVE + int(peaks.argmax()) + 0.5
    cycles = half_cycles / 2
    k = min(round(_KNOTS_A_CYCLE * cycles) + _SPLINE_DEGREE, largest)
    wave = term.rebuilt(profiles, k=k, penalty="amplitude", knots="even")
    # The expected gain in log evidence, less the least that would repay a fit, ranks the move.
    rise = periodogram.log_bayes_factor_of_peak(peaks) - _WORTH_A_TRY
    meaning = f"{term.label} oscillates regularly, so its amplitude is penalized, not its curvature"
    override = "penalty='curvature'"  # What a user would write to undo the move.
    return Move("wave", name, term, wave, moves.OTHER_PENALTY, rise, meaning, override)


def growth(
    candidate: Candidate, name: str, term: Tunable, larger: Tunable, log_bayes_factor: float
) -> Move:
    """State the move from a term to a `larger` one, given an estimate of its log Bayes factor."""
    label = candidate.regression.family.parameter(name).qualified(term.label)
    log_odds = moves.EACH_DOUBLING * np.log2(larger.width / term.width)
    rise = log_bayes_factor + log_odds
    meaning = f"{label} needs a larger basis, so it has k = {stated_size(larger)}"
    return Move("size", name, term, larger, log_odds, rise, meaning, f"k={stated_size(term)}")


def _larger_splines(
    candidate: Candidate, name: str, term: Smooth, even_if_given: bool, largest: int
) -> list[Tunable]:
    """Rebuild a spline at those of the sizes 2k, 4k, 8k, … that are worth fitting.

    A size qualifies if the residuals' spectrum has power that it could newly follow. 2k also
    qualifies if the term's edf is already a large share of its columns. The model search tries
    these, in case k is too small for the curve.
    """
    profiles = candidate.training.profiles
    size = term.size[0]
    if not _is_lone_gaussian_smooth(candidate.regression):
        largest = min(largest, LARGEST_K)
    # With `by`, the term has a curve for each level, and the curves share the limit.
    curves = max(round(term.width / size), 1)
    ceiling = min(largest // curves, term.largest_size(profiles, even_if_given))
    if ceiling <= size:
        return []
    doublings = int(np.ceil(np.log2(ceiling / size)))
    larger_sizes = [min(size * 2**doubling, ceiling) for doubling in range(1, doublings + 1)]

    time_index = candidate.regression.design.time_index if name == "mu" else None
    along_ar = time_index is not None and time_index.t == term.predictors[0] and not term.periodic
    cells = candidate.cells(name, term).robustly_weighted
    standardized = cells.by_level(cells.residuals * np.sqrt(cells.table.w))
    wanted = set()
    for k in larger_sizes:
        if periodogram.log_likelihood_ratio_of_band(standardized, k, along_ar) > _WORTH_A_TRY:
            wanted.add(k)
    if candidate.edf(name, term) > CROWDED * term.width:
        wanted.add(larger_sizes[0])
    return [term.rebuilt(profiles, k=k) for k in sorted(wanted)[-_SIZES_TRIED:]]


def _larger_surfaces(
    candidate: Candidate, name: str, term: Tunable, even_if_given: bool
) -> list[Tunable]:
    """Rebuild a surface at each next larger size, if there is a sign that its basis is too small.

    The signs are an edf that is a large share of its columns, and waves in its residuals.
    """
    larger_terms = _enlarged(candidate, term, even_if_given)
    if not larger_terms:
        return []
    crowded = candidate.edf(name, term) > CROWDED * term.width
    if crowded or _waves_along_a_margin(candidate.cells(name, term), term):
        return larger_terms
    return []


def _waves_along_a_margin(cells: Cells, term: Tunable) -> bool:
    """Test whether a surface's residuals, ordered along any axis, have waves that need twice k.

    It is a cheap sign that the basis is too small, which decides whether a larger one is fitted.
    `cells` holds the residuals, and k is the basis size along that axis.
    """
    standardized = cells.residuals * np.sqrt(cells.table.w)
    for x, k in zip(term.axes, term.size, strict=False):
        in_order = standardized[np.argsort(cells.table.values[x.key])]
        if periodogram.log_likelihood_ratio_of_band([in_order], 2 * k) > _WORTH_A_TRY:
            return True
    return False


def _enlarged(candidate: Candidate, term: Tunable, even_if_given: bool) -> list[Tunable]:
    """List a surface's next larger versions, except any with too many columns to fit quickly.

    The model search tries these, in case the surface's basis is too small for the data.
    """
    larger_terms = term.enlarged(candidate.training.profiles, even_if_given)
    return [larger for larger in larger_terms if larger.width <= _WIDEST_SURFACE]


def _is_lone_gaussian_smooth(regression: Regression) -> bool:
    """Test whether a model is Gaussian with constant σ and one λ, so a large basis is cheap.

    The search lets the basis of such a model grow further than that of any other.
    """
    design = regression.design
    return (
        regression.family.conjugate
        and len(regression.modelled) == 1
        and len(design.penalty) == 1
        and not design.extra_parameters
    )


def _without_interpolating(regression: Regression, training: Training) -> Regression:
    """Shrink saturated bases if the model would otherwise fit every row exactly.

    A basis is saturated if it has a function for each distinct x. If rows with the same x happen to
    agree exactly, it leaves no residual, and the posterior of σ collapses to zero. Such a basis is
    cut to two thirds of the number of distinct x, unless the user gave its k.
    """
    design = regression.design
    profiles = training.profiles
    smaller_sizes = {}
    for term in design.smooths:
        if not term.largest_size(profiles):
            continue
        distinct = profiles[term.keys[0]].distinct
        if distinct <= term.size[0] and distinct < training.count:
            smaller_sizes[term] = max(2 * distinct // 3, _SMALLEST_K)
    if not smaller_sizes:
        return regression

    # With [X y] = QR, the unpenalized fit has the residual sum of squares ‖R [−θ, 1]‖².
    reduced = pooled(reduce_rows(training.readable, design))
    coefficients = np.linalg.lstsq(reduced.root, reduced.projection, rcond=_RANK_TOLERANCE)[0]
    residuals = reduced.triangle @ np.append(-coefficients, 1)
    if residuals @ residuals > 2 * rounding_rss(reduced):
        return regression
    smaller = {term: term.rebuilt(profiles, k=k) for term, k in smaller_sizes.items()}
    return regression.with_design("mu", design.replacing(smaller))

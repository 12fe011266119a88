"""Finding rough spots, where a curve changes faster than one λ can follow.

Spots of every width, at every place, are weighed at once: each adds a few columns to the current
fit, so its evidence follows from a small eigenproblem. The likeliest is kept, and the search goes
on. Outliers and uneven noise can pass for roughness, so the spots must explain more than they do.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from bayes_splines.bases import spots
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.latent.penalized import Solution, deviance, solve
from bayes_splines.latent.reduction import Reduced
from bayes_splines.model.evidence import Bins, Candidate, at_mode, for_other_noise, log_prior
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design
from bayes_splines.terms.term import Term

MOST_SPOTS, _FEWEST_VALUES = 4, 20
# In log evidence: what each spot after the first must gain, and what all must where that evidence
# is only the working response's.
_LATER, _STAND_IN = 0.5, 2.0
_BINS, _RANK, _SAMPLE = 512, 5, 50_000
# Beside a spot the rest of the curve can be smoother, so these are added to its log λ.
_STIFFER = np.array([0.0, 1.5, 3.5, 7.0])
_LOG_TAU = np.arange(-4.0, 9.0)
_STEPS = 512


def with_spots(candidate: Candidate, term: Term, forced: bool) -> tuple[Term, float, bool] | None:
    """The term with any spots, what they gain in log evidence, and whether to take them."""
    profiles, key, family = candidate.training.profiles, term.keys[0], candidate.regression.family
    if profiles[key].distinct < _FEWEST_VALUES and not forced:
        return None
    rows = candidate.partial_residuals("mu", term)
    if not family.scale:
        rows = _tamed(rows, candidate, term)
    bins = Bins.of(rows, key, profiles[key], _BINS)
    search = _Search.of(term, bins, profiles[key].lower, profiles[key].upper)
    plain = fit = _Fit.of(term, bins)
    rival = cache(lambda: 0.0 if family.discrete or forced else _noise_gain(plain, rows))
    # Among very many rows, even a plain sine gains a little from a wide spot.
    margin = max(2 * np.log(len(rows) / 1000), 0 if candidate.regression.reducible else _STAND_IN)
    stretches, taken, cost = list[list[str | float]](), list[Array](), 0.0
    # Spots that share a place leave narrow ridges, unless the coefficients integrate out.
    may_overlap = candidate.regression.reducible
    # A basis that has grown to follow a sharp feature no longer needs to.
    assert term.basis is not None
    if term.basis.size > 40 and term.largest_size(profiles):
        fit = _Fit.of(term.rebuilt(profiles, k=40), bins)
    while len(stretches) < MOST_SPOTS:
        gain, ends, start = search.best(fit)
        if gain < margin + _LATER * bool(stretches) and (stretches or not forced):
            break
        if not stretches and fit is plain and rival() > 3 * (gain + 5):
            break
        if not may_overlap and any(_overlap(ends, each) for each in taken):
            break
        taken.append(ends)
        stretches.append(term.stretch(ends))
        better = _Fit.of(fit.term.rebuilt(profiles, adaptive=list(stretches)), bins, start)
        # What it costs to have searched for the place.
        cost += max(better.log_evidence - fit.log_evidence - gain, 0) if gain < 10 else 6
        fit = better
    if not stretches:
        return None
    if fit.term.basis.size < term.basis.size:  # type: ignore[union-attr]
        large = _Fit.of(term.rebuilt(profiles, adaptive=stretches), bins, fit.solution.lam)
        fit = large if large.log_evidence > fit.log_evidence + 1 else fit
    gain = fit.log_evidence - cost - plain.log_evidence
    more = _companions(fit, taken, bins.table.values[key]) if may_overlap else []
    stretches += map(term.stretch, more)
    rough = fit.term.rebuilt(profiles, adaptive=stretches) if more else fit.term
    return rough, gain, forced or gain > max(rival(), margin)


def _overlap(one: Array, other: Array) -> bool:
    """Whether their middle halves, which hold nearly all of their variance, meet."""
    return bool(abs(one.mean() - other.mean()) < (np.ptp(one) + np.ptp(other)) / 4)


def _companions(fit: "_Fit", taken: list[Array], x: Array) -> list[Array]:
    """Spots that the evidence does not ask for, but cannot rule out.

    The likeliest spots alone would leave a peak too sure of its place. Narrow ones let it be
    sharper, and a wide one around a lone spot lets the roughness fade more slowly.
    """
    (first, *later), along, found = taken, fit.term.along_axis(x), []
    if _turns(fit, first, along) and len(taken) <= MOST_SPOTS - 2:
        middles = first.mean() + np.ptp(first) / (2 * spots.REACH) * np.array([-1, 1])
        middles = middles[(middles > along.min()) & (middles < along.max())]
        found += [middle + (first - first.mean()) / 5 for middle in middles]
    found += [
        each.mean() + (each - each.mean()) / 3.5 for each in later if _turns(fit, each, along)
    ]
    found += [] if later else [first.mean() + (first - first.mean()) * 2.5]
    return found[: MOST_SPOTS + 1 - len(taken)]


def _turns(fit: "_Fit", ends: Array, along: Array) -> bool:
    """Whether the curve both rises and falls within a spot, and its middle holds some rows."""
    distance, order = (
        np.abs(along - ends.mean()) * 2 * spots.REACH / np.ptp(ends),
        np.argsort(along),
    )
    steps = np.diff(fit.matrix[order[distance[order] < 6]] @ fit.solution.coefficients)
    return bool((distance < 2.6).sum() >= 6 and (steps > 0).any() and (steps < 0).any())


@dataclass(frozen=True, eq=False)
class _Fit:
    term: Term
    penalty: Penalty
    matrix: Array
    reduced: Reduced
    solution: Solution
    log_evidence: float

    @classmethod
    def of(cls, term: Term, bins: Bins, start: Array | None = None) -> "_Fit":
        design = Design((term,))
        matrix = design.matrix(bins.table)
        reduced = bins.reduced(matrix)
        found = at_mode(reduced, design.penalty, reduced.typical_weight, start)
        return cls(term, design.penalty, matrix, reduced, *found)


@dataclass(frozen=True, eq=False)
class _Search:
    """Every spot that might be added: its ends, its log prior, and its main columns times √w."""

    table: Table
    ends: Array
    log_prior: Array
    columns: Array
    gram: Array

    @classmethod
    def of(cls, term: Term, bins: Bins, lower: float, upper: float) -> "_Search":
        x = bins.table.values[term.keys[0]]
        lower, upper = term.along_axis(np.array([lower, upper]))
        finest = int(np.clip(np.log2(len(np.unique(x))) - 0.5, 3, 8))
        counts = 2 ** np.arange(3, finest + 1)
        spacing = np.repeat((upper - lower) / (2 * counts), counts + 1)
        middle = np.concatenate([np.linspace(lower, upper, count + 1) for count in counts])
        z = (term.along_axis(x) - middle[:, None]) / spacing[:, None]
        inside, (table, slopes) = np.clip(z, -spots.REACH, spots.REACH), _main_shapes()
        columns = table.take(((inside + spots.REACH) * _STEPS + 0.5).astype(int), axis=1)
        columns += slopes[:, None, None] * np.maximum(z - inside, 0)
        columns *= np.sqrt(bins.table.w)
        columns = columns.transpose(1, 0, 2)
        ends = middle[:, None] + spacing[:, None] * [-spots.REACH, spots.REACH]
        prior = -np.log(np.repeat(len(counts) * (counts + 1), counts + 1))
        return cls(bins.table, ends, prior, columns, columns @ columns.mT)

    def best(self, fit: _Fit) -> tuple[float, Array, Array]:
        """The log Bayes factor for one more spot, the likeliest one's ends, and the λ with it."""
        root, weight = np.sqrt(self.table.w), fit.reduced.typical_weight
        weighted, lam = fit.matrix * root[:, None], np.exp(-2 * _LOG_TAU) * weight
        flat = self.columns.transpose(1, 0, 2).reshape(-1, len(root))
        overlap, dof = flat @ weighted, fit.reduced.rows - (~fit.penalty.penalized).sum()
        without, gains, starts = [], [], []
        for stiffer, share in zip(_STIFFER, np.gradient(_STIFFER), strict=True):
            starts.append(fit.solution.lam * np.exp(stiffer * np.eye(len(fit.penalty))[0]))
            solution = solve(fit.reduced, fit.penalty, starts[-1])
            prior = log_prior(np.log(starts[-1][0]), weight) + np.log(share)
            without.append(prior - deviance(solution, False) / 2)
            taken = (overlap @ solution.root).reshape(_RANK, len(self.ends), -1).transpose(1, 0, 2)
            information, axes = np.linalg.eigh(self.gram - taken @ taken.mT)
            score = (flat @ (self.table.y * root - weighted @ solution.coefficients)).reshape(
                _RANK, -1
            )
            ratio = np.maximum(information, 0)[:, None] / lam[:, None]
            explained = (np.vecmat(score.T, axes)[:, None] ** 2 / (1 + ratio)).sum(axis=2) / lam
            left = np.maximum(1 - explained / solution.penalized_rss, 1e-6)
            gains.append(-(np.log((1 + ratio).prod(axis=2)) + dof * np.log(left)) / 2)
        joint = np.array(gains) + scipy.special.log_softmax(without)[:, None, None]
        joint += self.log_prior[:, None] + log_prior(np.log(lam), weight)
        mass = np.exp(joint - joint.max())
        spot = mass.sum(axis=(0, 2)).argmax()
        base, own = np.unravel_index(mass[:, spot].argmax(), mass[:, spot].shape)
        return joint.max() + np.log(mass.sum()), self.ends[spot], np.append(starts[base], lam[own])


@cache
def _main_shapes() -> tuple[Array, Array]:
    """A table of the mixtures of a spot's columns that data can best see, and their last slopes."""
    wide = np.linspace(-2 * spots.REACH, 2 * spots.REACH, 129)
    mixtures = np.linalg.svd(spots.detrended(spots.shapes(wide), wide))[2][:_RANK]
    z = np.linspace(-spots.REACH, spots.REACH, 2 * spots.REACH * _STEPS + 1)
    return mixtures @ spots.shapes(z).T, mixtures @ spots.shapes(z[-1:], 1)[0]


def _tamed(rows: Rows, candidate: Candidate, term: Term) -> Rows:
    """A rare count or a long tail makes a working residual far larger than its evidence."""
    design, theta = candidate.regression.design, candidate.working["mu"][1].theta

    def tamed(table: Table) -> Table:
        own = [term.columns(part) @ theta[design.place(term)] for part in table.chunks(term.width)]
        fitted, root = np.concatenate(own), np.sqrt(table.w)
        residual = (table.y - fitted) * root
        bound = 3 * max(1, 1.5 * np.median(np.abs(residual)))
        return table.with_response(fitted + np.clip(residual, -bound, bound) / root, table.weights)

    return rows.derive(tamed)


def _noise_gain(fit: _Fit, rows: Rows) -> float:
    """The log evidence for uneven or heavy-tailed noise, from a sample of the residuals."""

    def sample(table: Table) -> Array:
        part = table.take(slice(None, None, -(-len(rows) // _SAMPLE)))
        residual = part.y - Design((fit.term,)).matrix(part) @ fit.solution.coefficients
        return np.array([part.values[fit.term.keys[0]], np.sqrt(part.w) * residual])

    x, residuals = np.hstack(rows.map(sample))
    return for_other_noise(residuals[np.argsort(x, kind="stable")]) * len(rows) / len(x)

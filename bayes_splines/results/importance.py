"""How large each term's effect is, and how clearly it differs from none, from the draws alone.

A term's effect is what it adds to its linear predictor at the training rows, less its mean there.
Its size is the standard deviation of that over the rows. Its p is the contour probability of zero:
see `posterior.contours`.

Random effects and curves with a shape get no p. For them "no effect" lies on the edge of what the
prior allows, so a credible region can leave it out when the data say nothing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from bayes_splines.families.family import Parameter
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.table import Table
from bayes_splines.model.training import Training
from bayes_splines.posterior.contours import contour_probability, principal_components
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.terms.breaks import Breaks
from bayes_splines.terms.design import Design
from bayes_splines.terms.linear import Linear
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.surface import Surface
from bayes_splines.terms.term import Term

# A sample of this many rows gives a standard deviation to a percent or two.
_MOST_ROWS = 4000
# An effect that must be computed at every row and draw uses about this many draws.
_FEWER_DRAWS = 500
# Added to the diagonal of a Gram matrix, in proportion, so that dependent columns can be factored.
_JITTER = 1e-9


class Entry(NamedTuple):
    """One row of a summary's table of terms: a term, or its part in one level of its `by=`.

    `penalties` holds the labels of its λ, and `level` the code of any level.
    """

    name: str
    parameter: Parameter
    term: Term
    penalties: list[str]
    edf: float
    level: int | None = None


class Importance(NamedTuple):
    """Draws of the size of a term's effect, and the p of no effect and of a straight one.

    `size` is None if the fit kept no rows. A p that has no meaning for the term is NaN.
    """

    size: Array | None
    p: float = np.nan
    p_linear: float = np.nan


def entries(posterior: Posterior) -> list[Entry]:
    """List every term that has parameters, each followed by the levels of any factor in `by=`."""
    labels = posterior.regression.labels
    edfs = dict(zip(labels, posterior.draws["edf"].mean(axis=0), strict=True)) if labels else {}
    count = posterior.regression.contrast_count
    listed = []
    for parameter, design in posterior.regression.modelled:
        for term in design.terms:
            if not term.width and not isinstance(term, Breaks):
                continue
            penalties = [parameter.qualified(label) for label in term.penalty.labels]
            edf = sum(edfs[label] for label in penalties) if penalties else term.width * count
            if isinstance(term, Breaks):
                edf += term.extra_parameters
            whole = Entry(parameter.qualified(term.label), parameter, term, penalties, float(edf))
            listed += [whole, *_level_entries(whole, edfs)]
    return listed


def term_importance(posterior: Posterior) -> dict[str, Importance]:
    """Measure the effect of each of the model's `entries`, by its name."""
    training = posterior.training
    all_rows = training.stored if training.stored is not None else _stand_in_rows(training)
    rows = _sample(all_rows)
    linear_sizes: dict[Term, Array] = {}
    for parameter, design in posterior.regression.modelled:
        thetas = posterior.free_coefficients(parameter.name)
        by_set = [_linear_sizes(design, theta, rows) for theta in thetas]
        linear_sizes |= {term: _pooled([each[term] for each in by_set]) for term in by_set[0]}

    effects = {}
    for entry in entries(posterior):
        term = entry.term
        place = posterior.regression.designs[entry.parameter.name].place(term)
        thetas = [theta[:, place] for theta in posterior.free_coefficients(entry.parameter.name)]
        if isinstance(term, Linear):
            p = contour_probability(np.hstack(thetas), term.width * len(thetas))
            effect = Importance(linear_sizes[term], p)
        elif isinstance(term, RandomEffect):
            effect = Importance(_pooled([_random_size(term, theta, rows) for theta in thetas]))
        elif isinstance(term, Breaks):
            effect = _broken_stick_effect(term, thetas[0], posterior)
        elif entry.level is None:
            effect = _smooth_effect(entry, thetas, rows)
        else:
            effect = _smooth_effect(entry, thetas, _sample(_rows_in_level(entry, all_rows)))
        effects[entry.name] = effect if training.stored is not None else effect._replace(size=None)
    return effects


def is_shaped(term: Term) -> bool:
    """Whether a term is a curve that is held to a shape, such as increasing or convex."""
    return isinstance(term, Smooth) and bool(term.spline.shape)


def _factor_of(term: Term) -> Column | None:
    """The factor for each of whose levels a term has a curve or a surface, if there is one."""
    if isinstance(term, Smooth | Surface) and term.by is not None and term.by.categorical:
        return term.by
    return None


def _level_entries(whole: Entry, edfs: dict[str, float]) -> Iterator[Entry]:
    """Yield an entry for each level of a term's factor, given the edf of each λ by its label."""
    factor = _factor_of(whole.term)
    if factor is None:
        return
    stem = whole.name.removesuffix(factor.name)
    for code in range(len(factor.levels)):
        name = stem + factor.level_name(code)
        penalties = [
            label for label in whole.penalties if label == name or label.startswith(f"{name} along")
        ]
        if whole.penalties and not penalties:
            continue  # Two departures from a shared curve mirror each other, and are one effect.
        if penalties:
            edf = sum(edfs[label] for label in penalties)
        else:
            edf = whole.edf / len(factor.levels)
        yield Entry(name, whole.parameter, whole.term, penalties, float(edf), code)


def _pooled(sizes: list[Array]) -> Array:
    """The root mean square of a term's sizes in each set of coefficients, in each draw.

    For a categorical response, that is the typical size in the log odds between two levels.
    """
    return np.sqrt(np.mean(np.square(sizes), axis=0))


def _smooth_effect(entry: Entry, thetas: list[Array], rows: Table) -> Importance:
    """Measure a curve or a surface at some rows, from each set of its coefficients' draws."""
    term = entry.term
    if not len(rows):
        return Importance(None)
    columns = term.columns(rows)
    factor = _factor_of(term)
    # A level's mean belongs to the factor's own term, so each level is centred apart.
    codes = rows.values[factor.key] if factor else np.zeros(len(rows))
    for code in np.unique(codes):
        columns[codes == code] -= columns[codes == code].mean(axis=0)

    varies = columns.any(axis=0)
    straight = np.flatnonzero(varies & ~term.penalty.penalized)
    curved = np.flatnonzero(varies & term.penalty.penalized)
    order = np.concatenate([straight, curved])
    if not len(order):
        return Importance(np.zeros(len(thetas[0])))
    coordinates = [_orthonormal_coordinates(columns[:, order], theta[:, order]) for theta in thetas]
    size = _pooled([np.linalg.norm(each, axis=1) for each in coordinates])

    # The coordinates after those of the straight columns are what no straight line can fit. Only
    # about edf of them are informed by the data. In the rest the posterior is the prior, which is
    # centred on zero whatever the truth.
    lines = np.hstack([each[:, : len(straight)] for each in coordinates])
    bends = np.hstack([each[:, len(straight) :] for each in coordinates])
    if len(curved):
        bends = principal_components(bends, max(math.ceil(_edf_of_bends(entry, len(thetas))), 1))
    p = contour_probability(np.hstack([lines, bends]), lines.shape[1])
    p_linear = contour_probability(bends, 1) if len(straight) and len(curved) else np.nan
    if isinstance(term, Smooth) and term.spline.shape.curvature:
        p_linear = np.nan  # A straight line lies on the edge of the convex curves.
    return Importance(size, np.nan if is_shaped(term) else p, p_linear)


def _edf_of_bends(entry: Entry, sets: int) -> float:
    """The edf of a penalized entry, less the unpenalized coefficients in each of its `sets`."""
    penalty = entry.term.penalty
    labels = map(entry.parameter.qualified, penalty.labels)
    unpenalized = dict(zip(labels, penalty.free, strict=True))
    return entry.edf - sets * sum(unpenalized[label] for label in entry.penalties)


def _orthonormal_coordinates(columns: Array, theta: Array) -> Array:
    """Express draws of the effect Xθ in a basis that is orthonormal over the rows of X.

    With the Cholesky factorization XᵀX/n = LLᵀ, the coordinates are Lᵀθ, of shape (draws, width).
    Their length is the effect's root mean square. The first j basis functions span the first j
    columns.
    """
    gram = columns.T @ columns / len(columns)
    gram[np.diag_indices_from(gram)] *= 1 + _JITTER
    return theta @ np.linalg.cholesky(gram)


def _linear_sizes(design: Design, theta: Array, rows: Table) -> dict[Term, Array]:
    """Draw the size of each linear term, factor and interaction, from all of a design's draws.

    In `x * g`, the coefficients of g are differences at x = 0, which may be far from the data. So
    whatever the terms within an interaction can fit of it is first moved to them, and the sizes do
    not depend on the origin of x or on the reference level.
    """
    terms = [term for term in design.terms if isinstance(term, Linear)]
    coefficients = {term: theta[:, design.place(term)] for term in terms}
    centred = {}
    for term in terms:
        columns = term.columns(rows)
        centred[term] = columns - columns.mean(axis=0)

    sizes: dict[Term, Array] = {}
    for term in sorted(terms, key=lambda term: len(term.keys), reverse=True):
        columns = centred[term]
        margins = [other for other in terms if set(other.keys) < set(term.keys)]
        if margins:
            margin_columns = np.hstack([centred[margin] for margin in margins])
            regression = scipy.linalg.lstsq(margin_columns, columns)[0]
            columns = columns - margin_columns @ regression
            ends = np.cumsum([margin.width for margin in margins])
            for margin, part in zip(margins, np.split(regression, ends[:-1]), strict=True):
                coefficients[margin] = coefficients[margin] + coefficients[term] @ part.T
        gram = columns.T @ columns / len(columns)
        variance = np.vecdot(coefficients[term] @ gram, coefficients[term])
        sizes[term] = np.sqrt(np.maximum(variance, 0))
    return sizes


def _random_size(term: RandomEffect, theta: Array, rows: Table) -> Array:
    """Size random effects at some rows, from draws of their coefficients (draws, width)."""
    columns = term.members(rows).block(len(term.grouping.levels))
    step = max(len(theta) // _FEWER_DRAWS, 1)
    return (columns @ theta[::step].T).std(axis=0)


def _broken_stick_effect(term: Breaks, theta: Array, posterior: Posterior) -> Importance:
    """Measure a line and its hinges, midway between each two percentiles of its predictor."""
    percentiles = posterior.training.percentiles[term.x.key]
    points = (percentiles[1:] + percentiles[:-1]) / 2
    rows = Table.of({term.x.key: points}, len(points))
    values = term.columns(rows) @ theta.T + term.hinges(rows, posterior.draws, "", 0, False)
    values -= values.mean(axis=0)
    # The curve has about as many dimensions as it has slopes.
    components = principal_components(values.T, term.width + term.count)
    return Importance(values.std(axis=0), contour_probability(components, 1))


def _rows_in_level(entry: Entry, rows: Table) -> Table:
    """Select the rows that belong to an entry's level."""
    factor = _factor_of(entry.term)
    assert factor is not None
    return rows.take(rows.values[factor.key] == entry.level)


def _sample(rows: Table) -> Table:
    """Return all the rows if they are few, and otherwise the same random sample on every call."""
    if len(rows) <= _MOST_ROWS:
        return rows
    return rows.take(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))


def _stand_in_rows(training: Training) -> Table:
    """Make up rows for a fit that kept none: numbers follow their percentiles, independently."""
    rng = np.random.default_rng(0)
    values = {}
    for x in training.schema.predictors:
        if x.categorical:
            values[x.key] = rng.integers(len(x.levels), size=_MOST_ROWS).astype(float)
        else:
            values[x.key] = rng.choice(training.percentiles[x.key], _MOST_ROWS)
    return Table.of(values, _MOST_ROWS)

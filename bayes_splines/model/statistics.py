"""The sufficient statistics of a Gaussian model, from rows that may not fit in memory."""

from dataclasses import replace

import numpy as np

from bayes_splines.engines.gaussian.reduction import Reduced, merge, reduce_table, rounding_noise
from bayes_splines.errors import InputError
from bayes_splines.inputs.table import Rows
from bayes_splines.support.arrays import Array, subdivided
from bayes_splines.terms.design import Design

CONDENSE_FROM = 20_000


def reduce_rows(rows: Rows, design: Design) -> Reduced:
    """The sufficient statistics of a Gaussian model."""
    condensed = None
    if len(rows) >= CONDENSE_FROM and (pieces := design.pieces()) is not None:
        from bayes_splines.engines.gaussian.condensation import condense

        condensed = condense(rows, pieces[0], subdivided(pieces[1]))
    if condensed is None:
        reduced = merge(rows.map(lambda table: reduce_table(table, design.matrix, design.width)))
    else:
        reduced = reduce_table(condensed.table, design.matrix, design.width).with_rss(condensed.rss)
        reduced = replace(reduced, rows=len(rows), log_weight=condensed.log_weight)
    return reduced.with_rss(rounding_rss(reduced))


def reduce_checked(rows: Rows, design: Design, unpenalized: Array | None = None) -> Reduced:
    """`reduce_rows`, after checking that the data determine every unpenalized coefficient."""
    free = ~design.penalty.penalized if unpenalized is None else unpenalized
    needed = int(free.sum()) + 2 + design.extra_parameters
    if len(rows) < needed:
        raise InputError(
            f"Too few rows: this model needs {needed} and there are {len(rows)}. "
            "Use fewer terms or knots."
        )
    reduced = reduce_rows(rows, design)
    if (column := reduced.first_collinear(free)) is not None:
        raise InputError(
            f"The terms are collinear: the data cannot tell part of {design.label_of(column)} "
            "from the terms before it. Drop a term, or a knot or level that has too few rows. "
            "A smooth already holds its own straight line."
        )
    return reduced


def rounding_rss(reduced: Reduced) -> float:
    spread = np.sqrt(reduced.total_squares / reduced.weight)
    return reduced.weight * rounding_noise(spread, reduced.projection[0] / reduced.root[0, 0]) ** 2

"""What a closed form plugs in beside λ: ρ of an ar(), and the correlations of random slopes."""

import numpy as np

from bayes_splines.inputs.table import Rows, Table
from bayes_splines.latent import pairs
from bayes_splines.model.serial import with_rho
from bayes_splines.model.statistics import reduce_checked
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design


def plugged(design: Design, rows: Rows, lam: Array | None = None) -> Design:
    """The design with those by REML, at this λ or with it."""
    if not (design.clock or design.penalty.pairs):
        return design
    design = design.replacing({t: t.rebuilt({}, rho=None) for t in design.terms if t.clock})
    reduce_checked(rows, design)
    for _ in range(4 if design.clock and design.penalty.pairs else 1):
        if design.clock and isinstance(rows, Table):
            design = with_rho(design, rows, lam)
        if design.penalty.pairs:
            design = _mixed(design, np.zeros(len(design.penalty.pairs)), 0.0)
            found = pairs.likeliest(reduce_checked(rows, design), design.ungrouped_penalty, lam)
            design = _mixed(design, *found)
    return design


def _mixed(design: Design, shear: Array, r: Array | float) -> Design:
    terms, left = [t for t in design.terms if t.penalty.pairs], np.sqrt(1 - r**2 + 0 * shear)
    return design.replacing(
        {t: t.rebuilt({}, shear=shear[n], left=max(left[n], 1e-4)) for n, t in enumerate(terms)}
    )

"""The priors on the linear predictor of one of a family's parameters.

Normal priors on coefficients θ are written as rows [L m], which mean Lθ ~ Normal(m, I).
"""

from collections.abc import Iterable

import numpy as np

from bayes_splines.errors import unknown
from bayes_splines.families.family import Family
from bayes_splines.inputs.table import Table
from bayes_splines.latent.problem import Predictor
from bayes_splines.latent.reduction import Reduced
from bayes_splines.model import linear_priors
from bayes_splines.priors import HalfCauchy, HalfNormal, Prior, Priors
from bayes_splines.priors.shapes import Rectifier
from bayes_splines.support.arrays import Array
from bayes_splines.terms.design import Design
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth
from bayes_splines.terms.term import Term


def predictor_priors(
    family: Family,
    name: str,
    design: Design,
    priors: Priors,
    reduced: Reduced | None,
    level: float,
    table: Table | None,
    *,
    serial: bool,
) -> Predictor:
    """Return the priors of a family's parameter, as a predictor that has no rows yet.

    Parameters
    ----------
    name, design
        The parameter's name, such as "mu", and its terms.
    reduced
        The sufficient statistics of its columns, or None if the parameter is a constant.
    level
        The centre of the prior on the mean's predictor.
    table
        The rows, which only a formula for σ needs.
    serial
        Whether the model has ar().
    """
    parameter = family.parameter(name)
    penalty = design.ungrouped_penalty
    free = ~penalty.penalized
    width = len(free)
    in_units_of_y = name == "mu" and family.scale is not None
    spread = np.sqrt(reduced.total_squares / reduced.weight) if in_units_of_y and reduced else 1.0

    prior = constant_prior(family, name, priors, serial=serial)

    rows = [np.empty((0, width + 1))]
    log_normalizer = 0.0
    if reduced is not None:
        trend = trend_columns(design.dense_places(), width)
        if name == "sigma" and table is not None:
            matrix, _ = design.compact(table)
            rows.append(linear_priors.of_noise(matrix, free, trend))
        elif parameter.spread is not None:
            weak = linear_priors.of_trend(reduced, free, trend, parameter.spread * spread)
            weak[:, -1] = weak[:, 0] * level if name == "mu" else 0
            # The first row is for the intercept, on which a stated prior takes its place.
            rows.append(weak[1:] if prior else weak)
        log_normalizer = linear_priors.log_volume(reduced, free)
    if name == "mu" and priors.coefficients:
        rows.append(_stated_rows(design, priors))

    rectifiers = _rectifiers(design, spread)
    rows += [_shape_rows(rectifier, width) for rectifier in rectifiers]
    tau_prior, relative = prior_on_tau(family, priors)
    return Predictor(
        parameter,
        matrix=np.empty((0, width)),
        penalty=penalty,
        tau_prior=tau_prior if name == "mu" else priors.noise_tau,
        relative=relative and name == "mu",
        prior_rows=np.vstack(rows),
        prior=prior,
        rectifiers=rectifiers,
        groups=design.groups,
        terms=tuple(columns for _, columns in design.places()),
        log_normalizer=log_normalizer,
    )


def prior_on_tau(family: Family, priors: Priors) -> tuple[Prior, bool]:
    """Return the prior on the τ of the mean's terms, and whether it is on τ over the scale σ."""
    if priors.tau is not None:
        return priors.tau, False
    if family.tau_unit is not None:
        return HalfCauchy(family.tau_unit), False
    return priors.ratio, family.scale is not None


def constant_prior(family: Family, name: str, priors: Priors, *, serial: bool) -> Prior | None:
    """Return the prior on a parameter's typical value, or None for one that is flat on its link.

    `serial` says whether the model has ar().
    """
    prior = getattr(priors, name, None) or family.parameter(name).prior
    if name == "sigma" and serial and not family.scale:
        return prior or HalfNormal(1.0)  # The states could take all of the noise.
    return prior


def trend_columns(places: Iterable[tuple[Term, slice]], width: int) -> Array:
    """Mask the columns that count towards the trend: all but random effects, whose mean is zero.

    `places` gives each term's slice of the `width` columns.
    """
    trend = np.ones(width, dtype=bool)
    for term, columns in places:
        trend[columns] = not isinstance(term, RandomEffect)
    return trend


def _stated_rows(design: Design, priors: Priors) -> Array:
    """Return a row [L m] for each normal prior that the user put on a named coefficient."""
    names, matrix, _ = design.reading(penalized=False)
    rows = []
    for name, prior in priors.coefficients.items():
        if name not in names:
            raise unknown("coefficient", name, names)
        row = np.append(matrix[names.index(name)], prior.parameters["mu"])
        rows.append(row / prior.parameters["sigma"])
    return design.groups.others(np.array(rows)) if design.groups else np.array(rows)


def _rectifiers(design: Design, spread: float) -> tuple[Rectifier, ...]:
    """Return the constraint on each shaped curve, with slopes in units of y's `spread`."""
    rectifiers = []
    for term, columns in design.dense_places():
        if isinstance(term, Smooth):
            rectifiers += term.rectifiers(columns.start, spread)
    return tuple(rectifiers)


def _shape_rows(rectifier: Rectifier, width: int) -> Array:
    """Return the further prior on a shaped curve, as rows [L 0] over `width` columns."""
    rows = np.zeros((len(rectifier.prior_root), width + 1))
    rows[:, rectifier.columns] = rectifier.prior_root
    return rows

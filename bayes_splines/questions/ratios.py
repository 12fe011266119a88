"""The odds, rate or hazard ratio along a predictor, against one reference value of it.

With the other predictors held, and a linear predictor η under a logit or log link,

    ratio(x) = exp(η(x) − η(reference))

Otherwise it is the quotient of the two means, or of the two medians of a transformed response.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.averages import averaged_curve
from bayes_splines.questions.curves import Curve, Function, Reference
from bayes_splines.questions.naming import Description, Operation, shown_value
from bayes_splines.questions.peaks import Feature
from bayes_splines.questions.slices import Slice, curve_through
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG, LOGIT

# A figure leaves out 1% of the rows at each end, up to this many. Past them a ratio's band can span
# many powers of ten, which would flatten the part that has data.
_MOST_IN_TAIL = 10


def ratio_name(posterior: Posterior) -> str:
    """What a fit's own ratio is called, such as "odds ratio" or "ratio of medians"."""
    if posterior.training.schema.link is not IDENTITY:
        return "ratio of medians"
    return posterior.regression.family.ratio


def coefficient_ratio(posterior: Posterior) -> str | None:
    """What exp(coefficient) is called in the mean's formula, or None if it is not a ratio."""
    if posterior.regression.family.nominal:
        return None  # Its coefficients are against the average level, which is no one's odds.
    is_log_response = posterior.training.schema.link is LOG
    has_ratio_link = posterior.regression.family.link in (LOG, LOGIT)
    return ratio_name(posterior) if is_log_response != has_ratio_link else None


def has_risk(posterior: Posterior) -> bool:
    """Whether a fit's mean is the chance of an event in one trial."""
    family = posterior.regression.family
    return family.column == "trials" or family.nominal


def ratio_curve(
    posterior: Posterior,
    name: str | None,
    reference: Any,
    at: Mapping[str, Any] | None,
    kind: str | None,
    of: str,
    points: Any,
) -> Curve:
    """The curve that `fit.ratio` returns, along the predictor of this `name`."""
    training = posterior.training
    x = _axis(posterior, name)
    _require_kind(posterior, kind)
    family = posterior.regression.family
    if of != "mean" and not family.nominal:
        raise InputError("of= picks a level of a categorical response, so this ratio takes none.")
    of_odds = kind != "risk" and family.link is LOGIT and not family.nominal
    held = Slice.of(posterior, at, of, "link" if of_odds else "response")
    held.require_dependence(x)
    base = averaged_curve(held, x, points) if kind == "risk" else curve_through(held, x, points)

    position = reference_position(base, reference)
    training.warn_if_beyond(x, np.array([position]), training.held(None))
    fixed = base._fixed_at(position)
    operation: Operation
    if of_odds:
        operation = "-"
        function: Function = partial(exponential, (base - fixed)._function)
    else:
        operation = "/"
        if base.link not in (LOG, LOGIT):
            _require_positive(base, fixed)
        function = base._over(fixed)

    noun = "risk ratio" if kind == "risk" else ratio_name(posterior)
    shown = shown_value(x, position, training.percentiles[x.key])
    outcome = f"{training.schema.outcome} = {of}" if family.nominal else training.schema.outcome
    quantity = f"{noun} for {outcome}, against {x.name} = {shown}"
    settings = base._described.mattering(operation, [x.name]).settings
    description = Description(quantity, settings)
    observed = _observed(held, x)
    curve = against_reference(base, function, position, description.name, observed, points is None)
    return replace(curve, _description=description)


def against_reference(
    base: Curve, ratio: Function, position: float, name: str, observed: Array, default_grid: bool
) -> Curve:
    """Make the curve of a `ratio` that is 1 at the encoded x `position`, on the grids of `base`.

    `observed` is the x of the rows that inform it.
    """
    grid = base.grid
    if default_grid and grid[0] < position < grid[-1]:
        grid = np.union1d(grid, [position])  # The band closes to a point there.
    reference = Reference(position, observed, _bulk(base, observed, position))
    return replace(base._derived(name, ratio, 1.0), grid=grid, link=LOG, _against=reference)


def _axis(posterior: Posterior, name: str | None) -> Column:
    """The numeric predictor along which a ratio runs. A factor is sent to `contrast`."""
    if name is not None and posterior.training.schema.column(name).categorical:
        scale = "odds" if posterior.regression.family.link is LOGIT else "ratio"
        raise InputError(
            f"{name!r} is a factor, so there is no curve along it. For the ratios of its levels, "
            f"use contrast({name!r}, scale={scale!r})."
        )
    return posterior.training.axis(name)


def _require_kind(posterior: Posterior, kind: str | None) -> None:
    """Refuse a `kind` of ratio that the fit does not have."""
    name = ratio_name(posterior)
    kinds = [name.removesuffix(" ratio").removeprefix("ratio of ")]
    if has_risk(posterior):
        kinds = list(dict.fromkeys([*kinds, "risk"]))
    if kind is not None and kind not in kinds:
        raise InputError(
            f"This {posterior.regression.family.name} fit has no ratio of the kind {kind!r}. Leave "
            f"kind= out for its {name}, or choose from: {', '.join(map(repr, kinds))}."
        )


def reference_position(base: Curve, reference: Any) -> float:
    """The encoded x of a ratio's reference: the median, a value, or a feature of a curve.

    A feature is taken at its posterior median. Against each draw's own trough no ratio could be
    below 1, and so a flat curve would seem to rise on both sides.
    """
    x = base.x
    if reference is None:
        return float(base._posterior.training.percentiles[x.key][50])
    if isinstance(reference, str) and reference in ("peak", "trough"):
        reference = base.peak() if reference == "peak" else base.trough()
    if isinstance(reference, Feature):
        if reference.curve.x.name != x.name:
            raise InputError(
                f"The reference is a place along {reference.curve.x.name!r}, but the ratio runs "
                f"along {x.name!r}."
            )
        reference = reference.median
    positions = x.positions(reference)
    if len(positions) != 1:
        raise InputError(
            f"reference= takes one value of {x.name!r}, not {len(positions)}. For the ratios at "
            "several values, use the curve's table()."
        )
    return float(positions[0])


def _require_positive(base: Curve, fixed: Curve) -> None:
    """Refuse a ratio of means or medians that may be zero or negative."""
    if base.dense_values.min() > 0 and fixed.values.min() > 0:
        return
    x = base.x.name
    raise InputError(
        f"{base.name} may be zero or less at some {x}, so its ratio has no meaning. For the "
        f"difference from a reference, use curve({x!r}).relative_to(value). If the response is "
        "positive, fit its log, or use family='gamma'."
    )


def _observed(held: Slice, x: Column) -> Array:
    """The x of the training rows in the levels that the user named, if the rows were kept."""
    training = held.posterior.training
    table = training.stored
    if table is None:
        return np.empty(0)
    groupings = held.design.groupings(x)
    for column in training.schema.given:
        if column.categorical and (column.name in held.at or column.key in groupings):
            in_level = table.values[column.key] == held.values[column.key]
            if in_level.any():
                table = table.take(in_level)
    return table.values[x.key]


def _bulk(base: Curve, observed: Array, reference: float) -> tuple[float, float]:
    """A curve's span without the last few observed x of each tail, but with the reference."""
    left_out = min(len(observed) // 100, _MOST_IN_TAIL)
    if not left_out or base.period is not None:
        return base.span
    ordered = np.sort(observed)
    start = max(min(ordered[left_out], reference), base.span[0])
    end = min(max(ordered[-1 - left_out], reference), base.span[1])
    return (start, end) if start < end else base.span


def exponential(log_curve: Function, x: Array, order: int) -> Array:
    """The curve r = exp(f), or its derivative r′ = r f′ or r″ = r (f″ + f′²)."""
    ratio = LOG.inverse(log_curve(x, 0))
    if order == 0:
        return ratio
    if order == 1:
        return ratio * log_curve(x, 1)
    return ratio * (log_curve(x, order) + log_curve(x, 1) ** 2)

"""Placing knots: at quantiles, evenly, or where the user says."""

from collections.abc import Sequence

import numpy as np

from bayes_splines.errors import InputError, require_choice
from bayes_splines.inputs.profile import Profile
from bayes_splines.support.arrays import Array

type Knots = str | Sequence[float] | Array


def place(profile: Profile, count: int, rule: str, *, as_in_r: bool = False) -> Array:
    """The two boundaries, with `count` knots between them.

    Quantiles are those of the distinct values. With `as_in_r` they are those of the rows, as in
    R's `bs` and `ns`, unless ties would make two of them equal.
    """
    require_choice("knots rule", rule, ["quantile", "even"])
    probabilities = np.linspace(0, 1, count + 2)
    if rule == "even":
        return np.linspace(profile.lower, profile.upper, count + 2)
    if as_in_r:
        inner = profile.row_quantiles(probabilities[1:-1])
        breakpoints = np.concatenate([[profile.lower], inner, [profile.upper]])
        if (np.diff(breakpoints) > 0).all():
            return breakpoints
    # A band can widen only where there are knots, so a void gets a share of them.
    voids = np.diff(profile.landmarks) / (profile.upper - profile.lower)
    shares = np.maximum(1 / len(voids), np.where(voids > 0.15, voids / 5, 0) * (not as_in_r))
    return np.interp(
        probabilities, np.cumsum([0, *shares]) / np.cumsum(shares)[-1], profile.landmarks
    )


def given(profile: Profile, knots: Sequence[float] | Array) -> Array:
    """The two boundaries, with the user's knots between them."""
    inner = np.sort(np.asarray(knots, dtype=float).ravel())
    outside = inner[~((inner > profile.lower) & (inner < profile.upper))]
    if len(outside):
        raise InputError(
            f"The knot {outside[0]:g} is outside the data. Knots must lie strictly between "
            f"{profile.lower:g} and {profile.upper:g}."
        )
    if (np.diff(inner) == 0).any():
        raise InputError(f"The knot {inner[np.diff(inner).argmin()]:g} is given twice. Drop one.")
    return np.concatenate([[profile.lower], inner, [profile.upper]])

"""Distributions of the response. A new one is a subclass of `Family`, and a line in this table."""

from bayes_splines.families import (
    categorical,
    continuous,
    counts,
    hazard,
    ordinal,
    proportions,
    shash,
    tweedie,
    zeros,
)
from bayes_splines.families.censored import Censored
from bayes_splines.families.family import Family
from bayes_splines.families.known_errors import KnownErrors
from bayes_splines.families.levels import OfLevels
from bayes_splines.inputs.schema import Schema

FAMILIES: dict[str, Family] = {
    "gaussian": continuous.Gaussian(),
    "student_t": continuous.StudentT(),
    "poisson": counts.Poisson(),
    "negative_binomial": counts.NegativeBinomial(),
    "binomial": counts.Binomial(),
    "gamma": continuous.Gamma(),
    "beta": proportions.Beta(),
    "zero_inflated_poisson": zeros.ZeroInflatedPoisson(),
    "zero_inflated_negative_binomial": zeros.ZeroInflatedNegativeBinomial(),
    "hurdle_gamma": zeros.HurdleGamma(),
    "tweedie": tweedie.Tweedie(),
    "ordinal": ordinal.Ordinal(),
    "categorical": categorical.Categorical(),
    "shash": shash.SinhArcsinh(),
    "hazard": hazard.Hazard(),
}
GAUSSIAN = FAMILIES["gaussian"]


def for_data(family: Family, schema: Schema) -> Family:
    """Adapt a family to a data set: to the response's levels, units, known errors or censoring."""
    if isinstance(family, OfLevels):
        return family.on_levels(schema.levels, schema.level_values)
    if isinstance(family, tweedie.Tweedie):
        return tweedie.Tweedie(*schema.units)
    if schema.typical_se is not None:
        family = KnownErrors(family, schema.typical_se, *schema.units)
    if schema.censored and not schema.events:
        return Censored(family)
    return family

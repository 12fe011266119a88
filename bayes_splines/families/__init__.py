"""Distributions of the response. A new one is a subclass of `Family`, and a line in this table."""

from bayes_splines.families import continuous, counts
from bayes_splines.families.family import Family

FAMILIES: dict[str, Family] = {
    "gaussian": continuous.Gaussian(),
    "student_t": continuous.StudentT(),
    "poisson": counts.Poisson(),
    "negative_binomial": counts.NegativeBinomial(),
    "binomial": counts.Binomial(),
    "gamma": continuous.Gamma(),
}
GAUSSIAN = FAMILIES["gaussian"]
